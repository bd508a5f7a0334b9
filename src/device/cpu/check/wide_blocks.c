/* Decides which blocks may run as checked wide code; target/abi/cpu_check_wide.h has the conditions. */
#include "device/cpu/check/state.h"

/* ---- What the launch reads ---- */

#define LARGEST_OFFSET ((intptr_t)1 << 36)

static uintptr_t parameter_word(const Grid *grid, unsigned word)
{
    return ((const uint64_t *)grid->launch.parameters)[word];
}

/* A pointer may lie just past its array, and one that is null is not read through. Any other word is an offset, unless
 * it is large enough to be a pointer that has been moved out of its allocation. */
static bool sources_are_written(const CheckedLaunch *launch, ParameterSet sources, bool is_at_start)
{
    Checker *checker = launch->checker;
    bool has_pointer = false;
    for (; sources; sources &= sources - 1) {
        uintptr_t pointer = parameter_word(launch->grid, (unsigned)__builtin_ctzll(sources));
        Range allocation;
        bool is_allocated = pointer && (heap_find(checker->heap, pointer, 1, &allocation) ||
                                        heap_find(checker->heap, pointer - 1, 1, &allocation));
        if (is_allocated && !shadows_show_all_written(checker, allocation, is_at_start))
            return false;
        if (!is_allocated && (intptr_t)pointer > LARGEST_OFFSET)
            return false;
        has_pointer |= is_allocated || !pointer;
    }
    return has_pointer;
}

static bool suits_launch(const CheckedLaunch *launch, const CheckedWideKernel *code, bool is_at_start)
{
    const uint32_t *cluster_size = launch->grid->launch.cluster_size;
    bool suits = cluster_size[0] * cluster_size[1] * cluster_size[2] == 1 &&
                 !(code->reads_variables && launch->checker->has_copied_unwritten);
    for (uint32_t i = 0; suits && i < code->source_count; i++)
        suits = sources_are_written(launch, code->sources[i], is_at_start);
    return suits;
}

void judge_launch_for_wide_code(CheckedLaunch *launch, const CpuKernel *code, bool is_at_start)
{
    if (launch->wide_verdict == WIDE_UNDECIDED && code->flags & CPU_KERNEL_IS_CHECKED)
        launch->wide_verdict =
            suits_launch(launch, (const CheckedWideKernel *)code, is_at_start) ? WIDE_SUITS : WIDE_DOES_NOT_SUIT;
}

/* ---- Blocks ---- */

/* What all blocks have in common has been seen to be right, unless it depended on the values. */
static void take_as_model(CheckedCluster *cluster)
{
    cluster->has_model = true;
    for (uint32_t warp = 0; warp < cluster->warp_count; warp++)
        cluster->writing_warps |= (uint32_t)cluster->blocks[0]->warps[warp].has_written_shared << warp;
}

bool checker_admits_to_wide_code(ClusterRunner *runner, const CpuKernel *code)
{
    const CheckedWideKernel *wide = (const CheckedWideKernel *)code;
    CheckedCluster *cluster = runner->checked;
    judge_launch_for_wide_code(cluster->launch, code, false);
    if (cluster->is_trying_model)
        take_as_model(cluster);
    cluster->is_trying_model = false;
    if (cluster->launch->wide_verdict != WIDE_SUITS || cluster->is_doubtful || cluster->has_taints ||
        !wide->serves(&runner->blocks->abi))
        return false;
    cluster->is_trying_model = wide->needs_model && !cluster->has_model;
    if (!cluster->is_trying_model)
        start_wide_block(cluster, &runner->blocks->abi);
    return !cluster->is_trying_model;
}
