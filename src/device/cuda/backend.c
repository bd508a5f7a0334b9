/* The NVIDIA device: its facts, its memory and its images. The driver only ever sees cubins, so its JIT never runs. */
#include "device/cuda/nvidia.h"
#include "target/abi/texture.h"

#include <stdio.h>
#include <stdlib.h>

enum DeviceAttribute {
    MAX_THREADS_PER_BLOCK = 1,
    CLOCK_RATE = 13,
    MULTIPROCESSOR_COUNT = 16,
    COMPUTE_CAPABILITY_MAJOR = 75,
    COMPUTE_CAPABILITY_MINOR = 76,
    COOPERATIVE_LAUNCH = 95,
    MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,
    CLUSTER_LAUNCH = 120
};

enum FunctionAttribute {
    FUNCTION_MAX_THREADS = 0,
    FUNCTION_SHARED_BYTES = 1,
    FUNCTION_LOCAL_BYTES = 3,
    FUNCTION_REGISTERS = 4,
    FUNCTION_PTX_TARGET = 5,
    FUNCTION_MAX_DYNAMIC_SHARED_BYTES = 8,
    FUNCTION_ALLOWS_LARGE_CLUSTERS = 14
};

enum { LARGEST_CLUSTER_BLOCKS = 16, ATTACH_GLOBAL = 1, HOST_PORTABLE_AND_MAPPED = 3, FIRST_WITH_VARIANT_A = 90 };

static uint32_t attribute(const NvidiaDevice *gpu, enum DeviceAttribute which)
{
    int value = 0;
    gpu->driver.cuDeviceGetAttribute(&value, (int)which, gpu->handle);
    return (uint32_t)value;
}

