/* Which launches are known to come before which, for the checker. Launches are numbered as they are queued, and copies,
 * fills and frees in a stream count as launches. A stream, an event and the host each have a view of the last 64; any
 * before those count as done. */
#ifndef GPULINK_DEVICE_LAUNCH_ORDER_H
#define GPULINK_DEVICE_LAUNCH_ORDER_H

#include "base/common.h"

/* Bit N of `unordered` is for launch `number` - N, and says that it is not known to be done. Zero is the view of one
 * that knows of no launch; as a launch's own order, it comes after all others. */
typedef struct LaunchOrder {
    uint64_t number, unordered;
} LaunchOrder;

static inline LaunchOrder order_as_of(LaunchOrder view, uint64_t number)
{
    uint64_t later = number - view.number;
    return (LaunchOrder){number, later >= 64 ? UINT64_MAX : view.unordered << later | ((1ull << later) - 1)};
}

static inline LaunchOrder order_join(LaunchOrder a, LaunchOrder b)
{
    uint64_t number = MAX(a.number, b.number);
    return (LaunchOrder){number, order_as_of(a, number).unordered & order_as_of(b, number).unordered};
}

static inline bool launches_are_ordered(LaunchOrder a, LaunchOrder b)
{
    if (a.number > b.number)
        return launches_are_ordered(b, a);
    return !a.number || b.number - a.number >= 64 || !(b.unordered >> (b.number - a.number) & 1);
}

#endif
