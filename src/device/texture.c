/* Encodes a texture's description as the descriptor that kernels read. All that does not depend on the coordinates is
 * worked out here, once. Where the manual is silent, the numbers are those of NVIDIA's hardware. */
#include "target/abi/texture.h"

#include "device/state.h"

#include <math.h>

enum { MAX_SIZE = 1 << 17, MAX_BUFFER_WIDTH = 1 << 28, CUBE_FACES = 6, SRGB_GROUP = 8 };

typedef struct ShapeFacts {
    uint32_t answers;
    uint32_t dimensions; /* that have coordinates */
    uint32_t faces;      /* of a layer */
    bool is_layered;
} ShapeFacts;

static const ShapeFacts shapes[] = {
    [GPULINK_TEXTURE_BUFFER] = {ANSWERS_ROW, 1, 1},
    [GPULINK_TEXTURE_1D] = {ANSWERS_PLANES, 1, 1},
    [GPULINK_TEXTURE_2D] = {ANSWERS_PLANES, 2, 1},
    [GPULINK_TEXTURE_3D] = {ANSWERS_VOLUME, 3, 1},
    [GPULINK_TEXTURE_1D_LAYERED] = {ANSWERS_ROW | ANSWERS_ROWS, 1, 1, true},
    [GPULINK_TEXTURE_2D_LAYERED] = {ANSWERS_PLANES, 2, 1, true},
    [GPULINK_TEXTURE_CUBE] = {ANSWERS_CUBES, 2, CUBE_FACES},
    [GPULINK_TEXTURE_CUBE_LAYERED] = {ANSWERS_CUBES, 2, CUBE_FACES, true},
};

/* OpenCL's number for the type of the channels, which is what txq reports; or 0 if there is no such format. */
static uint32_t channel_data_type(gpulink_texel_format format)
{
    static const uint16_t types[][3] = {[GPULINK_TEXEL_UNSIGNED] = {0x10da, 0x10db, 0x10dc},
                                        [GPULINK_TEXEL_SIGNED] = {0x10d7, 0x10d8, 0x10d9},
                                        [GPULINK_TEXEL_UNORM] = {0x10d2, 0x10d3},
                                        [GPULINK_TEXEL_SNORM] = {0x10d0, 0x10d1},
                                        [GPULINK_TEXEL_FLOAT] = {0, 0x10dd, 0x10de},
                                        [GPULINK_TEXEL_SRGB] = {0x10d2}};
    uint32_t bits = format.channel_bits, count = format.channel_count;
    if (format.kind == GPULINK_TEXEL_UNORM && bits == 10 && count == 4)
        return 0x10e0;
    bool exists = (size_t)format.kind < COUNT_OF(types) && (bits == 8 || bits == 16 || bits == 32) &&
                  (count == 1 || count == 2 || count == 4);
    return exists ? types[format.kind][bits / 16] : 0;
}

static uint32_t texel_bytes(gpulink_texel_format format)
{
    return format.channel_bits == 10 ? 4 : format.channel_bits / 8 * format.channel_count;
}

static bool has_valid_size(const gpulink_texture *texture)
{
    ShapeFacts shape = shapes[texture->shape];
    uint32_t max_width = texture->shape == GPULINK_TEXTURE_BUFFER ? MAX_BUFFER_WIDTH : MAX_SIZE;
    uint32_t max_height = shape.dimensions > 1 ? MAX_SIZE : 1;
    uint32_t max_depth = shape.dimensions > 2 || shape.is_layered ? MAX_SIZE : shape.faces;
    return texture->width - 1 < max_width && texture->height - 1 < max_height && texture->depth - 1 < max_depth &&
           texture->depth % shape.faces == 0 && (shape.faces == 1 || texture->width == texture->height);
}

/* What is wrong with the description, or NULL. */
static const char *find_mistake(const gpulink_texture *texture)
{
    if ((size_t)texture->shape >= COUNT_OF(shapes))
        return "its shape is unknown";
    if (!channel_data_type(texture->format))
        return "there is no such format of texels";
    if (!has_valid_size(texture))
        return "its size does not suit its shape";
    if (texture->level_count - 1 >= GPULINK_TEXTURE_MAX_LEVELS)
        return "it must have from 1 to 18 levels";
    if (texture->flags >= 2 * GPULINK_TEXTURE_SURFACE)
        return "it has an unknown flag";
    for (unsigned axis = 0; axis < 3; axis++) {
        if ((unsigned)texture->address_modes[axis] > GPULINK_ADDRESS_BORDER)
            return "it has an unknown address mode";
    }
    for (const gpulink_texture_level *level = texture->levels; level < texture->levels + texture->level_count;
         level++) {
        if (!level->address)
            return "a level has no address";
        if (level->row_bytes > UINT32_MAX)
            return "its rows lie 4 GiB or more apart";
        if (((uintptr_t)level->address | level->row_bytes | level->slice_bytes) % texel_bytes(texture->format))
            return "its texels are not aligned to their size";
    }
    return NULL;
}

