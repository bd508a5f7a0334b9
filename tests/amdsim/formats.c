/* Floating-point formats and bit searches, in integer arithmetic. */
#include "formats.h"

#include <math.h>

#define DOUBLE_MANTISSA 52
#define DOUBLE_BIAS 1023

Type type_from_word(const char *word)
{
    static const struct {
        const char *word;
        Type type;
    } types[] = {
        {"u4", TYPE_U4},   {"i4", TYPE_I4},    {"iu4", TYPE_U4},    {"b8", TYPE_U8},   {"u8", TYPE_U8},
        {"i8", TYPE_I8},   {"iu8", TYPE_U8},   {"b16", TYPE_U16},   {"u16", TYPE_U16}, {"i16", TYPE_I16},
        {"u24", TYPE_U24}, {"i24", TYPE_I24},  {"b32", TYPE_U32},   {"u32", TYPE_U32}, {"i32", TYPE_I32},
        {"b64", TYPE_U64}, {"u64", TYPE_U64},  {"i64", TYPE_I64},   {"f16", TYPE_F16}, {"f32", TYPE_F32},
        {"f64", TYPE_F64}, {"xf32", TYPE_F32}, {"bf16", TYPE_BF16},
    };
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        if (strcmp(word, types[i].word) == 0)
            return types[i].type;
    return TYPE_NONE;
}

unsigned format_mantissa_bits(Type type)
{
    return type == TYPE_BF16 ? 7 : type == TYPE_F16 ? 10 : type == TYPE_F32 ? 23 : DOUBLE_MANTISSA;
}

double format_smallest_normal(Type type)
{
    return type == TYPE_F16 ? 0x1p-14 : type == TYPE_F64 ? 0x1p-1022 : 0x1p-126;
}

double format_decode(uint64_t bits, Type type)
{
    if (type == TYPE_F64)
        return double_from_bits(bits);
    unsigned width = type_bits(type), mantissa_bits = format_mantissa_bits(type);
    uint64_t top_exponent = low_bits(width - 1 - mantissa_bits);
    uint64_t sign = (bits >> (width - 1) & 1) << 63, mantissa = bits & low_bits(mantissa_bits);
    uint64_t exponent = bits >> mantissa_bits & top_exponent;
    if (exponent == 0) {
        double magnitude = (double)mantissa * format_smallest_normal(type) / (double)(1U << mantissa_bits);
        return double_from_bits(sign | double_bits(magnitude));
    }
    exponent = exponent == top_exponent ? 2 * DOUBLE_BIAS + 1 : exponent - top_exponent / 2 + DOUBLE_BIAS;
    return double_from_bits(sign | exponent << DOUBLE_MANTISSA | mantissa << (DOUBLE_MANTISSA - mantissa_bits));
}

uint64_t format_encode(double value, Type type, Rounding rounding)
{
    uint64_t bits = double_bits(value);
    if (type == TYPE_F64)
        return isnan(value) ? bits | DOUBLE_QUIET_BIT : bits;
    unsigned width = type_bits(type), mantissa_bits = format_mantissa_bits(type);
    uint64_t top_exponent = low_bits(width - 1 - mantissa_bits), infinity = top_exponent << mantissa_bits;
    uint64_t sign = bits >> 63 << (width - 1), significand = bits & low_bits(DOUBLE_MANTISSA);
    unsigned dropped = DOUBLE_MANTISSA - mantissa_bits;
    if (isnan(value))
        return sign | infinity | (significand | DOUBLE_QUIET_BIT) >> dropped;
    if (isinf(value) || value == 0)
        return sign | (value == 0 ? 0 : infinity);

    int exponent = (int)(bits << 1 >> (DOUBLE_MANTISSA + 1)) - DOUBLE_BIAS + (int)(top_exponent / 2);
    significand |= UINT64_C(1) << DOUBLE_MANTISSA;
    if (exponent < 1) {
        dropped = exponent < (int)dropped - 62 ? 63 : dropped + (unsigned)(1 - exponent);
        exponent = 1;
    }
    /* The leading one adds to the exponent, and so does a carry out of the mantissa. */
    uint64_t magnitude = ((uint64_t)(exponent - 1) << mantissa_bits) + (significand >> dropped);
    uint64_t rest = significand & low_bits(dropped), half = UINT64_C(1) << (dropped - 1);
    bool outward = rounding == (sign ? ROUND_DOWN : ROUND_UP);
    if (rounding == ROUND_NEAREST ? rest + (magnitude & 1) > half : outward && rest)
        magnitude++;
    if (magnitude >= infinity)
        magnitude = rounding == ROUND_NEAREST || outward ? infinity : infinity - 1;
    return sign | magnitude;
}

uint64_t reverse_bits(uint64_t value, unsigned bits)
{
    uint64_t reversed = 0;
    for (unsigned bit = 0; bit < bits; bit++)
        reversed = reversed << 1 | (value >> bit & 1);
    return reversed;
}

uint64_t first_one_from_bottom(uint64_t value, unsigned bits)
{
    value &= low_bits(bits);
    return value ? (uint64_t)__builtin_ctzll(value) : UINT64_MAX;
}

uint64_t first_one_from_top(uint64_t value, unsigned bits)
{
    value <<= 64 - bits;
    return value ? (uint64_t)__builtin_clzll(value) : UINT64_MAX;
}

uint64_t first_unlike_sign(uint64_t value, unsigned bits)
{
    return first_one_from_top(value >> (bits - 1) & 1 ? ~value : value, bits);
}

uint64_t bit_field(uint64_t value, unsigned offset, unsigned width, bool is_signed)
{
    if (width == 0)
        return 0;
    return extend(is_signed ? (uint64_t)((int64_t)value >> offset) : value >> offset, width, is_signed);
}
