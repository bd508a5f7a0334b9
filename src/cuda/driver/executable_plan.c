/* Makes plans of graphs, and holds one plan against another for an update. */
#include "cuda/driver/executable.h"

#include <stdlib.h>

void step_free(Step *step)
{
    for (size_t i = 0; i < step->body_count; i++)
        plan_free(&step->bodies[i]);
    free(step->bodies);
    work_free(&step->work);
}

void plan_free(Plan *plan)
{
    for (size_t i = 0; i < plan->count; i++)
        step_free(&plan->steps[i]);
    EACH_CONDITION (condition, &plan->conditions)
        graph_memory_release(condition->cell);
    buffer_free(&plan->conditions);
    free(plan->steps);
    free(plan->dependencies);
}

static CUresult start_step(Step *step, const Work *work, size_t body_count)
{
    TRY(work_keep(work, &step->work));
    if (body_count && !(step->bodies = calloc(body_count, sizeof(Plan))))
        return CUDA_ERROR_OUT_OF_MEMORY;
    step->body_count = body_count;
    return CUDA_SUCCESS;
}

CUresult step_copy(Step *copy, const Step *step)
{
    *copy = (Step){.is_disabled = step->is_disabled};
    TRY(start_step(copy, &step->work, step->body_count));
    for (size_t i = 0; i < step->body_count; i++) {
        Plan *body = &copy->bodies[i];
        if (!(body->steps = calloc(step->bodies[i].count + 1, sizeof(Step))))
            return CUDA_ERROR_OUT_OF_MEMORY;
        for (size_t k = 0; k < step->bodies[i].count; k++)
            TRY(step_copy(&body->steps[body->count++], &step->bodies[i].steps[k]));
    }
    return CUDA_SUCCESS;
}

/* ---- From a graph ---- */

/* Where a walk through the predecessors stands with one node. */
typedef struct Visit {
    enum { UNSEEN, OPEN, PLACED } state;
    size_t next_predecessor, position;
    GraphNode *came_from;
} Visit;

/* Gives each step its node. They keep the order in which they were added, as far as their edges allow. */
static CUresult sort_nodes(Plan *plan, const Graph *graph, Visit *visits)
{
    for (size_t i = 0; i < node_count(&graph->nodes); i++) {
        for (GraphNode *node = node_list(&graph->nodes)[i]; node && visits[node->index].state != PLACED;) {
            Visit *visit = &visits[node->index];
            visit->state = OPEN;
            if (visit->next_predecessor == node_count(&node->predecessors)) {
                visit->state = PLACED;
                visit->position = plan->count++;
                plan->steps[visit->position].node = node;
                node = visit->came_from;
                continue;
            }
            GraphNode *predecessor = node_list(&node->predecessors)[visit->next_predecessor++];
            if (visits[predecessor->index].state == OPEN) {
                call_explain("the graph has a cycle");
                return CUDA_ERROR_INVALID_VALUE;
            }
            if (visits[predecessor->index].state == UNSEEN) {
                visits[predecessor->index].came_from = node;
                node = predecessor;
            }
        }
    }
    return CUDA_SUCCESS;
}

static void note_dependencies(Plan *plan, const Visit *visits)
{
    size_t *next = plan->dependencies;
    for (Step *step = plan->steps; step < plan->steps + plan->count; step++) {
        step->node_id = step->node->handle.id;
        step->is_last = !step->node->successors.size;
        step->dependencies = next;
        step->dependency_count = node_count(&step->node->predecessors);
        for (size_t i = 0; i < step->dependency_count; i++)
            *next++ = visits[node_list(&step->node->predecessors)[i]->index].position;
    }
}

static CUresult order_steps(Plan *plan, const Graph *graph)
{
    size_t count = node_count(&graph->nodes), edges = 0;
    for (size_t i = 0; i < count; i++)
        edges += node_count(&node_list(&graph->nodes)[i]->predecessors);
    Visit *visits = calloc(count + 1, sizeof *visits);
    plan->steps = calloc(count + 1, sizeof(Step));
    plan->dependencies = calloc(edges + 1, sizeof(size_t));
    CUresult result =
        visits && plan->steps && plan->dependencies ? sort_nodes(plan, graph, visits) : CUDA_ERROR_OUT_OF_MEMORY;
    if (!result)
        note_dependencies(plan, visits);
    free(visits);
    return result;
}

static CUresult take_conditions(Plan *plan, const Graph *graph, PlanFailure *failure)
{
    EACH_CONDITION (condition, &graph->conditions) {
        if (!condition->is_used) {
            call_explain("no node uses one of the graph's conditional handles");
            failure->reason = CUDA_GRAPH_INSTANTIATE_CONDITIONAL_HANDLE_UNUSED;
            return CUDA_ERROR_INVALID_VALUE;
        }
        buffer_append(&plan->conditions, condition, sizeof *condition);
        if (plan->conditions.failed)
            return CUDA_ERROR_OUT_OF_MEMORY;
        graph_memory_retain(condition->cell);
    }
    return CUDA_SUCCESS;
}

