#ifndef GPULINK_DEVICE_CPU_LANE_MASKS_H
#define GPULINK_DEVICE_CPU_LANE_MASKS_H

#include "target/abi/cpu.h"

/* `index` is the number of each set bit in turn. */
#define EACH_BIT(index, bits)                                                                                          \
    for (uint32_t index##_rest = (bits), index; index##_rest && (index = __builtin_ctz(index##_rest), true);           \
         index##_rest &= index##_rest - 1)

static inline uint32_t first_lanes(uint32_t count)
{
    return count < CPU_WARP_LANES ? (1u << count) - 1 : UINT32_MAX;
}

#endif
