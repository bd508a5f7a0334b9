/* A runner: the memory of one cluster, and the fiber that runs one cluster after another in it. */
#include "device/cpu/abi1/team.h"
#include "device/cpu/check/checker.h"
#include "device/cpu/interpreter/interpreter.h"
#include "device/cpu/pending_sums.h"
#include "device/cpu/promotion.h"
#include "target/abi/cpu_simd.h"

#include <stdlib.h>

enum {
    RUNNER_STACK_RESERVE = 128 << 10, /* for the runtime's calls and the host's signal handlers */
    MAX_RUN_LENGTH = 64 /* long enough to stream through memory, and short enough to stop soon after a fault */
};

enum { TILE_ROWS = 16, TILE_COLUMNS = 16 }; /* in blocks */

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

/* Blocks that use shared memory tend to work on tiles of matrices, and to share lines and pages with their neighbours
 * in y as well as in x. So they run in bands of a few rows, each from left to right a few columns at a time. */
static void reorder_by_tiles(const uint32_t size[3], uint32_t index[3])
{
    uint32_t top = index[1] - index[1] % TILE_ROWS, rows = MIN(TILE_ROWS, size[1] - top);
    uint64_t in_band = (uint64_t)(index[1] - top) * size[0] + index[0];
    uint32_t left = (uint32_t)(in_band / ((uint64_t)rows * TILE_COLUMNS)) * TILE_COLUMNS;
    uint32_t columns = MIN(TILE_COLUMNS, size[0] - left), in_tile = (uint32_t)(in_band - (uint64_t)left * rows);
    index[0] = left + in_tile % columns;
    index[1] = top + in_tile / columns;
}

static void place_blocks(ClusterRunner *runner, const Grid *grid, uint64_t cluster)
{
    uint32_t outer[3], inner[3];
    split_index(cluster, grid->clusters_across, outer);
    if (grid->is_tiled)
        reorder_by_tiles(grid->clusters_across, outer);
    for (uint32_t rank = 0; rank < grid->cluster_blocks; rank++) {
        split_index(rank, grid->launch.cluster_size, inner);
        for (int axis = 0; axis < 3; axis++)
            runner->blocks[rank].abi.index[axis] = outer[axis] * grid->launch.cluster_size[axis] + inner[axis];
    }
}

/* Takes blocks that follow this one in its row, and returns how many. */
static uint32_t extend_run(HostThread *host_thread, const CpuBlock *block)
{
    const Grid *grid = host_thread->grid;
    uint32_t kinds_of_run = CPU_KERNEL_TAKES_RUNS_IN_ORDER | (grid->shared_bytes ? 0 : CPU_KERNEL_TAKES_RUNS);
    if (!(block->launch.kernel->flags & kinds_of_run) || grid->cluster_blocks > 1)
        return 0;
    uint64_t left =
        MIN(host_thread->end_cluster - host_thread->next_cluster, grid->launch.grid_size[0] - 1 - block->index[0]);
    uint32_t count =
        (uint32_t)MIN(left, grid->is_tiled ? TILE_COLUMNS - 1 - block->index[0] % TILE_COLUMNS : MAX_RUN_LENGTH - 1);
    host_thread->next_cluster += count;
    return count;
}

static void run_block(Block *block)
{
    block->runner->running = block;
    block->abi.run_length = 1 + extend_run(block->runner->host_thread, &block->abi);
    block->abi.launch.kernel->entry(&block->abi);
}

static void run_block_on_own_stack(void *argument)
{
    Block *block = argument;
    run_block(block);
    block->has_ended = true;
    fiber_leave(&block->runner->fiber, RUNNER_WORKING);
}

static size_t stack_bytes(const CpuKernel *kernel)
{
    return align_up(RUNNER_STACK_RESERVE + (kernel->path == CPU_PATH_SIMD ? (size_t)kernel->stack_bytes : 0),
                    PAGE_BYTES);
}

static void yield_runner(ClusterRunner *runner, RunnerState state)
{
    runner->state = state;
    fiber_switch(&runner->fiber, &runner->host_thread->home, 0);
}

/* The blocks' stacks lie below the runner's own. */
static void run_blocks_in_turns(ClusterRunner *runner, uint32_t count)
{
    for (uint32_t rank = 0; rank < count; rank++) {
        Block *block = &runner->blocks[rank];
        uint8_t *top = runner->stack.data + (rank + 1) * stack_bytes(block->abi.launch.kernel);
        fiber_prepare(&block->fiber, top, run_block_on_own_stack, block);
        block->has_ended = false;
    }
    for (;;) {
        bool all_ended = true, all_waiting = true;
        for (Block *block = runner->blocks; block < runner->blocks + count; block++) {
            runner->running = block;
            all_waiting &= block->has_ended || fiber_switch(&runner->fiber, &block->fiber, 0) == RUNNER_WAITING;
            all_ended &= block->has_ended;
        }
        if (all_ended)
            return;
        yield_runner(runner, all_waiting ? RUNNER_WAITING : RUNNER_WORKING);
    }
}

