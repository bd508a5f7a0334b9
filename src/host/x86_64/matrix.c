/* Matrix instructions for a whole warp at once, in AVX2. A register of all lanes is, as it lies in memory, eight rows
 * of 16 bytes. Sums are formed in the same order as in the portable lowering, and so have the same bits. */
#include "host/matrix.h"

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
 * The sums stay as they lie in their registers, where a lane has its row's even or odd column of a pair. A factor is
 * widened to planes, each of which has four k of every row. For each k, a shuffle of A's plane gives every lane its
 * row's element, and B's four even or four odd columns repeat in every row. */

enum { PLANE_DEPTH = 4, MAX_PLANES = MAX_DEPTH / PLANE_DEPTH, SUM_REGISTERS = 4, MAX_BATCH = 4 };

typedef float Plane[ROWS * PLANE_DEPTH];

typedef struct ProductRun {
    SimdRowBases bases;
    const SimdPlace *operands;
    size_t plane_bits; /* the logarithm of the number of planes in a register */
    bool is_integer;
    _Alignas(64) Plane a[2][WARP_MAX_CHAIN_STEPS * MAX_PLANES]; /* for the upper and the lower eight rows */
    Plane b[WARP_MAX_B_REGISTERS * MAX_PLANES];                 /* for each k, the even columns and then the odd */
} ProductRun;

INLINE void widen_to_planes(Plane *planes, const uint32_t *words, WarpFormat format, size_t depth)
{
    UNROLLED
    for (size_t i = 0; i < depth; i++) {
        size_t low = 2 * i, high = low + 1, count = depth / PLANE_DEPTH;
        _mm256_storeu2_m128(planes[high % count] + high / count * PLANE_DEPTH,
                            planes[low % count] + low / count * PLANE_DEPTH, widen(words, i, format));
    }
}

/* Two rows at a time, which spares half of the stores. */
INLINE void widen_halves_to_planes(Plane *planes, const uint32_t *words, WarpFormat format)
{
    UNROLLED
    for (size_t i = 0; i < ROWS / 2; i++) {
        __m256i sorted = _mm256_permute4x64_epi64(((const __m256i *)words)[i], 0xd8);
        __m128i quads[] = {_mm256_castsi256_si128(sorted), _mm256_extracti128_si256(sorted, 1)};
        ((__m256 *)planes[0])[i] = widen((const uint32_t *)quads, 0, format);
        ((__m256 *)planes[1])[i] = widen((const uint32_t *)quads, 1, format);
    }
}

INLINE void widen_factor(Plane *planes, const uint32_t *words, WarpFormat format)
{
    switch (format) {
    case WARP_FORMAT_F16: widen_halves_to_planes(planes, words, WARP_FORMAT_F16); break;
    case WARP_FORMAT_BF16: widen_halves_to_planes(planes, words, WARP_FORMAT_BF16); break;
    case WARP_FORMAT_TF32: widen_all(planes[0], words, WARP_FORMAT_TF32, PLANE_DEPTH); break;
    case WARP_FORMAT_E4M3: widen_to_planes(planes, words, WARP_FORMAT_E4M3, MAX_DEPTH); break;
    case WARP_FORMAT_E5M2: widen_to_planes(planes, words, WARP_FORMAT_E5M2, MAX_DEPTH); break;
    case WARP_FORMAT_S8: widen_to_planes(planes, words, WARP_FORMAT_S8, MAX_DEPTH); break;
    default: widen_to_planes(planes, words, WARP_FORMAT_U8, MAX_DEPTH);
    }
}

/* With AVX-512, one permutation of a register's 64 halves sorts them for a plane, also as B needs them. */
#define WIDE_ROUTINE static __attribute__((target("avx512f,avx512bw,fma,f16c")))
#define EIGHT(place, first)                                                                                            \
    place(first), place((first) + 1), place((first) + 2), place((first) + 3), place((first) + 4), place((first) + 5),  \
        place((first) + 6), place((first) + 7)
#define ALL_HALVES(place)                                                                                              \
    {EIGHT(place, 0),  EIGHT(place, 8),  EIGHT(place, 16), EIGHT(place, 24),                                           \
     EIGHT(place, 32), EIGHT(place, 40), EIGHT(place, 48), EIGHT(place, 56)}
#define PLACE_IN_A(i) ((i) % 32 / 4 * 8 + (i) / 32 * 4 + (i) % 4)
#define PLACE_IN_B(i) (((i) % 4 * 2 + (i) % 8 / 4) * 8 + (i) / 8)

