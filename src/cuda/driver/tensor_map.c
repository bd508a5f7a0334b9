/* The encoders of tensor maps. They refuse what an H100's driver refuses, and say why. */
#include "base/tensor_map.h"
#include "cuda/driver/vendor.h"

#include <string.h>

enum {
    MAP_ALIGNMENT = 64,
    MAX_BOX_SIZE = 256,
    MAX_PIXELS = 1024,
    MAX_STEP = 8,
    MAX_BOX_BYTES = 228 << 10,
    PADDED_ROW_ELEMENTS = 128,
    BLACKWELL = 100
};

#define DEMAND(condition, ...)                                                                                         \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            call_explain(__VA_ARGS__);                                                                                 \
            return CUDA_ERROR_INVALID_VALUE;                                                                           \
        }                                                                                                              \
    } while (0)

/* The arguments that all encoders have. */
typedef struct TensorArguments {
    CUtensorMap *result;
    CUtensorMapDataType type;
    cuuint32_t rank;
    void *address;
    const cuuint64_t *sizes, *strides;
    const cuuint32_t *steps;
    CUtensorMapInterleave interleave;
    CUtensorMapSwizzle swizzle;
    CUtensorMapL2promotion promotion;
    CUtensorMapFloatOOBfill fill;
} TensorArguments;

/* The driver's numbers differ from PTX's in three places. */
static TensorElement element_of(CUtensorMapDataType type)
{
    switch (type) {
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT64: return ELEMENT_F64;
    case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16: return ELEMENT_BF16;
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ: return ELEMENT_F32_FTZ;
    default: return (TensorElement)type;
    }
}

static bool is_padded(const TensorMap *map)
{
    return map->element >= ELEMENT_B4_PADDED;
}

static unsigned alignment_of(const TensorMap *map)
{
    return map->interleave == CU_TENSOR_MAP_INTERLEAVE_32B || is_padded(map) ? 32 : 16;
}

static CUresult encode_address(TensorMap *map, const void *address)
{
    map->address = (uintptr_t)address;
    DEMAND(map->address % alignment_of(map) == 0, "the tensor's address must be a multiple of %u", alignment_of(map));
    return CUDA_SUCCESS;
}

static CUresult encode_modes(TensorMap *map, const TensorArguments *tensor)
{
    REQUIRE((unsigned)tensor->type <= CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B &&
            (unsigned)tensor->interleave <= CU_TENSOR_MAP_INTERLEAVE_32B &&
            (unsigned)tensor->swizzle <= CU_TENSOR_MAP_SWIZZLE_128B_ATOM_64B &&
            (unsigned)tensor->promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B &&
            (unsigned)tensor->fill <= CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA);
    map->element = element_of(tensor->type);
    map->interleave = tensor->interleave;
    map->swizzle = MIN(tensor->swizzle, CU_TENSOR_MAP_SWIZZLE_128B);
    map->atom = tensor->swizzle - map->swizzle;
    map->fills_with_nan = tensor->fill;
    DEMAND(device_facts.capability >= BLACKWELL || (map->element < ELEMENT_B4 && map->atom == ATOM_16),
           "this type or swizzle needs compute capability 10.0, which `gpulink exec --compute-capability` sets");
    DEMAND(!map->fills_with_nan || (map->element >= ELEMENT_F16 && map->element < ELEMENT_B4),
           "only floats of 16 bits or more can be filled with NaN");
    DEMAND(!is_padded(map) || !map->swizzle || (map->swizzle == SWIZZLE_128 && map->atom != ATOM_32_FLIPPED),
           "a padded type cannot have this swizzle");
    DEMAND(map->element != ELEMENT_B6_PADDED || !map->interleave, "elements of 6 bits cannot be interleaved");
    return CUDA_SUCCESS;
}

