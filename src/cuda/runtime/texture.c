/* Arrays, textures and surfaces. The runtime describes a texel by the bits of each channel, and the driver by a format
 * and a number of channels. */
#include "cuda/runtime/driver_textures.h"
#include "cuda/runtime/runtime.h"

/* ---- Formats ---- */

typedef struct Format {
    unsigned kind;
    CUarray_format format;
    int bits;
    unsigned channels;
} Format;

static const Format formats[] = {
#define FORMAT(kind_name, kind, format_name, format, bits, channels) {kind, format, bits, channels},
#include "cuda/runtime/formats.def"
#undef FORMAT
};

static cudaChannelFormatDesc channels_of(const Format *format, unsigned count)
{
    /* Three channels of 10 bits leave 2 for the fourth. */
    int bits = format->bits, last = bits == 10 ? 2 : bits;
    return (cudaChannelFormatDesc){bits, count > 1 ? bits : 0, count > 2 ? bits : 0, count > 3 ? last : 0,
                                   format->kind};
}

static cudaError_t describe_format(const cudaChannelFormatDesc *given, CUarray_format *found, unsigned *count)
{
    REQUIRE(given);
    *count = given->w ? 4 : given->z ? 3 : given->y ? 2 : 1;
    for (const Format *format = formats; format < formats + COUNT_OF(formats); format++) {
        cudaChannelFormatDesc own = channels_of(format, *count);
        *found = format->format;
        if ((format->channels ? format->channels == *count : *count != 3) && memcmp(&own, given, sizeof own) == 0)
            return cudaSuccess;
    }
    return cudaErrorInvalidChannelDescriptor;
}

static cudaError_t describe_format_back(CUarray_format given, unsigned count, cudaChannelFormatDesc *channels)
{
    for (const Format *format = formats; format < formats + COUNT_OF(formats); format++) {
        if (format->format == given) {
            *channels = channels_of(format, count);
            return cudaSuccess;
        }
    }
    return cudaErrorInvalidChannelDescriptor;
}

GPULINK_API cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, unsigned kind)
{
    return (cudaChannelFormatDesc){x, y, z, w, kind};
}

/* ---- Arrays ---- */

static cudaError_t describe_array(const cudaChannelFormatDesc *channels, cudaExtent extent, unsigned flags,
                                  CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    CUarray_format format;
    unsigned count;
    TRY(describe_format(channels, &format, &count));
    *shape = (CUDA_ARRAY3D_DESCRIPTOR){extent.width, extent.height, extent.depth, format, count, flags};
    return cudaSuccess;
}

cudaError_t array_allocate(CUarray *array, const cudaChannelFormatDesc *channels, cudaExtent extent, unsigned flags)
{
    CUDA_ARRAY3D_DESCRIPTOR shape;
    TRY(describe_array(channels, extent, flags, &shape));
    return cuArray3DCreate_v2(array, &shape);
}

cudaError_t array_allocate_2d(CUarray *array, const cudaChannelFormatDesc *channels, size_t width, size_t height,
                              unsigned flags)
{
    return array_allocate(array, channels, (cudaExtent){width, height}, flags);
}

cudaError_t array_allocate_mipmapped(void **array, const cudaChannelFormatDesc *channels, cudaExtent extent,
                                     unsigned levels, unsigned flags)
{
    CUDA_ARRAY3D_DESCRIPTOR shape;
    TRY(describe_array(channels, extent, flags, &shape));
    return cuMipmappedArrayCreate((CUmipmappedArray *)array, &shape, levels);
}

cudaError_t array_free(CUarray array)
{
    return array ? cuArrayDestroy(array) : CUDA_SUCCESS;
}

cudaError_t array_free_mipmapped(void *array)
{
    return array ? cuMipmappedArrayDestroy(array) : CUDA_SUCCESS;
}

cudaError_t array_info(cudaChannelFormatDesc *channels, cudaExtent *extent, unsigned *flags, CUarray array)
{
    CUDA_ARRAY3D_DESCRIPTOR shape;
    TRY(cuArray3DGetDescriptor_v2(&shape, array));
    if (extent)
        *extent = (cudaExtent){shape.Width, shape.Height, shape.Depth};
    if (flags)
        *flags = shape.Flags;
    return channels ? describe_format_back(shape.Format, shape.NumChannels, channels) : cudaSuccess;
}

cudaError_t array_channels(cudaChannelFormatDesc *channels, CUarray array)
{
    REQUIRE(channels);
    return array_info(channels, NULL, NULL, array);
}

cudaError_t array_element_size(CUarray array, size_t *size)
{
    cudaChannelFormatDesc channels;
    TRY(array_channels(&channels, array));
    *size = (size_t)(channels.x + channels.y + channels.z + channels.w) / 8;
    return cudaSuccess;
}