static bool is_conditional(const Graph *graph)
{
    return graph->parent &&
           (graph->parent->work.type == CU_GRAPH_NODE_TYPE_CONDITIONAL || is_conditional(graph->parent->graph));
}

static CUresult check_may_be_conditional(GraphNode *node, PlanFailure *failure)
{
    CUgraphNodeType type = node->work.type;
    if (type <= CU_GRAPH_NODE_TYPE_MEMSET || type == CU_GRAPH_NODE_TYPE_EMPTY || node->body_count)
        return CUDA_SUCCESS;
    call_explain("the body of a conditional node may hold only kernels, copies, fills and graphs of them");
    *failure = (PlanFailure){node, CUDA_GRAPH_INSTANTIATE_NODE_OPERATION_NOT_SUPPORTED};
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult plan_create(Plan *plan, const Graph *graph, Buffer *holds, PlanFailure *failure)
{
    CUresult result = order_steps(plan, graph);
    if (result == CUDA_ERROR_INVALID_VALUE)
        failure->reason = CUDA_GRAPH_INSTANTIATE_INVALID_STRUCTURE;
    TRY(result);
    TRY(take_conditions(plan, graph, failure));
    bool is_restricted = is_conditional(graph);
    for (Step *step = plan->steps; step < plan->steps + plan->count; step++) {
        if (is_restricted)
            TRY(check_may_be_conditional(step->node, failure));
        TRY(start_step(step, &step->node->work, step->node->body_count));
        for (size_t i = 0; i < step->body_count; i++)
            TRY(plan_create(&step->bodies[i], step->node->bodies[i], holds, failure));
    }
    return holds_copy(holds, &graph->holds);
}

Step *plan_find(Plan *plan, const GraphNode *node)
{
    for (size_t i = 0; i < plan->count; i++) {
        size_t position = (plan->last_found + i) % plan->count;
        Step *step = &plan->steps[position], *found = step->node_id == node->handle.id ? step : NULL;
        for (size_t k = 0; !found && k < step->body_count; k++)
            found = plan_find(&step->bodies[k], node);
        if (found) {
            plan->last_found = position;
            return found;
        }
    }
    return NULL;
}

/* ---- Updates ---- */

static bool pair(Step *step, Step *old)
{
    if (!step->partner && !old->partner) {
        step->partner = old;
        old->partner = step;
    }
    return step->partner == old;
}

/* Returns the first that is left without a partner, or NULL. */
static const Step *pair_last_steps(Plan *next, Plan *plan)
{
    size_t old = 0;
    for (size_t i = 0; i < next->count; i++) {
        if (!next->steps[i].is_last)
            continue;
        while (old < plan->count && !plan->steps[old].is_last)
            old++;
        if (old == plan->count)
            return &next->steps[i];
        pair(&next->steps[i], &plan->steps[old++]);
    }
    return NULL;
}

static CUgraphExecUpdateResultInfo inherit_step(Step *step)
{
    const Step *old = step->partner;
    if (step->work.type != old->work.type)
        return (CUgraphExecUpdateResultInfo){CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED, step->node};
    if (step->body_count != old->body_count || (step->work.type == CU_GRAPH_NODE_TYPE_CONDITIONAL &&
                                                step->work.memory.conditional != old->work.memory.conditional))
        return (CUgraphExecUpdateResultInfo){CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED, step->node};
    step->node_id = old->node_id;
    step->is_disabled = old->is_disabled;
    CUgraphExecUpdateResultInfo outcome = {0};
    for (size_t i = 0; i < step->body_count && !outcome.result; i++)
        outcome = plan_inherit(&step->bodies[i], &old->bodies[i]);
    return outcome;
}

/* As in CUDA, the nodes without successors pair off in the order in which they were added, and the predecessors of a
 * pair in the order of their edges. So going backwards, each step has its partner by the time that it is met. */
CUgraphExecUpdateResultInfo plan_inherit(Plan *next, Plan *plan)
{
    CUgraphExecUpdateResultInfo outcome = {CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED};
    for (size_t i = 0; i < plan->count; i++)
        plan->steps[i].partner = NULL;
    if (next->count != plan->count)
        return outcome;
    const Step *unpaired = pair_last_steps(next, plan);
    if (unpaired)
        return (CUgraphExecUpdateResultInfo){outcome.result, unpaired->node};
    for (size_t position = next->count; position--;) {
        Step *step = &next->steps[position];
        outcome.errorNode = step->node;
        if (step->dependency_count != step->partner->dependency_count)
            return outcome;
        for (size_t i = 0; i < step->dependency_count; i++) {
            Step *predecessor = &next->steps[step->dependencies[i]];
            if (!pair(predecessor, &plan->steps[step->partner->dependencies[i]])) {
                outcome.errorFromNode = predecessor->node;
                return outcome;
            }
        }
    }
    outcome = (CUgraphExecUpdateResultInfo){0};
    for (size_t i = 0; i < next->count && !outcome.result; i++)
        outcome = inherit_step(&next->steps[i]);
    return outcome;
}
