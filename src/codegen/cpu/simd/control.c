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

static LLVMBasicBlockRef start_of(Emitter *emitter, const PlanNode *node, bool is_full)
{
    is_full |= node_is_full(node);
    LLVMBasicBlockRef *start = &emitter->starts[node->order][is_full];
    if (!*start) {
        *start = LLVMAppendBasicBlockInContext(emitter->ir->context, emitter->function, "");
        VECTOR_PUSH(emitter->plan->arena, emitter->unbuilt, (NodeCopy){node, is_full});
    }
    return *start;
}

LLVMBasicBlockRef emit_full_start(Emitter *emitter, const PlanNode *node)
{
    return start_of(emitter, node, true);
}

/* What is built next runs only if some lane is missing. */
static void leave_if_full(Emitter *emitter, const PlanNode *node, Value lanes)
{
    LLVMBasicBlockRef otherwise = ir_block(emitter->ir);
    emit_likely_branch(emitter, ir_compare_with(emitter->ir, LLVMIntEQ, lanes, -1), start_of(emitter, node, true),
                       otherwise);
    LLVMPositionBuilderAtEnd(emitter->ir->builder, otherwise);
}

/* `last` is as from plan_pending_after. */
static void go_to_lowest(Emitter *emitter, PlanNodes pending, size_t last)
{
    const Ir *ir = emitter->ir;
    for (size_t i = 0; i < pending.count; i++) {
        const PlanNode *node = pending.items[i];
        if (emitter->region && !region_holds(emitter->region, node))
            continue;
        Value lanes = load_mask(emitter, pending_at(emitter, node));
        LLVMBasicBlockRef otherwise = i + 1 == last ? NULL : ir_if(ir, has_lanes(emitter, lanes));
        emit_set(emitter, lanes, emitter->entering);
        clear_pending(emitter, node->frontier, pending);
        LLVMBuildBr(ir->builder, start_of(emitter, node, false));
        if (!otherwise)
            return;
        LLVMPositionBuilderAtEnd(ir->builder, otherwise);
    }
    LLVMBuildBr(ir->builder, emitter->gang_ends);
}

/* ---- Edges ---- */

static bool is_copied_to(const Emitter *emitter, const Fact *phi)
{
    return !emit_shares_home(emitter, phi, plan_incoming(phi->value, emitter->node));
}

static Wide *read_incoming(Emitter *emitter, const PlanNode *to)
{
    Wide *values = ARENA_ARRAY(emitter->plan->arena, Wide, to->phis.count + 1);
    for (size_t i = 0; i < to->phis.count; i++)
        if (is_copied_to(emitter, to->phis.items[i]))
            values[i] = wide_of(emitter, plan_incoming(to->phis.items[i]->value, emitter->node));
    return values;
}

