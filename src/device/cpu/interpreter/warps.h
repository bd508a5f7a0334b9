/* The state of the interpreter, as its files share it.
 *
 * A warp's lanes are divided into groups, each at one operation of one call. The group at the earliest code of the
 * deepest call runs, so lanes that part at a branch meet again as soon as they can. A group that must wait is parked,
 * and lets later ones go by. */
#ifndef GPULINK_DEVICE_CPU_INTERPRETER_WARPS_H
#define GPULINK_DEVICE_CPU_INTERPRETER_WARPS_H

#include "device/cpu/interpreter/interpreter.h"
#include "device/cpu/lane_masks.h"
#include "target/abi/cpu_bytecode.h"
#include "target/abi/cpu_simd.h"

/* The head of the frame of one call, which the rows follow. */
typedef struct CallFrame {
    const BytecodeFunction *function;
    struct CallFrame *caller;
    const Op *call;
    uint32_t depth;
    uint32_t lanes; /* that have neither returned nor exited */
    struct CallFrame *next_free, *next_made;
} CallFrame;

typedef enum Parking {
    PARKED_AT_OPERATION, /* for other lanes of the warp */
    PARKED_IN_BARRIER,   /* for other warps */
    PARKED_IN_CLUSTER_BARRIER,
    PARKED_FOR_A_TURN
} Parking;

typedef struct LaneGroup {
    const Op *op;
    CallFrame *frame;
    uint32_t lanes;
    Parking parking;
} LaneGroup;

typedef struct BlockBarrier {
    uint32_t arrivals, expected; /* in warps; 0 expects all that live */
    uint32_t votes;
    uint32_t waiting; /* a bit for each warp */
} BlockBarrier;

typedef struct WarpBlock {
    struct InterpretedWarp *warps;
    uint32_t live_warps;
    uint32_t busy_barriers; /* a bit for each that has arrivals */
    BlockBarrier barriers[CPU_BARRIERS];
} WarpBlock;

typedef struct InterpretedWarp {
    /* Of the running group. */
    uint32_t mask;
    int32_t fuel;      /* branches until it looks up from its work */
    const Op *op;      /* where it started, or last touched memory or called the host */
    const Op *horizon; /* a branch to here or beyond lets another group go first */
    CallFrame *frame;

    uint32_t live, number;
    struct Interpreter *interpreter;
    void *spare_row; /* wide; all warps have the same */
    CpuBlock *block;
    WarpBlock *siblings;
    uint8_t *local;       /* lane 0's stack */
    uint32_t local_bytes; /* of each lane's */
    bool has_started, ends_turn;
    uint32_t ready_count, parked_count;
    uint32_t cluster_arrivals; /* a bit for each lane that has arrived in this phase */

    /* What tells whether a loop is getting anywhere. */
    uint64_t seen, seen_last_turn;
    int32_t patience;
    uint32_t pauses;

    _Alignas(64) SimdRow thread_words[THREAD_WORD_COUNT];
    SimdRow stack_used;
    LaneGroup ready[CPU_WARP_LANES]; /* the last runs first */
    LaneGroup parked[CPU_WARP_LANES];
} InterpretedWarp;

struct Dispatch;

/* Does one operation for the running group, and returns the next. It puts d into `result`, and may fill that in idle
 * lanes too. NULL means that the handler has made the group ready, parked it or ended it, and that d is not to be
 * written. */
typedef const Op *Handler(const Op *op, uint8_t *frame, void *result, InterpretedWarp *warp,
                          const struct Dispatch *next);

_Static_assert(OPERATION_COUNT <= UINT8_MAX, "a code is a byte");

/* What to call for an operation, by its `keeps` and its code. Instead of returning an operation, a handler may go on
 * with it through this. */
typedef struct Dispatch {
    Handler *handlers[3 << 8];
} Dispatch;

typedef struct HandlerTable {
    void (*run_group)(InterpretedWarp *warp);
    Handler *handlers[OPERATION_COUNT];
    Dispatch alone, among_others; /* by whether other lanes have anything in the frame */
    Dispatch stopping;            /* whose handlers only return their operation */
} HandlerTable;

struct Interpreter {
    ClusterRunner *runner;
    const BytecodeEntry *entry;
    const HandlerTable *table;
    InterpretedWarp *warps, *running;
    uint32_t warp_count, warp_capacity, block_warps;
    uint32_t max_depth;
    uint32_t live_threads, cluster_missing;
    bool has_yielded, has_news; /* in this round */
    WarpBlock blocks[CPU_MAX_CLUSTER_BLOCKS];
    CallFrame **free_frames; /* for each function */
    CallFrame *made_frames;
    Pages stacks;
    _Alignas(64) SimdRow scratch[2 * SIMD_MAX_OPERANDS];
    SimdRow spare_row[2];
};

#define HANDLER(name)                                                                                                  \
    const Op *name(__attribute__((unused)) const Op *op, __attribute__((unused)) uint8_t *frame,                       \
                   __attribute__((unused)) void *result, __attribute__((unused)) InterpretedWarp *warp,                \
                   __attribute__((unused)) const Dispatch *next)

#define EACH_LANE(lane) for (unsigned lane = 0; lane < CPU_WARP_LANES; lane++)

static inline const void *code_at(const InterpretedWarp *warp, uint32_t place)
{
    return (const uint8_t *)warp->interpreter->entry->code + place;
}

