/* Integer arithmetic, with and without the carry flag. Opcodes that also have floating-point forms start here. */
#include "codegen/lower/bits.h"
#include "codegen/lower/floating.h"
#include "codegen/lower/native.h"

typedef enum ProductPart { PRODUCT_LOW, PRODUCT_HIGH, PRODUCT_WIDE } ProductPart;

static bool is_floating(const Lowering *lowering)
{
    return type_is_float(peek_type(lowering));
}

/* ---- Sums ---- */

/* Like the hardware, a subtraction adds the complement and a carry, so the flag is set when nothing was borrowed.
 * That shows only in a chain that mixes additions and subtractions. */
static Value sum_with_carry(Lowering *lowering, Value a, Value b, bool subtracts)
{
    const Ir *ir = lowering->ir;
    Opcode opcode = current_opcode(lowering);
    Value sum = subtracts ? ir_sub(ir, a, b) : ir_add(ir, a, b);
    bool reads_carry = opcode == OP_ADDC || opcode == OP_SUBC || opcode == OP_MADC, writes_carry = take(lowering, "cc");
    if (!reads_carry && !writes_carry)
        return sum;
    Value overflows = subtracts ? ir_compare(ir, LLVMIntULT, a, b) : ir_compare(ir, LLVMIntULT, sum, a);
    if (reads_carry) {
        Value flag = ir_load(ir, ir->i1, carry_flag(lowering), 1), partial = sum;
        Value one = ir_resize(ir, subtracts ? ir_not(ir, flag) : flag, LLVMTypeOf(a), false);
        sum = subtracts ? ir_sub(ir, partial, one) : ir_add(ir, partial, one);
        overflows = ir_or(ir, overflows, ir_compare(ir, LLVMIntULT, subtracts ? partial : sum, one));
    }
    if (writes_carry)
        ir_store(ir, subtracts ? ir_not(ir, overflows) : overflows, carry_flag(lowering), 1);
    return sum;
}

static Value sum(Lowering *lowering, Value a, Value b, bool subtracts)
{
    if (take(lowering, "sat"))
        return ir_intrinsic(lowering->ir, subtracts ? "llvm.ssub.sat" : "llvm.sadd.sat", VALUES(a, b));
    return sum_with_carry(lowering, a, b, subtracts);
}

void lower_add(Lowering *lowering)
{
    if (is_floating(lowering)) {
        floating_add(lowering);
        return;
    }
    const Ir *ir = lowering->ir;
    bool subtracts = current_opcode(lowering) == OP_SUB || current_opcode(lowering) == OP_SUBC;
    Type type = take_type(lowering);
    Value a = read_source(lowering, 1, type), b = read_source(lowering, 2, type), lanes[2];
    for (unsigned i = 0; i < type_info[type].lanes; i++)
        lanes[i] = sum(lowering, bits_lane(ir, a, type, i), bits_lane(ir, b, type, i), subtracts);
    write_result(lowering, bits_join(ir, lanes, type_info[type].lanes), type);
}

void lower_sad(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    Type type = take_type(lowering);
    bool is_signed = type_is_signed(type);
    Value a = read_source(lowering, 1, type), b = read_source(lowering, 2, type);
    Value distance = ir_sub(ir, bits_max(ir, a, b, is_signed), bits_min(ir, a, b, is_signed));
    write_result(lowering, ir_add(ir, distance, read_source(lowering, 3, type)), type);
}

/* ---- Products ---- */

static Value wide_product(const Ir *ir, Value a, Value b, bool is_signed)
{
    LLVMTypeRef wide = ir_integer_type(ir, 2 * bits_width(a));
    Value wide_a = ir_resize(ir, a, wide, is_signed);
    return ir_mul(ir, wide_a, ir_resize(ir, b, wide, is_signed));
}

