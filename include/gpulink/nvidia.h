/* gpulink: reach NVIDIA's own driver behind a device of the kind "cuda", for what device.h does not offer.
 *
 * The rules at the head of device.h hold here. */
#ifndef GPULINK_NVIDIA_H
#define GPULINK_NVIDIA_H

#include <gpulink/device.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Finds a function of the driver by its exported name, such as "cuArray3DCreate_v2", and makes the device's context
 * current on this thread. After a success, call the function and then gpulink_nvidia_leave, which restores the
 * thread's context. GPULINK_ERROR_UNSUPPORTED on another kind of device, and where the driver lacks the name. */
GPULINK_API gpulink_status gpulink_nvidia_enter(gpulink_device *device, const char *name, gpulink_log *log,
                                                void (**function)(void));

/* `result` is the CUresult of the function. If it tells of a kernel's fault, the fault becomes the device's. */
GPULINK_API gpulink_status gpulink_nvidia_leave(gpulink_device *device, const char *name, int result, gpulink_log *log);

/* The CUstream behind a stream, or NULL on another kind of device. It still belongs to gpulink. */
GPULINK_API void *gpulink_nvidia_stream(gpulink_device *device, gpulink_stream *stream);

#ifdef __cplusplus
}
#endif

#endif
