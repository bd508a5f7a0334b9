/* tcgen05.mma, for the part of D that one block holds.
 *
 * A is first written out as floats, dense, with one row for each lane of D. Then each column of B is read in turn, and
 * its product is added to the lanes that hold that column of D, 16 or 32 at a time, which a compiler can vectorise.
 * Floats are summed onto D in order of depth. With scales, each span of the depth is summed apart and then scaled.
 * Bytes are summed as floats too, which is exact. */
#ifndef GPULINK_TARGET_ROUTINES_TENSOR_PRODUCT_H
#define GPULINK_TARGET_ROUTINES_TENSOR_PRODUCT_H

#include "target/routines/formats.h"
#include "target/routines/tensor_memory.h"

/* The first five have the numbers of the instruction descriptor. */
typedef enum FactorFormat {
    FACTOR_E4M3,
    FACTOR_E5M2,
    FACTOR_E2M3 = 3,
    FACTOR_E3M2,
    FACTOR_E2M1,
    FACTOR_F16,
    FACTOR_BF16,
    FACTOR_TF32,
    FACTOR_U8,
    FACTOR_S8,
    FACTOR_NONE
} FactorFormat;

typedef enum SumFormat { SUM_F16, SUM_F32, SUM_S32 } SumFormat;

typedef struct Factor {
    FactorFormat format;
    uint32_t bits, slot_bits; /* of an element, and with its share of the padding */
    bool is_transposed;
    uint32_t scale_byte; /* the first that it takes of a cell of scales */
} Factor;

/* An instruction descriptor, taken apart. */
typedef struct ProductShape {
    Factor a, b;
    SumFormat sum_format;
    uint32_t rows, columns, depth; /* the rows are this block's */
    uint32_t parts;                /* D's columns are cut into 1, 2 or 4 parts, which lie in lanes one after another */
    uint32_t lanes_in_use;         /* of each quarter */
    uint32_t span;                 /* of the depth, that is summed in one go */
    bool negates, saturates, has_e4m3_scales;
} ProductShape;

/* ---- Descriptors ---- */

INLINED FactorFormat factor_format(ProductKind kind, uint32_t number)
{
    switch (kind) {
    case KIND_F16: return number <= 1 ? FACTOR_F16 + number : FACTOR_NONE;
    case KIND_TF32: return number == 2 ? FACTOR_TF32 : FACTOR_NONE;
    case KIND_I8: return number <= 1 ? FACTOR_U8 + number : FACTOR_NONE;
    case KIND_MXF4: return number == 1 ? FACTOR_E2M1 : FACTOR_NONE;
    default: return number <= FACTOR_E2M1 && number != 2 ? number : FACTOR_NONE;
    }
}

INLINED Factor describe_factor(const ColumnProduct *product, bool is_b)
{
    ProductKind kind = product->kind;
    Factor factor;
    factor.format = factor_format(kind, field_of(product->descriptor, is_b ? 10 : 7, 3));
    factor.slot_bits = kind == KIND_TF32 ? 32 : kind == KIND_F16 ? 16 : kind == KIND_MXF4 ? 4 : 8;
    factor.bits = factor.format == FACTOR_E2M1                                   ? 4
                  : factor.format == FACTOR_E2M3 || factor.format == FACTOR_E3M2 ? 6
                                                                                 : factor.slot_bits;
    factor.is_transposed = field_of(product->descriptor, 15 + is_b, 1);
    factor.scale_byte = field_of(product->descriptor, is_b ? 4 : 29, 2);
    return factor;
}

