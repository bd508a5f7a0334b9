/* How routines reach memory. In bitcode, shared and global memory have the address spaces of codegen/lower/lowered.h.
 * As machine code, a shared address counts from the window. */
#ifndef GPULINK_TARGET_ROUTINES_ACCESS_H
#define GPULINK_TARGET_ROUTINES_ACCESS_H

#include "target/routines/routines.h"

#include <stdbool.h>

/* A routine becomes one function, so that it can be compiled whole for each level of the processor. */
#define INLINED __attribute__((always_inline)) static inline

typedef uint8_t *SharedWindow;

typedef uint16_t __attribute__((may_alias)) Word16;
typedef uint32_t __attribute__((may_alias)) Word32;
typedef uint64_t __attribute__((may_alias)) Word64;

#ifdef ROUTINES_AS_BITCODE
#define SHARED(type, window, offset) ((void)(window), (__attribute__((address_space(3))) type *)(uint32_t)(offset))
#define GLOBAL(type, address) ((__attribute__((address_space(1))) type *)(uint64_t)(address))
#define PREFETCH(address) ((void)(address))
#else
#define SHARED(type, window, offset) ((type *)((window) + (int32_t)(offset)))
#define GLOBAL(type, address) ((type *)(uintptr_t)(address))
#define PREFETCH(address) __builtin_prefetch(GLOBAL(void, address))
#endif

INLINED uint32_t field_of(uint64_t word, uint32_t position, uint32_t count)
{
    return (uint32_t)(word >> position) & ((1u << count) - 1);
}

/* Sixteen bytes, in which elements of any width lie side by side. */
typedef struct Unit {
    uint64_t low, high;
} Unit;

INLINED Unit load_shared_unit(SharedWindow window, uint32_t offset)
{
    return (Unit){SHARED(Word64, window, offset)[0], SHARED(Word64, window, offset)[1]};
}

INLINED Unit load_global_unit(uint64_t address)
{
    return (Unit){GLOBAL(Word64, address)[0], GLOBAL(Word64, address)[1]};
}

INLINED void store_shared_unit(SharedWindow window, uint32_t offset, Unit unit)
{
    SHARED(Word64, window, offset)[0] = unit.low;
    SHARED(Word64, window, offset)[1] = unit.high;
}

INLINED void store_global_unit(uint64_t address, Unit unit)
{
    GLOBAL(Word64, address)[0] = unit.low;
    GLOBAL(Word64, address)[1] = unit.high;
}

/* Of up to 16 bits. */
INLINED uint32_t unit_field(Unit unit, uint32_t position, uint32_t count)
{
    if (position >= 64)
        return field_of(unit.high, position - 64, count);
    return field_of(unit.low >> position | unit.high << 1 << (63 - position), 0, count);
}

/* Sets bits that were zero. */
INLINED Unit unit_with_field(Unit unit, uint32_t position, uint64_t value)
{
    if (position >= 64)
        return (Unit){unit.low, unit.high | value << (position - 64)};
    return (Unit){unit.low | value << position, unit.high | value >> 1 >> (63 - position)};
}

#endif
