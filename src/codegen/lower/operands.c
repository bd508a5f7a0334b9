/* Reads and writes operands in the type that an instruction asks for. */
#include "codegen/lower/symbols.h"

static const Operand no_operand;

LLVMTypeRef llvm_type(const Lowering *lowering, Type type)
{
    switch (type) {
    case TYPE_F16: return lowering->ir->f16;
    case TYPE_F32: return lowering->ir->f32;
    case TYPE_F64: return lowering->ir->f64;
    default: return ir_integer_type(lowering->ir, type_bits(type));
    }
}

const Operand *operand_at(const Lowering *lowering, unsigned index)
{
    return index < operand_count(lowering) ? &lowering->instruction->operands[index] : &no_operand;
}

static bool has_items(const Operand *operand)
{
    return operand->kind == OPERAND_VECTOR || operand->kind == OPERAND_PAIR || operand->kind == OPERAND_LIST;
}

unsigned operand_part_count(const Operand *operand)
{
    if (has_items(operand))
        return operand->count;
    if (operand->kind == OPERAND_REGISTER && !operand->selector[0])
        return operand->symbol->variable->vector;
    return operand->kind != OPERAND_NONE;
}

Operand operand_part(const Operand *operand, unsigned index)
{
    unsigned count = operand_part_count(operand);
    if (index >= count)
        return no_operand;
    if (has_items(operand))
        return operand->items[index];
    Operand part = *operand;
    if (count > 1)
        part.selector[0] = "xyzw"[index % 4];
    return part;
}

static Value convert_bits(const Ir *ir, Value value, LLVMTypeRef type, bool is_signed)
{
    if (LLVMTypeOf(value) == type)
        return value;
    unsigned bits = ir_type_bits(type);
    if (ir_type_bits(LLVMTypeOf(value)) != bits)
        value = ir_resize(ir, ir_bits(ir, value), ir_integer_type(ir, bits), is_signed);
    return ir_bitcast(ir, value, type);
}

static Value integer_literal(Lowering *lowering, const Operand *operand, Type type)
{
    Value value = ir_i64(lowering->ir, (int64_t)operand->bits);
    if (type == TYPE_PRED)
        return ir_constant(lowering->ir->i1, operand->bits != 0);
    if (type == TYPE_F32 || type == TYPE_F64)
        return ir_real(llvm_type(lowering, type), (double)(int64_t)operand->bits);
    return value;
}

/* As in ptxas, a double is rounded to 32 bits, but 0f… is never widened by value: its bits fill the low half. */
static Value float_literal(Lowering *lowering, const Operand *operand, Type type)
{
    const Ir *ir = lowering->ir;
    if (type_bits(type) < 32)
        refuse(lowering, "a float literal cannot have the type .%s", type_info[type].name);
    Value bits = ir_i64(ir, (int64_t)operand->bits);
    bool is_rounded = operand->kind == OPERAND_F64 && type_bits(type) == 32;
    return is_rounded ? ir_fpcast(ir, ir_bitcast(ir, bits, ir->f64), ir->f32) : bits;
}

static Value read_whole(Lowering *lowering, const Operand *operand, Type type)
{
    switch (operand->kind) {
    case OPERAND_REGISTER: return register_read(lowering, operand);
    case OPERAND_SPECIAL: return special_register(lowering, operand);
    case OPERAND_SYMBOL: return symbol_address(lowering, operand->symbol);
    case OPERAND_INTEGER: return integer_literal(lowering, operand, type);
    case OPERAND_F32:
    case OPERAND_F64: return float_literal(lowering, operand, type);
    default: refuse(lowering, "an operand is missing, or is not a single value");
    }
}

Value read_operand(Lowering *lowering, const Operand *operand, Type type)
{
    const Ir *ir = lowering->ir;
    if (operand->kind == OPERAND_VECTOR && operand->count == 1)
        operand = operand->items;
    Value value = read_whole(lowering, operand, type);
    if (operand->offset)
        value = ir_add_by(ir, ir_bits(ir, value), operand->offset);
    if (type == TYPE_PRED && LLVMTypeOf(value) != ir->i1)
        value = ir_compare_with(ir, LLVMIntNE, ir_bits(ir, value), 0);
    if (operand->inverted)
        value = ir_compare_with(ir, LLVMIntEQ, ir_bits(ir, value), 0);
    return convert_bits(ir, value, llvm_type(lowering, type), type_is_signed(type) && LLVMTypeOf(value) != ir->i1);
}

void write_operand(Lowering *lowering, const Operand *operand, Value value, Type type)
{
    if (operand->kind == OPERAND_VECTOR && operand->count == 1)
        operand = operand->items;
    if (operand->kind == OPERAND_SINK || operand->kind == OPERAND_NONE)
        return;
    if (operand->kind != OPERAND_REGISTER)
        refuse(lowering, "its destination is not a single register");
    LLVMTypeRef declared = llvm_type(lowering, operand->symbol->variable->type);
    register_write(lowering, operand, convert_bits(lowering->ir, value, declared, type_is_signed(type)));
}

Value read_part(Lowering *lowering, unsigned index, unsigned part, Type type)
{
    Operand operand = operand_part(operand_at(lowering, index), part);
    return read_operand(lowering, &operand, type);
}

void write_part(Lowering *lowering, unsigned index, unsigned part, Value value, Type type)
{
    Operand operand = operand_part(operand_at(lowering, index), part);
    write_operand(lowering, &operand, value, type);
}
