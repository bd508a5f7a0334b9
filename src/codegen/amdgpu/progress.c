/* Finds code that needs the lanes of one wave to progress independently, as they do on NVIDIA since sm_70. A wave runs
 * one side of a branch to its end before the other, so two things can go wrong: a loop may poll for what the other
 * side has yet to write, and a warp operation or barrier may be meant to meet its twin on the other side. */
#include "codegen/amdgpu/amdgpu.h"
#include "codegen/amdgpu/analysis.h"

enum { MAX_COPIES = 4 };

typedef VECTOR(size_t) Numbers;

typedef struct FlowBlock {
    Numbers successors, predecessors;
    Values waits;      /* warp operations, barriers, and calls that may hold some */
    uint64_t *reaches; /* without back edges; a bit for each block that has waits */
} FlowBlock;

/* The reachable blocks in reverse post-order, so that an edge which does not lead to a higher number closes a loop. */
typedef struct Graph {
    Amdgpu *gpu;
    Blocks blocks;
    Map nodes_by_block;
    FlowBlock *nodes;
    Numbers waiting; /* the blocks that have waits */
    bool follows_all_votes;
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

/* ---- The graph ---- */

static void order_blocks(Graph *graph, Value function)
{
    typedef struct Visit {
        LLVMBasicBlockRef block;
        unsigned next;
    } Visit;
    Arena *arena = graph->gpu->arena;
    VECTOR(Visit) path = {0};
    VECTOR_PUSH(arena, path, (Visit){LLVMGetEntryBasicBlock(function)});
    while (path.count) {
        Visit *visit = &path.items[path.count - 1];
        Value terminator = LLVMGetBasicBlockTerminator(visit->block);
        if (visit->next == LLVMGetNumSuccessors(terminator)) {
            VECTOR_PUSH(arena, graph->blocks, visit->block);
            path.count--;
            continue;
        }
        LLVMBasicBlockRef successor = LLVMGetSuccessor(terminator, visit->next++);
        if (!map_get_pointer(&graph->nodes_by_block, successor)) {
            map_put_pointer(&graph->nodes_by_block, arena, successor, graph);
            VECTOR_PUSH(arena, path, (Visit){successor});
        }
    }
    for (size_t low = 0, high = graph->blocks.count - 1; low < high; low++, high--) {
        LLVMBasicBlockRef block = graph->blocks.items[low];
        graph->blocks.items[low] = graph->blocks.items[high];
        graph->blocks.items[high] = block;
    }
}

/* SIZE_MAX for a block that nothing reaches. */
static size_t number_of(const Graph *graph, LLVMBasicBlockRef block)
{
    const FlowBlock *node = map_get_pointer(&graph->nodes_by_block, block);
    return node ? (size_t)(node - graph->nodes) : SIZE_MAX;
}

static void build_graph(Graph *graph, Value function)
{
    Arena *arena = graph->gpu->arena;
    order_blocks(graph, function);
    graph->nodes = ARENA_ARRAY(arena, FlowBlock, graph->blocks.count);
    for (size_t i = 0; i < graph->blocks.count; i++)
        map_put_pointer(&graph->nodes_by_block, arena, graph->blocks.items[i], &graph->nodes[i]);
    for (size_t i = 0; i < graph->blocks.count; i++) {
        Value terminator = LLVMGetBasicBlockTerminator(graph->blocks.items[i]);
        for (unsigned k = 0; k < LLVMGetNumSuccessors(terminator); k++) {
            size_t successor = number_of(graph, LLVMGetSuccessor(terminator, k));
            VECTOR_PUSH(arena, graph->nodes[i].successors, successor);
            VECTOR_PUSH(arena, graph->nodes[successor].predecessors, i);
        }
    }
}

/* ---- Polling loops ---- */

/* The compare-and-swap whose result the value may be, unchanged; or NULL. */
static Value swap_behind(Value value, unsigned depth)
{
    if (LLVMIsAAtomicCmpXchgInst(value))
        return value;
    bool copies = LLVMIsAPHINode(value) || LLVMIsABitCastInst(value) || LLVMIsASelectInst(value) ||
                  LLVMIsAExtractValueInst(value);
    Value swap = NULL;
    for (int i = LLVMIsASelectInst(value) != NULL; copies && depth && !swap && i < LLVMGetNumOperands(value); i++)
        swap = swap_behind(LLVMGetOperand(value, (unsigned)i), depth - 1);
    return swap;
}

bool is_poll(Value instruction)
{
    if (LLVMIsALoadInst(instruction))
        return LLVMIsAtomic(instruction);
    /* One that retries with the value that it found is lock-free. */
    if (LLVMIsAAtomicCmpXchgInst(instruction))
        return swap_behind(LLVMGetOperand(instruction, 1), MAX_COPIES) != instruction;
    if (!LLVMIsAAtomicRMWInst(instruction))
        return false;
    /* A loop that draws tickets gets on by itself. */
    LLVMAtomicRMWBinOp operation = LLVMGetAtomicRMWBinOp(instruction);
    return (operation != LLVMAtomicRMWBinOpAdd && operation != LLVMAtomicRMWBinOpFAdd) ||
           LLVMIsNull(LLVMGetOperand(instruction, 1));
}

static bool is_computation(Value instruction)
{
    return !LLVMIsALoadInst(instruction) && !LLVMIsAStoreInst(instruction) && !LLVMIsAtomic(instruction);
}

/* The first guess of a lock-free loop only decides whether the first swap succeeds. */
static bool tests_swap(Value instruction, Value guess)
{
    return LLVMIsAICmpInst(instruction) &&
           swap_behind(LLVMGetOperand(instruction, LLVMGetOperand(instruction, 0) == guess), 1);
}

/* Unoptimised code keeps its variables in local memory, where a value cannot be followed. */
static bool may_keep_locally(Value instruction)
{
    unsigned space = LLVMIsAStoreInst(instruction)
                         ? LLVMGetPointerAddressSpace(LLVMTypeOf(LLVMGetOperand(instruction, 1)))
                         : ADDRESS_GLOBAL;
    return space == ADDRESS_GENERIC || space == ADDRESS_LOCAL;
}

/* The blocks whose branch may depend on what the poll read. */
static Numbers branches_on(const Graph *graph, Value poll)
{
    Arena *arena = graph->gpu->arena;
    /* A warp that votes on the outcome waits for another warp, which only shared memory and a wide wave put in its way.
     */
    bool follows_votes =
        graph->follows_all_votes || (graph->gpu->wave_size > WARP_SIZE &&
                                     LLVMGetPointerAddressSpace(LLVMTypeOf(LLVMGetOperand(poll, 0))) == ADDRESS_SHARED);
    Numbers branches = {0};
    Values pending = {0};
    Map seen = {0};
    VECTOR_PUSH(arena, pending, poll);
    while (pending.count) {
        Value value = pending.items[--pending.count];
        for (LLVMUseRef use = LLVMGetFirstUse(value); use; use = LLVMGetNextUse(use)) {
            Value user = LLVMGetUser(use);
            if (may_keep_locally(user))
                VECTOR_PUSH(arena, branches, number_of(graph, LLVMGetInstructionParent(poll)));
            if (LLVMIsALoadInst(poll) && tests_swap(user, value))
                continue;
            if (map_get_pointer(&seen, user) || !is_computation(user) || (wait_of(user) && !follows_votes))
                continue;
            map_put_pointer(&seen, arena, user, user);
            if (LLVMIsATerminatorInst(user))
                VECTOR_PUSH(arena, branches, number_of(graph, LLVMGetInstructionParent(user)));
            else
                VECTOR_PUSH(arena, pending, user);
        }
    }
    return branches;
}

/* Whether the loop that an edge closes holds the poll and a branch on it. */
static bool loop_holds(const Graph *graph, size_t latch, size_t header, size_t poll, const Numbers *branches)
{
    Arena *arena = graph->gpu->arena;
    bool *is_inside = ARENA_ARRAY(arena, bool, graph->blocks.count);
    Numbers pending = {0};
    is_inside[header] = true;
    VECTOR_PUSH(arena, pending, latch);
    while (pending.count) {
        size_t block = pending.items[--pending.count];
        if (is_inside[block] || block < header)
            continue;
        is_inside[block] = true;
        VECTOR_EACH (predecessor, graph->nodes[block].predecessors)
            VECTOR_PUSH(arena, pending, *predecessor);
    }
    bool has_branch = false;
    VECTOR_EACH (branch, *branches)
        has_branch |= *branch != SIZE_MAX && is_inside[*branch];
    return is_inside[poll] && has_branch;
}

/* Only the innermost such loop counts. */
static void find_polling_loop(const Graph *graph, Value poll, size_t block, Progress *progress)
{
    Numbers branches = branches_on(graph, poll);
    for (size_t header = block + 1; branches.count && header-- > 0;) {
        VECTOR_EACH (latch, graph->nodes[header].predecessors) {
            if (*latch >= header && loop_holds(graph, *latch, header, block, &branches)) {
                VECTOR_PUSH(graph->gpu->arena, progress->polling_loops, graph->blocks.items[header]);
                return;
            }
        }
    }
}

Blocks amdgpu_find_waiting_loops(Amdgpu *gpu, Value function)
{
    Progress progress = {0};
    Graph graph = {.gpu = gpu, .follows_all_votes = true};
    build_graph(&graph, function);
    for (size_t i = 0; i < graph.blocks.count; i++) {
        for (Value each = LLVMGetFirstInstruction(graph.blocks.items[i]); each; each = LLVMGetNextInstruction(each)) {
            if (is_poll(each))
                find_polling_loop(&graph, each, i, &progress);
        }
    }
    return progress.polling_loops;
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
    for (size_t i = 0; i < graph->blocks.count; i++)
        graph->nodes[i].reaches = ARENA_ARRAY(graph->gpu->arena, uint64_t, words);
    for (size_t i = 0; i < graph->waiting.count; i++)
        graph->nodes[graph->waiting.items[i]].reaches[i / 64] |= 1ull << i % 64;
    for (size_t i = graph->blocks.count; i-- > 0;) {
        VECTOR_EACH (successor, graph->nodes[i].successors) {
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
    bool *is_divergent = ARENA_ARRAY(graph->gpu->arena, bool, graph->blocks.count);
    llvm_find_divergent_branches(graph->gpu->machine, graph->blocks.items, graph->blocks.count, is_divergent);
    find_reach(graph);
    for (size_t i = 0; i < graph->blocks.count; i++) {
        const Numbers *sides = &graph->nodes[i].successors;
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
    Graph graph = {.gpu = gpu};
    build_graph(&graph, function);
    for (size_t i = 0; i < graph.blocks.count; i++) {
        for (Value each = LLVMGetFirstInstruction(graph.blocks.items[i]); each; each = LLVMGetNextInstruction(each)) {
            bool calls_waiter = is_waiting_call(gpu, each);
            progress.calls_waiting_function |= calls_waiter;
            if (calls_waiter || wait_of(each))
                VECTOR_PUSH(gpu->arena, graph.nodes[i].waits, each);
            if (is_poll(each))
                find_polling_loop(&graph, each, i, &progress);
        }
        if (graph.nodes[i].waits.count)
            VECTOR_PUSH(gpu->arena, graph.waiting, i);
    }
    progress.meets_across_branches = has_meeting_across_branches(&graph);
    return progress;
}
