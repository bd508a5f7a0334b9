/* Finds what an inner form may take for granted, and builds the test of it.
 *
 * An index is predictable if it is made of the thread's and the block's numbers, parameters and constants, by
 * operations that keep order. The test then works out its least and its greatest value over a run of blocks, in
 * integers of twice the size. While each step stays within the signed range of its own type, those are the values that
 * the kernel gets. */
#include "codegen/cpu/simd/inner.h"

enum { FROM_THREAD = 1, FROM_BLOCK_X = 2, FROM_BLOCK_Y_OR_Z = 4, UNPREDICTABLE = 8 };
enum { DIFFERS_IN_RUN = FROM_THREAD | FROM_BLOCK_X, FROM_BLOCK = FROM_BLOCK_X | FROM_BLOCK_Y_OR_Z };

/* A greater factor is likelier to be that of a hash, which is meant to wrap, than a stride. */
enum { MAX_FACTOR_BITS = 24 };

typedef struct Interval {
    Value least, most;
} Interval;

typedef struct Index {
    unsigned sources;
    Value exact;       /* in the test, if it is the same throughout a run */
    Interval interval; /* in the test */
} Index;

/* ---- What is predictable ---- */

static Index *index_of(Assumptions *assumptions, Value value);

static unsigned sources_of(Assumptions *assumptions, Value value)
{
    return index_of(assumptions, value)->sources;
}

static unsigned sources_of_special(Special special)
{
    if (special < SPECIAL_BLOCK_SIZE_X || special == SPECIAL_LANE)
        return FROM_THREAD;
    if (special >= SPECIAL_BLOCK_X && special < SPECIAL_GRID_SIZE_X)
        return special == SPECIAL_BLOCK_X ? FROM_BLOCK_X : FROM_BLOCK_Y_OR_Z;
    return special < SPECIAL_CLUSTER_SIZE_X ? 0 : UNPREDICTABLE;
}

static bool is_index_type(const Assumptions *assumptions, Value value)
{
    return LLVMTypeOf(value) == assumptions->ir->i32 || LLVMTypeOf(value) == assumptions->ir->i64;
}

/* The second operand, if that is a number from 0 up to the limit; otherwise -1. */
static int64_t small_operand(Value instruction, uint64_t limit)
{
    Value number = LLVMIsAConstantInt(LLVMGetOperand(instruction, 1));
    return number && LLVMConstIntGetZExtValue(number) < limit ? (int64_t)LLVMConstIntGetZExtValue(number) : -1;
}

/* A mask loses the order, so it is followed only where the block has no part in the value. */
static bool has_interval(const Assumptions *assumptions, Value instruction, unsigned sources)
{
    if (!is_index_type(assumptions, instruction) || !is_index_type(assumptions, LLVMGetOperand(instruction, 0)))
        return false;
    switch (LLVMGetInstructionOpcode(instruction)) {
    case LLVMAdd:
    case LLVMSub:
    case LLVMSExt:
    case LLVMZExt:
    case LLVMTrunc: return true;
    case LLVMOr: return LLVMGetIsDisjoint(instruction);
    case LLVMMul:
        return !LLVMIsAConstantInt(LLVMGetOperand(instruction, 1)) ||
               small_operand(instruction, 1 << MAX_FACTOR_BITS) >= 0;
    case LLVMShl:
    case LLVMLShr:
    case LLVMAShr: return small_operand(instruction, MAX_FACTOR_BITS) >= 0;
    case LLVMAnd: return !(sources & FROM_BLOCK) && small_operand(instruction, 1 << MAX_FACTOR_BITS) >= 0;
    default: return false;
    }
}

static bool can_be_computed_early(Value instruction)
{
    LLVMOpcode opcode = LLVMGetInstructionOpcode(instruction);
    if (opcode == LLVMSDiv || opcode == LLVMUDiv || opcode == LLVMSRem || opcode == LLVMURem)
        return small_operand(instruction, INT32_MAX) > 0;
    return LLVMIsABinaryOperator(instruction) || LLVMIsACastInst(instruction) || opcode == LLVMICmp ||
           opcode == LLVMSelect;
}

