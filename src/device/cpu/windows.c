/* Changing what a page allows stops every thread of the process, which is too dear for each launch. So each size, in
 * powers of two, has a place of its own that stays open, and a window is put at the end of the least that holds it. */
#include "device/cpu/windows.h"

#include "target/abi/cpu_simd.h"
#include "target/routines/routines.h"

enum {
    WINDOW_ALIGNMENT = 1024, /* the most that a swizzled tile needs, also of its generic address */
    GAP_BYTES = roundup(500 << 10, PAGE_BYTES)
};

/* The place after the last is never opened. */
static size_t place_of(size_t size_class)
{
    return size_class * GAP_BYTES + ((size_t)PAGE_BYTES << size_class);
}

static bool open_place(const Pages *pages, size_t start, size_t size)
{
    return pages_open(pages, start, size) &&
           pages_open(pages, start + TENSOR_MEMORY_OFFSET,
                      align_up(size + TENSOR_MEMORY_BYTES + TENSOR_SCRATCH_BYTES, PAGE_BYTES));
}

uint8_t *windows_place(Pages *pages, OpenPlaces *open, unsigned count, uint32_t bytes)
{
    /* All of the stride from the start of the last window counts as shared, so nothing else may lie there. */
    size_t reserved = (size_t)(count + 1) * CPU_WINDOW_STRIDE;
    if (reserved > pages->size)
        *open = (OpenPlaces){0};
    if (!pages_ensure(pages, reserved, PAGES_CLOSED))
        return NULL;
    if (bytes == 0)
        return pages->data + place_of(WINDOW_SIZE_CLASSES);

    size_t to_end = align_up(bytes + SIMD_SHARED_SLACK, WINDOW_ALIGNMENT), size_class = 0;
    while ((size_t)PAGE_BYTES << size_class < SIMD_SHARED_SLACK + to_end)
        size_class++;
    if (size_class >= WINDOW_SIZE_CLASSES)
        return NULL;
    size_t start = place_of(size_class), size = (size_t)PAGE_BYTES << size_class;
    for (uint8_t *rank = &open->blocks[size_class]; *rank < count; ++*rank)
        if (!open_place(pages, (size_t)*rank * CPU_WINDOW_STRIDE + start, size))
            return NULL;
    uint8_t *first = pages->data + start + size - to_end;
    /* A masked load takes hundreds of cycles if its idle lanes lie in a page that has never been used. */
    for (uint8_t *window = first; window < first + (size_t)count * CPU_WINDOW_STRIDE; window += CPU_WINDOW_STRIDE)
        window[-1] = window[to_end - 1] = 0;
    return first;
}