/* ---- Channels ---- */

static double srgb_to_linear(unsigned byte)
{
    double x = byte / 255.0;
    return x <= 0.04045 ? x / 12.92 : pow((x + 0.055) / 1.055, 2.4);
}

/* The hardware's table has eight bits for each value, and one exponent for each eight values. */
static void fill_srgb_table(SrgbValue *table)
{
    for (unsigned byte = 0; byte < 256; byte++) {
        int exponent = MAX(ilogb(srgb_to_linear(byte | (SRGB_GROUP - 1))), -7);
        table[byte] =
            (SrgbValue){(uint8_t)lround(ldexp(srgb_to_linear(byte), 7 - exponent)), (uint8_t)(exponent + 127)};
    }
}

static uint32_t srgb_of(float linear)
{
    double x = fmin(fmax(linear, 0), 1);
    return (uint32_t)lround(255 * (x <= 0.0031308 ? x * 12.92 : 1.055 * pow(x, 1 / 2.4) - 0.055));
}

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static uint32_t half_toward_zero(float value)
{
    uint32_t bits = bits_of(value), sign = bits >> 16 & 0x8000;
    if (!isfinite(value))
        return sign | 0x7c00 | (bits >> 13 & 0x3ff) | (isnan(value) ? 0x200 : 0);
    float magnitude = fminf(fabsf(value), 65504);
    return sign | (magnitude < 0x1p-14f ? (uint32_t)(magnitude * 0x1p24f) : bits_of(magnitude * 0x1p-112f) >> 13);
}

/* The value is cut to four bits more than the channel has, and then rounded with halves toward zero. */
static uint32_t normalized_of(float value, const TextureChannel *channel)
{
    uint64_t one = 16 * ((uint64_t)channel->largest + 1);
    bool is_negative = value < 0 && channel->is_signed;
    uint64_t cut = (uint64_t)(fmin(fmax(is_negative ? -value : value, 0), 1) * (double)one);
    uint32_t magnitude = (uint32_t)((cut * channel->largest + one / 2 - 1) / one);
    return is_negative ? -magnitude : magnitude;
}

static uint32_t raw_border(float value, const TextureChannel *channel)
{
    switch (channel->kind) {
    case CHANNEL_NORMALIZED: return normalized_of(value, channel);
    case CHANNEL_HALF: return half_toward_zero(value);
    case CHANNEL_SRGB: return srgb_of(value);
    default: return (uint32_t)((int32_t)(bits_of(value) << channel->right) >> channel->right) & channel->mask;
    }
}

static ChannelKind channel_kind(gpulink_texel_format format, unsigned index)
{
    switch (format.kind) {
    case GPULINK_TEXEL_UNSIGNED:
    case GPULINK_TEXEL_SIGNED: return CHANNEL_INTEGER;
    case GPULINK_TEXEL_FLOAT: return format.channel_bits == 16 ? CHANNEL_HALF : CHANNEL_FLOAT;
    case GPULINK_TEXEL_SRGB: return index && index == format.channel_count - 1 ? CHANNEL_NORMALIZED : CHANNEL_SRGB;
    default: return CHANNEL_NORMALIZED;
    }
}

static TextureChannel encode_channel(gpulink_texel_format format, unsigned index, float border)
{
    uint32_t position = index * format.channel_bits, bits = MIN(format.channel_bits, 32 - position % 32);
    bool is_signed = format.kind == GPULINK_TEXEL_SIGNED || format.kind == GPULINK_TEXEL_SNORM;
    uint32_t ones = UINT32_MAX >> (32 - bits);
    TextureChannel channel = {.kind = channel_kind(format, index),
                              .offset = position / 32 * 4,
                              .left = 32 - position % 32 - bits,
                              .right = 32 - bits,
                              .mask = is_signed ? UINT32_MAX : ones,
                              .is_signed = is_signed,
                              .largest = ones >> is_signed,
                              /* Unsigned bits are repeated until there are 16 of them. */
                              .widening = is_signed    ? 16
                                          : bits == 10 ? 0x401
                                                       : 16 * (UINT16_MAX / ones)};
    channel.border = raw_border(border, &channel);
    return channel;
}

