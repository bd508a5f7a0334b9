/* Small tools for rewriting calls. */
#include "codegen/amdgpu/amdgpu.h"
#include "codegen/amdgpu/analysis.h"

Values calls_of(Amdgpu *gpu, Value function)
{
    Values calls = {0};
    for (LLVMUseRef use = function ? LLVMGetFirstUse(function) : NULL; use; use = LLVMGetNextUse(use)) {
        Value user = LLVMGetUser(use);
        if (LLVMIsACallInst(user) && LLVMGetCalledValue(user) == function)
            VECTOR_PUSH(gpu->arena, calls, user);
    }
    return calls;
}

Value function_holding(Value instruction)
{
    return LLVMGetBasicBlockParent(LLVMGetInstructionParent(instruction));
}

bool has_address_taken(Amdgpu *gpu, Value function)
{
    size_t uses = 0;
    for (LLVMUseRef use = LLVMGetFirstUse(function); use; use = LLVMGetNextUse(use))
        uses++;
    return uses > calls_of(gpu, function).count;
}

Values defined_functions(Amdgpu *gpu)
{
    Values functions = {0};
    for (Value each = LLVMGetFirstFunction(gpu->ir->module); each; each = LLVMGetNextFunction(each)) {
        if (!LLVMIsDeclaration(each))
            VECTOR_PUSH(gpu->arena, functions, each);
    }
    return functions;
}

Map callers_of_any(Amdgpu *gpu, Values functions)
{
    Map found = {0};
    while (functions.count) {
        Value callee = functions.items[--functions.count];
        if (map_get_pointer(&found, callee))
            continue;
        map_put_pointer(&found, gpu->arena, callee, callee);
        Values calls = calls_of(gpu, callee);
        VECTOR_EACH (call, calls)
            VECTOR_PUSH(gpu->arena, functions, function_holding(*call));
    }
    return found;
}

void inline_into_kernels(Amdgpu *gpu, Values functions)
{
    Map chosen = callers_of_any(gpu, functions);
    unsigned noinline = LLVMGetEnumAttributeKindForName("noinline", strlen("noinline"));
    for (Value each = LLVMGetFirstFunction(gpu->ir->module); each; each = LLVMGetNextFunction(each)) {
        if (!map_get_pointer(&chosen, each) || LLVMIsDeclaration(each) || kernel_of(gpu, each))
            continue;
        LLVMRemoveEnumAttributeAtIndex(each, LLVMAttributeFunctionIndex, noinline);
        ir_add_attribute(each, "alwaysinline");
    }
    codegen_run_passes(gpu->codegen, gpu->ir->module, gpu->machine,
                       "always-inline,globaldce,function(sroa,early-cse,simplifycfg)");
}

LLVMBasicBlockRef split_before(Amdgpu *gpu, Value instruction)
{
    LLVMBasicBlockRef head = LLVMGetInstructionParent(instruction), tail = llvm_split_block(instruction);
    LLVMInstructionEraseFromParent(LLVMGetLastInstruction(head));
    LLVMPositionBuilderAtEnd(gpu->ir->builder, head);
    return tail;
}

const LoweredKernel *kernel_of(const Amdgpu *gpu, Value function)
{
    for (size_t i = 0; i < gpu->lowered.description.kernels.count; i++) {
        if (gpu->lowered.kernels[i].function == function)
            return &gpu->lowered.kernels[i];
    }
    return NULL;
}

const char *ptx_name_of(Value function)
{
    size_t length;
    const char *name = LLVMGetValueName2(function, &length);
    return string_starts_with(name, LOWERED_FUNCTION_PREFIX) ? name + strlen(LOWERED_FUNCTION_PREFIX) : name;
}

Place place_of(const Amdgpu *gpu, Value function)
{
    const Symbol *symbol = map_get_string(&gpu->slice->symbols_by_name, ptx_name_of(function));
    return symbol ? symbol->place : NULL;
}

Values instructions_of(Amdgpu *gpu, Value function)
{
    Values instructions = {0};
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block; block = LLVMGetNextBasicBlock(block)) {
        for (Value each = LLVMGetFirstInstruction(block); each; each = LLVMGetNextInstruction(each))
            VECTOR_PUSH(gpu->arena, instructions, each);
    }
    return instructions;
}
