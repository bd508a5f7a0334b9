/* Leaves out passes of LLVM's code generator that do wide code no good. */
#ifndef GPULINK_CODEGEN_LLVM_MACHINE_PASSES_H
#define GPULINK_CODEGEN_LLVM_MACHINE_PASSES_H

#include <llvm-c/TargetMachine.h>

/* Call it before any code is generated. */
void llvm_prepare_to_skip_passes(void);

/* Holds for the next code that this thread generates with the machine, which must be the module's. */
void llvm_skip_passes_for_wide_code(LLVMTargetMachineRef machine, LLVMModuleRef module);

#endif
