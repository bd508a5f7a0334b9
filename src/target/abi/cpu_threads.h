/* The part of the CPU's ABI for machine code that runs as one thread. PTX was compiled so in version 1, whose images
 * must still run, so nothing here may change. A kernel of host IR has such an entry too, but makes none of the calls.
 */
#ifndef GPULINK_TARGET_ABI_CPU_THREADS_H
#define GPULINK_TARGET_ABI_CPU_THREADS_H

#include "base/common.h"

/* Checked code keeps one of these in the frame of each live local variable. */
typedef struct CpuLocal {
    const struct CpuLocal *next;
    const void *start;
    uint64_t size;
} CpuLocal;

typedef struct CpuThread {
    struct CpuBlock *block;
    uint8_t *local; /* its local window, which is its stack; code must keep the stack pointer above this */
    uint32_t local_bytes;
    uint32_t index[3];
    uint32_t lane, warp;
    uint32_t line;       /* of the PTX, in checked code */
    uint32_t polls_left; /* a loop that polls memory counts this down, and yields at 0 */
    uint64_t last_poll;  /* the address plus the value; while it stays the same, the thread is taken to be waiting */
    const CpuLocal *locals;
} CpuThread;

typedef enum CpuSpace { CPU_SPACE_GENERIC, CPU_SPACE_GLOBAL, CPU_SPACE_SHARED, CPU_SPACE_LOCAL } CpuSpace;

typedef struct ThreadCalls {
    uint32_t (*shuffle)(CpuThread *thread, uint32_t mask, uint32_t value, uint32_t lane);
    uint32_t (*ballot)(CpuThread *thread, uint32_t mask, uint32_t predicate);
    void (*warp_sync)(CpuThread *thread, uint32_t mask);
    /* Returns the number of threads that came with the predicate true. */
    uint32_t (*barrier_sync)(CpuThread *thread, uint32_t number, uint32_t threads, uint32_t predicate);
    void (*barrier_arrive)(CpuThread *thread, uint32_t number, uint32_t threads);
    void (*cluster_arrive)(CpuThread *thread);
    void (*cluster_wait)(CpuThread *thread);
    /* Waits until no lane of the warp can still come here from a deeper call or a lower `order` of this function.
     * Returns the lanes that go on together. */
    uint32_t (*converge)(CpuThread *thread, uint32_t order);
    void (*yield)(CpuThread *thread);
    void (*exit)(CpuThread *thread);
    /* Faults unless the thread may make this access. `space` is a CpuSpace. */
    void (*check)(CpuThread *thread, const void *address, uint32_t size, uint32_t alignment, uint32_t space,
                  uint32_t writes);
    void (*declare_local)(CpuThread *thread, CpuLocal *record, const void *start, uint64_t size);
    void (*forget_locals)(CpuThread *thread, const void *below); /* those whose record lies below this */
} ThreadCalls;

#endif
