/* The part of the CPU's ABI that only the SIMD path uses. CPU_ABI_VERSION covers it too.
 *
 * A gang is up to 32 threads that run as the lanes of one vector. It is a state machine without a stack: whatever it
 * needs after a wait lies in its frame, so it splits by copying that frame, and two gangs merge by blending theirs. */
#ifndef GPULINK_TARGET_ABI_CPU_SIMD_H
#define GPULINK_TARGET_ABI_CPU_SIMD_H

#include "target/abi/cpu.h"

enum {
    SIMD_MAX_OPERANDS = 256, /* of a warp routine, and also its results */
    SIMD_PATIENCE = 256,
    SIMD_SHARED_SLACK = 1024 /* generated code may load, and store back unchanged, this far outside a shared window */
};

/* One 32-bit register of each lane. */
typedef uint32_t SimdRow[CPU_WARP_LANES];

/* Does one instruction for a whole warp. Rows are aligned to 64, and results do not overlap operands. */
typedef void (*SimdWarpRoutine)(SimdRow *results, const SimdRow *operands, uint8_t *shared);

/* Where a row lies: at an offset from the first base or, if the lowest bit is set as well, from the second. */
typedef uint32_t SimdPlace;
enum { SIMD_IN_FRAME, SIMD_ON_STACK };
typedef struct SimdRowBases {
    uint8_t *of[2];
} SimdRowBases;

static inline uint32_t *simd_row_at(const SimdRowBases *bases, SimdPlace place)
{
    return (uint32_t *)(bases->of[place & SIMD_ON_STACK] + (place & ~(SimdPlace)SIMD_ON_STACK));
}

enum { SIMD_RESUME_START, SIMD_RESUME_IDLE, SIMD_RESUME_FIRST_POINT };

/* The head of a frame. */
typedef struct SimdGang {
    uint32_t resume;   /* where it goes on: SIMD_RESUME_FIRST_POINT plus the number of a point */
    uint32_t lanes;    /* a bit for each that belongs to it */
    uint32_t present;  /* the lanes of its warp that are not known to have exited */
    uint32_t warp;     /* without SIMD_WHOLE_WARPS, the number of the gang that it began as */
    uint32_t thread;   /* lane 0's number in the block */
    uint32_t index[3]; /* lane 0's; x goes up by one with each lane */
    uint32_t barrier, barrier_threads;
    uint32_t votes; /* of its lanes before a barrier, and of all threads after it */

    /* The scheduler's. */
    uint32_t waits_at;
    bool arrived;
    struct SimdGang *next_of_warp;

    /* At a warp operation, the lanes that each lane waits for, and then the operands. The variables follow. */
    _Alignas(64) SimdRow rows[];
} SimdGang;

typedef enum SimdWait {
    SIMD_WAIT_YIELD,
    SIMD_WAIT_BARRIER,
    SIMD_WAIT_COUNT, /* a barrier with votes */
    SIMD_WAIT_ARRIVE,
    SIMD_WAIT_WARP_SYNC,
    SIMD_WAIT_SHUFFLE,
    SIMD_WAIT_BALLOT,
    SIMD_WAIT_ROUTINE /* plus its number */
} SimdWait;

typedef enum SimdSlotKind { SIMD_SLOT_SCALAR, SIMD_SLOT_VECTOR, SIMD_SLOT_BITS } SimdSlotKind;

/* A variable in the frame. `size` is one element's. */
typedef struct SimdSlot {
    uint32_t offset;
    uint16_t size, kind;
} SimdSlot;

/* A place where gangs wait, with the slots that are live there. */
typedef struct SimdPoint {
    uint32_t wait; /* a SimdWait */
    uint32_t operand_count;
    uint32_t first_slot, slot_count;
} SimdPoint;

typedef struct SimdRound {
    const struct SimdProgram *program;
    uint8_t *gangs, *end; /* frames */
    uint32_t needs_scheduler;
    int32_t patience; /* loops that poll count this down, and yield when it runs out */
    uint32_t last_polling_lanes;
} SimdRound;

