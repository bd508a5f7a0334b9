/* Stream capture. Each stream that takes part has the nodes that its next one will follow, and events carry those from
 * one stream to another. */
#include "cuda/driver/graph.h"
#include "cuda/driver/memory.h"

#include <stdatomic.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, Graph) captures;
static atomic_size_t capture_count; /* so that a wait needs no lock while nothing captures */
static _Thread_local CUstreamCaptureMode thread_mode;

static CUresult add_missing(Buffer *nodes, const CUgraphNode *others, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!nodes_hold(nodes, others[i]))
            TRY(nodes_append(nodes, others[i]));
    }
    return CUDA_SUCCESS;
}

/* Without a graph, it creates one. */
static CUresult begin(Stream *stream, Placement placement, CUstreamCaptureMode mode)
{
    Graph *graph = placement.graph;
    REQUIRE(mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
    TRY(stream_find(stream, &stream));
    if (!stream->queue)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (stream->capture || (graph && graph->capture_id))
        return CUDA_ERROR_ILLEGAL_STATE;
    buffer_free(&stream->dependencies);
    TRY(graph ? add_missing(&stream->dependencies, placement.dependencies, placement.count) : graph_create(&graph, 0));
    graph->capture_id = unique_id();
    graph->origin = stream;
    graph->thread = pthread_self();
    graph->mode = mode;
    graph->is_borrowed = placement.graph;
    graph->invalidated = false;
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&captures, graph, capture_link);
    capture_count++;
    pthread_mutex_unlock(&lock);
    pthread_mutex_lock(&stream->context->lock);
    stream->capture = graph;
    pthread_mutex_unlock(&stream->context->lock);
    return CUDA_SUCCESS;
}

/* Here and below, the edges to the next node are full ones whatever their data. */
CUresult capture_begin_into(CUstream stream, CUgraph graph, const CUgraphNode *dependencies,
                            const CUgraphEdgeData *data, size_t count, CUstreamCaptureMode mode)
{
    Placement placement = {graph, dependencies, count, data};
    TRY(graph_check_placement(placement));
    return begin(stream, placement, mode);
}

