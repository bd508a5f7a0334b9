# Another project that uses gpulink: fetched from the repository GPULINK_URL if that is set, else as installed.
cmake_minimum_required(VERSION 3.25)
project(consumer C)

if(GPULINK_URL)
  include(FetchContent)
  FetchContent_Declare(gpulink GIT_REPOSITORY ${GPULINK_URL} GIT_TAG main)
  FetchContent_MakeAvailable(gpulink)
else()
  find_package(gpulink 0.1 REQUIRED)
endif()

add_executable(consumer consumer.c)
target_link_libraries(consumer PRIVATE gpulink::gpulink)
