/* Lets a program call NVIDIA's driver itself, in the context of a device. */
#include "device/cuda/nvidia.h"
#include "device/state.h"

#include <dlfcn.h>
#include <gpulink/nvidia.h>

static gpulink_status check_kind(const gpulink_device *device, const char *name, gpulink_log *log)
{
    if (device->backend == &cuda_backend)
        return GPULINK_OK;
    return log_error(log, GPULINK_ERROR_UNSUPPORTED, "%s is a call of NVIDIA's driver, and the device is %s", name,
                     device->info.name);
}

gpulink_status gpulink_nvidia_enter(gpulink_device *device, const char *name, gpulink_log *log, void (**function)(void))
{
    REFUSE_NULL(device);
    REFUSE_NULL(name);
    REFUSE_NULL(function);
    *function = NULL;
    gpulink_status status = check_kind(device, name, log);
    if (status)
        return status;
    *function = (void (*)(void))dlsym(((NvidiaDevice *)device->handle)->driver.library, name);
    if (!*function)
        return log_error(log, GPULINK_ERROR_UNSUPPORTED, "this release of NVIDIA's driver lacks %s", name);
    nvidia_enter(device->handle);
    return GPULINK_OK;
}

gpulink_status gpulink_nvidia_leave(gpulink_device *device, const char *name, int result, gpulink_log *log)
{
    REFUSE_NULL(device);
    REFUSE_NULL(name);
    gpulink_status status = check_kind(device, name, log);
    return status ? status : device_queued(device, nvidia_leave(device->handle, result, name, log), log);
}

void *gpulink_nvidia_stream(gpulink_device *device, gpulink_stream *stream)
{
    if (!device || device->backend != &cuda_backend)
        return NULL;
    return stream ? stream->handle : device->own_stream;
}