static unsigned find_sources(Assumptions *assumptions, Value value)
{
    if (LLVMGetTypeKind(LLVMTypeOf(value)) != LLVMIntegerTypeKind)
        return UNPREDICTABLE;
    if (LLVMIsAConstantInt(value))
        return 0;
    if (placeholder_called_by(value) == PLACEHOLDER_SPECIAL)
        return sources_of_special(special_read_by(value));
    if (LLVMIsALoadInst(value))
        return simd_parameter_loaded_by(assumptions->ir, value, assumptions->parameter_bytes) < 0 ? UNPREDICTABLE : 0;
    if (!LLVMIsAInstruction(value) || !can_be_computed_early(value))
        return UNPREDICTABLE;
    unsigned sources = 0;
    for (unsigned i = 0; i < simd_operand_count(value); i++)
        sources |= sources_of(assumptions, LLVMGetOperand(value, i));
    return sources & DIFFERS_IN_RUN && !has_interval(assumptions, value, sources) ? UNPREDICTABLE : sources;
}

static Index *index_of(Assumptions *assumptions, Value value)
{
    Index *index = map_get_pointer(&assumptions->values, value);
    if (!index) {
        index = ARENA_NEW(assumptions->arena, Index);
        index->sources = find_sources(assumptions, value);
        map_put_pointer(&assumptions->values, assumptions->arena, value, index);
    }
    return index;
}

/* ---- The test's arithmetic ---- */

static void require(Assumptions *assumptions, Value condition)
{
    assumptions->holds = ir_and(assumptions->ir, assumptions->holds, condition);
}

static void require_within(Assumptions *assumptions, Interval interval, int64_t least, int64_t most)
{
    require(assumptions, ir_compare_with(assumptions->ir, LLVMIntSGE, interval.least, least));
    require(assumptions, ir_compare_with(assumptions->ir, LLVMIntSLE, interval.most, most));
}

static void require_no_sign(Assumptions *assumptions, Interval interval)
{
    require(assumptions, ir_compare_with(assumptions->ir, LLVMIntSGE, interval.least, 0));
}

static Value launch_special(const Assumptions *assumptions, Special special)
{
    unsigned axis = special - SPECIAL_BLOCK_SIZE_X;
    return axis < 3 && assumptions->block_size[0]
               ? ir_i32(assumptions->ir, assumptions->block_size[axis])
               : cpu_block_special(assumptions->ir, LLVMGetParam(assumptions->test, 0), special);
}

static Value exact_value(Assumptions *assumptions, Value value)
{
    const Ir *ir = assumptions->ir;
    Index *index = index_of(assumptions, value);
    if (index->exact || LLVMIsAConstantInt(value))
        return index->exact ? index->exact : value;
    if (LLVMIsACallInst(value))
        return index->exact = launch_special(assumptions, special_read_by(value));
    if (LLVMIsALoadInst(value)) {
        Value parameters = cpu_load_fixed(ir, ir_pointer_type(ir, ADDRESS_GENERIC), LLVMGetParam(assumptions->test, 0),
                                          offsetof(CpuBlock, launch.parameters));
        Value place = ir_offset(
            ir, parameters, ir_i64(ir, simd_parameter_loaded_by(assumptions->ir, value, assumptions->parameter_bytes)));
        return index->exact = ir_load(ir, LLVMTypeOf(value), place, 1);
    }
    Value operands[3] = {0};
    for (unsigned i = 0; i < simd_operand_count(value); i++)
        operands[i] = exact_value(assumptions, LLVMGetOperand(value, i));
    return index->exact = simd_build_operation(ir, value, operands, LLVMTypeOf(value));
}

static Interval resized(const Ir *ir, Interval interval, LLVMTypeRef type)
{
    return (Interval){ir_resize(ir, interval.least, type, true), ir_resize(ir, interval.most, type, true)};
}

static Interval interval_of_special(const Assumptions *assumptions, Special special)
{
    const Ir *ir = assumptions->ir;
    if (special == SPECIAL_BLOCK_X)
        return (Interval){LLVMGetParam(assumptions->test, 1), ir_sub_by(ir, LLVMGetParam(assumptions->test, 2), 1)};
    Value count =
        special == SPECIAL_LANE ? ir_i32(ir, WARP_SIZE) : launch_special(assumptions, SPECIAL_BLOCK_SIZE_X + special);
    return (Interval){ir_i32(ir, 0), ir_sub_by(ir, count, 1)};
}

