/* Schedules the gangs of a block. While they meet only at plain barriers, generated code goes round them by itself and
 * nothing here runs. After any other wait, each round ends here: gangs of a warp that have met again are merged, and
 * those whose wait is over are let go. */
#include "device/cpu/gangs.h"
#include "device/cpu/grid.h"
#include "device/cpu/lane_masks.h"

/* A block that has yielded in so many rounds is taken to be waiting for another. */
enum { YIELDS_OF_WAITING_BLOCK = 4 };

typedef struct GangBarrier {
    uint32_t arrivals, expected; /* in warps; 0 expects all that live */
    uint32_t votes;
} GangBarrier;

typedef struct Schedule {
    SimdRound round;
    CpuBlock *block;
    uint32_t warp_count, live_warps;
    uint32_t yields;
    bool has_released, has_yielded; /* in this round */
    GangBarrier barriers[CPU_BARRIERS];
    SimdGang **warps; /* the first gang of each */
} Schedule;

#define EACH_GANG(gang, round)                                                                                         \
    for (SimdGang *gang = (SimdGang *)(round)->gangs; (uint8_t *)gang < (round)->end;                                  \
         gang = (SimdGang *)((uint8_t *)gang + (round)->program->frame_bytes))
#define EACH_GANG_OF_WARP(gang, first) for (SimdGang *gang = (first); gang; gang = gang->next_of_warp)

static SimdGang *new_frame(SimdRound *round)
{
    SimdGang *gang = (SimdGang *)round->end;
    round->end += round->program->frame_bytes;
    return gang;
}

static SimdGang *copy_frame(SimdRound *round, const SimdGang *gang)
{
    return memcpy(new_frame(round), gang, round->program->frame_bytes);
}

void gangs_split(SimdRound *round, const SimdGang *gang)
{
    copy_frame(round, gang);
    round->needs_scheduler = true;
}

void gangs_misaligned(CpuBlock *block, uint32_t alignment)
{
    grid_fault(block, CPU_NO_THREAD, GPULINK_FAULT_ALIGNMENT, 0,
               "misaligned access: the address is not a multiple of %u", alignment);
}

/* Returns the number of warps. */
static uint32_t start_gangs(SimdRound *round, const CpuLaunch *launch)
{
    const uint32_t one_row[3] = {launch->block_threads, 1, 1}, width = round->program->width;
    const uint32_t *size = round->program->flags & SIMD_SPANS_ROWS ? one_row : launch->block_size;
    bool whole_warps = round->program->flags & SIMD_WHOLE_WARPS;
    uint32_t thread = 0, count = 0;
    for (uint32_t z = 0; z < size[2]; z++)
        for (uint32_t y = 0; y < size[1]; y++)
            for (uint32_t x = 0, length; x < size[0]; x += length, thread += length) {
                uint32_t lane = whole_warps ? thread % CPU_WARP_LANES : 0;
                length = MIN(size[0] - x, width - lane);
                SimdGang *gang = new_frame(round);
                gang->resume = SIMD_RESUME_START;
                gang->lanes = first_lanes(length) << lane;
                gang->present = first_lanes(launch->block_threads - (thread - lane));
                gang->warp = whole_warps ? thread / CPU_WARP_LANES : count;
                gang->thread = thread - lane;
                gang->index[0] = x - lane;
                gang->index[1] = y;
                gang->index[2] = z;
                count = gang->warp + 1;
            }
    return count;
}

static const SimdPoint *point_of(const Schedule *schedule, const SimdGang *gang)
{
    return &schedule->round.program->points[gang->waits_at - SIMD_RESUME_FIRST_POINT];
}

static bool is_waiting(const SimdGang *gang)
{
    return gang->resume == SIMD_RESUME_IDLE;
}

/* Drops the gangs that have ended, holds back those that have just come to a wait, and lists them by warp. */
static void take_stock(Schedule *schedule)
{
    SimdRound *round = &schedule->round;
    uint32_t frame_bytes = round->program->frame_bytes;
    memset((void *)schedule->warps, 0, schedule->warp_count * sizeof *schedule->warps);
    schedule->live_warps = 0;
    for (uint8_t *frame = round->end; frame > round->gangs;) {
        frame -= frame_bytes;
        if (((SimdGang *)frame)->lanes == 0 && (round->end -= frame_bytes) != frame)
            memcpy(frame, round->end, frame_bytes);
    }
    EACH_GANG (gang, round) {
        if (!is_waiting(gang)) {
            gang->waits_at = gang->resume;
            gang->resume = SIMD_RESUME_IDLE;
            gang->arrived = false;
        }
        gang->next_of_warp = schedule->warps[gang->warp];
        schedule->live_warps += !gang->next_of_warp;
        schedule->warps[gang->warp] = gang;
    }
}

/* ---- Merging ---- */

static void copy_lanes(void *to, const void *from, size_t size, uint32_t lanes)
{
    EACH_BIT (lane, lanes)
        memcpy((uint8_t *)to + lane * size, (const uint8_t *)from + lane * size, size);
}

