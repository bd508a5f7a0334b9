/* HIP's calls over the interpreter; streams.h says when their work is done. A kernel's fault is reported, as on a GPU,
 * by the next call that waits. */
#include "hip.h"

#include "dispatch.h"
#include "streams.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
enum { MAX_THREADS = 1024, MAX_STACK = 131004, DEFAULT_STACK = 1024 };
#define MEMORY_SIZE ((size_t)16 << 30)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static size_t stack_size = DEFAULT_STACK;
static _Atomic HipError pending_fault;
static _Atomic unsigned pretends_busy, stalls;

static void unlock(pthread_mutex_t **held)
{
    pthread_mutex_unlock(*held);
}

#define LOCK_UNTIL_RETURN()                                                                                            \
    __attribute__((cleanup(unlock))) pthread_mutex_t *held = &lock;                                                    \
    pthread_mutex_lock(held)

static const Gpu *chosen_gpu;

static void choose_gpu(void)
{
    static const Gpu gpus[] = {
        {"gfx1100", "gfx1100", 0x41, 32, 48, RDNA3},
        {"gfx1030", "gfx1030", 0x36, 32, 40, RDNA2},
        {"gfx1200", "gfx1200", 0x48, 32, 16, RDNA4},
        {"gfx90a", "gfx90a:sramecc+:xnack-", 0x3f, 64, 104, CDNA2},
        {"gfx942", "gfx942:sramecc+:xnack-", 0x4c, 64, 304, CDNA3},
    };
    const char *name = getenv("AMDSIM_ARCH");
    for (size_t i = 0; i < COUNT_OF(gpus); i++)
        if (name && *name ? strcmp(name, gpus[i].name) == 0 : i == 0)
            chosen_gpu = &gpus[i];
    if (!chosen_gpu)
        fprintf(stderr, "amdsim: AMDSIM_ARCH is '%s'; it must be gfx1030, gfx1100, gfx1200, gfx90a or gfx942\n", name);
}

static const Gpu *gpu(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_gpu);
    return chosen_gpu;
}

uint64_t amdsimInstructionsExecuted(void)
{
    LOCK_UNTIL_RETURN();
    return dispatch_instructions_executed();
}

unsigned amdsimPretendBusy(int is_busy)
{
    pretends_busy = is_busy != 0;
    return stalls;
}

const char *hipGetErrorName(HipError error)
{
#define NAME_IF_ERROR(name, hip_name, value)                                                                           \
    if (error == (value))                                                                                              \
        return #hip_name;
    HIP_CONSTANTS(NAME_IF_ERROR) /* the errors come first */
    return "hipErrorUnknown";
}

/* ---- The device ---- */

HipError hipGetDeviceCount(int *count)
{
    *count = gpu() != NULL;
    return *count ? HIP_OK : HIP_NO_DEVICE;
}

HipError hipGetDevice(int *ordinal)
{
    *ordinal = 0;
    return gpu() ? HIP_OK : HIP_NO_DEVICE;
}

HipError hipSetDevice(int ordinal)
{
    return gpu() && ordinal == 0 ? HIP_OK : HIP_INVALID_DEVICE;
}

HipError hipGetDevicePropertiesR0600(struct hipDeviceProp_tR0600 *properties, int ordinal)
{
    if (hipSetDevice(ordinal))
        return HIP_INVALID_DEVICE;
    HipProperties known = {
        .totalGlobalMem = MEMORY_SIZE,
        .sharedMemPerBlock = LDS_SIZE,
        .regsPerBlock = 65536,
        .warpSize = (int)gpu()->lanes,
        .maxThreadsPerBlock = MAX_THREADS,
        .maxThreadsDim = {MAX_THREADS, MAX_THREADS, MAX_THREADS},
        .maxGridSize = {INT32_MAX, 65536, 65536},
        .clockRate = 2000000,
        .multiProcessorCount = (int)gpu()->compute_units,
        .cooperativeLaunch = !getenv("AMDSIM_NO_COOPERATIVE_LAUNCH"),
    };
    snprintf(known.name, sizeof known.name, "%s interpreter", gpu()->name);
    snprintf(known.gcnArchName, sizeof known.gcnArchName, "%s", gpu()->target_id);
    memcpy(properties, &known, sizeof known);
    return HIP_OK;
}

