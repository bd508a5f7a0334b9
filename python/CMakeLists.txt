# `gpulink exec` puts this folder of lib/gpulink on PYTHONPATH. In the build tree it points at the sources.
set(folder ${PROJECT_BINARY_DIR}/lib/gpulink/python)
file(MAKE_DIRECTORY ${folder})
foreach(name gpulink sitecustomize.py)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${name} ${folder}/${name} SYMBOLIC)
endforeach()

include(GNUInstallDirs)
install(FILES sitecustomize.py DESTINATION ${CMAKE_INSTALL_LIBDIR}/gpulink/python)
install(DIRECTORY gpulink DESTINATION ${CMAKE_INSTALL_LIBDIR}/gpulink/python PATTERN __pycache__ EXCLUDE)

# Some clients open the driver as libcuda.so, which is elsewhere a link on the library path. But a running pytest
# cannot change that path, and a wheel cannot hold a link. A copy would be a second driver, so both use a filter: a
# library of that name whose symbols the loader takes from libcuda.so.1.
set(private_dir ${CMAKE_INSTALL_LIBDIR}/gpulink)
set(search_path "$ORIGIN;$ORIGIN/..;$ORIGIN/../..")
add_library(gpulink_cuda_filter MODULE $<TARGET_OBJECTS:gpulink_cuda>)
target_link_libraries(gpulink_cuda_filter PRIVATE $<TARGET_PROPERTY:gpulink_cuda,LINK_LIBRARIES>)
target_link_options(gpulink_cuda_filter PRIVATE
                    LINKER:-soname,libcuda.so,--filter=libcuda.so.1,--gc-sections,--exclude-libs=ALL)
set_target_properties(gpulink_cuda_filter PROPERTIES OUTPUT_NAME cuda LINKER_LANGUAGE C
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/gpulink/stand-in
                      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "${search_path}")
add_dependencies(gpulink_cli gpulink_cuda_filter)
install(TARGETS gpulink_cuda_filter DESTINATION ${private_dir}/stand-in)
install(CODE "file(REMOVE \"\${CMAKE_INSTALL_PREFIX}/${private_dir}/libcuda.so\")" COMPONENT wheel EXCLUDE_FROM_ALL)
install(TARGETS gpulink_cuda_filter DESTINATION ${private_dir} COMPONENT wheel EXCLUDE_FROM_ALL)

# Triton's profiler opens libcupti.so in a folder that the package names to it.
add_library(gpulink_cupti MODULE ${PROJECT_SOURCE_DIR}/src/cuda/cupti/cupti.c)
target_include_directories(gpulink_cupti PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(gpulink_cupti PRIVATE gpulink_cuda pthread)
target_link_options(gpulink_cupti PRIVATE LINKER:-Bsymbolic,-z,defs,-z,nodelete)
set_target_properties(gpulink_cupti PROPERTIES OUTPUT_NAME cupti INSTALL_RPATH $ORIGIN/..
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/gpulink/stand-in)
add_dependencies(gpulink_cli gpulink_cupti)
install(TARGETS gpulink_cupti DESTINATION ${private_dir}/stand-in)
