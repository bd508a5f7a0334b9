/* Logic, shifts, bit fields and byte permutations. */
#include "codegen/lower/bits.h"
#include "codegen/lower/flow.h"
#include "codegen/lower/native.h"

/* ---- Logic ---- */

/* and, or and xor. */
void lower_bitwise(Lowering *lowering)
{
    Opcode opcode = current_opcode(lowering);
    LLVMOpcode operation = opcode == OP_AND ? LLVMAnd : opcode == OP_OR ? LLVMOr : LLVMXor;
    Type type = take_type(lowering);
    Value a = read_source(lowering, 1, type), b = read_source(lowering, 2, type);
    write_result(lowering, LLVMBuildBinOp(lowering->ir->builder, operation, a, b, ""), type);
}

void lower_not(Lowering *lowering)
{
    Type type = take_type(lowering);
    write_result(lowering, ir_not(lowering->ir, read_source(lowering, 1, type)), type);
}

void lower_cnot(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    Type type = take_type(lowering);
    Value a = read_source(lowering, 1, type);
    write_result(lowering, ir_resize(ir, ir_compare_with(ir, LLVMIntEQ, a, 0), LLVMTypeOf(a), false), type);
}

/* The function of `count` inputs with this truth table, in which the first input is the highest bit of the index. */
static Value truth_table(const Ir *ir, unsigned table, const Value *inputs, unsigned count)
{
    if (count == 0)
        return ir_i32(ir, table ? -1 : 0);
    unsigned half = 1u << (count - 1), always = (1u << half) - 1, if_clear = table & always, if_set = table >> half;
    Value input = inputs[0], clear = truth_table(ir, if_clear, inputs + 1, count - 1);
    if (if_set == if_clear)
        return clear;
    if (if_set == (if_clear ^ always))
        return ir_xor(ir, input, clear);
    return bits_blend(ir, input, truth_table(ir, if_set, inputs + 1, count - 1), clear);
}

void lower_lop3(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    int combination = TAKE_ONE_OF(lowering, "and", "or");
    Type type = take_type(lowering);
    Value inputs[3];
    for (unsigned i = 0; i < 3; i++)
        inputs[i] = read_source(lowering, 1 + i, type);
    Value result = truth_table(ir, operand_at(lowering, 4)->bits & 0xff, inputs, 3);
    if (combination >= 0) {
        Value other = read_source(lowering, 5, TYPE_PRED), any = ir_compare_with(ir, LLVMIntNE, result, 0);
        write_part(lowering, 0, 1, combination == 0 ? ir_and(ir, any, other) : ir_or(ir, any, other), TYPE_PRED);
    }
    write_part(lowering, 0, 0, result, type);
}

/* ---- Shifts ---- */

/* shl and shr. */
void lower_shift(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    Type type = take_type(lowering);
    Value a = read_source(lowering, 1, type), amount = read_source(lowering, 2, TYPE_U32);
    write_result(lowering,
                 current_opcode(lowering) == OP_SHL ? bits_shift_left(ir, a, amount)
                                                    : bits_shift_right(ir, a, amount, type_is_signed(type)),
                 type);
}

static bool take_wrap(Lowering *lowering)
{
    return TAKE_ONE_OF(lowering, "clamp", "wrap") == 1;
}

void lower_shf(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    bool left = TAKE_ONE_OF(lowering, "l", "r") == 0, wraps = take_wrap(lowering);
    Type type = take_type(lowering);
    Value low = read_source(lowering, 1, type), high = read_source(lowering, 2, type);
    Value amount = read_source(lowering, 3, TYPE_U32);
    Value result = ir_intrinsic(ir, left ? "llvm.fshl" : "llvm.fshr", VALUES(high, low, amount));
    if (!wraps)
        result = ir_select(ir, ir_compare_with(ir, LLVMIntULT, amount, 32), result, left ? low : high);
    write_result(lowering, result, type);
}

/* ---- Counting and finding bits ---- */

static Value leading_zeros(const Ir *ir, Value value)
{
    return ir_resize(ir, ir_intrinsic(ir, "llvm.ctlz", VALUES(value, ir_constant(ir->i1, false))), ir->i32, false);
}

static Value count_ones(const Ir *ir, Value value)
{
    return ir_resize(ir, ir_intrinsic(ir, "llvm.ctpop", VALUES(value)), ir->i32, false);
}

static Value reverse(const Ir *ir, Value value)
{
    return ir_intrinsic(ir, "llvm.bitreverse", VALUES(value));
}

/* The low 64 bits of a product without carries. Each factor is cut into four that keep every fourth bit. In an ordinary
 * product of two of those, the three empty bits above each bit take up its carries. */
static Value carryless_product(const Ir *ir, Value a, Value b)
{
    const uint64_t every_fourth = 0x1111111111111111;
    Value product = ir_i64(ir, 0);
    for (unsigned bit = 0; bit < 4; bit++) {
        Value sum = ir_i64(ir, 0);
        for (unsigned i = 0; i < 4; i++)
            sum = ir_xor(ir, sum,
                         ir_mul(ir, ir_and_by(ir, a, (int64_t)(every_fourth << i)),
                                ir_and_by(ir, b, (int64_t)(every_fourth << (bit - i) % 4))));
        product = ir_or(ir, product, ir_and_by(ir, sum, (int64_t)(every_fourth << bit)));
    }
    return product;
}

