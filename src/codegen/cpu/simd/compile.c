/* The SIMD path: chooses the kernels that take it, and inlines their calls. The scalar code is prepared in a copy of
 * the module, so the interpreter still finds it as it was. */
#include "codegen/cpu/simd/inner.h"
#include "codegen/llvm/extras.h"

/* In scalar instructions, after inlining. */
enum {
    MAX_SIZE = 12000,          /* beyond this, wide code takes seconds to compile */
    MAX_INSISTED_SIZE = 60000, /* beyond this, it may take minutes */
};

static const char *name_of(Value value)
{
    size_t length;
    return LLVMGetValueName2(value, &length);
}

static void remove_attribute(Value function, const char *name)
{
    LLVMRemoveEnumAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                                   LLVMGetEnumAttributeKindForName(name, strlen(name)));
}

static Value copy_of(const Ir *copy, const CpuKernelCode *kernel)
{
    return LLVMGetNamedFunction(copy->module, name_of(kernel->lowered->function));
}

/* Gives a reason to each kernel that is not worth preparing, and lets the copy drop it. */
static void screen_kernels(CpuModule *cpu, const Ir *copy)
{
    for (CpuKernelCode *kernel = cpu->kernels; kernel < cpu->kernels + cpu->kernel_count; kernel++) {
        size_t size;
        kernel->reason = simd_check_calls(cpu->codegen->arena, copy_of(copy, kernel), &size);
        if (!kernel->reason && size > (cpu->insists_on_simd ? MAX_INSISTED_SIZE : MAX_SIZE))
            kernel->reason =
                arena_printf(cpu->codegen->arena, "its %zu operations would take long to compile as wide code%s", size,
                             size > MAX_INSISTED_SIZE ? "" : "; cpu_path=simd insists");
        if (kernel->reason)
            LLVMSetLinkage(copy_of(copy, kernel), LLVMInternalLinkage);
    }
}

/* Returns whether any call is left to inline. */
static bool mark_for_inlining(LLVMModuleRef module)
{
    bool any = false;
    for (Value function = LLVMGetFirstFunction(module); function; function = LLVMGetNextFunction(function))
        if (!LLVMIsDeclaration(function) && cpu_routine_of(function) < 0 && LLVMGetFirstUse(function)) {
            remove_attribute(function, "noinline");
            ir_add_attribute(function, "alwaysinline");
            any = true;
        }
    return any;
}

/* The copy's globals are matched with the module's by name. */
static Ir copy_module(CpuModule *cpu)
{
    for (Value global = LLVMGetFirstGlobal(cpu->ir.module); global; global = LLVMGetNextGlobal(global))
        if (!*name_of(global))
            LLVMSetValueName2(global, "gpulink.data", strlen("gpulink.data"));
    return ir_open(codegen_clone_module(cpu->codegen, cpu->ir.module), cpu->ir.builder);
}

static void inline_and_shape(const CpuModule *cpu, const Ir *copy)
{
    codegen_run_passes(cpu->codegen, copy->module, cpu->machine, "globaldce");
    if (mark_for_inlining(copy->module))
        codegen_run_passes(cpu->codegen, copy->module, cpu->machine,
                           "always-inline,globaldce,function(" SIMPLIFYING_PASSES ")");
    bool has_flattened = false;
    for (Value function = LLVMGetFirstFunction(copy->module); function; function = LLVMGetNextFunction(function))
        has_flattened |= simd_flatten_short_branches(copy, function);
    if (has_flattened)
        codegen_run_passes(cpu->codegen, copy->module, cpu->machine, "function(simplifycfg)");
    for (Value function = LLVMGetFirstFunction(copy->module); function; function = LLVMGetNextFunction(function))
        simd_split_aggregates(cpu->codegen->arena, copy, function);
    codegen_run_passes(cpu->codegen, copy->module, cpu->machine, "function(" SHAPING_PASSES ")");
}

static void widen_kernel(CpuModule *cpu, CpuKernelCode *kernel, const Ir *copy)
{
    Scalar scalar = {copy_of(copy, kernel), .strands = 1};
    Value clone = llvm_clone_function(scalar.function);
    kernel->reason = simd_prepare(cpu->codegen->arena, copy, &scalar);
    if (kernel->reason)
        return;
    if (!warps_span_rows(kernel->info->required_block))
        simd_split_into_strands(cpu->codegen->arena, copy, &scalar);
    InnerKernel inner;
    bool has_inner = simd_make_inner_kernel(cpu, kernel, copy, &scalar, clone, &inner);
    simd_widen(cpu, kernel, &scalar, has_inner ? &inner : NULL);
}

static void widen_checked_kernel(CpuModule *cpu, CpuKernelCode *kernel, const Ir *copy)
{
    CheckedKernel checked;
    kernel->reason = simd_make_checked_kernel(cpu, kernel, copy, copy_of(copy, kernel), &checked);
    if (!kernel->reason)
        simd_widen_checked(cpu, kernel, &checked);
}

void simd_compile(CpuModule *cpu)
{
    Ir copy = copy_module(cpu);
    simd_dispatch_indirect_calls(cpu->codegen->arena, &copy);
    screen_kernels(cpu, &copy);
    inline_and_shape(cpu, &copy);
    const char *lowered_layout = arena_string(cpu->codegen->arena, LLVMGetDataLayoutStr(cpu->ir.module));
    cpu_use_native_layout(cpu);
    for (CpuKernelCode *kernel = cpu->kernels; kernel < cpu->kernels + cpu->kernel_count; kernel++)
        if (!kernel->reason)
            (cpu->checked ? widen_checked_kernel : widen_kernel)(cpu, kernel, &copy);
    LLVMSetDataLayout(cpu->ir.module, lowered_layout);
}
