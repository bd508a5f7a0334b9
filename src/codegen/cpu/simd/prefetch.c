/* The gang or the block beside this one will want what follows its records in memory. The rows of a tile are short and
 * far apart, so the processor does not see that coming; and a stream has so much code between its loads that it sees it
 * late. What all blocks read is in the cache already.
 *
 * The turns of a loop with long strides are many streams, which often share a set of the cache and would push each
 * other's lines out. There, gangs take turns if they can, and each asks for its own next lines. Which case holds is
 * told from what an address is made of. */
#include "codegen/cpu/simd/access.h"

enum { LINE_BYTES = 64, MAX_INGREDIENTS = 64, MAX_SIZE_FOR_TURNS = 3000 };

/* In lines. A block that meets at barriers does all its loading in a short while, so it looks as far as the next one.
 * Exactly one page would compete for the same set of the cache. */
enum { AHEAD_IN_TILE = 3, AHEAD_IN_STREAM = 40, AHEAD_IN_BURSTS = 76 };

typedef struct Ingredients {
    const Fact *facts[MAX_INGREDIENTS];
    unsigned count;
} Ingredients;

/* It does not look beyond `limit` or a load. */
static void collect(const Plan *plan, Ingredients *all, Value value, const Fact *limit)
{
    const Fact *fact = plan_fact(plan, value);
    if (!fact || fact == limit || all->count == MAX_INGREDIENTS)
        return;
    for (unsigned i = 0; i < all->count; i++)
        if (all->facts[i] == fact)
            return;
    all->facts[all->count++] = fact;
    for (unsigned i = 0; !LLVMIsALoadInst(value) && i < simd_operand_count(value); i++)
        collect(plan, all, LLVMGetOperand(value, i), limit);
}

static bool reads_special(const Fact *fact, Special first_axis)
{
    return placeholder_called_by(fact->value) == PLACEHOLDER_SPECIAL &&
           (unsigned)(special_read_by(fact->value) - first_axis) < 3;
}

/* Whether it is a loop's variable whose step comes from the size of the grid, or from a parameter. */
static bool takes_long_strides(const Plan *plan, const Fact *fact)
{
    Ingredients step = {0};
    for (size_t i = 0; LLVMIsAPHINode(fact->value) && i < fact->node->predecessors.count; i++)
        if (fact->node->predecessors.items[i]->order >= fact->node->order)
            collect(plan, &step, plan_incoming(fact->value, fact->node->predecessors.items[i]), fact);
    bool is_long = false;
    for (unsigned i = 0; i < step.count; i++)
        is_long |= LLVMIsALoadInst(step.facts[i]->value) || reads_special(step.facts[i], SPECIAL_GRID_SIZE_X);
    return is_long;
}

/* How an address moves from one block, or one turn of a loop, to the next. */
typedef struct Movement {
    bool differs_by_block;
    PlanNode *striding_loop; /* the head of the innermost loop with long strides that moves it, or NULL */
} Movement;

static Movement movement_of(const Plan *plan, Value pointer)
{
    Ingredients address = {0};
    collect(plan, &address, pointer, NULL);
    Movement movement = {address.count == MAX_INGREDIENTS};
    for (unsigned i = 0; i < address.count; i++) {
        const Fact *fact = address.facts[i];
        if (!plan->scalar->reads_rows && takes_long_strides(plan, fact) &&
            (!movement.striding_loop || fact->node->order > movement.striding_loop->order))
            movement.striding_loop = fact->node;
        movement.differs_by_block |=
            reads_special(fact, SPECIAL_BLOCK_X) ||
            (LLVMIsALoadInst(fact->value) && cpu_space_of(cpu_accessed_pointer(fact->value)) != ADDRESS_CONSTANT);
    }
    return movement;
}

/* ---- Loops whose gangs take turns ---- */

/* Updates of integers whose results are not used give the same in any order, as long as they are of one kind. `first`
 * keeps the first such update. */
static bool shows_order(Value value, Value *first)
{
    if (!LLVMIsAAtomicRMWInst(value))
        return cpu_accessed_pointer(value) && cpu_is_observed(value);
    *first = *first ? *first : value;
    LLVMAtomicRMWBinOp operation = LLVMGetAtomicRMWBinOp(value);
    return LLVMGetFirstUse(value) || LLVMGetTypeKind(LLVMTypeOf(value)) != LLVMIntegerTypeKind ||
           operation == LLVMAtomicRMWBinOpXchg || operation != LLVMGetAtomicRMWBinOp(*first);
}

/* Gangs may leave a loop in any order, which only a barrier sets right again. */
static bool order_shows_from(const Plan *plan, const PlanNode *head)
{
    bool *is_reached = ARENA_ARRAY(plan->arena, bool, plan->nodes.count);
    Value first_update = NULL;
    VECTOR(const PlanNode *) work = {0};
    VECTOR_PUSH(plan->arena, work, head);
    while (work.count) {
        const PlanNode *node = work.items[--work.count];
        if (node->wait && placeholder_called_by(node->wait) == PLACEHOLDER_BARRIER_SYNC)
            continue;
        VECTOR_EACH (fact, node->instructions)
            if (shows_order((*fact)->value, &first_update))
                return true;
        for (unsigned i = 0; i < node->successor_count; i++)
            if (!is_reached[node->successors[i]->order]) {
                is_reached[node->successors[i]->order] = true;
                VECTOR_PUSH(plan->arena, work, node->successors[i]);
            }
    }
    return false;
}

