/* The memory of cuMemCreate, which has no address until cuMemMap gives it one. */
#ifndef GPULINK_CUDA_DRIVER_MEMORY_PHYSICAL_H
#define GPULINK_CUDA_DRIVER_MEMORY_PHYSICAL_H

#include "cuda/driver/memory.h"

enum { VIRTUAL_PAGE_BYTES = 2 << 20 }; /* as on NVIDIA's GPUs */

/* On the CPU. On NVIDIA's GPUs a handle is that driver's own. */
typedef struct PhysicalMemory {
    Handle handle;
    CUmemAllocationProp properties;
    size_t size;
    void *home;     /* a closed, shared mapping of it, of which the others are duplicates */
    int descriptor; /* -1 unless it may be exported */
    bool is_imported;
    atomic_size_t handle_count, reference_count; /* the second counts its mappings too */
} PhysicalMemory;

/* Refuses a device without virtual memory. On NVIDIA's it gives a context for calls of that driver, and else NULL. */
CUresult physical_begin(Context **vendor_context);

CUresult physical_find(CUmemGenericAllocationHandle handle, PhysicalMemory **memory);
void physical_drop_reference(PhysicalMemory *memory);

#endif
