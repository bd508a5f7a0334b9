/* Floating-point formats and rounding. Each directed operation computes the nearest result, then a value with the sign
 * of its error (the exact result minus the nearest), and moves by one place if it must. An error of zero or NaN says
 * that the result is exact; one that overflowed has an error of the opposite infinity. */
#include "codegen/lower/real.h"
#include "codegen/lower/bits.h"

#include <float.h>
#include <math.h>

enum { F32_FRACTION_BITS = 23, F32_BIAS = 127, NAN_16 = 0x7fff, NAN_8 = 0x7f };

/* Below this, the error of a product of doubles may underflow. */
static const double TINY_PRODUCT = 0x1p-900;

/* `nearest` may be the bits of a format that LLVM does not compute in. `model` has its sign. */
static Value redirect_like(const Ir *ir, Value nearest, Value model, Value error, Rounding rounding)
{
    Value bits = ir_bits(ir, nearest), is_negative = ir_compare_with(ir, LLVMIntSLT, ir_bits(ir, model), 0);
    Value one = ir_constant(LLVMTypeOf(bits), 1), minus_one = ir_constant(LLVMTypeOf(bits), -1), moves, step;
    if (rounding == ROUND_UP || rounding == ROUND_DOWN) {
        bool up = rounding == ROUND_UP;
        moves = real_compare_with(ir, up ? LLVMRealOGT : LLVMRealOLT, error, 0);
        step = ir_select(ir, is_negative, up ? minus_one : one, up ? one : minus_one);
    } else {
        Value outward = ir_select(ir, is_negative, real_negate(ir, error), error);
        moves = real_compare_with(ir, LLVMRealOLT, outward, 0);
        step = minus_one;
    }
    bits = ir_select(ir, moves, ir_add(ir, bits, step), bits);
    if (rounding == ROUND_TO_ODD)
        bits = ir_or(ir, bits, ir_resize(ir, real_compare_with(ir, LLVMRealONE, error, 0), LLVMTypeOf(bits), false));
    return ir_bitcast(ir, bits, LLVMTypeOf(nearest));
}

static Value redirect(const Ir *ir, Value nearest, Value error, Rounding rounding)
{
    return redirect_like(ir, nearest, nearest, error, rounding);
}

/* ---- Formats ---- */

static Value widen_half(const Ir *ir, Value stored)
{
    return ir_fpcast(ir, ir_bitcast(ir, stored, ir->f16), ir->f32);
}

/* Its fields are moved into those of a half, which then only has another bias. */
static Value widen_e4m3(const Ir *ir, Value byte)
{
    Value bits = ir_and_by(ir, ir_shl_by(ir, ir_resize(ir, byte, ir->i16, true), 7), 0xbf80);
    Value is_nan = ir_compare_with(ir, LLVMIntEQ, ir_and_by(ir, byte, NAN_8), NAN_8);
    return real_scale(ir, widen_half(ir, ir_select(ir, is_nan, ir_constant(ir->i16, NAN_16), bits)), 0x1p8);
}

Value real_widen(const Ir *ir, Value stored, Type type)
{
    switch (type) {
    case TYPE_E4M3: return widen_e4m3(ir, stored);
    case TYPE_E5M2: return widen_half(ir, ir_shl_by(ir, ir_resize(ir, stored, ir->i16, false), 8));
    case TYPE_F16: return widen_half(ir, stored);
    case TYPE_BF16: return ir_bitcast(ir, ir_shl_by(ir, ir_resize(ir, stored, ir->i32, false), 16), ir->f32);
    case TYPE_TF32: return ir_bitcast(ir, ir_and_by(ir, stored, ~0x1fff), ir->f32);
    default: return ir_bitcast(ir, stored, type == TYPE_F64 ? ir->f64 : ir->f32);
    }
}

static Value narrow_to_nearest(const Ir *ir, Value wide, Type type)
{
    if (type != TYPE_BF16)
        return ir_fpcast(ir, wide, type == TYPE_F16 ? ir->f16 : ir->f32);
    Value rounded = bits_round_off(ir, ir_bits(ir, wide), 16);
    return ir_resize(ir, ir_select(ir, real_is_nan(ir, wide), ir_i32(ir, NAN_16), rounded), ir->i16, false);
}

