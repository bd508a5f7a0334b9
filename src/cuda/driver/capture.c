/* Stream capture. Each stream that takes part has the nodes that its next one will follow, and events carry those from
 * one stream to another. */
#include "cuda/driver/graph.h"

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
    graph->thread = pthread_self();
    graph->is_relaxed = mode == CU_STREAM_CAPTURE_MODE_RELAXED;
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

CUresult capture_refuse_wait(Context *context)
{
    CUresult result = CUDA_SUCCESS;
    Stream *stream;
    pthread_mutex_lock(&context->lock);
    LIST_FOREACH (stream, &context->streams, link) {
        if (stream->capture)
            result = capture_fail(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
    pthread_mutex_unlock(&context->lock);
    return result;
}

CUresult capture_refuse_allocation(const Stream *stream)
{
    if (!stream->capture)
        return CUDA_SUCCESS;
    call_explain("gpulink's graphs cannot allocate or free; do that outside the capture");
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

/* ---- Nodes and their order ---- */

static CUresult add_node(Stream *stream, const Work *work)
{
    GraphNode *node;
    Buffer *dependencies = &stream->dependencies;
    TRY(graph_add(&node, stream->capture, node_list(dependencies), node_count(dependencies), work));
    node->is_captured = true;
    buffer_truncate(dependencies, 0);
    return nodes_append(dependencies, node);
}

CUresult capture_add(Stream *stream, const Work *work)
{
    if (stream->capture->invalidated)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    if (work->type == CU_GRAPH_NODE_TYPE_HOST && work->host.callback)
        return capture_fail(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    pthread_mutex_lock(&stream->context->lock);
    CUresult result = add_node(stream, work);
    pthread_mutex_unlock(&stream->context->lock);
    return result;
}

static CUresult add_missing(Buffer *nodes, const Buffer *others)
{
    for (size_t i = 0; i < node_count(others); i++) {
        if (!nodes_hold(nodes, node_list(others)[i]))
            TRY(nodes_append(nodes, node_list(others)[i]));
    }
    return CUDA_SUCCESS;
}

CUresult capture_record(Stream *stream, CapturePoint *point)
{
    pthread_mutex_lock(&stream->context->lock);
    point->capture_id = stream->capture->capture_id;
    buffer_truncate(&point->nodes, 0);
    CUresult result = add_missing(&point->nodes, &stream->dependencies);
    pthread_mutex_unlock(&stream->context->lock);
    return result;
}

static CUresult join(Stream *stream, const CapturePoint *point)
{
    if (stream->capture && stream->capture->capture_id != point->capture_id)
        return capture_fail(stream, CUDA_ERROR_STREAM_CAPTURE_MERGE);
    Stream *other;
    LIST_FOREACH (other, &stream->context->streams, link) {
        if (other->capture && other->capture->capture_id == point->capture_id)
            stream->capture = other->capture;
    }
    REQUIRE(stream->capture);
    return add_missing(&stream->dependencies, &point->nodes);
}

CUresult capture_join(Stream *stream, const CapturePoint *point)
{
    if (!stream->queue)
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    pthread_mutex_lock(&stream->context->lock);
    CUresult result = join(stream, point);
    pthread_mutex_unlock(&stream->context->lock);
    return result;
}

/* ---- Ending ---- */

static Graph *stop(Stream *origin)
{
    Graph *graph = origin->capture;
    Stream *stream;
    pthread_mutex_lock(&origin->context->lock);
    LIST_FOREACH (stream, &origin->context->streams, link) {
        if (stream->capture == graph) {
            stream->capture = NULL;
            buffer_free(&stream->dependencies);
        }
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

static CUresult check_complete(const Stream *origin)
{
    const Graph *graph = origin->capture;
    if (graph->invalidated)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    for (size_t i = 0; i < node_count(&graph->nodes); i++) {
        const GraphNode *node = node_list(&graph->nodes)[i];
        if (node->is_captured && !node_count(&node->successors) && !nodes_hold(&origin->dependencies, node)) {
            call_explain("the stream that began the capture has not waited for all the work of the others");
            return CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
        }
    }
    return CUDA_SUCCESS;
}

CUresult capture_end(CUstream stream, CUgraph *captured)
{
    TRY(stream_find(stream, &stream));
    if (!stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (stream->capture->origin != stream)
        return capture_fail(stream, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    if (!stream->capture->is_relaxed && !pthread_equal(stream->capture->thread, pthread_self()))
        return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    CUresult result = check_complete(stream);
    Graph *graph = stop(stream);
    if (captured)
        *captured = result ? NULL : graph;
    if (result || !captured)
        graph_destroy(graph);
    return result;
}

/* ---- Queries ---- */

static bool blocking_stream_captures(Context *context)
{
    Stream *stream;
    pthread_mutex_lock(&context->lock);
    LIST_FOREACH (stream, &context->streams, link) {
        if (stream_is_blocking(stream) && stream->capture)
            break;
    }
    pthread_mutex_unlock(&context->lock);
    return stream;
}

CUresult capture_info(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *captured,
                      const CUgraphNode **dependencies, const CUgraphEdgeData **edges, size_t *dependency_count)
{
    REQUIRE(status);
    TRY(stream_find(stream, &stream));
    if (!stream->queue && blocking_stream_captures(stream->context))
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    Graph *graph = stream->capture;
    *status = !graph               ? CU_STREAM_CAPTURE_STATUS_NONE
              : graph->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                   : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    size_t count = node_count(&stream->dependencies);
    if (id)
        *id = graph ? graph->capture_id : 0;
    if (captured)
        *captured = graph;
    if (dependencies)
        *dependencies = count ? node_list(&stream->dependencies) : NULL;
    if (dependency_count)
        *dependency_count = count;
    if (!edges)
        return CUDA_SUCCESS;
    if (count * sizeof **edges > stream->edge_data.size)
        buffer_pad_to(&stream->edge_data, count * sizeof **edges);
    *edges = count ? (const CUgraphEdgeData *)stream->edge_data.data : NULL;
    return stream->edge_data.failed ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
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

/* The mode says which calls are refused during a capture; none is here, beyond those that use its streams. */
CUresult capture_exchange_mode(CUstreamCaptureMode *mode)
{
    static _Thread_local CUstreamCaptureMode current;
    REQUIRE(mode && *mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
    CUstreamCaptureMode previous = current;
    current = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}
