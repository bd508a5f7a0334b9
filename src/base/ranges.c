/* Ranges in the C library's search tree, where two that overlap compare equal. */
#include "base/ranges.h"

#include <search.h>

static int compare_ranges(const void *left, const void *right)
{
    const Range *a = left, *b = right;
    if (a->start < b->start)
        return b->start - a->start < a->size ? 0 : -1;
    return a->start - b->start < b->size ? 0 : 1;
}

bool ranges_add(Ranges *ranges, Range *range)
{
    Range **found = tsearch(range, &ranges->root, compare_ranges);
    return found && *found == range;
}

void ranges_remove(Ranges *ranges, Range *range)
{
    tdelete(range, &ranges->root, compare_ranges);
}

Range *ranges_find(const Ranges *ranges, uintptr_t start, size_t size)
{
    Range wanted = {start, size};
    Range **found = tfind(&wanted, &ranges->root, compare_ranges);
    return found ? *found : NULL;
}
