# `gpulink exec` puts this folder of lib/gpulink on PYTHONPATH. In the build tree it points at the sources.
set(folder ${PROJECT_BINARY_DIR}/lib/gpulink/python)
file(MAKE_DIRECTORY ${folder})
foreach(name gpulink sitecustomize.py)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${name} ${folder}/${name} SYMBOLIC)
endforeach()

include(GNUInstallDirs)
install(FILES sitecustomize.py DESTINATION ${CMAKE_INSTALL_LIBDIR}/gpulink/python)
install(DIRECTORY gpulink DESTINATION ${CMAKE_INSTALL_LIBDIR}/gpulink/python PATTERN __pycache__ EXCLUDE)

# A wheel cannot hold a link, and a copy called libcuda.so would be a second driver in a process that opens both names.
# So there it is a filter: a library whose symbols the loader takes from another.
if(SKBUILD)
  add_library(gpulink_cuda_filter MODULE $<TARGET_OBJECTS:gpulink_cuda>)
  target_link_libraries(gpulink_cuda_filter PRIVATE $<TARGET_PROPERTY:gpulink_cuda,LINK_LIBRARIES>)
  target_link_options(gpulink_cuda_filter PRIVATE LINKER:--filter=libcuda.so.1,--gc-sections,--exclude-libs=ALL)
  set_target_properties(gpulink_cuda_filter PROPERTIES OUTPUT_NAME cuda LINKER_LANGUAGE C
                        INSTALL_RPATH "$ORIGIN;$ORIGIN/..")
  install(CODE "file(REMOVE \"\${CMAKE_INSTALL_PREFIX}/lib/gpulink/libcuda.so\")" COMPONENT wheel EXCLUDE_FROM_ALL)
  install(TARGETS gpulink_cuda_filter DESTINATION lib/gpulink COMPONENT wheel EXCLUDE_FROM_ALL)
endif()
