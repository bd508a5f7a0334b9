/* What the files of the HIP device share. */
#ifndef GPULINK_DEVICE_HIP_HIP_DEVICE_H
#define GPULINK_DEVICE_HIP_HIP_DEVICE_H

#include "device/backend.h"
#include "device/hip/hip_api.h"
#include "target/abi/amdgpu.h"

#include <pthread.h>

/* What kernels need for printf, assert, trap and malloc. It is allocated for the first image that uses any. */
typedef struct HipRuntime {
    HipStream stream;
    void *state, *heap; /* in device memory; the first is an AmdgpuRuntime */
    /* These two are in pinned memory, which the host reads without queueing anything behind other streams' work. */
    uint8_t *log;
    _Atomic uint32_t *fault_notice;
    size_t log_capacity, log_read;
    size_t log_bytes, heap_bytes; /* the limits */
    size_t stack_bytes;           /* as in AmdgpuRuntime */
    Buffer assertion;             /* the text of a fault that was read from the log */
} HipRuntime;

struct BackendDevice {
    HipApi api;
    BackendSettings settings;
    HipProperties properties;
    _Atomic bool needs_stack; /* some image has recursion, indirect calls or alloca */

    pthread_mutex_t lock; /* over the rest, and held while a kernel is queued */
    HipRuntime runtime;
    size_t stack_bytes, largest_frame;
    struct FreedStream *freed_streams; /* that still had work */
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

gpulink_status hip_runtime_attach(BackendDevice *device, HipModule module, Bytes image, gpulink_log *log);
void hip_runtime_release(BackendDevice *device);

/* The printf or the heap limit. */
gpulink_status hip_runtime_set_limit(BackendDevice *device, gpulink_limit limit, size_t size, gpulink_log *log);

/* How far kernels may let their stacks grow. Call it under the lock. */
gpulink_status hip_runtime_set_stack(BackendDevice *device, size_t size, gpulink_log *log);

typedef enum HipWait { HIP_QUERIED, HIP_WAITED, HIP_WAITED_FOR_ALL } HipWait;

/* After a wait that succeeded, passes on what kernels printed and reports their fault. It waits for other streams only
 * at a fault, and each time that a blocking wait finds that more than the printf limit has gathered. */
gpulink_status hip_runtime_collect(BackendDevice *device, HipWait wait, gpulink_status wait_status, gpulink_log *log);

/* Before more work is queued: reports a fault that has happened already. */
gpulink_status hip_runtime_check(BackendDevice *device, gpulink_log *log);

/* Destroys the streams that were freed while busy, and are not any more. */
void hip_destroy_freed_streams(BackendDevice *device, bool even_if_busy);

extern const BackendQueues hip_queues;

#endif
