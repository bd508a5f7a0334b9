# Built by bench/textures/run, for the machine that it runs on. Without traps, the compiler vectorises floor and selects.
add_executable(bench_textures EXCLUDE_FROM_ALL rotate.c)
target_compile_options(bench_textures PRIVATE -O3 -fno-trapping-math -fno-math-errno ${BENCH_CPU_FLAGS})
target_link_libraries(bench_textures PRIVATE gpulink m)
