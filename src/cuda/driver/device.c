/* What the device says of itself. What gpulink_device_info lacks has the value of a GPU of compute capability 8.0. */
#include "cuda/common/device_kind.h"
#include "cuda/driver/driver.h"

#include <stdio.h>

#define BUS_ID "0000:00:00.0"
enum { LAST_ATTRIBUTE = 147, NOMINAL_CLOCK_KHZ = 1000000 };

static int attribute_value(CUdevice_attribute attribute)
{
    const gpulink_device_info *info = &device_facts.info;
    switch (attribute) {
#define ATTRIBUTE(name, number, value)                                                                                 \
    case number: return (int)(value);
#include "cuda/driver/attributes.def"
#undef ATTRIBUTE
    default: return 0;
    }
}

CUresult device_attribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    REQUIRE(value && attribute >= 1 && attribute <= LAST_ATTRIBUTE);
    TRY(device_check(device));
    *value = attribute_value(attribute);
    return CUDA_SUCCESS;
}

CUresult device_get(CUdevice *device, int ordinal)
{
    REQUIRE(device);
    TRY(device_check(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult device_count(int *count)
{
    REQUIRE(count);
    *count = 1;
    return CUDA_SUCCESS;
}

static CUresult give_text(char *buffer, int size, CUdevice device, const char *text)
{
    REQUIRE(buffer && size > 0);
    TRY(device_check(device));
    snprintf(buffer, (size_t)size, "%s", text);
    return CUDA_SUCCESS;
}

CUresult device_name(char *name, int size, CUdevice device)
{
    return give_text(name, size, device, device_facts.info.name);
}

CUresult device_bus_id(char *id, int size, CUdevice device)
{
    return give_text(id, size, device, BUS_ID);
}

CUresult device_by_bus_id(CUdevice *device, const char *id)
{
    REQUIRE(id);
    return device_get(device, id[strspn(id, "0:.")] ? -1 : 0);
}

CUresult device_uuid(CUuuid *uuid, CUdevice device)
{
    REQUIRE(uuid);
    TRY(device_check(device));
    *uuid = (CUuuid){0};
    snprintf(uuid->bytes, sizeof uuid->bytes, UUID_PREFIX "%s", device_facts.info.kind);
    return CUDA_SUCCESS;
}

CUresult device_total_memory(size_t *bytes, CUdevice device)
{
    REQUIRE(bytes);
    TRY(device_check(device));
    *bytes = device_facts.info.memory_bytes;
    return CUDA_SUCCESS;
}

CUresult device_capability(int *major, int *minor, CUdevice device)
{
    REQUIRE(major && minor);
    TRY(device_check(device));
    *major = device_facts.capability / 10;
    *minor = device_facts.capability % 10;
    return CUDA_SUCCESS;
}

CUresult device_can_access_peer(int *can_access, CUdevice device, CUdevice peer)
{
    REQUIRE(can_access);
    TRY(device_check(device));
    TRY(device_check(peer));
    *can_access = 0;
    return CUDA_SUCCESS;
}
