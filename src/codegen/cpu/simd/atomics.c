/* Atomic operations that can do better than one locked instruction, or one turn of a loop, for each lane. */
#include "codegen/cpu/simd/emit.h"

Value emit_updated(const Ir *ir, LLVMAtomicRMWBinOp operation, Value old, Value operand)
{
    switch (operation) {
    case LLVMAtomicRMWBinOpXchg: return operand;
    case LLVMAtomicRMWBinOpAdd: return ir_add(ir, old, operand);
    case LLVMAtomicRMWBinOpSub: return ir_sub(ir, old, operand);
    case LLVMAtomicRMWBinOpAnd: return ir_and(ir, old, operand);
    case LLVMAtomicRMWBinOpOr: return ir_or(ir, old, operand);
    case LLVMAtomicRMWBinOpXor: return ir_xor(ir, old, operand);
    case LLVMAtomicRMWBinOpMax: return ir_intrinsic(ir, "llvm.smax", VALUES(old, operand));
    case LLVMAtomicRMWBinOpMin: return ir_intrinsic(ir, "llvm.smin", VALUES(old, operand));
    case LLVMAtomicRMWBinOpUMax: return ir_intrinsic(ir, "llvm.umax", VALUES(old, operand));
    case LLVMAtomicRMWBinOpUMin: return ir_intrinsic(ir, "llvm.umin", VALUES(old, operand));
    case LLVMAtomicRMWBinOpFAdd: return ir_fadd(ir, old, operand);
    default: return NULL;
    }
}

/* ---- All lanes at one address ---- */

/* The combined operand of the active lanes, or NULL for an operation whose order matters. */
static Value combined(Emitter *emitter, LLVMAtomicRMWBinOp operation, Value operands)
{
    const Ir *ir = emitter->ir;
    uint64_t sign = 1ull << (ir_type_bits(LLVMGetElementType(LLVMTypeOf(operands))) - 1);
    const struct {
        const char *intrinsic;
        LLVMAtomicRMWBinOp operation;
        uint64_t neutral;
    } reductions[] = {
        {"llvm.vector.reduce.add", LLVMAtomicRMWBinOpAdd, 0},
        {"llvm.vector.reduce.and", LLVMAtomicRMWBinOpAnd, UINT64_MAX},
        {"llvm.vector.reduce.or", LLVMAtomicRMWBinOpOr, 0},
        {"llvm.vector.reduce.xor", LLVMAtomicRMWBinOpXor, 0},
        {"llvm.vector.reduce.smax", LLVMAtomicRMWBinOpMax, sign},
        {"llvm.vector.reduce.smin", LLVMAtomicRMWBinOpMin, sign - 1},
        {"llvm.vector.reduce.umax", LLVMAtomicRMWBinOpUMax, 0},
        {"llvm.vector.reduce.umin", LLVMAtomicRMWBinOpUMin, UINT64_MAX},
    };
    for (size_t i = 0; i < COUNT_OF(reductions); i++)
        if (reductions[i].operation == operation) {
            Value neutral = ir_constant(LLVMTypeOf(operands), (int64_t)reductions[i].neutral);
            Value active = ir_select(ir, emit_mask_to_vector(emitter, emitter->active), operands, neutral);
            return ir_intrinsic(ir, reductions[i].intrinsic, VALUES(active));
        }
    return NULL;
}

/* What each lane would have found, had they come in order to `old`. */
static Value replay(Emitter *emitter, Value update, Value old)
{
    const Ir *ir = emitter->ir;
    Column operands = column_of(emitter, LLVMGetOperand(update, 1)), results = column_for(emitter, LLVMTypeOf(old));
    Value running = ir_variable(ir, LLVMTypeOf(old));
    LLVMBuildStore(ir->builder, old, running);
    LaneLoop loop = begin_lanes(emitter);
    Value found = LLVMBuildLoad2(ir->builder, LLVMTypeOf(old), running, "");
    column_write(emitter, results, loop.lane, found);
    Value operand = column_read(emitter, operands, loop.lane);
    LLVMBuildStore(ir->builder, emit_updated(ir, LLVMGetAtomicRMWBinOp(update), found, operand), running);
    end_lanes(emitter, loop);
    return column_vector(emitter, results);
}

/* ---- Additions that may be late ---- */

static bool is_outside_block(Value access)
{
    unsigned space = cpu_space_of(cpu_accessed_pointer(access));
    return space != ADDRESS_SHARED && space != ADDRESS_LOCAL && space != ADDRESS_CONSTANT;
}

