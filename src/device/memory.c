/* A device's memory: keeps the table of allocations, and holds copies and fills against it. */
#include "device/state.h"

#include <stdlib.h>

typedef struct Allocation {
    Range range;
    gpulink_memory_kind kind;
    bool is_variable;
    struct Allocation *next_variable; /* of the same module */
} Allocation;

static void release(gpulink_device *device, Allocation *allocation)
{
    device->backend->release(device->handle, allocation->kind, (void *)allocation->range.start, allocation->range.size);
    free(allocation);
}

/* Registered memory is known by the host's address, which `*address` brings in. */
static gpulink_status acquire(gpulink_device *device, gpulink_memory_kind kind, size_t size, gpulink_log *log,
                              void **address)
{
    if (size == 0)
        return log_error(log, GPULINK_ERROR_USAGE, "the size of memory cannot be 0");
    Allocation *allocation = malloc(sizeof *allocation);
    if (!allocation)
        return log_out_of_memory(log);
    void *host_address = *address;
    gpulink_status status = device->backend->allocate(device->handle, kind, size, log, address);
    if (status) {
        free(allocation);
        return status;
    }
    *allocation = (Allocation){{(uintptr_t)(host_address ? host_address : *address), size}, kind};
    pthread_mutex_lock(&device->lock);
    bool added = ranges_add(&device->allocations, &allocation->range);
    pthread_mutex_unlock(&device->lock);
    if (added)
        return GPULINK_OK;
    release(device, allocation);
    return log_out_of_memory(log);
}

/* Copies an allocation that overlaps the range, if there is one. */
static bool find(gpulink_device *device, const void *address, size_t size, Range *range)
{
    pthread_mutex_lock(&device->lock);
    const Range *found = ranges_find(&device->allocations, (uintptr_t)address, size);
    if (found)
        *range = *found;
    pthread_mutex_unlock(&device->lock);
    return found;
}

bool memory_is_known(gpulink_device *device, const void *address)
{
    Range range;
    return find(device, address, 1, &range);
}

size_t memory_size_at(gpulink_device *device, const void *address, gpulink_memory_kind kind)
{
    pthread_mutex_lock(&device->lock);
    const Allocation *found = (const Allocation *)ranges_find(&device->allocations, (uintptr_t)address, 1);
    bool suits = found && found->range.start == (uintptr_t)address && found->kind == kind && !found->is_variable;
    size_t size = suits ? found->range.size : 0;
    pthread_mutex_unlock(&device->lock);
    return size;
}

gpulink_status gpulink_memory_allocate(gpulink_device *device, gpulink_memory_kind kind, size_t size, gpulink_log *log,
                                       void **address)
{
    REFUSE_NULL(device);
    REFUSE_NULL(address);
    *address = NULL;
    if ((unsigned)kind > GPULINK_MEMORY_MANAGED)
        return log_error(log, GPULINK_ERROR_USAGE, "memory of kind %d cannot be allocated", kind);
    void *allocated = NULL;
    gpulink_status status = acquire(device, kind, size, log, &allocated);
    if (!status)
        *address = allocated;
    return status;
}

gpulink_status gpulink_memory_register(gpulink_device *device, void *address, size_t size, gpulink_log *log,
                                       void **device_address)
{
    REFUSE_NULL(device);
    REFUSE_NULL(device_address);
    *device_address = NULL;
    Range range;
    if (!address || size > UINTPTR_MAX - (uintptr_t)address)
        return log_error(log, GPULINK_ERROR_USAGE, "%zu bytes at %p cannot be registered", size, address);
    if (find(device, address, size, &range))
        return log_error(log, GPULINK_ERROR_USAGE, "the memory at %p belongs to the device already", address);
    gpulink_status status = acquire(device, GPULINK_MEMORY_REGISTERED, size, log, &address);
    if (!status)
        *device_address = address;
    return status;
}

gpulink_status gpulink_memory_free(gpulink_device *device, void *address, gpulink_log *log)
{
    if (!address)
        return GPULINK_OK;
    REFUSE_NULL(device);
    gpulink_device_wait(device, NULL);
    pthread_mutex_lock(&device->lock);
    Range *range = ranges_find(&device->allocations, (uintptr_t)address, 1);
    bool is_start = range && range->start == (uintptr_t)address && !((Allocation *)range)->is_variable;
    if (is_start)
        ranges_remove(&device->allocations, range);
    pthread_mutex_unlock(&device->lock);
    if (!is_start)
        return log_error(log, GPULINK_ERROR_USAGE, "no allocation starts at %p", address);
    release(device, (Allocation *)range);
    return GPULINK_OK;
}

