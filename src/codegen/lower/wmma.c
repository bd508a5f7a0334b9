/* wmma. PTX leaves the layout of its fragments open, yet programs rely on that of sm_80 and later, which is used here:
 * a fragment is a row of tiles as mma has them. Like the hardware, .m8n32 computes the transposed product as .m32n8. */
#include "codegen/lower/bits.h"
#include "codegen/lower/matrix.h"

enum { MAX_TILES = 2, MAX_FRAGMENT_REGISTERS = 8 };

typedef struct Tiling {
    bool is_transposed;
    unsigned tile_rows;
    unsigned row_tiles, column_tiles; /* one of them is 1 */
} Tiling;

/* A matrix in memory. Its lines are rows or columns, `stride` elements apart. */
typedef struct Lines {
    Value base, stride;
    Type type;
} Lines;

static Tiling tiling_of(Lowering *lowering, MatrixShape shape)
{
    unsigned rows = MAX(shape.m, shape.n), columns = MIN(shape.m, shape.n), tile_rows = MIN(rows, 16);
    Tiling tiling = {shape.n > shape.m, tile_rows, rows / tile_rows, columns / TILE_ROWS};
    if (!tiling.column_tiles || tiling.row_tiles * tiling.column_tiles > MAX_TILES)
        refuse(lowering, "its shape is not one of wmma's");
    return tiling;
}

/* ---- Loads and stores ---- */

static Lines take_lines(Lowering *lowering, unsigned address_index, unsigned line_length)
{
    Lines lines = {.type = take_type(lowering)};
    lines.base = address_pointer(lowering, operand_at(lowering, address_index), take_window(lowering));
    lines.stride = operand_count(lowering) > 2 ? read_source(lowering, 2, TYPE_U32) : ir_i32(lowering->ir, line_length);
    return lines;
}

static Value element_pointer(const Ir *ir, const Lines *lines, Value line, Value along)
{
    LLVMTypeRef index = LLVMGetPointerAddressSpace(LLVMTypeOf(lines->base)) == ADDRESS_SHARED ? ir->i32 : ir->i64;
    unsigned width = type_bits(lines->type);
    Value start = ir_mul(ir, ir_resize(ir, line, index, false), ir_resize(ir, lines->stride, index, false));
    Value element = ir_add(ir, start, ir_resize(ir, along, index, false));
    return ir_offset(ir, lines->base,
                     width < 8 ? ir_udiv_by(ir, element, 8 / width) : ir_mul_by(ir, element, width / 8));
}

/* The word of a factor that starts at this depth in its row of A, or column of B. */
static Value load_word(const Ir *ir, const Lines *lines, bool runs_along_depth, Value outer, Value depth)
{
    unsigned width = type_bits(lines->type), word_bits = MAX(width, 32);
    if (runs_along_depth)
        return ir_load(ir, ir_integer_type(ir, word_bits), element_pointer(ir, lines, outer, depth), word_bits / 8);
    Value elements[4];
    for (unsigned i = 0; i < word_bits / width; i++)
        elements[i] = ir_load(ir, ir_integer_type(ir, width),
                              element_pointer(ir, lines, ir_add_by(ir, depth, i), outer), width / 8);
    return bits_join(ir, elements, word_bits / width);
}

/* Registers go by tile, then step, then half. A fragment of .f16 always has eight, and repeats itself to fill them. */
static void load_factor(Lowering *lowering, MatrixShape shape, bool is_a)
{
    const Ir *ir = lowering->ir;
    Tiling tiling = tiling_of(lowering, shape);
    bool runs_along_depth = take_column_major(lowering) != is_a, gives_rows = is_a != tiling.is_transposed;
    unsigned extent = is_a ? shape.m : shape.n, halves = gives_rows ? tiling.tile_rows / TILE_ROWS : 1;
    Lines lines = take_lines(lowering, 1, runs_along_depth ? shape.k : extent);
    if (!runs_along_depth && type_bits(lines.type) < 8)
        refuse(lowering, "elements of less than a byte need A in rows and B in columns");
    Tile tile = take_tile(lowering, lines.type, lines.type, tiling.tile_rows, shape.k);
    unsigned per_word = shape.k / tile.steps / TILE_WORDS,
             count = MIN(extent / TILE_ROWS * tile.steps, MAX_FRAGMENT_REGISTERS);
    LanePlace place = tile_lane_place(ir);
    Value words[MAX_FRAGMENT_REGISTERS] = {0};
    for (unsigned i = 0; i < count; i++) {
        unsigned block = i / (halves * tile.steps) * halves + i % halves, step = i / halves % tile.steps;
        Value depth = ir_mul_by(ir, ir_add_by(ir, place.word, (int64_t)step * TILE_WORDS), per_word);
        words[i] = load_word(ir, &lines, runs_along_depth, ir_add_by(ir, place.row, (int64_t)block * TILE_ROWS), depth);
    }
    for (unsigned i = 0; i < operand_part_count(operand_at(lowering, 0)); i++)
        write_part(lowering, 0, i, words[i % count], tile_word_type(&tile));
}

