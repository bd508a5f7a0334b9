/* The table of device memory, sorted by address. */
#include "memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ALIGNMENT = 4096,
    GAP = 256,                 /* after each allocation, so that an overrun never lands in the next */
    MOST_POISONED = 16U << 20, /* larger allocations stay untouched, and so cost nothing until used */
};

static Region *regions;
static size_t region_count, region_capacity;

__attribute__((destructor)) static void free_regions(void)
{
    if (region_count == 0) {
        free(regions);
        regions = NULL;
        region_capacity = 0;
    }
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory) {
        fputs("amdsim: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void memory_poison(void *start, size_t size)
{
    uint32_t *words = start;
    for (size_t i = 0; i < size / sizeof *words; i++)
        words[i] = POISON;
}

/* How many regions start at or below the address. */
static size_t count_up_to(uint64_t address)
{
    size_t low = 0, high = region_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((uintptr_t)regions[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void memory_add_region(void *start, size_t size, RegionKind kind)
{
    if (region_count == region_capacity) {
        region_capacity = 2 * region_capacity + 16;
        Region *larger = allocate(region_capacity, sizeof *larger);
        if (regions)
            memcpy(larger, regions, region_count * sizeof *regions);
        free(regions);
        regions = larger;
    }
    size_t index = count_up_to((uintptr_t)start);
    memmove(regions + index + 1, regions + index, (region_count++ - index) * sizeof *regions);
    regions[index] = (Region){start, size, kind};
}

void memory_remove_region(const void *start)
{
    size_t next = count_up_to((uintptr_t)start);
    if (next > 0 && regions[next - 1].start == start)
        memmove(regions + next - 1, regions + next, (region_count-- - next) * sizeof *regions);
}

const Region *memory_find_region(uint64_t address)
{
    size_t next = count_up_to(address);
    if (next == 0 || address - (uintptr_t)regions[next - 1].start >= regions[next - 1].size)
        return NULL;
    return &regions[next - 1];
}

size_t memory_total(RegionKind kind)
{
    size_t total = 0;
    for (size_t i = 0; i < region_count; i++)
        total += regions[i].kind == kind ? regions[i].size : 0;
    return total;
}

void *memory_allocate(size_t size, RegionKind kind)
{
    void *start;
    if (size > SIZE_MAX - GAP || posix_memalign(&start, ALIGNMENT, size + GAP) != 0)
        return NULL;
    if (size <= MOST_POISONED)
        memory_poison(start, size + GAP);
    memory_add_region(start, size, kind);
    return start;
}

bool memory_free(void *start, RegionKind kind)
{
    const Region *region = memory_find_region((uintptr_t)start);
    if (!region || region->start != start || region->kind != kind)
        return false;
    memory_remove_region(start);
    free(start);
    return true;
}
