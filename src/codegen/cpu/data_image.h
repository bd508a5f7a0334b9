#ifndef GPULINK_CODEGEN_CPU_DATA_IMAGE_H
#define GPULINK_CODEGEN_CPU_DATA_IMAGE_H

#include "codegen/cpu/cpu.h"

/* The image of a module that defines no function, with the description in its section. */
Bytes cpu_write_data_image(const CpuModule *cpu, Bytes description);

#endif
