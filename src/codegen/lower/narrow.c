#include "codegen/lower/narrow.h"

#include "codegen/lower/bits.h"
#include "codegen/lower/floating.h"

#include <math.h>

enum { F32_FRACTION_BITS = 23, F32_BIAS = 127, MAX_LANES = 4 };

typedef struct NarrowLayout {
    int exponent_bits, fraction_bits;
    int greatest, of_nan; /* the bits of the greatest finite value, and what NaN becomes */
} NarrowLayout;

static const NarrowLayout layouts[] = {
    [NARROW_E4M3] = {4, 3, 0x7e, 0x7f}, [NARROW_E5M2] = {5, 2, 0x7b, 0x7f}, [NARROW_E3M2] = {3, 2, 0x1f, 0x1f},
    [NARROW_E2M3] = {2, 3, 0x1f, 0x1f}, [NARROW_E2M1] = {2, 1, 0x7, 0x7},   [NARROW_F16] = {5, 10, 0x7bff, 0x7fff},
};

static int bias_of(const NarrowLayout *layout)
{
    return (1 << (layout->exponent_bits - 1)) - 1;
}

static int magnitude_bits(const NarrowLayout *layout)
{
    return layout->exponent_bits + layout->fraction_bits;
}

/* ---- Widening ---- */

static uint64_t e4m3_of_magnitude(const NarrowLayout *layout, int magnitude)
{
    int field = magnitude >> layout->fraction_bits, fraction = magnitude - (field << layout->fraction_bits), exponent;
    double value = ldexp(fraction + (field ? 1 << layout->fraction_bits : 0),
                         MAX(field, 1) - bias_of(layout) - layout->fraction_bits);
    int significand = (int)(16 * frexp(value, &exponent));
    return magnitude ? (uint64_t)((exponent + 5) * 8 + significand) : 0;
}

/* The least eight magnitudes, with all subnormals among them, are looked up in one constant. */
Value narrow_to_e4m3(const Ir *ir, NarrowFormat format, Value bits)
{
    enum { LOOKED_UP = 8, E4M3_BIAS = 7 };
    const NarrowLayout *layout = &layouts[format];
    uint64_t table = 0;
    for (int i = 0; i < LOOKED_UP; i++)
        table |= e4m3_of_magnitude(layout, i) << 8 * i;
    Value magnitude = bits_field(ir, bits, 0, magnitude_bits(layout), false);
    Value position = ir_resize(ir, ir_mul_by(ir, ir_and_by(ir, bits, LOOKED_UP - 1), 8), ir->i64, false);
    Value small = ir_resize(ir, ir_lshr(ir, ir_i64(ir, (int64_t)table), position), ir->i32, false);
    Value large =
        ir_add_by(ir, ir_shl_by(ir, magnitude, 3 - layout->fraction_bits), (E4M3_BIAS - bias_of(layout)) << 3);
    Value byte = ir_select(ir, ir_compare_with(ir, LLVMIntULT, magnitude, LOOKED_UP), small, large);
    Value sign = ir_shl_by(ir, bits_field(ir, bits, magnitude_bits(layout), 1, false), 7);
    return ir_resize(ir, ir_or(ir, byte, sign), ir->i8, false);
}

Value narrow_widen_ue8m0(const Ir *ir, Value byte)
{
    Value bits = ir_shl_by(ir, ir_resize(ir, byte, ir->i32, false), F32_FRACTION_BITS);
    bits = bits_max(ir, bits, ir_i32(ir, 1 << (F32_FRACTION_BITS - 1)), false);
    return ir_bitcast(ir, ir_select(ir, ir_compare_with(ir, LLVMIntEQ, byte, -1), ir_i32(ir, INT32_MAX), bits),
                      ir->f32);
}

/* ---- Narrowing ---- */

/* Counts the steps of the result's last place that the magnitude has, with 16 bits after the point. Stochastic rounding
 * adds `random`, which lies below that point, and cuts the sum. Without it the count is rounded to nearest. */