/* From 32-bit halves, since vector units have nothing wider. */
static Value high_product_64(const Ir *ir, Value a, Value b, bool is_signed)
{
    Value a_low = bits_field(ir, a, 0, 32, false), a_high = ir_lshr_by(ir, a, 32);
    Value b_low = bits_field(ir, b, 0, 32, false), b_high = ir_lshr_by(ir, b, 32);
    Value first = ir_lshr_by(ir, ir_mul(ir, a_low, b_low), 32);
    first = ir_add(ir, ir_mul(ir, a_high, b_low), first);
    Value second = bits_field(ir, first, 0, 32, false);
    second = ir_add(ir, ir_mul(ir, a_low, b_high), second);
    Value high = ir_mul(ir, a_high, b_high);
    high = ir_add(ir, high, ir_lshr_by(ir, first, 32));
    high = ir_add(ir, high, ir_lshr_by(ir, second, 32));
    if (!is_signed)
        return high;
    high = ir_sub(ir, high, ir_and(ir, ir_ashr_by(ir, a, 63), b));
    return ir_sub(ir, high, ir_and(ir, ir_ashr_by(ir, b, 63), a));
}

static Value product(const Ir *ir, Value a, Value b, ProductPart part, bool is_signed, bool of_24_bits)
{
    unsigned width = bits_width(a);
    if (of_24_bits) {
        a = bits_field(ir, a, 0, 24, is_signed);
        b = bits_field(ir, b, 0, 24, is_signed);
    }
    if (part == PRODUCT_LOW)
        return ir_mul(ir, a, b);
    if (width == 64)
        return high_product_64(ir, a, b, is_signed);
    Value wide = wide_product(ir, a, b, is_signed);
    if (part == PRODUCT_WIDE)
        return wide;
    return ir_resize(ir, ir_lshr_by(ir, wide, of_24_bits ? 16 : width), LLVMTypeOf(a), false);
}

static Type twice_as_wide(Type type)
{
    if (type_is_signed(type))
        return type == TYPE_S16 ? TYPE_S32 : TYPE_S64;
    return type == TYPE_U16 ? TYPE_U32 : TYPE_U64;
}

/* mul, mad and madc, and their forms of 24 bits. */
void lower_mul(Lowering *lowering)
{
    if (is_floating(lowering)) {
        floating_multiply(lowering);
        return;
    }
    Type type = take_type(lowering);
    int named = TAKE_ONE_OF(lowering, "lo", "hi", "wide");
    ProductPart part = named < 0 ? PRODUCT_LOW : (ProductPart)named;
    Type result_type = part == PRODUCT_WIDE ? twice_as_wide(type) : type;
    bool of_24_bits = current_opcode(lowering) == OP_MUL24 || current_opcode(lowering) == OP_MAD24;
    Value a = read_source(lowering, 1, type), b = read_source(lowering, 2, type);
    Value result = product(lowering->ir, a, b, part, type_is_signed(type), of_24_bits);
    if (operand_count(lowering) > 3)
        result = sum(lowering, result, read_source(lowering, 3, result_type), false);
    write_result(lowering, result, result_type);
}

/* dp4a, and dp2a, whose first source has two halves and whose second gives two of its bytes. */
void lower_dot_product(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    unsigned count = current_opcode(lowering) == OP_DP4A ? 4 : 2, width = 32 / count;
    unsigned first_byte = TAKE_ONE_OF(lowering, "lo", "hi") == 1 ? 2 : 0;
    bool a_is_signed = type_is_signed(take_type(lowering)), b_is_signed = type_is_signed(take_type(lowering));
    Value a = read_source(lowering, 1, TYPE_B32), b = read_source(lowering, 2, TYPE_B32);
    Value total = read_source(lowering, 3, TYPE_B32);
    const Machine *machine = lowering->machine;
    Value native =
        count == 4 ? NATIVE_FORM(machine, dot_bytes, ir, machine, a, a_is_signed, b, b_is_signed, total) : NULL;
    for (unsigned i = 0; i < count && !native; i++) {
        Value factor = bits_field(ir, a, i * width, width, a_is_signed);
        total = ir_add(ir, total, ir_mul(ir, factor, bits_field(ir, b, 8 * (first_byte + i), 8, b_is_signed)));
    }
    write_result(lowering, native ? native : total, TYPE_B32);
}

