/* Tensor memory: its allocation, the matrices in shared memory that feed it, tcgen05.cp and tcgen05.shift. */
#ifndef GPULINK_TARGET_ROUTINES_TENSOR_MEMORY_H
#define GPULINK_TARGET_ROUTINES_TENSOR_MEMORY_H

#include "target/routines/access.h"

enum { COLUMN_GRAIN = 32, QUARTER_LANES = 32, PRODUCT_MAX_DEPTH = 128, SHIFTED_COLUMNS = 8 };

typedef struct TensorScratch {
    float a[PRODUCT_MAX_DEPTH][TENSOR_LANES]; /* of the running product */
    float a_scales[8][TENSOR_LANES];
    uint32_t owner[5];
    uint32_t allocated; /* a bit for each grain */
} TensorScratch;

_Static_assert(sizeof(TensorScratch) <= TENSOR_SCRATCH_BYTES, "the device maps no more");

/* `block` is the offset of a block's window. */
#define SCRATCH(window, block) SHARED(TensorScratch, window, (block) + TENSOR_SCRATCH_OFFSET)

/* Lanes and columns wrap round, so that no address leaves tensor memory. */
INLINED uint32_t cell_offset(int32_t block, uint32_t address, uint32_t lane, uint32_t column)
{
    return (uint32_t)block + TENSOR_MEMORY_OFFSET + (address + column) % TENSOR_COLUMNS * TENSOR_COLUMN_BYTES +
           ((address >> 16) + lane) % TENSOR_LANES * 4;
}

#define CELL(window, block, address, lane, column) (*SHARED(Word32, window, cell_offset(block, address, lane, column)))

/* ---- Allocation ---- */

INLINED uint32_t grains_of(uint32_t first, uint32_t count)
{
    return (2u << (first + count - 1) / COLUMN_GRAIN) - (1u << first / COLUMN_GRAIN);
}

INLINED bool are_allocated(SharedWindow window, int32_t block, uint32_t address, uint32_t count)
{
    uint32_t first = address & 0xffff;
    return first + count <= TENSOR_COLUMNS && !(grains_of(first, count) & ~SCRATCH(window, block)->allocated);
}

INLINED bool is_column_count(uint32_t count)
{
    return count >= COLUMN_GRAIN && count <= TENSOR_COLUMNS && !(count & (count - 1));
}

INLINED void claim_window(SharedWindow window, const ColumnRequest *request)
{
    for (uint32_t i = 0; i < sizeof request->owner / sizeof *request->owner; i++) {
        if (SCRATCH(window, 0)->owner[i] != request->owner[i])
            SCRATCH(window, 0)->allocated = 0;
        SCRATCH(window, 0)->owner[i] = request->owner[i];
    }
}

INLINED int32_t allocate_columns(SharedWindow window, const ColumnRequest *request)
{
    if (!is_column_count(request->count))
        return -ROUTINE_FAULT_BAD_COLUMN_COUNT;
    claim_window(window, request);
    for (uint32_t first = 0; first + request->count <= TENSOR_COLUMNS; first += COLUMN_GRAIN) {
        if (!(SCRATCH(window, 0)->allocated & grains_of(first, request->count))) {
            SCRATCH(window, 0)->allocated |= grains_of(first, request->count);
            return (int32_t)first;
        }
    }
    return TENSOR_COLUMNS;
}

INLINED int32_t release_columns(SharedWindow window, const ColumnRequest *request)
{
    if (!is_column_count(request->count))
        return -ROUTINE_FAULT_BAD_COLUMN_COUNT;
    claim_window(window, request);
    if (request->first % COLUMN_GRAIN || request->first >> 16 ||
        !are_allocated(window, 0, request->first, request->count))
        return -ROUTINE_FAULT_NOT_ALLOCATED;
    SCRATCH(window, 0)->allocated &= ~grains_of(request->first, request->count);
    return ROUTINE_DONE;
}

/* ---- Matrices in shared memory ---- */

/* A matrix descriptor, taken apart. A matrix is made of lines, which are as long as the swizzle is wide, or else one
 * unit. The lines run along K, or in a transposed matrix along M or N. */
typedef struct LinedMatrix {
    int32_t block;
    uint32_t start, leading_bytes, stride_bytes, phase;
    uint32_t line_shift; /* the logarithm of the units in a line */
    bool has_wide_atoms; /* the swizzle moves pairs of units, and repeats after four lines */
    bool is_split;       /* what passes the end of a line goes on at the address in leading_bytes */
} LinedMatrix;

INLINED LinedMatrix lined_matrix(int32_t block, uint64_t descriptor)
{
    uint32_t swizzle = field_of(descriptor, 61, 3); /* 2, 4 and 6 have lines of 128, 64 and 32 bytes */
    LinedMatrix matrix;
    matrix.block = block;
    matrix.start = field_of(descriptor, 0, 14) << 4;
    matrix.leading_bytes = field_of(descriptor, 16, 14) << 4;
    matrix.stride_bytes = field_of(descriptor, 32, 14) << 4;
    matrix.phase = field_of(descriptor, 49, 3);
    matrix.has_wide_atoms = swizzle == 1;
    matrix.line_shift = matrix.has_wide_atoms ? 3 : -(swizzle >> 1) & 3;
    matrix.is_split = field_of(descriptor, 52, 1);
    return matrix;
}

