/* Streams, events and the work that is queued on them, through HIP. */
#include "device/hip/hip_device.h"

#include "base/log.h"

#include <inttypes.h>
#include <stdlib.h>

static gpulink_status stream_create(BackendDevice *device, gpulink_log *log, BackendStream **stream)
{
    return HIP_CALL(device, log, hipStreamCreateWithFlags, (HipStream *)stream, HIP_STREAM_INDEPENDENT);
}

/* hipStreamDestroy would wait for a stream's work. */
typedef struct FreedStream {
    HipStream stream;
    struct FreedStream *next;
} FreedStream;

void hip_destroy_freed_streams(BackendDevice *device, bool even_if_busy)
{
    pthread_mutex_lock(&device->lock);
    for (FreedStream **link = &device->freed_streams, *freed; (freed = *link);) {
        if (!even_if_busy && HIP_TRY(device, hipStreamQuery, freed->stream) == HIP_NOT_READY) {
            link = &freed->next;
            continue;
        }
        *link = freed->next;
        HIP_TRY(device, hipStreamDestroy, freed->stream);
        free(freed);
    }
    pthread_mutex_unlock(&device->lock);
}

static void stream_free(BackendDevice *device, BackendStream *stream)
{
    FreedStream *freed = malloc(sizeof *freed);
    if (!freed) {
        HIP_TRY(device, hipStreamDestroy, (HipStream)stream);
        return;
    }
    pthread_mutex_lock(&device->lock);
    *freed = (FreedStream){(HipStream)stream, device->freed_streams};
    device->freed_streams = freed;
    pthread_mutex_unlock(&device->lock);
    hip_destroy_freed_streams(device, false);
}

static gpulink_status stream_wait(BackendDevice *device, BackendStream *stream, bool block, gpulink_log *log)
{
    gpulink_status status = block ? HIP_CALL(device, log, hipStreamSynchronize, (HipStream)stream)
                                  : HIP_CALL(device, log, hipStreamQuery, (HipStream)stream);
    return hip_runtime_collect(device, block ? HIP_WAITED : HIP_QUERIED, status, log);
}

static gpulink_status device_wait(BackendDevice *device, gpulink_log *log)
{
    return hip_runtime_collect(device, HIP_WAITED_FOR_ALL, HIP_CALL(device, log, hipDeviceSynchronize), log);
}

/* From a launch itself, this error means that HIP refused it. No kernel has failed, so the device lives on. */
static gpulink_status launch_status(BackendDevice *device, HipError error, const char *call, gpulink_log *log)
{
    return hip_status(device, error == HIP_LAUNCH_FAILURE ? HIP_OUT_OF_RESOURCES : error, call, log);
}

/* This call takes only a pointer to each argument. */
static gpulink_status launch_cooperative(BackendDevice *device, HipStream stream, const BackendLaunch *launch,
                                         gpulink_log *log)
{
    void **arguments = calloc(launch->info->parameter_count + 1, sizeof *arguments);
    if (!arguments)
        return log_out_of_memory(log);
    for (uint32_t i = 0; i < launch->info->parameter_count; i++)
        arguments[i] = (uint8_t *)launch->parameters + launch->info->parameters[i].offset;
    const uint32_t *grid = launch->grid, *block = launch->block;
    HipError error = HIP_TRY(device, hipModuleLaunchCooperativeKernel, (HipFunction)launch->kernel, grid[0], grid[1],
                             grid[2], block[0], block[1], block[2], launch->shared_bytes, stream, arguments);
    free(arguments);
    return launch_status(device, error, "hipModuleLaunchCooperativeKernel", log);
}

static gpulink_status launch_plain(BackendDevice *device, HipStream stream, const BackendLaunch *launch,
                                   gpulink_log *log)
{
    const uint32_t *grid = launch->grid, *block = launch->block;
    size_t size = launch->info->parameter_bytes;
    void *extra[] = {(void *)HIP_EXTRA_BUFFER, (void *)launch->parameters, (void *)HIP_EXTRA_SIZE, &size,
                     (void *)HIP_EXTRA_END};
    HipError error = HIP_TRY(device, hipModuleLaunchKernel, (HipFunction)launch->kernel, grid[0], grid[1], grid[2],
                             block[0], block[1], block[2], launch->shared_bytes, stream, NULL, extra);
    return launch_status(device, error, "hipModuleLaunchKernel", log);
}

static gpulink_status launch_kernel(BackendDevice *device, BackendStream *stream, const BackendLaunch *launch,
                                    gpulink_log *log)
{
    uint64_t threads = (uint64_t)launch->grid[0] * launch->block[0];
    if (threads > UINT32_MAX)
        return log_error(log, GPULINK_ERROR_LAUNCH_RESOURCES,
                         "cannot launch '%s': an AMD GPU runs fewer than 2^32 threads along x, not %" PRIu64,
                         launch->info->name, threads);
    gpulink_status status = hip_runtime_check(device, log);
    if (status)
        return status;
    pthread_mutex_lock(&device->lock);
    status = (launch->cooperative ? launch_cooperative : launch_plain)(device, (HipStream)stream, launch, log);
    pthread_mutex_unlock(&device->lock);
    return status;
}

/* HIP does not know of a trap, and would go on copying. Where it would wait for the stream anyway, the wait comes
 * first, so that the host's memory never gets the results of a kernel that has failed. */