gpulink_status memory_add_variable(gpulink_module *module, gpulink_memory_kind kind, void *address, size_t size,
                                   gpulink_log *log)
{
    gpulink_device *device = module->device;
    gpulink_status status = GPULINK_OK;
    pthread_mutex_lock(&device->lock);
    if (size && !ranges_find(&device->allocations, (uintptr_t)address, size)) {
        Allocation *variable = malloc(sizeof *variable);
        if (variable)
            *variable = (Allocation){{(uintptr_t)address, size}, kind, true, module->variables};
        if (variable && ranges_add(&device->allocations, &variable->range)) {
            module->variables = variable;
        } else {
            free(variable);
            status = log_out_of_memory(log);
        }
    }
    pthread_mutex_unlock(&device->lock);
    return status;
}

void memory_remove_variables(gpulink_module *module)
{
    pthread_mutex_lock(&module->device->lock);
    for (Allocation *variable; (variable = module->variables); free(variable)) {
        module->variables = variable->next_variable;
        ranges_remove(&module->device->allocations, &variable->range);
    }
    pthread_mutex_unlock(&module->device->lock);
}

void memory_free_all(gpulink_device *device)
{
    for (Range *range; (range = ranges_any(&device->allocations));) {
        ranges_remove(&device->allocations, range);
        release(device, (Allocation *)range);
    }
}

gpulink_status gpulink_memory_available(gpulink_device *device, gpulink_log *log, size_t *bytes)
{
    REFUSE_NULL(device);
    REFUSE_NULL(bytes);
    return device->backend->available(device->handle, log, bytes);
}

gpulink_status gpulink_memory_query(gpulink_device *device, const void *address, gpulink_log *log,
                                    gpulink_memory_kind *kind)
{
    REFUSE_NULL(device);
    REFUSE_NULL(kind);
    pthread_mutex_lock(&device->lock);
    const Allocation *found = (const Allocation *)ranges_find(&device->allocations, (uintptr_t)address, 1);
    if (found)
        *kind = found->kind;
    pthread_mutex_unlock(&device->lock);
    return found ? GPULINK_OK : log_error(log, GPULINK_ERROR_NOT_FOUND, "the device has no memory at %p", address);
}

/* Memory that was registered in adjoining pieces is one to its owner. */
static bool runs_past(gpulink_device *device, Range range, uintptr_t address, size_t size)
{
    size_t more = memory_size_at(device, (const void *)range.start, GPULINK_MEMORY_REGISTERED);
    for (; more && !range_holds(&range, address, size); range.size += more)
        more = memory_size_at(device, (const void *)(range.start + range.size), GPULINK_MEMORY_REGISTERED);
    return !range_holds(&range, address, size);
}

static gpulink_status check_range(gpulink_device *device, const void *address, size_t size, gpulink_log *log)
{
    Range range;
    if (!address)
        return log_error(log, GPULINK_ERROR_USAGE, "a copy or a fill was given a null address");
    if (find(device, address, 1, &range) && !range_holds(&range, (uintptr_t)address, size) &&
        runs_past(device, range, (uintptr_t)address, size))
        return log_error(log, GPULINK_ERROR_USAGE, "%zu bytes at offset %zu run past an allocation of %zu", size,
                         (size_t)((uintptr_t)address - range.start), range.size);
    return GPULINK_OK;
}

bool box_measure(gpulink_box box, gpulink_pitch *pitch, size_t *extent)
{
    if (box.depth == 1)
        pitch->slice_rows = box.height;
    if (box_is_one_row(box))
        pitch->row_bytes = box.width;
    return pitch->row_bytes >= box.width && pitch->slice_rows >= box.height &&
           !__builtin_mul_overflow(box.depth - 1, pitch->slice_rows, extent) &&
           !__builtin_add_overflow(*extent, box.height - 1, extent) &&
           !__builtin_mul_overflow(*extent, pitch->row_bytes, extent) &&
           !__builtin_add_overflow(*extent, box.width, extent);
}

