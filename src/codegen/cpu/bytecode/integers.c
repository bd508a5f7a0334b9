/* Integers of any width up to 128 bits, from operations on 32 and 64. A value that does not fill its registers is kept
 * extended with zeros, except that a predicate fills its word with its one bit. */
#include "codegen/cpu/bytecode/translator.h"

Integer integer_of(Translator *translator, Value value)
{
    Regs regs = regs_of(translator, value);
    return (Integer){regs.items[0], regs.count > 1 ? regs.items[1] : NULL, scalar_bits(LLVMTypeOf(value))};
}

static unsigned word_bits(Reg reg)
{
    return reg->is_wide ? 64 : 32;
}

static uint64_t low_ones(unsigned bits)
{
    return bits < 64 ? (1ull << bits) - 1 : UINT64_MAX;
}

/* `bits` may be given as a count of the whole value's, of which this is the top register. */
static Reg sign_filled(Translator *translator, Reg reg, unsigned bits)
{
    unsigned spare = -bits % word_bits(reg);
    return spare ? binary_by(translator, DO_ASHR_32, binary_by(translator, DO_SHL_32, reg, spare), spare) : reg;
}

/* Brings a result whose upper bits hold anything into the form in which values are kept. */
static Integer tidied(Translator *translator, Integer value)
{
    Reg *top = value.high ? &value.high : &value.low;
    if (value.bits == 1)
        *top = sign_filled(translator, *top, 1);
    else if (value.bits % word_bits(*top))
        *top = binary_by(translator, DO_AND_32, *top, low_ones(value.bits % 64));
    return value;
}

/* The same number, in all the bits of its registers. */
static Integer filled(Translator *translator, Integer value, bool is_signed)
{
    Reg *top = value.high ? &value.high : &value.low;
    if (value.bits == 1 && !is_signed)
        *top = binary_by(translator, DO_AND_32, *top, 1);
    else if (value.bits > 1 && is_signed)
        *top = sign_filled(translator, *top, value.bits);
    value.bits = value.high ? 128 : word_bits(value.low);
    return value;
}

static Reg change_width(Translator *translator, Reg reg, bool is_wide, bool is_signed)
{
    if (reg->is_wide == is_wide)
        return reg;
    if (is_constant(reg))
        return constant(translator, is_wide, is_signed ? (uint64_t)(int32_t)reg->preset.value : reg->preset.value);
    if (defined_by(reg, DO_ZERO_EXTEND) || defined_by(reg, DO_SIGN_EXTEND))
        return reg->definition->a;
    return compute(translator, is_wide,
                   (Step){!is_wide    ? DO_TRUNCATE
                          : is_signed ? DO_SIGN_EXTEND
                                      : DO_ZERO_EXTEND,
                          .a = reg});
}

Integer integer_resize(Translator *translator, Integer value, unsigned bits, bool is_signed)
{
    if (bits == value.bits)
        return value;
    bool grows = bits > value.bits;
    if (grows)
        value = filled(translator, value, is_signed);
    Integer result = {change_width(translator, value.low, bits > 32, is_signed), NULL, bits};
    if (bits > 64)
        result.high = value.high  ? value.high
                      : is_signed ? binary_by(translator, DO_ASHR_32, result.low, 63)
                                  : constant(translator, true, 0);
    return grows && !is_signed ? result : tidied(translator, result);
}

/* ---- Pairs of registers ---- */

static Reg carry_if_less(Translator *translator, Reg a, Reg b)
{
    return change_width(translator, compare(translator, DO_ULT_32, a, b), true, true); /* 0 or -1 */
}

static Integer shift_pair(Translator *translator, Operation code, Integer value, Reg amount)
{
    bool is_left = code == DO_SHL_32;
    Reg leading = is_left ? value.low : value.high, trailing = is_left ? value.high : value.low;
    Operation forward = is_left ? DO_SHL_32 : DO_LSHR_32, backward = is_left ? DO_LSHR_32 : DO_SHL_32;
    Reg within = binary_by(translator, DO_AND_32, amount, 63);
    Reg crossing = binary_by(translator, backward, leading, 1);
    crossing = binary(translator, backward, crossing, binary_by(translator, DO_XOR_32, within, 63));
    Reg joined = binary(translator, DO_OR_32, binary(translator, forward, trailing, within), crossing);
    Reg shifted = binary(translator, code, leading, within);
    Reg fill = code == DO_ASHR_32 ? binary_by(translator, code, leading, 63) : constant(translator, true, 0);
    Reg is_short = compare(translator, DO_EQ_32, amount, within);
    leading = choose(translator, is_short, shifted, fill);
    trailing = choose(translator, is_short, joined, shifted);
    return is_left ? (Integer){leading, trailing} : (Integer){trailing, leading};
}

