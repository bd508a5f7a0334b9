/* mma.sync, dense and sparse. Each is one tile, but for Volta's .m8n8k4 of halves. */
#include "codegen/lower/bits.h"
#include "codegen/lower/matrix.h"
#include "codegen/lower/narrow.h"

/* ---- Volta's shape: four products of 8 by 8 by 4, each in a quad of the lower 16 lanes and one of the upper ---- */

enum { QUAD_SUMS = 8, QUAD_DEPTH = 4 };

typedef struct QuadForm {
    bool a_is_column_major, b_is_column_major, c_is_half, d_is_half;
} QuadForm;

static Value quad_lane(const Ir *ir, Value lane, Value upper_from, Value within)
{
    Value upper = ir_shl_by(ir, ir_and_by(ir, upper_from, 4), 2);
    return ir_or(ir, ir_or(ir, ir_and_by(ir, lane, 12), upper), ir_and_by(ir, within, 3));
}

/* The element of A in row `outer`, or of B in that column. A lane holds four in a row along one index, and the other
 * index picks the lane. */
static Value quad_element(const Ir *ir, const Value registers[2], bool runs_along_depth, Value outer, Value depth)
{
    Value lane = quad_lane(ir, placeholder_special(ir, SPECIAL_LANE), outer, runs_along_depth ? outer : depth);
    Value elements = tile_shuffle(ir, bits_join(ir, registers, 2), lane);
    Value position = ir_shl_by(ir, ir_and_by(ir, runs_along_depth ? depth : outer, 3), 4);
    Value element = ir_lshr(ir, elements, ir_resize(ir, position, ir->i64, false));
    return real_widen(ir, ir_resize(ir, element, ir->i16, false), TYPE_F16);
}

/* With halves a lane has one row of sums. With floats, bit 1 of its number and of a sum's index change places. */
static void exchange_sum_layouts(const Ir *ir, Value *sums)
{
    Value lane = placeholder_special(ir, SPECIAL_LANE),
          is_upper = ir_compare_with(ir, LLVMIntNE, ir_and_by(ir, lane, 2), 0);
    for (unsigned i = 0; i < QUAD_SUMS; i++) {
        if (i & 2)
            continue;
        Value received = tile_shuffle(ir, ir_select(ir, is_upper, sums[i], sums[i + 2]), ir_xor_by(ir, lane, 2));
        sums[i] = ir_select(ir, is_upper, received, sums[i]);
        sums[i + 2] = ir_select(ir, is_upper, sums[i + 2], received);
    }
}

/* The arguments are two registers of A, two of B, and the sums. */
static void build_quad_product(Lowering *lowering, const void *context, const Value *arguments, Value *sums)
{
    const Ir *ir = lowering->ir;
    const QuadForm *form = context;
    Value lane = placeholder_special(ir, SPECIAL_LANE);
    Value row = ir_or(ir, ir_and_by(ir, lane, 3), ir_and_by(ir, ir_lshr_by(ir, lane, 2), 4));
    memcpy(sums, arguments + 4, QUAD_SUMS * sizeof(Value));
    if (!form->c_is_half)
        exchange_sum_layouts(ir, sums);
    CountedLoop loop = counted_loop_begin(ir, sums, QUAD_SUMS);
    Value a = quad_element(ir, arguments, !form->a_is_column_major, row, loop.count);
    for (unsigned column = 0; column < QUAD_SUMS; column++) {
        Value b = quad_element(ir, arguments + 2, form->b_is_column_major, ir_i32(ir, column), loop.count);
        sums[column] = ir_bits(ir, real_fma(ir, a, b, ir_bitcast(ir, sums[column], ir->f32)));
    }
    counted_loop_end(ir, &loop, sums, QUAD_DEPTH);
    if (!form->d_is_half)
        exchange_sum_layouts(ir, sums);
}

static void multiply_in_quads(Lowering *lowering, QuadForm form)
{
    Value arguments[4 + QUAD_SUMS], sums[QUAD_SUMS];
    for (unsigned i = 0; i < 4; i++)
        arguments[i] = read_part(lowering, 1 + i / 2, i % 2, TYPE_B32);
    read_sums(lowering, 3, form.c_is_half ? TYPE_F16 : TYPE_F32, 0, QUAD_SUMS, arguments + 4);
    const char *name = arena_printf(lowering->arena, "gpulink.mma.quads.%d%d%d%d", form.a_is_column_major,
                                    form.b_is_column_major, form.c_is_half, form.d_is_half);
    WarpFunction function = {name, WARP_ROUTINE_COUNT, build_quad_product, &form, lowering->ir->i32, QUAD_SUMS};
    call_warp_function(lowering, &function, arguments, COUNT_OF(arguments), sums);
    write_sums(lowering, form.d_is_half ? TYPE_F16 : TYPE_F32, 0, QUAD_SUMS, sums);
}

