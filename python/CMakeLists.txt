# `gpulink exec` puts this folder of lib/gpulink on PYTHONPATH. In the build tree it points at the sources.
set(folder ${PROJECT_BINARY_DIR}/lib/gpulink/python)
file(MAKE_DIRECTORY ${folder})
foreach(name gpulink sitecustomize.py)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${name} ${folder}/${name} SYMBOLIC)
endforeach()

include(GNUInstallDirs)
install(FILES sitecustomize.py DESTINATION ${CMAKE_INSTALL_LIBDIR}/gpulink/python)
install(DIRECTORY gpulink DESTINATION ${CMAKE_INSTALL_LIBDIR}/gpulink/python PATTERN __pycache__ EXCLUDE)
