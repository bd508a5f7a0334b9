#include "device/cpu/routines.h"

#include "device/cpu/grid.h"
#include "host/host.h"
#include "target/routines/tensor_copy.h"
#include "target/routines/tensor_product.h"

#define X(id, function, Arguments)                                                                                     \
    CPU_VECTOR_CLONES static int32_t run_##function(SharedWindow window, const void *arguments)                        \
    {                                                                                                                  \
        return function(window, arguments);                                                                            \
    }
ROUTINES(X)
#undef X

uint32_t routine_run(CpuBlock *block, uint32_t number, const void *arguments)
{
#define X(id, function, Arguments) run_##function,
    static int32_t (*const routines[])(SharedWindow, const void *) = {ROUTINES(X)};
#undef X
#define X(id, text) text,
    static const char *const faults[] = {"", ROUTINE_FAULTS(X)};
#undef X
    int32_t result = routines[number](block->shared, arguments);
    if (result < 0)
        grid_fault(block, CPU_NO_THREAD, GPULINK_FAULT_TRAP, *(const uint32_t *)arguments, "%s", faults[-result]);
    return (uint32_t)result;
}
