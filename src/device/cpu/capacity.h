/* How much memory the CPU device may hand out. Linux grants addresses far beyond what it can back, and kills the
 * process when they are touched. So allocations are counted here, for all devices of the process together, and refused
 * as a GPU would refuse them. Any thread may call these. */
#ifndef GPULINK_DEVICE_CPU_CAPACITY_H
#define GPULINK_DEVICE_CPU_CAPACITY_H

#include "base/common.h"

/* The machine's memory, or the limit of the process's control group if that is less. */
uint64_t capacity_total(void);

uint64_t capacity_left(void);

/* False if so much is not left. */
bool capacity_take(uint64_t bytes);
void capacity_give_back(uint64_t bytes);

#endif
