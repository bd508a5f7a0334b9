/* A device's global memory. It is kept apart from the host's malloc, and its records apart from it, so that a kernel
 * that overruns a buffer spoils only other buffers, as on a GPU. Any thread may call these. */
#ifndef GPULINK_DEVICE_CPU_HEAP_H
#define GPULINK_DEVICE_CPU_HEAP_H

#include "base/ranges.h"
#include "device/cpu/extents.h"

#include <pthread.h>
#include <stdatomic.h>

typedef enum HeapOwner {
    HEAP_HOST,   /* allocated through the device's API */
    HEAP_HIDDEN, /* the same, in pages that hold only such memory, and so may be protected from the host */
    HEAP_KERNEL, /* by a kernel's malloc */
    HEAP_ADOPTED /* someone else's memory that kernels may reach */
} HeapOwner;

/* Each kind of allocation is cut from mappings of its own. */
typedef enum HeapPool { POOL_KERNEL, POOL_SMALL, POOL_LARGE, POOL_HIDDEN, POOL_IMAGES, POOL_COUNT } HeapPool;

/* Memory from a pool or, if it is large, in a mapping of its own. Zero is none. */
typedef struct HeapMemory {
    uint8_t *data;
    size_t size;
    HeapPool pool;
    Extent *extent;
    Pages pages;
} HeapMemory;

typedef struct Heap {
    pthread_mutex_t lock;
    size_t padding; /* left unused after each allocation, so that checks notice an overrun */
    size_t kernel_bytes;
    atomic_size_t kernel_limit;
    atomic_bool has_served_kernels; /* from then on the limit stays, as on a GPU */
    atomic_uint_fast64_t releases;  /* what heap_find said holds until this changes */
    Ranges ranges;
    Extents pools[POOL_COUNT];
    /* With padding, the addresses of what was freed last stay unused for a while, so that checks notice a late use. */
    struct HeapEntry *freed;
    size_t freed_count, freed_bytes;
    /* May be NULL. It is told of everything that is released, under the lock. */
    void (*on_release)(void *watcher, uintptr_t start);
    void *watcher;
} Heap;

void heap_open(Heap *heap, bool padded);
void heap_close(Heap *heap);

/* NULL if memory is short, or if kernels would pass their limit. The host's is aligned to 512, and a kernel's to 16. */
void *heap_allocate(Heap *heap, HeapOwner owner, size_t size);
bool heap_adopt(Heap *heap, void *address, size_t size);

/* False unless the address starts something of that owner's. */
bool heap_release(Heap *heap, HeapOwner owner, void *address);

/* Whole pages of zeros for an image, which are no allocation. They are aligned as asked, up to a huge page. The caller
 * may change their protection. */
bool heap_take_image_pages(Heap *heap, size_t size, size_t alignment, HeapMemory *memory);
void heap_give_back_image_pages(Heap *heap, HeapMemory *memory);

bool heap_find_freed(Heap *heap, uintptr_t address, Range *found);

/* Finds some allocation that overlaps the range. */
bool heap_find(Heap *heap, uintptr_t start, size_t size, Range *found);

#endif
