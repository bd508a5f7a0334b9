/* The flow of lanes between the nodes of the wide function.
 *
 * Each node has a mask of the lanes that are pending at it, which means something only while the node is in the
 * frontier. After a node, the gang goes to the lowest that has lanes. */
#include "codegen/cpu/simd/emit.h"

static Value load_mask(const Emitter *emitter, Value variable)
{
    return LLVMBuildLoad2(emitter->ir->builder, emitter->mask_type, variable, "");
}

static Value pending_at(Emitter *emitter, const PlanNode *node)
{
    if (!emitter->pending[node->order])
        emitter->pending[node->order] = ir_variable(emitter->ir, emitter->mask_type);
    return emitter->pending[node->order];
}

static Value has_lanes(const Emitter *emitter, Value mask)
{
    return ir_compare_with(emitter->ir, LLVMIntNE, mask, 0);
}

static void clear_pending(Emitter *emitter, PlanNodes frontier, PlanNodes except)
{
    VECTOR_EACH (node, frontier)
        if (!nodes_contain(except, *node))
            emit_set(emitter, LLVMConstNull(emitter->mask_type), pending_at(emitter, *node));
}

/* `last` is as from plan_pending_after. */
static void go_to_lowest(Emitter *emitter, PlanNodes pending, size_t last)
{
    const Ir *ir = emitter->ir;
    for (size_t i = 0; i < pending.count; i++) {
        const PlanNode *node = pending.items[i];
        Value lanes = load_mask(emitter, pending_at(emitter, node));
        LLVMBasicBlockRef otherwise = i + 1 == last ? NULL : ir_if(ir, has_lanes(emitter, lanes));
        emit_set(emitter, lanes, emitter->entering);
        clear_pending(emitter, node->frontier, pending);
        LLVMBuildBr(ir->builder, emitter->starts[node->order]);
        if (!otherwise)
            return;
        LLVMPositionBuilderAtEnd(ir->builder, otherwise);
    }
    LLVMBuildBr(ir->builder, emitter->gang_ends);
}

/* ---- Edges ---- */

static Wide *read_incoming(Emitter *emitter, const PlanNode *to)
{
    Wide *values = ARENA_ARRAY(emitter->plan->arena, Wide, to->phis.count + 1);
    for (size_t i = 0; i < to->phis.count; i++)
        values[i] = wide_of(emitter, plan_incoming(to->phis.items[i]->value, emitter->node));
    return values;
}

/* The phis that carry the plan's mark keep what they have in lanes other than these. */
static void write_phis(Emitter *emitter, const PlanNode *to, const Wide *values, Value lanes)
{
    for (size_t i = 0; i < to->phis.count; i++) {
        const Fact *phi = to->phis.items[i];
        emit_write(emitter, phi, values[i], phi->mark == emitter->plan->mark ? lanes : NULL);
    }
}

/* `other` is where the rest of the active lanes go, if they can. */
static void take_edge(Emitter *emitter, const PlanNode *to, const PlanNode *other, const Wide *values, Value lanes)
{
    const Ir *ir = emitter->ir;
    PlanNodes frontier = node_body_frontier(emitter->node);
    if (to->only_exits)
        return;
    if (to->phis.count)
        plan_mark_live(emitter->plan, frontier, other);
    /* Most turns of a loop lose no lane, and need not blend what it hands on. */
    bool is_rare = other && to->phis.count && other->order <= emitter->node->order && to->order > emitter->node->order;
    LLVMBasicBlockRef after = is_rare ? ir_if(ir, has_lanes(emitter, lanes)) : NULL;
    write_phis(emitter, to, values, lanes);
    if (after)
        ir_continue_in(ir, after);
    if (nodes_contain(frontier, to))
        lanes = ir_or(ir, lanes, load_mask(emitter, pending_at(emitter, to)));
    emit_set(emitter, lanes, pending_at(emitter, to));
}

static void go_on(Emitter *emitter, PlanNode *const *targets, unsigned count)
{
    size_t last;
    PlanNodes pending = plan_pending_after(emitter->plan, node_body_frontier(emitter->node), targets, count, &last);
    go_to_lowest(emitter, pending, last);
}

static void go_together(Emitter *emitter, PlanNode *const *target)
{
    take_edge(emitter, *target, NULL, read_incoming(emitter, *target), emitter->active);
    go_on(emitter, target, 1);
}

