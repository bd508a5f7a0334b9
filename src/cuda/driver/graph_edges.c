/* The edges of graphs, and the calls that list edges and nodes. An edge of a special kind only relaxes the order, so
 * its data is kept for queries, and it acts as a full one. */
#include "cuda/driver/graph.h"

static const CUgraphEdgeData full_edge;

static size_t position_in(const Buffer *nodes, const GraphNode *node)
{
    size_t position = node_count(nodes) - 1;
    while (node_list(nodes)[position] != node)
        position--;
    return position;
}

static void remove_item(Buffer *items, size_t position, size_t size)
{
    uint8_t *item = items->data + position * size;
    memmove(item, item + size, items->size - (position + 1) * size);
    buffer_truncate(items, items->size - size);
}

static bool has_edge(const GraphNode *from, const GraphNode *to)
{
    return from->successors.size < to->predecessors.size ? nodes_hold(&from->successors, to)
                                                         : nodes_hold(&to->predecessors, from);
}

static const CUgraphEdgeData *data_of(const GraphNode *from, const GraphNode *to)
{
    return (const CUgraphEdgeData *)to->edge_data.data + position_in(&to->predecessors, from);
}

static void remove_edge(GraphNode *from, GraphNode *to)
{
    size_t position = position_in(&to->predecessors, from);
    remove_item(&to->predecessors, position, sizeof(GraphNode *));
    remove_item(&to->edge_data, position, sizeof full_edge);
    remove_item(&from->successors, position_in(&from->successors, to), sizeof(GraphNode *));
}

