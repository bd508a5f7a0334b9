/* Graphs of kernels, copies, fills and host functions. As in CUDA, one thread uses a graph at a time. */
#ifndef GPULINK_LIBCUDA_GRAPH_H
#define GPULINK_LIBCUDA_GRAPH_H

#include "base/buffer.h"
#include "libcuda/stream.h"

typedef struct Node {
    Handle handle;
    struct Graph *graph;
    size_t index;
    Work work;
    Buffer successors; /* of Node pointers */
} Node;

typedef struct Graph {
    Handle handle;
    Buffer nodes; /* of Node pointers */
    Buffer holds; /* on user objects */

    unsigned long long capture_id; /* 0 unless streams are capturing into it */
    Stream *origin;                /* the stream that began that */
    bool invalidated;
} Graph;

static inline Node **node_list(const Buffer *nodes)
{
    return (Node **)nodes->data;
}

static inline size_t node_count(const Buffer *nodes)
{
    return nodes->size / sizeof(Node *);
}

CUresult graph_add(CUgraphNode *added, Graph *graph, const CUgraphNode *dependencies, size_t count, const Work *work);

/* What a node's parameters describe; see also stream.h. */
CUresult work_of_kernel_node(const CUDA_KERNEL_NODE_PARAMS_v2 *parameters, Work *work);
CUresult work_of_host_node(const CUDA_HOST_NODE_PARAMS *parameters, Work *work);

/* Replaces work that was kept by other work of its type. */
CUresult work_replace(Work *kept, const Work *work);

/* ---- References to user objects (user_object.c) ---- */

CUresult holds_copy(Buffer *copy, const Buffer *holds);
void holds_free(Buffer *holds);

/* Keeps the objects until the work that the stream has now is done. */
CUresult holds_extend(const Buffer *holds, Stream *stream);

/* ---- Capture (capture.c) ---- */

CUresult capture_add(Stream *stream, const Work *work);

/* Makes the stream take part in a capture, as waiting for an event that was recorded there does. */
CUresult capture_join(Stream *stream, unsigned long long capture_id);

/* Spoils the stream's capture, and returns `result`. */
CUresult capture_fail(Stream *stream, CUresult result);

/* For a stream that is being destroyed, capturing or not. */
void capture_leave(Stream *stream);

#endif
