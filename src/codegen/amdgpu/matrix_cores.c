/* Tiles of f16, bf16 and bytes on RDNA's WMMA and CDNA's MFMA. Both form the dot products of 16 vectors with 16
 * others. Which row or column a vector stands for, and the order within it, are chosen to need few moves between lanes.
 * The moves of factors depend on one register each, so neighbouring tiles share them. */
#include "codegen/amdgpu/matrix_cores.h"
#include "codegen/lower/bits.h"

#include <stdio.h>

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
 * Lanes i and 16 + i hold the left vector i and the right vector i: on RDNA 3 both hold all of each, and on RDNA 4 a
 * half. A lane's eight registers get products with its own right vector. In register r of lane 16h + i, the left vector
 * is 2r + h on RDNA 3, and 8h + r on RDNA 4. */

static Value wmma(const Ir *ir, const Tile *tile, Value left, Value right, Value sums)
{
    const char *form = tile->a_type == TYPE_F16    ? "f32.16x16x16.f16.v8f32"
                       : tile->a_type == TYPE_BF16 ? "f32.16x16x16.bf16.v8f32"
                                                   : "i32.16x16x16.iu8.v8i32";
    const char *factor = tile->a_type == TYPE_F16 ? "f16" : tile->a_type == TYPE_BF16 ? "i16" : "i32";
    char name[64];
    snprintf(name, sizeof name, "llvm.amdgcn.wmma.%s.v%u%s", form, LLVMGetVectorSize(LLVMTypeOf(left)), factor);
    if (type_is_float(tile->a_type))
        return ir_call(ir, name, LLVMTypeOf(sums), VALUES(left, right, sums));
    return ir_call(ir, name, LLVMTypeOf(sums),
                   VALUES(ir_constant(ir->i1, type_is_signed(tile->a_type)), left,
                          ir_constant(ir->i1, type_is_signed(tile->b_type)), right, sums, ir_constant(ir->i1, false)));
}

/* What a lane holds of the left vectors: which row of which half of A, and which words of each step. */
typedef struct WmmaShare {
    Value row, is_second_half, first_word;
    unsigned words;
} WmmaShare;

static WmmaShare wmma_share(const Ir *ir, const Machine *machine, Value lane)
{
    if (amdgpu_is_rdna4(machine)) {
        Value row = ir_or(ir, ir_and_by(ir, lane, 3), ir_lshr_by(ir, ir_and_by(ir, lane, 8), 1));
        return (WmmaShare){row, has_bit(ir, lane, 4), ir_lshr_by(ir, ir_and_by(ir, lane, 16), 3), TILE_WORDS / 2};
    }
    Value row = ir_or(ir, bits_field(ir, lane, 1, 2, false), ir_shl_by(ir, ir_and_by(ir, lane, 1), 2));
    return (WmmaShare){row, has_bit(ir, lane, 8), ir_i32(ir, 0), TILE_WORDS};
}

/* Register 4 * half + r of a lane becomes row r of the four that its 16 lanes own, in the first of the lane's two
 * columns if its own row is even, and otherwise in the second. */
static Value wmma_products(const Ir *ir, const Tile *tile, const TileOperands *operands, LanePlace place,
                           WmmaShare share)
{
    unsigned steps_at_once = type_is_float(tile->a_type) ? 2 : 1, count = steps_at_once * share.words;
    Value zero = ir_i32(ir, 0), row = share.row;
    Value column = ir_or(ir, ir_shl_by(ir, place.word, 1), ir_and_by(ir, place.row, 1));
    Value products = LLVMConstNull(LLVMVectorType(sum_type(ir, tile), 8));
    for (unsigned first = 0; first < tile->steps; first += steps_at_once) {
        Value left[2 * TILE_WORDS], right[2 * TILE_WORDS];
        for (unsigned i = 0; i < count; i++) {
            unsigned step = first + i / share.words;
            Value word = ir_add_by(ir, share.first_word, i % share.words);
            left[i] = step < tile->steps ? tile_word(ir, operands->a[step][0], row, word) : zero;
            right[i] = step < tile->steps ? tile_word(ir, operands->b[step], column, word) : zero;
            if (step < tile->steps && tile->halves == 2)
                left[i] = ir_select(ir, share.is_second_half, tile_word(ir, operands->a[step][1], row, word), left[i]);
        }
        Value left_vector = factor_vector(ir, tile, left, count);
        products = wmma(ir, tile, left_vector, factor_vector(ir, tile, right, count), products);
    }
    return products;
}

