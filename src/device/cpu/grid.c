/* Deals a launch's clusters out to workers, and schedules each worker's slots. */
#include "device/cpu/grid.h"

#include "device/cpu/pool.h"

#include <sched.h>
#include <stdlib.h>
#include <utlist.h>

enum {
    SIGNAL_STACK_BYTES = 96 << 10,
    SHARES_PER_WORKER = 4, /* a worker takes at most this part of its due of what is left */
    SHARE_NANOSECONDS = 100 * 1000,
    SHARE_GROWTH = 8,
    /* How long a worker's clusters may go on before it starts another beside them. */
    WAITING_PATIENCE_NANOSECONDS = 200 * 1000,
    WORKING_PATIENCE_NANOSECONDS = 50 * 1000 * 1000,
    SLOT_GROWTH = 4, /* while they only wait, a worker adds one for each so many that it has */
    /* What the slots added for a launch may hold: as much as an H100 does at once. */
    MAX_ADDED_THREADS = 132 * 2048,
    MAX_ADDED_BLOCKS = 132 * 32,
    KEPT_SLOTS = 4
};

/* ---- Shares of the clusters ---- */

/* A share grows until it takes long enough to make the atomic operation cheap, and no further, so that slow blocks are
 * spread well wherever they lie. Shares also shrink as the grid runs out. */
static uint64_t next_share(Worker *worker, uint64_t left)
{
    const Grid *grid = worker->grid;
    if (grid->launch.processor_count == 1)
        return left;
    uint64_t most = left / ((uint64_t)grid->launch.processor_count * SHARES_PER_WORKER);
    if (most <= 1 || grid->launch.kernel->flags & CPU_KERNEL_POLLS || grid->cooperative)
        return 1;
    uint64_t now = pool_nanoseconds(), took = now - worker->share_taken_at + 1;
    uint64_t fitting = MIN(worker->share * SHARE_NANOSECONDS / took, worker->share * SHARE_GROWTH);
    worker->share_taken_at = now;
    return worker->share = MAX(MIN(fitting, most), 1);
}

static bool take_share(Worker *worker)
{
    Grid *grid = worker->grid;
    uint64_t taken = atomic_load_explicit(&grid->next_cluster, memory_order_relaxed);
    if (taken >= grid->cluster_count)
        return false;
    uint64_t share = next_share(worker, grid->cluster_count - taken);
    worker->next_cluster = atomic_fetch_add_explicit(&grid->next_cluster, share, memory_order_relaxed);
    worker->end_cluster = MIN(worker->next_cluster + share, grid->cluster_count);
    return worker->next_cluster < worker->end_cluster;
}

bool grid_has_clusters(Worker *worker)
{
    return !atomic_load_explicit(&worker->grid->status, memory_order_relaxed) &&
           (worker->next_cluster < worker->end_cluster || take_share(worker));
}

/* ---- A worker's slots ---- */

static void add_slot(Worker *worker)
{
    Slot *slot = worker->spare_slots;
    if (slot)
        worker->spare_slots = slot->next;
    else
        slot = calloc(1, sizeof *slot);
    if (slot && slot_prepare(slot, worker)) {
        DL_APPEND(worker->slots, slot);
        worker->slot_count++;
        return;
    }
    if (slot)
        slot_free(slot);
    grid_lacks_memory(worker->grid, "there is no memory for a block's stacks and shared memory");
}

static void retire_slot(Worker *worker, Slot *slot)
{
    DL_DELETE(worker->slots, slot);
    worker->slot_count--;
    int kept;
    const Slot *spare;
    LL_COUNT(worker->spare_slots, spare, kept);
    if (kept < KEPT_SLOTS)
        LL_PREPEND(worker->spare_slots, slot);
    else
        slot_free(slot);
}

static void pass_output_on(Worker *worker)
{
    const BackendSettings *settings = &worker->grid->device->settings;
    if (worker->output.size)
        settings->print(settings->print_context, buffer_text(&worker->output), worker->output.size);
    if (worker->output.failed)
        grid_lacks_memory(worker->grid, "there is no memory for what it prints");
    buffer_free(&worker->output);
}

/* Gives each slot a turn, and tells whether all of them are only waiting. */
static bool run_round(Worker *worker)
{
    bool all_waiting = true;
    for (Slot *slot = worker->slots, *next; slot && !worker->grid->status; slot = next) {
        next = slot->next;
        CpuFloatMode host_mode = cpu_reset_float_mode();
        signals_catch(&worker->catch);
        fiber_switch(&worker->home, &slot->fiber, 0);
        signals_catch(NULL);
        cpu_restore_float_mode(host_mode);
        if (worker->catch.number)
            grid_record_signal(slot, &worker->catch);
        pass_output_on(worker);
        all_waiting &= slot->state == SLOT_WAITING;
        if (slot->state == SLOT_DONE)
            retire_slot(worker, slot);
    }
    return all_waiting;
}

