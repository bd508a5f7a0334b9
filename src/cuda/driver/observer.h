/* Shows launches to the observer of common/launch_observer.h, if there is one. */
#ifndef GPULINK_CUDA_DRIVER_OBSERVER_H
#define GPULINK_CUDA_DRIVER_OBSERVER_H

#include "cuda/driver/work.h"

/* Queues the kernel on the stream. */
gpulink_status launch_observed(Stream *stream, const KernelWork *work);

#endif
