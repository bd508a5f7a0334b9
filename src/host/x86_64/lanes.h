/* x86-64's part of host/lanes.h. clones.cmake has the flags of each clone. */
#ifndef GPULINK_HOST_X86_64_LANES_H
#define GPULINK_HOST_X86_64_LANES_H

#define HOST_CLONES(X) X(256) X(512)

#if defined(__AVX2__) && defined(__F16C__)
#include <immintrin.h>

#define HOST_HAS_LANE_OPERATIONS

/* A row's vectors fit into argument registers, and a function may be given those without declaring them. */
#define HOST_PASSES_ROWS

static inline void leave_wide_registers(void)
{
    _mm256_zeroupper();
}

static inline uint32_t predicates_to_bits(const EightWords words[4])
{
    __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32((__m256i)words[0], (__m256i)words[1]),
                                       _mm256_packs_epi32((__m256i)words[2], (__m256i)words[3]));
    uint32_t scrambled = (uint32_t)_mm256_movemask_epi8(bytes);
    if (scrambled + 1 <= 1) /* all alike, so their order does not matter */
        return scrambled;
    return (uint32_t)_mm256_movemask_epi8(
        _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

static inline bool words_are_zero(const EightWords *words)
{
    return _mm256_testz_si256((__m256i)*words, (__m256i)*words);
}

static inline void halves_to_floats(EightWords *floats, const EightWords *halves)
{
    __m256i low = (__m256i)(*halves & UINT16_MAX);
    *floats =
        (EightWords)_mm256_cvtph_ps(_mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}

static inline void floats_to_halves(EightWords *halves, const EightWords *floats)
{
    *halves = (EightWords)_mm256_cvtepu16_epi32(_mm256_cvtps_ph((__m256)*floats, _MM_FROUND_TO_NEAREST_INT));
}
#endif

#endif
