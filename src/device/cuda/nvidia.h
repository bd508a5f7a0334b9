/* NVIDIA's driver, opened at run time: the calls that gpulink makes, and a device on top of them. */
#ifndef GPULINK_DEVICE_CUDA_NVIDIA_H
#define GPULINK_DEVICE_CUDA_NVIDIA_H

#include "base/log.h"
#include "device/backend.h"

/* gpulink's own libcuda.so.1 exports this, which tells it from the driver. */
#define OWN_LIBCUDA_MARK "gpulink_libcuda_version"

typedef struct NvidiaAttribute {
    unsigned id;
    union {
        uint64_t words[8];
        unsigned values[3];
    } value;
} NvidiaAttribute;

typedef struct NvidiaLaunch {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    NvidiaAttribute *attributes;
    unsigned attribute_count;
} NvidiaLaunch;

/* One side of a CUDA_MEMCPY3D, and the whole. */
typedef struct NvidiaCopySide {
    size_t corner[3], level;
    unsigned memory_type;
    const void *host, *device, *array, *reserved;
    gpulink_pitch pitch;
} NvidiaCopySide;

typedef struct NvidiaCopy {
    NvidiaCopySide source, destination;
    gpulink_box box;
} NvidiaCopy;

/* Each returns a CUresult. Handles and device addresses are passed as pointers. */
#define NVIDIA_CALLS(CALL)                                                                                             \
    CALL(cuInit, unsigned)                                                                                             \
    CALL(cuGetErrorString, int, const char **)                                                                         \
    CALL(cuDeviceGet, int *, int)                                                                                      \
    CALL(cuDeviceGetName, char *, int, int)                                                                            \
    CALL(cuDeviceGetAttribute, int *, int, int)                                                                        \
    CALL(cuDeviceTotalMem_v2, size_t *, int)                                                                           \
    CALL(cuDevicePrimaryCtxRetain, void **, int)                                                                       \
    CALL(cuDevicePrimaryCtxRelease_v2, int)                                                                            \
    CALL(cuCtxPushCurrent_v2, void *)                                                                                  \
    CALL(cuCtxPopCurrent_v2, void **)                                                                                  \
    CALL(cuCtxSynchronize, void)                                                                                       \
    CALL(cuCtxGetLimit, size_t *, int)                                                                                 \
    CALL(cuCtxSetLimit, int, size_t)                                                                                   \
    CALL(cuMemGetInfo_v2, size_t *, size_t *)                                                                          \
    CALL(cuMemAlloc_v2, void **, size_t)                                                                               \
    CALL(cuMemAllocManaged, void **, size_t, unsigned)                                                                 \
    CALL(cuMemHostAlloc, void **, size_t, unsigned)                                                                    \
    CALL(cuMemHostRegister_v2, void *, size_t, unsigned)                                                               \
    CALL(cuMemHostGetDevicePointer_v2, void **, void *, unsigned)                                                      \
    CALL(cuMemFree_v2, void *)                                                                                         \
    CALL(cuMemFreeHost, void *)                                                                                        \
    CALL(cuMemHostUnregister, void *)                                                                                  \
    CALL(cuMemcpyAsync, void *, const void *, size_t, void *)                                                          \
    CALL(cuMemcpy3DAsync_v2, const NvidiaCopy *, void *)                                                               \
    CALL(cuMemsetD8Async, void *, unsigned char, size_t, void *)                                                       \
    CALL(cuMemsetD16Async, void *, unsigned short, size_t, void *)                                                     \
    CALL(cuMemsetD32Async, void *, unsigned, size_t, void *)                                                           \
    CALL(cuMemsetD2D8Async, void *, size_t, unsigned char, size_t, size_t, void *)                                     \
    CALL(cuMemsetD2D16Async, void *, size_t, unsigned short, size_t, size_t, void *)                                   \
    CALL(cuMemsetD2D32Async, void *, size_t, unsigned, size_t, size_t, void *)                                         \
    CALL(cuModuleLoadData, void **, const void *)                                                                      \
    CALL(cuModuleUnload, void *)                                                                                       \
    CALL(cuModuleGetFunction, void **, void *, const char *)                                                           \
    CALL(cuModuleGetGlobal_v2, void **, size_t *, void *, const char *)                                                \
    CALL(cuModuleGetTexRef, void **, void *, const char *)                                                             \
    CALL(cuModuleGetSurfRef, void **, void *, const char *)                                                            \
    CALL(cuFuncGetAttribute, int *, int, void *)                                                                       \
    CALL(cuFuncSetAttribute, void *, int, int)                                                                         \
    CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor, int *, void *, int, size_t)                                      \
    CALL(cuLaunchKernelEx, const NvidiaLaunch *, void *, void **, void **)                                             \
    CALL(cuLaunchHostFunc, void *, void (*)(void *), void *)                                                           \
    CALL(cuStreamCreate, void **, unsigned)                                                                            \
    CALL(cuStreamDestroy_v2, void *)                                                                                   \
    CALL(cuStreamSynchronize, void *)                                                                                  \
    CALL(cuStreamQuery, void *)                                                                                        \
    CALL(cuStreamWaitEvent, void *, void *, unsigned)                                                                  \
    CALL(cuEventCreate, void **, unsigned)                                                                             \
    CALL(cuEventDestroy_v2, void *)                                                                                    \
    CALL(cuEventRecord, void *, void *)                                                                                \
    CALL(cuEventSynchronize, void *)                                                                                   \
    CALL(cuEventQuery, void *)                                                                                         \
    CALL(cuEventElapsedTime, float *, void *, void *)

typedef struct NvidiaDriver {
    void *library;
#define CALL(name, ...) int (*name)(__VA_ARGS__);
    NVIDIA_CALLS(CALL)
#undef CALL
} NvidiaDriver;

/* The driver stays loaded, since it has threads of its own. */
gpulink_status nvidia_open(NvidiaDriver *driver, gpulink_log *log);

/* Logs a failure of the named call. */
gpulink_status nvidia_status(const NvidiaDriver *driver, int result, const char *call, gpulink_log *log);

typedef struct NvidiaDevice {
    NvidiaDriver driver;
    int handle;
    void *context; /* the primary one, so that memory can be shared with the host's other users of CUDA */
    uint32_t max_shared_bytes;
    bool has_clusters;
    char name[256], target[16];
} NvidiaDevice;

/* These make the device's context current, and restore the caller's. The second passes on a result as a status. */
const NvidiaDriver *nvidia_enter(BackendDevice *device);
gpulink_status nvidia_leave(BackendDevice *device, int result, const char *call, gpulink_log *log);

#define NVIDIA_CALL(device, log, name, ...) nvidia_leave(device, nvidia_enter(device)->name(__VA_ARGS__), #name, log)

extern const BackendQueues nvidia_queues;

#endif
