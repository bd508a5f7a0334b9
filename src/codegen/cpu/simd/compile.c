/* The SIMD path: chooses the kernels that take it and the forms that each is widened in, and builds their entries. The
 * scalar code is prepared in a copy of the module, so the thread path still finds it as it was. */
#include "codegen/cpu/simd/emit.h"

/* In scalar instructions, after inlining. */
enum {
    MAX_SIZE = 12000,           /* beyond this, wide code takes seconds to compile */
    MAX_INSISTED_SIZE = 400000, /* beyond this, inlining has run away */
    MAX_SIZE_FOR_WARP_WIDTH = 200,
    MAX_SIZE_FOR_TWO_FORMS = 400,
    MAX_SIZE_FOR_TWO_REGISTERS = 600,
};
enum { HALF_WARP = 16, QUARTER_WARP = 8, MAX_FRAME_BYTES = 4 << 20 };

/* Loops get one latch, and values leave them through phis, so that only those phis need blending. */
static const char inlining_passes[] = "always-inline,globaldce,function(sroa,early-cse,instcombine<no-verify-fixpoint>,"
                                      "simplifycfg)";
static const char shaping_passes[] = "function(adce,lower-switch,unreachableblockelim,loop-simplify,lcssa)";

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
        codegen_run_passes(cpu->codegen, copy->module, cpu->machine, inlining_passes);
    for (Value function = LLVMGetFirstFunction(copy->module); function; function = LLVMGetNextFunction(function))
        simd_split_aggregates(cpu->codegen->arena, copy, function);
    codegen_run_passes(cpu->codegen, copy->module, cpu->machine, shaping_passes);
}

/* ---- Forms ---- */

/* The first serves blocks whose rows are whole warps, and all others too unless there is a second. */
typedef struct Forms {
    Variant variants[2];
    unsigned count;
    bool needs_whole_rows; /* then the thread path serves the others */
} Forms;

/* Several registers to a value hide latency and spread the cost of control, but a long kernel has no need of that, and
 * its compile time grows with their number. */
static unsigned best_width(const CpuModule *cpu, const Scalar *scalar)
{
    if (scalar->needs_warps || scalar->size <= MAX_SIZE_FOR_WARP_WIDTH)
        return WARP_SIZE;
    unsigned lanes = cpu->level->vector_bits >= 512 ? HALF_WARP : QUARTER_WARP;
    return scalar->size <= MAX_SIZE_FOR_TWO_REGISTERS ? 2 * lanes : lanes;
}

static Forms forms_for_required_shape(Variant variant, const uint32_t *shape)
{
    while (!variant.whole_warps && variant.width > QUARTER_WARP && shape[0] % variant.width)
        variant.width /= 2;
    variant.row_limit = shape[0];
    variant.starts_full = shape[0] % variant.width == 0;
    variant.starts_split = variant.whole_warps && warps_span_rows(shape);
    return (Forms){{variant}, 1};
}

/* A kernel that reads only x will hardly be launched with short rows, and one that reads y may well be. */
static Forms choose_forms(const CpuModule *cpu, const Scalar *scalar, const gpulink_kernel_info *info)
{
    Variant best = {best_width(cpu, scalar), scalar->needs_warps, .row_limit = CPU_MAX_BLOCK_THREADS}, general = best;
    if (info->required_block[0] && !(scalar->needs_lockstep && warps_span_rows(info->required_block)))
        return forms_for_required_shape(best, info->required_block);
    if (!scalar->reads_rows || scalar->needs_lockstep || best.width < WARP_SIZE)
        return (Forms){{best}, 1, scalar->needs_warps};
    if (scalar->needs_warps)
        general.starts_split = true;
    else
        general.width = HALF_WARP;
    best.starts_full = true;
    return scalar->size <= MAX_SIZE_FOR_TWO_FORMS ? (Forms){{best, general}, 2} : (Forms){{general}, 1};
}

/* ---- Entries ---- */

static void call_form(const Ir *ir, Value block, const WideKernel *form)
{
    if (form->program)
        emit_call_pointer(ir, emit_runtime_member(ir, block, offsetof(SimdRuntime, run_block)),
                          VALUES(block, form->program));
    else
        ir_call_function(ir, form->function, VALUES(block));
    LLVMBuildRetVoid(ir->builder);
}

