/* Stream capture. The graph is one chain in the order of the calls, which every event between its streams agrees with.
 */
#include "libcuda/graph.h"

/* The node that the next one follows: a list of one, or of none. */
static const CUgraphNode *last_node(const Graph *graph, size_t *count)
{
    size_t total = node_count(&graph->nodes);
    *count = MIN(total, 1);
    return total ? &node_list(&graph->nodes)[total - 1] : NULL;
}

CUresult capture_begin(CUstream stream, CUstreamCaptureMode mode)
{
    Graph *graph;
    REQUIRE(mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
    TRY(stream_find(stream, &stream));
    if (!stream->queue)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    TRY(graph_create(&graph, 0));
    graph->capture_id = unique_id();
    graph->origin = stream;
    pthread_mutex_lock(&stream->context->lock);
    stream->capture = graph;
    pthread_mutex_unlock(&stream->context->lock);
    return CUDA_SUCCESS;
}

CUresult capture_begin_v1(CUstream stream)
{
    return capture_begin(stream, 0);
}

CUresult capture_fail(Stream *stream, CUresult result)
{
    stream->capture->invalidated = true;
    return result;
}

CUresult capture_add(Stream *stream, const Work *work)
{
    Node *node;
    size_t count;
    if (stream->capture->invalidated)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    if (work->type == CU_GRAPH_NODE_TYPE_HOST && work->host.callback)
        return capture_fail(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    /* A copy, since adding a node may move the list. */
    const CUgraphNode *last = last_node(stream->capture, &count);
    Node *previous = last ? *last : NULL;
    return graph_add(&node, stream->capture, &previous, count, work);
}

CUresult capture_join(Stream *stream, unsigned long long capture_id)
{
    if (stream->capture)
        return stream->capture->capture_id == capture_id ? CUDA_SUCCESS
                                                         : capture_fail(stream, CUDA_ERROR_STREAM_CAPTURE_MERGE);
    if (!stream->queue)
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    Stream *other;
    pthread_mutex_lock(&stream->context->lock);
    LIST_FOREACH (other, &stream->context->streams, link) {
        if (other->capture && other->capture->capture_id == capture_id)
            stream->capture = other->capture;
    }
    pthread_mutex_unlock(&stream->context->lock);
    REQUIRE(stream->capture);
    return CUDA_SUCCESS;
}

static Graph *stop(Stream *origin)
{
    Graph *graph = origin->capture;
    Stream *stream;
    pthread_mutex_lock(&origin->context->lock);
    LIST_FOREACH (stream, &origin->context->streams, link) {
        if (stream->capture == graph)
            stream->capture = NULL;
    }
    pthread_mutex_unlock(&origin->context->lock);
    graph->capture_id = 0;
    return graph;
}

void capture_leave(Stream *stream)
{
    if (stream->capture && stream->capture->origin == stream)
        graph_destroy(stop(stream));
}

CUresult capture_end(CUstream stream, CUgraph *captured)
{
    TRY(stream_find(stream, &stream));
    if (!stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (stream->capture->origin != stream)
        return capture_fail(stream, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    Graph *graph = stop(stream);
    bool invalidated = graph->invalidated;
    if (captured)
        *captured = invalidated ? NULL : graph;
    if (invalidated || !captured)
        graph_destroy(graph);
    return invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult capture_info(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *captured,
                      const CUgraphNode **dependencies, const CUgraphEdgeData **edges, size_t *dependency_count)
{
    static const CUgraphEdgeData plain_edge;
    REQUIRE(status);
    TRY(stream_find(stream, &stream));
    Graph *graph = stream->capture;
    *status = !graph               ? CU_STREAM_CAPTURE_STATUS_NONE
              : graph->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                   : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    size_t count = 0;
    const CUgraphNode *last = graph ? last_node(graph, &count) : NULL;
    if (id)
        *id = graph ? graph->capture_id : 0;
    if (captured)
        *captured = graph;
    if (dependencies)
        *dependencies = last;
    if (edges)
        *edges = last ? &plain_edge : NULL;
    if (dependency_count)
        *dependency_count = count;
    return CUDA_SUCCESS;
}

CUresult capture_info_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                         const CUgraphNode **dependencies, size_t *dependency_count)
{
    return capture_info(stream, status, id, graph, dependencies, NULL, dependency_count);
}

CUresult capture_info_v1(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id)
{
    return capture_info(stream, status, id, NULL, NULL, NULL, NULL);
}

CUresult capture_status(CUstream stream, CUstreamCaptureStatus *status)
{
    return capture_info_v1(stream, status, NULL);
}

/* The mode says which calls are refused during a capture; none is here, beyond those on its own streams. */
CUresult capture_exchange_mode(CUstreamCaptureMode *mode)
{
    static _Thread_local CUstreamCaptureMode current;
    REQUIRE(mode && *mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
    CUstreamCaptureMode previous = current;
    current = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}