static void leave_node(Emitter *emitter)
{
    const Ir *ir = emitter->ir;
    const PlanNode *node = emitter->node;
    PlanNode *const *to = node->successors;
    if (node->successor_count == 0) {
        go_on(emitter, NULL, 0);
    } else if (node->successor_count == 1) {
        go_together(emitter, to);
    } else if (!node->diverges) {
        LLVMBasicBlockRef otherwise = ir_if(ir, wide_of(emitter, LLVMGetCondition(node->terminator)).base);
        go_together(emitter, to);
        LLVMPositionBuilderAtEnd(ir->builder, otherwise);
        go_together(emitter, to + 1);
    } else {
        Value taken =
            ir_and(ir, wide_bits(emitter, wide_of(emitter, LLVMGetCondition(node->terminator))), emitter->active);
        const Wide *first = read_incoming(emitter, to[0]), *second = read_incoming(emitter, to[1]);
        take_edge(emitter, to[0], to[1], first, taken);
        take_edge(emitter, to[1], to[0], second, ir_xor(ir, emitter->active, taken));
        go_on(emitter, to, 2);
    }
}

/* ---- Waiting ---- */

static uint32_t add_point(Emitter *emitter, SimdWait wait, unsigned operand_count)
{
    Arena *arena = emitter->plan->arena;
    SimdPoint point = {wait, operand_count, emitter->slots.count};
    VECTOR_EACH (fact, emitter->node->live)
        for (unsigned i = 0; i < (*fact)->home->cell_count; i++, point.slot_count++)
            VECTOR_PUSH(arena, emitter->slots, (*fact)->home->cells[i].slot);
    VECTOR_PUSH(arena, emitter->points, point);
    return SIMD_RESUME_FIRST_POINT + emitter->points.count - 1;
}

/* Lanes that are pending elsewhere keep the frame, and those that wait get a copy. */
static void split_off(Emitter *emitter)
{
    const Ir *ir = emitter->ir;
    PlanNodes frontier = emitter->node->frontier;
    Value others = LLVMConstNull(emitter->mask_type);
    VECTOR_EACH (node, frontier)
        others = ir_or(ir, others, load_mask(emitter, pending_at(emitter, *node)));
    LLVMBasicBlockRef splits = ir_block(ir);
    emit_likely_branch(emitter, ir_not(ir, has_lanes(emitter, others)), emitter->next_gang, splits);
    LLVMPositionBuilderAtEnd(ir->builder, splits);
    emit_call_pointer(ir, emit_runtime_member(ir, emitter->block, offsetof(SimdRuntime, split)),
                      VALUES(emitter->round, emitter->gang));
    go_to_lowest(emitter, frontier, frontier.count);
}

void emit_resume_here(Emitter *emitter, uint32_t resume)
{
    const Ir *ir = emitter->ir;
    LLVMBasicBlockRef block = ir_block(ir);
    LLVMAddCase(emitter->dispatch, ir_i32(ir, resume), block);
    LLVMPositionBuilderAtEnd(ir->builder, block);
    emitter->active = ir_resize(ir, GANG_LOAD(emitter, lanes), emitter->mask_type, false);
    emit_set(emitter, emitter->active, emitter->entering);
}

void emit_park(Emitter *emitter, SimdWait wait, unsigned operand_count)
{
    const Ir *ir = emitter->ir;
    const PlanNode *node = emitter->node;
    uint32_t resume = add_point(emitter, wait, operand_count);
    GANG_STORE(emitter, resume, ir_i32(ir, resume));
    if (!node_is_full(node))
        GANG_STORE(emitter, lanes, emitter->active);
    if (wait == SIMD_WAIT_BARRIER && emitter->plan->scalar->plain_barriers)
        emit_set(emitter, ir_constant(ir->i1, 1), emitter->at_barrier);
    else
        emit_set(emitter, ir_i32(ir, 1), emit_field(emitter, emitter->round, offsetof(SimdRound, needs_scheduler)));
    if (node->frontier.count)
        split_off(emitter);
    else
        LLVMBuildBr(ir->builder, emitter->next_gang);
    emit_resume_here(emitter, resume);
    clear_pending(emitter, node_body_frontier(node), (PlanNodes){0});
}

/* ---- PlanNodes ---- */

void emit_node(Emitter *emitter, const PlanNode *node)
{
    LLVMPositionBuilderAtEnd(emitter->ir->builder, emitter->starts[node->order]);
    emitter->node = node;
    emitter->position = 0;
    emitter->active = load_mask(emitter, emitter->entering);
    if (node->polls || node->wait)
        emit_wait(emitter);
    if (node_is_full(node))
        emitter->active = ir_constant(emitter->mask_type, -1);
    if (node->retries)
        emit_retry_loop(emitter);
    for (; !node->retries && emitter->position < node->instructions.count; emitter->position++)
        emit_instruction(emitter, node->instructions.items[emitter->position]);
    leave_node(emitter);
}