INLINED uint32_t swizzled_in_matrix(const LinedMatrix *matrix, uint32_t address)
{
    uint32_t line = (address >> 7) - matrix->phase;
    uint32_t flips = matrix->has_wide_atoms ? (line & 3) << 5 : (line & ((1u << matrix->line_shift) - 1)) << 4;
    return (uint32_t)matrix->block + (address ^ flips);
}

/* The place of unit number `unit` of a row that runs along K. */
INLINED uint32_t unit_along_depth(const LinedMatrix *matrix, uint32_t row, uint32_t unit)
{
    uint32_t start = matrix->start + unit * (matrix->line_shift ? TENSOR_UNIT_BYTES : matrix->leading_bytes);
    if (matrix->is_split && (start ^ matrix->start) >> 7)
        start = matrix->leading_bytes + start % 128;
    return swizzled_in_matrix(matrix, start + (row % 8 * TENSOR_UNIT_BYTES << matrix->line_shift) +
                                          row / 8 * matrix->stride_bytes);
}

/* The place of unit number `unit` across the rows of a transposed matrix, at one depth. */
INLINED uint32_t unit_across_rows(const LinedMatrix *matrix, uint32_t depth, uint32_t unit)
{
    uint32_t shift = matrix->line_shift, line_bits = matrix->has_wide_atoms ? 2 : 3;
    uint32_t in_atom = (field_of(depth, 0, line_bits) << shift) + field_of(unit, 0, shift);
    uint32_t across = shift ? matrix->leading_bytes : matrix->stride_bytes;
    uint32_t down = shift ? matrix->stride_bytes : matrix->leading_bytes;
    return swizzled_in_matrix(matrix, matrix->start + in_atom * TENSOR_UNIT_BYTES + (unit >> shift) * across +
                                          (depth >> line_bits) * down);
}

/* ---- Copies ---- */

/* Gives each of 16 elements a byte, in which one of four bits lies in the middle. */
INLINED Unit spread_to_bytes(Unit unit, uint32_t bits)
{
    Unit bytes = {0, 0};
    for (uint32_t i = 0; i < TENSOR_UNIT_BYTES; i++)
        bytes = unit_with_field(bytes, 8 * i, unit_field(unit, bits * i, bits) << (bits == 4 ? 2 : 0));
    return bytes;
}

INLINED uint32_t row_for_lane(ColumnSpread spread, uint32_t lane)
{
    switch (spread) {
    case SPREAD_4: return lane / QUARTER_LANES;
    case SPREAD_64_IN_HALVES: return lane % 64;
    case SPREAD_64_IN_NEIGHBOURS: return lane / 64 * QUARTER_LANES + lane % QUARTER_LANES;
    case SPREAD_32_IN_ALL: return lane % QUARTER_LANES;
    default: return lane;
    }
}

INLINED int32_t copy_to_columns(SharedWindow window, const ColumnCopy *copy)
{
    if (!are_allocated(window, copy->window, copy->address, copy->row_bytes / 4))
        return -ROUTINE_FAULT_NOT_ALLOCATED;
    LinedMatrix matrix = lined_matrix(copy->window, copy->descriptor);
    for (uint32_t lane = 0; lane < TENSOR_LANES; lane += copy->spread == SPREAD_4 ? QUARTER_LANES : 1) {
        for (uint32_t index = 0; index < copy->row_bytes / TENSOR_UNIT_BYTES; index++) {
            Unit unit = load_shared_unit(window, unit_along_depth(&matrix, row_for_lane(copy->spread, lane), index));
            unit = copy->element_bits < 8 ? spread_to_bytes(unit, copy->element_bits) : unit;
            for (uint32_t word = 0; word < 4; word++)
                CELL(window, copy->window, copy->address, lane, 4 * index + word) =
                    (uint32_t)((word < 2 ? unit.low : unit.high) >> word % 2 * 32);
        }
    }
    return ROUTINE_DONE;
}

/* Each of a quarter's lanes but the last takes 32 bytes from the next. */
INLINED void shift_quarter(SharedWindow window, int32_t block, uint32_t address)
{
    for (uint32_t column = 0; column < SHIFTED_COLUMNS; column++) {
        for (uint32_t lane = 0; lane + 1 < QUARTER_LANES; lane++)
            CELL(window, block, address, lane, column) = CELL(window, block, address, lane + 1, column);
    }
}

INLINED int32_t shift_columns(SharedWindow window, const ColumnCopy *copy)
{
    if (!are_allocated(window, copy->window, copy->address, SHIFTED_COLUMNS))
        return -ROUTINE_FAULT_NOT_ALLOCATED;
    shift_quarter(window, copy->window, copy->address);
    return ROUTINE_DONE;
}

#endif
