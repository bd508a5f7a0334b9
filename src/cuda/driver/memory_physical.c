/* On the CPU, physical memory is a file in memory. A mapping needs no descriptor, so only memory that may be exported
 * keeps one. */
#include "cuda/driver/memory_physical.h"

#include "base/memory_file.h"
#include "cuda/driver/vendor.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static atomic_size_t created_bytes;

size_t physical_bytes(void)
{
    return created_bytes;
}

CUresult physical_begin(Context **vendor_context)
{
    *vendor_context = NULL;
    if (device_facts.is_nvidia)
        return context_any(vendor_context);
    if (device_is_cpu())
        return CUDA_SUCCESS;
    call_explain("gpulink has no virtual memory on AMD's GPUs");
    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult physical_find(CUmemGenericAllocationHandle handle, PhysicalMemory **memory)
{
    *memory = (PhysicalMemory *)handle;
    REQUIRE(!handle_check(*memory, HANDLE_PHYSICAL_MEMORY) && (*memory)->handle_count);
    return CUDA_SUCCESS;
}

static CUresult check_properties(const CUmemAllocationProp *properties)
{
    REQUIRE(properties && properties->type == CU_MEM_ALLOCATION_TYPE_PINNED);
    REQUIRE(properties->location.type && properties->location.type <= CU_MEM_LOCATION_TYPE_HOST_NUMA);
    return properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE ? device_check(properties->location.id)
                                                                    : CUDA_SUCCESS;
}

static CUmemAllocationProp vendor_properties(Context *context, const CUmemAllocationProp *given)
{
    CUmemAllocationProp properties = *given;
    properties.location = vendor_location(context, given->location);
    return properties;
}

CUresult physical_granularity(size_t *bytes, const CUmemAllocationProp *properties,
                              CUmemAllocationGranularity_flags option)
{
    Context *vendor;
    TRY(physical_begin(&vendor));
    TRY(check_properties(properties));
    REQUIRE(bytes && option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    if (vendor) {
        CUmemAllocationProp passed = vendor_properties(vendor, properties);
        return VENDOR_CALL(vendor, cuMemGetAllocationGranularity, bytes, &passed, option);
    }
    *bytes = VIRTUAL_PAGE_BYTES;
    return CUDA_SUCCESS;
}

/* Takes over the descriptor, which may be -1. */
static CUresult adopt_file(CUmemGenericAllocationHandle *handle, int descriptor, size_t size,
                           CUmemAllocationProp properties)
{
    void *home = mmap(NULL, size, PROT_NONE, MAP_SHARED, descriptor, 0);
    PhysicalMemory *memory = home == MAP_FAILED ? NULL : handle_new(sizeof *memory, HANDLE_PHYSICAL_MEMORY);
    if (descriptor >= 0 && (!memory || !properties.requestedHandleTypes))
        close(descriptor);
    if (!memory) {
        if (home != MAP_FAILED)
            munmap(home, size);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    memory->properties = properties;
    memory->size = size;
    memory->home = home;
    memory->descriptor = properties.requestedHandleTypes ? descriptor : -1;
    memory->handle_count = memory->reference_count = 1;
    *handle = (uintptr_t)memory;
    return CUDA_SUCCESS;
}

CUresult physical_create(CUmemGenericAllocationHandle *handle, size_t size, const CUmemAllocationProp *properties,
                         unsigned long long flags)
{
    Context *context;
    size_t available;
    TRY(physical_begin(&context));
    TRY(check_properties(properties));
    if (context) {
        CUmemAllocationProp passed = vendor_properties(context, properties);
        return VENDOR_CALL(context, cuMemCreate, handle, size, &passed, flags);
    }
    REQUIRE(handle && size && size % VIRTUAL_PAGE_BYTES == 0 && flags == 0);
    if (properties->requestedHandleTypes > CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
        return CUDA_ERROR_NOT_SUPPORTED;
    TRY(context_any(&context));
    TRY(memory_available(context, &available));
    if (size > available)
        return CUDA_ERROR_OUT_OF_MEMORY;
    TRY(adopt_file(handle, memory_file_create("gpulink memory", size), size, *properties));
    created_bytes += size;
    return CUDA_SUCCESS;
}

void physical_drop_reference(PhysicalMemory *memory)
{
    if (--memory->reference_count)
        return;
    created_bytes -= memory->is_imported ? 0 : memory->size;
    munmap(memory->home, memory->size);
    if (memory->descriptor >= 0)
        close(memory->descriptor);
    handle_delete(memory);
}

CUresult physical_release(CUmemGenericAllocationHandle handle)
{
    Context *vendor;
    PhysicalMemory *memory;
    TRY(physical_begin(&vendor));
    if (vendor)
        return VENDOR_CALL(vendor, cuMemRelease, handle);
    TRY(physical_find(handle, &memory));
    memory->handle_count--;
    physical_drop_reference(memory);
    return CUDA_SUCCESS;
}

CUresult physical_properties(CUmemAllocationProp *properties, CUmemGenericAllocationHandle handle)
{
    Context *vendor;
    PhysicalMemory *memory;
    REQUIRE(properties);
    TRY(physical_begin(&vendor));
    if (vendor) {
        TRY(VENDOR_CALL(vendor, cuMemGetAllocationPropertiesFromHandle, properties, handle));
        if (properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE)
            properties->location.id = 0;
        return CUDA_SUCCESS;
    }
    TRY(physical_find(handle, &memory));
    *properties = memory->properties;
    return CUDA_SUCCESS;
}

CUresult physical_export(void *exported, CUmemGenericAllocationHandle handle, CUmemAllocationHandleType type,
                         unsigned long long flags)
{
    Context *vendor;
    PhysicalMemory *memory;
    TRY(physical_begin(&vendor));
    if (vendor)
        return VENDOR_CALL(vendor, cuMemExportToShareableHandle, exported, handle, type, flags);
    TRY(physical_find(handle, &memory));
    REQUIRE(exported && flags == 0 && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && memory->descriptor >= 0);
    int descriptor = fcntl(memory->descriptor, F_DUPFD_CLOEXEC, 0);
    if (descriptor < 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    *(int *)exported = descriptor;
    return CUDA_SUCCESS;
}

CUresult physical_import(CUmemGenericAllocationHandle *handle, void *exported, CUmemAllocationHandleType type)
{
    Context *vendor;
    TRY(physical_begin(&vendor));
    if (vendor)
        return VENDOR_CALL(vendor, cuMemImportFromShareableHandle, handle, exported, type);
    if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
        return CUDA_ERROR_NOT_SUPPORTED;
    int descriptor = (int)(intptr_t)exported;
    size_t size = memory_file_size(descriptor);
    REQUIRE(handle && size && size % VIRTUAL_PAGE_BYTES == 0);
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, type, {CU_MEM_LOCATION_TYPE_DEVICE}};
    TRY(adopt_file(handle, fcntl(descriptor, F_DUPFD_CLOEXEC, 0), size, properties));
    ((PhysicalMemory *)*handle)->is_imported = true;
    return CUDA_SUCCESS;
}
