/* The scalar ALU. Sources reach an operation extended to 64 bits. */
#include "wave.h"

#include <stdlib.h>

/* What an instruction does beside writing its result. */
enum { KEEPS_SCC, SCC_IF_NONZERO, IF_SCC };

#define SCALAR(name, expression)                                                                                       \
    static uint64_t name(Wave *wave, uint64_t a, uint64_t b, Type type)                                                \
    {                                                                                                                  \
        const unsigned bits = type_bits(type);                                                                         \
        (void)wave, (void)a, (void)b, (void)bits;                                                                      \
        return expression;                                                                                             \
    }

/* SCC is the carry of unsigned arithmetic and the overflow of signed: either way, the result does not fit. */
static uint64_t note_overflow(Wave *wave, uint64_t exact, Type type)
{
    wave->scc = extend_as(exact, type) != exact;
    return exact;
}

static uint64_t choose_first_if(Wave *wave, bool condition, uint64_t a, uint64_t b)
{
    wave->scc = condition;
    return condition ? a : b;
}

/* For each group of `size` bits, `fill` bits that say whether any of it is set. */
static uint64_t spread_groups(uint64_t value, unsigned bits, unsigned size, unsigned fill)
{
    uint64_t result = 0;
    for (unsigned group = 0; group < bits / size; group++)
        if (value >> (group * size) & low_bits(size))
            result |= low_bits(fill) << (group * fill);
    return result;
}

static uint64_t extract_field(uint64_t value, uint64_t field, Type type)
{
    unsigned width = field >> 16 & 0x7f;
    return bit_field(value, field & (type_bits(type) - 1), width > 64 ? 64 : width, type_is_signed(type));
}

/* clang-format off */
SCALAR(move, a)
SCALAR(add, note_overflow(wave, a + b, type))
SCALAR(subtract, note_overflow(wave, a - b, type))
SCALAR(add_carry, note_overflow(wave, a + b + wave->scc, type))
SCALAR(subtract_borrow, note_overflow(wave, a - b - wave->scc, type))
SCALAR(add_wrapping, a + b)
SCALAR(subtract_wrapping, a - b)
SCALAR(add_twice, note_overflow(wave, 2 * a + b, type))
SCALAR(add_4_times, note_overflow(wave, 4 * a + b, type))
SCALAR(add_8_times, note_overflow(wave, 8 * a + b, type))
SCALAR(add_16_times, note_overflow(wave, 16 * a + b, type))
SCALAR(multiply, a * b)
SCALAR(multiply_high, a * b >> 32)
SCALAR(absolute, (uint64_t)llabs((int64_t)a))
SCALAR(absolute_difference, (uint64_t)llabs((int32_t)(a - b)))
SCALAR(minimum, choose_first_if(wave, (int64_t)a < (int64_t)b, a, b))
SCALAR(maximum, choose_first_if(wave, (int64_t)a > (int64_t)b, a, b))
SCALAR(select_by_scc, wave->scc ? a : b)
SCALAR(bit_not, ~a)
SCALAR(bit_and, a & b)
SCALAR(bit_or, a | b)
SCALAR(bit_xor, a ^ b)
SCALAR(bit_nand, ~(a & b))
SCALAR(bit_nor, ~(a | b))
SCALAR(bit_xnor, ~(a ^ b))
SCALAR(and_not_first, ~a & b)
SCALAR(or_not_first, ~a | b)
SCALAR(and_not_second, a & ~b)
SCALAR(or_not_second, a | ~b)
SCALAR(shift_left, a << (b & (bits - 1)))
SCALAR(shift_right, bit_field(a, b & (bits - 1), 64, type_is_signed(type)))
SCALAR(field, extract_field(a, b, type))
SCALAR(field_mask, low_bits(a & (bits - 1)) << (b & (bits - 1)))
SCALAR(reverse, reverse_bits(a, bits))
SCALAR(count_ones, (uint64_t)__builtin_popcountll(a))
SCALAR(count_zeros, bits - (uint64_t)__builtin_popcountll(a))
SCALAR(lowest_one, first_one_from_bottom(a, bits))
SCALAR(lowest_zero, first_one_from_bottom(~a, bits))
SCALAR(highest_one, first_one_from_top(a, bits))
SCALAR(highest_unlike_sign, first_unlike_sign(a, bits))
SCALAR(clear_bit, b & ~(UINT64_C(1) << (a & (bits - 1))))
SCALAR(set_bit, b | UINT64_C(1) << (a & (bits - 1)))
SCALAR(bit_is_clear, ~a >> (b & (bits - 1)) & 1)
SCALAR(bit_is_set, a >> (b & (bits - 1)) & 1)
SCALAR(replicate, spread_groups(a, 32, 1, 2))
SCALAR(quad_mask, spread_groups(a, bits, 4, 1))
SCALAR(whole_quads, spread_groups(a, bits, 4, 4))
SCALAR(pack_low_low, (a & 0xffff) | b << 16)
SCALAR(pack_low_high, (a & 0xffff) | (b & 0xffff0000))
SCALAR(pack_high_low, a >> 16 | b << 16)
SCALAR(pack_high_high, a >> 16 | (b & 0xffff0000))
/* clang-format on */

