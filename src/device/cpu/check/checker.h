/* The checker, as the rest of the CPU device sees it. docs/checker.md says what it finds, and state.h how. */
#ifndef GPULINK_DEVICE_CPU_CHECK_CHECKER_H
#define GPULINK_DEVICE_CPU_CHECK_CHECKER_H

#include "device/cpu/grid.h"
#include "target/abi/cpu_check_wide.h"

typedef struct Checker Checker;
typedef struct CheckedLaunch CheckedLaunch;
typedef struct CheckedCluster CheckedCluster;

/* NULL if memory is short. It watches the heap, which must be closed first. */
Checker *checker_create(Heap *heap);
void checker_free(Checker *checker);

/* Says that a new allocation holds nothing yet; any other memory counts as initialised. False if memory is short. */
bool checker_note_fresh(Checker *checker, void *address, size_t size);

/* These are the back end's note_copy and note_free. */
void checker_note_copy(Checker *checker, const BackendCopy *copy);
void checker_note_free(Checker *checker, const void *address, LaunchOrder order);

/* Runs a grid of checked code as grid_run does, and then passes on its reports. */
gpulink_status checker_run(Checker *checker, Grid *grid, const BackendLaunch *launch);

/* Whether the runner's block, which has just been placed, may run in this checked wide code; the checker is then ready
 * for that. Otherwise it is to be interpreted. */
bool checker_admits_to_wide_code(ClusterRunner *runner, const CpuKernel *code);

void checker_end_wide_block(ClusterRunner *runner);

extern const CheckCalls checker_wide_calls;

/* What a ClusterRunner keeps for the checker from one cluster to the next. */
void checked_cluster_free(CheckedCluster *cluster);

#endif
