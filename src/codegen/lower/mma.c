/* mma.sync, dense and sparse. Each is one tile, but for Volta's .m8n8k4 of halves. */
#include "codegen/lower/bits.h"
#include "codegen/lower/matrix.h"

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

/* ---- All other shapes ---- */

void lower_mma(Lowering *lowering)
{
    bool is_sparse = take_sparse(lowering);
    MatrixShape shape = take_shape(lowering);
    bool a_is_column_major = take_column_major(lowering), b_is_column_major = take_column_major(lowering);
    Type d_type = take_type(lowering), a_type = take_type(lowering), b_type = take_type(lowering),
         c_type = take_type(lowering);
    if (c_type == TYPE_NONE)
        refuse(lowering, "only the types of sm_90a and earlier are supported");
    if (shape.m == 8 && a_type == TYPE_F16) {
        multiply_in_quads(lowering,
                          (QuadForm){a_is_column_major, b_is_column_major, c_type == TYPE_F16, d_type == TYPE_F16});
        return;
    }
    Tile tile = take_tile(lowering, a_type, b_type, shape.m, shape.k);
    TileOperands operands = {0};
    for (unsigned i = 0; i < (tile.steps >> is_sparse) * tile.halves; i++)
        operands.a[i / tile.halves][i % tile.halves] = read_part(lowering, 1, i, tile_word_type(&tile));
    for (unsigned step = 0; step < tile.steps; step++)
        operands.b[step] = read_part(lowering, 2, step, tile_word_type(&tile));
    read_sums(lowering, 3, c_type, 0, 2 * tile.halves, operands.sums);
    if (is_sparse) {
        Value metadata = read_source(lowering, 4, TYPE_B32);
        tile_expand_sparse(lowering->ir, &tile, &operands, metadata, read_source(lowering, 5, TYPE_U32));
    }
    tile_multiply(lowering, &tile, &operands);
    write_sums(lowering, d_type, 0, 2 * tile.halves, operands.sums);
}
