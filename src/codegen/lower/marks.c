#include "codegen/lower/marks.h"

void marks_request(const Ir *ir)
{
    LLVMAddFunction(ir->module, MARK_FUNCTION,
                    LLVMFunctionType(ir->i64, (LLVMTypeRef[]){ir->i32, ir->i64, ir->i64}, 3, false));
}

bool marks_are_requested(const Ir *ir)
{
    return LLVMGetNamedFunction(ir->module, MARK_FUNCTION);
}

static Value as_operand(const Ir *ir, Value value)
{
    if (!value)
        return ir_i64(ir, 0);
    if (LLVMGetTypeKind(LLVMTypeOf(value)) != LLVMPointerTypeKind)
        return ir_resize(ir, value, ir->i64, false);
    if (LLVMGetPointerAddressSpace(LLVMTypeOf(value)) != ADDRESS_SHARED)
        value = LLVMBuildAddrSpaceCast(ir->builder, LLVMBuildFreeze(ir->builder, value, ""),
                                       ir_pointer_type(ir, ADDRESS_SHARED), "");
    return ir_resize(ir, ir_from_pointer(ir, value, ir->i32), ir->i64, false);
}

Value mark(const Ir *ir, Mark kind, Value first, Value second)
{
    Value function = LLVMGetNamedFunction(ir->module, MARK_FUNCTION);
    if (!function)
        return NULL;
    Value operands[] = {ir_i32(ir, kind), as_operand(ir, first), NULL};
    operands[2] = as_operand(ir, second);
    return ir_call_function(ir, function, operands, COUNT_OF(operands));
}
