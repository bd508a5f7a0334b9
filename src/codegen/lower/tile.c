/* The product of one tile: on shuffles for every machine, or in the machine's own way. Floats are summed onto C in
 * order of depth, with one rounding to nearest for each product. */
#include "codegen/lower/bits.h"
#include "codegen/lower/matrix.h"

Value tile_shuffle(const Ir *ir, Value value, Value lane)
{
    if (bits_width(value) == 32)
        return placeholder_call(ir, PLACEHOLDER_SHUFFLE, VALUES(ir_i32(ir, -1), value, lane));
    Value low = tile_shuffle(ir, bits_part(ir, value, 0, 32), lane);
    Value high = tile_shuffle(ir, bits_part(ir, value, 1, 32), lane);
    return bits_join(ir, VALUES(low, high));
}

/* ---- On shuffles ---- */

static Value real_element(const Ir *ir, Value word, Type type, unsigned index)
{
    return real_widen(ir, bits_part(ir, word, index, type_bits(type)), type);
}

static Value add_real_products(const Ir *ir, const Tile *tile, Value a, Value b, Value sum)
{
    sum = ir_bitcast(ir, sum, tile->a_type == TYPE_F64 ? ir->f64 : ir->f32);
    for (unsigned i = 0; i < bits_width(a) / type_bits(tile->a_type); i++) {
        Value factor = real_element(ir, a, tile->a_type, i);
        sum = real_arithmetic(ir, ARITHMETIC_FMA, (Value[]){factor, real_element(ir, b, tile->b_type, i), sum},
                              tile->rounding);
    }
    return ir_bits(ir, sum);
}

static Value add_integer_products(const Lowering *lowering, const Tile *tile, Value a, Value b, Value sum)
{
    const Ir *ir = lowering->ir;
    const Machine *machine = lowering->machine;
    unsigned width = type_bits(tile->a_type);
    bool a_is_signed = type_is_signed(tile->a_type), b_is_signed = type_is_signed(tile->b_type);
    if (width == 1)
        return ir_add(ir, sum,
                      ir_intrinsic(ir, "llvm.ctpop", VALUES(tile->xors ? ir_xor(ir, a, b) : ir_and(ir, a, b))));
    Value native =
        width == 8 ? NATIVE_FORM(machine, dot_bytes, ir, machine, a, a_is_signed, b, b_is_signed, sum) : NULL;
    for (unsigned position = 0; position < 32 && !native; position += width) {
        Value factor = bits_field(ir, a, position, width, a_is_signed);
        sum = ir_add(ir, sum, ir_mul(ir, factor, bits_field(ir, b, position, width, b_is_signed)));
    }
    return native ? native : sum;
}

/* The arguments are those of WARP_ROUTINE_MULTIPLY, but that a tile of eight rows has only those that it needs. */
static void build_product(Lowering *lowering, const void *context, const Value *arguments, Value *sums)
{
    const Ir *ir = lowering->ir;
    const Tile *tile = context;
    unsigned count = 2 * tile->halves;
    LanePlace place = tile_lane_place(ir);
    memcpy(sums, arguments + 1, count * sizeof(Value));
    const Value *factors = arguments + 1 + count;
    for (unsigned step = 0; step < tile->steps; step++, factors += tile->halves + 1) {
        CountedLoop loop = counted_loop_begin(ir, sums, count);
        Value a = NULL, b[2];
        for (unsigned i = 0; i < 2; i++)
            b[i] = tile_word(ir, factors[tile->halves], ir_add_by(ir, ir_shl_by(ir, place.word, 1), i), loop.count);
        for (unsigned i = 0; i < count; i++) {
            a = i % 2 ? a : tile_word(ir, factors[i / 2], place.row, loop.count);
            sums[i] = type_is_float(tile->a_type) ? add_real_products(ir, tile, a, b[i % 2], sums[i])
                                                  : add_integer_products(lowering, tile, a, b[i % 2], sums[i]);
        }
        counted_loop_end(ir, &loop, sums, TILE_WORDS);
    }
}

static WarpFormat routine_format(Type type)
{
    static const Type types[] = {[WARP_FORMAT_F16] = TYPE_F16,   [WARP_FORMAT_BF16] = TYPE_BF16,
                                 [WARP_FORMAT_TF32] = TYPE_TF32, [WARP_FORMAT_E4M3] = TYPE_E4M3,
                                 [WARP_FORMAT_E5M2] = TYPE_E5M2, [WARP_FORMAT_S8] = TYPE_S8,
                                 [WARP_FORMAT_U8] = TYPE_U8};
    WarpFormat format = 0;
    while (format < WARP_FORMAT_NONE && types[format] != type)
        format++;
    return format;
}

static void call_product(Lowering *lowering, const Tile *tile, const TileOperands *operands, Value *sums)
{
    WarpFormat a_format = routine_format(tile->a_type), b_format = routine_format(tile->b_type);
    Value arguments[WARP_FUNCTION_MAX_ARGUMENTS];
    unsigned count = 0;
    arguments[count++] =
        ir_i32(lowering->ir, tile->steps | a_format << WARP_FORM_A_SHIFT | b_format << WARP_FORM_B_SHIFT);
    for (unsigned i = 0; i < 2 * tile->halves; i++)
        arguments[count++] = operands->sums[i];
    for (unsigned step = 0; step < tile->steps; step++) {
        for (unsigned half = 0; half < tile->halves; half++)
            arguments[count++] = operands->a[step][half];
        arguments[count++] = operands->b[step];
    }
    const char *name =
        arena_printf(lowering->arena, "gpulink.mma.%s.%s.%ux%u.%d%d", type_info[tile->a_type].name,
                     type_info[tile->b_type].name, tile->halves, tile->steps, tile->rounding, tile->xors);
    bool has_routine = tile->halves == 2 && a_format != WARP_FORMAT_NONE;
    WarpFunction function = {name,
                             has_routine ? WARP_ROUTINE_MULTIPLY : WARP_ROUTINE_COUNT,
                             build_product,
                             tile,
                             llvm_type(lowering, tile_word_type(tile)),
                             2 * tile->halves};
    call_warp_function(lowering, &function, arguments, count, sums);
}

