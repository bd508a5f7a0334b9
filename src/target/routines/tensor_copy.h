/* Copies between a tensor and shared memory. In every mode a copy is a list of rows of equal length, which follow one
 * another in shared memory; the modes differ only in how they walk from one row of the tensor to the next. A row moves
 * in units of 16 shared bytes, and the swizzle changes the address of each unit. */
#ifndef GPULINK_TARGET_ROUTINES_TENSOR_COPY_H
#define GPULINK_TARGET_ROUTINES_TENSOR_COPY_H

#include "target/routines/tensor_reduction.h"

enum { COPY_SHARED_ALIGNMENT = 128, COPY_MAX_BYTES = 256 << 10, WIDE_PIXELS = 128 };

/* ---- The walk ---- */

/* Coordinates count like an odometer: each starts again at `first` once it has reached `end`, and then the next one
 * moves. Interleaved rows are single pixels, so that dimension 0 counts like the others. */
typedef struct RowWalk {
    int64_t at[TENSOR_MAX_RANK], first[TENSOR_MAX_RANK], end[TENSOR_MAX_RANK];
    uint32_t steps[TENSOR_MAX_RANK]; /* 0 for a dimension that stays */
    uint32_t rows;
} RowWalk;

INLINED void walk_box(RowWalk *walk, const TensorMap *map, uint32_t rank)
{
    walk->rows = 1;
    for (uint32_t i = !map->interleave; i < rank; i++) {
        if (map->interleave && i == rank - 2)
            continue; /* a copy takes one slice of channels, whatever the box says */
        walk->first[i] = walk->at[i];
        walk->end[i] = walk->at[i] + map->box[i];
        walk->steps[i] = map->steps[i] ? map->steps[i] : 1;
        uint64_t rows = (uint64_t)walk->rows * ((map->box[i] + walk->steps[i] - 1) / walk->steps[i]);
        walk->rows = rows > COPY_MAX_BYTES ? COPY_MAX_BYTES : (uint32_t)rows;
    }
}

/* The filter's corner moves within the bounds that the map gives, and then on to the next image. */
INLINED void walk_pixels(RowWalk *walk, const TensorMap *map, const TensorCopy *copy)
{
    bool is_wide = copy->mode != COPY_IM2COL;
    uint32_t rank = copy->rank, spatial = is_wide ? 1 : rank - 2;
    for (uint32_t axis = 0; axis < spatial; axis++) {
        uint32_t i = axis + !map->interleave;
        int64_t offset = copy->offsets[is_wide ? 1 : axis];
        walk->at[i] += offset;
        walk->first[i] = offset + map->lower_corner[axis];
        walk->end[i] = offset + map->last_index[i] + 1 + map->upper_corner[axis];
        walk->steps[i] = map->steps[i];
    }
    walk->first[rank - 1] = 0;
    walk->end[rank - 1] = INT64_MAX;
    walk->steps[rank - 1] = map->steps[rank - 1];
    walk->rows = (copy->mode == COPY_IM2COL_WIDE_128 ? WIDE_PIXELS : map->box[1]) + (is_wide ? copy->offsets[0] : 0);
}

INLINED void start_walk(RowWalk *walk, const TensorMap *map, const TensorCopy *copy)
{
    for (uint32_t i = 0; i < TENSOR_MAX_RANK; i++) {
        walk->at[i] = copy->at[i];
        walk->steps[i] = 0;
    }
    if (copy->mode == COPY_TILE)
        walk_box(walk, map, copy->rank);
    else if (copy->mode == COPY_FOUR_ROWS)
        walk->rows = 4;
    else
        walk_pixels(walk, map, copy);
}

INLINED void walk_on(RowWalk *walk, uint32_t rank)
{
    for (uint32_t i = 0; i < rank; i++) {
        if (!walk->steps[i])
            continue;
        walk->at[i] += walk->steps[i];
        if (walk->at[i] < walk->end[i])
            return;
        walk->at[i] = walk->first[i];
    }
}

/* ---- Rows ---- */

