/* The barriers of a block, which count warps, and that of a cluster, which counts threads. */
#include "device/cpu/interpreter/warps.h"

/* ---- Blocks ---- */

void settle_barrier(WarpBlock *block, unsigned number)
{
    BlockBarrier *barrier = &block->barriers[number];
    if (barrier->arrivals < (barrier->expected ? barrier->expected : block->live_warps))
        return;
    if (block->warps->has_taints)
        checker_note_barrier(&block->warps->hook_call.actor, number);
    EACH_BIT (index, barrier->waiting) {
        InterpretedWarp *warp = &block->warps[index];
        for (const LaneGroup *group = warp->parked; group < warp->parked + warp->parked_count; group++)
            if (group->parking == PARKED_IN_BARRIER && group->op->d)
                EACH_BIT (lane, group->lanes)
                    write_lane(group->frame, group->op->d, lane, barrier->votes);
        warp_release(warp, PARKED_IN_BARRIER, UINT32_MAX);
    }
    block->released_whole |= barrier->waiting_whole;
    *barrier = (BlockBarrier){0};
    block->busy_barriers &= ~(1u << number);
}

static uint32_t operand_of_group(const LaneGroup *group, uint32_t row)
{
    return (uint32_t)read_lane(group->frame, row, __builtin_ctz(group->lanes));
}

/* The barrier that the group has come to, or -1. */
static int barrier_of(const LaneGroup *group)
{
    bool is_barrier = group->op->code == DO_BARRIER_SYNC || group->op->code == DO_BARRIER_ARRIVE;
    return is_barrier && group->parking == PARKED_AT_OPERATION
               ? (int)(operand_of_group(group, group->op->a) % CPU_BARRIERS)
               : -1;
}

/* A warp that waits ends its turn even if it is the last to come, so that warps go on in their order. */
void settle_arrival(InterpretedWarp *warp)
{
    LaneGroup *first = warp->parked, *end = first + warp->parked_count;
    int number = barrier_of(first);
    for (const LaneGroup *group = first + 1; group < end; group++)
        number = barrier_of(group) == number ? number : -1;
    if (number < 0)
        return;
    BlockBarrier *barrier = &warp->siblings->barriers[number];
    uint32_t passing = 0;
    barrier->arrivals++;
    barrier->expected = howmany(operand_of_group(first, first->op->b), CPU_WARP_LANES);
    for (LaneGroup *group = first; group < end; group++) {
        if (group->op->code == DO_BARRIER_ARRIVE) {
            passing |= group->lanes;
            continue;
        }
        group->parking = PARKED_IN_BARRIER;
        barrier->waiting |= warp->bit;
        EACH_BIT (lane, group->op->c ? group->lanes : 0)
            barrier->votes += read_lane(group->frame, group->op->c, lane) & 1;
    }
    warp->ends_turn = !passing;
    if (passing)
        warp_release(warp, PARKED_AT_OPERATION, passing);
    warp->siblings->busy_barriers |= 1u << number;
    settle_barrier(warp->siblings, number);
}

static HANDLER(come_to_barrier)
{
    return warp_park(warp, op, PARKED_AT_OPERATION);
}

/* ---- Clusters ---- */

/* Without an instruction for it, counting takes a call. */
static uint32_t count_lanes(uint32_t lanes)
{
    return lanes == UINT32_MAX ? CPU_WARP_LANES : __builtin_popcount(lanes);
}

static void count_cluster_arrivals(Interpreter *interpreter, uint32_t lanes)
{
    if (!lanes || (interpreter->cluster_missing -= count_lanes(lanes)))
        return;
    interpreter->cluster_missing = interpreter->live_threads;
    for (InterpretedWarp *warp = interpreter->warps; warp < interpreter->warps + interpreter->warp_count; warp++) {
        warp->cluster_arrivals = 0;
        if (warp->parked_count)
            warp_release(warp, PARKED_IN_CLUSTER_BARRIER, UINT32_MAX);
    }
}

static HANDLER(cluster_arrive)
{
    uint32_t lanes = warp->mask & ~warp->cluster_arrivals;
    warp->cluster_arrivals |= lanes;
    count_cluster_arrivals(warp->interpreter, lanes);
    warp_make_ready(warp, op + 1, warp->frame, warp->mask);
    return NULL;
}

static HANDLER(cluster_wait)
{
    uint32_t passing = warp->mask & ~warp->cluster_arrivals;
    if (passing)
        warp_make_ready(warp, op + 1, warp->frame, passing);
    if (passing == warp->mask)
        return NULL;
    warp->mask &= ~passing;
    return warp_park(warp, op, PARKED_IN_CLUSTER_BARRIER);
}

/* ---- Both ---- */

void barriers_forget(InterpretedWarp *warp, uint32_t lanes)
{
    uint32_t awaited = lanes & ~warp->cluster_arrivals;
    warp->cluster_arrivals &= ~lanes;
    warp->interpreter->live_threads -= count_lanes(lanes);
    count_cluster_arrivals(warp->interpreter, awaited);
    if (warp->live)
        return;
    warp->siblings->live_warps--;
    EACH_BIT (number, warp->siblings->busy_barriers)
        settle_barrier(warp->siblings, number);
    if (warp->siblings->live_warps)
        return;
    EACH_BIT (number, warp->siblings->busy_barriers)
        warp->siblings->barriers[number] = (BlockBarrier){0};
    warp->siblings->busy_barriers = 0;
}

void install_barriers(HandlerTable *table)
{
    table->handlers[DO_BARRIER_SYNC] = table->handlers[DO_BARRIER_ARRIVE] = come_to_barrier;
    table->handlers[DO_CLUSTER_ARRIVE] = cluster_arrive;
    table->handlers[DO_CLUSTER_WAIT] = cluster_wait;
}