static void interpret_cluster(ClusterRunner *runner)
{
    interpreter_run(runner->interpreter);
    promotion_count_time(runner, true);
    if (runner->host_thread->grid->watch.is_stopping)
        yield_runner(runner, RUNNER_WORKING);
}

static void use_code(ClusterRunner *runner, const CpuKernel *code)
{
    runner->code = runner->blocks->abi.launch.kernel = code;
}

static void run_checked_block(ClusterRunner *runner)
{
    bool is_wide = checker_admits_to_wide_code(runner, runner->checked_wide);
    use_code(runner, is_wide ? runner->checked_wide : runner->host_thread->grid->kernel->first);
    if (!is_wide) {
        interpret_cluster(runner);
        return;
    }
    run_block(runner->blocks);
    checker_end_wide_block(runner);
}

static void run_clusters(void *argument)
{
    ClusterRunner *runner = argument;
    HostThread *host_thread = runner->host_thread;
    const Grid *grid = host_thread->grid;
    while (grid_has_clusters(host_thread)) {
        if (runner->code->path == CPU_PATH_INTERPRETED && !runner->checked_wide && promotion_is_ready(runner)) {
            runner->state = RUNNER_OUTDATED;
            fiber_leave(&host_thread->home, 0);
        }
        host_thread->clusters_started++;
        place_blocks(runner, grid, host_thread->next_cluster++);
        if (runner->checked_wide)
            run_checked_block(runner);
        else if (runner->code->path == CPU_PATH_INTERPRETED)
            interpret_cluster(runner);
        else if (runner->code->path == CPU_PATH_THREADS)
            team_run(runner->team);
        else if (runner->blocks_take_turns)
            run_blocks_in_turns(runner, grid->cluster_blocks);
        else
            for (uint32_t rank = 0; rank < grid->cluster_blocks; rank++)
                run_block(&runner->blocks[rank]);
    }
    pending_sums_add_all(runner->pending_sums);
    runner->state = RUNNER_DONE;
    fiber_leave(&host_thread->home, 0);
}

void grid_yield(CpuBlock *block, uint32_t waiting)
{
    ClusterRunner *runner = runner_of(block);
    RunnerState state = waiting ? RUNNER_WAITING : RUNNER_WORKING;
    if (runner->blocks_take_turns)
        fiber_switch(&runner->running->fiber, &runner->fiber, state);
    else
        yield_runner(runner, state);
}

/* ---- Memory ---- */

void runner_free(ClusterRunner *runner)
{
    interpreter_free(runner->interpreter);
    team_free(runner->team);
    pages_free(&runner->stack);
    pages_free(&runner->scratch);
    pages_free(&runner->windows);
    checked_cluster_free(runner->checked);
    free(runner->pending_sums);
    free(runner);
}

bool runner_prepare(ClusterRunner *runner, HostThread *host_thread)
{
    const Grid *grid = host_thread->grid;
    const CpuKernel *kernel = promotion_best(grid->kernel, grid->launch.block_size);
    runner->checked_wide = kernel->flags & CPU_KERNEL_IS_CHECKED ? kernel : NULL;
    runner->code = runner->checked_wide ? grid->kernel->first : kernel;
    runner->state = RUNNER_WORKING;
    runner->blocks_take_turns =
        kernel->path == CPU_PATH_SIMD && kernel->flags & CPU_KERNEL_POLLS && grid->cluster_blocks > 1;
    size_t block_fibers = runner->blocks_take_turns ? grid->cluster_blocks : 0;
    size_t scratch_bytes =
        align_up((size_t)howmany(grid->launch.block_threads, CPU_WARP_LANES) * kernel->warp_scratch_bytes, PAGE_BYTES);
    uint8_t *windows = windows_place(&runner->windows, &runner->open_places, grid->cluster_blocks, grid->shared_bytes);
    if (!windows || !pages_ensure(&runner->stack, (1 + block_fibers) * stack_bytes(kernel), PAGES_SPARSE) ||
        !pages_ensure(&runner->scratch, MAX(block_fibers, 1) * scratch_bytes, PAGES_SPARSE))
        return false;
    if (kernel->flags & CPU_KERNEL_PUTS_OFF_SUMS && !runner->pending_sums &&
        !(runner->pending_sums = pending_sums_create()))
        return false;
    pending_sums_forget(runner->pending_sums);
    runner->host_thread = host_thread;
    for (uint32_t rank = 0; rank < grid->cluster_blocks; rank++) {
        uint8_t *window = windows + (size_t)rank * CPU_WINDOW_STRIDE;
        uint8_t *scratch = block_fibers ? runner->scratch.data + rank * scratch_bytes : runner->scratch.data;
        runner->blocks[rank] = (Block){
            {grid->launch, window, scratch, .processor = host_thread->seat, .launch_number = grid->number}, runner};
        runner->blocks[rank].abi.launch.kernel = runner->code;
    }
    fiber_prepare(&runner->fiber, runner->stack.data + runner->stack.size, run_clusters, runner);
    if (runner->code->path == CPU_PATH_INTERPRETED)
        return interpreter_prepare(runner);
    return kernel->path == CPU_PATH_SIMD || team_prepare(runner);
}
