/* Rebuilds kernels with the argument list that libomptarget calls: a pointer of the runtime's own, then one 64-bit word
 * for each argument. A word holds a pointer, a scalar in its low bits, or the address of anything larger. */
#include "codegen/offload/user_module.h"

#include <llvm-c/DebugInfo.h>
#include <llvm-c/Target.h>

#define MAPPED_ATTRIBUTE "gpulink-mapped"

static bool fits_a_word(ParameterShape shape)
{
    LLVMTypeKind kind = LLVMGetTypeKind(shape.type);
    bool is_scalar = kind == LLVMIntegerTypeKind || kind == LLVMHalfTypeKind || kind == LLVMBFloatTypeKind ||
                     kind == LLVMFloatTypeKind || kind == LLVMDoubleTypeKind;
    return !shape.is_indirect && is_scalar && ir_type_bits(shape.type) <= 64;
}

static bool is_plain_pointer(ParameterShape shape)
{
    return !shape.is_indirect && LLVMGetTypeKind(shape.type) == LLVMPointerTypeKind;
}

static LLVMTypeRef word_type(const Ir *ir, Value kernel, unsigned index)
{
    ParameterShape shape = parameter_shape(kernel, index);
    return fits_a_word(shape) ? ir->i64 : is_plain_pointer(shape) ? shape.type : ir_pointer_type(ir, 0);
}

static Value rebuild_argument(const Ir *ir, Value kernel, unsigned index, Value word)
{
    ParameterShape shape = parameter_shape(kernel, index);
    if (is_plain_pointer(shape))
        return word;
    if (fits_a_word(shape))
        return ir_bitcast(ir, ir_resize(ir, word, ir_integer_type(ir, ir_type_bits(shape.type)), false), shape.type);
    if (!shape.is_indirect)
        return ir_load(ir, shape.type, word, 1);
    LLVMTypeRef pointer = LLVMTypeOf(LLVMGetParam(kernel, index));
    bool is_read_only = LLVMGetFunctionCallConv(kernel) == LLVMAMDGPUKERNELCallConv; /* byref */
    if (is_read_only)
        return LLVMBuildPointerCast(ir->builder, word, pointer, "");
    Value copy = LLVMBuildAlloca(ir->builder, shape.type, "");
    LLVMSetAlignment(copy, shape.alignment);
    uint64_t size = LLVMABISizeOfType(LLVMGetModuleDataLayout(ir->module), shape.type);
    LLVMBuildMemCpy(ir->builder, copy, shape.alignment, word, 1, ir_i64(ir, (int64_t)size));
    return LLVMBuildPointerCast(ir->builder, copy, pointer, "");
}

static void copy_attributes(Codegen *codegen, Value from, LLVMAttributeIndex from_index, Value to,
                            LLVMAttributeIndex to_index)
{
    unsigned count = LLVMGetAttributeCountAtIndex(from, from_index);
    LLVMAttributeRef *attributes = ARENA_ARRAY(codegen->arena, LLVMAttributeRef, count);
    LLVMGetAttributesAtIndex(from, from_index, attributes);
    for (unsigned i = 0; i < count; i++)
        LLVMAddAttributeAtIndex(to, to_index, attributes[i]);
}

/* OpenCL's lists have an item for each of the old parameters. */
static void move_metadata(Codegen *codegen, Value from, Value to)
{
    static const char *const kept[] = {"dbg", "reqd_work_group_size", "work_group_size_hint"};
    size_t count;
    LLVMValueMetadataEntry *entries = LLVMGlobalCopyAllMetadata(from, &count);
    for (unsigned i = 0; i < count; i++) {
        unsigned kind = LLVMValueMetadataEntriesGetKind(entries, i);
        for (size_t k = 0; k < COUNT_OF(kept); k++) {
            if (kind == LLVMGetMDKindIDInContext(codegen->context, kept[k], (unsigned)strlen(kept[k])))
                LLVMGlobalSetMetadata(to, kind, LLVMValueMetadataEntriesGetMetadata(entries, i));
        }
    }
    LLVMDisposeValueMetadataEntries(entries);
}

