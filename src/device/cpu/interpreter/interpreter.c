/* Sets the warps of a cluster up, and gives them turns until all have ended. */
#include "device/cpu/interpreter/handlers/clones.h"

#include <stdlib.h>

enum {
    GROWING_STACK_BYTES = 64 << 10, /* what recursion and alloca have beyond the device's limit */
    STACK_LIMIT_FACTOR = 4,         /* variables that a GPU keeps in registers may lie on the stack here */
    BYTES_PER_CALL = 32,            /* a frame lies elsewhere, but counts so much against that room */
    STACK_ALIGNMENT = 64
};

/* ---- Handlers ---- */

#define X(bits)                                                                                                        \
    static HandlerTable table_##bits;                                                                                  \
    static void install_##bits(void)                                                                                   \
    {                                                                                                                  \
        install_arithmetic_##bits(&table_##bits);                                                                      \
        install_memory_##bits(&table_##bits);                                                                          \
        install_atomics_##bits(&table_##bits);                                                                         \
        install_surveys_##bits(&table_##bits);                                                                         \
        install_turns_##bits(&table_##bits);                                                                           \
        install_common(&table_##bits);                                                                                 \
        install_control_##bits(&table_##bits);                                                                         \
    }

static void install_common(HandlerTable *table)
{
    install_polling(table);
    install_meetings(table);
    install_barriers(table);
    install_calls(table);
    install_host_calls(table);
}

X(0)
HOST_CLONES(X)
#undef X

/* Even installing a clone takes its instructions, so that waits until code for such a level has been loaded. */
static const HandlerTable *table_for(const Bytecode *code)
{
#define X(bits) {bits, &table_##bits, install_##bits, PTHREAD_ONCE_INIT},
    static struct {
        uint32_t vector_bits;
        const HandlerTable *table;
        void (*install)(void);
        pthread_once_t once;
    } clones[] = {X(0) HOST_CLONES(X)};
#undef X
    size_t chosen = COUNT_OF(clones) - 1;
    while (clones[chosen].vector_bits > code->vector_bits)
        chosen--;
    pthread_once(&clones[chosen].once, clones[chosen].install);
    return clones[chosen].table;
}

/* ---- Setting up ---- */

static void number_threads(InterpretedWarp *warp)
{
    const uint32_t *size = warp->block->launch.block_size;
    uint32_t first = thread_of_lane(warp, 0);
    uint32_t x = first % size[0], y = first / size[0] % size[1], z = first / size[0] / size[1];
    EACH_LANE (lane) {
        warp->thread_words[THREAD_X][lane] = x;
        warp->thread_words[THREAD_Y][lane] = y;
        warp->thread_words[THREAD_Z][lane] = z;
        warp->thread_words[THREAD_LANE][lane] = lane;
        warp->thread_words[THREAD_WARP][lane] = warp->number;
        if (++x == size[0]) {
            x = 0;
            y = y + 1 == size[1] ? 0 : y + 1;
            z += y == 0;
        }
    }
}

static bool prepare_warps(Interpreter *interpreter, uint32_t local_bytes)
{
    if (interpreter->warp_count > interpreter->warp_capacity) {
        free(interpreter->warps);
        interpreter->warps =
            aligned_alloc(_Alignof(InterpretedWarp), interpreter->warp_count * sizeof(InterpretedWarp));
        interpreter->warp_capacity = interpreter->warps ? interpreter->warp_count : 0;
    }
    size_t warp_bytes = (size_t)CPU_WARP_LANES * local_bytes;
    if (!interpreter->warps ||
        (warp_bytes && !pages_ensure(&interpreter->stacks, interpreter->warp_count * warp_bytes, PAGES_SPARSE)))
        return false;
    for (uint32_t i = 0; i < interpreter->warp_count; i++) {
        InterpretedWarp *warp = &interpreter->warps[i];
        uint32_t rank = i / interpreter->block_warps;
        memset(warp, 0, offsetof(InterpretedWarp, thread_words));
        warp->number = i % interpreter->block_warps;
        warp->bit = 1u << warp->number;
        warp->interpreter = interpreter;
        warp->spare_row = interpreter->spare_row;
        warp->block = &interpreter->runner->blocks[rank].abi;
        warp->code = (const uint8_t *)interpreter->entry->code;
        warp->shared = warp->block->shared;
        warp->siblings = &interpreter->blocks[rank];
        warp->local = warp_bytes ? interpreter->stacks.data + i * warp_bytes : NULL;
        warp->local_bytes = local_bytes;
        number_threads(warp);
        if (warp->number == 0)
            interpreter->blocks[rank] = (WarpBlock){.warps = warp};
    }
    interpreter->last_warp = &interpreter->warps[interpreter->warp_count - 1];
    return true;
}

static bool prepare_checks(Interpreter *interpreter)
{
    if (!checker_prepare(interpreter->runner))
        return false;
    for (InterpretedWarp *warp = interpreter->warps; warp <= interpreter->last_warp; warp++) {
        warp->hook_call.actor = checker_actor(warp->block, warp->number);
        warp->idle_hook = checker_idle_hook(&warp->hook_call.actor);
        warp->has_taints = checker_taint_flag(interpreter->runner);
    }
    return true;
}

bool interpreter_prepare(ClusterRunner *runner)
{
    if (!runner->interpreter) {
        if (!(runner->interpreter = aligned_alloc(_Alignof(Interpreter), sizeof(Interpreter))))
            return false;
        memset(runner->interpreter, 0, offsetof(Interpreter, scratch));
    }
    Interpreter *interpreter = runner->interpreter;
    const Grid *grid = runner->host_thread->grid;
    free_frames(interpreter);
    interpreter->runner = runner;
    interpreter->running = NULL;
    interpreter->entry = (const BytecodeEntry *)runner->code->entry;
    const Bytecode *code = interpreter->entry->code;
    interpreter->table = table_for(code);
    interpreter->block_warps = howmany(grid->launch.block_threads, CPU_WARP_LANES);
    interpreter->warp_count = grid->cluster_blocks * interpreter->block_warps;
    interpreter->free_frames = calloc(code->function_count, sizeof(CallFrame *));
    interpreter->first_op = (const Op *)((const uint8_t *)code + code->functions[interpreter->entry->function].ops);
    uint32_t room = GROWING_STACK_BYTES + STACK_LIMIT_FACTOR * (uint32_t)grid->device->stack_limit;
    interpreter->max_depth = room / BYTES_PER_CALL + code->function_count;
    uint32_t local_bytes = (uint32_t)align_up(code->local_bytes + (code->stack_grows ? room : 0), STACK_ALIGNMENT);
    if (local_bytes)
        local_bytes |= STACK_ALIGNMENT; /* keeps the lanes out of each other's cache sets */
    if (!interpreter->free_frames)
        return false;
    interpreter->free_kernel_frames = &interpreter->free_frames[interpreter->entry->function];
    return prepare_warps(interpreter, local_bytes) && (!code->is_checked || prepare_checks(interpreter));
}

void interpreter_free(Interpreter *interpreter)
{
    if (!interpreter)
        return;
    free_frames(interpreter);
    pages_free(&interpreter->stacks);
    free(interpreter->warps);
    free(interpreter);
}

/* ---- Running ---- */

__attribute__((noreturn)) static void report_deadlock(Interpreter *interpreter)
{
    InterpretedWarp *warp = interpreter->warps;
    while (!warp->live)
        warp++;
    LaneGroup waiting = waiting_group(warp, 0), *group = &waiting;
    for (unsigned i = 1; !(group->lanes & warp->live & -warp->live); i++)
        waiting = waiting_group(warp, i);
    const Op *op = group->op;
    unsigned lane = __builtin_ctz(group->lanes);
    warp->frame = group->frame;
    if (op->code == DO_CLUSTER_WAIT)
        LANE_FAULT(warp, op, lane, GPULINK_FAULT_DEADLOCK, "deadlock: the cluster's barrier can never complete");
    uint32_t first = op->code == DO_ROUTINE ? UINT32_MAX : (uint32_t)read_lane(group->frame, op->a, lane);
    if (op->code == DO_BARRIER_SYNC || op->code == DO_BARRIER_ARRIVE)
        LANE_FAULT(warp, op, lane, GPULINK_FAULT_DEADLOCK, "deadlock: barrier %u can never complete", first);
    LANE_FAULT(warp, op, lane, GPULINK_FAULT_DEADLOCK,
               "deadlock: a warp operation with the mask 0x%08x can never complete, since some of those lanes wait at "
               "a barrier or another operation",
               first);
}

static void start_cluster(Interpreter *interpreter)
{
    uint32_t threads = interpreter->warps->block->launch.block_threads;
    for (InterpretedWarp *warp = interpreter->warps; warp < interpreter->warps + interpreter->warp_count; warp++) {
        warp->live = first_lanes(threads - thread_of_lane(warp, 0));
        warp->has_started = false;
        warp->siblings->live_warps = interpreter->block_warps;
    }
    interpreter->live_threads = interpreter->warp_count / interpreter->block_warps * threads;
    interpreter->cluster_missing = interpreter->live_threads;
}

static bool any_can_run(const Interpreter *interpreter)
{
    for (uint32_t i = 0; i < interpreter->warp_count; i++)
        if (interpreter->warps[i].ready_count || interpreter->warps[i].siblings->released_whole)
            return true;
    return false;
}

void interpreter_run(Interpreter *interpreter)
{
    start_cluster(interpreter);
    if (interpreter->entry->code->is_checked)
        checker_start_cluster(interpreter->runner);
    for (;;) {
        interpreter->has_yielded = interpreter->has_news = false;
        for (InterpretedWarp *warp = interpreter->warps; warp < interpreter->warps + interpreter->warp_count; warp++)
            if (warp->live)
                warp = warp_take_turn(interpreter->running = warp);
        if (!interpreter->live_threads)
            return;
        if (interpreter->has_yielded)
            grid_yield(interpreter->warps->block, !interpreter->has_news);
        else if (!any_can_run(interpreter))
            report_deadlock(interpreter);
    }
}
