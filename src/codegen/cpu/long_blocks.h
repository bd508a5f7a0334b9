#ifndef GPULINK_CODEGEN_CPU_LONG_BLOCKS_H
#define GPULINK_CODEGEN_CPU_LONG_BLOCKS_H

#include <llvm-c/Types.h>

/* Changes nothing but the time that code generation takes. No pass should follow it. */
void cpu_cut_long_blocks(LLVMModuleRef module);

#endif
