/* A loop polls if one of its branches depends on a read that can see what another thread writes meanwhile. An atomic
 * access always can. A plain load can if the loop has a barrier or a fence, and counts unless the loop ends by itself
 * after so many turns. Each loop is searched backwards from its branches, and inner loops come first. */
#include "codegen/lower/polling.h"

#include "codegen/lower/lowered.h"

enum { MAX_COPIES = 4 };

typedef VECTOR(Value) Instructions;

typedef struct LoopSearch {
    Arena *arena;
    const BlockGraph *graph;
    PollingReach reach;
    Map claimed; /* polls that an inner loop answers for */

    /* Of the current loop. The maps give the header of the last loop that marked an instruction. */
    LLVMBasicBlockRef header;
    LLVMBasicBlockRef *marks; /* the same, for each block */
    BlockNumbers blocks;
    Map changing, seen;
    Instructions pending, votes;
    bool plain_shared_polls, plain_global_polls;
    bool polls, is_in_place;
} LoopSearch;

#define EACH_IN_LOOP(instruction, search)                                                                              \
    VECTOR_EACH (number, (search)->blocks)                                                                             \
        for (Value instruction = LLVMGetFirstInstruction((search)->graph->blocks[*number]); instruction;               \
             (instruction) = LLVMGetNextInstruction(instruction))

/* ---- Single instructions ---- */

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

static bool reads_memory(Value instruction)
{
    return LLVMIsALoadInst(instruction) || LLVMIsAAtomicRMWInst(instruction) || LLVMIsAAtomicCmpXchgInst(instruction);
}

static unsigned space_of_operand(Value access, unsigned index)
{
    return LLVMGetPointerAddressSpace(LLVMTypeOf(LLVMGetOperand(access, index)));
}

static bool is_vote(Value instruction)
{
    Placeholder placeholder = placeholder_called_by(instruction);
    return placeholder == PLACEHOLDER_SHUFFLE || placeholder == PLACEHOLDER_BALLOT;
}

/* ---- What kind of loop it is ---- */

static bool holds_block(const LoopSearch *search, LLVMBasicBlockRef block)
{
    size_t number = block_number(search->graph, block);
    return number != SIZE_MAX && search->marks[number] == search->header;
}

/* A loop is what leads back to its header without passing an earlier block. False if nothing does. */
static bool collect_loop(LoopSearch *search, size_t header)
{
    bool is_loop = false;
    search->header = search->marks[header] = search->graph->blocks[header];
    search->blocks.count = 0;
    VECTOR_PUSH(search->arena, search->blocks, header);
    for (size_t i = 0; i < search->blocks.count; i++)
        VECTOR_EACH (from, search->graph->edges[search->blocks.items[i]].predecessors) {
            is_loop |= *from >= header;
            if (*from > header && search->marks[*from] != search->header) {
                search->marks[*from] = search->header;
                VECTOR_PUSH(search->arena, search->blocks, *from);
            }
        }
    return is_loop;
}

static bool is_in_loop(const LoopSearch *search, Value value)
{
    return LLVMIsAInstruction(value) && holds_block(search, LLVMGetInstructionParent(value));
}

/* Whether it may differ from turn to turn. What is too far from its sources to tell is taken to. */
static bool changes(LoopSearch *search, Value value, unsigned depth)
{
    enum { MAX_DEPTH = 8 };
    if (!is_in_loop(search, value))
        return false;
    bool found = depth == MAX_DEPTH || LLVMIsAPHINode(value) || is_vote(value) ||
                 (reads_memory(value) && space_of_operand(value, 0) != ADDRESS_CONSTANT) ||
                 map_get_pointer(&search->changing, value) == search->header;
    for (int i = 0; !found && i < LLVMGetNumOperands(value); i++)
        found = changes(search, LLVMGetOperand(value, (unsigned)i), depth + 1);
    if (found)
        map_put_pointer(&search->changing, search->arena, value, search->header);
    return found;
}