static const struct {
    const char *names, *signature;
    ComputeScalar *compute;
    unsigned variant;
} operations[] = {
    {"s_mov s_sext", "d:s", move, KEEPS_SCC},
    {"s_movk", "d:k", move, KEEPS_SCC},
    {"s_cmov", "d:s", move, IF_SCC},
    {"s_cmovk", "d:k", move, IF_SCC},
    {"s_add s_add_co", "d:ss", add, KEEPS_SCC},
    {"s_addk s_addk_co", "d:k+", add, KEEPS_SCC},
    {"s_sub s_sub_co", "d:ss", subtract, KEEPS_SCC},
    {"s_addc s_add_co_ci", "d:ss", add_carry, KEEPS_SCC},
    {"s_add_nc", "d:ss", add_wrapping, KEEPS_SCC},
    {"s_sub_nc", "d:ss", subtract_wrapping, KEEPS_SCC},
    {"s_subb s_sub_co_ci", "d:ss", subtract_borrow, KEEPS_SCC},
    {"s_lshl1_add", "d:ss", add_twice, KEEPS_SCC},
    {"s_lshl2_add", "d:ss", add_4_times, KEEPS_SCC},
    {"s_lshl3_add", "d:ss", add_8_times, KEEPS_SCC},
    {"s_lshl4_add", "d:ss", add_16_times, KEEPS_SCC},
    {"s_mul", "d:ss", multiply, KEEPS_SCC},
    {"s_mulk", "d:k+", multiply, KEEPS_SCC},
    {"s_mul_hi", "d:ss", multiply_high, KEEPS_SCC},
    {"s_abs", "d:s", absolute, SCC_IF_NONZERO},
    {"s_absdiff", "d:ss", absolute_difference, SCC_IF_NONZERO},
    {"s_min", "d:ss", minimum, KEEPS_SCC},
    {"s_max", "d:ss", maximum, KEEPS_SCC},
    {"s_cselect", "d:ss", select_by_scc, KEEPS_SCC},
    {"s_not", "d:s", bit_not, SCC_IF_NONZERO},
    {"s_and", "d:ss", bit_and, SCC_IF_NONZERO},
    {"s_or", "d:ss", bit_or, SCC_IF_NONZERO},
    {"s_xor", "d:ss", bit_xor, SCC_IF_NONZERO},
    {"s_nand", "d:ss", bit_nand, SCC_IF_NONZERO},
    {"s_nor", "d:ss", bit_nor, SCC_IF_NONZERO},
    {"s_xnor", "d:ss", bit_xnor, SCC_IF_NONZERO},
    {"s_and_not0 s_andn1", "d:ss", and_not_first, SCC_IF_NONZERO},
    {"s_or_not0 s_orn1", "d:ss", or_not_first, SCC_IF_NONZERO},
    {"s_and_not1 s_andn2", "d:ss", and_not_second, SCC_IF_NONZERO},
    {"s_or_not1 s_orn2", "d:ss", or_not_second, SCC_IF_NONZERO},
    {"s_lshl", "d:su", shift_left, SCC_IF_NONZERO},
    {"s_lshr s_ashr", "d:su", shift_right, SCC_IF_NONZERO},
    {"s_bfe", "d:su", field, SCC_IF_NONZERO},
    {"s_bfm", "d:uu", field_mask, KEEPS_SCC},
    {"s_brev", "d:s", reverse, KEEPS_SCC},
    {"s_bcnt1", "d:s", count_ones, SCC_IF_NONZERO},
    {"s_bcnt0", "d:s", count_zeros, SCC_IF_NONZERO},
    {"s_ctz s_ff1", "d:s", lowest_one, KEEPS_SCC},
    {"s_ff0", "d:s", lowest_zero, KEEPS_SCC},
    {"s_clz s_flbit_i32_b32 s_flbit_i32_b64", "d:s", highest_one, KEEPS_SCC},
    {"s_cls s_flbit_i32 s_flbit_i32_i64", "d:s", highest_unlike_sign, KEEPS_SCC},
    {"s_bitset0", "d:u+", clear_bit, KEEPS_SCC},
    {"s_bitset1", "d:u+", set_bit, KEEPS_SCC},
    {"s_bitcmp0", ":su", bit_is_clear, SCC_IF_NONZERO},
    {"s_bitcmp1", ":su", bit_is_set, SCC_IF_NONZERO},
    {"s_bitreplicate", "d:s", replicate, KEEPS_SCC},
    {"s_quadmask", "d:s", quad_mask, SCC_IF_NONZERO},
    {"s_wqm", "d:s", whole_quads, SCC_IF_NONZERO},
    {"s_pack_ll", "d:uu", pack_low_low, KEEPS_SCC},
    {"s_pack_lh", "d:uu", pack_low_high, KEEPS_SCC},
    {"s_pack_hl", "d:uu", pack_high_low, KEEPS_SCC},
    {"s_pack_hh", "d:uu", pack_high_high, KEEPS_SCC},
};

