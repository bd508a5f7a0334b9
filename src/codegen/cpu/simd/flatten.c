/* Rewrites pointer arithmetic as integer arithmetic, so that one analysis of strides serves both. Local variables
 * become offsets into the thread's local window. */
#include "codegen/cpu/simd/plan.h"

LLVMTypeRef simd_lane_type(const Ir *ir, LLVMTypeRef type)
{
    if (LLVMGetTypeKind(type) != LLVMPointerTypeKind)
        return type;
    unsigned space = LLVMGetPointerAddressSpace(type);
    return space == ADDRESS_SHARED || space == ADDRESS_LOCAL ? ir->i32 : ir->i64;
}

static LLVMOpcode opcode_of(Value value)
{
    return LLVMIsAConstantExpr(value) ? LLVMGetConstOpcode(value) : LLVMGetInstructionOpcode(value);
}

/* The builder would fold a cast of a constant into an expression, which the widener does not look into. */
static Value unfolded(const Ir *ir, Value value)
{
    return LLVMIsAConstant(value) ? LLVMBuildFreeze(ir->builder, value, "") : value;
}

Value simd_pointer_from(const Ir *ir, Value address, LLVMTypeRef type)
{
    return ir_to_pointer(ir, unfolded(ir, address), type);
}

static Value expanded(const Ir *ir, Value value);

Value simd_address_of(const Ir *ir, Value pointer)
{
    LLVMTypeRef type = simd_lane_type(ir, LLVMTypeOf(pointer));
    if (opcode_of(pointer) == LLVMIntToPtr)
        return ir_resize(ir, expanded(ir, LLVMGetOperand(pointer, 0)), type, false);
    return ir_from_pointer(ir, unfolded(ir, expanded(ir, pointer)), type);
}

static Value element_address(const Ir *ir, Value element)
{
    LLVMTargetDataRef layout = LLVMGetModuleDataLayout(ir->module);
    Value address = simd_address_of(ir, LLVMGetOperand(element, 0));
    LLVMTypeRef type = LLVMGetGEPSourceElementType(element), integer = LLVMTypeOf(address);
    for (int i = 1; i < LLVMGetNumOperands(element); i++) {
        Value index = expanded(ir, LLVMGetOperand(element, i));
        if (i > 1 && LLVMGetTypeKind(type) == LLVMStructTypeKind) {
            unsigned field = LLVMConstIntGetZExtValue(index);
            address = ir_add_by(ir, address, (int64_t)LLVMOffsetOfElement(layout, type, field));
            type = LLVMStructGetTypeAtIndex(type, field);
            continue;
        }
        if (i > 1)
            type = LLVMGetElementType(type);
        int64_t size = (int64_t)LLVMABISizeOfType(layout, type);
        index = ir_resize(ir, index, integer, true);
        address = ir_add(ir, address, size == 1 ? index : ir_mul_by(ir, index, size));
    }
    return address;
}

/* NULL for a space whose addresses are generic. */
static Value window_of(const Ir *ir, unsigned space)
{
    if (space != ADDRESS_SHARED && space != ADDRESS_LOCAL)
        return NULL;
    return ir_call(ir, space == ADDRESS_SHARED ? SHARED_WINDOW_NAME : LOCAL_WINDOW_NAME, ir->i64, NULL, 0);
}

static Value cast_address(const Ir *ir, Value cast)
{
    Value source = LLVMGetOperand(cast, 0), address = simd_address_of(ir, source);
    Value from = window_of(ir, cpu_space_of(source)), to = window_of(ir, cpu_space_of(cast));
    if (from)
        address = ir_add(ir, from, ir_resize(ir, address, ir->i64, true));
    return to ? ir_resize(ir, ir_sub(ir, address, to), ir->i32, false) : address;
}

/* What stands for an instruction or a constant expression, or NULL if it needs no change. */
static Value flattened(const Ir *ir, Value value)
{
    switch (opcode_of(value)) {
    case LLVMGetElementPtr: return simd_pointer_from(ir, element_address(ir, value), LLVMTypeOf(value));
    case LLVMAddrSpaceCast: return simd_pointer_from(ir, cast_address(ir, value), LLVMTypeOf(value));
    default: return NULL;
    }
}

/* Instructions in place of a constant expression. */
static Value expanded(const Ir *ir, Value value)
{
    if (!LLVMIsAConstantExpr(value))
        return value;
    Value flat = flattened(ir, value), operands[2] = {0};
    if (flat)
        return flat;
    for (int i = 0; i < MIN(LLVMGetNumOperands(value), 2); i++)
        operands[i] = unfolded(ir, expanded(ir, LLVMGetOperand(value, i)));
    return operands[1] ? LLVMBuildBinOp(ir->builder, opcode_of(value), operands[0], operands[1], "")
                       : LLVMBuildCast(ir->builder, opcode_of(value), operands[0], LLVMTypeOf(value), "");
}

static void expand_operands(const Ir *ir, Value instruction)
{
    for (int i = 0; i < LLVMGetNumOperands(instruction); i++) {
        Value operand = LLVMGetOperand(instruction, i);
        if (!LLVMIsAConstantExpr(operand))
            continue;
        bool is_phi = LLVMIsAPHINode(instruction);
        LLVMPositionBuilderBefore(
            ir->builder, is_phi ? LLVMGetBasicBlockTerminator(LLVMGetIncomingBlock(instruction, i)) : instruction);
        LLVMSetOperand(instruction, i, expanded(ir, operand));
    }
}

static Value place_local(const Ir *ir, Scalar *scalar, Value variable, uint32_t *alignment)
{
    uint64_t size = LLVMABISizeOfType(LLVMGetModuleDataLayout(ir->module), LLVMGetAllocatedType(variable)) *
                    LLVMConstIntGetZExtValue(LLVMGetOperand(variable, 0));
    uint64_t offset = align_up(scalar->local_bytes, LLVMGetAlignment(variable));
    *alignment = MAX(*alignment, LLVMGetAlignment(variable));
    scalar->local_bytes = (uint32_t)MIN(offset + size, INT32_MAX);
    return simd_pointer_from(ir, ir_i32(ir, (int64_t)offset), LLVMTypeOf(variable));
}

void simd_flatten_pointers(const Ir *ir, Scalar *scalar)
{
    uint32_t alignment = 16;
    EACH_INSTRUCTION (instruction, scalar->function) {
        LLVMPositionBuilderBefore(ir->builder, instruction);
        Value flat = LLVMIsAAllocaInst(instruction) ? place_local(ir, scalar, instruction, &alignment)
                                                    : flattened(ir, instruction);
        if (flat) {
            LLVMReplaceAllUsesWith(instruction, flat);
            LLVMInstructionEraseFromParent(instruction);
        } else {
            expand_operands(ir, instruction);
        }
    }
    scalar->local_bytes = (uint32_t)align_up(scalar->local_bytes, alignment);
}