typedef struct RowShape {
    TensorElement element;
    uint32_t index_bits;   /* of what dimension 0 counts */
    uint32_t units;        /* in a row of the copy */
    uint32_t unit_bytes;   /* in the tensor */
    uint32_t pitch;        /* in shared memory */
    uint32_t swizzle_mask; /* the bits of an address that are flipped by those of its line of 128 bytes */
    uint32_t swizzle_shift;
    bool flips_halves; /* of the units in every other line */
    bool rounds;       /* to TF32 */
    uint64_t fill;
} RowShape;

INLINED RowShape row_shape(const TensorMap *map)
{
    TensorElement element = map->element;
    uint32_t bits = tensor_element_bits(element), shared_bits = tensor_element_shared_bits(element);
    uint32_t span = tensor_swizzle_bytes(map->swizzle);
    TensorAtom atom = map->swizzle == SWIZZLE_128 ? map->atom : ATOM_16;
    uint32_t atom_shift = atom == ATOM_16 ? 0 : atom == ATOM_64 ? 2 : 1;
    RowShape shape;
    shape.element = element;
    shape.index_bits = map->interleave ? 8u * TENSOR_UNIT_BYTES * map->interleave : bits;
    shape.units = map->interleave ? map->interleave : map->box[0] * shared_bits / (8 * TENSOR_UNIT_BYTES);
    shape.unit_bytes = TENSOR_UNIT_BYTES * bits / shared_bits;
    shape.pitch = map->swizzle && !map->interleave ? span : shape.units * TENSOR_UNIT_BYTES;
    shape.swizzle_mask = (map->swizzle == SWIZZLE_96 ? 32 : span) - (TENSOR_UNIT_BYTES << atom_shift);
    shape.swizzle_shift = 3 - atom_shift;
    shape.flips_halves = atom == ATOM_32_FLIPPED;
    shape.rounds = element == ELEMENT_TF32 || element == ELEMENT_TF32_FTZ;
    shape.fill = map->fills_with_nan ? 0x7ff77ff77ff77ff7 : 0;
    return shape;
}

/* The bytes from 0 to `size` lie within the tensor. The copy's part begins at `start`. */
typedef struct TensorRow {
    uint64_t address;
    int64_t start, size;
} TensorRow;

INLINED TensorRow locate_row(const TensorMap *map, const RowShape *shape, const int64_t *at, uint32_t rank)
{
    TensorRow row = {map->address, at[0] * shape->index_bits / 8,
                     ((int64_t)map->last_index[0] + 1) * shape->index_bits / 8};
    for (uint32_t i = 1; i < rank; i++) {
        row.address += (uint64_t)at[i] * map->strides[i - 1];
        row.size = (uint64_t)at[i] > map->last_index[i] ? 0 : row.size;
    }
    return row;
}

INLINED uint32_t swizzled(const RowShape *shape, uint32_t shared)
{
    return shared ^ (shared >> shape->swizzle_shift & shape->swizzle_mask);
}

INLINED Unit flipped_if_due(const RowShape *shape, uint32_t shared, Unit unit)
{
    return shape->flips_halves && shared & 128 ? (Unit){unit.high, unit.low} : unit;
}

INLINED uint64_t round_to_tf32(uint64_t pair)
{
    uint64_t rounded = 0;
    for (uint32_t position = 0; position < 64; position += 32) {
        uint32_t bits = (uint32_t)(pair >> position);
        rounded |= (uint64_t)((is_nan_bits(bits) ? F32_NAN >> 13 : round_off(bits, 13)) << 13) << position;
    }
    return rounded;
}

/* What lies outside the tensor is not read. */
INLINED Unit load_unit(const RowShape *shape, TensorRow row, int64_t at)
{
    if (at < 0 || at >= row.size)
        return (Unit){shape->fill, shape->fill};
    uint64_t address = row.address + (uint64_t)at;
    uint32_t inside = row.size - at < shape->unit_bytes ? (uint32_t)(row.size - at) : shape->unit_bytes;
    Unit unit = {0, 0};
    if (inside == TENSOR_UNIT_BYTES)
        unit = load_global_unit(address);
    for (uint32_t i = 0; i < inside % TENSOR_UNIT_BYTES; i++)
        unit = unit_with_field(unit, 8 * i, GLOBAL(uint8_t, address)[i]);
    if (shape->rounds)
        unit = (Unit){round_to_tf32(unit.low), round_to_tf32(unit.high)};
    for (uint32_t i = inside; i < shape->unit_bytes && shape->fill; i += 2)
        unit = unit_with_field(unit, 8 * i, (uint16_t)shape->fill);
    return unit;
}

