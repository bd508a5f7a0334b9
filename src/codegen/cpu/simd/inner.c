/* Decides whether a kernel gains from an inner form, and makes the scalar code of that. */
#include "codegen/cpu/simd/inner.h"
#include "codegen/llvm/block_graph.h"

/* In scalar instructions. What an inner form saves goes with the accesses, and what fusing saves with the barriers.
 * What either costs to compile goes with the size. */
enum { MAX_SIZE = 1200, MAX_SIZE_FOR_EACH_ACCESS = 24, MAX_SIZE_FOR_EACH_BARRIER = 100 };

static const char unrolling_passes[] = "loop-unroll<O3;no-partial;no-peeling;no-runtime;no-upperbound>";

typedef struct Census {
    size_t size, barriers, accesses;
    bool has_loops;
} Census;

static Census take_census(Arena *arena, Value function)
{
    Census census = {0};
    EACH_INSTRUCTION (instruction, function) {
        census.size++;
        census.barriers += placeholder_called_by(instruction) == PLACEHOLDER_BARRIER_SYNC;
        census.accesses += simd_accesses_global_memory(instruction);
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
        uint64_t axis = LLVMConstIntGetZExtValue(LLVMGetOperand(call, 0)) - SPECIAL_BLOCK_SIZE_X;
        if (axis < 3)
            replace_call(call, ir_i32(ir, size[axis]));
    }
}

static bool specialise(const CpuModule *cpu, const gpulink_kernel_info *info, const Ir *copy, Assumptions *assumptions,
                       InnerKernel *inner)
{
    Scalar *scalar = &inner->scalar;
    const uint32_t *size = inner->fused_size;
    simd_flatten_pointers(copy, scalar);
    if (size[0])
        fix_block_size(copy, scalar->function, size);
    assume_bounds_are_kept(assumptions, copy, scalar);
    simd_simplify_again(cpu, scalar->function);
    if (size[0]) {
        codegen_run_function_passes(cpu->codegen, scalar->function, cpu->machine, unrolling_passes);
        simd_simplify_again(cpu, scalar->function);
        Census census = take_census(cpu->codegen->arena, scalar->function);
        if (census.size > census.barriers * MAX_SIZE_FOR_EACH_BARRIER || !fuse_warps(cpu, copy, scalar, size))
            return false;
    }
    if (simd_prepare(cpu->codegen->arena, copy, scalar))
        return false;
    if (!size[0] && !warps_span_rows(info->required_block))
        simd_split_into_strands(cpu->codegen->arena, copy, scalar);
    uint32_t row_lanes = MIN(size[0], WARP_SIZE), one_warp[3] = {row_lanes, WARP_SIZE / MAX(row_lanes, 1), 1};
    assumptions->block_size = size[0] ? one_warp : NULL;
    assume_no_index_wraps(assumptions, copy, scalar);
    assume_parameters_are_aligned(assumptions, copy, scalar);
    return size[0] || (assumptions->count && scalar->strands == 1);
}

bool simd_make_inner_kernel(const CpuModule *cpu, const CpuKernelCode *kernel, const Ir *copy, const Scalar *general,
                            Value clone, InnerKernel *inner)
{
    if (general->size > MAX_SIZE || general->local_bytes || general->prints || general->fused_calls ||
        !general->plain_barriers)
        return false;
    *inner = (InnerKernel){{clone, .strands = 1}};
    Census census = take_census(cpu->codegen->arena, clone);
    if (census.barriers ? !guess_block_size(cpu, copy, general, kernel->info, inner->fused_size)
                        : census.has_loops || general->size > census.accesses * MAX_SIZE_FOR_EACH_ACCESS)
        return false;
    Assumptions assumptions = assumptions_begin(cpu, kernel);
    bool gains = specialise(cpu, kernel->info, copy, &assumptions, inner);
    inner->test = assumptions_end(&assumptions);
    return gains;
}