/* False if it is not valid. */
INLINED bool describe_product(const ColumnProduct *product, ProductShape *shape)
{
    uint32_t descriptor = product->descriptor;
    bool in_pair = product->flags & PRODUCT_IN_PAIR, is_sparse = product->flags & PRODUCT_IS_SPARSE;
    bool keeps_weights = product->flags & PRODUCT_KEEPS_WEIGHTS, is_scaled = product->scale_span;
    bool is_deep = product->kind == KIND_MXF4 && descriptor >> 31;
    shape->a = describe_factor(product, false);
    shape->b = describe_factor(product, true);
    shape->sum_format = is_scaled ? SUM_F32 : field_of(descriptor, 4, 2);
    shape->rows = field_of(descriptor, 24, 5) * 16 >> in_pair;
    shape->columns = field_of(descriptor, 17, 6) * 8;
    shape->depth = (is_deep ? 384 : 256) / shape->a.slot_bits << is_sparse;
    shape->span = is_scaled ? product->scale_span << is_sparse : shape->depth;
    shape->negates = field_of(descriptor, 13, 1) != field_of(descriptor, 14, 1);
    shape->saturates = field_of(descriptor, 3, 1);
    shape->has_e4m3_scales = !field_of(descriptor, 23, 1);
    if (shape->rows != 128 && shape->rows != 64 && !(shape->rows == 32 && keeps_weights))
        return false;
    shape->parts = keeps_weights || (in_pair && !is_sparse) ? TENSOR_LANES / shape->rows : 1;
    shape->lanes_in_use = shape->rows * shape->parts / 4;
    return shape->a.format != FACTOR_NONE && shape->b.format != FACTOR_NONE && shape->sum_format <= SUM_S32 &&
           (shape->sum_format == SUM_S32) == (product->kind == KIND_I8) && shape->columns && shape->columns <= 256 &&
           shape->depth <= PRODUCT_MAX_DEPTH && !(is_scaled && shape->lanes_in_use < QUARTER_LANES);
}

/* ---- Factors ---- */

#define CONVERT_ALL(expression)                                                                                        \
    for (uint32_t i = 0; i < depth; i += 8) {                                                                          \
        for (uint32_t j = 0; j < 8; j++) {                                                                             \
            uint32_t bits = elements[i + j];                                                                           \
            reals[i + j] = (expression);                                                                               \
        }                                                                                                              \
    }                                                                                                                  \
    break

INLINED void convert_elements(FactorFormat format, const uint32_t *restrict elements, float *restrict reals,
                              uint32_t depth)
{
    switch (format) {
    case FACTOR_E4M3: CONVERT_ALL(float_from_e4m3(bits));
    case FACTOR_E5M2: CONVERT_ALL(float_from_half(bits << 8));
    case FACTOR_E2M3: CONVERT_ALL(finite_from(bits, 2, 3));
    case FACTOR_E3M2: CONVERT_ALL(finite_from(bits, 3, 2));
    case FACTOR_E2M1: CONVERT_ALL(finite_from(bits, 2, 1));
    case FACTOR_F16: CONVERT_ALL(float_from_half(bits));
    case FACTOR_BF16: CONVERT_ALL(float_from(bits << 16));
    case FACTOR_TF32: CONVERT_ALL(float_from(bits >> 13 << 13));
    case FACTOR_U8: CONVERT_ALL((float)(int32_t)bits);
    default: CONVERT_ALL((float)((int32_t)(bits ^ 0x80) - 0x80));
    }
}

#undef CONVERT_ALL

/* Reads only the bytes that hold the element, since the padding may never have been written. */
INLINED uint32_t load_element(SharedWindow window, uint32_t unit, uint32_t index, uint32_t bits)
{
    if (bits == 32)
        return SHARED(Word32, window, unit)[index];
    if (bits == 16)
        return SHARED(Word16, window, unit)[index];
    uint32_t position = index * bits, pair = SHARED(uint8_t, window, unit)[position / 8];
    if (position % 8 + bits > 8)
        pair |= (uint32_t)SHARED(uint8_t, window, unit)[position / 8 + 1] << 8;
    return field_of(pair, position % 8, bits);
}

/* A row of A, or a column of B. */
INLINED void load_from_shared(SharedWindow window, const Factor *factor, const LinedMatrix *matrix, uint32_t row,
                              uint32_t depth, uint32_t *elements)
{
    uint32_t per_unit = 8 * TENSOR_UNIT_BYTES / factor->slot_bits;
    if (factor->is_transposed) {
        uint32_t unit = row / per_unit, index = row % per_unit;
        for (uint32_t k = 0; k < depth; k++)
            elements[k] = load_element(window, unit_across_rows(matrix, k, unit), index, factor->bits);
        return;
    }
    for (uint32_t k = 0, number = 0; k < depth; number++) {
        uint32_t unit = unit_along_depth(matrix, row, number);
        for (uint32_t index = 0; index < per_unit; index++)
            elements[k++] = load_element(window, unit, index, factor->bits);
    }
}

