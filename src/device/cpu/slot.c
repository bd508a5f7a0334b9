/* A slot: the memory of one cluster, and the fiber that runs one cluster after another in it. */
#include "device/cpu/team.h"
#include "target/cpu_simd_abi.h"

#include <stdlib.h>

enum {
    SLOT_STACK_RESERVE = 128 << 10, /* for the runtime's calls and the host's signal handlers */
    MAX_RUN_LENGTH = 64 /* long enough to stream through memory, and short enough to stop soon after a fault */
};

/* ---- Running ---- */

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
    while (grid_has_clusters(worker)) {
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

/* ---- Memory ---- */

void slot_free(Slot *slot)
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

bool slot_prepare(Slot *slot, Worker *worker)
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
        slot->blocks[rank] =
            (Block){{grid->launch, window, scratch, .processor = worker->seat, .launch_number = grid->number}, slot};
        touch_margins(window, grid->shared_bytes);
    }
    fiber_prepare(&slot->fiber, slot->stack.data + slot->stack.size, run_clusters, slot);
    return kernel->path == CPU_PATH_SIMD || team_prepare(slot);
}
