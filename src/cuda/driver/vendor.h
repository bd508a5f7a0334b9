/* Passes a call on to NVIDIA's own driver, where device_facts.is_nvidia. Addresses and plain structs mean the same to
 * both drivers. Handles do not: gpulink's must not reach NVIDIA's driver, apart from a stream by vendor_stream. */
#ifndef GPULINK_CUDA_DRIVER_VENDOR_H
#define GPULINK_CUDA_DRIVER_VENDOR_H

#include "cuda/driver/stream.h"

#include <gpulink/nvidia.h>

/* VENDOR_CALL(context, cuArray3DCreate_v2, &array, &descriptor) gives that function's CUresult. The symbol has a row
 * among the implemented calls, from which its type comes. */
#define VENDOR_CALL(context, symbol, ...)                                                                              \
    __extension__({                                                                                                    \
        void (*vendor_function)(void);                                                                                 \
        gpulink_nvidia_enter((context)->device, #symbol, this_call->log, &vendor_function)                             \
            ? CUDA_ERROR_NOT_SUPPORTED                                                                                 \
            : vendor_leave(context, #symbol, ((__typeof__(&(symbol)))vendor_function)(__VA_ARGS__));                   \
    })

static inline CUresult vendor_leave(Context *context, const char *symbol, CUresult result)
{
    result_in(context, gpulink_nvidia_leave(context->device, symbol, (int)result, this_call->log));
    return result;
}

/* gpulink's only device is number 0, whichever GPU it is. */
static inline CUmemLocation vendor_location(Context *context, CUmemLocation location)
{
    CUdevice device = 0;
    if (location.type == CU_MEM_LOCATION_TYPE_DEVICE && !VENDOR_CALL(context, cuCtxGetDevice, &device))
        location.id = device;
    return location;
}

/* Work that is queued on it goes between stream_before_work and stream_after_work. */
static inline CUstream vendor_stream(const Stream *stream)
{
    return gpulink_nvidia_stream(stream->context->device, stream->queue);
}

#endif
