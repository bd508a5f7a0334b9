/* Streams and events. */
#ifndef GPULINK_CUDA_DRIVER_STREAM_H
#define GPULINK_CUDA_DRIVER_STREAM_H

#include "base/buffer.h"
#include "cuda/driver/driver.h"

typedef struct Stream {
    Handle handle;
    LIST_ENTRY(Stream) link;
    Context *context;
    gpulink_stream *queue; /* NULL for the legacy stream, which is the device's own */
    unsigned flags;
    int priority;
    Buffer hints;
    bool is_per_thread;
    pthread_t thread;

    /* Under the context's lock, for the order between the legacy stream and the blocking ones. */
    gpulink_event *tail;
    uint64_t submitted;
    uint64_t seen_by_legacy; /* how much of this stream's work the legacy stream has waited for */
    uint64_t seen_of_legacy;

    struct Graph *capture; /* that takes this stream's work, or NULL */
    Buffer dependencies;   /* the nodes that the next captured one follows */
    Buffer edge_data;      /* for cuStreamGetCaptureInfo */
} Stream;

/* There a call in a stream may block, and may use other streams. */
static inline bool device_is_cpu(void)
{
    return string_equal(device_facts.info.kind, "cpu");
}

/* The checker learns the order of launches as they are queued. */
bool device_is_checked(void);

CUresult stream_create_legacy(Context *context);

/* Whether the stream is ordered with the legacy one. */
static inline bool stream_is_blocking(const Stream *stream)
{
    return stream->queue && !(stream->flags & CU_STREAM_NON_BLOCKING);
}

/* Takes the special handles too. The stream's context has no fault. */
CUresult stream_find(CUstream given, Stream **stream);

/* These enclose the queueing of work. The first makes the stream wait for what CUDA implicitly orders before it. */
CUresult stream_before_work(Stream *stream);
CUresult stream_after_work(Stream *stream, gpulink_status status);
/* Waits for the stream as part of another call, which no capture of another stream forbids. */
CUresult stream_finish(CUstream stream);

int stream_clamp_priority(int priority);

/* A buffer of attributes that are only kept (stream_hints.c). One that was never set has its default. */
CUresult hints_set(Buffer *hints, CUlaunchAttributeID id, const CUlaunchAttributeValue *value);
CUresult hints_get(const Buffer *hints, CUlaunchAttributeID id, CUlaunchAttributeValue *value);
CUresult hints_copy(Buffer *copy, const Buffer *hints);

CUresult event_create_in(Context *context, unsigned flags, CUevent *created);

/* For a stream that is not capturing. The wait is for the event's last record outside a capture. */
CUresult queue_record(Stream *stream, CUevent event);
CUresult queue_wait(Stream *stream, CUevent event);

#endif