/* ---- Resources ---- */

static cudaError_t describe_resource(const cudaResourceDesc *given, CUDA_RESOURCE_DESC *resource)
{
    REQUIRE(given);
    memset(resource, 0, sizeof *resource);
    resource->resType = given->resType;
    switch (given->resType) {
    case cudaResourceTypeArray: resource->res.array.hArray = given->res.array.array; return cudaSuccess;
    case cudaResourceTypeMipmappedArray:
        resource->res.mipmap.hMipmappedArray = given->res.mipmap.mipmap;
        return cudaSuccess;
    case cudaResourceTypeLinear:
        resource->res.linear.devPtr = (uintptr_t)given->res.linear.devPtr;
        resource->res.linear.sizeInBytes = given->res.linear.sizeInBytes;
        return describe_format(&given->res.linear.desc, &resource->res.linear.format,
                               &resource->res.linear.numChannels);
    case cudaResourceTypePitch2D:
        resource->res.pitch2D.devPtr = (uintptr_t)given->res.pitch2D.devPtr;
        resource->res.pitch2D.width = given->res.pitch2D.width;
        resource->res.pitch2D.height = given->res.pitch2D.height;
        resource->res.pitch2D.pitchInBytes = given->res.pitch2D.pitchInBytes;
        return describe_format(&given->res.pitch2D.desc, &resource->res.pitch2D.format,
                               &resource->res.pitch2D.numChannels);
    default: return cudaErrorInvalidValue;
    }
}

static cudaError_t describe_resource_back(const CUDA_RESOURCE_DESC *given, cudaResourceDesc *resource)
{
    REQUIRE(resource);
    memset(resource, 0, sizeof *resource);
    resource->resType = given->resType;
    switch (resource->resType) {
    case cudaResourceTypeArray: resource->res.array.array = given->res.array.hArray; return cudaSuccess;
    case cudaResourceTypeMipmappedArray:
        resource->res.mipmap.mipmap = given->res.mipmap.hMipmappedArray;
        return cudaSuccess;
    case cudaResourceTypeLinear:
        resource->res.linear.devPtr = (void *)(uintptr_t)given->res.linear.devPtr;
        resource->res.linear.sizeInBytes = given->res.linear.sizeInBytes;
        return describe_format_back(given->res.linear.format, given->res.linear.numChannels,
                                    &resource->res.linear.desc);
    default:
        resource->res.pitch2D.devPtr = (void *)(uintptr_t)given->res.pitch2D.devPtr;
        resource->res.pitch2D.width = given->res.pitch2D.width;
        resource->res.pitch2D.height = given->res.pitch2D.height;
        resource->res.pitch2D.pitchInBytes = given->res.pitch2D.pitchInBytes;
        return describe_format_back(given->res.pitch2D.format, given->res.pitch2D.numChannels,
                                    &resource->res.pitch2D.desc);
    }
}

static cudaError_t resource_channels(const cudaResourceDesc *resource, cudaChannelFormatDesc *channels)
{
    CUarray level;
    switch (resource->resType) {
    case cudaResourceTypeArray: return array_channels(channels, resource->res.array.array);
    case cudaResourceTypeMipmappedArray:
        TRY(cuMipmappedArrayGetLevel(&level, resource->res.mipmap.mipmap, 0));
        return array_channels(channels, level);
    case cudaResourceTypeLinear: *channels = resource->res.linear.desc; return cudaSuccess;
    default: *channels = resource->res.pitch2D.desc; return cudaSuccess;
    }
}

/* ---- Textures ---- */

static bool is_integer(cudaChannelFormatDesc channels)
{
    return channels.f == cudaChannelFormatKindSigned || channels.f == cudaChannelFormatKindUnsigned;
}

/* Only floats are filtered, and only narrow integers can be read as floats. Linear memory is never filtered. */
static cudaError_t check_sampler(const cudaTextureDesc *sampler, const cudaResourceDesc *resource)
{
    cudaChannelFormatDesc channels;
    TRY(resource_channels(resource, &channels));
    if (sampler->readMode == cudaReadModeNormalizedFloat)
        return channels.x > 16 ? cudaErrorInvalidNormSetting : cudaSuccess;
    bool is_filtered = sampler->filterMode == cudaFilterModeLinear && resource->resType != cudaResourceTypeLinear;
    return is_filtered && is_integer(channels) ? cudaErrorInvalidFilterSetting : cudaSuccess;
}

