/* Records the first fault of a launch, which ends it. */
#include "device/cpu/abi1/team.h"
#include "device/cpu/interpreter/interpreter.h"

#include <inttypes.h>
#include <stdio.h>

static void describe_place(char *text, size_t size, const CpuBlock *block, uint32_t thread)
{
    const uint32_t *across = block->launch.block_size, *index = block->index;
    char who[64] = "";
    if (thread != CPU_NO_THREAD)
        snprintf(who, sizeof who, "thread (%u,%u,%u) of ", thread % across[0], thread / across[0] % across[1],
                 thread / across[0] / across[1]);
    snprintf(text, size, ", in %sblock (%u,%u,%u)", who, index[0], index[1], index[2]);
}

/* `block` may be NULL. Returns whether this fault is the first. */
static bool record_fault(Grid *grid, const CpuBlock *block, uint32_t thread, gpulink_status status, uint32_t line,
                         const char *what)
{
    int none = GPULINK_OK;
    if (!atomic_compare_exchange_strong(&grid->status, &none, status))
        return false;
    char place[128] = "";
    if (block)
        describe_place(place, sizeof place, block, thread);
    BackendFault *fault = grid->fault;
    fault->line = line;
    snprintf(fault->message, sizeof fault->message, "%.*s%s", (int)(sizeof fault->message - sizeof place), what, place);
    return true;
}

void grid_fault(const CpuBlock *block, uint32_t thread, gpulink_status status, uint32_t line, const char *format, ...)
{
    HostThread *host_thread = runner_of(block)->host_thread;
    char what[sizeof host_thread->grid->fault->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    record_fault(host_thread->grid, block, thread, status, line, what);
    fiber_leave(&host_thread->home, 0);
}

static RunningPlace place_of(const ClusterRunner *runner, uintptr_t address)
{
    if (runner->code->path == CPU_PATH_INTERPRETED)
        return interpreter_place(runner->interpreter, address);
    if (runner->code->path == CPU_PATH_SIMD)
        return (RunningPlace){runner->running ? &runner->running->abi : NULL, CPU_NO_THREAD};
    const CpuThread *thread = team_running(runner->team);
    return (RunningPlace){thread->block, thread_number(thread), thread->line};
}

void grid_record_signal(const ClusterRunner *runner, const SignalCatch *catch)
{
    Grid *grid = runner->host_thread->grid;
    bool is_access = catch->number == SIGSEGV || catch->number == SIGBUS;
    char what[128];
    if (!is_access)
        snprintf(what, sizeof what, "illegal instruction");
    else if (catch->has_address)
        snprintf(what, sizeof what, "illegal access to address 0x%" PRIxPTR, catch->address);
    else
        snprintf(what, sizeof what, "illegal access to a wild or misaligned address");
    gpulink_status status = is_access ? GPULINK_FAULT_ADDRESS : GPULINK_FAULT_TRAP;
    RunningPlace place = place_of(runner, catch->address);
    record_fault(grid, place.block, place.thread, status, place.line, what);
}

void grid_record_stop(const ClusterRunner *runner)
{
    Grid *grid = runner->host_thread->grid;
    RunningPlace place = place_of(runner, 0);
    if (!record_fault(grid, place.block, CPU_NO_THREAD, GPULINK_FAULT_DEADLOCK, place.line, grid->watch.reason))
        return;
    Buffer warps = {0};
    if (runner->code->path == CPU_PATH_INTERPRETED)
        interpreter_describe_warps(runner->interpreter, &warps);
    else if (runner->code->path == CPU_PATH_SIMD)
        buffer_append_string(&warps, "; it was in wide code, and GPULINK_CPU_PATH=threads shows where its warps are");
    size_t length = strlen(grid->fault->message);
    snprintf(grid->fault->message + length, sizeof grid->fault->message - length, "%s", buffer_text(&warps));
    buffer_free(&warps);
}

void grid_lacks_memory(Grid *grid, const char *message)
{
    record_fault(grid, NULL, CPU_NO_THREAD, GPULINK_ERROR_OUT_OF_MEMORY, 0, message);
}