static uint64_t read_source(const Wave *wave, const Instruction *instruction, unsigned index)
{
    const Operand *operand = &instruction->operands[instruction->result_count + index];
    return operand->type == TYPE_NONE ? 0 : extend_as(wave_read_scalar(wave, operand), operand->type);
}

static void execute_operation(Wave *wave, const Instruction *instruction)
{
    if (instruction->variant == IF_SCC && !wave->scc)
        return;
    /* An operation works in the type of its first source, unless the result is wider. */
    const Operand *first = &instruction->operands[0];
    Type source = instruction->operands[instruction->result_count].type;
    Type type = type_bits(first->type) > type_bits(source) ? first->type : source;
    uint64_t result =
        instruction->scalar.compute(wave, read_source(wave, instruction, 0), read_source(wave, instruction, 1), type);
    if (instruction->result_count)
        wave_write_scalar(wave, first, result);
    if (instruction->variant == SCC_IF_NONZERO)
        wave->scc = extend_as(result, first->type) != 0;
}

/* s_OP_saveexec gives the old EXEC as its result, s_OP_wrexec (variant 1) the new one. */
static void execute_change_exec(Wave *wave, const Instruction *instruction)
{
    const Operand *result = &instruction->operands[0];
    const Operand exec = {.kind = OPERAND_SCALAR, .first = REGISTER_EXEC, .count = type_bits(result->type) / 32};
    uint64_t before = wave_read_scalar(wave, &exec);
    uint64_t after = instruction->scalar.compute(wave, read_source(wave, instruction, 0), before, result->type);
    wave_write_scalar(wave, &exec, after);
    wave_write_scalar(wave, result, instruction->variant ? after : before);
    wave->scc = extend_as(after, result->type) != 0;
}

static void execute_compare(Wave *wave, const Instruction *instruction)
{
    wave->scc =
        instruction->variant & integer_relation(read_source(wave, instruction, 0), read_source(wave, instruction, 1),
                                                instruction->operands[0].type);
}

static void execute_relative_move(Wave *wave, const Instruction *instruction)
{
    Instruction plain = *instruction;
    plain.variant = KEEPS_SCC;
    wave_execute_indexed(wave, &plain, execute_operation, instruction->variant, wave->scalars[REGISTER_M0]);
}

int condition_from_word(const char *word)
{
    /* The index of a name is its set of relations. */
    static const char *const names[] = {"f", "lt",  "eq",  "le",  "gt",  "lg ne", "ge",  "o",
                                        "u", "nge", "nlg", "ngt", "nle", "neq",   "nlt", "t tru"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (word_in_list(word, names[i]))
            return (int)i;
    return -1;
}

static bool bind_compare(Instruction *instruction, const Syntax *syntax)
{
    int condition = condition_from_word(strrchr(syntax->stem, '_') + 1);
    const char *signature = syntax->stem[strlen("s_cmp")] != 'k' ? ":ss" : type_is_signed(syntax->last) ? ":sk" : ":sh";
    instruction->execute = execute_compare;
    instruction->variant = (unsigned)condition;
    return condition >= 0 && instruction_apply_signature(instruction, syntax, signature);
}

bool scalar_bind(Instruction *instruction, const Syntax *syntax)
{
    if (strncmp(syntax->name, "s_cmp", strlen("s_cmp")) == 0)
        return bind_compare(instruction, syntax);
    if (syntax_matches(syntax, "s_movreld s_movrels")) {
        instruction->execute = execute_relative_move;
        instruction->scalar.compute = move;
        instruction->variant = syntax_matches(syntax, "s_movreld") ? 1 : 2;
        return instruction_apply_signature(instruction, syntax, "d:s");
    }
    Syntax plain = *syntax;
    char *last_word = strrchr(plain.stem, '_');
    bool changes_exec = word_in_list(last_word + 1, "saveexec wrexec");
    if (changes_exec)
        *last_word = '\0';
    for (size_t i = 0; i < COUNT_OF(operations); i++)
        if (syntax_matches(&plain, operations[i].names)) {
            instruction->execute = changes_exec ? execute_change_exec : execute_operation;
            instruction->scalar.compute = operations[i].compute;
            instruction->variant = changes_exec ? last_word[1] == 'w' : operations[i].variant;
            return instruction_apply_signature(instruction, syntax, changes_exec ? "d:s" : operations[i].signature);
        }
    return false;
}
