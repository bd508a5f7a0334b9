/* Races between kernels and what other streams do meanwhile: copies, fills and frees. A transfer leaves no stamps.
 * Instead, whichever of a launch and a transfer ends last looks for the launch's stamps in the transfer's memory. */
#include "device/cpu/check/state.h"

#include <sched.h>
#include <stdio.h>

typedef struct Search {
    const LaunchRecord *launch;
    const Transfer *transfer;
    const Shadow *shadow;
} Search;

static size_t extent_of(const Transfer *transfer)
{
    return pitch_offset(transfer->pitch, transfer->box.height - 1, transfer->box.depth - 1) + transfer->box.width;
}

static bool reaches_byte(const Transfer *transfer, uintptr_t address)
{
    size_t offset = address - transfer->start;
    if (offset >= extent_of(transfer) || box_is_one_row(transfer->box))
        return offset < extent_of(transfer);
    return offset % transfer->pitch.row_bytes < transfer->box.width &&
           offset / transfer->pitch.row_bytes % transfer->pitch.slice_rows < transfer->box.height;
}

/* The host may watch a flag or a counter through copies, and set a flag through them. */
static bool conflicts(const Transfer *transfer, AccessSite site)
{
    if (transfer->kind == TRANSFER_READS)
        return site.writes && !site.is_strong;
    return !site.is_strong || site.is_update || transfer->kind == TRANSFER_FREES;
}

static bool report_if_racing(void *context, Stamp stamp, AccessSite site, Range bytes)
{
    static const char *const others[] = {[TRANSFER_READS] = "a copy from it",
                                         [TRANSFER_WRITES] = "a copy to it",
                                         [TRANSFER_FILLS] = "a memset of it",
                                         [TRANSFER_FREES] = "its free"};
    const Search *search = context;
    uintptr_t address = MAX(bytes.start, search->transfer->start);
    if (!stamp || address - bytes.start >= bytes.size || !reaches_byte(search->transfer, address) ||
        !conflicts(search->transfer, site) || !launch_has_stamp(search->launch, stamp))
        return false;
    char action[ACTION_BYTES], memory[160];
    CheckReport report = {FINDING_RACE, {describe_culprit(search->launch, culprit_of_access(stamp, site, action))}, 1};
    describe_allocation(search->shadow->range, address, memory, sizeof memory);
    snprintf(report.text, sizeof report.text,
             "at %s; %s is in another stream or branch of a graph, and no event or wait orders them", memory,
             others[search->transfer->kind]);
    reports_publish(&report);
    return true;
}

/* A launch that faults may leave a lock taken for good. */
static bool try_lock(atomic_bool *is_locked)
{
    enum { TRIES = 10000 };
    for (unsigned turn = 0; turn < TRIES; turn++, sched_yield())
        if (!atomic_exchange_explicit(is_locked, true, memory_order_acquire))
            return true;
    return false;
}

static bool search_line(Search *search, const ShadowLine *line, uintptr_t start)
{
    unsigned count = line->cell_count ? line->cell_count : CPU_WARP_LANES, bytes = LINE_BYTES / count;
    for (unsigned index = 0; index < count; index++) {
        const Cell *cell = line->cell_count ? &line->cells[index] : &line->whole;
        for (int kept = 0; kept < KEPT_ACCESSES; kept++) {
            Stamp stamp = cell->stamps[kept] + (line->cell_count ? 0 : index >> line->lane_shift);
            if (cell->stamps[kept] &&
                report_if_racing(search, stamp, cell->sites[kept], (Range){start + (size_t)index * bytes, bytes}))
                return true;
        }
    }
    return false;
}

static bool search_lines(Search *search, Range range)
{
    const Shadow *shadow = search->shadow;
    bool is_found = false;
    for (uintptr_t start = range.start & -(uintptr_t)LINE_BYTES; !is_found && start < range.start + range.size;
         start += LINE_BYTES) {
        ShadowLine *line = shadow->lines + (shadow_offset(shadow, start) >> LINE_SHIFT);
        uint32_t user = __atomic_load_n(&line->user, __ATOMIC_RELAXED);
        if ((user != search->launch->id && !(user & SEVERAL_USERS)) || !try_lock(&line->is_locked))
            continue;
        is_found = search_line(search, line, start);
        drop_lock(&line->is_locked);
    }
    return is_found;
}

