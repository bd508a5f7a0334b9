/* What surrounds the nodes in the wide function. If gangs never wait, that is a loop over the block's rows. If they
 * only meet at barriers that they all come to together, it is a loop for each region; see regions.c. Otherwise it is a
 * loop over frames that resumes each where it stopped. */
#include "codegen/cpu/simd/emit.h"
#include "codegen/lower/subnormals.h"

/* Beyond so many instructions, a second copy of them costs more to compile than it is likely to save. */
enum { MAX_COPIED_INSTRUCTIONS = 1200 };

void emit_forget_variables(const Emitter *emitter, PlanNodes nodes)
{
    unsigned seen = ++emitter->plan->mark;
    VECTOR_EACH (node, nodes)
        VECTOR_EACH (entry, (*node)->live) {
            Fact *fact = *entry;
            bool outlives_gang = fact->in_frame || fact->is_common || fact->home->tenancy;
            for (unsigned i = 0; !outlives_gang && fact->mark != seen && i < fact->home->cell_count; i++)
                emit_set(emitter, LLVMGetUndef(fact->home->cells[i].type), fact->home->cells[i].variable);
            fact->mark = seen;
        }
}

/* These two count lanes. */
static Value block_size(const Emitter *emitter, unsigned axis)
{
    Value size = emit_block_size(emitter, axis);
    return axis == 0 ? ir_mul_by(emitter->ir, size, emitter->plan->scalar->strands) : size;
}

static Value block_threads(const Emitter *emitter)
{
    Value threads =
        cpu_load_fixed(emitter->ir, emitter->ir->i32, emitter->block, offsetof(CpuBlock, launch.block_threads));
    return ir_mul_by(emitter->ir, threads, emitter->plan->scalar->strands);
}

/* Where warps span rows, each warp is taken as a row. */
static Value extent_of(const Emitter *emitter, unsigned axis)
{
    const Ir *ir = emitter->ir;
    if (!plan_spans_rows(emitter->plan))
        return block_size(emitter, axis);
    return axis == 1 ? ir_udiv_by(ir, ir_add_by(ir, block_threads(emitter), WARP_SIZE - 1), WARP_SIZE)
                     : ir_i32(ir, axis == 0 ? WARP_SIZE : 1);
}

static Counter begin_count(const Emitter *emitter, Value first)
{
    Value variable = ir_variable(emitter->ir, emitter->ir->i32);
    emit_set(emitter, first, variable);
    LLVMBasicBlockRef loop = ir_do(emitter->ir);
    return (Counter){variable, ir_load(emitter->ir, emitter->ir->i32, variable, 4), loop};
}

static void end_count(const Emitter *emitter, Counter counter, unsigned step, Value end)
{
    Value next = ir_add_by(emitter->ir, counter.index, step);
    emit_set(emitter, next, counter.variable);
    ir_while(emitter->ir, counter.loop, ir_compare(emitter->ir, LLVMIntULT, next, end));
}

Counter begin_axis(const Emitter *emitter)
{
    return begin_count(emitter, ir_i32(emitter->ir, 0));
}

void end_axis(const Emitter *emitter, Counter counter, unsigned axis)
{
    end_count(emitter, counter, axis == 0 ? WARP_SIZE : 1, extent_of(emitter, axis));
}

Counter begin_blocks(Emitter *emitter)
{
    Counter blocks = begin_count(emitter, LLVMGetParam(emitter->function, 1));
    emitter->block_x = blocks.index;
    emit_set(emitter, blocks.index, emit_field(emitter, emitter->block, offsetof(CpuBlock, index))); /* for a fault */
    return blocks;
}

void end_blocks(const Emitter *emitter, Counter blocks)
{
    end_count(emitter, blocks, 1, LLVMGetParam(emitter->function, 2));
}

