/* Matrix instructions for a whole warp at once, in AVX2. A register of all lanes is, as it lies in memory, eight rows
 * of 16 bytes. Sums are formed in the same order as in the portable lowering, and so have the same bits. */
#include "target/abi/cpu_simd.h"
#include "target/abi/cpu_warp_routines.h"

#include <immintrin.h>

#define ROUTINE static __attribute__((target("avx2,fma,f16c")))
#define INLINE ROUTINE inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

enum { ROWS = 8, LANES_PER_ROW = 4, MAX_DEPTH = 16 };

static unsigned form_count(const SimdRow *operands)
{
    return operands[0][0] & WARP_FORM_COUNT_MASK;
}

INLINE __m128i load_row(const void *rows, size_t row)
{
    return _mm_loadu_si128((const __m128i *)rows + row);
}

/* ---- Multiplication ---- */

INLINE __m128i load_bytes(const uint32_t *words, size_t index)
{
    return _mm_loadl_epi64((const __m128i *)(words + 2 * index));
}

INLINE __m256 widen_e4m3(__m128i bytes)
{
    __m128i halves = _mm_and_si128(_mm_slli_epi16(_mm_cvtepi8_epi16(bytes), 7), _mm_set1_epi16((short)0xbf80));
    __m128i all_ones = _mm_set1_epi16(0x3f80), is_nan = _mm_cmpeq_epi16(_mm_and_si128(halves, all_ones), all_ones);
    return _mm256_mul_ps(_mm256_cvtph_ps(_mm_or_si128(halves, is_nan)), _mm256_set1_ps(0x1p8f));
}

/* Eight elements of a register, from element 8 * index. */
INLINE __m256 widen(const uint32_t *words, size_t index, WarpFormat format)
{
    switch (format) {
    case WARP_FORMAT_TF32:
        return _mm256_castsi256_ps(_mm256_and_si256(((const __m256i *)words)[index], _mm256_set1_epi32(~0x1fff)));
    case WARP_FORMAT_F16: return _mm256_cvtph_ps(load_row(words, index));
    case WARP_FORMAT_BF16:
        return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_row(words, index)), 16));
    case WARP_FORMAT_E4M3: return widen_e4m3(load_bytes(words, index));
    case WARP_FORMAT_E5M2: return _mm256_cvtph_ps(_mm_unpacklo_epi8(_mm_setzero_si128(), load_bytes(words, index)));
    case WARP_FORMAT_S8: return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(load_bytes(words, index)));
    default: return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(load_bytes(words, index)));
    }
}

INLINE void widen_all(float *elements, const uint32_t *words, WarpFormat format, size_t depth)
{
    UNROLLED
    for (size_t i = 0; i < depth; i++)
        _mm256_store_ps(elements + 8 * i, widen(words, i, format));
}

/* A and B may have different formats of 8 bits, so those are told apart for each register. */
ROUTINE void widen_bytes(float *elements, const uint32_t *words, WarpFormat format)
{
    switch (format) {
    case WARP_FORMAT_E4M3: widen_all(elements, words, WARP_FORMAT_E4M3, MAX_DEPTH); break;
    case WARP_FORMAT_E5M2: widen_all(elements, words, WARP_FORMAT_E5M2, MAX_DEPTH); break;
    case WARP_FORMAT_S8: widen_all(elements, words, WARP_FORMAT_S8, MAX_DEPTH); break;
    default: widen_all(elements, words, WARP_FORMAT_U8, MAX_DEPTH);
    }
}

/* `depth` is the number of elements in a row. */
INLINE void widen_register(float *elements, const uint32_t *words, WarpFormat format, size_t depth)
{
    if (depth == MAX_DEPTH)
        widen_bytes(elements, words, format);
    else
        widen_all(elements, words, format, depth);
}

/* Turns B's eight columns into its rows, each with the even columns first, as a lane's two sums are ordered. */
INLINE void transpose_columns(__m256 *rows, const float *columns, size_t depth)
{
    UNROLLED
    for (size_t k = 0; k < depth; k += 4) {
        __m256 pairs[4];
        UNROLLED
        for (size_t i = 0; i < 4; i++)
            pairs[i] = _mm256_loadu2_m128(columns + (2 * i + 1) * depth + k, columns + 2 * i * depth + k);
        __m256 low01 = _mm256_unpacklo_ps(pairs[0], pairs[1]), high01 = _mm256_unpackhi_ps(pairs[0], pairs[1]);
        __m256 low23 = _mm256_unpacklo_ps(pairs[2], pairs[3]), high23 = _mm256_unpackhi_ps(pairs[2], pairs[3]);
        rows[k] = _mm256_shuffle_ps(low01, low23, 0x44);
        rows[k + 1] = _mm256_shuffle_ps(low01, low23, 0xee);
        rows[k + 2] = _mm256_shuffle_ps(high01, high23, 0x44);
        rows[k + 3] = _mm256_shuffle_ps(high01, high23, 0xee);
    }
}

