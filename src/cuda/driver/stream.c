/* cuStream*. gpulink's streams are independent, so the legacy stream's order with the blocking ones is made here, from
 * events, whenever one side has had work that the other has not waited for. */
#include "cuda/driver/stream.h"

#include "cuda/driver/graph.h"

#include <stdlib.h>

enum { LEAST_PRIORITY = 0, GREATEST_PRIORITY = -5 };

bool device_is_checked(void)
{
    const char *setting = getenv("GPULINK_CHECK");
    return setting && *setting && !string_equal(setting, "0");
}

static Stream *new_stream(Context *context, gpulink_stream *queue)
{
    Stream *stream = handle_new(sizeof *stream, HANDLE_STREAM);
    if (!stream)
        return NULL;
    stream->context = context;
    stream->queue = queue;
    return stream;
}

static void publish(Stream *stream)
{
    pthread_mutex_lock(&stream->context->lock);
    LIST_INSERT_HEAD(&stream->context->streams, stream, link);
    pthread_mutex_unlock(&stream->context->lock);
}

CUresult stream_create_legacy(Context *context)
{
    if (!(context->legacy_stream = new_stream(context, NULL)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    publish(context->legacy_stream);
    return CUDA_SUCCESS;
}

static CUresult create(Context *context, unsigned flags, bool is_per_thread, Stream **created)
{
    gpulink_stream *queue;
    TRY(result_in(context, gpulink_stream_create(context->device, this_call->log, &queue)));
    Stream *stream = new_stream(context, queue);
    if (!stream) {
        gpulink_stream_free(queue);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    stream->flags = flags;
    stream->is_per_thread = is_per_thread;
    stream->thread = pthread_self();
    publish(stream);
    *created = stream;
    return CUDA_SUCCESS;
}

int stream_clamp_priority(int priority)
{
    return MAX(MIN(priority, LEAST_PRIORITY), GREATEST_PRIORITY);
}

CUresult stream_create(CUstream *stream, unsigned flags, int priority)
{
    REQUIRE(stream && flags <= CU_STREAM_NON_BLOCKING);
    TRY(create(this_call->context, flags, false, stream));
    (*stream)->priority = stream_clamp_priority(priority);
    return CUDA_SUCCESS;
}

CUresult stream_create_plain(CUstream *stream, unsigned flags)
{
    return stream_create(stream, flags, LEAST_PRIORITY);
}

static CUresult find_per_thread(Context *context, Stream **stream)
{
    pthread_mutex_lock(&context->lock);
    LIST_FOREACH (*stream, &context->streams, link) {
        if ((*stream)->is_per_thread && pthread_equal((*stream)->thread, pthread_self()))
            break;
    }
    pthread_mutex_unlock(&context->lock);
    return *stream ? CUDA_SUCCESS : create(context, 0, true, stream);
}

CUresult stream_find(CUstream given, Stream **stream)
{
    if (given && given != CU_STREAM_LEGACY && given != CU_STREAM_PER_THREAD) {
        TRY(handle_check(given, HANDLE_STREAM));
        *stream = given;
        return given->context->fault;
    }
    Context *context = this_call->context;
    if (!context)
        TRY(context_current(&context));
    if (given == CU_STREAM_PER_THREAD || (!given && this_call->per_thread))
        return find_per_thread(context, stream);
    *stream = context->legacy_stream;
    return CUDA_SUCCESS;
}

/* ---- The legacy stream's order ---- */

/* Makes `later` wait for `earlier`, if that has had work since `*seen`. The caller holds the context's lock. */
static gpulink_status follow(Stream *later, Stream *earlier, uint64_t *seen)
{
    gpulink_log *log = this_call->log;
    gpulink_status status = GPULINK_OK;
    if (*seen == earlier->submitted)
        return status;
    if (!earlier->tail)
        status = gpulink_event_create(earlier->context->device, log, &earlier->tail);
    if (!status)
        status = gpulink_event_record(earlier->tail, earlier->queue, log);
    if (!status)
        status = gpulink_event_precede(earlier->tail, later->queue, log);
    if (!status)
        *seen = earlier->submitted;
    return status;
}

static CUresult follow_blocking_streams(Stream *legacy)
{
    Stream *stream;
    LIST_FOREACH (stream, &legacy->context->streams, link) {
        if (stream_is_blocking(stream) && stream->capture)
            return capture_fail(stream, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
        if (stream_is_blocking(stream))
            TRY(result_in(legacy->context, follow(legacy, stream, &stream->seen_by_legacy)));
    }
    return CUDA_SUCCESS;
}

CUresult stream_before_work(Stream *stream)
{
    Context *context = stream->context;
    CUresult result = CUDA_SUCCESS;
    pthread_mutex_lock(&context->lock);
    if (!stream->queue)
        result = follow_blocking_streams(stream);
    else if (stream_is_blocking(stream))
        result = result_in(context, follow(stream, context->legacy_stream, &stream->seen_of_legacy));
    pthread_mutex_unlock(&context->lock);
    return result;
}

CUresult stream_after_work(Stream *stream, gpulink_status status)
{
    pthread_mutex_lock(&stream->context->lock);
    stream->submitted++;
    pthread_mutex_unlock(&stream->context->lock);
    return result_in(stream->context, status);
}

/* ---- Ending and waiting ---- */

static void destroy(Stream *stream)
{
    Context *context = stream->context;
    capture_leave(stream);
    pthread_mutex_lock(&context->lock);
    LIST_REMOVE(stream, link);
    /* Its work goes on, and what the legacy stream gets later must still follow that. */
    if (stream_is_blocking(stream) && context->legacy_stream)
        follow(context->legacy_stream, stream, &stream->seen_by_legacy);
    pthread_mutex_unlock(&context->lock);
    buffer_free(&stream->dependencies);
    buffer_free(&stream->edge_data);
    buffer_free(&stream->hints);
    gpulink_event_free(stream->tail);
    gpulink_stream_free(stream->queue);
    handle_delete(stream);
}

CUresult stream_destroy(CUstream stream)
{
    TRY(handle_check(stream, HANDLE_STREAM));
    destroy(stream);
    return CUDA_SUCCESS;
}

void streams_end_context(Context *context)
{
    context->legacy_stream = NULL;
    while (!LIST_EMPTY(&context->streams))
        destroy(LIST_FIRST(&context->streams));
}

static CUresult wait_for(CUstream given, gpulink_status (*wait)(gpulink_device *, gpulink_stream *, gpulink_log *))
{
    Stream *stream;
    TRY(stream_find(given, &stream));
    if (stream->capture)
        return capture_fail(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    if (!stream->queue)
        TRY(stream_before_work(stream));
    return result_in(stream->context, wait(stream->context->device, stream->queue, this_call->log));
}

CUresult stream_finish(CUstream stream)
{
    return wait_for(stream, gpulink_stream_wait);
}

CUresult stream_synchronize(CUstream stream)
{
    TRY(capture_refuse_unordered());
    return stream_finish(stream);
}

CUresult stream_query(CUstream stream)
{
    TRY(capture_refuse_unordered());
    return wait_for(stream, gpulink_stream_query);
}

/* ---- Properties ---- */

CUresult stream_priority_range(int *least, int *greatest)
{
    if (least)
        *least = LEAST_PRIORITY;
    if (greatest)
        *greatest = GREATEST_PRIORITY;
    return CUDA_SUCCESS;
}

CUresult stream_flags(CUstream stream, unsigned *flags)
{
    REQUIRE(flags);
    TRY(stream_find(stream, &stream));
    *flags = stream->flags;
    return CUDA_SUCCESS;
}

CUresult stream_priority(CUstream stream, int *priority)
{
    REQUIRE(priority);
    TRY(stream_find(stream, &stream));
    *priority = stream->priority;
    return CUDA_SUCCESS;
}

CUresult stream_id(CUstream stream, unsigned long long *id)
{
    REQUIRE(id);
    TRY(stream_find(stream, &stream));
    *id = stream->handle.id;
    return CUDA_SUCCESS;
}

CUresult stream_device(CUstream stream, CUdevice *device)
{
    TRY(stream_find(stream, &stream));
    return device_get(device, 0);
}

CUresult stream_context(CUstream stream, CUcontext *context, CUgreenCtx *green_context)
{
    REQUIRE(context || green_context);
    TRY(stream_find(stream, &stream));
    if (context)
        *context = stream->context;
    if (green_context)
        *green_context = NULL;
    return CUDA_SUCCESS;
}

CUresult stream_context_v1(CUstream stream, CUcontext *context)
{
    return stream_context(stream, context, NULL);
}
