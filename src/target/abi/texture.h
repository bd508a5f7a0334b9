/* The descriptor of a texture, sampler or surface, as code for the CPU and AMD reads it. A handle is its address.
 * Stored images depend on this layout, so a field may be added at the end, but none may move or change its meaning. */
#ifndef GPULINK_TARGET_ABI_TEXTURE_H
#define GPULINK_TARGET_ABI_TEXTURE_H

#include <gpulink/texture.h>

/* An image exports the descriptor of a reference under its name with one of these before it. No PTX name has a dot. */
#define TEXTURE_REFERENCE_PREFIX "texref."
#define SAMPLER_REFERENCE_PREFIX "samplerref."
#define SURFACE_REFERENCE_PREFIX "surfref."

/* Levels of detail, positions between texels and the weights of texels all count in 1/256. */
enum { TEXTURE_FRACTION_BITS = 8, TEXTURE_ONE = 1 << TEXTURE_FRACTION_BITS };

typedef enum DescriptorKind { DESCRIBES_TEXTURE, DESCRIBES_SAMPLER, DESCRIBES_SURFACE } DescriptorKind;

/* The instructions that a texture answers. Any other reads zeros, as on NVIDIA's hardware. */
enum {
    ANSWERS_ROW = 1,    /* .1d and .a1d with integer coordinates */
    ANSWERS_ROWS = 2,   /* .a1d with float coordinates */
    ANSWERS_PLANES = 4, /* .2d and .a2d, and .1d with float coordinates */
    ANSWERS_VOLUME = 8, /* .3d */
    ANSWERS_CUBES = 16  /* .cube and .acube */
};

typedef enum ChannelKind {
    CHANNEL_ABSENT,
    CHANNEL_INTEGER,
    CHANNEL_NORMALIZED,
    CHANNEL_FLOAT,
    CHANNEL_HALF,
    CHANNEL_SRGB
} ChannelKind;

/* A channel's raw value is the texel's 32-bit word at `offset`, shifted left, shifted right with its sign, and masked.
 */
typedef struct TextureChannel {
    uint32_t kind;
    uint32_t offset, left, right, mask;
    uint32_t is_signed;
    uint32_t largest;  /* raw value of an integer, normalized or not */
    uint32_t widening; /* the filter takes a normalized value times this, over 16 */
    uint32_t border;   /* raw */
} TextureChannel;

typedef struct TextureLevel {
    uint64_t address, row_bytes, slice_bytes;
} TextureLevel;

/* The value is mantissa * 2^(exponent - 127 - 7). The mantissa need not have its top bit set. */
typedef struct SrgbValue {
    uint8_t mantissa, exponent;
} SrgbValue;

typedef struct TextureDescriptor {
    uint32_t kind;

    /* What an instruction takes from its sampler, if it names one. */
    uint32_t address_modes[3];
    uint32_t is_linear, forces_unnormalized;

    uint32_t answers;
    uint32_t size[3];
    uint32_t layer_count; /* a cube is one layer */
    uint32_t texel_bytes;
    uint32_t is_normalized, is_seamless, can_filter;
    uint32_t level_count, blends_levels;
    int32_t level_bias, min_level, max_level;

    /* What txq and suq report. The first `halved_axes` sizes halve from level to level. */
    uint32_t reported_size[3], halved_axes, array_size;
    uint32_t channel_data_type, channel_order;

    TextureChannel channels[4];
    TextureLevel levels[GPULINK_TEXTURE_MAX_LEVELS];
    SrgbValue srgb[256];
} TextureDescriptor;

_Static_assert(sizeof(TextureDescriptor) <= sizeof(gpulink_texture_descriptor), "the public type holds it");

#endif
