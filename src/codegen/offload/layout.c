/* A link has one data layout, which replaces each module's own. That is harmless unless it changes what the module
 * keeps in memory, since a compiler may have turned those sizes and offsets into numbers already. */
#include "codegen/offload/user_module.h"

#include <llvm-c/Target.h>

enum { SHARED_ADDRESS_SPACE = 3 };

typedef struct Comparison {
    Codegen *codegen;
    const char *file;
    LLVMTargetDataRef own, other;
    Map checked; /* types */
} Comparison;

bool user_module_has_short_pointers(LLVMModuleRef module)
{
    return LLVMPointerSizeForAS(LLVMGetModuleDataLayout(module), SHARED_ADDRESS_SPACE) == 4;
}

static void check_type(Comparison *comparison, LLVMTypeRef type, Value user)
{
    Codegen *codegen = comparison->codegen;
    if (!type || !LLVMTypeIsSized(type) || map_get_pointer(&comparison->checked, type))
        return;
    map_put_pointer(&comparison->checked, codegen->arena, type, type);
    bool is_same = LLVMABISizeOfType(comparison->own, type) == LLVMABISizeOfType(comparison->other, type);
    for (unsigned i = 0; LLVMGetTypeKind(type) == LLVMStructTypeKind && i < LLVMCountStructElementTypes(type); i++) {
        check_type(comparison, LLVMStructGetTypeAtIndex(type, i), user);
        is_same &= LLVMOffsetOfElement(comparison->own, type, i) == LLVMOffsetOfElement(comparison->other, type, i);
    }
    if (LLVMGetTypeKind(type) == LLVMArrayTypeKind)
        check_type(comparison, LLVMGetElementType(type), user);
    if (!is_same)
        codegen_fail_in(
            codegen, GPULINK_ERROR_UNSUPPORTED, comparison->file,
            "'%s' keeps %s in memory, which the module's data layout lays out otherwise than the link's: %s",
            global_name(user), codegen_keep_message(codegen, LLVMPrintTypeToString(type)),
            codegen_keep_message(codegen, LLVMCopyStringRepOfTargetData(comparison->other)));
}

/* NULL for an instruction that does not depend on any. */
static LLVMTypeRef type_in_memory(Value instruction)
{
    switch (LLVMGetInstructionOpcode(instruction)) {
    case LLVMAlloca: return LLVMGetAllocatedType(instruction);
    case LLVMGetElementPtr: return LLVMGetGEPSourceElementType(instruction);
    case LLVMLoad: return LLVMTypeOf(instruction);
    case LLVMStore: return LLVMTypeOf(LLVMGetOperand(instruction, 0));
    case LLVMAtomicRMW:
    case LLVMAtomicCmpXchg: return LLVMTypeOf(LLVMGetOperand(instruction, 1));
    default: return NULL;
    }
}

static void check_function(Comparison *comparison, Value function)
{
    for (unsigned i = 0; i < LLVMCountParams(function); i++) {
        ParameterShape shape = parameter_shape(function, i);
        if (shape.is_indirect || function_is_kernel(function, FAMILY_UNSTATED))
            check_type(comparison, shape.type, function);
    }
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block; block = LLVMGetNextBasicBlock(block)) {
        for (Value at = LLVMGetFirstInstruction(block); at; at = LLVMGetNextInstruction(at))
            check_type(comparison, type_in_memory(at), function);
    }
}

void user_module_check_layout(Codegen *codegen, LLVMModuleRef module, const char *name, LLVMTargetDataRef layout)
{
    if (!*LLVMGetDataLayoutStr(module))
        return;
    Comparison comparison = {codegen, name, LLVMGetModuleDataLayout(module), layout};
    FOR_EACH_VARIABLE (variable, module)
        check_type(&comparison, LLVMGlobalGetValueType(variable), variable);
    FOR_EACH_FUNCTION (function, module)
        check_function(&comparison, function);
}
