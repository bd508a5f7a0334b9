/* cuEvent*, and streams that wait for events. */
#include "cuda/driver/event_shared.h"
#include "cuda/driver/graph.h"

typedef struct Event {
    Handle handle;
    LIST_ENTRY(Event) link;
    Context *context;
    gpulink_event *marker;
    unsigned flags;
    atomic_bool recorded;
    CapturePoint captured;
    SharedEvent *shared; /* for an event that other processes may use */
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

/* Takes over `shared`. */
static CUresult create_shared(CUevent *created, unsigned flags, SharedEvent *shared)
{
    CUresult result = event_create_in(this_call->context, flags, created);
    if (result)
        shared_event_release(shared);
    else
        (*created)->shared = shared;
    return result;
}

CUresult event_import(CUevent *created, CUipcEventHandle handle)
{
    SharedEvent *shared;
    REQUIRE(created);
    TRY(shared_event_open(&handle, &shared));
    return create_shared(created, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING, shared);
}

CUresult event_export(CUipcEventHandle *handle, CUevent event)
{
    TRY(handle_check(event, HANDLE_EVENT));
    REQUIRE(handle);
    if (!event->shared)
        return CUDA_ERROR_INVALID_HANDLE;
    shared_event_name(event->shared, handle);
    return CUDA_SUCCESS;
}

CUresult event_create(CUevent *created, unsigned flags)
{
    REQUIRE(created && flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS));
    REQUIRE(!(flags & CU_EVENT_INTERPROCESS) || (flags & CU_EVENT_DISABLE_TIMING));
    SharedEvent *shared = NULL;
    if (flags & CU_EVENT_INTERPROCESS)
        TRY(shared_event_create(&shared));
    return create_shared(created, flags, shared);
}

CUresult event_destroy(CUevent event)
{
    TRY(handle_check(event, HANDLE_EVENT));
    pthread_mutex_lock(&event->context->lock);
    LIST_REMOVE(event, link);
    pthread_mutex_unlock(&event->context->lock);
    buffer_free(&event->captured.nodes);
    shared_event_release(event->shared);
    gpulink_event_free(event->marker);
    handle_delete(event);
    return CUDA_SUCCESS;
}

void events_end_context(Context *context)
{
    while (!LIST_EMPTY(&context->events))
        event_destroy(LIST_FIRST(&context->events));
}

static CUresult work_of_event(CUgraphNodeType type, CUevent event, Work *work)
{
    REQUIRE(!handle_check(event, HANDLE_EVENT));
    *work = (Work){type, .event = {event, event->handle.id}};
    return CUDA_SUCCESS;
}

CUresult work_of_record(CUevent given, Work *work)
{
    return work_of_event(CU_GRAPH_NODE_TYPE_EVENT_RECORD, given, work);
}

CUresult work_of_wait(CUevent given, Work *work)
{
    return work_of_event(CU_GRAPH_NODE_TYPE_WAIT_EVENT, given, work);
}

/* The only flag makes a captured record or wait a node of its own. */
static CUresult capture_as_node(Stream *stream, CUgraphNodeType type, CUevent event, unsigned flags)
{
    Work work;
    REQUIRE(flags == 1);
    TRY(work_of_event(type, event, &work));
    return stream->capture ? capture_add(stream, &work) : CUDA_ERROR_ILLEGAL_STATE;
}

CUresult queue_record(Stream *stream, CUevent event)
{
    if (stream->context != event->context)
        return CUDA_ERROR_INVALID_HANDLE;
    if (event->shared)
        TRY(shared_event_record(event->shared, stream));
    TRY(stream_after_work(stream, gpulink_event_record(event->marker, stream->queue, this_call->log)));
    event->recorded = true;
    event->captured.capture_id = 0;
    return CUDA_SUCCESS;
}

CUresult event_record(CUevent event, CUstream stream, unsigned flags)
{
    TRY(handle_check(event, HANDLE_EVENT));
    TRY(stream_find(stream, &stream));
    if (stream->context != event->context)
        return CUDA_ERROR_INVALID_HANDLE;
    if (flags)
        return capture_as_node(stream, CU_GRAPH_NODE_TYPE_EVENT_RECORD, event, flags);
    if (stream->capture)
        return capture_record(stream, &event->captured);
    TRY(stream_before_work(stream));
    return queue_record(stream, event);
}

CUresult event_record_plain(CUevent event, CUstream stream)
{
    return event_record(event, stream, 0);
}

static CUresult wait_for_last_record(Event *event, bool blocks)
{
    gpulink_status status = (blocks ? gpulink_event_wait : gpulink_event_query)(event->marker, this_call->log);
    TRY(result_in(event->context, status));
    return event->shared ? shared_event_wait(event->shared, blocks) : CUDA_SUCCESS;
}

static CUresult wait_for(Event *event, bool blocks)
{
    TRY(handle_check(event, HANDLE_EVENT));
    TRY(capture_refuse_query(&event->captured));
    TRY(capture_refuse_unordered());
    return wait_for_last_record(event, blocks);
}

CUresult event_query(CUevent event)
{
    return wait_for(event, false);
}

CUresult event_synchronize(CUevent event)
{
    return wait_for(event, true);
}

CUresult queue_wait(Stream *stream, CUevent event)
{
    /* Contexts are separate devices to gpulink, so between them the host does the waiting. */
    if (stream->context != event->context)
        return wait_for_last_record(event, true);
    TRY(stream_after_work(stream, gpulink_event_precede(event->marker, stream->queue, this_call->log)));
    return event->shared ? shared_event_precede(event->shared, stream) : CUDA_SUCCESS;
}

CUresult event_precede(CUstream stream, CUevent event, unsigned flags)
{
    TRY(handle_check(event, HANDLE_EVENT));
    TRY(stream_find(stream, &stream));
    if (flags)
        return capture_as_node(stream, CU_GRAPH_NODE_TYPE_WAIT_EVENT, event, flags);
    if (event->captured.capture_id)
        return capture_join(stream, &event->captured);
    if (stream->capture)
        return event->recorded ? capture_fail(stream, CUDA_ERROR_STREAM_CAPTURE_ISOLATION) : CUDA_SUCCESS;
    return queue_wait(stream, event);
}

/* The host waits in both: no stream follows or precedes all others. */
CUresult event_record_context(CUcontext context, CUevent event)
{
    TRY(handle_check(event, HANDLE_EVENT));
    if (context != event->context)
        return handle_check(context, HANDLE_CONTEXT) ? CUDA_ERROR_INVALID_CONTEXT : CUDA_ERROR_INVALID_HANDLE;
    TRY(context_synchronize(context));
    return queue_record(context->legacy_stream, event);
}

CUresult event_precede_context(CUcontext context, CUevent event)
{
    if (handle_check(context, HANDLE_CONTEXT))
        return CUDA_ERROR_INVALID_CONTEXT;
    TRY(capture_refuse_wait(context));
    TRY(handle_check(event, HANDLE_EVENT));
    TRY(capture_refuse_query(&event->captured));
    return wait_for_last_record(event, true);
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
