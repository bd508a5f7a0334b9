/* Does one task for each slice of a build, on several threads. */
#ifndef GPULINK_PIPELINE_BATCH_H
#define GPULINK_PIPELINE_BATCH_H

#include "pipeline/build.h"

typedef gpulink_status SliceTask(void *context, size_t slice, gpulink_log *log);

/* The slowest slices start first. The log is in the order of the slices, so it does not depend on the threads. */
gpulink_status batch_run(Build *build, SliceTask *task, void *context, gpulink_log *log);

#endif
