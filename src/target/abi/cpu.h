/* The contract between the code of a CPU image and the device that runs it. Users store images, so any change here but
 * a new field at the end of CpuRuntime or CpuBlock needs a new CPU_ABI_VERSION. Code finds fields with offsetof.
 *
 * All blocks of a cluster run on one host thread, from start to end, and never at the same instant. */
#ifndef GPULINK_TARGET_ABI_CPU_H
#define GPULINK_TARGET_ABI_CPU_H

#include "target/abi/cpu_threads.h"

enum {
    CPU_ABI_VERSION = 2, /* it has all of version 1, and adds bytecode and more calls for wide code */
    CPU_OLDEST_ABI_VERSION = 1,
    CPU_WINDOW_STRIDE = 1 << 24, /* between the shared windows of a cluster's blocks */
    CPU_MAX_CLUSTER_BLOCKS = 16,
    CPU_MAX_BLOCK_THREADS = 1024,
    CPU_WARP_LANES = 32,
    CPU_BARRIERS = 16
};

/* An image exports a CpuKernel under this prefix and each kernel's name. */
#define CPU_KERNEL_PREFIX "gpulink.kernel."

/* The first image of a lazy program's slice exports the addresses of its variables under the first name. The wide code
 * that follows it imports each by the prefix and its index, after which an address cell keeps its suffix. Only the
 * cache stores these images. */
#define CPU_VARIABLE_TABLE "gpulink.variables"
#define CPU_BORROWED_PREFIX "gpulink.borrowed."

typedef enum CpuPath {
    CPU_PATH_THREADS,    /* the entry takes a CpuThread, and is that thread; see cpu_threads.h */
    CPU_PATH_SIMD,       /* the entry takes a CpuBlock, and runs all of it */
    CPU_PATH_INTERPRETED /* the entry is no function, but the BytecodeEntry of cpu_bytecode.h */
} CpuPath;

enum {
    CPU_KERNEL_POLLS = 1,           /* it may wait for another block, so blocks are dealt out one at a time */
    CPU_KERNEL_FLUSHES = 64,        /* the processor must take subnormal sources and results as zeros */
    CPU_KERNEL_TAKES_RUNS = 4,      /* without shared memory, a call may run several blocks; see CpuBlock */
    CPU_KERNEL_NEEDS_WHOLE_ROWS = 2 /* blocks in which a warp would span two rows must run its fallback */
};

static inline bool warps_span_rows(const uint32_t block[3])
{
    return block[0] % CPU_WARP_LANES && block[1] * block[2] > 1;
}

typedef struct CpuKernel {
    uint32_t abi_version;
    uint32_t path; /* a CpuPath */
    uint32_t flags;
    uint32_t dynamic_shared_offset;
    uint32_t stack_bytes;        /* a bound on the entry's stack, without recursion and alloca */
    uint32_t warp_scratch_bytes; /* the SIMD path's: what CpuBlock.scratch must hold for each warp */
    void (*entry)(void *thread_or_block);
    const struct CpuKernel *fallback;
} CpuKernel;

typedef struct CpuLaunch {
    const struct CpuRuntime *runtime;
    const void *parameters; /* aligned to 256 */
    const CpuKernel *kernel;
    uint32_t grid_barrier[2]; /* the high and the low half of its address; zeros unless the launch is cooperative */
    uint32_t grid_size[3], block_size[3], cluster_size[3];
    uint32_t block_threads;
    uint32_t dynamic_shared_bytes;
    uint32_t explicit_cluster;
    uint32_t processor_count;
} CpuLaunch;

typedef struct CpuBlock {
    CpuLaunch launch;
    uint8_t *shared;  /* its window, aligned to 4096, with a spare page on each side */
    uint8_t *scratch; /* the SIMD path's, aligned to 4096; holds no particular value */
    uint32_t index[3];
    uint32_t processor;
    uint32_t run_length; /* this block and those after it in x; the entry moves index[0] on as it goes */
    uint64_t launch_number;
} CpuBlock;

/* For `thread` where no single thread is to blame. Otherwise it is the thread's number in its block, x first. */
#define CPU_NO_THREAD UINT32_MAX

/* Most of these are the placeholders of codegen/lower/lowered.h. A fault does not return. */
typedef struct CpuRuntime {
    /* ---- For all code ---- */
    uint64_t (*nanoseconds)(void);
    uint32_t (*print)(CpuBlock *block, const char *format, const void *arguments);
    void *(*allocate)(CpuBlock *block, uint64_t size);
    void (*release)(CpuBlock *block, uint32_t thread, void *address);
    void (*assert_fail)(CpuBlock *block, uint32_t thread, const char *text, const char *file, uint32_t line,
                        const char *function);
    /* `status` is GPULINK_FAULT_TRAP, _STACK or _DEADLOCK. The line is the PTX's, or 0. */
    void (*fault)(CpuBlock *block, uint32_t thread, uint32_t status, uint32_t line);
    /* Lets other blocks run. A block that polls must call it now and then; `waiting` says that it seems to be getting
     * nowhere, which makes the device start later blocks sooner. */
    void (*yield_block)(CpuBlock *block, uint32_t waiting);

    ThreadCalls threads;

    /* ---- For the SIMD path ---- */
    const struct SimdRuntime *simd;

    /* Runs a Routine of target/routines/routines.h for one thread. */
    uint32_t (*routine)(CpuBlock *block, uint32_t number, const void *arguments);
} CpuRuntime;

#endif
