/* Happens-before: what fences, atomics, mbarriers and the waits for asynchronous work teach a thread.
 *
 * A word that threads release to only ever gathers knowledge. A write releases before it is made, and a read acquires
 * after it is made. So whatever host threads do in between, a reader never learns less than PTX promises it. */
#include "device/cpu/check/state.h"

#include <stdlib.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

typedef struct MeetingEntry {
    uintptr_t address;
    Meeting meeting;
    UT_hash_handle hh;
} MeetingEntry;

static Meeting *find_meeting(const MeetingTable *table, uintptr_t address)
{
    MeetingEntry *entry;
    HASH_FIND(hh, table->entries, &address, sizeof address, entry);
    return entry ? &entry->meeting : NULL;
}

/* NULL if memory is short. */
static Meeting *make_meeting(MeetingTable *table, uintptr_t address)
{
    Meeting *meeting = find_meeting(table, address);
    MeetingEntry *entry = meeting ? NULL : calloc(1, sizeof *entry);
    if (!entry)
        return meeting;
    entry->address = address;
    HASH_ADD(hh, table->entries, address, sizeof address, entry);
    if (entry->hh.tbl)
        return &entry->meeting;
    free(entry);
    return NULL;
}

void meetings_clear(MeetingTable *table)
{
    MeetingEntry *entry = table->entries;
    HASH_CLEAR(hh, table->entries);
    for (MeetingEntry *next; entry; entry = next) {
        next = entry->hh.next;
        knowledge_forget(&entry->meeting.gathered);
        knowledge_forget(&entry->meeting.completed);
        free(entry);
    }
}

static Meeting *cluster_meeting(const Actor *actor, uintptr_t address)
{
    Meeting *meeting = make_meeting(&actor->cluster->meetings, address);
    if (!meeting)
        actor_lacks_memory(actor);
    return meeting;
}

/* ---- What a thread knows ---- */

uint32_t block_tick(CheckedBlock *block)
{
    block->time += block->has_accessed && block->time < LAST_TIME;
    block->has_accessed = false;
    return block->time;
}

bool knowledge_tells_of(const Knowledge *knowledge, Stamp stamp)
{
    uint32_t time = stamp_time(stamp), thread = stamp_thread(stamp);
    return knowledge &&
           (time < knowledge_time(knowledge, knowledge_key(stamp, thread / CPU_WARP_LANES), thread % CPU_WARP_LANES) ||
            (!stamp_channel(stamp) && time < knowledge_time(knowledge, knowledge_key(stamp, WHOLE_BLOCK), 0)));
}

bool lane_knows(const Actor *actor, unsigned lane, Stamp earlier)
{
    const CheckedWarp *warp = actor->warp;
    return knowledge_tells_of(warp->known, earlier) || knowledge_tells_of(actor->block->barrier.completed, earlier) ||
           (warp->lanes_know_more && knowledge_tells_of(warp->lanes[lane].known, earlier));
}

static void add_times(Knowledge **knowledge, uint64_t key, uint32_t lanes, uint32_t time, uint32_t others_time)
{
    uint32_t times[CPU_WARP_LANES];
    for (unsigned lane = 0; lane < CPU_WARP_LANES; lane++)
        times[lane] = lanes >> lane & 1 ? time : others_time;
    knowledge_add(knowledge, key, times);
}

static uint64_t warp_key(const Actor *actor, unsigned channel)
{
    return knowledge_key(actor->block->first_stamp | (Stamp)channel << CHANNEL_SHIFT,
                         actor->first_thread / CPU_WARP_LANES);
}

void release_to(const Actor *actor, uint32_t lanes, Knowledge **knowledge)
{
    CheckedBlock *block = actor->block;
    const CheckedWarp *warp = actor->warp;
    Knowledge *own = NULL;
    block_gains_knowledge(block);
    knowledge_set(&own, block->barrier.completed);
    knowledge_learn(&own, warp->known);
    EACH_BIT (lane, warp->lanes_know_more ? lanes : 0)
        knowledge_learn(&own, warp->lanes[lane].known);
    if (block->barrier_generation)
        add_times(&own, knowledge_key(block->first_stamp, WHOLE_BLOCK), 0, 0, block->barrier_time);
    add_times(&own, warp_key(actor, 0), lanes, block_tick(block), warp->synced_at);
    knowledge_learn(knowledge, own);
    knowledge_forget(&own);
}

