/* The part of deferred.c that nearly every access takes, for the hooks to inline. */
#ifndef GPULINK_DEVICE_CPU_CHECK_DEFERRED_H
#define GPULINK_DEVICE_CPU_CHECK_DEFERRED_H

#include "device/cpu/check/state.h"

enum { MOST_SHARED_LOG_BYTES = 4 << 20, PREFETCH_BYTES = 512 };

/* A WarpAccess in a log. The starts of its runs follow the items, unless it has only one run. */
typedef struct LogEntry {
    Stamp stamp;
    uintptr_t origin;
    uint32_t lanes;
    uint32_t time_and_count; /* the block's barrier_time, times 256, plus the number of items */
    uint32_t step_and_run;   /* the step, times 256, plus the run's shift */
    HookedAccess items[1];
} LogEntry;

INLINE size_t entry_bytes(uint32_t count, uint32_t run_shift)
{
    size_t starts = run_shift == RUN_OF_ALL ? 0 : CPU_WARP_LANES >> run_shift;
    return sizeof(LogEntry) + (size_t)count / 2 * 2 * sizeof(HookedAccess) + starts * sizeof(int32_t);
}

/* False if memory is short. */
INLINE bool log_access(Buffer *log, const WarpAccess *access, uint32_t lanes)
{
    const Spread *spread = &access->spread;
    uint32_t count = access->count, run_shift = spread->run_shift;
    size_t bytes = entry_bytes(count, run_shift);
    LogEntry *entry = (LogEntry *)(log->data + log->size);
    if (log->size + bytes < log->capacity)
        log->size += bytes;
    else if (!(entry = (LogEntry *)buffer_extend(log, bytes)))
        return false;
    entry->stamp = access->stamp;
    entry->origin = spread->origin;
    entry->lanes = lanes;
    entry->time_and_count = access->actor->block->barrier_time << 8 | count;
    entry->step_and_run = spread->step << 8 | run_shift;
    HookedAccess *items = (HookedAccess *)((uint8_t *)entry + offsetof(LogEntry, items));
    items[0] = access->items[0];
    if (count > 1)
        memcpy(items + 1, access->items + 1, (count - 1) * sizeof *items);
    int32_t *starts = (int32_t *)(items + count);
    for (unsigned run = 0; run_shift == RUN_OF_EIGHT && run < CPU_WARP_LANES / 8; run++)
        starts[run] = spread->starts[run];
    for (unsigned run = 0; run_shift == RUN_OF_ONE && run < CPU_WARP_LANES; run++)
        starts[run] = spread->starts[run];
    return true;
}

/* ---- Shared memory ---- */

/* Brings the owners up to date. False if the log's last entry meets another thread's. */
bool claim_logged_words(SharedFilter *filter, uintptr_t window);

/* Moves the log into the cells. Until the next barrier, accesses are checked in full. */
void stop_deferring(const Actor *actor);

/* For accesses of the offsets from `start` up to `end`. */
INLINE uint32_t lattice_of(const WarpAccess *access, uint32_t lanes, uint32_t start, uint32_t end)
{
    if (access->items->site.is_update)
        return ALL_UPDATES;
    uint32_t step = access->spread.step,
             width = end - start - (uint32_t)(access->spread.highest - access->spread.lowest);
    bool has_slots = access->spread.run_shift == RUN_OF_ALL && step >= sizeof(uint32_t) && powerof2(step) &&
                     (start & (step - 1)) + width <= step;
    return has_slots ? (start & -step) - (access->actor->first_thread + first_lane(lanes)) * step + step / 2
                     : NO_LATTICE;
}

/* Adds the accesses to their territory, in whole words as the owners have them. False if that leaves open whether two
 * threads meet. */
