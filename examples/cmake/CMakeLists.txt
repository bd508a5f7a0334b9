# An ordinary CUDA project, which knows nothing of gpulink. docs/runtime.md builds and tests it without a GPU.
cmake_minimum_required(VERSION 3.24)
set(CMAKE_CUDA_ARCHITECTURES native CACHE STRING "The GPUs to build for")
project(statistics LANGUAGES CXX CUDA)

add_library(statistics statistics.cu)

enable_testing()
add_executable(statistics_test statistics_test.cpp)
target_link_libraries(statistics_test PRIVATE statistics)
add_test(NAME variance COMMAND statistics_test)