Value describe_gang(const Emitter *emitter, Counter x, Counter y, Counter z)
{
    const Ir *ir = emitter->ir;
    Value rows = ir_add(ir, ir_mul(ir, z.index, extent_of(emitter, 1)), y.index);
    Value thread = ir_add(ir, ir_mul(ir, rows, extent_of(emitter, 0)), x.index);
    GANG_STORE(emitter, index[0], ir_udiv_by(ir, x.index, emitter->plan->scalar->strands));
    GANG_STORE(emitter, index[1], y.index);
    GANG_STORE(emitter, index[2], z.index);
    GANG_STORE(emitter, thread, thread);
    /* A block whose warps span no rows has a part of one only if it is a single row. */
    Value left = ir_sub(ir, block_threads(emitter), thread);
    Value some = ir_sub_by(ir, ir_shl(ir, ir_i32(ir, 1), ir_urem_by(ir, block_threads(emitter), WARP_SIZE)), 1);
    return ir_select(ir, ir_compare_with(ir, LLVMIntUGE, left, WARP_SIZE), ir_i32(ir, -1), some);
}

/* The gang's head is a variable here. Each row is taken through a whole run of blocks, as it tends to lie in memory. */
static void loop_over_rows(Emitter *emitter)
{
    const Ir *ir = emitter->ir;
    emitter->gang = ir_variable(ir, LLVMArrayType2(ir->i32, sizeof(SimdGang) / sizeof(uint32_t)));
    emitter->gang_ends = ir_block(ir);
    Counter z = begin_axis(emitter);
    Counter y = begin_axis(emitter);
    Counter blocks = begin_blocks(emitter);
    Counter x = begin_axis(emitter);
    emit_forget_variables(emitter, emitter->plan->nodes);
    emit_enter(emitter, describe_gang(emitter, x, y, z));
    emit_reached_nodes(emitter);

    LLVMPositionBuilderAtEnd(ir->builder, emitter->gang_ends);
    end_axis(emitter, x, 0);
    end_blocks(emitter, blocks);
    end_axis(emitter, y, 1);
    end_axis(emitter, z, 2);
    LLVMBuildRetVoid(ir->builder);
}

static void loop_over_fused_blocks(Emitter *emitter)
{
    const Ir *ir = emitter->ir;
    emitter->gang = ir_variable(ir, LLVMArrayType2(ir->i32, sizeof(SimdGang) / sizeof(uint32_t)));
    emitter->gang_ends = ir_block(ir);
    LLVMBuildMemSet(ir->builder, emitter->gang, ir_constant(ir->i8, 0), ir_i64(ir, sizeof(SimdGang)), 4);
    Counter blocks = begin_blocks(emitter);
    emit_forget_variables(emitter, emitter->plan->nodes);
    emitter->shared_rows = plan_shared_rows(emitter->plan);
    emit_fresh_shared_rows(emitter);
    emit_enter(emitter, ir_i32(ir, -1));
    emit_reached_nodes(emitter);

    LLVMPositionBuilderAtEnd(ir->builder, emitter->gang_ends);
    end_blocks(emitter, blocks);
    LLVMBuildRetVoid(ir->builder);
}

