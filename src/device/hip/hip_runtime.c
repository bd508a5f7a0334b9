/* The host's side of the device runtime (target/abi/amdgpu.h): the memory behind printf and malloc in kernels, and
 * the collection of what they printed and of their traps. */
#include "device/hip/hip_device.h"

#include "base/device_printf.h"
#include "base/log.h"

#include <stdatomic.h>
#include <stdlib.h>

/* These go through a stream of their own. HIP spreads all streams over a few hardware queues, so even that one may wait
 * for other work, and ordinary waits must do without it. */
static gpulink_status copy_now(BackendDevice *device, void *destination, const void *source, size_t size,
                               gpulink_log *log)
{
    HipStream stream = device->runtime.stream;
    gpulink_status status =
        HIP_CALL(device, log, hipMemcpyAsync, destination, source, size, HIP_COPY_ANY_DIRECTION, stream);
    return status ? status : HIP_CALL(device, log, hipStreamSynchronize, stream);
}

static gpulink_status clear_now(BackendDevice *device, void *destination, size_t size, gpulink_log *log)
{
    HipStream stream = device->runtime.stream;
    gpulink_status status = HIP_CALL(device, log, hipMemsetD8Async, destination, 0, size, stream);
    return status ? status : HIP_CALL(device, log, hipStreamSynchronize, stream);
}

/* Writes 64-bit fields of the AmdgpuRuntime, from the one at this offset on. */
static gpulink_status set_fields(BackendDevice *device, size_t offset, const uint64_t *values, size_t count,
                                 gpulink_log *log)
{
    return copy_now(device, (char *)device->runtime.state + offset, values, count * sizeof *values, log);
}

static gpulink_status allocate_pinned_zeros(BackendDevice *device, size_t size, gpulink_log *log, void **memory)
{
    gpulink_status status = HIP_CALL(device, log, hipHostMalloc, memory, size, HIP_HOST_MAPPED | HIP_HOST_COHERENT);
    if (!status)
        memset(*memory, 0, size);
    return status;
}

/* The log holds twice the limit, so that it need not be emptied at every wait. After a failure these two change
 * nothing. */
static gpulink_status resize_log(BackendDevice *device, size_t limit, gpulink_log *log)
{
    enum { LEAST_SPARE_BYTES = 4096 };
    HipRuntime *runtime = &device->runtime;
    size_t capacity = MIN(limit, SIZE_MAX / 4) + MAX(MIN(limit, SIZE_MAX / 4), LEAST_SPARE_BYTES);
    void *memory;
    gpulink_status status = allocate_pinned_zeros(device, capacity, log, &memory);
    if (status)
        return status;
    status = set_fields(device, offsetof(AmdgpuRuntime, log), (uint64_t[]){(uintptr_t)memory, capacity, 0}, 3, log);
    HIP_TRY(device, hipHostFree, status ? memory : runtime->log);
    if (status)
        return status;
    runtime->log = memory;
    runtime->log_capacity = capacity;
    runtime->log_read = 0;
    return GPULINK_OK;
}

static gpulink_status resize_heap(BackendDevice *device, size_t size, gpulink_log *log)
{
    HipRuntime *runtime = &device->runtime;
    AmdgpuRuntime state;
    void *memory;
    gpulink_status status = copy_now(device, &state, runtime->state, sizeof state, log);
    if (!status && state.heap_cursor)
        return log_error(log, GPULINK_ERROR_USAGE, "the heap's size cannot change once a kernel has used it");
    if (status || (status = HIP_CALL(device, log, hipMalloc, &memory, MAX(size, 1))))
        return status;
    if (size >= AMDGPU_HEAP_BITMAP_RATIO)
        status = clear_now(device, memory, size / AMDGPU_HEAP_BITMAP_RATIO, log);
    if (!status)
        status = set_fields(device, offsetof(AmdgpuRuntime, heap), (uint64_t[]){(uintptr_t)memory, size}, 2, log);
    HIP_TRY(device, hipFree, status ? memory : runtime->heap);
    if (!status)
        runtime->heap = memory;
    return status;
}

