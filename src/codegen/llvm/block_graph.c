#include "codegen/llvm/block_graph.h"

typedef struct BlockVisit {
    LLVMBasicBlockRef block;
    unsigned next_successor;
} BlockVisit;

static void order_blocks(Arena *arena, BlockGraph *graph, Value function)
{
    VECTOR(BlockVisit) path = {0};
    VECTOR(LLVMBasicBlockRef) postorder = {0};
    VECTOR_PUSH(arena, path, (BlockVisit){LLVMGetEntryBasicBlock(function)});
    while (path.count) {
        BlockVisit *visit = &path.items[path.count - 1];
        Value terminator = LLVMGetBasicBlockTerminator(visit->block);
        if (visit->next_successor == LLVMGetNumSuccessors(terminator)) {
            VECTOR_PUSH(arena, postorder, visit->block);
            path.count--;
            continue;
        }
        LLVMBasicBlockRef successor = LLVMGetSuccessor(terminator, visit->next_successor++);
        if (!map_get_pointer(&graph->edges_by_block, successor)) {
            map_put_pointer(&graph->edges_by_block, arena, successor, successor);
            VECTOR_PUSH(arena, path, (BlockVisit){successor});
        }
    }
    graph->count = postorder.count;
    graph->blocks = ARENA_ARRAY(arena, LLVMBasicBlockRef, graph->count);
    for (size_t i = 0; i < graph->count; i++)
        graph->blocks[i] = postorder.items[graph->count - 1 - i];
}

BlockGraph block_graph_of(Arena *arena, Value function)
{
    BlockGraph graph = {0};
    order_blocks(arena, &graph, function);
    graph.edges = ARENA_ARRAY(arena, BlockEdges, graph.count);
    for (size_t i = 0; i < graph.count; i++)
        map_put_pointer(&graph.edges_by_block, arena, graph.blocks[i], &graph.edges[i]);
    for (size_t i = 0; i < graph.count; i++) {
        Value terminator = LLVMGetBasicBlockTerminator(graph.blocks[i]);
        for (unsigned k = 0; k < LLVMGetNumSuccessors(terminator); k++) {
            size_t successor = block_number(&graph, LLVMGetSuccessor(terminator, k));
            VECTOR_PUSH(arena, graph.edges[i].successors, successor);
            VECTOR_PUSH(arena, graph.edges[successor].predecessors, i);
        }
    }
    return graph;
}

size_t block_number(const BlockGraph *graph, LLVMBasicBlockRef block)
{
    const BlockEdges *edges = map_get_pointer(&graph->edges_by_block, block);
    return edges ? (size_t)(edges - graph->edges) : SIZE_MAX;
}
