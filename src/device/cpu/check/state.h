/* How the checker works, and the state that its files share.
 *
 * Each block has a clock, which moves on whenever any of its threads synchronises. Every access is stamped with its
 * block, its thread and that time, and the shadow of each word of memory keeps the stamps of the last write and of two
 * reads. A new access races with one of those unless that happened before it. Mostly a comparison settles this: the
 * stamp is older than the block's last barrier, or than the warp's last __syncwarp, or it is the thread's own. All
 * other order, such as through atomics and mbarriers, is passed along as Knowledge.
 *
 * Asynchronous work has stamps of its own, on a channel. Not even the thread that started it comes after it, until a
 * wait teaches it so.
 *
 * Most accesses cannot race, and deferred.c keeps them out of the shadows until that is in doubt. Copies and fills have
 * no stamps at all; transfers.c holds them against those of kernels.
 *
 * Once a kernel has been promoted, most of its blocks may run as wide code, of which wide_calls.c hears much less.
 *
 * The verdict rests on this order alone, and not on the schedule that happened to run. */
#ifndef GPULINK_DEVICE_CPU_CHECK_STATE_H
#define GPULINK_DEVICE_CPU_CHECK_STATE_H

#include "device/cpu/addresses.h"
#include "device/cpu/check/checker.h"
#include "device/cpu/check/hooks.h"
#include "device/cpu/check/knowledge.h"
#include "device/cpu/check/shadows.h"
#include "device/cpu/lane_masks.h"
#include "device/reports.h"
#include "target/abi/cpu_check.h"
#include "target/routines/routines.h"

#define INLINE static inline __attribute__((always_inline))

/* Before a loop whose turns do not depend on each other. */
#ifdef __clang__
#define INDEPENDENT_TURNS _Pragma("clang loop interleave(enable)")
#else
#define INDEPENDENT_TURNS _Pragma("GCC ivdep")
#endif

/* -1 for the lanes of a mask and 0 for the others, in a form that compilers turn into vectors. */
INLINE int32_t lane_is_in(uint32_t lanes, unsigned lane)
{
#define FOUR_BITS(n) 1u << (n), 2u << (n), 4u << (n), 8u << (n)
    static const uint32_t bits[] = {FOUR_BITS(0),  FOUR_BITS(4),  FOUR_BITS(8),  FOUR_BITS(12),
                                    FOUR_BITS(16), FOUR_BITS(20), FOUR_BITS(24), FOUR_BITS(28)};
#undef FOUR_BITS
    return -(int32_t)((lanes & bits[lane]) != 0);
}

/* ---- Threads ---- */

/* An mbarrier, a named barrier, or a word through which threads release and acquire. */
typedef struct Meeting {
    Knowledge *gathered;  /* from those who have come to the current phase */
    Knowledge *completed; /* what anyone who passes it learns */
} Meeting;

typedef struct MeetingTable {
    struct MeetingEntry *entries;
} MeetingTable;

enum { KEPT_GROUPS = 16, GROUP_KINDS = 3 };

typedef enum Reach { REACH_BLOCK, REACH_DEVICE, REACH_COUNT } Reach;

typedef struct LaneHistory {
    Knowledge *known;
    Knowledge *fenced[REACH_COUNT];   /* what it knew at its last fence, which later atomic writes release */
    Knowledge *observed[REACH_COUNT]; /* what its atomic reads have seen, which its next fence acquires */
    uint32_t group_counts[GROUP_KINDS], group_times[GROUP_KINDS][KEPT_GROUPS];
    Buffer locals; /* the start and size of each live local variable */
    Buffer local_taints;
    uint32_t passed_taints[PASSED_TAINTS]; /* of the last call's arguments, or of its results */
} LaneHistory;

/* Where a thread is, for a report. */
typedef struct ThreadPlace {
    uint32_t line, thread;
} ThreadPlace;

/* Two accesses to one address that nothing orders; the first is the one that was made later. */
typedef struct Race {
    Stamp stamps[2];
    AccessSite sites[2];
    uintptr_t address;
    const CheckedVariable *variable;
} Race;

enum { HELD_RACES = 4 };

