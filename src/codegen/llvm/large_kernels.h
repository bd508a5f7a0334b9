/* Steps that keep LLVM's time in step with the size of a kernel. */
#ifndef GPULINK_CODEGEN_LLVM_LARGE_KERNELS_H
#define GPULINK_CODEGEN_LLVM_LARGE_KERNELS_H

#include <llvm-c/Types.h>

/* In a chain of functions that are each called from one place only, keeps a call after each `depth` levels. What each
 * level holds across its call would otherwise all be live at once, in one function. */
void llvm_limit_inlining_depth(LLVMModuleRef module, unsigned depth);

/* Inlines each internal function that is called from one place only. Call it before LLVM's own inliner. */
void llvm_inline_single_calls(LLVMModuleRef module);

/* Cuts blocks into pieces of so many instructions. No pass should follow it. */
void llvm_cut_long_blocks(LLVMModuleRef module, unsigned piece_length);

/* The piece that this one was cut from the end of, or NULL if it starts a block. */
LLVMBasicBlockRef llvm_piece_before(LLVMBasicBlockRef piece);

#endif
