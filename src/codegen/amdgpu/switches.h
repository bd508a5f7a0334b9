/* Turns off parts of LLVM's code generator that have no option, or only one that would reach the other targets. */
#ifndef GPULINK_CODEGEN_AMDGPU_SWITCHES_H
#define GPULINK_CODEGEN_AMDGPU_SWITCHES_H

#include <llvm-c/TargetMachine.h>

/* For functions like this one, the target no longer combines sums with a carry. */
void llvm_skip_carry_combine(LLVMTargetMachineRef machine, LLVMValueRef function);

#endif
