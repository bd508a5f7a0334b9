/* ptxas accepts many instructions that the manual does not describe, and real compilers write some of them. We call
 * those quirks. The tables here list the common ones of ptxas 13.0: modifiers that it ignores, forms that the manual
 * lacks, and operands of the wrong kind. When an instruction fits no form of the instruction table, the checker looks
 * here before it starts ptxas to ask.
 *
 * A quirk has no stated meaning. So it gets a warning and reaches ptxas as it was written, and no other target runs it.
 */
#include "ptx/checker.h"

/* Choices, as in a pattern: the opcodes, modifiers of which one is there, and those of which none is. NULL for any. */
typedef struct Where {
    const char *opcodes, *with, *without;
} Where;

#define OTHER_TYPES "pred|texref|samplerref|surfref|b8x16"
#define MATRIX_TYPES "bf16|bf16x2|tf32|b1|s4|u4"
#define SPARSE "sp|sp::ordered_metadata"

static const struct {
    Where where;
    const char *modifiers;
} ignored_modifiers[] = {
    {{0}, "finite|infinite|number|notanumber|normal|subnormal|acc::f16|acc::f32|b4x16_p64|b6x16_p32"},
    {{0}, "rank|box_dim|global_address|global_dim|global_stride|element_stride|elemtype|interleave_layout"},
    {{0}, "swizzle_mode|swizzle_atomicity|fill_mode"},
    {{"abs|neg|add|sub|mul|fma|min|max|set|setp|cvt|atom|red|wmma|wgmma"}, OTHER_TYPES},
    {{"cp", "reduce"}, OTHER_TYPES},
    {{"sin|cos|lg2|ex2|tanh|rcp|sqrt|rsqrt"}, OTHER_TYPES},
    {{"mma", NULL, "s8|u8|popc"}, MATRIX_TYPES},
    {{"mma", "s8|u8", SPARSE}, MATRIX_TYPES},
    {{"mma", "s4|u4", "satfinite|" SPARSE}, "$bool"},
    {{"wmma", "m8n8k32|m8n8k128", "a|b|mma"}, MATRIX_TYPES},
    {{"movmatrix"}, MATRIX_TYPES},
    {{"wmma", "load|store"}, "v2|v4|v8"},
    {{"mma", SPARSE}, "v2"},
    {{"wgmma|ldmatrix|stmatrix"}, "row|col"},
    {{"fence", "proxy|mbarrier_init"}, "global|$shared|sync_restrict::shared::cta|sync_restrict::shared::cluster"},
    {{"st", "async"}, "cluster|shared|shared::cta"},
    {{"cp", "bulk"}, "$scope"},
    {{"bar|barrier"}, "all|any"},
};

static const Form extra_forms[] = {
    {"testp.f32|f64", "d:pred, a"},
    {"lop3.b32", "_, a, b, c, table#", {43, 50}},
    {"atom{.$sem}{.$scope}{.global|$shared}.and|or|xor|exch.b32|b64", "d_, [a], b, c"},
    {"red.async.relaxed.cluster{.shared::cluster}.$tx.inc|dec|min|max|add|$bool.b32|$int32|u64", "[a], b", {81, 90}},
    {"wmma.load.c.sync.aligned.$layout.m8n8k32|m8n8k128{.global|$cta}.f32", "{d*2}, [a], stride:u32?", {63, 75}},
    {"wmma.mma.sync.aligned.$layout.$layout.$wmma.s32.s8|u8.s8|u8.u32{.satfinite}", "{d*8}, ...", {63, 72}},
    {"wmma.store.d.sync.aligned.$layout.m8n8k32|m8n8k128{.global|$cta}.f32", "[a], {b*2}, stride:u32?", {63, 75}},
};