INLINE bool settle_in_territory(SharedFilter *filter, uint32_t lattice, uint32_t start, uint32_t end, bool writes)
{
    start &= -(uint32_t)sizeof(uint32_t);
    end = (uint32_t)align_up(end, sizeof(uint32_t));
    /* The last place is for reads, which need no lattice. */
    Territory *own = NULL, *after = filter->territories + filter->territory_count;
    for (Territory *other = filter->territories; other < after; other++) {
        if (other->lattice == lattice)
            own = other;
        else if ((writes || other->has_writes) && start < other->end && other->start < end)
            return false;
    }
    if (writes && lattice == NO_LATTICE)
        return false;
    if (own) {
        own->start = MIN(own->start, start);
        own->end = MAX(own->end, end);
        own->has_writes |= writes;
    } else if (filter->territory_count < KEPT_TERRITORIES - (lattice != NO_LATTICE)) {
        *after = (Territory){lattice, start, end, writes};
        filter->territory_count++;
    } else {
        return false;
    }
    return true;
}

/* Logs accesses of the block's own shared memory, of the addresses from `start` up to `end`. False if they must be
 * checked in full. */
INLINE bool defer_shared_access(const WarpAccess *access, uint32_t lanes, uintptr_t start, uintptr_t end, bool writes)
{
    CheckedBlock *block = access->actor->block;
    SharedFilter *filter = &block->filter;
    size_t size_before = filter->log.size;
    if (filter->is_off)
        return false;
    if (!access->items->manner.work && size_before < MOST_SHARED_LOG_BYTES && log_access(&filter->log, access, lanes)) {
        uint32_t first = (uint32_t)(start - block->shared.range.start),
                 after = (uint32_t)(end - block->shared.range.start);
        if (!filter->needs_owners &&
            (settle_in_territory(filter, lattice_of(access, lanes, first, after), first, after, writes) ||
             (!writes && settle_in_territory(filter, NO_LATTICE, first, after, false))))
            return true;
        filter->needs_owners = true;
        if (claim_logged_words(filter, block->shared.range.start))
            return true;
    }
    filter->log.size = size_before;
    stop_deferring(access->actor);
    return false;
}

/* This and order_global_access take the place of check_races, and call it when they must. */
INLINE void order_shared_access(WarpAccess *access, uint32_t lanes, uintptr_t start, uintptr_t end, bool writes)
{
    CheckedBlock *block = access->actor->block;
    if (access->shadow == &block->shared) {
        if (defer_shared_access(access, lanes, start, end, writes))
            return;
        block->filter.stays_off |= access->items->manner.work; /* asynchronous work outlasts barriers */
    } else {
        note_visit(access, lanes);
    }
    check_races(access, lanes);
}

/* ---- Global memory ---- */

/* For an allocation whose reads may still lie in logs. */
void order_unsettled_access(WarpAccess *access, uint32_t lanes, bool writes);

INLINE ReadLog *lock_read_log(const WarpAccess *access)
{
    ReadLog *log = &access->shadow->read_logs[access->actor->cluster->seat % READ_LOGS];
    take_lock(access->actor, &log->is_locked);
    return log;
}

INLINE bool takes_reads(const ReadLog *log, const WarpAccess *access)
{
    return log->launch_id == access->actor->cluster->launch_id && log->entries.size < log->room &&
           !access->shadow->writer;
}

/* Taking a lock waits for all stores before it, so their lines had better be there. */
INLINE bool log_read(ReadLog *log, const WarpAccess *access, uint32_t lanes)
{
    __builtin_prefetch(log->entries.data + log->entries.size + PREFETCH_BYTES, true);
    return log_access(&log->entries, access, lanes);
}

INLINE bool defer_read_at_once(const WarpAccess *access, uint32_t lanes)
{
    ReadLog *log = lock_read_log(access);
    bool is_deferred = takes_reads(log, access) && log_read(log, access, lanes);
    drop_lock(&log->is_locked);
    return is_deferred;
}

INLINE void order_global_access(WarpAccess *access, uint32_t lanes, bool writes)
{
    if (writes && access->actor->block->has_set_flag && !(lanes = lanes_that_change_memory(access, lanes)))
        return;
    if (atomic_load_explicit(&access->shadow->settled_writer, memory_order_acquire) ==
        access->actor->cluster->launch_id)
        check_races(access, lanes);
    else if (writes || !defer_read_at_once(access, lanes))
        order_unsettled_access(access, lanes, writes);
}

#endif
