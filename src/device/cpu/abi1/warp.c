#include "device/cpu/abi1/warp.h"

/* ---- Warp operations ---- */

static void complete_meeting(Warp *warp, LaneState operation, uint32_t group)
{
    Thread *threads = warp->threads;
    if (operation == LANE_AT_SHUFFLE) {
        EACH_BIT (lane, group) {
            uint32_t source = threads[lane].meeting.source;
            threads[lane].result = group >> source & 1 ? threads[source].meeting.value : 0;
        }
    } else if (operation == LANE_AT_BALLOT) {
        uint32_t votes = 0;
        EACH_BIT (lane, group)
            votes |= threads[lane].meeting.value << lane;
        EACH_BIT (lane, group)
            threads[lane].result = votes & threads[lane].meeting.mask;
    }
    warp_release(warp, operation, group);
}

static void settle_meetings(Warp *warp, LaneState operation)
{
    uint32_t present = warp->lanes[operation], named = 0;
    for (uint32_t rest = present, group; rest; rest &= ~group) {
        uint32_t mask = warp->threads[__builtin_ctz(rest)].meeting.mask;
        group = 0;
        EACH_BIT (lane, rest)
            group |= (uint32_t)(warp->threads[lane].meeting.mask == mask) << lane;
        if (!(mask & warp->live & ~group))
            complete_meeting(warp, operation, group);
        named |= mask;
    }
    /* Masks that overlap but differ are against PTX's rules, yet pass on hardware when all their lanes are there. */
    if (present && warp->lanes[operation] == present && !(named & warp->live & ~present))
        complete_meeting(warp, operation, present);
}

/* ---- Barriers ---- */

static void settle_barrier(BlockBarriers *block, Barrier *barrier)
{
    if (barrier->arrivals < (barrier->expected ? barrier->expected : block->live_warps))
        return;
    EACH_BIT (index, barrier->waiting) {
        Warp *warp = &block->warps[index];
        EACH_BIT (lane, warp->lanes[LANE_IN_BARRIER])
            warp->threads[lane].result = barrier->count;
        warp_release(warp, LANE_IN_BARRIER, warp->lanes[LANE_IN_BARRIER]);
    }
    *barrier = (Barrier){0};
}

/* A warp arrives as a whole, once all its live lanes have come to the same barrier. */
static void arrive_at_barrier(Warp *warp)
{
    const Thread *first = &warp->threads[__builtin_ctz(warp->live)];
    uint32_t waiting = 0, count = 0;
    EACH_BIT (lane, warp->live) {
        const Thread *thread = &warp->threads[lane];
        if (thread->barrier.number != first->barrier.number)
            return;
        waiting |= (uint32_t)thread->barrier.waits << lane;
        count += thread->barrier.predicate;
    }
    warp->lanes[LANE_AT_BARRIER] = 0;
    warp->lanes[LANE_IN_BARRIER] = waiting;
    warp->lanes[LANE_READY] = warp->live & ~waiting;

    Barrier *barrier = &warp->block->barriers[first->barrier.number];
    barrier->arrivals++;
    barrier->expected = howmany(first->barrier.threads, CPU_WARP_LANES);
    barrier->count += count;
    barrier->waiting |= (uint32_t)(waiting != 0) << (warp - warp->block->warps);
    settle_barrier(warp->block, barrier);
}

void warp_leave(Warp *warp)
{
    BlockBarriers *block = warp->block;
    block->live_warps--;
    for (Barrier *barrier = block->barriers; barrier < block->barriers + CPU_BARRIERS; barrier++)
        if (barrier->arrivals)
            settle_barrier(block, barrier);
}

/* ---- Convergence ---- */

static void release_earliest(Warp *warp)
{
    uint64_t earliest = UINT64_MAX;
    uint32_t group = 0;
    EACH_BIT (lane, warp->lanes[LANE_CONVERGING]) {
        uint64_t position = warp->threads[lane].position;
        if (position < earliest) {
            earliest = position;
            group = 0;
        }
        group |= (uint32_t)(position == earliest) << lane;
    }
    EACH_BIT (lane, group)
        warp->threads[lane].result = group;
    warp_release(warp, LANE_CONVERGING, group);
}

void warp_settle(Warp *warp)
{
    if (!warp->live)
        return;
    if (warp->lanes[LANE_AT_BARRIER] == warp->live) {
        arrive_at_barrier(warp);
        return;
    }
    for (LaneState operation = LANE_AT_SHUFFLE; operation <= LANE_AT_WARP_SYNC; operation++)
        settle_meetings(warp, operation);
    if (!warp->lanes[LANE_READY])
        release_earliest(warp);
}
