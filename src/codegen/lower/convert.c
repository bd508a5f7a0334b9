/* cvt: conversions among integers and floats of every width. */
#include "codegen/lower/bits.h"
#include "codegen/lower/floating.h"
#include "codegen/lower/narrow.h"

#include <math.h>

typedef struct Conversion {
    Type to, from; /* of one lane */
    Rounding rounding;
    bool rounds_to_whole, rounds_ties_away, flushes, saturates, relu, stays_finite;
} Conversion;

static double two_to_the(unsigned exponent)
{
    return exponent == 64 ? 0x1p64 : (double)(1ull << exponent);
}

/* ---- From integers ---- */

static Value integer_to_integer(const Ir *ir, const Conversion *conversion, Value value)
{
    Type to = conversion->to, from = conversion->from;
    if (conversion->saturates)
        value = bits_saturate(ir, value, type_is_signed(from), type_bits(to), type_is_signed(to));
    return ir_resize(ir, value, ir_integer_type(ir, type_bits(to)), type_is_signed(from));
}

static Value nearest_real(const Ir *ir, Value integer, bool is_signed, LLVMTypeRef type)
{
    return LLVMBuildCast(ir->builder, is_signed ? LLVMSIToFP : LLVMUIToFP, integer, type, "");
}

/* A wide value that narrows as the integer would. What a float cannot hold exactly is past the range of a half. */
static Value integer_to_wide(const Ir *ir, const Conversion *conversion, Value value)
{
    Type to = conversion->to;
    bool is_signed = type_is_signed(conversion->from);
    unsigned width = type_bits(conversion->from);
    if (width <= 16 || to == TYPE_F16 || (conversion->rounding == ROUND_NEAREST && to != TYPE_BF16))
        return nearest_real(ir, value, is_signed, to == TYPE_F64 ? ir->f64 : ir->f32);
    if (width == 32)
        return nearest_real(ir, value, is_signed, ir->f64);
    Value high = nearest_real(ir, ir_resize(ir, ir_lshr_by(ir, value, 32), ir->i32, false), is_signed, ir->f64);
    Value low = nearest_real(ir, ir_resize(ir, value, ir->i32, false), false, ir->f64);
    return real_arithmetic(ir, ARITHMETIC_ADD, (Value[]){real_scale(ir, high, 0x1p32), low},
                           to == TYPE_F64 ? conversion->rounding : ROUND_TO_ODD);
}

/* ---- To integers ---- */

static Value round_to_whole(const Ir *ir, Value wide, Rounding rounding)
{
    static const char *const intrinsics[] = {"llvm.roundeven", "llvm.trunc", "llvm.floor", "llvm.ceil"};
    return ir_intrinsic(ir, intrinsics[rounding], VALUES(wide));
}

/* Clamps to the integer's range. NaN gives zero, or just the top bit when either side has 64 bits. */
static Value wide_to_integer(const Ir *ir, const Conversion *conversion, Value wide)
{
    bool is_signed = type_is_signed(conversion->to);
    unsigned width = type_bits(conversion->to), magnitude = width - is_signed;
    unsigned precision = bits_width(wide) == 64 ? 53 : 24;
    LLVMTypeRef type = ir_integer_type(ir, MAX(width, 32));
    double limit = two_to_the(magnitude);
    Value least = real_like(wide, is_signed ? -limit : 0);
    Value greatest = real_like(wide, limit - (magnitude > precision ? two_to_the(magnitude - precision) : 1));
    Value x = conversion->rounding == ROUND_TO_ZERO ? wide : round_to_whole(ir, wide, conversion->rounding);
    x = ir_select(ir, ir_fcompare(ir, LLVMRealOGT, x, least), x, least);
    x = ir_select(ir, ir_fcompare(ir, LLVMRealOLT, x, greatest), x, greatest);
    Value result = LLVMBuildCast(ir->builder, is_signed || width < 32 ? LLVMFPToSI : LLVMFPToUI, x, type, "");
    if (magnitude > precision)
        result = ir_select(ir, real_compare_with(ir, LLVMRealOGE, wide, limit),
                           ir_constant(type, (int64_t)(UINT64_MAX >> (64 - magnitude))), result);
    int64_t of_nan = width == 64 || conversion->from == TYPE_F64 ? (int64_t)(1ull << (width - 1)) : 0;
    if (is_signed || of_nan)
        result = ir_select(ir, real_is_nan(ir, wide), ir_constant(type, of_nan), result);
    return ir_resize(ir, result, ir_integer_type(ir, width), false);
}

/* ---- To floats ---- */

static Value clamp_magnitude(const Ir *ir, Value wide, double greatest)
{
    Value is_beyond = real_compare_with(ir, LLVMRealOGT, real_abs(ir, wide), greatest);
    return ir_select(ir, is_beyond, real_with_sign(ir, real_like(wide, greatest), wide), wide);
}

enum { TF32_DROPPED_BITS = 13, TF32_STEP = 1 << TF32_DROPPED_BITS };

