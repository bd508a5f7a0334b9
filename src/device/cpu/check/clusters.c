/* The checker's state for one cluster. It stays with a ClusterRunner, and is reset for each cluster that runs there. */
#include "device/cpu/check/state.h"

#include <stdlib.h>

#define X(id, function, fixed) hook_##function,
Hook *const check_hooks[] = {CHECK_HOOKS(X)};
#undef X

__attribute__((noreturn)) static void lack_memory(const CpuBlock *block)
{
    grid_fault(block, CPU_NO_THREAD, GPULINK_ERROR_OUT_OF_MEMORY, 0, "there is no memory to check it");
}

void actor_lacks_memory(const Actor *actor)
{
    lack_memory(actor->block->abi);
}

LaneHistory *lane_histories(const Actor *actor)
{
    CheckedWarp *warp = actor->warp;
    block_gains_knowledge(actor->block);
    if (!warp->lanes && !(warp->lanes = calloc(CPU_WARP_LANES, sizeof *warp->lanes)))
        actor_lacks_memory(actor);
    return warp->lanes;
}

/* ---- Clearing ---- */

static void clear_meeting(Meeting *meeting)
{
    knowledge_forget(&meeting->gathered);
    knowledge_forget(&meeting->completed);
}

static void free_warp(CheckedWarp *warp)
{
    for (LaneHistory *lane = warp->lanes; lane && lane < warp->lanes + CPU_WARP_LANES; lane++) {
        knowledge_forget(&lane->known);
        for (Reach reach = REACH_BLOCK; reach < REACH_COUNT; reach++) {
            knowledge_forget(&lane->fenced[reach]);
            knowledge_forget(&lane->observed[reach]);
        }
        buffer_free(&lane->locals);
        buffer_free(&lane->local_taints);
    }
    free(warp->lanes);
    free(warp->held);
    knowledge_forget(&warp->known);
}

static void free_knowledge(CheckedBlock *block, uint32_t warp_count)
{
    for (uint32_t warp = 0; warp < warp_count; warp++)
        free_warp(&block->warps[warp]);
    clear_meeting(&block->barrier);
    knowledge_forget(&block->finished_reads);
    free(block->visits);
    for (Reach reach = REACH_BLOCK; reach < REACH_COUNT; reach++) {
        clear_meeting(&block->fenced[reach]);
        clear_meeting(&block->observed[reach]);
    }
    for (size_t number = 0; number < CPU_BARRIERS; number++)
        clear_meeting(&block->counted[number].meeting);
    memset(block->counted, 0, sizeof block->counted);
}

static void clear_cluster(CheckedCluster *cluster)
{
    for (uint32_t rank = 0; rank < cluster->block_count; rank++) {
        CheckedBlock *block = cluster->blocks[rank];
        if (block->has_knowledge)
            free_knowledge(block, cluster->warp_count);
        memset(block, 0, offsetof(CheckedBlock, counted));
    }
    cluster->block_count = 0;
    if (cluster->meetings.entries)
        meetings_clear(&cluster->meetings);
    knowledge_forget(&cluster->cluster_barrier[0]);
    knowledge_forget(&cluster->cluster_barrier[1]);
}

void checked_cluster_free(CheckedCluster *cluster)
{
    if (!cluster)
        return;
    clear_cluster(cluster);
    for (size_t rank = 0; rank < CPU_MAX_CLUSTER_BLOCKS && cluster->blocks[rank]; rank++) {
        shadow_free_contents(&cluster->blocks[rank]->shared);
        shadow_free_contents(&cluster->blocks[rank]->tensor_memory);
        free(cluster->blocks[rank]->filter.owners);
        buffer_free(&cluster->blocks[rank]->filter.log);
        free(cluster->blocks[rank]);
    }
    free(cluster);
}

/* ---- Starting ---- */