/* A loop with a barrier has its turns already. Atomic operations whose order shows keep that of the interpreter. */
static bool may_take_turns(const Plan *plan, const PlanNode *head)
{
    size_t last = head->order;
    VECTOR_EACH (from, head->predecessors)
        last = MAX(last, (*from)->order);
    for (size_t order = head->order; order <= last; order++)
        if (node_may_wait(plan->nodes.items[order]) || plan->nodes.items[order]->retries)
            return false;
    return !order_shows_from(plan, head);
}

bool plan_find_long_strides(Plan *plan)
{
    bool any = false;
    if (plan->scalar->local_bytes || plan->scalar->prints || plan->scalar->size > MAX_SIZE_FOR_TURNS ||
        !plan_has_copies(plan))
        return false;
    VECTOR_EACH (node, plan->nodes)
        VECTOR_EACH (fact, (*node)->instructions) {
            Value pointer = cpu_accessed_pointer((*fact)->value);
            if (!pointer || cpu_space_of(pointer) != ADDRESS_GLOBAL || !shape_of(plan, pointer).steps)
                continue;
            PlanNode *head = movement_of(plan, pointer).striding_loop;
            if (head && !head->takes_turns)
                any |= head->takes_turns = may_take_turns(plan, head);
        }
    return any;
}

/* ---- Looking ahead ---- */

/* To the next turn, as far as the block's first gang last moved; or to the next blocks, if loops have one turn. */
static Value distance_of_turn(const Emitter *emitter, Value address, int64_t least)
{
    const Ir *ir = emitter->ir;
    LLVMBasicBlockRef here = LLVMGetInsertBlock(ir->builder);
    Value last = ir_variable(ir, ir->i64), distance = ir_variable(ir, ir->i64);
    LLVMPositionBuilderBefore(ir->builder, LLVMGetBasicBlockTerminator(LLVMGetEntryBasicBlock(emitter->function)));
    emit_set(emitter, ir_i64(ir, INT64_MAX), last);
    emit_set(emitter, ir_i64(ir, least), distance);
    LLVMPositionBuilderAtEnd(ir->builder, here);
    LLVMBasicBlockRef after = ir_if(ir, emit_is_first_gang(emitter));
    Value moved = ir_sub(ir, address, ir_load(ir, ir->i64, last, 8));
    emit_set(emitter,
             ir_select(ir, ir_compare_with(ir, LLVMIntSGT, moved, least), moved, ir_load(ir, ir->i64, distance, 8)),
             distance);
    emit_set(emitter, address, last);
    ir_continue_in(ir, after);
    return ir_load(ir, ir->i64, distance, 8);
}

static bool is_near_earlier_access(const Emitter *emitter, Value pointer)
{
    int64_t offset, other;
    Value root = simd_root_of(pointer, &offset);
    VECTOR_EACH (earlier, emitter->prefetched)
        if (simd_root_of(*earlier, &other) == root &&
            (uint64_t)offset - (uint64_t)other + LINE_BYTES < 2ull * LINE_BYTES)
            return true;
    return false;
}

void prefetch_beyond(Emitter *emitter, const Record *record, Value first, int64_t bytes)
{
    enum { READ = 0, KEEP = 3, DATA = 1 };
    const Ir *ir = emitter->ir;
    const Plan *plan = emitter->plan;
    Value pointer = cpu_accessed_pointer(record->fields[0]->value);
    bool goes_back = bytes < 0;
    bytes = goes_back ? -bytes : bytes;
    Movement movement = movement_of(plan, pointer);
    const PlanNode *loop = movement.striding_loop;
    if (bytes < LINE_BYTES || is_near_earlier_access(emitter, pointer) ||
        (loop ? !emitter->region : !movement.differs_by_block))
        return;
    VECTOR_PUSH(plan->arena, emitter->prefetched, pointer);
    bool goes_by_block = emitter->has_frames || plan->variant.is_fused;
    int64_t lines = !goes_by_block || loop     ? AHEAD_IN_STREAM
                    : plan->scalar->reads_rows ? AHEAD_IN_TILE
                                               : AHEAD_IN_BURSTS;
    first = ir_add(ir, first,
                   loop ? distance_of_turn(emitter, first, lines * LINE_BYTES)
                        : ir_i64(ir, (goes_back ? -lines : lines) * LINE_BYTES));
    for (int64_t at = 0; at < bytes; at += LINE_BYTES)
        ir_intrinsic(ir, "llvm.prefetch",
                     VALUES(emit_field(emitter, ir_to_pointer(ir, first, emitter->pointer), at), ir_i32(ir, READ),
                            ir_i32(ir, KEEP), ir_i32(ir, DATA)));
}