typedef uint16_t HalfOrder[2 * CPU_WARP_LANES];
static _Alignas(64) const HalfOrder order_of_a = ALL_HALVES(PLACE_IN_A), order_of_b = ALL_HALVES(PLACE_IN_B);

WIDE_ROUTINE void widen_halves_in_order(Plane *planes, const uint32_t *words, WarpFormat format, const HalfOrder order)
{
    const __m512i *halves = (const __m512i *)words;
    UNROLLED
    for (size_t plane = 0; plane < 2; plane++) {
        __m512i sorted = _mm512_permutex2var_epi16(halves[0], ((const __m512i *)order)[plane], halves[1]);
        __m256i parts[] = {_mm512_castsi512_si256(sorted), _mm512_extracti64x4_epi64(sorted, 1)};
        UNROLLED
        for (size_t i = 0; i < 2; i++)
            ((__m512 *)planes[plane])[i] =
                format == WARP_FORMAT_F16 ? _mm512_cvtph_ps(parts[i])
                                          : _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(parts[i]), 16));
    }
}

/* A few chains with the same A. A column is the even or the odd columns of one chain. */
typedef struct Batch {
    const uint32_t *addends[2 * MAX_BATCH][2]; /* for each column, in the upper and the lower eight rows */
    uint32_t *results[2 * MAX_BATCH][2];
    const __m128 *b[WARP_MAX_CHAIN_STEPS * MAX_PLANES][MAX_BATCH];
    size_t planes;
} Batch;

INLINE void gather_batch(Batch *batch, const ProductRun *run, const WarpChain *chains, const SimdPlace *results,
                         size_t width)
{
    UNROLLED
    for (size_t i = 0; i < width * SUM_REGISTERS; i++) {
        size_t chain = i / SUM_REGISTERS, sum = i % SUM_REGISTERS, column = 2 * chain + sum % 2;
        batch->addends[column][sum / 2] = simd_row_at(&run->bases, run->operands[chains[chain].c[sum]]);
        batch->results[column][sum / 2] = simd_row_at(&run->bases, results[i]);
    }
    batch->planes = chains->step_count << run->plane_bits;
    for (size_t at = 0; at < batch->planes; at++) {
        size_t step = at >> run->plane_bits, plane = at - (step << run->plane_bits);
        UNROLLED
        for (size_t chain = 0; chain < width; chain++)
            batch->b[at][chain] = (const __m128 *)run->b[(chains[chain].b[step] << run->plane_bits) + plane];
    }
}

/* A tile is `count` vectors from the `first`, of the sums in each column of `width` chains. The products of a chain of
 * bytes, and their sums, are exact in floats, so integers are added last. */
#define DEFINE_ADD_TILE(name, features, Vector, repeat, shuffle, multiply_add)                                         \
    static inline __attribute__((target(features), always_inline)) void name(                                          \
        const ProductRun *run, const Batch *batch, size_t width, size_t first, size_t count)                           \
    {                                                                                                                  \
        typedef int32_t Signed __attribute__((vector_size(sizeof(Vector))));                                           \
        typedef uint32_t Words __attribute__((vector_size(sizeof(Vector))));                                           \
        enum { PER_ROW = sizeof(SimdRow) / sizeof(Vector), MAX_COUNT = 4 };                                            \
        Vector sums[2 * MAX_BATCH][MAX_COUNT] = {0};                                                                   \
        if (!run->is_integer) {                                                                                        \
            EACH_SUM(column, i)                                                                                        \
            sums[column][i] = PART_OF(const Vector, batch->addends[column], i);                                        \
        }                                                                                                              \
        size_t at = 0;                                                                                                 \
        do {                                                                                                           \
            const float *planes[] = {run->a[0][at], run->a[1][at]};                                                    \
            ADD_TERMS(Vector, repeat, shuffle, multiply_add, 0)                                                        \
            ADD_TERMS(Vector, repeat, shuffle, multiply_add, 1)                                                        \
            ADD_TERMS(Vector, repeat, shuffle, multiply_add, 2)                                                        \
            ADD_TERMS(Vector, repeat, shuffle, multiply_add, 3)                                                        \
        } while (++at < batch->planes);                                                                                \
        if (run->is_integer) {                                                                                         \
            EACH_SUM(column, i)                                                                                        \
            sums[column][i] = (Vector)((Words) __builtin_convertvector(sums[column][i], Signed) +                      \
                                       PART_OF(const Words, batch->addends[column], i));                               \
        }                                                                                                              \
        EACH_SUM(column, i)                                                                                            \
        PART_OF(Vector, batch->results[column], i) = sums[column][i];                                                  \
    }