/* Eight rows of sums, which are two registers. */
INLINE void accumulate(SimdRow *results, const SimdRow *sums, const float *a, const __m256 *b, size_t depth)
{
    __m256 rows[ROWS];
    UNROLLED
    for (size_t row = 0; row < ROWS; row++)
        rows[row] = _mm256_castsi256_ps(_mm256_set_m128i(load_row(sums[1], row), load_row(sums[0], row)));
    for (size_t k = 0; k < depth; k++) {
        UNROLLED
        for (size_t row = 0; row < ROWS; row++)
            rows[row] = _mm256_fmadd_ps(_mm256_broadcast_ss(&a[row * depth + k]), b[k], rows[row]);
    }
    UNROLLED
    for (size_t row = 0; row < ROWS; row++)
        _mm256_storeu2_m128((float *)results[1] + LANES_PER_ROW * row, (float *)results[0] + LANES_PER_ROW * row,
                            rows[row]);
}

INLINE void multiply_steps(SimdRow *results, const SimdRow *sums, const SimdRow *operands, WarpFormat a_format,
                           WarpFormat b_format, unsigned depth)
{
    _Alignas(32) float a[2][ROWS * MAX_DEPTH], columns[ROWS * MAX_DEPTH];
    __m256 b[MAX_DEPTH];
    const SimdRow *factors = operands + 5;
    for (unsigned steps = form_count(operands); steps; steps--, factors += 3, sums = results) {
        widen_register(columns, factors[2], b_format, depth);
        widen_register(a[0], factors[0], a_format, depth);
        widen_register(a[1], factors[1], a_format, depth);
        transpose_columns(b, columns, depth);
        accumulate(results, sums, a[0], b, depth);
        accumulate(results + 2, sums + 2, a[1], b, depth);
    }
}

/* The products of bytes, and their sums, are exact in floats. */
ROUTINE void multiply_integers(SimdRow *results, const SimdRow *operands, WarpFormat a_format, WarpFormat b_format)
{
    static const SimdRow zeros[4];
    multiply_steps(results, zeros, operands, a_format, b_format, MAX_DEPTH);
    __m256i *sums = (__m256i *)results;
    for (size_t i = 0; i < sizeof zeros / sizeof *sums; i++)
        sums[i] =
            _mm256_add_epi32(_mm256_cvtps_epi32(_mm256_castsi256_ps(sums[i])), ((const __m256i *)(operands + 1))[i]);
}

ROUTINE void multiply(SimdRow *results, const SimdRow *operands, uint8_t *shared)
{
    (void)shared;
    WarpFormat a_format = (uint8_t)(operands[0][0] >> WARP_FORM_A_SHIFT),
               b_format = (uint8_t)(operands[0][0] >> WARP_FORM_B_SHIFT);
    const SimdRow *sums = operands + 1;
    switch (a_format) {
    case WARP_FORMAT_F16: multiply_steps(results, sums, operands, WARP_FORMAT_F16, WARP_FORMAT_F16, 8); break;
    case WARP_FORMAT_BF16: multiply_steps(results, sums, operands, WARP_FORMAT_BF16, WARP_FORMAT_BF16, 8); break;
    case WARP_FORMAT_TF32: multiply_steps(results, sums, operands, WARP_FORMAT_TF32, WARP_FORMAT_TF32, 4); break;
    case WARP_FORMAT_E4M3:
    case WARP_FORMAT_E5M2: multiply_steps(results, sums, operands, a_format, b_format, MAX_DEPTH); break;
    default: multiply_integers(results, operands, a_format, b_format);
    }
}

/* ---- Runs of products ----
 *
 * The sums stay as they lie in their registers, where a lane has its row's even or odd column of a pair. So for each
 * k, A is spread to give every lane its row's element, and B's four even or four odd columns repeat in every row. */

typedef float SpreadRow[CPU_WARP_LANES];

/* The lanes of a chain's C, and its factors. */
typedef struct ChainOperands {
    const SimdRow *sums[4];
    const SpreadRow *a[2];                 /* for the upper and the lower eight rows, a row for each k of all steps */
    const __m256 *b[WARP_MAX_CHAIN_STEPS]; /* for each k of a step, the even columns and then the odd */
    size_t steps, depth;
} ChainOperands;

static size_t depth_of(WarpFormat format)
{
    return format == WARP_FORMAT_TF32 ? 4 : format <= WARP_FORMAT_BF16 ? 8 : MAX_DEPTH;
}

