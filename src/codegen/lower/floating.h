/* The floating-point forms of opcodes that have integer forms too, and what the floating-point families share. */
#ifndef GPULINK_CODEGEN_LOWER_FLOATING_H
#define GPULINK_CODEGEN_LOWER_FLOATING_H

#include "codegen/lower/flow.h"
#include "codegen/lower/real.h"

void floating_add(Lowering *lowering);
void floating_multiply(Lowering *lowering);
void floating_divide(Lowering *lowering);
void floating_sign(Lowering *lowering);
void floating_extreme(Lowering *lowering);

/* div.approx and div.full. */
void approximate_divide(Lowering *lowering, bool over_full_range);

/* ROUND_NEAREST if none is named. */
Rounding take_rounding(Lowering *lowering);

/* real_flush, unless the machine does that by itself. */
Value floating_flush(const Lowering *lowering, Value stored, Type type);

/* False where the instruction that wrote a source rules it out. */
bool floating_may_be_subnormal(const Lowering *lowering, unsigned index, Type type);

/* A source in its stored form, with the subnormals of each lane made zeros if `flushes`. */
Value floating_source(Lowering *lowering, unsigned index, Type type, bool flushes);

/* One lane of a stored value, in its wide form. */
Value floating_lane(const Ir *ir, Value stored, Type type, unsigned lane);

#endif