static void describe(NvidiaDevice *gpu, gpulink_device_info *info)
{
    size_t memory_bytes = 0;
    gpu->driver.cuDeviceTotalMem_v2(&memory_bytes, gpu->handle);
    gpu->driver.cuDeviceGetName(gpu->name, sizeof gpu->name, gpu->handle);
    gpu->max_shared_bytes = attribute(gpu, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    uint32_t capability = attribute(gpu, COMPUTE_CAPABILITY_MAJOR) * 10 + attribute(gpu, COMPUTE_CAPABILITY_MINOR);
    /* Like the driver's own JIT, allow the instructions that this GPU alone has. */
    snprintf(gpu->target, sizeof gpu->target, "sm_%u%s", capability, capability >= FIRST_WITH_VARIANT_A ? "a" : "");
    gpu->has_clusters = attribute(gpu, CLUSTER_LAUNCH);
    *info = (gpulink_device_info){.name = gpu->name,
                                  .target = gpu->target,
                                  .memory_bytes = memory_bytes,
                                  .processors = attribute(gpu, MULTIPROCESSOR_COUNT),
                                  .max_threads = attribute(gpu, MAX_THREADS_PER_BLOCK),
                                  .max_shared_bytes = gpu->max_shared_bytes,
                                  .max_cluster_blocks = gpu->has_clusters ? LARGEST_CLUSTER_BLOCKS : 1,
                                  .clock_khz = attribute(gpu, CLOCK_RATE),
                                  .compute_capability = capability,
                                  .cooperative_launch = attribute(gpu, COOPERATIVE_LAUNCH)};
}

static gpulink_status start(NvidiaDevice *gpu, unsigned ordinal, gpulink_log *log)
{
    NvidiaDriver *driver = &gpu->driver;
    gpulink_status status = nvidia_open(driver, log);
    if (!status)
        status = nvidia_status(driver, driver->cuInit(0), "cuInit", log);
    if (!status)
        status = nvidia_status(driver, driver->cuDeviceGet(&gpu->handle, (int)ordinal), "cuDeviceGet", log);
    if (!status)
        status = nvidia_status(driver, driver->cuDevicePrimaryCtxRetain(&gpu->context, gpu->handle),
                               "cuDevicePrimaryCtxRetain", log);
    return status;
}

static gpulink_status open_device(const BackendSettings *settings, gpulink_log *log, gpulink_device_info *info,
                                  BackendDevice **device)
{
    NvidiaDevice *gpu = calloc(1, sizeof *gpu);
    if (!gpu)
        return log_out_of_memory(log);
    gpulink_status status = start(gpu, settings->ordinal, log);
    if (status) {
        free(gpu);
        return status;
    }
    describe(gpu, info);
    *device = (BackendDevice *)gpu;
    return GPULINK_OK;
}

static void close_device(BackendDevice *device)
{
    NvidiaDevice *gpu = (NvidiaDevice *)device;
    gpu->driver.cuDevicePrimaryCtxRelease_v2(gpu->handle);
    free(gpu);
}

/* gpulink_limit has the numbers of CUlimit. */
static gpulink_status get_limit(BackendDevice *device, gpulink_limit limit, gpulink_log *log, size_t *value)
{
    return NVIDIA_CALL(device, log, cuCtxGetLimit, value, (int)limit);
}

static gpulink_status set_limit(BackendDevice *device, gpulink_limit limit, size_t value, gpulink_log *log)
{
    return NVIDIA_CALL(device, log, cuCtxSetLimit, (int)limit, value);
}

/* ---- Memory ---- */

static gpulink_status register_memory(BackendDevice *device, size_t size, gpulink_log *log, void **address)
{
    void *host = *address;
    gpulink_status status = NVIDIA_CALL(device, log, cuMemHostRegister_v2, host, size, HOST_PORTABLE_AND_MAPPED);
    if (!status && (status = NVIDIA_CALL(device, log, cuMemHostGetDevicePointer_v2, address, host, 0)))
        NVIDIA_CALL(device, NULL, cuMemHostUnregister, host);
    return status;
}

static gpulink_status allocate(BackendDevice *device, gpulink_memory_kind kind, size_t size, gpulink_log *log,
                               void **address)
{
    switch (kind) {
    case GPULINK_MEMORY_PINNED:
        return NVIDIA_CALL(device, log, cuMemHostAlloc, address, size, HOST_PORTABLE_AND_MAPPED);
    case GPULINK_MEMORY_MANAGED: return NVIDIA_CALL(device, log, cuMemAllocManaged, address, size, ATTACH_GLOBAL);
    case GPULINK_MEMORY_REGISTERED: return register_memory(device, size, log, address);
    default: return NVIDIA_CALL(device, log, cuMemAlloc_v2, address, size);
    }
}

static void release(BackendDevice *device, gpulink_memory_kind kind, void *address, size_t size)
{
    (void)size;
    if (kind == GPULINK_MEMORY_PINNED)
        NVIDIA_CALL(device, NULL, cuMemFreeHost, address);
    else if (kind == GPULINK_MEMORY_REGISTERED)
        NVIDIA_CALL(device, NULL, cuMemHostUnregister, address);
    else
        NVIDIA_CALL(device, NULL, cuMemFree_v2, address);
}

static gpulink_status available(BackendDevice *device, gpulink_log *log, size_t *bytes)
{
    size_t total;
    return NVIDIA_CALL(device, log, cuMemGetInfo_v2, bytes, &total);
}

/* ---- Images ---- */

static gpulink_status load(BackendDevice *device, Bytes bytes, const Description *description, gpulink_log *log,
                           BackendImage **image)
{
    (void)description;
    return NVIDIA_CALL(device, log, cuModuleLoadData, (void **)image, bytes.data);
}

static void unload(BackendDevice *device, BackendImage *image)
{
    NVIDIA_CALL(device, NULL, cuModuleUnload, image);
}

static gpulink_status find_kernel(BackendDevice *device, BackendImage *image, gpulink_kernel_info *info,
                                  gpulink_log *log, BackendKernel **kernel)
{
    const struct {
        enum FunctionAttribute attribute;
        uint32_t *figure;
    } figures[] = {{FUNCTION_MAX_THREADS, &info->max_threads},
                   {FUNCTION_SHARED_BYTES, &info->shared_bytes},
                   {FUNCTION_LOCAL_BYTES, &info->local_bytes},
                   {FUNCTION_REGISTERS, &info->registers},
                   {FUNCTION_PTX_TARGET, &info->ptx_target}};
    gpulink_status status = NVIDIA_CALL(device, log, cuModuleGetFunction, (void **)kernel, image, info->name);
    for (size_t i = 0; i < COUNT_OF(figures) && !status; i++)
        status = NVIDIA_CALL(device, log, cuFuncGetAttribute, (int *)figures[i].figure, figures[i].attribute, *kernel);
    /* The driver allows less by default than the GPU has. Those defaults are for the CUDA API to impose. */
    if (!status && ((NvidiaDevice *)device)->has_clusters)
        status = NVIDIA_CALL(device, log, cuFuncSetAttribute, *kernel, FUNCTION_ALLOWS_LARGE_CLUSTERS, 1);
    if (status)
        return status;
    int dynamic_bytes = (int)(((NvidiaDevice *)device)->max_shared_bytes - info->shared_bytes);
    return NVIDIA_CALL(device, log, cuFuncSetAttribute, *kernel, FUNCTION_MAX_DYNAMIC_SHARED_BYTES, dynamic_bytes);
}

static gpulink_status find_variable(BackendDevice *device, BackendImage *image, const char *name, gpulink_log *log,
                                    void **address)
{
    if (string_starts_with(name, TEXTURE_REFERENCE_PREFIX))
        return NVIDIA_CALL(device, log, cuModuleGetTexRef, address, image, name + strlen(TEXTURE_REFERENCE_PREFIX));
    if (string_starts_with(name, SURFACE_REFERENCE_PREFIX))
        return NVIDIA_CALL(device, log, cuModuleGetSurfRef, address, image, name + strlen(SURFACE_REFERENCE_PREFIX));
    return NVIDIA_CALL(device, log, cuModuleGetGlobal_v2, address, NULL, image, name);
}

static gpulink_status occupancy(BackendDevice *device, BackendKernel *kernel, uint32_t block_threads,
                                uint32_t shared_bytes, gpulink_log *log, uint32_t *blocks)
{
    return NVIDIA_CALL(device, log, cuOccupancyMaxActiveBlocksPerMultiprocessor, (int *)blocks, kernel,
                       (int)block_threads, shared_bytes);
}

const Backend cuda_backend = {
    .kind = "cuda",
    .loads_managed_variables = true,
    .open = open_device,
    .close = close_device,
    .get_limit = get_limit,
    .set_limit = set_limit,
    .allocate = allocate,
    .release = release,
    .available = available,
    .load = load,
    .unload = unload,
    .kernel = find_kernel,
    .variable = find_variable,
    .occupancy = occupancy,
    .queues = &nvidia_queues,
};
