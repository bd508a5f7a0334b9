/* Records the first fault of a launch, which ends it. */
#include "device/cpu/interpreter/interpreter.h"
#include "device/cpu/team.h"
#include "target/abi/cpu_bytecode.h"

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
    HostThread *host_thread = runner_of(block)->host_thread;
    char what[sizeof host_thread->grid->fault->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    record_fault(host_thread->grid, block, thread, status, line, what);
    fiber_leave(&host_thread->home, 0);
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
    if (grid->launch.kernel->path == CPU_PATH_SIMD) {
        record_fault(grid, &runner->running->abi, CPU_NO_THREAD, status, 0, what);
    } else if (grid->launch.kernel->path == CPU_PATH_INTERPRETED) {
        RunningPlace place = interpreter_place(runner->interpreter, catch->address);
        record_fault(grid, place.block, place.thread, status, place.line, what);
    } else {
        const CpuThread *thread = team_running(runner->team);
        record_fault(grid, thread->block, thread_number(thread), status, thread->line, what);
    }
}

void grid_lacks_memory(Grid *grid, const char *message)
{
    record_fault(grid, NULL, CPU_NO_THREAD, GPULINK_ERROR_OUT_OF_MEMORY, 0, message);
}