static bool is_blind_addition(const Plan *plan, Value value)
{
    return LLVMIsAAtomicRMWInst(value) && LLVMGetAtomicRMWBinOp(value) == LLVMAtomicRMWBinOpAdd &&
           !LLVMGetFirstUse(value) && LLVMGetOrdering(value) == LLVMAtomicOrderingMonotonic &&
           cpu_space_of(cpu_accessed_pointer(value)) == ADDRESS_GLOBAL &&
           (LLVMTypeOf(value) == plan->ir->i32 || LLVMTypeOf(value) == plan->ir->i64);
}

/* Whether it may read or write a counter, or tell another block or the host that the counter is ready. */
static bool may_notice_delay(const Plan *plan, Value value)
{
    if (cpu_accessed_pointer(value)) {
        return cpu_ordering_of(value) > LLVMAtomicOrderingMonotonic ||
               (is_outside_block(value) && !is_blind_addition(plan, value) && !cpu_is_invariant(plan->ir, value));
    }
    switch (placeholder_called_by(value)) {
    case PLACEHOLDER_SPECIAL:
    case PLACEHOLDER_PARAMETERS:
    case PLACEHOLDER_SHUFFLE:
    case PLACEHOLDER_BALLOT:
    case PLACEHOLDER_ACTIVE_MASK: return false;
    default: return simd_touches_memory(value);
    }
}

/* An addition may be late if nothing that may follow it in its thread would notice. That takes in barriers and fences,
 * so no other thread can know that it has been made, and may count on nothing. */
bool plan_find_late_sums(Plan *plan)
{
    bool *notices = ARENA_ARRAY(plan->arena, bool, plan->nodes.count), any = false; /* from the start of each node */
    VECTOR_EACH (node, plan->nodes) {
        if ((*node)->polls)
            return false;
        VECTOR_EACH (fact, (*node)->instructions)
            notices[(*node)->order] |= may_notice_delay(plan, (*fact)->value);
    }
    PlanNodes work = {0};
    VECTOR_EACH (node, plan->nodes)
        if (notices[(*node)->order])
            VECTOR_PUSH(plan->arena, work, *node);
    while (work.count) {
        const PlanNode *node = work.items[--work.count];
        VECTOR_EACH (from, node->predecessors)
            if (!notices[(*from)->order]) {
                notices[(*from)->order] = true;
                VECTOR_PUSH(plan->arena, work, *from);
            }
    }
    VECTOR_EACH (entry, plan->nodes) {
        const PlanNode *node = *entry;
        bool is_noticed = node->retries;
        for (unsigned i = 0; i < node->successor_count; i++)
            is_noticed |= notices[node->successors[i]->order];
        for (size_t i = node->instructions.count; !is_noticed && i-- > 0;) {
            Fact *fact = node->instructions.items[i];
            any |= fact->may_be_late = is_blind_addition(plan, fact->value);
            is_noticed = may_notice_delay(plan, fact->value);
        }
    }
    return any;
}

static void add_later(Emitter *emitter, Value update)
{
    const Ir *ir = emitter->ir;
    Value addends = emit_scratch_row(emitter, 0), addresses = emit_scratch_row(emitter, 2);
    emit_store_padded(emitter, vector_of(emitter, LLVMGetOperand(update, 1)), addends);
    emit_store_padded(emitter, vector_of(emitter, cpu_accessed_pointer(update)), addresses);
    size_t routine =
        LLVMTypeOf(update) == ir->i32 ? offsetof(SimdRuntime, add_later[0]) : offsetof(SimdRuntime, add_later[1]);
    emit_call_pointer(ir, emit_runtime_member(ir, emitter->block, routine),
                      VALUES(emitter->block, addresses, addends, emitter->active));
}

Wide emit_atomic_update(Emitter *emitter, Value update)
{
    Value pointer = cpu_accessed_pointer(update), total = NULL;
    Wide address = wide_of(emitter, pointer);
    if (address.shape.kind == SHAPE_UNIFORM && cpu_space_of(pointer) != ADDRESS_LOCAL &&
        ir_type_bits(LLVMTypeOf(update)) <= 64)
        total = combined(emitter, LLVMGetAtomicRMWBinOp(update), vector_of(emitter, LLVMGetOperand(update, 1)));
    if (!total && plan_fact(emitter->plan, update)->may_be_late) {
        add_later(emitter, update);
        return wide_varying(NULL);
    }
    if (!total)
        return emit_lane_by_lane(emitter, update);
    Value old = emit_scalar(emitter, update, (Value[]){address.base, total}, NULL);
    return wide_varying(LLVMGetFirstUse(update) ? replay(emitter, update, old) : NULL);
}

