/* What a program can ask about an address. */
#include "cuda/driver/memory.h"

static bool is_host(const Allocation *allocation)
{
    return allocation->kind == GPULINK_MEMORY_PINNED || allocation->kind == GPULINK_MEMORY_REGISTERED;
}

CUresult pointer_range(CUdeviceptr *start, size_t *size, CUdeviceptr address)
{
    Allocation allocation;
    if (!memory_find(address, &allocation))
        return CUDA_ERROR_NOT_FOUND;
    if (start)
        *start = allocation.range.start;
    if (size)
        *size = allocation.range.size;
    return CUDA_SUCCESS;
}

CUresult pointer_on_device(CUdeviceptr *on_device, void *address, unsigned flags)
{
    Allocation allocation;
    REQUIRE(on_device && flags == 0 && memory_find((uintptr_t)address, &allocation));
    REQUIRE(allocation.kind != GPULINK_MEMORY_DEVICE);
    *on_device = allocation.device_address + ((uintptr_t)address - allocation.range.start);
    return CUDA_SUCCESS;
}

CUresult pointer_host_flags(unsigned *flags, void *address)
{
    Allocation allocation;
    REQUIRE(flags && memory_find((uintptr_t)address, &allocation) && is_host(&allocation));
    *flags = allocation.flags | CU_MEMHOSTALLOC_DEVICEMAP;
    return CUDA_SUCCESS;
}

typedef struct Value {
    uint64_t bits;
    size_t size; /* 0 for an attribute that is not known */
} Value;

static Value value_of(CUpointer_attribute attribute, const Allocation *allocation, uintptr_t address)
{
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        return (Value){allocation->pool || allocation->is_mapping ? 0 : (uintptr_t)allocation->context, 8};
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return (Value){is_host(allocation) ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE, 4};
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        return (Value){allocation->device_address + (address - allocation->range.start), 8};
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        if (allocation->host_address)
            return (Value){allocation->host_address + (address - allocation->range.start), 8};
        return (Value){allocation->kind == GPULINK_MEMORY_DEVICE ? 0 : address, 8};
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS: return (Value){allocation->sync_operations, 4};
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID: return (Value){allocation->id, 8};
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: return (Value){allocation->kind == GPULINK_MEMORY_MANAGED, 4};
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE: return (Value){0, 4};
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE: return (Value){memory_is_plain(allocation), 4};
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES: return (Value){0, 8};
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR: return (Value){allocation->range.start, 8};
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE: return (Value){allocation->range.size, 8};
    case CU_POINTER_ATTRIBUTE_MAPPED: return (Value){1, 4};
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
        return (Value){allocation->is_mapping ? allocation->access : CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 4};
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE: return (Value){(uintptr_t)allocation->pool, 8};
    default: return (Value){0};
    }
}

CUresult pointer_attribute(void *result, CUpointer_attribute attribute, CUdeviceptr address)
{
    Allocation allocation;
    REQUIRE(result && memory_find(address, &allocation));
    Value value = value_of(attribute, &allocation, address);
    REQUIRE(value.size && (value.bits || attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER));
    memcpy(result, &value.bits, value.size);
    return CUDA_SUCCESS;
}

/* Unlike the call above, this one answers for any address. */
CUresult pointer_attributes(unsigned count, CUpointer_attribute *attributes, void **results, CUdeviceptr address)
{
    Allocation allocation = {0};
    REQUIRE(count && attributes && results);
    bool is_known = memory_find(address, &allocation);
    for (unsigned i = 0; i < count; i++) {
        Value value = value_of(attributes[i], &allocation, address);
        REQUIRE(value.size && results[i]);
        if (!is_known)
            value.bits = attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL ? (uint64_t)CU_DEVICE_INVALID
                         : attributes[i] == CU_POINTER_ATTRIBUTE_HOST_POINTER ? address
                                                                              : 0;
        memcpy(results[i], &value.bits, value.size);
    }
    return CUDA_SUCCESS;
}

CUresult pointer_set_attribute(const void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
    REQUIRE(value && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS);
    TRY(memory_check(address, 1, false, NULL));
    /* Programs pass a bool or an int. */
    memory_set_sync_operations(address, *(const uint8_t *)value != 0);
    return CUDA_SUCCESS;
}
