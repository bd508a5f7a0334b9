/* wgmma. Each of the four warps computes its 16 rows at once, as a row of tiles, so the waits matter only to the
 * checker. Factors in shared memory are blocks of 8 rows of 16 bytes, which is what ldmatrix loads. */
#include "codegen/lower/bits.h"
#include "codegen/lower/marks.h"
#include "codegen/lower/matrix.h"

enum { WARP_ROWS = 16, MAX_COLUMNS = 256, BLOCK_ROW_BYTES = 16 };

/* A matrix descriptor, taken apart. Without swizzling, a line is one row of a block. */
typedef struct SharedMatrix {
    Value start, leading_bytes, stride_bytes, phase;
    Value line_shift; /* the logarithm of the number of block rows in a line */
    bool is_transposed;
} SharedMatrix;

typedef struct Options {
    Value metadata, selector; /* NULL if dense */
    Value keeps_sums;
    bool negates, transposes_a, transposes_b;
} Options;

static Value descriptor_field(const Ir *ir, Value descriptor, unsigned position, unsigned count)
{
    return ir_resize(ir, bits_field(ir, descriptor, position, count, false), ir->i32, false);
}

static SharedMatrix read_descriptor(Lowering *lowering, unsigned index, bool is_transposed)
{
    const Ir *ir = lowering->ir;
    Value descriptor = read_source(lowering, index, TYPE_B64);
    SharedMatrix matrix = {.is_transposed = is_transposed};
    matrix.start = ir_shl_by(ir, descriptor_field(ir, descriptor, 0, 14), 4);
    matrix.leading_bytes = ir_shl_by(ir, descriptor_field(ir, descriptor, 16, 14), 4);
    matrix.stride_bytes = ir_shl_by(ir, descriptor_field(ir, descriptor, 32, 14), 4);
    matrix.phase = descriptor_field(ir, descriptor, 49, 3);
    /* The modes 0 to 3 have lines of 16, 128, 64 and 32 bytes. */
    matrix.line_shift = ir_and_by(ir, bits_negate(ir, descriptor_field(ir, descriptor, 62, 2)), 3);
    return matrix;
}

/* The offset of this lane's row of a block, which is number `block` along M or N and number `step` along K. */
static Value row_offset(const Ir *ir, const SharedMatrix *matrix, Value block, Value step)
{
    Value in_line = ir_sub_by(ir, ir_shl(ir, ir_i32(ir, 1), matrix->line_shift), 1);
    /* One number counts along a line and then on by the leading offset; the other counts strides. Without swizzling,
     * the first is the step even in a transposed matrix. */
    Value along = step, across = block;
    if (matrix->is_transposed) {
        Value is_swizzled = ir_compare_with(ir, LLVMIntNE, matrix->line_shift, 0);
        along = ir_select(ir, is_swizzled, block, step);
        across = ir_select(ir, is_swizzled, step, block);
    }
    Value row = ir_and_by(ir, placeholder_special(ir, SPECIAL_LANE), TILE_ROWS - 1);
    Value in_block = ir_add(ir, ir_shl(ir, row, matrix->line_shift), ir_and(ir, along, in_line));
    Value offset = ir_add(ir, matrix->start, ir_mul_by(ir, in_block, BLOCK_ROW_BYTES));
    offset = ir_add(ir, offset, ir_mul(ir, ir_lshr(ir, along, matrix->line_shift), matrix->leading_bytes));
    offset = ir_add(ir, offset, ir_mul(ir, across, matrix->stride_bytes));
    Value swizzle = ir_and(ir, ir_sub(ir, ir_lshr_by(ir, offset, 7), matrix->phase), in_line);
    return ir_xor(ir, offset, ir_mul_by(ir, swizzle, BLOCK_ROW_BYTES));
}

/* Which of ldmatrix's matrices this lane names a row of. */
static Value matrix_of_lane(const Ir *ir)
{
    return ir_lshr_by(ir, placeholder_special(ir, SPECIAL_LANE), 3);
}

static bool a_is_in_registers(const Lowering *lowering)
{
    return operand_part_count(operand_at(lowering, 1)) > 1;
}

/* The operands after B. Only floats have signs, only halves may be transposed, and A only if it is in memory. */
static Options read_options(Lowering *lowering, bool is_sparse)
{
    Options options = {0};
    unsigned index = 3;
    if (is_sparse) {
        options.metadata = read_source(lowering, index++, TYPE_B32);
        options.selector = read_source(lowering, index++, TYPE_U32);
    }
    options.keeps_sums = read_source(lowering, index++, TYPE_PRED);
    for (unsigned i = 0; i < 2; i++)
        options.negates ^= (int64_t)operand_at(lowering, index++)->bits < 0;
    options.transposes_a = !a_is_in_registers(lowering) && operand_at(lowering, index++)->bits;
    options.transposes_b = operand_at(lowering, index)->bits;
    return options;
}

