/* Integer formulas that several families share. Each is defined for every input. */
#ifndef GPULINK_CODEGEN_LOWER_BITS_H
#define GPULINK_CODEGEN_LOWER_BITS_H

#include "codegen/llvm/ir.h"
#include "ptx/types.h"

static inline unsigned bits_width(Value value)
{
    return ir_type_bits(LLVMTypeOf(value));
}

static inline Value bits_negate(const Ir *ir, Value value)
{
    return LLVMBuildNeg(ir->builder, value, "");
}

static inline Value bits_min(const Ir *ir, Value a, Value b, bool is_signed)
{
    return ir_intrinsic(ir, is_signed ? "llvm.smin" : "llvm.umin", VALUES(a, b));
}

static inline Value bits_max(const Ir *ir, Value a, Value b, bool is_signed)
{
    return ir_intrinsic(ir, is_signed ? "llvm.smax" : "llvm.umax", VALUES(a, b));
}

/* The least value stays as it is. */
static inline Value bits_abs(const Ir *ir, Value value)
{
    return ir_intrinsic(ir, "llvm.abs", VALUES(value, ir_constant(ir->i1, false)));
}

/* Amounts are unsigned i32s, and may be past the width. */
Value bits_shift_left(const Ir *ir, Value value, Value amount);
Value bits_shift_right(const Ir *ir, Value value, Value amount, bool is_signed);
Value bits_low_mask(const Ir *ir, LLVMTypeRef type, Value count);

/* `count` bits from `position`, extended to the type of the value. */
Value bits_field(const Ir *ir, Value value, unsigned position, unsigned count, bool is_signed);

/* Drops the low `count` bits, rounding to nearest and ties to even. */
Value bits_round_off(const Ir *ir, Value value, unsigned count);

/* The bits of `ones` where the mask is set, and of `zeros` elsewhere. */
Value bits_blend(const Ir *ir, Value mask, Value ones, Value zeros);

/* Clamps to the range of an integer with `count` bits. The type of the value stays. */
Value bits_saturate(const Ir *ir, Value value, bool is_signed, unsigned count, bool to_signed);

/* The integer that is one lane of a value of a packed type, or all of any other. */
Value bits_lane(const Ir *ir, Value packed, Type type, unsigned lane);

/* Part `index` of any value's bits, as an integer with `count` of them. */
Value bits_part(const Ir *ir, Value whole, unsigned index, unsigned count);

/* One integer from the bits of equally wide values, the first lowest. */
Value bits_join(const Ir *ir, const Value *lanes, unsigned count);

#endif