static CUresult add_edge(GraphNode *from, GraphNode *to, const CUgraphEdgeData *data)
{
    if (from == to || has_edge(from, to)) {
        call_explain("a dependency is there already, or joins a node to itself");
        return CUDA_ERROR_INVALID_VALUE;
    }
    size_t count = node_count(&to->predecessors);
    buffer_append(&to->edge_data, data, sizeof *data);
    if (!to->edge_data.failed && !nodes_append(&to->predecessors, from) && !nodes_append(&from->successors, to))
        return CUDA_SUCCESS;
    buffer_truncate(&to->predecessors, count * sizeof(GraphNode *));
    buffer_truncate(&to->edge_data, count * sizeof *data);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

/* All or none. Edge i ends at to[i * step]. */
static CUresult add_edges(Placement from, const CUgraphNode *to, size_t step)
{
    for (size_t i = 0; i < from.count; i++) {
        CUresult result =
            add_edge(from.dependencies[i], to[i * step], from.edge_data ? &from.edge_data[i] : &full_edge);
        if (result) {
            while (i--)
                remove_edge(from.dependencies[i], to[i * step]);
            return result;
        }
    }
    return CUDA_SUCCESS;
}

CUresult edges_add_to(GraphNode *node, Placement placement)
{
    return add_edges(placement, &node, 0);
}

void edges_remove_all(GraphNode *node)
{
    while (node->predecessors.size)
        remove_edge(node_list(&node->predecessors)[node_count(&node->predecessors) - 1], node);
    while (node->successors.size)
        remove_edge(node, node_list(&node->successors)[node_count(&node->successors) - 1]);
}

static CUresult check_ends(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to, size_t count)
{
    TRY(graph_check_placement((Placement){graph, from, count}));
    return graph_check_placement((Placement){graph, to, count});
}

CUresult graph_add_edges(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to, const CUgraphEdgeData *data,
                         size_t count)
{
    TRY(check_ends(graph, from, to, count));
    return add_edges((Placement){graph, from, count, data}, to, 1);
}

CUresult graph_add_edges_v1(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to, size_t count)
{
    return graph_add_edges(graph, from, to, NULL, count);
}

CUresult graph_remove_edges(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to, const CUgraphEdgeData *data,
                            size_t count)
{
    TRY(check_ends(graph, from, to, count));
    if (graph->has_memory_nodes && count)
        return CUDA_ERROR_NOT_SUPPORTED;
    for (size_t i = 0; i < count; i++)
        REQUIRE(has_edge(from[i], to[i]) &&
                !memcmp(data_of(from[i], to[i]), data ? &data[i] : &full_edge, sizeof *data));
    for (size_t i = 0; i < count; i++) {
        if (has_edge(from[i], to[i]))
            remove_edge(from[i], to[i]);
    }
    return CUDA_SUCCESS;
}

CUresult graph_remove_edges_v1(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to, size_t count)
{
    return graph_remove_edges(graph, from, to, NULL, count);
}

/* ---- Lists ---- */

/* The caller's arrays, any of which may be NULL. Without the first, the caller wants only the count. */
typedef struct Listing {
    CUgraphNode *nodes, *ends;
    CUgraphEdgeData *data;
    size_t *count;
    size_t total;
    bool is_lossy;
} Listing;

static void list(Listing *listing, GraphNode *node, GraphNode *end, const CUgraphEdgeData *data)
{
    size_t place = listing->total++;
    if (!listing->nodes || place >= *listing->count)
        return;
    listing->nodes[place] = node;
    if (listing->ends)
        listing->ends[place] = end;
    if (listing->data)
        listing->data[place] = *data;
    else
        listing->is_lossy |= memcmp(data, &full_edge, sizeof *data) != 0;
}

static CUresult finish(Listing *listing)
{
    size_t total = listing->total;
    while (listing->nodes && listing->total < *listing->count)
        list(listing, NULL, NULL, &full_edge);
    *listing->count = listing->nodes ? MIN(*listing->count, total) : total;
    return listing->is_lossy ? CUDA_ERROR_LOSSY_QUERY : CUDA_SUCCESS;
}

static CUresult list_nodes(CUgraph graph, Listing listing, bool only_roots)
{
    TRY(graph_check(graph));
    REQUIRE(listing.count);
    for (size_t i = 0; i < node_count(&graph->nodes); i++) {
        GraphNode *node = node_list(&graph->nodes)[i];
        if (!only_roots || !node->predecessors.size)
            list(&listing, node, NULL, &full_edge);
    }
    return finish(&listing);
}

CUresult graph_nodes(CUgraph graph, CUgraphNode *nodes, size_t *count)
{
    return list_nodes(graph, (Listing){nodes, .count = count}, false);
}

CUresult graph_roots(CUgraph graph, CUgraphNode *nodes, size_t *count)
{
    return list_nodes(graph, (Listing){nodes, .count = count}, true);
}

static void list_predecessors(Listing *listing, GraphNode *node)
{
    for (size_t i = 0; i < node_count(&node->predecessors); i++)
        list(listing, node_list(&node->predecessors)[i], node, (const CUgraphEdgeData *)node->edge_data.data + i);
}

CUresult graph_edges(CUgraph graph, CUgraphNode *from, CUgraphNode *to, CUgraphEdgeData *data, size_t *count)
{
    Listing listing = {from, to, data, count};
    TRY(graph_check(graph));
    REQUIRE(count && !from == !to && (from || !data));
    for (size_t i = 0; i < node_count(&graph->nodes); i++)
        list_predecessors(&listing, node_list(&graph->nodes)[i]);
    return finish(&listing);
}

CUresult graph_predecessors(CUgraphNode node, CUgraphNode *nodes, CUgraphEdgeData *data, size_t *count)
{
    Listing listing = {nodes, NULL, data, count};
    REQUIRE(count && (nodes || !data) && !handle_check(node, HANDLE_NODE));
    list_predecessors(&listing, node);
    return finish(&listing);
}

CUresult graph_successors(CUgraphNode node, CUgraphNode *nodes, CUgraphEdgeData *data, size_t *count)
{
    Listing listing = {nodes, NULL, data, count};
    REQUIRE(count && (nodes || !data) && !handle_check(node, HANDLE_NODE));
    for (size_t i = 0; i < node_count(&node->successors); i++) {
        GraphNode *successor = node_list(&node->successors)[i];
        list(&listing, successor, NULL, data_of(node, successor));
    }
    return finish(&listing);
}

CUresult graph_edges_v1(CUgraph graph, CUgraphNode *from, CUgraphNode *to, size_t *count)
{
    return graph_edges(graph, from, to, NULL, count);
}

CUresult graph_predecessors_v1(CUgraphNode node, CUgraphNode *nodes, size_t *count)
{
    return graph_predecessors(node, nodes, NULL, count);
}

CUresult graph_successors_v1(CUgraphNode node, CUgraphNode *nodes, size_t *count)
{
    return graph_successors(node, nodes, NULL, count);
}
