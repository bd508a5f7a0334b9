/* The host's side of CUDA's device runtime: it checks each call of a kernel, and answers it or collects its work. */
#include "device/family.h"

#include <search.h>
#include <stdlib.h>

/* X(constant, cudaError_t, name after "cuda", text) */
#define CALL_ERRORS(X)                                                                                                 \
    X(CALL_SUCCEEDED, 0, "Success", "no error")                                                                        \
    X(BAD_VALUE, 1, "ErrorInvalidValue", "invalid argument")                                                           \
    X(NO_MEMORY, 2, "ErrorMemoryAllocation", "out of memory")                                                          \
    X(BAD_SHAPE, 9, "ErrorInvalidConfiguration", "invalid configuration argument")                                     \
    X(BAD_PITCH, 12, "ErrorInvalidPitchValue", "invalid pitch argument")                                               \
    X(BAD_KERNEL, 98, "ErrorInvalidDeviceFunction", "invalid device function")                                         \
    X(BAD_DEVICE, 101, "ErrorInvalidDevice", "invalid device ordinal")                                                 \
    X(BAD_LIMIT, 215, "ErrorUnsupportedLimit", "limit is not supported on this architecture")                          \
    X(BAD_HANDLE, 400, "ErrorInvalidResourceHandle", "invalid resource handle")                                        \
    X(BAD_CALL, 801, "ErrorNotSupported", "operation not supported")

#define ERROR_CONSTANT(constant, value, name, text) constant = (value),
typedef enum CallError { CALL_ERRORS(ERROR_CONSTANT) } CallError;

/* The numbers are CUDA's, but for the last two. */
enum {
    TAIL_STREAM = 3,
    EVENT_WITHOUT_TIMING = 2,
    RUNTIME_VERSION = 13000,
    PENDING_LAUNCH_LIMIT = 4,
    USUAL_PENDING_LAUNCHES = 2048,
    USUAL_CAPABILITY = 80,
    USUAL_SHARED_BYTES = 48 << 10,
    BUFFER_ALIGNMENT = 64,
    CHUNK_BYTES = 64 << 10,
    FIRST_HANDLE = 16
};

static const char *describe_error(uint32_t error, bool wants_name)
{
    switch (error) {
#define ERROR_CASE(constant, value, name, text)                                                                        \
    case constant: return wants_name ? "cuda" name : (text);
        CALL_ERRORS(ERROR_CASE)
    default: return "unrecognized error code";
    }
}

/* ---- Kernels ---- */

typedef struct KnownKernel {
    uint64_t token;
    const gpulink_kernel_info *info;
} KnownKernel;

/* Here and below, the caller holds the lock. */
static const gpulink_kernel_info *find_kernel(Family *family, uint64_t token)
{
    const KnownKernel *known = (const KnownKernel *)family->kernels.data;
    for (size_t i = 0; i < family->kernels.size / sizeof *known; i++) {
        if (known[i].token == token)
            return known[i].info;
    }
    VECTOR_EACH (info, program_description(family->program)->kernels) {
        if (kernel_token(info->name) == token) {
            buffer_append(&family->kernels, &(KnownKernel){token, info}, sizeof *known);
            return info;
        }
    }
    return NULL;
}

/* As CUDA's arguments lie in a call: the grid and the block take two words each. */
typedef struct LaunchShape {
    uint32_t grid[4], block[4];
    uint64_t shared_bytes;
} LaunchShape;

typedef struct ParameterBuffer {
    Range range;
    uint64_t token; /* these two come with the request for the buffer or with the launch */
    LaunchShape shape;
} ParameterBuffer;

static uint8_t *cut_from_chunk(Family *family, size_t size)
{
    gpulink_device *device = family->device;
    void *chunk = NULL;
    if (!family->chunks.size || family->chunk_bytes + size > CHUNK_BYTES) {
        if (device->backend->allocate(device->handle, GPULINK_MEMORY_DEVICE, CHUNK_BYTES, NULL, &chunk))
            return NULL;
        buffer_append(&family->chunks, &chunk, sizeof chunk);
        if (family->chunks.failed) {
            device->backend->release(device->handle, GPULINK_MEMORY_DEVICE, chunk, CHUNK_BYTES);
            return NULL;
        }
        family->chunk_bytes = 0;
    }
    memcpy(&chunk, family->chunks.data + family->chunks.size - sizeof chunk, sizeof chunk);
    uint8_t *start = (uint8_t *)chunk + family->chunk_bytes;
    family->chunk_bytes += align_up(size, BUFFER_ALIGNMENT);
    return start;
}