static Value narrow_float(const Ir *ir, NarrowFormat format, Value x, Value random, bool stays_finite)
{
    const NarrowLayout *layout = &layouts[format];
    int least_exponent = F32_BIAS + 1 - bias_of(layout);
    Value size = ir_intrinsic(ir, "llvm.minimumnum", VALUES(real_abs(ir, x), real_like(x, 0x1p17)));
    Value exponent =
        bits_max(ir, ir_lshr_by(ir, ir_bits(ir, size), F32_FRACTION_BITS), ir_i32(ir, least_exponent), false);
    Value inverse = ir_sub(ir, ir_i32(ir, 2 * F32_BIAS + layout->fraction_bits + (random ? 16 : 0)), exponent);
    Value steps = ir_fmul(ir, size, ir_bitcast(ir, ir_shl_by(ir, inverse, F32_FRACTION_BITS), ir->f32));
    steps = random ? steps : ir_intrinsic(ir, "llvm.roundeven", VALUES(steps));
    Value count = LLVMBuildFPToSI(ir->builder, steps, ir->i32, "");
    count = random ? ir_lshr_by(ir, ir_add(ir, count, random), 16) : count;
    Value bits = ir_add(ir, ir_shl_by(ir, ir_sub_by(ir, exponent, least_exponent), layout->fraction_bits), count);
    bits = bits_min(ir, bits, ir_i32(ir, layout->greatest + !stays_finite), false);
    bits = ir_or(ir, bits, ir_shl_by(ir, ir_lshr_by(ir, ir_bits(ir, x), 31), magnitude_bits(layout)));
    return ir_select(ir, real_is_nan(ir, x), ir_i32(ir, layout->of_nan), bits);
}

static Value narrow_to_bf16_randomly(const Ir *ir, Value x, Value random, bool stays_finite)
{
    Value bits = ir_bits(ir, x), magnitude = ir_lshr_by(ir, ir_add(ir, ir_and_by(ir, bits, INT32_MAX), random), 16);
    magnitude = bits_min(ir, magnitude, ir_i32(ir, 0x7f80 - stays_finite), false);
    return ir_select(ir, real_is_nan(ir, x), ir_i32(ir, 0x7fff),
                     ir_or(ir, magnitude, ir_and_by(ir, ir_lshr_by(ir, bits, 16), 0x8000)));
}

/* The sign is ignored. The least value, 2^-127, is a subnormal float. */
static Value narrow_to_ue8m0(const Ir *ir, Value x, bool rounds_up, bool stays_finite)
{
    enum { FRACTION = (1 << F32_FRACTION_BITS) - 1, LEAST = 1 << (F32_FRACTION_BITS - 1) };
    Value magnitude = ir_and_by(ir, ir_bits(ir, x), INT32_MAX);
    Value exponent = ir_lshr_by(ir, ir_add_by(ir, magnitude, rounds_up ? FRACTION : 0), F32_FRACTION_BITS);
    exponent = ir_select(ir, ir_compare_with(ir, LLVMIntULE, magnitude, LEAST), ir_i32(ir, 0), exponent);
    exponent = bits_min(ir, exponent, ir_i32(ir, 0xff - stays_finite), false);
    return ir_resize(ir, ir_select(ir, real_is_nan(ir, x), ir_i32(ir, 0xff), exponent), ir->i8, false);
}

/* ---- Instructions. The first source goes to the highest lane. ---- */

static void write_lanes(Lowering *lowering, Value *lanes, unsigned count, unsigned bits)
{
    const Ir *ir = lowering->ir;
    Value packed = ir_i32(ir, 0);
    for (unsigned i = 0; i < count; i++)
        packed =
            ir_or(ir, packed, ir_shl_by(ir, ir_resize(ir, ir_bits(ir, lanes[i]), ir->i32, false), (int64_t)i * bits));
    write_result(lowering, packed, TYPE_B32);
}

static Value read_float(Lowering *lowering, unsigned index, unsigned part, bool relu)
{
    Value x = read_part(lowering, index, part, TYPE_F32);
    return relu ? real_relu(lowering->ir, x) : x;
}

/* Two of four lanes share 16 random bits. The manual does not say how; here one takes them in reverse. */
static Value random_bits_of_lane(const Ir *ir, Value random, NarrowFormat format, unsigned lane)
{
    unsigned pair = lane / 2;
    Value bits = format == NARROW_E2M1
                     ? bits_join(ir, VALUES(bits_part(ir, random, pair, 8), bits_part(ir, random, 2 + pair, 8)))
                     : bits_part(ir, random, pair, 16);
    return ir_resize(ir, lane % 2 ? ir_intrinsic(ir, "llvm.bitreverse", VALUES(bits)) : bits, ir->i32, false);
}

