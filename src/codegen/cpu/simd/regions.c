/* Runs a kernel whose threads all go from one barrier to the next together, as most do. A region is the code that
 * can be reached from a barrier, or from the start, up to the next barriers. Each becomes a plain loop over the block's
 * gangs, with its own copy of nodes that it shares with others, and the scheduler has no part in it.
 *
 * Whether threads stay together is found by planning the whole block as one gang: no lane may then be pending elsewhere
 * at a barrier. What is uniform in that plan is common to all gangs, and is kept once instead of in each frame.
 *
 * In a loop with long strides, a gang that ran to the end would touch a line or two in each of many distant places. So
 * there the gangs take turns, and the loop over them is repeated until all have left. */
#include "codegen/cpu/simd/emit.h"

/* In instructions: the copies may be as large as the kernel, and this much more. */
enum { COPYING_ALLOWANCE = 300 };

/* A common value that the region changes. Each gang starts from the old one. */
typedef struct ChangedValue {
    const Fact *fact;
    Value before, after; /* a value, and a variable */
} ChangedValue;

typedef struct Region {
    const PlanNode *start;
    PlanNodes nodes; /* the first is the start; the barriers that it ends at are among them */
    size_t *visits;  /* for each node of the kernel, 1 plus the order of the last start that led to it */
    VECTOR(ChangedValue) changed;
    LLVMBasicBlockRef *entries;  /* of the kernel's regions, by the order of their starts */
    Value next_start, last_gang; /* variables */
    Value is_one_row, first_gang;
    Value has_turns_left;       /* a variable */
    const PlanNode **idle_ways; /* by order: gangs after one that goes from that node to this have nothing to do */
} Region;

bool region_holds(const Region *region, const PlanNode *node)
{
    return region->visits[node->order] == region->start->order + 1;
}

/* Returns its size in instructions. A region that comes back to its own barrier lists that twice. */
static size_t collect_region(const Plan *plan, Region *region, PlanNode *start)
{
    size_t size = 0;
    region->start = start;
    region->nodes.count = 0;
    VECTOR_PUSH(plan->arena, region->nodes, start);
    for (size_t i = 0; i < region->nodes.count; i++) {
        const PlanNode *node = region->nodes.items[i];
        if (i > 0 && node_starts_region(node))
            continue;
        size += node->instructions.count + 1;
        for (PlanNode *const *to = node->successors; to < node->successors + node->successor_count; to++)
            if (!region_holds(region, *to)) {
                region->visits[(*to)->order] = start->order + 1;
                VECTOR_PUSH(plan->arena, region->nodes, *to);
            }
    }
    return size;
}

/* ---- Planning ---- */

static bool waits_only_at_barriers(const Plan *plan, bool *any)
{
    VECTOR_EACH (node, plan->nodes) {
        if (node_may_wait(*node) &&
            ((*node)->polls || placeholder_called_by((*node)->wait) != PLACEHOLDER_BARRIER_SYNC))
            return false;
        *any |= node_may_wait(*node);
    }
    return plan->scalar->plain_barriers;
}

static bool is_worth_copying(const Plan *plan)
{
    Region region = {.visits = ARENA_ARRAY(plan->arena, size_t, plan->nodes.count)};
    size_t size = 0, limit = 2 * plan->scalar->size + COPYING_ALLOWANCE;
    VECTOR_EACH (node, plan->nodes)
        if (node_starts_region(*node) && size <= limit)
            size += collect_region(plan, &region, *node);
    return size <= limit;
}

static bool is_common(const Plan *plan, Value value)
{
    return shape_of(plan->of_block, value).kind == SHAPE_UNIFORM;
}

void plan_find_regions(Plan *plan)
{
    bool has_barriers = false;
    if (!waits_only_at_barriers(plan, &has_barriers) || !is_worth_copying(plan) ||
        (!has_barriers && !plan_find_long_strides(plan)))
        return;
    Plan *block = ARENA_NEW(plan->arena, Plan);
    *block = (Plan){plan->arena, plan->ir, plan->scalar, {WARP_SIZE, .is_one_gang = true}};
    plan_build_graph(block);
    if (has_barriers && !plan_analyse(block))
        return;
    VECTOR_EACH (node, block->nodes)
        if (node_always_waits(*node) && ((*node)->frontier.count || plan->nodes.items[(*node)->order]->frontier.count))
            return;
    plan->of_block = block;
    VECTOR_EACH (node, plan->nodes)
        for (size_t i = 0; node_always_waits(*node) && i < (*node)->live.count; i++) {
            Fact *fact = (*node)->live.items[i];
            fact->is_common = fact->shape.kind == SHAPE_UNIFORM && is_common(plan, fact->value);
            fact->in_frame = !fact->is_common;
        }
    if (has_barriers)
        plan_find_long_strides(plan);
    VECTOR_EACH (node, plan->nodes)
        for (size_t i = 0; (*node)->takes_turns && i < (*node)->live.count; i++) {
            (*node)->live.items[i]->is_common = false;
            (*node)->live.items[i]->in_frame = true;
        }
}

