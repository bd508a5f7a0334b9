/* A thread gets a stack when it starts, and the next thread takes that over when it ends. So a kernel that never waits
 * runs as a plain loop on one stack, and one that only meets within warps needs 32. */
#include "device/cpu/abi1/team.h"

#include "device/cpu/abi1/warp.h"

#include <stdlib.h>

enum {
    STACK_RESERVE = 64 << 10,   /* below the local window, for the runtime's calls and for signal handlers */
    RECURSION_BYTES = 64 << 10, /* what every thread has beyond the kernel's own bound and the device's limit */
    FRAME_GROWTH = 4,           /* the host's frames may be this much larger than a GPU's */
    CACHE_LINE_BYTES = 64,
    PREFETCH_DISTANCE = 2, /* in threads: they mostly run in order, and each stack is a page of its own */
    STACK_STAGGER = 5 * CACHE_LINE_BYTES, /* keeps the tops of stacks out of each other's cache sets */
    POLLS_PER_TURN = 16,
    BUSY_TURNS = 256 /* a thread that keeps reading new things yields rarely, since that splits its warp */
};

typedef struct Stack {
    uint8_t *base, *top;
} Stack;

struct Team {
    ClusterRunner *runner;
    void (*entry)(void *thread);
    Fiber owner; /* the caller of team_run */
    Thread *running;
    bool seems_busy; /* a thread has yielded with news since the team last did */
    uint32_t block_count, block_threads, block_warps;
    uint32_t live_threads, cluster_phase, cluster_missing;
    BlockBarriers blocks[CPU_MAX_CLUSTER_BLOCKS];

    size_t record_bytes;
    Thread *threads; /* its allocation holds the warps and the spare stacks too */
    Warp *warps, *warps_end;
    Stack *spare_stacks;
    size_t spare_stack_count, stacks_made;

    /* Stacks have no guards between them, for the system allows too few mappings. Generated code checks its depth. */
    Pages stacks;
    size_t stack_bytes;
};

/* ---- Setting up ---- */

static void number_threads(Team *team, uint32_t rank)
{
    CpuBlock *block = &team->runner->blocks[rank].abi;
    const uint32_t *size = block->launch.block_size;
    Thread *threads = team->threads + (size_t)rank * team->block_threads;
    Warp *warps = team->warps + (size_t)rank * team->block_warps;
    uint32_t number = 0;
    for (uint32_t z = 0; z < size[2]; z++)
        for (uint32_t y = 0; y < size[1]; y++)
            for (uint32_t x = 0; x < size[0]; x++, number++) {
                uint32_t lane = number % CPU_WARP_LANES, warp = number / CPU_WARP_LANES;
                threads[number] = (Thread){.abi = {.block = block,
                                                   .local_bytes = (uint32_t)(team->stack_bytes - STACK_RESERVE),
                                                   .index = {x, y, z},
                                                   .lane = lane,
                                                   .warp = warp},
                                           .warp = &warps[warp]};
            }
    for (uint32_t i = 0; i < team->block_warps; i++)
        warps[i] = (Warp){.threads = threads + i * CPU_WARP_LANES, .block = &team->blocks[rank], .team = team};
    team->blocks[rank] = (BlockBarriers){.warps = warps};
}

static bool lay_out_records(Team *team, size_t threads, size_t warps)
{
    size_t bytes = (threads + PREFETCH_DISTANCE) * sizeof(Thread) + warps * sizeof(Warp) + threads * sizeof(Stack);
    if (bytes > team->record_bytes) {
        free(team->threads);
        if (!(team->threads = calloc(1, bytes)))
            return false;
        team->record_bytes = bytes;
    }
    team->warps = (Warp *)(team->threads + threads + PREFETCH_DISTANCE);
    team->warps_end = team->warps + warps;
    team->spare_stacks = (Stack *)team->warps_end;
    return true;
}

bool team_prepare(ClusterRunner *runner)
{
    if (!runner->team && !(runner->team = calloc(1, sizeof *runner->team)))
        return false;
    Team *team = runner->team;
    const Grid *grid = runner->host_thread->grid;
    const CpuKernel *kernel = grid->launch.kernel;
    team->runner = runner;
    team->entry = kernel->entry;
    team->block_count = grid->cluster_blocks;
    team->block_threads = grid->launch.block_threads;
    team->block_warps = howmany(team->block_threads, CPU_WARP_LANES);
    team->stack_bytes = align_up(
        STACK_RESERVE + RECURSION_BYTES + FRAME_GROWTH * grid->device->stack_limit + kernel->stack_bytes, PAGE_BYTES);
    team->spare_stack_count = team->stacks_made = 0;

    size_t threads = (size_t)team->block_count * team->block_threads;
    if (!lay_out_records(team, threads, (size_t)team->block_count * team->block_warps) ||
        !pages_ensure(&team->stacks, (threads + 1) * team->stack_bytes, PAGES_SPARSE))
        return false;
    for (uint32_t rank = 0; rank < team->block_count; rank++)
        number_threads(team, rank);
    return true;
}