static void convert_randomly(Lowering *lowering, bool relu, bool stays_finite)
{
    enum { F16_RANDOM_BITS = 13 };
    const Ir *ir = lowering->ir;
    int quad = TAKE_ONE_OF(lowering, "e4m3x4", "e5m2x4", "e3m2x4", "e2m3x4", "e2m1x4");
    Value random = read_source(lowering, operand_count(lowering) - 1, TYPE_B32), lanes[MAX_LANES];
    if (quad >= 0) {
        for (unsigned i = 0; i < MAX_LANES; i++)
            lanes[i] = narrow_float(ir, quad, read_float(lowering, 1, MAX_LANES - 1 - i, relu),
                                    random_bits_of_lane(ir, random, quad, i), true);
        write_lanes(lowering, lanes, MAX_LANES, quad == NARROW_E2M1 ? 4 : 8);
        return;
    }
    bool is_bfloat = take_type(lowering) == TYPE_BF16X2;
    for (unsigned i = 0; i < 2; i++) {
        Value x = read_float(lowering, 2 - i, 0, relu);
        Value bits = bits_field(ir, random, 16 * i, is_bfloat ? 16 : F16_RANDOM_BITS, false);
        lanes[i] = is_bfloat ? narrow_to_bf16_randomly(ir, x, bits, stays_finite)
                             : narrow_float(ir, NARROW_F16, x, ir_shl_by(ir, bits, 16 - F16_RANDOM_BITS), stays_finite);
    }
    write_lanes(lowering, lanes, 2, 16);
}

static void convert_pair(Lowering *lowering, NarrowFormat format, bool relu)
{
    const Ir *ir = lowering->ir;
    unsigned bits = format == NARROW_E2M1 ? 4 : 8;
    bool narrows = peek_type(lowering) == TYPE_F32;
    Value lanes[2];
    for (unsigned i = 0; i < 2 && narrows; i++)
        lanes[i] = narrow_float(ir, format, read_float(lowering, 2 - i, 0, relu), NULL, true);
    for (unsigned i = 0; i < 2 && !narrows; i++) {
        Value lane = ir_lshr_by(ir, read_source(lowering, 1, TYPE_B32), (int64_t)i * bits);
        Value x = real_widen(ir, narrow_to_e4m3(ir, format, lane), TYPE_E4M3);
        lanes[i] = real_narrow(ir, relu ? real_relu(ir, x) : x, TYPE_F16, ROUND_NEAREST);
    }
    write_lanes(lowering, lanes, 2, narrows ? bits : 16);
}

static void convert_scales(Lowering *lowering, Rounding rounding, bool stays_finite)
{
    const Ir *ir = lowering->ir;
    Value lanes[2];
    for (unsigned i = 0; i < 2; i++) {
        if (rounding == ROUND_NEAREST) {
            Value byte = bits_part(ir, read_source(lowering, 1, TYPE_B16), i, 8);
            lanes[i] = bits_part(ir, narrow_widen_ue8m0(ir, byte), 1, 16);
            continue;
        }
        Value x = peek_type(lowering) == TYPE_F32
                      ? read_source(lowering, 2 - i, TYPE_F32)
                      : floating_lane(ir, read_source(lowering, 1, TYPE_BF16X2), TYPE_BF16X2, i);
        lanes[i] = narrow_to_ue8m0(ir, x, rounding == ROUND_UP, stays_finite);
    }
    write_lanes(lowering, lanes, 2, rounding == ROUND_NEAREST ? 16 : 8);
}

bool lower_narrow_conversion(Lowering *lowering)
{
    enum { RANDOM = 3, SCALES };
    int form = TAKE_ONE_OF(lowering, "e3m2x2", "e2m3x2", "e2m1x2", "rs", "ue8m0x2");
    if (form < 0)
        return false;
    Rounding rounding = take_rounding(lowering);
    bool relu = take(lowering, "relu"), stays_finite = take(lowering, "satfinite");
    if (form == RANDOM)
        convert_randomly(lowering, relu, stays_finite);
    else if (form == SCALES)
        convert_scales(lowering, rounding, stays_finite);
    else
        convert_pair(lowering, NARROW_E3M2 + form, relu);
    take_type(lowering);
    return true;
}
