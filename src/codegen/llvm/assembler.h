/* LLVM's assembler, which its C API lacks. */
#ifndef GPULINK_CODEGEN_LLVM_ASSEMBLER_H
#define GPULINK_CODEGEN_LLVM_ASSEMBLER_H

#include "base/buffer.h"

#include <llvm-c/TargetMachine.h>

/* Appends an object for the machine's processor, and logs each error with its line and column. The text can read no
 * file. False after an error. */
bool llvm_assemble(LLVMTargetMachineRef handle, const char *name, Bytes text, gpulink_log *log, Buffer *object);

#endif