void acquire_from(const Actor *actor, uint32_t lanes, Knowledge *knowledge)
{
    CheckedWarp *warp = actor->warp;
    if (!knowledge || !lanes)
        return;
    block_gains_knowledge(actor->block);
    if (!(warp->live & ~lanes)) {
        knowledge_learn(&warp->known, knowledge);
        return;
    }
    LaneHistory *histories = lane_histories(actor);
    warp->lanes_know_more = true;
    /* Lanes that knew the same will know the same, and share it. */
    Knowledge *before = NULL, *after = knowledge;
    EACH_BIT (lane, lanes) {
        Knowledge **known = &histories[lane].known;
        if (*known == before) {
            knowledge_set(known, after);
            continue;
        }
        knowledge_set(&before, *known);
        knowledge_learn(known, knowledge);
        after = *known;
    }
    knowledge_forget(&before);
}

void pool_lane_knowledge(const Actor *actor, uint32_t lanes, Knowledge **knowledge)
{
    CheckedWarp *warp = actor->warp;
    EACH_BIT (lane, warp->lanes_know_more ? lanes : 0) {
        knowledge_learn(knowledge, warp->lanes[lane].known);
        knowledge_forget(&warp->lanes[lane].known);
    }
    warp->lanes_know_more &= (warp->live & ~lanes) != 0;
}

/* ---- Fences and atomics ---- */

static void note_signal(const Actor *actor)
{
    atomic_bool *may_signal = &actor->cluster->launch->may_signal;
    if (!atomic_load_explicit(may_signal, memory_order_relaxed))
        atomic_store_explicit(may_signal, true, memory_order_relaxed);
}

void share_fences(const Actor *actor, uint32_t lanes)
{
    CheckedWarp *warp = actor->warp;
    for (Reach reach = REACH_BLOCK; warp->lanes_fenced_apart && reach < REACH_COUNT; reach++) {
        Knowledge *fenced = NULL, *observed = NULL;
        EACH_BIT (lane, lanes) {
            knowledge_learn(&fenced, warp->lanes[lane].fenced[reach]);
            knowledge_learn(&observed, warp->lanes[lane].observed[reach]);
        }
        EACH_BIT (lane, lanes) {
            knowledge_set(&warp->lanes[lane].fenced[reach], fenced);
            knowledge_set(&warp->lanes[lane].observed[reach], observed);
        }
        knowledge_forget(&fenced);
        knowledge_forget(&observed);
    }
    warp->lanes_fenced_apart &= (warp->live & ~lanes) != 0;
}

void hook_fence(const HookCall *call)
{
    const Actor *actor = &call->actor;
    Reach reach = (AccessSite){.bits = hook_number(call, 0)}.has_block_scope ? REACH_BLOCK : REACH_DEVICE;
    AccessManner manner = {.bits = hook_number(call, 1)};
    LaneHistory *lanes = lane_histories(actor);
    for (Reach within = REACH_BLOCK; manner.acquires && within <= reach; within++)
        acquire_from(actor, actor->mask, actor->block->observed[within].completed);
    EACH_BIT (lane, manner.acquires && actor->warp->has_observed ? actor->mask : 0) {
        for (Reach within = REACH_BLOCK; within <= reach; within++) {
            acquire_from(actor, 1u << lane, lanes[lane].observed[within]);
            knowledge_forget(&lanes[lane].observed[within]);
        }
    }
    if (!manner.releases)
        return;
    if (reach == REACH_DEVICE)
        note_signal(actor);
    Knowledge *known = NULL;
    release_to(actor, actor->mask, &known);
    EACH_BIT (lane, actor->mask) {
        for (Reach within = REACH_BLOCK; within <= reach; within++)
            knowledge_set(&lanes[lane].fenced[within], known);
    }
    knowledge_forget(&known);
    actor->warp->has_fenced = actor->warp->lanes_fenced_apart = true;
}

/* A word in global memory has no phases. Its `completed` has what was released, and its `gathered` the finished reads.
 */
static void release_to_device(const Actor *actor, uintptr_t address, Meeting released)
{
    Checker *checker = actor->cluster->launch->checker;
    pthread_mutex_lock(&checker->lock);
    Meeting *meeting = make_meeting(&checker->meetings, address);
    if (meeting) {
        knowledge_learn(&meeting->completed, released.completed);
        knowledge_learn(&meeting->gathered, released.gathered);
    }
    checker->has_meetings = true;
    pthread_mutex_unlock(&checker->lock);
    if (!meeting)
        actor_lacks_memory(actor);
}

static bool is_grid_barrier(const Actor *actor, uintptr_t address)
{
    const Grid *grid = actor->cluster->launch->grid;
    return address - (uintptr_t)&grid->barrier < sizeof grid->barrier;
}

/* A release and an acquire may have different sizes, as when one covers a flag and the value beside it. The grid's
 * barrier has a meeting for every other phase, so that a block which leaves it late does not learn what another has
 * done since. */