/* The phis that carry the plan's mark keep what they have in lanes other than these. */
static void write_phis(Emitter *emitter, const PlanNode *to, const Wide *values, Value lanes)
{
    for (size_t i = 0; i < to->phis.count; i++) {
        const Fact *phi = to->phis.items[i];
        if (is_copied_to(emitter, phi))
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

/* Unless one phi takes the value of another, each can be written as it is read, which spares many registers. */
static void write_all_lanes_of_phis(Emitter *emitter, const PlanNode *to)
{
    bool takes_phi = false;
    VECTOR_EACH (phi, to->phis) {
        const Fact *incoming = plan_fact(emitter->plan, plan_incoming((*phi)->value, emitter->node));
        takes_phi |= incoming && incoming->node == to && LLVMIsAPHINode(incoming->value);
    }
    if (takes_phi) {
        write_phis(emitter, to, read_incoming(emitter, to), NULL);
        return;
    }
    VECTOR_EACH (phi, to->phis)
        if (is_copied_to(emitter, *phi))
            emit_write(emitter, *phi, wide_of(emitter, plan_incoming((*phi)->value, emitter->node)), NULL);
}

/* With all lanes here, none is pending anywhere, and no phi needs blending. */
static void go_full(Emitter *emitter, const PlanNode *to)
{
    const Ir *ir = emitter->ir;
    if (emitter->region)
        emit_region_shortcut(emitter, to);
    if (to->only_exits) {
        LLVMBuildBr(ir->builder, emitter->gang_ends);
        return;
    }
    write_all_lanes_of_phis(emitter, to);
    if (to->takes_turns && to->order <= emitter->node->order) {
        emit_region_turn(emitter, to);
        return;
    }
    if (!emit_has_two_copies(emitter, to)) {
        emit_set(emitter, emitter->active, emitter->entering);
        clear_pending(emitter, to->frontier, (PlanNodes){0});
    }
    LLVMBuildBr(ir->builder, start_of(emitter, to, emit_has_two_copies(emitter, to)));
}

static void go_undivided(Emitter *emitter, PlanNode *const *target)
{
    if (emitter->is_full)
        go_full(emitter, *target);
    else
        go_together(emitter, target);
}

/* What is built next runs only if the lanes of the full gang may part. The earlier node is the likelier one: the body
 * of a loop, or what a bound guards. */
static void go_full_if_agreed(Emitter *emitter, Value all, Value none)
{
    const Ir *ir = emitter->ir;
    PlanNode *const *to = emitter->node->successors;
    bool second_is_likelier = to[0]->only_exits || (!to[1]->only_exits && to[1]->order < to[0]->order);
    for (unsigned turn = 0; turn < 2; turn++) {
        unsigned edge = turn ^ second_is_likelier;
        Value agree = edge ? none : all;
        if (LLVMIsNull(agree))
            continue;
        LLVMBasicBlockRef otherwise = ir_block(ir), agrees = ir_block(ir);
        emit_weighted_branch(emitter, agree, agrees, otherwise, turn ? MOSTLY : OFTEN);
        LLVMPositionBuilderAtEnd(ir->builder, agrees);
        go_full(emitter, to[edge]);
        LLVMPositionBuilderAtEnd(ir->builder, otherwise);
    }
}

static void go_both_ways(Emitter *emitter)
{
    const Ir *ir = emitter->ir;
    const PlanNode *node = emitter->node;
    PlanNode *const *to = node->successors;
    Wide condition = wide_of(emitter, LLVMGetCondition(node->terminator));
    bool may_stay_full = emitter->is_full && emitter->has_copies && !shape_is_constant(condition.shape);
    if (may_stay_full && condition.all) {
        go_full_if_agreed(emitter, condition.all, condition.none);
        may_stay_full = false;
    }
    if (emit_has_two_copies(emitter, node)) /* only a gang at the edge comes here */
        condition.all = NULL;
    Value taken = ir_and(ir, wide_bits(emitter, condition), emitter->active);
    if (may_stay_full)
        go_full_if_agreed(emitter, ir_compare_with(ir, LLVMIntEQ, taken, -1), ir_compare_with(ir, LLVMIntEQ, taken, 0));
    if (emitter->is_full && emitter->region)
        emit_region_boundary(emitter, taken);
    if (emitter->is_full)
        clear_pending(emitter, node_body_frontier(node), (PlanNodes){0});
    const Wide *first = read_incoming(emitter, to[0]), *second = read_incoming(emitter, to[1]);
    take_edge(emitter, to[0], to[1], first, taken);
    take_edge(emitter, to[1], to[0], second, ir_xor(ir, emitter->active, taken));
    go_on(emitter, to, 2);
}

static void leave_node(Emitter *emitter)
{
    const Ir *ir = emitter->ir;
    const PlanNode *node = emitter->node;
    if (node->successor_count == 0 && emitter->is_full) {
        LLVMBuildBr(ir->builder, emitter->gang_ends);
    } else if (node->successor_count == 0) {
        go_on(emitter, NULL, 0);
    } else if (node->successor_count == 1) {
        go_undivided(emitter, node->successors);
    } else if (!node->diverges) {
        LLVMBasicBlockRef otherwise = ir_if(ir, wide_of(emitter, LLVMGetCondition(node->terminator)).base);
        go_undivided(emitter, node->successors);
        LLVMPositionBuilderAtEnd(ir->builder, otherwise);
        go_undivided(emitter, node->successors + 1);
    } else {
        go_both_ways(emitter);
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
    if (!emitter->is_full)
        GANG_STORE(emitter, lanes, emitter->active);
    if (wait == SIMD_WAIT_BARRIER && emitter->plan->scalar->plain_barriers)
        emit_set(emitter, ir_constant(ir->i1, 1), emitter->at_barrier);
    else
        emit_set(emitter, ir_i32(ir, 1), emit_field(emitter, emitter->round, offsetof(SimdRound, needs_scheduler)));
    if (node->frontier.count && !emitter->is_full)
        split_off(emitter);
    else
        LLVMBuildBr(ir->builder, emitter->next_gang);
    emit_resume_here(emitter, resume);
    clear_pending(emitter, node_body_frontier(node), (PlanNodes){0});
}

/* ---- Nodes ---- */

/* Whether lanes that had parted may be together again at its start: after a branch, a loop or a wait. Or they never
 * parted, and came through a node that has one copy. */
static bool gathers_lanes(const PlanNode *node)
{
    unsigned ways_in = 0;
    VECTOR_EACH (from, node->predecessors) {
        if (nodes_contain((*from)->frontier, node) || node_may_wait(*from) || (*from)->is_built_once)
            return true;
        ways_in += (*from)->order < node->order;
    }
    return ways_in > 1;
}

static void begin_node(Emitter *emitter, const PlanNode *node, Value lanes)
{
    emitter->node = node;
    emitter->position = 0;
    emitter->prefetched.count = 0;
    emitter->is_full = !lanes;
    emitter->active = lanes ? lanes : ir_constant(emitter->mask_type, -1);
    if (!lanes && node->polls) /* it is read back after the poll */
        emit_set(emitter, emitter->active, emitter->entering);
}

static void finish_node(Emitter *emitter)
{
    const PlanNode *node = emitter->node;
    if (emitter->is_full)
        emitter->active = ir_constant(emitter->mask_type, -1);
    if (node->retries)
        emit_retry_loop(emitter);
    for (; !node->retries && emitter->position < node->instructions.count; emitter->position++)
        emit_instruction(emitter, node->instructions.items[emitter->position]);
    emit_remaining_loads(emitter);
    emit_before_polling(emitter);
    leave_node(emitter);
}

static void emit_copy(Emitter *emitter, NodeCopy copy)
{
    const PlanNode *node = copy.node;
    LLVMPositionBuilderAtEnd(emitter->ir->builder, emitter->starts[node->order][copy.is_full]);
    begin_node(emitter, node, copy.is_full ? NULL : load_mask(emitter, emitter->entering));
    if (emitter->region && node_always_waits(node)) {
        emit_region_end(emitter);
        return;
    }
    if (!copy.is_full && emit_has_two_copies(emitter, node) && gathers_lanes(node))
        leave_if_full(emitter, node, emitter->active);
    if (node->polls || node->wait)
        emit_wait(emitter);
    finish_node(emitter);
}

void emit_enter(Emitter *emitter, Value lanes)
{
    const PlanNode *first = emitter->plan->nodes.items[0];
    if (emit_has_two_copies(emitter, first) && !node_is_full(first))
        leave_if_full(emitter, first, lanes);
    emit_set(emitter, lanes, emitter->entering);
    LLVMBuildBr(emitter->ir->builder, start_of(emitter, first, false));
}

void emit_after_barrier(Emitter *emitter, const PlanNode *node, Value lanes)
{
    begin_node(emitter, node, lanes);
    emitter->position = 1;
    finish_node(emitter);
}

void emit_reached_nodes(Emitter *emitter)
{
    for (size_t i = 0; i < emitter->unbuilt.count; i++)
        emit_copy(emitter, emitter->unbuilt.items[i]);
    VECTOR_EACH (copy, emitter->unbuilt) /* the next region builds its own */
        emitter->starts[copy->node->order][copy->is_full] = NULL;
    emitter->unbuilt.count = 0;
}
