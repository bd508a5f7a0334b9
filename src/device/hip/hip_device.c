/* An AMD GPU through HIP's runtime library: opening it, its memory, and its code objects. */
#include "device/hip/hip_device.h"

#include "base/library.h"
#include "base/log.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    DEFAULT_STACK_BYTES = 1024, /* these three are CUDA's */
    DEFAULT_PRINTF_BYTES = 1 << 20,
    DEFAULT_HEAP_BYTES = 8 << 20,
    MAX_STACK_BYTES = 131004, /* the least that any release of ROCm allows on any GPU */
    STACK_GROWTH = 4,         /* a frame saves more registers here than on the GPU that the limit was chosen for */
};

int hip_enter(const BackendDevice *device)
{
    int own = (int)device->settings.ordinal, previous = own;
    device->api.hipGetDevice(&previous);
    if (previous != own)
        device->api.hipSetDevice(own);
    return previous;
}

HipError hip_leave(const BackendDevice *device, int previous, HipError error)
{
    if (previous != (int)device->settings.ordinal)
        device->api.hipSetDevice(previous);
    return error;
}

gpulink_status hip_status(const BackendDevice *device, HipError error, const char *call, gpulink_log *log)
{
    static const struct {
        HipError error;
        gpulink_status status;
    } statuses[] = {
        {HIP_INVALID_VALUE, GPULINK_ERROR_USAGE},
        {HIP_ALREADY_REGISTERED, GPULINK_ERROR_USAGE},
        {HIP_OUT_OF_MEMORY, GPULINK_ERROR_OUT_OF_MEMORY},
        {HIP_INVALID_IMAGE, GPULINK_ERROR_FORMAT},
        {HIP_NO_BINARY, GPULINK_ERROR_NO_CODE},
        {HIP_NOT_FOUND, GPULINK_ERROR_NOT_FOUND},
        {HIP_NOT_SUPPORTED, GPULINK_ERROR_UNSUPPORTED},
        {HIP_INVALID_CONFIGURATION, GPULINK_ERROR_LAUNCH_RESOURCES},
        {HIP_OUT_OF_RESOURCES, GPULINK_ERROR_LAUNCH_RESOURCES},
        {HIP_COOPERATIVE_TOO_LARGE, GPULINK_ERROR_LAUNCH_RESOURCES},
        {HIP_ILLEGAL_ADDRESS, GPULINK_FAULT_ADDRESS},
        {HIP_LAUNCH_FAILURE, GPULINK_FAULT_TRAP},
        {HIP_ASSERT, GPULINK_FAULT_ASSERT},
    };
    if (error == HIP_OK || error == HIP_NOT_READY)
        return error ? GPULINK_NOT_READY : GPULINK_OK;
    gpulink_status status = GPULINK_ERROR_DEVICE;
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        if (statuses[i].error == error)
            status = statuses[i].status;
    return log_error(log, status, "%s: %s returned %s", gpulink_status_text(status), call,
                     device->api.hipGetErrorName(error));
}

