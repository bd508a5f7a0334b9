/* cuArray* and cuMipmappedArray*. */
#include "cuda/driver/textures/textures.h"
#include "cuda/driver/vendor.h"

enum { CUBE_FACES = 6 };

/* A surface access may be wider than a texel, and must be aligned in every row. */
enum { ROW_ALIGNMENT = 16 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, Array) arrays;
static LIST_HEAD(, Mipmap) mipmaps;

/* ---- Formats ---- */

typedef struct FormatRow {
    CUarray_format format;
    gpulink_texel_kind kind;
    uint32_t bits;
} FormatRow;

static const FormatRow formats[] = {
    {CU_AD_FORMAT_UNSIGNED_INT8, GPULINK_TEXEL_UNSIGNED, 8},
    {CU_AD_FORMAT_SIGNED_INT8, GPULINK_TEXEL_SIGNED, 8},
    {CU_AD_FORMAT_UNSIGNED_INT16, GPULINK_TEXEL_UNSIGNED, 16},
    {CU_AD_FORMAT_SIGNED_INT16, GPULINK_TEXEL_SIGNED, 16},
    {CU_AD_FORMAT_UNSIGNED_INT32, GPULINK_TEXEL_UNSIGNED, 32},
    {CU_AD_FORMAT_SIGNED_INT32, GPULINK_TEXEL_SIGNED, 32},
    {CU_AD_FORMAT_HALF, GPULINK_TEXEL_FLOAT, 16},
    {CU_AD_FORMAT_FLOAT, GPULINK_TEXEL_FLOAT, 32},
    {CU_AD_FORMAT_UNORM_INT8X1, GPULINK_TEXEL_UNORM, 8},
    {CU_AD_FORMAT_SNORM_INT8X1, GPULINK_TEXEL_SNORM, 8},
    {CU_AD_FORMAT_UNORM_INT16X1, GPULINK_TEXEL_UNORM, 16},
    {CU_AD_FORMAT_SNORM_INT16X1, GPULINK_TEXEL_SNORM, 16},
};

