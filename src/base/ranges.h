/* A set of address ranges that do not overlap, such as a device's allocations. The caller locks. */
#ifndef GPULINK_BASE_RANGES_H
#define GPULINK_BASE_RANGES_H

#include "base/common.h"

/* Put one at the head of whatever describes the range. The size is not 0. */
typedef struct Range {
    uintptr_t start;
    size_t size;
} Range;

/* Zero is an empty set. */
typedef struct Ranges {
    void *root;
} Ranges;

/* False if memory is short or the range overlaps another. The set keeps the pointer. */
bool ranges_add(Ranges *ranges, Range *range);
void ranges_remove(Ranges *ranges, Range *range);

/* Some range that overlaps this one, or NULL. */
Range *ranges_find(const Ranges *ranges, uintptr_t start, size_t size);

static inline Range *ranges_any(const Ranges *ranges)
{
    return ranges_find(ranges, 0, SIZE_MAX);
}

/* `start` lies in the range. */
static inline bool range_holds(const Range *range, uintptr_t start, size_t size)
{
    return size <= range->size - (start - range->start);
}

#endif