/* The members that both APIs' samplers have. */
#define COPY_SAMPLER(to, from)                                                                                         \
    do {                                                                                                               \
        memcpy((to)->addressMode, (from)->addressMode, sizeof(to)->addressMode);                                       \
        memcpy((to)->borderColor, (from)->borderColor, sizeof(to)->borderColor);                                       \
        (to)->filterMode = (from)->filterMode;                                                                         \
        (to)->maxAnisotropy = (from)->maxAnisotropy;                                                                   \
        (to)->mipmapFilterMode = (from)->mipmapFilterMode;                                                             \
        (to)->mipmapLevelBias = (from)->mipmapLevelBias;                                                               \
        (to)->minMipmapLevelClamp = (from)->minMipmapLevelClamp;                                                       \
        (to)->maxMipmapLevelClamp = (from)->maxMipmapLevelClamp;                                                       \
    } while (0)

cudaError_t texture_create(unsigned long long *texture, const cudaResourceDesc *given_resource,
                           const cudaTextureDesc *given, const cudaResourceViewDesc *given_view)
{
    CUDA_RESOURCE_DESC resource;
    CUDA_RESOURCE_VIEW_DESC view = {0};
    REQUIRE(given && given->readMode <= cudaReadModeNormalizedFloat);
    TRY(describe_resource(given_resource, &resource));
    if (given_view)
        memcpy(&view, given_view, sizeof *given_view);
    if (!view.format) /* otherwise the view says what a texel is */
        TRY(check_sampler(given, given_resource));
    CUDA_TEXTURE_DESC sampler = {
        .flags = (given->readMode == cudaReadModeElementType ? CU_TRSF_READ_AS_INTEGER : 0) |
                 (given->normalizedCoords ? CU_TRSF_NORMALIZED_COORDINATES : 0) | (given->sRGB ? CU_TRSF_SRGB : 0) |
                 (given->disableTrilinearOptimization ? CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION : 0) |
                 (given->seamlessCubemap ? CU_TRSF_SEAMLESS_CUBEMAP : 0)};
    COPY_SAMPLER(&sampler, given);
    return cuTexObjectCreate(texture, &resource, &sampler, given_view ? &view : NULL);
}

cudaError_t texture_sampler(cudaTextureDesc *found, unsigned long long texture)
{
    CUDA_TEXTURE_DESC sampler;
    REQUIRE(found);
    TRY(cuTexObjectGetTextureDesc(&sampler, texture));
    *found = (cudaTextureDesc){
        .readMode = sampler.flags & CU_TRSF_READ_AS_INTEGER ? cudaReadModeElementType : cudaReadModeNormalizedFloat,
        .normalizedCoords = (sampler.flags & CU_TRSF_NORMALIZED_COORDINATES) != 0,
        .sRGB = (sampler.flags & CU_TRSF_SRGB) != 0,
        .disableTrilinearOptimization = (sampler.flags & CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION) != 0,
        .seamlessCubemap = (sampler.flags & CU_TRSF_SEAMLESS_CUBEMAP) != 0};
    COPY_SAMPLER(found, &sampler);
    return cudaSuccess;
}

cudaError_t texture_resource(cudaResourceDesc *found, unsigned long long texture)
{
    CUDA_RESOURCE_DESC resource;
    TRY(cuTexObjectGetResourceDesc(&resource, texture));
    return describe_resource_back(&resource, found);
}

cudaError_t texture_view(cudaResourceViewDesc *found, unsigned long long texture)
{
    CUDA_RESOURCE_VIEW_DESC view;
    REQUIRE(found);
    TRY(cuTexObjectGetResourceViewDesc(&view, texture));
    memcpy(found, &view, sizeof *found);
    return cudaSuccess;
}

cudaError_t texture_destroy(unsigned long long texture)
{
    return texture ? cuTexObjectDestroy(texture) : CUDA_SUCCESS;
}

cudaError_t texture_max_width(size_t *width, const cudaChannelFormatDesc *channels, int device)
{
    CUarray_format format;
    unsigned count;
    TRY(describe_format(channels, &format, &count));
    return cuDeviceGetTexture1DLinearMaxWidth(width, format, count, device);
}

/* ---- Surfaces ---- */

cudaError_t surface_create(unsigned long long *surface, const cudaResourceDesc *given)
{
    CUDA_RESOURCE_DESC resource;
    TRY(describe_resource(given, &resource));
    return cuSurfObjectCreate(surface, &resource);
}

cudaError_t surface_resource(cudaResourceDesc *found, unsigned long long surface)
{
    CUDA_RESOURCE_DESC resource;
    TRY(cuSurfObjectGetResourceDesc(&resource, surface));
    return describe_resource_back(&resource, found);
}

cudaError_t surface_destroy(unsigned long long surface)
{
    return surface ? cuSurfObjectDestroy(surface) : CUDA_SUCCESS;
}
