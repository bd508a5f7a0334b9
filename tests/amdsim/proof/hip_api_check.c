/* Compiles only if gpulink's declarations agree with HIP's own headers. */
#include <hip/hip_runtime_api.h>

#include "device/hip/hip_api.h"

#include <stdint.h>

#define CHECK_CONSTANT(name, hip_name, value)                                                                          \
    _Static_assert(__builtin_constant_p((uintptr_t)(hip_name)) ? (uintptr_t)(hip_name) == (name) : 0, #hip_name);
HIP_CONSTANTS(CHECK_CONSTANT)

#define CHECK_CALL(name, parameters)                                                                                   \
    _Static_assert(__builtin_types_compatible_p(__typeof__(&name), __typeof__((HipApi){0}.name)), #name);
HIP_CALLS(CHECK_CALL)
CHECK_CALL(hipGetErrorName, )

#define CHECK_FIELD(name)                                                                                              \
    _Static_assert(                                                                                                    \
        offsetof(HipProperties, name) == offsetof(hipDeviceProp_t, name) &&                                            \
            __builtin_types_compatible_p(__typeof__((HipProperties){0}.name), __typeof__((hipDeviceProp_t){0}.name)),  \
        #name);
CHECK_FIELD(name)
CHECK_FIELD(totalGlobalMem)
CHECK_FIELD(sharedMemPerBlock)
CHECK_FIELD(regsPerBlock)
CHECK_FIELD(warpSize)
CHECK_FIELD(maxThreadsPerBlock)
CHECK_FIELD(maxThreadsDim)
CHECK_FIELD(maxGridSize)
CHECK_FIELD(clockRate)
CHECK_FIELD(multiProcessorCount)
CHECK_FIELD(cooperativeLaunch)
CHECK_FIELD(gcnArchName)
_Static_assert(sizeof(HipProperties) == sizeof(hipDeviceProp_t), "hipDeviceProp_t");
