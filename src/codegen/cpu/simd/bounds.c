/* Compares an index with a bound. Nearly every gang lies wholly on one side of it, which its least and its greatest
 * index tell. In the gang that holds the bound, the mask follows from the distance to it. */
#include "codegen/cpu/simd/emit.h"

enum { MAX_SPREAD = 1 << 14 };

/* Every order is a case of `index < bound` or `index <= bound`, or the opposite of one. */
typedef struct Comparison {
    Wide index;
    Value bound;
    bool is_signed, includes_bound;
} Comparison;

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

/* Poison in an idle lane must not spoil the others. */
static Value frozen(const Ir *ir, Value value)
{
    return LLVMIsAConstantInt(value) ? value : LLVMBuildFreeze(ir->builder, value, "");
}

/* A base that is a multiple of a greater power of two leaves room for the steps. */
static bool may_wrap(LaneShape shape)
{
    uint64_t unit = shape.base_bits & (0 - shape.base_bits), spread = (uint64_t)spread_of(shape);
    return shape.kind == SHAPE_EXTENDED || (spread && unit && unit <= spread);
}

static Value does_not_wrap(const Ir *ir, Value first, int64_t spread, bool is_signed)
{
    uint64_t most = UINT64_MAX >> (64 - ir_type_bits(LLVMTypeOf(first)) + is_signed);
    return ir_compare_with(ir, is_signed ? LLVMIntSLE : LLVMIntULE, first, (int64_t)(most - (uint64_t)spread));
}

static Value is_below(const Ir *ir, const Comparison *comparison, Value index, Value bound, bool is_signed)
{
    static const LLVMIntPredicate predicates[2][2] = {{LLVMIntULT, LLVMIntULE}, {LLVMIntSLT, LLVMIntSLE}};
    return ir_compare(ir, predicates[is_signed][comparison->includes_bound], index, bound);
}

/* If the last lane is below a bound of 32 bits even as a number of 64, then it has not wrapped either. */
static void compare_row(const Ir *ir, const Comparison *comparison, Wide index, Wide *result)
{
    int64_t spread = spread_of(index.shape);
    bool is_signed = comparison->is_signed;
    Value least = frozen(ir, index.base), bound = comparison->bound, holds = NULL, all;
    if (index.index) {
        Value inner = frozen(ir, index.index);
        holds = does_not_wrap(ir, inner, spread, index.shape.is_signed);
        least = ir_add(ir, least, ir_resize(ir, inner, ir->i64, index.shape.is_signed));
    }
    if (may_wrap(index.shape))
        holds = both(ir, does_not_wrap(ir, least, spread, is_signed), holds);
    if (holds && LLVMTypeOf(least) == ir->i32)
        all = is_below(ir, comparison, ir_resize(ir, least, ir->i64, is_signed),
                       ir_sub_by(ir, ir_resize(ir, bound, ir->i64, is_signed), spread), true);
    else
        all = both(ir, is_below(ir, comparison, ir_add_by(ir, least, spread), bound, is_signed), holds);
    result->all = both(ir, result->all, all);
    result->none =
        both(ir, result->none, both(ir, ir_not(ir, is_below(ir, comparison, least, bound, is_signed)), holds));
}

/* The lanes whose steps, of 2^shift each, are less than a distance of 64 bits. */
static Value lanes_within(const Ir *ir, Value distance, unsigned shift)
{
    Value count = ir_ashr_by(ir, ir_add_by(ir, distance, (1 << shift) - 1), shift);
    count = ir_intrinsic(ir, "llvm.smax", VALUES(count, ir_i64(ir, 0)));
    count = ir_intrinsic(ir, "llvm.umin", VALUES(count, ir_i64(ir, WARP_SIZE)));
    return ir_resize(ir, ir_not(ir, ir_shl(ir, ir_i64(ir, -1), count)), ir->i32, false);
}

/* NULL unless the index has 32 bits and goes up by a power of two. Lanes that wrap begin again far below. */
static Value lanes_below(Emitter *emitter, const Comparison *comparison)
{
    const Ir *ir = emitter->ir;
    Wide index = comparison->index;
    int64_t stride = index.shape.kind == SHAPE_AFFINE ? index.shape.steps[1] : 0;
    if (stride <= 0 || stride & (stride - 1) || index.shape.steps != shape_stride(emitter->plan, stride) ||
        LLVMTypeOf(index.base) != ir->i32)
        return NULL;
    unsigned shift = __builtin_ctzll(stride);
    Value first = ir_resize(ir, frozen(ir, index.base), ir->i64, comparison->is_signed);
    Value distance = ir_sub(ir, ir_resize(ir, comparison->bound, ir->i64, comparison->is_signed), first);
    distance = ir_add_by(ir, distance, comparison->includes_bound);
    Value lanes = lanes_within(ir, distance, shift);
    if (!may_wrap(index.shape))
        return lanes;
    Value to_wrap = ir_sub(ir, ir_i64(ir, 1ll << (32 - comparison->is_signed)), first);
    Value wrapped = ir_not(ir, lanes_within(ir, to_wrap, shift));
    return ir_or(ir, lanes, ir_and(ir, wrapped, lanes_within(ir, ir_add_by(ir, distance, 1ll << 32), shift)));
}

