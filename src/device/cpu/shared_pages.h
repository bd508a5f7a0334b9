/* Shares allocations of the CPU device with other processes. Any thread may call these. */
#ifndef GPULINK_DEVICE_CPU_SHARED_PAGES_H
#define GPULINK_DEVICE_CPU_SHARED_PAGES_H

#include "base/ranges.h"

#include <gpulink/sharing.h>

/* Nothing may write to the range's pages meanwhile, here or in shared_pages_withdraw. */
gpulink_status shared_pages_export(Range range, gpulink_log *log, gpulink_memory_ticket *ticket);

/* For every allocation that ends: if it was exported, its pages become the process's own again. */
void shared_pages_withdraw(uintptr_t start);

gpulink_status shared_pages_open(const gpulink_memory_ticket *ticket, gpulink_log *log, Range *range);
bool shared_pages_are_open(uintptr_t start);
void shared_pages_close(uintptr_t start);

#endif