HipError hipDeviceGetLimit(size_t *value, unsigned limit)
{
    LOCK_UNTIL_RETURN();
    *value = stack_size;
    return limit == HIP_LIMIT_STACK ? HIP_OK : HIP_UNSUPPORTED_LIMIT;
}

HipError hipDeviceSetLimit(unsigned limit, size_t value)
{
    LOCK_UNTIL_RETURN();
    if (limit != HIP_LIMIT_STACK || value > MAX_STACK)
        return limit != HIP_LIMIT_STACK ? HIP_UNSUPPORTED_LIMIT : HIP_INVALID_VALUE;
    stack_size = value;
    return HIP_OK;
}

/* A fault is reported once, so that one process can test many. */
static HipError take_fault(void)
{
    LOCK_UNTIL_RETURN();
    HipError fault = pending_fault;
    pending_fault = HIP_OK;
    return fault;
}

HipError hipDeviceSynchronize(void)
{
    stalls += pretends_busy;
    streams_finish_all();
    return take_fault();
}

/* ---- Memory ---- */

static HipError allocate_region(void **address, size_t size, RegionKind kind)
{
    LOCK_UNTIL_RETURN();
    *address = size && size <= MEMORY_SIZE ? memory_allocate(size, kind) : NULL;
    return *address || !size ? HIP_OK : HIP_OUT_OF_MEMORY;
}

static HipError free_region(void *address, RegionKind kind)
{
    if (address)
        streams_finish_all();
    LOCK_UNTIL_RETURN();
    return !address || memory_free(address, kind) ? HIP_OK : HIP_INVALID_VALUE;
}

HipError hipMalloc(void **address, size_t size)
{
    return allocate_region(address, size, REGION_DEVICE);
}

HipError hipMallocManaged(void **address, size_t size, unsigned flags)
{
    return flags == HIP_ATTACH_GLOBAL ? allocate_region(address, size, REGION_MANAGED) : HIP_INVALID_VALUE;
}

HipError hipFree(void *address)
{
    return free_region(address, REGION_DEVICE) ? free_region(address, REGION_MANAGED) : HIP_OK;
}

HipError hipHostMalloc(void **address, size_t size, unsigned flags)
{
    (void)flags;
    return allocate_region(address, size, REGION_HOST);
}

HipError hipHostFree(void *address)
{
    return free_region(address, REGION_HOST);
}

HipError hipHostRegister(void *address, size_t size, unsigned flags)
{
    (void)flags;
    LOCK_UNTIL_RETURN();
    if (memory_find_region((uintptr_t)address))
        return HIP_ALREADY_REGISTERED;
    memory_add_region(address, size, REGION_REGISTERED);
    return HIP_OK;
}

HipError hipHostUnregister(void *address)
{
    LOCK_UNTIL_RETURN();
    const Region *region = memory_find_region((uintptr_t)address);
    if (!region || region->start != address || region->kind != REGION_REGISTERED)
        return HIP_INVALID_VALUE;
    memory_remove_region(address);
    return HIP_OK;
}

HipError hipHostGetDevicePointer(void **device_address, void *address, unsigned flags)
{
    LOCK_UNTIL_RETURN();
    *device_address = (void *)((uintptr_t)address + (getenv("AMDSIM_REGISTERED_APART") ? REGISTERED_DISTANCE : 0));
    return flags == 0 && memory_find_region((uintptr_t)address) ? HIP_OK : HIP_INVALID_VALUE;
}

HipError hipMemGetInfo(size_t *available, size_t *total)
{
    LOCK_UNTIL_RETURN();
    size_t used = memory_total(REGION_DEVICE);
    *available = used < MEMORY_SIZE ? MEMORY_SIZE - used : 0;
    *total = MEMORY_SIZE;
    return HIP_OK;
}

/* Memory that the device does not know is the host's, and may have any size. */
static bool overruns(const void *start, size_t size)
{
    const Region *region = memory_find_region((uintptr_t)start);
    return region && size > region->size - (size_t)((const uint8_t *)start - region->start);
}

/* A copy, or without a source a fill. */
typedef struct Transfer {
    uint8_t *destination;
    const void *source;
    size_t size, element_size;
    uint32_t element;
} Transfer;

static void transfer(void *data)
{
    const Transfer *work = data;
    LOCK_UNTIL_RETURN();
    if (work->source)
        memmove(work->destination, work->source, work->size);
    for (size_t offset = 0; !work->source && offset < work->size; offset += work->element_size)
        memcpy(work->destination + offset, &work->element, work->element_size);
}

