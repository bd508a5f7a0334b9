/* Graphs of kernels, copies, fills and host functions. As in CUDA, one thread uses a graph at a time. */
#ifndef GPULINK_CUDA_DRIVER_GRAPH_H
#define GPULINK_CUDA_DRIVER_GRAPH_H

#include "cuda/driver/work.h"

typedef struct GraphNode {
    Handle handle;
    struct Graph *graph;
    size_t index;
    Work work;
    bool is_captured;
    Buffer successors; /* of GraphNode pointers */
} GraphNode;

typedef struct Graph {
    Handle handle;
    Buffer nodes; /* of GraphNode pointers */
    Buffer holds; /* on user objects */

    unsigned long long capture_id; /* 0 unless streams are capturing into it, under their context's lock */
    Stream *origin;                /* the stream that began that, */
    pthread_t thread;              /* and the thread, */
    bool is_relaxed;               /* which must also end it, unless this is set */
    atomic_bool invalidated;
} Graph;

static inline GraphNode **node_list(const Buffer *nodes)
{
    return (GraphNode **)nodes->data;
}

static inline size_t node_count(const Buffer *nodes)
{
    return nodes->size / sizeof(GraphNode *);
}

CUresult nodes_append(Buffer *nodes, GraphNode *node);
bool nodes_hold(const Buffer *nodes, const GraphNode *node);

CUresult graph_add(CUgraphNode *added, Graph *graph, const CUgraphNode *dependencies, size_t count, const Work *work);

/* ---- References to user objects (user_object.c) ---- */

CUresult holds_copy(Buffer *copy, const Buffer *holds);
void holds_free(Buffer *holds);

/* Keeps the objects until the work that the stream has now is done. */
CUresult holds_extend(const Buffer *holds, Stream *stream);

/* ---- Capture (capture.c) ---- */

CUresult capture_add(Stream *stream, const Work *work);

/* What an event stands for that was recorded in a capture. */
typedef struct CapturePoint {
    atomic_ullong capture_id; /* 0 for an event that was last recorded outside one */
    Buffer nodes;
} CapturePoint;

CUresult capture_record(Stream *stream, CapturePoint *point);

/* Makes the stream take part in the point's capture, and follow its nodes. */
CUresult capture_join(Stream *stream, const CapturePoint *point);

/* Fails, and spoils them, if the context has captures: what they hold cannot be waited for. */
CUresult capture_refuse_wait(Context *context);

/* Fails if the stream is capturing, as graphs here have no nodes that allocate or free. */
CUresult capture_refuse_allocation(const Stream *stream);

/* Spoils the stream's capture, and returns `result`. */
CUresult capture_fail(Stream *stream, CUresult result);

/* For a stream that is being destroyed, capturing or not. */
void capture_leave(Stream *stream);

#endif