typedef struct CheckedWarp {
    uint32_t live;
    uint32_t synced_at; /* what any lane did before this time, every lane comes after */
    uint32_t met_at;    /* the same for reads alone, which a shuffle or a vote has waited for */
    Knowledge *known;   /* by all lanes */
    LaneHistory *lanes; /* NULL until a lane has a history of its own */
    bool lanes_know_more, has_fenced, has_observed;
    bool lanes_fenced_apart;                         /* or observed, since they last all met */
    uint32_t at_counted_barrier, at_cluster_barrier; /* lanes that have arrived */
    uint32_t barrier_generation;
    ThreadPlace barrier_place;
    uint32_t cluster_arrivals;
    uint32_t parted_lanes;  /* that have done a warp operation apart from lanes that it named */
    uint32_t tainted_lanes; /* in every store so far of a run */
    uint32_t multiplied_at, multiply_line;
    bool has_written, has_written_shared;
    uint8_t held_count;
    Race *held; /* in which it was the reader, while it had written nothing */
} CheckedWarp;

typedef struct CountedBarrier {
    Meeting meeting;
    uint32_t arrivals, generation;
} CountedBarrier;

/* The offsets between which some accesses lie. Those of a lattice give each thread a slot of its own, at a fixed
 * distance from that of the thread before, so they cannot race with each other. */
typedef struct Territory {
    uint32_t lattice; /* thread 0's slot plus half the size of a slot; or one of the two below */
    uint32_t start, end;
    bool has_writes;
} Territory;

enum { KEPT_TERRITORIES = 4, NO_LATTICE = 1, ALL_UPDATES = 3 /* which do not race with each other either */ };

/* What a block has done with its shared memory since its last barrier, while no two threads have met there. */
typedef struct SharedFilter {
    uint32_t *owners; /* for each word, who has used it in which epoch */
    size_t capacity;
    uint32_t epoch;
    Buffer log;
    size_t filtered_bytes; /* of the log, which `owners` reflects */
    Territory territories[KEPT_TERRITORIES];
    uint32_t territory_count;
    bool needs_owners;      /* since the territories could not keep the threads apart */
    bool is_off, stays_off; /* until the next barrier; and until the block's end */
} SharedFilter;

typedef struct CheckedBlock {
    const CpuBlock *abi;
    Stamp first_stamp; /* its serial number alone */
    uint32_t time;
    bool has_accessed;     /* at this time */
    uint32_t barrier_time; /* what any thread did before this time, every thread comes after */
    Meeting barrier;       /* its `completed` is known by all threads */
    /* A barrier also passes on what threads have fenced and observed, as when all fence and then one sets a flag. */
    Meeting fenced[REACH_COUNT], observed[REACH_COUNT];
    uint32_t barrier_generation;
    uint32_t awaited_barriers, awaited_line; /* a bit for each at which threads wait for the whole block */
    const void *idle_hook;                   /* see checker_idle_hook */
    bool has_knowledge;                      /* anything in it may need freeing */
    bool has_polled, has_set_flag;
    Knowledge *finished_reads; /* of other blocks, as their flags have told */
    uint32_t grid_arrivals;    /* at the barrier of a cooperative launch */
    struct Visit *visits;
    ThreadPlace barrier_place, parted_at[2]; /* the second is where warps once met at different barriers */
    uint32_t live_when_parted;
    CountedBarrier counted[CPU_BARRIERS];
    Shadow shared, tensor_memory;
    SharedFilter filter;
    CheckedWarp warps[CPU_MAX_BLOCK_THREADS / CPU_WARP_LANES];
} CheckedBlock;

/* Before anything is allocated for the block, or for one of its warps. */
static inline void block_gains_knowledge(CheckedBlock *block)
{
    block->has_knowledge = true;
    block->idle_hook = NULL;
}

enum { CACHED_SHADOWS = 8, KEPT_ORIGINS = 64 };

/* Where a taint came from, kept for the report. */
typedef struct TaintOrigin {
    uint32_t taint;
    Stamp stamp;
    uintptr_t address;
    const CheckedVariable *variable;
} TaintOrigin;

enum { READ_BATCHES = 8, READS_IN_BATCH = 16 };

/* Reads by whole warps at one place in wide code, which have yet to go into their allocation's log. */
typedef struct ReadBatch {
    const WideAccesses *accesses;
    Shadow *shadow;
    uintptr_t lowest_origin, origin_range; /* within which such a read is in bounds and initialised */
    uint32_t count;
    struct {
        Stamp stamp;
        uintptr_t origin;
    } reads[READS_IN_BATCH];
} ReadBatch;

