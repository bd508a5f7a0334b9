/* The contract between checked wide code and the checker. Only the cache stores such code.
 *
 * It checks global memory alone, and follows no taints. Two conditions make that enough:
 * - What it reads must have been written before the launch. Its record says which parameters lead to that memory.
 * - If its threads share memory or wait for each other, they must do so alike in all inner blocks, whatever the data.
 *   The compiler has seen to that. One such block then runs in the interpreter, and vouches for the others. */
#ifndef GPULINK_TARGET_ABI_CPU_CHECK_WIDE_H
#define GPULINK_TARGET_ABI_CPU_CHECK_WIDE_H

#include "target/abi/cpu_check.h"
#include "target/abi/cpu_simd.h"

/* A bit for each of the first words of 8 bytes among the parameters. */
typedef uint64_t ParameterSet;

typedef struct CheckedWideKernel {
    CpuKernel kernel;                    /* with CPU_KERNEL_IS_CHECKED; its entry runs one block */
    uint32_t (*serves)(CpuBlock *block); /* whether the block is an inner one, of a size that it has code for */
    uint16_t needs_model, reads_variables;
    uint32_t source_count;
    ParameterSet sources[]; /* for each address that it reads, one of these holds the pointer that it comes from */
} CheckedWideKernel;

/* Where a HookedAccesses of wide code finds its rows. The code fills in the values, and perhaps the addresses. */
typedef struct CheckedRows {
    _Alignas(64) uint64_t variable; /* and the Survey ends where the addresses begin */
    _Alignas(64) uint64_t addresses[CPU_WARP_LANES];
    SimdRow taints;
    uint64_t values[][CPU_WARP_LANES]; /* a row of 32-bit values fills half of one */
} CheckedRows;

/* The accesses of one call. The lanes fall into runs of `run`, within which their addresses go up by `step`. */
typedef struct WideAccesses {
    uint32_t step, run;
    uint32_t number; /* among the kernel's */
    uint32_t all[];  /* a HookedAccesses */
} WideAccesses;

/* `thread` is lane 0's number in the block, and `barriers` says how many the block has passed. If there is one run,
 * `origin` is lane 0's address, and the code has not stored the addresses. */
typedef void AccessCheck(CpuBlock *block, uint32_t thread, uint32_t barriers, uint32_t lanes,
                         const WideAccesses *accesses, uint64_t origin, CheckedRows *rows);

typedef struct CheckCalls {
    AccessCheck *access, *read; /* the second is quicker, and only for plain reads of all lanes in one run */
    /* A shuffle or a vote; or with `orders_memory`, a __syncwarp of the whole warp. */
    void (*meet)(CpuBlock *block, uint32_t thread, uint32_t barriers, uint32_t orders_memory);
} CheckCalls;

#endif