static Interval interval_of(Assumptions *assumptions, Value value);

/* Hardly any index is a product of negative numbers. */
static Interval product_of(Assumptions *assumptions, Interval a, Interval b)
{
    require_no_sign(assumptions, a);
    require_no_sign(assumptions, b);
    return (Interval){ir_mul(assumptions->ir, a.least, b.least), ir_mul(assumptions->ir, a.most, b.most)};
}

static Interval interval_of_operation(Assumptions *assumptions, Value value, LLVMTypeRef type)
{
    const Ir *ir = assumptions->ir;
    LLVMOpcode opcode = LLVMGetInstructionOpcode(value);
    Interval a = interval_of(assumptions, LLVMGetOperand(value, 0));
    if (opcode == LLVMZExt || opcode == LLVMLShr || opcode == LLVMAnd)
        require_no_sign(assumptions, a);
    if (opcode == LLVMTrunc)
        require_within(assumptions, a, INT32_MIN, INT32_MAX);
    if (LLVMIsACastInst(value))
        return resized(ir, a, type);
    Interval b = interval_of(assumptions, LLVMGetOperand(value, 1));
    switch (opcode) {
    case LLVMSub: return (Interval){ir_sub(ir, a.least, b.most), ir_sub(ir, a.most, b.least)};
    case LLVMMul: return product_of(assumptions, a, b);
    case LLVMShl: return (Interval){ir_shl(ir, a.least, b.least), ir_shl(ir, a.most, b.least)};
    case LLVMLShr:
    case LLVMAShr: return (Interval){ir_ashr(ir, a.least, b.least), ir_ashr(ir, a.most, b.least)};
    case LLVMAnd: return (Interval){ir_constant(type, 0), ir_intrinsic(ir, "llvm.smin", VALUES(a.most, b.most))};
    default: return (Interval){ir_add(ir, a.least, b.least), ir_add(ir, a.most, b.most)};
    }
}

static Interval interval_of(Assumptions *assumptions, Value value)
{
    const Ir *ir = assumptions->ir;
    Index *index = index_of(assumptions, value);
    bool is_long = LLVMTypeOf(value) == ir->i64;
    LLVMTypeRef type = is_long ? ir->i128 : ir->i64;
    if (index->interval.least)
        return index->interval;
    if (!(index->sources & DIFFERS_IN_RUN)) {
        Value exact = exact_value(assumptions, value);
        return index->interval = resized(ir, (Interval){exact, exact}, type);
    }
    if (LLVMIsACallInst(value))
        return index->interval = resized(ir, interval_of_special(assumptions, special_read_by(value)), type);
    index->interval = interval_of_operation(assumptions, value, type);
    require_within(assumptions, index->interval, is_long ? INT64_MIN : INT32_MIN, is_long ? INT64_MAX : INT32_MAX);
    return index->interval;
}

/* ---- Bounds ---- */

/* One that the block has no part in would mostly fail for all blocks, if it failed for any. */
static bool is_bound(Assumptions *assumptions, Value a, Value b)
{
    unsigned sources = sources_of(assumptions, a) | sources_of(assumptions, b);
    return is_index_type(assumptions, a) && sources & FROM_THREAD && sources & FROM_BLOCK && !(sources & UNPREDICTABLE);
}

static void require_order(Assumptions *assumptions, LLVMIntPredicate predicate, Value first, Value second)
{
    const Ir *ir = assumptions->ir;
    Interval a = interval_of(assumptions, first), b = interval_of(assumptions, second);
    assumptions->count++;
    if (predicate == LLVMIntNE) {
        require(assumptions,
                ir_or(ir, ir_compare(ir, LLVMIntSLT, a.most, b.least), ir_compare(ir, LLVMIntSGT, a.least, b.most)));
        return;
    }
    if (predicate < LLVMIntSGT) {
        require_no_sign(assumptions, a);
        require_no_sign(assumptions, b);
        predicate += LLVMIntSGT - LLVMIntUGT;
    }
    bool is_less = predicate == LLVMIntSLT || predicate == LLVMIntSLE;
    require(assumptions, ir_compare(ir, predicate, is_less ? a.most : a.least, is_less ? b.least : b.most));
}

