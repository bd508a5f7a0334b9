# The build tree has the shape of an installed one, since the library finds its plugin relative to itself.
set(GPULINK_PRIVATE_DIR ${PROJECT_BINARY_DIR}/lib/gpulink)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

function(gpulink_sources variable)
  set(patterns)
  foreach(folder ${ARGN})
    list(APPEND patterns ${folder}/*.c ${folder}/*.cpp ${folder}/*.S)
  endforeach()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# Everything but LLVM. The library takes all of it; the plugin and the unit tests take what they call.
gpulink_sources(sources base container ptx link cache target session device)
list(FILTER sources EXCLUDE REGEX /base/version.c$) # the one source of the library itself
add_library(gpulink_core STATIC ${sources})
target_include_directories(gpulink_core PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(gpulink_core PUBLIC GPULINK_LLVM_MAJOR=${GPULINK_LLVM_MAJOR})
target_link_libraries(gpulink_core PUBLIC zstd lz4 z pthread ${CMAKE_DL_LIBS} m)

add_library(gpulink SHARED base/version.c)
add_library(gpulink::gpulink ALIAS gpulink)
target_include_directories(gpulink PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(gpulink PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,gpulink_core>)
target_link_options(gpulink PRIVATE LINKER:--gc-sections,--build-id,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/gpulink.map)
set_target_properties(gpulink PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

gpulink_sources(sources cli)
add_executable(gpulink_cli ${sources})
target_link_libraries(gpulink_cli PRIVATE gpulink m)
set_target_properties(gpulink_cli PROPERTIES OUTPUT_NAME gpulink)

foreach(folder codegen libcuda)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
