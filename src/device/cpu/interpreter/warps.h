/* The state of the interpreter, as its files share it.
 *
 * A warp's lanes are divided into groups, each at one operation of one call. The group at the earliest code of the
 * deepest call runs, so lanes that part at a branch meet again as soon as they can. A group that must wait is parked,
 * and lets later ones go by. */
#ifndef GPULINK_DEVICE_CPU_INTERPRETER_WARPS_H
#define GPULINK_DEVICE_CPU_INTERPRETER_WARPS_H

#include "device/cpu/addresses.h"
#include "device/cpu/check/hooks.h"
#include "device/cpu/interpreter/interpreter.h"
#include "device/cpu/lane_masks.h"
#include "target/abi/cpu_bytecode.h"
#include "target/abi/cpu_simd.h"

enum {
    FUEL = 1 << 12, /* branches, between two looks at the world outside */
    PATIENCE = 256  /* turns of loops that may be waiting, before other warps get to run */
};

#define NO_HORIZON ((const Op *)UINTPTR_MAX)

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
    /* These have a bit for each warp. One that waits whole has no groups, but stays as it was when it ran. */
    uint32_t waiting, waiting_whole;
} BlockBarrier;

typedef struct WarpBlock {
    struct InterpretedWarp *warps;
    uint32_t live_warps;
    uint32_t released_whole; /* a bit for each warp that has waited whole, and may go on */
    uint32_t busy_barriers;  /* a bit for each that has arrivals */
    BlockBarrier barriers[CPU_BARRIERS];
} WarpBlock;

