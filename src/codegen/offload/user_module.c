/* Looks into modules of LLVM IR that another compiler wrote. */
#include "codegen/offload/user_module.h"

#include "codegen/llvm/extras.h"
#include "codegen/offload/newer_text.h"
#include "container/container.h"
#include "target/cpu_level.h"

#include <llvm-c/Target.h>

enum { GLOBAL_ADDRESS_SPACE = 1, CONSTANT_ADDRESS_SPACE = 4 };

Family user_module_family(LLVMModuleRef module)
{
    const char *triple = LLVMGetTarget(module);
    if (*triple)
        return string_starts_with(triple, "nvptx64")  ? FAMILY_NVPTX
               : string_starts_with(triple, "amdgcn") ? FAMILY_AMDGCN
               : cpu_is_host_triple(triple)           ? FAMILY_HOST
                                                      : FAMILY_OTHER;
    FOR_EACH_FUNCTION (function, module) {
        if (LLVMGetFunctionCallConv(function) == LLVMPTXKernelCallConv)
            return FAMILY_NVPTX;
        if (LLVMGetFunctionCallConv(function) == LLVMAMDGPUKERNELCallConv)
            return FAMILY_AMDGCN;
    }
    return FAMILY_UNSTATED;
}

Family family_of_target(const char *target)
{
    return string_starts_with(target, "sm_")   ? FAMILY_NVPTX
           : string_starts_with(target, "gfx") ? FAMILY_AMDGCN
                                               : FAMILY_HOST;
}

const char *user_module_host_processor(LLVMModuleRef module)
{
    const char *triple = LLVMGetTarget(module);
    if (!strstr(triple, "-linux"))
        return NULL;
    return string_starts_with(triple, "x86_64-") ? "x86-64" : string_starts_with(triple, "aarch64-") ? "generic" : NULL;
}

typedef struct Parsing {
    Codegen *codegen;
    const char *name;
    Respelled respelled;
    LLVMModuleRef module;
} Parsing;

static gpulink_status parse_text(void *context)
{
    Parsing *parsing = context;
    Codegen *codegen = parsing->codegen;
    const char *processor = parsing->respelled.processor;
    parsing->module = codegen_parse_module(codegen, (JobInput){parsing->name, parsing->respelled.text}, false);
    FOR_EACH_FUNCTION (function, parsing->module) {
        if (processor && !LLVMIsDeclaration(function) && !*function_text_attribute(codegen, function, "target-cpu"))
            ir_add_text_attribute(function, "target-cpu", processor);
    }
    /* An intrinsic that a later release has changed is found only now. */
    if (parsing->respelled.newer_major)
        user_module_verify(codegen, parsing->module, parsing->name);
    return GPULINK_OK;
}

LLVMModuleRef user_module_parse(Codegen *codegen, JobInput input, bool lazily)
{
    if (container_identify(input.bytes) != CONTENT_LLVM_TEXT)
        return codegen_parse_module(codegen, input, lazily);
    Respelled respelled = respell_newer_text(codegen, input.bytes);
    Parsing parsing = {codegen, input.name, respelled};
    gpulink_status status = arena_guard(codegen->arena, codegen->log, parse_text, &parsing);
    if (status == GPULINK_OK)
        return parsing.module;
    if (respelled.newer_major)
        codegen_fail_in(codegen, GPULINK_ERROR_UNSUPPORTED, input.name,
                        "this IR looks newer than gpulink's LLVM %s: it is from LLVM %u or later",
                        codegen_llvm_version(codegen), respelled.newer_major);
    log_add(codegen->log, GPULINK_NOTE, (Position){.file = input.name},
            "gpulink reads the IR of LLVM %s; that of a newer LLVM may fail like this", codegen_llvm_version(codegen));
    arena_fail(codegen->arena, status);
}

