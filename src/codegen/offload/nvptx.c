/* Turns nvptx64 IR into PTX, which then links and runs like any other. */
#include "codegen/offload/intrinsics.h"

#include <ctype.h>
#include <stdlib.h>

/* What IR is compiled for when it runs on AMD or the CPU and names nothing newer. */
enum { PORTABLE_SM = 80, FIRST_SM_WITH_CLUSTERS = 90, OLDEST_PTX_VERSION = 80 };

static bool is_name_character(char character)
{
    return isalnum((unsigned char)character) || character == '_' || character == '$';
}

static bool ptx_can_spell(Value global)
{
    size_t length;
    const char *name = LLVMGetValueName2(global, &length);
    for (size_t i = 0; i < length; i++) {
        if (!is_name_character(name[i]))
            return false;
    }
    return length > 0 && (isalpha((unsigned char)name[0]) || (length > 1 && !isdigit((unsigned char)name[0]))) &&
           !string_equal(name, "WARP_SZ");
}

static bool is_llvms_own(Value global)
{
    return string_starts_with(global_name(global), "llvm.");
}

static void report_unspellable(Codegen *codegen, Value global)
{
    report_error(codegen->reporter, GPULINK_ERROR_INVALID_CODE, NULL,
                 "the IR %s '%s', which PTX cannot spell: a name has only letters, digits, _ and $",
                 LLVMIsDeclaration(global) ? "refers to" : "exports", global_name(global));
}

static void check_exported_names(Codegen *codegen, LLVMModuleRef module)
{
    Globals globals = user_module_globals(codegen, module);
    VECTOR_EACH (global, globals) {
        bool is_public = global_is_exported(*global) && LLVMGetVisibility(*global) != LLVMHiddenVisibility;
        bool is_kernel = function_is_kernel(*global, FAMILY_NVPTX) && !global_is_local(*global);
        if ((is_public || is_kernel) && !ptx_can_spell(*global))
            report_unspellable(codegen, *global);
    }
    codegen_stop_on_error(codegen);
}

/* After optimisation, which makes names of its own. */
static void respell_names(Codegen *codegen, LLVMModuleRef module)
{
    Globals globals = user_module_globals(codegen, module);
    VECTOR_EACH (global, globals) {
        if (ptx_can_spell(*global) || is_llvms_own(*global))
            continue;
        if (LLVMIsDeclaration(*global)) {
            report_unspellable(codegen, *global);
            continue;
        }
        char *name = arena_printf(codegen->arena, "_$%s", global_name(*global));
        for (char *character = name; *character; character++)
            *character = is_name_character(*character) ? *character : '_';
        const char *unique = name;
        for (size_t number = 1; user_module_find(module, unique); number++)
            unique = arena_printf(codegen->arena, "%s$%zu$%zu", name, (size_t)(global - globals.items), number);
        LLVMSetValueName2(*global, unique, strlen(unique));
    }
    codegen_stop_on_error(codegen);
}

/* `states` holds each constant that is being visited, as itself, and each that has been, as the map. */
static void refuse_cycle(Codegen *codegen, Map *states, Value constant, Value owner)
{
    if (LLVMIsAFunction(constant) || LLVMGetNumOperands(constant) == 0)
        return;
    void *state = map_get_pointer(states, constant);
    owner = LLVMIsAGlobalVariable(constant) ? constant : owner;
    if (state == constant)
        codegen_fail(codegen, GPULINK_ERROR_UNSUPPORTED,
                     "the initial value of '%s' leads back to its own address, which LLVM cannot write as PTX",
                     global_name(owner));
    if (state)
        return;
    map_put_pointer(states, codegen->arena, constant, constant);
    for (int i = 0; i < LLVMGetNumOperands(constant); i++)
        refuse_cycle(codegen, states, LLVMGetOperand(constant, (unsigned)i), owner);
    map_put_pointer(states, codegen->arena, constant, states);
}

/* LLVM writes the initial value of a lone half or bfloat as a double, whose low bits ptxas then takes. */
static void give_halves_their_bits(Codegen *codegen, LLVMModuleRef module)
{
    Globals globals = user_module_globals(codegen, module);
    VECTOR_EACH (global, globals) {
        Value initial = LLVMIsAGlobalVariable(*global) ? LLVMGetInitializer(*global) : NULL;
        LLVMTypeKind kind = initial ? LLVMGetTypeKind(LLVMTypeOf(initial)) : LLVMVoidTypeKind;
        if (kind != LLVMHalfTypeKind && kind != LLVMBFloatTypeKind)
            continue;
        LLVMTypeRef type = LLVMInt16TypeInContext(codegen->context);
        Value bits = LLVMAddGlobalInAddressSpace(module, type, "", LLVMGetPointerAddressSpace(LLVMTypeOf(*global)));
        LLVMSetInitializer(bits, LLVMConstBitCast(initial, type));
        LLVMSetLinkage(bits, LLVMGetLinkage(*global));
        LLVMSetAlignment(bits, LLVMGetAlignment(*global));
        LLVMReplaceAllUsesWith(*global, bits);
        const char *name = arena_string(codegen->arena, global_name(*global));
        LLVMDeleteGlobal(*global);
        LLVMSetValueName2(bits, name, strlen(name));
    }
}

