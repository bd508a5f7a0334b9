/* An unset register holds some value on a GPU, but LLVM deletes code that branches on undef. */
#ifndef GPULINK_CODEGEN_LOWER_UNSET_H
#define GPULINK_CODEGEN_LOWER_UNSET_H

#include <llvm-c/Core.h>

/* Stores zero at the function's entry to each alloca that may be read unset. They are only loaded and stored whole. */
void llvm_zero_unset_variables(LLVMValueRef function, const LLVMValueRef *variables, size_t count);

#endif
