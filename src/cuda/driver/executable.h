/* An instantiated graph is a plan: its nodes' work in one order that their edges allow, which a launch puts on its
 * stream. The graph may change or end afterwards. */
#ifndef GPULINK_CUDA_DRIVER_EXECUTABLE_H
#define GPULINK_CUDA_DRIVER_EXECUTABLE_H

#include "cuda/driver/graph.h"

typedef struct Step {
    GraphNode *node; /* which may be gone */
    unsigned long long node_id;
    Work work;
    bool is_disabled;
    struct Plan *bodies;
    size_t body_count;

    /* For holding one plan against another. */
    const size_t *dependencies; /* the positions of its predecessors */
    size_t dependency_count;
    bool is_last; /* it has no successor */
    struct Step *partner;
} Step;

typedef struct Plan {
    Step *steps;
    size_t count;
    size_t *dependencies;
    Buffer conditions; /* that its graph created */
    size_t last_found; /* programs update nodes in order */
} Plan;

/* ---- executable_plan.c ---- */

typedef struct PlanFailure {
    GraphNode *node;
    CUgraphInstantiateResult reason;
} PlanFailure;

/* Adds the holds of the graph and of its bodies to `holds`. Free the plan whatever the result. */
CUresult plan_create(Plan *plan, const Graph *graph, Buffer *holds, PlanFailure *failure);
void plan_free(Plan *plan);

/* A copy that can only be run. Free it whatever the result. */
CUresult step_copy(Step *copy, const Step *step);
void step_free(Step *step);

/* NULL if the node is in neither the plan nor its bodies. */
Step *plan_find(Plan *plan, const GraphNode *node);

/* Prepares `next` to take the place of `plan`, if they have the same shape: its steps then answer to the old nodes. */
CUgraphExecUpdateResultInfo plan_inherit(Plan *next, Plan *plan);

/* ---- executable_run.c ---- */

/* Queues the plan, or captures it; or does neither if it uses something that has ended. */
CUresult plan_launch(const Plan *plan, Stream *stream, bool frees_first);

/* ---- executable.c ---- */

CUresult executable_find_step(CUgraphExec executable, const GraphNode *node, Step **step);

#endif
