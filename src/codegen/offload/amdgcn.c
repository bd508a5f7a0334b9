/* Compiles amdgcn IR, which another compiler wrote, into one complete object. */
#include "codegen/offload/intrinsics.h"

#include <stdlib.h>

enum { DEFAULT_CODE_OBJECT_VERSION = 500, FIRST_ISA_WITH_NARROW_WAVES = 10000, FIRST_ISA_WITHOUT_WIDE_WAVES = 12500 };

/* 11000 for gfx1100, 9010 for gfx90a; a generic processor counts as the oldest of its family. */
static unsigned long isa_version(const char *processor)
{
    char *end;
    unsigned long major = strtoul(processor + strlen("gfx"), &end, 10);
    if (*end == '-')
        return major * 1000 + strtoul(end + 1, NULL, 10) * 100;
    unsigned long digits = strtoul(processor + strlen("gfx"), NULL, 16);
    return ((digits >> 12) * 10 + (digits >> 8 & 0xf)) * 1000 + (digits >> 4 & 0xf) * 100 + (digits & 0xf);
}

/* Without the flag LLVM writes version 6, which runtimes before ROCm 6.4 refuse. */
static unsigned long settle_code_object_version(Codegen *codegen, LLVMModuleRef module, const char *processor)
{
    const char *key = "amdhsa_code_object_version";
    LLVMMetadataRef flag = LLVMGetModuleFlag(module, key, strlen(key));
    if (flag) {
        Value node = LLVMMetadataAsValue(codegen->context, flag), number = NULL;
        if (LLVMIsAValueAsMetadata(node))
            LLVMGetMDNodeOperands(node, &number);
        if (!number || !LLVMIsAConstantInt(number))
            codegen_fail(codegen, GPULINK_ERROR_INVALID_CODE, "the module flag %s is not a number", key);
        return LLVMConstIntGetZExtValue(number);
    }
    unsigned long version = strstr(processor, "generic") ? 600 : DEFAULT_CODE_OBJECT_VERSION;
    LLVMAddModuleFlag(module, LLVMModuleFlagBehaviorError, key, strlen(key),
                      LLVMValueAsMetadata(LLVMConstInt(LLVMInt32TypeInContext(codegen->context), version, false)));
    return version;
}

/* A function's own features override the machine's, so each function is given the size. */
static void set_wave_size(Codegen *codegen, LLVMModuleRef module, const char *processor, const char *size)
{
    bool is_wide = string_equal(size, "64");
    unsigned long isa = isa_version(processor);
    if (is_wide ? isa >= FIRST_ISA_WITHOUT_WIDE_WAVES : isa < FIRST_ISA_WITH_NARROW_WAVES)
        codegen_fail(codegen, GPULINK_ERROR_UNSUPPORTED, "%s has no waves of %s lanes", processor, size);
    FOR_EACH_FUNCTION (function, module) {
        if (LLVMIsDeclaration(function))
            continue;
        const char *own = function_text_attribute(codegen, function, "target-features");
        if (strstr(own, is_wide ? "+wavefrontsize32" : "+wavefrontsize64"))
            codegen_fail(codegen, GPULINK_ERROR_UNSUPPORTED, "'%s' was compiled for waves of %d lanes, not of %s",
                         global_name(function), is_wide ? 32 : 64, size);
        ir_add_text_attribute(function, "target-features",
                              arena_printf(codegen->arena, "%s%s+wavefrontsize%s", own, *own ? "," : "", size));
    }
}

static bool uses_wide_waves(Codegen *codegen, LLVMModuleRef module, unsigned long isa)
{
    bool is_wide = isa < FIRST_ISA_WITH_NARROW_WAVES;
    FOR_EACH_FUNCTION (function, module) {
        if (function_is_kernel(function, FAMILY_AMDGCN))
            is_wide |=
                strstr(function_text_attribute(codegen, function, "target-features"), "+wavefrontsize64") != NULL;
    }
    return is_wide;
}

