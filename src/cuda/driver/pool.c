/* Memory pools. A pool keeps no memory of its own: it allocates at once, and counts. */
#include "base/memory_file.h"
#include "cuda/driver/graph.h"
#include "cuda/driver/memory.h"

#include <stdlib.h>

typedef struct Pool {
    Handle handle;
    gpulink_memory_kind kind;
    size_t max_bytes; /* 0 without a bound */
    bool destroyed, may_export, is_imported;
    uint64_t attributes[CU_MEMPOOL_ATTR_USED_MEM_HIGH + 1];
} Pool;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* of these two, and of every pool's contents */
static Pool *default_pools[GPULINK_MEMORY_MANAGED + 1], *current_pools[GPULINK_MEMORY_MANAGED + 1];

static Pool *new_pool(gpulink_memory_kind kind, size_t max_bytes)
{
    Pool *pool = handle_new(sizeof *pool, HANDLE_POOL);
    if (!pool)
        return NULL;
    pool->kind = kind;
    pool->max_bytes = max_bytes;
    for (int attribute = 1; attribute <= CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES; attribute++)
        pool->attributes[attribute] = 1;
    return pool;
}

static CUresult check_pool(const Pool *pool)
{
    REQUIRE(!handle_check(pool, HANDLE_POOL));
    return CUDA_SUCCESS;
}

static CUresult kind_of(const CUmemLocation *location, CUmemAllocationType type, gpulink_memory_kind *kind)
{
    REQUIRE(location && location->type <= CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT);
    bool is_managed = type == CU_MEM_ALLOCATION_TYPE_MANAGED, on_device = location->type == CU_MEM_LOCATION_TYPE_DEVICE;
    REQUIRE(is_managed || (type == CU_MEM_ALLOCATION_TYPE_PINNED && location->type != CU_MEM_LOCATION_TYPE_NONE));
    *kind = is_managed ? GPULINK_MEMORY_MANAGED : on_device ? GPULINK_MEMORY_DEVICE : GPULINK_MEMORY_PINNED;
    return on_device ? device_check(location->id) : CUDA_SUCCESS;
}