static CUresult encode_dimensions(TensorMap *map, const TensorArguments *tensor)
{
    unsigned least_rank = map->interleave || map->kind != MAP_TILED ? 3 : 1;
    DEMAND(tensor->rank >= least_rank && tensor->rank <= TENSOR_MAX_RANK, "the rank must be from %u to 5", least_rank);
    REQUIRE(tensor->sizes && tensor->steps && (tensor->strides || tensor->rank == 1));
    map->last_dimension = tensor->rank - 1;
    for (unsigned i = 0; i < tensor->rank; i++) {
        DEMAND(tensor->sizes[i] - 1 <= UINT32_MAX, "the size of dimension %u must be from 1 to 2^32", i);
        DEMAND(tensor->steps[i] - 1 < MAX_STEP, "the element stride of dimension %u must be from 1 to 8", i);
        map->last_index[i] = (uint32_t)(tensor->sizes[i] - 1);
        map->steps[i] = tensor->steps[i];
    }
    for (unsigned i = 0; i + 1 < tensor->rank; i++) {
        map->strides[i] = tensor->strides[i];
        DEMAND(map->strides[i] % alignment_of(map) == 0 && map->strides[i] >> 40 == 0,
               "the stride of dimension %u must be a multiple of %u below 2^40", i + 1, alignment_of(map));
    }
    unsigned grain = is_padded(map) ? PADDED_ROW_ELEMENTS : map->element == ELEMENT_B4 ? 2 : 1;
    DEMAND(tensor->sizes[0] % grain == 0, "with this type, the size of dimension 0 must be a multiple of %u", grain);
    return CUDA_SUCCESS;
}

static CUresult encode_tensor(TensorMap *map, const TensorArguments *tensor)
{
    DEMAND(tensor->result && (uintptr_t)tensor->result % MAP_ALIGNMENT == 0,
           "a tensor map must be aligned to 64 bytes");
    TRY(encode_modes(map, tensor));
    TRY(encode_address(map, tensor->address));
    return encode_dimensions(map, tensor);
}

/* Checks a box of `rows` times `width` elements, and hands the map over. */
static CUresult finish_map(TensorMap *map, cuuint32_t width, uint64_t rows, CUtensorMap *result)
{
    DEMAND(width - 1 < MAX_BOX_SIZE, "a row of the box must have from 1 to 256 elements");
    DEMAND(!is_padded(map) || width == PADDED_ROW_ELEMENTS, "with a padded type, a row of the box has 128 elements");
    unsigned bits = width * tensor_element_shared_bits(map->element), bytes = bits / 8;
    DEMAND(bits % (8 * TENSOR_UNIT_BYTES) == 0, "a row of the box must be a multiple of 16 bytes");
    DEMAND(!map->swizzle || map->interleave || bytes <= tensor_swizzle_bytes(map->swizzle),
           "a row of the box has %u bytes, which is wider than the swizzle", bytes);
    DEMAND(rows * bytes / map->steps[0] <= MAX_BOX_BYTES, "the box is larger than shared memory");
    map->box[0] = width;
    memset(result->opaque, 0, TENSOR_MAP_BYTES);
    memcpy(result->opaque, map, sizeof *map);
    return CUDA_SUCCESS;
}

CUresult tensor_map_encode_tiled(CUtensorMap *result, CUtensorMapDataType type, cuuint32_t rank, void *address,
                                 const cuuint64_t *sizes, const cuuint64_t *strides, const cuuint32_t *box,
                                 const cuuint32_t *steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                 CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill)
{
    if (device_facts.is_nvidia)
        return VENDOR_CALL(this_call->context, cuTensorMapEncodeTiled, result, type, rank, address, sizes, strides, box,
                           steps, interleave, swizzle, promotion, fill);
    TensorMap map = {.kind = MAP_TILED};
    TRY(encode_tensor(&map, &(TensorArguments){result, type, rank, address, sizes, strides, steps, interleave, swizzle,
                                               promotion, fill}));
    REQUIRE(box);
    uint64_t rows = 1;
    for (unsigned i = 1; i < rank; i++) {
        DEMAND(box[i] - 1 < MAX_BOX_SIZE, "the box must have from 1 to 256 elements in dimension %u", i);
        map.box[i] = box[i];
        rows *= (box[i] + steps[i] - 1) / steps[i];
    }
    return finish_map(&map, box[0], rows, result);
}