/* The serial numbers of some blocks. */
typedef struct Serials {
    uint32_t first, count;
} Serials;

struct CheckedCluster {
    CheckedLaunch *launch;
    uint32_t launch_id, number; /* the second counts the clusters that this has served */
    uint32_t line_user;         /* for global memory */
    uint32_t block_count, warp_count;
    bool has_taints;
    /* For wide code. A cluster is in doubt once anything has been found, or let pass because of the values. */
    bool is_doubtful, is_trying_model, has_model;
    bool follows_no_taints; /* while wide code calls a hook */
    uint32_t writing_warps; /* of the model: those that wrote shared memory */
    CheckedBlock *blocks[CPU_MAX_CLUSTER_BLOCKS];
    MeetingTable meetings; /* in shared memory, and what is released within a block */
    Knowledge *cluster_barrier[2];
    Shadow *shadows[CACHED_SHADOWS];
    uint64_t shadows_as_of;
    unsigned seat;
    uint32_t ordered_launch; /* the last that was found to come before this one */
    Serials recalled[2];     /* of the last launches that a stamp showed to be unordered, and ordered */
    struct LaunchReport *last_report;
    TaintOrigin origins[KEPT_ORIGINS];
    uint32_t open_batches; /* a bit for each that has reads */
    ReadBatch batches[READ_BATCHES];
};

static inline unsigned first_lane(uint32_t mask)
{
    return (unsigned)__builtin_ctz(mask);
}

/* Of a fixed argument. */
static inline uint32_t hook_number(const HookCall *call, unsigned argument)
{
    return ((const uint32_t *)call->arguments)[argument];
}

/* Of another argument, or of the result that follows them. */
static inline void *hook_row(const HookCall *call, unsigned argument)
{
    return call->frame + hook_number(call, argument);
}

static inline uint32_t hook_word(const HookCall *call, unsigned argument, unsigned lane)
{
    return ((const uint32_t *)hook_row(call, argument))[lane];
}

/* Of an argument that is the same in all lanes. */
static inline uint32_t hook_constant(const HookCall *call, unsigned argument)
{
    return hook_word(call, argument, first_lane(call->actor.mask));
}

static inline void fill_lanes(uint32_t *row, uint32_t lanes, uint32_t value)
{
    INDEPENDENT_TURNS
    for (unsigned lane = 0; lane < CPU_WARP_LANES; lane++)
        row[lane] ^= (row[lane] ^ value) & (uint32_t)lane_is_in(lanes, lane);
}

static inline Stamp actor_stamp(const Actor *actor, unsigned lane)
{
    return actor->block->first_stamp | (Stamp)actor->block->time << TIME_SHIFT | (actor->first_thread + lane);
}

/* ---- Launches ---- */

/* What is remembered of a launch after its end. */
typedef struct LaunchRecord {
    uint32_t id;
    LaunchOrder order;
    uint32_t first_serial, grid[3], block[3];
    const gpulink_kernel_info *kernel; /* may be gone once later launches are ordered after it */
    bool has_ended;
    bool may_signal; /* it has polled or fenced, and so may have agreed with the host when memory is whose */
} LaunchRecord;

typedef enum TransferKind { TRANSFER_READS, TRANSFER_WRITES, TRANSFER_FILLS, TRANSFER_FREES } TransferKind;

/* What a stream does to memory between its launches. */
typedef struct Transfer {
    LaunchOrder order;
    TransferKind kind;
    uintptr_t start;
    gpulink_pitch pitch;
    gpulink_box box;
} Transfer;

enum { KEPT_LAUNCHES = 128 };

struct Checker {
    Heap *heap;
    pthread_mutex_t lock; /* of all below */
    Ranges shadows;
    Shadow *retired; /* freed while kernels ran, which may still look at them */
    atomic_uint_fast64_t retirements;
    unsigned running;
    uint32_t last_id, next_serial;
    LaunchRecord launches[KEPT_LAUNCHES]; /* by id */
    Transfer transfers[KEPT_LAUNCHES];    /* by number, with two places for each */
    MeetingTable meetings;                /* in global memory */
    atomic_bool has_freed_in_stream;
    atomic_bool has_copied_unwritten; /* into global memory; until then all variables of modules are written */
    atomic_bool has_meetings;
};