/* Where an element of four bits has a byte to itself, it lies in the middle. */
INLINED void load_from_columns(SharedWindow window, const ColumnProduct *product, const Factor *factor, uint32_t lane,
                               uint32_t depth, uint32_t *elements)
{
    uint32_t margin = factor->slot_bits - factor->bits == 4 ? 2 : 0;
    for (uint32_t k = 0, position = 0; k < depth; k++, position += factor->slot_bits) {
        uint32_t cell = CELL(window, product->window, (uint32_t)product->a, lane, position / 32);
        elements[k] = factor->bits == 32 ? cell : field_of(cell, position % 32 + margin, factor->bits);
    }
}

/* Four bits for each group of a sparse row. Narrow elements have two cells of them in their own lane. For halves and
 * TF32 the selector picks one column, in which rows that are eight apart share two lanes, a half of the depth in each.
 */
INLINED uint32_t metadata_of(SharedWindow window, const ColumnProduct *product, uint32_t lane, uint32_t group)
{
    if (product->kind > KIND_TF32)
        return field_of(CELL(window, product->window, product->metadata, lane, group / 8), group % 8 * 4, 4);
    uint32_t cell = CELL(window, product->window, product->metadata, (lane & ~8u) + group / 4 * 8,
                         field_of(product->descriptor, 0, 2));
    return field_of(cell, (lane & 8) * 2 + group % 4 * 4, 4);
}

/* A group has four places, and its metadata names the two that are stored. A place is an element, two of four bits, or
 * half a TF32. */
INLINED uint32_t dense_position(SharedWindow window, const ColumnProduct *product, uint32_t lane, uint32_t k)
{
    if (product->kind == KIND_TF32)
        return 2 * k + (metadata_of(window, product, lane, k) >> 1 & 1);
    uint32_t shift = product->kind == KIND_MXF4, stored = k >> shift;
    uint32_t place = field_of(metadata_of(window, product, lane, stored / 2), stored % 2 * 2, 2);
    return ((stored / 2 * 4 + place) << shift) + (k & shift);
}

/* Scales come in a cell for each row, 32 rows to a column, and every quarter has them all. Those past a cell's end are
 * in the columns that follow those of all rows. */
INLINED float scale_of(SharedWindow window, const ColumnProduct *product, const ProductShape *shape, bool is_b,
                       uint32_t quarter, uint32_t row, uint32_t span)
{
    uint32_t byte = (is_b ? shape->b.scale_byte : shape->a.scale_byte) + span;
    uint32_t column = row / QUARTER_LANES + byte / 4 * (is_b && shape->columns > 128 ? 8 : 4);
    uint32_t cell = CELL(window, product->window, (is_b ? product->b_scales : product->a_scales) & 0xffff,
                         quarter * QUARTER_LANES + row % QUARTER_LANES, column);
    uint32_t bits = field_of(cell, byte % 4 * 8, 8);
    return shape->has_e4m3_scales ? float_from_e4m3(bits & 0x7f) : float_from_ue8m0(bits);
}

INLINED void stage_row(SharedWindow window, const ColumnProduct *product, const ProductShape *shape,
                       const LinedMatrix *matrix, uint32_t quarter, uint32_t index)
{
    uint32_t lane = quarter * QUARTER_LANES + index, row = (quarter * shape->lanes_in_use + index) & (shape->rows - 1);
    bool is_sparse = product->flags & PRODUCT_IS_SPARSE;
    uint32_t stored = shape->depth >> is_sparse, elements[PRODUCT_MAX_DEPTH];
    float reals[PRODUCT_MAX_DEPTH];
    if (product->flags & PRODUCT_A_IN_COLUMNS)
        load_from_columns(window, product, &shape->a, lane, stored, elements);
    else
        load_from_shared(window, &shape->a, matrix, row, stored, elements);
    convert_elements(shape->a.format, elements, reals, stored);
    for (uint32_t k = 0; k < shape->depth && is_sparse; k++)
        SCRATCH(window, 0)->a[k][lane] = 0;
    uint32_t sign = (uint32_t)shape->negates << 31;
    for (uint32_t k = 0; k < stored; k++)
        SCRATCH(window, 0)->a[is_sparse ? dense_position(window, product, lane, k) : k][lane] =
            float_from(bits_from(reals[k]) ^ sign);
    for (uint32_t span = 0; product->scale_span && span * shape->span < shape->depth; span++)
        SCRATCH(window, 0)->a_scales[span][lane] = scale_of(window, product, shape, false, quarter, row, span);
}

