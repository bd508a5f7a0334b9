/* Allocations that other processes open: cuIpc*MemHandle, and the same for pools. */
#include "cuda/driver/memory.h"

#include <stdlib.h>

/* A handle that is open. Opening it again in the same context gives the same address. */
typedef struct OpenHandle {
    LIST_ENTRY(OpenHandle) link;
    gpulink_memory_ticket ticket;
    CUdeviceptr address;
    unsigned long long allocation_id; /* the allocation ends with its context */
    size_t count;
} OpenHandle;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, OpenHandle) open_handles;

static CUresult result_of_sharing(Context *context, gpulink_status status)
{
    switch (status) {
    case GPULINK_ERROR_UNSUPPORTED: return CUDA_ERROR_NOT_SUPPORTED;
    case GPULINK_ERROR_DEVICE: return CUDA_ERROR_INVALID_CONTEXT;
    case GPULINK_ERROR_FILE: return CUDA_ERROR_MAP_FAILED;
    default: return result_in(context, status);
    }
}

CUresult shared_export_allocation(const Allocation *allocation, void *ticket)
{
    Context *context = allocation->context;
    return result_of_sharing(
        context, gpulink_memory_export(context->device, (void *)allocation->range.start, this_call->log, ticket));
}

CUresult shared_import(Context *context, const void *ticket, CUdeviceptr *address)
{
    void *start;
    size_t size;
    TRY(result_of_sharing(context, gpulink_memory_import(context->device, ticket, this_call->log, &start, &size)));
    *address = (uintptr_t)start;
    return memory_add_import(context, (Range){(uintptr_t)start, size});
}

CUresult shared_export(CUipcMemHandle *handle, CUdeviceptr address)
{
    Allocation allocation;
    REQUIRE(handle && memory_find(address, &allocation) && memory_is_plain(&allocation));
    return shared_export_allocation(&allocation, handle);
}

/* The caller holds the lock. NULL for a handle whose allocation has ended. */
static Context *context_of(const OpenHandle *handle)
{
    Allocation allocation;
    return memory_find(handle->address, &allocation) && allocation.id == handle->allocation_id ? allocation.context
                                                                                               : NULL;
}

static CUresult open_handle(CUdeviceptr *address, const CUipcMemHandle *given)
{
    OpenHandle *handle;
    Allocation allocation;
    LIST_FOREACH (handle, &open_handles, link) {
        if (!memcmp(&handle->ticket, given, sizeof *given) && context_of(handle) == this_call->context) {
            handle->count++;
            *address = handle->address;
            return CUDA_SUCCESS;
        }
    }
    if (!(handle = calloc(1, sizeof *handle)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    memcpy(&handle->ticket, given, sizeof *given);
    CUresult result = shared_import(this_call->context, given, &handle->address);
    if (result) {
        free(handle);
        return result;
    }
    handle->allocation_id = memory_find(handle->address, &allocation) ? allocation.id : 0;
    handle->count = 1;
    LIST_INSERT_HEAD(&open_handles, handle, link);
    *address = handle->address;
    return CUDA_SUCCESS;
}

CUresult shared_open(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
    REQUIRE(address && flags <= CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    pthread_mutex_lock(&lock);
    CUresult result = open_handle(address, &handle);
    pthread_mutex_unlock(&lock);
    return result;
}

CUresult shared_close(CUdeviceptr address)
{
    OpenHandle *handle;
    pthread_mutex_lock(&lock);
    LIST_FOREACH (handle, &open_handles, link) {
        if (handle->address == address && context_of(handle))
            break;
    }
    bool is_last = handle && --handle->count == 0;
    if (is_last)
        LIST_REMOVE(handle, link);
    pthread_mutex_unlock(&lock);
    REQUIRE(handle);
    if (!is_last)
        return CUDA_SUCCESS;
    free(handle);
    return memory_free_device(address);
}
