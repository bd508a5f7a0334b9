/* Puts off the costly part of finding races, for as long as there can be none.
 *
 * Accesses go into a log instead of the shadow's cells. For global memory that is so until the launch first writes to
 * the allocation, which it mostly never does. For shared memory it is so until two threads meet at a word that one of
 * them writes; a word of state for each word of memory shows that. At a barrier the log is dropped, since all of it
 * then comes before whatever follows. Otherwise it is replayed into the cells, and the rest is checked in full. */
#include "device/cpu/check/state.h"
#include "host/host.h"

#include <stdlib.h>

enum { MOST_SHARED_LOG_BYTES = 4 << 20, LEAST_READ_LOG_BYTES = 64 << 20 };

/* The offsets follow it if the pattern is scattered. */
typedef struct LogEntry {
    Stamp stamp;
    uintptr_t base;
    AccessSite site;
    AccessManner manner;
    uint32_t lanes;
    unsigned barrier_time : 30, pattern : 2;
} LogEntry;

INLINE size_t entry_bytes(Pattern pattern)
{
    return sizeof(LogEntry) + (pattern == PATTERN_SCATTERED ? CPU_WARP_LANES * sizeof(int32_t) : 0);
}

/* False if memory is short. */
INLINE bool append(Buffer *log, const WarpAccess *access, uint32_t lanes)
{
    size_t bytes = entry_bytes(access->pattern);
    LogEntry *entry = (LogEntry *)(log->data + log->size);
    if (log->size + bytes < log->capacity)
        log->size += bytes;
    else if (!(entry = (LogEntry *)buffer_extend(log, bytes)))
        return false;
    unsigned first = first_lane(lanes);
    uintptr_t base = access->pattern == PATTERN_SCATTERED ? access->base : lane_address(access, first);
    *entry = (LogEntry){access->stamp,  base - (access->pattern == PATTERN_IN_ORDER ? first << WORD_SHIFT : 0),
                        access->site,   access->manner,
                        lanes,          access->actor.block->barrier_time,
                        access->pattern};
    if (access->pattern == PATTERN_SCATTERED)
        memcpy(entry + 1, access->offsets, sizeof access->offsets);
    return true;
}

/* `current` lends its actor and its shadow. */
static void replay(Buffer *log, const WarpAccess *current)
{
    for (size_t at = 0; at < log->size;) {
        const LogEntry *entry = (const LogEntry *)(log->data + at);
        WarpAccess access = {current->actor,
                             entry->site,
                             entry->manner,
                             entry->stamp,
                             .shadow = current->shadow,
                             .is_replayed = true,
                             .pattern = entry->pattern,
                             .base = entry->base};
        access.manner.has_value = false;
        for (int32_t lane = 0; lane < CPU_WARP_LANES; lane++)
            access.offsets[lane] = entry->pattern == PATTERN_IN_ORDER ? lane << WORD_SHIFT : 0;
        if (entry->pattern == PATTERN_SCATTERED)
            memcpy(access.offsets, entry + 1, sizeof access.offsets);
        check_races(&access, entry->lanes,
                    (Horizon){entry->stamp >> SERIAL_SHIFT << SERIAL_SHIFT, (Stamp)entry->barrier_time << TIME_SHIFT});
        at += entry_bytes(entry->pattern);
    }
    log->size = 0;
}

/* ---- Shared memory ---- */

/* A word's owner is the epoch, these flags, and the thread unless there are several. A word that has both flags was
 * only updated atomically. */
enum { OWNER_SEVERAL = 1 << 10, OWNER_WRITES = 1 << 11, EPOCH_STEP = 1 << 12, OWNER_MARGIN = CPU_WARP_LANES };

bool filter_start(SharedFilter *filter, size_t shared_bytes, bool is_usable)
{
    size_t words = howmany(shared_bytes, sizeof(uint32_t)) + (size_t)2 * OWNER_MARGIN;
    if (filter->capacity < words) {
        free(filter->owners);
        filter->owners = calloc(words, sizeof *filter->owners);
        filter->capacity = filter->owners ? words : 0;
    }
    filter->stays_off = !is_usable;
    filter_start_epoch(filter);
    return filter->owners;
}

void filter_start_epoch(SharedFilter *filter)
{
    filter->epoch += EPOCH_STEP;
    if (!filter->epoch) {
        memset(filter->owners, 0, filter->capacity * sizeof *filter->owners);
        filter->epoch = EPOCH_STEP;
    }
    filter->log.size = filter->filtered_bytes = 0;
    filter->has_writes = false;
    filter->is_off = filter->stays_off;
}

typedef enum Use { USE_READ, USE_WRITE, USE_UPDATE } Use;

/* Gives the word's new owner, and sets bits of `clash` if the thread meets another there. It has no branches. */
INLINE uint32_t claim(uint32_t owner, uint32_t epoch, uint32_t thread, Use use, uint32_t *clash)
{
    uint32_t is_free = -(uint32_t)((owner ^ epoch) >= EPOCH_STEP), own = epoch | thread;
    uint32_t is_own = is_free | -(uint32_t)((owner & ~(uint32_t)OWNER_WRITES) == own);
    if (use == USE_UPDATE) {
        *clash = ~is_free & (owner ^ (epoch | OWNER_SEVERAL | OWNER_WRITES));
        return epoch | OWNER_SEVERAL | OWNER_WRITES;
    }
    *clash = ~is_own & (use == USE_WRITE ? 1 : owner & OWNER_WRITES);
    if (use == USE_WRITE)
        return own | OWNER_WRITES;
    return (is_free & own) | (~is_free & is_own & owner) | (~is_own & (epoch | OWNER_SEVERAL));
}

