/* Runs a kernel over a grid. */
#ifndef AMDSIM_DISPATCH_H
#define AMDSIM_DISPATCH_H

#include "wave.h"

enum { WAVES_PER_COMPUTE_UNIT = 32 };

typedef struct Launch {
    const Kernel *kernel;
    uint32_t grid[3], block[3]; /* in work-groups; in threads */
    uint32_t dynamic_lds;
    size_t stack_size; /* of a lane, for a kernel that cannot know its own */
    /* The explicit arguments: a pointer to each, or else all of them laid out in a buffer. */
    void *const *arguments;
    const void *buffer;
    size_t buffer_size;
    bool is_cooperative;
} Launch;

/* Returns when every wave has ended, or at the first fault. */
Fault dispatch_run(const Gpu *gpu, const Launch *launch);

/* How many instructions all waves of this process have executed. */
uint64_t dispatch_instructions_executed(void);

#endif
