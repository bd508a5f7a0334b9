# Finds LLVM and LLD, and links them so that no symbol of theirs meets the host's own LLVM.
set(GPULINK_LLVM_MAJOR 22)
find_program(GPULINK_LLVM_CONFIG NAMES llvm-config-${GPULINK_LLVM_MAJOR} llvm-config REQUIRED)

function(gpulink_ask_llvm_config variable)
  execute_process(COMMAND ${GPULINK_LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()

gpulink_ask_llvm_config(LLVM_PACKAGE_VERSION --version)
gpulink_ask_llvm_config(LLVM_INCLUDE_DIRS --includedir)
gpulink_ask_llvm_config(LLVM_LIBRARY_DIR --libdir)
gpulink_ask_llvm_config(LLVM_TOOLS_BINARY_DIR --bindir)
if(NOT LLVM_PACKAGE_VERSION MATCHES "^${GPULINK_LLVM_MAJOR}\\.")
  message(FATAL_ERROR "${GPULINK_LLVM_CONFIG} is LLVM ${LLVM_PACKAGE_VERSION}; "
                      "set GPULINK_LLVM_CONFIG to the llvm-config of LLVM ${GPULINK_LLVM_MAJOR}")
endif()
find_program(GPULINK_CLANG clang HINTS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)

# gpulink_link_llvm(TARGET COMPONENT...) takes the component names of llvm-config.
function(gpulink_link_llvm target)
  gpulink_ask_llvm_config(archives --link-static --libfiles ${ARGN})
  separate_arguments(archives)
  list(FILTER archives EXCLUDE REGEX "Polly")
  target_include_directories(${target} SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
  target_link_libraries(${target} PRIVATE ${archives} libz.a libzstd.a m)
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
  target_link_options(${target} PRIVATE -B${LLVM_TOOLS_BINARY_DIR} -fuse-ld=lld -static-libstdc++ -static-libgcc
                      LINKER:--gc-sections,--icf=all,--exclude-libs=ALL)
endfunction()