INLINE bool claim_words(const SharedFilter *filter, uintptr_t window, const LogEntry *entry, Use use)
{
    uint32_t *owners = filter->owners + OWNER_MARGIN, clashes = 0, clash, epoch = filter->epoch, lanes = entry->lanes;
    uint32_t first_thread = stamp_thread(entry->stamp);
    int32_t base = (int32_t)(entry->base - window);
    if (entry->pattern == PATTERN_IN_ORDER) {
        owners += base >> WORD_SHIFT;
        INDEPENDENT_TURNS
        for (unsigned lane = 0; lane < CPU_WARP_LANES; lane++) {
            uint32_t is_in = (uint32_t)lane_is_in(lanes, lane), owner = owners[lane];
            owners[lane] = (claim(owner, epoch, first_thread + lane, use, &clash) & is_in) | (owner & ~is_in);
            clashes |= clash & is_in;
        }
        return !clashes;
    }
    /* Two lanes are as good as many at one word. */
    uint32_t others = lanes & (lanes - 1);
    EACH_BIT (lane, entry->pattern == PATTERN_SAME ? lanes & ~(others & (others - 1)) : lanes) {
        uint32_t *owner =
            owners +
            ((base + (entry->pattern == PATTERN_SAME ? 0 : ((const int32_t *)(entry + 1))[lane])) >> WORD_SHIFT);
        for (const uint32_t *end = owner + howmany(1u << entry->site.size_shift, sizeof *owner); owner < end; owner++) {
            *owner = claim(*owner, epoch, first_thread + lane, use, &clash);
            clashes |= clash;
        }
    }
    return !clashes;
}

/* Reads need no owners until something is written. False if the log's last entry meets another thread's. */
INLINE bool bring_owners_up_to_date(SharedFilter *filter, uintptr_t window)
{
    bool is_apart = true;
    while (filter->has_writes && filter->filtered_bytes < filter->log.size) {
        const LogEntry *entry = (const LogEntry *)(filter->log.data + filter->filtered_bytes);
        is_apart = entry->site.is_update ? claim_words(filter, window, entry, USE_UPDATE)
                   : entry->site.writes  ? claim_words(filter, window, entry, USE_WRITE)
                                         : claim_words(filter, window, entry, USE_READ);
        filter->filtered_bytes += entry_bytes(entry->pattern);
    }
    return is_apart;
}

CPU_VECTOR_CLONES void order_shared_access(const WarpAccess *access, uint32_t lanes)
{
    CheckedBlock *block = access->actor.block;
    SharedFilter *filter = &block->filter;
    if (!filter->is_off && access->shadow == &block->shared) {
        size_t size_before = filter->log.size;
        filter->has_writes |= access->site.writes;
        if (!access->manner.work && size_before < MOST_SHARED_LOG_BYTES && append(&filter->log, access, lanes) &&
            bring_owners_up_to_date(filter, block->shared.range.start))
            return;
        filter->log.size = size_before;
        replay(&filter->log, access);
        filter->is_off = true;
    }
    /* Asynchronous work outlasts barriers. */
    if (access->manner.work && access->shadow == &block->shared)
        filter->stays_off = true;
    check_races(access, lanes, horizon_of(&access->actor));
}

/* ---- Global memory ---- */

/* The caller holds the log's lock. Reads of a launch that comes before this one count for nothing. */
static void settle_log(ReadLog *log, const WarpAccess *access)
{
    CheckedCluster *cluster = access->actor.cluster;
    if (log->entries.size && (log->launch_id == cluster->launch_id || !launch_is_ordered(cluster, log->launch_id)))
        replay(&log->entries, access);
    log->entries.size = 0;
    log->launch_id = cluster->launch_id;
}

/* No read is put off after this. Each thread that comes here first goes through all logs, so none writes too early. */
static void close_logs(const WarpAccess *access)
{
    Shadow *shadow = access->shadow;
    shadow->writer = access->actor.cluster->launch_id;
    for (ReadLog *log = shadow->read_logs; log < shadow->read_logs + READ_LOGS; log++) {
        take_lock(&access->actor, &log->is_locked);
        settle_log(log, access);
        buffer_free(&log->entries);
        drop_lock(&log->is_locked);
    }
    shadow->settled_writer = access->actor.cluster->launch_id;
}

static bool is_free_of_writers(const WarpAccess *access)
{
    CheckedCluster *cluster = access->actor.cluster;
    uint32_t writer = access->shadow->writer;
    if (writer == cluster->launch_id || (writer && !launch_is_ordered(cluster, writer)))
        return false;
    return !writer || atomic_compare_exchange_strong(&access->shadow->writer, &writer, 0) || !writer;
}

static bool defer_read(const WarpAccess *access, uint32_t lanes)
{
    const CheckedCluster *cluster = access->actor.cluster;
    ReadLog *log = &access->shadow->read_logs[cluster->seat % READ_LOGS];
    size_t room = MAX(access->shadow->range.size, LEAST_READ_LOG_BYTES) / cluster->launch->grid->launch.processor_count;
    take_lock(&access->actor, &log->is_locked);
    if (log->launch_id != cluster->launch_id)
        settle_log(log, access);
    bool is_full = log->entries.size > room;
    bool is_deferred = !is_full && is_free_of_writers(access) && append(&log->entries, access, lanes);
    drop_lock(&log->is_locked);
    if (is_full)
        close_logs(access);
    return is_deferred;
}

void order_global_access(const WarpAccess *access, uint32_t lanes)
{
    if (atomic_load_explicit(&access->shadow->settled_writer, memory_order_acquire) !=
        access->actor.cluster->launch_id) {
        if (access->site.writes)
            close_logs(access);
        else if (defer_read(access, lanes))
            return;
    }
    check_races(access, lanes, horizon_of(&access->actor));
}
