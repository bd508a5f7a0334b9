/* Ranges of addresses that a program reserves, and the physical memory that it maps into them. They belong to no
 * context. On the CPU they are the process's own mappings, whose protection is the kernels' access; each is registered
 * with the device that is current when it is made. NVIDIA's driver does the work for its GPUs. */
#include "cuda/driver/memory_physical.h"
#include "cuda/driver/vendor.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { CLOSED_FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE };

typedef struct Mapping {
    Range range;
    PhysicalMemory *memory; /* NULL on NVIDIA's GPUs */
    Context *context;
    unsigned long long context_id;
    CUmemAccess_flags device_access, host_access;
} Mapping;

/* The second lock is taken as well to change the reservations, and is never held during a wait. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, reservation_lock = PTHREAD_MUTEX_INITIALIZER;
static Ranges reservations, mappings;

/* Whether the range lies in adjoining members of the set; with `is_exact`, whether it is made of whole ones. */
static bool is_covered(const Ranges *set, uintptr_t start, size_t size, bool is_exact)
{
    uintptr_t next = start;
    if (!size || size > UINTPTR_MAX - start)
        return false;
    while (next < start + size) {
        const Range *range = ranges_find(set, next, 1);
        if (!range || (is_exact && range->start != next))
            return false;
        next = range->start + range->size;
    }
    return !is_exact || next == start + size;
}

#define UNDER_LOCK(expression)                                                                                         \
    __extension__({                                                                                                    \
        pthread_mutex_lock(&lock);                                                                                     \
        CUresult locked_result = (expression);                                                                         \
        pthread_mutex_unlock(&lock);                                                                                   \
        locked_result;                                                                                                 \
    })

/* ---- Reservations ---- */

bool virtual_is_reserved(uintptr_t address)
{
    pthread_mutex_lock(&reservation_lock);
    bool is_reserved = ranges_find(&reservations, address, 1);
    pthread_mutex_unlock(&reservation_lock);
    return is_reserved;
}

static uintptr_t reserve_aligned(size_t size, size_t alignment, uintptr_t wish)
{
    void *wished = wish ? mmap((void *)wish, size, PROT_NONE, CLOSED_FLAGS, -1, 0) : MAP_FAILED;
    if (wished != MAP_FAILED && (uintptr_t)wished % alignment == 0)
        return (uintptr_t)wished;
    if (wished != MAP_FAILED)
        munmap(wished, size);
    void *wide =
        size > SIZE_MAX - alignment ? MAP_FAILED : mmap(NULL, size + alignment, PROT_NONE, CLOSED_FLAGS, -1, 0);
    if (wide == MAP_FAILED)
        return 0;
    uintptr_t start = align_up((uintptr_t)wide, alignment), before = start - (uintptr_t)wide;
    if (before)
        munmap(wide, before);
    munmap((void *)(start + size), alignment - before);
    return start;
}

static CUresult add_reservation(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr wish)
{
    Range *range = malloc(sizeof *range);
    if (!range)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *range = (Range){reserve_aligned(size, MAX(alignment, VIRTUAL_PAGE_BYTES), wish), size};
    pthread_mutex_lock(&reservation_lock);
    bool is_added = range->start && ranges_add(&reservations, range);
    pthread_mutex_unlock(&reservation_lock);
    if (is_added) {
        *address = range->start;
        return CUDA_SUCCESS;
    }
    if (range->start)
        munmap((void *)range->start, size);
    free(range);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult virtual_reserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr wish,
                         unsigned long long flags)
{
    Context *vendor;
    TRY(physical_begin(&vendor));
    if (vendor)
        return VENDOR_CALL(vendor, cuMemAddressReserve, address, size, alignment, wish, flags);
    REQUIRE(address && size && (size | wish) % VIRTUAL_PAGE_BYTES == 0 && !(alignment & (alignment - 1)) && flags == 0);
    return UNDER_LOCK(add_reservation(address, size, alignment, wish));
}

static CUresult remove_reservation(CUdeviceptr address, size_t size)
{
    Range *range = ranges_find(&reservations, address, 1);
    REQUIRE(range && range->start == address && range->size == size && !ranges_find(&mappings, address, size));
    pthread_mutex_lock(&reservation_lock);
    ranges_remove(&reservations, range);
    pthread_mutex_unlock(&reservation_lock);
    munmap((void *)address, size);
    free(range);
    return CUDA_SUCCESS;
}

