/* The host threads that help with launches, shared by all CPU devices of the process. They start when first needed,
 * sleep when idle, and end with the last user or with the library; a forked child starts its own. */
#ifndef GPULINK_DEVICE_CPU_POOL_H
#define GPULINK_DEVICE_CPU_POOL_H

#include "base/common.h"

void pool_retain(void);
void pool_release(void);

/* Calls `work` on this thread with seat 0, and on up to `helpers` others with seats from 1, as they become free. The
 * first call to return shows that there is nothing left to share; this returns when all have. */
void pool_run(void (*work)(void *context, unsigned seat), void *context, unsigned helpers);

/* From 1 for the pool's threads, each of which keeps its number from one task to the next; 0 for any other. */
unsigned pool_thread_number(void);

/* A steady clock. */
uint64_t pool_nanoseconds(void);

#endif
