/* The shape of an instruction's result, from those of its operands.
 *
 * Unless a result varies or is constant, its base is the same operation on the operands' bases. Bitwise operations
 * keep a shape only while the base and the steps have no bit in common, which is why a shape knows its base's bits. */
#include "codegen/cpu/simd/plan.h"

static const LaneShape varying = {SHAPE_VARYING};
static const LaneShape any_uniform = {SHAPE_UNIFORM, .base_bits = UINT64_MAX};
static const int64_t no_steps[WARP_SIZE];

/* An instruction on integers of at most 64 bits. */
typedef struct Operation {
    Plan *plan;
    Value instruction;
    unsigned bits; /* of the result */
    LaneShape a, b;
    Value constant; /* the second operand, if that is a number */
} Operation;

static uint64_t low_bits(unsigned count)
{
    return count < 64 ? (1ull << count) - 1 : UINT64_MAX;
}

static int64_t sign_extend(uint64_t value, unsigned bits)
{
    return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

/* The lowest bit that is set, and all above it. */
static uint64_t from_lowest_bit(uint64_t bits)
{
    return bits | (0 - bits);
}

/* 0 for a value that is no integer or pointer, or is too wide. */
static unsigned integer_bits(const Plan *plan, Value value)
{
    LLVMTypeRef type = simd_lane_type(plan->ir, LLVMTypeOf(value));
    return LLVMGetTypeKind(type) == LLVMIntegerTypeKind && LLVMGetIntTypeWidth(type) <= 64 ? LLVMGetIntTypeWidth(type)
                                                                                           : 0;
}

static const int64_t *steps_of(LaneShape shape)
{
    return shape.steps ? shape.steps : no_steps;
}

static uint64_t step_bits(LaneShape shape, unsigned bits)
{
    uint64_t all = 0;
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        all |= (uint64_t)steps_of(shape)[lane];
    return all & low_bits(bits);
}

static const int64_t *intern(Plan *plan, const uint64_t *steps, unsigned bits)
{
    int64_t normal[WARP_SIZE] = {0};
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        normal[lane] = sign_extend(steps[lane], bits);
    void **known = map_slot(&plan->steps, plan->arena, normal, sizeof normal);
    if (!*known)
        *known = arena_copy(plan->arena, normal, sizeof normal);
    return *known;
}

static LaneShape linear(Plan *plan, uint64_t base_bits, const uint64_t *steps, unsigned bits)
{
    LaneShape shape = {SHAPE_UNIFORM, .base_bits = base_bits & low_bits(bits)};
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        if (steps[lane] & low_bits(bits))
            return (LaneShape){SHAPE_AFFINE, .base_bits = shape.base_bits, .steps = intern(plan, steps, bits)};
    return shape;
}

const int64_t *shape_stride(Plan *plan, int64_t stride)
{
    uint64_t steps[WARP_SIZE];
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        steps[lane] = (uint64_t)stride * lane;
    return intern(plan, steps, 64);
}

Value shape_steps_vector(const int64_t *steps, LLVMTypeRef element)
{
    Value lanes[WARP_SIZE];
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        lanes[lane] = ir_constant(element, steps[lane]);
    return LLVMConstVector(lanes, WARP_SIZE);
}

LaneShape shape_of(const Plan *plan, Value value)
{
    const Fact *fact = plan_fact(plan, value);
    if (fact)
        return fact->shape;
    if (LLVMIsAConstantInt(value) && integer_bits(plan, value))
        return (LaneShape){SHAPE_UNIFORM, .base_bits = LLVMConstIntGetZExtValue(value)};
    return any_uniform;
}

static LaneShape by_row(LaneShape shape)
{
    if (shape.kind >= SHAPE_BY_ROW || shape_is_constant(shape))
        return shape;
    shape.row_kind = shape.kind;
    shape.kind = SHAPE_BY_ROW;
    return shape;
}

static LaneShape operand_in_row(const Plan *plan, Value instruction, unsigned index)
{
    return shape_in_row(shape_of(plan, LLVMGetOperand(instruction, index)));
}

LaneShape shape_meet(LaneShape old, LaneShape incoming)
{
    if (old.kind == SHAPE_BY_ROW || incoming.kind == SHAPE_BY_ROW)
        return by_row(shape_meet(shape_in_row(old), shape_in_row(incoming)));
    if (old.kind != SHAPE_UNKNOWN && (old.kind != incoming.kind || old.steps != incoming.steps ||
                                      old.scale != incoming.scale || old.is_signed != incoming.is_signed))
        return varying;
    /* Only alignment is kept, so that loops settle soon; and a phi is never constant. */
    if (incoming.kind != SHAPE_VARYING)
        incoming.base_bits = from_lowest_bit(old.base_bits | incoming.base_bits | 1ull << 31);
    return incoming;
}

/* ---- Constants ---- */

static bool can_fold(LLVMOpcode opcode)
{
    return opcode == LLVMICmp || opcode == LLVMSelect || opcode == LLVMTrunc || opcode == LLVMZExt ||
           opcode == LLVMSExt || (opcode >= LLVMAdd && opcode <= LLVMXor);
}

/* Varying unless every operand is known in every lane. */
static LaneShape folded(const Operation *operation)
{
    Plan *plan = operation->plan;
    Value instruction = operation->instruction, operands[3];
    if (!can_fold(LLVMGetInstructionOpcode(instruction)))
        return varying;
    for (unsigned i = 0; i < simd_operand_count(instruction); i++) {
        Value operand = LLVMGetOperand(instruction, i);
        LLVMTypeRef type = simd_lane_type(plan->ir, LLVMTypeOf(operand));
        LaneShape shape = shape_of(plan, operand);
        if (shape_is_constant(shape))
            operands[i] = shape_steps_vector(shape.steps, type);
        else if (LLVMIsAConstantInt(operand) && integer_bits(plan, operand))
            operands[i] = ir_constant(LLVMVectorType(type, WARP_SIZE), LLVMConstIntGetSExtValue(operand));
        else
            return varying;
    }
    LLVMTypeRef type = LLVMVectorType(ir_integer_type(plan->ir, operation->bits), WARP_SIZE);
    Value vector = simd_build_operation(plan->ir, instruction, operands, type);
    uint64_t steps[WARP_SIZE];
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        Value element = LLVMGetAggregateElement(vector, lane);
        steps[lane] = element && LLVMIsAConstantInt(element) ? LLVMConstIntGetZExtValue(element) : 0; /* or poison */
    }
    return (LaneShape){SHAPE_AFFINE, .steps = intern(plan, steps, operation->bits)};
}

