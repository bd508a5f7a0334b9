/* Each type of node: the calls that add one, change it in a graph or in an executable, and ask about it.
 * The context that some take does not matter: a node runs in that of the stream that the graph is launched on. */
#include "cuda/driver/executable.h"
#include "cuda/driver/memory.h"
#include "cuda/driver/module.h"

#include <stdlib.h>

static CUresult check_node(const GraphNode *node, CUgraphNodeType type)
{
    REQUIRE(!handle_check(node, HANDLE_NODE) && node->work.type == type);
    return CUDA_SUCCESS;
}

CUresult graph_node_type(CUgraphNode node, CUgraphNodeType *type)
{
    REQUIRE(type && !handle_check(node, HANDLE_NODE));
    *type = node->work.type;
    return CUDA_SUCCESS;
}

/* ---- Nodes that hold graphs or memory ---- */

static CUresult add_child(CUgraphNode *added, Placement placement, CUDA_CHILD_GRAPH_NODE_PARAMS given)
{
    Graph *body = given.graph;
    bool is_moved = given.ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE;
    REQUIRE(is_moved || given.ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_CLONE);
    TRY(graph_check_placement(placement));
    TRY(graph_check(body));
    const Graph *root = placement.graph;
    while (root->parent)
        root = root->parent->graph;
    REQUIRE(!is_moved || (!body->parent && !body->capture_id && body != root));
    if (!is_moved)
        TRY(graph_clone(&body, body));
    CUresult result = graph_add(added, placement, &(Work){CU_GRAPH_NODE_TYPE_GRAPH});
    if (!result)
        result = graph_give_bodies(*added, 1, body);
    if (result && !is_moved)
        graph_destroy(body);
    return result;
}

static CUresult add_allocation(CUgraphNode *added, Placement placement, CUDA_MEM_ALLOC_NODE_PARAMS *given)
{
    Context *context;
    const CUmemPoolProps *properties = &given->poolProps;
    REQUIRE(properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED && !properties->handleTypes);
    REQUIRE(properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE && !device_check(properties->location.id));
    TRY(context_any(&context));
    memory_make_room(context, given->bytesize);
    return graph_add_allocation_at(added, placement, context, given->bytesize, &given->dptr);
}

