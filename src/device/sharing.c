/* Memory that processes share: through NVIDIA's driver, or by the pages of the CPU device. */
#include "device/cpu/shared_pages.h"
#include "device/cuda/nvidia.h"
#include "device/protection.h"
#include "device/state.h"

#include <gpulink/nvidia.h>

enum { LAZY_PEER_ACCESS = 1 };

/* Calls a function of NVIDIA's driver that gpulink can do without. */
#define OPTIONAL_CALL(device, log, name, parameters, ...)                                                              \
    __extension__({                                                                                                    \
        void (*function)(void);                                                                                        \
        gpulink_status entered = gpulink_nvidia_enter(device, #name, log, &function);                                  \
        entered ? entered : gpulink_nvidia_leave(device, #name, ((int(*) parameters)function)(__VA_ARGS__), log);      \
    })

static gpulink_status check_can_share(const gpulink_device *device, gpulink_log *log)
{
    if (device->backend == &cpu_backend || device->backend == &cuda_backend)
        return GPULINK_OK;
    return log_error(log, GPULINK_ERROR_UNSUPPORTED, "gpulink cannot share the memory of an AMD GPU between processes");
}

gpulink_status gpulink_memory_export(gpulink_device *device, void *address, gpulink_log *log,
                                     gpulink_memory_ticket *ticket)
{
    REFUSE_NULL(device);
    REFUSE_NULL(ticket);
    gpulink_status status = check_can_share(device, log);
    if (status)
        return status;
    size_t size = memory_size_at(device, address, GPULINK_MEMORY_DEVICE);
    if (!size)
        return log_error(log, GPULINK_ERROR_USAGE, "no allocation of device memory starts at %p", address);
    if (device->backend == &cuda_backend)
        return OPTIONAL_CALL(device, log, cuIpcGetMemHandle, (gpulink_memory_ticket *, void *), ticket, address);
    if ((status = gpulink_device_wait(device, log)))
        return status;
    int lifted = protection_lift();
    status = shared_pages_export((Range){(uintptr_t)address, size}, log, ticket);
    protection_restore(lifted);
    if (!status && device->check)
        device->backend->note_copy(device->handle, &(BackendCopy){address, .box = {size, 1, 1}});
    return status;
}

static gpulink_status import_on_nvidia(gpulink_device *device, const gpulink_memory_ticket *ticket, gpulink_log *log,
                                       void **address, size_t *size)
{
    gpulink_status status =
        OPTIONAL_CALL(device, log, cuIpcOpenMemHandle_v2, (void **, gpulink_memory_ticket, unsigned), address, *ticket,
                      LAZY_PEER_ACCESS);
    if (!status && (status = OPTIONAL_CALL(device, log, cuMemGetAddressRange_v2, (void **, size_t *, void *), NULL,
                                           size, *address)))
        gpulink_memory_close(device, *address, NULL);
    return status;
}

gpulink_status gpulink_memory_import(gpulink_device *device, const gpulink_memory_ticket *ticket, gpulink_log *log,
                                     void **address, size_t *size)
{
    REFUSE_NULL(device);
    REFUSE_NULL(ticket);
    REFUSE_NULL(address);
    REFUSE_NULL(size);
    *address = NULL;
    Range range;
    if (device->backend == &cuda_backend)
        return import_on_nvidia(device, ticket, log, address, size);
    gpulink_status status = check_can_share(device, log);
    if (status || (status = shared_pages_open(ticket, log, &range)))
        return status;
    if ((status = gpulink_memory_register(device, (void *)range.start, range.size, log, address)))
        shared_pages_close(range.start);
    *size = range.size;
    return status;
}

gpulink_status gpulink_memory_close(gpulink_device *device, void *address, gpulink_log *log)
{
    REFUSE_NULL(device);
    gpulink_device_wait(device, NULL);
    if (device->backend == &cuda_backend)
        return OPTIONAL_CALL(device, log, cuIpcCloseMemHandle, (void *), address);
    if (!shared_pages_are_open((uintptr_t)address))
        return log_error(log, GPULINK_ERROR_USAGE, "no imported memory starts at %p", address);
    gpulink_status status = gpulink_memory_free(device, address, log);
    if (!status)
        shared_pages_close((uintptr_t)address);
    return status;
}