/* What the value is one fixed step on from, or else the value itself. */
static Value before_step(LoopSearch *search, Value value)
{
    switch (LLVMGetInstructionOpcode(value)) {
    case LLVMAdd:
    case LLVMSub:
    case LLVMMul:
    case LLVMShl:
    case LLVMLShr:
    case LLVMAShr:
    case LLVMUDiv:
    case LLVMSDiv:
        if (!changes(search, LLVMGetOperand(value, 1), 0))
            return LLVMGetOperand(value, 0);
        return changes(search, LLVMGetOperand(value, 0), 0) ? value : LLVMGetOperand(value, 1);
    default: return value;
    }
}

/* A variable of the loop that takes a fixed step on every turn, or such a variable after a step. */
static bool is_counter(LoopSearch *search, Value value)
{
    Value phi = before_step(search, value);
    if (!LLVMIsAPHINode(phi) || LLVMGetInstructionParent(phi) != search->header)
        return false;
    for (unsigned i = 0; i < LLVMCountIncoming(phi); i++) {
        Value next = LLVMGetIncomingValue(phi, i);
        if (holds_block(search, LLVMGetIncomingBlock(phi, i)) && (next == phi || before_step(search, next) != phi))
            return false;
    }
    return true;
}

/* Whether the branch leaves the loop when a counter reaches a bound, and every turn comes by it. */
static bool ends_count(LoopSearch *search, Value branch)
{
    if (!LLVMIsABranchInst(branch) || !LLVMIsConditional(branch) || !LLVMIsAICmpInst(LLVMGetCondition(branch)))
        return false;
    LLVMBasicBlockRef first = LLVMGetSuccessor(branch, 0), second = LLVMGetSuccessor(branch, 1);
    bool is_at_an_end =
        LLVMGetInstructionParent(branch) == search->header || first == search->header || second == search->header;
    Value a = LLVMGetOperand(LLVMGetCondition(branch), 0), b = LLVMGetOperand(LLVMGetCondition(branch), 1);
    return is_at_an_end && holds_block(search, first) != holds_block(search, second) &&
           ((is_counter(search, a) && !changes(search, b, 0)) || (is_counter(search, b) && !changes(search, a, 0)));
}

/* All threads of the block run between two of its full barriers, so a wait for shared memory needs no help there. */
static void find_what_plain_loads_see(LoopSearch *search)
{
    bool is_counted = false, meets_block = false, orders_memory = false;
    EACH_IN_LOOP(instruction, search)
    {
        Placeholder placeholder = placeholder_called_by(instruction);
        bool syncs = placeholder == PLACEHOLDER_BARRIER_SYNC || placeholder == PLACEHOLDER_BARRIER_COUNT;
        if (syncs && LLVMIsNull(LLVMGetOperand(instruction, 1)))
            meets_block = true;
        else
            orders_memory |= syncs || placeholder == PLACEHOLDER_BARRIER_ARRIVE ||
                             placeholder == PLACEHOLDER_WARP_SYNC || placeholder == PLACEHOLDER_SLEEP ||
                             LLVMIsAFenceInst(instruction);
        is_counted |= ends_count(search, instruction);
    }
    search->plain_shared_polls = !is_counted && orders_memory;
    search->plain_global_polls = !is_counted && (orders_memory || (meets_block && search->reach >= POLLING_ANYWHERE));
}

/* ---- From branches back to reads ---- */

static void follow(LoopSearch *search, Value value)
{
    if (!is_in_loop(search, value) || map_get_pointer(&search->seen, value) == search->header)
        return;
    map_put_pointer(&search->seen, search->arena, value, search->header);
    VECTOR_PUSH(search->arena, search->pending, value);
}

static void follow_operands(LoopSearch *search, Value instruction, int first)
{
    for (int i = first; i < LLVMGetNumOperands(instruction); i++)
        follow(search, LLVMGetOperand(instruction, (unsigned)i));
}

