/* Calls out of the bytecode to the runtime, lane by lane. */
#include "device/cpu/interpreter/warps.h"

enum { MAX_HOST_ARGUMENTS = 8 };

static void *pointer(uint64_t address)
{
    return (void *)(uintptr_t)address;
}

static uint64_t call_runtime(CpuBlock *block, uint32_t thread, HostCall which, const uint64_t *a)
{
    const CpuRuntime *runtime = block->launch.runtime;
    switch (which) {
    case HOST_NANOSECONDS: return runtime->nanoseconds();
    case HOST_PRINT: return runtime->print(block, pointer(a[0]), pointer(a[1]));
    case HOST_ROUTINE: return runtime->routine(block, (uint32_t)a[0], pointer(a[1]));
    case HOST_ALLOCATE: return (uintptr_t)runtime->allocate(block, a[0]);
    case HOST_RELEASE: runtime->release(block, thread, pointer(a[0])); break;
    case HOST_ASSERT_FAIL:
        runtime->assert_fail(block, thread, pointer(a[0]), pointer(a[1]), (uint32_t)a[2], pointer(a[3]));
        break;
    }
    return 0;
}

/* The mask holds one lane at a time, so that a fault names it. All lanes read the clock at the same instant. */
static HANDLER(host_call)
{
    const RowList *list = code_at(warp, op->c);
    uint32_t lanes = warp->mask;
    uint64_t arguments[MAX_HOST_ARGUMENTS] = {0}, answer = 0;
    warp->op = op;
    EACH_BIT (lane, lanes) {
        for (uint32_t i = 0; i < list->operand_count; i++)
            arguments[i] = read_lane(frame, list->rows[i], lane);
        warp->mask = 1u << lane;
        if (op->b != HOST_NANOSECONDS || !answer)
            answer = call_runtime(warp->block, thread_of_lane(warp, lane), op->b, arguments);
        if (list->result_count)
            write_lane(frame, list->rows[list->operand_count], lane, answer);
    }
    warp->mask = lanes;
    return op + 1;
}

void install_host_calls(HandlerTable *table)
{
    table->handlers[DO_HOST_CALL] = host_call;
}
