/* The host's side of the device runtime (target/amdgpu_abi.h): the memory behind printf and malloc in kernels, and
 * the collection of what they printed and of their traps. */
#include "device/hip/hip_device.h"

#include "base/device_printf.h"
#include "base/log.h"

#include <stdlib.h>

/* These go through a stream of their own, so that they wait for no other work. */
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

/* Gives the log or the heap a new size. After a failure it is as it was. */
static gpulink_status resize(BackendDevice *device, gpulink_limit limit, size_t size, gpulink_log *log)
{
    HipRuntime *runtime = &device->runtime;
    bool is_heap = limit == GPULINK_LIMIT_HEAP_BYTES;
    AmdgpuRuntime state;
    gpulink_status status = copy_now(device, &state, runtime->state, sizeof state, log);
    if (status)
        return status;
    if (is_heap && state.heap_cursor)
        return log_error(log, GPULINK_ERROR_USAGE, "the heap's size cannot change once a kernel has used it");
    void *memory, **owned = is_heap ? &runtime->heap : &runtime->log;
    size_t zeroed = is_heap ? size / AMDGPU_HEAP_BITMAP_RATIO : size;
    if ((status = HIP_CALL(device, log, hipMalloc, &memory, MAX(size, 1))))
        return status;
    *(is_heap ? &state.heap : &state.log) = (uintptr_t)memory;
    *(is_heap ? &state.heap_bytes : &state.log_capacity) = size;
    if ((zeroed && (status = clear_now(device, memory, zeroed, log))) ||
        (status = copy_now(device, runtime->state, &state, sizeof state, log))) {
        HIP_TRY(device, hipFree, memory);
        return status;
    }
    HIP_TRY(device, hipFree, *owned);
    *owned = memory;
    return GPULINK_OK;
}

void hip_runtime_release(BackendDevice *device)
{
    HipRuntime *runtime = &device->runtime;
    if (!runtime->stream)
        return;
    HIP_TRY(device, hipFree, runtime->heap);
    HIP_TRY(device, hipFree, runtime->log);
    HIP_TRY(device, hipFree, runtime->state);
    HIP_TRY(device, hipStreamDestroy, runtime->stream);
    runtime->heap = runtime->log = runtime->state = NULL;
    runtime->stream = NULL;
}

static gpulink_status create(BackendDevice *device, gpulink_log *log)
{
    HipRuntime *runtime = &device->runtime;
    gpulink_status status;
    if ((status = HIP_CALL(device, log, hipStreamCreateWithFlags, &runtime->stream, HIP_STREAM_INDEPENDENT)) ||
        (status = HIP_CALL(device, log, hipMalloc, &runtime->state, sizeof(AmdgpuRuntime))) ||
        (status = clear_now(device, runtime->state, sizeof(AmdgpuRuntime), log)) ||
        (status = resize(device, GPULINK_LIMIT_PRINTF_BYTES, runtime->log_bytes, log)) ||
        (status = resize(device, GPULINK_LIMIT_HEAP_BYTES, runtime->heap_bytes, log)))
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
    gpulink_status status = runtime->state && size != *current ? resize(device, limit, size, log) : GPULINK_OK;
    if (!status)
        *current = size;
    pthread_mutex_unlock(&device->lock);
    return status;
}

static void read_string(void *context, uint64_t offset, size_t limit, Buffer *text)
{
    const Bytes *record = context;
    if (offset < record->size)
        buffer_append(text, record->data + offset,
                      strnlen((const char *)record->data + offset, MIN(limit, record->size - offset)));
}

/* A wild kernel may have written anything here, so every size is checked. */
static void format_records(Bytes records, Buffer *output, Buffer *assertion)
{
    for (size_t at = 0; at < records.size;) {
        AmdgpuRecord header;
        Reader reader = reader_at(records, at), whole = reader;
        reader_copy(&reader, &header, sizeof header);
        Bytes arguments = reader_bytes(&reader, header.argument_bytes), record = reader_bytes(&whole, header.size);
        if (reader.failed || whole.failed || header.format_offset >= header.size ||
            record.data[header.size - 1] != '\0')
            return;
        device_printf(header.is_assert ? assertion : output, (const char *)record.data + header.format_offset,
                      arguments, read_string, &record);
        at += header.size;
    }
}

/* Passes on what was printed, and empties the log. */
static gpulink_status drain_log(BackendDevice *device, const AmdgpuRuntime *state, Buffer *assertion, gpulink_log *log)
{
    HipRuntime *runtime = &device->runtime;
    size_t size = MIN(state->log_used, runtime->log_bytes);
    Buffer records = {0}, output = {0};
    gpulink_status status = GPULINK_OK;
    if (size && buffer_extend(&records, size) && !(status = copy_now(device, records.data, runtime->log, size, log))) {
        format_records(buffer_bytes(&records), &output, assertion);
        status = clear_now(device, runtime->log, size, log);
    }
    if (output.size)
        device->settings.print(device->settings.print_context, buffer_text(&output), output.size);
    if (!status && (records.failed || output.failed))
        status = log_out_of_memory(log);
    if (!status && state->log_used > size)
        log_add(log, GPULINK_WARNING, (Position){0},
                "kernels printed more than the printf limit of %zu bytes; the rest is lost", runtime->log_bytes);
    buffer_free(&records);
    buffer_free(&output);
    return status ? status
                  : clear_now(device, (char *)runtime->state + offsetof(AmdgpuRuntime, log_used),
                              sizeof state->log_used, log);
}

static gpulink_status report_fault(const AmdgpuRuntime *state, const Buffer *assertion, gpulink_log *log)
{
    bool is_assert = state->fault == AMDGPU_FAULT_ASSERT;
    const uint32_t *block = state->fault_block, *thread = state->fault_thread;
    return log_error(log, is_assert ? GPULINK_FAULT_ASSERT : GPULINK_FAULT_TRAP,
                     "block (%u,%u,%u), thread (%u,%u,%u): %s", block[0], block[1], block[2], thread[0], thread[1],
                     thread[2],
                     assertion->size ? buffer_text(assertion)
                     : is_assert     ? "an assertion failed"
                                     : "trap");
}

static gpulink_status collect(BackendDevice *device, gpulink_log *log)
{
    AmdgpuRuntime state;
    gpulink_status status = copy_now(device, &state, device->runtime.state, sizeof state, log);
    if (status || (!state.fault && !state.log_used))
        return status;
    /* Kernels of other streams may be in the middle of a record. The lock keeps new ones from starting. */
    if ((status = HIP_CALL(device, log, hipDeviceSynchronize)) ||
        (status = copy_now(device, &state, device->runtime.state, sizeof state, log)))
        return status;
    Buffer assertion = {0};
    status = drain_log(device, &state, &assertion, log);
    if (!status && state.fault)
        status = report_fault(&state, &assertion, log);
    buffer_free(&assertion);
    return status;
}

gpulink_status hip_runtime_collect(BackendDevice *device, gpulink_status wait_status, gpulink_log *log)
{
    if (wait_status)
        return wait_status;
    pthread_mutex_lock(&device->lock);
    gpulink_status status = device->runtime.state ? collect(device, log) : GPULINK_OK;
    pthread_mutex_unlock(&device->lock);
    return status;
}
