/* Exactly rounded floating-point arithmetic of every width. The types of 16 bits compute in floats, lane by lane. */
#include "codegen/lower/floating.h"
#include "codegen/lower/bits.h"

#include <float.h>
#include <math.h>

typedef struct Form {
    Type type;
    Type narrow_type; /* of the sources but the last, where it differs */
    Rounding rounding;
    bool flushes, saturates, relu;
    bool zeroes_out_of_bounds; /* .oob */
} Form;

Rounding take_rounding(Lowering *lowering)
{
    int rounding = TAKE_ONE_OF(lowering, "rn", "rz", "rm", "rp");
    return rounding < 0 ? ROUND_NEAREST : (Rounding)rounding;
}

static Form take_form(Lowering *lowering)
{
    Form form = {.type = take_type(lowering)};
    form.narrow_type = take_type(lowering);
    form.rounding = take_rounding(lowering);
    if (form.rounding != ROUND_NEAREST && type_bits(type_info[form.type].lane) == 16)
        refuse(lowering, "arithmetic of 16 bits rounds only to nearest");
    form.flushes = take(lowering, "ftz");
    form.saturates = take(lowering, "sat");
    form.relu = take(lowering, "relu");
    form.zeroes_out_of_bounds = take(lowering, "oob");
    return form;
}

/* ---- Sources ---- */

static Value stored_lane(const Ir *ir, Value stored, Type type, unsigned lane)
{
    return type_info[type].lanes == 1 ? stored : bits_lane(ir, stored, type, lane);
}

Value floating_lane(const Ir *ir, Value stored, Type type, unsigned lane)
{
    return real_widen(ir, stored_lane(ir, stored, type, lane), type_info[type].lane);
}

Value floating_flush(const Lowering *lowering, Value stored, Type type)
{
    const Ir *ir = lowering->ir;
    if (type == TYPE_F32 && lowering->machine->flushes_subnormals)
        return ir_intrinsic(ir, "llvm.canonicalize", VALUES(real_widen(ir, stored, type)));
    return real_flush(ir, stored, type);
}

/* What cancels a term has at most 48 bits, so a sum such as x + epsilon is zero or far above the subnormals. */
static bool adds_sizeable_term(const Lowering *lowering, const Instruction *writer)
{
    Opcode opcode = writer->mnemonic->opcode;
    if (opcode == OP_ADD || opcode == OP_SUB)
        return flow_is_sizeable(lowering, &writer->operands[1]) || flow_is_sizeable(lowering, &writer->operands[2]);
    return opcode == OP_FMA && flow_is_sizeable(lowering, &writer->operands[3]);
}

bool floating_may_be_subnormal(const Lowering *lowering, unsigned index, Type type)
{
    static const bool flushes_result[OP_COUNT] = {
        [OP_ADD] = true, [OP_SUB] = true, [OP_MUL] = true, [OP_FMA] = true,  [OP_MAD] = true,   [OP_DIV] = true,
        [OP_ABS] = true, [OP_NEG] = true, [OP_MIN] = true, [OP_MAX] = true,  [OP_RCP] = true,   [OP_EX2] = true,
        [OP_LG2] = true, [OP_SIN] = true, [OP_COS] = true, [OP_SQRT] = true, [OP_RSQRT] = true,
    };
    if (type == TYPE_F32 && flow_is_sizeable(lowering, operand_at(lowering, index)))
        return false;
    const Instruction *writer = flow_writer(lowering, index);
    if (!writer || !instruction_has_modifier(writer, type_info[type].name))
        return true;
    if (flushes_result[writer->mnemonic->opcode] && instruction_has_modifier(writer, "ftz"))
        return false;
    return type != TYPE_F32 || !adds_sizeable_term(lowering, writer);
}

Value floating_source(Lowering *lowering, unsigned index, Type type, bool flushes)
{
    const Ir *ir = lowering->ir;
    Value stored = read_source(lowering, index, type), lanes[2];
    if (!flushes || !floating_may_be_subnormal(lowering, index, type))
        return stored;
    for (unsigned i = 0; i < type_info[type].lanes; i++)
        lanes[i] = floating_flush(lowering, stored_lane(ir, stored, type, i), type_info[type].lane);
    return ir_bitcast(ir, bits_join(ir, lanes, type_info[type].lanes), LLVMTypeOf(stored));
}

static int64_t sign_bits(Type type)
{
    uint64_t top = 1ull << (type_bits(type) - 1);
    return (int64_t)(top | top >> (type_bits(type) - type_bits(type_info[type].lane)));
}