/* Elements of six bits come from a byte each. */
INLINED void store_unit(const RowShape *shape, uint64_t address, Unit unit)
{
    if (shape->unit_bytes == TENSOR_UNIT_BYTES) {
        store_global_unit(address, unit);
        return;
    }
    Unit packed = {0, 0};
    for (uint32_t i = 0; i < TENSOR_UNIT_BYTES; i++)
        packed = unit_with_field(packed, 6 * i, unit_field(unit, 8 * i, 6));
    for (uint32_t i = 0; i < shape->unit_bytes / 2; i++)
        GLOBAL(Word16, address)[i] = (uint16_t)unit_field(packed, 16 * i, 16);
}

/* A store is clipped in whole units, as on the hardware, so it may write past the end of a row. */
INLINED void move_row(SharedWindow window, Routine routine, CopyReduction reduction, const RowShape *shape,
                      TensorRow row, uint32_t shared)
{
    int64_t at = row.start;
    for (uint32_t i = 0; i < shape->units; i++, at += shape->unit_bytes, shared += TENSOR_UNIT_BYTES) {
        uint32_t place = swizzled(shape, shared);
        if (routine == ROUTINE_TENSOR_LOAD) {
            store_shared_unit(window, place, flipped_if_due(shape, shared, load_unit(shape, row, at)));
        } else if (at >= 0 && at < row.size) {
            Unit unit = flipped_if_due(shape, shared, load_shared_unit(window, place));
            if (routine == ROUTINE_TENSOR_STORE)
                store_unit(shape, row.address + (uint64_t)at, unit);
            else
                reduce_unit(shape->element, reduction, row.address + (uint64_t)at, unit);
        }
    }
}

/* ---- The usual case: rows that lie wholly inside the tensor, and move as they are ---- */

/* How many there are from this one on, before the walk leaves dimension 1. */
INLINED uint32_t count_plain_rows(const TensorMap *map, const RowShape *shape, const RowWalk *walk, TensorRow row)
{
    if (map->kind != MAP_TILED || map->interleave || walk->steps[1] != 1 || shape->unit_bytes != TENSOR_UNIT_BYTES ||
        shape->rounds || shape->flips_halves || row.start < 0 ||
        row.start + (int64_t)shape->units * TENSOR_UNIT_BYTES > row.size)
        return 0;
    int64_t size = (int64_t)map->last_index[1] + 1;
    return (uint32_t)((walk->end[1] < size ? walk->end[1] : size) - walk->at[1]);
}

INLINED void move_plain_rows(SharedWindow window, bool loads, RowShape shape, uint64_t address, uint64_t stride,
                             uint32_t shared, uint32_t rows)
{
    enum { ROWS_AHEAD = 8 };
    for (; rows > 0; rows--, address += stride, shared += shape.pitch) {
        for (uint32_t at = 0; at < shape.units * TENSOR_UNIT_BYTES && rows > ROWS_AHEAD; at += 64)
            PREFETCH(address + ROWS_AHEAD * stride + at);
        for (uint32_t at = 0; at < shape.units * TENSOR_UNIT_BYTES; at += TENSOR_UNIT_BYTES) {
            uint32_t place = swizzled(&shape, shared + at);
            if (loads)
                store_shared_unit(window, place, load_global_unit(address + at));
            else
                store_global_unit(address + at, load_shared_unit(window, place));
        }
    }
}

/* ---- Copies ---- */