static HipError check_copy(Transfer *work, bool *has_ordinary_side)
{
    LOCK_UNTIL_RETURN();
    work->destination = (uint8_t *)memory_on_host((uintptr_t)work->destination);
    work->source = (const void *)memory_on_host((uintptr_t)work->source);
    *has_ordinary_side =
        !memory_find_region((uintptr_t)work->destination) || !memory_find_region((uintptr_t)work->source);
    bool is_wrong = (work->size && (!work->destination || !work->source)) || overruns(work->destination, work->size) ||
                    overruns(work->source, work->size);
    return is_wrong ? HIP_INVALID_VALUE : HIP_OK;
}

/* As HIP does, it waits where one side is ordinary memory of the host. */
HipError hipMemcpyAsync(void *destination, const void *source, size_t size, unsigned direction, HipStream stream)
{
    Transfer work = {destination, source, size};
    bool waits;
    if (direction > HIP_COPY_ANY_DIRECTION || check_copy(&work, &waits))
        return HIP_INVALID_VALUE;
    stream_submit(stream, transfer, &work, sizeof work, false);
    if (waits)
        stream_finish(stream);
    return HIP_OK;
}

HipError hipMemcpy(void *destination, const void *source, size_t size, unsigned direction)
{
    HipError error = hipMemcpyAsync(destination, source, size, direction, NULL);
    stream_finish(NULL);
    return error;
}

HipError hipMemcpy2DAsync(void *destination, size_t destination_pitch, const void *source, size_t source_pitch,
                          size_t width, size_t height, unsigned direction, HipStream stream)
{
    HipError error = width > destination_pitch || width > source_pitch ? HIP_INVALID_VALUE : HIP_OK;
    for (size_t row = 0; row < height && !error; row++)
        error = hipMemcpyAsync((uint8_t *)destination + row * destination_pitch,
                               (const uint8_t *)source + row * source_pitch, width, direction, stream);
    return error;
}

static bool is_fillable(Transfer *work)
{
    LOCK_UNTIL_RETURN();
    work->destination = (uint8_t *)memory_on_host((uintptr_t)work->destination);
    return !work->size ||
           (memory_find_region((uintptr_t)work->destination) && !overruns(work->destination, work->size));
}

static HipError fill(void *destination, const void *element, size_t size, size_t count, HipStream stream)
{
    Transfer work = {destination, NULL, size * count, size};
    memcpy(&work.element, element, size);
    if (!is_fillable(&work))
        return HIP_INVALID_VALUE;
    stream_submit(stream, transfer, &work, sizeof work, false);
    return HIP_OK;
}

HipError hipMemsetD8Async(void *destination, unsigned char value, size_t count, HipStream stream)
{
    return fill(destination, &value, sizeof value, count, stream);
}

HipError hipMemset2DAsync(void *destination, size_t pitch, int value, size_t width, size_t height, HipStream stream)
{
    HipError error = width > pitch ? HIP_INVALID_VALUE : HIP_OK;
    for (size_t row = 0; row < height && !error; row++)
        error = hipMemsetD8Async((uint8_t *)destination + row * pitch, (unsigned char)value, width, stream);
    return error;
}

HipError hipMemsetD16Async(void *destination, unsigned short value, size_t count, HipStream stream)
{
    return fill(destination, &value, sizeof value, count, stream);
}

HipError hipMemsetD32Async(void *destination, int value, size_t count, HipStream stream)
{
    return fill(destination, &value, sizeof value, count, stream);
}

/* ---- Modules and launches ---- */

/* ROCm runs the kernels into which LLVM gathers constructors and destructors, each on one thread. */
static bool run_if_present(const CodeObject *object, const char *name)
{
    Launch launch = {code_object_kernel(object, name), {1, 1, 1}, {1, 1, 1}, .stack_size = stack_size};
    return !launch.kernel || !dispatch_run(gpu(), &launch);
}

HipError hipModuleLoadData(HipModule *module, const void *image)
{
    static const HipError errors[] = {HIP_OK, HIP_INVALID_IMAGE, HIP_NO_BINARY};
    LOCK_UNTIL_RETURN();
    HipError error = gpu() ? errors[code_object_load(gpu(), image, (CodeObject **)module)] : HIP_NO_DEVICE;
    if (error || run_if_present((CodeObject *)*module, "amdgcn.device.init"))
        return error;
    code_object_free((CodeObject *)*module);
    return HIP_LAUNCH_FAILURE;
}