static CallError hand_out_buffer(Family *family, ParameterBuffer model, uint64_t *address)
{
    if (model.range.size > CHUNK_BYTES)
        return BAD_VALUE;
    model.range.size = MAX(model.range.size, 1);
    model.range.start = (uintptr_t)cut_from_chunk(family, model.range.size);
    ParameterBuffer *buffer = model.range.start ? malloc(sizeof *buffer) : NULL;
    if (buffer)
        *buffer = model;
    if (!buffer || !ranges_add(&family->buffers, &buffer->range)) {
        free(buffer);
        return NO_MEMORY;
    }
    *address = model.range.start;
    return CALL_SUCCEEDED;
}

static CallError hand_out_buffer_for(Family *family, DeviceCall *call)
{
    const gpulink_kernel_info *info = find_kernel(family, call->arguments[0]);
    if (!info)
        return BAD_KERNEL;
    ParameterBuffer model = {{0, info->parameter_bytes}, call->arguments[0]};
    memcpy(&model.shape, call->arguments + 1, sizeof model.shape);
    return hand_out_buffer(family, model, &call->value);
}

/* Zeros unless a buffer starts there. */
static ParameterBuffer take_buffer(Family *family, uint64_t address)
{
    ParameterBuffer taken = {0}, *found = (ParameterBuffer *)ranges_find(&family->buffers, address, 1);
    if (found && found->range.start == address) {
        taken = *found;
        ranges_remove(&family->buffers, &found->range);
        free(found);
    }
    return taken;
}

static bool is_handle(const Family *family, uint64_t handle)
{
    return handle <= FIRST_HANDLE + family->last_handle;
}

static CallError add_child(Family *family, const Child *model, Bytes parameters, uint64_t stream)
{
    if (!is_handle(family, stream))
        return BAD_HANDLE;
    Child *child = malloc(sizeof *child + parameters.size);
    if (!child)
        return NO_MEMORY;
    *child = *model;
    if (parameters.size)
        memcpy(child->parameters, parameters.data, parameters.size);
    if (child->kind == CHILD_LAUNCH)
        child->kernel.launch.packed = child->parameters;
    Children *list = stream == TAIL_STREAM ? &family->tails : &family->ordinary;
    STAILQ_INSERT_TAIL(list, child, link);
    family->has_ordinary = !STAILQ_EMPTY(&family->ordinary);
    return CALL_SUCCEEDED;
}

static CallError add_launch(Family *family, const ParameterBuffer *buffer, uint64_t stream)
{
    const gpulink_kernel_info *info = find_kernel(family, buffer->token);
    if (!info)
        return BAD_KERNEL;
    if (buffer->range.size < info->parameter_bytes)
        return BAD_VALUE;
    const LaunchShape *shape = &buffer->shape;
    Child child = {
        .kind = CHILD_LAUNCH,
        .kernel = {info->name, {.shared_bytes = (uint32_t)shape->shared_bytes, .packed_size = info->parameter_bytes}}};
    for (int axis = 0; axis < 3; axis++) {
        if (!(child.kernel.launch.grid[axis] = shape->grid[axis]) ||
            !(child.kernel.launch.block[axis] = shape->block[axis]))
            return BAD_SHAPE;
    }
    if (!launch_has_valid_shape(family->device, info, &child.kernel.launch))
        return BAD_SHAPE;
    return add_child(family, &child, (Bytes){(const uint8_t *)buffer->range.start, info->parameter_bytes}, stream);
}

/* ---- Copies and fills ---- */

/* cudaPitchedPtr and cudaMemcpy3DParms. */
typedef struct PitchedPointer {
    uint8_t *address;
    size_t pitch, width, height;
} PitchedPointer;

typedef struct VolumeCopy {
    struct {
        const void *array;
        size_t x, y, z;
        PitchedPointer memory;
    } source, destination;
    gpulink_box box;
} VolumeCopy;

static CallError check_box(const Family *family, const void *address, gpulink_pitch *pitch, gpulink_box box)
{
    size_t extent;
    if (!box_measure(box, pitch, &extent))
        return BAD_PITCH;
    return family->device->backend->reaches(family->device->handle, address, extent) ? CALL_SUCCEEDED : BAD_VALUE;
}