/* ---- Gangs that have nothing to do ---- */

/* In a branch on `x < n` or `x == 0`, the way that all later threads take once a whole gang has; otherwise NULL. */
static const PlanNode *way_of_later_threads(const Plan *plan, const PlanNode *node)
{
    Value condition = LLVMGetCondition(node->terminator);
    if (!LLVMIsAICmpInst(condition))
        return NULL;
    bool is_second = is_common(plan, LLVMGetOperand(condition, 0));
    Value x = LLVMGetOperand(condition, is_second), bound = LLVMGetOperand(condition, !is_second);
    if (placeholder_called_by(x) != PLACEHOLDER_SPECIAL || special_read_by(x) != SPECIAL_THREAD_X ||
        !is_common(plan, bound))
        return NULL;
    switch (LLVMGetICmpPredicate(condition)) {
    case LLVMIntEQ: return LLVMIsNull(bound) ? node->successors[1] : NULL;
    case LLVMIntNE: return LLVMIsNull(bound) ? node->successors[0] : NULL;
    case LLVMIntULT:
    case LLVMIntULE:
    case LLVMIntSLT:
    case LLVMIntSLE: return node->successors[!is_second];
    default: return node->successors[is_second];
    }
}

/* Whether running it leaves no trace in memory or in the gang's frame. */
static bool is_inert(const PlanNode *node)
{
    bool inert = true;
    VECTOR_EACH (phi, node->phis)
        inert &= !(*phi)->in_frame;
    VECTOR_EACH (fact, node->instructions) {
        Value value = (*fact)->value;
        bool is_harmless = placeholder_called_by(value) == PLACEHOLDER_BARRIER_SYNC ||
                           placeholder_called_by(value) == PLACEHOLDER_SPECIAL;
        inert &= !(*fact)->in_frame && (is_harmless || !simd_touches_memory(value));
    }
    return inert;
}

static bool is_guard(const Plan *plan, const PlanNode *node)
{
    return node->successor_count == 2 && !is_common(plan, LLVMGetCondition(node->terminator));
}

/* What a gang may meet from a node to the region's end. */
typedef struct Prospect {
    PlanNodes nodes;
    bool works, ends, waits;
} Prospect;

/* With `is_idle`, it takes the way of later threads at each guard. */
static Prospect look_ahead(Plan *plan, PlanNode *from, bool is_idle)
{
    Prospect prospect = {0};
    unsigned seen = ++plan->mark;
    VECTOR_PUSH(plan->arena, prospect.nodes, from);
    for (size_t i = 0; i < prospect.nodes.count; i++) {
        const PlanNode *node = prospect.nodes.items[i], *idle_way = NULL;
        if (i > 0 && node_starts_region(node)) {
            prospect.waits = true;
            continue;
        }
        if (is_idle && is_guard(plan, node)) {
            idle_way = way_of_later_threads(plan, node);
            prospect.works |= !idle_way;
        }
        prospect.works |= !is_inert(node) || node->takes_turns;
        prospect.ends |= node->successor_count == 0;
        for (PlanNode *const *to = node->successors; to < node->successors + node->successor_count; to++)
            if ((!idle_way || *to == idle_way) && (*to)->mark != seen) {
                (*to)->mark = seen;
                VECTOR_PUSH(plan->arena, prospect.nodes, *to);
            }
    }
    return prospect;
}

/* A gang that every guard turns away must do nothing in all of the region, and no gang may meet those guards twice. It
 * may end only if the whole block does, since the gangs that are skipped are not marked as ended. */
