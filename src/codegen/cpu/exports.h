/* What an image gives the device: a record for each kernel, its bytecode, and the means for two tiers to share one set
 * of variables. */
#ifndef GPULINK_CODEGEN_CPU_EXPORTS_H
#define GPULINK_CODEGEN_CPU_EXPORTS_H

#include "codegen/cpu/cpu.h"

/* These two take the module as it was lowered. The first lists its variables in CPU_VARIABLE_TABLE. The second leaves
 * them to the image that has that table, and lets passes drop all kernels but those of the CpuModule. */
void cpu_lend_variables(const CpuModule *cpu);
void cpu_borrow_variables(const CpuModule *cpu);

/* Translates the scalar functions if any kernel is interpreted, and takes them out of the module. */
void cpu_export_kernels(const CpuModule *cpu);

#endif
