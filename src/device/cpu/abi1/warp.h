/* What threads wait for within a block, and when they may go on. This only keeps the books;
 * team.c switches between the threads. */
#ifndef GPULINK_DEVICE_CPU_WARP_H
#define GPULINK_DEVICE_CPU_WARP_H

#include "device/cpu/fiber.h"
#include "device/cpu/lane_masks.h"

/* Each live lane but the running one is in one of these states. */
typedef enum LaneState {
    LANE_AT_SHUFFLE,
    LANE_AT_BALLOT,
    LANE_AT_WARP_SYNC,
    LANE_AT_BARRIER, /* waits for the rest of its warp */
    LANE_IN_BARRIER, /* waits for other warps */
    LANE_IN_CLUSTER_BARRIER,
    LANE_CONVERGING,
    LANE_YIELDED,
    LANE_READY,
    LANE_STATE_COUNT
} LaneState;

typedef struct Thread {
    CpuThread abi;
    struct Warp *warp;
    Fiber fiber;
    uint8_t *stack_top; /* NULL until it starts */
    union {
        struct {
            uint32_t mask, value, source;
        } meeting;
        struct {
            uint32_t number, threads;
            bool predicate, waits;
        } barrier;
        uint64_t position; /* of a converging lane; the lowest go first */
    };
    uint32_t result;
    uint32_t cluster_phase; /* the one that its last arrival ends */
    uint32_t busy_turns;
    uint64_t poll_at_last_yield;
} Thread;

typedef struct Barrier {
    uint32_t arrivals; /* in warps */
    uint32_t expected; /* 0 for all that live */
    uint32_t count;    /* of true predicates */
    uint32_t waiting;  /* a bit for each warp */
} Barrier;

typedef struct BlockBarriers {
    struct Warp *warps;
    uint32_t live_warps; /* their number */
    Barrier barriers[CPU_BARRIERS];
} BlockBarriers;

typedef struct Warp {
    uint32_t lanes[LANE_STATE_COUNT]; /* a bit for each */
    uint32_t live;
    Thread *threads;
    BlockBarriers *block;
    struct Team *team;
} Warp;

static inline void warp_release(Warp *warp, LaneState state, uint32_t lanes)
{
    warp->lanes[state] &= ~lanes;
    warp->lanes[LANE_READY] |= lanes;
}

/* For a warp without a ready lane: completes what can be completed, which may also ready other warps of its block. */
void warp_settle(Warp *warp);

/* Its last lane has exited. */
void warp_leave(Warp *warp);

#endif