CUresult format_decode(CUarray_format format, unsigned channel_count, gpulink_texel_format *decoded)
{
    if (format >= CU_AD_FORMAT_BC1_UNORM && format <= CU_AD_FORMAT_YUV444_16bit_SemiPlanar) {
        call_explain("compressed and video formats need an NVIDIA GPU");
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    REQUIRE(channel_count == 1 || channel_count == 2 || channel_count == 4);
    if (format == CU_AD_FORMAT_UNORM_INT_101010_2 && channel_count == 4) {
        *decoded = (gpulink_texel_format){GPULINK_TEXEL_UNORM, 10, 4};
        return CUDA_SUCCESS;
    }
    for (const FormatRow *row = formats; row < formats + COUNT_OF(formats); row++) {
        bool names_channels = row->format >= CU_AD_FORMAT_UNORM_INT8X1;
        if (format == row->format + (names_channels ? channel_count / 2 : 0)) {
            *decoded = (gpulink_texel_format){row->kind, row->bits, channel_count};
            return CUDA_SUCCESS;
        }
    }
    call_explain("there is no format %#x with %u channels", format, channel_count);
    return CUDA_ERROR_INVALID_VALUE;
}

size_t format_texel_bytes(gpulink_texel_format format)
{
    return format.channel_bits == 10 ? 4 : format.channel_bits / 8 * format.channel_count;
}

/* ---- Shapes ---- */

gpulink_texture_shape array_shape(const CUDA_ARRAY3D_DESCRIPTOR *descriptor)
{
    bool is_layered = descriptor->Flags & CUDA_ARRAY3D_LAYERED;
    if (descriptor->Flags & CUDA_ARRAY3D_CUBEMAP)
        return is_layered ? GPULINK_TEXTURE_CUBE_LAYERED : GPULINK_TEXTURE_CUBE;
    if (is_layered)
        return descriptor->Height ? GPULINK_TEXTURE_2D_LAYERED : GPULINK_TEXTURE_1D_LAYERED;
    return descriptor->Depth ? GPULINK_TEXTURE_3D : descriptor->Height ? GPULINK_TEXTURE_2D : GPULINK_TEXTURE_1D;
}

/* A limit of 0 is for a size that must be 0. Any other size must not be. */
static bool is_within(const CUDA_ARRAY3D_DESCRIPTOR *descriptor, size_t width, size_t height, size_t depth)
{
    return descriptor->Width - 1 < width && (height ? descriptor->Height - 1 < height : !descriptor->Height) &&
           (depth ? descriptor->Depth - 1 < depth : !descriptor->Depth);
}

/* The limits are those that the device's attributes report. */
static bool has_valid_size(const CUDA_ARRAY3D_DESCRIPTOR *descriptor)
{
    bool is_cube = descriptor->Width == descriptor->Height && descriptor->Depth % CUBE_FACES == 0;
    switch (array_shape(descriptor)) {
    case GPULINK_TEXTURE_1D: return is_within(descriptor, 131072, 0, 0);
    case GPULINK_TEXTURE_2D: return is_within(descriptor, 131072, 65536, 0);
    case GPULINK_TEXTURE_3D:
        return is_within(descriptor, 16384, 16384, 16384) || is_within(descriptor, 8192, 8192, 32768);
    case GPULINK_TEXTURE_1D_LAYERED: return is_within(descriptor, 32768, 0, 2048);
    case GPULINK_TEXTURE_2D_LAYERED: return is_within(descriptor, 32768, 32768, 2048);
    case GPULINK_TEXTURE_CUBE: return is_cube && is_within(descriptor, 32768, 32768, CUBE_FACES);
    default: return is_cube && is_within(descriptor, 32768, 32768, (size_t)2046 * CUBE_FACES);
    }
}

static CUresult check_descriptor(const CUDA_ARRAY3D_DESCRIPTOR *descriptor)
{
    REQUIRE(descriptor->Flags < 2 * CUDA_ARRAY3D_VIDEO_ENCODE_DECODE);
    if (descriptor->Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)) {
        call_explain("an array cannot be sparse or mapped later");
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    REQUIRE(!(descriptor->Flags & CUDA_ARRAY3D_TEXTURE_GATHER) || array_shape(descriptor) == GPULINK_TEXTURE_2D);
    if (has_valid_size(descriptor))
        return CUDA_SUCCESS;
    call_explain("an array with the flags %#x cannot have the size %zu by %zu by %zu", descriptor->Flags,
                 descriptor->Width, descriptor->Height, descriptor->Depth);
    return CUDA_ERROR_INVALID_VALUE;
}

/* ---- Arrays ---- */

static CUresult allocate_texels(Array *array)
{
    const CUDA_ARRAY3D_DESCRIPTOR *descriptor = &array->descriptor;
    gpulink_texture_level *memory = &array->memory;
    gpulink_texel_format format;
    TRY(format_decode(descriptor->Format, descriptor->NumChannels, &format));
    array->texel_bytes = format_texel_bytes(format);
    memory->row_bytes = align_up(descriptor->Width * array->texel_bytes, ROW_ALIGNMENT);
    memory->slice_bytes = memory->row_bytes * MAX(descriptor->Height, 1);
    return result_in(array->context, gpulink_memory_allocate(array->context->device, GPULINK_MEMORY_DEVICE,
                                                             memory->slice_bytes * MAX(descriptor->Depth, 1),
                                                             this_call->log, &memory->address));
}

/* Also for one that was not completed. A level on NVIDIA ends with its mipmap. */
static void free_array(Array *array)
{
    if (array->vendor && !array->mipmap)
        VENDOR_CALL(array->context, cuArrayDestroy, array->vendor);
    if (array->memory.address)
        gpulink_memory_free(array->context->device, array->memory.address, NULL);
    handle_delete(array);
}

static Array *new_array(CUDA_ARRAY3D_DESCRIPTOR descriptor, Mipmap *mipmap)
{
    Array *array = handle_new(sizeof *array, HANDLE_ARRAY);
    if (array) {
        array->context = this_call->context;
        array->descriptor = descriptor;
        array->mipmap = mipmap;
    }
    return array;
}

CUresult array_create_3d(CUarray *created, const CUDA_ARRAY3D_DESCRIPTOR *descriptor)
{
    REQUIRE(created && descriptor);
    if (!device_facts.is_nvidia)
        TRY(check_descriptor(descriptor));
    Array *array = new_array(*descriptor, NULL);
    if (!array)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = device_facts.is_nvidia
                          ? VENDOR_CALL(array->context, cuArray3DCreate_v2, &array->vendor, descriptor)
                          : allocate_texels(array);
    if (result) {
        free_array(array);
        return result;
    }
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&arrays, array, link);
    pthread_mutex_unlock(&lock);
    *created = array;
    return CUDA_SUCCESS;
}

CUresult array_create(CUarray *created, const CUDA_ARRAY_DESCRIPTOR *descriptor)
{
    REQUIRE(descriptor);
    return array_create_3d(created, &(CUDA_ARRAY3D_DESCRIPTOR){descriptor->Width, descriptor->Height, 0,
                                                               descriptor->Format, descriptor->NumChannels});
}

CUresult array_descriptor_3d(CUDA_ARRAY3D_DESCRIPTOR *descriptor, CUarray array)
{
    REQUIRE(descriptor);
    TRY(handle_check(array, HANDLE_ARRAY));
    *descriptor = array->descriptor;
    return CUDA_SUCCESS;
}

CUresult array_descriptor(CUDA_ARRAY_DESCRIPTOR *descriptor, CUarray array)
{
    CUDA_ARRAY3D_DESCRIPTOR whole;
    REQUIRE(descriptor);
    TRY(array_descriptor_3d(&whole, array));
    *descriptor = (CUDA_ARRAY_DESCRIPTOR){whole.Width, whole.Height, whole.Format, whole.NumChannels};
    return CUDA_SUCCESS;
}

