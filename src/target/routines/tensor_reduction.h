/* The reductions of cp.reduce.async.bulk.tensor, whose type is known only from the map. */
#ifndef GPULINK_TARGET_ROUTINES_TENSOR_REDUCTION_H
#define GPULINK_TARGET_ROUTINES_TENSOR_REDUCTION_H

#include "target/routines/access.h"
#include "target/routines/formats.h"

INLINED bool has_reduction(TensorElement element, CopyReduction reduction)
{
    bool is_integer = element >= ELEMENT_U32 && element <= ELEMENT_U64;
    switch (reduction) {
    case COPY_ADD: return is_integer || (element >= ELEMENT_F16 && element < ELEMENT_B4);
    case COPY_MIN:
    case COPY_MAX: return is_integer || element == ELEMENT_S64 || element == ELEMENT_F16 || element == ELEMENT_BF16;
    case COPY_INCREMENT:
    case COPY_DECREMENT: return element == ELEMENT_U32;
    default: return is_integer;
    }
}

/* `sign` is the sign bit of a signed type, and else 0. */
INLINED uint64_t reduce_integers(CopyReduction reduction, uint64_t old, uint64_t value, uint64_t sign)
{
    switch (reduction) {
    case COPY_ADD: return old + value;
    case COPY_MIN: return (old ^ sign) < (value ^ sign) ? old : value;
    case COPY_MAX: return (old ^ sign) > (value ^ sign) ? old : value;
    case COPY_INCREMENT: return old >= value ? 0 : old + 1;
    case COPY_DECREMENT: return old == 0 || old > value ? value : old - 1;
    case COPY_AND: return old & value;
    case COPY_OR: return old | value;
    default: return old ^ value;
    }
}

/* For halves, rounding twice is harmless, since a float has over twice their precision. */
INLINED uint32_t reduce_halves(CopyReduction reduction, bool is_bfloat, uint32_t old, uint32_t value)
{
    float a = is_bfloat ? float_from(old << 16) : float_from_half(old);
    float b = is_bfloat ? float_from(value << 16) : float_from_half(value);
    if (reduction == COPY_ADD)
        return is_bfloat ? bfloat_from(a + b) : half_from(a + b);
    if (is_nan_bits(bits_from(a)))
        return is_nan_bits(bits_from(b)) ? F16_NAN : value;
    if (is_nan_bits(bits_from(b)))
        return old;
    bool old_is_less = a < b || (a == b && old > value); /* -0 is below +0 */
    return old_is_less == (reduction == COPY_MIN) ? old : value;
}

INLINED uint32_t flushed_if(bool flushes, uint32_t bits)
{
    return flushes && !(bits & F32_INFINITY) ? bits & ~(uint32_t)F32_MAGNITUDE : bits;
}

INLINED uint32_t reduce_words(TensorElement element, CopyReduction reduction, uint32_t old, uint32_t value)
{
    if (element <= ELEMENT_S32)
        return (uint32_t)reduce_integers(reduction, old, value, element == ELEMENT_S32 ? 1u << 31 : 0);
    if (tensor_element_bits(element) == 16)
        return reduce_halves(reduction, element == ELEMENT_BF16, old & 0xffff, value & 0xffff) |
               reduce_halves(reduction, element == ELEMENT_BF16, old >> 16, value >> 16) << 16;
    bool flushes = element == ELEMENT_F32_FTZ || element == ELEMENT_TF32_FTZ;
    uint32_t sum = bits_from(float_from(flushed_if(flushes, old)) + float_from(flushed_if(flushes, value)));
    return is_nan_bits(sum) ? F32_NAN : flushed_if(flushes, sum);
}

INLINED uint64_t reduce_longs(TensorElement element, CopyReduction reduction, uint64_t old, uint64_t value)
{
    if (element != ELEMENT_F64)
        return reduce_integers(reduction, old, value, element == ELEMENT_S64 ? 1ull << 63 : 0);
    union {
        uint64_t bits;
        double real;
    } sum = {old}, addend = {value};
    sum.real += addend.real;
    return sum.bits;
}

/* Replaces *pointer by `result`, which may depend on `old`. It starts from a guess, since back ends would take an
 * atomic load for a poll. */
#define UPDATE_ATOMICALLY(type, pointer, old, result)                                                                  \
    do {                                                                                                               \
        type old = 0;                                                                                                  \
        while (!__atomic_compare_exchange_n(pointer, &(old), result, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))       \
            continue;                                                                                                  \
    } while (0)

INLINED void reduce_unit(TensorElement element, CopyReduction reduction, uint64_t address, Unit unit)
{
    bool is_long = tensor_element_bits(element) == 64;
    for (uint32_t at = 0; at < TENSOR_UNIT_BYTES; at += is_long ? 8 : 4) {
        uint64_t value = (at < 8 ? unit.low : unit.high) >> at % 8 * 8;
        if (is_long)
            UPDATE_ATOMICALLY(uint64_t, GLOBAL(Word64, address + at), old,
                              reduce_longs(element, reduction, old, value));
        else
            UPDATE_ATOMICALLY(uint32_t, GLOBAL(Word32, address + at), old,
                              reduce_words(element, reduction, old, (uint32_t)value));
    }
}

#endif