static void find_guards(Plan *plan, Region *region)
{
    enum { MAX_NODES = 64 };
    VECTOR_EACH (node, region->nodes)
        region->idle_ways[(*node)->order] = NULL;
    if (region->nodes.count > MAX_NODES)
        return;
    Prospect idle = look_ahead(plan, region->nodes.items[0], true);
    if (idle.works)
        return;
    for (size_t i = 0; i < idle.nodes.count; i++) {
        PlanNode *guard = idle.nodes.items[i];
        if ((i > 0 && node_starts_region(guard)) || !is_guard(plan, guard))
            continue;
        Prospect turned_away = look_ahead(plan, guard, true), any = look_ahead(plan, guard, false);
        for (size_t j = 1; j < any.nodes.count; j++) {
            const PlanNode *later = any.nodes.items[j];
            if (!node_starts_region(later) && is_guard(plan, later) && nodes_contain(idle.nodes, later))
                return;
        }
        if (turned_away.ends && any.waits)
            return;
    }
    for (size_t i = 0; i < idle.nodes.count; i++) {
        const PlanNode *guard = idle.nodes.items[i];
        if ((i == 0 || !node_starts_region(guard)) && is_guard(plan, guard))
            region->idle_ways[guard->order] = way_of_later_threads(plan, guard);
    }
}

/* Only in a block of one row does x go up from gang to gang. */
static void skip_later_gangs_if(Emitter *emitter, Value condition)
{
    const Ir *ir = emitter->ir;
    const Region *region = emitter->region;
    Value last = LLVMBuildLoad2(ir->builder, emitter->pointer, region->last_gang, "");
    emit_set(emitter, ir_select(ir, ir_and(ir, region->is_one_row, condition), emitter->gang, last), region->last_gang);
}

void emit_region_shortcut(Emitter *emitter, const PlanNode *to)
{
    if (emitter->region->idle_ways[emitter->node->order] == to)
        skip_later_gangs_if(emitter, ir_constant(emitter->ir->i1, 1));
}

void emit_region_boundary(Emitter *emitter, Value taken)
{
    const PlanNode *node = emitter->node, *idle_way = emitter->region->idle_ways[node->order];
    if (idle_way)
        skip_later_gangs_if(
            emitter, ir_compare_with(emitter->ir, idle_way == node->successors[0] ? LLVMIntSLT : LLVMIntSGE, taken, 0));
}

/* ---- Common values ---- */

static Value read_common(const Emitter *emitter, const Fact *fact, Value variable)
{
    return LLVMBuildLoad2(emitter->ir->builder, fact->home->cells->type, variable, "");
}

static void note_changed(Emitter *emitter, const Fact *fact)
{
    if (!fact->is_common)
        return;
    ChangedValue changed = {fact, read_common(emitter, fact, fact->home->cells->variable),
                            ir_variable(emitter->ir, fact->home->cells->type)};
    emit_set(emitter, changed.before, changed.after);
    VECTOR_PUSH(emitter->plan->arena, emitter->region->changed, changed);
}

static void find_changed_values(Emitter *emitter)
{
    Region *region = emitter->region;
    region->changed.count = 0;
    for (size_t i = 0; i < region->nodes.count; i++) {
        const PlanNode *node = region->nodes.items[i];
        if (i > 0 && node_starts_region(node))
            continue;
        VECTOR_EACH (phi, node->phis)
            note_changed(emitter, *phi);
        VECTOR_EACH (fact, node->instructions)
            note_changed(emitter, *fact);
    }
}

void emit_region_end(Emitter *emitter)
{
    const Region *region = emitter->region;
    VECTOR_EACH (changed, region->changed)
        emit_set(emitter, read_common(emitter, changed->fact, changed->fact->home->cells->variable), changed->after);
    emit_set(emitter, ir_i32(emitter->ir, (int64_t)emitter->node->order), region->next_start);
    if (!emitter->is_full)
        GANG_STORE(emitter, lanes, emitter->active);
    LLVMBuildBr(emitter->ir->builder, emitter->next_gang);
}

/* ---- Taking turns ---- */

void emit_region_turn(Emitter *emitter, const PlanNode *head)
{
    GANG_STORE(emitter, resume, ir_i32(emitter->ir, (int64_t)head->order));
    emit_set(emitter, ir_constant(emitter->ir->i1, 1), emitter->region->has_turns_left);
    LLVMBuildBr(emitter->ir->builder, emitter->next_gang);
}

Value emit_is_first_gang(const Emitter *emitter)
{
    return ir_compare(emitter->ir, LLVMIntEQ, emitter->gang, emitter->region->first_gang);
}