ROUTINE void widen_any(float *elements, const uint32_t *words, WarpFormat format)
{
    switch (format) {
    case WARP_FORMAT_F16: widen_all(elements, words, WARP_FORMAT_F16, 8); break;
    case WARP_FORMAT_BF16: widen_all(elements, words, WARP_FORMAT_BF16, 8); break;
    case WARP_FORMAT_TF32: widen_all(elements, words, WARP_FORMAT_TF32, 4); break;
    default: widen_bytes(elements, words, format);
    }
}

ROUTINE void spread_register(SpreadRow *spread, const uint32_t *words, WarpFormat format, size_t depth)
{
    _Alignas(32) float a[ROWS * MAX_DEPTH];
    widen_any(a, words, format);
    for (size_t k = 0; k < depth; k += 4) {
        UNROLLED
        for (size_t row = 0; row < ROWS; row += 2) {
            __m256 four = _mm256_loadu2_m128(a + (row + 1) * depth + k, a + row * depth + k);
            _mm256_store_ps(spread[k] + LANES_PER_ROW * row, _mm256_shuffle_ps(four, four, 0x00));
            _mm256_store_ps(spread[k + 1] + LANES_PER_ROW * row, _mm256_shuffle_ps(four, four, 0x55));
            _mm256_store_ps(spread[k + 2] + LANES_PER_ROW * row, _mm256_shuffle_ps(four, four, 0xaa));
            _mm256_store_ps(spread[k + 3] + LANES_PER_ROW * row, _mm256_shuffle_ps(four, four, 0xff));
        }
    }
}

/* Both widths keep eight vectors of sums: four of A by B's even and odd columns. AVX2 takes one half at a time. */
#define DEFINE_ADD_PRODUCTS(name, features, Vector, repeat, multiply_add)                                              \
    static __attribute__((target(features))) void name(SimdRow *results, const ChainOperands *chain)                   \
    {                                                                                                                  \
        enum { PER_ROW = sizeof(SimdRow) / sizeof(Vector), AT_ONCE = 4 };                                              \
        for (size_t half = 0; half < 2; half += AT_ONCE / PER_ROW) {                                                   \
            Vector sums[AT_ONCE][2];                                                                                   \
            UNROLLED                                                                                                   \
            for (size_t i = 0; i < 2 * AT_ONCE; i++)                                                                   \
                sums[i / 2][i % 2] =                                                                                   \
                    ((const Vector *)chain->sums[2 * (half + i / 2 / PER_ROW) + i % 2])[i / 2 % PER_ROW];              \
            for (size_t step = 0, at = 0; step < chain->steps; step++)                                                 \
                for (const __m256 *b = chain->b[step], *end = b + chain->depth; b < end; b++, at++) {                  \
                    Vector even = repeat((const __m128 *)b), odd = repeat((const __m128 *)b + 1);                      \
                    UNROLLED                                                                                           \
                    for (size_t i = 0; i < AT_ONCE; i++) {                                                             \
                        Vector a = ((const Vector *)chain->a[half + i / PER_ROW][at])[i % PER_ROW];                    \
                        __asm__("" : "+v"(a)); /* or it is loaded twice */                                             \
                        sums[i][0] = multiply_add(a, even, sums[i][0]);                                                \
                        sums[i][1] = multiply_add(a, odd, sums[i][1]);                                                 \
                    }                                                                                                  \
                }                                                                                                      \
            UNROLLED                                                                                                   \
            for (size_t i = 0; i < 2 * AT_ONCE; i++)                                                                   \
                ((Vector *)results[2 * (half + i / 2 / PER_ROW) + i % 2])[i / 2 % PER_ROW] = sums[i / 2][i % 2];       \
        }                                                                                                              \
    }
#define REPEAT_IN_512(four) _mm512_broadcast_f32x4(*(four))
DEFINE_ADD_PRODUCTS(add_products_256, "avx2,fma", __m256, _mm256_broadcast_ps, _mm256_fmadd_ps)
DEFINE_ADD_PRODUCTS(add_products_512, "avx512f", __m512, REPEAT_IN_512, _mm512_fmadd_ps)

/* The products of a chain of bytes, and their sums, are still exact in floats. */
ROUTINE void add_integer_sums(SimdRow *results, const SimdRow *operands, const WarpChain *chain)
{
    for (size_t i = 0; i < COUNT_OF(chain->c); i++)
        for (size_t at = 0; at < sizeof(SimdRow) / sizeof(__m256i); at++) {
            __m256i *sum = (__m256i *)results[i] + at;
            *sum = _mm256_add_epi32(_mm256_cvtps_epi32(_mm256_castsi256_ps(*sum)),
                                    ((const __m256i *)operands[chain->c[i]])[at]);
        }
}

