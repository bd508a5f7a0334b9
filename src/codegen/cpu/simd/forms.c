/* Widens a kernel once for each kind of block that it is likely to be launched with, and builds the entry that picks
 * among those forms. */
#include "codegen/cpu/simd/emit.h"
#include "codegen/llvm/sinking.h"

/* In scalar instructions, after inlining. */
enum {
    MAX_SIZE_FOR_TIDYING = 3000,  /* the time of those passes grows faster than the kernel */
    MAX_SIZE_FOR_ANY_ROWS = 1000, /* that form is the slowest to compile, and gains least over the interpreter */
};
enum { HALF_WARP = 16, QUARTER_WARP = 8, MAX_FRAME_BYTES = 4 << 20 };

/* For a wide function. They join the tests of one predicate, and take what all gangs share out of the loops over them.
 */
static const char tidying_passes[] =
    "sroa,early-cse,simplifycfg,jump-threading,correlated-propagation,simplifycfg,loop-mssa(licm),gvn";

/* ---- Forms ---- */

/* A block runs the first that suits it, and the last serves all that are left. */
typedef struct Forms {
    Variant variants[3];
    unsigned count;
    uint32_t flags; /* of the CpuKernel, which may leave some blocks to its fallback */
} Forms;

static Variant variant_for_shape(const uint32_t *shape)
{
    bool starts_full = shape[0] * shape[1] * shape[2] % WARP_SIZE == 0;
    bool has_even_rows = shape[0] == HALF_WARP || shape[0] == QUARTER_WARP;
    return (Variant){!warps_span_rows(shape) ? WARP_SIZE : has_even_rows ? shape[0] : ANY_ROWS, starts_full, shape[0]};
}