static Value build_entry(const CpuModule *cpu, const CpuKernelCode *kernel, const WideKernel *forms, unsigned count)
{
    const Ir *ir = &cpu->ir;
    LLVMTypeRef pointer = ir_pointer_type(ir, ADDRESS_GENERIC);
    Value entry = LLVMAddFunction(ir->module, arena_printf(cpu->codegen->arena, "%s.simd", kernel->info->name),
                                  LLVMFunctionType(ir->none, &pointer, 1, false));
    Value block = LLVMGetParam(entry, 0);
    LLVMPositionBuilderAtEnd(ir->builder, LLVMAppendBasicBlockInContext(ir->context, entry, ""));
    if (count == 2) {
        Value rest = ir_urem_by(ir, cpu_block_special(ir, block, SPECIAL_BLOCK_SIZE_X), WARP_SIZE);
        LLVMBasicBlockRef whole_rows = ir_if(ir, ir_compare_with(ir, LLVMIntNE, rest, 0));
        call_form(ir, block, &forms[1]);
        LLVMPositionBuilderAtEnd(ir->builder, whole_rows);
    }
    call_form(ir, block, &forms[0]);
    return entry;
}

static const char *describe(Arena *arena, const Forms *forms, const WideKernel *first)
{
    const Variant *last = &forms->variants[forms->count - 1];
    return arena_printf(arena, "%u lanes%s%s%s", forms->variants[0].width,
                        last->width != forms->variants[0].width ? ", or 16 in short rows" : "",
                        first->program ? arena_printf(arena, "; waits in frames of %u bytes", first->frame_bytes) : "",
                        forms->needs_whole_rows ? "; the thread path if a warp spans two rows" : "");
}

static void widen(CpuModule *cpu, CpuKernelCode *kernel, const Scalar *scalar)
{
    Arena *arena = cpu->codegen->arena;
    Forms forms = choose_forms(cpu, scalar, kernel->info);
    if (forms.needs_whole_rows && warps_span_rows(kernel->info->required_block)) {
        kernel->reason = "it can tell which lanes run together, and its warps span rows";
        return;
    }
    CpuKernel record = {.path = CPU_PATH_SIMD, .flags = forms.needs_whole_rows ? CPU_KERNEL_NEEDS_WHOLE_ROWS : 0};
    WideKernel wide[COUNT_OF(forms.variants)] = {0};
    uint32_t frame_bytes = 0;
    for (unsigned i = 0; i < forms.count; i++) {
        Plan plan = {arena, &cpu->ir, scalar, forms.variants[i]};
        plan_build_graph(&plan);
        if (!plan_analyse(&plan)) {
            kernel->reason = "its lanes can be in too many places at once";
            return;
        }
        wide[i] = emit_kernel(cpu, &plan);
        frame_bytes = MAX(frame_bytes, wide[i].frame_bytes);
        record.stack_bytes = MAX(record.stack_bytes, wide[i].stack_bytes);
        record.flags |= wide[i].polls ? CPU_KERNEL_POLLS : 0;
    }
    if (frame_bytes > MAX_FRAME_BYTES) {
        kernel->reason = "too many of its values are live where it waits";
        return;
    }
    /* Each lane may come to be a gang of its own. */
    record.warp_scratch_bytes = WARP_SIZE * (scalar->local_bytes + frame_bytes);
    record.flags |= frame_bytes == 0 && !scalar->prints ? CPU_KERNEL_TAKES_RUNS : 0;
    kernel->record = record;
    kernel->entry = build_entry(cpu, kernel, wide, forms.count);
    kernel->reason = describe(arena, &forms, &wide[0]);
}

void simd_compile(CpuModule *cpu)
{
    Ir copy = copy_module(cpu);
    simd_dispatch_indirect_calls(cpu->codegen->arena, &copy);
    screen_kernels(cpu, &copy);
    inline_and_shape(cpu, &copy);
    const char *lowered_layout = arena_string(cpu->codegen->arena, LLVMGetDataLayoutStr(cpu->ir.module));
    cpu_use_native_layout(cpu);
    for (CpuKernelCode *kernel = cpu->kernels; kernel < cpu->kernels + cpu->kernel_count; kernel++) {
        if (kernel->reason)
            continue;
        Scalar scalar = {copy_of(&copy, kernel)};
        kernel->reason = simd_prepare(cpu->codegen->arena, &copy, &scalar);
        if (!kernel->reason)
            widen(cpu, kernel, &scalar);
    }
    LLVMSetDataLayout(cpu->ir.module, lowered_layout);
}
