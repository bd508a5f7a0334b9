/* The workspace of cooperative groups' grid barrier. HIP runs one cooperative launch at a time, and the barrier leaves
 * its word ready for the next, so a device needs only one. */
#include "codegen/amdgpu/runtime/runtime.h"

uint64_t grid_barrier(void) NAMED(RUNTIME_GRID_BARRIER);

/* HIP fills this hidden argument in a cooperative launch alone, and its own grid_group::is_valid reads it, through
 * __ockl_grid_is_valid: word 11 from code object version 5 on. */
enum { HIDDEN_MULTIGRID_SYNC_ARG = 88 };

/* 0 in a plain launch, as on NVIDIA. */
uint64_t grid_barrier(void)
{
    const __attribute__((address_space(4))) uint64_t *is_cooperative =
        __builtin_amdgcn_implicitarg_ptr() + HIDDEN_MULTIGRID_SYNC_ARG;
    return runtime && *is_cooperative ? (uint64_t)&runtime->grid_barrier : 0;
}