static bool can_merge(const Schedule *schedule, const SimdGang *a, const SimdGang *b)
{
    if (!a->lanes || !b->lanes || a->waits_at != b->waits_at || a->arrived != b->arrived ||
        memcmp(a->index, b->index, sizeof a->index) != 0)
        return false;
    const SimdPoint *point = point_of(schedule, a);
    const SimdSlot *slots = schedule->round.program->slots + point->first_slot;
    for (const SimdSlot *slot = slots; slot < slots + point->slot_count; slot++)
        if (slot->kind == SIMD_SLOT_SCALAR &&
            memcmp((const uint8_t *)a + slot->offset, (const uint8_t *)b + slot->offset, slot->size) != 0)
            return false;
    return true;
}

static void merge(const Schedule *schedule, SimdGang *to, SimdGang *from)
{
    const SimdPoint *point = point_of(schedule, to);
    const SimdSlot *slots = schedule->round.program->slots + point->first_slot;
    for (const SimdSlot *slot = slots; slot < slots + point->slot_count; slot++) {
        uint8_t *target = (uint8_t *)to + slot->offset, *source = (uint8_t *)from + slot->offset;
        if (slot->kind == SIMD_SLOT_VECTOR)
            copy_lanes(target, source, slot->size, from->lanes);
        for (unsigned i = 0; slot->kind == SIMD_SLOT_BITS && i < slot->size; i++)
            target[i] ^= (target[i] ^ source[i]) & (from->lanes >> 8 * i);
    }
    for (uint32_t row = 0; point->wait >= SIMD_WAIT_WARP_SYNC && row <= point->operand_count; row++)
        copy_lanes(to->rows[row], from->rows[row], sizeof(uint32_t), from->lanes);
    to->votes += from->votes;
    to->lanes |= from->lanes;
    from->lanes = 0;
}

/* Gangs at the same point can be one if they agree on all that is uniform. Returns whether any were merged. */
static bool merge_gangs(const Schedule *schedule)
{
    bool any = false;
    EACH_GANG (gang, &schedule->round)
        EACH_GANG_OF_WARP (other, gang->next_of_warp)
            if (can_merge(schedule, gang, other)) {
                merge(schedule, other, gang);
                any = true;
            }
    return any;
}

/* ---- Warp operations ---- */

static void release(Schedule *schedule, SimdGang *gang)
{
    gang->resume = gang->waits_at;
    schedule->has_released = true;
}

static bool waits_for(const Schedule *schedule, const SimdGang *gang, uint32_t wait)
{
    return is_waiting(gang) && point_of(schedule, gang)->wait == wait;
}

/* The lanes whose partners are all there, with the same mask. */
static uint32_t ready_lanes(const SimdRow members, uint32_t waiting, uint32_t live)
{
    uint32_t ready = 0, named = 0;
    for (uint32_t rest = waiting, group; rest; rest &= ~group) {
        uint32_t mask = members[__builtin_ctz(rest)];
        group = 0;
        for (uint32_t lane = 0; lane < CPU_WARP_LANES; lane++)
            group |= (uint32_t)(members[lane] == mask) << lane;
        group &= rest;
        ready |= mask & live & ~group ? 0 : group;
        named |= mask;
    }
    /* Masks that overlap but differ pass on hardware, if all their lanes are there. */
    return ready || named & live & ~waiting ? ready : waiting;
}

static void exchange_operands(const Schedule *schedule, SimdGang *first, uint32_t wait, uint32_t ready, uint32_t count)
{
    for (uint32_t row = 1; row <= count; row++) {
        SimdRow all = {0};
        EACH_GANG_OF_WARP (gang, first)
            if (waits_for(schedule, gang, wait))
                copy_lanes(all, gang->rows[row], sizeof *all, gang->lanes & ready);
        EACH_GANG_OF_WARP (gang, first)
            if (gang->lanes & ready)
                memcpy(gang->rows[row], all, sizeof all);
    }
}

/* Leaves those lanes of the gang that are not ready waiting in a frame of their own. */
static void keep_back(Schedule *schedule, SimdGang *gang, uint32_t ready)
{
    if (!(gang->lanes & ready) || !(gang->lanes & ~ready))
        return;
    gang->next_of_warp = copy_frame(&schedule->round, gang);
    gang->next_of_warp->lanes &= ~ready;
    gang->lanes &= ready;
}

static void settle_operation(Schedule *schedule, SimdGang *first, const SimdPoint *point, uint32_t live)
{
    SimdRow members = {0};
    uint32_t waiting = 0;
    EACH_GANG_OF_WARP (gang, first)
        if (waits_for(schedule, gang, point->wait)) {
            copy_lanes(members, gang->rows[0], sizeof *members, gang->lanes);
            waiting |= gang->lanes;
        }
    uint32_t ready = ready_lanes(members, waiting, live);
    EACH_GANG_OF_WARP (gang, first)
        keep_back(schedule, gang, ready);
    exchange_operands(schedule, first, point->wait, ready, point->operand_count);
    EACH_GANG_OF_WARP (gang, first)
        if (gang->lanes & ready)
            release(schedule, gang);
}

/* ---- Barriers ---- */

