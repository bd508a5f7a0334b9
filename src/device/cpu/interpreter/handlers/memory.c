/* Loads and stores. Each eight lanes are tested for addresses that are consecutive or all the same, which makes them
 * one vector access with no analysis at all. Other lanes go one by one, in order, so the highest wins a store. */
#include "device/cpu/interpreter/handlers/clones.h"

typedef uint64_t FourAddresses __attribute__((vector_size(sizeof(EightWords)), may_alias));

/* The last three are constants in each handler. */
typedef struct Access {
    const void *addresses;
    uint8_t *window;
    int32_t offset;
    uint32_t misalignment; /* the bits that an address must not have */
    unsigned size;
    bool is_shared, stores;
} Access;

ALWAYS_INLINE uint8_t *address_of(Access access, unsigned lane)
{
    if (access.is_shared)
        return access.window + (int32_t)(((const uint32_t *)access.addresses)[lane] + (uint32_t)access.offset);
    return (uint8_t *)(((const uint64_t *)access.addresses)[lane] + (uint64_t)access.offset);
}

/* Whether the addresses of the eight lanes go up by this step. */
ALWAYS_INLINE bool has_step(Access access, unsigned first, unsigned step)
{
    EightWords differences;
    if (access.is_shared) {
        const uint32_t *offsets = (const uint32_t *)access.addresses + first;
        differences = *(const EightWords *)offsets ^ (offsets[0] + (EightWords){0, 1, 2, 3, 4, 5, 6, 7} * step);
    } else {
        const uint64_t *addresses = (const uint64_t *)access.addresses + first;
        const FourAddresses *halves = (const FourAddresses *)addresses;
        differences = (EightWords)((halves[0] ^ (addresses[0] + (FourAddresses){0, 1, 2, 3} * step)) |
                                   (halves[1] ^ (addresses[0] + (FourAddresses){4, 5, 6, 7} * step)));
    }
    return words_are_zero(&differences);
}

#define MOVE_RUN(Stored, Word)                                                                                         \
    {                                                                                                                  \
        Stored *restrict stored = (Stored *)memory;                                                                    \
        Word *restrict words = (Word *)row + first;                                                                    \
        for (unsigned i = 0; i < count; i++)                                                                           \
            if (access.stores)                                                                                         \
                stored[i] = (Stored)words[i];                                                                          \
            else                                                                                                       \
                words[i] = stored[i * spacing];                                                                        \
        break;                                                                                                         \
    }

/* Moves `count` lanes, whose elements lie `spacing` apart: 1, or 0 for a load. */
ALWAYS_INLINE void move_run(Access access, uint8_t *memory, void *row, unsigned first, unsigned count, size_t spacing)
{
    typedef uint16_t LooseHalf __attribute__((aligned(1)));
    typedef uint32_t LooseWord __attribute__((aligned(1)));
    typedef uint64_t LooseWide __attribute__((aligned(1)));
    typedef uint32_t LooseEight __attribute__((vector_size(sizeof(EightWords)), aligned(1), may_alias));
    if (access.size >= 4 && count == 8 && spacing) {
        LooseEight *words = (LooseEight *)((uint8_t *)row + (size_t)first * access.size),
                   *stored = (LooseEight *)memory;
        for (unsigned i = 0; i < access.size / 4; i++)
            (access.stores ? stored : words)[i] = (access.stores ? words : stored)[i];
        return;
    }
    switch (access.size) {
    case 1: MOVE_RUN(uint8_t, uint32_t)
    case 2: MOVE_RUN(LooseHalf, uint32_t)
    case 4: MOVE_RUN(LooseWord, uint32_t)
    default: MOVE_RUN(LooseWide, uint64_t)
    }
}

static __attribute__((noinline, cold)) void refuse_address(InterpretedWarp *warp, const Op *op, unsigned lane,
                                                           uint64_t address)
{
    fault_misaligned(warp, op, lane, address, 1u << op->detail);
}

ALWAYS_INLINE uint8_t *checked_address(Access access, InterpretedWarp *warp, const Op *op, unsigned lane)
{
    uint8_t *address = address_of(access, lane);
    if (__builtin_expect((uintptr_t)address & access.misalignment, 0)) {
        refuse_address(warp, op, lane, (uintptr_t)address - (uintptr_t)access.window);
        __builtin_unreachable();
    }
    return address;
}

ALWAYS_INLINE const Op *move(const Op *op, uint8_t *frame, void *result, InterpretedWarp *warp, unsigned size,
                             bool is_shared, bool stores)
{
    Access access = {
        frame + op->a, is_shared ? warp->block->shared : NULL, (int32_t)op->c, (1u << op->detail) - 1, size, is_shared,
        stores};
    void *row = stores ? frame + op->b : result;
    uint32_t mask = warp->mask;
    warp->op = op;
#pragma GCC unroll 4
    for (unsigned first = 0; first < CPU_WARP_LANES; first += 8) {
        uint32_t lanes = mask >> first & UINT8_MAX;
        if (lanes != UINT8_MAX) {
            EACH_BIT (lane, lanes << first)
                move_run(access, checked_address(access, warp, op, lane), row, lane, 1, 1);
        } else if (has_step(access, first, size) && access.misalignment < size) {
            move_run(access, checked_address(access, warp, op, first), row, first, 8, 1);
        } else if (!stores && has_step(access, first, 0)) {
            move_run(access, checked_address(access, warp, op, first), row, first, 8, 0);
        } else {
#pragma GCC unroll 8
            for (unsigned i = 0; i < 8; i++)
                move_run(access, checked_address(access, warp, op, first + i), row, first + i, 1, 1);
        }
    }
    return op + 1;
}

#define DEFINE(name, size, is_shared, stores)                                                                          \
    static HANDLER(name##_##size)                                                                                      \
    {                                                                                                                  \
        return move(op, frame, result, warp, size, is_shared, stores);                                                 \
    }
#define DEFINE_SIZES(name, ...)                                                                                        \
    DEFINE(name, 1, __VA_ARGS__) DEFINE(name, 2, __VA_ARGS__) DEFINE(name, 4, __VA_ARGS__) DEFINE(name, 8, __VA_ARGS__)
DEFINE_SIZES(load, false, false)
DEFINE_SIZES(load_shared, true, false)
DEFINE_SIZES(store, false, true)
DEFINE_SIZES(store_shared, true, true)

void CLONED(install_memory)(HandlerTable *table)
{
#define SIZES(name) name##_1, name##_2, name##_4, name##_8
    static Handler *const handlers[] = {SIZES(load), SIZES(load_shared), SIZES(store), SIZES(store_shared)};
    memcpy((void *)&table->handlers[DO_LOAD], (const void *)handlers, sizeof handlers);
}
