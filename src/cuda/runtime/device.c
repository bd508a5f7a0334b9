/* The device, its primary context, and streams and events. The driver shows one device, so there is little to choose.
 */
#include "cuda/runtime/runtime.h"

#include <stdatomic.h>

/* Retained for good once a thread needs it. Its handle outlives a reset. */
static _Atomic(CUcontext) primary;

static cudaError_t bind_primary(CUcontext *context)
{
    if (!(*context = primary)) {
        TRY(cuDevicePrimaryCtxRetain(context, 0));
        primary = *context;
    }
    return cuCtxSetCurrent(*context);
}

cudaError_t context_bind(CUcontext *context)
{
    TRY(cuCtxGetCurrent(context));
    return *context ? cudaSuccess : bind_primary(context);
}

void context_wait(void)
{
    unsigned flags;
    int is_active;
    if (primary && cuDevicePrimaryCtxGetState(0, &flags, &is_active) == CUDA_SUCCESS && is_active)
        cuCtxSynchronize_v2(primary);
}

static cudaError_t check_ordinal(int ordinal)
{
    return cuDeviceGet(&(CUdevice){0}, ordinal);
}

cudaError_t device_count(int *count)
{
    REQUIRE(count);
    *count = 0;
    TRY(cuInit(0));
    return cuDeviceGetCount(count);
}

cudaError_t device_current(int *ordinal)
{
    return cuDeviceGet(ordinal, 0);
}

cudaError_t device_choose(int *ordinal, const cudaDeviceProp *wanted)
{
    REQUIRE(wanted);
    return device_current(ordinal);
}

cudaError_t device_set(int ordinal)
{
    TRY(check_ordinal(ordinal));
    return bind_primary(&(CUcontext){NULL});
}

cudaError_t device_set_valid(int *ordinals, int count)
{
    REQUIRE(count == 0 || (count > 0 && ordinals));
    for (int i = 0; i < count; i++)
        TRY(check_ordinal(ordinals[i]));
    return cudaSuccess;
}

/* Host memory can always be mapped, so that flag is always set. */
cudaError_t device_set_flags(unsigned flags)
{
    REQUIRE(flags <= cudaDeviceMask && __builtin_popcount(flags & cudaDeviceScheduleMask) <= 1);
    return cuDevicePrimaryCtxSetFlags_v2(0, flags & ~(unsigned)cudaDeviceMapHost);
}

cudaError_t device_flags(unsigned *flags)
{
    CUcontext current;
    TRY(cuCtxGetCurrent(&current));
    int is_active = 1;
    TRY(current && current != primary ? cuCtxGetFlags(flags) : cuDevicePrimaryCtxGetState(0, flags, &is_active));
    /* NVIDIA's runtime leaves this out between a reset and the next use. */
    if (is_active || !current)
        *flags |= cudaDeviceMapHost;
    return cudaSuccess;
}

cudaError_t device_init(int ordinal, unsigned device_flags, unsigned flags)
{
    CUcontext context;
    TRY(check_ordinal(ordinal));
    REQUIRE(flags <= cudaInitDeviceFlagsAreValid);
    if (flags)
        TRY(device_set_flags(device_flags));
    /* Retaining it again wakes it after a reset. */
    TRY(cuDevicePrimaryCtxRetain(&context, ordinal));
    return atomic_exchange(&primary, context) ? cuDevicePrimaryCtxRelease_v2(ordinal) : cudaSuccess;
}

cudaError_t device_reset(void)
{
    TRY(cuDevicePrimaryCtxReset_v2(0));
    TRY(cuDevicePrimaryCtxSetFlags_v2(0, 0));
    return registry_renew_managed();
}

/* No device is its own peer. NOLINTNEXTLINE(readability-non-const-parameter) */
cudaError_t device_peer_attribute(int *value, unsigned attribute, int source, int destination)
{
    (void)attribute, (void)source, (void)destination;
    return value ? cudaErrorInvalidDevice : cudaErrorInvalidValue;
}

cudaError_t device_enable_peer(int peer, unsigned flags)
{
    TRY(check_ordinal(peer));
    return flags ? cudaErrorInvalidValue : cudaErrorPeerAccessUnsupported;
}

cudaError_t device_disable_peer(int peer)
{
    TRY(check_ordinal(peer));
    return cudaErrorPeerAccessNotEnabled;
}

cudaError_t stream_create(CUstream *stream)
{
    return cuStreamCreate(stream, 0);
}

cudaError_t stream_destroy(CUstream stream)
{
    REQUIRE_OR(stream && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD, cudaErrorInvalidResourceHandle);
    return cuStreamDestroy_v2(stream);
}

cudaError_t event_create(CUevent *event)
{
    return cuEventCreate(event, 0);
}
