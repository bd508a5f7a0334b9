/* One launch on the CPU. Each HostThread that takes part takes shares of the Grid's clusters; a launch without
 * clusters has clusters of one block. It runs them in a ClusterRunner, which is a fiber with the memory of one cluster.
 * While a cluster waits for others, the host thread adds runners, and they take turns. */
#ifndef GPULINK_DEVICE_CPU_GRID_H
#define GPULINK_DEVICE_CPU_GRID_H

#include "base/buffer.h"
#include "device/backend.h"
#include "device/cpu/heap.h"
#include "device/cpu/pages.h"
#include "device/cpu/signals.h"
#include "device/cpu/watchdog.h"
#include "device/cpu/windows.h"
#include "target/abi/cpu.h"

enum {
    CPU_MAX_SHARED_BYTES = 227 << 10 /* as an H100's */
};

typedef struct CpuDevice {
    BackendSettings settings;
    unsigned processors;
    atomic_size_t stack_limit;
    Heap heap;
    struct Checker *checker;
    atomic_bool has_checked_code; /* which a device that does not check all code may load too */
    pthread_mutex_t lock;         /* for the spare host threads */
    struct HostThread *spare_host_threads;
} CpuDevice;

/* The clusters from `next` to `end` that no host thread has taken yet. */
typedef struct Stretch {
    _Alignas(64) atomic_uint_fast64_t next;
    uint64_t end;
} Stretch;

typedef struct Grid {
    CpuDevice *device;
    struct TieredKernel *kernel;
    const gpulink_kernel_info *info;
    CpuLaunch launch;                       /* with the code that it started in */
    uint32_t parameter_bytes, shared_bytes; /* the second is static and dynamic together */
    bool cooperative;
    BackendFault *fault;
    struct Family *family;
    struct CheckedLaunch *checked;
    uint32_t cluster_blocks, clusters_across[3];
    uint64_t cluster_count, number;
    Stretch *stretches;
    unsigned stretch_count;
    bool is_tiled; /* its blocks are numbered tile by tile, and not row by row */
    Watch watch;
    atomic_int status;                               /* of the first fault, which stops every host thread */
    _Alignas(64) atomic_uint_fast64_t added_runners; /* counts refusals too */
    uint64_t barrier;                                /* for a cooperative launch's own use */
} Grid;

typedef struct Block {
    CpuBlock abi;
    struct ClusterRunner *runner;
    Fiber fiber; /* these two are for a block that takes turns with others of its cluster */
    bool has_ended;
} Block;

typedef enum RunnerState {
    RUNNER_WORKING,
    RUNNER_WAITING,
    RUNNER_OUTDATED, /* there is wide code now, for which it must be prepared anew */
    RUNNER_DONE
} RunnerState;

typedef struct ClusterRunner {
    struct HostThread *host_thread;
    struct ClusterRunner *prev, *next;
    Fiber fiber;
    RunnerState state;
    const CpuKernel *code;
    const CpuKernel *checked_wide; /* for those blocks that the checker admits to it, or NULL */
    bool blocks_take_turns;        /* on the SIMD path, where those of a cluster otherwise run one after another */
    uint64_t cluster_started_at;
    Pages stack, scratch, windows;
    OpenPlaces open_places;
    struct Interpreter *interpreter;
    struct Team *team; /* for ABI 1 */
    Block *running;    /* on the SIMD path */
    struct CheckedCluster *checked;
    struct PendingSums *pending_sums;
    Block blocks[CPU_MAX_CLUSTER_BLOCKS];
} ClusterRunner;

enum { CHECKED_RANGES = 8 };

typedef struct HostThread {
    Grid *grid;
    struct HostThread *next_spare;
    unsigned seat;
    Fiber home; /* the host thread's own stack */
    SignalCatch catch;
    ClusterRunner *runners, *spare_runners;
    unsigned runner_count;
    uint64_t next_cluster, end_cluster; /* taken from the grid, and not yet started */
    uint64_t share, share_taken_at;
    unsigned stretch; /* that it takes from */
    uint64_t clusters_started;
    uint64_t counted, uncounted, counted_until; /* nanoseconds in the interpreter; see promotion.c */
    Buffer output;                              /* what kernels printed */
    struct {
        Range ranges[CHECKED_RANGES]; /* allocations that checks found lately */
        unsigned next;
        uint64_t heap_releases;
    } checked;
    uint8_t signal_stack[];
} HostThread;

static inline ClusterRunner *runner_of(const CpuBlock *block)
{
    return ((const Block *)block)->runner;
}

/* Runs the grid, whose fields before `cluster_blocks` are filled in, and returns its status. */
gpulink_status grid_run(Grid *grid);
void grid_free_host_threads(CpuDevice *device);

/* Fits a new or a used runner to the host thread's launch. False if memory is short. */
bool runner_prepare(ClusterRunner *runner, HostThread *host_thread);
void runner_free(ClusterRunner *runner);

/* These end the launch, and return. */
void grid_record_signal(const ClusterRunner *runner, const SignalCatch *catch);
void grid_record_stop(const ClusterRunner *runner);
void grid_lacks_memory(Grid *grid, const char *message);

/* ---- For code that runs in a runner ---- */

/* Whether the host thread's next_cluster is one to run. It takes more from the grid as needed. */
bool grid_has_clusters(HostThread *host_thread);

/* Of its own share, and of those that nobody has taken. */
uint64_t grid_clusters_left(const HostThread *host_thread);

extern const CpuRuntime cpu_runtime;

/* Lets the host thread pass on what was printed, and run its other runners. */
void grid_yield(CpuBlock *block, uint32_t waiting);

/* Ends the launch. The message is followed by the thread and the block. */
__attribute__((noreturn)) void grid_fault(const CpuBlock *block, uint32_t thread, gpulink_status status, uint32_t line,
                                          const char *format, ...) PRINTF_LIKE(5);

#endif
