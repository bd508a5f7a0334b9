/* Atomic additions to global memory that nothing in the launch can observe, as those of a histogram. A runner adds them
 * up in a table of its own, which spares most of the locked instructions and the fights over their cache lines. */
#ifndef GPULINK_DEVICE_CPU_PENDING_SUMS_H
#define GPULINK_DEVICE_CPU_PENDING_SUMS_H

#include "target/abi/cpu_simd.h"

typedef struct PendingSums PendingSums;

/* It is freed with free. NULL if memory is short. */
PendingSums *pending_sums_create(void);

/* Both empty the table, and take NULL. The second is for what a launch that faulted has left. */
void pending_sums_add_all(PendingSums *sums);
void pending_sums_forget(PendingSums *sums);

/* SimdRuntime.add_later. */
void pending_sums_add_words(CpuBlock *block, const uint64_t *addresses, const void *addends, uint32_t lanes);
void pending_sums_add_long_words(CpuBlock *block, const uint64_t *addresses, const void *addends, uint32_t lanes);

#endif
