/* The part of HIP's binary interface that gpulink uses, the same in ROCm 6 and 7. It is declared here so that
 * building needs no ROCm; tests/amd/test_hip_device.py holds each line against HIP's own headers. */
#ifndef GPULINK_DEVICE_HIP_HIP_API_H
#define GPULINK_DEVICE_HIP_HIP_API_H

#include <stddef.h>

typedef unsigned HipError;
typedef struct ihipModule_t *HipModule;
typedef struct ihipModuleSymbol_t *HipFunction;
typedef struct ihipStream_t *HipStream;
typedef struct ihipEvent_t *HipEvent;
struct hipDeviceProp_tR0600;

/* gpulink's name, HIP's name, the value. */
#define HIP_CONSTANTS(X)                                                                                               \
    X(HIP_OK, hipSuccess, 0)                                                                                           \
    X(HIP_INVALID_VALUE, hipErrorInvalidValue, 1)                                                                      \
    X(HIP_OUT_OF_MEMORY, hipErrorOutOfMemory, 2)                                                                       \
    X(HIP_INVALID_CONFIGURATION, hipErrorInvalidConfiguration, 9)                                                      \
    X(HIP_INVALID_FUNCTION, hipErrorInvalidDeviceFunction, 98)                                                         \
    X(HIP_NO_DEVICE, hipErrorNoDevice, 100)                                                                            \
    X(HIP_INVALID_DEVICE, hipErrorInvalidDevice, 101)                                                                  \
    X(HIP_INVALID_IMAGE, hipErrorInvalidImage, 200)                                                                    \
    X(HIP_NO_BINARY, hipErrorNoBinaryForGpu, 209)                                                                      \
    X(HIP_UNSUPPORTED_LIMIT, hipErrorUnsupportedLimit, 215)                                                            \
    X(HIP_NOT_FOUND, hipErrorNotFound, 500)                                                                            \
    X(HIP_NOT_READY, hipErrorNotReady, 600)                                                                            \
    X(HIP_ILLEGAL_ADDRESS, hipErrorIllegalAddress, 700)                                                                \
    X(HIP_OUT_OF_RESOURCES, hipErrorLaunchOutOfResources, 701)                                                         \
    X(HIP_ASSERT, hipErrorAssert, 710)                                                                                 \
    X(HIP_ALREADY_REGISTERED, hipErrorHostMemoryAlreadyRegistered, 712)                                                \
    X(HIP_LAUNCH_FAILURE, hipErrorLaunchFailure, 719)                                                                  \
    X(HIP_COOPERATIVE_TOO_LARGE, hipErrorCooperativeLaunchTooLarge, 720)                                               \
    X(HIP_NOT_SUPPORTED, hipErrorNotSupported, 801)                                                                    \
    X(HIP_UNKNOWN, hipErrorUnknown, 999)                                                                               \
    X(HIP_COPY_ANY_DIRECTION, hipMemcpyDefault, 4)                                                                     \
    X(HIP_LIMIT_STACK, hipLimitStackSize, 0)                                                                           \
    X(HIP_FUNCTION_MAX_THREADS, HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0)                                           \
    X(HIP_FUNCTION_LOCAL_BYTES, HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, 3)                                                \
    X(HIP_FUNCTION_REGISTERS, HIP_FUNC_ATTRIBUTE_NUM_REGS, 4)                                                          \
    X(HIP_STREAM_INDEPENDENT, hipStreamNonBlocking, 1)                                                                 \
    X(HIP_HOST_MAPPED, hipHostMallocMapped, 2)                                                                         \
    X(HIP_HOST_COHERENT, hipHostMallocCoherent, 0x40000000)                                                            \
    X(HIP_REGISTER_MAPPED, hipHostRegisterMapped, 2)                                                                   \
    X(HIP_ATTACH_GLOBAL, hipMemAttachGlobal, 1)                                                                        \
    X(HIP_EXTRA_BUFFER, HIP_LAUNCH_PARAM_BUFFER_POINTER, 1)                                                            \
    X(HIP_EXTRA_SIZE, HIP_LAUNCH_PARAM_BUFFER_SIZE, 2)                                                                 \
    X(HIP_EXTRA_END, HIP_LAUNCH_PARAM_END, 3)

#define HIP_DECLARE_CONSTANT(name, hip_name, value) name = (value),
enum { HIP_CONSTANTS(HIP_DECLARE_CONSTANT) };