static Value reversed(const Ir *ir, Value bits)
{
    return ir_intrinsic(ir, "llvm.bitreverse", VALUES(bits));
}

/* Reversing both factors reverses the 127 bits of their product, which brings the upper half down. */
void lower_clmad(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    bool is_high = TAKE_ONE_OF(lowering, "lo", "hi") == 1;
    Type type = take_type(lowering);
    Value a = read_source(lowering, 1, type), b = read_source(lowering, 2, type);
    Value product = is_high ? ir_lshr_by(ir, reversed(ir, carryless_product(ir, reversed(ir, a), reversed(ir, b))), 1)
                            : carryless_product(ir, a, b);
    write_result(lowering, ir_xor(ir, product, read_source(lowering, 3, type)), type);
}

void lower_popc(Lowering *lowering)
{
    write_result(lowering, count_ones(lowering->ir, read_source(lowering, 1, take_type(lowering))), TYPE_U32);
}

void lower_clz(Lowering *lowering)
{
    write_result(lowering, leading_zeros(lowering->ir, read_source(lowering, 1, take_type(lowering))), TYPE_U32);
}

void lower_brev(Lowering *lowering)
{
    Type type = take_type(lowering);
    write_result(lowering, reverse(lowering->ir, read_source(lowering, 1, type)), type);
}

void lower_bfind(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    Type type = take_type(lowering);
    unsigned top = type_bits(type) - 1;
    Value a = read_source(lowering, 1, type);
    if (type_is_signed(type))
        a = ir_xor(ir, a, ir_ashr_by(ir, a, top));
    Value zeros = leading_zeros(ir, a);
    Value result = take(lowering, "shiftamt")
                       ? ir_select(ir, ir_compare_with(ir, LLVMIntEQ, a, 0), ir_i32(ir, -1), zeros)
                       : ir_sub(ir, ir_i32(ir, top), zeros);
    write_result(lowering, result, TYPE_U32);
}

/* The position of the set bit that has `rank` others below it, if there is one. */
static Value position_of_rank(const Ir *ir, Value mask, Value rank)
{
    Value position = ir_i32(ir, 0);
    for (unsigned width = 16; width; width /= 2) {
        Value below = count_ones(ir, bits_field(ir, ir_lshr(ir, mask, position), 0, width, false));
        Value is_above = ir_compare(ir, LLVMIntUGE, rank, below);
        rank = ir_select(ir, is_above, ir_sub(ir, rank, below), rank);
        position = ir_select(ir, is_above, ir_add_by(ir, position, width), position);
    }
    return position;
}

/* A search downward is one upward in the reversed mask. An offset of 0 looks at the base alone. The least offset,
 * which has no magnitude, gives 0 on the hardware. */
void lower_fns(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    Type type = take_type(lowering);
    Value mask = read_source(lowering, 1, type), base = read_source(lowering, 2, type);
    Value offset = read_source(lowering, 3, TYPE_S32), in_range = ir_compare_with(ir, LLVMIntULT, base, 32);
    Value downward = ir_compare_with(ir, LLVMIntSLT, offset, 0), stays = ir_compare_with(ir, LLVMIntEQ, offset, 0);
    Value mirror = ir_select(ir, downward, ir_i32(ir, 31), ir_i32(ir, 0));
    Value start = ir_and_by(ir, ir_xor(ir, base, mirror), 31);
    Value searched = ir_shl(ir, ir_select(ir, stays, ir_i32(ir, 1), ir_i32(ir, -1)), start);
    mask = ir_and(ir, ir_select(ir, downward, reverse(ir, mask), mask), searched);
    Value rank = ir_select(ir, stays, offset, ir_sub_by(ir, bits_abs(ir, offset), 1));
    Value found = ir_and(ir, in_range, ir_compare(ir, LLVMIntULT, rank, count_ones(ir, mask)));
    Value position = ir_select(ir, found, ir_xor(ir, position_of_rank(ir, mask, rank), mirror), ir_i32(ir, -1));
    write_result(lowering, ir_select(ir, ir_compare_with(ir, LLVMIntEQ, offset, INT32_MIN), ir_i32(ir, 0), position),
                 type);
}

/* ---- Bit fields ---- */

/* The lowest `count` bits, extended. */
static Value extend_low_bits(const Ir *ir, Value value, Value count, bool is_signed)
{
    LLVMTypeRef type = LLVMTypeOf(value);
    if (!is_signed)
        return ir_and(ir, value, bits_low_mask(ir, type, count));
    Value width = ir_i32(ir, bits_width(value));
    Value excess = ir_select(ir, ir_compare(ir, LLVMIntULT, count, width), ir_sub(ir, width, count), ir_i32(ir, 0));
    return bits_shift_right(ir, bits_shift_left(ir, value, excess), excess, true);
}