static void read_a(Lowering *lowering, const Tile *tile, const Options *options, TileOperands *operands)
{
    const Ir *ir = lowering->ir;
    Value words[4];
    if (a_is_in_registers(lowering)) {
        for (unsigned i = 0; i < COUNT_OF(words); i++)
            words[i] = read_part(lowering, 1, i, TYPE_B32);
    } else {
        SharedMatrix matrix = read_descriptor(lowering, 1, options->transposes_a);
        Value warp = ir_and_by(ir, placeholder_special(ir, SPECIAL_WARP), 3), word = matrix_of_lane(ir);
        Value block = ir_or(ir, ir_shl_by(ir, warp, 1), ir_and_by(ir, word, 1));
        load_matrices(lowering, row_offset(ir, &matrix, block, ir_lshr_by(ir, word, 1)), COUNT_OF(words),
                      matrix.is_transposed, words);
    }
    uint32_t signs = 0;
    for (unsigned end = type_bits(tile->a_type); options->negates && end <= 32; end += type_bits(tile->a_type))
        signs |= 1u << (end - 1);
    for (unsigned i = 0; i < COUNT_OF(words); i++)
        operands->a[i / 2][i % 2] = ir_xor_by(ir, words[i], signs);
    if (options->metadata)
        tile_expand_sparse(ir, tile, operands, options->metadata, options->selector);
}

static Value as_accumulator(const Ir *ir, Value sum)
{
    if (!marks_are_requested(ir))
        return sum;
    Value bits = ir_resize(ir, mark(ir, MARK_ACCUMULATOR, ir_bits(ir, sum), NULL), ir->i32, false);
    return ir_bitcast(ir, bits, LLVMTypeOf(sum));
}

void lower_wgmma(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    enum { MULTIPLY, FENCE, COMMIT, WAIT };
    int operation = TAKE_ONE_OF(lowering, "mma_async", "fence", "commit_group", "wait_group");
    if (operation == COMMIT)
        mark_commit(ir, ASYNC_WGMMA);
    if (operation == WAIT)
        mark_wait(ir, ASYNC_WGMMA, operand_at(lowering, 0)->bits);
    if (operation != MULTIPLY) {
        take(lowering, "sync");
        take(lowering, "aligned");
        return;
    }
    bool is_sparse = take_sparse(lowering);
    MatrixShape shape = take_shape(lowering);
    Type d_type = take_type(lowering), a_type = take_type(lowering), b_type = take_type(lowering);
    Tile tile = take_tile(lowering, a_type, b_type, WARP_ROWS, shape.k);
    if (shape.n > MAX_COLUMNS || tile.steps != 2u << is_sparse)
        refuse(lowering, "its shape is not one of wgmma's");
    Options options = read_options(lowering, is_sparse);
    mark_async(ir, ASYNC_WGMMA, NULL);
    TileOperands operands = {0};
    read_a(lowering, &tile, &options, &operands);
    SharedMatrix b = read_descriptor(lowering, 2, options.transposes_b);
    Value step = ir_and_by(ir, matrix_of_lane(ir), tile.steps - 1), sums[MAX_COLUMNS / TILE_ROWS][TILE_MAX_SUMS];
    for (unsigned block = 0; block < shape.n / TILE_ROWS; block++) {
        load_matrices(lowering, row_offset(ir, &b, ir_i32(ir, block), step), tile.steps, b.is_transposed, operands.b);
        read_sums(lowering, 0, d_type, block * TILE_MAX_SUMS, TILE_MAX_SUMS, operands.sums);
        for (unsigned i = 0; i < TILE_MAX_SUMS; i++)
            operands.sums[i] = ir_select(ir, options.keeps_sums, operands.sums[i], ir_i32(ir, 0));
        tile_multiply(lowering, &tile, &operands);
        for (unsigned i = 0; i < TILE_MAX_SUMS; i++)
            sums[block][i] = as_accumulator(ir, operands.sums[i]);
    }
    for (unsigned block = 0; block < shape.n / TILE_ROWS; block++)
        write_sums(lowering, d_type, block * TILE_MAX_SUMS, TILE_MAX_SUMS, sums[block]);
}