static Integer binary_on_pairs(Translator *translator, Value origin, Operation code, Integer a, Integer b)
{
    if (code == DO_SHL_32 || code == DO_LSHR_32 || code == DO_ASHR_32)
        return shift_pair(translator, code, a, b.low);
    Reg low = binary(translator, code, a.low, b.low);
    if (code == DO_MUL_32) {
        Reg high = compute(translator, true, (Step){DO_MUL_HIGH_64, .a = a.low, .b = b.low});
        high = binary(translator, DO_ADD_32, high, binary(translator, code, a.low, b.high));
        return (Integer){low, binary(translator, DO_ADD_32, high, binary(translator, code, a.high, b.low))};
    }
    Reg high = binary(translator, code, a.high, b.high);
    if (code == DO_ADD_32)
        high = binary(translator, DO_SUB_32, high, carry_if_less(translator, low, a.low));
    else if (code == DO_SUB_32)
        high = binary(translator, DO_ADD_32, high, carry_if_less(translator, a.low, b.low));
    else if (code != DO_AND_32 && code != DO_OR_32 && code != DO_XOR_32)
        refuse_value(translator, origin);
    return (Integer){low, high};
}

/* ---- Arithmetic ---- */

/* One step for base + (index << shift), where the index has 32 bits. NULL if the addend is anything else. */
static Reg add_index(Translator *translator, Reg base, Reg addend)
{
    const Step *shift = defined_by(addend, DO_SHL_64);
    if (shift && !is_constant(shift->b))
        return NULL;
    Reg index = shift ? shift->a : addend;
    bool is_signed = defined_by(index, DO_SIGN_EXTEND);
    if (!is_signed && !defined_by(index, DO_ZERO_EXTEND))
        return NULL;
    return compute(translator, true,
                   (Step){is_signed ? DO_INDEX_SIGNED : DO_INDEX_UNSIGNED, .a = base, .b = index->definition->a,
                          .number_c = shift ? shift->b->preset.value % 64 : 0});
}

static Reg add_product(Translator *translator, Reg base, Reg addend)
{
    const Step *product = defined_by(addend, DO_MUL_32);
    if (!product || product->block != translator->function.block)
        return NULL;
    const Step *thread = defined_by(base, DO_THREAD_WORD);
    for (int side = 0; thread && side < 2; side++) {
        const Step *block = defined_by(side ? product->b : product->a, DO_BLOCK_WORD);
        Reg size = side ? product->a : product->b;
        if (block && size->is_preset)
            return compute(translator, false,
                           (Step){DO_GRID_INDEX, thread->number_c, .b = size, .number_c = block->number_c});
    }
    return compute(translator, false, (Step){DO_MULTIPLY_ADD_32, .a = product->a, .b = product->b, .c = base});
}

static Reg add(Translator *translator, Reg a, Reg b);

/* A preset that is added to an indexed preset joins that, so that both addresses use one survey of the index. */
static Reg add_to_base(Translator *translator, Reg address, Reg addend)
{
    const Step *index = address->definition;
    if (!addend->is_preset || address->is_preset || !index ||
        (index->code != DO_INDEX_SIGNED && index->code != DO_INDEX_UNSIGNED) || !index->a->is_preset)
        return NULL;
    return compute(
        translator, true,
        (Step){index->code, .a = add(translator, index->a, addend), .b = index->b, .number_c = index->number_c});
}

/* A constant goes second, where an access looks for its offset. */
static Reg add(Translator *translator, Reg a, Reg b)
{
    if (is_constant(a) && is_constant(b))
        return constant(translator, a->is_wide, a->preset.value + b->preset.value);
    if (is_constant(a))
        return add(translator, b, a);
    if (is_constant(b))
        return b->preset.value ? binary(translator, DO_ADD_32, a, b) : a;
    Reg (*fuse)(Translator *, Reg, Reg) = a->is_wide ? add_index : add_product;
    Reg sum = add_to_base(translator, a, b);
    sum = sum ? sum : add_to_base(translator, b, a);
    sum = sum ? sum : fuse(translator, a, b);
    sum = sum ? sum : fuse(translator, b, a);
    return sum ? sum : binary(translator, DO_ADD_32, a, b);
}

static Reg binary_on_words(Translator *translator, Operation code, Reg a, Reg b)
{
    if (code == DO_ADD_32)
        return add(translator, a, b);
    if (code == DO_MUL_32 && is_constant(b) && __builtin_popcountll(b->preset.value) == 1)
        return b->preset.value == 1 ? a : binary_by(translator, DO_SHL_32, a, __builtin_ctzll(b->preset.value));
    return binary(translator, code, a, b);
}