static bool is_integer(Value value)
{
    return LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMIntegerTypeKind;
}

static Value negate(const Ir *ir, Value stored, Type type)
{
    return is_integer(stored) ? ir_xor_by(ir, stored, sign_bits(type)) : real_negate(ir, stored);
}

/* ---- Arithmetic ---- */

static Value finish_lane(const Ir *ir, const Form *form, Value wide)
{
    Type lane = type_info[form->type].lane;
    if (form->flushes && lane == TYPE_F16)
        wide = real_flush_for_half(ir, wide);
    if (form->saturates)
        wide = real_saturate(ir, wide);
    if (form->relu)
        wide = real_relu(ir, wide);
    return real_narrow(ir, wide, lane, ROUND_NEAREST);
}

/* An operation on floats with .ftz. A sum is exact when it is tiny. Doubling a source may overflow, but only where the
 * result is far from tiny, or is zero or the addend. */
static Value flushed_arithmetic(const Lowering *lowering, Arithmetic operation, Value *sources, Rounding rounding)
{
    const Ir *ir = lowering->ir;
    Value result = real_arithmetic(ir, operation, sources, rounding);
    if (operation == ARITHMETIC_SQRT || adds_sizeable_term(lowering, lowering->instruction))
        return result;
    if (operation == ARITHMETIC_ADD || rounding == ROUND_TO_ZERO || lowering->machine->flushes_subnormals)
        return floating_flush(lowering, result, TYPE_F32);
    if (operation == ARITHMETIC_DIV)
        return real_flush_quotient(ir, result, sources[0], sources[1]);
    Value doubled[3] = {real_scale(ir, sources[0], 2), sources[1]};
    if (operation == ARITHMETIC_FMA)
        doubled[2] = real_scale(ir, sources[2], 2);
    return real_flush_rounded(ir, result, real_arithmetic(ir, operation, doubled, rounding));
}

/* A factor with the NaN that tensor copies put outside their bounds makes the result zero. */
static Value zero_if_out_of_bounds(const Ir *ir, const Value *sources, Type type, unsigned lane, Value wide)
{
    enum { OUT_OF_BOUNDS_NAN = 0x7ff7 };
    for (unsigned i = 0; i < 2; i++) {
        Value magnitude = ir_and_by(ir, bits_lane(ir, sources[i], type, lane), 0x7fff);
        wide = ir_select(ir, ir_compare_with(ir, LLVMIntEQ, magnitude, OUT_OF_BOUNDS_NAN), real_like(wide, 0), wide);
    }
    return wide;
}

static Value compute_lane(const Lowering *lowering, const Form *form, Arithmetic operation, const Value *sources,
                          unsigned count, unsigned lane)
{
    const Ir *ir = lowering->ir;
    Value wide[3] = {0};
    for (unsigned i = 0; i < count; i++)
        wide[i] = floating_lane(ir, sources[i], form->type, lane);
    if (form->flushes && type_info[form->type].lane == TYPE_F32)
        return flushed_arithmetic(lowering, operation, wide, form->rounding);
    if (operation != ARITHMETIC_FMA || type_bits(type_info[form->type].lane) > 16)
        return real_arithmetic(ir, operation, wide, form->rounding);
    Value result = real_fma_of_halves(ir, wide[0], wide[1], wide[2]);
    return form->zeroes_out_of_bounds ? zero_if_out_of_bounds(ir, sources, form->type, lane, result) : result;
}

static void compute(Lowering *lowering, const Form *form, Arithmetic operation, Value *sources, unsigned count)
{
    const Ir *ir = lowering->ir;
    const TypeInfo *info = &type_info[form->type];
    bool is_plain = !form->flushes && !form->saturates && !form->relu && !form->zeroes_out_of_bounds;
    Value result = NULL, lanes[2];
    if (info->lane == TYPE_F16 && is_plain)
        result = NATIVE_FORM(lowering->machine, half_arithmetic, ir, operation, sources);
    for (unsigned i = 0; i < info->lanes && !result; i++)
        lanes[i] = finish_lane(ir, form, compute_lane(lowering, form, operation, sources, count, i));
    write_result(lowering, result ? result : bits_join(ir, lanes, info->lanes), form->type);
}

static Value form_source(Lowering *lowering, const Form *form, unsigned index)
{
    if (form->narrow_type && index + 1 < operand_count(lowering))
        return real_widen(lowering->ir, read_source(lowering, index, form->narrow_type), form->narrow_type);
    return floating_source(lowering, index, form->type, form->flushes);
}

