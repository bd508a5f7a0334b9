/* Comparisons and selections. */
#include "codegen/lower/compare.h"
#include "codegen/lower/bits.h"
#include "codegen/lower/floating.h"

LLVMIntPredicate take_integer_comparison(Lowering *lowering, bool is_signed)
{
    enum { ORDERINGS = 4, FIRST_UNSIGNED = 6 };
    static const LLVMIntPredicate predicates[] = {LLVMIntEQ,  LLVMIntNE,  LLVMIntSLT, LLVMIntSLE, LLVMIntSGT,
                                                  LLVMIntSGE, LLVMIntULT, LLVMIntULE, LLVMIntUGT, LLVMIntUGE};
    int named = TAKE_ONE_OF(lowering, "eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs");
    if (named < 0)
        refuse(lowering, "it names no comparison of integers");
    bool depends_on_sign = named >= FIRST_UNSIGNED - ORDERINGS && named < FIRST_UNSIGNED;
    return predicates[depends_on_sign && !is_signed ? named + ORDERINGS : named];
}

static LLVMRealPredicate take_real_comparison(Lowering *lowering)
{
    static const LLVMRealPredicate predicates[] = {LLVMRealOEQ, LLVMRealONE, LLVMRealOLT, LLVMRealOLE, LLVMRealOGT,
                                                   LLVMRealOGE, LLVMRealUEQ, LLVMRealUNE, LLVMRealULT, LLVMRealULE,
                                                   LLVMRealUGT, LLVMRealUGE, LLVMRealORD, LLVMRealUNO};
    int named = TAKE_ONE_OF(lowering, "eq", "ne", "lt", "le", "gt", "ge", "equ", "neu", "ltu", "leu", "gtu", "geu",
                            "num", "nan");
    if (named < 0)
        refuse(lowering, "it names no comparison of floats");
    return predicates[named];
}

/* Compares sources 1 and 2, lane by lane. */
static void compare_sources(Lowering *lowering, Type type, Value outcomes[2])
{
    const Ir *ir = lowering->ir;
    bool flushes = take(lowering, "ftz") && type != TYPE_F64;
    if (!type_is_float(type)) {
        Value a = read_source(lowering, 1, type), b = read_source(lowering, 2, type);
        outcomes[0] = ir_compare(ir, take_integer_comparison(lowering, type_is_signed(type)), a, b);
        return;
    }
    LLVMRealPredicate predicate = take_real_comparison(lowering);
    Value a = floating_source(lowering, 1, type, flushes), b = floating_source(lowering, 2, type, flushes);
    for (unsigned i = 0; i < type_info[type].lanes; i++) {
        Value x = floating_lane(ir, a, type, i);
        outcomes[i] = ir_fcompare(ir, predicate, x, floating_lane(ir, b, type, i));
    }
}

/* Applies .and, .or or .xor with source 3. */
static void combine_outcomes(Lowering *lowering, Value *outcomes, unsigned count)
{
    static const LLVMOpcode operations[] = {LLVMAnd, LLVMOr, LLVMXor};
    int named = TAKE_ONE_OF(lowering, "and", "or", "xor");
    if (named < 0)
        return;
    Value other = read_source(lowering, 3, TYPE_PRED);
    for (unsigned i = 0; i < count; i++)
        outcomes[i] = LLVMBuildBinOp(lowering->ir->builder, operations[named], outcomes[i], other, "");
}

void lower_setp(Lowering *lowering)
{
    Type type = take_type(lowering);
    unsigned count = operand_part_count(operand_at(lowering, 0)) > 1 ? 2 : 1;
    Value outcomes[2] = {0};
    compare_sources(lowering, type, outcomes);
    if (count == 2 && !outcomes[1])
        outcomes[1] = ir_not(lowering->ir, outcomes[0]);
    combine_outcomes(lowering, outcomes, count);
    for (unsigned i = 0; i < count; i++)
        write_part(lowering, 0, i, outcomes[i], TYPE_PRED);
}

/* The bits of 1.0, or all ones. */
static int64_t truth_in(Type type)
{
    switch (type_info[type].lane) {
    case TYPE_F16: return 0x3c00;
    case TYPE_BF16: return 0x3f80;
    case TYPE_F32: return 0x3f800000;
    default: return -1;
    }
}

void lower_set(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    Type result_type = take_type(lowering), type = take_type(lowering);
    unsigned count = type_info[type].lanes;
    LLVMTypeRef lane = ir_integer_type(ir, type_bits(result_type) / count);
    Value outcomes[2] = {0};
    compare_sources(lowering, type, outcomes);
    combine_outcomes(lowering, outcomes, count);
    for (unsigned i = 0; i < count; i++)
        outcomes[i] = ir_select(ir, outcomes[i], ir_constant(lane, truth_in(result_type)), ir_constant(lane, 0));
    write_result(lowering, bits_join(ir, outcomes, count), result_type);
}

static void select_source(Lowering *lowering, Value picks_first, Type type)
{
    Value a = read_source(lowering, 1, type), b = read_source(lowering, 2, type);
    write_result(lowering, ir_select(lowering->ir, picks_first, a, b), type);
}

void lower_selp(Lowering *lowering)
{
    select_source(lowering, read_source(lowering, 3, TYPE_PRED), take_type(lowering));
}

void lower_slct(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    Type type = take_type(lowering), tested = take_type(lowering);
    Value is_positive =
        tested == TYPE_F32
            ? real_compare_with(ir, LLVMRealOGE, floating_source(lowering, 3, tested, take(lowering, "ftz")), 0)
            : ir_compare_with(ir, LLVMIntSGE, read_source(lowering, 3, tested), 0);
    select_source(lowering, is_positive, type);
}
