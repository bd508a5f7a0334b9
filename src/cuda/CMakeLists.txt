# The driver reaches gpulink through its public interface alone. gpulink_base adds buffers and the like.
file(GLOB sources CONFIGURE_DEPENDS driver/*.c)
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