ROUTINE void multiply_many(SimdRow *results, const SimdRow *operands, uint8_t *table)
{
    static _Alignas(64) const SimdRow zeros;
    const WarpProducts *products = (const WarpProducts *)table;
    size_t depth = depth_of(products->a_format);
    bool is_integer = products->a_format >= WARP_FORMAT_S8;
    _Alignas(64) SpreadRow a[2][WARP_MAX_CHAIN_STEPS * MAX_DEPTH];
    __m256 b[WARP_MAX_B_REGISTERS * MAX_DEPTH];
    for (size_t i = 0; i < products->b_count; i++) {
        _Alignas(32) float columns[ROWS * MAX_DEPTH];
        widen_any(columns, operands[products->b[i]], products->b_format);
        transpose_columns(b + i * depth, columns, depth);
    }
    for (const WarpChain *chain = products->chains; chain < products->chains + products->chain_count; chain++) {
        bool has_new_a = chain == products->chains || chain->step_count != chain[-1].step_count ||
                         memcmp(chain->a, chain[-1].a, sizeof chain->a) != 0;
        for (size_t i = 0; has_new_a && i < 2 * (size_t)chain->step_count; i++)
            spread_register(a[i % 2] + i / 2 * depth, operands[chain->a[i / 2][i % 2]], products->a_format, depth);
        ChainOperands factors;
        factors.a[0] = a[0];
        factors.a[1] = a[1];
        factors.steps = chain->step_count;
        factors.depth = depth;
        for (size_t i = 0; i < COUNT_OF(chain->c); i++)
            factors.sums[i] = is_integer ? &zeros : &operands[chain->c[i]];
        for (size_t step = 0; step < chain->step_count; step++)
            factors.b[step] = b + chain->b[step] * depth;
        (__builtin_cpu_supports("avx512f") ? add_products_512 : add_products_256)(results, &factors);
        if (is_integer)
            add_integer_sums(results, operands, chain);
        results += COUNT_OF(chain->c);
    }
}

/* ---- Loads and stores ---- */

/* Three rounds of interleaving transpose eight rows of eight halves. */
INLINE void transpose_halves(__m128i rows[ROWS])
{
    UNROLLED
    for (unsigned round = 0; round < 3; round++) {
        __m128i mixed[ROWS];
        UNROLLED
        for (size_t i = 0; i < ROWS / 2; i++) {
            mixed[2 * i] = _mm_unpacklo_epi16(rows[i], rows[i + ROWS / 2]);
            mixed[2 * i + 1] = _mm_unpackhi_epi16(rows[i], rows[i + ROWS / 2]);
        }
        UNROLLED
        for (size_t i = 0; i < ROWS; i++)
            rows[i] = mixed[i];
    }
}

ROUTINE void load_matrices(SimdRow *results, const SimdRow *operands, uint8_t *shared)
{
    const int32_t *offsets = (const int32_t *)operands[1];
    for (size_t matrix = 0; matrix < form_count(operands); matrix++, offsets += ROWS) {
        __m128i rows[ROWS];
        UNROLLED
        for (size_t row = 0; row < ROWS; row++)
            rows[row] = load_row(shared + offsets[row], 0);
        if (operands[0][0] & WARP_FORM_TRANSPOSED)
            transpose_halves(rows);
        UNROLLED
        for (size_t row = 0; row < ROWS; row += 2) /* as wide as they will be read */
            _mm256_store_si256((__m256i *)results[matrix] + row / 2, _mm256_set_m128i(rows[row + 1], rows[row]));
    }
}

ROUTINE void store_matrices(SimdRow *results, const SimdRow *operands, uint8_t *shared)
{
    (void)results;
    const int32_t *offsets = (const int32_t *)operands[1];
    for (size_t matrix = 0; matrix < form_count(operands); matrix++, offsets += ROWS) {
        __m128i rows[ROWS];
        UNROLLED
        for (size_t row = 0; row < ROWS; row++)
            rows[row] = load_row(operands[2 + matrix], row);
        if (operands[0][0] & WARP_FORM_TRANSPOSED)
            transpose_halves(rows);
        UNROLLED
        for (size_t row = 0; row < ROWS; row++)
            _mm_storeu_si128((__m128i *)(shared + offsets[row]), rows[row]);
    }
}

const SimdWarpRoutine simd_warp_routines[WARP_ROUTINE_COUNT] = {
    [WARP_ROUTINE_MULTIPLY] = multiply,
    [WARP_ROUTINE_LOAD] = load_matrices,
    [WARP_ROUTINE_STORE] = store_matrices,
    [WARP_ROUTINE_MULTIPLY_MANY] = multiply_many,
};