/* The mask of .ws repeats a run of zeroed columns and a run of used ones, from a start of its own in each part. */
INLINED bool is_zero_column(uint64_t mask, uint32_t part, uint32_t column)
{
    uint32_t zeroed = field_of(mask, 40, 8) + 1, used = field_of(mask, 48, 8) + 1;
    uint32_t position = column + field_of(mask, 8 * part, 8) + (field_of(mask, 32 + part, 1) ? 0 : zeroed);
    return field_of(mask, 39, 1) && position % (zeroed + used) < zeroed;
}

INLINED void load_column(SharedWindow window, const ColumnProduct *product, const ProductShape *shape, uint32_t number,
                         float *reals)
{
    uint32_t half = shape->columns / 2, elements[PRODUCT_MAX_DEPTH];
    bool is_upper = product->flags & PRODUCT_IN_PAIR && number >= half;
    LinedMatrix matrix = lined_matrix(product->b_windows[is_upper], product->b);
    number += field_of(product->zero_columns, 56, 6) - (is_upper ? half : 0);
    load_from_shared(window, &shape->b, &matrix, number, shape->depth, elements);
    convert_elements(shape->b.format, elements, reals, shape->depth);
}

/* ---- Sums ---- */

/* One column of D in one quarter. */
typedef struct Strip {
    uint32_t quarter, column;
    const float *b;
} Strip;

INLINED void add_products(SharedWindow window, const Strip *strip, uint32_t first, uint32_t end, uint32_t lanes,
                          float *restrict sums)
{
    for (uint32_t k = first; k < end; k++) {
#pragma GCC unroll 4
        for (uint32_t i = 0; i < lanes; i += 8) {
            for (uint32_t j = 0; j < 8; j++)
                sums[i + j] += (SCRATCH(window, 0)->a[k] + strip->quarter * QUARTER_LANES + i)[j] * strip->b[k];
        }
    }
}

INLINED uint32_t add_integer(uint32_t sum, float product, bool saturates)
{
    int64_t whole = (int64_t)(int32_t)sum + (int32_t)product;
    return (uint32_t)(!saturates ? whole : whole > INT32_MAX ? INT32_MAX : whole < INT32_MIN ? INT32_MIN : whole);
}

/* Each takes and leaves the bits of cells. */
INLINED void add_to_integers(SharedWindow window, const ProductShape *shape, const Strip *strip, uint32_t lanes,
                             uint32_t *cells)
{
    float sums[QUARTER_LANES];
    for (uint32_t i = 0; i < lanes; i++)
        sums[i] = 0;
    add_products(window, strip, 0, shape->depth, lanes, sums);
    for (uint32_t i = 0; i < lanes; i++)
        cells[i] = add_integer(cells[i], sums[i], shape->saturates);
}

INLINED void add_scaled(SharedWindow window, const ColumnProduct *product, const ProductShape *shape,
                        const Strip *strip, uint32_t *cells)
{
    for (uint32_t span = 0, k = 0; k < shape->depth; span++, k += shape->span) {
        float sums[QUARTER_LANES];
        for (uint32_t i = 0; i < QUARTER_LANES; i++)
            sums[i] = 0;
        add_products(window, strip, k, k + shape->span, QUARTER_LANES, sums);
        double b_scale = scale_of(window, product, shape, true, strip->quarter, strip->column, span);
        for (uint32_t i = 0; i < QUARTER_LANES; i++) {
            double scale = b_scale * (SCRATCH(window, 0)->a_scales[span] + strip->quarter * QUARTER_LANES)[i];
            cells[i] = bits_from((float)(float_from(cells[i]) + sums[i] * scale));
        }
    }
}

