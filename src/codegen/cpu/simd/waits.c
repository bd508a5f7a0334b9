/* Barriers, warp operations and loops that poll. A warp operation is done on the spot when every lane that it names is
 * active. Otherwise the lanes leave their operands in the frame and wait; the scheduler fills in those of the other
 * gangs, and the same code then does the operation. */
#include "codegen/cpu/simd/emit.h"

/* What a turn of a loop that polls in place takes from the patience if no lane has left it. Any other turn takes 1. */
enum { COST_OF_NO_PROGRESS = SIMD_PATIENCE / 8 };

static Wide argument(Emitter *emitter, unsigned index)
{
    return wide_of(emitter, LLVMGetOperand(emitter->node->wait, index));
}

static const Fact *waiting_fact(const Emitter *emitter)
{
    return emitter->node->instructions.items[0];
}

/* What is built until end_detour runs only if `goes_on` is false, and may park the lanes. */
static LLVMBasicBlockRef begin_detour(Emitter *emitter, Value goes_on)
{
    const Ir *ir = emitter->ir;
    LLVMBasicBlockRef after = ir_block(ir);
    LLVMBasicBlockRef waits = ir_block(ir);
    emit_likely_branch(emitter, goes_on, after, waits);
    LLVMPositionBuilderAtEnd(ir->builder, waits);
    return after;
}

static void end_detour(Emitter *emitter, LLVMBasicBlockRef after)
{
    ir_continue_in(emitter->ir, after);
    emitter->active = LLVMBuildLoad2(emitter->ir->builder, emitter->mask_type, emitter->entering, "");
}

static Value cost_of_turn(const Emitter *emitter)
{
    const Ir *ir = emitter->ir;
    if (!emitter->node->polls_in_place)
        return ir_i32(ir, 1);
    Value last = emit_field(emitter, emitter->round, offsetof(SimdRound, last_polling_lanes));
    Value lanes = ir_resize(ir, emitter->active, ir->i32, false);
    Value is_stuck = ir_compare(ir, LLVMIntEQ, ir_load(ir, ir->i32, last, 4), lanes);
    ir_store(ir, lanes, last, 4);
    return ir_select(ir, is_stuck, ir_i32(ir, COST_OF_NO_PROGRESS), ir_i32(ir, 1));
}

void emit_before_polling(Emitter *emitter)
{
    const PlanNode *node = emitter->node;
    for (unsigned i = 0; i < node->successor_count; i++)
        if (node->successors[i]->polls_in_place && node->successors[i]->order > node->order)
            ir_store(emitter->ir, ir_i32(emitter->ir, 0),
                     emit_field(emitter, emitter->round, offsetof(SimdRound, last_polling_lanes)), 4);
}

static void poll(Emitter *emitter)
{
    const Ir *ir = emitter->ir;
    Value patience = emit_field(emitter, emitter->round, offsetof(SimdRound, patience));
    Value cost = cost_of_turn(emitter);
    Value left = ir_sub(ir, ir_load(ir, ir->i32, patience, 4), cost);
    ir_store(ir, left, patience, 4);
    LLVMBasicBlockRef after = begin_detour(emitter, ir_compare_with(ir, LLVMIntSGE, left, 0));
    ir_store(ir, ir_i32(ir, SIMD_PATIENCE), patience, 4);
    emit_park(emitter, SIMD_WAIT_YIELD, 0);
    end_detour(emitter, after);
}

/* ---- Barriers ---- */

static Value first_active_lane(Emitter *emitter, Wide value)
{
    const Ir *ir = emitter->ir;
    if (value.shape.kind == SHAPE_UNIFORM)
        return value.base;
    Value lane = ir_intrinsic(ir, "llvm.cttz", VALUES(emitter->active, ir_constant(ir->i1, 1)));
    return LLVMBuildExtractElement(ir->builder, wide_vector(emitter, value), lane, "");
}

static void barrier(Emitter *emitter, Placeholder placeholder)
{
    const Ir *ir = emitter->ir;
    if (!emitter->plan->scalar->plain_barriers) {
        GANG_STORE(emitter, barrier, first_active_lane(emitter, argument(emitter, 0)));
        GANG_STORE(emitter, barrier_threads, first_active_lane(emitter, argument(emitter, 1)));
    }
    if (placeholder == PLACEHOLDER_BARRIER_COUNT) {
        Value votes = ir_and(ir, wide_bits(emitter, argument(emitter, 3)), emitter->active);
        GANG_STORE(emitter, votes, ir_intrinsic(ir, "llvm.ctpop", VALUES(votes)));
    }
    emit_park(emitter,
              placeholder == PLACEHOLDER_BARRIER_ARRIVE  ? SIMD_WAIT_ARRIVE
              : placeholder == PLACEHOLDER_BARRIER_COUNT ? SIMD_WAIT_COUNT
                                                         : SIMD_WAIT_BARRIER,
              0);
    if (placeholder == PLACEHOLDER_BARRIER_COUNT)
        emit_define(emitter, waiting_fact(emitter), wide_uniform(GANG_LOAD(emitter, votes)));
}