/* A level lasts as long as its mipmap, whatever the program asks. */
CUresult array_destroy(CUarray array)
{
    TRY(handle_check(array, HANDLE_ARRAY));
    if (array->mipmap)
        return CUDA_SUCCESS;
    pthread_mutex_lock(&lock);
    LIST_REMOVE(array, link);
    pthread_mutex_unlock(&lock);
    free_array(array);
    return CUDA_SUCCESS;
}

/* ---- Mipmaps ---- */

static size_t halve(size_t size, unsigned level)
{
    return size ? MAX(size >> level, 1) : 0;
}

static CUDA_ARRAY3D_DESCRIPTOR level_descriptor(CUDA_ARRAY3D_DESCRIPTOR descriptor, unsigned level)
{
    if (array_shape(&descriptor) == GPULINK_TEXTURE_3D)
        descriptor.Depth = halve(descriptor.Depth, level);
    descriptor.Width = halve(descriptor.Width, level);
    descriptor.Height = halve(descriptor.Height, level);
    return descriptor;
}

static CUresult add_levels(Mipmap *mipmap, const CUDA_ARRAY3D_DESCRIPTOR *descriptor, unsigned wanted)
{
    size_t depth = array_shape(descriptor) == GPULINK_TEXTURE_3D ? descriptor->Depth : 0;
    size_t longest = MAX(MAX(descriptor->Width, descriptor->Height), depth);
    wanted = MIN(MAX(wanted, 1), GPULINK_TEXTURE_MAX_LEVELS);
    for (unsigned level = 0; level < wanted && longest >> level; level++) {
        Array *array = new_array(level_descriptor(*descriptor, level), mipmap);
        if (!array)
            return CUDA_ERROR_OUT_OF_MEMORY;
        mipmap->levels[mipmap->level_count++] = array;
        TRY(mipmap->vendor
                ? VENDOR_CALL(mipmap->context, cuMipmappedArrayGetLevel, &array->vendor, mipmap->vendor, level)
                : allocate_texels(array));
    }
    return CUDA_SUCCESS;
}

static void free_mipmap(Mipmap *mipmap)
{
    for (unsigned level = 0; level < mipmap->level_count; level++)
        free_array(mipmap->levels[level]);
    if (mipmap->vendor)
        VENDOR_CALL(mipmap->context, cuMipmappedArrayDestroy, mipmap->vendor);
    handle_delete(mipmap);
}

CUresult mipmap_create(CUmipmappedArray *created, const CUDA_ARRAY3D_DESCRIPTOR *descriptor, unsigned level_count)
{
    REQUIRE(created && descriptor);
    Mipmap *mipmap = handle_new(sizeof *mipmap, HANDLE_MIPMAP);
    if (!mipmap)
        return CUDA_ERROR_OUT_OF_MEMORY;
    mipmap->context = this_call->context;
    CUresult result = device_facts.is_nvidia ? VENDOR_CALL(mipmap->context, cuMipmappedArrayCreate, &mipmap->vendor,
                                                           descriptor, level_count)
                                             : check_descriptor(descriptor);
    if (!result)
        result = add_levels(mipmap, descriptor, level_count);
    if (result) {
        free_mipmap(mipmap);
        return result;
    }
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&mipmaps, mipmap, link);
    pthread_mutex_unlock(&lock);
    *created = mipmap;
    return CUDA_SUCCESS;
}

CUresult mipmap_level(CUarray *array, CUmipmappedArray mipmap, unsigned level)
{
    TRY(handle_check(mipmap, HANDLE_MIPMAP));
    REQUIRE(array && level < mipmap->level_count);
    *array = mipmap->levels[level];
    return CUDA_SUCCESS;
}

CUresult mipmap_destroy(CUmipmappedArray mipmap)
{
    TRY(handle_check(mipmap, HANDLE_MIPMAP));
    pthread_mutex_lock(&lock);
    LIST_REMOVE(mipmap, link);
    pthread_mutex_unlock(&lock);
    free_mipmap(mipmap);
    return CUDA_SUCCESS;
}

void arrays_end_context(Context *context)
{
    pthread_mutex_lock(&lock);
    for (Array *array = LIST_FIRST(&arrays), *next; array; array = next) {
        next = LIST_NEXT(array, link);
        if (array->context == context) {
            LIST_REMOVE(array, link);
            free_array(array);
        }
    }
    for (Mipmap *mipmap = LIST_FIRST(&mipmaps), *next; mipmap; mipmap = next) {
        next = LIST_NEXT(mipmap, link);
        if (mipmap->context == context) {
            LIST_REMOVE(mipmap, link);
            free_mipmap(mipmap);
        }
    }
    pthread_mutex_unlock(&lock);
}
