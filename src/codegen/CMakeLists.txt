# The plugin holds all of LLVM and LLD that gpulink uses, and exports one function. Its worker lies beside it.
gpulink_sources(sources ${CMAKE_CURRENT_SOURCE_DIR} ../${GPULINK_HOST_FOLDER}/codegen)
list(FILTER sources EXCLUDE REGEX "/codegen/(.*/)?runtime/.*$")
add_library(gpulink_plugin MODULE ${sources})
target_compile_options(gpulink_plugin PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-fno-rtti;-fno-exceptions>")
target_link_libraries(gpulink_plugin PRIVATE gpulink_core ${LLVM_LIBRARY_DIR}/liblldELF.a ${LLVM_LIBRARY_DIR}/liblldCommon.a)
set(llvm_targets AMDGPU NVPTX X86 AArch64)
gpulink_link_llvm(gpulink_plugin ${llvm_targets} passes irreader linker lto dtlto option frontendoffloading)
target_link_options(gpulink_plugin PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/plugin.map,--build-id=fast,--as-needed,-z,nodelete)
# The plugin loads sooner with packed relocations, which the C library reads only from release 2.36 on.
include(CheckSymbolExists)
check_symbol_exists(DT_RELR elf.h GPULINK_LIBC_READS_PACKED_RELOCATIONS)
if(GPULINK_LIBC_READS_PACKED_RELOCATIONS)
  target_link_options(gpulink_plugin PRIVATE LINKER:-z,pack-relative-relocs)
endif()
set_target_properties(gpulink_plugin PROPERTIES OUTPUT_NAME gpulink-llvm${GPULINK_LLVM_MAJOR}
                      LIBRARY_OUTPUT_DIRECTORY ${GPULINK_PRIVATE_DIR})

# The C++ files of llvm/ and amdgpu/ stand in for these.
foreach(symbol _ZN4llvm12MemoryBuffer7getFileERKNS_5TwineEbbbSt8optionalINS_5AlignEE
               _ZN4llvm16FileOutputBuffer6createENS_9StringRefEmj _ZN4llvm2cl25ResetAllOptionOccurrencesEv
               _ZNK4llvm19TargetTransformInfo18getInstructionCostEPKNS_4UserENS_8ArrayRefIPKNS_5ValueEEENS0_14TargetCostKindE
               _ZNK4llvm19TargetSubtargetInfo25enableRALocalReassignmentENS_15CodeGenOptLevelE
               _ZN4llvm11SlotIndexes15renumberIndexesENS_14ilist_iteratorINS_12ilist_detail12node_optionsINS_14IndexListEntryELb0ELb0EvLb0EvEELb0ELb0EEE
               sigaction malloc)
  target_link_options(gpulink_plugin PRIVATE LINKER:--wrap=${symbol})
endforeach()

# LLD refers to every target and pass plugin that LLVM was built with, for the sake of LTO, which gpulink never asks of it.
gpulink_ask_llvm_config(unused_targets --targets-built)
separate_arguments(unused_targets)
list(REMOVE_ITEM unused_targets ${llvm_targets})
set(absent "_Z18getPollyPluginInfov = codegen_absent;\n")
foreach(target ${unused_targets})
  foreach(part TargetInfo Target TargetMC AsmPrinter AsmParser)
    string(APPEND absent "LLVMInitialize${target}${part} = codegen_absent;\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT absent.ld CONTENT "${absent}")
target_link_libraries(gpulink_plugin PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/absent.ld)

add_executable(gpulink_worker ../jobs/worker_main.c)
target_link_libraries(gpulink_worker PRIVATE gpulink_core)
target_link_options(gpulink_worker PRIVATE LINKER:--gc-sections,--as-needed)
set_target_properties(gpulink_worker PROPERTIES OUTPUT_NAME gpulink-worker RUNTIME_OUTPUT_DIRECTORY ${GPULINK_PRIVATE_DIR})
add_dependencies(gpulink_plugin gpulink_worker)

# Device code, which clang compiles, adds itself to the plugin.
file(GLOB_RECURSE runtimes CONFIGURE_DEPENDS runtime.cmake)
foreach(runtime ${runtimes})
  include(${runtime})
endforeach()