/* The corners of all axes share 16 bits. */
static CUresult encode_pixels(TensorMap *map, unsigned axes, const int *lower, const int *upper, cuuint32_t pixels)
{
    REQUIRE(lower && upper);
    int limit = 1 << (16 / axes - 1);
    for (unsigned axis = 0; axis < axes; axis++) {
        DEMAND(MIN(lower[axis], upper[axis]) >= -limit && MAX(lower[axis], upper[axis]) < limit,
               "the corners must be from %d to %d", -limit, limit - 1);
        DEMAND((int64_t)map->last_index[axis + !map->interleave] + upper[axis] >= lower[axis],
               "the corners leave no pixel between them");
        map->lower_corner[axis] = (int16_t)lower[axis];
        map->upper_corner[axis] = (int16_t)upper[axis];
    }
    DEMAND(pixels - 1 < MAX_PIXELS, "a column must have from 1 to 1024 pixels");
    map->box[1] = pixels;
    return CUDA_SUCCESS;
}

CUresult tensor_map_encode_im2col(CUtensorMap *result, CUtensorMapDataType type, cuuint32_t rank, void *address,
                                  const cuuint64_t *sizes, const cuuint64_t *strides, const int *lower,
                                  const int *upper, cuuint32_t channels, cuuint32_t pixels, const cuuint32_t *steps,
                                  CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                  CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill)
{
    if (device_facts.is_nvidia)
        return VENDOR_CALL(this_call->context, cuTensorMapEncodeIm2col, result, type, rank, address, sizes, strides,
                           lower, upper, channels, pixels, steps, interleave, swizzle, promotion, fill);
    TensorMap map = {.kind = MAP_IM2COL};
    TRY(encode_tensor(&map, &(TensorArguments){result, type, rank, address, sizes, strides, steps, interleave, swizzle,
                                               promotion, fill}));
    TRY(encode_pixels(&map, rank - 2, lower, upper, pixels));
    return finish_map(&map, channels, pixels, result);
}

CUresult tensor_map_encode_wide(CUtensorMap *result, CUtensorMapDataType type, cuuint32_t rank, void *address,
                                const cuuint64_t *sizes, const cuuint64_t *strides, int lower, int upper,
                                cuuint32_t channels, cuuint32_t pixels, const cuuint32_t *steps,
                                CUtensorMapInterleave interleave, CUtensorMapIm2ColWideMode mode,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                CUtensorMapFloatOOBfill fill)
{
    if (device_facts.is_nvidia)
        return VENDOR_CALL(this_call->context, cuTensorMapEncodeIm2colWide, result, type, rank, address, sizes, strides,
                           lower, upper, channels, pixels, steps, interleave, mode, swizzle, promotion, fill);
    if (device_facts.capability < BLACKWELL) {
        call_explain("it needs compute capability 10.0, which `gpulink exec --compute-capability` sets");
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    TensorMap map = {.kind = MAP_IM2COL_WIDE};
    TRY(encode_tensor(&map, &(TensorArguments){result, type, rank, address, sizes, strides, steps, interleave, swizzle,
                                               promotion, fill}));
    REQUIRE((unsigned)mode <= CU_TENSOR_MAP_IM2COL_WIDE_MODE_W128);
    DEMAND(!map.interleave && map.swizzle >= SWIZZLE_64 && map.atom <= ATOM_32,
           "the wide modes need a swizzle of 64 or 128 bytes, and no interleaving");
    pixels = mode == CU_TENSOR_MAP_IM2COL_WIDE_MODE_W128 ? 128 : pixels;
    TRY(encode_pixels(&map, 1, &lower, &upper, pixels));
    return finish_map(&map, channels, pixels, result);
}

CUresult tensor_map_replace_address(CUtensorMap *encoded, void *address)
{
    if (device_facts.is_nvidia)
        return VENDOR_CALL(this_call->context, cuTensorMapReplaceAddress, encoded, address);
    REQUIRE(encoded && (uintptr_t)encoded % MAP_ALIGNMENT == 0);
    TensorMap map;
    memcpy(&map, encoded->opaque, sizeof map);
    TRY(encode_address(&map, address));
    memcpy(encoded->opaque, &map, sizeof map);
    return CUDA_SUCCESS;
}
