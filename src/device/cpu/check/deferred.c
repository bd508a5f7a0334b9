/* Puts off the costly part of finding races, for as long as there can be none.
 *
 * Accesses go into a log instead of the shadow's cells. For global memory that is so until the launch first writes to
 * the allocation, which it mostly never does. For shared memory it is so until two threads meet at a word that one of
 * them writes. Mostly a few ranges of addresses rule that out, and otherwise a word of state for each word of memory
 * shows it. At a barrier the log is dropped, since all of it
 * then comes before whatever follows. Otherwise it is replayed into the cells, and the rest is checked in full. */
#include "device/cpu/check/deferred.h"

#include "host/host.h"

#include <stdlib.h>

enum { LEAST_READ_LOG_BYTES = 64 << 20 };

/* A LogEntry, unpacked. */
typedef struct Logged {
    const LogEntry *entry;
    const HookedAccess *items;
    const int32_t *starts;
    uint32_t count, run_shift, step;
} Logged;

INLINE int32_t offset_of_lane(Logged logged, unsigned lane)
{
    return logged.starts[lane >> logged.run_shift] + (int32_t)((lane & ((1u << logged.run_shift) - 1)) * logged.step);
}

INLINE Logged logged_at(const Buffer *log, size_t at)
{
    static const int32_t only_start;
    const LogEntry *entry = (const LogEntry *)(log->data + at);
    const HookedAccess *items = (const HookedAccess *)(log->data + at + offsetof(LogEntry, items));
    uint32_t count = entry->time_and_count & UINT8_MAX, run_shift = entry->step_and_run & UINT8_MAX;
    return (Logged){entry, items,     run_shift == RUN_OF_ALL ? &only_start : (const int32_t *)(items + count),
                    count, run_shift, entry->step_and_run >> 8};
}

