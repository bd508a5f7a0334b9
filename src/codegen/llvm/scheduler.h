/* Leaves instructions in the order of the IR. */
#ifndef GPULINK_CODEGEN_LLVM_SCHEDULER_H
#define GPULINK_CODEGEN_LLVM_SCHEDULER_H

#include <llvm-c/TargetMachine.h>

/* Call it before any code is generated. */
void llvm_prepare_to_skip_scheduler(void);

/* The next code that this thread generates with the machine does not pass LLVM's machine scheduler. */
void llvm_skip_scheduler_once(LLVMTargetMachineRef machine);

#endif
