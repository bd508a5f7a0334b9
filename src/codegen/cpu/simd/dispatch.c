/* Turns each call through a pointer into a choice among the functions that it can reach, which can then be inlined.
 * Lanes with different targets simply diverge. */
#include "codegen/cpu/simd/plan.h"

static bool has_address_taken(Value function)
{
    for (LLVMUseRef use = LLVMGetFirstUse(function); use; use = LLVMGetNextUse(use))
        if (!LLVMIsACallInst(LLVMGetUser(use)))
            return true;
    return false;
}

static void call_if_chosen(const Ir *ir, Value target, Value address, Value *arguments)
{
    LLVMBasicBlockRef otherwise = ir_if(ir, ir_compare(ir, LLVMIntEQ, address, target));
    Value result = ir_call_function(ir, target, arguments, LLVMCountParams(target));
    LLVMBuildRet(ir->builder, LLVMTypeOf(result) == ir->none ? NULL : result);
    LLVMPositionBuilderAtEnd(ir->builder, otherwise);
}

/* It takes the arguments of `type`, and then the address. It traps if that is no function of the type. */
static Value build_dispatcher(Arena *arena, const Ir *ir, LLVMTypeRef type)
{
    unsigned count = LLVMCountParamTypes(type);
    LLVMTypeRef *types = ARENA_ARRAY(arena, LLVMTypeRef, count + 1);
    LLVMGetParamTypes(type, types);
    types[count] = ir_pointer_type(ir, ADDRESS_GENERIC);
    Value dispatcher = LLVMAddFunction(ir->module, "gpulink.dispatch",
                                       LLVMFunctionType(LLVMGetReturnType(type), types, count + 1, false));
    LLVMSetLinkage(dispatcher, LLVMInternalLinkage);
    Value *arguments = ARENA_ARRAY(arena, Value, count + 1);
    LLVMGetParams(dispatcher, arguments);
    LLVMPositionBuilderAtEnd(ir->builder, LLVMAppendBasicBlockInContext(ir->context, dispatcher, ""));
    for (Value target = LLVMGetFirstFunction(ir->module); target; target = LLVMGetNextFunction(target))
        if (LLVMGlobalGetValueType(target) == type && has_address_taken(target))
            call_if_chosen(ir, target, arguments[count], arguments);
    LLVMSetVolatile(ir_load(ir, ir->i8, arguments[count], 1), true); /* so that a wild address faults as one */
    placeholder_call(ir, PLACEHOLDER_TRAP, VALUES(ir_i32(ir, 0)));
    LLVMBuildUnreachable(ir->builder);
    return dispatcher;
}

static void redirect(Arena *arena, const Ir *ir, Value call, Value dispatcher)
{
    unsigned count = LLVMGetNumArgOperands(call);
    Value *arguments = ARENA_ARRAY(arena, Value, count + 1);
    for (unsigned i = 0; i < count; i++)
        arguments[i] = LLVMGetOperand(call, i);
    arguments[count] = LLVMGetCalledValue(call);
    LLVMPositionBuilderBefore(ir->builder, call);
    LLVMReplaceAllUsesWith(call, ir_call_function(ir, dispatcher, arguments, count + 1));
    LLVMInstructionEraseFromParent(call);
}

void simd_dispatch_indirect_calls(Arena *arena, const Ir *ir)
{
    Map dispatchers = {0};
    VECTOR(Value) calls = {0};
    for (Value function = LLVMGetFirstFunction(ir->module); function; function = LLVMGetNextFunction(function))
        EACH_INSTRUCTION (at, function)
            if (LLVMIsACallInst(at) && !LLVMIsAFunction(LLVMGetCalledValue(at)))
                VECTOR_PUSH(arena, calls, at);
    VECTOR_EACH (call, calls) {
        LLVMTypeRef type = LLVMGetCalledFunctionType(*call);
        if (!map_get_pointer(&dispatchers, type))
            map_put_pointer(&dispatchers, arena, type, build_dispatcher(arena, ir, type));
        redirect(arena, ir, *call, map_get_pointer(&dispatchers, type));
    }
}
