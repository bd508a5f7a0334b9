#include "device/cpu/check/spreads.h"

#include "host/host.h"

/* The offsets count from the spread's origin. An idle lane gets that of the first that takes part. */
INLINE uintptr_t spread_from_offsets(Spread *spread, const int32_t *restrict offsets, uint32_t lanes)
{
    unsigned first = first_lane(lanes);
    int32_t lowest = INT32_MAX, highest = INT32_MIN, bits = 0, anchor = offsets[first];
    uint32_t strays = 0, start = (uint32_t)anchor - (first << WORD_SHIFT);
    int32_t *restrict kept = spread->starts;
    INDEPENDENT_TURNS
    for (unsigned lane = 0; lane < CPU_WARP_LANES; lane++) {
        int32_t is_in = lane_is_in(lanes, lane), offset = (offsets[lane] & is_in) | (anchor & ~is_in);
        kept[lane] = offset;
        lowest = MIN(lowest, offset);
        highest = MAX(highest, offset);
        bits |= offset;
        strays |= ((uint32_t)offset - start - (lane << WORD_SHIFT)) & (uint32_t)is_in;
    }
    if (lowest == highest || (!strays && lowest == anchor))
        return spread_as_one_run(spread, spread->origin + (uintptr_t)anchor, lowest == highest ? 0 : 1 << WORD_SHIFT,
                                 lanes);
    spread->run_shift = RUN_OF_ONE;
    spread->step = 0;
    spread->lowest = spread->origin + (uintptr_t)lowest;
    spread->highest = spread->origin + (uintptr_t)highest;
    return spread->origin | (uint32_t)bits;
}

INLINE uintptr_t spread_from_addresses(Spread *spread, Addresses addresses, AddressForm form, uint32_t lanes)
{
    int32_t offsets[CPU_WARP_LANES];
    uintptr_t origin = spread->origin = lane_address(addresses, form, first_lane(lanes));
    uint32_t beyond = 0;
    for (unsigned lane = 0; lane < CPU_WARP_LANES; lane++) {
        uintptr_t distance = lane_address(addresses, form, lane) - origin;
        offsets[lane] = (int32_t)distance;
        beyond |= (uint32_t)((distance + (1u << 31)) >> 32) & (uint32_t)lane_is_in(lanes, lane);
    }
    return beyond ? NO_SPREAD : spread_from_offsets(spread, offsets, lanes);
}

static CPU_VECTOR_CLONES uintptr_t spread_in_vectors(Spread *spread, const Addresses *addresses, AddressForm form,
                                                     uint32_t lanes)
{
    if (form == ADDRESS_IS_WHOLE)
        return spread_from_addresses(spread, *addresses, ADDRESS_IS_WHOLE, lanes);
    if (form == ADDRESS_IS_INDEXED)
        return spread_from_addresses(spread, *addresses, ADDRESS_IS_INDEXED, lanes);
    int32_t offsets[CPU_WARP_LANES];
    for (unsigned lane = 0; lane < CPU_WARP_LANES; lane++)
        offsets[lane] = (int32_t)(((const uint32_t *)addresses->row)[lane] << addresses->shift);
    spread->origin = addresses->base;
    return spread_from_offsets(spread, offsets, lanes);
}

/* Clang cannot clone a function that a header has already called. */
uintptr_t spread_from_lanes(Spread *spread, const Addresses *addresses, AddressForm form, uint32_t lanes)
{
    return spread_in_vectors(spread, addresses, form, lanes);
}