static LLVMIntPredicate opposite_of(LLVMIntPredicate predicate)
{
    if (predicate <= LLVMIntNE)
        return LLVMIntEQ + LLVMIntNE - predicate;
    return (predicate < LLVMIntSGT ? LLVMIntUGT + LLVMIntULE : LLVMIntSGT + LLVMIntSLE) - predicate;
}

/* Goes through a conjunction, which LLVM may have written with a select. */
static void assume_result(Assumptions *assumptions, Value condition, bool result)
{
    if (map_get_pointer(&assumptions->conditions, condition))
        return;
    map_put_pointer(&assumptions->conditions, assumptions->arena, condition, condition);
    LLVMOpcode opcode = LLVMGetInstructionOpcode(condition);
    Value wanted = ir_constant(assumptions->ir->i1, result), unwanted = ir_constant(assumptions->ir->i1, !result);
    if (opcode == (result ? LLVMAnd : LLVMOr) ||
        (opcode == LLVMSelect && LLVMGetOperand(condition, 1 + result) == unwanted)) {
        assume_result(assumptions, LLVMGetOperand(condition, 0), result);
        assume_result(assumptions, LLVMGetOperand(condition, opcode == LLVMSelect && !result ? 2 : 1), result);
    } else if (opcode == LLVMXor && LLVMGetOperand(condition, 1) == (result ? wanted : unwanted)) {
        assume_result(assumptions, LLVMGetOperand(condition, 0), !result);
    } else if (opcode == LLVMICmp) {
        Value a = LLVMGetOperand(condition, 0), b = LLVMGetOperand(condition, 1);
        LLVMIntPredicate predicate = LLVMGetICmpPredicate(condition);
        predicate = result ? predicate : opposite_of(predicate);
        if (predicate == LLVMIntEQ || !is_bound(assumptions, a, b))
            return;
        require_order(assumptions, predicate, a, b);
        LLVMReplaceAllUsesWith(condition, wanted);
    }
}

/* As in max(x - 1, 0), the operand that differs from thread to thread is the usual result. */
static void assume_unclamped(Assumptions *assumptions, Value call)
{
    LLVMIntPredicate predicate = calls_intrinsic(call, "llvm.smax.")   ? LLVMIntSGE
                                 : calls_intrinsic(call, "llvm.smin.") ? LLVMIntSLE
                                 : calls_intrinsic(call, "llvm.umin.") ? LLVMIntULE
                                                                       : LLVMIntEQ;
    if (predicate == LLVMIntEQ)
        return;
    bool is_second = !(sources_of(assumptions, LLVMGetOperand(call, 0)) & FROM_THREAD);
    Value index = LLVMGetOperand(call, is_second), bound = LLVMGetOperand(call, !is_second);
    if (!is_bound(assumptions, index, bound) || sources_of(assumptions, bound) & FROM_THREAD)
        return;
    require_order(assumptions, predicate, index, bound);
    LLVMReplaceAllUsesWith(call, index);
}

/* For each node, the accesses of global memory that can only be reached through it. */
static size_t *count_guarded_accesses(const Plan *plan)
{
    size_t *counts = ARENA_ARRAY(plan->arena, size_t, plan->nodes.count);
    for (size_t order = plan->nodes.count; order-- > 1;) {
        const PlanNode *node = plan->nodes.items[order];
        VECTOR_EACH (fact, node->instructions)
            counts[order] += simd_accesses_global_memory((*fact)->value);
        counts[node->dominator->order] += counts[order];
    }
    return counts;
}

static void resume_test(Assumptions *assumptions)
{
    assumptions->values = (Map){0};
    LLVMPositionBuilderAtEnd(assumptions->ir->builder, LLVMGetEntryBasicBlock(assumptions->test));
}