typedef struct InterpretedWarp {
    /* Of the running group. */
    uint32_t mask;
    int32_t fuel;      /* branches until it looks up from its work */
    const Op *op;      /* where it started, or last touched memory or called the host */
    const Op *horizon; /* a branch to here or beyond lets another group go first */
    CallFrame *frame;

    uint32_t live, number, bit; /* the last is 1 << number */
    struct Interpreter *interpreter;
    void *spare_row; /* wide; all warps have the same */
    const uint8_t *code;
    CpuBlock *block;
    uint8_t *shared; /* the block's */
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

    HookCall hook_call;
    const bool *has_taints; /* NULL if the code is not checked */
    const void *const *idle_hook;
    const struct Dispatch *after_hook;

    _Alignas(64) SimdRow thread_words[THREAD_WORD_COUNT];
    SimdRow running_words; /* all ones for the lanes of the mask, while others have anything in the frame */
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

/* What to call for an operation, by its manner and its code. Instead of returning an operation, a handler may go on
 * with it through this. */
typedef struct Dispatch {
    Handler *handlers[MANNER_COUNT << 8];
} Dispatch;

typedef struct HandlerTable {
    void (*run_group)(InterpretedWarp *warp);
    void (*run_prologue)(InterpretedWarp *warp, CallFrame *frame);
    Handler *handlers[OPERATION_COUNT];
    Handler *shortcuts[OPERATION_COUNT]; /* are tried first, where there are any */
    /* For a manner, where the plain handler is not the best. Without one, keeping idle lanes takes a second step. */
    Handler *variants[MANNER_COUNT][OPERATION_COUNT];
    Dispatch alone, among_others; /* by whether other lanes have anything in the frame */
    Dispatch stopping;            /* whose handlers only return their operation */
} HandlerTable;

struct Interpreter {
    ClusterRunner *runner;
    const BytecodeEntry *entry;
    const HandlerTable *table;
    const Op *first_op; /* of the kernel */
    InterpretedWarp *warps, *last_warp, *running;
    uint32_t warp_count, warp_capacity, block_warps;
    uint32_t max_depth;
    uint32_t live_threads, cluster_missing;
    bool has_yielded, has_news; /* in this round */
    WarpBlock blocks[CPU_MAX_CLUSTER_BLOCKS];
    CallFrame **free_frames, **free_kernel_frames; /* for each function, and the kernel's among those */
    CallFrame *made_frames;
    Pages stacks;
    _Alignas(64) SimdRow scratch[2 * SIMD_MAX_OPERANDS];
    SimdRow spare_row[2];
};

#define HANDLER_PARAMETERS                                                                                             \
    __attribute__((unused)) const Op *op, __attribute__((unused)) uint8_t *frame,                                      \
        __attribute__((unused)) void *result, __attribute__((unused)) InterpretedWarp *warp,                           \
        __attribute__((unused)) const Dispatch *next
#define HANDLER(name) const Op *name(HANDLER_PARAMETERS)

#define EACH_LANE(lane) for (unsigned lane = 0; lane < CPU_WARP_LANES; lane++)

static inline const void *code_at(const InterpretedWarp *warp, uint32_t place)
{
    return warp->code + place;
}

static inline const Op *op_at(const Op *op, uint32_t distance)
{
    return (const Op *)((const uint8_t *)op + (int32_t)distance);
}

/* One that waits, if the warp has started and none is ready. */
static inline LaneGroup waiting_group(const InterpretedWarp *warp, unsigned index)
{
    return warp->parked_count ? warp->parked[index] : (LaneGroup){warp->op, warp->frame, warp->live, PARKED_IN_BARRIER};
}

/* These take a row as lists give it. */
static inline void *row_at(void *frame, uint32_t row)
{
    return (uint8_t *)frame + (row & ~(uint32_t)(ROW_IS_WIDE | ROW_IS_SURVEYED));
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

/* Of a load or a store. */
static inline Addresses addresses_of(const Op *op, void *frame, const InterpretedWarp *warp, AddressForm form,
                                     bool stores)
{
    uint64_t base = form == ADDRESS_IS_SHARED    ? (uintptr_t)warp->shared
                    : form == ADDRESS_IS_INDEXED ? *(const uint64_t *)((uint8_t *)frame + (stores ? op->d : op->b))
                                                 : 0;
    return addresses_in(form, (uint8_t *)frame + op->a, base, op->detail, (int32_t)op->c);
}

/* Of an atomic operation. */
static inline uintptr_t updated_address(const Op *op, const void *frame, const InterpretedWarp *warp, unsigned detail,
                                        unsigned lane)
{
    const void *row = (const uint8_t *)frame + op->a;
    return detail & ATOMIC_IS_SHARED ? (uintptr_t)warp->shared + (uintptr_t)((const int32_t *)row)[lane]
                                     : ((const uint64_t *)row)[lane];
}

static inline CallFrame *take_frame(CallFrame **spare, CallFrame *caller, uint32_t lanes)
{
    CallFrame *frame = *spare;
    *spare = frame->next_free;
    frame->caller = caller;
    frame->depth = caller ? caller->depth + 1 : 0;
    frame->lanes = lanes;
    return frame;
}

static inline void give_frame_back(CallFrame **spare, CallFrame *frame)
{
    frame->next_free = *spare;
    *spare = frame;
}

static inline void warp_start(InterpretedWarp *warp)
{
    warp->has_started = true;
    warp->fuel = FUEL;
    warp->patience = PATIENCE;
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

/* Runs groups until the warp ends or must wait. The warps after it may get their turns too; the last that did is
 * returned. */
InterpretedWarp *warp_take_turn(InterpretedWarp *warp);

void install_polling(HandlerTable *table);

/* ---- meetings.c ---- */

/* For a warp without a ready group: completes the warp operations that all their lanes have come to. */
void settle_meetings(InterpretedWarp *warp);

/* Whether all the live lanes that the running ones name are running too. */
bool members_are_here(const InterpretedWarp *warp, const uint32_t *members);

void install_meetings(HandlerTable *table);

/* ---- barriers.c ---- */

/* Lets the waiting warps go on, if all have come. */
void settle_barrier(WarpBlock *block, unsigned number);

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