void team_free(Team *team)
{
    if (!team)
        return;
    free(team->threads);
    pages_free(&team->stacks);
    free(team);
}

const CpuThread *team_running(const Team *team)
{
    return &team->running->abi;
}

/* ---- Choosing who runs ---- */

__attribute__((noreturn)) static void report_deadlock(const Team *team)
{
    const Warp *warp = team->warps;
    while (!warp->live)
        warp++;
    uint32_t lane = __builtin_ctz(warp->live);
    const Thread *thread = &warp->threads[lane];
    const CpuThread *abi = &thread->abi;
    if ((warp->lanes[LANE_AT_BARRIER] | warp->lanes[LANE_IN_BARRIER]) >> lane & 1)
        grid_fault(abi->block, thread_number(abi), GPULINK_FAULT_DEADLOCK, abi->line,
                   "deadlock: barrier %u can never complete", thread->barrier.number);
    if (warp->lanes[LANE_IN_CLUSTER_BARRIER] >> lane & 1)
        grid_fault(abi->block, thread_number(abi), GPULINK_FAULT_DEADLOCK, abi->line,
                   "deadlock: the cluster's barrier can never complete");
    grid_fault(abi->block, thread_number(abi), GPULINK_FAULT_DEADLOCK, abi->line,
               "deadlock: a warp operation with the mask 0x%08x can never complete", thread->meeting.mask);
}

static bool release_all(Team *team, LaneState state)
{
    uint32_t any = 0;
    for (Warp *warp = team->warps; warp < team->warps_end; warp++) {
        any |= warp->lanes[state];
        warp_release(warp, state, warp->lanes[state]);
    }
    return any;
}

static Warp *ready_warp_from(const Team *team, Warp *first)
{
    Warp *warp = first;
    do {
        if (warp->lanes[LANE_READY])
            return warp;
        warp = warp + 1 == team->warps_end ? team->warps : warp + 1;
    } while (warp != first);
    return NULL;
}

/* Threads that have yielded come again only when no other can run, and after the host thread's other runners. */
static Warp *next_warp(Team *team, Warp *current)
{
    warp_settle(current);
    Warp *warp = ready_warp_from(team, current);
    if (warp || !team->live_threads)
        return warp;
    if (!release_all(team, LANE_YIELDED))
        report_deadlock(team);
    grid_yield(team->running->abi.block, !team->seems_busy);
    team->seems_busy = false;
    return ready_warp_from(team, team->warps);
}

/* NULL when all have exited. */
static inline Thread *next_thread(Team *team, Warp *warp)
{
    if (!warp->lanes[LANE_READY] && !(warp = next_warp(team, warp)))
        return NULL;
    uint32_t ready = warp->lanes[LANE_READY];
    warp->lanes[LANE_READY] = ready & (ready - 1);
    return team->running = &warp->threads[__builtin_ctz(ready)];
}

/* ---- A thread's life ---- */

static void count_cluster_arrival(Team *team)
{
    if (--team->cluster_missing)
        return;
    team->cluster_phase++;
    team->cluster_missing = team->live_threads;
    release_all(team, LANE_IN_CLUSTER_BARRIER);
}

static bool awaits_cluster(const Team *team, const Thread *thread)
{
    return thread->cluster_phase == team->cluster_phase + 1;
}

static Stack stack_of(const Thread *thread)
{
    return (Stack){thread->abi.local - STACK_RESERVE, thread->stack_top};
}

static void begin(Thread *thread, Stack stack)
{
    thread->stack_top = stack.top;
    thread->cluster_phase = thread->busy_turns = 0;
    thread->abi.local = stack.base + STACK_RESERVE;
    thread->abi.locals = NULL;
    thread->abi.polls_left = POLLS_PER_TURN;
}

/* Returns the thread that takes this one's stack over. If the next has its own already, this does not return. */
static inline Thread *finish(Team *team, Thread *thread)
{
    Warp *warp = thread->warp;
    Stack stack = stack_of(thread);
    thread->stack_top = NULL;
    team->live_threads--;
    if (!awaits_cluster(team, thread))
        count_cluster_arrival(team);
    if (!(warp->live &= ~(1u << thread->abi.lane)))
        warp_leave(warp);
    Thread *next = next_thread(team, warp);
    if (next && !next->stack_top) {
        begin(next, stack);
        return next;
    }
    team->spare_stacks[team->spare_stack_count++] = stack;
    fiber_leave(next ? &next->fiber : &team->owner, next ? next->result : 0);
}

static void run_threads(void *first)
{
    Thread *thread = first;
    Team *team = thread->warp->team;
    for (;; thread = finish(team, thread))
        team->entry(&thread->abi);
}

/* The first stack's room stays unused, for a frame that goes too deep to land in before it is checked. */
static Stack take_stack(Team *team)
{
    if (team->spare_stack_count)
        return team->spare_stacks[--team->spare_stack_count];
    size_t index = ++team->stacks_made;
    uint8_t *base = team->stacks.data + index * team->stack_bytes;
    return (Stack){base, base + team->stack_bytes - index * STACK_STAGGER % PAGE_BYTES};
}