Value real_narrow(const Ir *ir, Value wide, Type type, Rounding rounding)
{
    if (type_bits(type) >= bits_width(wide))
        return ir_fpcast(ir, wide, type == TYPE_F64 ? ir->f64 : ir->f32);
    if (type != TYPE_F32 && bits_width(wide) == 64)
        wide = real_narrow(ir, wide, TYPE_F32, ROUND_TO_ODD);
    Value nearest = narrow_to_nearest(ir, wide, type);
    if (rounding == ROUND_NEAREST)
        return nearest;
    Value error = ir_fsub(ir, wide, ir_fpcast(ir, real_widen(ir, nearest, type), LLVMTypeOf(wide)));
    return redirect(ir, nearest, error, rounding);
}

Value real_narrow_to_byte(const Ir *ir, Value wide, Type type)
{
    bool is_e4m3 = type == TYPE_E4M3;
    int fraction_bits = is_e4m3 ? 3 : 2, bias = is_e4m3 ? 7 : 15, dropped = F32_FRACTION_BITS - fraction_bits;
    Value greatest = real_like(wide, is_e4m3 ? 448 : 57344), magnitude = real_abs(ir, wide);
    magnitude = ir_select(ir, ir_fcompare(ir, LLVMRealOLT, magnitude, greatest), magnitude, greatest);
    Value normal =
        ir_sub_by(ir, bits_round_off(ir, ir_bits(ir, magnitude), dropped), (F32_BIAS - bias) << fraction_bits);
    /* Adding this leaves the count of subnormal steps in the low bits. */
    Value aligner = real_like(wide, 1.0 / (1 << (bias - 1)) * (1 << dropped));
    Value subnormal = ir_bits(ir, ir_fadd(ir, magnitude, aligner));
    Value bits =
        ir_select(ir, real_compare_with(ir, LLVMRealOLT, magnitude, 1.0 / (1 << (bias - 1))), subnormal, normal);
    bits = ir_or(ir, bits, ir_and_by(ir, ir_lshr_by(ir, ir_bits(ir, wide), 24), 0x80));
    return ir_resize(ir, ir_select(ir, real_is_nan(ir, wide), ir_i32(ir, NAN_8), bits), ir->i8, false);
}

static Value zero_if(const Ir *ir, Value is_tiny, Value x)
{
    return ir_select(ir, is_tiny, real_with_sign(ir, real_like(x, 0), x), x);
}

Value real_flush(const Ir *ir, Value stored, Type type)
{
    if (type_bits(type) == 16) {
        Value bits = ir_bits(ir, stored), exponent = ir_and_by(ir, bits, type == TYPE_F16 ? 0x7c00 : 0x7f80);
        Value is_tiny = ir_compare_with(ir, LLVMIntEQ, exponent, 0);
        return ir_select(ir, is_tiny, ir_and_by(ir, bits, 0x8000), bits);
    }
    Value x = real_widen(ir, stored, type);
    return zero_if(ir, real_is_smaller(ir, x, type == TYPE_F64 ? DBL_MIN : FLT_MIN), x);
}

Value real_flush_rounded(const Ir *ir, Value rounded, Value doubled)
{
    return zero_if(ir, real_is_smaller(ir, doubled, 2.0 * FLT_MIN), rounded);
}

/* A quotient of floats that is below a power of two is so by a whole step, and no rounding reaches that power. */
Value real_flush_quotient(const Ir *ir, Value quotient, Value dividend, Value divisor)
{
    Value bound = real_scale(ir, real_abs(ir, dividend), 1 / FLT_MIN);
    return zero_if(ir, ir_fcompare(ir, LLVMRealOLT, bound, real_abs(ir, divisor)), quotient);
}

/* The bound is the tie below 2^-14, among numbers of 11 bits. */
Value real_flush_for_half(const Ir *ir, Value unrounded)
{
    return zero_if(ir, real_is_smaller(ir, unrounded, 0x1.ffep-15), unrounded);
}

/* ---- Ranges ---- */

Value real_saturate(const Ir *ir, Value x)
{
    Value positive = ir_intrinsic(ir, "llvm.maximumnum", VALUES(x, real_like(x, 0)));
    return ir_intrinsic(ir, "llvm.minimumnum", VALUES(positive, real_like(x, 1)));
}

