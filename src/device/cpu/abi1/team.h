/* A team is all threads of one cluster, which take turns on one host thread: each runs until it must
 * wait for others. The functions that take a CpuThread are the ThreadCalls. */
#ifndef GPULINK_DEVICE_CPU_TEAM_H
#define GPULINK_DEVICE_CPU_TEAM_H

#include "device/cpu/grid.h"

typedef struct Team Team;

/* Fits the runner's team, which it makes if there is none, to its host thread's launch. False if memory is short. */
bool team_prepare(ClusterRunner *runner);
void team_free(Team *team);

/* Runs the runner's blocks to their end. */
void team_run(Team *team);
const CpuThread *team_running(const Team *team);

static inline uint32_t thread_number(const CpuThread *thread)
{
    return thread->warp * CPU_WARP_LANES + thread->lane;
}

uint32_t team_shuffle(CpuThread *caller, uint32_t mask, uint32_t value, uint32_t lane);
uint32_t team_ballot(CpuThread *caller, uint32_t mask, uint32_t predicate);
void team_warp_sync(CpuThread *caller, uint32_t mask);
uint32_t team_barrier_sync(CpuThread *caller, uint32_t number, uint32_t threads, uint32_t predicate);
void team_barrier_arrive(CpuThread *caller, uint32_t number, uint32_t threads);
void team_cluster_arrive(CpuThread *caller);
void team_cluster_wait(CpuThread *caller);
uint32_t team_converge(CpuThread *caller, uint32_t order);
void team_yield(CpuThread *caller);
void team_exit(CpuThread *caller);

#endif