/* ---- In the machine's way ---- */

static void call_product_unless(Lowering *lowering, Value is_native, const Tile *tile, TileOperands *operands)
{
    const Ir *ir = lowering->ir;
    LLVMBasicBlockRef after = ir_block(ir), arms[2] = {ir_block(ir), ir_block(ir)};
    Value sums[2][TILE_MAX_SUMS];
    LLVMBuildCondBr(ir->builder, is_native, arms[0], arms[1]);
    LLVMPositionBuilderAtEnd(ir->builder, arms[0]);
    lowering->machine->native->multiply_tile(ir, lowering->machine, tile, operands, sums[0]);
    LLVMBuildBr(ir->builder, after);
    LLVMPositionBuilderAtEnd(ir->builder, arms[1]);
    call_product(lowering, tile, operands, sums[1]);
    ir_continue_in(ir, after);
    for (unsigned i = 0; i < 2 * tile->halves; i++) {
        operands->sums[i] = LLVMBuildPhi(ir->builder, ir->i32, "");
        LLVMAddIncoming(operands->sums[i], (Value[]){sums[0][i], sums[1][i]}, arms, 2);
    }
}

static void multiply_wrapping(Lowering *lowering, const Tile *tile, TileOperands *operands)
{
    const Machine *machine = lowering->machine;
    Value is_native = NATIVE_FORM(machine, can_multiply_tile, lowering->ir, machine, tile);
    if (!is_native)
        call_product(lowering, tile, operands, operands->sums);
    else if (LLVMIsConstant(is_native))
        machine->native->multiply_tile(lowering->ir, machine, tile, operands, operands->sums);
    else
        call_product_unless(lowering, is_native, tile, operands);
}

/* The product alone cannot overflow, so only adding C saturates. */
void tile_multiply(Lowering *lowering, const Tile *tile, TileOperands *operands)
{
    const Ir *ir = lowering->ir;
    if (!tile->saturates) {
        multiply_wrapping(lowering, tile, operands);
        return;
    }
    TileOperands product = *operands;
    for (unsigned i = 0; i < 2 * tile->halves; i++)
        product.sums[i] = ir_i32(ir, 0);
    multiply_wrapping(lowering, tile, &product);
    for (unsigned i = 0; i < 2 * tile->halves; i++)
        operands->sums[i] = ir_intrinsic(ir, "llvm.sadd.sat", VALUES(operands->sums[i], product.sums[i]));
}

/* ---- Sparse matrices ---- */

/* Of each four units, two are stored, and four bits of metadata give their places. A unit is 16 bits for types that
 * wide or wider, so the four span two words; otherwise it is a byte. */
static Value spread_units(const Ir *ir, Value stored, Value places, Value is_second_word, unsigned unit_bits)
{
    Value word = ir_i32(ir, 0), zero = word;
    if (unit_bits == 8)
        stored = ir_select(ir, is_second_word, ir_lshr_by(ir, stored, 16), stored);
    for (unsigned i = 0; i < 2; i++) {
        Value position = ir_mul_by(ir, bits_field(ir, places, 2 * i, 2, false), unit_bits);
        Value unit = ir_shl(ir, bits_field(ir, stored, i * unit_bits, unit_bits, false), ir_and_by(ir, position, 31));
        if (unit_bits == 16)
            unit = ir_select(ir, ir_xor(ir, is_second_word, ir_compare_with(ir, LLVMIntULT, position, 32)), unit, zero);
        word = ir_or(ir, word, unit);
    }
    return word;
}

/* The lanes of a row share its metadata. With units of 16 bits, one lane has both halves' for a stored step; with
 * bytes, one has each half's. The selector says which lanes. */
void tile_expand_sparse(const Ir *ir, const Tile *tile, TileOperands *operands, Value metadata, Value selector)
{
    LanePlace place = tile_lane_place(ir);
    TileOperands sparse = *operands;
    bool of_bytes = type_bits(tile->a_type) <= 8;
    Value first_holder = ir_mul_by(ir, selector, of_bytes ? tile->steps : tile->steps / 2);
    Value is_second_word = ir_compare_with(ir, LLVMIntNE, ir_and_by(ir, place.word, 1), 0);
    for (unsigned step = 0; step < tile->steps; step++) {
        Value word = ir_add_by(ir, place.word, (int64_t)(step % 2) * TILE_WORDS), stored_word = ir_lshr_by(ir, word, 1);
        for (unsigned half = 0; half < 2; half++) {
            Value holder = ir_and_by(ir, ir_add_by(ir, first_holder, of_bytes ? step / 2 * 2 + half : step / 2), 3);
            Value group = of_bytes ? word : ir_add_by(ir, stored_word, (int64_t)half * TILE_WORDS);
            Value places = ir_lshr(ir, tile_word(ir, metadata, place.row, holder), ir_shl_by(ir, group, 2));
            Value stored = tile_word(ir, sparse.a[step / 2][half], place.row, stored_word);
            operands->a[step][half] = spread_units(ir, stored, places, is_second_word, of_bytes ? 8 : 16);
        }
    }
}