/* Where each of a lane's sums lies. Returns how many there are. */
static unsigned locate_sums(Lowering *lowering, MatrixShape shape, unsigned address_index, Value *pointers, Type *type)
{
    const Ir *ir = lowering->ir;
    Tiling tiling = tiling_of(lowering, shape);
    bool is_column_major = take_column_major(lowering), lines_are_rows = is_column_major == tiling.is_transposed;
    Lines lines = take_lines(lowering, address_index, is_column_major ? shape.m : shape.n);
    LanePlace place = tile_lane_place(ir);
    unsigned count = shape.m * shape.n / WARP_SIZE;
    for (unsigned i = 0; i < count; i++) {
        unsigned tile = i / TILE_MAX_SUMS, half = i / 2 % 2;
        Value row = ir_add_by(ir, place.row, tile % tiling.row_tiles * tiling.tile_rows + half * TILE_ROWS);
        Value column = ir_add_by(ir, ir_shl_by(ir, place.word, 1), tile % tiling.column_tiles * TILE_ROWS + i % 2);
        pointers[i] = element_pointer(ir, &lines, lines_are_rows ? row : column, lines_are_rows ? column : row);
    }
    *type = lines.type;
    return count;
}

static void load_sums(Lowering *lowering, MatrixShape shape)
{
    const Ir *ir = lowering->ir;
    Value pointers[MAX_FRAGMENT_REGISTERS], sums[MAX_FRAGMENT_REGISTERS];
    Type type;
    unsigned count = locate_sums(lowering, shape, 1, pointers, &type), per_register = type == TYPE_F16 ? 2 : 1;
    for (unsigned i = 0; i < count; i++)
        sums[i] = ir_load(ir, ir_integer_type(ir, type_bits(type)), pointers[i], type_bits(type) / 8);
    for (unsigned i = 0; i < count; i += per_register)
        write_part(lowering, 0, i / per_register, bits_join(ir, sums + i, per_register),
                   type == TYPE_F16 ? TYPE_F16X2 : type);
}

static void store_sums(Lowering *lowering, MatrixShape shape)
{
    const Ir *ir = lowering->ir;
    Value pointers[MAX_FRAGMENT_REGISTERS];
    Type type;
    unsigned count = locate_sums(lowering, shape, 0, pointers, &type);
    for (unsigned i = 0; i < count; i++) {
        Value sum = type == TYPE_F16 ? bits_lane(ir, read_part(lowering, 1, i / 2, TYPE_F16X2), TYPE_F16X2, i % 2)
                                     : read_part(lowering, 1, i, type);
        ir_store(ir, sum, pointers[i], type_bits(type) / 8);
    }
}

/* ---- Products ---- */

static void multiply(Lowering *lowering, MatrixShape shape)
{
    Tiling tiling = tiling_of(lowering, shape);
    take_column_major(lowering); /* the loads have dealt with both layouts */
    take_column_major(lowering);
    Type d_type = take_type(lowering), a_type = take_type(lowering), b_type = take_type(lowering),
         c_type = take_type(lowering);
    if (c_type == TYPE_NONE) { /* factors of .f16 go unnamed */
        c_type = a_type;
        a_type = b_type = TYPE_F16;
    }
    Tile tile = take_tile(lowering, tiling.is_transposed ? b_type : a_type, tiling.is_transposed ? a_type : b_type,
                          tiling.tile_rows, shape.k);
    unsigned rows_index = tiling.is_transposed ? 2 : 1, columns_index = tiling.is_transposed ? 1 : 2;
    unsigned tiles = tiling.row_tiles * tiling.column_tiles, count = 2 * tile.halves;
    TileOperands operands[MAX_TILES] = {0};
    for (unsigned i = 0; i < tiles; i++) {
        for (unsigned step = 0; step < tile.steps; step++) {
            unsigned first = (i % tiling.row_tiles * tile.steps + step) * tile.halves;
            for (unsigned half = 0; half < tile.halves; half++)
                operands[i].a[step][half] = read_part(lowering, rows_index, first + half, tile_word_type(&tile));
            operands[i].b[step] =
                read_part(lowering, columns_index, i % tiling.column_tiles * tile.steps + step, tile_word_type(&tile));
        }
        read_sums(lowering, 3, c_type, i * count, count, operands[i].sums);
        tile_multiply(lowering, &tile, &operands[i]);
    }
    for (unsigned i = 0; i < tiles; i++)
        write_sums(lowering, d_type, i * count, count, operands[i].sums);
}

void lower_wmma(Lowering *lowering)
{
    enum { MATRIX_A, MATRIX_B, MATRIX_C, MATRIX_D };
    MatrixShape shape = take_shape(lowering);
    if (take(lowering, "mma")) {
        multiply(lowering, shape);
        return;
    }
    TAKE_ONE_OF(lowering, "load", "store");
    int matrix = TAKE_ONE_OF(lowering, "a", "b", "c", "d");
    tile_sync(lowering->ir); /* lanes touch each other's elements */
    if (matrix == MATRIX_D)
        store_sums(lowering, shape);
    else if (matrix == MATRIX_C)
        load_sums(lowering, shape);
    else
        load_factor(lowering, shape, matrix == MATRIX_A);
    tile_sync(lowering->ir);
}
