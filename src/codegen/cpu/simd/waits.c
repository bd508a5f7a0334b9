/* Barriers, warp operations and loops that poll. A warp operation is done on the spot when every lane that it names is
 * active. Otherwise the lanes leave their operands in the frame and wait; the scheduler fills in those of the other
 * gangs, and the same code then does the operation. */
#include "codegen/cpu/simd/emit.h"
#include "target/abi/cpu_warp_routines.h"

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
    Value lane = ir_intrinsic(ir, "llvm.cttz", VALUES(emitter->active, ir_constant(ir->i1, 0)));
    return emit_lane_of(emitter, wide_vector(emitter, value), lane);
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
    return wide_uniform(emit_lane_of(emitter, values, lanes.base));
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

/* ---- Matrix routines ---- */

/* Where a routine finds its operands and leaves its results. */
typedef struct RoutineRows {
    SimdPlace operands[SIMD_MAX_OPERANDS], results[SIMD_MAX_OPERANDS];
    unsigned operand_count, result_count;
} RoutineRows;

static SimdPlace scratch_place(size_t row)
{
    return row * sizeof(SimdRow) | SIMD_ON_STACK;
}

static SimdPlace place_of(const Cell *cell)
{
    return cell->slot.offset | (cell->is_on_stack ? SIMD_ON_STACK : SIMD_IN_FRAME);
}

static Value row_at(const Emitter *emitter, SimdPlace place)
{
    return emit_cell_address(emitter, &(Cell){.is_on_stack = place & SIMD_ON_STACK, .slot.offset = place & ~1u});
}

/* Those before `first_in_place` must stand in order in the scratch buffer, and those before `first` are not needed. */
static void place_operands(Emitter *emitter, RoutineRows *rows, int number, unsigned first, unsigned first_in_place)
{
    const Ir *ir = emitter->ir;
    Value call = emitter->node->wait, met[SIMD_MAX_OPERANDS];
    unsigned count = rows->operand_count = simd_operand_count(call);
    bool may_meet = emit_may_meet(emitter);
    for (unsigned i = 0; may_meet && i < count; i++)
        met[i] = ir_bitcast(ir, wide_vector(emitter, argument(emitter, i)), emit_vector_type(emitter, ir->i32));
    meet(emitter, SIMD_WAIT_ROUTINE + number, wide_uniform(ir_i32(ir, -1)), met, count);
    for (unsigned i = first; i < count; i++) {
        const Cell *cell =
            may_meet || i < first_in_place ? NULL : emit_cell_in_memory(emitter, LLVMGetOperand(call, i));
        rows->operands[i] = cell ? place_of(cell) : scratch_place(i);
        if (!cell)
            emit_store_padded(emitter, may_meet ? met[i] : wide_vector(emitter, argument(emitter, i)),
                              emit_scratch_row(emitter, i));
    }
}

/* The extraction that is so many places after the call, or NULL. */
static const Fact *extraction_at(const Emitter *emitter, size_t position)
{
    const PlanNode *node = emitter->node;
    const Fact *fact = position < node->instructions.count ? node->instructions.items[position] : NULL;
    return fact && LLVMIsAExtractValueInst(fact->value) ? fact : NULL;
}

static void place_results(const Emitter *emitter, RoutineRows *rows, bool in_place)
{
    LLVMTypeRef type = LLVMTypeOf(emitter->node->wait);
    rows->result_count = LLVMGetTypeKind(type) == LLVMArrayTypeKind ? (unsigned)LLVMGetArrayLength2(type) : 0;
    for (unsigned i = 0; i < rows->result_count; i++)
        rows->results[i] = scratch_place(SIMD_MAX_OPERANDS + i);
    const Fact *fact;
    for (size_t position = 1; in_place && (fact = extraction_at(emitter, position)); position++)
        if (emitter->is_full || !fact->is_blended)
            rows->results[*LLVMGetIndices(fact->value)] = place_of(fact->home->cells);
}

