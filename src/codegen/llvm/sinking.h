/* Moves computations off the usual way. */
#ifndef GPULINK_CODEGEN_LLVM_SINKING_H
#define GPULINK_CODEGEN_LLVM_SINKING_H

#include <llvm-c/Types.h>

/* Moves each pure instruction down to its users, if the weights of the branches say that those run far less often.
 * LLVM's own pass moves all that it can, which keeps the operands in registers for longer. */
void llvm_sink_into_rare_blocks(LLVMValueRef handle);

#endif