static bool asks_for_precision(Value call)
{
    Value question = LLVMGetOperand(call, 0);
    while (LLVMIsAConstantExpr(question))
        question = LLVMGetOperand(question, 0);
    Value text = LLVMIsAGlobalVariable(question) ? LLVMGetInitializer(question) : NULL;
    size_t length;
    const char *prefix = "__CUDA_PREC_";
    const char *characters = text && LLVMIsAConstantDataArray(text) ? LLVMGetRawDataValues(text, &length) : NULL;
    return characters && length > strlen(prefix) && memcmp(characters, prefix, strlen(prefix)) == 0;
}

/* libdevice asks whether square roots are to be exact. LLVM would say no; nvcc, by default, says yes. */
static void choose_precise_arithmetic(LLVMModuleRef module)
{
    Value reflect = LLVMGetNamedFunction(module, "__nvvm_reflect");
    for (LLVMUseRef use = reflect ? LLVMGetFirstUse(reflect) : NULL, next; use; use = next) {
        next = LLVMGetNextUse(use);
        Value call = LLVMGetUser(use);
        if (LLVMIsACallInst(call) && LLVMGetTypeKind(LLVMTypeOf(call)) == LLVMIntegerTypeKind &&
            asks_for_precision(call)) {
            LLVMReplaceAllUsesWith(call, LLVMConstInt(LLVMTypeOf(call), 1, false));
            LLVMInstructionEraseFromParent(call);
        }
    }
}

static unsigned long sm_number(const char *target)
{
    return string_starts_with(target, "sm_") ? strtoul(target + strlen("sm_"), NULL, 10) : 0;
}

/* The oldest that has the processor and that the functions ask for, so that old drivers read the result. */
static unsigned long choose_ptx_version(Codegen *codegen, LLVMModuleRef module, unsigned long sm)
{
    unsigned long version = sm == 110 || sm == 88 ? 90 : sm >= 100 ? 88 : OLDEST_PTX_VERSION;
    FOR_EACH_FUNCTION (function, module) {
        const char *features = function_text_attribute(codegen, function, "target-features");
        for (const char *next = features; (next = strstr(next, "+ptx")); next++)
            version = MAX(version, strtoul(next + strlen("+ptx"), NULL, 10));
    }
    return version;
}

static LLVMTargetMachineRef choose_machine(Codegen *codegen, LLVMModuleRef module)
{
    const char *target = codegen_option(codegen, "target", ""), *own = user_module_target(codegen, module);
    unsigned least = nvvm_uses_clusters(codegen, module) ? FIRST_SM_WITH_CLUSTERS : PORTABLE_SM;
    if (!sm_number(target))
        target = sm_number(own) >= least ? own : arena_printf(codegen->arena, "sm_%u", least);
    MachineSpec spec = user_module_machine_spec(codegen, target);
    spec.features = arena_printf(codegen->arena, "+ptx%lu", choose_ptx_version(codegen, module, sm_number(target)));
    spec.has_short_pointers = user_module_has_short_pointers(module);
    return codegen_machine(codegen, spec);
}

/* The inliner keeps apart functions whose processors differ, although NVPTX compiles all for the machine's. */
static void forget_processors(LLVMModuleRef module)
{
    static const char *const names[] = {"target-cpu", "target-features"};
    FOR_EACH_FUNCTION (function, module) {
        for (size_t i = 0; i < COUNT_OF(names); i++)
            LLVMRemoveStringAttributeAtIndex(function, LLVMAttributeFunctionIndex, names[i],
                                             (unsigned)strlen(names[i]));
    }
}

Bytes nvptx_compile_module(Codegen *codegen, LLVMModuleRef module, const Map *kept)
{
    LLVMTargetMachineRef machine = choose_machine(codegen, module);
    forget_processors(module);
    check_exported_names(codegen, module);
    user_module_internalize(codegen, module, kept);
    choose_precise_arithmetic(module);
    nvvm_protect_intrinsics(module);
    user_module_optimize(codegen, module, machine);
    nvvm_expand_intrinsics(codegen, module);
    user_module_check_intrinsics(codegen, module);
    math_refuse_rest(codegen, module, FAMILY_NVPTX);
    /* Only now, since the optimiser computes what it can of constructors. libomptarget runs LLVM's own kernels. */
    if (!string_equal(codegen_option(codegen, "constructors", ""), "openmp") ||
        !sm_number(codegen_option(codegen, "target", "")))
        constructors_to_kernels(codegen, module);
    give_halves_their_bits(codegen, module);
    Map states = {0};
    FOR_EACH_VARIABLE (variable, module)
        refuse_cycle(codegen, &states, variable, variable);
    respell_names(codegen, module);
    return codegen_emit(codegen, module, machine, EMIT_ASSEMBLY);
}