static void loop_over_frames(Emitter *emitter)
{
    const Ir *ir = emitter->ir;
    Value cursor = ir_variable(ir, emitter->pointer);
    Value first = ir_load(ir, emitter->pointer, emit_field(emitter, emitter->round, offsetof(SimdRound, gangs)), 8);
    Value end = ir_load(ir, emitter->pointer, emit_field(emitter, emitter->round, offsetof(SimdRound, end)), 8);
    emitter->at_barrier = ir_variable(ir, ir->i1);
    emitter->gang_ends = ir_block(ir);
    emitter->next_gang = LLVMAppendBasicBlockInContext(ir->context, emitter->function, "");
    LLVMBasicBlockRef round = ir_do(ir);
    emit_set(emitter, first, cursor);
    emit_set(emitter, ir_constant(ir->i1, 0), emitter->at_barrier);
    LLVMBasicBlockRef gang = ir_do(ir);
    emitter->gang = LLVMBuildLoad2(ir->builder, emitter->pointer, cursor, "");
    emit_forget_variables(emitter, emitter->plan->nodes);
    emitter->dispatch = LLVMBuildSwitch(ir->builder, GANG_LOAD(emitter, resume), emitter->next_gang, 4);
    emit_resume_here(emitter, SIMD_RESUME_START);
    emit_enter(emitter, emitter->active);
    emit_reached_nodes(emitter);

    LLVMPositionBuilderAtEnd(ir->builder, emitter->gang_ends);
    GANG_STORE(emitter, resume, ir_i32(ir, SIMD_RESUME_IDLE));
    GANG_STORE(emitter, lanes, ir_i32(ir, 0));
    ir_continue_in(ir, emitter->next_gang);
    Value next = emit_field(emitter, emitter->gang, emitter->frame_bytes);
    emit_set(emitter, next, cursor);
    ir_while(ir, gang, ir_compare(ir, LLVMIntNE, next, end));
    Value needs_scheduler =
        ir_load(ir, ir->i32, emit_field(emitter, emitter->round, offsetof(SimdRound, needs_scheduler)), 4);
    Value at_barrier = LLVMBuildLoad2(ir->builder, ir->i1, emitter->at_barrier, "");
    ir_while(ir, round, ir_and(ir, at_barrier, ir_compare_with(ir, LLVMIntEQ, needs_scheduler, 0)));
    LLVMBuildRetVoid(ir->builder);
}

static Value describe_program(Emitter *emitter)
{
    const Ir *ir = emitter->ir;
    const Plan *plan = emitter->plan;
    uint32_t flags = SIMD_WHOLE_WARPS | (plan_spans_rows(plan) ? SIMD_SPANS_ROWS : 0) |
                     (plan->scalar->plain_barriers ? SIMD_PLAIN_BARRIERS : 0);
    Value members[] = {emitter->function,
                       emit_table(emitter, emitter->points.items, emitter->points.count * sizeof(SimdPoint)),
                       emit_table(emitter, emitter->slots.items, emitter->slots.count * sizeof(SimdSlot)),
                       ir_i32(ir, emitter->width),
                       ir_i32(ir, flags),
                       ir_i32(ir, emitter->frame_bytes),
                       ir_i32(ir, plan->scalar->local_bytes)};
    Value value = LLVMConstStructInContext(ir->context, members, COUNT_OF(members), false);
    Value program = LLVMAddGlobal(ir->module, LLVMTypeOf(value), "gpulink.simd.program");
    LLVMSetInitializer(program, value);
    LLVMSetGlobalConstant(program, true);
    LLVMSetLinkage(program, LLVMPrivateLinkage);
    return program;
}

static void open_function(Emitter *emitter, bool is_scheduled)
{
    const Ir *ir = emitter->ir;
    Arena *arena = emitter->plan->arena;
    size_t length, count = emitter->plan->nodes.count;
    const char *name = LLVMGetValueName2(emitter->plan->scalar->function, &length);
    LLVMTypeRef parameters[] = {emitter->pointer, is_scheduled ? emitter->pointer : ir->i32, ir->i32};
    emitter->function =
        LLVMAddFunction(ir->module, arena_printf(arena, "%s.x%u", name, emitter->plan->variant.row_lanes),
                        LLVMFunctionType(ir->none, parameters, is_scheduled ? 2 : 3, false));
    LLVMSetLinkage(emitter->function, LLVMInternalLinkage);
    if (emitter->cpu->flushes_subnormals)
        subnormals_flush_in(emitter->function);
    ir_add_attribute(emitter->function, "nounwind");
    ir_add_attribute(emitter->function, "null_pointer_is_valid");
    ir_add_text_attribute(emitter->function, "no-jump-tables", "true"); /* plain branches are predicted better */
    emitter->block = LLVMGetParam(emitter->function, 0);
    emitter->round = is_scheduled ? LLVMGetParam(emitter->function, 1) : NULL;
    LLVMPositionBuilderAtEnd(ir->builder, LLVMAppendBasicBlockInContext(ir->context, emitter->function, ""));
    emitter->starts = (LLVMBasicBlockRef(*)[2])ARENA_ARRAY(arena, LLVMBasicBlockRef, 2 * count);
    emitter->pending = ARENA_ARRAY(arena, Value, count);
    for (unsigned axis = 0; plan_spans_rows(emitter->plan) && axis < COUNT_OF(emitter->row_reciprocals); axis++) {
        Value size = block_size(emitter, axis);
        emitter->row_reciprocals[axis] = ir_udiv(ir, ir_add_by(ir, size, (1 << ROW_RECIPROCAL_BITS) - 1), size);
    }
    emitter->entering = ir_variable(ir, emitter->mask_type);
    emit_allocate_homes(emitter);
    emitter->scratch = ir_variable(ir, LLVMArrayType2(ir->i8, emitter->scratch_bytes));
    LLVMSetAlignment(emitter->scratch, VECTOR_ALIGNMENT);
}

