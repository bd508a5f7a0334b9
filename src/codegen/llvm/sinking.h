/* Moves computations to where they are needed. */
#ifndef GPULINK_CODEGEN_LLVM_SINKING_H
#define GPULINK_CODEGEN_LLVM_SINKING_H

#include <llvm-c/Types.h>

/* Moves each pure instruction down to its users, if the weights of the branches say that those run far less often.
 * LLVM's own pass moves all that it can, which keeps the operands in registers for longer. */
void llvm_sink_into_rare_blocks(LLVMValueRef handle);

/* Within each block, puts what a store needs right before it, operand by operand. Code that goes through a large array
 * several times then finishes one piece after another, and needs few registers. */
void llvm_compute_on_demand(LLVMValueRef handle);

#endif
