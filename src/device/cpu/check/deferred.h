/* The part of deferred.c that nearly every access takes, for the hooks to inline. */
#ifndef GPULINK_DEVICE_CPU_CHECK_DEFERRED_H
#define GPULINK_DEVICE_CPU_CHECK_DEFERRED_H

#include "device/cpu/check/state.h"

enum { MOST_SHARED_LOG_BYTES = 4 << 20, NO_DIAGONAL = 1 };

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
    if (run_shift == RUN_OF_ONE)
        memcpy(starts, spread->starts, sizeof spread->starts);
    return true;
}

/* ---- Shared memory ---- */

/* Brings the owners up to date. False if the log's last entry meets another thread's. */
bool claim_logged_words(SharedFilter *filter, uintptr_t window);

/* Moves the log, up to that size, into the cells, and checks the access in full. */
void stop_deferring(WarpAccess *access, uint32_t lanes, size_t log_size);

INLINE uintptr_t diagonal_of(const WarpAccess *access)
{
    const HookedAccess *item = access->items;
    bool has_one = access->count == 1 && !item->site.is_update &&
                   is_in_order(access->spread.run_shift, access->spread.step, item->site, item->manner);
    return has_one ? access->spread.origin + (uintptr_t)item->offset - (access->actor->first_thread << WORD_SHIFT)
                   : NO_DIAGONAL;
}

/* This and order_global_access take the place of check_races, and call it when they must. Words need no owners until
 * something is written, off the diagonal. */
INLINE void order_shared_access(WarpAccess *access, uint32_t lanes, bool writes)
{
    CheckedBlock *block = access->actor->block;
    SharedFilter *filter = &block->filter;
    size_t size_before = filter->log.size;
    if (!filter->is_off && access->shadow == &block->shared && !access->items->manner.work &&
        size_before < MOST_SHARED_LOG_BYTES && log_access(&filter->log, access, lanes)) {
        uintptr_t diagonal = diagonal_of(access);
        filter->diagonal = !filter->diagonal || filter->diagonal == diagonal ? diagonal : NO_DIAGONAL;
        filter->has_writes |= writes;
        if (!filter->has_writes || filter->diagonal != NO_DIAGONAL ||
            claim_logged_words(filter, block->shared.range.start))
            return;
    }
    stop_deferring(access, lanes, size_before);
}

/* ---- Global memory ---- */

/* For an allocation whose reads may still lie in logs. */
void order_unsettled_access(WarpAccess *access, uint32_t lanes, bool writes);

INLINE bool defer_read_at_once(const WarpAccess *access, uint32_t lanes)
{
    const CheckedCluster *cluster = access->actor->cluster;
    ReadLog *log = &access->shadow->read_logs[cluster->seat % READ_LOGS];
    take_lock(access->actor, &log->is_locked);
    bool is_deferred = log->launch_id == cluster->launch_id && log->entries.size < log->room &&
                       !access->shadow->writer && log_access(&log->entries, access, lanes);
    drop_lock(&log->is_locked);
    return is_deferred;
}

INLINE void order_global_access(WarpAccess *access, uint32_t lanes, bool writes)
{
    if (atomic_load_explicit(&access->shadow->settled_writer, memory_order_acquire) ==
        access->actor->cluster->launch_id)
        check_races(access, lanes, horizon_of(access->actor));
    else if (writes || !defer_read_at_once(access, lanes))
        order_unsettled_access(access, lanes, writes);
}

#endif