/* Only one lane can be equal. */
static void find_equal_lane(const Ir *ir, const Comparison *comparison, Wide *result)
{
    Value lane = frozen(ir, ir_sub(ir, comparison->bound, comparison->index.base));
    Value bit = ir_shl(ir, ir_i32(ir, 1), ir_and_by(ir, ir_resize(ir, lane, ir->i32, false), WARP_SIZE - 1));
    result->all = ir_constant(ir->i1, 0);
    result->none = ir_compare_with(ir, LLVMIntUGE, lane, WARP_SIZE);
    result->bits = ir_select(ir, result->none, ir_i32(ir, 0), bit);
}

static void negate(const Ir *ir, Wide *result)
{
    Value all = result->none;
    result->none = result->all;
    result->all = all;
    result->bits = result->bits ? ir_not(ir, result->bits) : NULL;
}

static void compare_with_bound(Emitter *emitter, Value instruction, const Wide *operands, Wide *result)
{
    const Ir *ir = emitter->ir;
    bool index_is_second = operands[0].shape.kind == SHAPE_UNIFORM;
    Wide index = operands[index_is_second], bound = operands[!index_is_second];
    if (index.shape.kind == SHAPE_VARYING || bound.shape.kind != SHAPE_UNIFORM ||
        (LLVMTypeOf(bound.base) != ir->i32 && LLVMTypeOf(bound.base) != ir->i64) ||
        spread_of(shape_in_row(index.shape)) < 0)
        return;
    LLVMIntPredicate predicate = LLVMGetICmpPredicate(instruction);
    Comparison comparison = {index, frozen(ir, bound.base), predicate >= LLVMIntSGT};
    bool is_opposite = predicate == LLVMIntNE;
    if (predicate != LLVMIntEQ && predicate != LLVMIntNE) {
        bool is_greater =
            predicate == LLVMIntUGT || predicate == LLVMIntUGE || predicate == LLVMIntSGT || predicate == LLVMIntSGE;
        bool is_strict =
            predicate == LLVMIntUGT || predicate == LLVMIntULT || predicate == LLVMIntSGT || predicate == LLVMIntSLT;
        is_opposite = is_greater != index_is_second;
        comparison.includes_bound = is_strict == is_opposite;
        for (unsigned row = 0; row < plan_rows_of(emitter->plan, index.shape); row++)
            compare_row(ir, &comparison, wide_in_row(index, row), result);
        result->bits = lanes_below(emitter, &comparison);
    } else if (index.shape.kind == SHAPE_AFFINE && index.shape.steps == shape_stride(emitter->plan, 1)) {
        find_equal_lane(ir, &comparison, result);
    }
    if (is_opposite)
        negate(ir, result);
}

/* ---- Logic ---- */

static Wide as_predicate(Emitter *emitter, Wide operand)
{
    if (operand.shape.kind != SHAPE_UNIFORM)
        return operand;
    Value all = frozen(emitter->ir, operand.base);
    return (Wide){
        .all = all, .none = ir_not(emitter->ir, all), .bits = ir_resize(emitter->ir, all, emitter->mask_type, true)};
}

static Wide conjunction(const Ir *ir, Wide a, Wide b)
{
    return (Wide){.all = ir_and(ir, a.all, b.all),
                  .none = ir_or(ir, a.none, b.none),
                  .bits = a.bits && b.bits ? ir_and(ir, a.bits, b.bits) : NULL};
}

static Wide opposite(const Ir *ir, Wide a)
{
    negate(ir, &a);
    return a;
}

static Wide disjunction(const Ir *ir, Wide a, Wide b)
{
    return (Wide){.all = ir_or(ir, a.all, b.all),
                  .none = ir_and(ir, a.none, b.none),
                  .bits = a.bits && b.bits ? ir_or(ir, a.bits, b.bits) : NULL};
}

static Wide choice(const Ir *ir, Wide condition, Wide a, Wide b)
{
    return disjunction(ir, conjunction(ir, condition, a), conjunction(ir, opposite(ir, condition), b));
}

static void combine_predicates(Emitter *emitter, Value instruction, const Wide *operands, Wide *result)
{
    const Ir *ir = emitter->ir;
    Wide in[3] = {0}, out;
    for (unsigned i = 0; i < simd_operand_count(instruction); i++) {
        if (LLVMTypeOf(LLVMGetOperand(instruction, i)) != ir->i1)
            return;
        in[i] = as_predicate(emitter, operands[i]);
        if (!in[i].all)
            return;
    }
    switch (LLVMGetInstructionOpcode(instruction)) {
    case LLVMFreeze: out = in[0]; break;
    case LLVMAnd: out = conjunction(ir, in[0], in[1]); break;
    case LLVMOr: out = disjunction(ir, in[0], in[1]); break;
    case LLVMXor: out = choice(ir, in[1], opposite(ir, in[0]), in[0]); break;
    case LLVMSelect: out = choice(ir, in[0], in[1], in[2]); break;
    default: return;
    }
    result->all = out.all;
    result->none = out.none;
    result->bits = out.bits;
}

void emit_bound_check(Emitter *emitter, Value instruction, const Wide *operands, Wide *result)
{
    if (LLVMIsAICmpInst(instruction))
        compare_with_bound(emitter, instruction, operands, result);
    else if (LLVMTypeOf(instruction) == emitter->ir->i1)
        combine_predicates(emitter, instruction, operands, result);
}