void user_module_verify(Codegen *codegen, LLVMModuleRef module, const char *name)
{
    llvm_strip_unusable_debug_info(module);
    const char *fault = codegen_find_fault(codegen, module);
    if (fault)
        codegen_fail_in(codegen, GPULINK_ERROR_INVALID_CODE, name, "invalid LLVM IR: %.2000s", fault);
}

LLVMModuleRef user_module_read(Codegen *codegen, JobInput input)
{
    LLVMModuleRef module = user_module_parse(codegen, input, false);
    user_module_verify(codegen, module, input.name);
    return module;
}

const char *user_module_target(Codegen *codegen, LLVMModuleRef module)
{
    Family family = user_module_family(module);
    if (family == FAMILY_HOST || user_module_host_processor(module))
        return "cpu";
    FOR_EACH_FUNCTION (function, module) {
        const char *processor = function_text_attribute(codegen, function, "target-cpu");
        if (!LLVMIsDeclaration(function) && family_of_target(processor) == family)
            return processor;
    }
    return "";
}

Globals user_module_globals(Codegen *codegen, LLVMModuleRef module)
{
    Globals globals = {0};
    FOR_EACH_FUNCTION (function, module)
        VECTOR_PUSH(codegen->arena, globals, function);
    FOR_EACH_VARIABLE (variable, module)
        VECTOR_PUSH(codegen->arena, globals, variable);
    for (Value alias = LLVMGetFirstGlobalAlias(module); alias; alias = LLVMGetNextGlobalAlias(alias))
        VECTOR_PUSH(codegen->arena, globals, alias);
    return globals;
}

Value user_module_find(LLVMModuleRef module, const char *name)
{
    Value found = LLVMGetNamedFunction(module, name);
    found = found ? found : LLVMGetNamedGlobal(module, name);
    return found ? found : LLVMGetNamedGlobalAlias(module, name, strlen(name));
}

const char *global_name(Value global)
{
    size_t length;
    const char *name = LLVMGetValueName2(global, &length);
    return length ? name : "";
}

bool global_is_local(Value global)
{
    return LLVMGetLinkage(global) == LLVMInternalLinkage || LLVMGetLinkage(global) == LLVMPrivateLinkage;
}

bool global_is_exported(Value global)
{
    LLVMLinkage linkage = LLVMGetLinkage(global);
    return !LLVMIsDeclaration(global) && (linkage == LLVMExternalLinkage || linkage == LLVMWeakAnyLinkage ||
                                          linkage == LLVMWeakODRLinkage || linkage == LLVMCommonLinkage);
}

const char *function_text_attribute(Codegen *codegen, Value function, const char *name)
{
    LLVMAttributeRef attribute =
        LLVMGetStringAttributeAtIndex(function, LLVMAttributeFunctionIndex, name, (unsigned)strlen(name));
    unsigned length = 0;
    const char *value = attribute ? LLVMGetStringAttributeValue(attribute, &length) : "";
    return length ? arena_copy(codegen->arena, value, length) : "";
}

Calls function_calls(Codegen *codegen, Value function)
{
    Calls calls = {0};
    for (LLVMUseRef use = LLVMGetFirstUse(function); use; use = LLVMGetNextUse(use)) {
        Value user = LLVMGetUser(use);
        if (LLVMIsACallInst(user) && LLVMGetCalledValue(user) == function)
            VECTOR_PUSH(codegen->arena, calls, user);
    }
    return calls;
}

const char *caller_name(Value call)
{
    return global_name(LLVMGetBasicBlockParent(LLVMGetInstructionParent(call)));
}

bool function_is_kernel(Value function, Family family)
{
    if (!LLVMIsAFunction(function) || LLVMIsDeclaration(function))
        return false;
    unsigned convention = LLVMGetFunctionCallConv(function);
    if (family != FAMILY_HOST)
        return convention == LLVMPTXKernelCallConv || convention == LLVMAMDGPUKERNELCallConv;
    LLVMTypeRef type = LLVMGlobalGetValueType(function);
    return global_is_exported(function) && LLVMGetVisibility(function) != LLVMHiddenVisibility &&
           LLVMGetTypeKind(LLVMGetReturnType(type)) == LLVMVoidTypeKind && !LLVMIsFunctionVarArg(type);
}

