/* What wide code calls at run time. See target/abi/cpu_simd.h. */
#ifndef GPULINK_DEVICE_CPU_GANGS_H
#define GPULINK_DEVICE_CPU_GANGS_H

#include "target/abi/cpu_simd.h"

extern const SimdRuntime simd_runtime;

void gangs_run_block(CpuBlock *block, const SimdProgram *program);
void gangs_misaligned(CpuBlock *block, uint32_t alignment);
void gangs_split(SimdRound *round, const SimdGang *gang);

#endif