/* These take a row as lists give it. */
static inline void *row_at(void *frame, uint32_t row)
{
    return (uint8_t *)frame + (row & ~(uint32_t)ROW_IS_WIDE);
}

static inline uint64_t read_lane(void *frame, uint32_t row, unsigned lane)
{
    return row & ROW_IS_WIDE ? ((uint64_t *)row_at(frame, row))[lane] : ((uint32_t *)row_at(frame, row))[lane];
}

static inline void write_lane(void *frame, uint32_t row, unsigned lane, uint64_t value)
{
    if (row & ROW_IS_WIDE)
        ((uint64_t *)row_at(frame, row))[lane] = value;
    else
        ((uint32_t *)row_at(frame, row))[lane] = (uint32_t)value;
}

static inline void copy_lanes(void *to, const void *from, bool is_wide, uint32_t lanes)
{
    if (lanes == UINT32_MAX) {
        memcpy(to, from, ROW_BYTES);
        if (is_wide)
            memcpy((uint8_t *)to + ROW_BYTES, (const uint8_t *)from + ROW_BYTES, ROW_BYTES);
        return;
    }
    EACH_BIT (lane, lanes)
        write_lane(to, is_wide, lane, read_lane((void *)from, is_wide, lane));
}

/* Where the lanes of a load or a store go. */
typedef struct Addresses {
    const void *row;
    uint64_t base;
    uint32_t offset;      /* in the shared window */
    uint32_t shift, sign; /* of an index, which is unsigned once that bit is flipped */
} Addresses;

static inline Addresses addresses_of(const Op *op, void *frame, const InterpretedWarp *warp, AddressForm form,
                                     bool stores)
{
    Addresses addresses = {(uint8_t *)frame + op->a, (uint64_t)(int32_t)op->c, op->c};
    if (form == ADDRESS_IS_SHARED)
        addresses.base = (uintptr_t)warp->block->shared;
    if (form == ADDRESS_IS_INDEXED) {
        addresses.shift = op->detail / ACCESS_SHIFT_UNIT & ACCESS_MAX_SHIFT;
        addresses.sign = (uint32_t)(op->detail / ACCESS_IS_SIGNED) << 31;
        addresses.base += *(const uint64_t *)((uint8_t *)frame + (stores ? op->d : op->b)) -
                          ((uint64_t)addresses.sign << addresses.shift);
    }
    return addresses;
}

static inline uintptr_t lane_address(Addresses addresses, AddressForm form, unsigned lane)
{
    if (form == ADDRESS_IS_WHOLE)
        return addresses.base + ((const uint64_t *)addresses.row)[lane];
    uint32_t word = ((const uint32_t *)addresses.row)[lane];
    return addresses.base + (form == ADDRESS_IS_SHARED ? (uint64_t)(int32_t)(word + addresses.offset)
                                                       : (uint64_t)(word ^ addresses.sign) << addresses.shift);
}

static inline uint32_t thread_of_lane(const InterpretedWarp *warp, unsigned lane)
{
    return warp->number * CPU_WARP_LANES + lane;
}

/* ---- places.c ---- */

uint32_t line_of(const InterpretedWarp *warp, const CallFrame *frame, const Op *op);

#define LANE_FAULT(warp, op, lane, status, ...)                                                                        \
    grid_fault((warp)->block, thread_of_lane(warp, lane), status, line_of(warp, (warp)->frame, op), __VA_ARGS__)

/* ---- groups.c ---- */

void warp_make_ready(InterpretedWarp *warp, const Op *op, CallFrame *frame, uint32_t lanes);

/* These are for handlers, which return what they return. The first sends the lanes `taken` of the running group to the
 * branch's first target, and the others to its second. */
const Op *warp_branch(InterpretedWarp *warp, const Op *branch, uint32_t taken);
const Op *warp_park(InterpretedWarp *warp, const Op *op, Parking parking);

/* Lets these lanes of those that are parked so go on after their operation. */
void warp_release(InterpretedWarp *warp, Parking parking, uint32_t lanes);

/* Runs groups until the warp ends or must wait. */
void warp_take_turn(InterpretedWarp *warp);

void install_polling(HandlerTable *table);

/* ---- meetings.c ---- */

/* For a warp without a ready group: completes the warp operations that all their lanes have come to. */
void settle_meetings(InterpretedWarp *warp);

/* Whether all the live lanes that the running ones name are running too. */
bool members_are_here(const InterpretedWarp *warp, const uint32_t *members);

void install_meetings(HandlerTable *table);

/* ---- barriers.c ---- */

/* For a warp without a ready group: lets it arrive, if all its lanes are at one barrier. */
void settle_arrival(InterpretedWarp *warp);

/* Barriers no longer wait for these lanes, which have just ceased to be live. */
void barriers_forget(InterpretedWarp *warp, uint32_t lanes);

void install_barriers(HandlerTable *table);

/* ---- calls.c ---- */

/* Makes the lanes ready at the start of the function, in a frame that it returns. `caller` is NULL for the kernel. */
CallFrame *warp_enter(InterpretedWarp *warp, uint32_t function, CallFrame *caller, uint32_t lanes);
void free_frames(Interpreter *interpreter);

void install_calls(HandlerTable *table);

/* ---- host_calls.c ---- */

void install_host_calls(HandlerTable *table);

#endif
