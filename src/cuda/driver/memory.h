/* The table of what programs have allocated, through all contexts. */
#ifndef GPULINK_CUDA_DRIVER_MEMORY_H
#define GPULINK_CUDA_DRIVER_MEMORY_H

#include "cuda/driver/driver.h"

#include <gpulink/sharing.h>

enum { HINTED_PAGE_BYTES = 4096 };

/* What a program has said of a page of managed memory. A place is a CUmemLocationType. */
typedef struct PageHints {
    bool is_read_mostly;
    uint8_t preferred_place, last_place, users;
} PageHints;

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
    PageHints *hints;                 /* NULL until one is given or asked for */
    struct GraphMemory *graph_memory; /* for what a graph owns */
    bool is_imported;                 /* from another process */
    bool is_mapping;                  /* of cuMemMap, which only `access` allows to be used */
    CUmemAccess_flags access;
} Allocation;

/* Whether it is what cuMemAlloc gives. */
static inline bool memory_is_plain(const Allocation *allocation)
{
    return allocation->context && allocation->kind == GPULINK_MEMORY_DEVICE && !allocation->is_variable &&
           !allocation->pool && !allocation->graph_memory && !allocation->is_imported && !allocation->is_mapping;
}

/* Copies the allocation that holds an address, if one does. */
bool memory_find(uintptr_t address, Allocation *allocation);

/* The range lies within one allocation or in adjoining mappings or, if `may_be_host`, starts in none. `owner`, unless
 * it is NULL, gets the allocation's context, or NULL. */
CUresult memory_check(uintptr_t address, size_t size, bool may_be_host, Context **owner);

/* For a range that has passed that check. */
CUresult memory_check_writable(uintptr_t address, size_t size);

CUresult memory_available(Context *context, size_t *bytes);

/* Frees what is retired if that is much, or if the size needs it. */
void memory_make_room(Context *context, size_t size);

/* Of the model's context, kind and size. Unlike the next, it never waits. */
CUresult memory_allocate_like(const Allocation *model, CUdeviceptr *address);
CUresult memory_allocate(Context *context, gpulink_memory_kind kind, size_t size, unsigned flags, struct Pool *pool,
                         CUdeviceptr *address);
void memory_set_sync_operations(uintptr_t address, bool value);

/* The hints of the page that holds the address, and after them those of the allocation's later pages. May be NULL. */
PageHints *memory_page_hints(uintptr_t address);

/* A new mapping allows no access. */
CUresult memory_add_mapping(Context *context, Range range, gpulink_memory_kind kind);
void memory_set_access(uintptr_t address, CUmemAccess_flags access);
void memory_remove_mapping(uintptr_t address);

/* On failure it closes the import. */
CUresult memory_add_import(Context *context, Range range);

/* Takes an allocation out of use, without waiting. The second call frees all such, which waits for the context's work.
 */
bool memory_retire(uintptr_t address);
void memory_free_retired(Context *context);

CUresult memory_add_variable_of(struct Module *module, void *address, size_t size);
void memory_forget_variables(struct Module *module);

/* Whether cuMemAddressReserve has given the address on the CPU (memory_virtual.c). */
bool virtual_is_reserved(uintptr_t address);

/* What cuMemCreate has handed out on the CPU (memory_physical.c). */
size_t physical_bytes(void);

/* A ticket has 64 bytes (memory_shared.c). */
CUresult shared_export_allocation(const Allocation *allocation, void *ticket);
CUresult shared_import(Context *context, const void *ticket, CUdeviceptr *address);

/* A pool counts its bytes, and lasts until it is destroyed and holds none (pool.c). */
void pool_give_back(struct Pool *pool, size_t size);

#endif
