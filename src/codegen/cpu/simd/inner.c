/* Decides whether a kernel gains from an inner form, and makes the scalar code of that. */
#include "codegen/cpu/simd/inner.h"
#include "codegen/llvm/block_graph.h"
#include "codegen/llvm/extras.h"

/* In scalar instructions. What an inner form saves goes with the accesses, and what fusing saves with the barriers.
 * What either costs to compile goes with the size. */
enum { MAX_SIZE = 1200, MAX_SIZE_FOR_EACH_ACCESS = 24, MAX_SIZE_FOR_EACH_BARRIER = 100 };

typedef struct Census {
    size_t size, barriers, accesses;
    bool has_loops, shows_order;
} Census;

static Census take_census(Arena *arena, Value function)
{
    Census census = {0};
    EACH_INSTRUCTION (instruction, function) {
        census.size++;
        census.barriers += placeholder_called_by(instruction) == PLACEHOLDER_BARRIER_SYNC;
        if (simd_accesses_global_memory(instruction)) {
            census.accesses++;
            census.shows_order |= cpu_is_observed(instruction);
        }
    }
    BlockGraph graph = block_graph_of(arena, function);
    for (size_t block = 0; block < graph.count; block++)
        VECTOR_EACH (successor, graph.edges[block].successors)
            census.has_loops |= *successor <= block;
    return census;
}

static void fix_block_size(const Ir *ir, Value function, const uint32_t size[3])
{
    EACH_INSTRUCTION (call, function) {
        if (placeholder_called_by(call) != PLACEHOLDER_SPECIAL)
            continue;
        unsigned axis = special_read_by(call) - SPECIAL_BLOCK_SIZE_X;
        if (axis < 3)
            replace_call(call, ir_i32(ir, size[axis]));
    }
}

/* The scalar is left as it was, unless its warps have been fused for that size. */
static bool try_to_fuse(const CpuModule *cpu, const Ir *copy, InnerKernel *inner, const uint32_t size[3])
{
    Scalar scalar = inner->scalar;
    scalar.function = llvm_clone_function(scalar.function);
    fix_block_size(copy, scalar.function, size);
    simd_simplify_again(cpu, copy, scalar.function, true);
    Census census = take_census(cpu->codegen->arena, scalar.function);
    if (census.size > census.barriers * MAX_SIZE_FOR_EACH_BARRIER || !fuse_warps(cpu, copy, &scalar, size))
        return false;
    inner->scalar = scalar;
    memcpy(inner->fused_size, size, sizeof inner->fused_size);
    return true;
}

static void assume_what_is_left(Assumptions *assumptions, const Ir *copy, InnerKernel *inner)
{
    uint32_t row_lanes = MIN(inner->fused_size[0], WARP_SIZE);
    assumptions->block_size[0] = row_lanes;
    assumptions->block_size[1] = row_lanes ? WARP_SIZE / row_lanes : 0;
    assumptions->block_size[2] = row_lanes ? 1 : 0;
    assume_no_index_wraps(assumptions, copy, &inner->scalar);
    assume_parameters_are_aligned(assumptions, copy, &inner->scalar);
}

/* A kernel that takes strands is bound by memory, and would gain nothing. */
bool simd_make_inner_kernel(const CpuModule *cpu, const CpuKernelCode *kernel, const Ir *copy, const Scalar *general,
                            Value clone, InnerKernel *inner)
{
    if (general->size > MAX_SIZE || general->local_bytes || general->prints || general->fused_calls ||
        !general->plain_barriers || general->strands > 1)
        return false;
    *inner = (InnerKernel){{clone, .strands = 1}};
    Census census = take_census(cpu->codegen->arena, clone);
    inner->shows_order = census.shows_order;
    uint32_t size[3];
    if (census.barriers ? !guess_block_size(cpu, copy, general, kernel->info, size)
                        : census.has_loops || general->size > census.accesses * MAX_SIZE_FOR_EACH_ACCESS)
        return false;
    Assumptions assumptions = assumptions_begin(cpu, kernel);
    simd_flatten_pointers(copy, &inner->scalar);
    assume_bounds_are_kept(&assumptions, copy, &inner->scalar);
    if (!census.barriers)
        simd_simplify_again(cpu, copy, clone, false);
    bool is_ready = census.barriers ? try_to_fuse(cpu, copy, inner, size)
                                    : !simd_prepare(cpu->codegen->arena, copy, &inner->scalar);
    if (is_ready)
        assume_what_is_left(&assumptions, copy, inner);
    inner->test = assumptions_end(&assumptions);
    return is_ready && (census.barriers || assumptions.count);
}

static const char *prepare_checked(const CpuModule *cpu, const Ir *copy, Assumptions *assumptions,
                                   CheckedKernel *checked)
{
    Scalar *scalar = &checked->any_size.scalar;
    simd_flatten_pointers(copy, scalar);
    assume_bounds_are_kept(assumptions, copy, scalar);
    simd_count_barriers(copy, scalar->function);
    simd_simplify_again(cpu, copy, scalar->function, false);
    const char *objection = simd_check_hooks(scalar->function);
    objection = objection ? objection : simd_prepare(cpu->codegen->arena, copy, scalar);
    return objection
               ? objection
               : simd_prepare_checks(cpu->codegen->arena, copy, scalar, assumptions->parameter_bytes, &checked->code);
}

static void add_fused_kernel(const CpuModule *cpu, const CpuKernelCode *kernel, const Ir *copy, CheckedKernel *checked)
{
    InnerKernel *fused = &checked->fused;
    fused->scalar = checked->any_size.scalar;
    uint32_t size[3];
    if (fused->scalar.size > MAX_SIZE || !fused->scalar.plain_barriers ||
        !guess_block_size(cpu, copy, &fused->scalar, kernel->info, size) || !try_to_fuse(cpu, copy, fused, size))
        return;
    Assumptions assumptions = assumptions_begin(cpu, kernel);
    assume_what_is_left(&assumptions, copy, fused);
    fused->test = assumptions_end(&assumptions);
}

const char *simd_make_checked_kernel(const CpuModule *cpu, const CpuKernelCode *kernel, const Ir *copy, Value function,
                                     CheckedKernel *checked)
{
    const char *objection = simd_check_hooks(function);
    if (objection)
        return objection;
    *checked = (CheckedKernel){{{function, .strands = 1}}};
    Assumptions assumptions = assumptions_begin(cpu, kernel);
    objection = prepare_checked(cpu, copy, &assumptions, checked);
    if (!objection) {
        add_fused_kernel(cpu, kernel, copy, checked);
        assume_what_is_left(&assumptions, copy, &checked->any_size);
    }
    checked->any_size.test = assumptions_end(&assumptions);
    return objection;
}
