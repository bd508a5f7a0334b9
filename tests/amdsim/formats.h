/* The types that operands have, and conversions between floating-point formats. */
#ifndef AMDSIM_FORMATS_H
#define AMDSIM_FORMATS_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef enum Type {
    TYPE_NONE,
    TYPE_MASK, /* one bit a lane, in scalar registers */
    TYPE_U4,
    TYPE_I4,
    TYPE_U8,
    TYPE_I8,
    TYPE_U16,
    TYPE_I16,
    TYPE_U24,
    TYPE_I24,
    TYPE_U32,
    TYPE_I32,
    TYPE_U64,
    TYPE_I64,
    TYPE_BF16,
    TYPE_F16,
    TYPE_F32,
    TYPE_F64,
} Type;

/* In the order of the MODE register's fields. */
typedef enum Rounding { ROUND_NEAREST, ROUND_UP, ROUND_DOWN, ROUND_ZERO } Rounding;

static inline unsigned type_bits(Type type)
{
    static const uint8_t bits[] = {0, 1, 4, 4, 8, 8, 16, 16, 24, 24, 32, 32, 64, 64, 16, 16, 32, 64};
    return bits[type];
}

static inline bool type_is_float(Type type)
{
    return type >= TYPE_BF16;
}

static inline bool type_is_signed(Type type)
{
    return type >= TYPE_I4 && type <= TYPE_I64 && (type - TYPE_I4) % 2 == 0;
}

static inline uint64_t low_bits(unsigned count)
{
    return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

/* The low `bits` bits of a value (1 to 64), extended to 64. */
static inline uint64_t extend(uint64_t value, unsigned bits, bool is_signed)
{
    uint64_t sign = is_signed ? UINT64_C(1) << (bits - 1) : 0;
    return ((value & low_bits(bits)) ^ sign) - sign;
}

static inline uint64_t extend_as(uint64_t value, Type type)
{
    return extend(value, type_bits(type), type_is_signed(type));
}

static inline double double_from_bits(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint64_t double_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

#define DOUBLE_QUIET_BIT (UINT64_C(1) << 51)

static inline bool is_signalling(double value)
{
    return isnan(value) && !(double_bits(value) & DOUBLE_QUIET_BIT);
}

/* The type that a word of a mnemonic names, such as "u16" or "b32"; else TYPE_NONE. */
Type type_from_word(const char *word);

unsigned format_mantissa_bits(Type type);
double format_smallest_normal(Type type);

/* Zero, with the value's sign, if it is denormal in that type. */
static inline double flush_denormal(double value, Type type)
{
    return fabs(value) < format_smallest_normal(type) ? copysign(0, value) : value;
}

/* The exact value of a float of any type. A NaN keeps its payload and whether it signals. */
double format_decode(uint64_t bits, Type type);

/* Rounds to a float type. A NaN becomes quiet. */
uint64_t format_encode(double value, Type type, Rounding rounding);

uint64_t reverse_bits(uint64_t value, unsigned bits);

/* The searches for a bit that scalar and vector instructions share. All give -1 if there is none. */
uint64_t first_one_from_bottom(uint64_t value, unsigned bits);
uint64_t first_one_from_top(uint64_t value, unsigned bits);
uint64_t first_unlike_sign(uint64_t value, unsigned bits);

/* A field of `width` bits (0 to 64) of a value that has been extended to 64 bits. */
uint64_t bit_field(uint64_t value, unsigned offset, unsigned width, bool is_signed);

#endif