typedef enum OperandLooks {
    FUNCTION = 1,
    VARIABLE = 2,
    CONSTANT = 4,
    PREDICATE = 8,
    SCALAR = 16, /* any other register, special ones too */
    WIDE = 32,   /* such a register of 64 bits or more */
    HALVES = 64, /* such a register of type .f16x2 */
    SINK = 128,
    BRACES = 256,
    TWO_IN_BRACES = 512,
    V2_REGISTER = 1024,
    PAIR = TWO_IN_BRACES | V2_REGISTER,
} OperandLooks;

enum { ANY_OPERAND = -1 };

static const struct {
    Where where;
    int index;
    unsigned shapes;
} unchecked_operands[] = {
    {{"abs|neg|add|sub|mul|fma|min|max|set|setp", "bf16x2"}, ANY_OPERAND, PAIR},
    {{"set|setp", "bf16x2"}, 1, PREDICATE},
    {{"set|setp", "bf16x2"}, 2, PREDICATE},
    {{"set", "bf16x2"}, 0, PREDICATE | SCALAR},
    {{"and|or|xor|not|vote|mov", "pred"}, ANY_OPERAND, HALVES | FUNCTION},
    {{"bar|barrier", "red"}, 0, HALVES},
    {{"cvt", "bf16x2"}, 0, TWO_IN_BRACES},
    {{"cvt", "f16x2"}, 2, FUNCTION},
    {{"cvt", "pack"}, ANY_OPERAND, WIDE},
    {{"mov", "v2|v4"}, 1, VARIABLE | CONSTANT | SCALAR},
    {{"mov", "v2"}, 1, FUNCTION},
    {{"mov", "v2"}, 0, HALVES},
    {{"mov", "b128"}, 1, VARIABLE},
    {{"movmatrix"}, ANY_OPERAND, PREDICATE},
    {{"mbarrier", "arrive|arrive_drop"}, 2, PAIR},
    {{"red", "$shared", "async"}, 0, SINK},
    {{"st", "async"}, 1, CONSTANT | SCALAR | BRACES | V2_REGISTER | FUNCTION},
    {{"st", "b128"}, 1, FUNCTION},
    {{"cp", "$tx"}, 3, CONSTANT | SCALAR},
    {{"mma", "$fp8", SPARSE}, 2, TWO_IN_BRACES},
    {{"mma", SPARSE, "s4|u4|f16|f32"}, 1, CONSTANT | PREDICATE | SCALAR},
    {{"mma", SPARSE}, 4, PREDICATE | PAIR},
    {{"wgmma", "sp"}, 3, PREDICATE | PAIR},
};

static bool is_where(const Mnemonic *mnemonic, Where where)
{
    return (!where.opcodes || choices_hold(where.opcodes, ptx_opcode_name(mnemonic->opcode))) &&
           (!where.with || mnemonic_has_any(mnemonic, where.with)) &&
           (!where.without || !mnemonic_has_any(mnemonic, where.without));
}

static unsigned shape_of(const Operand *operand)
{
    switch (operand->kind) {
    case OPERAND_SYMBOL:
        return operand->symbol->kind == SYMBOL_FUNCTION   ? FUNCTION
               : operand->symbol->kind == SYMBOL_VARIABLE ? VARIABLE
                                                          : 0;
    case OPERAND_INTEGER:
    case OPERAND_F32:
    case OPERAND_F64: return CONSTANT;
    case OPERAND_SPECIAL: return SCALAR;
    case OPERAND_SINK: return SINK;
    case OPERAND_VECTOR: return BRACES | (operand->count == 2 ? TWO_IN_BRACES : 0);
    case OPERAND_REGISTER: break;
    default: return 0;
    }
    const Variable *variable = operand->symbol->variable;
    if (variable->vector > 1)
        return variable->vector == 2 && !operand->selector[0] ? V2_REGISTER : 0;
    if (variable->type == TYPE_PRED)
        return PREDICATE;
    return SCALAR | (type_bits(variable->type) >= 64 ? WIDE : 0) | (variable->type == TYPE_F16X2 ? HALVES : 0);
}

