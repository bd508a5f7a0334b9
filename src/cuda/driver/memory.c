/* Allocating and freeing. */
#include "cuda/driver/memory.h"

#include "cuda/driver/graph.h"
#include "cuda/driver/module.h"

#include <stdlib.h>

enum { PITCH_ALIGNMENT = 512, MAX_RETIRED_BYTES = 256 << 20 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Ranges table;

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
    gpulink_memory_free(model->context->device, (void *)model->range.start, NULL);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

/* The caller holds the lock. */
static void withdraw(Allocation *allocation)
{
    ranges_remove(&table, &allocation->range);
    LIST_REMOVE(allocation, link);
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

CUresult memory_check(uintptr_t address, size_t size, bool may_be_host, Context **owner)
{
    Allocation allocation = {0};
    bool is_allocated = memory_find(address, &allocation);
    if (owner)
        *owner = allocation.context;
    if (!is_allocated) {
        if (may_be_host && address)
            return CUDA_SUCCESS;
        call_explain("%p is in no allocation", (void *)address);
        return CUDA_ERROR_INVALID_VALUE;
    }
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
    forget_all(&context->allocations);
}

/* ---- Allocating ---- */

CUresult memory_allocate(Context *context, gpulink_memory_kind kind, size_t size, unsigned flags, struct Pool *pool,
                         CUdeviceptr *address)
{
    void *memory;
    REQUIRE(address && size);
    gpulink_status status = gpulink_memory_allocate(context->device, kind, size, NULL, &memory);
    if (status) {
        memory_free_retired(context);
        TRY(result_in(context, gpulink_memory_allocate(context->device, kind, size, this_call->log, &memory)));
    }
    uintptr_t start = (uintptr_t)memory;
    TRY(enter_or_free(&(Allocation){
        {start, size}, .context = context, .kind = kind, .device_address = start, .flags = flags, .pool = pool}));
    *address = start;
    return CUDA_SUCCESS;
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
    return available ? result_in(context, gpulink_memory_available(context->device, this_call->log, available))
                     : CUDA_SUCCESS;
}

/* ---- Freeing ---- */

#define KIND(name) (1U << GPULINK_MEMORY_##name)

/* Takes the allocation that starts at an address out of the table, if it is of one of these kinds or a pool's. */
static Allocation *take(uintptr_t address, unsigned kinds)
{
    pthread_mutex_lock(&lock);
    Allocation *found = (Allocation *)ranges_find(&table, address, 1);
    bool suits = found && found->range.start == address && !found->is_variable && !found->host_address &&
                 (kinds & (found->pool ? KIND(DEVICE) : 1U << found->kind));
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
    gpulink_memory_free(context->device, (void *)allocation->range.start, NULL);
    free(allocation);
    return result_in(context, status);
}

static CUresult free_now(uintptr_t address, unsigned kinds)
{
    if (!address)
        return CUDA_SUCCESS;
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
    return allocation ? release(allocation) : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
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

/* Freeing waits for the device, so it is put off until the program waits anyway, or much has gathered. */
CUresult memory_free_later(CUdeviceptr address, CUstream stream)
{
    TRY(stream_find(stream, &stream));
    TRY(capture_refuse_allocation(stream));
    if (!address)
        return CUDA_SUCCESS;
    Allocation *allocation = take(address, KIND(DEVICE) | KIND(MANAGED));
    REQUIRE(allocation);
    Context *context = allocation->context;
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&context->retired, allocation, link);
    bool is_much = (context->retired_bytes += allocation->range.size) > MAX_RETIRED_BYTES;
    pthread_mutex_unlock(&lock);
    if (is_much)
        memory_free_retired(context);
    return CUDA_SUCCESS;
}