static gpulink_status check_box(gpulink_device *device, const void *address, gpulink_pitch *pitch, gpulink_box box,
                                gpulink_log *log)
{
    size_t extent;
    if (!box_measure(box, pitch, &extent))
        return log_error(log, GPULINK_ERROR_USAGE,
                         "a box of %zu bytes by %zu by %zu does not fit rows of %zu bytes in slices of %zu rows",
                         box.width, box.height, box.depth, pitch->row_bytes, pitch->slice_rows);
    return check_range(device, address, extent, log);
}

/* Joins the slices, and then the rows, where they adjoin on both sides. */
static void join_rows(gpulink_box *box, gpulink_pitch *a, gpulink_pitch *b)
{
    if (a->slice_rows != box->height || b->slice_rows != box->height)
        return;
    *box = (gpulink_box){box->width, box->height * box->depth, 1};
    if (a->row_bytes == box->width && b->row_bytes == box->width) {
        *box = (gpulink_box){box->width * box->height, 1, 1};
        a->row_bytes = b->row_bytes = box->width;
    }
    a->slice_rows = b->slice_rows = box->height;
}

gpulink_status gpulink_memory_copy_box(gpulink_device *device, gpulink_stream *stream, void *destination,
                                       gpulink_pitch destination_pitch, const void *source, gpulink_pitch source_pitch,
                                       gpulink_box box, gpulink_log *log)
{
    REFUSE_NULL(device);
    BackendStream *handle;
    gpulink_status status = stream_resolve(device, stream, log, &handle);
    if (status || box_is_empty(box) || (status = check_box(device, destination, &destination_pitch, box, log)) ||
        (status = check_box(device, source, &source_pitch, box, log)))
        return status;
    join_rows(&box, &destination_pitch, &source_pitch);
    BackendCopy copy = {destination,
                        source,
                        destination_pitch,
                        source_pitch,
                        box,
                        !memory_is_known(device, destination),
                        order_launch(device, stream)};
    if (device->check && copy.may_wait)
        order_after(device, &device->host_view, stream_view(device, stream));
    return device_outcome(device, device->queues->copy(device->queue_owner, handle, &copy, log), log);
}

gpulink_status gpulink_memory_copy(gpulink_device *device, gpulink_stream *stream, void *destination,
                                   const void *source, size_t size, gpulink_log *log)
{
    REFUSE_NULL(device);
    gpulink_pitch none = {0};
    return gpulink_memory_copy_box(device, stream, destination, none, source, none, (gpulink_box){size, 1, 1}, log);
}

gpulink_status gpulink_memory_fill_box(gpulink_device *device, gpulink_stream *stream, void *destination,
                                       gpulink_pitch pitch, uint32_t value, size_t element_size, gpulink_box box,
                                       gpulink_log *log)
{
    REFUSE_NULL(device);
    if (element_size != 1 && element_size != 2 && element_size != 4)
        return log_error(log, GPULINK_ERROR_USAGE, "a fill's elements have 1, 2 or 4 bytes, not %zu", element_size);
    if (((uintptr_t)destination | box.width | (box_is_one_row(box) ? 0 : pitch.row_bytes)) % element_size)
        return log_error(log, GPULINK_ERROR_USAGE, "elements of %zu bytes cannot fill rows of %zu bytes at %p",
                         element_size, box.width, destination);
    BackendStream *handle;
    gpulink_status status = stream_resolve(device, stream, log, &handle);
    if (status || box_is_empty(box) || (status = check_box(device, destination, &pitch, box, log)))
        return status;
    join_rows(&box, &pitch, &pitch);
    BackendFill fill = {destination, pitch, box, value, (uint32_t)element_size, order_launch(device, stream)};
    return device_queued(device, device->queues->fill(device->queue_owner, handle, &fill, log), log);
}

gpulink_status gpulink_memory_fill(gpulink_device *device, gpulink_stream *stream, void *destination, uint32_t value,
                                   size_t element_size, size_t count, gpulink_log *log)
{
    REFUSE_NULL(device);
    gpulink_box box = {0, 1, 1};
    if (__builtin_mul_overflow(count, element_size, &box.width))
        return log_error(log, GPULINK_ERROR_USAGE, "%zu elements of %zu bytes cannot be at %p", count, element_size,
                         destination);
    return gpulink_memory_fill_box(device, stream, destination, (gpulink_pitch){0}, value, element_size, box, log);
}
