/* gpulink: share a device's memory with other processes of the same user.
 *
 * The rules at the head of device.h hold here. The CPU and NVIDIA's GPUs can do this; on AMD's it is
 * GPULINK_ERROR_UNSUPPORTED. */
#ifndef GPULINK_SHARING_H
#define GPULINK_SHARING_H

#include <gpulink/device.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Plain bytes, to be sent to the other process in any way. They are good until the allocation is freed. */
typedef struct gpulink_memory_ticket {
    uint8_t bytes[64];
} gpulink_memory_ticket;

/* `address` starts an allocation of GPULINK_MEMORY_DEVICE. On the CPU this waits for queued work, and then moves the
 * allocation's pages; until it returns, no other thread may write to the device's memory. */
GPULINK_API gpulink_status gpulink_memory_export(gpulink_device *device, void *address, gpulink_log *log,
                                                 gpulink_memory_ticket *ticket);

/* Gives the same memory an address here. A ticket of this process itself is GPULINK_ERROR_DEVICE. */
GPULINK_API gpulink_status gpulink_memory_import(gpulink_device *device, const gpulink_memory_ticket *ticket,
                                                 gpulink_log *log, void **address, size_t *size);

/* Ends an import, after waiting for queued work. Do so before the exporter frees the memory, and before this device is
 * freed. */
GPULINK_API gpulink_status gpulink_memory_close(gpulink_device *device, void *address, gpulink_log *log);

#ifdef __cplusplus
}
#endif

#endif