/* Idle lanes do arithmetic at no cost. Only blends and accesses need the mask. */
static bool is_mostly_arithmetic(const PlanNode *node)
{
    enum { LEAST_OPERATIONS = 48, COST_OF_MASK = 12 };
    size_t operations = 0, masked = node->diverges;
    VECTOR_EACH (fact, node->instructions) {
        bool varies = (*fact)->computed.kind == SHAPE_VARYING;
        operations += varies && !LLVMIsACastInst((*fact)->value);
        masked += (*fact)->is_blended || (varies && simd_touches_memory((*fact)->value));
    }
    for (unsigned i = 0; i < node->successor_count; i++)
        VECTOR_EACH (phi, node->successors[i]->phis)
            masked += (*phi)->is_blended && (node->frontier.count || node->diverges);
    return !node->wait && !node->polls && operations >= MAX(LEAST_OPERATIONS, masked * COST_OF_MASK);
}

bool plan_has_copies(const Plan *plan)
{
    size_t copied = 0;
    VECTOR_EACH (node, plan->nodes)
        if (!node_is_full(*node) && !is_mostly_arithmetic(*node))
            copied += (*node)->instructions.count + (*node)->phis.count + 1;
    return copied <= MAX_COPIED_INSTRUCTIONS && plan->variant.row_lanes != ANY_ROWS;
}

WideKernel emit_kernel(const CpuModule *cpu, Plan *plan)
{
    const Ir *ir = &cpu->ir;
    Emitter emitter = {cpu, ir, plan, WARP_SIZE, ir->i32, ir_pointer_type(ir, ADDRESS_GENERIC)};
    WideKernel kernel = {0};
    VECTOR_EACH (node, plan->nodes) {
        kernel.takes_turns |= (*node)->takes_turns;
        emitter.has_frames |= node_may_wait(*node) || (*node)->takes_turns;
    }
    emitter.has_copies = plan_has_copies(plan);
    VECTOR_EACH (node, plan->nodes)
        (*node)->is_built_once = !kernel.takes_turns && !node_is_full(*node) && is_mostly_arithmetic(*node);
    open_function(&emitter, emitter.has_frames && !plan->of_block);
    if (emitter.round)
        loop_over_frames(&emitter);
    else if (emitter.has_frames)
        emit_regions(&emitter);
    else if (plan->variant.is_fused)
        loop_over_fused_blocks(&emitter);
    else
        loop_over_rows(&emitter);
    VECTOR_EACH (point, emitter.points)
        kernel.polls |= point->wait == SIMD_WAIT_YIELD;
    kernel.function = emitter.function;
    kernel.least_shared_bytes = emitter.shared_rows.least_bytes;
    kernel.program = emitter.round ? describe_program(&emitter) : NULL;
    kernel.frame_bytes = emitter.has_frames ? emitter.frame_bytes : 0;
    /* At worst every value is spilled in each of its copies, and has 16 bytes a lane. */
    kernel.stack_bytes = MIN(emitter.scratch_bytes + plan->scalar->size * 4 * WARP_SIZE * 16, INT32_MAX);
    return kernel;
}
