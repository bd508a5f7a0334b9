/* What the files of the HIP device share. */
#ifndef GPULINK_DEVICE_HIP_HIP_DEVICE_H
#define GPULINK_DEVICE_HIP_HIP_DEVICE_H

#include "device/backend.h"
#include "device/hip/hip_api.h"

struct BackendDevice {
    HipApi api;
    BackendSettings settings;
    HipProperties properties;
};

/* HIP's current device belongs to the calling thread, whose program may be using HIP too. These make this device
 * current, and put back the ordinal that hip_enter returned. hip_leave passes `error` on. */
int hip_enter(const BackendDevice *device);
HipError hip_leave(const BackendDevice *device, int previous, HipError error);

/* Logs an error of HIP's, and returns its status. */
gpulink_status hip_status(const BackendDevice *device, HipError error, const char *call, gpulink_log *log);

/* Calls HIP on this device. The first gives HIP's result, the second logs it and gives a status. */
#define HIP_TRY(device, name, ...)                                                                                     \
    __extension__({                                                                                                    \
        int previous_ordinal = hip_enter(device);                                                                      \
        hip_leave(device, previous_ordinal, (device)->api.name(__VA_ARGS__));                                          \
    })
#define HIP_CALL(device, log, name, ...) hip_status(device, HIP_TRY(device, name, __VA_ARGS__), #name, log)

extern const BackendQueues hip_queues;

#endif