/* ---- Arithmetic ---- */

static LaneShape sum(const Operation *operation, bool subtracts)
{
    LaneShape a = operation->a, b = operation->b;
    if (a.kind == SHAPE_EXTENDED || b.kind == SHAPE_EXTENDED)
        return b.kind == SHAPE_UNIFORM ? a : a.kind == SHAPE_UNIFORM && !subtracts ? b : varying;
    uint64_t steps[WARP_SIZE], bits = a.base_bits | b.base_bits;
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        steps[lane] = (uint64_t)steps_of(a)[lane] + (subtracts ? UINT64_MAX : 1) * (uint64_t)steps_of(b)[lane];
    bool carries = subtracts ? b.base_bits : a.base_bits & b.base_bits;
    return linear(operation->plan, carries ? from_lowest_bit(bits) : bits, steps, operation->bits);
}

static LaneShape product(const Operation *operation, uint64_t factor)
{
    LaneShape a = operation->a;
    if (a.kind == SHAPE_EXTENDED) {
        a.scale = (int64_t)((uint64_t)a.scale * factor);
        return a;
    }
    uint64_t steps[WARP_SIZE], power = factor & (0 - factor);
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        steps[lane] = (uint64_t)steps_of(a)[lane] * factor;
    uint64_t bits = a.base_bits * power;
    return linear(operation->plan, factor == power ? bits : from_lowest_bit(bits), steps, operation->bits);
}

/* A number's bits go with the base where that may have them, and otherwise with the steps. */
static LaneShape bitwise(const Operation *operation, LLVMOpcode opcode)
{
    Plan *plan = operation->plan;
    LaneShape a = operation->a, b = operation->b;
    uint64_t number = 0;
    if (operation->constant && a.kind == SHAPE_AFFINE) {
        number = b.base_bits & ~a.base_bits;
        b.base_bits &= a.base_bits;
    }
    uint64_t in_steps = step_bits(a, operation->bits) | step_bits(b, operation->bits);
    if (a.kind == SHAPE_EXTENDED || b.kind == SHAPE_EXTENDED || ((a.base_bits | b.base_bits) & in_steps))
        return varying;
    uint64_t steps[WARP_SIZE];
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        uint64_t x = (uint64_t)steps_of(a)[lane], y = (uint64_t)steps_of(b)[lane] | number;
        steps[lane] = opcode == LLVMAnd ? x & y : opcode == LLVMOr ? x | y : x ^ y;
    }
    return linear(plan, opcode == LLVMAnd ? a.base_bits & b.base_bits : a.base_bits | b.base_bits, steps,
                  operation->bits);
}

