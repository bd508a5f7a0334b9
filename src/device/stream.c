/* Streams and events: checks their use, and passes it on to the device's queues. */
#include "device/state.h"

#include <stdlib.h>

gpulink_status stream_resolve(gpulink_device *device, gpulink_stream *stream, gpulink_log *log, BackendStream **handle)
{
    *handle = stream ? stream->handle : device->own_stream;
    if (stream && stream->device != device)
        return log_error(log, GPULINK_ERROR_USAGE, "the stream belongs to another device");
    return gpulink_device_fault(device, log);
}

gpulink_status gpulink_stream_create(gpulink_device *device, gpulink_log *log, gpulink_stream **stream)
{
    REFUSE_NULL(device);
    REFUSE_NULL(stream);
    *stream = NULL;
    gpulink_stream *created = calloc(1, sizeof *created);
    if (!created)
        return log_out_of_memory(log);
    gpulink_status status = device->queues->stream_create(device->queue_owner, log, &created->handle);
    if (status) {
        free(created);
        return status;
    }
    created->device = device;
    pthread_mutex_lock(&device->lock);
    LIST_INSERT_HEAD(&device->streams, created, link);
    pthread_mutex_unlock(&device->lock);
    *stream = created;
    return GPULINK_OK;
}

void gpulink_stream_free(gpulink_stream *stream)
{
    if (!stream)
        return;
    gpulink_device *device = stream->device;
    pthread_mutex_lock(&device->lock);
    LIST_REMOVE(stream, link);
    pthread_mutex_unlock(&device->lock);
    device->queues->stream_free(device->queue_owner, stream->handle);
    free(stream);
}

static gpulink_status wait_for_stream(gpulink_device *device, gpulink_stream *stream, bool block, gpulink_log *log)
{
    BackendStream *handle;
    gpulink_status status = stream_resolve(device, stream, log, &handle);
    if (status)
        return status;
    status = device->queues->stream_wait(device->queue_owner, handle, block, log);
    if (status != GPULINK_NOT_READY)
        order_after(device, &device->host_view, stream_view(device, stream));
    return device_outcome(device, status, log);
}

gpulink_status gpulink_stream_wait(gpulink_device *device, gpulink_stream *stream, gpulink_log *log)
{
    REFUSE_NULL(device);
    return wait_for_stream(device, stream, true, log);
}

gpulink_status gpulink_stream_query(gpulink_device *device, gpulink_stream *stream, gpulink_log *log)
{
    REFUSE_NULL(device);
    return wait_for_stream(device, stream, false, log);
}

gpulink_status gpulink_stream_call(gpulink_device *device, gpulink_stream *stream, void (*function)(void *context),
                                   void *context, gpulink_log *log)
{
    REFUSE_NULL(device);
    REFUSE_NULL(function);
    BackendStream *handle;
    gpulink_status status = stream_resolve(device, stream, log, &handle);
    if (status)
        return status;
    /* The function may tell the host's threads how far the stream has come. */
    order_after(device, &device->host_view, stream_view(device, stream));
    return device_queued(device, device->queues->call(device->queue_owner, handle, function, context, log), log);
}

gpulink_status gpulink_event_create(gpulink_device *device, gpulink_log *log, gpulink_event **event)
{
    REFUSE_NULL(device);
    REFUSE_NULL(event);
    *event = NULL;
    gpulink_event *created = calloc(1, sizeof *created);
    if (!created)
        return log_out_of_memory(log);
    gpulink_status status = device->queues->event_create(device->queue_owner, log, &created->handle);
    if (status) {
        free(created);
        return status;
    }
    created->device = device;
    pthread_mutex_lock(&device->lock);
    LIST_INSERT_HEAD(&device->events, created, link);
    pthread_mutex_unlock(&device->lock);
    *event = created;
    return GPULINK_OK;
}

void gpulink_event_free(gpulink_event *event)
{
    if (!event)
        return;
    gpulink_device *device = event->device;
    pthread_mutex_lock(&device->lock);
    LIST_REMOVE(event, link);
    pthread_mutex_unlock(&device->lock);
    device->queues->event_free(device->queue_owner, event->handle);
    free(event);
}

gpulink_status gpulink_event_record(gpulink_event *event, gpulink_stream *stream, gpulink_log *log)
{
    REFUSE_NULL(event);
    gpulink_device *device = event->device;
    BackendStream *handle;
    gpulink_status status = stream_resolve(device, stream, log, &handle);
    if (status)
        return status;
    if (device->check)
        event->view = (LaunchOrder){0};
    order_after(device, &event->view, stream_view(device, stream));
    status = device->queues->event_record(device->queue_owner, event->handle, handle, log);
    if (!status)
        event->recorded = true;
    return device_queued(device, status, log);
}

static gpulink_status wait_for_event(gpulink_event *event, bool block, gpulink_log *log)
{
    gpulink_device *device = event->device;
    if (device->fault || !event->recorded)
        return gpulink_device_fault(device, log);
    gpulink_status status = device->queues->event_wait(device->queue_owner, event->handle, block, log);
    if (status != GPULINK_NOT_READY)
        order_after(device, &device->host_view, &event->view);
    return device_outcome(device, status, log);
}

gpulink_status gpulink_event_wait(gpulink_event *event, gpulink_log *log)
{
    REFUSE_NULL(event);
    return wait_for_event(event, true, log);
}

gpulink_status gpulink_event_query(gpulink_event *event, gpulink_log *log)
{
    REFUSE_NULL(event);
    return wait_for_event(event, false, log);
}

gpulink_status gpulink_event_precede(gpulink_event *event, gpulink_stream *stream, gpulink_log *log)
{
    REFUSE_NULL(event);
    gpulink_device *device = event->device;
    BackendStream *handle;
    gpulink_status status = stream_resolve(device, stream, log, &handle);
    if (status || !event->recorded)
        return status;
    order_after(device, stream_view(device, stream), &event->view);
    return device_queued(device, device->queues->event_precede(device->queue_owner, event->handle, handle, log), log);
}

gpulink_status gpulink_event_elapsed(gpulink_event *start, gpulink_event *end, gpulink_log *log, double *milliseconds)
{
    REFUSE_NULL(start);
    REFUSE_NULL(end);
    REFUSE_NULL(milliseconds);
    gpulink_device *device = start->device;
    if (end->device != device || !start->recorded || !end->recorded)
        return log_error(log, GPULINK_ERROR_USAGE, "both events must have been recorded, on one device");
    gpulink_status status = gpulink_event_query(start, log);
    if (!status)
        status = gpulink_event_query(end, log);
    if (status)
        return status;
    return device->queues->event_elapsed(device->queue_owner, start->handle, end->handle, log, milliseconds);
}
