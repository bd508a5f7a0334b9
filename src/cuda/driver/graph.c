/* The life of graphs and of their nodes, whatever the type. */
#include "cuda/driver/graph.h"

#include <stdlib.h>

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

CUresult graph_check(const Graph *graph)
{
    REQUIRE(!handle_check(graph, HANDLE_GRAPH));
    return CUDA_SUCCESS;
}

CUresult graph_check_placement(Placement placement)
{
    TRY(graph_check(placement.graph));
    REQUIRE(placement.dependencies || placement.count == 0);
    for (size_t i = 0; i < placement.count; i++)
        REQUIRE(!handle_check(placement.dependencies[i], HANDLE_NODE) &&
                placement.dependencies[i]->graph == placement.graph);
    return CUDA_SUCCESS;
}

CUresult graph_create(CUgraph *graph, unsigned flags)
{
    REQUIRE(graph && flags == 0);
    *graph = handle_new(sizeof **graph, HANDLE_GRAPH);
    return *graph ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

/* ---- Ending ---- */

static void free_graph(Graph *graph);

static void free_node(GraphNode *node)
{
    for (size_t i = 0; i < node->body_count; i++)
        free_graph(node->bodies[i]);
    free(node->bodies);
    work_free(&node->work);
    buffer_free(&node->predecessors);
    buffer_free(&node->successors);
    buffer_free(&node->edge_data);
    buffer_free(&node->hints);
    free(node->given_copy);
    handle_delete(node);
}

static void free_graph(Graph *graph)
{
    for (size_t i = 0; i < node_count(&graph->nodes); i++)
        free_node(node_list(&graph->nodes)[i]);
    EACH_CONDITION (condition, &graph->conditions)
        graph_memory_release(condition->cell);
    buffer_free(&graph->conditions);
    buffer_free(&graph->nodes);
    holds_free(&graph->holds);
    handle_delete(graph);
}

static bool is_capturing(const Graph *graph);

static bool has_capturing_body(const GraphNode *node)
{
    for (size_t i = 0; i < node->body_count; i++) {
        if (is_capturing(node->bodies[i]))
            return true;
    }
    return false;
}

static bool is_capturing(const Graph *graph)
{
    for (size_t i = 0; i < node_count(&graph->nodes); i++) {
        if (has_capturing_body(node_list(&graph->nodes)[i]))
            return true;
    }
    return graph->capture_id;
}

CUresult graph_destroy(CUgraph graph)
{
    TRY(graph_check(graph));
    REQUIRE(!graph->parent);
    if (is_capturing(graph))
        return CUDA_ERROR_ILLEGAL_STATE;
    free_graph(graph);
    return CUDA_SUCCESS;
}

void graph_remove(GraphNode *node)
{
    Buffer *nodes = &node->graph->nodes;
    edges_remove_all(node);
    for (size_t i = node->index; i + 1 < node_count(nodes); i++) {
        node_list(nodes)[i] = node_list(nodes)[i + 1];
        node_list(nodes)[i]->index = i;
    }
    buffer_truncate(nodes, nodes->size - sizeof(GraphNode *));
    free_node(node);
}

CUresult graph_destroy_node(CUgraphNode node)
{
    REQUIRE(!handle_check(node, HANDLE_NODE));
    if (node->graph->has_memory_nodes)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (has_capturing_body(node))
        return CUDA_ERROR_ILLEGAL_STATE;
    graph_remove(node);
    return CUDA_SUCCESS;
}

/* ---- Adding ---- */

CUresult graph_add(CUgraphNode *added, Placement placement, const Work *work)
{
    REQUIRE(added);
    TRY(graph_check_placement(placement));
    GraphNode *node = handle_new(sizeof *node, HANDLE_NODE);
    if (!node)
        return CUDA_ERROR_OUT_OF_MEMORY;
    node->graph = placement.graph;
    node->index = node_count(&node->graph->nodes);
    CUresult result = work_keep(work, &node->work);
    if (result || (result = nodes_append(&node->graph->nodes, node)))
        free_node(node);
    else if ((result = edges_add_to(node, placement)))
        graph_remove(node);
    else
        *added = node;
    return result;
}

CUresult graph_give_bodies(GraphNode *node, size_t count, Graph *body)
{
    node->bodies = calloc(count, sizeof(Graph *));
    while (node->bodies && node->body_count < count && (body || !graph_create(&body, 0))) {
        body->parent = node;
        node->bodies[node->body_count++] = body;
        body = NULL;
    }
    if (node->body_count == count)
        return CUDA_SUCCESS;
    graph_remove(node);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

/* ---- Clones ---- */

bool graph_has_state(const Graph *graph)
{
    for (size_t i = 0; i < node_count(&graph->nodes); i++) {
        const GraphNode *node = node_list(&graph->nodes)[i];
        if (node->work.type == CU_GRAPH_NODE_TYPE_CONDITIONAL || (node->body_count && graph_has_state(node->bodies[0])))
            return true;
    }
    return graph->has_memory_nodes;
}

static CUresult clone_node(Graph *clone, const GraphNode *original)
{
    GraphNode *node;
    TRY(graph_add(&node, (Placement){clone}, &original->work));
    node->original_id = original->handle.id;
    TRY(hints_copy(&node->hints, &original->hints));
    if (original->given_copy) {
        if (!(node->given_copy = malloc(sizeof *node->given_copy)))
            return CUDA_ERROR_OUT_OF_MEMORY;
        *node->given_copy = *original->given_copy;
    }
    if (!original->body_count)
        return CUDA_SUCCESS;
    Graph *body;
    TRY(graph_clone(&body, original->bodies[0]));
    CUresult result = graph_give_bodies(node, 1, body);
    if (result)
        free_graph(body);
    return result;
}

static CUresult fill_clone(Graph *clone, const Graph *graph)
{
    GraphNode **originals = node_list(&graph->nodes);
    for (size_t i = 0; i < node_count(&graph->nodes); i++)
        TRY(clone_node(clone, originals[i]));
    GraphNode **nodes = node_list(&clone->nodes);
    for (size_t i = 0; i < node_count(&graph->nodes); i++) {
        const CUgraphEdgeData *data = (const CUgraphEdgeData *)originals[i]->edge_data.data;
        for (size_t k = 0; k < node_count(&originals[i]->predecessors); k++)
            TRY(edges_add_to(
                nodes[i], (Placement){clone, &nodes[node_list(&originals[i]->predecessors)[k]->index], 1, &data[k]}));
    }
    return holds_copy(&clone->holds, &graph->holds);
}

CUresult graph_clone(CUgraph *cloned, CUgraph graph)
{
    Graph *clone;
    REQUIRE(cloned);
    TRY(graph_check(graph));
    if (graph_has_state(graph)) {
        call_explain("a graph with memory nodes or conditional nodes cannot be copied");
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    TRY(graph_create(&clone, 0));
    CUresult result = fill_clone(clone, graph);
    if (result)
        free_graph(clone);
    else
        *cloned = clone;
    return result;
}

CUresult graph_find_in_clone(CUgraphNode *found, CUgraphNode original, CUgraph clone)
{
    REQUIRE(found && !handle_check(original, HANDLE_NODE));
    TRY(graph_check(clone));
    /* It has the same place, unless nodes were destroyed. */
    for (size_t i = 0, count = node_count(&clone->nodes); i < count; i++) {
        GraphNode *node = node_list(&clone->nodes)[(original->index + i) % count];
        if (node->original_id == original->handle.id) {
            *found = node;
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_INVALID_VALUE;
}