/* ---- Operands ---- */

static TileOperands read_factors(Lowering *lowering, const Tile *tile, bool is_sparse)
{
    TileOperands operands = {0};
    for (unsigned i = 0; i < (tile->steps >> is_sparse) * tile->halves; i++)
        operands.a[i / tile->halves][i % tile->halves] = read_part(lowering, 1, i, tile_word_type(tile));
    for (unsigned step = 0; step < tile->steps; step++)
        operands.b[step] = read_part(lowering, 2, step, tile_word_type(tile));
    if (is_sparse) {
        Value metadata = read_source(lowering, 4, TYPE_B32);
        tile_expand_sparse(lowering->ir, tile, &operands, metadata, read_source(lowering, 5, TYPE_U32));
    }
    return operands;
}

/* ---- The kinds of sm_120. Every value of 4 or 6 bits is one of .e4m3 too, so these are tiles of bytes. ---- */

/* Four elements, which start at bit `first` and lie `pitch` bits apart. */
static Value as_bytes(const Ir *ir, NarrowFormat format, Value word, unsigned first, unsigned pitch)
{
    if (format <= NARROW_E5M2)
        return word;
    Value bytes[4];
    for (unsigned i = 0; i < COUNT_OF(bytes); i++)
        bytes[i] = narrow_to_e4m3(ir, format, ir_lshr_by(ir, word, first + i * pitch));
    return bits_join(ir, bytes, COUNT_OF(bytes));
}

/* Where an element of four bits has a byte to itself, it lies in the middle. */
static void unpad_factors(const Ir *ir, const Tile *tile, NarrowFormat a, NarrowFormat b, TileOperands *operands)
{
    for (unsigned step = 0; step < tile->steps; step++) {
        for (unsigned half = 0; half < 2; half++)
            operands->a[step][half] = as_bytes(ir, a, operands->a[step][half], a == NARROW_E2M1 ? 2 : 0, 8);
        operands->b[step] = as_bytes(ir, b, operands->b[step], b == NARROW_E2M1 ? 2 : 0, 8);
    }
}

/* Makes two steps of bytes from each step of packed elements. A lane keeps its own elements. */
static TileOperands unpack_steps(const Ir *ir, const TileOperands *packed, unsigned first, unsigned count)
{
    TileOperands bytes = {0};
    for (unsigned step = 0; step < 2 * count; step++) {
        for (unsigned half = 0; half < 2; half++)
            bytes.a[step][half] = as_bytes(ir, NARROW_E2M1, packed->a[first + step / 2][half], step % 2 * 16, 4);
        bytes.b[step] = as_bytes(ir, NARROW_E2M1, packed->b[first + step / 2], step % 2 * 16, 4);
    }
    return bytes;
}

/* For each of a lane's sums, the bytes of the scales of its row and of its column. */
typedef struct BlockScales {
    Value rows[2], columns[2];
    bool are_e4m3;
} BlockScales;

/* A row's scales are in one of the lanes that hold that row, and a column's likewise. */
static BlockScales read_scales(Lowering *lowering, unsigned index)
{
    const Ir *ir = lowering->ir;
    LanePlace place = tile_lane_place(ir);
    BlockScales scales = {.are_e4m3 = TAKE_ONE_OF(lowering, "ue8m0", "ue4m3") == 1};
    Value words[2], holders[2];
    for (unsigned i = 0; i < 2; i++, index += 2) {
        Value byte = ir_and_by(ir, ir_resize(ir, read_part(lowering, index + 1, 0, TYPE_U16), ir->i32, false), 3);
        words[i] = ir_lshr(ir, read_source(lowering, index, TYPE_B32), ir_mul_by(ir, byte, 8));
        holders[i] =
            ir_and_by(ir, ir_resize(ir, read_part(lowering, index + 1, 1, TYPE_U16), ir->i32, false), i ? 3 : 1);
    }
    for (unsigned i = 0; i < 2; i++) {
        scales.rows[i] = tile_word(ir, words[0], place.row, ir_add_by(ir, ir_shl_by(ir, holders[0], 1), i));
        scales.columns[i] = tile_word(ir, words[1], ir_add_by(ir, ir_shl_by(ir, place.word, 1), i), holders[1]);
    }
    return scales;
}

static Value scale_in_word(const Ir *ir, const BlockScales *scales, Value word, unsigned span)
{
    Value byte = bits_part(ir, word, span, 8);
    Value scale =
        scales->are_e4m3 ? real_widen(ir, ir_and_by(ir, byte, 0x7f), TYPE_E4M3) : narrow_widen_ue8m0(ir, byte);
    return ir_fpcast(ir, scale, ir->f64);
}

