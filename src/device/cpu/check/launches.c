/* The checker's life, and the order of launches. A launch comes after those that streams, events and the host's waits
 * put before it, so their marks in the shadows count for nothing. The marks of the others stay, and are held against.
 */
#include "device/cpu/check/state.h"

#include <stdlib.h>

Checker *checker_create(Heap *heap)
{
    Checker *checker = calloc(1, sizeof *checker);
    if (!checker)
        return NULL;
    checker->heap = heap;
    pthread_mutex_init(&checker->lock, NULL);
    heap->on_release = shadows_retire;
    heap->watcher = checker;
    return checker;
}

void checker_free(Checker *checker)
{
    if (!checker)
        return;
    for (const Range *range; (range = ranges_any(&checker->shadows));)
        shadows_retire(checker, range->start);
    meetings_clear(&checker->meetings);
    pthread_mutex_destroy(&checker->lock);
    free(checker);
}

bool launch_is_ordered(CheckedCluster *cluster, uint32_t id)
{
    const CheckedLaunch *launch = cluster->launch;
    Checker *checker = launch->checker;
    pthread_mutex_lock(&checker->lock);
    const LaunchRecord *other = &checker->launches[id % KEPT_LAUNCHES];
    bool is_ordered = other->id != id || launches_are_ordered(other->order, launch->record.order);
    pthread_mutex_unlock(&checker->lock);
    if (is_ordered)
        cluster->ordered_launch = id;
    return is_ordered;
}

static uint64_t block_count(const LaunchRecord *record)
{
    return (uint64_t)record->grid[0] * record->grid[1] * record->grid[2];
}

static bool is_among(Serials serials, Stamp stamp)
{
    return (((stamp >> SERIAL_SHIFT) - serials.first) & SERIAL_MASK) < serials.count;
}

static Serials serials_of(const LaunchRecord *record)
{
    return (Serials){record->first_serial, (uint32_t)MIN(block_count(record), UINT32_MAX)};
}

bool launch_has_stamp(const LaunchRecord *record, Stamp stamp)
{
    return is_among(serials_of(record), stamp);
}

LaunchRecord launch_of_stamp(const CheckedLaunch *launch, Stamp stamp)
{
    if (launch_has_stamp(&launch->record, stamp))
        return launch->record;
    Checker *checker = launch->checker;
    LaunchRecord found = {0};
    pthread_mutex_lock(&checker->lock);
    for (const LaunchRecord *record = checker->launches; record < checker->launches + KEPT_LAUNCHES; record++) {
        if (record->id > found.id && launch_has_stamp(record, stamp))
            found = *record;
    }
    pthread_mutex_unlock(&checker->lock);
    return found;
}

bool stamp_is_of_ordered_launch(CheckedCluster *cluster, Stamp stamp)
{
    if (launch_has_stamp(&cluster->launch->record, stamp) || is_among(cluster->recalled[false], stamp))
        return false;
    if (is_among(cluster->recalled[true], stamp))
        return true;
    LaunchRecord other = launch_of_stamp(cluster->launch, stamp);
    bool is_ordered = !other.id || launch_is_ordered(cluster, other.id);
    cluster->recalled[is_ordered] = other.id ? serials_of(&other) : (Serials){(uint32_t)(stamp >> SERIAL_SHIFT), 1};
    return is_ordered;
}

static void begin(Checker *checker, LaunchRecord *record)
{
    pthread_mutex_lock(&checker->lock);
    record->id = ++checker->last_id;
    record->first_serial = checker->next_serial;
    checker->next_serial += (uint32_t)block_count(record);
    checker->launches[record->id % KEPT_LAUNCHES] = *record;
    if (!checker->running++ && !record->order.unordered) {
        meetings_clear(&checker->meetings);
        checker->has_meetings = false;
    }
    pthread_mutex_unlock(&checker->lock);
}

static void end(Checker *checker)
{
    pthread_mutex_lock(&checker->lock);
    checker->running--;
    shadows_free_retired(checker);
    pthread_mutex_unlock(&checker->lock);
}

gpulink_status checker_run(Checker *checker, Grid *grid, const BackendLaunch *launch)
{
    CheckedLaunch checked = {
        checker, grid, {.order = launch->order, .kernel = launch->info}, .lock = PTHREAD_MUTEX_INITIALIZER};
    memcpy(checked.record.grid, launch->grid, sizeof launch->grid);
    memcpy(checked.record.block, launch->block, sizeof launch->block);
    grid->checked = &checked;
    begin(checker, &checked.record);
    judge_launch_for_wide_code(&checked, grid->launch.kernel, true);
    gpulink_status status = grid_run(grid);
    checked.record.has_ended = !status;
    checked.record.may_signal = checked.may_signal;
    check_launch_against_transfers(checker, &checked.record);
    end(checker);
    reports_pass_on(&checked);
    return status;
}
