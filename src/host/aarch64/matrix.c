/* Matrix instructions for a whole warp at once, in NEON. A register of all lanes is, as it lies in memory, eight rows
 * of 16 bytes. Sums are formed in the order of the portable lowering, and so have the same bits. */
#include "host/matrix.h"
#include "base/common.h"

#include <arm_neon.h>

enum { ROWS = 8, ROW_BYTES = 16, LANES_PER_ROW = 4, MAX_DEPTH = 16, SUM_REGISTERS = 4 };

static unsigned form_count(const SimdRow *operands)
{
    return operands[0][0] & WARP_FORM_COUNT_MASK;
}

/* ---- Multiplication ---- */

/* The number of elements in a row. */
static size_t depth_of(WarpFormat format)
{
    return format == WARP_FORMAT_TF32 ? 4 : format == WARP_FORMAT_F16 || format == WARP_FORMAT_BF16 ? 8 : MAX_DEPTH;
}

static float32x4x2_t widen_halves(uint16x8_t bits)
{
    float16x8_t halves = vreinterpretq_f16_u16(bits);
    return (float32x4x2_t){{vcvt_f32_f16(vget_low_f16(halves)), vcvt_high_f32_f16(halves)}};
}

static float32x4x2_t widen_integers(int16x8_t integers)
{
    return (float32x4x2_t){{vcvtq_f32_s32(vmovl_s16(vget_low_s16(integers))), vcvtq_f32_s32(vmovl_high_s16(integers))}};
}

/* Its bits, moved into a half's, are the value over 256. */
static float32x4x2_t widen_e4m3(int8x8_t bytes)
{
    uint16x8_t bits = vandq_u16(vreinterpretq_u16_s16(vshll_n_s8(bytes, 7)), vdupq_n_u16(0xbf80));
    uint16x8_t all_ones = vdupq_n_u16(0x3f80), is_nan = vceqq_u16(vandq_u16(bits, all_ones), all_ones);
    float32x4x2_t small = widen_halves(vorrq_u16(bits, is_nan));
    return (float32x4x2_t){{vmulq_n_f32(small.val[0], 0x1p8f), vmulq_n_f32(small.val[1], 0x1p8f)}};
}

/* Eight elements of a register, from element `first`. */
static float32x4x2_t widen(const uint32_t *words, size_t first, WarpFormat format)
{
    const uint8_t *bytes = (const uint8_t *)words + first * ROW_BYTES / depth_of(format);
    switch (format) {
    case WARP_FORMAT_TF32: {
        uint32x4_t ignored = vdupq_n_u32(0x1fff);
        return (float32x4x2_t){{vreinterpretq_f32_u32(vbicq_u32(vld1q_u32(words + first), ignored)),
                                vreinterpretq_f32_u32(vbicq_u32(vld1q_u32(words + first + 4), ignored))}};
    }
    case WARP_FORMAT_F16: return widen_halves(vreinterpretq_u16_u8(vld1q_u8(bytes)));
    case WARP_FORMAT_BF16: {
        uint16x8_t bits = vreinterpretq_u16_u8(vld1q_u8(bytes));
        return (float32x4x2_t){{vreinterpretq_f32_u32(vshll_n_u16(vget_low_u16(bits), 16)),
                                vreinterpretq_f32_u32(vshll_high_n_u16(bits, 16))}};
    }
    case WARP_FORMAT_E4M3: return widen_e4m3(vreinterpret_s8_u8(vld1_u8(bytes)));
    case WARP_FORMAT_E5M2: return widen_halves(vshll_n_u8(vld1_u8(bytes), 8));
    case WARP_FORMAT_S8: return widen_integers(vmovl_s8(vreinterpret_s8_u8(vld1_u8(bytes))));
    default: return widen_integers(vreinterpretq_s16_u16(vmovl_u8(vld1_u8(bytes))));
    }
}

static void widen_register(float *elements, const uint32_t *words, WarpFormat format)
{
    for (size_t i = 0; i < ROWS * depth_of(format); i += 8) {
        float32x4x2_t wide = widen(words, i, format);
        vst1q_f32(elements + i, wide.val[0]);
        vst1q_f32(elements + i + 4, wide.val[1]);
    }
}

/* Eight rows of sums are two registers: one has the even columns, and the other the odd ones. */
static void accumulate(SimdRow *sums, const float *a, const float *columns, size_t depth)
{
    for (size_t parity = 0; parity < 2; parity++) {
        float32x4_t rows[ROWS];
        memcpy(rows, sums[parity], sizeof rows);
        for (size_t k = 0; k < depth; k++) {
            const float *first = columns + parity * depth + k;
            float32x4_t b = {first[0], first[2 * depth], first[4 * depth], first[6 * depth]};
#pragma GCC unroll 8
            for (size_t row = 0; row < ROWS; row++)
                rows[row] = vfmaq_n_f32(rows[row], b, a[row * depth + k]);
        }
        memcpy(sums[parity], rows, sizeof rows);
    }
}

/* The products of bytes, and their sums, are exact in floats. So for integers the sums start at zero, and the addends
 * come last. Both functions take one register. */
static bool is_integer(WarpFormat format)
{
    return format == WARP_FORMAT_S8 || format == WARP_FORMAT_U8;
}

static void start_sums(uint32_t *sums, const uint32_t *addends, WarpFormat format)
{
    if (is_integer(format))
        memset(sums, 0, sizeof(SimdRow));
    else
        memcpy(sums, addends, sizeof(SimdRow));
}

