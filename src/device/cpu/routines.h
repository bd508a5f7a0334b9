/* The routines of target/routines/, as machine code. */
#ifndef GPULINK_DEVICE_CPU_ROUTINES_H
#define GPULINK_DEVICE_CPU_ROUTINES_H

#include "target/abi/cpu.h"

/* CpuRuntime.routine. */
uint32_t routine_run(CpuBlock *block, uint32_t number, const void *arguments);

#endif