/* LLVM writes n - 1 - i as n + ~i, and ~i is -1 - i whatever its bits. */
static LaneShape exclusive_or(const Operation *operation)
{
    LaneShape shape = bitwise(operation, LLVMXor);
    if (shape.kind != SHAPE_VARYING || operation->a.kind != SHAPE_AFFINE || !operation->constant ||
        operation->b.base_bits != low_bits(operation->bits))
        return shape;
    uint64_t steps[WARP_SIZE];
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        steps[lane] = 0 - (uint64_t)operation->a.steps[lane];
    return linear(operation->plan, UINT64_MAX, steps, operation->bits);
}

/* The steps neither carry into the base nor reach its sign. */
static bool is_separate(LaneShape shape, unsigned bits)
{
    return shape.kind != SHAPE_EXTENDED && !(step_bits(shape, bits) & (shape.base_bits | 1ull << (bits - 1)));
}

static LaneShape right_shift(const Operation *operation, unsigned count, bool is_signed)
{
    LaneShape a = operation->a;
    if (!is_separate(a, operation->bits))
        return varying;
    uint64_t steps[WARP_SIZE], bits = a.base_bits & low_bits(operation->bits);
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        steps[lane] = (uint64_t)steps_of(a)[lane] >> count;
    bits = is_signed ? (uint64_t)(sign_extend(bits, operation->bits) >> count) : bits >> count;
    return linear(operation->plan, bits, steps, operation->bits);
}

static bool has_exact_steps(LaneShape shape)
{
    bool are_small = true;
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        are_small &= llabs(steps_of(shape)[lane]) < MAX_EXACT_STEP;
    return are_small;
}

static LaneShape resized(const Operation *operation, bool is_signed)
{
    Plan *plan = operation->plan;
    LaneShape a = operation->a;
    unsigned from = integer_bits(plan, LLVMGetOperand(operation->instruction, 0)), to = operation->bits;
    uint64_t steps[WARP_SIZE];
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        steps[lane] = (uint64_t)steps_of(a)[lane] * (a.kind == SHAPE_EXTENDED ? (uint64_t)a.scale : 1);
    if (from == to || from == 0)
        return a;
    if (a.kind == SHAPE_EXTENDED)
        return to <= 32 ? linear(plan, UINT64_MAX, steps, to) : varying;
    if (to < from)
        return linear(plan, a.base_bits, steps, to);
    if (is_separate(a, from))
        return linear(plan, is_signed ? (uint64_t)sign_extend(a.base_bits, from) : a.base_bits & low_bits(from), steps,
                      to);
    if (map_get_pointer(&plan->scalar->exact_extensions, operation->instruction) && has_exact_steps(a))
        return linear(plan, from_lowest_bit(a.base_bits), steps, to);
    /* Lane 0 may be idle and below zero, which a signed sum takes in its stride. */
    is_signed |= LLVMIsAZExtInst(operation->instruction) && LLVMGetNNeg(operation->instruction);
    return from == 32 && to == 64 ? (LaneShape){SHAPE_EXTENDED, is_signed, UINT64_MAX, 1, a.steps} : varying;
}

/* All lanes agree if they lie in one aligned range and the bound is at its edge, as in threadIdx.x < 32. */
static LaneShape comparison(const Operation *operation)
{
    if (!operation->constant || operation->a.kind != SHAPE_AFFINE)
        return varying;
    unsigned bits = integer_bits(operation->plan, operation->constant);
    uint64_t bound = operation->b.base_bits, spread = step_bits(operation->a, bits);
    uint64_t range = spread ? UINT64_MAX >> __builtin_clzll(spread) : 0;
    switch (LLVMGetICmpPredicate(operation->instruction)) {
    case LLVMIntEQ:
    case LLVMIntNE: return varying;
    case LLVMIntUGT:
    case LLVMIntSGT:
    case LLVMIntULE:
    case LLVMIntSLE: bound++; break;
    default: break;
    }
    return range & (bound | operation->a.base_bits | 1ull << (bits - 1)) ? varying : any_uniform;
}

