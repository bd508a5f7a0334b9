/* What a CUtensorMap holds off NVIDIA. The driver's encoders write it, tensormap.replace changes single fields, and
 * tensor copies read it. Stored images know this layout, so a field never moves. Compilers build maps in kernels by
 * replacing fields of 128 zeros, so zero is the plain choice in each. */
#ifndef GPULINK_BASE_TENSOR_MAP_H
#define GPULINK_BASE_TENSOR_MAP_H

#include <stdint.h>

enum { TENSOR_MAP_BYTES = 128, TENSOR_MAX_RANK = 5, TENSOR_MAX_SPATIAL = 3, TENSOR_UNIT_BYTES = 16 };

/* These three have the numbers of tensormap.replace. */
typedef enum TensorElement {
    ELEMENT_U8,
    ELEMENT_U16,
    ELEMENT_U32,
    ELEMENT_S32,
    ELEMENT_U64,
    ELEMENT_S64,
    ELEMENT_F16,
    ELEMENT_F32,
    ELEMENT_F32_FTZ,
    ELEMENT_F64,
    ELEMENT_BF16,
    ELEMENT_TF32,
    ELEMENT_TF32_FTZ,
    ELEMENT_B4,
    ELEMENT_B4_PADDED, /* in shared memory, each 16 of these or the next take 16 bytes */
    ELEMENT_B6_PADDED,
    ELEMENT_COUNT
} TensorElement;

typedef enum TensorSwizzle { SWIZZLE_NONE, SWIZZLE_32, SWIZZLE_64, SWIZZLE_128, SWIZZLE_96 } TensorSwizzle;

/* The pieces that SWIZZLE_128 keeps together. */
typedef enum TensorAtom { ATOM_16, ATOM_32, ATOM_32_FLIPPED, ATOM_64 } TensorAtom;

typedef enum TensorMapKind { MAP_TILED, MAP_IM2COL, MAP_IM2COL_WIDE } TensorMapKind;

/* Dimension 0 is the innermost. */
typedef struct TensorMap {
    uint64_t address;
    uint64_t unused;                      /* CUTLASS and Triton clear a bit here, for the sake of NVIDIA's driver */
    uint64_t strides[TENSOR_MAX_RANK];    /* in bytes, from dimension 1 on */
    uint32_t last_index[TENSOR_MAX_RANK]; /* a size less 1, since a size may be 2^32 */
    uint16_t box[TENSOR_MAX_RANK];        /* for im2col, the channels and then the pixels */
    int16_t lower_corner[TENSOR_MAX_SPATIAL], upper_corner[TENSOR_MAX_SPATIAL];
    uint8_t steps[TENSOR_MAX_RANK];
    uint8_t last_dimension; /* the rank less 1 */
    uint8_t element, swizzle, atom, kind;
    uint8_t interleave; /* the bytes that dimension 0 counts, over 16; or 0 if it counts elements */
    uint8_t fills_with_nan;
} TensorMap;

_Static_assert(sizeof(TensorMap) <= TENSOR_MAP_BYTES, "it lies in a CUtensorMap");

static inline uint32_t tensor_element_bits(TensorElement element)
{
    switch (element) {
    case ELEMENT_B4:
    case ELEMENT_B4_PADDED: return 4;
    case ELEMENT_B6_PADDED: return 6;
    case ELEMENT_U8: return 8;
    case ELEMENT_U16:
    case ELEMENT_F16:
    case ELEMENT_BF16: return 16;
    case ELEMENT_U64:
    case ELEMENT_S64:
    case ELEMENT_F64: return 64;
    default: return 32;
    }
}

/* With its share of the padding. */
static inline uint32_t tensor_element_shared_bits(TensorElement element)
{
    return element >= ELEMENT_B4_PADDED ? 8 : tensor_element_bits(element);
}

/* The bytes of a row that a swizzle mixes. */
static inline uint32_t tensor_swizzle_bytes(TensorSwizzle swizzle)
{
    return swizzle == SWIZZLE_96 ? 96 : (uint32_t)TENSOR_UNIT_BYTES << swizzle;
}

#endif
