/* gpulink: the checker's reports. docs/checker.md says what the option "check" finds on the CPU device.
 *
 * A bad address ends its launch as a fault. Any other finding lets the kernel go on, and is written to standard error
 * when the launch ends, as a kernel's printf is to standard output. */
#ifndef GPULINK_CHECK_H
#define GPULINK_CHECK_H

#include <gpulink/device.h>

#ifdef __cplusplus
extern "C" {
#endif

/* How many findings the launches of this process have had so far, without those that were suppressed. One that comes up
 * again in a later launch is written only once, but counted again. */
GPULINK_API size_t gpulink_check_report_count(void);

/* These two are for a layer that promises its users less than it does, so that the checker holds them to the promise.
 * They do nothing on a device that does not check. A NULL stream is the device's own. */

/* Says that the allocation at the address ends at this point of the stream, although it is freed only later. */
GPULINK_API void gpulink_check_note_free(gpulink_device *device, gpulink_stream *stream, const void *address);

/* Says that the stream's next work need not follow its earlier work, but only the events that it is now made to wait
 * for. It still runs in order. */
GPULINK_API void gpulink_check_forget_order(gpulink_device *device, gpulink_stream *stream);

#ifdef __cplusplus
}
#endif

#endif