/* .rna only cuts a NaN short, and its .satfinite then goes one step down from an infinity and a NaN alike. */
static Value wide_to_tf32(const Ir *ir, const Conversion *conversion, Value wide)
{
    Value bits = ir_bits(ir, wide), rounded = bits;
    if (conversion->rounds_ties_away)
        rounded = ir_add_by(ir, bits, TF32_STEP / 2);
    else if (conversion->rounding == ROUND_NEAREST)
        rounded = ir_shl_by(ir, bits_round_off(ir, bits, TF32_DROPPED_BITS), TF32_DROPPED_BITS);
    Value nan = conversion->rounds_ties_away ? bits : ir_i32(ir, INT32_MAX);
    rounded = ir_and_by(ir, ir_select(ir, real_is_nan(ir, wide), nan, rounded), -TF32_STEP);
    if (!conversion->rounds_ties_away || !conversion->stays_finite)
        return rounded;
    Value is_finite = real_is_smaller(ir, ir_bitcast(ir, rounded, ir->f32), INFINITY);
    return ir_select(ir, is_finite, rounded, ir_sub_by(ir, rounded, TF32_STEP));
}

static Value wide_to_real(const Ir *ir, const Conversion *conversion, Value wide)
{
    Type to = conversion->to;
    if (conversion->rounds_to_whole)
        wide = round_to_whole(ir, wide, conversion->rounding);
    if (conversion->saturates)
        wide = real_saturate(ir, wide);
    if (conversion->relu)
        wide = real_relu(ir, wide);
    if (type_bits(to) == 8)
        return real_narrow_to_byte(ir, wide, to);
    if (conversion->stays_finite && !conversion->rounds_ties_away)
        wide = clamp_magnitude(ir, wide, to == TYPE_F16 ? 0x1.ffcp15 : to == TYPE_BF16 ? 0x1.fep127 : 0x1.ffcp127);
    if (to == TYPE_TF32)
        return wide_to_tf32(ir, conversion, wide);
    Value stored = real_narrow(ir, wide, to, conversion->rounds_to_whole ? ROUND_NEAREST : conversion->rounding);
    if (conversion->flushes && conversion->from == TYPE_F64)
        return real_flush_rounded(ir, stored, real_narrow(ir, real_scale(ir, wide, 2), to, conversion->rounding));
    return conversion->flushes && conversion->from == TYPE_BF16 ? real_flush(ir, stored, to) : stored;
}

/* ---- Instructions ---- */

/* Saturates two integers into the low bits, and moves those of a third source up. */
static void convert_and_pack(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    take(lowering, "sat");
    Type to = take_type(lowering), from = take_type(lowering);
    unsigned width = type_bits(to);
    Value packed = take_type(lowering) == TYPE_NONE ? ir_i32(ir, 0) : read_source(lowering, 3, TYPE_B32);
    for (unsigned index = 1; index <= 2; index++) {
        Value field = bits_saturate(ir, read_source(lowering, index, from), true, width, type_is_signed(to));
        packed = ir_or(ir, ir_shl_by(ir, packed, width), bits_field(ir, field, 0, width, false));
    }
    write_result(lowering, packed, TYPE_B32);
}

static Conversion take_conversion(Lowering *lowering, Type to, Type from)
{
    Conversion conversion = {.to = type_info[to].lane, .from = type_info[from].lane};
    int whole = TAKE_ONE_OF(lowering, "rni", "rzi", "rmi", "rpi");
    conversion.rounds_to_whole = whole >= 0;
    conversion.rounding = whole >= 0 ? (Rounding)whole : take_rounding(lowering);
    conversion.rounds_ties_away = take(lowering, "rna");
    conversion.flushes = take(lowering, "ftz");
    conversion.saturates = take(lowering, "sat");
    conversion.relu = take(lowering, "relu");
    conversion.stays_finite = take(lowering, "satfinite");
    return conversion;
}

static Value convert_lane(Lowering *lowering, const Conversion *conversion, unsigned index, Type from, unsigned lane)
{
    const Ir *ir = lowering->ir;
    if (!type_is_float(from)) {
        Value integer = read_source(lowering, index, from);
        if (!type_is_float(conversion->to))
            return integer_to_integer(ir, conversion, integer);
        return wide_to_real(ir, conversion, integer_to_wide(ir, conversion, integer));
    }
    /* The hardware ignores .ftz on the way to .f16, which shows when it rounds away from zero. */
    bool flushes = conversion->flushes && from == TYPE_F32 && conversion->to != TYPE_F16;
    Value wide = floating_lane(ir, floating_source(lowering, index, from, flushes), from, lane);
    return type_is_float(conversion->to) ? wide_to_real(ir, conversion, wide) : wide_to_integer(ir, conversion, wide);
}

void lower_cvt(Lowering *lowering)
{
    if (take(lowering, "pack")) {
        convert_and_pack(lowering);
        return;
    }
    if (lower_narrow_conversion(lowering))
        return;
    Type to = take_type(lowering), from = take_type(lowering);
    Conversion conversion = take_conversion(lowering, to, from);
    unsigned count = type_info[to].lanes;
    bool from_lanes = type_info[from].lanes == count; /* or else from two sources, of which the first goes high */
    Value lanes[2];
    for (unsigned i = 0; i < count; i++)
        lanes[i] = convert_lane(lowering, &conversion, from_lanes ? 1 : count - i, from, from_lanes ? i : 0);
    write_result(lowering, bits_join(lowering->ir, lanes, count), to);
}
