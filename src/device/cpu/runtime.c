/* The table of calls that generated code makes, and the built-ins among them. A wild pointer from a kernel faults in
 * here as it would in the kernel, so none is followed while a lock is held. */
#include "base/device_printf.h"
#include "device/cpu/abi1/calls.h"
#include "device/cpu/check/checker.h"
#include "device/cpu/gangs.h"
#include "device/cpu/interpreter/interpreter.h"
#include "device/cpu/pool.h"
#include "device/cpu/routines.h"
#include "device/family.h"

enum { OUTPUT_BATCH_BYTES = 16 << 10, ASSERT_TEXT_BYTES = 280 };

static void read_string(void *unused, uint64_t address, size_t limit, Buffer *text)
{
    (void)unused;
    const char *string = (const char *)(uintptr_t)address;
    buffer_append(text, string, strnlen(string, limit));
}

static uint32_t print(CpuBlock *block, const char *format, const void *arguments)
{
    if ((uintptr_t)format == DEVICE_CALL_FORMAT)
        return family_serve(runner_of(block)->host_thread->grid->family, (DeviceCall *)arguments);
    if (!format)
        return (uint32_t)-1;
    Buffer *output = &runner_of(block)->host_thread->output;
    int result = device_printf(output, format, (Bytes){arguments, arguments ? SIZE_MAX : 0}, read_string, NULL);
    if (output->size >= OUTPUT_BATCH_BYTES)
        grid_yield(block, false);
    return (uint32_t)result;
}

static Heap *heap_of(const CpuBlock *block)
{
    return &runner_of(block)->host_thread->grid->device->heap;
}

static void *allocate(CpuBlock *block, uint64_t size)
{
    const Grid *grid = runner_of(block)->host_thread->grid;
    void *address = heap_allocate(heap_of(block), HEAP_KERNEL, size);
    if (address && size && grid->checked) /* if this fails, the memory counts as initialised */
        checker_note_fresh(grid->device->checker, address, size);
    return address;
}

/* Wide code knows none. */
static uint32_t current_line(const CpuBlock *block)
{
    if (block->launch.kernel->path == CPU_PATH_INTERPRETED)
        return interpreter_place(runner_of(block)->interpreter, 0).line;
    return block->launch.kernel->path == CPU_PATH_THREADS ? team_running(runner_of(block)->team)->line : 0;
}

static void release(CpuBlock *block, uint32_t thread, void *address)
{
    if (address && !heap_release(heap_of(block), HEAP_KERNEL, address))
        grid_fault(block, thread, GPULINK_FAULT_ADDRESS, current_line(block),
                   "free of %p, which malloc did not return or which is free already", address);
}

static void assert_fail(CpuBlock *block, uint32_t thread, const char *text, const char *file, uint32_t line,
                        const char *function)
{
    grid_fault(block, thread, GPULINK_FAULT_ASSERT, current_line(block), "%.*s:%u: %.*s: Assertion `%.*s` failed",
               ASSERT_TEXT_BYTES, file ? file : "", line, ASSERT_TEXT_BYTES, function ? function : "",
               ASSERT_TEXT_BYTES, text ? text : "");
}

static void fault(CpuBlock *block, uint32_t thread, uint32_t status, uint32_t line)
{
    const char *what = status == GPULINK_FAULT_STACK      ? "stack overflow"
                       : status == GPULINK_FAULT_DEADLOCK ? "deadlock: a barrier or warp operation can never complete"
                                                          : "trap";
    grid_fault(block, thread, status, line ? line : current_line(block), "%s", what);
}

const CpuRuntime cpu_runtime = {
    .nanoseconds = pool_nanoseconds,
    .print = print,
    .allocate = allocate,
    .release = release,
    .assert_fail = assert_fail,
    .fault = fault,
    .yield_block = grid_yield,
    .threads = THREAD_CALLS,
    .simd = &simd_runtime,
    .routine = routine_run,
};
