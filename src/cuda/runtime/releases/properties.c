/* cudaGetDeviceProperties, whose struct differs between the releases. */
#include "cuda/runtime/runtime.h"

#define ATTRIBUTES(...) ((const CUdevice_attribute[]){__VA_ARGS__})

struct cudaDeviceProp {
    char name[256];
    CUuuid uuid;
    char luid[8];
    unsigned luidDeviceNodeMask;
    size_t totalGlobalMem;
#define PROPERTY(type, name, attribute) type name;
#define PROPERTIES(name, ...) int name[COUNT_OF(ATTRIBUTES(__VA_ARGS__))];
#include "cuda/runtime/properties.def"
#undef PROPERTY
#undef PROPERTIES
    int reserved[RUNTIME_MAJOR == 12 ? 63 : 56];
};

static int attribute_of(CUdevice device, CUdevice_attribute attribute)
{
    int value = 0;
    cuDeviceGetAttribute(&value, attribute, device);
    return value;
}

static void attributes_of(CUdevice device, const CUdevice_attribute *attributes, size_t count, int *values)
{
    for (size_t i = 0; i < count; i++)
        values[i] = attribute_of(device, attributes[i]);
}

cudaError_t device_properties(cudaDeviceProp *properties, int ordinal)
{
    CUdevice device;
    REQUIRE(properties);
    TRY(cuDeviceGet(&device, ordinal));
    memset(properties, 0, sizeof *properties);
#define PROPERTY(type, name, attribute) properties->name = (type)attribute_of(device, attribute);
#define PROPERTIES(name, ...)                                                                                          \
    attributes_of(device, ATTRIBUTES(__VA_ARGS__), COUNT_OF(properties->name), properties->name);
#include "cuda/runtime/properties.def"
    TRY(cuDeviceGetName(properties->name, sizeof properties->name, device));
    TRY(cuDeviceGetUuid_v2(&properties->uuid, device));
    return cuDeviceTotalMem_v2(&properties->totalGlobalMem, device);
}