static LaneShape chosen(const Operation *operation)
{
    if (operation->a.kind != SHAPE_UNIFORM || operation->b.kind == SHAPE_EXTENDED)
        return varying;
    LaneShape other = operand_in_row(operation->plan, operation->instruction, 2), shape = operation->b;
    shape.base_bits |= other.base_bits;
    return shape.kind == other.kind && shape.steps == other.steps ? shape : varying;
}

static LaneShape integer_result(const Operation *operation)
{
    LLVMOpcode opcode = LLVMGetInstructionOpcode(operation->instruction);
    uint64_t number = operation->b.base_bits;
    bool shifts = operation->constant && number < operation->bits;
    switch (opcode) {
    case LLVMAdd: return sum(operation, false);
    case LLVMSub: return sum(operation, true);
    case LLVMMul: return operation->constant ? product(operation, number) : varying;
    case LLVMShl: return shifts ? product(operation, 1ull << number) : varying;
    case LLVMLShr:
    case LLVMAShr: return shifts ? right_shift(operation, number, opcode == LLVMAShr) : varying;
    case LLVMOr: return LLVMGetIsDisjoint(operation->instruction) ? sum(operation, false) : bitwise(operation, opcode);
    case LLVMAnd: return bitwise(operation, opcode);
    case LLVMXor: return exclusive_or(operation);
    case LLVMSExt: return resized(operation, true);
    case LLVMZExt:
    case LLVMTrunc:
    case LLVMIntToPtr:
    case LLVMPtrToInt:
    case LLVMFreeze: return resized(operation, false);
    case LLVMICmp: return comparison(operation);
    case LLVMSelect: return chosen(operation);
    default: return varying;
    }
}

/* ---- Calls and memory ---- */

static LaneShape special(Plan *plan, uint64_t which)
{
    const Variant *variant = &plan->variant;
    if (which == SPECIAL_LANE)
        return (LaneShape){SHAPE_AFFINE, .steps = shape_stride(plan, 1)};
    if (which > SPECIAL_THREAD_X + 2 || (which != SPECIAL_THREAD_X && !plan_spans_rows(plan)))
        return any_uniform;
    if (variant->row_lanes == ANY_ROWS)
        return varying;
    if (which != SPECIAL_THREAD_X)
        return by_row((LaneShape){SHAPE_UNIFORM, .base_bits = CPU_MAX_BLOCK_THREADS - 1});
    uint64_t steps[WARP_SIZE], bits = low_bits(32 - __builtin_clz(MAX(variant->row_limit - 1, 1)));
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        steps[lane] = lane % variant->row_lanes / plan->scalar->strands;
    uint64_t threads = WARP_SIZE / plan->scalar->strands;
    return (LaneShape){SHAPE_AFFINE, .base_bits = bits & ~(threads - 1), .steps = intern(plan, steps, 64)};
}

static bool operand_is_uniform(const Plan *plan, Value instruction, unsigned index)
{
    return shape_of(plan, LLVMGetOperand(instruction, index)).kind == SHAPE_UNIFORM;
}

static LaneShape call_result(Plan *plan, const Fact *fact, bool uniform_operands)
{
    Value call = fact->value;
    bool is_uniform = uniform_operands;
    switch (placeholder_called_by(call)) {
    case PLACEHOLDER_SPECIAL: return special(plan, special_read_by(call));
    case PLACEHOLDER_SHUFFLE:
        is_uniform =
            operand_is_uniform(plan, call, 2) || (operand_is_uniform(plan, call, 1) && !node_may_wait(fact->node));
        break;
    case PLACEHOLDER_BALLOT: is_uniform = operand_is_uniform(plan, call, 0); break;
    case PLACEHOLDER_BARRIER_COUNT: is_uniform = true; break;
    case PLACEHOLDER_VPRINTF:
    case PLACEHOLDER_ASSERTFAIL:
    case PLACEHOLDER_MALLOC:
    case PLACEHOLDER_ROUTINE:
    case PLACEHOLDER_FREE: return varying;
    case PLACEHOLDER_NONE:
        if (string_equal(simd_callee_name(call), LOCAL_WINDOW_NAME))
            return (LaneShape){SHAPE_AFFINE, .base_bits = UINT64_MAX,
                               .steps = shape_stride(plan, plan->scalar->local_bytes)};
        is_uniform &= call != fact->node->wait && !LLVMIsAMemIntrinsic(call);
        break;
    default: break;
    }
    return is_uniform ? any_uniform : varying;
}