/* ---- Warp operations ---- */

static Value gang_row(const Emitter *emitter, unsigned row)
{
    return emit_field(emitter, emitter->gang, offsetof(SimdGang, rows) + row * sizeof(SimdRow));
}

static Value named_lanes(Emitter *emitter, Wide members)
{
    const Ir *ir = emitter->ir;
    if (members.shape.kind == SHAPE_UNIFORM)
        return members.base;
    Value vector = wide_vector(emitter, members);
    vector = ir_select(ir, emit_mask_to_vector(emitter, emitter->active), vector, LLVMConstNull(LLVMTypeOf(vector)));
    return ir_intrinsic(ir, "llvm.vector.reduce.or", VALUES(vector));
}

/* Replaces the operands, which are vectors of i32, with ones that hold the values of all `members`. */
static void meet(Emitter *emitter, SimdWait wait, Wide members, Value *operands, unsigned count)
{
    const Ir *ir = emitter->ir;
    if (!emit_may_meet(emitter))
        return;
    Value absent = ir_and(ir, GANG_LOAD(emitter, present), ir_not(ir, emitter->active));
    Value all_here = ir_compare_with(ir, LLVMIntEQ, ir_and(ir, named_lanes(emitter, members), absent), 0);
    LLVMBasicBlockRef ways[2] = {LLVMGetInsertBlock(ir->builder)};
    LLVMBasicBlockRef after = begin_detour(emitter, all_here);
    emit_store_padded(emitter, wide_vector(emitter, members), gang_row(emitter, 0));
    for (unsigned i = 0; i < count; i++)
        emit_store_padded(emitter, operands[i], gang_row(emitter, 1 + i));
    emit_park(emitter, wait, count);
    Value completed[SIMD_MAX_OPERANDS];
    for (unsigned i = 0; i < count; i++)
        completed[i] = emit_load_padded(emitter, LLVMTypeOf(operands[i]), gang_row(emitter, 1 + i));
    ways[1] = LLVMGetInsertBlock(ir->builder);
    end_detour(emitter, after);
    LLVMPositionBuilderBefore(ir->builder, emitter->active);
    for (unsigned i = 0; i < count; i++) {
        Value phi = LLVMBuildPhi(ir->builder, LLVMTypeOf(operands[i]), "");
        LLVMAddIncoming(phi, (Value[]){operands[i], completed[i]}, ways, 2);
        operands[i] = phi;
    }
    LLVMPositionBuilderAtEnd(ir->builder, after);
}

static Value permute(Emitter *emitter, Value values, Wide lanes)
{
    const Ir *ir = emitter->ir;
    if (shape_is_constant(lanes.shape)) {
        unsigned order[WARP_SIZE];
        for (unsigned lane = 0; lane < WARP_SIZE; lane++)
            order[lane] = (uint64_t)lanes.shape.steps[lane] % WARP_SIZE;
        return emit_pick(emitter, values, NULL, order, WARP_SIZE);
    }
    Value indices = ir_and_by(ir, LLVMBuildFreeze(ir->builder, wide_vector(emitter, lanes), ""), WARP_SIZE - 1);
    Value result = emit_native_permute(emitter, values, indices);
    if (result)
        return result;
    Value from = emit_scratch_row(emitter, 1), offsets = emit_scratch_row(emitter, 2);
    emit_store_padded(emitter, values, from);
    emit_store_padded(emitter, ir_resize(ir, ir_mul_by(ir, indices, 4), emit_vector_type(emitter, ir->i64), false),
                      offsets);
    emit_call_pointer(ir, emit_runtime_member(ir, emitter->block, offsetof(SimdRuntime, gather[2][0])),
                      VALUES(emitter->scratch, from, offsets, ir_i32(ir, -1)));
    return emit_load_padded(emitter, LLVMTypeOf(values), emitter->scratch);
}

