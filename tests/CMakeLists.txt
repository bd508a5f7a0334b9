set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

file(GLOB unit_tests CONFIGURE_DEPENDS unit/*_test.c)
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE gpulink_core cmocka)
  target_compile_definitions(${name} PRIVATE GPULINK_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_options(${name} PRIVATE LINKER:--gc-sections,--build-id)
endforeach()

add_executable(instruction_table tools/instruction_table.c)
target_link_libraries(instruction_table PRIVATE gpulink_core)
target_link_options(instruction_table PRIVATE LINKER:--gc-sections)