static Stamp first_stamp_of(const CheckedLaunch *launch, const CpuBlock *block)
{
    const uint32_t *size = launch->record.grid, *index = block->index;
    return (Stamp)(launch->record.first_serial + index[0] + size[0] * (index[1] + size[1] * index[2])) << SERIAL_SHIFT;
}

static bool reset_shared_memory(CheckedBlock *block, const CpuBlock *abi, const Grid *grid)
{
    return shadow_reset_shared(&block->shared, abi->shared, grid->shared_bytes) &&
           filter_start(&block->filter, grid->shared_bytes, grid->cluster_blocks == 1);
}

static void start_block(CheckedCluster *cluster, const CpuBlock *abi, uint32_t writing_warps)
{
    CheckedBlock *block = cluster->blocks[cluster->block_count++];
    block->abi = abi;
    block->first_stamp = first_stamp_of(cluster->launch, abi);
    block->time = block->barrier_time = 1;
    block->tensor_memory.range.size = 0;
    static const CheckedWarp fresh; /* copying this is quicker than clearing */
    for (uint32_t warp = 0; warp < cluster->warp_count; warp++) {
        block->warps[warp] = fresh;
        block->warps[warp].live = first_lanes(abi->launch.block_threads - warp * CPU_WARP_LANES);
        block->warps[warp].has_written = writing_warps >> warp & 1;
    }
}

void start_wide_block(CheckedCluster *cluster, const CpuBlock *abi)
{
    clear_cluster(cluster);
    forget_retired_shadows(cluster);
    start_block(cluster, abi, cluster->writing_warps);
}

bool checker_prepare(ClusterRunner *runner)
{
    CheckedLaunch *launch = runner->host_thread->grid->checked;
    CheckedCluster *cluster = runner->checked = runner->checked ? runner->checked : calloc(1, sizeof *cluster);
    if (!cluster)
        return false;
    clear_cluster(cluster);
    cluster->launch = launch;
    cluster->launch_id = cluster->line_user = launch->record.id;
    cluster->seat = runner->host_thread->seat;
    cluster->warp_count = howmany(launch->grid->launch.block_threads, CPU_WARP_LANES);
    cluster->has_taints = cluster->is_doubtful = cluster->is_trying_model = cluster->has_model = false;
    cluster->follows_no_taints = false;
    cluster->writing_warps = cluster->open_batches = 0;
    cluster->ordered_launch = 0;
    cluster->last_report = NULL;
    memset(cluster->recalled, 0, sizeof cluster->recalled);
    if (launch->checker->has_freed_in_stream)
        memset((void *)cluster->shadows, 0, sizeof cluster->shadows);
    memset(cluster->origins, 0, sizeof cluster->origins);
    for (uint32_t rank = 0; rank < launch->grid->cluster_blocks; rank++)
        if (!cluster->blocks[rank] && !(cluster->blocks[rank] = calloc(1, sizeof(CheckedBlock))))
            return false;
    return true;
}

Actor checker_actor(const CpuBlock *block, uint32_t warp)
{
    const ClusterRunner *runner = runner_of(block);
    CheckedBlock *checked = runner->checked->blocks[(const Block *)block - runner->blocks];
    return (Actor){runner->checked, checked, &checked->warps[warp], warp * CPU_WARP_LANES};
}

const bool *checker_taint_flag(const ClusterRunner *runner)
{
    return &runner->checked->has_taints;
}

const void *const *checker_idle_hook(const Actor *actor)
{
    return &actor->block->idle_hook;
}

void checker_start_cluster(ClusterRunner *runner)
{
    CheckedCluster *cluster = runner->checked;
    clear_cluster(cluster);
    cluster->number++;
    for (uint32_t rank = 0; rank < cluster->launch->grid->cluster_blocks; rank++) {
        const CpuBlock *abi = &runner->blocks[rank].abi;
        if (!reset_shared_memory(cluster->blocks[rank], abi, cluster->launch->grid))
            lack_memory(abi);
        start_block(cluster, abi, 0);
    }
}