static const char *bind_calls(void *handle, void *table)
{
    HipApi *api = table;
#define BIND(name, parameters)                                                                                         \
    if (!(*(void **)&api->name = dlsym(handle, #name)))                                                                \
        return "it lacks " #name ", which ROCm 6 and later have";
    HIP_CALLS(BIND)
    BIND(hipGetErrorName, )
    return NULL;
}

static gpulink_status find_gpu(BackendDevice *device, gpulink_log *log)
{
    const char *root = getenv("ROCM_PATH");
    char in_root[PATH_MAX];
    snprintf(in_root, sizeof in_root, "%s/lib/libamdhip64.so.[67]", root && *root ? root : "/opt/rocm");
    const char *const candidates[] = {"libamdhip64.so.7",
                                      "libamdhip64.so.6",
                                      in_root,
                                      "/opt/rocm/core*/lib/libamdhip64.so.[67]",
                                      "/opt/rocm*/lib/libamdhip64.so.[67]",
                                      NULL};
    const LibrarySearch search = {"HIP's runtime", "GPULINK_HIP_LIBRARY", candidates, bind_calls};
    void *handle; /* never closed: the runtime keeps threads and exit handlers */
    gpulink_status status = library_open(&search, &device->api, log, &handle);
    if (status)
        return status;
    int count = 0;
    HipError error = device->api.hipGetDeviceCount(&count);
    /* Without the kernel driver, some releases say that the device is invalid. */
    if (error && error != HIP_NO_DEVICE && error != HIP_INVALID_DEVICE)
        return hip_status(device, error, "hipGetDeviceCount", log);
    if (error || count == 0)
        return log_error(log, GPULINK_ERROR_NOT_FOUND, "HIP finds no AMD GPU");
    if (device->settings.ordinal >= (unsigned)count)
        return log_error(log, GPULINK_ERROR_NOT_FOUND, "there is no hip:%u; HIP's last GPU is hip:%d",
                         device->settings.ordinal, count - 1);
    return HIP_CALL(device, log, hipGetDevicePropertiesR0600, (struct hipDeviceProp_tR0600 *)&device->properties,
                    (int)device->settings.ordinal);
}

static void close_device(BackendDevice *device)
{
    hip_destroy_freed_streams(device, true);
    hip_runtime_release(device);
    pthread_mutex_destroy(&device->lock);
    free(device);
}

static gpulink_status open_device(const BackendSettings *settings, gpulink_log *log, gpulink_device_info *info,
                                  BackendDevice **result)
{
    BackendDevice *device = calloc(1, sizeof *device);
    if (!device)
        return log_out_of_memory(log);
    device->settings = *settings;
    device->stack_bytes = DEFAULT_STACK_BYTES;
    pthread_mutex_init(&device->lock, NULL);
    device->runtime = (HipRuntime){.log_bytes = DEFAULT_PRINTF_BYTES, .heap_bytes = DEFAULT_HEAP_BYTES};
    gpulink_status status = find_gpu(device, log);
    if (status) {
        free(device);
        return status;
    }
    const HipProperties *properties = &device->properties;
    *info = (gpulink_device_info){
        .name = properties->name,
        .target = properties->gcnArchName, /* with its features: "gfx942:sramecc+:xnack-" */
        .memory_bytes = properties->totalGlobalMem,
        .processors = (uint32_t)properties->multiProcessorCount,
        .max_threads = (uint32_t)properties->maxThreadsPerBlock,
        .max_shared_bytes = (uint32_t)properties->sharedMemPerBlock,
        .max_cluster_blocks = 1,
        .clock_khz = (uint32_t)properties->clockRate,
        .cooperative_launch = properties->cooperativeLaunch != 0,
    };
    *result = device;
    return GPULINK_OK;
}

/* A kernel that cannot know its stack's size gets HIP's limit, which must also hold the kernel's own frame. The limit
 * is the process's, so it is only ever raised. Call it under the lock. */
static gpulink_status provide_stack(BackendDevice *device, gpulink_log *log)
{
    size_t current, wanted = MIN(STACK_GROWTH * device->stack_bytes + device->largest_frame + AMDGPU_STACK_RESERVE,
                                 MAX_STACK_BYTES);
    if (!device->needs_stack)
        return GPULINK_OK;
    gpulink_status status = HIP_CALL(device, log, hipDeviceGetLimit, &current, HIP_LIMIT_STACK);
    if (!status && current < wanted)
        status = HIP_CALL(device, log, hipDeviceSetLimit, HIP_LIMIT_STACK, wanted);
    return status ? status : hip_runtime_set_stack(device, MAX(current, wanted) - AMDGPU_STACK_RESERVE, log);
}

static gpulink_status get_limit(BackendDevice *device, gpulink_limit limit, gpulink_log *log, size_t *value)
{
    (void)log;
    pthread_mutex_lock(&device->lock);
    *value = limit == GPULINK_LIMIT_STACK_BYTES  ? device->stack_bytes
             : limit == GPULINK_LIMIT_HEAP_BYTES ? device->runtime.heap_bytes
                                                 : device->runtime.log_bytes;
    pthread_mutex_unlock(&device->lock);
    return GPULINK_OK;
}

static gpulink_status set_limit(BackendDevice *device, gpulink_limit limit, size_t value, gpulink_log *log)
{
    if (limit != GPULINK_LIMIT_STACK_BYTES)
        return hip_runtime_set_limit(device, limit, value, log);
    if (value > MAX_STACK_BYTES)
        return log_error(log, GPULINK_ERROR_USAGE, "a thread's stack may have %d bytes, not %zu", MAX_STACK_BYTES,
                         value);
    pthread_mutex_lock(&device->lock);
    device->stack_bytes = value;
    gpulink_status status = provide_stack(device, log);
    pthread_mutex_unlock(&device->lock);
    return status;
}

static gpulink_status register_memory(BackendDevice *device, size_t size, gpulink_log *log, void **address)
{
    void *host = *address;
    gpulink_status status = HIP_CALL(device, log, hipHostRegister, host, size, HIP_REGISTER_MAPPED);
    if (!status && (status = HIP_CALL(device, log, hipHostGetDevicePointer, address, host, 0)))
        HIP_TRY(device, hipHostUnregister, host);
    return status;
}

static gpulink_status allocate(BackendDevice *device, gpulink_memory_kind kind, size_t size, gpulink_log *log,
                               void **address)
{
    switch (kind) {
    case GPULINK_MEMORY_PINNED:
        return HIP_CALL(device, log, hipHostMalloc, address, size, HIP_HOST_MAPPED | HIP_HOST_COHERENT);
    case GPULINK_MEMORY_MANAGED: return HIP_CALL(device, log, hipMallocManaged, address, size, HIP_ATTACH_GLOBAL);
    case GPULINK_MEMORY_REGISTERED: return register_memory(device, size, log, address);
    default: return HIP_CALL(device, log, hipMalloc, address, size);
    }
}

static void release(BackendDevice *device, gpulink_memory_kind kind, void *address, size_t size)
{
    (void)size;
    if (kind == GPULINK_MEMORY_PINNED)
        HIP_TRY(device, hipHostFree, address);
    else if (kind == GPULINK_MEMORY_REGISTERED)
        HIP_TRY(device, hipHostUnregister, address);
    else
        HIP_TRY(device, hipFree, address);
}

static gpulink_status available(BackendDevice *device, gpulink_log *log, size_t *bytes)
{
    size_t total;
    return HIP_CALL(device, log, hipMemGetInfo, bytes, &total);
}

static gpulink_status load(BackendDevice *device, Bytes bytes, const Description *description, gpulink_log *log,
                           BackendImage **image)
{
    (void)description;
    HipModule module;
    gpulink_status status = HIP_CALL(device, log, hipModuleLoadData, &module, bytes.data);
    if (!status && (status = hip_runtime_attach(device, module, bytes, log)))
        HIP_TRY(device, hipModuleUnload, module);
    if (status)
        return status;
    /* HIP has no call that asks. The metadata is MessagePack, in which 0xc3 is true. */
    static const char dynamic_stack[] = ".uses_dynamic_stack\xc3";
    if (memmem(bytes.data, bytes.size, dynamic_stack, strlen(dynamic_stack)))
        device->needs_stack = true;
    *image = (BackendImage *)module;
    return GPULINK_OK;
}

static void unload(BackendDevice *device, BackendImage *image)
{
    HIP_TRY(device, hipModuleUnload, (HipModule)image);
}

static gpulink_status find_kernel(BackendDevice *device, BackendImage *image, gpulink_kernel_info *info,
                                  gpulink_log *log, BackendKernel **kernel)
{
    HipFunction function;
    int threads, local_bytes, registers;
    gpulink_status status;
    if ((status = HIP_CALL(device, log, hipModuleGetFunction, &function, (HipModule)image, info->name)) ||
        (status = HIP_CALL(device, log, hipFuncGetAttribute, &threads, HIP_FUNCTION_MAX_THREADS, function)) ||
        (status = HIP_CALL(device, log, hipFuncGetAttribute, &local_bytes, HIP_FUNCTION_LOCAL_BYTES, function)) ||
        (status = HIP_CALL(device, log, hipFuncGetAttribute, &registers, HIP_FUNCTION_REGISTERS, function)))
        return status;
    info->max_threads = info->max_threads ? MIN(info->max_threads, (uint32_t)threads) : (uint32_t)threads;
    info->local_bytes = (uint32_t)local_bytes;
    info->registers = (uint32_t)registers;
    *kernel = (BackendKernel *)function;
    pthread_mutex_lock(&device->lock);
    device->largest_frame = MAX(device->largest_frame, info->local_bytes);
    status = provide_stack(device, log);
    pthread_mutex_unlock(&device->lock);
    return status;
}

static gpulink_status find_variable(BackendDevice *device, BackendImage *image, const char *name, gpulink_log *log,
                                    void **address)
{
    size_t size;
    return HIP_CALL(device, log, hipModuleGetGlobal, address, &size, (HipModule)image, name);
}

static gpulink_status occupancy(BackendDevice *device, BackendKernel *kernel, uint32_t block_threads,
                                uint32_t shared_bytes, gpulink_log *log, uint32_t *blocks)
{
    return HIP_CALL(device, log, hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, (int *)blocks, (HipFunction)kernel,
                    (int)block_threads, shared_bytes);
}

const Backend hip_backend = {
    .kind = "hip",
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
    .queues = &hip_queues,
};
