/* Barriers and warp operations: the order that they give, and the threads that fail to take part. */
#include "device/cpu/check/state.h"
#include "host/host.h"

#include <stdio.h>

static Culprit culprit_at(const Actor *actor, ThreadPlace place, const char *action)
{
    return (Culprit){actor->block->first_stamp | place.thread, place.line, action};
}

static void report_barrier(const Actor *actor, ThreadPlace here, ThreadPlace other, const char *why)
{
    CheckReport *report = report_finding(actor, FINDING_BARRIER, culprit_at(actor, here, "waits at this barrier"),
                                         culprit_at(actor, other, "waits at this one instead"));
    if (report)
        snprintf(report->text, sizeof report->text, "%s", why);
}

/* ---- Warp operations ---- */

/* The first of `rest`, and all others that name the same mask. */
static uint32_t lanes_with_same_mask(const HookCall *call, uint32_t rest)
{
    uint32_t mask = hook_word(call, 1, first_lane(rest)), lanes = 0;
    for (unsigned lane = 0; lane < CPU_WARP_LANES; lane++)
        lanes |= (uint32_t)(hook_word(call, 1, lane) == mask) << lane;
    return lanes & rest;
}

static void check_membership(const Actor *actor, uint32_t line, uint32_t lanes, uint32_t mask)
{
    if (!(lanes & ~mask))
        return;
    unsigned lane = first_lane(lanes & ~mask);
    CheckReport *report =
        report_finding(actor, FINDING_BARRIER, (Culprit){actor_stamp(actor, lane), line, "takes part"}, (Culprit){0});
    if (report)
        snprintf(report->text, sizeof report->text, "lane %u is not in the mask 0x%08x of its warp operation", lane,
                 mask);
}

/* Whether every lane that takes part names the whole warp. */
INLINE bool names_all(const HookCall *call)
{
    const uint32_t *masks = hook_row(call, 1);
    uint32_t left_out = 0;
    for (unsigned lane = 0; lane < CPU_WARP_LANES; lane++)
        left_out |= ~masks[lane] & (uint32_t)lane_is_in(call->actor.mask, lane);
    return !left_out;
}

/* A shuffle or a vote does not order the lanes' own accesses. But it is how a lane that has waited for other warps
 * tells the rest, as in cooperative groups' reductions, so it passes on what they have learnt. */
static void share_what_was_learnt(const Actor *actor, uint32_t mask)
{
    CheckedWarp *warp = actor->warp;
    share_fences(actor, mask);
    Knowledge *learnt = NULL;
    pool_lane_knowledge(actor, mask, &learnt);
    acquire_from(actor, mask & warp->live, learnt);
    knowledge_forget(&learnt);
}

CPU_VECTOR_CLONES void hook_members(const HookCall *call)
{
    const Actor *actor = &call->actor;
    bool is_plain = names_all(call) && !actor->warp->lanes_fenced_apart && !actor->warp->lanes_know_more;
    for (uint32_t rest = is_plain ? 0 : actor->mask, lanes; rest; rest &= ~lanes) {
        lanes = lanes_with_same_mask(call, rest);
        uint32_t mask = hook_word(call, 1, first_lane(lanes));
        check_membership(actor, hook_number(call, 0), lanes, mask);
        share_what_was_learnt(actor, mask);
    }
    actor->warp->met_at = block_tick(actor->block);
}

CPU_VECTOR_CLONES void hook_warp_sync(const HookCall *call)
{
    const Actor *actor = &call->actor;
    CheckedWarp *warp = actor->warp;
    for (uint32_t rest = actor->mask, lanes; rest; rest &= ~lanes) {
        lanes = names_all(call) ? rest : lanes_with_same_mask(call, rest);
        uint32_t mask = hook_word(call, 1, first_lane(lanes));
        check_membership(actor, hook_number(call, 0), lanes, mask);
        share_fences(actor, mask);
        if (!(warp->live & ~mask)) {
            warp->synced_at = block_tick(actor->block);
            pool_lane_knowledge(actor, mask, &warp->known);
        } else if (mask & (mask - 1)) {
            Knowledge *shared = NULL;
            release_to(actor, mask, &shared);
            acquire_from(actor, mask, shared);
            knowledge_forget(&shared);
        }
    }
}