static Wide shuffle(Emitter *emitter)
{
    const Ir *ir = emitter->ir;
    Wide value = argument(emitter, 1);
    if (value.shape.kind == SHAPE_UNIFORM && !emit_may_meet(emitter))
        return value;
    Value values = LLVMBuildFreeze(ir->builder, wide_vector(emitter, value), "");
    meet(emitter, SIMD_WAIT_SHUFFLE, argument(emitter, 0), &values, 1);
    Wide lanes = argument(emitter, 2);
    if (lanes.shape.kind != SHAPE_UNIFORM)
        return wide_varying(permute(emitter, values, lanes));
    return wide_uniform(LLVMBuildExtractElement(ir->builder, values, ir_and_by(ir, lanes.base, WARP_SIZE - 1), ""));
}

static Wide ballot(Emitter *emitter)
{
    const Ir *ir = emitter->ir;
    Value votes = ir_and(ir, wide_bits(emitter, argument(emitter, 1)), emitter->active);
    if (emit_may_meet(emitter)) {
        Value row = ir_resize(ir, emit_mask_to_vector(emitter, votes), emit_vector_type(emitter, ir->i32), true);
        meet(emitter, SIMD_WAIT_BALLOT, argument(emitter, 0), &row, 1);
        votes = wide_bits(emitter, wide_varying(ir_compare_with(ir, LLVMIntSLT, row, 0)));
    }
    Wide members = argument(emitter, 0);
    return members.shape.kind == SHAPE_UNIFORM
               ? wide_uniform(ir_and(ir, votes, members.base))
               : wide_varying(ir_and(ir, emit_splat(emitter, votes), wide_vector(emitter, members)));
}

/* Its results are defined here, at the extractions that follow it. */
static void call_routine(Emitter *emitter, int number)
{
    const Ir *ir = emitter->ir;
    Value call = emitter->node->wait, operands[SIMD_MAX_OPERANDS];
    unsigned count = simd_operand_count(call);
    bool may_meet = emit_may_meet(emitter);
    for (unsigned i = 0; may_meet && i < count; i++)
        operands[i] = ir_bitcast(ir, wide_vector(emitter, argument(emitter, i)), emit_vector_type(emitter, ir->i32));
    meet(emitter, SIMD_WAIT_ROUTINE + number, wide_uniform(ir_i32(ir, -1)), operands, count);
    for (unsigned i = 0; i < count; i++)
        emit_store_padded(emitter, may_meet ? operands[i] : wide_vector(emitter, argument(emitter, i)),
                          emit_scratch_row(emitter, i));
    Value results = emit_scratch_row(emitter, SIMD_MAX_OPERANDS); /* no earlier: a wait resumes from the entry */
    Value routines = emit_runtime_member(ir, emitter->block, offsetof(SimdRuntime, warp_routines));
    const Bytes *products = map_get_pointer(&emitter->plan->scalar->products, call);
    Value memory =
        products ? emit_table(emitter, products->data, products->size) : emit_window(emitter, ADDRESS_SHARED);
    emit_call_pointer(ir, cpu_load_fixed(ir, emitter->pointer, routines, number * sizeof(SimdWarpRoutine)),
                      VALUES(results, emitter->scratch, memory));
    LLVMTypeRef row = emit_vector_type(emitter, ir->i32);
    if (LLVMTypeOf(call) == ir->i32)
        emit_define(emitter, waiting_fact(emitter), wide_varying(emit_load_padded(emitter, row, results)));
    for (const PlanNode *node = emitter->node; emitter->position < node->instructions.count; emitter->position++) {
        const Fact *fact = node->instructions.items[emitter->position];
        if (!LLVMIsAExtractValueInst(fact->value))
            break;
        Value result = emit_field(emitter, results, *LLVMGetIndices(fact->value) * sizeof(SimdRow));
        emit_define(emitter, fact, (Wide){{SHAPE_VARYING}, .row = result, .row_type = row});
    }
}

void emit_wait(Emitter *emitter)
{
    Value call = emitter->node->wait;
    if (!call) {
        poll(emitter);
        return;
    }
    emitter->position = 1;
    Placeholder placeholder = placeholder_called_by(call);
    switch (placeholder) {
    case PLACEHOLDER_SLEEP: emit_park(emitter, SIMD_WAIT_YIELD, 0); break;
    case PLACEHOLDER_WARP_SYNC: meet(emitter, SIMD_WAIT_WARP_SYNC, argument(emitter, 0), NULL, 0); break;
    case PLACEHOLDER_SHUFFLE: emit_define(emitter, waiting_fact(emitter), shuffle(emitter)); break;
    case PLACEHOLDER_BALLOT: emit_define(emitter, waiting_fact(emitter), ballot(emitter)); break;
    case PLACEHOLDER_NONE: call_routine(emitter, cpu_routine_of(LLVMGetCalledValue(call))); break;
    default: barrier(emitter, placeholder);
    }
}
