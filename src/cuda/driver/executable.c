/* Instantiated graphs: their life, their launches and their updates. */
#include "cuda/driver/executable.h"

enum { ALL_INSTANTIATE_FLAGS = 15 };

typedef struct Executable {
    Handle handle;
    Plan plan;
    unsigned long long flags;
    Buffer holds;
    struct {
        unsigned long long stream_id, context_id, event_id;
        CUevent end; /* which is destroyed with its context */
    } last_launch;
} Executable;

/* Of the flags, only the one that frees at each launch changes a result here. */
static CUresult instantiate(CUgraphExec *created, Graph *graph, unsigned long long flags, PlanFailure *failure)
{
    *failure = (PlanFailure){NULL, CUDA_GRAPH_INSTANTIATE_ERROR};
    REQUIRE(created && flags <= ALL_INSTANTIATE_FLAGS);
    TRY(graph_check(graph));
    if (handle_lives(graph->executable, graph->executable_id) && graph_has_state(graph)) {
        call_explain("a graph with memory nodes or conditional nodes has one executable at a time");
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    Executable *executable = handle_new(sizeof *executable, HANDLE_EXECUTABLE);
    if (!executable)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = plan_create(&executable->plan, graph, &executable->holds, failure);
    if (result) {
        executable_destroy(executable);
        return result;
    }
    executable->flags = flags;
    graph->executable = *created = executable;
    graph->executable_id = executable->handle.id;
    failure->reason = CUDA_GRAPH_INSTANTIATE_SUCCESS;
    return CUDA_SUCCESS;
}

CUresult executable_create(CUgraphExec *created, CUgraph graph, unsigned long long flags)
{
    PlanFailure failure;
    return instantiate(created, graph, flags, &failure);
}

CUresult executable_create_v1(CUgraphExec *created, CUgraph graph, CUgraphNode *failed_node, char *log, size_t log_size)
{
    PlanFailure failure;
    CUresult result = instantiate(created, graph, 0, &failure);
    if (failed_node)
        *failed_node = failure.node;
    if (log && log_size)
        *log = '\0';
    return result;
}

CUresult executable_create_with(CUgraphExec *created, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *parameters)
{
    PlanFailure failure;
    REQUIRE(parameters);
    CUresult result = instantiate(created, graph, parameters->flags, &failure);
    parameters->hErrNode_out = failure.node;
    parameters->result_out = failure.reason;
    return result;
}

CUresult executable_flags(CUgraphExec executable, cuuint64_t *flags)
{
    REQUIRE(flags && !handle_check(executable, HANDLE_EXECUTABLE));
    /* NVIDIA's driver reports neither of these. */
    *flags = executable->flags &
             ~(cuuint64_t)(CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD | CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY);
    return CUDA_SUCCESS;
}

static CUevent end_of_last_launch(const Executable *executable)
{
    return handle_lives(executable->last_launch.end, executable->last_launch.event_id) ? executable->last_launch.end
                                                                                       : NULL;
}

CUresult executable_destroy(CUgraphExec executable)
{
    REQUIRE(!handle_check(executable, HANDLE_EXECUTABLE));
    plan_free(&executable->plan);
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
    if (!stream->capture)
        TRY(follow_last_launch(executable, stream));
    TRY(plan_launch(&executable->plan, stream, executable->flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH));
    TRY(holds_extend(&executable->holds, stream));
    return stream->capture ? CUDA_SUCCESS : note_launch(executable, stream);
}

/* ---- Updates ---- */

CUresult executable_find_step(CUgraphExec executable, const GraphNode *node, Step **step)
{
    REQUIRE(!handle_check(executable, HANDLE_EXECUTABLE) && !handle_check(node, HANDLE_NODE));
    REQUIRE(*step = plan_find(&executable->plan, node));
    return CUDA_SUCCESS;
}

/* On success `holds` has gained those of the graph. */
static CUresult replace_plan(Plan *plan, const Graph *graph, Buffer *holds, CUgraphExecUpdateResultInfo *outcome)
{
    Plan next = {0};
    Buffer next_holds = {0};
    PlanFailure failure = {0};
    TRY(graph_check(graph));
    CUresult result = plan_create(&next, graph, &next_holds, &failure);
    outcome->errorNode = failure.node;
    if (!result)
        *outcome = plan_inherit(&next, plan);
    if (result != CUDA_ERROR_OUT_OF_MEMORY)
        result = outcome->result ? CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE : holds_copy(holds, &next_holds);
    holds_free(&next_holds);
    plan_free(result ? &next : plan);
    if (!result)
        *plan = next;
    return result;
}

CUresult executable_update(CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo *outcome)
{
    Buffer holds = {0};
    REQUIRE(outcome);
    *outcome = (CUgraphExecUpdateResultInfo){CU_GRAPH_EXEC_UPDATE_ERROR};
    REQUIRE(!handle_check(executable, HANDLE_EXECUTABLE));
    CUresult result = replace_plan(&executable->plan, graph, &holds, outcome);
    holds_free(result ? &holds : &executable->holds);
    if (!result)
        executable->holds = holds;
    return result;
}

CUresult executable_update_v1(CUgraphExec executable, CUgraph graph, CUgraphNode *failed_node,
                              CUgraphExecUpdateResult *reason)
{
    CUgraphExecUpdateResultInfo outcome;
    CUresult result = executable_update(executable, graph, &outcome);
    if (failed_node)
        *failed_node = outcome.errorNode;
    if (reason)
        *reason = outcome.result;
    return result;
}

CUresult executable_set_child(CUgraphExec executable, CUgraphNode node, CUgraph child)
{
    Step *step;
    CUgraphExecUpdateResultInfo outcome = {CU_GRAPH_EXEC_UPDATE_ERROR};
    TRY(executable_find_step(executable, node, &step));
    REQUIRE(step->work.type == CU_GRAPH_NODE_TYPE_GRAPH);
    return replace_plan(step->bodies, child, &executable->holds, &outcome);
}

static CUresult find_switchable(CUgraphExec executable, const GraphNode *node, Step **step)
{
    TRY(executable_find_step(executable, node, step));
    REQUIRE((*step)->work.type <= CU_GRAPH_NODE_TYPE_MEMSET);
    return CUDA_SUCCESS;
}

CUresult executable_enable(CUgraphExec executable, CUgraphNode node, unsigned is_enabled)
{
    Step *step;
    TRY(find_switchable(executable, node, &step));
    step->is_disabled = !is_enabled;
    return CUDA_SUCCESS;
}

CUresult executable_is_enabled(CUgraphExec executable, CUgraphNode node, unsigned *is_enabled)
{
    Step *step;
    REQUIRE(is_enabled);
    TRY(find_switchable(executable, node, &step));
    *is_enabled = !step->is_disabled;
    return CUDA_SUCCESS;
}
