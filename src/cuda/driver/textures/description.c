/* Turns CUDA's three descriptions of a texture (its resource, its view and its sampling) into gpulink's one. */
#include "cuda/driver/textures/textures.h"

enum { PITCH_ALIGNMENT = 32, MAX_PITCHED_WIDTH = 131072, MAX_PITCHED_HEIGHT = 65000, MAX_PITCH = 2097120 };
enum { CUBE_FACES = 6 };

/* ---- The resource ---- */

CUresult resource_check(const CUDA_RESOURCE_DESC *resource)
{
    REQUIRE((unsigned)resource->resType <= CU_RESOURCE_TYPE_PITCH2D && !resource->flags);
    if (resource->resType == CU_RESOURCE_TYPE_ARRAY)
        return handle_check(resource->res.array.hArray, HANDLE_ARRAY);
    if (resource->resType == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY)
        return handle_check(resource->res.mipmap.hMipmappedArray, HANDLE_MIPMAP);
    return CUDA_SUCCESS;
}

static CUresult describe_levels(Array *const *levels, unsigned count, gpulink_texture *texture)
{
    const CUDA_ARRAY3D_DESCRIPTOR *first = &levels[0]->descriptor;
    *texture = (gpulink_texture){array_shape(first), .width = (uint32_t)first->Width, (uint32_t)MAX(first->Height, 1),
                                 (uint32_t)MAX(first->Depth, 1), count};
    for (unsigned level = 0; level < count; level++)
        texture->levels[level] = levels[level]->memory;
    return format_decode(first->Format, first->NumChannels, &texture->format);
}

static CUresult check_start(CUdeviceptr address)
{
    if (address && address % texture_alignment() == 0)
        return CUDA_SUCCESS;
    call_explain("a texture's memory must start at a multiple of %zu bytes, and not at 0", texture_alignment());
    return CUDA_ERROR_INVALID_VALUE;
}

static CUresult describe_linear(const ResourcePlace *place, gpulink_texture *texture)
{
    *texture = (gpulink_texture){GPULINK_TEXTURE_BUFFER, .height = 1, 1, 1, {{(void *)place->linear.devPtr}}};
    TRY(format_decode(place->linear.format, place->linear.numChannels, &texture->format));
    size_t width = place->linear.sizeInBytes / format_texel_bytes(texture->format);
    REQUIRE(width <= MAX_LINEAR_TEXELS);
    texture->width = (uint32_t)width;
    return check_start(place->linear.devPtr);
}

static CUresult describe_pitched(const ResourcePlace *place, gpulink_texture *texture)
{
    size_t width = place->pitch2D.width, height = place->pitch2D.height, pitch = place->pitch2D.pitchInBytes;
    REQUIRE(width <= MAX_PITCHED_WIDTH && height <= MAX_PITCHED_HEIGHT && pitch <= MAX_PITCH);
    *texture = (gpulink_texture){
        GPULINK_TEXTURE_2D, .width = (uint32_t)width, (uint32_t)height, 1, 1, {{(void *)place->pitch2D.devPtr, pitch}}};
    TRY(format_decode(place->pitch2D.format, place->pitch2D.numChannels, &texture->format));
    if (pitch % PITCH_ALIGNMENT) {
        call_explain("a texture's pitch must be a multiple of %d bytes", PITCH_ALIGNMENT);
        return CUDA_ERROR_INVALID_VALUE;
    }
    return check_start(place->pitch2D.devPtr);
}

static CUresult describe_resource(const CUDA_RESOURCE_DESC *resource, gpulink_texture *texture)
{
    const ResourcePlace *place = &resource->res;
    TRY(resource_check(resource));
    switch (resource->resType) {
    case CU_RESOURCE_TYPE_ARRAY: return describe_levels(&place->array.hArray, 1, texture);
    case CU_RESOURCE_TYPE_LINEAR: return describe_linear(place, texture);
    case CU_RESOURCE_TYPE_PITCH2D: return describe_pitched(place, texture);
    default:
        return describe_levels(place->mipmap.hMipmappedArray->levels, place->mipmap.hMipmappedArray->level_count,
                               texture);
    }
}

/* ---- The view ---- */

