/* The profile that GPULINK_PROFILE asks for: what every device of the process compiled and ran. When the process ends,
 * a table goes to standard error, and a trace to the file that GPULINK_PROFILE_TRACE names. Any thread may call these.
 */
#ifndef GPULINK_DEVICE_PROFILE_H
#define GPULINK_DEVICE_PROFILE_H

#include "device/backend.h"

/* The rest is called only if this is set. */
extern bool profile_is_on;

/* In nanoseconds. */
typedef struct Span {
    uint64_t start, end;
} Span;

uint64_t profile_clock(void);

/* The tier that ran a launch. On the CPU one may start in the first and end in the second. */
enum { TIER_INTERPRETER = 1, TIER_WIDE = 2, TIER_THREADS = 4, TIER_GPU = 8 };

/* Finding the code in the cache and loading it count too. */
void profile_compile(const char *kernel, Span span, bool is_in_background);

/* `stream` only tells one from another. */
void profile_launch(const BackendLaunch *launch, unsigned tiers, const void *stream, Span span);
void profile_transfer(const char *kind, size_t bytes, const void *stream, Span span);

/* ---- profile_gpu.c: a GPU's launches are timed by events ---- */

/* These enclose the queueing of a launch. The first may give NULL, which the second accepts. */
struct TimedLaunch *profile_begin_launch(gpulink_device *device, gpulink_stream *stream, const BackendLaunch *launch);
void profile_end_launch(struct TimedLaunch *timed, bool is_queued);

/* Waits for a device's timed launches, before it or a module of it is freed. */
void profile_collect(gpulink_device *device, bool device_ends);

#endif