static LLVMAttributeRef parameter_attribute(Value function, unsigned index, const char *name)
{
    return LLVMGetEnumAttributeAtIndex(function, index + 1, LLVMGetEnumAttributeKindForName(name, strlen(name)));
}

static LLVMTargetDataRef layout_of(Value global)
{
    return LLVMGetModuleDataLayout(LLVMGetGlobalParent(global));
}

ParameterShape parameter_shape(Value function, unsigned index)
{
    LLVMAttributeRef pointee = parameter_attribute(function, index, "byval");
    pointee = pointee ? pointee : parameter_attribute(function, index, "byref");
    LLVMAttributeRef alignment = pointee ? parameter_attribute(function, index, "align") : NULL;
    LLVMTypeRef type = pointee ? LLVMGetTypeAttributeValue(pointee) : LLVMTypeOf(LLVMGetParam(function, index));
    unsigned natural = LLVMTypeIsSized(type) ? LLVMABIAlignmentOfType(layout_of(function), type) : 1;
    return (ParameterShape){type, alignment ? (unsigned)LLVMGetEnumAttributeValue(alignment) : natural,
                            pointee != NULL};
}

gpulink_kernel_info describe_kernel(Codegen *codegen, Value function)
{
    unsigned count = LLVMCountParams(function);
    gpulink_parameter *parameters = ARENA_ARRAY(codegen->arena, gpulink_parameter, count);
    uint64_t end = 0;
    for (unsigned i = 0; i < count; i++) {
        ParameterShape shape = parameter_shape(function, i);
        uint64_t offset = align_up(end, shape.alignment);
        end = offset + (LLVMTypeIsSized(shape.type) ? LLVMABISizeOfType(layout_of(function), shape.type) : 0);
        if (end > UINT32_MAX || end < offset)
            codegen_fail(codegen, GPULINK_ERROR_LIMIT, "the parameters of '%s' are too large", global_name(function));
        parameters[i] = (gpulink_parameter){(uint32_t)offset, (uint32_t)(end - offset)};
    }
    return (gpulink_kernel_info){arena_string(codegen->arena, global_name(function)), parameters, count, (uint32_t)end};
}

static bool host_can_address(Value variable)
{
    unsigned space = LLVMGetPointerAddressSpace(LLVMTypeOf(variable));
    return global_is_exported(variable) && LLVMGetVisibility(variable) != LLVMHiddenVisibility &&
           !LLVMIsThreadLocal(variable) && (space <= GLOBAL_ADDRESS_SPACE || space == CONSTANT_ADDRESS_SPACE);
}

Description user_module_describe(Codegen *codegen, LLVMModuleRef module)
{
    Family family = user_module_family(module);
    Description description = {user_module_target(codegen, module)};
    FOR_EACH_FUNCTION (function, module) {
        if (function_is_kernel(function, family))
            VECTOR_PUSH(codegen->arena, description.kernels, describe_kernel(codegen, function));
    }
    FOR_EACH_VARIABLE (variable, module) {
        if (host_can_address(variable))
            VECTOR_PUSH(codegen->arena, description.variables,
                        (VariableInfo){arena_string(codegen->arena, global_name(variable)),
                                       LLVMABISizeOfType(layout_of(variable), LLVMGlobalGetValueType(variable))});
    }
    return description;
}

