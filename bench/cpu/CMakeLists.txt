# Built by bench/cpu/run, for the machine that it runs on.
set(BENCH_CPU_FLAGS "-march=native" CACHE STRING "The instruction set of the CPU benchmark's C loops")
add_executable(bench_cpu EXCLUDE_FROM_ALL main.c frameworks.c in_c.c on_gpulink.c on_onednn.c on_opencl.c workloads.c)
target_compile_options(bench_cpu PRIVATE -O3 -ffp-contract=fast -fopenmp ${BENCH_CPU_FLAGS})
set_source_files_properties(in_c.c PROPERTIES COMPILE_OPTIONS "-ffast-math;-mprefer-vector-width=512")
target_link_options(bench_cpu PRIVATE -fopenmp)
target_link_libraries(bench_cpu PRIVATE gpulink OpenCL m ${CMAKE_DL_LIBS})
