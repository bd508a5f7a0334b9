/* Gathers and scatters for wide code. They live here and not in each image, where a branch for every lane of every
 * access would take most of the compile time. Eight lanes that are all active move as vectors. */
#include "device/cpu/check/checker.h"
#include "device/cpu/gangs.h"
#include "device/cpu/pending_sums.h"
#include "host/host.h"
#include "host/matrix.h"

enum { GROUP = 8, GROUP_LANES = (1 << GROUP) - 1 };

#define INLINE static inline __attribute__((always_inline))

typedef uint32_t Words4 __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint32_t Words8 __attribute__((vector_size(32), aligned(1), may_alias));

/* Within each half of the vectors. */
INLINE void transpose(Words8 *v)
{
    Words8 a = __builtin_shufflevector(v[0], v[1], 0, 8, 1, 9, 4, 12, 5, 13);
    Words8 b = __builtin_shufflevector(v[0], v[1], 2, 10, 3, 11, 6, 14, 7, 15);
    Words8 c = __builtin_shufflevector(v[2], v[3], 0, 8, 1, 9, 4, 12, 5, 13);
    Words8 d = __builtin_shufflevector(v[2], v[3], 2, 10, 3, 11, 6, 14, 7, 15);
    v[0] = __builtin_shufflevector(a, c, 0, 1, 8, 9, 4, 5, 12, 13);
    v[1] = __builtin_shufflevector(a, c, 2, 3, 10, 11, 6, 7, 14, 15);
    v[2] = __builtin_shufflevector(b, d, 0, 1, 8, 9, 4, 5, 12, 13);
    v[3] = __builtin_shufflevector(b, d, 2, 3, 10, 11, 6, 7, 14, 15);
}

INLINE uint8_t *address(uint8_t *base, int64_t offset)
{
    return (uint8_t *)((uintptr_t)base + (uintptr_t)offset); /* the base may be NULL */
}

INLINE void gather_quads(uint8_t *rows, uint8_t *base, const int64_t *offsets)
{
    Words8 v[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        v[i] = __builtin_shufflevector(*(Words4 *)address(base, offsets[i]), *(Words4 *)address(base, offsets[i + 4]),
                                       0, 1, 2, 3, 4, 5, 6, 7);
    transpose(v);
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        *(Words8 *)(rows + i * sizeof(SimdRow)) = v[i];
}

INLINE void scatter_quads(const uint8_t *rows, uint8_t *base, const int64_t *offsets)
{
    Words8 v[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        v[i] = *(const Words8 *)(rows + i * sizeof(SimdRow));
    transpose(v);
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        *(Words4 *)address(base, offsets[i]) = __builtin_shufflevector(v[i], v[i], 0, 1, 2, 3);
        *(Words4 *)address(base, offsets[i + 4]) = __builtin_shufflevector(v[i], v[i], 4, 5, 6, 7);
    }
}

/* Wide code reads the row back as vectors, which is quick only if it was written as vectors. */
INLINE void gather_words(uint8_t *row, uint8_t *base, const int64_t *offsets)
{
    uint32_t words[GROUP];
#pragma GCC unroll 8
    for (int i = 0; i < GROUP; i++)
        memcpy(&words[i], address(base, offsets[i]), sizeof *words);
    *(Words8 *)row = (Words8){words[0], words[1], words[2], words[3], words[4], words[5], words[6], words[7]};
}

INLINE void move_lane(uint8_t *element, uint8_t *record, size_t size, size_t count, bool stores)
{
#pragma GCC unroll 4
    for (size_t field = 0; field < count; field++, element += size * CPU_WARP_LANES, record += size)
        memcpy(stores ? record : element, stores ? element : record, size);
}

INLINE void move_group(uint8_t *rows, uint8_t *base, const int64_t *offsets, size_t size, size_t count, bool stores)
{
    if (size == 4 && count == 4 && stores) {
        scatter_quads(rows, base, offsets);
    } else if (size == 4 && count == 4) {
        gather_quads(rows, base, offsets);
    } else if (size == 4 && count == 1 && !stores) {
        gather_words(rows, base, offsets);
    } else {
#pragma GCC unroll 8
        for (int i = 0; i < GROUP; i++)
            move_lane(rows + i * size, address(base, offsets[i]), size, count, stores);
    }
}

INLINE void move(uint8_t *rows, uint8_t *base, const int64_t *offsets, uint32_t lanes, size_t size, size_t count,
                 bool stores)
{
    for (; (lanes & GROUP_LANES) == GROUP_LANES; lanes >>= GROUP, rows += GROUP * size, offsets += GROUP)
        move_group(rows, base, offsets, size, count, stores);
    for (; lanes; lanes &= lanes - 1) {
        size_t lane = __builtin_ctz(lanes);
        move_lane(rows + lane * size, address(base, offsets[lane]), size, count, stores);
    }
}

#define TRANSFER(name, size, count, stores)                                                                            \
    CPU_VECTOR_CLONES static void name##_##size##x##count(void *rows, uint8_t *base, const int64_t *offsets,           \
                                                          uint32_t lanes)                                              \
    {                                                                                                                  \
        move(rows, base, offsets, lanes, size, count, stores);                                                         \
    }
