/* The blocks of a function that its entry reaches, numbered in reverse postorder. An edge that does not lead to a
 * higher number closes a loop. */
#ifndef GPULINK_CODEGEN_LLVM_BLOCK_GRAPH_H
#define GPULINK_CODEGEN_LLVM_BLOCK_GRAPH_H

#include "base/map.h"
#include "codegen/llvm/ir.h"

typedef VECTOR(size_t) BlockNumbers;

typedef struct BlockEdges {
    BlockNumbers successors, predecessors;
} BlockEdges;

typedef struct BlockGraph {
    size_t count;
    LLVMBasicBlockRef *blocks;
    BlockEdges *edges;
    Map edges_by_block;
} BlockGraph;

BlockGraph block_graph_of(Arena *arena, Value function);

/* SIZE_MAX for a block that nothing reaches. */
size_t block_number(const BlockGraph *graph, LLVMBasicBlockRef block);

#endif
