/* Floating-point operations of the vector ALU, and comparisons. They work in double, which is wide enough
   that rounding again to f16 or f32 gives the correctly rounded result, except for the fma of f32. */
#include "vector.h"

#include <math.h>

#define REAL(name, expression) LANE_OPERATION(name, double, real, real, expression)
#define REAL_TO_BITS(name, expression) LANE_OPERATION(name, double, real, bits, expression)

static double fused(double a, double b, double c, Type type)
{
    return type == TYPE_F32 ? fmaf((float)a, (float)b, (float)c) : fma(a, b, c);
}

static double sine_of_turns(double turns)
{
    double rest = remainder(turns, 1);
    if (fabs(rest) > 0.25)
        rest = copysign(0.5, rest) - rest;
    return rest == 0 && turns != 0 ? 0 : sin(2 * M_PI * rest);
}

static double fraction_of(double value, Type type)
{
    double below_one = 1 - ldexp(1, -1 - (int)format_mantissa_bits(type)), rest = value - floor(value);
    return rest > below_one ? below_one : rest;
}

static double round_to_even(double value)
{
    return isfinite(value) ? copysign(value - remainder(value, 1), value) : value;
}

static double scale(double value, uint64_t power, Type type)
{
    /* Narrow types must overflow when they are rounded, and not before. */
    int64_t limit = type == TYPE_F64 ? 4000 : 400, exponent = (int64_t)power;
    return ldexp(value, (int)(exponent < -limit ? -limit : exponent > limit ? limit : exponent));
}

static uint64_t exponent_of(double value)
{
    return isfinite(value) && value != 0 ? (uint64_t)(ilogb(value) + 1) : 0;
}

static uint64_t to_integer(double value, Type type)
{
    return isnan(value) ? 0 : saturate((int64_t)fmax(-0x1p40, fmin(value, 0x1p40)), type);
}

static uint64_t to_normalised(double value, Type type)
{
    double most = type_is_signed(type) ? INT16_MAX : UINT16_MAX;
    return isnan(value) ? 0 : to_integer(round_to_even(fmax(value, -1) * most), type) & 0xffff;
}

static Type result_type(const Lanes *lanes)
{
    return lanes->instruction->operands[0].type;
}

/* Division is a sequence of instructions: two v_div_scale, Newton-Raphson steps, v_div_fmas, v_div_fixup.
   The manual's pseudocode has slips that no correct quotient could come from; they are marked below. */

static int division_scale(Type type)
{
    return type == TYPE_F32 ? 64 : 128;
}

static int biased_exponent(double value, Type type)
{
    unsigned mantissa_bits = format_mantissa_bits(type);
    return (int)(format_encode(value, type, ROUND_NEAREST) >> mantissa_bits &
                 low_bits(type_bits(type) - 1 - mantissa_bits));
}

static double scale_for_division(double value, double denominator, double numerator, Type type, uint64_t *rescale)
{
    double smallest = format_smallest_normal(type);
    int power = division_scale(type), exponent = biased_exponent(numerator, type);
    *rescale = false;
    if (numerator == 0 || denominator == 0)
        return NAN;
    if (exponent - biased_exponent(denominator, type) >= (type == TYPE_F32 ? 96 : 768)) {
        *rescale = true;
        return value == denominator ? ldexp(value, power) : value;
    }
    if (fabs(denominator) < smallest)
        return ldexp(value, power);
    bool tiny_reciprocal = fabs(denominator) > 1 / smallest, tiny_quotient = fabs(numerator / denominator) < smallest;
    *rescale = tiny_quotient;
    if (tiny_reciprocal) /* with a tiny quotient the manual scales up, which would overflow */
        return !tiny_quotient || value == denominator ? ldexp(value, -power) : value;
    if (tiny_quotient)
        return value == numerator ? ldexp(value, power) : value;
    return exponent <= (int)format_mantissa_bits(type) + 1 ? ldexp(value, power) : value;
}

/* The manual multiplies by one constant. It must undo the scaling, in whichever direction that went. */
static double rescaled_fma(double a, double b, double c, Type type)
{
    __float128 product = (__float128)a * b, sum = product + c, lost = product - (sum - c);
    if (lost != 0) /* so that a sum which was rounded to a tie is not taken for one */
        sum += (lost > 0) == (sum > 0) ? sum * 0x1p-112 : -sum * 0x1p-112;
    sum *= ldexp(1, fabs(c) >= 1 ? division_scale(type) : -division_scale(type));
    return type == TYPE_F32 ? (float)sum : (double)sum;
}