/* ---- Barriers for the whole block ---- */

static uint32_t live_threads(const Actor *actor)
{
    uint32_t count = 0;
    for (uint32_t warp = 0; warp < actor->cluster->warp_count; warp++)
        count += (uint32_t)__builtin_popcount(actor->block->warps[warp].live);
    return count;
}

/* The lanes of a warp must all come to the same aligned barrier. Different warps need not, since specialised ones meet
 * from different code. But if they once did, and later some are left alone at one of those barriers because the others
 * have ended, then part of the block had skipped a barrier. */
static void check_alignment(const Actor *actor, ThreadPlace place)
{
    CheckedBlock *block = actor->block;
    CheckedWarp *warp = actor->warp;
    if (warp->barrier_generation == block->barrier_generation + 1 && warp->barrier_place.line != place.line)
        report_barrier(actor, warp->barrier_place, place, "only part of a warp reaches a barrier that all of it must");
    warp->barrier_generation = block->barrier_generation + 1;
    warp->barrier_place = place;
    if (!block->barrier_place.line) {
        block->barrier_place = place;
    } else if (block->barrier_place.line != place.line) {
        block->parted_at[0] = block->barrier_place;
        block->parted_at[1] = place;
        block->live_when_parted = UINT32_MAX;
    }
}

static void check_parting(const Actor *actor, uint32_t line)
{
    CheckedBlock *block = actor->block;
    uint32_t live = live_threads(actor);
    bool is_second = line == block->parted_at[1].line;
    if (block->live_when_parted == UINT32_MAX)
        block->live_when_parted = live;
    else if (live < block->live_when_parted && (is_second || line == block->parted_at[0].line))
        report_barrier(actor, block->parted_at[!is_second], block->parted_at[is_second],
                       "only part of a block reaches a barrier");
}

static void gather_fences(const Actor *actor)
{
    const CheckedWarp *warp = actor->warp;
    for (Reach reach = REACH_BLOCK; reach < REACH_COUNT && (warp->has_fenced || warp->has_observed); reach++) {
        const Knowledge *last = NULL;
        EACH_BIT (lane, actor->mask) {
            if (warp->lanes[lane].fenced[reach] != last)
                knowledge_learn(&actor->block->fenced[reach].gathered, warp->lanes[lane].fenced[reach]);
            last = warp->lanes[lane].fenced[reach];
            knowledge_learn(&actor->block->observed[reach].gathered, warp->lanes[lane].observed[reach]);
        }
    }
}

static void pass_fences_on(CheckedBlock *block)
{
    for (Reach reach = REACH_BLOCK; reach < REACH_COUNT; reach++) {
        knowledge_set(&block->fenced[reach].completed, block->fenced[reach].gathered);
        knowledge_set(&block->observed[reach].completed, block->observed[reach].gathered);
    }
}

INLINE void gather_for_block(const Actor *actor)
{
    const CheckedWarp *warp = actor->warp;
    if (!warp->lanes && !warp->known)
        return;
    gather_fences(actor);
    pool_lane_knowledge(actor, actor->mask, &actor->block->barrier.gathered);
    knowledge_learn(&actor->block->barrier.gathered, actor->warp->known);
}

static void arrive_for_block(const HookCall *call, uint32_t number)
{
    const Actor *actor = &call->actor;
    uint32_t line = actor->block->awaited_line = hook_number(call, 0);
    actor->block->awaited_barriers |= 1u << number % CPU_BARRIERS;
    actor->block->idle_hook = NULL;
    if (hook_number(call, 1))
        check_alignment(actor, (ThreadPlace){line, actor->first_thread + first_lane(actor->mask)});
    gather_for_block(actor);
}

/* A whole warp that comes where the last one came has nothing to add, unless it has learnt something. */
void hook_block_barrier(const HookCall *call)
{
    arrive_for_block(call, hook_number(call, 2));
    if (!call->actor.block->has_knowledge)
        call->actor.block->idle_hook = call->arguments;
}

