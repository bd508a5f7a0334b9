/* Arrays, and the textures and surfaces that read them. On the CPU and AMD an array is plain rows in the device's
 * memory, and a texture is a descriptor there. On NVIDIA each thing stands for one of the vendor's driver. */
#ifndef GPULINK_CUDA_DRIVER_TEXTURES_TEXTURES_H
#define GPULINK_CUDA_DRIVER_TEXTURES_TEXTURES_H

#include "cuda/driver/driver.h"

#include <gpulink/texture.h>

/* ---- Arrays (array.c) ---- */

typedef struct Array {
    Handle handle;
    LIST_ENTRY(Array) link; /* unless it is a level */
    Context *context;
    struct Mipmap *mipmap; /* of which it is a level, or NULL */
    CUDA_ARRAY3D_DESCRIPTOR descriptor;
    gpulink_texture_level memory; /* these two are zero on NVIDIA */
    size_t texel_bytes;
    CUarray vendor;
} Array;

typedef struct Mipmap {
    Handle handle;
    LIST_ENTRY(Mipmap) link;
    Context *context;
    unsigned level_count;
    Array *levels[GPULINK_TEXTURE_MAX_LEVELS];
    CUmipmappedArray vendor;
} Mipmap;

/* Integers come as GPULINK_TEXEL_UNSIGNED or GPULINK_TEXEL_SIGNED, unless the format itself says normalized. */
CUresult format_decode(CUarray_format format, unsigned channel_count, gpulink_texel_format *decoded);
size_t format_texel_bytes(gpulink_texel_format format);

gpulink_texture_shape array_shape(const CUDA_ARRAY3D_DESCRIPTOR *descriptor);

/* ---- Descriptions (description.c) ---- */

enum { MAX_LINEAR_TEXELS = 1 << 28 };

/* Of the start of linear and pitched memory. */
static inline size_t texture_alignment(void)
{
    return device_facts.is_nvidia ? 512 : 256;
}

/* What a program says of a texture. A surface has only the resource. */
typedef struct TextureRequest {
    bool is_surface, has_view;
    CUDA_RESOURCE_DESC resource;
    CUDA_TEXTURE_DESC sampling;
    CUDA_RESOURCE_VIEW_DESC view;
    gpulink_texel_format format; /* of a reference; it replaces an array's own, if their texels have the same size */
} TextureRequest;

/* The resource's type is known, and its array exists. */
CUresult resource_check(const CUDA_RESOURCE_DESC *resource);

/* Checks the rest of a request too. */
CUresult request_encode(const TextureRequest *request, gpulink_texture_descriptor *descriptor);

/* Every stream sees the descriptor once this returns. It waits for no other work. */
CUresult descriptor_upload(Context *context, void *address, const gpulink_texture_descriptor *descriptor);

/* ---- Ends ---- */

void arrays_end_context(Context *context);
void texture_objects_end_context(Context *context);
void references_end_context(Context *context);
void references_end_module(struct Module *module);

#endif
