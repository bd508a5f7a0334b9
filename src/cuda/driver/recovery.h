/* Lets a test runner read the faults of all contexts, and go on after them with memory and modules intact. */
#ifndef GPULINK_CUDA_DRIVER_RECOVERY_H
#define GPULINK_CUDA_DRIVER_RECOVERY_H

#include "cuda/driver/driver.h"

void recovery_watch(Context *context);

/* The context's device is idle. Its fault is kept for the next reader. */
void recovery_end_context(Context *context);

/* Waits for every context, and writes the text of their faults, cut to `size` with its NUL. With `recover` the faults
 * are forgotten, where the device allows that. This is gpulink's own call, which the pytest plugin makes. */
GPULINK_API void gpulink_libcuda_faults(char *text, size_t size, int recover);

#endif
