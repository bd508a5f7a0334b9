/* Allocating and freeing. */
#include "cuda/driver/memory.h"

#include "cuda/driver/graph.h"
#include "cuda/driver/module.h"

#include <gpulink/check.h>
#include <stdlib.h>

enum { PITCH_ALIGNMENT = 512, MAX_RETIRED_BYTES = 256 << 20 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Ranges table;
static Allocations mappings;      /* which belong to no context */
static atomic_bool has_read_only; /* there is or was such a mapping */

static void give_back_to_device(const Allocation *allocation)
{
    (allocation->is_imported ? gpulink_memory_close : gpulink_memory_free)(allocation->context->device,
                                                                           (void *)allocation->range.start, NULL);
}

static bool enter(const Allocation *model, Allocations *list)
{
    Allocation *allocation = malloc(sizeof *allocation);
    if (!allocation)
        return false;
    *allocation = *model;
    allocation->id = unique_id();
    pthread_mutex_lock(&lock);
    bool added = ranges_add(&table, &allocation->range);
    if (added)
        LIST_INSERT_HEAD(list, allocation, link);
    pthread_mutex_unlock(&lock);
    if (!added)
        free(allocation);
    return added;
}

static CUresult enter_or_free(const Allocation *model)
{
    if (enter(model, &model->context->allocations))
        return CUDA_SUCCESS;
    give_back_to_device(model);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

/* The caller holds the lock. */
static void withdraw(Allocation *allocation)
{
    ranges_remove(&table, &allocation->range);
    LIST_REMOVE(allocation, link);
    free(allocation->hints);
    if (allocation->pool)
        pool_give_back(allocation->pool, allocation->range.size);
}

static void forget_all(Allocations *list)
{
    pthread_mutex_lock(&lock);
    for (Allocation *allocation; (allocation = LIST_FIRST(list)); free(allocation))
        withdraw(allocation);
    pthread_mutex_unlock(&lock);
}

bool memory_find(uintptr_t address, Allocation *allocation)
{
    pthread_mutex_lock(&lock);
    const Allocation *found = (const Allocation *)ranges_find(&table, address, 1);
    if (found)
        *allocation = *found;
    pthread_mutex_unlock(&lock);
    return found;
}

static CUresult check_mappings(uintptr_t address, size_t size, CUmemAccess_flags needed)
{
    Allocation mapping;
    REQUIRE(size <= UINTPTR_MAX - address);
    for (uintptr_t next = address; next < address + size; next = mapping.range.start + mapping.range.size) {
        if (!memory_find(next, &mapping) || !mapping.is_mapping || mapping.access < needed) {
            call_explain("%p is not mapped, or cuMemSetAccess has not allowed this access to it", (void *)next);
            return CUDA_ERROR_INVALID_VALUE;
        }
    }
    return CUDA_SUCCESS;
}

CUresult memory_check_writable(uintptr_t address, size_t size)
{
    Allocation allocation;
    bool is_mapping = has_read_only && memory_find(address, &allocation) && allocation.is_mapping;
    return is_mapping ? check_mappings(address, size, CU_MEM_ACCESS_FLAGS_PROT_READWRITE) : CUDA_SUCCESS;
}

CUresult memory_check(uintptr_t address, size_t size, bool may_be_host, Context **owner)
{
    Allocation allocation = {0};
    bool is_allocated = memory_find(address, &allocation);
    if (owner)
        *owner = allocation.context;
    if (!is_allocated) {
        if (may_be_host && address && !virtual_is_reserved(address))
            return CUDA_SUCCESS;
        call_explain("%p is in no allocation", (void *)address);
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (allocation.is_mapping)
        return check_mappings(address, size, CU_MEM_ACCESS_FLAGS_PROT_READ);
    if (range_holds(&allocation.range, address, size))
        return CUDA_SUCCESS;
    call_explain("%zu bytes at offset %zu run past an allocation of %zu", size,
                 (size_t)(address - allocation.range.start), allocation.range.size);
    return CUDA_ERROR_INVALID_VALUE;
}

void memory_set_sync_operations(uintptr_t address, bool value)
{
    pthread_mutex_lock(&lock);
    Allocation *found = (Allocation *)ranges_find(&table, address, 1);
    if (found)
        found->sync_operations = value;
    pthread_mutex_unlock(&lock);
}

PageHints *memory_page_hints(uintptr_t address)
{
    pthread_mutex_lock(&lock);
    Allocation *found = (Allocation *)ranges_find(&table, address, 1);
    if (found && !found->hints)
        found->hints = calloc(found->range.size / HINTED_PAGE_BYTES + 2, sizeof *found->hints);
    PageHints *hints = found && found->hints
                           ? found->hints + (address / HINTED_PAGE_BYTES - found->range.start / HINTED_PAGE_BYTES)
                           : NULL;
    pthread_mutex_unlock(&lock);
    return hints;
}

CUresult memory_add_mapping(Context *context, Range range, gpulink_memory_kind kind)
{
    Allocation mapping = {range, .context = context, .kind = kind, .device_address = range.start, .is_mapping = true};
    return enter(&mapping, &mappings) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

void memory_set_access(uintptr_t address, CUmemAccess_flags access)
{
    pthread_mutex_lock(&lock);
    ((Allocation *)ranges_find(&table, address, 1))->access = access;
    if (access == CU_MEM_ACCESS_FLAGS_PROT_READ)
        has_read_only = true;
    pthread_mutex_unlock(&lock);
}

void memory_remove_mapping(uintptr_t address)
{
    pthread_mutex_lock(&lock);
    Allocation *found = (Allocation *)ranges_find(&table, address, 1);
    if (found && found->is_mapping) {
        withdraw(found);
        free(found);
    }
    pthread_mutex_unlock(&lock);
}

CUresult memory_add_import(Context *context, Range range)
{
    return enter_or_free(&(Allocation){range, .context = context, .device_address = range.start, .is_imported = true});
}

CUresult memory_add_variable_of(Module *module, void *address, size_t size)
{
    uintptr_t start = (uintptr_t)address;
    Allocation variable = {{start, size}, .context = module->context, .is_variable = true, .device_address = start};
    gpulink_memory_query(module->context->device, address, NULL, &variable.kind);
    bool is_known = size == 0 || enter(&variable, &module->variables) || memory_find(start, &variable);
    return is_known ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

void memory_forget_variables(Module *module)
{
    forget_all(&module->variables);
}

void memory_end_context(Context *context)
{
    memory_free_retired(context);
    Allocation *allocation;
    LIST_FOREACH (allocation, &context->allocations, link) {
        if (allocation->is_imported)
            give_back_to_device(allocation);
    }
    forget_all(&context->allocations);
}

/* ---- Allocating ---- */

CUresult memory_available(Context *context, size_t *bytes)
{
    TRY(result_in(context, gpulink_memory_available(context->device, this_call->log, bytes)));
    *bytes -= MIN(*bytes, physical_bytes());
    return CUDA_SUCCESS;
}

void memory_make_room(Context *context, size_t size)
{
    size_t available;
    pthread_mutex_lock(&lock);
    size_t retired = context->retired_bytes;
    pthread_mutex_unlock(&lock);
    if (retired > MAX_RETIRED_BYTES || (retired && size && !memory_available(context, &available) && available < size))
        memory_free_retired(context);
}

CUresult memory_allocate_like(const Allocation *model, CUdeviceptr *address)
{
    Allocation allocation = *model;
    void *memory;
    TRY(result_in(model->context, gpulink_memory_allocate(model->context->device, model->kind, model->range.size,
                                                          this_call->log, &memory)));
    allocation.range.start = allocation.device_address = (uintptr_t)memory;
    TRY(enter_or_free(&allocation));
    *address = (uintptr_t)memory;
    return CUDA_SUCCESS;
}

CUresult memory_allocate(Context *context, gpulink_memory_kind kind, size_t size, unsigned flags, struct Pool *pool,
                         CUdeviceptr *address)
{
    Allocation model = {{0, size}, .context = context, .kind = kind, .flags = flags, .pool = pool};
    REQUIRE(address && size);
    if (!pool)
        TRY(capture_refuse_unordered());
    if (!memory_allocate_like(&model, address))
        return CUDA_SUCCESS;
    gpulink_log_clear(this_call->log);
    memory_free_retired(context);
    return memory_allocate_like(&model, address);
}

CUresult memory_allocate_device(CUdeviceptr *address, size_t size)
{
    return memory_allocate(this_call->context, GPULINK_MEMORY_DEVICE, size, 0, NULL, address);
}

CUresult memory_allocate_pitched(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                                 unsigned element_size)
{
    size_t size, padded = align_up(width, PITCH_ALIGNMENT);
    REQUIRE(pitch && (element_size == 4 || element_size == 8 || element_size == 16));
    if (padded < width || __builtin_mul_overflow(padded, height, &size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    TRY(memory_allocate_device(address, size));
    *pitch = padded;
    return CUDA_SUCCESS;
}

CUresult memory_allocate_managed(CUdeviceptr *address, size_t size, unsigned flags)
{
    REQUIRE(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST);
    return memory_allocate(this_call->context, GPULINK_MEMORY_MANAGED, size, 0, NULL, address);
}

CUresult memory_allocate_pinned(void **address, size_t size, unsigned flags)
{
    CUdeviceptr start = 0;
    REQUIRE(address && flags <= (CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED));
    if (size)
        TRY(memory_allocate(this_call->context, GPULINK_MEMORY_PINNED, size, flags, NULL, &start));
    *address = (void *)start;
    return CUDA_SUCCESS;
}

CUresult memory_allocate_pinned_plain(void **address, size_t size)
{
    return memory_allocate_pinned(address, size, 0);
}

CUresult memory_register(void *address, size_t size, unsigned flags)
{
    Context *context = this_call->context;
    REQUIRE(address && size && flags < 2 * CU_MEMHOSTREGISTER_READ_ONLY);
    pthread_mutex_lock(&lock);
    const Allocation *other = (const Allocation *)ranges_find(&table, (uintptr_t)address, size);
    CUresult result = !other                                     ? CUDA_SUCCESS
                      : other->kind == GPULINK_MEMORY_REGISTERED ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
                                                                 : CUDA_ERROR_INVALID_VALUE;
    pthread_mutex_unlock(&lock);
    TRY(result);
    void *on_device;
    TRY(result_in(context, gpulink_memory_register(context->device, address, size, this_call->log, &on_device)));
    Allocation model = {{(uintptr_t)address, size},
                        .context = context,
                        .kind = GPULINK_MEMORY_REGISTERED,
                        .device_address = (uintptr_t)on_device,
                        .flags = flags & (CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP)};
    TRY(enter_or_free(&model));
    model.host_address = model.range.start;
    model.range.start = model.device_address;
    if (on_device == address || enter(&model, &context->allocations))
        return CUDA_SUCCESS;
    memory_unregister(address);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult memory_info(size_t *available, size_t *total)
{
    Context *context = this_call->context;
    if (total)
        *total = device_facts.info.memory_bytes;
    return available ? memory_available(context, available) : CUDA_SUCCESS;
}

/* ---- Freeing ---- */

#define KIND(name) (1U << GPULINK_MEMORY_##name)

/* Takes the allocation that starts at an address out of the table, if it is of one of these kinds or a pool's. */
static Allocation *take(uintptr_t address, unsigned kinds)
{
    pthread_mutex_lock(&lock);
    Allocation *found = (Allocation *)ranges_find(&table, address, 1);
    bool suits = found && found->range.start == address && !found->is_variable && !found->is_mapping &&
                 !found->host_address && (kinds & (found->pool ? KIND(DEVICE) : 1U << found->kind));
    if (suits)
        withdraw(found);
    Allocation *twin =
        suits && found->device_address != address ? (Allocation *)ranges_find(&table, found->device_address, 1) : NULL;
    if (twin && twin->host_address == address) {
        withdraw(twin);
        free(twin);
    }
    pthread_mutex_unlock(&lock);
    return suits ? found : NULL;
}

static CUresult release(Allocation *allocation)
{
    Context *context = allocation->context;
    gpulink_status status = gpulink_device_wait(context->device, context->fault ? NULL : this_call->log);
    give_back_to_device(allocation);
    free(allocation);
    return result_in(context, status);
}

/* The graph's memory that starts there, or NULL. It stays where it is, for the graph's next launch. */
static GraphMemory *graph_memory_at(uintptr_t address)
{
    Allocation allocation;
    return memory_find(address, &allocation) && allocation.range.start == address ? allocation.graph_memory : NULL;
}

static CUresult free_now(uintptr_t address, unsigned kinds)
{
    if (!address)
        return CUDA_SUCCESS;
    TRY(capture_refuse_unordered());
    GraphMemory *block = kinds & KIND(DEVICE) ? graph_memory_at(address) : NULL;
    if (block)
        return graph_memory_set_live(block, false);
    Allocation *allocation = take(address, kinds);
    REQUIRE(allocation);
    return release(allocation);
}

CUresult memory_free_device(CUdeviceptr address)
{
    return free_now(address, KIND(DEVICE) | KIND(MANAGED));
}

CUresult memory_free_pinned(void *address)
{
    return free_now((uintptr_t)address, KIND(PINNED));
}

CUresult memory_unregister(void *address)
{
    REQUIRE(address);
    Allocation *allocation = take((uintptr_t)address, KIND(REGISTERED));
    if (allocation)
        return release(allocation);
    Allocation around;
    REQUIRE(!memory_find((uintptr_t)address, &around) || around.kind != GPULINK_MEMORY_REGISTERED);
    return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}

void memory_free_retired(Context *context)
{
    for (;;) {
        pthread_mutex_lock(&lock);
        Allocation *allocation = LIST_FIRST(&context->retired);
        if (allocation) {
            LIST_REMOVE(allocation, link);
            context->retired_bytes -= allocation->range.size;
        }
        pthread_mutex_unlock(&lock);
        if (!allocation)
            return;
        release(allocation);
    }
}

bool memory_retire(uintptr_t address)
{
    Allocation *allocation = take(address, KIND(DEVICE) | KIND(MANAGED));
    if (!allocation)
        return false;
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&allocation->context->retired, allocation, link);
    allocation->context->retired_bytes += allocation->range.size;
    pthread_mutex_unlock(&lock);
    return true;
}

/* Freeing waits for the device, so it is put off until the program waits anyway, or much has gathered. */
CUresult memory_free_later(CUdeviceptr address, CUstream stream)
{
    TRY(stream_find(stream, &stream));
    if (!address)
        return CUDA_SUCCESS;
    if (stream->capture)
        return capture_free(stream, address);
    GraphMemory *block = graph_memory_at(address);
    if (block)
        return graph_memory_set_live(block, false);
    REQUIRE(memory_retire(address));
    if (device_is_checked() && !stream_before_work(stream))
        gpulink_check_note_free(stream->context->device, stream->queue, (const void *)address);
    memory_make_room(stream->context, 0);
    return CUDA_SUCCESS;
}