/* The usual way of a branch is the one that guards more accesses. */
void assume_bounds_are_kept(Assumptions *assumptions, const Ir *copy, const Scalar *scalar)
{
    Plan plan = {assumptions->arena, copy, scalar};
    plan_build_graph(&plan);
    const size_t *counts = count_guarded_accesses(&plan);
    resume_test(assumptions);
    VECTOR_EACH (node, plan.nodes) {
        VECTOR_EACH (fact, (*node)->instructions)
            assume_unclamped(assumptions, (*fact)->value);
        size_t guarded[2] = {0};
        for (unsigned i = 0; i < (*node)->successor_count; i++)
            guarded[i] = (*node)->successors[i]->predecessors.count == 1 ? counts[(*node)->successors[i]->order] : 0;
        if ((*node)->successor_count == 2 && guarded[0] != guarded[1])
            assume_result(assumptions, LLVMGetCondition((*node)->terminator), guarded[0] > guarded[1]);
    }
}

/* ---- Indices that do not wrap ---- */

/* The widener extends a gang's base with its sign, and that may lie as far from each lane's value as the steps go. */
void assume_no_index_wraps(Assumptions *assumptions, const Ir *copy, Scalar *scalar)
{
    resume_test(assumptions);
    EACH_INSTRUCTION (extension, scalar->function) {
        bool is_unsigned = LLVMIsAZExtInst(extension);
        if ((!is_unsigned && !LLVMIsASExtInst(extension)) || LLVMTypeOf(extension) != copy->i64)
            continue;
        Value index = LLVMGetOperand(extension, 0);
        if (LLVMTypeOf(index) != copy->i32 ||
            (sources_of(assumptions, index) & (FROM_THREAD | UNPREDICTABLE)) != FROM_THREAD)
            continue;
        require_within(assumptions, interval_of(assumptions, index), is_unsigned ? 0 : INT32_MIN + MAX_EXACT_STEP,
                       INT32_MAX - MAX_EXACT_STEP);
        assumptions->count += (sources_of(assumptions, index) & FROM_BLOCK) != 0;
        map_put_pointer(&scalar->exact_extensions, assumptions->arena, extension, extension);
    }
}

void assume_parameters_are_aligned(Assumptions *assumptions, const Ir *copy, Scalar *scalar)
{
    const Ir *ir = assumptions->ir;
    Plan plan = {assumptions->arena, copy, scalar};
    plan_build_graph(&plan);
    resume_test(assumptions);
    VECTOR_EACH (node, plan.nodes)
        VECTOR_EACH (fact, (*node)->instructions) {
            AlignmentTest test = (*fact)->test;
            if (!test.root || sources_of(assumptions, test.root))
                continue;
            Value address = ir_add_by(ir, exact_value(assumptions, test.root), test.offset);
            require(assumptions, ir_compare_with(ir, LLVMIntEQ, ir_and_by(ir, address, test.alignment - 1), 0));
            map_put_pointer(&scalar->aligned_accesses, assumptions->arena, (*fact)->value, *fact);
        }
}

Assumptions assumptions_begin(const CpuModule *cpu, const CpuKernelCode *kernel)
{
    const Ir *ir = &cpu->ir;
    LLVMTypeRef parameters[] = {ir_pointer_type(ir, ADDRESS_GENERIC), ir->i32, ir->i32};
    Value test = LLVMAddFunction(ir->module, arena_printf(cpu->codegen->arena, "%s.is_inner", kernel->info->name),
                                 LLVMFunctionType(ir->i1, parameters, COUNT_OF(parameters), false));
    LLVMSetLinkage(test, LLVMInternalLinkage);
    LLVMAppendBasicBlockInContext(ir->context, test, "");
    return (Assumptions){cpu->codegen->arena, ir, kernel->info->parameter_bytes, test, ir_constant(ir->i1, 1)};
}

Value assumptions_end(const Assumptions *assumptions)
{
    const Ir *ir = assumptions->ir;
    LLVMPositionBuilderAtEnd(ir->builder, LLVMGetEntryBasicBlock(assumptions->test));
    LLVMBuildRet(ir->builder, LLVMBuildFreeze(ir->builder, assumptions->holds, ""));
    return assumptions->test;
}
