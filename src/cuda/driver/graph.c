/* Building graphs. */
#include "cuda/driver/graph.h"

static CUresult check_graph(const Graph *graph)
{
    REQUIRE(!handle_check(graph, HANDLE_GRAPH));
    return CUDA_SUCCESS;
}

static CUresult check_nodes(const Graph *graph, const CUgraphNode *nodes, size_t count)
{
    REQUIRE(nodes || count == 0);
    for (size_t i = 0; i < count; i++)
        REQUIRE(!handle_check(nodes[i], HANDLE_NODE) && nodes[i]->graph == graph);
    return CUDA_SUCCESS;
}

CUresult nodes_append(Buffer *nodes, GraphNode *node)
{
    buffer_append(nodes, &node, sizeof(GraphNode *));
    return nodes->failed ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

bool nodes_hold(const Buffer *nodes, const GraphNode *node)
{
    for (size_t i = 0; i < node_count(nodes); i++) {
        if (node_list(nodes)[i] == node)
            return true;
    }
    return false;
}

static void remove_last(Buffer *nodes)
{
    buffer_truncate(nodes, nodes->size - sizeof(GraphNode *));
}

/* All or none. Edge i ends at to[i * step]. */
static CUresult add_edges(const CUgraphNode *from, const CUgraphNode *to, size_t step, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        GraphNode *end = to[i * step];
        bool is_valid = from[i] != end && !nodes_hold(&from[i]->successors, end);
        if (!is_valid)
            call_explain("dependency %zu of %zu is there already, or joins a node to itself", i + 1, count);
        CUresult result = is_valid ? nodes_append(&from[i]->successors, end) : CUDA_ERROR_INVALID_VALUE;
        if (result) {
            while (i--)
                remove_last(&from[i]->successors);
            return result;
        }
    }
    return CUDA_SUCCESS;
}

static void free_node(GraphNode *node)
{
    work_free(&node->work);
    buffer_free(&node->successors);
    handle_delete(node);
}

CUresult graph_create(CUgraph *graph, unsigned flags)
{
    REQUIRE(graph && flags == 0);
    *graph = handle_new(sizeof **graph, HANDLE_GRAPH);
    return *graph ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult graph_destroy(CUgraph graph)
{
    TRY(check_graph(graph));
    if (graph->capture_id)
        return CUDA_ERROR_ILLEGAL_STATE;
    for (size_t i = 0; i < node_count(&graph->nodes); i++)
        free_node(node_list(&graph->nodes)[i]);
    buffer_free(&graph->nodes);
    holds_free(&graph->holds);
    handle_delete(graph);
    return CUDA_SUCCESS;
}

CUresult graph_add(CUgraphNode *added, Graph *graph, const CUgraphNode *dependencies, size_t count, const Work *work)
{
    REQUIRE(added);
    TRY(check_graph(graph));
    TRY(check_nodes(graph, dependencies, count));
    GraphNode *node = handle_new(sizeof *node, HANDLE_NODE);
    if (!node)
        return CUDA_ERROR_OUT_OF_MEMORY;
    node->graph = graph;
    node->index = node_count(&graph->nodes);
    CUresult result = work_keep(work, &node->work);
    if (!result)
        result = nodes_append(&graph->nodes, node);
    if (!result && (result = add_edges(dependencies, &node, 0, count)))
        remove_last(&graph->nodes);
    if (result)
        free_node(node);
    else
        *added = node;
    return result;
}

/* Edges of a special kind only relax the order, so each is kept as a full one. */
CUresult graph_add_edges(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to, const CUgraphEdgeData *kinds,
                         size_t count)
{
    (void)kinds;
    TRY(check_graph(graph));
    TRY(check_nodes(graph, from, count));
    TRY(check_nodes(graph, to, count));
    return add_edges(from, to, 1, count);
}

CUresult graph_add_edges_v1(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to, size_t count)
{
    return graph_add_edges(graph, from, to, NULL, count);
}

CUresult graph_nodes(CUgraph graph, CUgraphNode *nodes, size_t *count)
{
    TRY(check_graph(graph));
    REQUIRE(count);
    size_t total = node_count(&graph->nodes);
    for (size_t i = 0; nodes && i < *count; i++)
        nodes[i] = i < total ? node_list(&graph->nodes)[i] : NULL;
    *count = nodes ? MIN(*count, total) : total;
    return CUDA_SUCCESS;
}

CUresult graph_node_type(CUgraphNode node, CUgraphNodeType *type)
{
    REQUIRE(type && !handle_check(node, HANDLE_NODE));
    *type = node->work.type;
    return CUDA_SUCCESS;
}

/* ---- Each type of node ---- */

CUresult graph_add_empty(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count)
{
    return graph_add(node, graph, dependencies, count, &(Work){CU_GRAPH_NODE_TYPE_EMPTY});
}

CUresult graph_add_kernel_v1(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                             const CUDA_KERNEL_NODE_PARAMS_v1 *parameters)
{
    Work work;
    TRY(work_of_kernel(parameters, NULL, &work));
    return graph_add(node, graph, dependencies, count, &work);
}

CUresult graph_add_kernel(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                          const CUDA_KERNEL_NODE_PARAMS_v2 *parameters)
{
    Work work;
    TRY(work_of_kernel_node(parameters, &work));
    return graph_add(node, graph, dependencies, count, &work);
}

/* Here and below, the context does not matter: a node runs in that of the stream that the graph is launched on. */
CUresult graph_add_copy(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                        const CUDA_MEMCPY3D *parameters, CUcontext context)
{
    Work work;
    (void)context;
    TRY(work_of_copy(parameters, &work));
    return graph_add(node, graph, dependencies, count, &work);
}

CUresult graph_add_fill(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                        const CUDA_MEMSET_NODE_PARAMS *parameters, CUcontext context)
{
    Work work;
    (void)context;
    TRY(work_of_fill(parameters, &work));
    return graph_add(node, graph, dependencies, count, &work);
}

CUresult graph_add_host(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                        const CUDA_HOST_NODE_PARAMS *parameters)
{
    Work work;
    TRY(work_of_host(parameters, &work));
    return graph_add(node, graph, dependencies, count, &work);
}

CUresult graph_set_kernel_v1(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v1 *parameters)
{
    Work work;
    REQUIRE(!handle_check(node, HANDLE_NODE));
    TRY(work_of_kernel(parameters, NULL, &work));
    return work_replace(&node->work, &work);
}

CUresult graph_set_kernel(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v2 *parameters)
{
    Work work;
    REQUIRE(!handle_check(node, HANDLE_NODE));
    TRY(work_of_kernel_node(parameters, &work));
    return work_replace(&node->work, &work);
}
