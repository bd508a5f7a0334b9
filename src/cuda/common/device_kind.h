/* For the libraries on top of gpulink's driver, which names the kind of its device in the UUID. */
#ifndef GPULINK_CUDA_COMMON_DEVICE_KIND_H
#define GPULINK_CUDA_COMMON_DEVICE_KIND_H

#include "base/common.h"
#include "cuda/driver/types.h"

#define UUID_PREFIX "gpulink "

/* `kind` is cpu, hip or cuda. */
static inline bool uuid_is_of_kind(const CUuuid *uuid, const char *kind)
{
    return string_starts_with(uuid->bytes, UUID_PREFIX) && string_starts_with(uuid->bytes + strlen(UUID_PREFIX), kind);
}

#endif