static void define_results(Emitter *emitter, const RoutineRows *rows)
{
    for (const Fact *fact; (fact = extraction_at(emitter, emitter->position)); emitter->position++) {
        const Cell *cell = fact->home->cells;
        SimdPlace place = rows->results[*LLVMGetIndices(fact->value)];
        if (place == place_of(cell))
            emit_define_in_place(emitter, fact);
        else
            emit_define(emitter, fact, wide_varying(emit_load_padded(emitter, cell->type, row_at(emitter, place))));
    }
}

static Value row_bases(const Emitter *emitter)
{
    Value bases = emit_scratch_row(emitter, SCRATCH_ROWS - 1);
    emit_set(emitter, emitter->has_frames ? emitter->gang : emitter->scratch,
             emit_field(emitter, bases, offsetof(SimdRowBases, of[SIMD_IN_FRAME])));
    emit_set(emitter, emitter->scratch, emit_field(emitter, bases, offsetof(SimdRowBases, of[SIMD_ON_STACK])));
    return bases;
}

/* With known steps, the offsets are a table, and their base joins the window's. */
static void load_matrices(Emitter *emitter, const RoutineRows *rows, bool has_steps)
{
    Value offsets, shared;
    if (has_steps) {
        Wide address = argument(emitter, 1);
        int32_t steps[WARP_SIZE];
        for (unsigned lane = 0; lane < WARP_SIZE; lane++)
            steps[lane] = (int32_t)address.shape.steps[lane];
        offsets = emit_table(emitter, steps, sizeof steps);
        shared = emit_window_address(emitter, ADDRESS_SHARED, address.base);
    } else {
        offsets = row_at(emitter, rows->operands[1]);
        shared = emit_window(emitter, ADDRESS_SHARED);
    }
    emit_call_pointer(
        emitter->ir, emit_runtime_member(emitter->ir, emitter->block, offsetof(SimdRuntime, load_matrices)),
        VALUES(row_bases(emitter), offsets, emit_table(emitter, rows->results, rows->result_count * sizeof(SimdPlace)),
               shared, LLVMGetOperand(emitter->node->wait, 0)));
}

static bool has_small_steps(LaneShape shape)
{
    bool are_small = shape.kind == SHAPE_AFFINE;
    for (unsigned lane = 0; are_small && lane < WARP_SIZE; lane++)
        are_small = shape.steps[lane] > -CPU_WINDOW_STRIDE && shape.steps[lane] < CPU_WINDOW_STRIDE;
    return are_small;
}

static void call_routine(Emitter *emitter, int number)
{
    const Ir *ir = emitter->ir;
    Value call = emitter->node->wait, block = emitter->block;
    const Bytes *products = map_get_pointer(&emitter->plan->scalar->products, call);
    bool loads = number == WARP_ROUTINE_LOAD && LLVMIsAConstantInt(LLVMGetOperand(call, 0));
    bool has_steps =
        loads && !emit_may_meet(emitter) && has_small_steps(shape_of(emitter->plan, LLVMGetOperand(call, 1)));
    RoutineRows rows = {0};
    place_operands(emitter, &rows, number, loads + has_steps, products || loads ? 0 : SIMD_MAX_OPERANDS);
    place_results(emitter, &rows, products || loads);
    if (products) {
        emit_call_pointer(ir, emit_runtime_member(ir, block, offsetof(SimdRuntime, multiply_run)),
                          VALUES(row_bases(emitter),
                                 emit_table(emitter, rows.operands, rows.operand_count * sizeof(SimdPlace)),
                                 emit_table(emitter, rows.results, rows.result_count * sizeof(SimdPlace)),
                                 emit_table(emitter, products->data, products->size)));
    } else if (loads) {
        load_matrices(emitter, &rows, has_steps);
    } else {
        Value routines = emit_runtime_member(ir, block, offsetof(SimdRuntime, warp_routines));
        emit_call_pointer(ir, cpu_load_fixed(ir, emitter->pointer, routines, number * sizeof(SimdWarpRoutine)),
                          VALUES(emit_scratch_row(emitter, SIMD_MAX_OPERANDS), emitter->scratch,
                                 emit_window(emitter, ADDRESS_SHARED)));
    }
    define_results(emitter, &rows);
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
