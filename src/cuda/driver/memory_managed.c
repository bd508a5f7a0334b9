/* Hints for managed memory. They are kept for each page so that programs can ask for them, and on NVIDIA's GPUs they
 * are passed on. Elsewhere they change nothing. */
#include "cuda/driver/memory.h"
#include "cuda/driver/vendor.h"

enum { ACCESSED_BY_DEVICE = 1, ACCESSED_BY_HOST = 2 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* of every page's hints */

static CUresult check_managed(CUdeviceptr address, size_t size)
{
    Allocation allocation;
    REQUIRE(memory_find(address, &allocation) && allocation.kind == GPULINK_MEMORY_MANAGED);
    return memory_check(address, size, false, NULL);
}

/* The hints of the pages that a range touches. */
typedef struct HintRange {
    PageHints *first, *end;
} HintRange;

static CUresult find_hints(CUdeviceptr address, size_t size, HintRange *range)
{
    REQUIRE(size);
    TRY(check_managed(address, size));
    if (!(range->first = memory_page_hints(address)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    range->end = range->first + howmany(address % HINTED_PAGE_BYTES + size, HINTED_PAGE_BYTES);
    return CUDA_SUCCESS;
}

static CUresult check_location(CUmemLocation location)
{
    REQUIRE(location.type && location.type <= CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT);
    return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? device_check(location.id) : CUDA_SUCCESS;
}

static CUmemLocation location_of(CUdevice device)
{
    return (CUmemLocation){device == CU_DEVICE_CPU ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_DEVICE, device};
}

static uint8_t place_of(CUmemLocation location)
{
    return (uint8_t)MIN(location.type, CU_MEM_LOCATION_TYPE_HOST_NUMA);
}

static void apply_advice(PageHints *page, CUmem_advise advice, CUmemLocation location)
{
    uint8_t user = location.type == CU_MEM_LOCATION_TYPE_DEVICE ? ACCESSED_BY_DEVICE : ACCESSED_BY_HOST;
    bool sets = advice % 2;
    if (advice <= CU_MEM_ADVISE_UNSET_READ_MOSTLY)
        page->is_read_mostly = sets;
    else if (advice <= CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION)
        page->preferred_place = sets ? place_of(location) : CU_MEM_LOCATION_TYPE_NONE;
    else
        page->users = sets ? page->users | user : page->users & ~user;
}

CUresult managed_advise(CUdeviceptr address, size_t size, CUmem_advise advice, CUmemLocation location)
{
    HintRange range;
    Allocation allocation;
    REQUIRE(advice >= CU_MEM_ADVISE_SET_READ_MOSTLY && advice <= CU_MEM_ADVISE_UNSET_ACCESSED_BY);
    if (advice > CU_MEM_ADVISE_UNSET_READ_MOSTLY && advice != CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION)
        TRY(check_location(location));
    TRY(find_hints(address, size, &range));
    pthread_mutex_lock(&lock);
    for (PageHints *page = range.first; page < range.end; page++)
        apply_advice(page, advice, location);
    pthread_mutex_unlock(&lock);
    /* A hint that NVIDIA's driver cannot take is no failure. */
    if (device_facts.is_nvidia && memory_find(address, &allocation))
        (void)VENDOR_CALL(allocation.context, cuMemAdvise_v2, address, size, advice,
                          vendor_location(allocation.context, location));
    return CUDA_SUCCESS;
}

CUresult managed_advise_v1(CUdeviceptr address, size_t size, CUmem_advise advice, CUdevice device)
{
    return managed_advise(address, size, advice, location_of(device));
}

CUresult managed_prefetch(CUdeviceptr address, size_t size, CUmemLocation location, unsigned flags, CUstream stream)
{
    HintRange range;
    REQUIRE(flags == 0);
    TRY(stream_find(stream, &stream));
    TRY(check_location(location));
    TRY(find_hints(address, size, &range));
    pthread_mutex_lock(&lock);
    for (PageHints *page = range.first; page < range.end; page++)
        page->last_place = place_of(location);
    pthread_mutex_unlock(&lock);
    if (!device_facts.is_nvidia || stream->capture)
        return CUDA_SUCCESS;
    TRY(stream_before_work(stream));
    (void)VENDOR_CALL(stream->context, cuMemPrefetchAsync_v2, address, size, vendor_location(stream->context, location),
                      0, vendor_stream(stream));
    return stream_after_work(stream, GPULINK_OK);
}

CUresult managed_prefetch_v1(CUdeviceptr address, size_t size, CUdevice device, CUstream stream)
{
    return managed_prefetch(address, size, location_of(device), 0, stream);
}

/* Memory that was discarded may hold anything, and so what it held before. */
CUresult managed_discard_batch(CUdeviceptr *addresses, size_t *sizes, size_t count, unsigned long long flags,
                               CUstream stream)
{
    REQUIRE(addresses && sizes && count && flags == 0);
    TRY(stream_find(stream, &stream));
    for (size_t i = 0; i < count; i++)
        TRY(check_managed(addresses[i], sizes[i]));
    return CUDA_SUCCESS;
}

/* Each location holds from the range that `firsts` names on. */
CUresult managed_prefetch_batch(CUdeviceptr *addresses, size_t *sizes, size_t count, CUmemLocation *locations,
                                size_t *firsts, size_t location_count, unsigned long long flags, CUstream stream)
{
    TRY(managed_discard_batch(addresses, sizes, count, flags, stream));
    REQUIRE(locations && firsts && location_count && firsts[0] == 0);
    for (size_t i = 0, location = 0; i < count; i++) {
        location += location + 1 < location_count && firsts[location + 1] == i;
        TRY(managed_prefetch(addresses[i], sizes[i], locations[location], 0, stream));
    }
    return CUDA_SUCCESS;
}

CUresult managed_attach(CUstream stream, CUdeviceptr address, size_t size, unsigned flags)
{
    REQUIRE(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST || flags == CU_MEM_ATTACH_SINGLE);
    TRY(stream_find(stream, &stream));
    return check_managed(address, size);
}

/* ---- Queries ---- */

/* What holds for every page. */
static PageHints common_hints(HintRange range)
{
    pthread_mutex_lock(&lock);
    PageHints common = *range.first;
    for (const PageHints *page = range.first; page < range.end; page++) {
        common.is_read_mostly &= page->is_read_mostly;
        common.users &= page->users;
        if (page->preferred_place != common.preferred_place)
            common.preferred_place = CU_MEM_LOCATION_TYPE_NONE;
        if (page->last_place != common.last_place)
            common.last_place = CU_MEM_LOCATION_TYPE_NONE;
    }
    pthread_mutex_unlock(&lock);
    return common;
}

static int device_at(uint8_t place)
{
    return place == CU_MEM_LOCATION_TYPE_NONE     ? CU_DEVICE_INVALID
           : place == CU_MEM_LOCATION_TYPE_DEVICE ? 0
                                                  : CU_DEVICE_CPU;
}

static int id_at(uint8_t place)
{
    return place == CU_MEM_LOCATION_TYPE_HOST_NUMA ? 0 : device_at(place);
}

static void list_users(uint8_t users, int *devices, size_t count)
{
    for (size_t i = 0; i < count; i++, users &= users - 1)
        devices[i] = users & ACCESSED_BY_DEVICE ? 0 : users ? CU_DEVICE_CPU : CU_DEVICE_INVALID;
}

CUresult managed_attribute(void *data, size_t data_size, CUmem_range_attribute attribute, CUdeviceptr address,
                           size_t size)
{
    HintRange range;
    int *value = data;
    REQUIRE(data && data_size && data_size % sizeof *value == 0);
    REQUIRE(data_size == sizeof *value || attribute == CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY);
    TRY(find_hints(address, size, &range));
    /* As NVIDIA's driver does, a query counts its size from the start of the first page. */
    range.end = range.first + howmany(size, HINTED_PAGE_BYTES);
    PageHints hints = common_hints(range);
    switch (attribute) {
    case CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY: *value = hints.is_read_mostly; break;
    case CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY: list_users(hints.users, value, data_size / sizeof *value); break;
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION: *value = device_at(hints.preferred_place); break;
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE: *value = hints.preferred_place; break;
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_ID: *value = id_at(hints.preferred_place); break;
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION: *value = device_at(hints.last_place); break;
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE: *value = hints.last_place; break;
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID: *value = id_at(hints.last_place); break;
    default: return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

CUresult managed_attributes(void **data, size_t *data_sizes, CUmem_range_attribute *attributes, size_t count,
                            CUdeviceptr address, size_t size)
{
    REQUIRE(data && data_sizes && attributes && count);
    for (size_t i = 0; i < count; i++)
        TRY(managed_attribute(data[i], data_sizes[i], attributes[i], address, size));
    return CUDA_SUCCESS;
}