void user_module_internalize(Codegen *codegen, LLVMModuleRef module, const Map *kept)
{
    Globals globals = user_module_globals(codegen, module);
    bool has_users = kept->entries != NULL;
    VECTOR_EACH (global, globals)
        has_users |= function_is_kernel(*global, FAMILY_UNSTATED);
    VECTOR_EACH (global, globals) {
        LLVMLinkage linkage = LLVMGetLinkage(*global);
        if (LLVMIsDeclaration(*global) || global_is_local(*global) || linkage == LLVMAppendingLinkage ||
            linkage == LLVMAvailableExternallyLinkage)
            continue;
        /* A module that nothing uses is a library that is compiled for its own sake. */
        bool stays = function_is_kernel(*global, FAMILY_UNSTATED) || map_get_string(kept, global_name(*global)) ||
                     (global_is_exported(*global) && (!has_users || LLVMIsAGlobalVariable(*global)));
        if (!stays) {
            LLVMSetVisibility(*global, LLVMDefaultVisibility);
            LLVMSetLinkage(*global, LLVMInternalLinkage);
        } else if (!global_is_exported(*global)) {
            LLVMSetLinkage(*global, linkage == LLVMLinkOnceODRLinkage ? LLVMWeakODRLinkage : LLVMWeakAnyLinkage);
        }
    }
}

MachineSpec user_module_machine_spec(Codegen *codegen, const char *target)
{
    MachineSpec spec = codegen_machine_spec(codegen, target);
    char level = *codegen_option(codegen, "optimize", "3");
    spec.level = level == '0' ? LLVMCodeGenLevelNone : level == '1' ? LLVMCodeGenLevelLess : spec.level;
    return spec;
}

/* At every level, what nothing reaches is dropped, and may be undefined. */
void user_module_optimize(Codegen *codegen, LLVMModuleRef module, LLVMTargetMachineRef machine)
{
    codegen_run_passes(codegen, module, machine,
                       arena_printf(codegen->arena, "globaldce,default<O%s>,strip-dead-prototypes",
                                    codegen_option(codegen, "optimize", "3")));
}

void user_module_check_intrinsics(Codegen *codegen, LLVMModuleRef module)
{
    FOR_EACH_FUNCTION (function, module) {
        if (!string_starts_with(global_name(function), "llvm.") || LLVMGetIntrinsicID(function))
            continue;
        Calls calls = function_calls(codegen, function);
        if (calls.count)
            report_error(codegen->reporter, GPULINK_ERROR_UNSUPPORTED, NULL,
                         "'%s' calls %s, which is no intrinsic of LLVM %s or of NVVM IR; it may be from a newer LLVM",
                         caller_name(calls.items[0]), global_name(function), codegen_llvm_version(codegen));
    }
    codegen_stop_on_error(codegen);
}

static Bytes embedded_bundles(Codegen *codegen, LLVMModuleRef module)
{
    Buffer *bundles = codegen_buffer(codegen);
    FOR_EACH_VARIABLE (variable, module) {
        const char *section = LLVMGetSection(variable);
        Value contents = LLVMGetInitializer(variable);
        if (!section || !string_equal(section, OFFLOADING_SECTION) || !contents || !LLVMIsAConstantDataArray(contents))
            continue;
        size_t size;
        const char *data = LLVMGetRawDataValues(contents, &size);
        buffer_append(bundles, data, size);
    }
    return codegen_buffer_bytes(codegen, bundles);
}

Bytes job_read_ir(Codegen *codegen)
{
    LLVMModuleRef module = user_module_read(codegen, *codegen_inputs(codegen, 1));
    Description description = user_module_describe(codegen, module);
    Buffer *record = codegen_buffer(codegen), *answer = codegen_buffer(codegen);
    description_write(&description, record);
    buffer_append_field(answer, bytes_of_string(LLVMGetTarget(module)));
    buffer_append_field(answer, codegen_buffer_bytes(codegen, record));
    buffer_append_field(answer, embedded_bundles(codegen, module));
    bool converts = codegen_emit_option(codegen) == EMIT_LLVM_BITCODE;
    buffer_append_field(answer, converts ? codegen_emit(codegen, module, NULL, EMIT_LLVM_BITCODE) : (Bytes){0});
    return codegen_buffer_bytes(codegen, answer);
}