/* A lane keeps the product for its own row, and trades with the lane of the neighbouring row for its other column. */
static void multiply_with_wmma(const Ir *ir, const Machine *machine, const Tile *tile, const TileOperands *operands,
                               Value *sums)
{
    LanePlace place = tile_lane_place(ir);
    Value products = wmma_products(ir, tile, operands, place, wmma_share(ir, machine, place.lane));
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

/* A lane's quarters of two vectors, with a word for each step. A step that the tile lacks is zero. */
typedef struct Quarters {
    Value left[TILE_MAX_STEPS], right[TILE_MAX_STEPS];
} Quarters;

static Value mfma(const Ir *ir, const char *name, Value left, Value right, Value sums)
{
    Value none = ir_i32(ir, 0);
    return ir_call(ir, name, LLVMTypeOf(sums), VALUES(left, right, sums, none, none, none));
}

/* CDNA 2's forms for f16 and bf16 flush subnormals, so there the factors are widened for the form for f32. */
static Value add_products_on_cdna2(const Ir *ir, const Tile *tile, const Quarters *quarters, Value sums)
{
    for (unsigned step = 0; step < tile->steps; step++) {
        Value left = quarters->left[step], right = quarters->right[step];
        if (!type_is_float(tile->a_type))
            sums = mfma(ir, "llvm.amdgcn.mfma.i32.16x16x16i8", left, right, sums);
        for (unsigned i = 0; i < 2 && type_is_float(tile->a_type); i++) {
            Value wide_left = real_widen(ir, bits_part(ir, left, i, 16), tile->a_type);
            Value wide_right = real_widen(ir, bits_part(ir, right, i, 16), tile->a_type);
            sums = mfma(ir, "llvm.amdgcn.mfma.f32.16x16x4f32", wide_left, wide_right, sums);
        }
    }
    return sums;
}

/* Bytes count as signed. */
static Value add_products(const Ir *ir, const Machine *machine, const Tile *tile, const Quarters *quarters, Value sums)
{
    if (!amdgpu_is_cdna3_or_later(machine))
        return add_products_on_cdna2(ir, tile, quarters, sums);
    for (unsigned step = 0; step < tile->steps; step += 2) {
        Value left = factor_vector(ir, tile, &quarters->left[step], 2);
        Value right = factor_vector(ir, tile, &quarters->right[step], 2);
        if (tile->a_type == TYPE_F16)
            sums = mfma(ir, "llvm.amdgcn.mfma.f32.16x16x16f16", left, right, sums);
        else if (tile->a_type == TYPE_BF16)
            sums = mfma(ir, "llvm.amdgcn.mfma.f32.16x16x16bf16.1k", left, right, sums);
        else
            sums = mfma(ir, "llvm.amdgcn.mfma.i32.16x16x32.i8", ir_bits(ir, left), ir_bits(ir, right), sums);
    }
    return sums;
}

/* MFMA has no unsigned bytes. One is its low seven bits, less its top bit read as a signed byte. */
static Value part_of_bytes(const Ir *ir, Value word, Type type, bool is_top)
{
    return type == TYPE_U8 ? ir_and_by(ir, word, is_top ? 0x80808080 : 0x7f7f7f7f) : word;
}

static Value multiply_quarters(const Ir *ir, const Machine *machine, const Tile *tile, const Quarters *quarters)
{
    Value zeros = LLVMConstNull(LLVMVectorType(sum_type(ir, tile), 4)), added = zeros, subtracted = zeros;
    for (unsigned a_top = 0; a_top <= (tile->a_type == TYPE_U8); a_top++) {
        for (unsigned b_top = 0; b_top <= (tile->b_type == TYPE_U8); b_top++) {
            Quarters parts;
            for (unsigned step = 0; step < TILE_MAX_STEPS; step++) {
                parts.left[step] = part_of_bytes(ir, quarters->left[step], tile->b_type, b_top);
                parts.right[step] = part_of_bytes(ir, quarters->right[step], tile->a_type, a_top);
            }
            Value *sums = a_top == b_top ? &added : &subtracted;
            *sums = add_products(ir, machine, tile, &parts, *sums);
        }
    }
    return subtracted == zeros ? added : ir_sub(ir, added, subtracted);
}

static Quarters gather_quarters(const Ir *ir, const Tile *tile, const TileOperands *operands, unsigned half, Value lane)
{
    Value quarter = ir_lshr_by(ir, lane, 4), zero = ir_i32(ir, 0);
    Value row_source = ir_or(ir, ir_shl_by(ir, ir_and_by(ir, lane, 15), 2), quarter);
    /* The left vector 4q + r is column 2q + r % 2 of warp r / 2. */
    Value column = ir_or(ir, ir_and_by(ir, ir_lshr_by(ir, lane, 1), 6), ir_and_by(ir, lane, 1));
    Value column_source =
        ir_or(ir, ir_shl_by(ir, ir_and_by(ir, lane, 2), 4), ir_or(ir, ir_shl_by(ir, column, 2), quarter));
    Quarters quarters;
    for (unsigned step = 0; step < TILE_MAX_STEPS; step++) {
        quarters.left[step] = step < tile->steps ? from_wave_lane(ir, operands->b[step], column_source) : zero;
        quarters.right[step] = step < tile->steps ? from_wave_lane(ir, operands->a[step][half], row_source) : zero;
    }
    return quarters;
}

static void multiply_with_mfma(const Ir *ir, const Machine *machine, const Tile *tile, const TileOperands *operands,
                               Value *sums)
{
    Value lane = wave_lane(ir), has_second_warp = has_bit(ir, lane, 8);
    Value source = ir_or(ir, ir_shl_by(ir, ir_and_by(ir, lane, 3), 4), ir_lshr_by(ir, lane, 2));
    for (unsigned half = 0; half < tile->halves; half++) {
        Quarters quarters = gather_quarters(ir, tile, operands, half, lane);
        Value products = multiply_quarters(ir, machine, tile, &quarters);
        for (unsigned i = 0; i < 2; i++) {
            Value of_first_warp = element(ir, products, i);
            Value own = ir_select(ir, has_second_warp, element(ir, products, 2 + i), of_first_warp);
            sums[2 * half + i] = add_product(ir, tile, operands->sums[2 * half + i], from_wave_lane(ir, own, source));
        }
    }
}

/* ---- Hooks ---- */

/* MFMA reads and writes all 64 lanes whatever the mask, so it is safe only while both warps are here. */
Value amdgpu_can_multiply_tile(const Ir *ir, const Machine *machine, const Tile *tile)
{
    if (tile->a_type != TYPE_F16 && tile->a_type != TYPE_BF16 && tile->a_type != TYPE_S8 && tile->a_type != TYPE_U8)
        return NULL;
    Value yes = ir_constant(ir->i1, true);
    if (amdgpu_is_rdna3_or_later(machine))
        return yes;
    if (amdgpu_is_cdna2_or_later(machine))
        return ir_compare_with(ir, LLVMIntEQ, ir_call(ir, "llvm.amdgcn.ballot.i64", ir->i64, VALUES(yes)), -1);
    return NULL;
}

void amdgpu_multiply_tile(const Ir *ir, const Machine *machine, const Tile *tile, const TileOperands *operands,
                          Value *sums)
{
    if (amdgpu_is_rdna3_or_later(machine))
        multiply_with_wmma(ir, machine, tile, operands, sums);
    else
        multiply_with_mfma(ir, machine, tile, operands, sums);
}