static void replay(Buffer *log, const Actor *actor, Shadow *shadow)
{
    WarpAccess access = {actor, .shadow = shadow};
    for (size_t at = 0; at < log->size; at += entry_bytes(access.count, access.spread.run_shift)) {
        Logged logged = logged_at(log, at);
        access.items = logged.items;
        access.count = logged.count;
        access.stamp = logged.entry->stamp;
        access.spread.origin = logged.entry->origin;
        access.spread.run_shift = logged.run_shift;
        access.spread.step = logged.step;
        memcpy(access.spread.starts, logged.starts, (CPU_WARP_LANES >> logged.run_shift) * sizeof(int32_t));
        Stamp barrier_time = logged.entry->time_and_count >> 8;
        record_replayed(&access, logged.entry->lanes,
                        &(Horizon){access.stamp >> SERIAL_SHIFT << SERIAL_SHIFT, barrier_time << TIME_SHIFT});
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
    filter->territory_count = 0;
    filter->needs_owners = false;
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

INLINE bool claim_words(const SharedFilter *filter, uintptr_t window, Logged logged, const HookedAccess *item, Use use)
{
    uint32_t *owners = filter->owners + OWNER_MARGIN, clashes = 0, clash, epoch = filter->epoch;
    uint32_t lanes = logged.entry->lanes, first_thread = stamp_thread(logged.entry->stamp);
    int32_t base = (int32_t)(logged.entry->origin + (uintptr_t)item->offset - window);
    if (is_in_order(logged.run_shift, logged.step, item->site, item->manner)) {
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
    uint32_t others = lanes & (lanes - 1), words = howmany(1u << item->site.size_shift, sizeof *owners);
    EACH_BIT (lane, logged.run_shift == RUN_OF_ALL && !logged.step ? lanes & ~(others & (others - 1)) : lanes) {
        int32_t offset = offset_of_lane(logged, lane);
        uint32_t *owner = owners + ((int32_t)((uint32_t)base + (uint32_t)offset) >> WORD_SHIFT), *end = owner + words;
        do {
            *owner = claim(*owner, epoch, first_thread + lane, use, &clash);
            clashes |= clash;
        } while (++owner < end);
    }
    return !clashes;
}

static CPU_VECTOR_CLONES bool claim_in_vectors(SharedFilter *filter, uintptr_t window)
{
    bool is_apart = true;
    while (filter->filtered_bytes < filter->log.size) {
        Logged logged = logged_at(&filter->log, filter->filtered_bytes);
        is_apart = true;
        for (const HookedAccess *item = logged.items; item < logged.items + logged.count; item++)
            is_apart &= item->site.is_update ? claim_words(filter, window, logged, item, USE_UPDATE)
                        : item->site.writes  ? claim_words(filter, window, logged, item, USE_WRITE)
                                             : claim_words(filter, window, logged, item, USE_READ);
        filter->filtered_bytes += entry_bytes(logged.count, logged.run_shift);
    }
    return is_apart;
}

/* Clang cannot clone a function that a header has already called. */
bool claim_logged_words(SharedFilter *filter, uintptr_t window)
{
    return claim_in_vectors(filter, window);
}

void stop_deferring(const Actor *actor)
{
    replay(&actor->block->filter.log, actor, &actor->block->shared);
    actor->block->filter.is_off = true;
}

/* ---- Global memory ---- */

/* The caller holds the log's lock. Reads of a launch that comes before this one count for nothing. */
static void settle_log(ReadLog *log, const WarpAccess *access)
{
    CheckedCluster *cluster = access->actor->cluster;
    bool is_own = log->launch_id == cluster->launch_id;
    cluster->line_user |= is_own ? 0 : SEVERAL_USERS;
    if (log->entries.size && (is_own || !launch_is_ordered(cluster, log->launch_id)))
        replay(&log->entries, access->actor, access->shadow);
    cluster->line_user = cluster->launch_id;
    log->entries.size = log->measured_bytes = 0;
    log->launch_id = cluster->launch_id;
    log->room = MAX(access->shadow->range.size, LEAST_READ_LOG_BYTES) / cluster->launch->grid->launch.processor_count;
}

/* No read is put off after this. Each thread that comes here first goes through all logs, so none writes too early. */
static void close_logs(const WarpAccess *access)
{
    Shadow *shadow = access->shadow;
    shadow->writer = access->actor->cluster->launch_id;
    for (ReadLog *log = shadow->read_logs; log < shadow->read_logs + READ_LOGS; log++) {
        take_lock(access->actor, &log->is_locked);
        settle_log(log, access);
        buffer_free(&log->entries);
        drop_lock(&log->is_locked);
    }
    shadow->settled_writer = access->actor->cluster->launch_id;
}

static bool is_free_of_writers(const WarpAccess *access)
{
    CheckedCluster *cluster = access->actor->cluster;
    uint32_t writer = access->shadow->writer;
    if (writer == cluster->launch_id || (writer && !launch_is_ordered(cluster, writer)))
        return false;
    return !writer || atomic_compare_exchange_strong(&access->shadow->writer, &writer, 0) || !writer;
}

static bool defer_read(const WarpAccess *access, uint32_t lanes)
{
    const CheckedCluster *cluster = access->actor->cluster;
    ReadLog *log = lock_read_log(access);
    if (log->launch_id != cluster->launch_id)
        settle_log(log, access);
    bool is_full = log->entries.size >= log->room;
    bool is_deferred = !is_full && is_free_of_writers(access) && log_access(&log->entries, access, lanes);
    drop_lock(&log->is_locked);
    if (is_full)
        close_logs(access);
    return is_deferred;
}

static void measure_log(ReadLog *log)
{
    if (!log->measured_bytes)
        log->start = UINTPTR_MAX, log->end = 0;
    while (log->measured_bytes < log->entries.size) {
        Logged logged = logged_at(&log->entries, log->measured_bytes);
        uint32_t lanes = logged.entry->lanes, ends = (lanes & -lanes) | 1u << (31 - __builtin_clz(lanes));
        EACH_BIT (lane, logged.run_shift == RUN_OF_ALL ? ends : lanes) {
            uintptr_t address = logged.entry->origin + (uintptr_t)offset_of_lane(logged, lane);
            for (const HookedAccess *item = logged.items; item < logged.items + logged.count; item++) {
                log->start = MIN(log->start, address + (uintptr_t)item->offset);
                log->end = MAX(log->end, address + (uintptr_t)item->offset + (1u << item->site.size_shift));
            }
        }
        log->measured_bytes += entry_bytes(logged.count, logged.run_shift);
    }
}

bool any_logged_read(ReadLog *log, Range range, AccessTest *test, void *context)
{
    measure_log(log);
    bool overlaps = log->start < range.start + range.size && range.start < log->end;
    for (size_t at = 0; overlaps && at < log->entries.size;) {
        Logged logged = logged_at(&log->entries, at);
        EACH_BIT (lane, logged.entry->lanes) {
            uintptr_t address = logged.entry->origin + (uintptr_t)offset_of_lane(logged, lane);
            for (const HookedAccess *item = logged.items; item < logged.items + logged.count; item++) {
                Range bytes = {address + (uintptr_t)item->offset, (size_t)1 << item->site.size_shift};
                if (test(context, logged.entry->stamp + lane, item->site, bytes))
                    return true;
            }
        }
        at += entry_bytes(logged.count, logged.run_shift);
    }
    return false;
}

void order_unsettled_access(WarpAccess *access, uint32_t lanes, bool writes)
{
    if (writes)
        close_logs(access);
    else if (defer_read(access, lanes))
        return;
    check_races(access, lanes);
}
