/* cuEvent*, and streams that wait for events. */
#include "cuda/driver/graph.h"

typedef struct Event {
    Handle handle;
    LIST_ENTRY(Event) link;
    Context *context;
    gpulink_event *marker;
    unsigned flags;
    atomic_bool recorded;
    CapturePoint captured;
} Event;

CUresult event_create_in(Context *context, unsigned flags, CUevent *created)
{
    gpulink_event *marker;
    TRY(result_in(context, gpulink_event_create(context->device, this_call->log, &marker)));
    Event *event = handle_new(sizeof *event, HANDLE_EVENT);
    if (!event) {
        gpulink_event_free(marker);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    event->context = context;
    event->marker = marker;
    event->flags = flags;
    pthread_mutex_lock(&context->lock);
    LIST_INSERT_HEAD(&context->events, event, link);
    pthread_mutex_unlock(&context->lock);
    *created = event;
    return CUDA_SUCCESS;
}

CUresult event_create(CUevent *created, unsigned flags)
{
    REQUIRE(created && flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS));
    REQUIRE(!(flags & CU_EVENT_INTERPROCESS) || (flags & CU_EVENT_DISABLE_TIMING));
    return event_create_in(this_call->context, flags, created);
}

CUresult event_destroy(CUevent event)
{
    TRY(handle_check(event, HANDLE_EVENT));
    pthread_mutex_lock(&event->context->lock);
    LIST_REMOVE(event, link);
    pthread_mutex_unlock(&event->context->lock);
    buffer_free(&event->captured.nodes);
    gpulink_event_free(event->marker);
    handle_delete(event);
    return CUDA_SUCCESS;
}

void events_end_context(Context *context)
{
    while (!LIST_EMPTY(&context->events))
        event_destroy(LIST_FIRST(&context->events));
}

/* The only flag makes a captured record or wait a node of its own, which graphs here do not have. */
static CUresult check_flags(const Stream *stream, unsigned flags)
{
    REQUIRE(flags <= 1);
    return !flags ? CUDA_SUCCESS : stream->capture ? CUDA_ERROR_NOT_SUPPORTED : CUDA_ERROR_ILLEGAL_STATE;
}

CUresult event_record(CUevent event, CUstream stream, unsigned flags)
{
    TRY(handle_check(event, HANDLE_EVENT));
    TRY(stream_find(stream, &stream));
    TRY(check_flags(stream, flags));
    if (stream->context != event->context)
        return CUDA_ERROR_INVALID_HANDLE;
    if (stream->capture)
        return capture_record(stream, &event->captured);
    TRY(stream_before_work(stream));
    TRY(stream_after_work(stream, gpulink_event_record(event->marker, stream->queue, this_call->log)));
    event->recorded = true;
    event->captured.capture_id = 0;
    return CUDA_SUCCESS;
}

CUresult event_record_plain(CUevent event, CUstream stream)
{
    return event_record(event, stream, 0);
}

static CUresult wait_for(Event *event, gpulink_status (*wait)(gpulink_event *, gpulink_log *))
{
    TRY(handle_check(event, HANDLE_EVENT));
    if (event->captured.capture_id)
        return CUDA_ERROR_CAPTURED_EVENT;
    return result_in(event->context, wait(event->marker, this_call->log));
}

CUresult event_query(CUevent event)
{
    return wait_for(event, gpulink_event_query);
}

CUresult event_synchronize(CUevent event)
{
    return wait_for(event, gpulink_event_wait);
}

CUresult event_precede(CUstream stream, CUevent event, unsigned flags)
{
    TRY(handle_check(event, HANDLE_EVENT));
    TRY(stream_find(stream, &stream));
    TRY(check_flags(stream, flags));
    if (event->captured.capture_id)
        return capture_join(stream, &event->captured);
    if (stream->capture)
        return event->recorded ? capture_fail(stream, CUDA_ERROR_STREAM_CAPTURE_ISOLATION) : CUDA_SUCCESS;
    /* Contexts are separate devices to gpulink, so between them the host does the waiting. */
    if (stream->context != event->context)
        return event_synchronize(event);
    return stream_after_work(stream, gpulink_event_precede(event->marker, stream->queue, this_call->log));
}

static CUresult check_timed(const Event *event)
{
    TRY(handle_check(event, HANDLE_EVENT));
    if (event->captured.capture_id)
        return CUDA_ERROR_CAPTURED_EVENT;
    return event->recorded && !(event->flags & CU_EVENT_DISABLE_TIMING) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult event_elapsed(float *milliseconds, CUevent start, CUevent end)
{
    double elapsed;
    REQUIRE(milliseconds);
    TRY(check_timed(start));
    TRY(check_timed(end));
    TRY(result_in(start->context, gpulink_event_elapsed(start->marker, end->marker, this_call->log, &elapsed)));
    *milliseconds = (float)elapsed;
    return CUDA_SUCCESS;
}
