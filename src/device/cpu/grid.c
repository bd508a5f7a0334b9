/* Deals a launch's clusters out to host threads, and schedules each host thread's runners.
 *
 * A grid whose blocks do not wait for each other is cut into a stretch for each host thread. Each begins with its own,
 * and then helps with the others. So from launch to launch, a core mostly gets the data that its cache still holds. */
#include "device/cpu/grid.h"

#include "device/cpu/pool.h"
#include "device/family.h"
#include "device/protection.h"

#include <sched.h>
#include <stdlib.h>
#include <utlist.h>

enum {
    SIGNAL_STACK_BYTES = 96 << 10,
    SHARES_PER_HOST_THREAD = 4, /* a host thread takes at most this part of its due of what is left */
    SHARE_NANOSECONDS = 100 * 1000,
    SHARE_GROWTH = 8,
    MAX_STRETCHES = 64,
    /* How long a host thread's clusters may go on before it starts another beside them. */
    WAITING_PATIENCE_NANOSECONDS = 200 * 1000,
    WORKING_PATIENCE_NANOSECONDS = 50 * 1000 * 1000,
    /* How long they may wait before what they have launched starts beside them. */
    PARENT_PATIENCE_NANOSECONDS = 5 * 1000 * 1000,
    RUNNER_GROWTH = 4, /* while they only wait, a host thread adds one for each so many that it has */
    /* What the runners added for a launch may hold: as much as an H100 does at once. */
    MAX_ADDED_THREADS = 132 * 2048,
    MAX_ADDED_BLOCKS = 132 * 32,
    KEPT_RUNNERS = 4
};

/* ---- Shares of the clusters ---- */

static bool must_start_in_order(const Grid *grid)
{
    return grid->launch.kernel->flags & CPU_KERNEL_POLLS || grid->cooperative;
}

static uint64_t left_in(const Stretch *stretch)
{
    return stretch->end - MIN(atomic_load_explicit(&stretch->next, memory_order_relaxed), stretch->end);
}

uint64_t grid_clusters_left(const HostThread *host_thread)
{
    uint64_t left = host_thread->end_cluster - MIN(host_thread->next_cluster, host_thread->end_cluster);
    for (unsigned i = 0; i < host_thread->grid->stretch_count; i++)
        left += left_in(&host_thread->grid->stretches[i]);
    return left;
}

/* NULL once all clusters are taken. */
static Stretch *find_stretch(const Grid *grid, unsigned *number)
{
    for (unsigned tries = 0; tries < grid->stretch_count; tries++, *number = (*number + 1) % grid->stretch_count)
        if (left_in(&grid->stretches[*number]))
            return &grid->stretches[*number];
    return NULL;
}

/* A share grows until it takes long enough to make the atomic operation cheap, and no further, so that slow blocks are
 * spread well wherever they lie. Shares also shrink as the grid runs out. */
static uint64_t next_share(HostThread *host_thread, uint64_t left)
{
    const Grid *grid = host_thread->grid;
    if (grid->launch.processor_count == 1)
        return left;
    uint64_t most =
        left / (howmany(grid->launch.processor_count, grid->stretch_count) * (uint64_t)SHARES_PER_HOST_THREAD);
    if (most <= 1 || must_start_in_order(grid))
        return 1;
    uint64_t now = pool_nanoseconds(), took = now - host_thread->share_taken_at + 1;
    uint64_t fitting = MIN(host_thread->share * SHARE_NANOSECONDS / took, host_thread->share * SHARE_GROWTH);
    host_thread->share_taken_at = now;
    return host_thread->share = MAX(MIN(fitting, most), 1);
}

static bool take_share(HostThread *host_thread)
{
    for (Stretch *stretch; (stretch = find_stretch(host_thread->grid, &host_thread->stretch));) {
        uint64_t share = next_share(host_thread, left_in(stretch));
        host_thread->next_cluster = atomic_fetch_add_explicit(&stretch->next, share, memory_order_relaxed);
        host_thread->end_cluster = MIN(host_thread->next_cluster + share, stretch->end);
        if (host_thread->next_cluster < host_thread->end_cluster)
            return true;
    }
    return false;
}

bool grid_has_clusters(HostThread *host_thread)
{
    return !atomic_load_explicit(&host_thread->grid->status, memory_order_relaxed) &&
           (host_thread->next_cluster < host_thread->end_cluster || take_share(host_thread));
}

