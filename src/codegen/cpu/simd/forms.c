/* Widens a kernel once for each kind of block that it is likely to be launched with. */
#include "codegen/cpu/simd/forms.h"

#include "codegen/llvm/sinking.h"

/* In scalar instructions, after inlining. */
enum {
    MAX_SIZE_FOR_TIDYING = 3000,  /* the time of those passes grows faster than the kernel */
    MAX_SIZE_FOR_ANY_ROWS = 1000, /* that form is the slowest to compile, and gains least over the interpreter */
};
enum { MAX_FRAME_BYTES = 4 << 20 };

/* For a wide function. They join the tests of one predicate, and take what all gangs share out of the loops over them.
 */
static const char tidying_passes[] =
    "sroa,early-cse,simplifycfg,jump-threading,correlated-propagation,simplifycfg,loop-mssa(licm),gvn";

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
        return (Forms){{{variant_for_shape(info->required_block)}}, 1};
    Variant whole = {WARP_SIZE, false, CPU_MAX_BLOCK_THREADS}, halves = {HALF_WARP, true, HALF_WARP};
    if (!scalar->reads_rows)
        return (Forms){{{whole}}, 1, CPU_KERNEL_NEEDS_WHOLE_ROWS};
    whole.starts_full = true;
    if (scalar->size > MAX_SIZE_FOR_ANY_ROWS)
        return (Forms){{{halves}, {whole}}, 2, CPU_KERNEL_NEEDS_WHOLE_ROWS | CPU_KERNEL_TAKES_HALF_WARPS};
    return (Forms){{{whole}, {halves}, {{ANY_ROWS}}}, 3};
}

/* An inner form is for full warps only. `usual_block` may be zeros; otherwise no other form is wanted. */
static Forms choose_inner_forms(const InnerKernel *inner, const gpulink_kernel_info *info,
                                const uint32_t usual_block[3])
{
    unsigned fused_lanes = MIN(inner->fused_size[0], WARP_SIZE);
    if (fused_lanes)
        return (Forms){{{{fused_lanes, true, fused_lanes, .is_fused = true}}}, 1};
    Forms general = choose_forms(&inner->scalar, info), forms = {0};
    for (const Form *form = general.each; form < general.each + general.count; form++)
        if (form->variant.row_lanes != ANY_ROWS &&
            (!usual_block[0] || form->variant.row_lanes == variant_for_shape(usual_block).row_lanes))
            forms.each[forms.count++].variant = (Variant){form->variant.row_lanes, true, form->variant.row_limit};
    return forms;
}

/* Adds what the forms need to the record. Returns NULL, or why they cannot be had. */
static const char *build_forms(const CpuModule *cpu, const Scalar *scalar, Forms *forms, CpuKernel *record)
{
    uint32_t frame_bytes = 0;
    for (Form *form = forms->each; form < forms->each + forms->count; form++) {
        Plan plan = {cpu->codegen->arena, &cpu->ir, scalar, form->variant};
        plan_build_graph(&plan);
        if (!plan_analyse(&plan))
            return "its lanes can be in too many places at once";
        if (!form->variant.is_fused)
            plan_find_regions(&plan);
        record->flags |= plan_find_late_sums(&plan) ? CPU_KERNEL_PUTS_OFF_SUMS : 0;
        form->code = emit_kernel(cpu, &plan);
        forms->is_scheduled |= form->code.program != NULL;
        frame_bytes = MAX(frame_bytes, form->code.frame_bytes);
        record->stack_bytes = MAX(record->stack_bytes, form->code.stack_bytes);
        record->flags |= form->code.polls ? CPU_KERNEL_POLLS : 0;
    }
    if (frame_bytes > MAX_FRAME_BYTES)
        return "too many of its values are live where it waits";
    forms->has_frames = frame_bytes;
    /* Under the scheduler, each lane may come to be a gang of its own. */
    uint32_t gangs = forms->is_scheduled ? WARP_SIZE : scalar->strands;
    record->warp_scratch_bytes = MAX(record->warp_scratch_bytes, WARP_SIZE * scalar->local_bytes + gangs * frame_bytes);
    return NULL;
}

