/* The calls of checked wide code. The usual access has evenly spaced lanes, lies within an allocation, and meets
 * nothing that is uninitialised. That is dealt with here, and all else is passed on to the interpreter's hooks.
 *
 * Reads of an allocation that the launch has not written wait in batches, so that its log is locked once for many. They
 * are passed on before the block does anything that could be ordered after them: before it writes there, passes a
 * barrier, writes atomically or ends. */
#include "device/cpu/check/deferred.h"
#include "device/cpu/check/faults.h"
#include "device/cpu/check/initialisation.h"
#include "device/cpu/check/spreads.h"

INLINE const HookedAccesses *items_of(const WideAccesses *accesses)
{
    return (const HookedAccesses *)accesses->all;
}

INLINE Actor actor_of(CheckedCluster *cluster, uint32_t thread, uint32_t lanes)
{
    return (Actor){cluster, cluster->blocks[0], &cluster->blocks[0]->warps[thread / CPU_WARP_LANES], thread, lanes};
}

/* All but its shadow, stamp and call. Returns the bits of all its addresses together. */
INLINE uintptr_t describe_access(WarpAccess *access, const Actor *actor, const WideAccesses *accesses, uintptr_t origin)
{
    access->actor = actor;
    access->items = items_of(accesses)->items;
    access->count = items_of(accesses)->count;
    access->variable = NULL;
    return spread_as_one_run(&access->spread, origin + (uintptr_t)first_lane(actor->mask) * accesses->step,
                             accesses->step, actor->mask);
}

INLINE bool is_aligned(const WideAccesses *accesses, uintptr_t bits)
{
    return !((bits & items_of(accesses)->detail & ACCESS_MISALIGNMENT) | items_of(accesses)->offset_bits);
}

/* ---- Batches of reads ---- */

static __attribute__((noinline)) void order_batched_read(CheckedCluster *cluster, const ReadBatch *batch,
                                                         uint32_t index)
{
    HookCall call = {actor_of(cluster, stamp_thread(batch->reads[index].stamp), UINT32_MAX), batch->accesses->all};
    WarpAccess access = {.stamp = batch->reads[index].stamp, .call = &call, .shadow = batch->shadow};
    describe_access(&access, &call.actor, batch->accesses, batch->reads[index].origin);
    order_global_access(&access, UINT32_MAX, false);
}

static void pass_batch_on(CheckedCluster *cluster, const ReadBatch *batch)
{
    Actor actor = actor_of(cluster, 0, UINT32_MAX);
    WarpAccess access;
    describe_access(&access, &actor, batch->accesses, 0);
    access.shadow = batch->shadow;
    uint32_t index = 0;
    ReadLog *log = lock_read_log(&access);
    for (uint32_t count = takes_reads(log, &access) ? batch->count : 0; index < count; index++) {
        access.stamp = batch->reads[index].stamp;
        access.spread.origin = batch->reads[index].origin;
        if (!log_read(log, &access, UINT32_MAX))
            break;
    }
    drop_lock(&log->is_locked);
    for (; index < batch->count; index++)
        order_batched_read(cluster, batch, index);
}

/* Those of one allocation, or with NULL all. */
INLINE void pass_batches_on(CheckedCluster *cluster, const Shadow *shadow)
{
    EACH_BIT (number, cluster->open_batches)
        if (!shadow || cluster->batches[number].shadow == shadow) {
            cluster->open_batches &= ~(1u << number);
            pass_batch_on(cluster, &cluster->batches[number]);
        }
}

/* False unless the launch has left the allocation alone, and all of that is initialised. */
static bool open_batch(CheckedCluster *cluster, unsigned number, const WideAccesses *accesses, uintptr_t origin)
{
    ReadBatch *batch = &cluster->batches[number];
    const HookedAccesses *all = items_of(accesses);
    Shadow *shadow = cached_shadow(cluster, origin + (uintptr_t)all->start);
    size_t reach = (size_t)(CPU_WARP_LANES - 1) * accesses->step + (size_t)(all->end - all->start);
    if (!shadow || shadow->writer || reach > shadow->range.size ||
        shadow_offset(shadow, shadow->range.start + shadow->range.size) > shadow->written_prefix)
        return false;
    if (cluster->open_batches >> number & 1)
        pass_batch_on(cluster, batch);
    cluster->open_batches |= 1u << number;
    batch->accesses = accesses;
    batch->shadow = shadow;
    batch->lowest_origin = shadow->range.start - (uintptr_t)all->start;
    batch->origin_range = shadow->range.size - reach;
    batch->count = 0;
    return origin - batch->lowest_origin <= batch->origin_range;
}

/* ---- The calls ---- */

static __attribute__((noinline)) void note_barriers(CheckedCluster *cluster, uint32_t barriers)
{
    CheckedBlock *block = cluster->blocks[0];
    pass_batches_on(cluster, NULL);
    block->barrier_generation = barriers;
    block->barrier_time = block_tick(block);
}