typedef enum WideVerdict { WIDE_UNDECIDED, WIDE_SUITS, WIDE_DOES_NOT_SUIT } WideVerdict;

struct CheckedLaunch {
    Checker *checker;
    Grid *grid;
    LaunchRecord record;
    atomic_bool may_signal;
    _Atomic WideVerdict wide_verdict;
    pthread_mutex_t lock; /* of the reports */
    struct LaunchReport *reports;
    size_t report_count;
};

#define X(id, function, fixed) Hook hook_##function;
CHECK_HOOKS(X)
#undef X

/* ---- launches.c ---- */

/* Whether a launch that is not the cluster's own is known to be ordered with it. One that is forgotten is. */
bool launch_is_ordered(CheckedCluster *cluster, uint32_t id);

bool stamp_is_of_ordered_launch(CheckedCluster *cluster, Stamp stamp);
bool launch_has_stamp(const LaunchRecord *record, Stamp stamp);

/* The launch of a stamp; its id is 0 if it is forgotten. */
LaunchRecord launch_of_stamp(const CheckedLaunch *launch, Stamp stamp);

/* ---- transfers.c ---- */

/* Holds a launch that has just ended against the transfers so far. It must still count as running. */
void check_launch_against_transfers(Checker *checker, const LaunchRecord *launch);

/* ---- clusters.c ---- */

__attribute__((noreturn)) void actor_lacks_memory(const Actor *actor);
LaneHistory *lane_histories(const Actor *actor);

/* In place of checker_start_cluster. */
void start_wide_block(CheckedCluster *cluster, const CpuBlock *abi);

/* ---- wide_blocks.c ---- */

/* Does nothing unless the code is checked wide code. */
void judge_launch_for_wide_code(CheckedLaunch *launch, const CpuKernel *code, bool is_at_start);

/* ---- order.c ---- */

/* A time that all accesses of the block so far lie before, and none to come. */
uint32_t block_tick(CheckedBlock *block);

bool knowledge_tells_of(const Knowledge *knowledge, Stamp stamp);

/* Whether that lane has learnt of the access. */
bool lane_knows(const Actor *actor, unsigned lane, Stamp earlier);

/* Adds all that the lanes come after. */
void release_to(const Actor *actor, uint32_t lanes, Knowledge **knowledge);
void acquire_from(const Actor *actor, uint32_t lanes, Knowledge *knowledge);

/* Moves what the lanes know beyond their warp into `knowledge`, for those who will all learn it. */
void pool_lane_knowledge(const Actor *actor, uint32_t lanes, Knowledge **knowledge);

/* Lanes that meet pass on what they have fenced and observed, as when all fence and then one sets a flag. */
void share_fences(const Actor *actor, uint32_t lanes);

/* Before an atomic or volatile write: releases to the words what its ordering, or an earlier fence, says. */
struct WarpAccess;
void release_by_write(const struct WarpAccess *access, uint32_t lanes);

void meetings_clear(MeetingTable *table);

/* ---- shadows.c ---- */

/* Of the allocation that holds the address, with its lines; or NULL. */
Shadow *shadow_of_global(const Actor *actor, uintptr_t address);

/* Whether a stream has freed the allocation before this launch, although the heap still has it. */
bool is_freed_in_stream(const Actor *actor, uintptr_t address, Range *allocation);

/* With `remembers` the next answer is quick, but no block of the launch may be running. */
bool shadows_show_all_written(Checker *checker, Range allocation, bool remembers);

/* Gives the bytes at `destination` the state of those at `source`. */
void shadows_copy_written(Checker *checker, uintptr_t destination, uintptr_t source, size_t size);

void forget_retired_shadows(CheckedCluster *cluster);

/* One that the cluster has asked for lately, even if it has been freed since forget_retired_shadows. */
static inline Shadow *cached_shadow(const CheckedCluster *cluster, uintptr_t address)
{
    for (Shadow *const *cached = cluster->shadows; cached < cluster->shadows + CACHED_SHADOWS && *cached; cached++)
        if (address - (*cached)->range.start < (*cached)->range.size)
            return *cached;
    return NULL;
}