/* ---- Division ---- */

static Value checked_quotient(Lowering *lowering, Value a, Value b, bool is_signed)
{
    const Ir *ir = lowering->ir;
    if (bits_width(a) <= 32 && !LLVMIsConstant(b)) {
        Value dividend = ir_resize(ir, a, ir->i32, is_signed), divisor = ir_resize(ir, b, ir->i32, is_signed);
        Value native = NATIVE_FORM(lowering->machine, divide, ir, dividend, divisor, is_signed);
        if (native)
            return ir_resize(ir, native, LLVMTypeOf(a), false);
    }
    return LLVMBuildBinOp(ir->builder, is_signed ? LLVMSDiv : LLVMUDiv, a, b, "");
}

/* div and rem. On the hardware both give all ones for a divisor of zero, and the least value over -1 wraps. */
void lower_div(Lowering *lowering)
{
    if (is_floating(lowering)) {
        floating_divide(lowering);
        return;
    }
    const Ir *ir = lowering->ir;
    Type type = take_type(lowering);
    bool is_signed = type_is_signed(type);
    Value a = read_source(lowering, 1, type), b = flow_read_source(lowering, 2, type);
    Value by_zero = ir_compare_with(ir, LLVMIntEQ, b, 0);
    Value by_minus_one = is_signed ? ir_compare_with(ir, LLVMIntEQ, b, -1) : ir_constant(ir->i1, false);
    Value divisor = ir_select(ir, ir_or(ir, by_zero, by_minus_one), ir_constant(LLVMTypeOf(b), 1), b), result;
    if (current_opcode(lowering) == OP_DIV) {
        Value quotient = checked_quotient(lowering, a, divisor, is_signed);
        result = ir_select(ir, by_minus_one, bits_negate(ir, a), quotient);
    } else if (LLVMIsConstant(divisor)) {
        result = LLVMBuildBinOp(ir->builder, is_signed ? LLVMSRem : LLVMURem, a, divisor, "");
    } else {
        result = ir_sub(ir, a, ir_mul(ir, checked_quotient(lowering, a, divisor, is_signed), divisor));
    }
    write_result(lowering, ir_select(ir, by_zero, ir_constant(LLVMTypeOf(a), -1), result), type);
}

/* ---- Signs and extremes ---- */

/* abs and neg. */
void lower_sign(Lowering *lowering)
{
    if (is_floating(lowering)) {
        floating_sign(lowering);
        return;
    }
    const Ir *ir = lowering->ir;
    Type type = take_type(lowering);
    Value a = read_source(lowering, 1, type);
    write_result(lowering, current_opcode(lowering) == OP_ABS ? bits_abs(ir, a) : bits_negate(ir, a), type);
}

/* min and max. */
void lower_extreme(Lowering *lowering)
{
    if (is_floating(lowering)) {
        floating_extreme(lowering);
        return;
    }
    const Ir *ir = lowering->ir;
    Type type = take_type(lowering);
    bool relu = take(lowering, "relu");
    Value a = read_source(lowering, 1, type), b = read_source(lowering, 2, type), lanes[2];
    for (unsigned i = 0; i < type_info[type].lanes; i++) {
        Value x = bits_lane(ir, a, type, i), y = bits_lane(ir, b, type, i);
        lanes[i] = (current_opcode(lowering) == OP_MIN ? bits_min : bits_max)(ir, x, y, type_is_signed(type));
        if (relu)
            lanes[i] = bits_max(ir, lanes[i], ir_constant(LLVMTypeOf(x), 0), true);
    }
    write_result(lowering, bits_join(ir, lanes, type_info[type].lanes), type);
}
