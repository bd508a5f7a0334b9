/* Who made an access, and when. state.h says how the checker uses that. */
#ifndef GPULINK_DEVICE_CPU_CHECK_STAMPS_H
#define GPULINK_DEVICE_CPU_CHECK_STAMPS_H

#include "target/abi/cpu.h"
#include "target/abi/cpu_check.h"

/* From the top: the block's serial number, the channel, the time and the thread. 0 is no access. Channel 0 is the
 * threads' own; the others are AsyncWork, with ASYNC_ON_MBARRIER spread over the rest by the mbarrier's address. */
typedef uint64_t Stamp;

enum { TIME_SHIFT = 10, CHANNEL_SHIFT = 34, SERIAL_SHIFT = 39, LANE_BITS = 5 };
enum { LAST_TIME = (1 << (CHANNEL_SHIFT - TIME_SHIFT)) - 1, CHANNELS = 1 << (SERIAL_SHIFT - CHANNEL_SHIFT) };
enum { SERIAL_MASK = (1 << (64 - SERIAL_SHIFT)) - 1, WHOLE_BLOCK = 63 };

static inline uint32_t stamp_thread(Stamp stamp)
{
    return stamp & ((1 << TIME_SHIFT) - 1);
}

static inline uint32_t stamp_time(Stamp stamp)
{
    return (stamp >> TIME_SHIFT) & LAST_TIME;
}

static inline unsigned stamp_channel(Stamp stamp)
{
    return (stamp >> CHANNEL_SHIFT) & (CHANNELS - 1);
}

static inline unsigned channel_of(AsyncWork work, uint32_t mbarrier)
{
    return work + (work == ASYNC_ON_MBARRIER ? mbarrier % CPU_WINDOW_STRIDE / 8 % (CHANNELS - ASYNC_ON_MBARRIER) : 0);
}

/* The key under which Knowledge keeps the times of a warp, or of the WHOLE_BLOCK, on the stamp's block and channel. */
static inline uint64_t knowledge_key(Stamp stamp, unsigned warp)
{
    return stamp >> CHANNEL_SHIFT << 6 | warp;
}

#endif
