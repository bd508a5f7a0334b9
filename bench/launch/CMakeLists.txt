# Built by bench/launch/run.
add_executable(bench_launch EXCLUDE_FROM_ALL launch.c)
target_link_libraries(bench_launch PRIVATE gpulink OpenCL)
