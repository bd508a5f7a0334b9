/* A free extent merges with its free neighbours. Free memory stays resident for the next allocation until there is much
 * of it, and then all of its whole pages go back to the system. */
#include "device/cpu/extents.h"

#include <malloc.h>
#include <stdlib.h>
#include <utlist.h>

enum {
    SMALLEST_MAPPING_BYTES = 1 << 20,
    LARGEST_USUAL_MAPPING_BYTES = 256 << 20,
    MOST_RESIDENT_FREE_BYTES = 32 << 20,
    MOST_MERGES_WITHOUT_TRIM = 16384,
    MOST_TRIED_IN_A_LIST = 8
};

typedef struct Mapping {
    Pages pages;
    Extent *lowest; /* a merge keeps the lower record, so this one lasts */
    struct Mapping *next;
} Mapping;

static unsigned list_of(size_t size)
{
    return 63 - (unsigned)__builtin_clzll(size);
}

static size_t returnable_bytes(const Extent *extent)
{
    return extent->size < PAGE_BYTES ? 0 : extent->resident_bytes;
}

static void enlist(Extents *extents, Extent *extent)
{
    extent->is_free = true;
    extents->resident_free_bytes += returnable_bytes(extent);
    DL_PREPEND(extents->free_lists[list_of(extent->size)], extent);
}

static void delist(Extents *extents, Extent *extent)
{
    extent->is_free = false;
    extents->resident_free_bytes -= returnable_bytes(extent);
    DL_DELETE(extents->free_lists[list_of(extent->size)], extent);
}

/* ---- Taking ---- */

/* Anything in a later list is large enough. In the size's own list, only the first few are tried. */
static Extent *find_free(const Extents *extents, size_t size)
{
    for (unsigned list = list_of(size); list < EXTENT_LISTS; list++) {
        Extent *extent = extents->free_lists[list];
        for (unsigned tried = 0; extent && tried < MOST_TRIED_IN_A_LIST; tried++, extent = extent->next) {
            if (extent->size >= size)
                return extent;
        }
    }
    return NULL;
}

/* Each mapping is as large as all before it, up to a point. */
static Extent *add_mapping(Extents *extents, size_t size)
{
    size_t usual = MIN(MAX(extents->mapped_bytes, SMALLEST_MAPPING_BYTES), LARGEST_USUAL_MAPPING_BYTES);
    Mapping *mapping = calloc(1, sizeof *mapping);
    Extent *extent = malloc(sizeof *extent);
    if (!mapping || !extent || !pages_ensure(&mapping->pages, MAX(usual, size), extents->use)) {
        free(mapping);
        free(extent);
        return NULL;
    }
    *extent = (Extent){mapping->pages.data, mapping->pages.size};
    mapping->lowest = extent;
    LL_PREPEND(extents->mappings, mapping);
    extents->mapped_bytes += extent->size;
    enlist(extents, extent);
    return extent;
}

/* If there is no memory for another record, the extent just stays larger. */
static void cut_off_rest(Extents *extents, Extent *extent, size_t size)
{
    Extent *rest = extent->size > size ? malloc(sizeof *rest) : NULL;
    if (!rest)
        return;
    *rest = (Extent){extent->start + size, extent->size - size, .below = extent, .above = extent->above};
    /* The low end is always taken first, so that is where the resident part mostly is. */
    rest->resident_bytes = extent->resident_bytes - MIN(extent->resident_bytes, size);
    if (rest->above)
        rest->above->below = rest;
    extent->above = rest;
    extent->size = size;
    enlist(extents, rest);
}

Extent *extents_take(Extents *extents, size_t size)
{
    size = align_up(MAX(size, 1), extents->granule);
    Extent *extent = find_free(extents, size);
    if (!extent && !(extent = add_mapping(extents, size)))
        return NULL;
    delist(extents, extent);
    cut_off_rest(extents, extent, size);
    return extent;
}

/* ---- Giving back ---- */

static void absorb_above(Extents *extents, Extent *extent)
{
    Extent *above = extent->above;
    extent->size += above->size;
    extent->resident_bytes += above->resident_bytes;
    extent->above = above->above;
    if (extent->above)
        extent->above->below = extent;
    free(above);
    extents->merges++;
}

static void return_free_pages(Extents *extents)
{
    for (unsigned list = list_of(PAGE_BYTES); list < EXTENT_LISTS; list++) {
        for (Extent *extent = extents->free_lists[list]; extent; extent = extent->next) {
            if (extent->resident_bytes)
                pages_discard(extent->start, extent->size);
            extents->resident_free_bytes -= extent->resident_bytes;
            extent->resident_bytes = 0;
        }
    }
    /* The records of very many small allocations are as large as those themselves, and malloc keeps their pages. */
    if (extents->merges >= MOST_MERGES_WITHOUT_TRIM)
        malloc_trim(0);
    extents->merges = 0;
}

void extents_give_back(Extents *extents, Extent *extent)
{
    extent->resident_bytes = extent->size;
    if (extent->above && extent->above->is_free) {
        delist(extents, extent->above);
        absorb_above(extents, extent);
    }
    if (extent->below && extent->below->is_free) {
        extent = extent->below;
        delist(extents, extent);
        absorb_above(extents, extent);
    }
    enlist(extents, extent);
    if (extents->resident_free_bytes > MOST_RESIDENT_FREE_BYTES)
        return_free_pages(extents);
}

void extents_free(Extents *extents)
{
    for (Mapping *mapping; (mapping = extents->mappings); free(mapping)) {
        extents->mappings = mapping->next;
        for (Extent *extent; (extent = mapping->lowest); free(extent))
            mapping->lowest = extent->above;
        pages_free(&mapping->pages);
    }
}