static CallError add_copy(Family *family, BackendCopy copy, uint64_t stream)
{
    if (box_is_empty(copy.box))
        return CALL_SUCCEEDED;
    CallError error = check_box(family, copy.destination, &copy.destination_pitch, copy.box);
    if (!error)
        error = check_box(family, copy.source, &copy.source_pitch, copy.box);
    return error ? error : add_child(family, &(Child){.kind = CHILD_COPY, .copy = copy}, (Bytes){0}, stream);
}

static CallError add_volume_copy(Family *family, const VolumeCopy *given, uint64_t stream)
{
    if (given->source.array || given->destination.array)
        return BAD_VALUE;
    gpulink_pitch to = {given->destination.memory.pitch, given->destination.memory.height},
                  from = {given->source.memory.pitch, given->source.memory.height};
    uint8_t *destination = given->destination.memory.address + given->destination.x +
                           pitch_offset(to, given->destination.y, given->destination.z);
    uint8_t *source =
        given->source.memory.address + given->source.x + pitch_offset(from, given->source.y, given->source.z);
    return add_copy(family, (BackendCopy){destination, source, to, from, given->box}, stream);
}

static CallError add_fill(Family *family, uint64_t address, gpulink_pitch pitch, uint64_t value, gpulink_box box,
                          uint64_t stream)
{
    if (box_is_empty(box))
        return CALL_SUCCEEDED;
    CallError error = check_box(family, (void *)address, &pitch, box);
    Child child = {.kind = CHILD_FILL, .fill = {(uint8_t *)address, pitch, box, (uint8_t)value, 1}};
    return error ? error : add_child(family, &child, (Bytes){0}, stream);
}

/* ---- Queries ---- */

/* As the driver API reports it. */
static uint32_t reported_capability(void)
{
    const char *setting = getenv("GPULINK_COMPUTE_CAPABILITY");
    char *rest = NULL;
    unsigned long major = setting ? strtoul(setting, &rest, 10) : 0;
    return major && *rest == '.' ? (uint32_t)(10 * major + strtoul(rest + 1, NULL, 10)) : USUAL_CAPABILITY;
}

/* By the numbers of cudaDeviceAttr. These are the ones that bear on a launch; the others are 0. */
static uint64_t attribute_of(const Family *family, uint64_t attribute)
{
    const gpulink_device_info *info = &family->device->info;
    uint32_t capability = reported_capability();
    const uint32_t values[] = {
        [1] = info->max_threads, /* MaxThreadsPerBlock */
        [2] = 1024,
        1024,
        64, /* MaxBlockDim */
        [5] = INT32_MAX,
        65535,
        65535,                         /* MaxGridDim */
        [8] = USUAL_SHARED_BYTES,      /* MaxSharedMemoryPerBlock */
        [9] = 65536,                   /* TotalConstantMemory */
        [10] = 32,                     /* WarpSize */
        [12] = 65536,                  /* MaxRegistersPerBlock */
        [13] = info->clock_khz,        /* ClockRate */
        [16] = info->processors,       /* MultiProcessorCount */
        [39] = 2048,                   /* MaxThreadsPerMultiProcessor */
        [41] = 1,                      /* UnifiedAddressing */
        [75] = capability / 10,        /* ComputeCapabilityMajor */
        [76] = capability % 10,        /* ComputeCapabilityMinor */
        [81] = info->max_shared_bytes, /* MaxSharedMemoryPerMultiprocessor */
        [82] = 65536,                  /* MaxRegistersPerMultiprocessor */
        [97] = info->max_shared_bytes, /* MaxSharedMemoryPerBlockOptin */
        [106] = 32,                    /* MaxBlocksPerMultiprocessor */
    };
    return attribute < COUNT_OF(values) ? values[attribute] : 0;
}

static CallError find_limit(const Family *family, uint64_t limit, uint64_t *value)
{
    *value = USUAL_PENDING_LAUNCHES;
    if (limit == PENDING_LAUNCH_LIMIT)
        return CALL_SUCCEEDED;
    return gpulink_device_get_limit(family->device, (gpulink_limit)limit, NULL, value) ? BAD_LIMIT : CALL_SUCCEEDED;
}

