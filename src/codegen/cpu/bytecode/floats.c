/* Floats. A half is kept as its 16 bits, and computed with in a wider format. */
#include "codegen/cpu/bytecode/translator.h"

#include <math.h>

enum { HALF_BITS = 16 };

static unsigned operand_bits(Value user, unsigned index)
{
    return scalar_bits(LLVMTypeOf(LLVMGetOperand(user, index)));
}

static Reg convert_float(Translator *translator, Reg value, unsigned from, unsigned to)
{
    if (from == to)
        return value;
    if (to == HALF_BITS)
        return compute(translator, false, (Step){DO_TO_HALF_32 + value->is_wide, .a = value});
    if (from == HALF_BITS)
        return convert_float(translator, compute(translator, false, (Step){DO_HALF_TO_FLOAT, .a = value}), 32, to);
    return compute(translator, to == 64, (Step){to == 64 ? DO_FLOAT_TO_DOUBLE : DO_DOUBLE_TO_FLOAT, .a = value});
}

static Reg float_operand(Translator *translator, Value user, unsigned index, unsigned bits)
{
    return convert_float(translator, operand_of(translator, user, index), operand_bits(user, index), bits);
}

/* For halves, a float has enough digits to make rounding twice harmless, but for fma it takes a double. */
static Reg arithmetic(Translator *translator, Value value, Operation code, unsigned operand_count)
{
    unsigned bits = operand_bits(value, 0), computed_bits = bits > HALF_BITS ? bits : code == DO_FMA_32 ? 64 : 32;
    Reg operands[3] = {0};
    for (unsigned i = 0; i < operand_count; i++)
        operands[i] = float_operand(translator, value, i, computed_bits);
    bool is_wide = computed_bits == 64;
    Reg result =
        compute(translator, is_wide, (Step){code + is_wide, .a = operands[0], .b = operands[1], .c = operands[2]});
    return convert_float(translator, result, computed_bits, bits);
}

/* The lowering subtracts by adding a negation. */
static Reg translate_sum(Translator *translator, Value value)
{
    Value addend = LLVMGetOperand(value, 1);
    if (operand_bits(value, 0) == HALF_BITS || !LLVMIsAInstruction(addend) ||
        LLVMGetInstructionOpcode(addend) != LLVMFNeg)
        return arithmetic(translator, value, DO_FADD_32, 2);
    return binary(translator, DO_FSUB_32, operand_of(translator, value, 0), operand_of(translator, addend, 0));
}

static uint64_t sign_bit(Value value)
{
    return 1ull << (operand_bits(value, 0) - 1);
}

static Reg translate_comparison(Translator *translator, Value value)
{
    static const struct {
        Operation code;
        bool swaps;
    } forms[] = {
        [LLVMRealOEQ] = {DO_FOEQ_32},       [LLVMRealUNE] = {DO_FUNE_32},       [LLVMRealONE] = {DO_FONE_32},
        [LLVMRealUEQ] = {DO_FUEQ_32},       [LLVMRealORD] = {DO_FORD_32},       [LLVMRealUNO] = {DO_FUNO_32},
        [LLVMRealOLT] = {DO_FOLT_32},       [LLVMRealOLE] = {DO_FOLE_32},       [LLVMRealULT] = {DO_FULT_32},
        [LLVMRealULE] = {DO_FULE_32},       [LLVMRealOGT] = {DO_FOLT_32, true}, [LLVMRealOGE] = {DO_FOLE_32, true},
        [LLVMRealUGT] = {DO_FULT_32, true}, [LLVMRealUGE] = {DO_FULE_32, true},
    };
    LLVMRealPredicate predicate = LLVMGetFCmpPredicate(value);
    if (predicate == LLVMRealPredicateFalse || predicate == LLVMRealPredicateTrue)
        return constant(translator, false, predicate == LLVMRealPredicateTrue ? UINT32_MAX : 0);
    unsigned bits = MAX(operand_bits(value, 0), 32);
    Reg left = float_operand(translator, value, forms[predicate].swaps, bits);
    return compare(translator, forms[predicate].code, left,
                   float_operand(translator, value, !forms[predicate].swaps, bits));
}