void checker_note_barrier(const Actor *actor, unsigned number)
{
    CheckedBlock *block = actor->block;
    if (!(block->awaited_barriers >> number & 1))
        return;
    block->awaited_barriers &= ~(1u << number);
    block->idle_hook = NULL;
    if (block->live_when_parted)
        check_parting(actor, block->awaited_line);
    block->barrier_place.line = 0;
    block->barrier_generation++;
    block->barrier_time = block_tick(block);
    if (block->barrier.gathered)
        knowledge_learn(&block->barrier.completed, block->barrier.gathered);
    if (block->fenced[REACH_BLOCK].gathered || block->observed[REACH_BLOCK].gathered ||
        block->observed[REACH_DEVICE].gathered)
        pass_fences_on(block);
    filter_start_epoch(&block->filter);
    shadow_extend_prefix(&block->shared);
}

/* ---- Barriers with a count of threads ---- */

static uint32_t arrive_at_counted(const Actor *actor, CountedBarrier *barrier, uint32_t threads)
{
    CheckedWarp *warp = actor->warp;
    uint32_t generation = barrier->generation;
    release_to(actor, actor->mask, &barrier->meeting.gathered);
    gather_fences(actor);
    warp->at_counted_barrier |= actor->mask;
    if (warp->live & ~warp->at_counted_barrier)
        return generation;
    warp->at_counted_barrier = 0;
    barrier->arrivals += CPU_WARP_LANES;
    if (barrier->arrivals >= threads) {
        barrier->arrivals = 0;
        barrier->generation++;
        knowledge_set(&barrier->meeting.completed, barrier->meeting.gathered);
        pass_fences_on(actor->block);
    }
    return generation;
}

void hook_barrier_arrive(const HookCall *call)
{
    const Actor *actor = &call->actor;
    CountedBarrier *barrier = &actor->block->counted[hook_constant(call, 2) % CPU_BARRIERS];
    uint32_t threads = hook_constant(call, 3);
    if (threads)
        fill_lanes(hook_row(call, 4), actor->mask, arrive_at_counted(actor, barrier, threads));
    else
        arrive_for_block(call, hook_constant(call, 2));
}

/* One that this count did not complete was completed by threads that ended. */
void hook_barrier_depart(const HookCall *call)
{
    const CountedBarrier *barrier = &call->actor.block->counted[hook_constant(call, 0) % CPU_BARRIERS];
    if (hook_constant(call, 1))
        acquire_from(&call->actor, call->actor.mask,
                     barrier->generation == hook_constant(call, 2) ? barrier->meeting.gathered
                                                                   : barrier->meeting.completed);
}

/* A barrier waits for threads to end, so what follows it comes after them. */
void hook_exit(const HookCall *call)
{
    const Actor *actor = &call->actor;
    gather_for_block(actor);
    if (actor->cluster->block_count > 1) {
        release_to(actor, actor->mask, &actor->cluster->cluster_barrier[0]);
        release_to(actor, actor->mask, &actor->cluster->cluster_barrier[1]);
    }
    actor->warp->live &= ~actor->mask;
    if (actor->cluster->block_count > 1)
        check_visits(actor);
}

/* ---- The cluster's barrier. No warp is more than one phase ahead of another. ---- */

void hook_cluster_arrive(const HookCall *call)
{
    const Actor *actor = &call->actor;
    CheckedWarp *warp = actor->warp;
    warp->cluster_arrivals += !warp->at_cluster_barrier;
    warp->at_cluster_barrier |= actor->mask;
    release_to(actor, actor->mask, &actor->cluster->cluster_barrier[warp->cluster_arrivals % 2]);
    if (!(warp->live & ~warp->at_cluster_barrier))
        warp->at_cluster_barrier = 0;
}

void hook_cluster_depart(const HookCall *call)
{
    const Actor *actor = &call->actor;
    acquire_from(actor, actor->mask, actor->cluster->cluster_barrier[actor->warp->cluster_arrivals % 2]);
}
