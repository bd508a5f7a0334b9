/* The NVIDIA device's streams and events, which are the driver's own. */
#include "device/cuda/nvidia.h"

enum { STREAM_NON_BLOCKING = 1, ATTRIBUTE_COOPERATIVE = 2, ATTRIBUTE_CLUSTER_DIMENSION = 4, MEMORY_UNIFIED = 4 };

#define EXTRA_BUFFER_POINTER ((void *)1)
#define EXTRA_BUFFER_SIZE ((void *)2)

static gpulink_status stream_create(BackendDevice *device, gpulink_log *log, BackendStream **stream)
{
    return NVIDIA_CALL(device, log, cuStreamCreate, (void **)stream, STREAM_NON_BLOCKING);
}

static void stream_free(BackendDevice *device, BackendStream *stream)
{
    NVIDIA_CALL(device, NULL, cuStreamDestroy_v2, stream);
}

static gpulink_status stream_wait(BackendDevice *device, BackendStream *stream, bool block, gpulink_log *log)
{
    return block ? NVIDIA_CALL(device, log, cuStreamSynchronize, stream)
                 : NVIDIA_CALL(device, log, cuStreamQuery, stream);
}

static gpulink_status device_wait(BackendDevice *device, gpulink_log *log)
{
    /* NVIDIA's driver shuts down before a program's last handlers run at exit. Nothing is then left to wait for. */
    enum { DEINITIALIZED = 4 };
    int result = nvidia_enter(device)->cuCtxSynchronize();
    return nvidia_leave(device, result == DEINITIALIZED ? 0 : result, "cuCtxSynchronize", log);
}

static gpulink_status launch(BackendDevice *device, BackendStream *stream, const BackendLaunch *given, gpulink_log *log)
{
    NvidiaAttribute attributes[2];
    NvidiaLaunch config = {.shared_bytes = given->shared_bytes, .stream = stream, .attributes = attributes};
    memcpy(config.grid, given->grid, sizeof config.grid);
    memcpy(config.block, given->block, sizeof config.block);
    if (given->cooperative)
        attributes[config.attribute_count++] = (NvidiaAttribute){ATTRIBUTE_COOPERATIVE, {.values = {1}}};
    if (given->has_cluster)
        attributes[config.attribute_count++] = (NvidiaAttribute){
            ATTRIBUTE_CLUSTER_DIMENSION, {.values = {given->cluster[0], given->cluster[1], given->cluster[2]}}};
    size_t size = given->info->parameter_bytes;
    void *extra[] = {EXTRA_BUFFER_POINTER, (void *)given->parameters, EXTRA_BUFFER_SIZE, &size, NULL};
    return NVIDIA_CALL(device, log, cuLaunchKernelEx, &config, given->kernel, NULL, size ? extra : NULL);
}

static gpulink_status copy(BackendDevice *device, BackendStream *stream, const BackendCopy *given, gpulink_log *log)
{
    if (box_is_one_row(given->box))
        return NVIDIA_CALL(device, log, cuMemcpyAsync, given->destination, given->source, given->box.width, stream);
    NvidiaCopy copy = {{.memory_type = MEMORY_UNIFIED, .device = given->source, .pitch = given->source_pitch},
                       {.memory_type = MEMORY_UNIFIED, .device = given->destination, .pitch = given->destination_pitch},
                       given->box};
    return NVIDIA_CALL(device, log, cuMemcpy3DAsync_v2, &copy, stream);
}

/* A row may be longer than any pitch. */
static gpulink_status fill_row(BackendDevice *device, BackendStream *stream, const BackendFill *fill, gpulink_log *log)
{
    size_t count = fill->box.width / fill->element_size;
    if (fill->element_size == 1)
        return NVIDIA_CALL(device, log, cuMemsetD8Async, fill->destination, (uint8_t)fill->value, count, stream);
    if (fill->element_size == 2)
        return NVIDIA_CALL(device, log, cuMemsetD16Async, fill->destination, (uint16_t)fill->value, count, stream);
    return NVIDIA_CALL(device, log, cuMemsetD32Async, fill->destination, fill->value, count, stream);
}

static gpulink_status fill_slice(BackendDevice *device, BackendStream *stream, const BackendFill *fill, size_t slice,
                                 gpulink_log *log)
{
    void *start = fill->destination + pitch_offset(fill->pitch, 0, slice);
    size_t pitch = fill->pitch.row_bytes, width = fill->box.width / fill->element_size, height = fill->box.height;
    if (fill->element_size == 1)
        return NVIDIA_CALL(device, log, cuMemsetD2D8Async, start, pitch, (uint8_t)fill->value, width, height, stream);
    if (fill->element_size == 2)
        return NVIDIA_CALL(device, log, cuMemsetD2D16Async, start, pitch, (uint16_t)fill->value, width, height, stream);
    return NVIDIA_CALL(device, log, cuMemsetD2D32Async, start, pitch, fill->value, width, height, stream);
}

static gpulink_status fill(BackendDevice *device, BackendStream *stream, const BackendFill *given, gpulink_log *log)
{
    if (box_is_one_row(given->box))
        return fill_row(device, stream, given, log);
    gpulink_status status = GPULINK_OK;
    for (size_t slice = 0; slice < given->box.depth && !status; slice++)
        status = fill_slice(device, stream, given, slice, log);
    return status;
}

static gpulink_status call(BackendDevice *device, BackendStream *stream, void (*function)(void *context), void *context,
                           gpulink_log *log)
{
    return NVIDIA_CALL(device, log, cuLaunchHostFunc, stream, function, context);
}

static gpulink_status event_create(BackendDevice *device, gpulink_log *log, BackendEvent **event)
{
    return NVIDIA_CALL(device, log, cuEventCreate, (void **)event, 0);
}

static void event_free(BackendDevice *device, BackendEvent *event)
{
    NVIDIA_CALL(device, NULL, cuEventDestroy_v2, event);
}

static gpulink_status event_record(BackendDevice *device, BackendEvent *event, BackendStream *stream, gpulink_log *log)
{
    return NVIDIA_CALL(device, log, cuEventRecord, event, stream);
}

static gpulink_status event_wait(BackendDevice *device, BackendEvent *event, bool block, gpulink_log *log)
{
    return block ? NVIDIA_CALL(device, log, cuEventSynchronize, event) : NVIDIA_CALL(device, log, cuEventQuery, event);
}

static gpulink_status event_precede(BackendDevice *device, BackendEvent *event, BackendStream *stream, gpulink_log *log)
{
    return NVIDIA_CALL(device, log, cuStreamWaitEvent, stream, event, 0);
}

static gpulink_status event_elapsed(BackendDevice *device, BackendEvent *start, BackendEvent *end, gpulink_log *log,
                                    double *milliseconds)
{
    float elapsed;
    gpulink_status status = NVIDIA_CALL(device, log, cuEventElapsedTime, &elapsed, start, end);
    if (!status)
        *milliseconds = elapsed;
    return status;
}

const BackendQueues nvidia_queues = {
    .stream_create = stream_create,
    .stream_free = stream_free,
    .stream_wait = stream_wait,
    .device_wait = device_wait,
    .launch = launch,
    .copy = copy,
    .fill = fill,
    .call = call,
    .event_create = event_create,
    .event_free = event_free,
    .event_record = event_record,
    .event_wait = event_wait,
    .event_precede = event_precede,
    .event_elapsed = event_elapsed,
};
