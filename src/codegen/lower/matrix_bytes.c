/* ldmatrix and stmatrix of elements that have a byte each in registers. A row is 16 elements in 16 bytes of shared
 * memory, which start with the elements, packed. Each lane names one row, as with halves. */
#include "codegen/lower/bits.h"
#include "codegen/lower/marks.h"
#include "codegen/lower/matrix.h"

enum { WORD_ELEMENTS = 4, ROW_ELEMENTS = 16 };

typedef struct ByteRows {
    Value offset; /* this lane's row */
    unsigned bits;
    bool is_signed;
} ByteRows;

static Value pointer_in_row(const Ir *ir, const ByteRows *rows, Value row, Value byte)
{
    return ir_to_pointer(ir, ir_add(ir, tile_shuffle(ir, rows->offset, row), byte),
                         ir_pointer_type(ir, ADDRESS_SHARED));
}

/* An element of 6 bits may span two bytes. */
static Value load_element(const Ir *ir, const ByteRows *rows, Value row, Value column)
{
    Value position = ir_mul_by(ir, column, rows->bits);
    Value pointer = pointer_in_row(ir, rows, row, ir_lshr_by(ir, position, 3));
    Value bytes[2] = {ir_load(ir, ir->i8, pointer, 1)};
    bytes[1] = rows->bits == 6 ? ir_load(ir, ir->i8, pointer_plus(ir, pointer, 1), 1) : bytes[0];
    Value pair = ir_resize(ir, bits_join(ir, bytes, 2), ir->i32, false);
    Value element = bits_field(ir, ir_lshr(ir, pair, ir_and_by(ir, position, 7)), 0, rows->bits, rows->is_signed);
    return ir_resize(ir, element, ir->i8, false);
}

/* Of 8 rows, a lane gets four neighbours in one. Of 16, transposed, it gets two columns of four rows. */
static Value load_register(const Ir *ir, const ByteRows *rows, bool transposes, unsigned number)
{
    LanePlace place = tile_lane_place(ir);
    Value elements[WORD_ELEMENTS];
    for (unsigned i = 0; i < WORD_ELEMENTS; i++) {
        Value along = ir_add_by(ir, ir_mul_by(ir, place.word, WORD_ELEMENTS), i);
        elements[i] = transposes ? load_element(ir, rows, ir_add_by(ir, along, (int64_t)(number / 2) * ROW_ELEMENTS),
                                                ir_add_by(ir, place.row, (int64_t)(number % 2) * TILE_ROWS))
                                 : load_element(ir, rows, ir_add_by(ir, place.row, (int64_t)number * TILE_ROWS), along);
    }
    return bits_join(ir, elements, WORD_ELEMENTS);
}

/* A register holds what a lane has of a tile's sums, and the tile's columns become rows. */
static void store_register(const Ir *ir, const ByteRows *rows, Value word, unsigned number)
{
    LanePlace place = tile_lane_place(ir);
    for (unsigned i = 0; i < WORD_ELEMENTS; i++) {
        Value row = ir_add_by(ir, ir_shl_by(ir, place.word, 1), number * TILE_ROWS + i % 2);
        Value column = ir_add_by(ir, place.row, (int64_t)(i / 2) * TILE_ROWS);
        ir_store(ir, bits_part(ir, word, i, 8), pointer_in_row(ir, rows, row, column), 1);
    }
}

void transfer_byte_matrices(Lowering *lowering, Value offset)
{
    const Ir *ir = lowering->ir;
    bool stores = current_opcode(lowering) == OP_STMATRIX, transposes = take(lowering, "trans");
    int packing = TAKE_ONE_OF(lowering, "b6x16_p32", "b4x16_p64", "s4");
    ByteRows rows = {offset, packing < 0 ? 8 : packing == 0 ? 6 : 4, take(lowering, "s8")};
    TAKE_ONE_OF(lowering, "b8", "b8x16");
    take_prefixed(lowering, "x");
    unsigned count = operand_part_count(operand_at(lowering, stores));
    /* The padding of narrow rows need never have been written, so only whole rows are checked as such. */
    if (rows.bits == 8 && marks_are_requested(ir)) {
        mark(ir, stores ? MARK_WRITE_ROW : MARK_READ_ROW, offset,
             ir_compare_with(ir, LLVMIntULT, placeholder_special(ir, SPECIAL_LANE), (int64_t)count * TILE_ROWS));
        mark(ir, MARK_INTERNAL, NULL, NULL);
    }
    for (unsigned i = 0; i < count; i++) {
        if (stores)
            store_register(ir, &rows, read_part(lowering, 1, i, TYPE_B32), i);
        else
            write_part(lowering, 0, i, load_register(ir, &rows, transposes, i), TYPE_B32);
    }
    tile_sync(ir);
}
