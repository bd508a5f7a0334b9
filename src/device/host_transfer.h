/* Copies and fills in the host's own memory. These do the work at once, on the calling thread. */
#ifndef GPULINK_DEVICE_HOST_TRANSFER_H
#define GPULINK_DEVICE_HOST_TRANSFER_H

#include "device/backend.h"

void host_copy(gpulink_device *device, const BackendCopy *copy);
void host_fill(gpulink_device *device, const BackendFill *fill);

#endif
