# Installing and packaging. The installed tree has the shape of the build tree, and can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(packaging ${PROJECT_SOURCE_DIR}/packaging)
set(generated ${PROJECT_BINARY_DIR}/packaging)
set(private_dir ${CMAKE_INSTALL_LIBDIR}/gpulink)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/gpulink)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(gpulink_cli PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
set_target_properties(gpulink_cuda PROPERTIES INSTALL_RPATH $ORIGIN/..)

install(TARGETS gpulink EXPORT gpulink INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS gpulink_cli EXPORT gpulink)
install(TARGETS gpulink_plugin gpulink_worker gpulink_cuda DESTINATION ${private_dir})
get_property(cuda_libraries GLOBAL PROPERTY GPULINK_CUDA_LIBRARIES)
install(TARGETS ${cuda_libraries} DESTINATION ${private_dir})
install(TARGETS gpulink_nvjitlink12 gpulink_nvjitlink13 gpulink_tools gpulink_curand gpulink_nvrtc
        DESTINATION ${private_dir}/stand-in)
install(PROGRAMS ${PROJECT_SOURCE_DIR}/src/cuda/stand_in/ptxas DESTINATION ${private_dir}/stand-in)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/gpulink TYPE INCLUDE)

set_target_properties(gpulink_cli PROPERTIES EXPORT_NAME command)
add_executable(gpulink::command ALIAS gpulink_cli)
install(EXPORT gpulink NAMESPACE gpulink:: FILE gpulink-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(${generated}/gpulink-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${generated}/gpulink-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${packaging}/gpulink.pc.in ${generated}/gpulink.pc @ONLY)
install(FILES ${generated}/gpulink.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

add_custom_command(OUTPUT ${generated}/gpulink.1 DEPENDS gpulink_cli ${packaging}/man-page VERBATIM
                   COMMAND ${packaging}/man-page $<TARGET_FILE:gpulink_cli> ${generated}/gpulink.1)
add_custom_target(gpulink_installed ALL DEPENDS ${generated}/gpulink.1)
add_dependencies(gpulink_installed gpulink_plugin gpulink_cuda)
install(FILES ${generated}/gpulink.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${packaging}/completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME gpulink)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ TYPE DOC)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC RENAME copyright)

# The binaries hold code from these libraries, so their terms go along, where Debian has supplied them.
foreach(package llvm-${GPULINK_LLVM_MAJOR}-dev libzstd-dev liblz4-dev zlib1g-dev libxxhash-dev uthash-dev)
  file(REAL_PATH /usr/share/doc/${package}/copyright terms)
  install(FILES ${terms} DESTINATION ${CMAKE_INSTALL_DOCDIR}/third-party RENAME ${package} OPTIONAL)
endforeach()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB TGZ)
  set(CPACK_PACKAGE_FILE_NAME gpulink-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_PACKAGE_CONTACT "The gpulink project")
  set(CPACK_PACKAGE_DESCRIPTION "Links PTX, LLVM IR and fatbins into code for NVIDIA GPUs, AMD GPUs or the CPU,\nand runs it.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION devel)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${packaging}/triggers)
  include(CPack)
endif()