static CUresult view_format(CUresourceViewFormat format, gpulink_texture *texture)
{
    static const gpulink_texel_format families[] = {{GPULINK_TEXEL_UNSIGNED, 8},  {GPULINK_TEXEL_SIGNED, 8},
                                                    {GPULINK_TEXEL_UNSIGNED, 16}, {GPULINK_TEXEL_SIGNED, 16},
                                                    {GPULINK_TEXEL_UNSIGNED, 32}, {GPULINK_TEXEL_SIGNED, 32},
                                                    {GPULINK_TEXEL_FLOAT, 16},    {GPULINK_TEXEL_FLOAT, 32}};
    REQUIRE((unsigned)format <= CU_RES_VIEW_FORMAT_UNSIGNED_BC7);
    if (format == CU_RES_VIEW_FORMAT_NONE)
        return CUDA_SUCCESS;
    if (format > CU_RES_VIEW_FORMAT_FLOAT_4X32) {
        call_explain("compressed formats need an NVIDIA GPU");
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    unsigned index = format - CU_RES_VIEW_FORMAT_UINT_1X8;
    gpulink_texel_format viewed = families[index / 3];
    viewed.channel_count = 1u << index % 3;
    REQUIRE(format_texel_bytes(viewed) == format_texel_bytes(texture->format));
    texture->format = viewed;
    return CUDA_SUCCESS;
}

static CUresult view_levels(const CUDA_RESOURCE_VIEW_DESC *view, gpulink_texture *texture)
{
    unsigned first = view->firstMipmapLevel;
    REQUIRE(first < texture->level_count && first <= view->lastMipmapLevel);
    texture->level_count = MIN(view->lastMipmapLevel, texture->level_count - 1) - first + 1;
    memmove(texture->levels, texture->levels + first, texture->level_count * sizeof *texture->levels);
    texture->width = MAX(texture->width >> first, 1);
    texture->height = MAX(texture->height >> first, 1);
    if (texture->shape == GPULINK_TEXTURE_3D)
        texture->depth = MAX(texture->depth >> first, 1);
    return CUDA_SUCCESS;
}

static CUresult view_layers(const CUDA_RESOURCE_VIEW_DESC *view, gpulink_texture *texture)
{
    if (texture->shape <= GPULINK_TEXTURE_3D)
        return CUDA_SUCCESS;
    unsigned faces = texture->shape >= GPULINK_TEXTURE_CUBE ? CUBE_FACES : 1, count = texture->depth / faces;
    REQUIRE(view->firstLayer < count && view->firstLayer <= view->lastLayer);
    texture->depth = (MIN(view->lastLayer, count - 1) - view->firstLayer + 1) * faces;
    for (gpulink_texture_level *level = texture->levels; level < texture->levels + texture->level_count; level++)
        level->address = (char *)level->address + level->slice_bytes * view->firstLayer * faces;
    return CUDA_SUCCESS;
}

static CUresult apply_view(const CUDA_RESOURCE_VIEW_DESC *view, gpulink_texture *texture)
{
    REQUIRE(view->width == texture->width && MAX(view->height, 1) == texture->height &&
            MAX(view->depth, 1) == texture->depth);
    TRY(view_format(view->format, texture));
    TRY(view_levels(view, texture));
    return view_layers(view, texture);
}

/* ---- The sampling ---- */

/* Integers of 8 and 16 bits are read as fractions, unless a flag asks otherwise. */
static gpulink_texel_kind kind_as_read(gpulink_texel_format format, unsigned flags)
{
    gpulink_texel_kind kind = format.kind;
    if (kind <= GPULINK_TEXEL_SIGNED && format.channel_bits < 32 && !(flags & CU_TRSF_READ_AS_INTEGER))
        kind = kind == GPULINK_TEXEL_SIGNED ? GPULINK_TEXEL_SNORM : GPULINK_TEXEL_UNORM;
    return kind == GPULINK_TEXEL_UNORM && format.channel_bits == 8 && (flags & CU_TRSF_SRGB) ? GPULINK_TEXEL_SRGB
                                                                                             : kind;
}

static CUresult apply_sampling(const CUDA_TEXTURE_DESC *sampling, gpulink_texture *texture)
{
    REQUIRE((unsigned)sampling->filterMode <= CU_TR_FILTER_MODE_LINEAR &&
            (unsigned)sampling->mipmapFilterMode <= CU_TR_FILTER_MODE_LINEAR);
    texture->format.kind = kind_as_read(texture->format, sampling->flags);
    texture->flags |= (sampling->flags & CU_TRSF_NORMALIZED_COORDINATES ? GPULINK_TEXTURE_NORMALIZED : 0) |
                      (sampling->flags & CU_TRSF_SEAMLESS_CUBEMAP ? GPULINK_TEXTURE_SEAMLESS : 0) |
                      (sampling->filterMode ? GPULINK_TEXTURE_LINEAR : 0) |
                      (sampling->mipmapFilterMode ? GPULINK_TEXTURE_BLEND_LEVELS : 0);
    for (unsigned axis = 0; axis < 3; axis++)
        texture->address_modes[axis] = (gpulink_address_mode)sampling->addressMode[axis];
    texture->level_bias = sampling->mipmapLevelBias;
    texture->min_level = sampling->minMipmapLevelClamp;
    texture->max_level = sampling->maxMipmapLevelClamp;
    memcpy(texture->border, sampling->borderColor, sizeof texture->border);
    return CUDA_SUCCESS;
}

/* A mipmap has normalized coordinates whatever the program asks. Unless it asks, they do not wrap or mirror. */
static void normalize_mipmap(gpulink_texture *texture)
{
    if ((texture->flags & GPULINK_TEXTURE_NORMALIZED) || texture->shape >= GPULINK_TEXTURE_CUBE)
        return;
    texture->flags |= GPULINK_TEXTURE_NORMALIZED;
    for (gpulink_address_mode *mode = texture->address_modes; mode < texture->address_modes + 3; mode++) {
        if (*mode == GPULINK_ADDRESS_WRAP || *mode == GPULINK_ADDRESS_MIRROR)
            *mode = GPULINK_ADDRESS_CLAMP;
    }
}

CUresult request_encode(const TextureRequest *request, gpulink_texture_descriptor *descriptor)
{
    gpulink_texture texture;
    TRY(describe_resource(&request->resource, &texture));
    if (format_texel_bytes(request->format) == format_texel_bytes(texture.format))
        texture.format = request->format;
    if (request->has_view) {
        REQUIRE(request->resource.resType <= CU_RESOURCE_TYPE_MIPMAPPED_ARRAY);
        TRY(apply_view(&request->view, &texture));
    }
    /* A reference's flags are set while anything may be bound, so only those of an object are checked. */
    unsigned allowed = CU_TRSF_READ_AS_INTEGER | CU_TRSF_NORMALIZED_COORDINATES | CU_TRSF_SRGB |
                       CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION |
                       (texture.shape >= GPULINK_TEXTURE_CUBE ? CU_TRSF_SEAMLESS_CUBEMAP : 0);
    REQUIRE(request->format.channel_count || !(request->sampling.flags & ~allowed));
    if (request->is_surface)
        texture.flags = GPULINK_TEXTURE_SURFACE;
    else
        TRY(apply_sampling(&request->sampling, &texture));
    if (request->resource.resType == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY)
        normalize_mipmap(&texture);
    else
        texture.flags &= ~(unsigned)GPULINK_TEXTURE_BLEND_LEVELS;
    *descriptor = (gpulink_texture_descriptor){0};
    /* Linear and pitched memory may hold no texel at all. */
    return texture.width && texture.height ? result_of(gpulink_texture_encode(&texture, this_call->log, descriptor))
                                           : CUDA_SUCCESS;
}

CUresult descriptor_upload(Context *context, void *address, const gpulink_texture_descriptor *descriptor)
{
    gpulink_stream *stream;
    TRY(result_in(context, gpulink_stream_create(context->device, this_call->log, &stream)));
    gpulink_status status =
        gpulink_memory_copy(context->device, stream, address, descriptor, sizeof *descriptor, this_call->log);
    if (!status)
        status = gpulink_stream_wait(context->device, stream, this_call->log);
    gpulink_stream_free(stream);
    return result_in(context, status);
}

CUresult texture_max_linear_width(size_t *width, CUarray_format format, unsigned channel_count, CUdevice device)
{
    gpulink_texel_format decoded;
    REQUIRE(width);
    TRY(device_check(device));
    TRY(format_decode(format, channel_count, &decoded));
    *width = MAX_LINEAR_TEXELS;
    return CUDA_SUCCESS;
}
