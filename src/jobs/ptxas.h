/* The program ptxas, which alone can write a relocatable cubin. nvJitLink has an option for that too, but what it
 * writes has lost the layout of shared memory. Only a worker calls this, since it starts a child. */
#ifndef GPULINK_JOBS_PTXAS_H
#define GPULINK_JOBS_PTXAS_H

#include "jobs/nvjitlink.h"

/* Runs the ptxas of nvJitLink's own toolkit on a job with one input of PTX, and appends what it printed to `messages`.
 * GPULINK_ERROR_INVALID_CODE, with nothing logged, means that ptxas refused. Call it under the arena's guard. */
gpulink_status ptxas_run(Arena *arena, const Nvjitlink *library, const Job *job, gpulink_log *log, Buffer *messages,
                         Buffer *cubin);

#endif