Value real_relu(const Ir *ir, Value x)
{
    return ir_select(ir, real_compare_with(ir, LLVMRealOLE, x, 0), real_like(x, 0), x);
}

Value real_nearest_remainder(const Ir *ir, Value x)
{
    Value whole = ir_intrinsic(ir, "llvm.roundeven", VALUES(x));
    return ir_fsub(ir, x, ir_fadd(ir, whole, real_like(whole, 0))); /* adding zero lets -0 through */
}

Value real_fraction_of_turn(const Ir *ir, Value radians)
{
    return real_nearest_remainder(ir, real_scale(ir, radians, 0.5 / M_PI));
}

/* ---- The errors of operations ---- */

/* a + b - sum, where `sum` is a + b rounded to their type or a narrower one (Dekker). */
static Value sum_error(const Ir *ir, Value a, Value b, Value sum)
{
    Value a_size = real_abs(ir, a), a_is_larger = ir_fcompare(ir, LLVMRealOGE, a_size, real_abs(ir, b));
    Value larger = ir_select(ir, a_is_larger, a, b), smaller = ir_select(ir, a_is_larger, b, a);
    return ir_fadd(ir, ir_fsub(ir, larger, sum), smaller);
}

/* a * b + c, times 2^1200 if `is_tiny`. */
static Value scaled_fma(const Ir *ir, Value is_tiny, Value a, Value b, Value c)
{
    a = real_scale_if(ir, is_tiny, a, 0x1p600);
    b = real_scale_if(ir, is_tiny, b, 0x1p600);
    return real_fma(ir, a, b, real_scale_if(ir, is_tiny, real_scale_if(ir, is_tiny, c, 0x1p600), 0x1p600));
}

static Value product_error(const Ir *ir, Value a, Value b, Value product)
{
    Value is_tiny = real_is_smaller(ir, product, TINY_PRODUCT);
    return scaled_fma(ir, is_tiny, a, b, real_negate(ir, product));
}

static Value quotient_error(const Ir *ir, Value a, Value b, Value quotient)
{
    Value is_tiny = real_is_smaller(ir, a, TINY_PRODUCT);
    a = real_scale_if(ir, is_tiny, a, 0x1p200);
    Value remainder = real_fma(ir, real_scale_if(ir, is_tiny, real_negate(ir, quotient), 0x1p200), b, a);
    return ir_fmul(ir, remainder, real_with_sign(ir, real_like(b, 1), b));
}

static Value root_error(const Ir *ir, Value a, Value root)
{
    Value is_tiny = real_is_smaller(ir, a, TINY_PRODUCT);
    return scaled_fma(ir, is_tiny, real_negate(ir, root), root, a);
}

/* c - result is split into a high and a low part. Adding a * b to the high part is exact whenever the low part could
 * decide the sign. If c - result overflows, everything is halved first. */
static Value fma_error(const Ir *ir, Value a, Value b, Value c, Value result)
{
    Value is_finite = real_is_smaller(ir, result, INFINITY),
          is_tiny = real_is_smaller(ir, ir_fmul(ir, a, b), TINY_PRODUCT);
    Value is_huge = real_compare_with(ir, LLVMRealOEQ, real_abs(ir, ir_fsub(ir, c, result)), INFINITY);
    a = real_scale_if(ir, is_huge, a, 0.5);
    c = real_scale_if(ir, is_huge, c, 0.5);
    Value negated = real_scale_if(ir, is_huge, real_negate(ir, result), 0.5), high = ir_fadd(ir, c, negated);
    Value low = ir_select(ir, is_finite, sum_error(ir, c, negated, high), real_like(c, 0));
    low = real_scale_if(ir, is_tiny, real_scale_if(ir, is_tiny, low, 0x1p600), 0x1p600);
    return ir_fadd(ir, scaled_fma(ir, is_tiny, a, b, high), low);
}

static Value double_error(const Ir *ir, Arithmetic operation, const Value *sources, Value result)
{
    switch (operation) {
    case ARITHMETIC_MUL: return product_error(ir, sources[0], sources[1], result);
    case ARITHMETIC_FMA: return fma_error(ir, sources[0], sources[1], sources[2], result);
    case ARITHMETIC_DIV: return quotient_error(ir, sources[0], sources[1], result);
    default: return root_error(ir, sources[0], result);
    }
}