/* The same as shadow_of_global, if the cluster has asked for it lately. */
static inline Shadow *recent_shadow(const CheckedCluster *cluster, uintptr_t address)
{
    if (cluster->shadows_as_of != atomic_load_explicit(&cluster->launch->checker->retirements, memory_order_relaxed))
        return NULL;
    return cached_shadow(cluster, address);
}

/* The heap calls this when it releases what starts there. */
void shadows_retire(void *context, uintptr_t start);

/* The caller holds the checker's lock. */
void shadows_free_retired(Checker *checker);

/* ---- races.c ---- */

/* What comparisons alone can tell of the order, as a few bounds. */
typedef struct Horizon {
    Stamp first;      /* the block's first stamp */
    Stamp by_barrier; /* how far from that stamps are older than the last barrier */
    Stamp by_warp;    /* and than the warp's last __syncwarp */
} Horizon;

enum { RUN_OF_ONE = 0, RUN_OF_EIGHT = 3, RUN_OF_ALL = LANE_BITS };

/* Where a warp's lanes go. They fall into runs, within which the addresses go up by a step. */
typedef struct Spread {
    uintptr_t origin;
    uintptr_t lowest, highest; /* of the lanes that take part */
    uint32_t run_shift;        /* one of RUN_OF_* */
    uint32_t step;
    int32_t starts[CPU_WARP_LANES]; /* of each run, from the origin; the first is 0 in a RUN_OF_ALL */
} Spread;

/* The lanes of one warp access one allocation, or one block's shared memory, once for each item. Most functions look
 * at just the current one. */
typedef struct WarpAccess {
    const Actor *actor;
    const HookedAccess *items;
    uint32_t count;
    AccessSite site; /* these three are the current item's */
    AccessManner manner;
    int32_t offset;
    Stamp stamp; /* of lane 0 */
    const CheckedVariable *variable;
    const HookCall *call; /* NULL if it is replayed from a log: it then cannot race with what came before, and its warp
                             may be gone */
    const void *values;   /* that the current item writes */
    Shadow *shadow;
    Spread spread;
} WarpAccess;

/* The rows that follow the items: each one's taints, and then each one's values. */
static inline void *item_row(const HookCall *call, const HookedAccess *item, bool is_value)
{
    const HookedAccesses *all = call->arguments;
    return call->frame +
           ((const uint32_t *)(all->items + all->count))[(is_value ? all->count : 0) + (item - all->items)];
}

/* For `count` items that lie side by side: whether all 32 lanes' bytes do too. */
static inline bool is_seamless(const WarpAccess *access, uint32_t lanes, uint32_t count, AccessSite site)
{
    return lanes == UINT32_MAX && access->spread.run_shift == RUN_OF_ALL &&
           access->spread.step == count << site.size_shift;
}

static inline void select_item(WarpAccess *access, const HookedAccess *item)
{
    access->site = item->site;
    access->manner = item->manner;
    access->offset = item->offset;
    access->manner.has_value &= access->call != NULL;
    if (access->manner.has_value)
        access->values = item_row(access->call, item, true);
}

static inline uintptr_t address_of_lane(const WarpAccess *access, unsigned lane)
{
    const Spread *spread = &access->spread;
    return spread->origin + (uintptr_t)access->offset + (uintptr_t)spread->starts[lane >> spread->run_shift] +
           (uintptr_t)(lane & ((1u << spread->run_shift) - 1)) * spread->step;
}

static inline uintptr_t lowest_address(const WarpAccess *access)
{
    return access->spread.lowest + (uintptr_t)access->offset;
}

static inline uintptr_t end_of_access(const WarpAccess *access)
{
    return access->spread.highest + (uintptr_t)access->offset + (1u << access->site.size_shift);
}

/* Whether each lane accesses the word after that of the lane before. */
static inline bool is_in_order(uint32_t run_shift, uint32_t step, AccessSite site, AccessManner manner)
{
    return run_shift == RUN_OF_ALL && step == 1 << WORD_SHIFT && site.size_shift == WORD_SHIFT &&
           manner.alignment_shift >= WORD_SHIFT;
}

/* A launch that faults may leave such a lock taken, so the wait ends then. */
void wait_for_lock(const CheckedCluster *cluster, atomic_bool *is_locked);

