/* The workspace of cooperative groups' grid barrier. HIP runs one cooperative launch at a time, and the barrier leaves
 * its word ready for the next, so a device needs only one. */
#include "codegen/amdgpu/runtime/runtime.h"

uint64_t grid_barrier(void) NAMED(RUNTIME_GRID_BARRIER);

uint64_t grid_barrier(void)
{
    return runtime ? (uint64_t)&runtime->grid_barrier : 0;
}
