# Built by bench/launch/run.
add_executable(bench_launch EXCLUDE_FROM_ALL launch.c)
target_link_libraries(bench_launch PRIVATE gpulink OpenCL)

add_executable(bench_runtime EXCLUDE_FROM_ALL runtime.c)
target_include_directories(bench_runtime PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(bench_runtime PRIVATE gpulink_cuda $<TARGET_FILE:gpulink_cudart13>)
add_dependencies(bench_runtime gpulink_cudart13)