INLINED RoutineFault check_copy(const TensorMap *map, const TensorCopy *copy, Routine routine)
{
    TensorMapKind kind = copy->mode <= COPY_FOUR_ROWS ? MAP_TILED
                         : copy->mode == COPY_IM2COL  ? MAP_IM2COL
                                                      : MAP_IM2COL_WIDE;
    if (map->kind != kind || map->last_dimension + 1u != copy->rank || map->element >= ELEMENT_COUNT ||
        map->swizzle > SWIZZLE_96 || map->interleave > 2 || (map->interleave && copy->rank < 3) ||
        (map->element == ELEMENT_B4_PADDED && routine != ROUTINE_TENSOR_LOAD))
        return ROUTINE_FAULT_BAD_MAP;
    if (copy->shared % COPY_SHARED_ALIGNMENT)
        return ROUTINE_FAULT_SHARED_MISALIGNED;
    if (!map->interleave && (uint32_t)copy->at[0] * tensor_element_shared_bits(map->element) % (8 * TENSOR_UNIT_BYTES))
        return ROUTINE_FAULT_BOX_MISALIGNED;
    for (uint32_t i = 0; i < copy->rank && routine != ROUTINE_TENSOR_LOAD; i++) {
        if (copy->at[i] < 0 || (i < TENSOR_MAX_SPATIAL && map->lower_corner[i] < 0))
            return ROUTINE_FAULT_BOX_NEGATIVE;
    }
    for (uint32_t axis = 0; kind == MAP_IM2COL && axis + 2 < copy->rank; axis++) {
        uint32_t i = axis + !map->interleave;
        if (copy->at[i] < map->lower_corner[axis] ||
            copy->at[i] > (int64_t)map->last_index[i] + map->upper_corner[axis])
            return ROUTINE_FAULT_OUTSIDE_CORNERS;
    }
    if (routine == ROUTINE_TENSOR_REDUCE && !has_reduction(map->element, copy->reduction))
        return ROUTINE_FAULT_BAD_REDUCTION;
    return copy->mode == COPY_IM2COL_WIDE_128 && copy->offsets[0] ? ROUTINE_FAULT_UNKNOWN_HALO : ROUTINE_DONE;
}

INLINED int32_t copy_tensor(SharedWindow window, const TensorCopy *copy, Routine routine)
{
    const TensorMap *map = (const TensorMap *)(uintptr_t)copy->map;
    RoutineFault fault = check_copy(map, copy, routine);
    if (fault)
        return -(int32_t)fault;
    RowShape shape = row_shape(map);
    RowWalk walk;
    start_walk(&walk, map, copy);
    if (!shape.units || shape.units * TENSOR_UNIT_BYTES > shape.pitch ||
        (uint64_t)walk.rows * shape.pitch > COPY_MAX_BYTES)
        return -ROUTINE_FAULT_BAD_MAP;
    for (uint32_t number = 0; number < walk.rows; number++) {
        if (copy->mode == COPY_FOUR_ROWS)
            walk.at[1] = copy->at[1 + number];
        TensorRow row = locate_row(map, &shape, walk.at, copy->rank);
        uint32_t shared = (uint32_t)copy->shared + number * shape.pitch;
        uint32_t plain = routine == ROUTINE_TENSOR_REDUCE ? 0 : count_plain_rows(map, &shape, &walk, row);
        if (plain) {
            move_plain_rows(window, routine == ROUTINE_TENSOR_LOAD, shape, row.address + (uint64_t)row.start,
                            map->strides[0], shared, plain);
            number += plain - 1;
            walk.at[1] += plain - 1;
        } else {
            move_row(window, routine, copy->reduction, &shape, row, shared);
        }
        walk_on(&walk, copy->rank);
    }
    return (int32_t)(walk.rows * shape.units * shape.unit_bytes);
}

INLINED int32_t tensor_load(SharedWindow window, const TensorCopy *copy)
{
    return copy_tensor(window, copy, ROUTINE_TENSOR_LOAD);
}

INLINED int32_t tensor_store(SharedWindow window, const TensorCopy *copy)
{
    return copy_tensor(window, copy, ROUTINE_TENSOR_STORE);
}

INLINED int32_t tensor_reduce(SharedWindow window, const TensorCopy *copy)
{
    return copy_tensor(window, copy, ROUTINE_TENSOR_REDUCE);
}

#endif