/* ---- A host thread's runners ---- */

static void add_runner(HostThread *host_thread)
{
    ClusterRunner *runner = host_thread->spare_runners;
    if (runner)
        host_thread->spare_runners = runner->next;
    else
        runner = calloc(1, sizeof *runner);
    if (runner && runner_prepare(runner, host_thread)) {
        DL_APPEND(host_thread->runners, runner);
        host_thread->runner_count++;
        return;
    }
    if (runner)
        runner_free(runner);
    grid_lacks_memory(host_thread->grid, "there is no memory for a block's stacks and shared memory");
}

static void retire_runner(HostThread *host_thread, ClusterRunner *runner)
{
    DL_DELETE(host_thread->runners, runner);
    host_thread->runner_count--;
    int kept;
    const ClusterRunner *spare;
    LL_COUNT(host_thread->spare_runners, spare, kept);
    if (kept < KEPT_RUNNERS)
        LL_PREPEND(host_thread->spare_runners, runner);
    else
        runner_free(runner);
}

static void pass_output_on(HostThread *host_thread)
{
    const BackendSettings *settings = &host_thread->grid->device->settings;
    if (host_thread->output.size)
        settings->print(settings->print_context, buffer_text(&host_thread->output), host_thread->output.size);
    if (host_thread->output.failed)
        grid_lacks_memory(host_thread->grid, "there is no memory for what it prints");
    buffer_free(&host_thread->output);
}

/* Gives each runner a turn, and tells whether all of them are only waiting. */
static bool run_round(HostThread *host_thread)
{
    bool all_waiting = true;
    for (ClusterRunner *runner = host_thread->runners, *next; runner && !host_thread->grid->status; runner = next) {
        next = runner->next;
        CpuFloatMode host_mode = cpu_reset_float_mode(runner->code->flags & CPU_KERNEL_FLUSHES);
        signals_catch(&host_thread->catch);
        fiber_switch(&host_thread->home, &runner->fiber, 0);
        signals_catch(NULL);
        cpu_restore_float_mode(host_mode);
        if (host_thread->grid->watch.is_stopping && runner->state != RUNNER_DONE)
            grid_record_stop(runner);
        if (host_thread->catch.number)
            grid_record_signal(runner, &host_thread->catch);
        pass_output_on(host_thread);
        all_waiting &= runner->state == RUNNER_WAITING;
        if (runner->state == RUNNER_OUTDATED && !runner_prepare(runner, host_thread))
            grid_lacks_memory(host_thread->grid, "there is no memory for a block's stacks and shared memory");
        if (runner->state == RUNNER_DONE)
            retire_runner(host_thread, runner);
    }
    return all_waiting;
}

static bool may_add_runner(Grid *grid)
{
    unsigned blocks = MIN(MAX_ADDED_BLOCKS, MAX_ADDED_THREADS / grid->launch.block_threads);
    return atomic_fetch_add(&grid->added_runners, 1) < blocks / grid->cluster_blocks;
}

static void add_runners(HostThread *host_thread, uint64_t count)
{
    Grid *grid = host_thread->grid;
    count = MIN(count, grid_clusters_left(host_thread));
    while (count-- && !grid->status && (grid->cooperative || may_add_runner(grid)))
        add_runner(host_thread);
}

/* They may be waiting for a kernel that they have launched, or for one that has faulted. */
static void attend_to_long_wait(Grid *grid)
{
    int fine = GPULINK_OK, fault = (int)family_end_wait(grid->family);
    if (fault)
        atomic_compare_exchange_strong(&grid->status, &fine, fault);
}

static void run_runners(HostThread *host_thread)
{
    Grid *grid = host_thread->grid;
    uint64_t started = 0, stalled_since = 0;
    add_runner(host_thread);
    for (;;) {
        bool waiting = run_round(host_thread);
        if (!host_thread->runners || grid->status)
            break;
        uint64_t now = pool_nanoseconds();
        if (started != host_thread->clusters_started) {
            started = host_thread->clusters_started;
            stalled_since = now;
        }
        unsigned runners = host_thread->runner_count;
        uint64_t patience = waiting ? WAITING_PATIENCE_NANOSECONDS : WORKING_PATIENCE_NANOSECONDS;
        if ((waiting || grid->launch.kernel->flags & CPU_KERNEL_POLLS) &&
            now - stalled_since >= MAX(patience, PARENT_PATIENCE_NANOSECONDS))
            attend_to_long_wait(grid);
        if (grid->cooperative) /* each host thread takes its share, and more only if the others do not come */
            patience *= runners >= howmany(grid->cluster_count, grid->launch.processor_count);
        if (now - stalled_since >= patience)
            add_runners(host_thread, 1 + (waiting ? runners / RUNNER_GROWTH : 0));
        if (waiting && runners == host_thread->runner_count)
            sched_yield(); /* what they wait for may need this core */
    }
    while (host_thread->runners)
        retire_runner(host_thread, host_thread->runners);
}

