/* What surrounds the nodes in the wide function. If gangs never wait, that is a loop over the block's rows. Otherwise
 * it is a loop over frames that resumes each where it stopped. */
#include "codegen/cpu/simd/emit.h"

/* A blend reads what was there, which would otherwise keep the last gang's values alive. */
static void forget_variables(const Emitter *emitter)
{
    unsigned seen = ++emitter->plan->mark;
    VECTOR_EACH (node, emitter->plan->nodes)
        VECTOR_EACH (entry, (*node)->live) {
            Fact *fact = *entry;
            for (unsigned i = 0; !fact->in_frame && fact->mark != seen && i < fact->home->cell_count; i++)
                emit_set(emitter, LLVMGetUndef(fact->home->cells[i].type), fact->home->cells[i].variable);
            fact->mark = seen;
        }
}

static Value block_size(const Emitter *emitter, unsigned axis)
{
    return cpu_block_special(emitter->ir, emitter->block, SPECIAL_BLOCK_SIZE_X + axis);
}

/* for (index = first; index < end; index += step), where the first turn is certain. */
typedef struct Counter {
    Value variable, index;
    LLVMBasicBlockRef loop;
} Counter;

static Counter begin_count(const Emitter *emitter, Value variable, Value first)
{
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

static Counter begin_axis(const Emitter *emitter, unsigned axis)
{
    Value variable = emit_field(emitter, emitter->gang, offsetof(SimdGang, index) + axis * sizeof(uint32_t));
    return begin_count(emitter, variable, ir_i32(emitter->ir, 0));
}

static void start_row_gang(Emitter *emitter, Value x, Value y, Value z, Value last_lanes)
{
    const Ir *ir = emitter->ir;
    Value rows = ir_add(ir, ir_mul(ir, z, block_size(emitter, 1)), y);
    GANG_STORE(emitter, thread, ir_add(ir, ir_mul(ir, rows, block_size(emitter, 0)), x));
    Value is_whole = ir_compare(ir, LLVMIntULE, ir_add_by(ir, x, emitter->width), block_size(emitter, 0));
    Value lanes = ir_select(ir, is_whole, ir_i32(ir, -1), last_lanes);
    emit_set(emitter, ir_resize(ir, lanes, emitter->mask_type, false), emitter->entering);
    forget_variables(emitter);
    LLVMBuildBr(ir->builder, emitter->starts[0]);
}

/* The gang's head is a variable here. Each row is taken through a whole run of blocks, as it tends to lie in memory. */
static void loop_over_rows(Emitter *emitter)
{
    const Ir *ir = emitter->ir;
    emitter->gang = ir_variable(ir, LLVMArrayType2(ir->i32, sizeof(SimdGang) / sizeof(uint32_t)));
    Value block_x = emit_field(emitter, emitter->block, offsetof(CpuBlock, index)),
          first = ir_load(ir, ir->i32, block_x, 4);
    Value end = ir_add(ir, first, cpu_load_fixed(ir, ir->i32, emitter->block, offsetof(CpuBlock, run_length)));
    Value last_lanes =
        ir_sub_by(ir, ir_shl(ir, ir_i32(ir, 1), ir_urem_by(ir, block_size(emitter, 0), emitter->width)), 1);
    Counter z = begin_axis(emitter, 2);
    Counter y = begin_axis(emitter, 1);
    Counter block = begin_count(emitter, ir_variable(ir, ir->i32), first);
    emitter->block_x = block.index;
    emit_set(emitter, block.index, block_x); /* for the message of a fault */
    Counter x = begin_axis(emitter, 0);
    start_row_gang(emitter, x.index, y.index, z.index, last_lanes);

    LLVMPositionBuilderAtEnd(ir->builder, emitter->gang_ends);
    end_count(emitter, x, emitter->width, block_size(emitter, 0));
    end_count(emitter, block, 1, end);
    end_count(emitter, y, 1, block_size(emitter, 1));
    end_count(emitter, z, 1, block_size(emitter, 2));
    LLVMBuildRetVoid(ir->builder);
}

static void loop_over_frames(Emitter *emitter)
{
    const Ir *ir = emitter->ir;
    Value cursor = ir_variable(ir, emitter->pointer);
    Value first = ir_load(ir, emitter->pointer, emit_field(emitter, emitter->round, offsetof(SimdRound, gangs)), 8);
    Value end = ir_load(ir, emitter->pointer, emit_field(emitter, emitter->round, offsetof(SimdRound, end)), 8);
    emitter->at_barrier = ir_variable(ir, ir->i1);
    emitter->next_gang = LLVMAppendBasicBlockInContext(ir->context, emitter->function, "");
    LLVMBasicBlockRef round = ir_do(ir);
    emit_set(emitter, first, cursor);
    emit_set(emitter, ir_constant(ir->i1, 0), emitter->at_barrier);
    LLVMBasicBlockRef gang = ir_do(ir);
    emitter->gang = LLVMBuildLoad2(ir->builder, emitter->pointer, cursor, "");
    forget_variables(emitter);
    emitter->dispatch = LLVMBuildSwitch(ir->builder, GANG_LOAD(emitter, resume), emitter->next_gang, 4);
    emit_resume_here(emitter, SIMD_RESUME_START);
    LLVMBuildBr(ir->builder, emitter->starts[0]);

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
    uint32_t flags =
        (plan->variant.whole_warps ? SIMD_WHOLE_WARPS : 0) | (plan->scalar->plain_barriers ? SIMD_PLAIN_BARRIERS : 0);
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

static void open_function(Emitter *emitter, bool waits)
{
    const Ir *ir = emitter->ir;
    Arena *arena = emitter->plan->arena;
    size_t length, count = emitter->plan->nodes.count;
    const char *name = LLVMGetValueName2(emitter->plan->scalar->function, &length);
    LLVMTypeRef parameters[] = {emitter->pointer, emitter->pointer};
    emitter->function = LLVMAddFunction(ir->module, arena_printf(arena, "%s.x%u", name, emitter->width),
                                        LLVMFunctionType(ir->none, parameters, 1 + waits, false));
    LLVMSetLinkage(emitter->function, LLVMInternalLinkage);
    ir_add_attribute(emitter->function, "nounwind");
    ir_add_text_attribute(emitter->function, "no-jump-tables", "true"); /* plain branches are predicted better */
    emitter->block = LLVMGetParam(emitter->function, 0);
    emitter->round = waits ? LLVMGetParam(emitter->function, 1) : NULL;
    LLVMPositionBuilderAtEnd(ir->builder, LLVMAppendBasicBlockInContext(ir->context, emitter->function, ""));
    emitter->starts = ARENA_ARRAY(arena, LLVMBasicBlockRef, count);
    emitter->pending = ARENA_ARRAY(arena, Value, count);
    for (size_t i = 0; i < count; i++)
        emitter->starts[i] = LLVMAppendBasicBlockInContext(ir->context, emitter->function, "");
    emitter->gang_ends = LLVMAppendBasicBlockInContext(ir->context, emitter->function, "");
    emitter->entering = ir_variable(ir, emitter->mask_type);
    emitter->scratch = ir_variable(ir, LLVMArrayType2(ir->i8, SCRATCH_ROWS * sizeof(SimdRow)));
    LLVMSetAlignment(emitter->scratch, 64);
}

WideKernel emit_kernel(const CpuModule *cpu, Plan *plan)
{
    const Ir *ir = &cpu->ir;
    unsigned width = plan->variant.width;
    Emitter emitter = {cpu, ir, plan, width, ir_integer_type(ir, width), ir_pointer_type(ir, ADDRESS_GENERIC)};
    WideKernel kernel = {0};
    bool waits = plan->variant.starts_split;
    VECTOR_EACH (node, plan->nodes)
        waits |= node_may_wait(*node);
    open_function(&emitter, waits);
    emit_allocate_homes(&emitter);
    if (waits)
        loop_over_frames(&emitter);
    else
        loop_over_rows(&emitter);
    VECTOR_EACH (node, plan->nodes)
        emit_node(&emitter, *node);
    VECTOR_EACH (point, emitter.points)
        kernel.polls |= point->wait == SIMD_WAIT_YIELD;
    kernel.function = emitter.function;
    kernel.program = waits ? describe_program(&emitter) : NULL;
    kernel.frame_bytes = waits ? emitter.frame_bytes : 0;
    /* At worst every value is spilled, and has 16 bytes a lane. */
    kernel.stack_bytes = MIN(SCRATCH_ROWS * sizeof(SimdRow) + plan->scalar->size * width * 16, INT32_MAX);
    return kernel;
}
