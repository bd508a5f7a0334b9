# The driver reaches gpulink through its public interface alone. gpulink_base adds buffers and the like.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS driver/*.c)
add_library(gpulink_cuda SHARED ${sources})
target_link_libraries(gpulink_cuda PRIVATE gpulink gpulink_base)
target_link_options(gpulink_cuda PRIVATE LINKER:--gc-sections,--exclude-libs=ALL,-Bsymbolic,-z,defs,-z,nodelete)
set_target_properties(gpulink_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${GPULINK_PRIVATE_DIR})

# What `gpulink exec` puts in the place of NVIDIA's tools. The folder is on no search path.
set(stand_in_folder ${GPULINK_PRIVATE_DIR}/stand-in)
configure_file(stand_in/ptxas ${stand_in_folder}/ptxas COPYONLY)
foreach(major 12 13)
  set(target gpulink_nvjitlink${major})
  set(soname libnvJitLink.so.${major})
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  file(CONFIGURE OUTPUT ${script} CONTENT "${soname} { global: *; };\n")
  add_library(${target} MODULE stand_in/nvjitlink.c)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_compile_definitions(${target} PRIVATE NVJITLINK_MAJOR=${major} NVJITLINK_SONAME="${soname}"
                             GPULINK_SONAME="$<TARGET_SONAME_FILE_NAME:gpulink>")
  target_link_options(${target} PRIVATE LINKER:-soname,${soname},--version-script=${script})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME nvJitLink SUFFIX .so.${major} LIBRARY_OUTPUT_DIRECTORY ${stand_in_folder}
                        BUILD_RPATH $ORIGIN/../.. INSTALL_RPATH $ORIGIN/../..)
  add_dependencies(gpulink_cuda ${target})
endforeach()

# It is preloaded into compilers and linkers, which have no sanitizer's runtime.
file(GLOB sources CONFIGURE_DEPENDS stand_in/tools/*.c)
add_library(gpulink_tools MODULE ${sources})
target_include_directories(gpulink_tools PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_options(gpulink_tools PRIVATE -fno-sanitize=all)
target_link_options(gpulink_tools PRIVATE -fno-sanitize=all)
set_target_properties(gpulink_tools PROPERTIES OUTPUT_NAME gpulink-tools LIBRARY_OUTPUT_DIRECTORY ${stand_in_folder})

# A library of NVIDIA's name, on the driver's exports alone. As in theirs, the symbols' version is the library's name.
function(gpulink_cuda_library target name major)
  set(soname lib${name}.so.${major})
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  file(CONFIGURE OUTPUT ${script} CONTENT "${soname} { global: *; };\n")
  add_library(${target} MODULE ${ARGN})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${target} PRIVATE gpulink_cuda)
  target_link_options(${target} PRIVATE
                      LINKER:-soname,${soname},--version-script=${script},--gc-sections,-Bsymbolic,-z,defs,-z,nodelete)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SUFFIX .so.${major} INSTALL_RPATH $ORIGIN
                        LIBRARY_OUTPUT_DIRECTORY ${GPULINK_PRIVATE_DIR})
  add_dependencies(gpulink_cli ${target})
  set_property(GLOBAL APPEND PROPERTY GPULINK_CUDA_LIBRARIES ${target})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS runtime/*.c)
add_library(gpulink_runtime OBJECT ${sources})
target_include_directories(gpulink_runtime PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
foreach(major 12 13)
  gpulink_cuda_library(gpulink_cudart${major} cudart ${major} runtime/releases/entry.c runtime/releases/properties.c
                       $<TARGET_OBJECTS:gpulink_runtime>)
  target_compile_definitions(gpulink_cudart${major} PRIVATE RUNTIME_MAJOR=${major})
endforeach()
add_dependencies(gpulink_cli gpulink_tools)