/* A double holds the product of two floats exactly, and nothing underflows in it. */
static Value float_error(const Ir *ir, Arithmetic operation, const Value *sources, Value result)
{
    Value a = ir_fpcast(ir, sources[0], ir->f64), wide = ir_fpcast(ir, result, ir->f64);
    if (operation == ARITHMETIC_SQRT)
        return ir_fsub(ir, a, ir_fmul(ir, wide, wide));
    Value b = ir_fpcast(ir, sources[1], ir->f64);
    if (operation == ARITHMETIC_DIV)
        return ir_fmul(ir, ir_fsub(ir, a, ir_fmul(ir, wide, b)), b);
    Value product = ir_fmul(ir, a, b);
    if (operation == ARITHMETIC_MUL)
        return ir_fsub(ir, product, wide);
    return sum_error(ir, product, ir_fpcast(ir, sources[2], ir->f64), wide);
}

/* ---- Operations ---- */

static Value nearest_result(const Ir *ir, Arithmetic operation, const Value *sources)
{
    switch (operation) {
    case ARITHMETIC_ADD: return ir_fadd(ir, sources[0], sources[1]);
    case ARITHMETIC_MUL: return ir_fmul(ir, sources[0], sources[1]);
    case ARITHMETIC_FMA: return real_fma(ir, sources[0], sources[1], sources[2]);
    case ARITHMETIC_DIV: return ir_fdiv(ir, sources[0], sources[1]);
    default: return ir_intrinsic(ir, "llvm.sqrt", VALUES(sources[0]));
    }
}

/* When rounding down, an exact sum of zero is -0 unless both terms are +0. */
static Value with_sign_of_cancellation(const Ir *ir, Arithmetic operation, const Value *sources, Value result)
{
    Value first = operation == ARITHMETIC_FMA ? ir_fmul(ir, sources[0], sources[1]) : sources[0];
    Value signs = ir_or(ir, ir_bits(ir, first), ir_bits(ir, sources[operation == ARITHMETIC_FMA ? 2 : 1]));
    Value zero = real_with_sign(ir, real_like(result, 0), ir_bitcast(ir, signs, LLVMTypeOf(result)));
    return ir_select(ir, real_compare_with(ir, LLVMRealOEQ, result, 0), zero, result);
}

Value real_arithmetic(const Ir *ir, Arithmetic operation, const Value *sources, Rounding rounding)
{
    Value nearest = nearest_result(ir, operation, sources);
    if (rounding == ROUND_NEAREST)
        return nearest;
    Value error = operation == ARITHMETIC_ADD ? sum_error(ir, sources[0], sources[1], nearest)
                  : bits_width(nearest) == 32 ? float_error(ir, operation, sources, nearest)
                                              : double_error(ir, operation, sources, nearest);
    Value result = redirect(ir, nearest, error, rounding);
    if (rounding != ROUND_DOWN || (operation != ARITHMETIC_ADD && operation != ARITHMETIC_FMA))
        return result;
    Value is_exact = real_compare_with(ir, LLVMRealUEQ, error, 0);
    return ir_select(ir, is_exact, with_sign_of_cancellation(ir, operation, sources, result), result);
}

/* The product is exact in a float, unless it is too small to matter, or overflows and so leaves an exact sum. */
Value real_fma_of_halves(const Ir *ir, Value a, Value b, Value c)
{
    Value nearest = real_fma(ir, a, b, c), error = sum_error(ir, ir_fmul(ir, a, b), c, nearest);
    error = ir_select(ir, real_is_smaller(ir, error, INFINITY), error, real_like(error, 0));
    return redirect(ir, nearest, error, ROUND_TO_ODD);
}

/* c - nearest is exact (Sterbenz), and the error is a multiple of the least float. */
Value real_fma_onto_larger(const Ir *ir, Value a, Value b, Value c, Rounding rounding)
{
    Value nearest = real_fma(ir, a, b, c);
    return redirect_like(ir, nearest, c, real_fma(ir, a, b, ir_fsub(ir, c, nearest)), rounding);
}
