/* gpulink: textures and surfaces for kernels that run on the CPU or an AMD GPU.
 *
 * To a kernel, a texture or surface object is the address of a descriptor in the device's memory. Describe the texels,
 * encode the description, copy the result to the device, and pass its address where PTX wants the handle. An NVIDIA GPU
 * takes only the objects of its own driver; see nvidia.h. The rules at the head of device.h hold here. */
#ifndef GPULINK_TEXTURE_H
#define GPULINK_TEXTURE_H

#include <gpulink/device.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum gpulink_texture_shape {
    GPULINK_TEXTURE_BUFFER = 0, /* one row, which only integer coordinates can read */
    GPULINK_TEXTURE_1D = 1,
    GPULINK_TEXTURE_2D = 2,
    GPULINK_TEXTURE_3D = 3,
    GPULINK_TEXTURE_1D_LAYERED = 4,
    GPULINK_TEXTURE_2D_LAYERED = 5,
    GPULINK_TEXTURE_CUBE = 6,
    GPULINK_TEXTURE_CUBE_LAYERED = 7
} gpulink_texture_shape;

/* What the bits of a channel mean. */
typedef enum gpulink_texel_kind {
    GPULINK_TEXEL_UNSIGNED = 0, /* 8, 16 or 32 bits, read as an integer and never filtered */
    GPULINK_TEXEL_SIGNED = 1,
    GPULINK_TEXEL_UNORM = 2, /* 8 or 16 bits, read as 0 to 1; or 10, with a fourth channel of 2 */
    GPULINK_TEXEL_SNORM = 3, /* 8 or 16 bits, read as -1 to 1 */
    GPULINK_TEXEL_FLOAT = 4, /* 16 or 32 bits */
    GPULINK_TEXEL_SRGB = 5   /* 8 bits; the last of two or four channels is GPULINK_TEXEL_UNORM */
} gpulink_texel_kind;

typedef struct gpulink_texel_format {
    gpulink_texel_kind kind;
    uint32_t channel_bits;
    uint32_t channel_count; /* 1, 2 or 4 */
} gpulink_texel_format;

/* What lies past an edge. Unless coordinates are normalized, the first and the third act as the second. */
typedef enum gpulink_address_mode {
    GPULINK_ADDRESS_WRAP = 0,
    GPULINK_ADDRESS_CLAMP = 1,
    GPULINK_ADDRESS_MIRROR = 2,
    GPULINK_ADDRESS_BORDER = 3
} gpulink_address_mode;

enum {
    GPULINK_TEXTURE_NORMALIZED = 1,   /* coordinates run from 0 to 1 */
    GPULINK_TEXTURE_LINEAR = 2,       /* blend neighbouring texels */
    GPULINK_TEXTURE_BLEND_LEVELS = 4, /* blend neighbouring levels */
    GPULINK_TEXTURE_SEAMLESS = 8,     /* a cube's faces go on into each other */
    GPULINK_TEXTURE_SURFACE = 16      /* for suld and its kin, which use the first level alone */
};

enum { GPULINK_TEXTURE_MAX_LEVELS = 18 };

/* The address is the device's. It and both distances are multiples of a texel's size, and for a surface, of the widest
 * access. */
typedef struct gpulink_texture_level {
    void *address;
    size_t row_bytes, slice_bytes;
} gpulink_texture_level;

/* Later releases may give `reserved` a meaning. */
typedef struct gpulink_texture {
    gpulink_texture_shape shape;
    gpulink_texel_format format;
    uint32_t width, height, depth; /* at least 1; the depth counts slices, layers, or all faces of all layers */
    uint32_t level_count;          /* each is half as large as the one before, but has as many layers and faces */
    gpulink_texture_level levels[GPULINK_TEXTURE_MAX_LEVELS];
    uint32_t flags;
    gpulink_address_mode address_modes[3];
    float level_bias, min_level, max_level;
    float border[4]; /* for integer channels, the bits of the integer */
    uint64_t reserved[4];
} gpulink_texture;

/* All zeros is a texture that reads as zero, and a surface without texels. */
typedef struct gpulink_texture_descriptor {
    uint64_t opaque[160];
} gpulink_texture_descriptor;

/* The texels are not copied. They must last as long as kernels use the descriptor. */
GPULINK_API gpulink_status gpulink_texture_encode(const gpulink_texture *texture, gpulink_log *log,
                                                  gpulink_texture_descriptor *descriptor);

typedef enum gpulink_reference_kind {
    GPULINK_REFERENCE_TEXTURE = 0,
    GPULINK_REFERENCE_SURFACE = 1
} gpulink_reference_kind;

/* A .texref or .surfref variable. It gives the device's address of the variable's descriptor, to which the caller
 * copies another; or on an NVIDIA GPU, the driver's CUtexref or CUsurfref. */
GPULINK_API gpulink_status gpulink_module_reference(gpulink_module *module, gpulink_reference_kind kind,
                                                    const char *name, gpulink_log *log, void **reference);

#ifdef __cplusplus
}
#endif

#endif
