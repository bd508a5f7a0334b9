/* Routines: the work of the engines that one thread sets going, a whole tensor copy or a whole product.
 *
 * They are written once, in the headers of this folder, and compiled twice. The CPU device has them as machine code,
 * which kernels call through CpuRuntime. AMD GPUs and checked code get them as bitcode, which the lowering links in.
 * So they use no library, no table of constants and no vector type. Their numbers and arguments are part of the CPU's
 * ABI. */
#ifndef GPULINK_TARGET_ROUTINES_ROUTINES_H
#define GPULINK_TARGET_ROUTINES_ROUTINES_H

#include "base/tensor_map.h"

/* X(ID, function, type of its arguments). Each function is int32_t(SharedWindow, const type *). */
#define ROUTINES(X)                                                                                                    \
    X(TENSOR_LOAD, tensor_load, TensorCopy)                                                                            \
    X(TENSOR_STORE, tensor_store, TensorCopy)                                                                          \
    X(TENSOR_REDUCE, tensor_reduce, TensorCopy)                                                                        \
    X(ALLOCATE_COLUMNS, allocate_columns, ColumnRequest)                                                               \
    X(RELEASE_COLUMNS, release_columns, ColumnRequest)                                                                 \
    X(COPY_TO_COLUMNS, copy_to_columns, ColumnCopy)                                                                    \
    X(SHIFT_COLUMNS, shift_columns, ColumnCopy)                                                                        \
    X(MULTIPLY_IN_COLUMNS, multiply_in_columns, ColumnProduct)

#define X(id, ...) ROUTINE_##id,
typedef enum Routine { ROUTINES(X) ROUTINE_COUNT } Routine;
#undef X

#define ROUTINE_PREFIX "gpulink.routine."

/* A result below zero is one of these, negated, and ends the launch. */
#define ROUTINE_FAULTS(X)                                                                                              \
    X(BAD_MAP, "the tensor map is not valid, or is of another rank or mode than the copy")                             \
    X(BOX_MISALIGNED, "the box of a tensor copy must start at a multiple of 16 bytes in its row")                      \
    X(BOX_NEGATIVE, "a tensor store cannot have a negative coordinate or lower corner")                                \
    X(OUTSIDE_CORNERS, "an im2col copy must start between the corners of its map")                                     \
    X(SHARED_MISALIGNED, "the shared address of a tensor copy must be a multiple of 128")                              \
    X(BAD_REDUCTION, "the tensor map's type does not have this reduction")                                             \
    X(UNKNOWN_HALO, "PTX does not say where .im2col::w::128 puts a halo, so it must be 0")                             \
    X(BAD_COLUMN_COUNT, "tensor memory comes in 32, 64, 128, 256 or 512 columns")                                      \
    X(NOT_ALLOCATED, "the instruction names tensor memory that the block has not allocated")                           \
    X(BAD_DESCRIPTOR, "the instruction descriptor has a shape or type that this tcgen05.mma lacks")

#define X(id, ...) ROUTINE_FAULT_##id,
typedef enum RoutineFault { ROUTINE_DONE, ROUTINE_FAULTS(X) } RoutineFault;
#undef X

/* Every struct of arguments starts with the line of the PTX, and holds only words of 32 and 64 bits. A shared address
 * in one is a signed offset from the calling block's window. */

/* ---- Tensor copies. The result is the number of bytes that an mbarrier is told of. ---- */

typedef enum CopyMode { COPY_TILE, COPY_FOUR_ROWS, COPY_IM2COL, COPY_IM2COL_WIDE, COPY_IM2COL_WIDE_128 } CopyMode;

typedef enum CopyReduction {
    COPY_ADD,
    COPY_MIN,
    COPY_MAX,
    COPY_INCREMENT,
    COPY_DECREMENT,
    COPY_AND,
    COPY_OR,
    COPY_XOR
} CopyReduction;

typedef struct TensorCopy {
    uint32_t line;
    int32_t shared;
    uint64_t map;
    uint32_t rank, mode, reduction;
    int32_t at[TENSOR_MAX_RANK];          /* with COPY_FOUR_ROWS, a column and then the rows */
    uint32_t offsets[TENSOR_MAX_SPATIAL]; /* of im2col's filter; in the wide modes, the halo and then one offset */
} TensorCopy;

/* ---- Tensor memory ----
 *
 * It lies in each block's shared window, far above shared memory, one column after another. What follows it belongs to
 * the routines. An address in it has the lane in its upper half and the column in its lower. */

enum {
    TENSOR_LANES = 128,
    TENSOR_COLUMNS = 512,
    TENSOR_COLUMN_BYTES = 4 * TENSOR_LANES,
    TENSOR_MEMORY_OFFSET = 8 << 20,
    TENSOR_MEMORY_BYTES = TENSOR_COLUMNS * TENSOR_COLUMN_BYTES,
    TENSOR_SCRATCH_OFFSET = TENSOR_MEMORY_OFFSET + TENSOR_MEMORY_BYTES,
    TENSOR_SCRATCH_BYTES = 128 << 10
};

/* ROUTINE_ALLOCATE_COLUMNS gives the first column, or TENSOR_COLUMNS while there is no room. */
typedef struct ColumnRequest {
    uint32_t line, first, count;
    uint32_t owner[5]; /* the launch and the block, since a window keeps what an earlier block left in it */
} ColumnRequest;

/* The lanes that the rows of a copy go to. */
typedef enum ColumnSpread {
    SPREAD_128,
    SPREAD_4,
    SPREAD_64_IN_HALVES,
    SPREAD_64_IN_NEIGHBOURS,
    SPREAD_32_IN_ALL
} ColumnSpread;

typedef struct ColumnCopy {
    uint32_t line, address;
    uint64_t descriptor;
    int32_t window; /* of the block that does it */
    uint32_t spread, row_bytes, element_bits;
} ColumnCopy;

typedef enum ProductKind { KIND_F16, KIND_TF32, KIND_F8F6F4, KIND_I8, KIND_MXF8F6F4, KIND_MXF4 } ProductKind;

enum {
    PRODUCT_IN_PAIR = 1,
    PRODUCT_IS_SPARSE = 2,
    PRODUCT_KEEPS_WEIGHTS = 4, /* .ws */
    PRODUCT_A_IN_COLUMNS = 8,
    PRODUCT_SHIFTS_A = 16,
    PRODUCT_ACCUMULATES = 32
};

/* One block's part of a product. */
typedef struct ColumnProduct {
    uint32_t line, descriptor;
    uint64_t a, b, zero_columns;
    uint32_t d, metadata, a_scales, b_scales;
    uint32_t kind, flags;
    uint32_t scale_span;    /* the elements of a dense row that share a scale, or 0 */
    uint32_t sum_shift;     /* D is first divided by 2 to this power */
    int32_t window;         /* of the block whose part it is */
    int32_t b_windows[2];   /* of the blocks that hold the halves of B */
    uint32_t idle_lanes[4]; /* a bit for each that keeps its D */
} ColumnProduct;

#endif
