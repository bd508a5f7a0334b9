/* PTX asks for .ftz on each instruction, and a processor has one mode. Where no instruction of a slice needs the
 * subnormals of f32, as with nvcc's --use_fast_math or CuPy, the mode flushes them and .ftz costs next to nothing. */
#ifndef GPULINK_CODEGEN_LOWER_SUBNORMALS_H
#define GPULINK_CODEGEN_LOWER_SUBNORMALS_H

#include "codegen/lower/lowered.h"

typedef enum FlushingMode {
    FLUSHES_FLOATS,
    /* It holds for doubles too, and for the device's routines. The slice must get just the bits that it would without.
     */
    FLUSHES_EVERYTHING
} FlushingMode;

/* Whether the slice may run in that mode, and gains by it. It is then lowered with Machine.flushes_subnormals. */
bool subnormals_may_be_flushed(const Module *slice, FlushingMode mode);

/* These tell LLVM of the mode. */
void subnormals_flush_in(Value function);
void subnormals_flush_in_all(LLVMModuleRef module);

#endif
