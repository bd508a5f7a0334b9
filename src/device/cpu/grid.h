/* One launch on the CPU. Each host thread that takes part is a Worker, and takes clusters from the Grid in order; a
 * launch without clusters has clusters of one block. A worker runs them in a Slot, which is a fiber with the memory of
 * one cluster. While a cluster waits for others, the worker adds slots, and they take turns. */
#ifndef GPULINK_DEVICE_CPU_GRID_H
#define GPULINK_DEVICE_CPU_GRID_H

#include "base/buffer.h"
#include "device/backend.h"
#include "device/cpu/heap.h"
#include "device/cpu/pages.h"
#include "device/cpu/signals.h"
#include "target/cpu_abi.h"

enum {
    CPU_MAX_SHARED_BYTES = 227 << 10, /* as an H100's */
    CPU_WINDOW_BYTES = 512 << 10      /* with room for the gaps of a slice's layout */
};

typedef struct CpuDevice {
    BackendSettings settings;
    unsigned processors;
    atomic_size_t stack_limit;
    Heap heap;
    pthread_mutex_t lock; /* for the spare workers */
    struct Worker *spare_workers;
} CpuDevice;

typedef struct Grid {
    CpuDevice *device;
    CpuLaunch launch;
    uint32_t parameter_bytes, shared_bytes; /* the second is static and dynamic together */
    bool cooperative;
    BackendFault *fault;
    uint32_t cluster_blocks, clusters_across[3];
    uint64_t cluster_count, number;
    bool blocks_take_turns; /* on the SIMD path, where those of a cluster otherwise run one after another */
    atomic_int status;      /* of the first fault, which stops every worker */
    _Alignas(64) atomic_uint_fast64_t next_cluster;
    atomic_uint_fast64_t added_slots; /* counts refusals too */
    uint64_t barrier;                 /* for a cooperative launch's own use */
} Grid;

typedef struct Block {
    CpuBlock abi;
    struct Slot *slot;
    Fiber fiber; /* these two are for a block that takes turns with others of its cluster */
    bool has_ended;
} Block;

typedef enum SlotState { SLOT_WORKING, SLOT_WAITING, SLOT_DONE } SlotState;

typedef struct Slot {
    struct Worker *worker;
    struct Slot *prev, *next;
    Fiber fiber;
    SlotState state;
    Pages stack, scratch, windows;
    unsigned window_count;
    struct Team *team; /* the thread path's */
    Block *running;    /* on the SIMD path */
    Block blocks[CPU_MAX_CLUSTER_BLOCKS];
} Slot;

enum { CHECKED_RANGES = 8 };

typedef struct Worker {
    Grid *grid;
    struct Worker *next_spare;
    unsigned seat;
    Fiber home; /* the host thread's own stack */
    SignalCatch catch;
    Slot *slots, *spare_slots;
    unsigned slot_count;
    uint64_t next_cluster, end_cluster; /* taken from the grid, and not yet started */
    uint64_t share, share_taken_at;
    uint64_t clusters_started;
    Buffer output; /* what kernels printed */
    struct {
        Range ranges[CHECKED_RANGES]; /* allocations that checks found lately */
        unsigned next;
        uint64_t heap_releases;
    } checked;
    uint8_t signal_stack[];
} Worker;

static inline Slot *slot_of(const CpuBlock *block)
{
    return ((const Block *)block)->slot;
}

/* Runs the grid, whose fields before `cluster_blocks` are filled in, and returns its status. */
gpulink_status grid_run(Grid *grid);
void grid_free_workers(CpuDevice *device);

/* Fits a new or a used slot to the worker's launch. False if memory is short. */
bool slot_prepare(Slot *slot, Worker *worker);
void slot_free(Slot *slot);

/* These end the launch, and return. */
void grid_record_signal(const Slot *slot, const SignalCatch *catch);
void grid_lacks_memory(Grid *grid, const char *message);

/* ---- For code that runs in a slot ---- */

/* Whether the worker's next_cluster is one to run. It takes more from the grid as needed. */
bool grid_has_clusters(Worker *worker);

extern const CpuRuntime cpu_runtime;

/* Lets the worker pass on what was printed, and run its other slots. */
void grid_yield(CpuBlock *block, uint32_t waiting);

/* Ends the launch. The message is followed by the thread and the block. */
__attribute__((noreturn)) void grid_fault(const CpuBlock *block, uint32_t thread, gpulink_status status, uint32_t line,
                                          const char *format, ...) PRINTF_LIKE(5);

#endif
