/* How a kernel on the CPU calls CUDA's device runtime, for instance to launch another. It fills in a DeviceCall in its
 * local memory, and passes that to vprintf with DEVICE_CALL_FORMAT, which is no address, for the format. So every tier
 * that can print can make these calls. vprintf's result is a cudaError_t.
 *
 * Users store images, so nothing here may change, and new calls go at the end. */
#ifndef GPULINK_TARGET_ABI_DEVICE_CALLS_H
#define GPULINK_TARGET_ABI_DEVICE_CALLS_H

#include "base/common.h"

#define DEVICE_CALL_FORMAT UINT64_C(0xca11000000000000)

/* X(constant, name, result). CUDA puts "cuda" or "__cudaCDP2" before the name, and perhaps "_ptsz" after it.
 * The function returns the ERROR or the VALUE; or it returns the error and, without one, stores the value as an INT or
 * a POINTER where its first argument points. */
#define DEVICE_CALLS(X)                                                                                                \
    X(PARAMETER_BUFFER, "GetParameterBuffer", VALUE)                                                                   \
    X(LAUNCH, "LaunchDevice", ERROR)                                                                                   \
    X(PARAMETER_BUFFER_V2, "GetParameterBufferV2", VALUE)                                                              \
    X(LAUNCH_V2, "LaunchDeviceV2", ERROR)                                                                              \
    X(TAKE_ERROR, "GetLastError", ERROR)                                                                               \
    X(PEEK_AT_ERROR, "PeekAtLastError", ERROR)                                                                         \
    X(ERROR_NAME, "GetErrorName", VALUE)                                                                               \
    X(ERROR_TEXT, "GetErrorString", VALUE)                                                                             \
    X(STREAM_CREATE, "StreamCreateWithFlags", POINTER)                                                                 \
    X(STREAM_DESTROY, "StreamDestroy", ERROR)                                                                          \
    X(STREAM_WAIT, "StreamWaitEvent", ERROR)                                                                           \
    X(EVENT_CREATE, "EventCreateWithFlags", POINTER)                                                                   \
    X(EVENT_DESTROY, "EventDestroy", ERROR)                                                                            \
    X(EVENT_RECORD, "EventRecord", ERROR)                                                                              \
    X(EVENT_RECORD_WITH_FLAGS, "EventRecordWithFlags", ERROR)                                                          \
    X(COPY, "MemcpyAsync", ERROR)                                                                                      \
    X(COPY_2D, "Memcpy2DAsync", ERROR)                                                                                 \
    X(COPY_3D, "Memcpy3DAsync", ERROR)                                                                                 \
    X(FILL, "MemsetAsync", ERROR)                                                                                      \
    X(FILL_2D, "Memset2DAsync", ERROR)                                                                                 \
    X(FILL_3D, "Memset3DAsync", ERROR)                                                                                 \
    X(DEVICE, "GetDevice", INT)                                                                                        \
    X(DEVICE_COUNT, "GetDeviceCount", INT)                                                                             \
    X(ATTRIBUTE, "DeviceGetAttribute", INT)                                                                            \
    X(LIMIT, "DeviceGetLimit", POINTER)                                                                                \
    X(CACHE_CONFIG, "DeviceGetCacheConfig", INT)                                                                       \
    X(BANK_SIZE, "DeviceGetSharedMemConfig", INT)                                                                      \
    X(VERSION, "RuntimeGetVersion", INT)                                                                               \
    X(KERNEL_ATTRIBUTES, "FuncGetAttributes", ERROR)                                                                   \
    X(OCCUPANCY, "OccupancyMaxActiveBlocksPerMultiprocessor", INT)                                                     \
    X(OCCUPANCY_WITH_FLAGS, "OccupancyMaxActiveBlocksPerMultiprocessorWithFlags", INT)

#define DEVICE_CALL_CONSTANT(constant, name, result) DEVICE_CALL_##constant,
typedef enum DeviceCallKind { DEVICE_CALLS(DEVICE_CALL_CONSTANT) } DeviceCallKind;

enum { DEVICE_CALL_WORDS = 10 };

typedef struct DeviceCall {
    uint64_t kind;                /* a DeviceCallKind */
    uint32_t thread[3], block[3]; /* of the caller */
    uint64_t value;
    uint64_t arguments[DEVICE_CALL_WORDS]; /* each starts a word; what is left over holds zeros */
} DeviceCall;

/* What stands for a kernel's address in a program that makes these calls: FNV-1a of its name. The kernel need not be
 * compiled until it is launched, and may then be in another slice. */
static inline uint64_t kernel_token(const char *name)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *name; name++)
        hash = (hash ^ (uint8_t)*name) * UINT64_C(0x100000001b3);
    return hash;
}

#endif