void hip_runtime_release(BackendDevice *device)
{
    HipRuntime *runtime = &device->runtime;
    if (!runtime->stream)
        return;
    HIP_TRY(device, hipFree, runtime->heap);
    HIP_TRY(device, hipHostFree, runtime->log);
    HIP_TRY(device, hipHostFree, (void *)runtime->fault_notice);
    HIP_TRY(device, hipFree, runtime->state);
    HIP_TRY(device, hipStreamDestroy, runtime->stream);
    buffer_free(&runtime->assertion);
    *runtime = (HipRuntime){
        .log_bytes = runtime->log_bytes, .heap_bytes = runtime->heap_bytes, .stack_bytes = runtime->stack_bytes};
}

static gpulink_status create(BackendDevice *device, gpulink_log *log)
{
    HipRuntime *runtime = &device->runtime;
    gpulink_status status;
    if ((status = HIP_CALL(device, log, hipStreamCreateWithFlags, &runtime->stream, HIP_STREAM_INDEPENDENT)) ||
        (status = HIP_CALL(device, log, hipMalloc, &runtime->state, sizeof(AmdgpuRuntime))) ||
        (status = clear_now(device, runtime->state, sizeof(AmdgpuRuntime), log)) ||
        (status = allocate_pinned_zeros(device, sizeof(uint32_t), log, (void **)&runtime->fault_notice)) ||
        (status = set_fields(device, offsetof(AmdgpuRuntime, fault_notice),
                             (uint64_t[]){(uintptr_t)runtime->fault_notice, runtime->stack_bytes}, 2, log)) ||
        (status = resize_log(device, runtime->log_bytes, log)) ||
        (status = resize_heap(device, runtime->heap_bytes, log)))
        hip_runtime_release(device);
    return status;
}

gpulink_status hip_runtime_attach(BackendDevice *device, HipModule module, Bytes image, gpulink_log *log)
{
    HipRuntime *runtime = &device->runtime;
    void *variable;
    size_t size;
    /* The search spares most images a failing call, which would become the host program's "last error". */
    if (!memmem(image.data, image.size, AMDGPU_RUNTIME_SYMBOL, sizeof AMDGPU_RUNTIME_SYMBOL))
        return GPULINK_OK;
    HipError error = HIP_TRY(device, hipModuleGetGlobal, &variable, &size, module, AMDGPU_RUNTIME_SYMBOL);
    if (error)
        return error == HIP_NOT_FOUND ? GPULINK_OK : hip_status(device, error, "hipModuleGetGlobal", log);
    pthread_mutex_lock(&device->lock);
    gpulink_status status = runtime->state ? GPULINK_OK : create(device, log);
    if (!status)
        status = copy_now(device, variable, &runtime->state, sizeof runtime->state, log);
    pthread_mutex_unlock(&device->lock);
    return status;
}

gpulink_status hip_runtime_set_limit(BackendDevice *device, gpulink_limit limit, size_t size, gpulink_log *log)
{
    HipRuntime *runtime = &device->runtime;
    pthread_mutex_lock(&device->lock);
    size_t *current = limit == GPULINK_LIMIT_HEAP_BYTES ? &runtime->heap_bytes : &runtime->log_bytes;
    gpulink_status status = GPULINK_OK;
    if (runtime->state && size != *current)
        status = (limit == GPULINK_LIMIT_HEAP_BYTES ? resize_heap : resize_log)(device, size, log);
    if (!status)
        *current = size;
    pthread_mutex_unlock(&device->lock);
    return status;
}

gpulink_status hip_runtime_set_stack(BackendDevice *device, size_t size, gpulink_log *log)
{
    HipRuntime *runtime = &device->runtime;
    gpulink_status status = GPULINK_OK;
    if (runtime->state && size != runtime->stack_bytes)
        status = set_fields(device, offsetof(AmdgpuRuntime, stack_bytes), (uint64_t[]){size}, 1, log);
    if (!status)
        runtime->stack_bytes = size;
    return status;
}

/* ---- Collecting ---- */

static void read_string(void *context, uint64_t offset, size_t limit, Buffer *text)
{
    const Bytes *record = context;
    if (offset < record->size)
        buffer_append(text, record->data + offset,
                      strnlen((const char *)record->data + offset, MIN(limit, record->size - offset)));
}

/* Formats the next record, if it is complete. A wild kernel may have written anything here, so every size is checked.
 */