CUresult capture_begin(CUstream stream, CUstreamCaptureMode mode)
{
    return begin(stream, (Placement){0}, mode);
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

CUresult capture_refuse_query(const CapturePoint *point)
{
    Graph *graph;
    if (!point->capture_id)
        return CUDA_SUCCESS;
    pthread_mutex_lock(&lock);
    LIST_FOREACH (graph, &captures, capture_link) {
        if (graph->capture_id == point->capture_id)
            graph->invalidated = true;
    }
    pthread_mutex_unlock(&lock);
    return CUDA_ERROR_CAPTURED_EVENT;
}

static bool forbids_unordered_calls(const Graph *graph)
{
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED || graph->mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    return pthread_equal(graph->thread, pthread_self()) ||
           (thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL && graph->mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
}

CUresult capture_refuse_unordered(void)
{
    Graph *graph;
    bool is_forbidden = false;
    if (!capture_count)
        return CUDA_SUCCESS;
    pthread_mutex_lock(&lock);
    LIST_FOREACH (graph, &captures, capture_link) {
        if (forbids_unordered_calls(graph))
            graph->invalidated = is_forbidden = true;
    }
    pthread_mutex_unlock(&lock);
    if (!is_forbidden)
        return CUDA_SUCCESS;
    call_explain("a stream is capturing, in a mode that forbids this call; a launch of the graph would not repeat it");
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

/* ---- Nodes and their order ---- */

/* Takes the context's lock, unless it fails. */
static CUresult begin_node(Stream *stream, Placement *placement)
{
    if (stream->capture->invalidated)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    pthread_mutex_lock(&stream->context->lock);
    *placement = (Placement){stream->capture, node_list(&stream->dependencies), node_count(&stream->dependencies)};
    return CUDA_SUCCESS;
}

static CUresult end_node(Stream *stream, CUresult result, GraphNode *const *node)
{
    if (!result) {
        (*node)->is_captured = true;
        buffer_truncate(&stream->dependencies, 0);
        result = nodes_append(&stream->dependencies, *node);
    }
    pthread_mutex_unlock(&stream->context->lock);
    return result;
}

CUresult capture_add(Stream *stream, const Work *work)
{
    GraphNode *node;
    Placement placement;
    if (work->type == CU_GRAPH_NODE_TYPE_HOST && work->host.callback)
        return capture_fail(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    TRY(begin_node(stream, &placement));
    return end_node(stream, graph_add(&node, placement, work), &node);
}

CUresult capture_allocation(Stream *stream, size_t size, CUdeviceptr *address)
{
    GraphNode *node;
    Placement placement;
    /* Allocating may have to wait for the device, which must not happen under the lock. */
    memory_make_room(stream->context, size);
    TRY(begin_node(stream, &placement));
    return end_node(stream, graph_add_allocation_at(&node, placement, stream->context, size, address), &node);
}

CUresult capture_free(Stream *stream, CUdeviceptr address)
{
    GraphNode *node;
    Placement placement;
    TRY(begin_node(stream, &placement));
    return end_node(stream, graph_add_free_at(&node, placement, address), &node);
}

CUresult capture_set_dependencies(CUstream stream, CUgraphNode *dependencies, const CUgraphEdgeData *data, size_t count,
                                  unsigned flags)
{
    REQUIRE(flags <= CU_STREAM_SET_CAPTURE_DEPENDENCIES);
    TRY(stream_find(stream, &stream));
    if (!stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    TRY(graph_check_placement((Placement){stream->capture, dependencies, count, data}));
    /* The nodes may be those that cuStreamGetCaptureInfo gave, in the stream's own buffer. */
    Buffer next = {0};
    pthread_mutex_lock(&stream->context->lock);
    CUresult result =
        add_missing(&next, node_list(&stream->dependencies), flags ? 0 : node_count(&stream->dependencies));
    if (!result)
        result = add_missing(&next, dependencies, count);
    buffer_free(result ? &next : &stream->dependencies);
    if (!result)
        stream->dependencies = next;
    pthread_mutex_unlock(&stream->context->lock);
    return result;
}

CUresult capture_set_dependencies_v1(CUstream stream, CUgraphNode *dependencies, size_t count, unsigned flags)
{
    return capture_set_dependencies(stream, dependencies, NULL, count, flags);
}

CUresult capture_record(Stream *stream, CapturePoint *point)
{
    pthread_mutex_lock(&stream->context->lock);
    point->capture_id = stream->capture->capture_id;
    buffer_truncate(&point->nodes, 0);
    CUresult result = add_missing(&point->nodes, node_list(&stream->dependencies), node_count(&stream->dependencies));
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
    return add_missing(&stream->dependencies, node_list(&point->nodes), node_count(&point->nodes));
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
    pthread_mutex_lock(&lock);
    LIST_REMOVE(graph, capture_link);
    capture_count--;
    graph->capture_id = 0;
    pthread_mutex_unlock(&lock);
    for (size_t i = 0; i < node_count(&graph->nodes); i++)
        node_list(&graph->nodes)[i]->is_captured = false;
    return graph;
}

static void discard(Graph *graph)
{
    if (!graph->is_borrowed)
        graph_destroy(graph);
}

void capture_leave(Stream *stream)
{
    if (stream->capture && stream->capture->origin == stream)
        discard(stop(stream));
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
    if (stream->capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        !pthread_equal(stream->capture->thread, pthread_self()))
        return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    CUresult result = check_complete(stream);
    Graph *graph = stop(stream);
    if (captured)
        *captured = result ? NULL : graph;
    if (result || !captured)
        discard(graph);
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

CUresult capture_exchange_mode(CUstreamCaptureMode *mode)
{
    REQUIRE(mode && *mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
    CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}