/* ROCm's libraries read their settings from constants, each of which has a file of its own. Those that were not given
 * follow from the target, and choose exact arithmetic. */
static void define_library_controls(Codegen *codegen, LLVMModuleRef module, const char *processor)
{
    unsigned long isa = isa_version(processor);
    const struct {
        const char *name;
        unsigned long value;
    } controls[] = {{"__oclc_ISA_version", isa},
                    {"__oclc_ABI_version", settle_code_object_version(codegen, module, processor)},
                    {"__oclc_wavefrontsize64", uses_wide_waves(codegen, module, isa)},
                    {"__oclc_wavefrontsize_log2", 5u + uses_wide_waves(codegen, module, isa)},
                    {"__oclc_correctly_rounded_sqrt32", 1},
                    {"__oclc_daz_opt", 0},
                    {"__oclc_finite_only_opt", 0},
                    {"__oclc_unsafe_math_opt", 0}};
    for (size_t i = 0; i < COUNT_OF(controls); i++) {
        Value control = LLVMGetNamedGlobal(module, controls[i].name);
        if (!control || !LLVMIsDeclaration(control) ||
            LLVMGetTypeKind(LLVMGlobalGetValueType(control)) != LLVMIntegerTypeKind)
            continue;
        LLVMSetInitializer(control, LLVMConstInt(LLVMGlobalGetValueType(control), controls[i].value, false));
        LLVMSetGlobalConstant(control, true);
        LLVMSetLinkage(control, LLVMLinkOnceODRLinkage);
    }
}

/* A kernel's registers and LDS are fixed when it is compiled, so all that it calls must be here. */
static void refuse_undefined_functions(Codegen *codegen, LLVMModuleRef module)
{
    FOR_EACH_FUNCTION (function, module) {
        const char *name = global_name(function);
        if (!LLVMIsDeclaration(function) || !LLVMGetFirstUse(function) || string_starts_with(name, "llvm.") ||
            LLVMGetLinkage(function) == LLVMExternalWeakLinkage)
            continue;
        bool is_rocms = string_starts_with(name, "__ocml_") || string_starts_with(name, "__ockl_");
        report_error(codegen->reporter, GPULINK_ERROR_LINK, NULL, "undefined symbol '%s' in amdgcn IR; %s", name,
                     is_rocms ? arena_printf(codegen->arena, "add ROCm's %.4s.bc as an input", name + 2)
                              : "only other amdgcn IR can define it");
    }
    codegen_stop_on_error(codegen);
}

Bytes amdgcn_compile_module(Codegen *codegen, LLVMModuleRef module, const Map *kept)
{
    MachineSpec spec = user_module_machine_spec(codegen, codegen_option(codegen, "target", NULL));
    const char *wave_size = job_option(codegen->job, "wave_size");
    if (wave_size) {
        set_wave_size(codegen, module, spec.processor, wave_size);
        spec.features =
            arena_printf(codegen->arena, "%s%s+wavefrontsize%s", spec.features, *spec.features ? "," : "", wave_size);
    }
    LLVMTargetMachineRef machine = codegen_machine(codegen, spec);
    const char *max_registers = job_option(codegen->job, "max_registers");
    FOR_EACH_FUNCTION (function, module) {
        if (!function_is_kernel(function, FAMILY_AMDGCN))
            continue;
        if (max_registers)
            ir_add_text_attribute(function, "amdgpu-num-vgpr", max_registers);
        /* The runtime finds a kernel by its dynamic symbol. */
        if (LLVMGetVisibility(function) == LLVMHiddenVisibility)
            LLVMSetVisibility(function, LLVMProtectedVisibility);
    }
    define_library_controls(codegen, module, spec.processor);
    user_module_internalize(codegen, module, kept);
    user_module_optimize(codegen, module, machine);
    user_module_check_intrinsics(codegen, module);
    math_refuse_rest(codegen, module, FAMILY_AMDGCN);
    refuse_undefined_functions(codegen, module);
    return codegen_emit(codegen, module, machine, codegen_emit_option(codegen));
}
