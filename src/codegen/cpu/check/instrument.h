/* Adds the checker's hooks to lowered code; target/abi/cpu_check.h lists them. */
#ifndef GPULINK_CODEGEN_CPU_CHECK_INSTRUMENT_H
#define GPULINK_CODEGEN_CPU_CHECK_INSTRUMENT_H

#include "codegen/cpu/cpu.h"

/* The module was lowered with lines and marks, and no pass but SROA has changed it. */
void check_instrument(CpuModule *cpu);

/* Leaves of the hooks only those that wide code has to know of. */
void check_thin_out(const CpuModule *cpu);

#endif