/* Sums one span of the depth apart, and adds it with its scales. Their product may be past the range of a float. */
static void add_span(Lowering *lowering, const Tile *tile, TileOperands factors, const BlockScales *scales,
                     unsigned span, Value *sums)
{
    const Ir *ir = lowering->ir;
    for (unsigned i = 0; i < TILE_MAX_SUMS; i++)
        factors.sums[i] = ir_i32(ir, 0);
    tile_multiply(lowering, tile, &factors);
    for (unsigned i = 0; i < TILE_MAX_SUMS; i++) {
        Value scale = ir_fmul(ir, scale_in_word(ir, scales, scales->rows[i / 2], span),
                              scale_in_word(ir, scales, scales->columns[i % 2], span));
        Value product = ir_fmul(ir, ir_fpcast(ir, ir_bitcast(ir, factors.sums[i], ir->f32), ir->f64), scale);
        Value sum = ir_fadd(ir, ir_fpcast(ir, ir_bitcast(ir, sums[i], ir->f32), ir->f64), product);
        sums[i] = ir_bits(ir, ir_fpcast(ir, sum, ir->f32));
    }
}

/* A span is two steps, one, or the half of one that two lanes of each row hold. */
static void add_packed_spans(Lowering *lowering, const Tile *packed, TileOperands *operands, const BlockScales *scales,
                             unsigned spans)
{
    const Ir *ir = lowering->ir;
    unsigned steps = MAX(packed->steps / spans, 1);
    Tile tile = {TYPE_E4M3, TYPE_E4M3, 2, 2 * steps};
    for (unsigned span = 0; span < spans; span++) {
        TileOperands factors = unpack_steps(ir, operands, span * packed->steps / spans, steps);
        Value holds_span = ir_compare_with(ir, LLVMIntEQ, ir_lshr_by(ir, tile_lane_place(ir).word, 1), span % 2);
        for (unsigned step = 0; step < tile.steps && spans > packed->steps; step++)
            factors.b[step] = ir_select(ir, holds_span, factors.b[step], ir_i32(ir, 0));
        add_span(lowering, &tile, factors, scales, span, operands->sums);
    }
}

static void multiply_narrow(Lowering *lowering, bool is_packed, bool is_sparse)
{
    NarrowFormat formats[2];
    for (unsigned i = 0; i < 2; i++)
        formats[i] = TAKE_ONE_OF(lowering, "e4m3", "e5m2", "e3m2", "e2m3", "e2m1");
    Type d_type = take_type(lowering), c_type = take_type(lowering);
    Tile tile = {formats[0] == NARROW_E5M2 ? TYPE_E5M2 : TYPE_E4M3, formats[1] == NARROW_E5M2 ? TYPE_E5M2 : TYPE_E4M3,
                 2, 2u << is_sparse};
    TileOperands operands = read_factors(lowering, &tile, is_sparse);
    read_sums(lowering, 3, c_type, 0, TILE_MAX_SUMS, operands.sums);
    if (!is_packed)
        unpad_factors(lowering->ir, &tile, formats[0], formats[1], &operands);
    if (take(lowering, "block_scale")) {
        bool has_four = TAKE_ONE_OF(lowering, "scale_vec::4X", "scale_vec::2X", "scale_vec::1X") == 0;
        BlockScales scales = read_scales(lowering, is_sparse ? 6 : 4);
        if (is_packed)
            add_packed_spans(lowering, &tile, &operands, &scales, has_four ? 4 : 2);
        else
            add_span(lowering, &tile, operands, &scales, 0, operands.sums);
    } else {
        tile_multiply(lowering, &tile, &operands);
    }
    write_sums(lowering, d_type, 0, TILE_MAX_SUMS, operands.sums);
}

/* ---- All other shapes ---- */

void lower_mma(Lowering *lowering)
{
    bool is_sparse = take_sparse(lowering);
    MatrixShape shape = take_shape(lowering);
    bool a_is_column_major = take_column_major(lowering), b_is_column_major = take_column_major(lowering);
    int kind = TAKE_ONE_OF(lowering, "kind::f8f6f4", "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4");
    if (kind >= 0) {
        multiply_narrow(lowering, kind >= 2, is_sparse);
        return;
    }
    Type d_type = take_type(lowering), a_type = take_type(lowering), b_type = take_type(lowering),
         c_type = take_type(lowering);
    if (shape.m == 8 && a_type == TYPE_F16) {
        multiply_in_quads(lowering,
                          (QuadForm){a_is_column_major, b_is_column_major, c_type == TYPE_F16, d_type == TYPE_F16});
        return;
    }
    Tile tile = take_tile(lowering, a_type, b_type, shape.m, shape.k);
    TileOperands operands = read_factors(lowering, &tile, is_sparse);
    read_sums(lowering, 3, c_type, 0, 2 * tile.halves, operands.sums);
    tile_multiply(lowering, &tile, &operands);
    write_sums(lowering, d_type, 0, 2 * tile.halves, operands.sums);
}