static bool has_turns(const Region *region)
{
    bool any = false;
    VECTOR_EACH (node, region->nodes)
        any |= (*node)->takes_turns;
    return any;
}

/* What is built next runs in the first round only. In later ones, a gang that has left its loop is passed over. */
static void resume_turn(Emitter *emitter, Value is_first_round)
{
    const Ir *ir = emitter->ir;
    LLVMBasicBlockRef first_round = ir_block(ir), later_round = ir_block(ir);
    Value resume = GANG_LOAD(emitter, resume);
    GANG_STORE(emitter, resume, ir_i32(ir, 0));
    emit_weighted_branch(emitter, ir_not(ir, is_first_round), later_round, first_round, OFTEN);
    LLVMPositionBuilderAtEnd(ir->builder, later_round);
    Value choice = LLVMBuildSwitch(ir->builder, resume, emitter->next_gang, 1);
    VECTOR_EACH (node, emitter->region->nodes)
        if ((*node)->takes_turns)
            LLVMAddCase(choice, ir_i32(ir, (int64_t)(*node)->order), emit_full_start(emitter, *node));
    LLVMPositionBuilderAtEnd(ir->builder, first_round);
}

/* ---- The loops ---- */

static void resume_gang(Emitter *emitter, const PlanNode *start)
{
    const Ir *ir = emitter->ir;
    if (start->order == 0) {
        Value lanes = GANG_LOAD(emitter, present);
        GANG_STORE(emitter, lanes, lanes);
        emit_enter(emitter, lanes);
        return;
    }
    Value lanes = GANG_LOAD(emitter, lanes);
    if (node_is_full(start) || emit_has_two_copies(emitter, start)) {
        LLVMBasicBlockRef otherwise = ir_block(ir), full = ir_block(ir);
        emit_likely_branch(emitter, ir_compare_with(ir, LLVMIntEQ, lanes, -1), full, otherwise);
        LLVMPositionBuilderAtEnd(ir->builder, full);
        emit_after_barrier(emitter, start, NULL);
        LLVMPositionBuilderAtEnd(ir->builder, otherwise);
    }
    if (!node_is_full(start)) {
        LLVMBasicBlockRef has_ended = ir_if(ir, ir_compare_with(ir, LLVMIntNE, lanes, 0));
        emit_after_barrier(emitter, start, lanes);
        LLVMPositionBuilderAtEnd(ir->builder, has_ended);
    }
    LLVMBuildBr(ir->builder, emitter->next_gang);
}

/* If no gang came to a barrier, all have ended. */
static void go_to_next_region(const Emitter *emitter, LLVMBasicBlockRef block_ends)
{
    const Ir *ir = emitter->ir;
    const Region *region = emitter->region;
    VECTOR_EACH (changed, region->changed)
        emit_set(emitter, read_common(emitter, changed->fact, changed->after), changed->fact->home->cells->variable);
    Value choice = LLVMBuildSwitch(ir->builder, ir_load(ir, ir->i32, region->next_start, 4), block_ends, 1);
    for (size_t i = 1; i < region->nodes.count; i++) {
        const PlanNode *node = region->nodes.items[i];
        if (node_starts_region(node))
            LLVMAddCase(choice, ir_i32(ir, (int64_t)node->order), region->entries[node->order]);
    }
}

static void loop_over_gangs(Emitter *emitter, Value first, Value last)
{
    const Ir *ir = emitter->ir;
    Region *region = emitter->region;
    Value cursor = ir_variable(ir, emitter->pointer);
    emitter->next_gang = ir_block(ir);
    emitter->gang_ends = ir_block(ir);
    find_changed_values(emitter);
    emit_set(emitter, ir_i32(ir, 0), region->next_start);
    emit_set(emitter, last, region->last_gang);
    emit_set(emitter, ir_constant(ir->i1, 0), region->has_turns_left);

    LLVMBasicBlockRef round = ir_do(ir);
    Value is_first_round = ir_not(ir, LLVMBuildLoad2(ir->builder, ir->i1, region->has_turns_left, ""));
    emit_set(emitter, ir_constant(ir->i1, 0), region->has_turns_left);
    emit_set(emitter, first, cursor);

    LLVMBasicBlockRef loop = ir_do(ir);
    Value gang = emitter->gang = LLVMBuildLoad2(ir->builder, emitter->pointer, cursor, "");
    VECTOR_EACH (changed, region->changed)
        emit_set(emitter, changed->before, changed->fact->home->cells->variable);
    emit_forget_variables(emitter, region->nodes);
    if (has_turns(region))
        resume_turn(emitter, is_first_round);
    resume_gang(emitter, region->start);
    emit_reached_nodes(emitter);

    LLVMPositionBuilderAtEnd(ir->builder, emitter->gang_ends);
    GANG_STORE(emitter, lanes, ir_i32(ir, 0));
    ir_continue_in(ir, emitter->next_gang);
    emit_set(emitter, emit_field(emitter, gang, emitter->frame_bytes), cursor);
    Value end = LLVMBuildLoad2(ir->builder, emitter->pointer, region->last_gang, "");
    ir_while(ir, loop, ir_compare(ir, LLVMIntNE, gang, end));
    if (has_turns(region))
        ir_while(ir, round, LLVMBuildLoad2(ir->builder, ir->i1, region->has_turns_left, ""));
}