static gpulink_status copy(BackendDevice *device, BackendStream *stream, const BackendCopy *given, gpulink_log *log)
{
    gpulink_status status = given->may_wait ? stream_wait(device, stream, true, log) : hip_runtime_check(device, log);
    if (status)
        return status;
    gpulink_pitch to = given->destination_pitch, from = given->source_pitch;
    if (box_is_one_row(given->box))
        return HIP_CALL(device, log, hipMemcpyAsync, given->destination, given->source, given->box.width,
                        HIP_COPY_ANY_DIRECTION, (HipStream)stream);
    for (size_t slice = 0; slice < given->box.depth && !status; slice++)
        status = HIP_CALL(device, log, hipMemcpy2DAsync, given->destination + pitch_offset(to, 0, slice), to.row_bytes,
                          given->source + pitch_offset(from, 0, slice), from.row_bytes, given->box.width,
                          given->box.height, HIP_COPY_ANY_DIRECTION, (HipStream)stream);
    return status;
}

static gpulink_status fill_row(BackendDevice *device, HipStream stream, const BackendFill *fill, void *row,
                               gpulink_log *log)
{
    size_t count = fill->box.width / fill->element_size;
    if (fill->element_size == 1)
        return HIP_CALL(device, log, hipMemsetD8Async, row, (uint8_t)fill->value, count, stream);
    if (fill->element_size == 2)
        return HIP_CALL(device, log, hipMemsetD16Async, row, (uint16_t)fill->value, count, stream);
    return HIP_CALL(device, log, hipMemsetD32Async, row, (int)fill->value, count, stream);
}

/* ROCm 6 fills two dimensions only with bytes. */
static gpulink_status fill(BackendDevice *device, BackendStream *stream, const BackendFill *given, gpulink_log *log)
{
    gpulink_box box = given->box;
    bool by_slices = box.height > 1 && (given->element_size == 1 || given->value == 0);
    gpulink_status status = hip_runtime_check(device, log);
    for (size_t slice = 0; slice < box.depth && !status; slice++) {
        uint8_t *start = given->destination + pitch_offset(given->pitch, 0, slice);
        if (by_slices)
            status = HIP_CALL(device, log, hipMemset2DAsync, start, given->pitch.row_bytes, (uint8_t)given->value,
                              box.width, box.height, (HipStream)stream);
        for (size_t row = 0; !by_slices && row < box.height && !status; row++)
            status = fill_row(device, (HipStream)stream, given, start + row * given->pitch.row_bytes, log);
    }
    return status;
}

typedef struct HostCall {
    void (*function)(void *context);
    void *context;
    const _Atomic uint32_t *trap_notice;
} HostCall;

static void call_with_notice(void *argument)
{
    HostCall call = *(HostCall *)argument;
    free(argument);
    trap_notice_of_host_call = call.trap_notice;
    call.function(call.context);
    trap_notice_of_host_call = NULL;
}

static gpulink_status call(BackendDevice *device, BackendStream *stream, void (*function)(void *context), void *context,
                           gpulink_log *log)
{
    HostCall *call = malloc(sizeof *call);
    if (!call)
        return log_out_of_memory(log);
    pthread_mutex_lock(&device->lock);
    *call = (HostCall){function, context, device->runtime.fault_notice};
    pthread_mutex_unlock(&device->lock);
    gpulink_status status = HIP_CALL(device, log, hipLaunchHostFunc, (HipStream)stream, call_with_notice, call);
    if (status)
        free(call);
    return status;
}

static gpulink_status event_create(BackendDevice *device, gpulink_log *log, BackendEvent **event)
{
    return HIP_CALL(device, log, hipEventCreate, (HipEvent *)event);
}

static void event_free(BackendDevice *device, BackendEvent *event)
{
    HIP_TRY(device, hipEventDestroy, (HipEvent)event);
}

static gpulink_status event_record(BackendDevice *device, BackendEvent *event, BackendStream *stream, gpulink_log *log)
{
    return HIP_CALL(device, log, hipEventRecord, (HipEvent)event, (HipStream)stream);
}

static gpulink_status event_wait(BackendDevice *device, BackendEvent *event, bool block, gpulink_log *log)
{
    gpulink_status status = block ? HIP_CALL(device, log, hipEventSynchronize, (HipEvent)event)
                                  : HIP_CALL(device, log, hipEventQuery, (HipEvent)event);
    return hip_runtime_collect(device, block ? HIP_WAITED : HIP_QUERIED, status, log);
}

static gpulink_status event_precede(BackendDevice *device, BackendEvent *event, BackendStream *stream, gpulink_log *log)
{
    return HIP_CALL(device, log, hipStreamWaitEvent, (HipStream)stream, (HipEvent)event, 0);
}

static gpulink_status event_elapsed(BackendDevice *device, BackendEvent *start, BackendEvent *end, gpulink_log *log,
                                    double *milliseconds)
{
    float elapsed = 0;
    gpulink_status status = HIP_CALL(device, log, hipEventElapsedTime, &elapsed, (HipEvent)start, (HipEvent)end);
    if (!status)
        *milliseconds = elapsed;
    return status;
}

const BackendQueues hip_queues = {
    .stream_create = stream_create,
    .stream_free = stream_free,
    .stream_wait = stream_wait,
    .device_wait = device_wait,
    .launch = launch_kernel,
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
