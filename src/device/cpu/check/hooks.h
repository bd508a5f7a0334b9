/* How the interpreter calls the checker. The instrumented code holds calls of hooks, and each becomes one call of
 * check_hooks[N] for the whole warp. A hook may end the launch with grid_fault, and never waits. */
#ifndef GPULINK_DEVICE_CPU_CHECK_HOOKS_H
#define GPULINK_DEVICE_CPU_CHECK_HOOKS_H

#include "device/cpu/grid.h"

/* Some lanes of a warp, with the checker's state for them. */
typedef struct Actor {
    struct CheckedCluster *cluster;
    struct CheckedBlock *block;
    struct CheckedWarp *warp;
    uint32_t first_thread, mask;
} Actor;

typedef struct HookCall {
    Actor actor;
    const void *arguments; /* as target/abi/cpu_check.h has them */
    uint8_t *frame;        /* which holds the rows; a hook reads and writes only the lanes of the mask */
} HookCall;

typedef void Hook(const HookCall *call);

extern Hook *const check_hooks[];

/* Fits the runner's state to its launch; false if memory is short. The three after it hold until it is next called. */
bool checker_prepare(ClusterRunner *runner);
Actor checker_actor(const CpuBlock *block, uint32_t warp);

/* Whether a hook has given a taint. It never turns false again during a launch. */
const bool *checker_taint_flag(const ClusterRunner *runner);

/* Where the checker keeps the arguments of a hook that a whole warp of the actor's block need not call at present. */
const void *const *checker_idle_hook(const Actor *actor);

/* Before the first warp of each cluster runs. */
void checker_start_cluster(ClusterRunner *runner);

/* A barrier of the actor's block has completed, and no thread has gone on yet. */
void checker_note_barrier(const Actor *actor, unsigned number);

#endif