static bool read_record(HipRuntime *runtime, Buffer *output)
{
    AmdgpuRecord header;
    Reader reader = reader_at((Bytes){runtime->log, runtime->log_capacity}, runtime->log_read), whole = reader;
    if (reader.rest.size < sizeof header || !atomic_load((const _Atomic uint32_t *)reader.rest.data))
        return false;
    reader_copy(&reader, &header, sizeof header);
    Bytes arguments = reader_bytes(&reader, header.argument_bytes), record = reader_bytes(&whole, header.size);
    if (reader.failed || whole.failed || header.size % sizeof(uint64_t) || header.format_offset >= header.size ||
        record.data[header.size - 1] != '\0')
        return false;
    device_printf(header.is_assert ? &runtime->assertion : output, (const char *)record.data + header.format_offset,
                  arguments, read_string, &record);
    runtime->log_read += header.size;
    return true;
}

static gpulink_status pass_output_on(BackendDevice *device, gpulink_log *log)
{
    Buffer output = {0};
    while (read_record(&device->runtime, &output))
        continue;
    if (output.size)
        device->settings.print(device->settings.print_context, buffer_text(&output), output.size);
    bool has_failed = output.failed;
    buffer_free(&output);
    return has_failed ? log_out_of_memory(log) : GPULINK_OK;
}

/* No kernel may be running. */
static gpulink_status empty_log(BackendDevice *device, const AmdgpuRuntime *state, gpulink_log *log)
{
    HipRuntime *runtime = &device->runtime;
    if (state->log_used > runtime->log_capacity)
        log_add(log, GPULINK_WARNING, (Position){0},
                "kernels printed more than the printf limit of %zu bytes; the rest is lost", runtime->log_bytes);
    memset(runtime->log, 0, MIN(state->log_used, runtime->log_capacity));
    runtime->log_read = 0;
    return set_fields(device, offsetof(AmdgpuRuntime, log_used), (uint64_t[]){0}, 1, log);
}

static gpulink_status report_fault(const AmdgpuRuntime *state, const Buffer *assertion, gpulink_log *log)
{
    gpulink_status status = state->fault == AMDGPU_FAULT_ASSERT  ? GPULINK_FAULT_ASSERT
                            : state->fault == AMDGPU_FAULT_STACK ? GPULINK_FAULT_STACK
                                                                 : GPULINK_FAULT_TRAP;
    const uint32_t *block = state->fault_block, *thread = state->fault_thread;
    return log_error(log, status, "block (%u,%u,%u), thread (%u,%u,%u): %s", block[0], block[1], block[2], thread[0],
                     thread[1], thread[2], assertion->size ? buffer_text(assertion) : gpulink_status_text(status));
}

/* The lock keeps new kernels from starting meanwhile. */
static gpulink_status collect_all(BackendDevice *device, gpulink_log *log)
{
    AmdgpuRuntime state;
    gpulink_status status;
    if ((status = HIP_CALL(device, log, hipDeviceSynchronize)) || (status = pass_output_on(device, log)) ||
        (status = copy_now(device, &state, device->runtime.state, sizeof state, log)) ||
        (state.log_used && (status = empty_log(device, &state, log))))
        return status;
    return state.fault ? report_fault(&state, &device->runtime.assertion, log) : GPULINK_OK;
}

static gpulink_status collect(BackendDevice *device, HipWait wait, gpulink_log *log)
{
    const HipRuntime *runtime = &device->runtime;
    gpulink_status status = pass_output_on(device, log);
    bool has_fault = *runtime->fault_notice || runtime->assertion.size;
    bool needs_room = wait != HIP_QUERIED && runtime->log_capacity - runtime->log_read < runtime->log_bytes;
    return !status && (has_fault || needs_room || wait == HIP_WAITED_FOR_ALL) ? collect_all(device, log) : status;
}

gpulink_status hip_runtime_collect(BackendDevice *device, HipWait wait, gpulink_status wait_status, gpulink_log *log)
{
    if (wait_status)
        return wait_status;
    pthread_mutex_lock(&device->lock);
    gpulink_status status = device->runtime.state ? collect(device, wait, log) : GPULINK_OK;
    pthread_mutex_unlock(&device->lock);
    return status;
}

gpulink_status hip_runtime_check(BackendDevice *device, gpulink_log *log)
{
    pthread_mutex_lock(&device->lock);
    gpulink_status status =
        device->runtime.state && *device->runtime.fault_notice ? collect_all(device, log) : GPULINK_OK;
    pthread_mutex_unlock(&device->lock);
    return status;
}
