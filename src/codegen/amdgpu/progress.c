/* Finds code that needs the lanes of one wave to progress independently, as they do on NVIDIA since sm_70. A wave runs
 * one side of a branch to its end before the other, so two things can go wrong: a loop may poll for what the other
 * side has yet to write, and a warp operation or barrier may be meant to meet its twin on the other side. */
#include "codegen/amdgpu/amdgpu.h"
#include "codegen/amdgpu/analysis.h"

#include "codegen/lower/polling.h"

typedef struct FlowBlock {
    Values waits;      /* warp operations, barriers, and calls that may hold some */
    uint64_t *reaches; /* without back edges; a bit for each block that has waits */
} FlowBlock;

typedef struct Graph {
    Amdgpu *gpu;
    BlockGraph flow;
    FlowBlock *nodes;
    BlockNumbers waiting; /* the blocks that have waits */
} Graph;

Wait wait_of(Value instruction)
{
    switch (placeholder_called_by(instruction)) {
    case PLACEHOLDER_SHUFFLE: return WAIT_SHUFFLE;
    case PLACEHOLDER_BALLOT: return WAIT_BALLOT;
    case PLACEHOLDER_WARP_SYNC: return WAIT_WARP;
    case PLACEHOLDER_BARRIER_SYNC: return WAIT_BLOCK;
    default: return WAIT_NOTHING;
    }
}

/* ---- Polling loops ---- */

static Blocks polling_headers(Amdgpu *gpu, const BlockGraph *flow, PollingReach reach)
{
    Blocks headers = {0};
    PollingLoops loops = find_polling_loops(gpu->arena, flow, reach);
    VECTOR_EACH (loop, loops)
        VECTOR_PUSH(gpu->arena, headers, loop->header);
    return headers;
}

Blocks amdgpu_find_waiting_loops(Amdgpu *gpu, Value function)
{
    BlockGraph flow = block_graph_of(gpu->arena, function);
    return polling_headers(gpu, &flow, POLLING_ANYWHERE);
}

/* ---- Meetings across branches ---- */

static bool is_waiting_call(const Amdgpu *gpu, Value instruction)
{
    if (!LLVMIsACallInst(instruction))
        return false;
    Value callee = LLVMGetCalledValue(instruction);
    return LLVMIsAFunction(callee) ? map_get_pointer(&gpu->waiting_functions, callee) != NULL
                                   : gpu->indirect_calls_wait;
}

static bool may_meet(const Amdgpu *gpu, Value a, Value b)
{
    if (!wait_of(a) || !wait_of(b))
        return true;
    if (wait_of(a) != wait_of(b))
        return false;
    if (wait_of(a) == WAIT_BLOCK)
        return gpu->wave_size > WARP_SIZE || LLVMIsNull(LLVMGetOperand(a, 2)) || LLVMIsNull(LLVMGetOperand(b, 2));
    Value mask = LLVMGetOperand(a, 0), other = LLVMGetOperand(b, 0);
    if (placeholder_called_by(mask) == PLACEHOLDER_ACTIVE_MASK ||
        placeholder_called_by(other) == PLACEHOLDER_ACTIVE_MASK)
        return false;
    return mask == other || !LLVMIsConstant(mask) || !LLVMIsConstant(other);
}

static void find_reach(Graph *graph)
{
    size_t words = (graph->waiting.count + 63) / 64;
    for (size_t i = 0; i < graph->flow.count; i++)
        graph->nodes[i].reaches = ARENA_ARRAY(graph->gpu->arena, uint64_t, words);
    for (size_t i = 0; i < graph->waiting.count; i++)
        graph->nodes[graph->waiting.items[i]].reaches[i / 64] |= 1ull << i % 64;
    for (size_t i = graph->flow.count; i-- > 0;) {
        VECTOR_EACH (successor, graph->flow.edges[i].successors) {
            for (size_t word = 0; *successor > i && word < words; word++)
                graph->nodes[i].reaches[word] |= graph->nodes[*successor].reaches[word];
        }
    }
}

/* The waits that one block reaches and another does not. */
static Values waits_only_from(const Graph *graph, size_t block, size_t other)
{
    Values waits = {0};
    for (size_t i = 0; i < graph->waiting.count; i++) {
        if ((graph->nodes[block].reaches[i / 64] & ~graph->nodes[other].reaches[i / 64]) >> i % 64 & 1) {
            VECTOR_EACH (wait, graph->nodes[graph->waiting.items[i]].waits)
                VECTOR_PUSH(graph->gpu->arena, waits, *wait);
        }
    }
    return waits;
}

static bool sides_may_meet(const Graph *graph, size_t first, size_t second)
{
    Values ours = waits_only_from(graph, first, second);
    Values theirs = ours.count ? waits_only_from(graph, second, first) : ours;
    VECTOR_EACH (a, ours) {
        VECTOR_EACH (b, theirs) {
            if (may_meet(graph->gpu, *a, *b))
                return true;
        }
    }
    return false;
}

static bool has_meeting_across_branches(Graph *graph)
{
    if (graph->waiting.count < 2)
        return false;
    bool *is_divergent = ARENA_ARRAY(graph->gpu->arena, bool, graph->flow.count);
    llvm_find_divergent_branches(graph->gpu->machine, graph->flow.blocks, graph->flow.count, is_divergent);
    find_reach(graph);
    for (size_t i = 0; i < graph->flow.count; i++) {
        const BlockNumbers *sides = &graph->flow.edges[i].successors;
        for (size_t a = 0; is_divergent[i] && a < sides->count; a++) {
            for (size_t b = 0; b < a; b++) {
                if (sides->items[a] > i && sides->items[b] > i &&
                    sides_may_meet(graph, sides->items[a], sides->items[b]))
                    return true;
            }
        }
    }
    return false;
}

Progress amdgpu_study_progress(Amdgpu *gpu, Value function)
{
    Progress progress = {0};
    Graph graph = {gpu, block_graph_of(gpu->arena, function)};
    graph.nodes = ARENA_ARRAY(gpu->arena, FlowBlock, graph.flow.count);
    /* Only a wide wave puts one warp in the way of another. */
    progress.polling_loops =
        polling_headers(gpu, &graph.flow, gpu->wave_size > WARP_SIZE ? POLLING_WITHIN_BLOCK : POLLING_WITHIN_WARP);
    for (size_t i = 0; i < graph.flow.count; i++) {
        for (Value each = LLVMGetFirstInstruction(graph.flow.blocks[i]); each; each = LLVMGetNextInstruction(each)) {
            bool calls_waiter = is_waiting_call(gpu, each);
            progress.calls_waiting_function |= calls_waiter;
            if (calls_waiter || wait_of(each))
                VECTOR_PUSH(gpu->arena, graph.nodes[i].waits, each);
        }
        if (graph.nodes[i].waits.count)
            VECTOR_PUSH(gpu->arena, graph.waiting, i);
    }
    progress.meets_across_branches = has_meeting_across_branches(&graph);
    return progress;
}
