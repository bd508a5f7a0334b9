/* A device's global memory. It is kept apart from the host's malloc, and its records apart from it, so that a kernel
 * that overruns a buffer spoils only other buffers, as on a GPU. Any thread may call these. */
#ifndef GPULINK_DEVICE_CPU_HEAP_H
#define GPULINK_DEVICE_CPU_HEAP_H

#include "device/ranges.h"

#include <pthread.h>
#include <stdatomic.h>

typedef enum HeapOwner {
    HEAP_HOST,   /* allocated through the device's API */
    HEAP_KERNEL, /* by a kernel's malloc */
    HEAP_ADOPTED /* someone else's memory that kernels may reach */
} HeapOwner;

enum { HEAP_SIZE_CLASSES = 16 };

typedef struct Heap {
    pthread_mutex_t lock;
    size_t padding; /* left unused after each allocation, so that checks notice an overrun */
    size_t kernel_bytes;
    atomic_size_t kernel_limit;
    atomic_uint_fast64_t releases; /* what heap_find said holds until this changes */
    Ranges ranges;
    struct Piece *spare[HEAP_SIZE_CLASSES];
    struct Chunk *chunks[HEAP_SIZE_CLASSES];
} Heap;

void heap_open(Heap *heap, bool padded);
void heap_close(Heap *heap);

/* NULL if memory is short, or if kernels would pass their limit. The host's is aligned to 256, and a kernel's to 16. */
void *heap_allocate(Heap *heap, HeapOwner owner, size_t size);
bool heap_adopt(Heap *heap, void *address, size_t size);

/* False unless the address starts something of that owner's. */
bool heap_release(Heap *heap, HeapOwner owner, void *address);

/* Finds some allocation that overlaps the range. */
bool heap_find(Heap *heap, uintptr_t start, size_t size, Range *found);

#endif