static double fix_quotient(double quotient, double denominator, double numerator, Type type)
{
    if (!isfinite(numerator) || !isfinite(denominator) || numerator == 0 || denominator == 0)
        return numerator / denominator;
    double sign = signbit(numerator) != signbit(denominator) ? -1 : 1;
    int difference = biased_exponent(numerator, type) - biased_exponent(denominator, type);
    if (type != TYPE_F16 && difference < (type == TYPE_F32 ? -150 : -1075))
        return sign * 0;
    /* The manual tests the denominator for overflow, which the first line has dealt with. */
    return isfinite(quotient) ? copysign(quotient, sign) : sign * INFINITY;
}

/* The variant is the elements' Type. */
static double dot_product(uint64_t a, uint64_t b, Type type)
{
    return format_decode(a & 0xffff, type) * format_decode(b & 0xffff, type) +
           format_decode(a >> 16, type) * format_decode(b >> 16, type);
}

static uint64_t pack(uint64_t low, uint64_t high)
{
    return (low & 0xffff) | high << 16;
}

/* clang-format off */
REAL(convert, a)
REAL(add, a + b)
REAL(subtract, a - b)
REAL(subtract_reversed, b - a)
REAL(multiply, a * b)
REAL(multiply_zero_wins, a == 0 || b == 0 ? 0 : a * b)
REAL(multiply_add, fused(a, b, c, type))
REAL(multiply_then_add, flush_denormal((float)(a * b), TYPE_F32) + c)
REAL(multiply_add_f32, fused(a, b, c, TYPE_F32))
REAL(round_zero, trunc(a))
REAL(round_up, ceil(a))
REAL(round_down, floor(a))
REAL(round_nearest, round_to_even(a))
REAL(fraction, fraction_of(a, type))
REAL(reciprocal, 1 / a)
REAL(square_root, sqrt(a))
REAL(reciprocal_root, 1 / sqrt(a))
REAL(power_of_two, exp2(a))
REAL(logarithm, log2(a))
REAL(sine, sine_of_turns(a))
REAL(cosine, sine_of_turns(0.25 - fabs(remainder(a, 1))))
REAL(load_exponent, scale(a, lanes->sources[1][lane].bits, type))
REAL(mantissa, ldexp(a, -(int)exponent_of(a)))
REAL(divide_scale, scale_for_division(a, b, c, type, &lanes->results[1][lane].bits))
REAL(divide_fma, lanes->sources[3][lane].bits ? rescaled_fma(a, b, c, type) : fused(a, b, c, type))
REAL(divide_fixup, fix_quotient(a, b, c, type))
REAL_TO_BITS(exponent, exponent_of(a))
REAL_TO_BITS(truncate_to_integer, to_integer(a, result_type(lanes)))
REAL_TO_BITS(floor_to_integer, to_integer(floor(a), TYPE_I32))
REAL_TO_BITS(nearest_integer, to_integer(floor(a + 0.5), TYPE_I32))
REAL_TO_BITS(normalised, to_normalised(a, result_type(lanes)))
REAL_TO_BITS(pack_truncated, pack(format_encode(a, TYPE_F16, ROUND_ZERO), format_encode(b, TYPE_F16, ROUND_ZERO)))
REAL_TO_BITS(pack_integers, pack(to_integer(a, variant), to_integer(b, variant)))
REAL_TO_BITS(pack_normalised, pack(to_normalised(a, variant), to_normalised(b, variant)))
LANE_OPERATION(pack_halves, uint64_t, bits, bits, pack(a, b))
LANE_OPERATION(from_integer, uint64_t, bits, real, (double)(int64_t)a)
LANE_OPERATION(dot, uint64_t, bits, real, dot_product(a, b, variant) + lanes->sources[2][lane].real)
/* clang-format on */

void vector_fma_f32(Lanes *lanes)
{
    multiply_add_f32(lanes);
}

/* The variant is the condition. */
void vector_compare(Lanes *lanes)
{
    for (unsigned lane = 0; lane < lanes->count; lane++) {
        Value a = lanes->sources[0][lane], b = lanes->sources[1][lane];
        unsigned relation = !type_is_float(lanes->type) ? integer_relation(a.bits, b.bits, lanes->type)
                            : a.real < b.real           ? RELATION_LESS
                            : a.real == b.real          ? RELATION_EQUAL
                            : a.real > b.real           ? RELATION_GREATER
                                                        : RELATION_UNORDERED;
        lanes->results[0][lane].bits = (relation & lanes->instruction->variant) != 0;
    }
}

