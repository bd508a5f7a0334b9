/* malloc and free: next fit over a bitmap with a bit for each granule. No lane ever waits for another, as it would for
 * a lock, which a wave cannot share. */
#include "codegen/amdgpu/runtime/runtime.h"

enum { GRANULE = AMDGPU_HEAP_BITMAP_RATIO / 8, HEADER = 16, WORD_BITS = 32 };

uint64_t heap_allocate(uint64_t size) NAMED("gpulink.malloc");
void heap_free(uint64_t address) NAMED("gpulink.free");

/* The bits of [first, end) that lie in the word of `first`. */
static uint32_t bits_from(uint64_t first, uint64_t end)
{
    uint64_t count = end - first;
    return (count < WORD_BITS ? (1u << count) - 1 : ~0u) << first % WORD_BITS;
}

static uint64_t next_word(uint64_t granule)
{
    return (granule / WORD_BITS + 1) * WORD_BITS;
}

static void release(uint32_t *bitmap, uint64_t first, uint64_t end)
{
    for (uint64_t at = first; at < end; at = next_word(at))
        __scoped_atomic_fetch_and(&bitmap[at / WORD_BITS], ~bits_from(at, end), __ATOMIC_RELEASE,
                                  __MEMORY_SCOPE_DEVICE);
}

/* Takes [first, end) and returns 0, or takes nothing and returns the granule after one that is in the way. */
static uint64_t claim(uint32_t *bitmap, uint64_t first, uint64_t end)
{
    for (uint64_t at = first; at < end; at = next_word(at)) {
        uint32_t *word = &bitmap[at / WORD_BITS], wanted = bits_from(at, end);
        uint32_t taken = __scoped_atomic_fetch_or(word, wanted, __ATOMIC_ACQUIRE, __MEMORY_SCOPE_DEVICE) & wanted;
        if (taken) {
            __scoped_atomic_fetch_and(word, ~(wanted & ~taken), __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
            release(bitmap, first, at);
            return next_word(at) - (uint64_t)__builtin_clz(taken);
        }
    }
    return 0;
}

__attribute__((noinline)) uint64_t heap_allocate(uint64_t size)
{
    if (!runtime || size >= runtime->heap_bytes)
        return 0;
    uint64_t total = runtime->heap_bytes / GRANULE / WORD_BITS * WORD_BITS,
             count = (size + HEADER + GRANULE - 1) / GRANULE;
    uint64_t lowest = (runtime->heap_bytes / AMDGPU_HEAP_BITMAP_RATIO + GRANULE - 1) / GRANULE;
    if (lowest + count > total)
        return 0;
    uint64_t first =
        lowest + __scoped_atomic_fetch_add(&runtime->heap_cursor, count, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE) %
                     (total - lowest);
    for (int laps = 0; laps < 2;) {
        uint64_t past_obstacle =
            first + count > total ? lowest : claim((uint32_t *)runtime->heap, first, first + count);
        if (!past_obstacle) {
            uint64_t *header = (uint64_t *)(runtime->heap + first * GRANULE);
            *header = count;
            return (uint64_t)header + HEADER;
        }
        laps += past_obstacle <= first;
        first = past_obstacle;
    }
    return 0;
}

__attribute__((noinline)) void heap_free(uint64_t address)
{
    if (!address)
        return;
    const uint64_t *header = (const uint64_t *)(address - HEADER);
    uint64_t first = ((uint64_t)header - runtime->heap) / GRANULE;
    release((uint32_t *)runtime->heap, first, first + *header);
}
