/* Compares an index with a bound. Nearly every gang lies wholly on one side of it, which its least and its greatest
 * index tell, so the lanes are compared one by one only in the gang that holds the bound. */
#include "codegen/cpu/simd/emit.h"

enum { MAX_SPREAD = 1 << 14 };

/* Each lane's value lies between the first two, in the order of the comparison, if the third is true. */
typedef struct LaneRange {
    Value least, greatest, holds;
} LaneRange;

/* The greatest step, or -1 if any is negative or large. */
static int64_t spread_of(LaneShape shape)
{
    int64_t spread = 0;
    if (shape.kind == SHAPE_EXTENDED && shape.scale != 1)
        return -1;
    for (unsigned lane = 0; shape.steps && lane < WARP_SIZE; lane++) {
        if (shape.steps[lane] < 0 || shape.steps[lane] > MAX_SPREAD)
            return -1;
        spread = MAX(spread, shape.steps[lane]);
    }
    return spread;
}

static Value does_not_wrap(const Ir *ir, Value first, int64_t spread, bool is_signed)
{
    uint64_t most = UINT64_MAX >> (64 - ir_type_bits(LLVMTypeOf(first)) + is_signed);
    return ir_compare_with(ir, is_signed ? LLVMIntSLE : LLVMIntULE, first, (int64_t)(most - (uint64_t)spread));
}

static LaneRange range_of(const Ir *ir, Wide index, bool is_signed)
{
    int64_t spread = spread_of(index.shape);
    Value least = LLVMBuildFreeze(ir->builder, index.base, ""), holds = ir_constant(ir->i1, 1);
    if (index.index) {
        Value inner = LLVMBuildFreeze(ir->builder, index.index, "");
        holds = does_not_wrap(ir, inner, spread, index.shape.is_signed);
        least = ir_add(ir, least, ir_resize(ir, inner, ir->i64, index.shape.is_signed));
    }
    /* A base that is a multiple of a greater power of two leaves room for the steps. */
    uint64_t unit = index.shape.base_bits & (0 - index.shape.base_bits);
    if (index.index || unit <= (uint64_t)spread)
        holds = ir_and(ir, does_not_wrap(ir, least, spread, is_signed), holds);
    return (LaneRange){least, ir_add_by(ir, least, spread), holds};
}

/* Only one lane can be equal. */
static Value equal_lane(const Ir *ir, Wide index, Value bound)
{
    Value lane = LLVMBuildFreeze(ir->builder, ir_sub(ir, bound, index.base), "");
    Value bit = ir_shl(ir, ir_i32(ir, 1), ir_and_by(ir, ir_resize(ir, lane, ir->i32, false), WARP_SIZE - 1));
    return ir_select(ir, ir_compare_with(ir, LLVMIntULT, lane, WARP_SIZE), bit, ir_i32(ir, 0));
}

static void compare_ranges(Emitter *emitter, LLVMIntPredicate predicate, const Wide *operands, bool index_is_second,
                           Wide *result)
{
    const Ir *ir = emitter->ir;
    Wide index = operands[index_is_second];
    Value bound = LLVMBuildFreeze(ir->builder, operands[!index_is_second].base, "");
    Value first = NULL, agree = ir_constant(ir->i1, 1);
    for (unsigned row = 0; row < (index.rows ? plan_rows(emitter->plan) : 1); row++) {
        LaneRange range = range_of(ir, wide_in_row(index, row), predicate >= LLVMIntSGT);
        Value ends[] = {range.least, range.greatest};
        for (size_t i = 0; i < COUNT_OF(ends); i++) {
            Value outcome =
                ir_compare(ir, predicate, index_is_second ? bound : ends[i], index_is_second ? ends[i] : bound);
            agree = first ? ir_and(ir, ir_compare(ir, LLVMIntEQ, outcome, first), agree) : agree;
            first = first ? first : outcome;
        }
        agree = ir_and(ir, agree, range.holds);
    }
    result->agree = agree;
    result->outcome = first;
}

static void compare_with_bound(Emitter *emitter, Value comparison, const Wide *operands, Wide *result)
{
    const Ir *ir = emitter->ir;
    bool index_is_second = operands[0].shape.kind == SHAPE_UNIFORM;
    Wide index = operands[index_is_second], bound = operands[!index_is_second];
    if (index.shape.kind == SHAPE_VARYING || bound.shape.kind != SHAPE_UNIFORM ||
        (LLVMTypeOf(bound.base) != ir->i32 && LLVMTypeOf(bound.base) != ir->i64) ||
        spread_of(shape_in_row(index.shape)) < 0)
        return;
    LLVMIntPredicate predicate = LLVMGetICmpPredicate(comparison);
    if (predicate != LLVMIntEQ && predicate != LLVMIntNE) {
        compare_ranges(emitter, predicate, operands, index_is_second, result);
    } else if (index.shape.kind == SHAPE_AFFINE && index.shape.steps == shape_stride(emitter->plan, 1)) {
        Value lane = equal_lane(ir, index, bound.base);
        result->bits = predicate == LLVMIntEQ ? lane : ir_not(ir, lane);
    }
}

static bool wide_may_agree(Wide predicate)
{
    return predicate.agree || predicate.shape.kind == SHAPE_UNIFORM;
}

/* Lanes that agree on all operands agree on the result. */
static void combine_outcomes(const Ir *ir, Value instruction, const Wide *operands, Wide *result)
{
    Value outcomes[3] = {0}, agree = ir_constant(ir->i1, 1);
    for (unsigned i = 0; i < simd_operand_count(instruction); i++) {
        if (LLVMTypeOf(LLVMGetOperand(instruction, i)) != ir->i1 || !wide_may_agree(operands[i]))
            return;
        outcomes[i] = operands[i].agree ? operands[i].outcome : LLVMBuildFreeze(ir->builder, operands[i].base, "");
        agree = operands[i].agree ? ir_and(ir, operands[i].agree, agree) : agree;
    }
    result->agree = agree;
    result->outcome = simd_build_operation(ir, instruction, outcomes, ir->i1);
}

void emit_bound_check(Emitter *emitter, Value instruction, const Wide *operands, Wide *result)
{
    if (LLVMIsAICmpInst(instruction))
        compare_with_bound(emitter, instruction, operands, result);
    else if (LLVMTypeOf(instruction) == emitter->ir->i1)
        combine_outcomes(emitter->ir, instruction, operands, result);
}
