/* What a thread knows to have happened before it: for some warps of some blocks, a time for each lane. It is the vector
 * clock of the textbooks, made sparse and shared, since a launch has millions of threads that mostly know the same.
 *
 * A Knowledge never changes, and counts its references. NULL is knowing nothing. Any thread may use one. */
#ifndef GPULINK_DEVICE_CPU_CHECK_KNOWLEDGE_H
#define GPULINK_DEVICE_CPU_CHECK_KNOWLEDGE_H

#include "target/abi/cpu.h"

typedef struct Knowledge Knowledge;

/* The time of one lane under a key, or 0. */
uint32_t knowledge_time(const Knowledge *knowledge, uint64_t key, unsigned lane);

/* These replace `*knowledge` by one that knows more. */
void knowledge_learn(Knowledge **knowledge, Knowledge *more);
void knowledge_add(Knowledge **knowledge, uint64_t key, const uint32_t times[CPU_WARP_LANES]);

void knowledge_set(Knowledge **knowledge, Knowledge *other);

static inline void knowledge_forget(Knowledge **knowledge)
{
    if (*knowledge)
        knowledge_set(knowledge, NULL);
}

#endif
