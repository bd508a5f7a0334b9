/* What wide code calls at run time. See target/cpu_simd_abi.h. */
#ifndef GPULINK_DEVICE_CPU_GANGS_H
#define GPULINK_DEVICE_CPU_GANGS_H

#include "target/cpu_simd_abi.h"

extern const SimdRuntime simd_runtime;

void gangs_run_block(CpuBlock *block, const SimdProgram *program);
void gangs_split(SimdRound *round, const SimdGang *gang);

#endif