/* The heads of the frames serve all blocks of the run. Returns the last. */
static Value start_frames(Emitter *emitter, Value first)
{
    const Ir *ir = emitter->ir;
    Value cursor = ir_variable(ir, emitter->pointer);
    emit_set(emitter, first, cursor);
    Counter z = begin_axis(emitter);
    Counter y = begin_axis(emitter);
    Counter x = begin_axis(emitter);
    emitter->gang = LLVMBuildLoad2(ir->builder, emitter->pointer, cursor, "");
    GANG_STORE(emitter, present, describe_gang(emitter, x, y, z));
    emit_set(emitter, emit_field(emitter, emitter->gang, emitter->frame_bytes), cursor);
    end_axis(emitter, x, 0);
    end_axis(emitter, y, 1);
    end_axis(emitter, z, 2);
    return emitter->gang;
}

/* The scratch holds the threads' local memory, and then the frames. */
static Value first_frame(const Emitter *emitter)
{
    const Ir *ir = emitter->ir;
    Value threads = cpu_load_fixed(ir, ir->i32, emitter->block, offsetof(CpuBlock, launch.block_threads));
    Value lanes = ir_resize(ir, ir_and_by(ir, ir_add_by(ir, threads, WARP_SIZE - 1), -WARP_SIZE), ir->i64, false);
    return ir_offset(ir, cpu_load_fixed(ir, emitter->pointer, emitter->block, offsetof(CpuBlock, scratch)),
                     ir_mul_by(ir, lanes, emitter->plan->scalar->local_bytes));
}

void emit_regions(Emitter *emitter)
{
    const Ir *ir = emitter->ir;
    Plan *plan = emitter->plan;
    Region region = {.visits = ARENA_ARRAY(plan->arena, size_t, plan->nodes.count),
                     .entries = ARENA_ARRAY(plan->arena, LLVMBasicBlockRef, plan->nodes.count),
                     .idle_ways = ARENA_ARRAY(plan->arena, const PlanNode *, plan->nodes.count),
                     .has_turns_left = ir_variable(ir, ir->i1),
                     .next_start = ir_variable(ir, ir->i32),
                     .last_gang = ir_variable(ir, emitter->pointer)};
    Value threads = cpu_load_fixed(ir, ir->i32, emitter->block, offsetof(CpuBlock, launch.block_threads));
    region.is_one_row = ir_compare(ir, LLVMIntEQ, cpu_block_special(ir, emitter->block, SPECIAL_BLOCK_SIZE_X), threads);
    emitter->region = &region;
    Value first = first_frame(emitter), last = start_frames(emitter, first);
    region.first_gang = first;
    Counter blocks = begin_blocks(emitter);
    LLVMBasicBlockRef block_ends = ir_block(ir);
    VECTOR_EACH (node, plan->nodes)
        region.entries[(*node)->order] = node_starts_region(*node) ? ir_block(ir) : NULL;
    LLVMBuildBr(ir->builder, region.entries[0]);
    VECTOR_EACH (node, plan->nodes) {
        if (!node_starts_region(*node))
            continue;
        collect_region(plan, &region, *node);
        if ((*node)->order > 0)
            find_guards(plan, &region);
        LLVMPositionBuilderAtEnd(ir->builder, region.entries[(*node)->order]);
        loop_over_gangs(emitter, first, last);
        go_to_next_region(emitter, block_ends);
    }
    LLVMPositionBuilderAtEnd(ir->builder, block_ends);
    end_blocks(emitter, blocks);
    LLVMBuildRetVoid(ir->builder);
    emitter->region = NULL;
}
