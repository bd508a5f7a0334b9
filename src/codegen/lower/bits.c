/* Integer formulas that several families share. */
#include "codegen/lower/bits.h"

static Value shift(const Ir *ir, LLVMOpcode direction, Value value, Value amount)
{
    LLVMTypeRef type = LLVMTypeOf(value);
    unsigned width = bits_width(value);
    if (LLVMIsAConstantInt(amount) && LLVMConstIntGetZExtValue(amount) < width)
        return LLVMBuildBinOp(ir->builder, direction, value, ir_resize(ir, amount, type, false), "");
    if (direction == LLVMAShr)
        return ir_ashr(ir, value, ir_resize(ir, bits_min(ir, amount, ir_i32(ir, width - 1), false), type, false));
    Value wrapped = ir_resize(ir, ir_and_by(ir, amount, width - 1), type, false);
    return ir_select(ir, ir_compare_with(ir, LLVMIntULT, amount, width),
                     LLVMBuildBinOp(ir->builder, direction, value, wrapped, ""), ir_constant(type, 0));
}

Value bits_shift_left(const Ir *ir, Value value, Value amount)
{
    return shift(ir, LLVMShl, value, amount);
}

Value bits_shift_right(const Ir *ir, Value value, Value amount, bool is_signed)
{
    return shift(ir, is_signed ? LLVMAShr : LLVMLShr, value, amount);
}

Value bits_low_mask(const Ir *ir, LLVMTypeRef type, Value count)
{
    return ir_not(ir, bits_shift_left(ir, ir_constant(type, -1), count));
}

Value bits_field(const Ir *ir, Value value, unsigned position, unsigned count, bool is_signed)
{
    unsigned width = bits_width(value);
    if (count == width)
        return value;
    if (is_signed)
        return ir_ashr_by(ir, ir_shl_by(ir, value, width - position - count), width - count);
    return ir_and_by(ir, ir_lshr_by(ir, value, position), (int64_t)((1ull << count) - 1));
}

Value bits_round_off(const Ir *ir, Value value, unsigned count)
{
    Value bias = ir_add_by(ir, bits_field(ir, value, count, 1, false), (1 << (count - 1)) - 1);
    return ir_lshr_by(ir, ir_add(ir, value, bias), count);
}

Value bits_blend(const Ir *ir, Value mask, Value ones, Value zeros)
{
    return ir_or(ir, ir_and(ir, ones, mask), ir_and(ir, zeros, ir_not(ir, mask)));
}

Value bits_saturate(const Ir *ir, Value value, bool is_signed, unsigned count, bool to_signed)
{
    LLVMTypeRef type = LLVMTypeOf(value);
    unsigned magnitude = bits_width(value) - is_signed, to_magnitude = count - to_signed;
    if (is_signed && !to_signed)
        value = bits_max(ir, value, ir_constant(type, 0), true);
    if (to_magnitude >= magnitude)
        return value;
    int64_t greatest = (int64_t)((1ull << to_magnitude) - 1);
    if (is_signed && to_signed)
        value = bits_max(ir, value, ir_constant(type, -greatest - 1), true);
    return bits_min(ir, value, ir_constant(type, greatest), is_signed);
}

Value bits_lane(const Ir *ir, Value packed, Type type, unsigned lane)
{
    return bits_part(ir, packed, lane, type_bits(type_info[type].lane));
}

Value bits_join(const Ir *ir, const Value *lanes, unsigned count)
{
    if (count == 1)
        return lanes[0];
    unsigned width = bits_width(lanes[0]);
    LLVMTypeRef type = ir_integer_type(ir, width * count);
    Value joined = ir_resize(ir, ir_bits(ir, lanes[0]), type, false);
    for (unsigned i = 1; i < count; i++)
        joined =
            ir_or(ir, joined, ir_shl_by(ir, ir_resize(ir, ir_bits(ir, lanes[i]), type, false), (int64_t)i * width));
    return joined;
}

Value bits_part(const Ir *ir, Value whole, unsigned index, unsigned count)
{
    whole = ir_bits(ir, whole);
    return ir_resize(ir, index ? ir_lshr_by(ir, whole, index * count) : whole, ir_integer_type(ir, count), false);
}
