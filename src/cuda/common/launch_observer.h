/* How the stand-in for CUPTI learns of the kernels that the driver queues, also of those in graphs. */
#ifndef GPULINK_CUDA_COMMON_LAUNCH_OBSERVER_H
#define GPULINK_CUDA_COMMON_LAUNCH_OBSERVER_H

#include "cuda/driver/types.h"

#include <gpulink/gpulink.h>

/* The fields up to `extra` are the arguments of cuLaunchKernel, laid out as CUPTI shows them to a subscriber. */
typedef struct ObservedLaunch {
    CUfunction function;
    unsigned grid[3], block[3], shared_bytes;
    CUstream stream;
    void *const *arguments;
    void **extra;

    const char *name;
    CUcontext context;
    unsigned context_id, stream_id;
} ObservedLaunch;

typedef struct LaunchObserver {
    /* In the launching thread, around the queueing. If `enter` gives NULL, nothing else is called. */
    void *(*enter)(const ObservedLaunch *launch);
    void (*leave)(void *entered, const ObservedLaunch *launch, CUresult result);

    /* In any thread, as the stream gets to the kernel and past it. `end` is called even if the launch has failed. */
    void (*start)(void *entered);
    void (*end)(void *entered);
} LaunchObserver;

/* gpulink's own call. The observer must last as long as the process; NULL stops observing. */
GPULINK_API void gpulink_libcuda_observe(const LaunchObserver *observer);

#endif