void floating_add(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    Form form = take_form(lowering);
    bool subtracts = current_opcode(lowering) == OP_SUB;
    FusedProduct product;
    if (form.narrow_type || !flow_fused_product(lowering, &product)) {
        Value a = form_source(lowering, &form, 1), b = form_source(lowering, &form, 2);
        compute(lowering, &form, ARITHMETIC_ADD, VALUES(a, subtracts ? negate(ir, b, form.type) : b));
        return;
    }
    Value factor = product.factors[0], addend = form_source(lowering, &form, product.index == 1 ? 2 : 1);
    if (product.negated != (subtracts && product.index == 2))
        factor = negate(ir, factor, form.type);
    if (subtracts && product.index == 1)
        addend = negate(ir, addend, form.type);
    compute(lowering, &form, ARITHMETIC_FMA, VALUES(factor, product.factors[1], addend));
}

static double constant_or_nan(Value value)
{
    LLVMBool is_inexact;
    return LLVMIsAConstantFP(value) ? LLVMConstRealGetDouble(value, &is_inexact) : NAN;
}

static bool saturates_float(const Instruction *instruction)
{
    const Mnemonic *mnemonic = instruction->mnemonic;
    Type result = TYPE_NONE;
    for (uint32_t i = 0; i < mnemonic->modifier_count && result == TYPE_NONE; i++)
        result = mnemonic->modifier_types[i];
    return result == TYPE_F32 && instruction_has_modifier(instruction, "sat");
}

/* CUDA's expf and its kin scale a saturated value and round it down into the low bits of a large constant. */
static bool multiply_onto_larger(Lowering *lowering, const Form *form, Value a)
{
    const Instruction *writer = flow_writer(lowering, 1);
    if (form->type != TYPE_F32 || form->narrow_type || form->rounding == ROUND_NEAREST || !writer ||
        !saturates_float(writer))
        return false;
    Value b = flow_read_source(lowering, 2, TYPE_F32), c = flow_read_source(lowering, 3, TYPE_F32);
    double scale = fabs(constant_or_nan(b)), base = fabs(constant_or_nan(c));
    if (!(scale >= 1 && 2 * scale <= base && base < 0x1p62 && scale == (double)(int64_t)scale))
        return false;
    Value result = real_fma_onto_larger(lowering->ir, a, b, c, form->rounding);
    write_result(lowering, form->saturates ? real_saturate(lowering->ir, result) : result, TYPE_F32);
    return true;
}

static bool holds_pattern(Lowering *lowering, unsigned index, Type type, uint32_t of_lane)
{
    Value value = flow_read_source(lowering, index, type);
    return LLVMIsAConstantInt(value) &&
           LLVMConstIntGetZExtValue(value) == (type_info[type].lanes == 2 ? of_lane << 16 | of_lane : of_lane);
}

/* Before sm_90, fma is all the arithmetic that bf16 has, so compilers write a * b + -0 and a * 1 + c. */
static bool multiply_or_add_bf16(Lowering *lowering, const Form *form, Value a, Value b)
{
    enum { MINUS_ZERO = 0x8000, ONE = 0x3f80 };
    if (type_info[form->type].lane != TYPE_BF16 || form->zeroes_out_of_bounds)
        return false;
    if (holds_pattern(lowering, 3, form->type, MINUS_ZERO))
        compute(lowering, form, ARITHMETIC_MUL, VALUES(a, b));
    else if (holds_pattern(lowering, 2, form->type, ONE))
        compute(lowering, form, ARITHMETIC_ADD, VALUES(a, form_source(lowering, form, 3)));
    else
        return false;
    return true;
}

/* mul, mad and fma. */
void floating_multiply(Lowering *lowering)
{
    Form form = take_form(lowering);
    Value a = form_source(lowering, &form, 1), b = form_source(lowering, &form, 2);
    if (current_opcode(lowering) == OP_MUL) {
        flow_keep_factors(lowering, a, b);
        compute(lowering, &form, ARITHMETIC_MUL, VALUES(a, b));
    } else if (!multiply_onto_larger(lowering, &form, a) && !multiply_or_add_bf16(lowering, &form, a, b)) {
        compute(lowering, &form, ARITHMETIC_FMA, VALUES(a, b, form_source(lowering, &form, 3)));
    }
}

void floating_divide(Lowering *lowering)
{
    int approximation = TAKE_ONE_OF(lowering, "approx", "full");
    if (approximation >= 0) {
        approximate_divide(lowering, approximation == 1);
        return;
    }
    Form form = take_form(lowering);
    Value a = form_source(lowering, &form, 1), b = form_source(lowering, &form, 2);
    compute(lowering, &form, ARITHMETIC_DIV, VALUES(a, b));
}