static uintptr_t meeting_address(const Actor *actor, uintptr_t address)
{
    return (address & -(uintptr_t)sizeof(uint32_t)) +
           (is_grid_barrier(actor, address) ? actor->block->grid_arrivals % 2 : 0);
}

/* Loads have their values before a barrier lets a thread go on to set a flag. So whoever waits for that flag may
 * overwrite what they read, even without fences. Thrust's algorithms that work in place rely on it. */
static void tell_of_finished_reads(const Actor *actor, uintptr_t flag)
{
    CheckedBlock *block = actor->block;
    block->has_knowledge = block->has_set_flag = true;
    add_times(&block->finished_reads, knowledge_key(block->first_stamp, WHOLE_BLOCK), 0, 0, block->barrier_time);
    release_to_device(actor, meeting_address(actor, flag), (Meeting){.gathered = block->finished_reads});
}

void release_by_write(const WarpAccess *access, uint32_t lanes)
{
    const Actor *actor = access->actor;
    const CheckedWarp *warp = actor->warp;
    AccessManner manner = access->manner;
    bool reaches_device = !access->site.has_block_scope && !(access->shadow && access->shadow->is_shared);
    uintptr_t first = address_of_lane(access, first_lane(lanes));
    actor->block->grid_arrivals += is_grid_barrier(actor, first);
    if (reaches_device && !access->site.is_update && powerof2(lanes) && actor->block->barrier_generation)
        tell_of_finished_reads(actor, first);
    if (reaches_device && manner.releases)
        note_signal(actor);
    if (!manner.releases && !warp->has_fenced && !actor->block->fenced[REACH_BLOCK].completed)
        return;
    Knowledge *released[REACH_COUNT] = {0};
    for (Reach reach = REACH_BLOCK; reach < REACH_COUNT; reach++) {
        knowledge_set(&released[reach], actor->block->fenced[reach].completed);
        if (manner.releases)
            release_to(actor, lanes, &released[reach]);
        EACH_BIT (lane, warp->has_fenced && !manner.releases ? lanes : 0)
            knowledge_learn(&released[reach], warp->lanes[lane].fenced[reach]);
    }
    uintptr_t last = 0;
    EACH_BIT (lane, released[REACH_BLOCK] ? lanes : 0) {
        uintptr_t address = meeting_address(actor, address_of_lane(access, lane));
        if (address == last)
            continue;
        knowledge_learn(&cluster_meeting(actor, address)->completed, released[REACH_BLOCK]);
        if (released[REACH_DEVICE] && reaches_device)
            release_to_device(actor, address, (Meeting){.completed = released[REACH_DEVICE]});
        last = address;
    }
    knowledge_forget(&released[REACH_BLOCK]);
    knowledge_forget(&released[REACH_DEVICE]);
}

static void observe(const Actor *actor, uint32_t lanes, Knowledge *knowledge, Reach reach, bool acquires)
{
    if (acquires)
        acquire_from(actor, lanes, knowledge);
    EACH_BIT (lane, knowledge && !acquires ? lanes : 0) {
        knowledge_learn(&lane_histories(actor)[lane].observed[reach], knowledge);
        actor->warp->has_observed = actor->warp->lanes_fenced_apart = true;
    }
}

static void observe_on_device(const Actor *actor, uint32_t lanes, uintptr_t address, bool acquires)
{
    Checker *checker = actor->cluster->launch->checker;
    Meeting released = {0};
    pthread_mutex_lock(&checker->lock);
    const Meeting *meeting = find_meeting(&checker->meetings, address);
    if (meeting) {
        knowledge_set(&released.completed, meeting->completed);
        knowledge_set(&released.gathered, meeting->gathered);
    }
    pthread_mutex_unlock(&checker->lock);
    observe(actor, lanes, released.completed, REACH_DEVICE, acquires);
    actor->block->has_knowledge |= released.gathered != NULL;
    knowledge_learn(&actor->block->finished_reads, released.gathered);
    knowledge_forget(&released.completed);
    knowledge_forget(&released.gathered);
}

void hook_observed(const HookCall *call)
{
    const Actor *actor = &call->actor;
    Checker *checker = actor->cluster->launch->checker;
    AccessSite site = {.bits = hook_number(call, 0)};
    AccessManner manner = {.bits = hook_number(call, 1)};
    actor->block->has_polled |= manner.decides;
    if (manner.decides && !site.has_block_scope && (!site.is_update || manner.polls))
        note_signal(actor);
    bool looks_far = checker->has_meetings && !site.has_block_scope;
    const uint64_t *addresses = hook_row(call, 2);
    for (uint32_t rest = looks_far || actor->cluster->meetings.entries ? actor->mask : 0, lanes; rest; rest &= ~lanes) {
        uintptr_t address = addresses[first_lane(rest)];
        lanes = 0;
        EACH_BIT (lane, rest)
            lanes |= (uint32_t)(addresses[lane] == address) << lane;
        const Meeting *near = find_meeting(&actor->cluster->meetings, meeting_address(actor, address));
        observe(actor, lanes, near ? near->completed : NULL, REACH_BLOCK, manner.acquires);
        if (looks_far)
            observe_on_device(actor, lanes, meeting_address(actor, address), manner.acquires);
    }
}