CUresult condition_create(CUgraphConditionalHandle *handle, CUgraph graph, CUcontext context, unsigned initial_value,
                          unsigned flags)
{
    Condition condition = {.initial_value = initial_value, .has_initial_value = flags};
    REQUIRE(handle && flags <= CU_GRAPH_COND_ASSIGN_DEFAULT);
    TRY(graph_check(graph));
    if (!context)
        TRY(context_any(&context));
    if (handle_check(context, HANDLE_CONTEXT) || !context->device)
        return CUDA_ERROR_INVALID_CONTEXT;
    TRY(graph_memory_create(context, sizeof initial_value, &condition.cell));
    buffer_append(&graph->conditions, &condition, sizeof condition);
    if (graph->conditions.failed) {
        graph_memory_release(condition.cell);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *handle = graph_memory_address(condition.cell);
    return CUDA_SUCCESS;
}

static Condition *find_condition(const Graph *graph, CUgraphConditionalHandle handle)
{
    for (; graph; graph = graph->parent ? graph->parent->graph : NULL) {
        EACH_CONDITION (condition, &graph->conditions) {
            if (graph_memory_address(condition->cell) == handle)
                return condition;
        }
    }
    return NULL;
}

static CUresult add_conditional(CUgraphNode *added, Placement placement, CUDA_CONDITIONAL_NODE_PARAMS *given)
{
    static const unsigned most_bodies[] = {
        [CU_GRAPH_COND_TYPE_IF] = 2, [CU_GRAPH_COND_TYPE_WHILE] = 1, [CU_GRAPH_COND_TYPE_SWITCH] = 1 << 20};
    TRY(graph_check_placement(placement));
    Condition *condition = find_condition(placement.graph, given->handle);
    REQUIRE(condition && !condition->is_used);
    REQUIRE(given->type < COUNT_OF(most_bodies) && given->size && given->size <= most_bodies[given->type]);
    TRY(graph_add(added, placement,
                  &(Work){CU_GRAPH_NODE_TYPE_CONDITIONAL, .memory = {condition->cell, .conditional = given->type}}));
    TRY(graph_give_bodies(*added, given->size, NULL));
    condition->is_used = true;
    given->phGraph_out = (*added)->bodies;
    return CUDA_SUCCESS;
}

/* ---- Any type ---- */

/* Of the types that hold nothing but their work. */
static CUresult work_of_node(const CUgraphNodeParams *given, Work *work)
{
    switch (given->type) {
    case CU_GRAPH_NODE_TYPE_KERNEL: return work_of_kernel_node(&given->kernel, work);
    case CU_GRAPH_NODE_TYPE_MEMCPY: return work_of_copy(&given->memcpy.copyParams, work);
    case CU_GRAPH_NODE_TYPE_MEMSET: return work_of_fill(&given->memset, work);
    case CU_GRAPH_NODE_TYPE_HOST: return work_of_host(&given->host, work);
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD: return work_of_record(given->event, work);
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT: return work_of_wait(given->event, work);
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP: return work_of_values(&given->memOp, work);
    case CU_GRAPH_NODE_TYPE_EMPTY: *work = (Work){CU_GRAPH_NODE_TYPE_EMPTY}; return CUDA_SUCCESS;
    default: return given->type <= CU_GRAPH_NODE_TYPE_CONDITIONAL ? CUDA_ERROR_NOT_SUPPORTED : CUDA_ERROR_INVALID_VALUE;
    }
}

/* Without memory for this, a query describes the same copy in other words. */
static void remember_copy(GraphNode *node, const CUgraphNodeParams *given)
{
    if (given->type == CU_GRAPH_NODE_TYPE_MEMCPY &&
        (node->given_copy || (node->given_copy = malloc(sizeof *node->given_copy))))
        *node->given_copy = given->memcpy.copyParams;
}

CUresult graph_add_any(CUgraphNode *added, CUgraph graph, const CUgraphNode *dependencies, const CUgraphEdgeData *data,
                       size_t count, CUgraphNodeParams *given)
{
    Placement placement = {graph, dependencies, count, data};
    Work work;
    REQUIRE(added && given);
    switch (given->type) {
    case CU_GRAPH_NODE_TYPE_GRAPH: return add_child(added, placement, given->graph);
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC: return add_allocation(added, placement, &given->alloc);
    case CU_GRAPH_NODE_TYPE_MEM_FREE: return graph_add_free_at(added, placement, given->free);
    case CU_GRAPH_NODE_TYPE_CONDITIONAL: return add_conditional(added, placement, &given->conditional);
    default: break;
    }
    TRY(work_of_node(given, &work));
    TRY(graph_add(added, placement, &work));
    remember_copy(*added, given);
    return CUDA_SUCCESS;
}

CUresult graph_add_any_v1(CUgraphNode *added, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                          CUgraphNodeParams *given)
{
    return graph_add_any(added, graph, dependencies, NULL, count, given);
}

static CUresult replace_child(GraphNode *node, Graph *graph)
{
    Graph *clone, *old = node->bodies[0];
    TRY(graph_clone(&clone, graph));
    old->parent = NULL;
    CUresult result = graph_destroy(old);
    if (result)
        graph_destroy(clone);
    node->bodies[0] = result ? old : clone;
    node->bodies[0]->parent = node;
    return result;
}

CUresult graph_set_any(CUgraphNode node, CUgraphNodeParams *given)
{
    Work work;
    REQUIRE(given);
    TRY(check_node(node, given->type));
    if (given->type == CU_GRAPH_NODE_TYPE_GRAPH)
        return replace_child(node, given->graph.graph);
    TRY(work_of_node(given, &work));
    TRY(work_replace(&node->work, &work));
    remember_copy(node, given);
    return CUDA_SUCCESS;
}

CUresult executable_set_any(CUgraphExec executable, CUgraphNode node, CUgraphNodeParams *given)
{
    Work work;
    Step *step;
    REQUIRE(given);
    if (given->type == CU_GRAPH_NODE_TYPE_GRAPH)
        return executable_set_child(executable, node, given->graph.graph);
    TRY(executable_find_step(executable, node, &step));
    TRY(work_of_node(given, &work));
    return work_replace(&step->work, &work);
}

/* ---- The calls for one type, which are older ---- */

/* The three calls, with parameters that are copied to the start of `member`, which is as large or larger. */
#define NODE_CALLS(add, set, update, Given, node_type, member, source, size)                                           \
    static CUgraphNodeParams *parameters_of_##add(Given given, CUgraphNodeParams *all)                                 \
    {                                                                                                                  \
        *all = (CUgraphNodeParams){CU_GRAPH_NODE_TYPE_##node_type};                                                    \
        return given ? (memcpy(&all->member, source, size), all) : NULL;                                               \
    }                                                                                                                  \
    CUresult add(CUgraphNode *added, CUgraph graph, const CUgraphNode *dependencies, size_t count, Given given)        \
    {                                                                                                                  \
        CUgraphNodeParams all;                                                                                         \
        return graph_add_any_v1(added, graph, dependencies, count, parameters_of_##add(given, &all));                  \
    }                                                                                                                  \
    CUresult set(CUgraphNode node, Given given)                                                                        \
    {                                                                                                                  \
        CUgraphNodeParams all;                                                                                         \
        return graph_set_any(node, parameters_of_##add(given, &all));                                                  \
    }                                                                                                                  \
    CUresult update(CUgraphExec executable, CUgraphNode node, Given given)                                             \
    {                                                                                                                  \
        CUgraphNodeParams all;                                                                                         \
        return executable_set_any(executable, node, parameters_of_##add(given, &all));                                 \
    }
#define STRUCT_CALLS(name, Struct, node_type, member)                                                                  \
    NODE_CALLS(graph_add_##name, graph_set_##name, executable_set_##name, const Struct *, node_type, member, given,    \
               sizeof(Struct))
#define EVENT_CALLS(name, node_type)                                                                                   \
    NODE_CALLS(graph_add_##name, graph_set_##name, executable_set_##name, CUevent, node_type, event, &given,           \
               sizeof(CUevent))
#define CALLS_WITH_CONTEXT(name, Struct, node_type, member)                                                            \
    static CUresult add_##name(CUgraphNode *added, CUgraph graph, const CUgraphNode *dependencies, size_t count,       \
                               const Struct *given);                                                                   \
    static CUresult update_##name(CUgraphExec executable, CUgraphNode node, const Struct *given);                      \
    NODE_CALLS(add_##name, graph_set_##name, update_##name, const Struct *, node_type, member, given, sizeof(Struct))  \
    CUresult graph_add_##name(CUgraphNode *added, CUgraph graph, const CUgraphNode *dependencies, size_t count,        \
                              const Struct *given, CUcontext context)                                                  \
    {                                                                                                                  \
        (void)context;                                                                                                 \
        return add_##name(added, graph, dependencies, count, given);                                                   \
    }                                                                                                                  \
    CUresult executable_set_##name(CUgraphExec executable, CUgraphNode node, const Struct *given, CUcontext context)   \
    {                                                                                                                  \
        (void)context;                                                                                                 \
        return update_##name(executable, node, given);                                                                 \
    }

STRUCT_CALLS(kernel_v1, CUDA_KERNEL_NODE_PARAMS_v1, KERNEL, kernel)
STRUCT_CALLS(kernel, CUDA_KERNEL_NODE_PARAMS_v2, KERNEL, kernel)
STRUCT_CALLS(host, CUDA_HOST_NODE_PARAMS, HOST, host)
STRUCT_CALLS(values, CUDA_BATCH_MEM_OP_NODE_PARAMS, BATCH_MEM_OP, memOp)
EVENT_CALLS(record, EVENT_RECORD)
EVENT_CALLS(wait, WAIT_EVENT)
CALLS_WITH_CONTEXT(copy, CUDA_MEMCPY3D, MEMCPY, memcpy.copyParams)
CALLS_WITH_CONTEXT(fill, CUDA_MEMSET_NODE_PARAMS, MEMSET, memset)

CUresult graph_add_empty(CUgraphNode *added, CUgraph graph, const CUgraphNode *dependencies, size_t count)
{
    return graph_add(added, (Placement){graph, dependencies, count}, &(Work){CU_GRAPH_NODE_TYPE_EMPTY});
}

CUresult graph_add_child(CUgraphNode *added, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                         CUgraph child)
{
    return add_child(added, (Placement){graph, dependencies, count}, (CUDA_CHILD_GRAPH_NODE_PARAMS){child});
}

CUresult graph_add_allocation(CUgraphNode *added, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                              CUDA_MEM_ALLOC_NODE_PARAMS *given)
{
    REQUIRE(given);
    return add_allocation(added, (Placement){graph, dependencies, count}, given);
}

CUresult graph_add_free(CUgraphNode *added, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                        CUdeviceptr address)
{
    return graph_add_free_at(added, (Placement){graph, dependencies, count}, address);
}

/* ---- Queries ---- */

static CUDA_KERNEL_NODE_PARAMS_v1 describe_kernel(const KernelWork *work)
{
    const uint32_t *grid = work->launch.grid, *block = work->launch.block;
    return (CUDA_KERNEL_NODE_PARAMS_v1){
        work->function,      grid[0], grid[1], grid[2], block[0], block[1], block[2], work->launch.shared_bytes,
        work_arguments(work)};
}

static CUDA_KERNEL_NODE_PARAMS_v2 describe_kernel_and_context(const KernelWork *work)
{
    CUDA_KERNEL_NODE_PARAMS_v1 first_fields = describe_kernel(work);
    CUDA_KERNEL_NODE_PARAMS_v2 all = {.kern = work->given == work->function ? NULL : work->given, .ctx = work->context};
    memcpy(&all, &first_fields, sizeof first_fields);
    return all;
}

static CUDA_MEM_ALLOC_NODE_PARAMS describe_allocation(const MemoryWork *work)
{
    return (CUDA_MEM_ALLOC_NODE_PARAMS){{CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE}},
                                        .bytesize = work->size,
                                        .dptr = graph_memory_address(work->block)};
}

static CUDA_MEMSET_NODE_PARAMS describe_fill(const FillWork *work)
{
    return (CUDA_MEMSET_NODE_PARAMS){
        work->destination.address, work->destination.pitch, work->value, work->element_size, work->width, work->height};
}

static CUmemorytype memory_type_of(const Rows *rows)
{
    CUmemorytype type = CU_MEMORYTYPE_HOST;
    if (rows->array)
        return CU_MEMORYTYPE_ARRAY;
    pointer_attribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, rows->address);
    return type;
}

/* The memory type says which of the three places counts. */
#define DESCRIBE_SIDE(side, rows)                                                                                      \
    .side##MemoryType = memory_type_of(&(rows)), .side##Device = (rows).address, .side##Host = (void *)(rows).address, \
    .side##Array = (rows).array, .side##XInBytes = (rows).array ? (rows).corner[0] : 0,                                \
    .side##Y = (rows).array ? (rows).corner[1] : 0, .side##Z = (rows).array ? (rows).corner[2] : 0,                    \
    .side##Pitch = (rows).pitch, .side##Height = (rows).pitch ? (rows).slice_pitch / (rows).pitch : 0

static CUDA_MEMCPY3D describe_copy(const CopyWork *work)
{
    return (CUDA_MEMCPY3D){DESCRIBE_SIDE(src, work->source), DESCRIBE_SIDE(dst, work->destination),
                           .WidthInBytes = work->width, .Height = work->height, .Depth = work->depth};
}

static CUDA_HOST_NODE_PARAMS describe_host(const HostWork *work)
{
    return (CUDA_HOST_NODE_PARAMS){work->function, work->context};
}

#define QUERY(name, Result, node_type, value)                                                                          \
    CUresult graph_get_##name(CUgraphNode node, __typeof__(Result) *result)                                            \
    {                                                                                                                  \
        REQUIRE(result);                                                                                               \
        TRY(check_node(node, CU_GRAPH_NODE_TYPE_##node_type));                                                         \
        *result = (value);                                                                                             \
        return CUDA_SUCCESS;                                                                                           \
    }

QUERY(kernel_v1, CUDA_KERNEL_NODE_PARAMS_v1, KERNEL, describe_kernel(&node->work.kernel))
QUERY(kernel, CUDA_KERNEL_NODE_PARAMS_v2, KERNEL, describe_kernel_and_context(&node->work.kernel))
QUERY(copy, CUDA_MEMCPY3D, MEMCPY, node->given_copy ? *node->given_copy : describe_copy(&node->work.copy))
QUERY(fill, CUDA_MEMSET_NODE_PARAMS, MEMSET, describe_fill(&node->work.fill))
QUERY(host, CUDA_HOST_NODE_PARAMS, HOST, describe_host(&node->work.host))
QUERY(child, CUgraph, GRAPH, node->bodies[0])
QUERY(record, CUevent, EVENT_RECORD, node->work.event.event)
QUERY(wait, CUevent, WAIT_EVENT, node->work.event.event)
QUERY(values, CUDA_BATCH_MEM_OP_NODE_PARAMS, BATCH_MEM_OP, node->work.values)
QUERY(allocation, CUDA_MEM_ALLOC_NODE_PARAMS, MEM_ALLOC, describe_allocation(&node->work.memory))
QUERY(free, CUdeviceptr, MEM_FREE, graph_memory_address(node->work.memory.block))

/* ---- The attributes of a kernel ---- */

CUresult graph_set_attribute(CUgraphNode node, CUlaunchAttributeID id, const CUlaunchAttributeValue *value)
{
    REQUIRE(value);
    TRY(check_node(node, CU_GRAPH_NODE_TYPE_KERNEL));
    TRY(work_apply_attribute(&node->work.kernel, id, value));
    return hints_set(&node->hints, id, value);
}

CUresult graph_get_attribute(CUgraphNode node, CUlaunchAttributeID id, CUlaunchAttributeValue *value)
{
    TRY(check_node(node, CU_GRAPH_NODE_TYPE_KERNEL));
    TRY(hints_get(&node->hints, id, value));
    if (id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
        value->cooperative = node->work.kernel.launch.flags == GPULINK_LAUNCH_COOPERATIVE;
    if (id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
        memcpy(value->cluster, node->work.kernel.launch.cluster, sizeof value->cluster);
    return CUDA_SUCCESS;
}

CUresult graph_copy_attributes(CUgraphNode destination, CUgraphNode source)
{
    TRY(check_node(destination, CU_GRAPH_NODE_TYPE_KERNEL));
    TRY(check_node(source, CU_GRAPH_NODE_TYPE_KERNEL));
    gpulink_launch *launch = &destination->work.kernel.launch;
    launch->flags = source->work.kernel.launch.flags;
    memmove(launch->cluster, source->work.kernel.launch.cluster, sizeof launch->cluster);
    return hints_copy(&destination->hints, &source->hints);
}