INLINE void take_lock(const Actor *actor, atomic_bool *is_locked)
{
    if (atomic_exchange_explicit(is_locked, true, memory_order_acquire))
        wait_for_lock(actor->cluster, is_locked);
}

INLINE void drop_lock(atomic_bool *is_locked)
{
    atomic_store_explicit(is_locked, false, memory_order_release);
}

static inline Horizon horizon_of(const Actor *actor)
{
    return (Horizon){actor->block->first_stamp, (Stamp)actor->block->barrier_time << TIME_SHIFT,
                     (Stamp)actor->warp->synced_at << TIME_SHIFT};
}

/* Holds the lanes' accesses against earlier ones, and records them, for each item in turn. */
void check_races(WarpAccess *access, uint32_t lanes);

/* The same for an access from a log, with the horizon that it had. */
void record_replayed(WarpAccess *access, uint32_t lanes, const Horizon *horizon);

/* Leaves out the lanes whose store repeats what memory holds. */
uint32_t lanes_that_change_memory(WarpAccess *access, uint32_t lanes);

/* ---- locals.c ---- */

void check_generic_local(const WarpAccess *access, unsigned lane, uint32_t offset);

/* ---- visits.c ---- */

/* For an access to shared memory other than the block's own. */
void note_visit(const WarpAccess *access, uint32_t lanes);

/* When threads of a block in a cluster have ended. */
void check_visits(const Actor *actor);

/* ---- deferred.c ---- */

typedef bool AccessTest(void *context, Stamp stamp, AccessSite site, Range bytes);

/* Whether the test holds for a read in the log; it need not be put to those outside the range. The caller holds the
 * log's lock. */
bool any_logged_read(ReadLog *log, Range range, AccessTest *test, void *context);

/* At a block's start, and at its barriers. The first is false if memory is short. */
bool filter_start(SharedFilter *filter, size_t shared_bytes, bool is_usable);
void filter_start_epoch(SharedFilter *filter);

/* ---- race_reports.c ---- */

void report_race(const Actor *actor, Race race);

void report_held_races(const Actor *actor);

/* Before each write. */
static inline void note_write(const Actor *actor)
{
    if (actor->warp->held_count && !actor->warp->has_written)
        report_held_races(actor);
    actor->warp->has_written = true;
}

/* ---- initialisation.c ---- */

/* False means only that it is not quick to see. */
bool span_is_written(const Shadow *shadow, uintptr_t start, uintptr_t end);

/* For a span with gaps: whether the first byte is written, for each item and each of the 32 lanes of one run. */
bool run_is_written(const Shadow *shadow, uintptr_t origin, uint32_t step, const HookedAccess *items, uint32_t count);

/* For a write that has no taints. */
void mark_written(const WarpAccess *access, uint32_t lanes);

/* Gives each lane the taint of what it reads. */
void find_taints(const WarpAccess *access, uint32_t lanes, uint32_t *taints);

uint32_t taint_of_local(const Actor *actor, unsigned lane, uint32_t line);

/* Records what the lanes write, or reports it if it is a tainted result. */
void note_taints(const WarpAccess *access, uint32_t lanes, const uint32_t *taints);

/* ---- reports.c ---- */

typedef struct Culprit {
    Stamp stamp;
    uint32_t line;
    const char *action; /* such as "write of 4 bytes" */
} Culprit;

enum { ACTION_BYTES = 48 };

/* Words the action in `text`. */
Culprit culprit_of_access(Stamp stamp, AccessSite site, char text[ACTION_BYTES]);
ReportedAccess describe_culprit(const LaunchRecord *launch, Culprit culprit);

/* Counts a finding. If it is the first between these lines, returns a report whose text is the caller's to write. */
CheckReport *report_finding(const Actor *actor, FindingKind kind, Culprit here, Culprit other);

/* The same without building the culprits: counts it and returns true if it has been reported. */
bool report_is_repeated(const Actor *actor, FindingKind kind, uint32_t line, uint32_t other_line);

/* Such as "offset 8 of the shared variable 'tile'". */
void describe_memory(const Actor *actor, uintptr_t address, const CheckedVariable *variable, char *text, size_t size);
void describe_allocation(Range allocation, uintptr_t address, char *text, size_t size);
const char *variable_name(const CheckedVariable *variable);

void reports_pass_on(CheckedLaunch *launch);

#endif
