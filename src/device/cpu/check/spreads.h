/* Finds where a warp's lanes go, from the survey of their addresses where that has a pattern, and otherwise from the
 * lanes that take part. Each function returns the bits of all those addresses together. */
#ifndef GPULINK_DEVICE_CPU_CHECK_SPREADS_H
#define GPULINK_DEVICE_CPU_CHECK_SPREADS_H

#include "device/cpu/check/state.h"

/* Stands for those bits where the function finds no Spread, as when the lanes lie too far apart for one. */
#define NO_SPREAD UINTPTR_MAX

uintptr_t spread_from_lanes(Spread *spread, const Addresses *addresses, AddressForm form, uint32_t lanes);

INLINE uintptr_t spread_as_one_run(Spread *spread, uintptr_t first_address, uint32_t step, uint32_t lanes)
{
    spread->run_shift = RUN_OF_ALL;
    spread->step = step;
    spread->starts[0] = 0;
    spread->lowest = first_address;
    spread->origin = first_address - (uintptr_t)first_lane(lanes) * step;
    spread->highest = spread->origin + (uintptr_t)(CPU_WARP_LANES - 1 - __builtin_clz(lanes)) * step;
    return first_address | step;
}

INLINE uintptr_t spread_as_eights(Spread *spread, Addresses addresses, AddressForm form, uint32_t step)
{
    uintptr_t origin = surveyed_address(addresses, form, 0), lowest = origin, highest = origin, bits = origin | step;
    spread->starts[0] = 0;
#pragma GCC unroll 4
    for (unsigned run = 1; run < CPU_WARP_LANES / 8; run++) {
        uintptr_t start = surveyed_address(addresses, form, 8 * run);
        spread->starts[run] = (int32_t)(start - origin);
        lowest = MIN(lowest, start);
        highest = MAX(highest, start);
        bits |= start;
    }
    spread->run_shift = RUN_OF_EIGHT;
    spread->step = step;
    spread->origin = origin;
    spread->lowest = lowest;
    spread->highest = highest + (uintptr_t)7 * step;
    return highest - lowest > INT32_MAX ? NO_SPREAD : bits;
}

INLINE uintptr_t spread_from_survey(Spread *spread, Addresses addresses, AddressForm form, uint32_t lanes)
{
    const Survey *survey = survey_of(addresses.row);
    uint32_t step = survey->step << addresses.shift;
    if (survey->run == CPU_WARP_LANES)
        return spread_as_one_run(spread, surveyed_address(addresses, form, first_lane(lanes)), step, lanes);
    return survey->run > 1 && lanes == UINT32_MAX ? spread_as_eights(spread, addresses, form, step) : NO_SPREAD;
}

INLINE uintptr_t find_spread(Spread *spread, Addresses addresses, AddressForm form, uint32_t lanes)
{
    uintptr_t bits = spread_from_survey(spread, addresses, form, lanes);
    if (bits != NO_SPREAD)
        return bits;
    Addresses copy = addresses; /* so that the usual cases keep theirs in registers */
    return spread_from_lanes(spread, &copy, form, lanes);
}

#endif
