/* Chooses, for each function, the optional steps of LLVM's code generator that it goes without. */
#ifndef GPULINK_CODEGEN_AMDGPU_EFFORT_H
#define GPULINK_CODEGEN_AMDGPU_EFFORT_H

#include <llvm-c/Types.h>
#include <stdbool.h>

/* Holds for code generation in the module's context, on this thread, until the result is given to the second. */
void *llvm_limit_effort(LLVMModuleRef module, bool skips_machine_sinking);
void llvm_end_effort_limit(void *limit);

#endif