/* ---- Loops that retry ---- */

typedef struct Retry {
    Emitter *emitter;
    Map columns; /* of the values that come into the loop, and of those that leave it */
    Map scalars; /* of those that it computes */
    Value lane;
} Retry;

static bool is_computed_by_lane(const Emitter *emitter, Value value)
{
    const Fact *fact = plan_fact(emitter->plan, value);
    return fact && fact->node == emitter->node && (LLVMIsAPHINode(value) || fact->computed.kind == SHAPE_VARYING);
}

static bool leaves_loop(const Fact *fact)
{
    bool leaves = false;
    for (LLVMUseRef use = LLVMGetFirstUse(fact->value); use; use = LLVMGetNextUse(use))
        leaves |= LLVMGetInstructionParent(LLVMGetUser(use)) != fact->node->block;
    return leaves;
}

static void keep_column(Retry *retry, Value value, Column column)
{
    Arena *arena = retry->emitter->plan->arena;
    map_put_pointer(&retry->columns, arena, value, arena_copy(arena, &column, sizeof column));
}

/* What does not vary does not depend on the guess either, and is computed once, before. */
static void prepare_columns(Retry *retry, const Fact *fact)
{
    Emitter *emitter = retry->emitter;
    if (!is_computed_by_lane(emitter, fact->value)) {
        emit_instruction(emitter, fact);
        return;
    }
    for (unsigned i = 0; i < simd_operand_count(fact->value); i++) {
        Value operand = LLVMGetOperand(fact->value, i);
        if (!is_computed_by_lane(emitter, operand) && !map_get_pointer(&retry->columns, operand))
            keep_column(retry, operand, column_of(emitter, operand));
    }
    if (leaves_loop(fact))
        keep_column(retry, fact->value, column_for(emitter, LLVMTypeOf(fact->value)));
}

static Value scalar_of(const Retry *retry, Value value)
{
    Value scalar = map_get_pointer(&retry->scalars, value);
    return scalar ? scalar
                  : column_read(retry->emitter, *(Column *)map_get_pointer(&retry->columns, value), retry->lane);
}

static void compute(Retry *retry, const Fact *fact)
{
    Emitter *emitter = retry->emitter;
    Value operands[MAX_OPERANDS] = {0};
    for (unsigned i = 0; i < simd_operand_count(fact->value); i++)
        operands[i] = scalar_of(retry, LLVMGetOperand(fact->value, i));
    Value result = emit_scalar(emitter, fact->value, operands, retry->lane);
    map_put_pointer(&retry->scalars, emitter->plan->arena, fact->value, result);
    const Column *column = map_get_pointer(&retry->columns, fact->value);
    if (column)
        column_write(emitter, *column, retry->lane, result);
}

void emit_retry_loop(Emitter *emitter)
{
    const Ir *ir = emitter->ir;
    const PlanNode *node = emitter->node;
    const Fact *guess = node->phis.items[0];
    Retry retry = {emitter};
    Column guesses = column_of(emitter, guess->value);
    VECTOR_EACH (fact, node->instructions)
        prepare_columns(&retry, *fact);
    VECTOR_EACH (fact, node->instructions)
        if (!(*fact)->test.root || !is_computed_by_lane(emitter, (*fact)->test.root))
            emit_alignment_test(emitter, *fact);

    LaneLoop lanes = begin_lanes(emitter);
    retry.lane = lanes.lane;
    LLVMBasicBlockRef attempt = ir_do(ir);
    map_put_pointer(&retry.scalars, emitter->plan->arena, guess->value, column_read(emitter, guesses, retry.lane));
    VECTOR_EACH (fact, node->instructions)
        if (is_computed_by_lane(emitter, (*fact)->value))
            compute(&retry, *fact);
    /* After the last attempt, what was found is what was guessed. */
    column_write(emitter, guesses, retry.lane, scalar_of(&retry, plan_incoming(guess->value, node)));
    Value condition = scalar_of(&retry, LLVMGetCondition(node->terminator));
    ir_while(ir, attempt, LLVMGetSuccessor(node->terminator, 0) == node->block ? condition : ir_not(ir, condition));
    end_lanes(emitter, lanes);

    if (leaves_loop(guess))
        emit_write(emitter, guess, wide_varying(column_vector(emitter, guesses)), emitter->active);
    VECTOR_EACH (fact, node->instructions)
        if (is_computed_by_lane(emitter, (*fact)->value) && leaves_loop(*fact))
            emit_define(
                emitter, *fact,
                wide_varying(column_vector(emitter, *(Column *)map_get_pointer(&retry.columns, (*fact)->value))));
}