INLINED void add_to_floats(SharedWindow window, const ColumnProduct *product, const ProductShape *shape,
                           const Strip *strip, uint32_t lanes, uint32_t *cells)
{
    float sums[QUARTER_LANES], scale = float_from((127 - product->sum_shift) << 23);
    for (uint32_t i = 0; i < lanes && shape->sum_format == SUM_F16; i++)
        cells[i] = bits_from(float_from_half(cells[i] & 0xffff));
    for (uint32_t i = 0; i < lanes; i++)
        sums[i] = float_from(cells[i]) * scale;
    add_products(window, strip, 0, shape->depth, lanes, sums);
    for (uint32_t i = 0; i < lanes; i++)
        cells[i] = bits_from(sums[i]);
    for (uint32_t i = 0; i < lanes && shape->sum_format == SUM_F16; i++)
        cells[i] = half_from(float_from(cells[i]));
}

INLINED void add_strip(SharedWindow window, const ColumnProduct *product, const ProductShape *shape, const Strip *strip,
                       uint32_t lanes)
{
    uint32_t d = cell_offset(product->window, product->d, strip->quarter * QUARTER_LANES, strip->column);
    uint32_t idle = product->idle_lanes[strip->quarter] >> (product->d >> 16), cells[QUARTER_LANES];
    for (uint32_t i = 0; i < lanes; i++)
        cells[i] = 0;
    if (product->flags & PRODUCT_ACCUMULATES) {
        for (uint32_t i = 0; i < lanes; i++)
            cells[i] = SHARED(Word32, window, d)[i];
    }
    if (shape->sum_format == SUM_S32)
        add_to_integers(window, shape, strip, lanes, cells);
    else if (product->scale_span)
        add_scaled(window, product, shape, strip, cells);
    else
        add_to_floats(window, product, shape, strip, lanes, cells);
    if (!idle) {
        for (uint32_t i = 0; i < lanes; i++)
            SHARED(Word32, window, d)[i] = cells[i];
    }
    for (uint32_t i = 0; i < lanes && idle; i++) {
        if (!(idle >> i & 1))
            SHARED(Word32, window, d)[i] = cells[i];
    }
}

INLINED void add_column(SharedWindow window, const ColumnProduct *product, const ProductShape *shape, uint32_t part,
                        uint32_t column)
{
    float b[PRODUCT_MAX_DEPTH];
    load_column(window, product, shape, part * (shape->columns / shape->parts) + column, b);
    if (product->zero_columns && is_zero_column(product->zero_columns, part, column)) {
        for (uint32_t k = 0; k < shape->depth; k++)
            b[k] = 0;
    }
    for (uint32_t quarter = 4 * part / shape->parts; quarter < 4 * (part + 1) / shape->parts; quarter++) {
        Strip strip = {quarter, column, b};
        if (shape->lanes_in_use == QUARTER_LANES)
            add_strip(window, product, shape, &strip, QUARTER_LANES);
        else
            add_strip(window, product, shape, &strip, QUARTER_LANES / 2);
    }
}

INLINED int32_t multiply_in_columns(SharedWindow window, const ColumnProduct *product)
{
    ProductShape shape;
    if (!describe_product(product, &shape) || (product->d >> 16) + shape.lanes_in_use > QUARTER_LANES)
        return -ROUTINE_FAULT_BAD_DESCRIPTOR;
    if (!are_allocated(window, product->window, product->d, shape.columns / shape.parts))
        return -ROUTINE_FAULT_NOT_ALLOCATED;
    LinedMatrix a = lined_matrix(product->window, product->a);
    for (uint32_t quarter = 0; quarter < 4; quarter++) {
        for (uint32_t index = 0; index < shape.lanes_in_use; index++)
            stage_row(window, product, &shape, &a, quarter, index);
    }
    for (uint32_t part = 0; part < shape.parts; part++) {
        for (uint32_t column = 0; column < shape.columns / shape.parts; column++)
            add_column(window, product, &shape, part, column);
    }
    for (uint32_t quarter = 0; quarter < 4 && product->flags & PRODUCT_SHIFTS_A; quarter++)
        shift_quarter(window, product->window, (uint32_t)product->a + (quarter * QUARTER_LANES << 16));
    return ROUTINE_DONE;
}

#endif