/* The fields that cudaFuncAttributes has had since CUDA 9. */
typedef struct KernelAttributes {
    size_t shared_bytes, constant_bytes, local_bytes;
    uint32_t max_threads, registers, ptx_target, binary_target, caches_in_l1, max_dynamic_shared_bytes;
    int64_t shared_carveout;
} KernelAttributes;

static CallError describe_kernel(Family *family, uint64_t token, KernelAttributes *attributes)
{
    const gpulink_kernel_info *info = find_kernel(family, token);
    if (!info)
        return BAD_KERNEL;
    *attributes =
        (KernelAttributes){.shared_bytes = info->shared_bytes,
                           .local_bytes = info->local_bytes,
                           .max_threads = info->max_threads ? info->max_threads : family->device->info.max_threads,
                           .ptx_target = info->ptx_target,
                           .binary_target = reported_capability(),
                           .max_dynamic_shared_bytes = USUAL_SHARED_BYTES,
                           .shared_carveout = UINT32_MAX};
    return CALL_SUCCEEDED;
}

static CallError find_occupancy(Family *family, DeviceCall *call)
{
    gpulink_device *device = family->device;
    uint32_t blocks = 0;
    if (!find_kernel(family, call->arguments[1]))
        return BAD_KERNEL;
    device->backend->occupancy(device->handle, NULL, (uint32_t)call->arguments[2],
                               (uint32_t)MIN(call->arguments[3], UINT32_MAX), NULL, &blocks);
    call->value = blocks;
    return CALL_SUCCEEDED;
}

/* ---- The last error of each thread ---- */

typedef struct ThreadError {
    uint32_t thread[3], block[3];
    CallError error;
} ThreadError;

static int compare_threads(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(ThreadError, error));
}

/* Returns the caller's last error, and makes it `*error` unless that is NULL. */
static CallError exchange_error(Family *family, const DeviceCall *call, const CallError *error)
{
    ThreadError key = {0};
    memcpy(key.thread, call->thread, sizeof key.thread);
    memcpy(key.block, call->block, sizeof key.block);
    ThreadError **found = tfind(&key, &family->errors, compare_threads);
    CallError last = found ? (*found)->error : CALL_SUCCEEDED;
    if (found && error)
        (*found)->error = *error;
    ThreadError *added = !found && error && *error ? malloc(sizeof *added) : NULL;
    if (added) {
        *added = key;
        added->error = *error;
        if (!tsearch(added, &family->errors, compare_threads))
            free(added);
    }
    return last;
}

/* ---- Calls ---- */

/* What a call reads from the kernel's memory, or writes there. */
typedef union Referred {
    VolumeCopy copy;
    KernelAttributes attributes;
} Referred;

static CallError launch_buffer(Family *family, const DeviceCall *call)
{
    const uint64_t *a = call->arguments;
    ParameterBuffer buffer = take_buffer(family, a[call->kind == DEVICE_CALL_LAUNCH]);
    if (call->kind == DEVICE_CALL_LAUNCH_V2)
        return buffer.token ? add_launch(family, &buffer, a[1]) : BAD_VALUE;
    buffer.token = a[0];
    memcpy(&buffer.shape, a + 2, sizeof buffer.shape);
    return add_launch(family, &buffer, a[7]);
}