INLINE Actor actor_after_barriers(const CpuBlock *abi, uint32_t thread, uint32_t barriers, uint32_t lanes)
{
    CheckedCluster *cluster = runner_of(abi)->checked;
    if (cluster->blocks[0]->barrier_generation != barriers)
        note_barriers(cluster, barriers);
    return actor_of(cluster, thread, lanes);
}

/* A taint can arise here only from an access that has left its array for another. Wide code cannot follow it, so it is
 * reported at once. */
static __attribute__((noinline)) void call_hook(const HookCall *call, const WideAccesses *accesses, uint64_t origin)
{
    CheckedRows *rows = (CheckedRows *)call->frame;
    CheckedCluster *cluster = call->actor.cluster;
    AccessSite site = items_of(accesses)->items->site;
    if (site.writes)
        pass_batches_on(cluster, NULL);
    rows->variable = 0;
    *survey_of(rows->addresses) = (Survey){accesses->step, accesses->run};
    for (uint64_t lane = 0; accesses->run == CPU_WARP_LANES && lane < CPU_WARP_LANES; lane++)
        rows->addresses[lane] = origin + lane * accesses->step;
    if (site.is_update)
        memset(rows->taints, 0, sizeof rows->taints);
    cluster->follows_no_taints = true;
    (site.writes ? hook_write_global : hook_read_global)(call);
    cluster->follows_no_taints = cluster->has_taints = false;
}

INLINE bool check_usual_access(const HookCall *call, const WideAccesses *accesses, uintptr_t origin, bool writes)
{
    const Actor *actor = &call->actor;
    WarpAccess access; /* it is too large to clear first */
    uintptr_t bits = describe_access(&access, actor, accesses, origin);
    uintptr_t start = access.spread.lowest + (uintptr_t)items_of(accesses)->start;
    uintptr_t end = access.spread.highest + (uintptr_t)items_of(accesses)->end;
    Shadow *shadow = access.shadow = cached_shadow(actor->cluster, start);
    if (!shadow || !is_aligned(accesses, bits) ||
        !lies_in(start, end - start, shadow->range.start, shadow->range.size) || actor->block->time == LAST_TIME ||
        !settle_without_taints(&access, shadow, actor->mask, start, end, writes))
        return false;
    if (writes) {
        pass_batches_on(actor->cluster, shadow);
        note_write(actor);
    }
    access.call = call;
    access.stamp = actor_stamp(actor, 0);
    actor->block->has_accessed = true;
    order_global_access(&access, actor->mask, writes);
    return true;
}

static __attribute__((noinline)) void check_any_access(CpuBlock *abi, uint32_t thread, uint32_t barriers,
                                                       uint32_t lanes, const WideAccesses *accesses, uint64_t origin,
                                                       CheckedRows *rows)
{
    HookCall call = {actor_after_barriers(abi, thread, barriers, lanes), accesses->all, (uint8_t *)rows};
    AccessSite site = items_of(accesses)->items->site;
    if (accesses->run != CPU_WARP_LANES || site.is_strong || !check_usual_access(&call, accesses, origin, site.writes))
        call_hook(&call, accesses, origin);
}

static void check_read(CpuBlock *abi, uint32_t thread, uint32_t barriers, uint32_t lanes, const WideAccesses *accesses,
                       uint64_t origin, CheckedRows *rows)
{
    Actor actor = actor_after_barriers(abi, thread, barriers, lanes);
    unsigned number = accesses->number % READ_BATCHES;
    ReadBatch *batch = &actor.cluster->batches[number];
    bool has_room = actor.cluster->open_batches >> number & 1 && batch->accesses == accesses &&
                    batch->count < READS_IN_BATCH && origin - batch->lowest_origin <= batch->origin_range;
    if (!is_aligned(accesses, origin | accesses->step) || actor.block->time == LAST_TIME ||
        !(has_room || open_batch(actor.cluster, number, accesses, origin))) {
        check_any_access(abi, thread, barriers, lanes, accesses, origin, rows);
        return;
    }
    actor.block->has_accessed = true;
    batch->reads[batch->count].stamp = actor_stamp(&actor, 0);
    batch->reads[batch->count++].origin = origin;
}

static void meet(CpuBlock *abi, uint32_t thread, uint32_t barriers, uint32_t orders_memory)
{
    Actor actor = actor_after_barriers(abi, thread, barriers, UINT32_MAX);
    *(orders_memory ? &actor.warp->synced_at : &actor.warp->met_at) = block_tick(actor.block);
}

void checker_end_wide_block(ClusterRunner *runner)
{
    pass_batches_on(runner->checked, NULL);
}

const CheckCalls checker_wide_calls = {check_any_access, check_read, meet};