static void tidy(const CpuModule *cpu, const Scalar *scalar, const Forms *forms)
{
    for (const Form *form = forms->each; form < forms->each + forms->count; form++) {
        codegen_run_function_passes(cpu->codegen, form->code.function, cpu->machine,
                                    scalar->size <= MAX_SIZE_FOR_TIDYING ? tidying_passes : "sroa,early-cse");
        llvm_sink_into_rare_blocks(form->code.function);
        if (form->code.least_shared_bytes)
            llvm_compute_on_demand(form->code.function);
    }
}

/* There are none if they would need the scheduler. */
static Forms build_inner_forms(const CpuModule *cpu, const InnerKernel *inner, Forms forms, CpuKernel *record)
{
    CpuKernel extended = *record;
    if (build_forms(cpu, &inner->scalar, &forms, &extended) || forms.is_scheduled)
        return (Forms){0};
    *record = extended;
    tidy(cpu, &inner->scalar, &forms);
    return forms;
}

static const char *describe_inner(Arena *arena, const InnerKernel *inner)
{
    const uint32_t *size = inner->fused_size;
    return size[0] ? arena_printf(arena, "; inner blocks of %u x %u run as one warp", size[0], size[1])
                   : "; inner blocks run without tests";
}

static const char *describe(Arena *arena, const Scalar *scalar, const Forms *forms, const char *of_inner)
{
    const WideKernel *first = &forms->each->code;
    const char *waits = first->program       ? "waits"
                        : first->takes_turns ? "takes turns in a loop"
                        : first->frame_bytes ? "runs from barrier to barrier"
                                             : NULL;
    return arena_printf(arena, "%u form%s%s%s%s%s", forms->count, forms->count == 1 ? "" : "s",
                        scalar->strands > 1 ? arena_printf(arena, "; each thread is %u lanes", scalar->strands) : "",
                        waits ? arena_printf(arena, "; %s in frames of %u bytes", waits, first->frame_bytes) : "",
                        of_inner, forms->flags ? "; the interpreter takes blocks with odd rows" : "");
}

void simd_widen(CpuModule *cpu, CpuKernelCode *kernel, const Scalar *scalar, const InnerKernel *inner)
{
    Arena *arena = cpu->codegen->arena;
    Forms forms = choose_forms(scalar, kernel->info);
    CpuKernel record = {.path = CPU_PATH_SIMD, .flags = forms.flags};
    if ((kernel->reason = build_forms(cpu, scalar, &forms, &record)))
        return;
    tidy(cpu, scalar, &forms);
    Forms inner_forms =
        inner ? build_inner_forms(cpu, inner, choose_inner_forms(inner, kernel->info, cpu->usual_block), &record)
              : (Forms){0};
    if (!forms.is_scheduled && !scalar->prints)
        record.flags |= forms.has_frames ? CPU_KERNEL_TAKES_RUNS_IN_ORDER : CPU_KERNEL_TAKES_RUNS;
    kernel->record = record;
    kernel->entry = simd_build_entry(cpu, kernel, &forms, &inner_forms, inner);
    kernel->reason = describe(arena, scalar, &forms, inner_forms.count ? describe_inner(arena, inner) : "");
}

/* What it has no form for is interpreted, so it gets them for blocks of any size. */
void simd_widen_checked(CpuModule *cpu, CpuKernelCode *kernel, const CheckedKernel *checked)
{
    static const uint32_t any_block[3];
    const InnerKernel *any_size = &checked->any_size, *fused = &checked->fused;
    CpuKernel record = {.path = CPU_PATH_SIMD, .flags = CPU_KERNEL_IS_CHECKED};
    Forms forms = build_inner_forms(cpu, any_size, choose_inner_forms(any_size, kernel->info, any_block), &record);
    if (!forms.count) {
        kernel->reason = "only the interpreter can check threads that wait for each other in such ways, or such blocks";
        return;
    }
    Forms fused_forms = fused->test
                            ? build_inner_forms(cpu, fused, choose_inner_forms(fused, kernel->info, any_block), &record)
                            : (Forms){0};
    kernel->record = record;
    kernel->entry = simd_build_entry(cpu, kernel, &forms, &fused_forms, fused);
    simd_describe_checked_code(cpu, kernel, &forms, checked);
    kernel->reason = "it checks global memory in inner blocks";
}
