/* Streams, and the work that they take at once or keep in a graph. */
#ifndef GPULINK_LIBCUDA_STREAM_H
#define GPULINK_LIBCUDA_STREAM_H

#include "libcuda/driver.h"

typedef struct Stream {
    Handle handle;
    LIST_ENTRY(Stream) link;
    Context *context;
    gpulink_stream *queue; /* NULL for the legacy stream, which is the device's own */
    unsigned flags;
    int priority;
    unsigned long long id;
    bool is_per_thread;
    pthread_t thread;

    /* Under the context's lock, for the order between the legacy stream and the blocking ones. */
    gpulink_event *tail;
    uint64_t submitted;
    uint64_t seen_by_legacy; /* how much of this stream's work the legacy stream has waited for */
    uint64_t seen_of_legacy;

    struct Graph *capture; /* that takes this stream's work, or NULL */
} Stream;

CUresult stream_create_legacy(Context *context);

/* Takes the special handles too. The stream's context has no fault. */
CUresult stream_find(CUstream given, Stream **stream);

/* These enclose the queueing of work. The first makes the stream wait for what CUDA implicitly orders before it. */
CUresult stream_before_work(Stream *stream);
CUresult stream_after_work(Stream *stream, gpulink_status status);

/* ---- Work (work.c) ---- */

typedef struct KernelWork {
    struct Function *function; /* resolved */
    gpulink_launch launch;
} KernelWork;

/* One side of a copy of rows, or a fill's only one. */
typedef struct Rows {
    uintptr_t address;
    size_t pitch, slice_pitch;
} Rows;

typedef struct CopyWork {
    Rows destination, source;
    size_t width, height, depth; /* the width is in bytes */
} CopyWork;

typedef struct HostWork {
    CUhostFn function; /* or: */
    CUstreamCallback callback;
    CUstream stream; /* as the callback is to get it */
    void *context;
} HostWork;

typedef struct Work {
    CUgraphNodeType type;
    union {
        KernelWork kernel;
        CopyWork copy;
        CUDA_MEMSET_NODE_PARAMS fill;
        HostWork host;
    };
} Work;

/* These check what a program passed, and describe it. The result points at a launch's arguments. */
CUresult work_of_kernel(const CUDA_KERNEL_NODE_PARAMS_v1 *given, Context *context, Work *work);
CUresult work_of_copy(const CUDA_MEMCPY3D *given, Work *work);
CUresult work_of_fill(const CUDA_MEMSET_NODE_PARAMS *given, Work *work);

/* Queues the work, or adds it to the graph that the stream is capturing. */
CUresult work_submit(Stream *stream, const Work *work);

/* A copy that owns its arguments, and its end. */
CUresult work_keep(const Work *work, Work *kept);
void work_free(Work *kept);

#endif