/* hipDeviceProp_t since ROCm 6.0, with the fields that gpulink does not read left as gaps. */
typedef struct HipProperties {
    char name[256];
    char identity[32];
    size_t totalGlobalMem, sharedMemPerBlock;
    int regsPerBlock, warpSize;
    size_t memPitch;
    int maxThreadsPerBlock, maxThreadsDim[3], maxGridSize[3], clockRate;
    char versions_and_alignments[36];
    int multiProcessorCount;
    char capabilities[296];
    int cooperativeLaunch;
    char more_capabilities[468];
    char gcnArchName[256];
    char features[56];
} HipProperties;

/* Each returns a HipError. */
/* clang-format off */
#define HIP_CALLS(X) \
    X(hipGetDeviceCount, (int *count)) \
    X(hipGetDevice, (int *ordinal)) \
    X(hipSetDevice, (int ordinal)) \
    X(hipGetDevicePropertiesR0600, (struct hipDeviceProp_tR0600 *properties, int ordinal)) \
    X(hipDeviceGetLimit, (size_t *value, unsigned limit)) \
    X(hipDeviceSetLimit, (unsigned limit, size_t value)) \
    X(hipDeviceSynchronize, (void)) \
    X(hipMalloc, (void **address, size_t size)) \
    X(hipMallocManaged, (void **address, size_t size, unsigned flags)) \
    X(hipFree, (void *address)) \
    X(hipHostMalloc, (void **address, size_t size, unsigned flags)) \
    X(hipHostFree, (void *address)) \
    X(hipHostRegister, (void *address, size_t size, unsigned flags)) \
    X(hipHostUnregister, (void *address)) \
    X(hipHostGetDevicePointer, (void **device_address, void *address, unsigned flags)) \
    X(hipMemGetInfo, (size_t *available, size_t *total)) \
    X(hipMemcpy, (void *destination, const void *source, size_t size, unsigned direction)) \
    X(hipMemcpyAsync, (void *destination, const void *source, size_t size, unsigned direction, HipStream stream)) \
    X(hipMemcpy2DAsync, \
      (void *destination, size_t destination_pitch, const void *source, size_t source_pitch, size_t width, \
       size_t height, unsigned direction, HipStream stream)) \
    X(hipMemset2DAsync, (void *destination, size_t pitch, int value, size_t width, size_t height, HipStream stream)) \
    X(hipMemsetD8Async, (void *destination, unsigned char value, size_t count, HipStream stream)) \
    X(hipMemsetD16Async, (void *destination, unsigned short value, size_t count, HipStream stream)) \
    X(hipMemsetD32Async, (void *destination, int value, size_t count, HipStream stream)) \
    X(hipModuleLoadData, (HipModule *module, const void *image)) \
    X(hipModuleUnload, (HipModule module)) \
    X(hipModuleGetFunction, (HipFunction *function, HipModule module, const char *name)) \
    X(hipModuleGetGlobal, (void **address, size_t *size, HipModule module, const char *name)) \
    X(hipFuncGetAttribute, (int *value, unsigned attribute, HipFunction function)) \
    X(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, \
      (int *blocks, HipFunction function, int block_threads, size_t shared_bytes)) \
    X(hipModuleLaunchKernel, \
      (HipFunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y, \
       unsigned block_z, unsigned shared_bytes, HipStream stream, void **arguments, void **extra)) \
    X(hipModuleLaunchCooperativeKernel, \
      (HipFunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y, \
       unsigned block_z, unsigned shared_bytes, HipStream stream, void **arguments)) \
    X(hipLaunchHostFunc, (HipStream stream, void (*function)(void *context), void *context)) \
    X(hipStreamCreateWithFlags, (HipStream *stream, unsigned flags)) \
    X(hipStreamDestroy, (HipStream stream)) \
    X(hipStreamQuery, (HipStream stream)) \
    X(hipStreamSynchronize, (HipStream stream)) \
    X(hipStreamWaitEvent, (HipStream stream, HipEvent event, unsigned flags)) \
    X(hipEventCreate, (HipEvent *event)) \
    X(hipEventDestroy, (HipEvent event)) \
    X(hipEventRecord, (HipEvent event, HipStream stream)) \
    X(hipEventQuery, (HipEvent event)) \
    X(hipEventSynchronize, (HipEvent event)) \
    X(hipEventElapsedTime, (float *milliseconds, HipEvent start, HipEvent end))
/* clang-format on */

#define HIP_DECLARE_POINTER(name, parameters) HipError(*name) parameters;

typedef struct HipApi {
    HIP_CALLS(HIP_DECLARE_POINTER)
    const char *(*hipGetErrorName)(HipError error);
} HipApi;

#endif
