/* Cuts runs of bytes out of a few large mappings. A process may have only about 65,000 mappings, so allocations cannot
 * each have their own. The records lie apart from the memory, where a kernel's stray writes do not reach them. The
 * caller locks. */
#ifndef GPULINK_DEVICE_CPU_EXTENTS_H
#define GPULINK_DEVICE_CPU_EXTENTS_H

#include "device/cpu/pages.h"

typedef struct Extent {
    uint8_t *start;
    size_t size;
    /* The rest belongs to extents.c. */
    bool is_free;
    size_t resident_bytes;        /* of a free one: about how much of it still takes memory */
    struct Extent *below, *above; /* its neighbours in the mapping */
    struct Extent *prev, *next;   /* in its list of free ones */
} Extent;

enum { EXTENT_LISTS = 64 };

/* Set the first two fields and leave the rest zero. */
typedef struct Extents {
    size_t granule; /* a power of two, up to a page: sizes and addresses are multiples of it */
    PageUse use;
    struct Mapping *mappings;
    size_t mapped_bytes, resident_free_bytes, merges;
    Extent *free_lists[EXTENT_LISTS]; /* by the logarithm of the size */
} Extents;

/* NULL if memory is short. The bytes hold no particular value. */
Extent *extents_take(Extents *extents, size_t size);
void extents_give_back(Extents *extents, Extent *extent);

/* Unmaps everything, whether it was given back or not. */
void extents_free(Extents *extents);

#endif