Integer integer_binary(Translator *translator, Value origin, LLVMOpcode opcode, Integer a, Integer b)
{
    static const struct {
        Operation code;
        bool is_signed, overflows;
    } forms[] = {
        [LLVMAdd] = {DO_ADD_32, false, true},
        [LLVMSub] = {DO_SUB_32, false, true},
        [LLVMMul] = {DO_MUL_32, false, true},
        [LLVMShl] = {DO_SHL_32, false, true},
        [LLVMSDiv] = {DO_SDIV_32, true, true},
        [LLVMSRem] = {DO_SREM_32, true, true},
        [LLVMAShr] = {DO_ASHR_32, true, true},
        [LLVMUDiv] = {DO_UDIV_32, false, false},
        [LLVMURem] = {DO_UREM_32},
        [LLVMLShr] = {DO_LSHR_32},
        [LLVMAnd] = {DO_AND_32},
        [LLVMOr] = {DO_OR_32},
        [LLVMXor] = {DO_XOR_32},
    };
    unsigned bits = a.bits;
    if (forms[opcode].is_signed) {
        a = filled(translator, a, true);
        b = opcode == LLVMAShr ? b : filled(translator, b, true);
    }
    Integer result = a.high ? binary_on_pairs(translator, origin, forms[opcode].code, a, b)
                            : (Integer){binary_on_words(translator, forms[opcode].code, a.low, b.low)};
    result.bits = bits;
    return forms[opcode].overflows || (bits == 1 && opcode == LLVMUDiv) ? tidied(translator, result) : result;
}

Reg integer_compare(Translator *translator, LLVMIntPredicate predicate, Integer a, Integer b)
{
    static const struct {
        Operation code;
        bool swaps;
    } forms[] = {
        [LLVMIntEQ] = {DO_EQ_32},         [LLVMIntNE] = {DO_NE_32},         [LLVMIntULT] = {DO_ULT_32},
        [LLVMIntULE] = {DO_ULE_32},       [LLVMIntUGT] = {DO_ULT_32, true}, [LLVMIntUGE] = {DO_ULE_32, true},
        [LLVMIntSLT] = {DO_SLT_32},       [LLVMIntSLE] = {DO_SLE_32},       [LLVMIntSGT] = {DO_SLT_32, true},
        [LLVMIntSGE] = {DO_SLE_32, true},
    };
    Operation code = forms[predicate].code, low_code = code;
    Integer left = forms[predicate].swaps ? b : a, right = forms[predicate].swaps ? a : b;
    if (code == DO_SLT_32 || code == DO_SLE_32) {
        left = filled(translator, left, true);
        right = filled(translator, right, true);
        low_code = code == DO_SLT_32 ? DO_ULT_32 : DO_ULE_32;
    }
    if (!left.high)
        return compare(translator, code, left.low, right.low);
    Reg by_low = compare(translator, low_code, left.low, right.low);
    Reg by_high = compare(translator, code, left.high, right.high);
    return choose(translator, compare(translator, DO_EQ_32, left.high, right.high), by_low, by_high);
}

/* ---- Intrinsics ---- */

static Integer integer_like(Translator *translator, Integer model, uint64_t value)
{
    return integer_resize(translator, (Integer){constant(translator, true, value), NULL, 64}, model.bits, false);
}

static Integer integer_choose(Translator *translator, Reg condition, Integer a, Integer b)
{
    Reg low = choose(translator, condition, a.low, b.low);
    return (Integer){low, a.high ? choose(translator, condition, a.high, b.high) : NULL, a.bits};
}

static Integer extreme(Translator *translator, bool is_signed, bool is_maximum, Integer a, Integer b)
{
    if (a.high || (is_signed && a.bits % 32)) {
        Reg is_less = integer_compare(translator, is_signed ? LLVMIntSLT : LLVMIntULT, a, b);
        return integer_choose(translator, is_less, is_maximum ? b : a, is_maximum ? a : b);
    }
    Operation code = is_signed ? (is_maximum ? DO_SMAX_32 : DO_SMIN_32) : is_maximum ? DO_UMAX_32 : DO_UMIN_32;
    return (Integer){binary(translator, code, a.low, b.low), NULL, a.bits};
}

static Integer funnel_shift(Translator *translator, Value call, bool is_left, Integer high, Integer low)
{
    Integer amount = integer_of(translator, LLVMGetOperand(call, 2)), one = integer_like(translator, high, 1);
    Integer last = integer_like(translator, high, high.bits - 1);
    amount = powerof2(high.bits)
                 ? integer_binary(translator, call, LLVMAnd, amount, last)
                 : integer_binary(translator, call, LLVMURem, amount, integer_like(translator, high, high.bits));
    Integer rest = integer_binary(translator, call, LLVMSub, last, amount);
    if (is_left)
        low = integer_binary(translator, call, LLVMLShr, low, one);
    else
        high = integer_binary(translator, call, LLVMShl, high, one);
    high = integer_binary(translator, call, LLVMShl, high, is_left ? amount : rest);
    low = integer_binary(translator, call, LLVMLShr, low, is_left ? rest : amount);
    return integer_binary(translator, call, LLVMOr, high, low);
}