static Value declare_mapped(Codegen *codegen, const Ir *ir, Value kernel)
{
    unsigned count = LLVMCountParams(kernel);
    LLVMTypeRef *types = ARENA_ARRAY(codegen->arena, LLVMTypeRef, count + 1);
    types[0] = ir_pointer_type(ir, 0);
    for (unsigned i = 0; i < count; i++)
        types[i + 1] = word_type(ir, kernel, i);
    const char *name = arena_string(codegen->arena, global_name(kernel));
    LLVMSetValueName2(kernel, "", 0);
    Value mapped = LLVMAddFunction(ir->module, name, LLVMFunctionType(ir->none, types, count + 1, false));
    LLVMSetValueName2(LLVMGetParam(mapped, 0), "dyn_ptr", strlen("dyn_ptr"));
    LLVMSetFunctionCallConv(mapped, LLVMGetFunctionCallConv(kernel));
    LLVMSetLinkage(mapped, LLVMGetLinkage(kernel) == LLVMExternalLinkage ? LLVMExternalLinkage : LLVMWeakODRLinkage);
    LLVMSetVisibility(mapped, LLVMProtectedVisibility);
    if (LLVMHasPersonalityFn(kernel))
        LLVMSetPersonalityFn(mapped, LLVMGetPersonalityFn(kernel));
    copy_attributes(codegen, kernel, LLVMAttributeFunctionIndex, mapped, LLVMAttributeFunctionIndex);
    /* It now reads memory that the old one was handed. */
    LLVMRemoveEnumAttributeAtIndex(mapped, LLVMAttributeFunctionIndex,
                                   LLVMGetEnumAttributeKindForName("memory", strlen("memory")));
    ir_add_text_attribute(mapped, MAPPED_ATTRIBUTE, "1");
    for (unsigned i = 0; i < count; i++) {
        if (is_plain_pointer(parameter_shape(kernel, i)))
            copy_attributes(codegen, kernel, i + 1, mapped, i + 2);
    }
    move_metadata(codegen, kernel, mapped);
    return mapped;
}

static bool is_called(Value function)
{
    for (LLVMUseRef use = LLVMGetFirstUse(function); use; use = LLVMGetNextUse(use)) {
        if (LLVMIsAInstruction(LLVMGetUser(use)))
            return true;
    }
    return false;
}

static void map_kernel(Codegen *codegen, const Ir *ir, Value kernel)
{
    const char *file = codegen->job->inputs->name;
    if (*function_text_attribute(codegen, kernel, MAPPED_ATTRIBUTE))
        codegen_fail_in(codegen, GPULINK_ERROR_USAGE, file, "'%s' has been mapped already", global_name(kernel));
    if (is_called(kernel))
        codegen_fail_in(codegen, GPULINK_ERROR_UNSUPPORTED, file,
                        "'%s' is used by other code, so its arguments cannot change; name the kernels to map",
                        global_name(kernel));
    Value mapped = declare_mapped(codegen, ir, kernel);
    for (LLVMBasicBlockRef block; (block = LLVMGetFirstBasicBlock(kernel));) {
        LLVMRemoveBasicBlockFromParent(block);
        LLVMAppendExistingBasicBlock(mapped, block);
    }
    LLVMPositionBuilderBeforeInstrAndDbgRecords(ir->builder, LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(mapped)));
    LLVMSetCurrentDebugLocation2(ir->builder, NULL);
    for (unsigned i = 0; i < LLVMCountParams(kernel); i++)
        LLVMReplaceAllUsesWith(LLVMGetParam(kernel, i), rebuild_argument(ir, kernel, i, LLVMGetParam(mapped, i + 1)));
    LLVMReplaceAllUsesWith(kernel, mapped);
    LLVMDeleteFunction(kernel);
}

static Globals choose_kernels(Codegen *codegen, LLVMModuleRef module)
{
    Family family = user_module_family(module);
    family = family == FAMILY_UNSTATED ? FAMILY_HOST : family;
    const char *file = codegen->job->inputs->name;
    OptionList names = codegen_option_list(codegen, "kernels");
    Map chosen = {0};
    VECTOR_EACH (name, names) {
        Value function = LLVMGetNamedFunction(module, *name);
        if (!function || !function_is_kernel(function, family))
            codegen_fail_in(codegen, GPULINK_ERROR_NOT_FOUND, file, "there is no kernel called '%s'", *name);
        map_put_pointer(&chosen, codegen->arena, function, function);
    }
    Globals kernels = {0};
    FOR_EACH_FUNCTION (function, module) {
        if (names.count ? map_get_pointer(&chosen, function) != NULL : function_is_kernel(function, family))
            VECTOR_PUSH(codegen->arena, kernels, function);
    }
    if (!kernels.count)
        codegen_fail_in(codegen, GPULINK_ERROR_NOT_FOUND, file, "the module has no kernel");
    return kernels;
}

Bytes job_map_kernels(Codegen *codegen)
{
    LLVMModuleRef module = user_module_read(codegen, *codegen_inputs(codegen, 1));
    Globals kernels = choose_kernels(codegen, module);
    Ir ir = ir_open(module, codegen_builder(codegen));
    VECTOR_EACH (kernel, kernels)
        map_kernel(codegen, &ir, *kernel);
    codegen_verify(codegen, module);
    return codegen_emit(codegen, module, NULL, codegen_emit_option(codegen));
}