HipError hipModuleUnload(HipModule module)
{
    streams_finish_all();
    LOCK_UNTIL_RETURN();
    run_if_present((CodeObject *)module, "amdgcn.device.fini");
    code_object_free((CodeObject *)module);
    return HIP_OK;
}

HipError hipModuleGetFunction(HipFunction *function, HipModule module, const char *name)
{
    *function = (HipFunction)code_object_kernel((CodeObject *)module, name);
    return *function ? HIP_OK : HIP_NOT_FOUND;
}

HipError hipModuleGetGlobal(void **address, size_t *size, HipModule module, const char *name)
{
    if (!address || !size) /* as in ROCm 6.0 */
        return HIP_INVALID_VALUE;
    *address = code_object_variable((CodeObject *)module, name, size);
    return *address ? HIP_OK : HIP_NOT_FOUND;
}

HipError hipFuncGetAttribute(int *value, unsigned attribute, HipFunction function)
{
    const Kernel *kernel = (const Kernel *)function;
    switch (attribute) {
    case HIP_FUNCTION_MAX_THREADS: *value = (int)kernel->metadata->max_threads; break;
    case HIP_FUNCTION_LOCAL_BYTES: *value = (int)kernel->descriptor->private_segment_size; break;
    case HIP_FUNCTION_REGISTERS: *value = (int)kernel->metadata->vgprs; break;
    default: return HIP_INVALID_VALUE;
    }
    return HIP_OK;
}

HipError hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, HipFunction function, int block_threads,
                                                            size_t shared_bytes)
{
    if (block_threads <= 0)
        return HIP_INVALID_VALUE;
    size_t lds = ((const Kernel *)function)->descriptor->group_segment_size + shared_bytes;
    size_t by_waves = WAVES_PER_COMPUTE_UNIT / (((unsigned)block_threads + gpu()->lanes - 1) / gpu()->lanes);
    *blocks = (int)(lds && LDS_SIZE / lds < by_waves ? LDS_SIZE / lds : by_waves);
    return HIP_OK;
}

static HipError validate(const Launch *launch)
{
    const KernelMetadata *metadata = launch->kernel->metadata;
    uint64_t threads = 1;
    for (unsigned axis = 0; axis < 3; axis++) {
        uint64_t block = launch->block[axis], extent = block * launch->grid[axis];
        if (extent == 0 || extent > UINT32_MAX || block > MAX_THREADS)
            return HIP_INVALID_CONFIGURATION;
        if (metadata->required_block[axis] && metadata->required_block[axis] != block)
            return HIP_INVALID_VALUE;
        threads *= block;
    }
    if (threads > MAX_THREADS)
        return HIP_INVALID_CONFIGURATION;
    if (threads > metadata->max_threads)
        return HIP_LAUNCH_FAILURE;
    return (uint64_t)launch->dynamic_lds + launch->kernel->descriptor->group_segment_size > LDS_SIZE ? HIP_INVALID_VALUE
                                                                                                     : HIP_OK;
}

static void run_launch(void *data)
{
    static const HipError errors[] = {HIP_OK, HIP_ILLEGAL_ADDRESS, HIP_UNKNOWN, HIP_LAUNCH_FAILURE};
    const Launch *launch = data;
    LOCK_UNTIL_RETURN();
    if (!pending_fault)
        pending_fault = errors[dispatch_run(gpu(), launch)];
    free((void *)launch->buffer);
}

/* The caller's arguments may be gone by the time that it runs. */
static HipError queue_launch(Launch launch, HipStream stream)
{
    HipError error = launch.kernel ? validate(&launch) : HIP_INVALID_FUNCTION;
    if (error)
        return error;
    const KernelMetadata *metadata = launch.kernel->metadata;
    size_t size = launch.arguments ? metadata->kernarg_size : launch.buffer_size;
    uint8_t *packed = allocate(1, size + 1);
    for (size_t i = 0; launch.arguments && i < metadata->argument_count; i++) {
        if (!strstr(metadata->arguments[i].kind, "hidden_"))
            memcpy(packed + metadata->arguments[i].offset, launch.arguments[i], metadata->arguments[i].size);
    }
    if (!launch.arguments && size)
        memcpy(packed, launch.buffer, size);
    launch.arguments = NULL;
    launch.buffer = packed;
    launch.buffer_size = size;
    stream_submit(stream, run_launch, &launch, sizeof launch, false);
    return HIP_OK;
}