static Regs arithmetic_with_limit(Translator *translator, Value call, const char *name, Integer a, Integer b)
{
    bool is_signed = name[0] == 's';
    LLVMOpcode opcode = name[1] == 'a' ? LLVMAdd : name[1] == 's' ? LLVMSub : LLVMMul;
    if (a.high)
        refuse_value(translator, call);
    unsigned twice = 2 * MAX(a.bits, 16);
    a = integer_resize(translator, a, twice, is_signed);
    Integer exact = integer_binary(translator, call, opcode, a, integer_resize(translator, b, twice, is_signed));
    Integer wrapped = integer_resize(translator, exact, b.bits, false);
    Reg overflows =
        integer_compare(translator, LLVMIntNE, integer_resize(translator, wrapped, twice, is_signed), exact);
    if (!strstr(name, ".sat"))
        return regs_from(translator, wrapped.low, overflows);
    Reg is_negative = integer_compare(translator, LLVMIntSLT, exact, integer_like(translator, exact, 0));
    uint64_t most = low_ones(b.bits - is_signed);
    Integer least = integer_like(translator, b, is_signed ? most + 1 : 0);
    Integer limit = integer_choose(translator, is_negative, least, integer_like(translator, b, most));
    return regs_from(translator, integer_choose(translator, overflows, limit, wrapped).low, NULL);
}

/* NULL for another name. */
static Reg count_or_reverse(Translator *translator, const char *name, Integer value)
{
    Reg word = filled(translator, value, false).low;
    unsigned spare = word_bits(word) - value.bits;
    if (string_equal(name, "ctpop"))
        return unary(translator, DO_POPCOUNT_32, word);
    if (string_equal(name, "cttz"))
        return unary(translator, DO_TRAILING_ZEROS_32,
                     spare ? binary_by(translator, DO_OR_32, word, 1ull << value.bits) : word);
    bool counts = string_equal(name, "ctlz");
    if (!counts && !string_equal(name, "bitreverse") && !string_equal(name, "bswap"))
        return NULL;
    word = unary(translator,
                 counts           ? DO_LEADING_ZEROS_32
                 : name[1] == 'i' ? DO_REVERSE_BITS_32
                                  : DO_REVERSE_BYTES_32,
                 word);
    return spare ? binary_by(translator, counts ? DO_SUB_32 : DO_LSHR_32, word, spare) : word;
}

Regs integer_intrinsic(Translator *translator, Value call, const char *name)
{
    Integer a = integer_of(translator, LLVMGetOperand(call, 0)), result = {NULL, NULL, a.bits};
    Integer b = LLVMGetNumArgOperands(call) > 1 ? integer_of(translator, LLVMGetOperand(call, 1)) : a;
    bool has_sign_letter = name[0] == 's' || name[0] == 'u';
    if (has_sign_letter && (string_equal(name + 1, "min") || string_equal(name + 1, "max"))) {
        result = extreme(translator, name[0] == 's', name[2] == 'a', a, b);
    } else if (has_sign_letter && (string_equal(name + 1, "add.sat") || string_equal(name + 1, "sub.sat") ||
                                   strstr(name, ".with.overflow"))) {
        return arithmetic_with_limit(translator, call, name, a, b);
    } else if (has_sign_letter && string_equal(name + 1, "cmp")) {
        Reg is_less = integer_compare(translator, name[0] == 's' ? LLVMIntSLT : LLVMIntULT, a, b);
        Reg is_greater = integer_compare(translator, name[0] == 's' ? LLVMIntSGT : LLVMIntUGT, a, b);
        Integer order = {binary(translator, DO_SUB_32, is_less, is_greater), NULL, 32};
        result = integer_resize(translator, order, scalar_bits(LLVMTypeOf(call)), true);
    } else if (string_equal(name, "ptrmask")) {
        result = integer_binary(translator, call, LLVMAnd, a, b);
    } else if (string_equal(name, "abs")) {
        Integer negated = integer_binary(translator, call, LLVMSub, integer_like(translator, a, 0), a);
        result = extreme(translator, true, true, a, negated);
    } else if (string_equal(name, "fshl") || string_equal(name, "fshr")) {
        result = funnel_shift(translator, call, name[3] == 'l', a, b);
    } else if (string_equal(name, "expect")) {
        result = a;
    } else if (!a.high && a.bits > 1) {
        result.low = count_or_reverse(translator, name, a);
    }
    return result.low ? regs_from(translator, result.low, result.high) : (Regs){0};
}