/* A half goes by way of a double, which is exact for all that does not overflow. */
static Reg from_integer(Translator *translator, Value value, bool is_signed)
{
    Integer source = integer_of(translator, LLVMGetOperand(value, 0));
    if (source.high)
        refuse_value(translator, value);
    bool is_long = source.low->is_wide;
    source = integer_resize(translator, source, is_long ? 64 : 32, is_signed);
    Operation code = is_long     ? (is_signed ? DO_FROM_S64_32 : DO_FROM_U64_32)
                     : is_signed ? DO_FROM_S32_32
                                 : DO_FROM_U32_32;
    unsigned bits = scalar_bits(LLVMTypeOf(value));
    Reg result = compute(translator, bits != 32, (Step){code + (bits != 32), .a = source.low});
    return convert_float(translator, result, bits == 32 ? 32 : 64, bits);
}

static Reg to_integer(Translator *translator, Value value, bool is_signed)
{
    unsigned bits = scalar_bits(LLVMTypeOf(value));
    if (bits > 64)
        refuse_value(translator, value);
    Reg source = float_operand(translator, value, 0, MAX(operand_bits(value, 0), 32));
    bool is_long = bits > 32;
    Operation code = is_long ? (is_signed ? DO_TO_S64_32 : DO_TO_U64_32) : is_signed ? DO_TO_S32_32 : DO_TO_U32_32;
    Reg result = compute(translator, is_long, (Step){code + source->is_wide, .a = source});
    return integer_resize(translator, (Integer){result, NULL, is_long ? 64 : 32}, bits, false).low;
}

static Reg double_constant(Translator *translator, double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return constant(translator, true, bits);
}

static Reg to_nearest_integer_in_range(Translator *translator, Value call, bool is_signed)
{
    Reg result = to_integer(translator, call, is_signed), source = float_operand(translator, call, 0, 64);
    int digits = (int)scalar_bits(LLVMTypeOf(call)) - is_signed;
    uint64_t most = UINT64_MAX >> (64 - digits);
    double limit = ldexp(1, digits);
    Reg is_high = compare(translator, DO_FOLE_32, double_constant(translator, limit), source);
    Reg is_low = compare(translator, DO_FOLE_32, source, double_constant(translator, is_signed ? -limit : 0));
    result = choose(translator, is_high, constant(translator, result->is_wide, most), result);
    result = choose(translator, is_low, constant(translator, result->is_wide, is_signed ? most + 1 : 0), result);
    return choose(translator, compare(translator, DO_FUNO_32, source, source), constant(translator, result->is_wide, 0),
                  result);
}

static Reg float_instruction(Translator *translator, Value value, LLVMOpcode opcode)
{
    switch (opcode) {
    case LLVMFAdd: return translate_sum(translator, value);
    case LLVMFSub: return arithmetic(translator, value, DO_FSUB_32, 2);
    case LLVMFMul: return arithmetic(translator, value, DO_FMUL_32, 2);
    case LLVMFDiv: return arithmetic(translator, value, DO_FDIV_32, 2);
    case LLVMFNeg: return binary_by(translator, DO_XOR_32, operand_of(translator, value, 0), sign_bit(value));
    case LLVMFCmp: return translate_comparison(translator, value);
    case LLVMFPExt:
    case LLVMFPTrunc: return float_operand(translator, value, 0, scalar_bits(LLVMTypeOf(value)));
    case LLVMSIToFP:
    case LLVMUIToFP: return from_integer(translator, value, opcode == LLVMSIToFP);
    case LLVMFPToSI:
    case LLVMFPToUI: return to_integer(translator, value, opcode == LLVMFPToSI);
    default: refuse_value(translator, value);
    }
}

Regs translate_float(Translator *translator, Value value, LLVMOpcode opcode)
{
    return regs_from(translator, float_instruction(translator, value, opcode), NULL);
}