#define EACH_SUM(column, i)                                                                                            \
    UNROLLED for (size_t column = 0; column < 2 * width; column++) UNROLLED for (size_t i = 0; i < count; i++)
#define PART_OF(Type, halves, i) ((Type *)(halves)[(first + (i)) / PER_ROW])[(first + (i)) % PER_ROW]
#define ADD_TERMS(Vector, repeat, shuffle, multiply_add, k)                                                            \
    {                                                                                                                  \
        Vector a[MAX_COUNT];                                                                                           \
        UNROLLED                                                                                                       \
        for (size_t i = 0; i < count; i++)                                                                             \
            a[i] = shuffle(PART_OF(const Vector, planes, i), 0x55 * (k));                                              \
        EACH_SUM(column, i)                                                                                            \
        {                                                                                                              \
            Vector b = repeat(&batch->b[at][column / 2][2 * (k) + column % 2]);                                        \
            Vector sum = multiply_add(a[i], b, sums[column][i]);                                                       \
            __asm__("" : "+v"(sum)); /* or GCC moves the sums from register to register */                             \
            sums[column][i] = sum;                                                                                     \
        }                                                                                                              \
    }
#define REPEAT_IN_512(four) _mm512_broadcast_f32x4(*(four))
DEFINE_ADD_TILE(add_tile_256, "avx2,fma,f16c", __m256, _mm256_broadcast_ps, _mm256_permute_ps, _mm256_fmadd_ps)
DEFINE_ADD_TILE(add_tile_512, "avx512f", __m512, REPEAT_IN_512, _mm512_permute_ps, _mm512_fmadd_ps)

/* Each of these takes the first of so many chains with the same A, and returns how many. */
ROUTINE size_t add_products_256(const ProductRun *run, const WarpChain *chains, size_t count, const SimdPlace *results)
{
    Batch batch;
    if (count == 1) {
        gather_batch(&batch, run, chains, results, 1);
        add_tile_256(run, &batch, 1, 0, 4);
        add_tile_256(run, &batch, 1, 4, 4);
        return 1;
    }
    gather_batch(&batch, run, chains, results, 2);
    UNROLLED
    for (size_t first = 0; first < 8; first += 2)
        add_tile_256(run, &batch, 2, first, 2);
    return 2;
}

WIDE_ROUTINE size_t add_products_512(const ProductRun *run, const WarpChain *chains, size_t count,
                                     const SimdPlace *results)
{
    Batch batch;
    if (count < MAX_BATCH) {
        gather_batch(&batch, run, chains, results, 1);
        add_tile_512(run, &batch, 1, 0, 4);
        return 1;
    }
    gather_batch(&batch, run, chains, results, MAX_BATCH);
    add_tile_512(run, &batch, MAX_BATCH, 0, 2);
    add_tile_512(run, &batch, MAX_BATCH, 2, 2);
    return MAX_BATCH;
}

static bool have_same_a(const WarpChain *one, const WarpChain *other)
{
    return one->step_count == other->step_count && memcmp(one->a, other->a, sizeof one->a) == 0;
}

__attribute__((target("avx2,fma,f16c"))) void simd_multiply_run(const SimdRowBases *bases, const SimdPlace *operands,
                                                                const SimdPlace *results, const WarpProducts *products)
{
    ProductRun run;
    run.bases = *bases;
    run.operands = operands;
    run.plane_bits = products->a_format == WARP_FORMAT_TF32 ? 0 : products->a_format <= WARP_FORMAT_BF16 ? 1 : 2;
    size_t planes = 1 << run.plane_bits;
    run.is_integer = products->a_format >= WARP_FORMAT_S8;
    bool is_wide = __builtin_cpu_supports("avx512bw"), sorts_halves = is_wide && run.plane_bits == 1;
    for (size_t i = 0; i < products->b_count; i++) {
        const uint32_t *words = simd_row_at(bases, operands[products->b[i]]);
        if (sorts_halves)
            widen_halves_in_order(run.b + i * planes, words, products->b_format, order_of_b);
        else
            widen_factor(run.b + i * planes, words, products->b_format);
    }
    for (size_t i = 0; !sorts_halves && i < products->b_count * planes; i++)
        transpose_columns((__m256 *)run.b[i], run.b[i], PLANE_DEPTH);
    const WarpChain *chain = products->chains, *end = chain + products->chain_count;
    while (chain < end) {
        for (size_t i = 0; i < 2 * (size_t)chain->step_count; i++) {
            const uint32_t *words = simd_row_at(bases, operands[chain->a[i / 2][i % 2]]);
            if (sorts_halves)
                widen_halves_in_order(run.a[i % 2] + i / 2 * planes, words, products->a_format, order_of_a);
            else
                widen_factor(run.a[i % 2] + i / 2 * planes, words, products->a_format);
        }
        size_t left = 1;
        while (chain + left < end && have_same_a(chain, chain + left))
            left++;
        for (size_t done; left; left -= done, chain += done, results += done * SUM_REGISTERS)
            done = (is_wide ? add_products_512 : add_products_256)(&run, chain, left, results);
    }
}