static void finish_sums(uint32_t *sums, const uint32_t *addends, WarpFormat format)
{
    for (size_t lane = 0; is_integer(format) && lane < CPU_WARP_LANES; lane += LANES_PER_ROW) {
        int32x4_t whole = vcvtq_s32_f32(vreinterpretq_f32_u32(vld1q_u32(sums + lane)));
        vst1q_u32(sums + lane, vaddq_u32(vreinterpretq_u32_s32(whole), vld1q_u32(addends + lane)));
    }
}

static void add_product(SimdRow *sums, const uint32_t *a_words, WarpFormat a_format, const float *columns)
{
    float a[ROWS * MAX_DEPTH];
    widen_register(a, a_words, a_format);
    accumulate(sums, a, columns, depth_of(a_format));
}

static void multiply(SimdRow *results, const SimdRow *operands, uint8_t *shared)
{
    (void)shared;
    WarpFormat a_format = (uint8_t)(operands[0][0] >> WARP_FORM_A_SHIFT),
               b_format = (uint8_t)(operands[0][0] >> WARP_FORM_B_SHIFT);
    const SimdRow *addends = operands + 1, *factors = addends + SUM_REGISTERS;
    for (size_t i = 0; i < SUM_REGISTERS; i++)
        start_sums(results[i], addends[i], a_format);
    for (unsigned steps = form_count(operands); steps; steps--, factors += 3) {
        float columns[ROWS * MAX_DEPTH];
        widen_register(columns, factors[2], b_format);
        for (size_t half = 0; half < 2; half++)
            add_product(results + 2 * half, factors[half], a_format, columns);
    }
    for (size_t i = 0; i < SUM_REGISTERS; i++)
        finish_sums(results[i], addends[i], a_format);
}

void simd_multiply_run(const SimdRowBases *bases, const SimdPlace *operands, const SimdPlace *results,
                       const WarpProducts *products)
{
    float columns[WARP_MAX_B_REGISTERS][ROWS * MAX_DEPTH];
    for (size_t i = 0; i < products->b_count; i++)
        widen_register(columns[i], simd_row_at(bases, operands[products->b[i]]), products->b_format);
    for (const WarpChain *chain = products->chains; chain < products->chains + products->chain_count; chain++) {
        SimdRow sums[SUM_REGISTERS];
        for (size_t i = 0; i < SUM_REGISTERS; i++)
            start_sums(sums[i], simd_row_at(bases, operands[chain->c[i]]), products->a_format);
        for (size_t step = 0; step < chain->step_count; step++) {
            for (size_t half = 0; half < 2; half++)
                add_product(sums + 2 * half, simd_row_at(bases, operands[chain->a[step][half]]), products->a_format,
                            columns[chain->b[step]]);
        }
        for (size_t i = 0; i < SUM_REGISTERS; i++) {
            finish_sums(sums[i], simd_row_at(bases, operands[chain->c[i]]), products->a_format);
            memcpy(simd_row_at(bases, *results++), sums[i], sizeof sums[i]);
        }
    }
}

/* ---- Loads and stores ---- */

/* Three rounds of interleaving transpose eight rows of eight halves. */
static void transpose_if_asked(uint16x8_t rows[ROWS], uint32_t form)
{
    for (unsigned round = 0; round < 3 && form & WARP_FORM_TRANSPOSED; round++) {
        uint16x8_t mixed[ROWS];
        for (size_t i = 0; i < ROWS / 2; i++) {
            mixed[2 * i] = vzip1q_u16(rows[i], rows[i + ROWS / 2]);
            mixed[2 * i + 1] = vzip2q_u16(rows[i], rows[i + ROWS / 2]);
        }
        memcpy(rows, mixed, sizeof mixed);
    }
}

static void load_matrix(uint32_t *result, const uint8_t *shared, const int32_t *offsets, uint32_t form)
{
    uint16x8_t rows[ROWS];
    for (size_t row = 0; row < ROWS; row++)
        memcpy(&rows[row], shared + offsets[row], ROW_BYTES);
    transpose_if_asked(rows, form);
    memcpy(result, rows, sizeof rows);
}

static void load_matrices(SimdRow *results, const SimdRow *operands, uint8_t *shared)
{
    for (size_t matrix = 0; matrix < form_count(operands); matrix++)
        load_matrix(results[matrix], shared, (const int32_t *)operands[1] + matrix * ROWS, operands[0][0]);
}

void simd_load_matrices(const SimdRowBases *bases, const int32_t *offsets, const SimdPlace *results,
                        const uint8_t *shared, uint32_t form)
{
    for (size_t matrix = 0; matrix < (form & WARP_FORM_COUNT_MASK); matrix++)
        load_matrix(simd_row_at(bases, results[matrix]), shared, offsets + matrix * ROWS, form);
}

static void store_matrices(SimdRow *results, const SimdRow *operands, uint8_t *shared)
{
    (void)results;
    const int32_t *offsets = (const int32_t *)operands[1];
    for (size_t matrix = 0; matrix < form_count(operands); matrix++, offsets += ROWS) {
        uint16x8_t rows[ROWS];
        memcpy(rows, operands[2 + matrix], sizeof rows);
        transpose_if_asked(rows, operands[0][0]);
        for (size_t row = 0; row < ROWS; row++)
            memcpy(shared + offsets[row], &rows[row], ROW_BYTES);
    }
}

const SimdWarpRoutine simd_warp_routines[WARP_ROUTINE_COUNT] = {
    [WARP_ROUTINE_MULTIPLY] = multiply,
    [WARP_ROUTINE_LOAD] = load_matrices,
    [WARP_ROUTINE_STORE] = store_matrices,
};