static bool is_function_as_float(const Mnemonic *mnemonic, const Operand *operand, const Rule *rule)
{
    bool is_scalar = rule->kind == RULE_SCALAR || (rule->kind == RULE_VECTOR && rule->count == 1);
    bool crashes = mnemonic->opcode == OP_CVT && !mnemonic_has_any(mnemonic, "bf16|bf16x2|tf32|e4m3x2|e5m2x2");
    return shape_of(operand) == FUNCTION && is_scalar && type_is_float(rule->type) && !rule->is_written && !crashes;
}

static bool is_unchecked(const Mnemonic *mnemonic, const Operand *operand, int index)
{
    for (size_t i = 0; i < COUNT_OF(unchecked_operands); i++) {
        if ((unchecked_operands[i].index == index || unchecked_operands[i].index == ANY_OPERAND) &&
            (unchecked_operands[i].shapes & shape_of(operand)) && is_where(mnemonic, unchecked_operands[i].where))
            return true;
    }
    return false;
}

static bool passes_as(Checker *checker, const Form *form, const Mnemonic *mnemonic, const Instruction *instruction)
{
    if (!form_fits(form, mnemonic) || !check_needs(checker, NULL, "", form_needs(form, mnemonic)))
        return false;
    Rule rules[MAX_RULES];
    uint32_t count = form_rules(form, mnemonic, rules);
    for (uint32_t i = 0; i < count; i++) {
        if (rules[i].kind == RULE_REST)
            return true;
        if (i >= instruction->operand_count)
            return rules[i].is_optional;
        const Operand *operand = &instruction->operands[i];
        if (!check_operand(checker, operand, &rules[i]) && !is_function_as_float(mnemonic, operand, &rules[i]) &&
            !is_unchecked(mnemonic, operand, (int)i))
            return false;
    }
    return instruction->operand_count == count;
}

static bool passes(Checker *checker, const Mnemonic *mnemonic, const Instruction *instruction)
{
    for (const Form *form = NULL; (form = form_next(mnemonic->opcode, form));) {
        if (passes_as(checker, form, mnemonic, instruction))
            return true;
    }
    for (const Form *form = extra_forms; form < extra_forms + COUNT_OF(extra_forms); form++) {
        if (form_is_of(form, mnemonic->opcode) && passes_as(checker, form, mnemonic, instruction))
            return true;
    }
    return false;
}

static bool is_ignored(const Mnemonic *mnemonic, const char *modifier)
{
    for (size_t i = 0; i < COUNT_OF(ignored_modifiers); i++) {
        if (choices_hold(ignored_modifiers[i].modifiers, modifier) && is_where(mnemonic, ignored_modifiers[i].where))
            return true;
    }
    return false;
}

static bool passes_without(Checker *checker, const Instruction *instruction, uint32_t left_out)
{
    const char *modifiers[MAX_MODIFIERS];
    Type types[MAX_MODIFIERS];
    Mnemonic shorter = *instruction->mnemonic;
    shorter.modifier_count--;
    for (uint32_t i = 0; i < shorter.modifier_count; i++) {
        modifiers[i] = shorter.modifiers[i + (i >= left_out)];
        types[i] = shorter.modifier_types[i + (i >= left_out)];
    }
    shorter.modifiers = modifiers;
    shorter.modifier_types = types;
    return passes(checker, &shorter, instruction);
}

bool is_listed_quirk(Checker *checker, const Instruction *instruction)
{
    const Mnemonic *mnemonic = instruction->mnemonic;
    for (uint32_t i = 0; i < mnemonic->modifier_count && mnemonic->opcode != OP_TESTP; i++) {
        if (is_ignored(mnemonic, mnemonic->modifiers[i]) && passes_without(checker, instruction, i))
            return true;
    }
    return passes(checker, mnemonic, instruction);
}