/* ---- Loads and stores ---- */

/* `rows` has rows i and i + 4 of eight halves each. They become rows 2i and 2i + 1 of the transpose. */
INLINE void transpose_halves(__m256i *rows)
{
    __m256i pairs[] = {_mm256_unpacklo_epi16(rows[0], rows[1]), _mm256_unpackhi_epi16(rows[0], rows[1]),
                       _mm256_unpacklo_epi16(rows[2], rows[3]), _mm256_unpackhi_epi16(rows[2], rows[3])};
    UNROLLED
    for (size_t i = 0; i < 2; i++) {
        rows[2 * i] = _mm256_permute4x64_epi64(_mm256_unpacklo_epi32(pairs[i], pairs[i + 2]), 0xd8);
        rows[2 * i + 1] = _mm256_permute4x64_epi64(_mm256_unpackhi_epi32(pairs[i], pairs[i + 2]), 0xd8);
    }
}

/* Gathers eight rows, and leaves two in each vector, as wide as they will be read. */
INLINE void gather_matrix(__m256i *matrix, const uint8_t *base, const int32_t *offsets, bool transposes)
{
    __m256i rows[ROWS / 2];
    UNROLLED
    for (size_t i = 0; i < ROWS / 2; i++)
        rows[i] = _mm256_set_m128i(load_row(base + offsets[transposes ? i + 4 : 2 * i + 1], 0),
                                   load_row(base + offsets[transposes ? i : 2 * i], 0));
    if (transposes)
        transpose_halves(rows);
    UNROLLED
    for (size_t i = 0; i < ROWS / 2; i++)
        matrix[i] = rows[i];
}

INLINE void load_matrix(uint32_t *result, const uint8_t *base, const int32_t *offsets, uint32_t form)
{
    if (form & WARP_FORM_TRANSPOSED)
        gather_matrix((__m256i *)result, base, offsets, true);
    else
        gather_matrix((__m256i *)result, base, offsets, false);
}

ROUTINE void load_matrices(SimdRow *results, const SimdRow *operands, uint8_t *shared)
{
    for (size_t matrix = 0; matrix < form_count(operands); matrix++)
        load_matrix(results[matrix], shared, (const int32_t *)operands[1] + matrix * ROWS, operands[0][0]);
}

__attribute__((target("avx2,fma,f16c"))) void simd_load_matrices(const SimdRowBases *bases, const int32_t *offsets,
                                                                 const SimdPlace *results, const uint8_t *shared,
                                                                 uint32_t form)
{
    for (size_t matrix = 0; matrix < (form & WARP_FORM_COUNT_MASK); matrix++)
        load_matrix(simd_row_at(bases, results[matrix]), shared, offsets + matrix * ROWS, form);
}

ROUTINE void store_matrices(SimdRow *results, const SimdRow *operands, uint8_t *shared)
{
    (void)results;
    static const int32_t in_order[ROWS] = {0, 16, 32, 48, 64, 80, 96, 112};
    const int32_t *offsets = (const int32_t *)operands[1];
    for (size_t matrix = 0; matrix < form_count(operands); matrix++, offsets += ROWS) {
        _Alignas(32) SimdRow rows;
        load_matrix(rows, (const uint8_t *)operands[2 + matrix], in_order, operands[0][0]);
        UNROLLED
        for (size_t row = 0; row < ROWS; row++)
            _mm_storeu_si128((__m128i *)(shared + offsets[row]), load_row(rows, row));
    }
}

const SimdWarpRoutine simd_warp_routines[WARP_ROUTINE_COUNT] = {
    [WARP_ROUTINE_MULTIPLY] = multiply,
    [WARP_ROUTINE_LOAD] = load_matrices,
    [WARP_ROUTINE_STORE] = store_matrices,
};
