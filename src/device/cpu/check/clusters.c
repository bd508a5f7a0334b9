/* The checker's state for one cluster. It stays with a ClusterRunner, and is reset when the first warp of another
 * cluster enters the kernel there. */
#include "device/cpu/check/state.h"

#include <stdlib.h>

#define X(id, function) hook_##function,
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

static void clear_warp(CheckedWarp *warp)
{
    for (LaneHistory *lane = warp->lanes; lane && lane < warp->lanes + CPU_WARP_LANES; lane++) {
        knowledge_forget(&lane->known);
        for (Reach reach = REACH_BLOCK; reach < REACH_COUNT; reach++) {
            knowledge_forget(&lane->fenced[reach]);
            knowledge_forget(&lane->observed[reach]);
        }
        buffer_free(&lane->locals);
    }
    free(warp->lanes);
    free(warp->held);
    knowledge_forget(&warp->known);
    *warp = (CheckedWarp){0};
}

static void clear_cluster(CheckedCluster *cluster)
{
    for (uint32_t rank = 0; rank < cluster->block_count; rank++) {
        CheckedBlock *block = cluster->blocks[rank];
        for (uint32_t warp = 0; warp < cluster->warp_count; warp++)
            clear_warp(&block->warps[warp]);
        clear_meeting(&block->barrier);
        for (Reach reach = REACH_BLOCK; reach < REACH_COUNT; reach++) {
            clear_meeting(&block->fenced[reach]);
            clear_meeting(&block->observed[reach]);
        }
        for (size_t number = 0; number < CPU_BARRIERS; number++)
            clear_meeting(&block->counted[number].meeting);
        memset(block, 0, offsetof(CheckedBlock, shared));
    }
    cluster->block_count = 0;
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

static bool start_block(CheckedCluster *cluster, const CpuBlock *abi)
{
    CheckedBlock **place = &cluster->blocks[cluster->block_count];
    CheckedBlock *block = *place = *place ? *place : calloc(1, sizeof *block);
    const Grid *grid = cluster->launch->grid;
    if (!block || !shadow_reset_shared(&block->shared, abi->shared, grid->shared_bytes) ||
        !filter_start(&block->filter, grid->shared_bytes, grid->cluster_blocks == 1))
        return false;
    cluster->block_count++;
    block->abi = abi;
    block->first_stamp = first_stamp_of(cluster->launch, abi);
    block->time = block->barrier_time = 1;
    block->tensor_memory.range.size = 0;
    for (uint32_t warp = 0; warp < cluster->warp_count; warp++)
        block->warps[warp].live = first_lanes(abi->launch.block_threads - warp * CPU_WARP_LANES);
    return true;
}

static void start_launch(CheckedCluster *cluster, CheckedLaunch *launch)
{
    cluster->launch = launch;
    cluster->launch_id = launch->record.id;
    cluster->warp_count = howmany(launch->grid->launch.block_threads, CPU_WARP_LANES);
    cluster->ordered_launch = 0;
    cluster->last_report = NULL;
    memset(cluster->origins, 0, sizeof cluster->origins);
}

void hook_enter(const HookCall *call)
{
    ClusterRunner *runner = runner_of(call->block);
    const Grid *grid = runner->host_thread->grid;
    CheckedCluster *cluster = runner->checked = runner->checked ? runner->checked : calloc(1, sizeof *cluster);
    if (!cluster)
        lack_memory(call->block);
    Stamp first_stamp = first_stamp_of(grid->checked, &runner->blocks[0].abi);
    bool is_same_launch = cluster->launch_id == grid->checked->record.id;
    if (is_same_launch && cluster->first_stamp == first_stamp)
        return;
    clear_cluster(cluster);
    if (!is_same_launch)
        start_launch(cluster, grid->checked);
    cluster->first_stamp = first_stamp;
    cluster->number++;
    cluster->seat = runner->host_thread->seat;
    for (uint32_t rank = 0; rank < grid->cluster_blocks; rank++) {
        if (!start_block(cluster, &runner->blocks[rank].abi))
            lack_memory(call->block);
    }
}