HipError hipModuleLaunchKernel(HipFunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                               unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                               HipStream stream, void **arguments, void **extra)
{
    Launch launch = {(const Kernel *)function,
                     {grid_x, grid_y, grid_z},
                     {block_x, block_y, block_z},
                     shared_bytes,
                     stack_size,
                     arguments};
    if (extra) {
        if (arguments || (uintptr_t)extra[0] != HIP_EXTRA_BUFFER || (uintptr_t)extra[2] != HIP_EXTRA_SIZE ||
            (uintptr_t)extra[4] != HIP_EXTRA_END)
            return HIP_INVALID_VALUE;
        launch.buffer = extra[1];
        launch.buffer_size = *(const size_t *)extra[3];
    }
    return queue_launch(launch, stream);
}

HipError hipModuleLaunchCooperativeKernel(HipFunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                          unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                          HipStream stream, void **arguments)
{
    int blocks;
    if (getenv("AMDSIM_NO_COOPERATIVE_LAUNCH"))
        return HIP_LAUNCH_FAILURE;
    if (hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function, (int)(block_x * block_y * block_z),
                                                           shared_bytes))
        return HIP_INVALID_CONFIGURATION;
    if ((uint64_t)grid_x * grid_y * grid_z > (uint64_t)blocks * gpu()->compute_units)
        return HIP_COOPERATIVE_TOO_LARGE;
    return queue_launch((Launch){(const Kernel *)function,
                                 {grid_x, grid_y, grid_z},
                                 {block_x, block_y, block_z},
                                 shared_bytes,
                                 stack_size,
                                 arguments,
                                 .is_cooperative = true},
                        stream);
}

/* ---- Streams and events ---- */

typedef struct HostCall {
    void (*function)(void *context);
    void *context;
} HostCall;

static void call_host(void *data)
{
    const HostCall *call = data;
    if (!pending_fault)
        call->function(call->context);
}

HipError hipLaunchHostFunc(HipStream stream, void (*function)(void *context), void *context)
{
    stream_submit(stream, call_host, &(HostCall){function, context}, sizeof(HostCall), true);
    return HIP_OK;
}

HipError hipStreamCreateWithFlags(HipStream *stream, unsigned flags)
{
    if (flags > HIP_STREAM_INDEPENDENT)
        return HIP_INVALID_VALUE;
    *stream = stream_create();
    return HIP_OK;
}

HipError hipStreamDestroy(HipStream stream)
{
    if (!stream)
        return HIP_INVALID_VALUE;
    stalls += pretends_busy;
    stream_destroy(stream);
    return HIP_OK;
}

HipError hipStreamSynchronize(HipStream stream)
{
    stalls += pretends_busy;
    stream_finish(stream);
    return take_fault();
}

HipError hipStreamQuery(HipStream stream)
{
    return pretends_busy || stream_is_busy(stream) ? HIP_NOT_READY : take_fault();
}

HipError hipStreamWaitEvent(HipStream stream, HipEvent event, unsigned flags)
{
    if (!event || flags)
        return HIP_INVALID_VALUE;
    event_precede(event, stream);
    return HIP_OK;
}

HipError hipEventCreate(HipEvent *event)
{
    *event = event_create();
    return HIP_OK;
}

HipError hipEventDestroy(HipEvent event)
{
    if (event)
        event_destroy(event);
    return HIP_OK;
}

HipError hipEventRecord(HipEvent event, HipStream stream)
{
    event_record(event, stream);
    return HIP_OK;
}

static HipError wait_for_event(HipEvent event, bool blocks)
{
    return !event ? HIP_INVALID_VALUE : event_is_reached(event, blocks, NULL) ? take_fault() : HIP_NOT_READY;
}

HipError hipEventSynchronize(HipEvent event)
{
    return wait_for_event(event, true);
}

HipError hipEventQuery(HipEvent event)
{
    return wait_for_event(event, false);
}

HipError hipEventElapsedTime(float *milliseconds, HipEvent start, HipEvent end)
{
    double from, to;
    if (!event_is_reached(start, false, &from) || !event_is_reached(end, false, &to))
        return HIP_NOT_READY;
    *milliseconds = (float)(to - from);
    return HIP_OK;
}