static Reg magnitude(Translator *translator, Value call)
{
    return binary_by(translator, DO_AND_32, operand_of(translator, call, 0), sign_bit(call) - 1);
}

/* Each class is a range of the bits. A test has one bit for each: the two kinds of NaN, and then the others from minus
 * infinity to plus infinity. */
static Reg is_of_class(Translator *translator, Value call)
{
    unsigned bits = operand_bits(call, 0), fraction_bits = bits == HALF_BITS ? 10 : bits == 32 ? 23 : 52;
    uint64_t sign = sign_bit(call), normal = 1ull << fraction_bits, infinity = sign - normal,
             quiet = infinity + normal / 2;
    const uint64_t ranges[][2] = {{infinity + 1, quiet},
                                  {quiet, sign},
                                  {sign + infinity, sign + infinity + 1},
                                  {sign + normal, sign + infinity},
                                  {sign + 1, sign + normal},
                                  {sign, sign + 1},
                                  {0, 1},
                                  {1, normal},
                                  {normal, infinity},
                                  {infinity, infinity + 1}};
    uint64_t test = LLVMConstIntGetZExtValue(LLVMGetOperand(call, 1));
    Reg result = constant(translator, false, 0), unsigned_bits = magnitude(translator, call);
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        if (!(test >> i & 1))
            continue;
        Reg above =
            binary_by(translator, DO_SUB_32, i < 2 ? unsigned_bits : operand_of(translator, call, 0), ranges[i][0]);
        Reg width = constant(translator, above->is_wide, ranges[i][1] - ranges[i][0]);
        result = binary(translator, DO_OR_32, result, compare(translator, DO_ULT_32, above, width));
    }
    return result;
}

static Reg other_intrinsic(Translator *translator, Value call, const char *name)
{
    if (string_equal(name, "is.fpclass"))
        return is_of_class(translator, call);
    if (string_equal(name, "fabs"))
        return magnitude(translator, call);
    if (string_equal(name, "copysign")) {
        Reg sign = binary_by(translator, DO_AND_32, operand_of(translator, call, 1), sign_bit(call));
        return binary(translator, DO_OR_32, magnitude(translator, call), sign);
    }
    if (string_equal(name, "fptosi.sat") || string_equal(name, "fptoui.sat"))
        return to_nearest_integer_in_range(translator, call, string_equal(name, "fptosi.sat"));
    if (!string_equal(name, "canonicalize"))
        return NULL;
    Reg product =
        binary(translator, DO_FMUL_32, float_operand(translator, call, 0, 64), double_constant(translator, 1));
    return convert_float(translator, product, 64, operand_bits(call, 0));
}

Regs float_intrinsic(Translator *translator, Value call, const char *name)
{
    static const struct {
        const char *name;
        Operation code;
    } direct[] = {
        {"fma", DO_FMA_32},
        {"fmuladd", DO_FMA_32},
        {"sqrt", DO_SQRT_32},
        {"floor", DO_FLOOR_32},
        {"ceil", DO_CEIL_32},
        {"trunc", DO_FTRUNC_32},
        {"roundeven", DO_ROUND_EVEN_32},
        {"rint", DO_ROUND_EVEN_32},
        {"nearbyint", DO_ROUND_EVEN_32},
        {"round", DO_ROUND_AWAY_32},
        {"minimum", DO_MINIMUM_32},
        {"maximum", DO_MAXIMUM_32},
        {"minimumnum", DO_MINIMUM_NUMBER_32},
        {"maximumnum", DO_MAXIMUM_NUMBER_32},
        {"minnum", DO_MINIMUM_NUMBER_32},
        {"maxnum", DO_MAXIMUM_NUMBER_32},
    };
    for (size_t i = 0; i < COUNT_OF(direct); i++)
        if (string_equal(name, direct[i].name))
            return regs_from(translator, arithmetic(translator, call, direct[i].code, LLVMGetNumArgOperands(call)),
                             NULL);
    Reg result = other_intrinsic(translator, call, name);
    return result ? regs_from(translator, result, NULL) : (Regs){0};
}