CUresult virtual_free(CUdeviceptr address, size_t size)
{
    Context *vendor;
    TRY(physical_begin(&vendor));
    return vendor ? VENDOR_CALL(vendor, cuMemAddressFree, address, size)
                  : UNDER_LOCK(remove_reservation(address, size));
}

/* ---- Mappings ---- */

static gpulink_device *device_of(const Mapping *mapping)
{
    bool lives = !handle_check(mapping->context, HANDLE_CONTEXT) && mapping->context->id == mapping->context_id;
    return lives ? mapping->context->device : NULL;
}

/* Undoes as much as was done. */
static void remove_mapping(Mapping *mapping)
{
    void *start = (void *)mapping->range.start;
    memory_remove_mapping(mapping->range.start);
    if (ranges_find(&mappings, mapping->range.start, 1) == &mapping->range)
        ranges_remove(&mappings, &mapping->range);
    if (mapping->memory) {
        if (device_of(mapping))
            gpulink_memory_free(device_of(mapping), start, NULL);
        if (mmap(start, mapping->range.size, PROT_NONE, CLOSED_FLAGS | MAP_FIXED, -1, 0) == MAP_FAILED)
            mprotect(start, mapping->range.size, PROT_NONE);
        physical_drop_reference(mapping->memory);
    }
    free(mapping);
}

