/* Instantiated graphs: the nodes' work in one order that their edges allow, which a launch puts on its stream. */
#include "cuda/driver/graph.h"

#include <stdlib.h>

typedef struct Step {
    unsigned long long node_id; /* the graph may be gone */
    Work work;
} Step;

typedef struct Executable {
    Handle handle;
    Step *steps;
    size_t count;
    Buffer holds;
    size_t last_found; /* programs update nodes in order */
    struct {
        unsigned long long stream_id, context_id, event_id;
        CUevent end; /* which is destroyed with its context */
    } last_launch;
} Executable;

/* `waiting` has a zero for each node. `order` doubles as the queue of nodes that wait for none. */
static CUresult sort_nodes(const Graph *graph, size_t *waiting, const GraphNode **order)
{
    GraphNode **nodes = node_list(&graph->nodes);
    size_t count = node_count(&graph->nodes), sorted = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < node_count(&nodes[i]->successors); j++)
            waiting[node_list(&nodes[i]->successors)[j]->index]++;
    }
    for (size_t i = 0; i < count; i++) {
        if (waiting[i] == 0)
            order[sorted++] = nodes[i];
    }
    for (size_t i = 0; i < sorted; i++) {
        const Buffer *successors = &order[i]->successors;
        for (size_t j = 0; j < node_count(successors); j++) {
            if (--waiting[node_list(successors)[j]->index] == 0)
                order[sorted++] = node_list(successors)[j];
        }
    }
    if (sorted == count)
        return CUDA_SUCCESS;
    call_explain("the graph has a cycle");
    return CUDA_ERROR_INVALID_VALUE;
}

static CUresult fill_steps(Executable *executable, const Graph *graph)
{
    size_t count = node_count(&graph->nodes);
    size_t *waiting = calloc(count + 1, sizeof *waiting);
    const GraphNode **order = calloc(count + 1, sizeof(GraphNode *));
    executable->steps = calloc(count + 1, sizeof(Step));
    CUresult result =
        waiting && order && executable->steps ? sort_nodes(graph, waiting, order) : CUDA_ERROR_OUT_OF_MEMORY;
    for (size_t i = 0; i < count && !result; i++) {
        Step *step = &executable->steps[executable->count++];
        step->node_id = order[i]->handle.id;
        result = work_keep(&order[i]->work, &step->work);
    }
    free(waiting);
    free(order);
    return result ? result : holds_copy(&executable->holds, &graph->holds);
}

/* The flags concern uploads, priorities and nodes that allocate, none of which changes a result here. */
CUresult executable_create(CUgraphExec *created, CUgraph graph, unsigned long long flags)
{
    if (flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH)
        return CUDA_ERROR_NOT_SUPPORTED;
    REQUIRE(created && !handle_check(graph, HANDLE_GRAPH));
    Executable *executable = handle_new(sizeof *executable, HANDLE_EXECUTABLE);
    if (!executable)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = fill_steps(executable, graph);
    if (result)
        executable_destroy(executable);
    else
        *created = executable;
    return result;
}

CUresult executable_create_v1(CUgraphExec *created, CUgraph graph, CUgraphNode *failed_node, char *log, size_t log_size)
{
    if (failed_node)
        *failed_node = NULL;
    if (log && log_size)
        *log = '\0';
    return executable_create(created, graph, 0);
}

CUresult executable_create_with(CUgraphExec *created, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *parameters)
{
    REQUIRE(parameters);
    CUresult result = executable_create(created, graph, parameters->flags);
    parameters->hErrNode_out = NULL;
    parameters->result_out = result ? CUDA_GRAPH_INSTANTIATE_ERROR : CUDA_GRAPH_INSTANTIATE_SUCCESS;
    return result;
}

static CUevent end_of_last_launch(const Executable *executable)
{
    return handle_lives(executable->last_launch.end, executable->last_launch.event_id) ? executable->last_launch.end
                                                                                       : NULL;
}

