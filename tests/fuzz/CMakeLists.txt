# Without libFuzzer, each target gets a main that damages its inputs at random.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_custom_target(fuzzers)
foreach(name ptx link container)
  add_executable(fuzz_${name} ${name}.c $<$<NOT:$<BOOL:${GPULINK_LIBFUZZER}>>:damage.c>)
  target_link_libraries(fuzz_${name} PRIVATE gpulink_core)
  target_link_options(fuzz_${name} PRIVATE LINKER:--gc-sections,--build-id $<$<BOOL:${GPULINK_LIBFUZZER}>:-fsanitize=fuzzer>)
  add_dependencies(fuzzers fuzz_${name})
endforeach()
