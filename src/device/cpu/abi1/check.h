/* What checked code calls before it touches memory. These are among the ThreadCalls. */
#ifndef GPULINK_DEVICE_CPU_CHECK_H
#define GPULINK_DEVICE_CPU_CHECK_H

#include "target/abi/cpu.h"

void check_access(CpuThread *thread, const void *pointer, uint32_t size, uint32_t alignment, uint32_t space,
                  uint32_t writes);
void check_declare_local(CpuThread *thread, CpuLocal *record, const void *start, uint64_t size);
void check_forget_locals(CpuThread *thread, const void *below);

#endif