/* ---- Groups of asynchronous work ---- */

static unsigned group_kind(AsyncWork work)
{
    return work == ASYNC_COPY ? 0 : work == ASYNC_WGMMA ? 2 : 1;
}

void hook_commit(const HookCall *call)
{
    const Actor *actor = &call->actor;
    LaneHistory *lanes = lane_histories(actor);
    unsigned kind = group_kind(hook_constant(call, 0));
    uint32_t time = block_tick(actor->block);
    EACH_BIT (lane, actor->mask)
        lanes[lane].group_times[kind][lanes[lane].group_counts[kind]++ % KEPT_GROUPS] = time;
}

/* Lanes that wait together learn of each other's work too, as they are in step. */
void hook_wait(const HookCall *call)
{
    const Actor *actor = &call->actor;
    const LaneHistory *lanes = lane_histories(actor);
    AsyncWork work = hook_constant(call, 0);
    uint32_t pending = MIN(hook_constant(call, 1), KEPT_GROUPS - 1), times[CPU_WARP_LANES] = {0};
    unsigned kind = group_kind(work);
    EACH_BIT (lane, actor->mask) {
        uint32_t count = lanes[lane].group_counts[kind];
        times[lane] = count > pending ? lanes[lane].group_times[kind][(count - pending - 1) % KEPT_GROUPS] : 0;
    }
    if (work == ASYNC_WGMMA)
        actor->warp->multiplied_at = MAX(actor->warp->multiplied_at, times[first_lane(actor->mask)]);
    Knowledge *done = NULL;
    knowledge_add(&done, warp_key(actor, work), times);
    if (work == ASYNC_BULK)
        knowledge_add(&done, warp_key(actor, ASYNC_BULK_READS), times);
    acquire_from(actor, actor->mask, done);
    knowledge_forget(&done);
}

/* ---- mbarriers ---- */

/* The first of `rest`, and all others that name the same mbarrier. */
static Meeting *next_mbarrier(const Actor *actor, const HookCall *call, unsigned argument, uint32_t rest,
                              uint32_t *lanes)
{
    uint32_t offset = hook_word(call, argument, first_lane(rest));
    *lanes = 0;
    EACH_BIT (lane, rest)
        *lanes |= (uint32_t)(hook_word(call, argument, lane) == offset) << lane;
    return cluster_meeting(actor, (uintptr_t)(call->actor.block->abi->shared + (int32_t)offset));
}

void hook_work_arrive(const HookCall *call)
{
    const Actor *actor = &call->actor;
    for (uint32_t rest = actor->mask, lanes; rest; rest &= ~lanes) {
        Meeting *meeting = next_mbarrier(actor, call, 1, rest, &lanes);
        unsigned channel = channel_of(hook_constant(call, 0), hook_word(call, 1, first_lane(lanes)));
        add_times(&meeting->gathered, warp_key(actor, channel), lanes, block_tick(actor->block), 0);
    }
}

void hook_arrive(const HookCall *call)
{
    const Actor *actor = &call->actor;
    for (uint32_t rest = actor->mask, lanes; rest; rest &= ~lanes) {
        Meeting *meeting = next_mbarrier(actor, call, 0, rest, &lanes);
        release_to(actor, lanes, &meeting->gathered);
    }
}

void hook_phase_done(const HookCall *call)
{
    const Actor *actor = &call->actor;
    for (uint32_t rest = actor->mask, lanes; rest; rest &= ~lanes) {
        Meeting *meeting = next_mbarrier(actor, call, 0, rest, &lanes);
        knowledge_set(&meeting->completed, meeting->gathered);
    }
}

void hook_phase_seen(const HookCall *call)
{
    const Actor *actor = &call->actor;
    uint32_t passed = 0;
    EACH_BIT (lane, actor->mask)
        passed |= hook_word(call, 1, lane) << lane;
    for (uint32_t rest = passed, lanes; rest; rest &= ~lanes) {
        const Meeting *meeting = next_mbarrier(actor, call, 0, rest, &lanes);
        acquire_from(actor, lanes, meeting->completed);
    }
}
