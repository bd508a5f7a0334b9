/* The table of what programs have allocated, through all contexts. */
#ifndef GPULINK_CUDA_DRIVER_MEMORY_H
#define GPULINK_CUDA_DRIVER_MEMORY_H

#include "cuda/driver/driver.h"

typedef struct Allocation {
    Range range;
    LIST_ENTRY(Allocation) link; /* in its context's list, or its module's */
    Context *context;
    gpulink_memory_kind kind;
    bool is_variable;
    uintptr_t device_address; /* which may differ from the host's for registered memory */
    uintptr_t host_address;   /* 0, except in the second entry that such memory then has, under the device's address */
    unsigned flags;           /* as given for host memory */
    unsigned long long id;
    struct Pool *pool;
    bool sync_operations;
} Allocation;

/* Copies the allocation that holds an address, if one does. */
bool memory_find(uintptr_t address, Allocation *allocation);

/* The range lies within one allocation or, if `may_be_host`, starts in none. `owner`, unless it is NULL, gets the
 * allocation's context, or NULL. */
CUresult memory_check(uintptr_t address, size_t size, bool may_be_host, Context **owner);

CUresult memory_allocate(Context *context, gpulink_memory_kind kind, size_t size, unsigned flags, struct Pool *pool,
                         CUdeviceptr *address);
void memory_set_sync_operations(uintptr_t address, bool value);

/* Frees what cuMemFreeAsync was given, which waits for the context's work. */
void memory_free_retired(Context *context);

CUresult memory_add_variable_of(struct Module *module, void *address, size_t size);
void memory_forget_variables(struct Module *module);

/* A pool counts its bytes, and lasts until it is destroyed and holds none (pool.c). */
void pool_give_back(struct Pool *pool, size_t size);

#endif