static bool search_logs(Search *search, Range range)
{
    bool is_found = false;
    for (ReadLog *log = search->shadow->read_logs; !is_found && log < search->shadow->read_logs + READ_LOGS; log++) {
        if (!try_lock(&log->is_locked))
            continue;
        is_found = log->launch_id == search->launch->id && any_logged_read(log, range, report_if_racing, search);
        drop_lock(&log->is_locked);
    }
    return is_found;
}

static bool may_race(const LaunchRecord *launch, const Transfer *transfer)
{
    return launch->has_ended && !launch->may_signal && !launches_are_ordered(launch->order, transfer->order);
}

/* The caller holds the checker's lock, which is dropped meanwhile, since kernels take it while they hold a line's.
 * Reads move from the logs into the lines, and so the logs come first. */
static void check_pair(Checker *checker, LaunchRecord launch, Transfer transfer)
{
    const Shadow *shadow = (const Shadow *)ranges_find(&checker->shadows, transfer.start, 1);
    if (!shadow || !shadow->lines)
        return;
    Search search = {&launch, &transfer, shadow};
    Range range = {transfer.start,
                   MIN(extent_of(&transfer), shadow->range.start + shadow->range.size - transfer.start)};
    pthread_mutex_unlock(&checker->lock);
    if (transfer.kind == TRANSFER_READS || !search_logs(&search, range))
        search_lines(&search, range);
    pthread_mutex_lock(&checker->lock);
}

void check_launch_against_transfers(Checker *checker, const LaunchRecord *launch)
{
    pthread_mutex_lock(&checker->lock);
    if (checker->launches[launch->id % KEPT_LAUNCHES].id == launch->id)
        checker->launches[launch->id % KEPT_LAUNCHES] = *launch;
    for (const Transfer *transfer = checker->transfers; transfer < checker->transfers + KEPT_LAUNCHES; transfer++)
        if (may_race(launch, transfer))
            check_pair(checker, *launch, *transfer);
    pthread_mutex_unlock(&checker->lock);
}

static void add_transfer(Checker *checker, Transfer transfer)
{
    pthread_mutex_lock(&checker->lock);
    checker->transfers[(2 * transfer.order.number + (transfer.kind == TRANSFER_READS)) % KEPT_LAUNCHES] = transfer;
    checker->running++;
    for (const LaunchRecord *launch = checker->launches; launch < checker->launches + KEPT_LAUNCHES; launch++)
        if (may_race(launch, &transfer))
            check_pair(checker, *launch, transfer);
    checker->running--;
    shadows_free_retired(checker);
    pthread_mutex_unlock(&checker->lock);
}

void checker_note_copy(Checker *checker, const BackendCopy *copy)
{
    for (size_t slice = 0; slice < copy->box.depth; slice++) {
        for (size_t row = 0; row < copy->box.height; row++) {
            uintptr_t source =
                copy->source ? (uintptr_t)copy->source + pitch_offset(copy->source_pitch, row, slice) : 0;
            shadows_copy_written(checker,
                                 (uintptr_t)copy->destination + pitch_offset(copy->destination_pitch, row, slice),
                                 source, copy->box.width);
        }
    }
    if (!copy->order.number)
        return;
    add_transfer(checker, (Transfer){copy->order, copy->source ? TRANSFER_WRITES : TRANSFER_FILLS,
                                     (uintptr_t)copy->destination, copy->destination_pitch, copy->box});
    if (copy->source)
        add_transfer(checker,
                     (Transfer){copy->order, TRANSFER_READS, (uintptr_t)copy->source, copy->source_pitch, copy->box});
}

void checker_note_free(Checker *checker, const void *address, LaunchOrder order)
{
    pthread_mutex_lock(&checker->lock);
    Shadow *shadow = (Shadow *)ranges_find(&checker->shadows, (uintptr_t)address, 1);
    Range range = shadow ? shadow->range : (Range){0};
    if (shadow) {
        shadow->freed_at = order.number;
        checker->has_freed_in_stream = true;
    }
    pthread_mutex_unlock(&checker->lock);
    if (range.size)
        add_transfer(checker, (Transfer){order, TRANSFER_FREES, range.start, .box = {range.size, 1, 1}});
}