/* rcp and sqrt. */
void lower_root(Lowering *lowering)
{
    if (instruction_has_modifier(lowering->instruction, "approx")) {
        lower_approximate(lowering);
        return;
    }
    Form form = take_form(lowering);
    form.flushes &= form.type != TYPE_F64;
    Value a = form_source(lowering, &form, 1);
    if (current_opcode(lowering) == OP_RCP)
        compute(lowering, &form, ARITHMETIC_DIV, VALUES(real_like(a, 1), a));
    else
        compute(lowering, &form, ARITHMETIC_SQRT, VALUES(a));
}

/* ---- Signs, extremes and classes ---- */

void floating_sign(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    Type type = take_type(lowering);
    Value a = floating_source(lowering, 1, type, take(lowering, "ftz"));
    if (current_opcode(lowering) == OP_NEG)
        write_result(lowering, negate(ir, a, type), type);
    else
        write_result(lowering, is_integer(a) ? ir_and_by(ir, a, ~sign_bits(type)) : real_abs(ir, a), type);
}

void lower_copysign(Lowering *lowering)
{
    Type type = take_type(lowering);
    Value sign = read_source(lowering, 1, type), magnitude = read_source(lowering, 2, type);
    write_result(lowering, real_with_sign(lowering->ir, magnitude, sign), type);
}

void floating_extreme(Lowering *lowering)
{
    static const char *const intrinsics[2][2] = {{"llvm.minimumnum", "llvm.minimum"},
                                                 {"llvm.maximumnum", "llvm.maximum"}};
    const Ir *ir = lowering->ir;
    const char *intrinsic = intrinsics[current_opcode(lowering) == OP_MAX][take(lowering, "NaN")];
    bool flushes = take(lowering, "ftz"), of_magnitudes = take(lowering, "abs"), xors_signs = take(lowering, "xorsign");
    Type type = take_type(lowering);
    Value sources[3] = {0}, lanes[2];
    unsigned count = operand_count(lowering) > 3 ? 3 : 2;
    for (unsigned i = 0; i < count; i++)
        sources[i] = floating_source(lowering, 1 + i, type, flushes);
    Value signs = xors_signs ? ir_xor(ir, ir_bits(ir, sources[0]), ir_bits(ir, sources[1])) : NULL;
    for (unsigned lane = 0; lane < type_info[type].lanes; lane++) {
        Value extreme = NULL;
        for (unsigned i = 0; i < count; i++) {
            Value x = floating_lane(ir, sources[i], type, lane);
            x = of_magnitudes ? real_abs(ir, x) : x;
            extreme = extreme ? ir_intrinsic(ir, intrinsic, VALUES(extreme, x)) : x;
        }
        if (signs) {
            Value is_negative = ir_compare_with(ir, LLVMIntSLT, bits_lane(ir, signs, type, lane), 0);
            extreme = ir_select(ir, is_negative, real_negate(ir, extreme), extreme);
        }
        lanes[lane] = real_narrow(ir, extreme, type_info[type].lane, ROUND_NEAREST);
    }
    write_result(lowering, bits_join(ir, lanes, type_info[type].lanes), type);
}

void lower_testp(Lowering *lowering)
{
    enum { FINITE, INFINITE, NUMBER, NOT_A_NUMBER, NORMAL, SUBNORMAL };
    const Ir *ir = lowering->ir;
    int test = TAKE_ONE_OF(lowering, "finite", "infinite", "number", "notanumber", "normal", "subnormal");
    Type type = take_type(lowering);
    Value size = real_abs(ir, read_source(lowering, 1, type)), result;
    if (test >= NORMAL) {
        Value is_tiny = real_compare_with(ir, LLVMRealOLT, size, type == TYPE_F64 ? DBL_MIN : FLT_MIN);
        result = ir_and(ir, is_tiny, real_compare_with(ir, LLVMRealONE, size, 0));
        if (test == NORMAL) /* PTX counts zeros as normal */
            result = ir_xor(ir, result, real_compare_with(ir, LLVMRealOLT, size, INFINITY));
    } else {
        LLVMRealPredicate predicate = test == FINITE     ? LLVMRealOLT
                                      : test == INFINITE ? LLVMRealOEQ
                                      : test == NUMBER   ? LLVMRealORD
                                                         : LLVMRealUNO;
        result = real_compare_with(ir, predicate, size, INFINITY);
    }
    write_result(lowering, result, TYPE_PRED);
}