/* What is stored may come back by a load. Unoptimised code keeps all its variables so, in local memory. */
static void follow_what_steers(LoopSearch *search, Value instruction)
{
    bool in_doubt = search->reach == POLLING_WHEN_IN_DOUBT;
    if (LLVMIsATerminatorInst(instruction)) {
        follow_operands(search, instruction, 0);
    } else if (LLVMIsAStoreInst(instruction)) {
        unsigned space = space_of_operand(instruction, 1);
        if (in_doubt || space == ADDRESS_GENERIC || space == ADDRESS_LOCAL)
            follow(search, LLVMGetOperand(instruction, 0));
    } else if (in_doubt && reads_memory(instruction)) {
        follow_operands(search, instruction, 1);
    }
}

static bool may_see_others(const LoopSearch *search, Value read)
{
    if (LLVMIsAtomic(read))
        return search->reach == POLLING_WHEN_IN_DOUBT || is_poll(read);
    unsigned space = space_of_operand(read, 0);
    return space == ADDRESS_SHARED ? search->plain_shared_polls
                                   : space != ADDRESS_LOCAL && space != ADDRESS_CONSTANT && search->plain_global_polls;
}

static void note_read(LoopSearch *search, Value read, bool after_vote)
{
    bool may_be_shared = space_of_operand(read, 0) == ADDRESS_SHARED;
    if (!may_see_others(search, read) || map_get_pointer(&search->claimed, read) ||
        (after_vote && search->reach < (may_be_shared ? POLLING_WITHIN_BLOCK : POLLING_ANYWHERE)))
        return;
    search->polls = true;
    search->is_in_place |= !changes(search, LLVMGetOperand(read, 0), 0);
    if (search->reach != POLLING_WHEN_IN_DOUBT)
        map_put_pointer(&search->claimed, search->arena, read, read);
}

/* The first guess of a lock-free loop only decides whether the first swap succeeds. */
static Value swap_tested_by(Value instruction)
{
    if (!LLVMIsAICmpInst(instruction))
        return NULL;
    Value swap = swap_behind(LLVMGetOperand(instruction, 0), 1);
    return swap ? swap : swap_behind(LLVMGetOperand(instruction, 1), 1);
}

static void trace_back(LoopSearch *search, bool after_vote)
{
    bool in_doubt = search->reach == POLLING_WHEN_IN_DOUBT;
    while (search->pending.count) {
        Value value = search->pending.items[--search->pending.count];
        if (reads_memory(value))
            note_read(search, value, after_vote);
        if (is_vote(value) && !after_vote)
            VECTOR_PUSH(search->arena, search->votes, value);
        else if (!in_doubt && swap_tested_by(value))
            follow(search, swap_tested_by(value));
        else if (in_doubt || !reads_memory(value))
            follow_operands(search, value, 0);
    }
}

static void search_loop(LoopSearch *search)
{
    search->polls = search->is_in_place = false;
    search->votes.count = 0;
    find_what_plain_loads_see(search);
    EACH_IN_LOOP(instruction, search)
    follow_what_steers(search, instruction);
    trace_back(search, false);
    VECTOR_EACH (vote, search->votes)
        follow_operands(search, *vote, 0);
    trace_back(search, true);
}

PollingLoops find_polling_loops(Arena *arena, const BlockGraph *graph, PollingReach reach)
{
    PollingLoops loops = {0};
    LoopSearch search = {arena, graph, reach, .marks = ARENA_ARRAY(arena, LLVMBasicBlockRef, graph->count)};
    for (size_t header = graph->count; header-- > 0;) {
        if (!collect_loop(&search, header))
            continue;
        search_loop(&search);
        if (search.polls)
            VECTOR_PUSH(arena, loops, (PollingLoop){search.header, search.is_in_place});
    }
    return loops;
}