#define TRANSFERS_OF(name, size, stores)                                                                               \
    TRANSFER(name, size, 1, stores) TRANSFER(name, size, 2, stores) TRANSFER(name, size, 4, stores)
#define TRANSFERS(size) TRANSFERS_OF(gather, size, false) TRANSFERS_OF(scatter, size, true)
TRANSFERS(1)
TRANSFERS(2)
TRANSFERS(4)
TRANSFERS(8)

TRANSFER(gather, 16, 1, false)
TRANSFER(gather, 32, 1, false)
TRANSFER(scatter, 16, 1, true)
TRANSFER(scatter, 32, 1, true)

INLINE uint64_t scaled(uint32_t index, int64_t scale, bool is_signed)
{
    uint32_t bias = is_signed ? 1u << 31 : 0;
    return ((uint64_t)(index + bias) - bias) * (uint64_t)scale;
}

CPU_VECTOR_CLONES static void spread(int64_t *restrict offsets, uint32_t first, const int64_t *restrict steps,
                                     int64_t scale, uint32_t is_signed)
{
    for (int lane = 0; lane < CPU_WARP_LANES; lane++)
        offsets[lane] = (int64_t)scaled(first + (uint32_t)steps[lane], scale, is_signed);
}

CPU_VECTOR_CLONES static void stage_indexed(void *records, uint8_t *base, uint32_t index, const SimdIndexing *indexing,
                                            uint32_t lanes)
{
    int64_t offsets[CPU_WARP_LANES];
    for (int lane = 0; lane < CPU_WARP_LANES; lane++)
        offsets[lane] =
            (int64_t)(scaled(index + (uint32_t)indexing->steps[lane], indexing->scale, indexing->is_signed) +
                      indexing->extras[lane]);
    (indexing->stores ? simd_runtime.unstage : simd_runtime.stage)[indexing->size_bits](records, base, offsets, lanes);
}

static void copy(uint8_t *to, const int64_t *to_offsets, uint8_t *from, const int64_t *from_offsets, uint32_t lanes)
{
    for (; lanes; lanes &= lanes - 1) {
        size_t lane = __builtin_ctz(lanes);
        *(Words4 *)address(to, to_offsets[lane]) = *(Words4 *)address(from, from_offsets[lane]);
    }
}

#define BY_COUNT(name, size) {name##_##size##x1, name##_##size##x2, name##_##size##x4}
#define BY_SIZE(name) {BY_COUNT(name, 1), BY_COUNT(name, 2), BY_COUNT(name, 4), BY_COUNT(name, 8)}

#define WHOLE_RECORDS(name) {name##_1x1, name##_2x1, name##_4x1, name##_8x1, name##_16x1, name##_32x1}

const SimdRuntime simd_runtime = {
    .run_block = gangs_run_block,
    .split = gangs_split,
    .spread = spread,
    .gather = BY_SIZE(gather),
    .scatter = BY_SIZE(scatter),
    .warp_routines = simd_warp_routines,
    .misaligned = gangs_misaligned,
    .copy = copy,
    .multiply_run = simd_multiply_run,
    .load_matrices = simd_load_matrices,
    .stage = WHOLE_RECORDS(gather),
    .unstage = WHOLE_RECORDS(scatter),
    .stage_indexed = stage_indexed,
    .add_later = {pending_sums_add_words, pending_sums_add_long_words},
    .check = &checker_wide_calls,
};