/* Warps run at different times, so they may find different values in any memory but constants. */
static bool is_same_in_all_warps(Value instruction)
{
    switch (placeholder_called_by(instruction)) {
    case PLACEHOLDER_SPECIAL: {
        Special which = special_read_by(instruction);
        return which > SPECIAL_THREAD_X + 2 && which != SPECIAL_LANE && which != SPECIAL_WARP;
    }
    case PLACEHOLDER_PARAMETERS: return true;
    default: break;
    }
    if (LLVMIsALoadInst(instruction))
        return cpu_space_of(cpu_accessed_pointer(instruction)) == ADDRESS_CONSTANT;
    return !simd_touches_memory(instruction) || string_equal(simd_callee_name(instruction), SHARED_WINDOW_NAME);
}

static bool is_same_in_all_blocks(Value instruction)
{
    if (placeholder_called_by(instruction) != PLACEHOLDER_SPECIAL)
        return is_same_in_all_warps(instruction);
    Special which = special_read_by(instruction);
    return (which < SPECIAL_BLOCK_X || which >= SPECIAL_GRID_SIZE_X) && which != SPECIAL_PROCESSOR;
}

bool simd_may_trap(Value instruction)
{
    LLVMOpcode opcode = LLVMGetInstructionOpcode(instruction);
    return (opcode == LLVMSDiv || opcode == LLVMUDiv || opcode == LLVMSRem || opcode == LLVMURem) &&
           !LLVMIsAConstantInt(LLVMGetOperand(instruction, 1));
}

static LaneShape arithmetic_result(Plan *plan, Value instruction, bool differs_by_row)
{
    unsigned count = simd_operand_count(instruction);
    LaneShapeKind worst = SHAPE_UNIFORM;
    for (unsigned i = 0; i < count; i++)
        worst = MAX(worst, operand_in_row(plan, instruction, i).kind);
    Operation operation = {plan, instruction, integer_bits(plan, instruction)};
    LaneShape shape = varying;
    if (operation.bits) {
        operation.a = operand_in_row(plan, instruction, 0);
        Value second = count > 1 ? LLVMGetOperand(instruction, 1) : NULL;
        operation.b = second ? operand_in_row(plan, instruction, 1) : any_uniform;
        operation.constant = second && LLVMIsAConstantInt(second) && integer_bits(plan, second) ? second : NULL;
        if (worst == SHAPE_AFFINE)
            shape = folded(&operation);
        if (shape.kind == SHAPE_VARYING)
            shape = integer_result(&operation);
    }
    if (worst == SHAPE_UNIFORM && shape.kind != SHAPE_UNIFORM)
        shape = any_uniform;
    return differs_by_row ? by_row(shape) : shape;
}

LaneShape shape_of_result(Plan *plan, const Fact *fact)
{
    Value instruction = fact->value, pointer = cpu_accessed_pointer(instruction);
    unsigned count = simd_operand_count(instruction);
    LaneShapeKind worst = SHAPE_UNIFORM;
    for (unsigned i = 0; i < count; i++)
        worst = MAX(worst, shape_of(plan, LLVMGetOperand(instruction, i)).kind);
    if (plan->variant.compares_blocks)
        return worst == SHAPE_UNIFORM && is_same_in_all_blocks(instruction) ? any_uniform : varying;
    if (plan->variant.is_one_gang)
        return worst == SHAPE_UNIFORM && is_same_in_all_warps(instruction) ? any_uniform : varying;
    if (LLVMIsACallInst(instruction))
        return call_result(plan, fact, worst == SHAPE_UNIFORM);
    if (pointer) {
        bool once = (LLVMIsALoadInst(instruction) || LLVMIsAStoreInst(instruction)) &&
                    !simd_strand_step(plan->scalar, instruction);
        return once && worst == SHAPE_UNIFORM && cpu_space_of(pointer) != ADDRESS_LOCAL ? any_uniform : varying;
    }
    if (worst == SHAPE_VARYING || (worst == SHAPE_BY_ROW && simd_may_trap(instruction))) /* a row may be idle */
        return varying;
    return arithmetic_result(plan, instruction, worst == SHAPE_BY_ROW);
}
