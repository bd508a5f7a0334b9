/* What the files of the AMD device runtime share. They are compiled for no GPU in particular, and reach the warp
 * through the same placeholders as lowered PTX does. */
#ifndef GPULINK_CODEGEN_AMDGPU_RUNTIME_RUNTIME_H
#define GPULINK_CODEGEN_AMDGPU_RUNTIME_RUNTIME_H

#include "codegen/amdgpu/runtime/calls.h"
#include "target/abi/amdgpu.h"

#include <stdbool.h>
#include <stddef.h>

#define SHARED __attribute__((address_space(3)))
#define NAMED(name) __asm__(name)

extern AmdgpuRuntime *runtime NAMED(AMDGPU_RUNTIME_SYMBOL);

uint32_t ballot(uint32_t mask, bool predicate) NAMED("gpulink.ballot");
uint32_t shuffle(uint32_t mask, uint32_t value, uint32_t lane) NAMED("gpulink.shuffle");
void barrier(uint32_t number, uint32_t threads, bool aligned) NAMED("gpulink.barrier.sync");

/* Within a wave of 32 lanes or 64. */
static inline uint32_t lane_in_wave(void)
{
    return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0));
}

#endif
