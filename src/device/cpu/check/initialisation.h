/* The part of initialisation.c that nearly every access takes, for the hooks to inline. */
#ifndef GPULINK_DEVICE_CPU_CHECK_INITIALISATION_H
#define GPULINK_DEVICE_CPU_CHECK_INITIALISATION_H

#include "device/cpu/check/state.h"

/* Does all that there is to do about uninitialised values, if no taint has arisen or can arise here. The items' bytes
 * lie from `start` up to `end`. */
INLINE bool settle_without_taints(const WarpAccess *access, const Shadow *shadow, uint32_t lanes, uintptr_t start,
                                  uintptr_t end, bool writes)
{
    if (access->actor->cluster->has_taints)
        return false;
    if (shadow_offset(shadow, end) <= atomic_load_explicit(&shadow->written_prefix, memory_order_relaxed))
        return true;
    if (!writes && access->spread.run_shift == RUN_OF_ALL && lanes == UINT32_MAX)
        return span_is_written(shadow, start, end) ||
               run_is_written(shadow, access->spread.origin, access->spread.step, access->items, access->count);
    if (!writes || access->items->site.is_update || !is_seamless(access, lanes, access->count, access->items->site))
        return span_is_written(shadow, start, end);
    shadow_mark_written(shadow, shadow_offset(shadow, start), shadow_offset(shadow, end));
    return true;
}

#endif
