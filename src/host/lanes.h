/* The few operations on vectors that C cannot say well, for the interpreter's handlers. Those are compiled once for any
 * processor, as clone 0, and once for each clone that the host's folder lists, which is named by its vectors' bits. */
#ifndef GPULINK_HOST_LANES_H
#define GPULINK_HOST_LANES_H

#include "base/common.h"

typedef uint32_t EightWords __attribute__((vector_size(32), may_alias));

#ifdef __x86_64__
#include "host/x86_64/lanes.h"
#else
#define HOST_CLONES(X)
#endif

#ifndef HOST_HAS_LANE_OPERATIONS
/* Comes between a clone's code and any other, which might run slowly while the wide registers are in use. */
static inline void leave_wide_registers(void)
{
}

/* A bit for each of 32 words, which are all zeros or all ones. */
static inline uint32_t predicates_to_bits(const EightWords words[4])
{
    uint32_t bits = 0;
    for (unsigned i = 0; i < 32; i++)
        bits |= words[i / 8][i % 8] & 1u << i;
    return bits;
}

static inline bool words_are_zero(const EightWords *words)
{
    uint64_t parts[4];
    memcpy(parts, words, sizeof parts);
    return !(parts[0] | parts[1] | parts[2] | parts[3]);
}

/* A half lies in the low bits of its word. */
static inline void halves_to_floats(EightWords *floats, const EightWords *halves)
{
    for (unsigned i = 0; i < 8; i++) {
        union {
            uint16_t bits;
            _Float16 value;
        } from = {(uint16_t)(*halves)[i]};
        union {
            float value;
            uint32_t bits;
        } to = {from.value};
        (*floats)[i] = to.bits;
    }
}

static inline void floats_to_halves(EightWords *halves, const EightWords *floats)
{
    for (unsigned i = 0; i < 8; i++) {
        union {
            uint32_t bits;
            float value;
        } from = {(*floats)[i]};
        union {
            _Float16 value;
            uint16_t bits;
        } to = {(_Float16)from.value};
        (*halves)[i] = to.bits;
    }
}
#endif

#endif
