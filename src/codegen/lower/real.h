/* Floating-point formats and rounding. A value is either stored, as in a register of its PTX type, or wide: a float for
 * the types of up to 32 bits and a double for .f64. Directed rounding is done in software, because LLVM has no reliable
 * way to ask AMDGPU for it, and so that every target gives the same bits. */
#ifndef GPULINK_CODEGEN_LOWER_REAL_H
#define GPULINK_CODEGEN_LOWER_REAL_H

#include "codegen/lower/native.h"

/* The first four are in the order of .rn, .rz, .rm, .rp. After ROUND_TO_ODD, a second rounding to two or more bits
 * fewer gives what rounding once would. */
typedef enum Rounding { ROUND_NEAREST, ROUND_TO_ZERO, ROUND_DOWN, ROUND_UP, ROUND_TO_ODD } Rounding;

static inline Value real_like(Value model, double value)
{
    return ir_real(LLVMTypeOf(model), value);
}

static inline Value real_negate(const Ir *ir, Value x)
{
    return LLVMBuildFNeg(ir->builder, x, "");
}

static inline Value real_abs(const Ir *ir, Value x)
{
    return ir_intrinsic(ir, "llvm.fabs", VALUES(x));
}

static inline Value real_with_sign(const Ir *ir, Value magnitude, Value sign)
{
    return ir_intrinsic(ir, "llvm.copysign", VALUES(magnitude, sign));
}

static inline Value real_fma(const Ir *ir, Value a, Value b, Value c)
{
    return ir_intrinsic(ir, "llvm.fma", VALUES(a, b, c));
}

static inline Value real_scale(const Ir *ir, Value x, double factor)
{
    return ir_fmul(ir, x, real_like(x, factor));
}

static inline Value real_compare_with(const Ir *ir, LLVMRealPredicate predicate, Value x, double bound)
{
    return ir_fcompare(ir, predicate, x, real_like(x, bound));
}

static inline Value real_is_nan(const Ir *ir, Value x)
{
    return real_compare_with(ir, LLVMRealUNO, x, 0);
}

static inline Value real_is_smaller(const Ir *ir, Value x, double magnitude)
{
    return real_compare_with(ir, LLVMRealOLT, real_abs(ir, x), magnitude);
}

/* x, times the factor if the condition holds. */
static inline Value real_scale_if(const Ir *ir, Value condition, Value x, double factor)
{
    return ir_fmul(ir, x, ir_select(ir, condition, real_like(x, factor), real_like(x, 1)));
}

/* ---- Formats. `type` has one lane. ---- */

/* Stored to wide, exactly. */
Value real_widen(const Ir *ir, Value stored, Type type);

/* A float or double to the stored form of .f16, .bf16, .f32 or .f64. */
Value real_narrow(const Ir *ir, Value wide, Type type, Rounding rounding);

/* A float to the nearest finite .e4m3 or .e5m2, or NaN. */
Value real_narrow_to_byte(const Ir *ir, Value wide, Type type);

/* Makes a stored subnormal a zero of its sign. */
Value real_flush(const Ir *ir, Value stored, Type type);

/* .ftz of results. The hardware rounds as if the exponent had no bound, so it also flushes some values that IEEE
 * rounding lifts to the least normal number. `doubled` is twice the exact result, rounded like the float. */
Value real_flush_rounded(const Ir *ir, Value rounded, Value doubled);
Value real_flush_quotient(const Ir *ir, Value quotient, Value dividend, Value divisor);
Value real_flush_for_half(const Ir *ir, Value unrounded);

/* ---- Operations on wide values ---- */

/* Clamps to [+0, 1], and NaN to +0. */
Value real_saturate(const Ir *ir, Value x);

/* What is not above zero becomes +0. NaN stays. */
Value real_relu(const Ir *ir, Value x);

/* What is left after taking the nearest whole number away. */
Value real_nearest_remainder(const Ir *ir, Value x);

/* Radians to turns, from -1/2 to 1/2. */
Value real_fraction_of_turn(const Ir *ir, Value radians);

/* The correctly rounded result, in the type of the sources. */
Value real_arithmetic(const Ir *ir, Arithmetic operation, const Value *sources, Rounding rounding);

/* a * b + c rounded to odd, for floats that were widened from 16 bits. */
Value real_fma_of_halves(const Ir *ir, Value a, Value b, Value c);

/* a * b + c for floats, where b is a whole number and |a * b| is at most half of |c|, which is below 2^126. */
Value real_fma_onto_larger(const Ir *ir, Value a, Value b, Value c, Rounding rounding);

#endif