/* ---- Host threads ---- */

static HostThread *take_host_thread(CpuDevice *device)
{
    pthread_mutex_lock(&device->lock);
    HostThread *host_thread = device->spare_host_threads;
    if (host_thread)
        device->spare_host_threads = host_thread->next_spare;
    pthread_mutex_unlock(&device->lock);
    if (!host_thread && (host_thread = malloc(sizeof *host_thread + SIGNAL_STACK_BYTES)))
        host_thread->spare_runners = NULL;
    return host_thread;
}

static void work(void *context, unsigned seat)
{
    Grid *grid = context;
    unsigned stretch = pool_thread_number() % grid->stretch_count;
    if (!find_stretch(grid, &stretch))
        return;
    CpuDevice *device = grid->device;
    HostThread *host_thread = take_host_thread(device);
    if (!host_thread) {
        grid_lacks_memory(grid, "there is no memory to run it");
        return;
    }
    *host_thread = (HostThread){.grid = grid,
                                .seat = seat,
                                .stretch = stretch,
                                .catch.handler = &host_thread->home,
                                .spare_runners = host_thread->spare_runners};
    SignalState host_signals;
    bool exposes_stack = grid->launch.kernel->path == CPU_PATH_THREADS; /* the others keep local memory apart */
    signals_prepare_thread(&host_signals, exposes_stack ? host_thread->signal_stack : NULL, SIGNAL_STACK_BYTES);
    int protection = grid->checked ? protection_lift() : 0;
    run_runners(host_thread);
    protection_restore(protection);
    signals_restore_thread(&host_signals);
    pthread_mutex_lock(&device->lock);
    LL_PREPEND2(device->spare_host_threads, host_thread, next_spare);
    pthread_mutex_unlock(&device->lock);
}

gpulink_status grid_run(Grid *grid)
{
    static atomic_uint_fast64_t launches;
    grid->number = ++launches;
    grid->cluster_blocks = 1;
    grid->cluster_count = 1;
    for (int axis = 0; axis < 3; axis++) {
        grid->clusters_across[axis] = grid->launch.grid_size[axis] / grid->launch.cluster_size[axis];
        grid->cluster_blocks *= grid->launch.cluster_size[axis];
        grid->cluster_count *= grid->clusters_across[axis];
    }
    if (grid->cooperative) {
        grid->launch.grid_barrier[0] = (uint32_t)((uintptr_t)&grid->barrier >> 32);
        grid->launch.grid_barrier[1] = (uint32_t)(uintptr_t)&grid->barrier;
    }
    unsigned host_threads = (unsigned)MIN(grid->launch.processor_count, grid->cluster_count);
    bool has_any_order = !must_start_in_order(grid) && !grid->checked;
    grid->is_tiled = has_any_order && grid->shared_bytes && grid->cluster_blocks == 1 && grid->launch.grid_size[1] > 1;
    grid->stretch_count = has_any_order ? MIN(host_threads, MAX_STRETCHES) : 1;
    Stretch stretches[grid->stretch_count];
    uint64_t length = howmany(grid->cluster_count, grid->stretch_count);
    for (unsigned i = 0; i < grid->stretch_count; i++)
        stretches[i] = (Stretch){i * length, MIN((i + 1) * length, grid->cluster_count)};
    grid->stretches = stretches;
    signals_reclaim();
    watchdog_enter(grid);
    pool_run(work, grid, host_threads - 1);
    watchdog_leave(grid);
    grid->stretches = NULL;
    return grid->status;
}

void grid_free_host_threads(CpuDevice *device)
{
    for (HostThread *host_thread; (host_thread = device->spare_host_threads); free(host_thread)) {
        device->spare_host_threads = host_thread->next_spare;
        for (ClusterRunner *runner; (runner = host_thread->spare_runners); runner_free(runner))
            host_thread->spare_runners = runner->next;
    }
}
