/* Steps that keep LLVM's time in step with the size of a kernel. */
#ifndef GPULINK_CODEGEN_LLVM_LARGE_KERNELS_H
#define GPULINK_CODEGEN_LLVM_LARGE_KERNELS_H

#include <llvm-c/Types.h>

/* Inlines each internal function that is called from one place only. Call it before LLVM's own inliner. */
void llvm_inline_single_calls(LLVMModuleRef module);

/* Cuts blocks into pieces of so many instructions. No pass should follow it. */
void llvm_cut_long_blocks(LLVMModuleRef module, unsigned piece_length);

#endif