static CallError answer(Family *family, DeviceCall *call, Referred *referred)
{
    const uint64_t *a = call->arguments;
    gpulink_pitch none = {0};
    switch (call->kind) {
    case DEVICE_CALL_PARAMETER_BUFFER: return hand_out_buffer(family, (ParameterBuffer){{0, a[1]}}, &call->value);
    case DEVICE_CALL_PARAMETER_BUFFER_V2: return hand_out_buffer_for(family, call);
    case DEVICE_CALL_LAUNCH:
    case DEVICE_CALL_LAUNCH_V2: return launch_buffer(family, call);
    case DEVICE_CALL_STREAM_CREATE:
    case DEVICE_CALL_EVENT_CREATE:
        call->value = FIRST_HANDLE + ++family->last_handle;
        return call->kind == DEVICE_CALL_STREAM_CREATE || (a[1] & EVENT_WITHOUT_TIMING) ? CALL_SUCCEEDED : BAD_VALUE;
    case DEVICE_CALL_STREAM_DESTROY:
    case DEVICE_CALL_EVENT_DESTROY:
    case DEVICE_CALL_STREAM_WAIT:
    case DEVICE_CALL_EVENT_RECORD:
    case DEVICE_CALL_EVENT_RECORD_WITH_FLAGS: return is_handle(family, MAX(a[0], a[1])) ? CALL_SUCCEEDED : BAD_HANDLE;
    case DEVICE_CALL_COPY:
        return add_copy(family, (BackendCopy){(void *)a[0], (void *)a[1], .box = {a[2], 1, 1}}, a[4]);
    case DEVICE_CALL_COPY_2D:
        return add_copy(family, (BackendCopy){(void *)a[0], (void *)a[2], {a[1]}, {a[3]}, {a[4], a[5], 1}}, a[7]);
    case DEVICE_CALL_COPY_3D: return add_volume_copy(family, &referred->copy, a[1]);
    case DEVICE_CALL_FILL: return add_fill(family, a[0], none, a[1], (gpulink_box){a[2], 1, 1}, a[3]);
    case DEVICE_CALL_FILL_2D:
        return add_fill(family, a[0], (gpulink_pitch){a[1]}, a[2], (gpulink_box){a[3], a[4], 1}, a[5]);
    case DEVICE_CALL_FILL_3D:
        return add_fill(family, a[0], (gpulink_pitch){a[1], a[3]}, a[4], (gpulink_box){a[5], a[6], a[7]}, a[8]);
    case DEVICE_CALL_ATTRIBUTE: call->value = attribute_of(family, a[1]); return a[2] ? BAD_DEVICE : CALL_SUCCEEDED;
    case DEVICE_CALL_LIMIT: return find_limit(family, a[1], &call->value);
    case DEVICE_CALL_KERNEL_ATTRIBUTES: return describe_kernel(family, a[1], &referred->attributes);
    case DEVICE_CALL_OCCUPANCY:
    case DEVICE_CALL_OCCUPANCY_WITH_FLAGS: return find_occupancy(family, call);
    case DEVICE_CALL_ERROR_NAME:
    case DEVICE_CALL_ERROR_TEXT:
        call->value = (uintptr_t)describe_error((uint32_t)a[0], call->kind == DEVICE_CALL_ERROR_NAME);
        break;
    case DEVICE_CALL_DEVICE:
    case DEVICE_CALL_CACHE_CONFIG: call->value = 0; break;
    case DEVICE_CALL_DEVICE_COUNT:
    case DEVICE_CALL_BANK_SIZE: call->value = 1; break;
    case DEVICE_CALL_VERSION: call->value = RUNTIME_VERSION; break;
    default: return BAD_CALL;
    }
    return CALL_SUCCEEDED;
}

static void find_module(Family *family)
{
    pthread_mutex_lock(&family->device->lock);
    LIST_FOREACH (family->module, &family->device->modules, link) {
        if (family->module->program == family->program)
            break;
    }
    pthread_mutex_unlock(&family->device->lock);
}

uint32_t family_serve(Family *family, DeviceCall *given)
{
    DeviceCall call = *given;
    Referred referred = {0};
    CallError error = CALL_SUCCEEDED;
    if (call.kind == DEVICE_CALL_COPY_3D)
        memcpy(&referred.copy, (const void *)call.arguments[0], sizeof referred.copy);
    pthread_mutex_lock(&family->lock);
    if (!family->module)
        find_module(family);
    if (call.kind == DEVICE_CALL_TAKE_ERROR || call.kind == DEVICE_CALL_PEEK_AT_ERROR)
        error = exchange_error(family, &call, call.kind == DEVICE_CALL_TAKE_ERROR ? &error : NULL);
    else if ((error = answer(family, &call, &referred)))
        exchange_error(family, &call, &error);
    pthread_mutex_unlock(&family->lock);
    if (call.kind == DEVICE_CALL_KERNEL_ATTRIBUTES && !error)
        memcpy((void *)call.arguments[0], &referred.attributes, sizeof referred.attributes);
    given->value = call.value;
    return error;
}

void family_forget_grid(Family *family)
{
    gpulink_device *device = family->device;
    for (Range *range; (range = ranges_any(&family->buffers)); free(range))
        ranges_remove(&family->buffers, range);
    for (size_t i = 0; i < family->chunks.size / sizeof(void *); i++)
        device->backend->release(device->handle, GPULINK_MEMORY_DEVICE, ((void **)family->chunks.data)[i], CHUNK_BYTES);
    buffer_free(&family->chunks);
    tdestroy(family->errors, free);
    family->errors = NULL;
}