/* The variant is the Type. The classes are two NaNs, then four negative and four positive, in order of value. */
void vector_classify(Lanes *lanes)
{
    Type type = lanes->instruction->variant;
    for (unsigned lane = 0; lane < lanes->count; lane++) {
        double value = format_decode(lanes->sources[0][lane].bits, type);
        unsigned rank = (value != 0) + (fabs(value) >= format_smallest_normal(type)) + (isinf(value) != 0);
        unsigned class = isnan(value) ? !is_signalling(value) : signbit(value) ? 5 - rank : 6 + rank;
        lanes->results[0][lane].bits = lanes->sources[1][lane].bits >> class & 1;
    }
}

const VectorOperation float_operations[] = {
    {"v_add", "d:ss", add, 0},
    {"v_sub", "d:ss", subtract, 0},
    {"v_subrev", "d:ss", subtract_reversed, 0},
    {"v_mul", "d:ss", multiply, 0},
    {"v_mul_dx9_zero v_mul_legacy", "d:ss", multiply_zero_wins, 0},
    {"v_fma v_fma_legacy_f16 v_fmamk v_fmaak", "d:sss", multiply_add, 0},
    {"v_fmac", "d:ss+", multiply_add, 0},
    {"v_mad_f32 v_madmk_f32 v_madak_f32", "d:sss", multiply_then_add, VECTOR_NO_DENORMALS},
    {"v_mac_f32", "d:ss+", multiply_then_add, VECTOR_NO_DENORMALS},
    {"v_trunc", "d:s", round_zero, 0},
    {"v_ceil", "d:s", round_up, 0},
    {"v_floor", "d:s", round_down, 0},
    {"v_rndne", "d:s", round_nearest, 0},
    {"v_fract", "d:s", fraction, 0},
    {"v_rcp v_rcp_iflag", "d:s", reciprocal, VECTOR_NO_DENORMALS},
    {"v_sqrt", "d:s", square_root, VECTOR_NO_DENORMALS},
    {"v_rsq", "d:s", reciprocal_root, VECTOR_NO_DENORMALS},
    {"v_exp", "d:s", power_of_two, VECTOR_NO_DENORMALS},
    {"v_log", "d:s", logarithm, VECTOR_NO_DENORMALS},
    {"v_sin", "d:s", sine, 0},
    {"v_cos", "d:s", cosine, 0},
    {"v_ldexp_f16", "d:sk", load_exponent, 0},
    {"v_ldexp", "d:si", load_exponent, 0},
    {"v_frexp_mant", "d:s", mantissa, 0},
    {"v_frexp_exp", "d:s", exponent, 0},
    {"v_div_scale", "dm:sss", divide_scale, 0},
    {"v_div_fmas", "d:sssm", divide_fma, 0},
    {"v_div_fixup v_div_fixup_legacy", "d:sss", divide_fixup, 0},
    {"v_cvt_f16_f32 v_cvt_f32_f16 v_cvt_f32_f64 v_cvt_f64_f32", "d:s", convert, 0},
    {"v_cvt_f16_i16 v_cvt_f16_u16 v_cvt_f32_i32 v_cvt_f32_u32 v_cvt_f64_i32 v_cvt_f64_u32", "d:s", from_integer, 0},
    {"v_cvt", "d:s", truncate_to_integer, 0},
    {"v_cvt_floor v_cvt_flr", "d:s", floor_to_integer, 0},
    {"v_cvt_nearest v_cvt_rpi", "d:s", nearest_integer, 0},
    {"v_cvt_norm", "d:s", normalised, 0},
    {"v_cvt_pk_rtz v_cvt_pkrtz", "u:ss", pack_truncated, 0},
    {"v_cvt_pk_i16_f32", "u:ss", pack_integers, TYPE_I16},
    {"v_cvt_pk_u16_f32", "u:ss", pack_integers, TYPE_U16},
    {"v_cvt_pk_norm_i16_f32 v_cvt_pknorm_i16_f32", "u:ss", pack_normalised, TYPE_I16},
    {"v_cvt_pk_norm_u16_f32 v_cvt_pknorm_u16_f32", "u:ss", pack_normalised, TYPE_U16},
    {"v_pack", "d:rr", pack_halves, 0},
    {"v_dot2_f32_f16 v_dot2_f16_f16", "d:uud", dot, TYPE_F16},
    {"v_dot2_f32_bf16 v_dot2_bf16_bf16", "d:uud", dot, TYPE_BF16},
    {"v_dot2acc_f32_f16 v_dot2c_f32_f16", "d:uu+", dot, TYPE_F16},
    {"v_dot2acc_f32_bf16", "d:uu+", dot, TYPE_BF16},
    {NULL, NULL, NULL, 0},
};
