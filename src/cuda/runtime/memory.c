/* Allocations and variables. Unlike the driver, the runtime allocates nothing for a size of 0, and frees NULL. */
#include "cuda/runtime/runtime.h"

/* The pitch then suits accesses of any size. */
enum { PITCH_ELEMENT_SIZE = 16 };

static cudaError_t give(cudaError_t result, const CUdeviceptr *address, void **pointer)
{
    *pointer = result ? NULL : (void *)(uintptr_t)*address;
    return result;
}

cudaError_t memory_allocate(void **pointer, size_t size)
{
    CUdeviceptr address = 0;
    REQUIRE(pointer);
    return give(size ? cuMemAlloc_v2(&address, size) : CUDA_SUCCESS, &address, pointer);
}

cudaError_t memory_allocate_managed(void **pointer, size_t size, unsigned flags)
{
    CUdeviceptr address = 0;
    REQUIRE(pointer && (flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST));
    return give(size ? cuMemAllocManaged(&address, size, flags) : CUDA_SUCCESS, &address, pointer);
}

cudaError_t memory_allocate_2d(void **pointer, size_t *pitch, size_t width, size_t height)
{
    CUdeviceptr address = 0;
    REQUIRE(pointer && pitch);
    *pitch = 0;
    return give(width && height ? cuMemAllocPitch_v2(&address, pitch, width, height, PITCH_ELEMENT_SIZE) : CUDA_SUCCESS,
                &address, pointer);
}

cudaError_t memory_allocate_3d(cudaPitchedPtr *volume, cudaExtent extent)
{
    size_t rows;
    REQUIRE(volume);
    REQUIRE_OR(!__builtin_mul_overflow(extent.height, extent.depth, &rows), cudaErrorMemoryAllocation);
    *volume = (cudaPitchedPtr){.xsize = extent.width, .ysize = extent.height};
    return memory_allocate_2d(&volume->ptr, &volume->pitch, extent.width, rows);
}

cudaError_t memory_allocate_host(void **pointer, size_t size, unsigned flags)
{
    REQUIRE(pointer);
    *pointer = NULL;
    return size ? cuMemHostAlloc(pointer, size, flags) : CUDA_SUCCESS;
}

cudaError_t memory_allocate_host_plain(void **pointer, size_t size)
{
    return memory_allocate_host(pointer, size, 0);
}

cudaError_t memory_free(void *pointer)
{
    return pointer ? cuMemFree_v2((uintptr_t)pointer) : CUDA_SUCCESS;
}

cudaError_t memory_free_later(void *pointer, CUstream stream)
{
    return pointer ? cuMemFreeAsync((uintptr_t)pointer, stream) : CUDA_SUCCESS;
}

cudaError_t memory_free_host(void *pointer)
{
    return pointer ? cuMemFreeHost(pointer) : CUDA_SUCCESS;
}

cudaError_t memory_info(size_t *free, size_t *total)
{
    size_t unwanted;
    return cuMemGetInfo_v2(free ? free : &unwanted, total ? total : &unwanted);
}

cudaError_t memory_attributes(cudaPointerAttributes *attributes, const void *pointer)
{
    cudaPointerAttributes found = {0};
    unsigned is_managed = 0;
    CUpointer_attribute wanted[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                    CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CU_POINTER_ATTRIBUTE_HOST_POINTER,
                                    CU_POINTER_ATTRIBUTE_IS_MANAGED};
    void *values[] = {&found.type, &found.device, &found.devicePointer, &found.hostPointer, &is_managed};
    REQUIRE(attributes);
    if (pointer)
        TRY(cuPointerGetAttributes(COUNT_OF(wanted), wanted, values, (uintptr_t)pointer));
    if (is_managed)
        found.type = cudaMemoryTypeManaged;
    if (found.type == cudaMemoryTypeUnregistered)
        found = (cudaPointerAttributes){.device = cudaInvalidDeviceId, .hostPointer = (void *)pointer};
    *attributes = found;
    return cudaSuccess;
}

/* The driver's flags are wider. */
cudaError_t pool_export(void *handle, CUmemoryPool pool, unsigned type, unsigned flags)
{
    return cuMemPoolExportToShareableHandle(handle, pool, type, flags);
}

cudaError_t pool_import(CUmemoryPool *pool, void *handle, unsigned type, unsigned flags)
{
    return cuMemPoolImportFromShareableHandle(pool, handle, type, flags);
}

cudaError_t symbol_address(void **pointer, const void *symbol)
{
    CUdeviceptr address;
    REQUIRE(pointer);
    return give(registry_variable(symbol, &address, NULL), &address, pointer);
}

cudaError_t symbol_size(size_t *size, const void *symbol)
{
    REQUIRE(size);
    return registry_variable(symbol, NULL, size);
}