/* PTX allows 0 to 255. Of anything more, the hardware takes the low byte, but only for 32 bits. */
static Value read_field_bound(Lowering *lowering, unsigned index, Type type)
{
    Value bound = read_source(lowering, index, TYPE_U32);
    return type_bits(type) == 32 ? ir_and_by(lowering->ir, bound, 0xff) : bound;
}

void lower_bfe(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    Type type = take_type(lowering);
    Value a = read_source(lowering, 1, type), position = read_field_bound(lowering, 2, type);
    Value count = read_field_bound(lowering, 3, type), moved = bits_shift_right(ir, a, position, type_is_signed(type));
    write_result(lowering, extend_low_bits(ir, moved, count, type_is_signed(type)), type);
}

void lower_bfi(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    Type type = take_type(lowering);
    Value field = read_source(lowering, 1, type), base = read_source(lowering, 2, type);
    Value position = read_field_bound(lowering, 3, type), count = read_field_bound(lowering, 4, type);
    Value mask = bits_shift_left(ir, bits_low_mask(ir, LLVMTypeOf(base), count), position);
    write_result(lowering, bits_blend(ir, mask, bits_shift_left(ir, field, position), base), type);
}

static Value read_bit_count(Lowering *lowering, unsigned index, bool wraps)
{
    Value count = read_source(lowering, index, TYPE_U32);
    return wraps ? ir_and_by(lowering->ir, count, 31) : count;
}

void lower_szext(Lowering *lowering)
{
    Type type = take_type(lowering);
    Value a = read_source(lowering, 1, type), count = read_bit_count(lowering, 2, take_wrap(lowering));
    write_result(lowering, extend_low_bits(lowering->ir, a, count, type_is_signed(type)), type);
}

void lower_bmsk(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    Type type = take_type(lowering);
    bool wraps = take_wrap(lowering);
    Value position = read_bit_count(lowering, 1, wraps), count = read_bit_count(lowering, 2, wraps);
    write_result(lowering, bits_shift_left(ir, bits_low_mask(ir, ir->i32, count), position), type);
}

/* ---- Byte permutations ---- */

/* A mode of prmt is four selectors of the plain form, of which the low two bits of the operand pick one. */
static Value read_selector(Lowering *lowering)
{
    static const int64_t modes[] = {0x6543543243213210, 0x0123701267015670, 0x3333222211110000,
                                    0x3333322232113210, 0x3210221011100000, 0x3232101032321010};
    const Ir *ir = lowering->ir;
    Value selector = flow_read_source(lowering, 3, TYPE_B32);
    int mode = TAKE_ONE_OF(lowering, "f4e", "b4e", "rc8", "ecl", "ecr", "rc16");
    if (mode < 0)
        return selector;
    Value position = ir_resize(ir, ir_shl_by(ir, ir_and_by(ir, selector, 3), 4), ir->i64, false);
    return ir_resize(ir, ir_lshr(ir, ir_i64(ir, modes[mode]), position), ir->i32, false);
}

static Value nibbles_to_bytes(const Ir *ir, Value nibbles)
{
    Value pairs = ir_and_by(ir, nibbles, 0xffff);
    pairs = ir_and_by(ir, ir_or(ir, pairs, ir_shl_by(ir, pairs, 8)), 0x00ff00ff);
    return ir_and_by(ir, ir_or(ir, pairs, ir_shl_by(ir, pairs, 4)), 0x0f0f0f0f);
}

static Value permute_bytes(const Ir *ir, Value low, Value high, Value choices)
{
    Value result = ir_i32(ir, 0);
    for (unsigned position = 0; position < 32; position += 8) {
        Value choice = bits_field(ir, choices, position, 3, false);
        Value word = ir_select(ir, ir_compare_with(ir, LLVMIntULT, choice, 4), low, high);
        Value byte = ir_and_by(ir, ir_lshr(ir, word, ir_shl_by(ir, ir_and_by(ir, choice, 3), 3)), 0xff);
        result = ir_or(ir, result, ir_shl_by(ir, byte, position));
    }
    return result;
}

/* Fills each byte with its bit at this position. */
static Value replicate_bit(const Ir *ir, Value bytes, unsigned position)
{
    return ir_mul_by(ir, ir_and_by(ir, ir_lshr_by(ir, bytes, position), 0x01010101), 0xff);
}

void lower_prmt(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    Type type = take_type(lowering);
    Value low = read_source(lowering, 1, type), high = read_source(lowering, 2, type);
    Value selectors = nibbles_to_bytes(ir, read_selector(lowering)), choices = ir_and_by(ir, selectors, 0x07070707);
    Value bytes = NATIVE_FORM(lowering->machine, permute_bytes, ir, low, high, choices);
    if (!bytes)
        bytes = permute_bytes(ir, low, high, choices);
    Value wants_sign = replicate_bit(ir, selectors, 3);
    write_result(lowering,
                 LLVMIsNull(wants_sign) ? bytes : bits_blend(ir, wants_sign, replicate_bit(ir, bytes, 7), bytes), type);
}
