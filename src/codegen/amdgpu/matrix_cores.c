/* Tiles of f16, bf16 and bytes on RDNA 3's WMMA and CDNA's MFMA. Both form the dot products of 16 vectors with 16
 * others. Which row or column a vector stands for, and the order within it, are chosen to need few moves between lanes.
 * The moves of factors depend on one register each, so neighbouring tiles share them. */
#include "codegen/amdgpu/matrix_cores.h"
#include "codegen/lower/bits.h"

static LLVMTypeRef sum_type(const Ir *ir, const Tile *tile)
{
    return type_is_float(tile->a_type) ? ir->f32 : ir->i32;
}

/* The words as the intrinsics take them: halves, 16-bit integers for bf16, or as they are. */
static Value factor_vector(const Ir *ir, const Tile *tile, const Value *words, unsigned count)
{
    Value vector = LLVMGetPoison(LLVMVectorType(ir->i32, count));
    for (unsigned i = 0; i < count; i++)
        vector = LLVMBuildInsertElement(ir->builder, vector, words[i], ir_i32(ir, i), "");
    if (!type_is_float(tile->a_type))
        return vector;
    return ir_bitcast(ir, vector, LLVMVectorType(tile->a_type == TYPE_F16 ? ir->f16 : ir->i16, 2 * count));
}

static Value element(const Ir *ir, Value vector, unsigned index)
{
    return ir_bits(ir, LLVMBuildExtractElement(ir->builder, vector, ir_i32(ir, index), ""));
}

static Value has_bit(const Ir *ir, Value value, unsigned bit)
{
    return ir_compare_with(ir, LLVMIntNE, ir_and_by(ir, value, bit), 0);
}

static Value add_product(const Ir *ir, const Tile *tile, Value sum, Value product)
{
    if (!type_is_float(tile->a_type))
        return ir_add(ir, sum, product);
    return ir_bits(ir, ir_fadd(ir, ir_bitcast(ir, sum, ir->f32), ir_bitcast(ir, product, ir->f32)));
}

/* ---- WMMA ----
 * Lanes i and 16 + i both hold all of the left vector i and the right vector i. Register r of lane i gets the product
 * of the left vector 2r with that lane's right vector, and of lane 16 + i that of the left vector 2r + 1. */

static Value wmma(const Ir *ir, const Tile *tile, Value left, Value right, Value sums)
{
    LLVMTypeRef type = LLVMTypeOf(sums);
    if (tile->a_type == TYPE_F16)
        return ir_call(ir, "llvm.amdgcn.wmma.f32.16x16x16.f16.v8f32.v16f16", type, VALUES(left, right, sums));
    if (tile->a_type == TYPE_BF16)
        return ir_call(ir, "llvm.amdgcn.wmma.f32.16x16x16.bf16.v8f32.v16i16", type, VALUES(left, right, sums));
    return ir_call(ir, "llvm.amdgcn.wmma.i32.16x16x16.iu8.v8i32.v4i32", type,
                   VALUES(ir_constant(ir->i1, type_is_signed(tile->a_type)), left,
                          ir_constant(ir->i1, type_is_signed(tile->b_type)), right, sums, ir_constant(ir->i1, false)));
}

/* Register 4 * half + r of a lane becomes row r of the four that its 16 lanes own, in the first of the lane's two
 * columns if its own row is even, and otherwise in the second. */
static Value wmma_products(const Ir *ir, const Tile *tile, const TileOperands *operands, LanePlace place)
{
    unsigned steps_at_once = type_is_float(tile->a_type) ? 2 : 1, count = steps_at_once * TILE_WORDS;
    Value zero = ir_i32(ir, 0), is_second_half = has_bit(ir, place.lane, 8);
    Value row = ir_or(ir, bits_field(ir, place.lane, 1, 2, false), ir_shl_by(ir, ir_and_by(ir, place.lane, 1), 2));
    Value column = ir_or(ir, ir_shl_by(ir, place.word, 1), ir_and_by(ir, place.row, 1));
    Value products = LLVMConstNull(LLVMVectorType(sum_type(ir, tile), 8));
    for (unsigned first = 0; first < tile->steps; first += steps_at_once) {
        Value left[2 * TILE_WORDS], right[2 * TILE_WORDS];
        for (unsigned i = 0; i < count; i++) {
            unsigned step = first + i / TILE_WORDS;
            Value word = ir_i32(ir, i % TILE_WORDS);
            left[i] = step < tile->steps ? tile_word(ir, operands->a[step][0], row, word) : zero;
            right[i] = step < tile->steps ? tile_word(ir, operands->b[step], column, word) : zero;
            if (step < tile->steps && tile->halves == 2)
                left[i] = ir_select(ir, is_second_half, tile_word(ir, operands->a[step][1], row, word), left[i]);
        }
        Value left_vector = factor_vector(ir, tile, left, count);
        products = wmma(ir, tile, left_vector, factor_vector(ir, tile, right, count), products);
    }
    return products;
}

/* A lane keeps the product for its own row, and trades with the lane of the neighbouring row for its other column. */
static void multiply_with_wmma(const Ir *ir, const Tile *tile, const TileOperands *operands, Value *sums)
{
    LanePlace place = tile_lane_place(ir);
    Value products = wmma_products(ir, tile, operands, place);
    Value is_odd = has_bit(ir, place.row, 1), is_second_pair = has_bit(ir, place.row, 2);
    for (size_t half = 0; half < tile->halves; half++) {
        Value rows[2];
        for (unsigned i = 0; i < 2; i++) {
            Value in_first_pair = element(ir, products, 4 * half + i);
            rows[i] = ir_select(ir, is_second_pair, element(ir, products, 4 * half + 2 + i), in_first_pair);
        }
        Value traded = tile_shuffle(ir, ir_select(ir, is_odd, rows[0], rows[1]), ir_xor_by(ir, place.lane, 4));
        sums[2 * half] = add_product(ir, tile, operands->sums[2 * half], ir_select(ir, is_odd, traded, rows[0]));
        sums[2 * half + 1] =
            add_product(ir, tile, operands->sums[2 * half + 1], ir_select(ir, is_odd, rows[1], traded));
    }
}