static bool may_add_slot(Grid *grid)
{
    unsigned blocks = MIN(MAX_ADDED_BLOCKS, MAX_ADDED_THREADS / grid->launch.block_threads);
    return atomic_fetch_add(&grid->added_slots, 1) < blocks / grid->cluster_blocks;
}

static void add_slots(Worker *worker, uint64_t count)
{
    Grid *grid = worker->grid;
    uint64_t untaken = grid->cluster_count - MIN(grid->next_cluster, grid->cluster_count);
    count = MIN(count, worker->end_cluster - MIN(worker->next_cluster, worker->end_cluster) + untaken);
    while (count-- && !grid->status && (grid->cooperative || may_add_slot(grid)))
        add_slot(worker);
}

static void run_slots(Worker *worker)
{
    Grid *grid = worker->grid;
    uint64_t started = 0, stalled_since = 0;
    add_slot(worker);
    for (;;) {
        bool waiting = run_round(worker);
        if (!worker->slots || grid->status)
            break;
        uint64_t now = pool_nanoseconds();
        if (started != worker->clusters_started) {
            started = worker->clusters_started;
            stalled_since = now;
        }
        unsigned slots = worker->slot_count;
        uint64_t patience = waiting ? WAITING_PATIENCE_NANOSECONDS : WORKING_PATIENCE_NANOSECONDS;
        if (grid->cooperative) /* each worker takes its share, and more only if the others do not come */
            patience *= slots >= howmany(grid->cluster_count, grid->launch.processor_count);
        if (now - stalled_since >= patience)
            add_slots(worker, 1 + (waiting ? slots / SLOT_GROWTH : 0));
        if (waiting && slots == worker->slot_count)
            sched_yield(); /* what they wait for may need this core */
    }
    while (worker->slots)
        retire_slot(worker, worker->slots);
}

/* ---- Workers ---- */

static Worker *take_worker(CpuDevice *device)
{
    pthread_mutex_lock(&device->lock);
    Worker *worker = device->spare_workers;
    if (worker)
        device->spare_workers = worker->next_spare;
    pthread_mutex_unlock(&device->lock);
    if (!worker && (worker = malloc(sizeof *worker + SIGNAL_STACK_BYTES)))
        worker->spare_slots = NULL;
    return worker;
}

static void work(void *context, unsigned seat)
{
    Grid *grid = context;
    if (grid->next_cluster >= grid->cluster_count)
        return;
    CpuDevice *device = grid->device;
    Worker *worker = take_worker(device);
    if (!worker) {
        grid_lacks_memory(grid, "there is no memory to run it");
        return;
    }
    *worker = (Worker){.grid = grid, .seat = seat, .catch.handler = &worker->home, .spare_slots = worker->spare_slots};
    SignalState host_signals;
    bool exposes_stack = grid->launch.kernel->path == CPU_PATH_THREADS; /* SIMD code keeps local memory elsewhere */
    signals_prepare_thread(&host_signals, exposes_stack ? worker->signal_stack : NULL, SIGNAL_STACK_BYTES);
    run_slots(worker);
    signals_restore_thread(&host_signals);
    pthread_mutex_lock(&device->lock);
    LL_PREPEND2(device->spare_workers, worker, next_spare);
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
    const CpuKernel *kernel = grid->launch.kernel;
    grid->blocks_take_turns =
        kernel->path == CPU_PATH_SIMD && kernel->flags & CPU_KERNEL_POLLS && grid->cluster_blocks > 1;
    if (grid->cooperative) {
        grid->launch.grid_barrier[0] = (uint32_t)((uintptr_t)&grid->barrier >> 32);
        grid->launch.grid_barrier[1] = (uint32_t)(uintptr_t)&grid->barrier;
    }
    signals_reclaim();
    pool_run(work, grid, (unsigned)MIN(grid->launch.processor_count, grid->cluster_count) - 1);
    return grid->status;
}

void grid_free_workers(CpuDevice *device)
{
    for (Worker *worker; (worker = device->spare_workers); free(worker)) {
        device->spare_workers = worker->next_spare;
        for (Slot *slot; (slot = worker->spare_slots); slot_free(slot))
            worker->spare_slots = slot->next;
    }
}