static CUresult find(CUmemoryPool *pool, const CUmemLocation *location, CUmemAllocationType type, bool wants_current)
{
    gpulink_memory_kind kind;
    REQUIRE(pool);
    TRY(kind_of(location, type, &kind));
    pthread_mutex_lock(&lock);
    if (!default_pools[kind])
        default_pools[kind] = new_pool(kind, 0);
    *pool = wants_current && current_pools[kind] ? current_pools[kind] : default_pools[kind];
    pthread_mutex_unlock(&lock);
    return *pool ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult pool_default_at(CUmemoryPool *pool, CUmemLocation *location, CUmemAllocationType type)
{
    return find(pool, location, type, false);
}

CUresult pool_current_at(CUmemoryPool *pool, CUmemLocation *location, CUmemAllocationType type)
{
    return find(pool, location, type, true);
}

CUresult pool_set_current_at(CUmemLocation *location, CUmemAllocationType type, CUmemoryPool pool)
{
    gpulink_memory_kind kind;
    TRY(kind_of(location, type, &kind));
    TRY(check_pool(pool));
    REQUIRE(pool->kind == kind);
    pthread_mutex_lock(&lock);
    current_pools[kind] = pool;
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

#define ON_DEVICE(device) &(CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, device}, CU_MEM_ALLOCATION_TYPE_PINNED

CUresult pool_default(CUmemoryPool *pool, CUdevice device)
{
    return pool_default_at(pool, ON_DEVICE(device));
}

CUresult pool_current(CUmemoryPool *pool, CUdevice device)
{
    return pool_current_at(pool, ON_DEVICE(device));
}

CUresult pool_set_current(CUdevice device, CUmemoryPool pool)
{
    return pool_set_current_at(ON_DEVICE(device), pool);
}

CUresult pool_create(CUmemoryPool *pool, const CUmemPoolProps *properties)
{
    gpulink_memory_kind kind;
    REQUIRE(pool && properties && !kind_of(&properties->location, properties->allocType, &kind));
    if (properties->handleTypes > CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR ||
        (properties->handleTypes && kind != GPULINK_MEMORY_DEVICE)) {
        call_explain("only pools of device memory can be shared with other processes, and only by a file descriptor");
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    if (!(*pool = new_pool(kind, properties->maxSize)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    (*pool)->may_export = properties->handleTypes;
    return CUDA_SUCCESS;
}

/* The caller holds the lock. The pool may be gone afterwards. */
static void set_used(Pool *pool, uint64_t bytes)
{
    uint64_t *attributes = pool->attributes;
    attributes[CU_MEMPOOL_ATTR_USED_MEM_CURRENT] = attributes[CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT] = bytes;
    attributes[CU_MEMPOOL_ATTR_USED_MEM_HIGH] = MAX(attributes[CU_MEMPOOL_ATTR_USED_MEM_HIGH], bytes);
    attributes[CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH] = MAX(attributes[CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH], bytes);
    if (pool->destroyed && bytes == 0)
        free(pool);
}

void pool_give_back(Pool *pool, size_t size)
{
    pthread_mutex_lock(&lock);
    set_used(pool, pool->attributes[CU_MEMPOOL_ATTR_USED_MEM_CURRENT] - size);
    pthread_mutex_unlock(&lock);
}

CUresult pool_destroy(CUmemoryPool pool)
{
    TRY(check_pool(pool));
    pthread_mutex_lock(&lock);
    bool is_default = pool == default_pools[pool->kind];
    if (!is_default) {
        if (current_pools[pool->kind] == pool)
            current_pools[pool->kind] = NULL;
        handle_remove(&pool->handle);
        pool->destroyed = true;
        set_used(pool, pool->attributes[CU_MEMPOOL_ATTR_USED_MEM_CURRENT]);
    }
    pthread_mutex_unlock(&lock);
    REQUIRE(!is_default);
    return CUDA_SUCCESS;
}

CUresult pool_allocate(CUdeviceptr *address, size_t size, CUmemoryPool pool, CUstream stream)
{
    REQUIRE(address);
    TRY(check_pool(pool));
    TRY(stream_find(stream, &stream));
    REQUIRE(!pool->is_imported);
    *address = 0;
    if (size == 0)
        return CUDA_SUCCESS;
    if (stream->capture && pool->kind != GPULINK_MEMORY_DEVICE)
        return capture_fail(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    if (stream->capture)
        return capture_allocation(stream, size, address);
    TRY(capture_refuse_unordered());
    pthread_mutex_lock(&lock);
    uint64_t used = pool->attributes[CU_MEMPOOL_ATTR_USED_MEM_CURRENT];
    bool fits = size <= (pool->max_bytes ? pool->max_bytes : device_facts.info.memory_bytes + used) - used;
    if (fits)
        set_used(pool, used + size);
    pthread_mutex_unlock(&lock);
    if (!fits)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = memory_allocate(stream->context, pool->kind, size, 0, pool, address);
    if (result)
        pool_give_back(pool, size);
    return result;
}

CUresult pool_allocate_current(CUdeviceptr *address, size_t size, CUstream stream)
{
    Pool *pool;
    TRY(pool_current(&pool, 0));
    return pool_allocate(address, size, pool, stream);
}

CUresult pool_trim(CUmemoryPool pool, size_t bytes_to_keep)
{
    (void)bytes_to_keep;
    return check_pool(pool);
}

/* The size of an attribute's value, or 0 for no attribute. */
static size_t attribute_size(CUmemPool_attribute attribute)
{
    if (attribute < CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES || attribute > CU_MEMPOOL_ATTR_USED_MEM_HIGH)
        return 0;
    return attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? sizeof(int) : sizeof(cuuint64_t);
}

CUresult pool_attribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value)
{
    TRY(check_pool(pool));
    REQUIRE(value && attribute_size(attribute));
    pthread_mutex_lock(&lock);
    memcpy(value, &pool->attributes[attribute], attribute_size(attribute));
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

/* A high-water mark can only be reset, by 0. */
CUresult pool_set_attribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value)
{
    uint64_t given = 0;
    TRY(check_pool(pool));
    REQUIRE(value && attribute_size(attribute));
    memcpy(&given, value, attribute_size(attribute));
    bool is_mark = attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH || attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH;
    REQUIRE(attribute <= CU_MEMPOOL_ATTR_RELEASE_THRESHOLD || (is_mark && given == 0));
    pthread_mutex_lock(&lock);
    pool->attributes[attribute] = given;
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult pool_access(CUmemAccess_flags *flags, CUmemoryPool pool, CUmemLocation *location)
{
    TRY(check_pool(pool));
    REQUIRE(flags && location);
    bool from_device = location->type == CU_MEM_LOCATION_TYPE_DEVICE;
    TRY(from_device ? device_check(location->id) : CUDA_SUCCESS);
    *flags = from_device || pool->kind != GPULINK_MEMORY_DEVICE ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                                                                : CU_MEM_ACCESS_FLAGS_PROT_NONE;
    return CUDA_SUCCESS;
}

/* An exported pointer says all that its importer needs, so a pool's descriptor is only a token. */
CUresult pool_export(void *exported, CUmemoryPool pool, CUmemAllocationHandleType type, unsigned long long flags)
{
    TRY(check_pool(pool));
    REQUIRE(exported && pool->may_export && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && flags == 0);
    int descriptor = memory_file_create("gpulink pool", 1);
    *(int *)exported = descriptor;
    return descriptor < 0 ? CUDA_ERROR_OPERATING_SYSTEM : CUDA_SUCCESS;
}

CUresult pool_import(CUmemoryPool *pool, void *exported, CUmemAllocationHandleType type, unsigned long long flags)
{
    REQUIRE(pool && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && flags == 0);
    REQUIRE(memory_file_size((int)(intptr_t)exported) == 1);
    if (!(*pool = new_pool(GPULINK_MEMORY_DEVICE, 0)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    (*pool)->is_imported = true;
    return CUDA_SUCCESS;
}

CUresult pool_export_pointer(CUmemPoolPtrExportData *exported, CUdeviceptr address)
{
    Allocation allocation;
    REQUIRE(exported && memory_find(address, &allocation) && allocation.pool && allocation.pool->may_export);
    return shared_export_allocation(&allocation, exported);
}

CUresult pool_import_pointer(CUdeviceptr *address, CUmemoryPool pool, CUmemPoolPtrExportData *exported)
{
    Context *context;
    TRY(check_pool(pool));
    REQUIRE(address && exported && pool->is_imported);
    TRY(context_any(&context));
    return shared_import(context, exported, address);
}

/* The only device has access already. */
CUresult pool_set_access(CUmemoryPool pool, const CUmemAccessDesc *accesses, size_t count)
{
    TRY(check_pool(pool));
    REQUIRE(accesses || count == 0);
    for (size_t i = 0; i < count; i++) {
        REQUIRE(accesses[i].location.type == CU_MEM_LOCATION_TYPE_DEVICE);
        TRY(device_check(accesses[i].location.id));
    }
    return CUDA_SUCCESS;
}
