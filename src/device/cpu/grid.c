/* Deals a launch's clusters out to workers, and schedules each worker's slots. */
#include "device/cpu/grid.h"

#include "device/cpu/pool.h"
#include "device/cpu/team.h"
#include "target/cpu_simd_abi.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

enum {
    SLOT_STACK_RESERVE = 128 << 10, /* for the runtime's calls and the host's signal handlers */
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

/* Long enough to stream through memory, and short enough to stop soon after a fault. */
enum { MAX_RUN_LENGTH = 64 };

/* ---- Faults ---- */

static void describe_place(char *text, size_t size, const CpuBlock *block, uint32_t thread)
{
    const uint32_t *across = block->launch.block_size, *index = block->index;
    char who[64] = "";
    if (thread != CPU_NO_THREAD)
        snprintf(who, sizeof who, "thread (%u,%u,%u) of ", thread % across[0], thread / across[0] % across[1],
                 thread / across[0] / across[1]);
    snprintf(text, size, ", in %sblock (%u,%u,%u)", who, index[0], index[1], index[2]);
}

/* `block` may be NULL. */
static void record_fault(Grid *grid, const CpuBlock *block, uint32_t thread, gpulink_status status, uint32_t line,
                         const char *what)
{
    int none = GPULINK_OK;
    if (!atomic_compare_exchange_strong(&grid->status, &none, status))
        return;
    char place[128] = "";
    if (block)
        describe_place(place, sizeof place, block, thread);
    BackendFault *fault = grid->fault;
    fault->line = line;
    snprintf(fault->message, sizeof fault->message, "%.*s%s", (int)(sizeof fault->message - sizeof place), what, place);
}

void grid_fault(const CpuBlock *block, uint32_t thread, gpulink_status status, uint32_t line, const char *format, ...)
{
    Worker *worker = slot_of(block)->worker;
    char what[sizeof worker->grid->fault->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    record_fault(worker->grid, block, thread, status, line, what);
    fiber_leave(&worker->home, 0);
}

static void record_signal(const Slot *slot, const SignalCatch *catch)
{
    Grid *grid = slot->worker->grid;
    bool is_access = catch->number == SIGSEGV || catch->number == SIGBUS;
    char what[128];
    if (!is_access)
        snprintf(what, sizeof what, "illegal instruction");
    else if (catch->has_address)
        snprintf(what, sizeof what, "illegal access to address 0x%" PRIxPTR, catch->address);
    else
        snprintf(what, sizeof what, "illegal access to a wild or misaligned address");
    gpulink_status status = is_access ? GPULINK_FAULT_ADDRESS : GPULINK_FAULT_TRAP;
    if (grid->launch.kernel->path == CPU_PATH_SIMD) {
        record_fault(grid, &slot->running->abi, CPU_NO_THREAD, status, 0, what);
    } else {
        const CpuThread *thread = team_running(slot->team);
        record_fault(grid, thread->block, thread_number(thread), status, thread->line, what);
    }
}

/* ---- In a slot ---- */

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

static bool has_clusters(Worker *worker)
{
    return !atomic_load_explicit(&worker->grid->status, memory_order_relaxed) &&
           (worker->next_cluster < worker->end_cluster || take_share(worker));
}

static void split_index(uint64_t number, const uint32_t across[3], uint32_t index[3])
{
    if (number < across[0]) {
        index[0] = (uint32_t)number;
        index[1] = index[2] = 0;
        return;
    }
    uint32_t row = (uint32_t)(number / across[0]);
    index[0] = (uint32_t)(number % across[0]);
    index[1] = row % across[1];
    index[2] = row / across[1];
}

static void place_blocks(Slot *slot, const Grid *grid, uint64_t cluster)
{
    uint32_t outer[3], inner[3];
    split_index(cluster, grid->clusters_across, outer);
    for (uint32_t rank = 0; rank < grid->cluster_blocks; rank++) {
        split_index(rank, grid->launch.cluster_size, inner);
        for (int axis = 0; axis < 3; axis++)
            slot->blocks[rank].abi.index[axis] = outer[axis] * grid->launch.cluster_size[axis] + inner[axis];
    }
}

/* Takes blocks that follow this one in its row, and returns how many. */
static uint32_t extend_run(Worker *worker, const CpuBlock *block)
{
    const Grid *grid = worker->grid;
    if (!(grid->launch.kernel->flags & CPU_KERNEL_TAKES_RUNS) || grid->shared_bytes || grid->cluster_blocks > 1)
        return 0;
    uint64_t left = MIN(worker->end_cluster - worker->next_cluster, grid->launch.grid_size[0] - 1 - block->index[0]);
    uint32_t count = (uint32_t)MIN(left, MAX_RUN_LENGTH - 1);
    worker->next_cluster += count;
    return count;
}

static void run_block(Block *block)
{
    block->slot->running = block;
    block->abi.run_length = 1 + extend_run(block->slot->worker, &block->abi);
    block->abi.launch.kernel->entry(&block->abi);
}

static void run_block_on_own_stack(void *argument)
{
    Block *block = argument;
    run_block(block);
    block->has_ended = true;
    fiber_leave(&block->slot->fiber, SLOT_WORKING);
}

static size_t stack_bytes(const CpuKernel *kernel)
{
    return align_up(SLOT_STACK_RESERVE + (kernel->path == CPU_PATH_SIMD ? (size_t)kernel->stack_bytes : 0), PAGE_BYTES);
}

static void yield_slot(Slot *slot, SlotState state)
{
    slot->state = state;
    fiber_switch(&slot->fiber, &slot->worker->home, 0);
}

/* The blocks' stacks lie below the slot's own. */
static void run_blocks_in_turns(Slot *slot, uint32_t count)
{
    for (uint32_t rank = 0; rank < count; rank++) {
        Block *block = &slot->blocks[rank];
        uint8_t *top = slot->stack.data + (rank + 1) * stack_bytes(block->abi.launch.kernel);
        fiber_prepare(&block->fiber, top, run_block_on_own_stack, block);
        block->has_ended = false;
    }
    for (;;) {
        bool all_ended = true, all_waiting = true;
        for (Block *block = slot->blocks; block < slot->blocks + count; block++) {
            slot->running = block;
            all_waiting &= block->has_ended || fiber_switch(&slot->fiber, &block->fiber, 0) == SLOT_WAITING;
            all_ended &= block->has_ended;
        }
        if (all_ended)
            return;
        yield_slot(slot, all_waiting ? SLOT_WAITING : SLOT_WORKING);
    }
}

static void run_clusters(void *argument)
{
    Slot *slot = argument;
    Worker *worker = slot->worker;
    const Grid *grid = worker->grid;
    while (has_clusters(worker)) {
        worker->clusters_started++;
        place_blocks(slot, grid, worker->next_cluster++);
        if (grid->launch.kernel->path == CPU_PATH_THREADS)
            team_run(slot->team);
        else if (grid->blocks_take_turns)
            run_blocks_in_turns(slot, grid->cluster_blocks);
        else
            for (uint32_t rank = 0; rank < grid->cluster_blocks; rank++)
                run_block(&slot->blocks[rank]);
    }
    slot->state = SLOT_DONE;
    fiber_leave(&worker->home, 0);
}

void grid_yield(CpuBlock *block, uint32_t waiting)
{
    Slot *slot = slot_of(block);
    SlotState state = waiting ? SLOT_WAITING : SLOT_WORKING;
    if (slot->worker->grid->blocks_take_turns)
        fiber_switch(&slot->running->fiber, &slot->fiber, state);
    else
        yield_slot(slot, state);
}

/* ---- A worker's slots ---- */

static void free_slot(Slot *slot)
{
    team_free(slot->team);
    pages_free(&slot->stack);
    pages_free(&slot->scratch);
    pages_free(&slot->windows);
    free(slot);
}

static bool ensure_windows(Slot *slot, unsigned count)
{
    if (count <= slot->window_count)
        return true;
    slot->window_count = 0;
    if (!pages_ensure(&slot->windows, (size_t)count * CPU_WINDOW_STRIDE, PAGES_CLOSED))
        return false;
    for (unsigned rank = 0; rank < count; rank++)
        if (!pages_open(&slot->windows, (size_t)rank * CPU_WINDOW_STRIDE, PAGE_BYTES + CPU_WINDOW_BYTES))
            return false;
    slot->window_count = count;
    return true;
}

/* A masked load takes hundreds of cycles if its idle lanes lie in a page that has never been used. */
static void touch_margins(uint8_t *window, uint32_t used_bytes)
{
    if (used_bytes)
        window[-1] = window[MIN(used_bytes + SIMD_SHARED_SLACK, CPU_WINDOW_BYTES - 1)] = 0;
}

static bool prepare_slot(Slot *slot, Worker *worker)
{
    const Grid *grid = worker->grid;
    const CpuKernel *kernel = grid->launch.kernel;
    size_t block_fibers = grid->blocks_take_turns ? grid->cluster_blocks : 0;
    size_t scratch_bytes =
        align_up((size_t)howmany(grid->launch.block_threads, CPU_WARP_LANES) * kernel->warp_scratch_bytes, PAGE_BYTES);
    if (!ensure_windows(slot, grid->cluster_blocks) ||
        !pages_ensure(&slot->stack, (1 + block_fibers) * stack_bytes(kernel), PAGES_SPARSE) ||
        !pages_ensure(&slot->scratch, MAX(block_fibers, 1) * scratch_bytes, PAGES_SPARSE))
        return false;
    slot->worker = worker;
    for (uint32_t rank = 0; rank < grid->cluster_blocks; rank++) {
        uint8_t *window = slot->windows.data + PAGE_BYTES + (size_t)rank * CPU_WINDOW_STRIDE;
        uint8_t *scratch = block_fibers ? slot->scratch.data + rank * scratch_bytes : slot->scratch.data;
        slot->blocks[rank] = (Block){{grid->launch, window, scratch, .processor = worker->seat}, slot};
        touch_margins(window, grid->shared_bytes);
    }
    fiber_prepare(&slot->fiber, slot->stack.data + slot->stack.size, run_clusters, slot);
    return kernel->path == CPU_PATH_SIMD || team_prepare(slot);
}

static void add_slot(Worker *worker)
{
    Slot *slot = worker->spare_slots;
    if (slot)
        worker->spare_slots = slot->next;
    else
        slot = calloc(1, sizeof *slot);
    if (slot && prepare_slot(slot, worker)) {
        DL_APPEND(worker->slots, slot);
        worker->slot_count++;
        return;
    }
    if (slot)
        free_slot(slot);
    record_fault(worker->grid, NULL, CPU_NO_THREAD, GPULINK_ERROR_OUT_OF_MEMORY, 0,
                 "there is no memory for a block's stacks and shared memory");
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
        free_slot(slot);
}

static void pass_output_on(Worker *worker)
{
    const BackendSettings *settings = &worker->grid->device->settings;
    if (worker->output.size)
        settings->print(settings->print_context, buffer_text(&worker->output), worker->output.size);
    if (worker->output.failed)
        record_fault(worker->grid, NULL, CPU_NO_THREAD, GPULINK_ERROR_OUT_OF_MEMORY, 0,
                     "there is no memory for what it prints");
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
            record_signal(slot, &worker->catch);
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
        record_fault(grid, NULL, CPU_NO_THREAD, GPULINK_ERROR_OUT_OF_MEMORY, 0, "there is no memory to run it");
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
    pool_run(work, grid, (unsigned)MIN(grid->launch.processor_count, grid->cluster_count) - 1);
    return grid->status;
}

void grid_free_workers(CpuDevice *device)
{
    for (Worker *worker; (worker = device->spare_workers); free(worker)) {
        device->spare_workers = worker->next_spare;
        for (Slot *slot; (slot = worker->spare_slots); free_slot(slot))
            worker->spare_slots = slot->next;
    }
}