static uint32_t barrier_of(const Schedule *schedule, const SimdGang *gang)
{
    return schedule->round.program->flags & SIMD_PLAIN_BARRIERS ? 0 : gang->barrier % CPU_BARRIERS;
}

static void settle_barrier(Schedule *schedule, uint32_t number)
{
    GangBarrier *barrier = &schedule->barriers[number];
    if (!barrier->arrivals || barrier->arrivals < (barrier->expected ? barrier->expected : schedule->live_warps))
        return;
    EACH_GANG (gang, &schedule->round)
        if (is_waiting(gang) && gang->arrived && barrier_of(schedule, gang) == number) {
            gang->votes = barrier->votes;
            release(schedule, gang);
        }
    *barrier = (GangBarrier){0};
}

/* A warp arrives as a whole, once all its gangs have come to the same barrier. */
static void arrive(Schedule *schedule, SimdGang *first)
{
    uint32_t number = barrier_of(schedule, first);
    EACH_GANG_OF_WARP (gang, first) {
        uint32_t wait = point_of(schedule, gang)->wait;
        if (!is_waiting(gang) || gang->arrived || wait < SIMD_WAIT_BARRIER || wait > SIMD_WAIT_ARRIVE ||
            barrier_of(schedule, gang) != number)
            return;
    }
    GangBarrier *barrier = &schedule->barriers[number];
    barrier->arrivals++;
    if (!(schedule->round.program->flags & SIMD_PLAIN_BARRIERS))
        barrier->expected = howmany(first->barrier_threads, CPU_WARP_LANES);
    EACH_GANG_OF_WARP (gang, first) {
        gang->arrived = true;
        if (point_of(schedule, gang)->wait == SIMD_WAIT_COUNT)
            barrier->votes += gang->votes;
        else if (point_of(schedule, gang)->wait == SIMD_WAIT_ARRIVE)
            release(schedule, gang);
    }
    settle_barrier(schedule, number);
}

/* ---- Rounds ---- */

static void settle_warp(Schedule *schedule, SimdGang *first)
{
    uint32_t live = 0;
    EACH_GANG_OF_WARP (gang, first)
        live |= gang->lanes;
    EACH_GANG_OF_WARP (gang, first) {
        const SimdPoint *point = point_of(schedule, gang);
        gang->present = live;
        if (point->wait == SIMD_WAIT_YIELD) {
            gang->resume = gang->waits_at;
            schedule->has_yielded = true;
        } else if (point->wait >= SIMD_WAIT_WARP_SYNC && is_waiting(gang)) {
            settle_operation(schedule, first, point, live);
        }
    }
    arrive(schedule, first);
}

static void report_deadlock(const Schedule *schedule)
{
    const SimdGang *gang = (const SimdGang *)schedule->round.gangs;
    uint32_t lane = __builtin_ctz(gang->lanes);
    if (point_of(schedule, gang)->wait >= SIMD_WAIT_WARP_SYNC)
        grid_fault(schedule->block, gang->thread + lane, GPULINK_FAULT_DEADLOCK, 0,
                   "deadlock: a warp operation with the mask 0x%08x can never complete", gang->rows[0][lane]);
    grid_fault(schedule->block, gang->thread + lane, GPULINK_FAULT_DEADLOCK, 0,
               "deadlock: a barrier can never complete");
}

/* Returns false when all gangs have ended. */
static bool settle(Schedule *schedule)
{
    take_stock(schedule);
    if (merge_gangs(schedule))
        take_stock(schedule);
    if (!schedule->live_warps)
        return false;
    schedule->has_released = schedule->has_yielded = false;
    for (uint32_t warp = 0; warp < schedule->warp_count; warp++)
        if (schedule->warps[warp])
            settle_warp(schedule, schedule->warps[warp]);
    for (uint32_t number = 0; number < CPU_BARRIERS; number++) /* warps that it waited for may have ended */
        settle_barrier(schedule, number);
    if (!schedule->has_released && !schedule->has_yielded)
        report_deadlock(schedule);
    if (schedule->has_yielded)
        grid_yield(schedule->block, ++schedule->yields >= YIELDS_OF_WAITING_BLOCK);
    schedule->round.needs_scheduler = false;
    EACH_GANG (gang, &schedule->round)
        schedule->round.needs_scheduler |= is_waiting(gang);
    return true;
}

static __attribute__((noinline)) void schedule_rest(CpuBlock *block, const SimdRound *round, uint32_t warp_count)
{
    SimdGang *warps[CPU_MAX_BLOCK_THREADS];
    Schedule schedule = {*round, block, warp_count, .warps = warps};
    while (schedule.round.needs_scheduler && settle(&schedule))
        round->program->run(block, &schedule.round);
}

void gangs_run_block(CpuBlock *block, const SimdProgram *program)
{
    uint8_t *frames = block->scratch + align_up(block->launch.block_threads, CPU_WARP_LANES) * program->local_bytes;
    SimdRound round = {program, frames, frames, .patience = SIMD_PATIENCE};
    uint32_t warp_count = start_gangs(&round, &block->launch);
    program->run(block, &round);
    if (round.needs_scheduler)
        schedule_rest(block, &round, warp_count);
}
