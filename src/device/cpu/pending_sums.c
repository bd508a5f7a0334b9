#include "device/cpu/pending_sums.h"

#include "device/cpu/grid.h"
#include "device/cpu/lane_masks.h"

#include <stdlib.h>

enum { ENTRIES = 4096, IS_WORD = 1, IS_LONG = 2 };

/* The key is an address plus the kind of its counter, or 0 in an entry that is not in use. */
typedef struct PendingSum {
    uintptr_t key;
    uint64_t sum;
} PendingSum;

struct PendingSums {
    PendingSum entries[ENTRIES];
    uint16_t used[ENTRIES];
    size_t used_count;
};

PendingSums *pending_sums_create(void)
{
    return calloc(1, sizeof(PendingSums));
}

static void add_now(uintptr_t key, uint64_t addend)
{
    if (key & IS_LONG)
        __atomic_fetch_add((uint64_t *)(key - IS_LONG), addend, __ATOMIC_RELAXED);
    else
        __atomic_fetch_add((uint32_t *)(key - IS_WORD), (uint32_t)addend, __ATOMIC_RELAXED);
}

void pending_sums_forget(PendingSums *sums)
{
    while (sums && sums->used_count)
        sums->entries[sums->used[--sums->used_count]] = (PendingSum){0};
}

void pending_sums_add_all(PendingSums *sums)
{
    for (size_t i = 0; sums && i < sums->used_count; i++)
        if (sums->entries[sums->used[i]].sum)
            add_now(sums->entries[sums->used[i]].key, sums->entries[sums->used[i]].sum);
    pending_sums_forget(sums);
}

/* The first addition at an address is made at once, so that a bad address faults in the block that has it. */
static __attribute__((noinline)) void replace(PendingSums *sums, PendingSum *entry, uintptr_t key, uint64_t addend)
{
    add_now(key, addend);
    if (!entry->key)
        sums->used[sums->used_count++] = (uint16_t)(entry - sums->entries);
    else if (entry->sum)
        add_now(entry->key, entry->sum);
    *entry = (PendingSum){key};
}

#define INLINE static inline __attribute__((always_inline))

INLINE void add_one(PendingSums *sums, uintptr_t address, const void *addends, size_t lane, size_t size)
{
    uintptr_t key = address + (size == sizeof(uint64_t) ? IS_LONG : IS_WORD);
    uint64_t addend = size == sizeof(uint64_t) ? ((const uint64_t *)addends)[lane] : ((const uint32_t *)addends)[lane];
    PendingSum *entry = &sums->entries[address / size % ENTRIES];
    if (__builtin_expect(entry->key == key, true))
        entry->sum += addend;
    else
        replace(sums, entry, key, addend);
}

INLINE void add_later(CpuBlock *block, const uint64_t *addresses, const void *addends, uint32_t lanes, size_t size)
{
    PendingSums *sums = runner_of(block)->pending_sums;
    if (lanes != UINT32_MAX) {
        EACH_BIT (lane, lanes)
            add_one(sums, addresses[lane], addends, lane, size);
        return;
    }
#pragma GCC unroll 8
    for (size_t lane = 0; lane < CPU_WARP_LANES; lane++)
        add_one(sums, addresses[lane], addends, lane, size);
}

void pending_sums_add_words(CpuBlock *block, const uint64_t *addresses, const void *addends, uint32_t lanes)
{
    add_later(block, addresses, addends, lanes, sizeof(uint32_t));
}

void pending_sums_add_long_words(CpuBlock *block, const uint64_t *addresses, const void *addends, uint32_t lanes)
{
    add_later(block, addresses, addends, lanes, sizeof(uint64_t));
}