static void encode_format(const gpulink_texture *texture, TextureDescriptor *descriptor)
{
    static const uint16_t orders[] = {[1] = 0x10b0, [2] = 0x10b2, [4] = 0x10b5}; /* OpenCL's R, RG and RGBA */
    gpulink_texel_format format = texture->format;
    descriptor->texel_bytes = texel_bytes(format);
    descriptor->channel_data_type = channel_data_type(format);
    descriptor->channel_order = orders[format.channel_count];
    for (unsigned i = 0; i < format.channel_count; i++)
        descriptor->channels[i] = encode_channel(format, i, texture->border[i]);
    descriptor->can_filter = descriptor->channels[0].kind != CHANNEL_INTEGER;
    if (format.kind == GPULINK_TEXEL_SRGB)
        fill_srgb_table(descriptor->srgb);
}

/* ---- The rest ---- */

static void encode_size(const gpulink_texture *texture, TextureDescriptor *descriptor)
{
    ShapeFacts shape = shapes[texture->shape];
    bool is_surface = texture->flags & GPULINK_TEXTURE_SURFACE;
    const uint32_t size[] = {texture->width, texture->height, texture->depth};
    descriptor->answers = shape.answers;
    descriptor->layer_count = shape.dimensions == 3 ? 1 : texture->depth / shape.faces;
    descriptor->array_size = shape.is_layered ? descriptor->layer_count : 0;
    descriptor->halved_axes = shape.dimensions;
    for (unsigned axis = 0; axis < 3; axis++) {
        descriptor->size[axis] = size[axis];
        descriptor->reported_size[axis] = axis < shape.dimensions ? size[axis] : 0;
    }
    if (texture->shape == GPULINK_TEXTURE_1D && !is_surface)
        descriptor->reported_size[1] = 1;
    if (shape.is_layered || (is_surface && shape.faces > 1))
        descriptor->reported_size[shape.dimensions] = is_surface ? texture->depth : descriptor->layer_count;
}

static int32_t fixed_level(float level, int32_t least, int32_t most)
{
    return (int32_t)fminf(fmaxf(isnan(level) ? 0 : level * TEXTURE_ONE, (float)least), (float)most);
}

static void encode_levels(const gpulink_texture *texture, TextureDescriptor *descriptor)
{
    int32_t last = (int32_t)(texture->level_count - 1) * TEXTURE_ONE;
    descriptor->level_count = texture->level_count;
    descriptor->blends_levels = descriptor->can_filter && (texture->flags & GPULINK_TEXTURE_BLEND_LEVELS);
    descriptor->level_bias = fixed_level(texture->level_bias, -16 * TEXTURE_ONE, 16 * TEXTURE_ONE - 1);
    descriptor->min_level = fixed_level(texture->min_level, 0, last);
    descriptor->max_level = fixed_level(texture->max_level, 0, last);
    for (uint32_t i = 0; i < texture->level_count; i++) {
        const gpulink_texture_level *level = &texture->levels[i];
        descriptor->levels[i] = (TextureLevel){(uintptr_t)level->address, level->row_bytes, level->slice_bytes};
    }
}

static void encode_sampling(const gpulink_texture *texture, TextureDescriptor *descriptor)
{
    bool is_cube = shapes[texture->shape].faces > 1;
    descriptor->is_linear = !!(texture->flags & GPULINK_TEXTURE_LINEAR);
    descriptor->is_normalized = is_cube || (texture->flags & GPULINK_TEXTURE_NORMALIZED);
    descriptor->is_seamless = is_cube && (texture->flags & GPULINK_TEXTURE_SEAMLESS);
    for (unsigned axis = 0; axis < 3; axis++)
        descriptor->address_modes[axis] =
            descriptor->is_seamless ? GPULINK_ADDRESS_CLAMP : texture->address_modes[axis];
}

gpulink_status gpulink_texture_encode(const gpulink_texture *texture, gpulink_log *log,
                                      gpulink_texture_descriptor *descriptor)
{
    REFUSE_NULL(texture);
    REFUSE_NULL(descriptor);
    const char *mistake = find_mistake(texture);
    if (mistake)
        return log_error(log, GPULINK_ERROR_USAGE, "this texture cannot be encoded: %s", mistake);
    TextureDescriptor encoded = {texture->flags & GPULINK_TEXTURE_SURFACE ? DESCRIBES_SURFACE : DESCRIBES_TEXTURE};
    encode_format(texture, &encoded);
    encode_size(texture, &encoded);
    encode_levels(texture, &encoded);
    encode_sampling(texture, &encoded);
    *descriptor = (gpulink_texture_descriptor){0};
    memcpy(descriptor, &encoded, sizeof encoded);
    return GPULINK_OK;
}