/* A kernel that reads only x will hardly be launched with short rows, and one that reads y may well be. */
static Forms choose_forms(const Scalar *scalar, const gpulink_kernel_info *info)
{
    if (info->required_block[0])
        return (Forms){{variant_for_shape(info->required_block)}, 1};
    Variant whole = {WARP_SIZE, false, CPU_MAX_BLOCK_THREADS}, halves = {HALF_WARP, true, HALF_WARP};
    if (!scalar->reads_rows)
        return (Forms){{whole}, 1, CPU_KERNEL_NEEDS_WHOLE_ROWS};
    whole.starts_full = true;
    if (scalar->size > MAX_SIZE_FOR_ANY_ROWS)
        return (Forms){{halves, whole}, 2, CPU_KERNEL_NEEDS_WHOLE_ROWS | CPU_KERNEL_TAKES_HALF_WARPS};
    return (Forms){{whole, halves, {ANY_ROWS}}, 3};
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

/* For any form but the last, each of which starts full. */
static Value suits_block(const Ir *ir, Value block, Variant variant)
{
    Value x = cpu_block_special(ir, block, SPECIAL_BLOCK_SIZE_X);
    if (variant.row_lanes == WARP_SIZE)
        return ir_compare_with(ir, LLVMIntEQ, ir_urem_by(ir, x, WARP_SIZE), 0);
    Value threads = cpu_load_fixed(ir, ir->i32, block, offsetof(CpuBlock, launch.block_threads));
    return ir_and(ir, ir_compare_with(ir, LLVMIntEQ, x, variant.row_lanes),
                  ir_compare_with(ir, LLVMIntEQ, ir_urem_by(ir, threads, WARP_SIZE), 0));
}

static Value build_entry(const CpuModule *cpu, const CpuKernelCode *kernel, const Forms *forms, const WideKernel *wide)
{
    const Ir *ir = &cpu->ir;
    LLVMTypeRef pointer = ir_pointer_type(ir, ADDRESS_GENERIC);
    Value entry = LLVMAddFunction(ir->module, arena_printf(cpu->codegen->arena, "%s.simd", kernel->info->name),
                                  LLVMFunctionType(ir->none, &pointer, 1, false));
    Value block = LLVMGetParam(entry, 0);
    LLVMPositionBuilderAtEnd(ir->builder, LLVMAppendBasicBlockInContext(ir->context, entry, ""));
    for (unsigned i = 0; i + 1 < forms->count; i++) {
        LLVMBasicBlockRef otherwise = ir_if(ir, suits_block(ir, block, forms->variants[i]));
        call_form(ir, block, &wide[i]);
        LLVMPositionBuilderAtEnd(ir->builder, otherwise);
    }
    call_form(ir, block, &wide[forms->count - 1]);
    return entry;
}

static const char *describe(Arena *arena, const Scalar *scalar, const Forms *forms, const WideKernel *first)
{
    const char *waits = first->program       ? "waits"
                        : first->takes_turns ? "takes turns in a loop"
                        : first->frame_bytes ? "runs from barrier to barrier"
                                             : NULL;
    return arena_printf(arena, "%u form%s%s%s%s", forms->count, forms->count == 1 ? "" : "s",
                        scalar->strands > 1 ? arena_printf(arena, "; each thread is %u lanes", scalar->strands) : "",
                        waits ? arena_printf(arena, "; %s in frames of %u bytes", waits, first->frame_bytes) : "",
                        forms->flags ? "; the interpreter takes blocks with odd rows" : "");
}

static void tidy(const CpuModule *cpu, const Scalar *scalar, Value function)
{
    codegen_run_function_passes(cpu->codegen, function, cpu->machine,
                                scalar->size <= MAX_SIZE_FOR_TIDYING ? tidying_passes : "sroa,early-cse");
    llvm_sink_into_rare_blocks(function);
}

void simd_widen(CpuModule *cpu, CpuKernelCode *kernel, const Ir *copy, Scalar *scalar)
{
    Arena *arena = cpu->codegen->arena;
    Forms forms = choose_forms(scalar, kernel->info);
    if (forms.count == 1 && forms.variants[0].row_lanes == WARP_SIZE)
        simd_split_into_strands(arena, copy, scalar);
    CpuKernel record = {.path = CPU_PATH_SIMD, .flags = forms.flags};
    WideKernel wide[COUNT_OF(forms.variants)] = {0};
    uint32_t frame_bytes = 0;
    bool is_scheduled = false;
    for (unsigned i = 0; i < forms.count; i++) {
        Plan plan = {arena, &cpu->ir, scalar, forms.variants[i]};
        plan_build_graph(&plan);
        if (!plan_analyse(&plan)) {
            kernel->reason = "its lanes can be in too many places at once";
            return;
        }
        plan_find_regions(&plan);
        record.flags |= plan_find_late_sums(&plan) ? CPU_KERNEL_PUTS_OFF_SUMS : 0;
        wide[i] = emit_kernel(cpu, &plan);
        is_scheduled |= wide[i].program != NULL;
        frame_bytes = MAX(frame_bytes, wide[i].frame_bytes);
        record.stack_bytes = MAX(record.stack_bytes, wide[i].stack_bytes);
        record.flags |= wide[i].polls ? CPU_KERNEL_POLLS : 0;
    }
    if (frame_bytes > MAX_FRAME_BYTES) {
        kernel->reason = "too many of its values are live where it waits";
        return;
    }
    for (unsigned i = 0; i < forms.count; i++)
        tidy(cpu, scalar, wide[i].function);
    /* Under the scheduler, each lane may come to be a gang of its own. */
    record.warp_scratch_bytes =
        WARP_SIZE * scalar->local_bytes + (is_scheduled ? WARP_SIZE : scalar->strands) * frame_bytes;
    if (!is_scheduled && !scalar->prints)
        record.flags |= frame_bytes ? CPU_KERNEL_TAKES_RUNS_IN_ORDER : CPU_KERNEL_TAKES_RUNS;
    kernel->record = record;
    kernel->entry = build_entry(cpu, kernel, &forms, wide);
    kernel->reason = describe(arena, scalar, &forms, &wide[0]);
}
