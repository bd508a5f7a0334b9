/* gpulink: the checker's reports. docs/checker.md says what the option "check" finds on the CPU device.
 *
 * A bad address ends its launch as a fault. Any other finding lets the kernel go on, and is written to standard error
 * when the launch ends, as a kernel's printf is to standard output. */
#ifndef GPULINK_CHECK_H
#define GPULINK_CHECK_H

#include <gpulink/gpulink.h>

#ifdef __cplusplus
extern "C" {
#endif

/* How many findings the launches of this process have had so far, without those that were suppressed. One that comes up
 * again in a later launch is written only once, but counted again. */
GPULINK_API size_t gpulink_check_report_count(void);

#ifdef __cplusplus
}
#endif

#endif