static inline uint32_t switch_to(Team *team, Fiber *from, Thread *thread)
{
    if (!thread->stack_top) {
        begin(thread, take_stack(team));
        fiber_prepare(&thread->fiber, thread->stack_top, run_threads, thread);
    }
    return fiber_switch(from, &thread->fiber, thread->result);
}

void team_run(Team *team)
{
    for (uint32_t rank = 0; rank < team->block_count; rank++) {
        BlockBarriers *block = &team->blocks[rank];
        *block = (BlockBarriers){.warps = block->warps, .live_warps = team->block_warps};
        for (uint32_t i = 0; i < team->block_warps; i++) {
            Warp *warp = &block->warps[i];
            warp->live = warp->lanes[LANE_READY] = first_lanes(team->block_threads - i * CPU_WARP_LANES);
        }
    }
    team->live_threads = team->cluster_missing = team->block_count * team->block_threads;
    team->cluster_phase = 0;
    switch_to(team, &team->owner, next_thread(team, team->warps));
}

static void finish_on_empty_stack(void *exiting)
{
    Thread *thread = exiting;
    run_threads(finish(thread->warp->team, thread));
}

/* The thread's frames are dead, so its stack starts anew. */
void team_exit(CpuThread *caller)
{
    Thread *thread = (Thread *)caller;
    fiber_prepare(&thread->fiber, thread->stack_top, finish_on_empty_stack, thread);
    fiber_leave(&thread->fiber, 0);
}

/* ---- Waiting ---- */

static uint32_t wait_as(Thread *thread, LaneState state)
{
    Warp *warp = thread->warp;
    warp->lanes[state] |= 1u << thread->abi.lane;
    Thread *next = next_thread(warp->team, warp);
    const char *upcoming = next[PREFETCH_DISTANCE].fiber.stopped_at;
    __builtin_prefetch(upcoming);
    __builtin_prefetch(upcoming + CACHE_LINE_BYTES);
    return next == thread ? thread->result : switch_to(warp->team, &thread->fiber, next);
}

static uint32_t meet(CpuThread *caller, LaneState operation, uint32_t mask, uint32_t value, uint32_t source)
{
    Thread *thread = (Thread *)caller;
    thread->meeting.mask = mask;
    thread->meeting.value = value;
    thread->meeting.source = source % CPU_WARP_LANES;
    return wait_as(thread, operation);
}

uint32_t team_shuffle(CpuThread *caller, uint32_t mask, uint32_t value, uint32_t lane)
{
    return meet(caller, LANE_AT_SHUFFLE, mask, value, lane);
}

uint32_t team_ballot(CpuThread *caller, uint32_t mask, uint32_t predicate)
{
    return meet(caller, LANE_AT_BALLOT, mask, predicate, 0);
}

void team_warp_sync(CpuThread *caller, uint32_t mask)
{
    meet(caller, LANE_AT_WARP_SYNC, mask, 0, 0);
}

static uint32_t come_to_barrier(CpuThread *caller, uint32_t number, uint32_t threads, bool predicate, bool waits)
{
    Thread *thread = (Thread *)caller;
    thread->barrier.number = number % CPU_BARRIERS;
    thread->barrier.threads = threads;
    thread->barrier.predicate = predicate;
    thread->barrier.waits = waits;
    return wait_as(thread, LANE_AT_BARRIER);
}

uint32_t team_barrier_sync(CpuThread *caller, uint32_t number, uint32_t threads, uint32_t predicate)
{
    return come_to_barrier(caller, number, threads, predicate, true);
}

void team_barrier_arrive(CpuThread *caller, uint32_t number, uint32_t threads)
{
    come_to_barrier(caller, number, threads, false, false);
}

void team_cluster_arrive(CpuThread *caller)
{
    Thread *thread = (Thread *)caller;
    Team *team = thread->warp->team;
    if (awaits_cluster(team, thread))
        return;
    thread->cluster_phase = team->cluster_phase + 1;
    count_cluster_arrival(team);
}

void team_cluster_wait(CpuThread *caller)
{
    Thread *thread = (Thread *)caller;
    if (awaits_cluster(thread->warp->team, thread))
        wait_as(thread, LANE_IN_CLUSTER_BARRIER);
}

uint32_t team_converge(CpuThread *caller, uint32_t order)
{
    Thread *thread = (Thread *)caller;
    uint32_t depth = (uint32_t)(thread->stack_top - (uint8_t *)__builtin_frame_address(0));
    thread->position = (uint64_t)~depth << 32 | order;
    return wait_as(thread, LANE_CONVERGING);
}

void team_yield(CpuThread *caller)
{
    Thread *thread = (Thread *)caller;
    bool has_news = caller->last_poll != thread->poll_at_last_yield;
    thread->poll_at_last_yield = caller->last_poll;
    caller->polls_left = POLLS_PER_TURN;
    if (has_news && ++thread->busy_turns % BUSY_TURNS)
        return;
    thread->warp->team->seems_busy |= has_news;
    wait_as(thread, LANE_YIELDED);
}
