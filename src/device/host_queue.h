/* Streams, events, copies and fills for a back end that runs kernels in the host's own memory. */
#ifndef GPULINK_DEVICE_HOST_QUEUE_H
#define GPULINK_DEVICE_HOST_QUEUE_H

#include "device/host_transfer.h"

extern const BackendQueues host_queues;

/* What those operations take for a device. NULL when memory is short. */
BackendDevice *host_queues_create(gpulink_device *device);

/* Every stream has been freed, and has no work left. Accepts NULL. */
void host_queues_free(BackendDevice *owner);

#endif
