/* This folder runs the thread code of stored images of CPU ABI 1, in which each thread is a fiber that runs until it
 * must wait. target/abi/cpu_threads.h has the contract. */
#ifndef GPULINK_DEVICE_CPU_ABI1_CALLS_H
#define GPULINK_DEVICE_CPU_ABI1_CALLS_H

#include "device/cpu/abi1/check.h"
#include "device/cpu/abi1/team.h"

#define THREAD_CALLS                                                                                                   \
    {                                                                                                                  \
        .shuffle = team_shuffle,                                                                                       \
        .ballot = team_ballot,                                                                                         \
        .warp_sync = team_warp_sync,                                                                                   \
        .barrier_sync = team_barrier_sync,                                                                             \
        .barrier_arrive = team_barrier_arrive,                                                                         \
        .cluster_arrive = team_cluster_arrive,                                                                         \
        .cluster_wait = team_cluster_wait,                                                                             \
        .converge = team_converge,                                                                                     \
        .yield = team_yield,                                                                                           \
        .exit = team_exit,                                                                                             \
        .check = check_access,                                                                                         \
        .declare_local = check_declare_local,                                                                          \
        .forget_locals = check_forget_locals,                                                                          \
    }

#endif