/* An old size of 0 makes a second mapping of the same pages. */
static CUresult fill_mapping(Mapping *mapping, gpulink_memory_kind kind)
{
    void *start = (void *)mapping->range.start, *registered;
    size_t size = mapping->range.size;
    if (!ranges_add(&mappings, &mapping->range))
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (mapping->memory) {
        if (mremap(mapping->memory->home, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED)
            return CUDA_ERROR_OUT_OF_MEMORY;
        TRY(result_of(gpulink_memory_register(mapping->context->device, start, size, this_call->log, &registered)));
    }
    return memory_add_mapping(mapping->context, mapping->range, kind);
}

static CUresult add_mapping(Mapping model, gpulink_memory_kind kind)
{
    Range range = model.range;
    if (model.memory) {
        REQUIRE((range.start | range.size) % VIRTUAL_PAGE_BYTES == 0);
        REQUIRE(is_covered(&reservations, range.start, range.size, false) &&
                !ranges_find(&mappings, range.start, range.size));
        if (range.size != model.memory->size)
            return CUDA_ERROR_NOT_SUPPORTED;
    }
    Mapping *mapping = malloc(sizeof *mapping);
    if (!mapping)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *mapping = model;
    if (mapping->memory)
        mapping->memory->reference_count++;
    CUresult result = fill_mapping(mapping, kind);
    if (result)
        remove_mapping(mapping);
    return result;
}

CUresult virtual_map(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                     unsigned long long flags)
{
    Context *vendor;
    CUmemAllocationProp properties;
    Mapping model = {{address, size}};
    TRY(physical_begin(&vendor));
    TRY(physical_properties(&properties, handle));
    TRY(context_any(&model.context));
    model.context_id = model.context->id;
    REQUIRE(flags == 0);
    if (offset)
        return CUDA_ERROR_NOT_SUPPORTED;
    TRY(vendor ? VENDOR_CALL(vendor, cuMemMap, address, size, 0, handle, 0) : physical_find(handle, &model.memory));
    bool is_on_device = properties.location.type == CU_MEM_LOCATION_TYPE_DEVICE;
    CUresult result = UNDER_LOCK(add_mapping(model, is_on_device ? GPULINK_MEMORY_DEVICE : GPULINK_MEMORY_PINNED));
    if (result && vendor)
        (void)VENDOR_CALL(vendor, cuMemUnmap, address, size);
    return result;
}

static CUresult remove_mappings(Context *vendor, CUdeviceptr address, size_t size)
{
    REQUIRE(size && size <= UINTPTR_MAX - address);
    const Range *first = ranges_find(&mappings, address, 1), *last = ranges_find(&mappings, address + size - 1, 1);
    if (vendor)
        TRY(VENDOR_CALL(vendor, cuMemUnmap, address, size));
    else
        REQUIRE(is_covered(&reservations, address, size, false) && (!first || first->start == address) &&
                (!last || last->start + last->size == address + size));
    for (Range *range; (range = ranges_find(&mappings, address, size));)
        remove_mapping((Mapping *)range);
    return CUDA_SUCCESS;
}

CUresult virtual_unmap(CUdeviceptr address, size_t size)
{
    Context *vendor;
    TRY(physical_begin(&vendor));
    return UNDER_LOCK(remove_mappings(vendor, address, size));
}

/* ---- Access ---- */

static CUresult protect(Mapping *mapping, const CUmemAccessDesc *access)
{
    *(access->location.type == CU_MEM_LOCATION_TYPE_DEVICE ? &mapping->device_access : &mapping->host_access) =
        access->flags;
    CUmemAccess_flags widest = mapping->device_access | mapping->host_access;
    int protection = widest == CU_MEM_ACCESS_FLAGS_PROT_READWRITE ? PROT_READ | PROT_WRITE
                     : widest                                     ? PROT_READ
                                                                  : PROT_NONE;
    /* Work that is queued was checked against the access that it had then. */
    if (mapping->memory && widest != CU_MEM_ACCESS_FLAGS_PROT_READWRITE && device_of(mapping))
        gpulink_device_wait(device_of(mapping), NULL);
    if (mapping->memory && mprotect((void *)mapping->range.start, mapping->range.size, protection) != 0)
        return CUDA_ERROR_OUT_OF_MEMORY;
    memory_set_access(mapping->range.start, widest);
    return CUDA_SUCCESS;
}

static CUresult set_access(Context *vendor, CUdeviceptr address, size_t size, const CUmemAccessDesc *access)
{
    REQUIRE(access->location.type && access->location.type <= CU_MEM_LOCATION_TYPE_HOST_NUMA);
    REQUIRE(access->flags <= CU_MEM_ACCESS_FLAGS_PROT_READ || access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    TRY(access->location.type == CU_MEM_LOCATION_TYPE_DEVICE ? device_check(access->location.id) : CUDA_SUCCESS);
    REQUIRE(is_covered(&mappings, address, size, !vendor));
    if (vendor) {
        CUmemAccessDesc passed = {vendor_location(vendor, access->location), access->flags};
        TRY(VENDOR_CALL(vendor, cuMemSetAccess, address, size, &passed, 1));
    }
    for (uintptr_t next = address; next < address + size;) {
        Mapping *mapping = (Mapping *)ranges_find(&mappings, next, 1);
        TRY(protect(mapping, access));
        next = mapping->range.start + mapping->range.size;
    }
    return CUDA_SUCCESS;
}

CUresult virtual_set_access(CUdeviceptr address, size_t size, const CUmemAccessDesc *accesses, size_t count)
{
    Context *vendor;
    TRY(physical_begin(&vendor));
    REQUIRE(accesses && count);
    for (size_t i = 0; i < count; i++)
        TRY(UNDER_LOCK(set_access(vendor, address, size, &accesses[i])));
    return CUDA_SUCCESS;
}

static CUresult copy_mapping(uintptr_t address, bool retains, Mapping *copy)
{
    const Mapping *mapping = (const Mapping *)ranges_find(&mappings, address, 1);
    REQUIRE(mapping);
    *copy = *mapping;
    if (retains) {
        mapping->memory->handle_count++;
        mapping->memory->reference_count++;
    }
    return CUDA_SUCCESS;
}

CUresult virtual_access(unsigned long long *flags, const CUmemLocation *location, CUdeviceptr address)
{
    Mapping mapping;
    REQUIRE(flags && location);
    bool from_device = location->type == CU_MEM_LOCATION_TYPE_DEVICE;
    TRY(from_device ? device_check(location->id) : CUDA_SUCCESS);
    TRY(UNDER_LOCK(copy_mapping(address, false, &mapping)));
    *flags = from_device ? mapping.device_access : mapping.host_access;
    return CUDA_SUCCESS;
}

CUresult virtual_retain(CUmemGenericAllocationHandle *handle, void *address)
{
    Context *vendor;
    Mapping mapping;
    TRY(physical_begin(&vendor));
    if (vendor)
        return VENDOR_CALL(vendor, cuMemRetainAllocationHandle, handle, address);
    REQUIRE(handle);
    TRY(UNDER_LOCK(copy_mapping((uintptr_t)address, true, &mapping)));
    *handle = (uintptr_t)mapping.memory;
    return CUDA_SUCCESS;
}