/* ---- MFMA ----
 * Lane 16q + i of the wave holds quarter q of the left vector i and of the right vector i. Its register r gets the
 * product of the left vector 4q + r with its own right vector. The wave is two warps: the right vectors are eight rows
 * of each, the left vectors are the columns of each, and the products across the two are dropped. */

static Value from_wave_lane(const Ir *ir, Value value, Value lane)
{
    return ir_call(ir, "llvm.amdgcn.ds.bpermute", ir->i32, VALUES(ir_shl_by(ir, lane, 2), value));
}

static Value wave_lane(const Ir *ir)
{
    Value all = ir_i32(ir, -1), below = ir_call(ir, "llvm.amdgcn.mbcnt.lo", ir->i32, VALUES(all, ir_i32(ir, 0)));
    return ir_call(ir, "llvm.amdgcn.mbcnt.hi", ir->i32, VALUES(all, below));
}

static Value mfma(const Ir *ir, const Tile *tile, Value left[2], Value right[2], Value sums)
{
    const char *name = tile->a_type == TYPE_F16    ? "llvm.amdgcn.mfma.f32.16x16x16f16"
                       : tile->a_type == TYPE_BF16 ? "llvm.amdgcn.mfma.f32.16x16x16bf16.1k"
                                                   : "llvm.amdgcn.mfma.i32.16x16x32.i8";
    Value a = factor_vector(ir, tile, left, 2), b = factor_vector(ir, tile, right, 2), none = ir_i32(ir, 0);
    if (!type_is_float(tile->a_type)) {
        a = ir_bits(ir, a);
        b = ir_bits(ir, b);
    }
    return ir_call(ir, name, LLVMTypeOf(sums), VALUES(a, b, sums, none, none, none));
}

static Value mfma_products(const Ir *ir, const Tile *tile, const TileOperands *operands, unsigned half, Value lane)
{
    Value quarter = ir_lshr_by(ir, lane, 4), zero = ir_i32(ir, 0);
    Value row_source = ir_or(ir, ir_shl_by(ir, ir_and_by(ir, lane, 15), 2), quarter);
    /* The left vector 4q + r is column 2q + r % 2 of warp r / 2. */
    Value column = ir_or(ir, ir_and_by(ir, ir_lshr_by(ir, lane, 1), 6), ir_and_by(ir, lane, 1));
    Value column_source =
        ir_or(ir, ir_shl_by(ir, ir_and_by(ir, lane, 2), 4), ir_or(ir, ir_shl_by(ir, column, 2), quarter));
    Value products = LLVMConstNull(LLVMVectorType(sum_type(ir, tile), 4));
    for (unsigned first = 0; first < tile->steps; first += 2) {
        Value columns[2] = {zero, zero}, rows[2] = {zero, zero};
        for (unsigned i = 0; i < 2 && first + i < tile->steps; i++) {
            columns[i] = from_wave_lane(ir, operands->b[first + i], column_source);
            rows[i] = from_wave_lane(ir, operands->a[first + i][half], row_source);
        }
        products = mfma(ir, tile, columns, rows, products);
    }
    return products;
}

static void multiply_with_mfma(const Ir *ir, const Tile *tile, const TileOperands *operands, Value *sums)
{
    Value lane = wave_lane(ir), has_second_warp = has_bit(ir, lane, 8);
    Value source = ir_or(ir, ir_shl_by(ir, ir_and_by(ir, lane, 3), 4), ir_lshr_by(ir, lane, 2));
    for (unsigned half = 0; half < tile->halves; half++) {
        Value products = mfma_products(ir, tile, operands, half, lane);
        for (unsigned i = 0; i < 2; i++) {
            Value of_first_warp = element(ir, products, i);
            Value own = ir_select(ir, has_second_warp, element(ir, products, 2 + i), of_first_warp);
            sums[2 * half + i] = add_product(ir, tile, operands->sums[2 * half + i], from_wave_lane(ir, own, source));
        }
    }
}

/* ---- Hooks ---- */

/* MFMA reads and writes all 64 lanes whatever the mask, so it is safe only while both warps are here. CDNA 2 flushes
 * subnormal halves in it, and is left out. */
Value amdgpu_can_multiply_tile(const Ir *ir, const Machine *machine, const Tile *tile)
{
    bool of_halves = tile->a_type == TYPE_F16 || tile->a_type == TYPE_BF16;
    Value yes = ir_constant(ir->i1, true);
    if (amdgpu_is_rdna3(machine) && (of_halves || tile->a_type == TYPE_S8 || tile->a_type == TYPE_U8))
        return yes;
    if (amdgpu_is_cdna3_or_later(machine) && (of_halves || (tile->a_type == TYPE_S8 && tile->b_type == TYPE_S8)))
        return ir_compare_with(ir, LLVMIntEQ, ir_call(ir, "llvm.amdgcn.ballot.i64", ir->i64, VALUES(yes)), -1);
    return NULL;
}

void amdgpu_multiply_tile(const Ir *ir, const Machine *machine, const Tile *tile, const TileOperands *operands,
                          Value *sums)
{
    if (amdgpu_is_rdna3(machine))
        multiply_with_wmma(ir, tile, operands, sums);
    else
        multiply_with_mfma(ir, tile, operands, sums);
}