CUresult executable_destroy(CUgraphExec executable)
{
    REQUIRE(!handle_check(executable, HANDLE_EXECUTABLE));
    for (size_t i = 0; i < executable->count; i++)
        work_free(&executable->steps[i].work);
    free(executable->steps);
    event_destroy(end_of_last_launch(executable));
    holds_free(&executable->holds);
    handle_delete(executable);
    return CUDA_SUCCESS;
}

CUresult executable_upload(CUgraphExec executable, CUstream stream)
{
    REQUIRE(!handle_check(executable, HANDLE_EXECUTABLE));
    return stream_find(stream, &stream);
}

/* Launches of one executable never overlap, whatever their streams. */
static CUresult follow_last_launch(const Executable *executable, Stream *stream)
{
    CUevent end = executable->last_launch.stream_id == stream->handle.id ? NULL : end_of_last_launch(executable);
    return end ? event_precede(stream, end, 0) : CUDA_SUCCESS;
}

static CUresult note_launch(Executable *executable, Stream *stream)
{
    if (executable->last_launch.context_id != stream->context->id) {
        event_destroy(end_of_last_launch(executable));
        TRY(event_create_in(stream->context, CU_EVENT_DISABLE_TIMING, &executable->last_launch.end));
        executable->last_launch.event_id = ((const Handle *)executable->last_launch.end)->id;
        executable->last_launch.context_id = stream->context->id;
    }
    executable->last_launch.stream_id = stream->handle.id;
    return event_record_plain(executable->last_launch.end, stream);
}

CUresult executable_launch(CUgraphExec executable, CUstream stream)
{
    REQUIRE(!handle_check(executable, HANDLE_EXECUTABLE));
    TRY(stream_find(stream, &stream));
    for (size_t i = 0; i < executable->count; i++)
        TRY(work_check_kept(&executable->steps[i].work));
    if (!stream->capture)
        TRY(follow_last_launch(executable, stream));
    for (size_t i = 0; i < executable->count; i++)
        TRY(work_submit(stream, &executable->steps[i].work));
    TRY(holds_extend(&executable->holds, stream));
    return stream->capture ? CUDA_SUCCESS : note_launch(executable, stream);
}

/* ---- Updates ---- */

static CUresult update(Executable *executable, const GraphNode *node, const Work *work)
{
    REQUIRE(!handle_check(executable, HANDLE_EXECUTABLE) && !handle_check(node, HANDLE_NODE));
    for (size_t i = 0; i < executable->count; i++) {
        size_t index = (executable->last_found + i) % executable->count;
        if (executable->steps[index].node_id == node->handle.id) {
            executable->last_found = index;
            return work_replace(&executable->steps[index].work, work);
        }
    }
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult executable_set_kernel_v1(CUgraphExec executable, CUgraphNode node,
                                  const CUDA_KERNEL_NODE_PARAMS_v1 *parameters)
{
    Work work;
    TRY(work_of_kernel(parameters, NULL, &work));
    return update(executable, node, &work);
}

CUresult executable_set_kernel(CUgraphExec executable, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v2 *parameters)
{
    Work work;
    TRY(work_of_kernel_node(parameters, &work));
    return update(executable, node, &work);
}

CUresult executable_set_copy(CUgraphExec executable, CUgraphNode node, const CUDA_MEMCPY3D *parameters,
                             CUcontext context)
{
    Work work;
    (void)context;
    TRY(work_of_copy(parameters, &work));
    return update(executable, node, &work);
}

CUresult executable_set_fill(CUgraphExec executable, CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS *parameters,
                             CUcontext context)
{
    Work work;
    (void)context;
    TRY(work_of_fill(parameters, &work));
    return update(executable, node, &work);
}

CUresult executable_set_host(CUgraphExec executable, CUgraphNode node, const CUDA_HOST_NODE_PARAMS *parameters)
{
    Work work;
    TRY(work_of_host(parameters, &work));
    return update(executable, node, &work);
}