enum {
    SIMD_WHOLE_WARPS = 1,    /* a lane of a gang is that lane of a warp; otherwise gangs are cut from each row alone */
    SIMD_PLAIN_BARRIERS = 2, /* every barrier is for all threads, so gangs do not say which they wait at */
    SIMD_SPANS_ROWS = 4 /* a warp starts as one gang even if it spans rows; the code finds each lane's index itself */
};

/* More flags of CpuKernel. */
enum {
    CPU_KERNEL_TAKES_RUNS_IN_ORDER = 8, /* a call runs its blocks one after another, so they may use shared memory */
    CPU_KERNEL_PUTS_OFF_SUMS = 32,      /* it calls SimdRuntime.add_later */
    CPU_KERNEL_IS_CHECKED = 128,        /* it starts a CheckedWideKernel of cpu_check_wide.h */
    CPU_KERNEL_TAKES_HALF_WARPS = 16    /* it serves rows of whole warps or of half a warp, and its fallback the rest */
};

static inline bool rows_are_half_warps(const uint32_t block[3])
{
    return block[0] == CPU_WARP_LANES / 2 && block[1] * block[2] % 2 == 0;
}

typedef struct SimdProgram {
    /* Runs each gang that is not idle until it waits or ends. While they only meet at plain barriers it goes round
     * again; anything else sets needs_scheduler. */
    void (*run)(CpuBlock *block, SimdRound *round);
    const SimdPoint *points;
    const SimdSlot *slots;
    uint32_t width, flags;
    uint32_t frame_bytes;
    uint32_t local_bytes; /* for each thread; the scratch holds those first, and then the frames */
} SimdProgram;

/* Moves a record of 1, 2 or 4 elements for each of `lanes`, between base + offsets[lane] and rows of 32 elements. */
typedef void (*SimdTransfer)(void *rows, uint8_t *base, const int64_t *offsets, uint32_t lanes);

/* A lane's record lies at scale * (index + steps[lane]) + extras[lane], where the first sum wraps at 32 bits. */
typedef struct SimdIndexing {
    int64_t scale;
    int32_t steps[CPU_WARP_LANES];
    uint16_t extras[CPU_WARP_LANES];
    uint16_t is_signed, stores;
    uint32_t size_bits; /* the logarithm of a record's size */
} SimdIndexing;

struct WarpProducts;

typedef struct SimdRuntime {
    void (*run_block)(CpuBlock *block, const SimdProgram *program);
    /* Leaves a copy of the gang waiting, with the `resume` and `lanes` that it has now. */
    void (*split)(SimdRound *round, const SimdGang *gang);
    /* offsets[lane] = scale * (first + steps[lane]), where the sum wraps at 32 bits. */
    void (*spread)(int64_t *offsets, uint32_t first, const int64_t *steps, int64_t scale, uint32_t is_signed);
    /* By the logarithms of the element's size and of their number. */
    SimdTransfer gather[4][3], scatter[4][3];
    const SimdWarpRoutine *warp_routines;
    /* Ends the launch, for an access whose address is no multiple of `alignment`. */
    void (*misaligned)(CpuBlock *block, uint32_t alignment);
    /* Copies 16 bytes for each of `lanes`, between memory that does not overlap. */
    void (*copy)(uint8_t *to, const int64_t *to_offsets, uint8_t *from, const int64_t *from_offsets, uint32_t lanes);
    /* These two work on rows where they lie. A chain's result may take the place of its own C, if no other reads that.
     * The second is WARP_ROUTINE_LOAD. */
    void (*multiply_run)(const SimdRowBases *bases, const SimdPlace *operands, const SimdPlace *results,
                         const struct WarpProducts *products);
    void (*load_matrices)(const SimdRowBases *bases, const int32_t *offsets, const SimdPlace *results,
                          const uint8_t *shared, uint32_t form);
    /* Transfers whose one element is a whole record, by the logarithm of its size. */
    SimdTransfer stage[6], unstage[6];
    /* One of those, which finds the offsets itself. */
    void (*stage_indexed)(void *records, uint8_t *base, uint32_t index, const SimdIndexing *indexing, uint32_t lanes);
    /* Adds each lane's integer, of 32 or of 64 bits, atomically at its address before the launch ends. */
    void (*add_later[2])(CpuBlock *block, const uint64_t *addresses, const void *addends, uint32_t lanes);
    const struct CheckCalls *check;
} SimdRuntime;

#endif
