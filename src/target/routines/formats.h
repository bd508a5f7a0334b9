/* The narrow formats of floats, for routines. */
#ifndef GPULINK_TARGET_ROUTINES_FORMATS_H
#define GPULINK_TARGET_ROUTINES_FORMATS_H

#include "target/routines/access.h"

enum { F32_INFINITY = 0x7f800000, F32_MAGNITUDE = 0x7fffffff, F32_NAN = 0x7fffffff, F16_NAN = 0x7fff };

typedef union FloatBits {
    float real;
    uint32_t bits;
} FloatBits;

INLINED float float_from(uint32_t bits)
{
    return (FloatBits){.bits = bits}.real;
}

INLINED uint32_t bits_from(float real)
{
    return (FloatBits){.real = real}.bits;
}

INLINED bool is_nan_bits(uint32_t bits)
{
    return (bits & F32_MAGNITUDE) > F32_INFINITY;
}

/* Drops the low bits, to nearest and ties to even. */
INLINED uint32_t round_off(uint32_t bits, uint32_t count)
{
    return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

/* A format with a sign and these fields, as if it had neither infinities nor NaNs. */
INLINED float finite_from(uint32_t bits, uint32_t exponent_bits, uint32_t fraction_bits)
{
    uint32_t width = exponent_bits + fraction_bits, magnitude = bits & ((1u << width) - 1);
    uint32_t rebias = 128 - (1u << (exponent_bits - 1));
    uint32_t normal = (magnitude << (23 - fraction_bits)) + (rebias << 23);
    uint32_t subnormal = bits_from((float)(int32_t)magnitude * float_from((rebias + 1 - fraction_bits) << 23));
    uint32_t is_subnormal = -(uint32_t)(magnitude >> fraction_bits == 0);
    return float_from((subnormal & is_subnormal) | (normal & ~is_subnormal) | bits >> width << 31);
}

INLINED float float_from_half(uint32_t bits)
{
    uint32_t is_finite = -(uint32_t)((bits & 0x7c00) != 0x7c00);
    return float_from(bits_from(finite_from(bits, 5, 10)) | (F32_INFINITY & ~is_finite));
}

INLINED float float_from_e4m3(uint32_t bits)
{
    return float_from(bits_from(finite_from(bits, 4, 3)) | (F32_NAN & -(uint32_t)((bits & 0x7f) == 0x7f)));
}

INLINED float float_from_ue8m0(uint32_t bits)
{
    return float_from(bits == 0xff ? F32_NAN : bits ? bits << 23 : 1u << 22);
}

INLINED uint32_t half_from(float real)
{
    enum { LEAST_NORMAL = (127 - 14) << 23, HALF_INFINITY = 0x7c00 };
    uint32_t bits = bits_from(real), magnitude = bits & F32_MAGNITUDE;
    if (is_nan_bits(bits))
        return F16_NAN;
    /* Adding one half leaves the count of subnormal steps in the low bits. */
    uint32_t rounded = magnitude < LEAST_NORMAL ? bits_from(float_from(magnitude) + 0.5f) & 0x7ff
                                                : round_off(magnitude, 13) - ((127 - 15) << 10);
    return (rounded < HALF_INFINITY ? rounded : HALF_INFINITY) | bits >> 31 << 15;
}

INLINED uint32_t bfloat_from(float real)
{
    return is_nan_bits(bits_from(real)) ? F16_NAN : round_off(bits_from(real), 16);
}

#endif
