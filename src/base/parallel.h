/* Runs independent tasks on several threads. The threads end with the call, so fork and dlclose find none. */
#ifndef GPULINK_BASE_PARALLEL_H
#define GPULINK_BASE_PARALLEL_H

#include "base/common.h"

#include <pthread.h>

/* GPULINK_THREADS, or the cores that this process may use. A value that is no count is an error. */
gpulink_status parallel_thread_count(gpulink_log *log, unsigned *count);

/* Starts tasks in the order of their index. The caller's thread works too, alone if no other can be started. */
void parallel_for(size_t task_count, unsigned thread_count, void (*task)(void *context, size_t index), void *context);

/* pthread_create for a library: the thread takes none of the host's asynchronous signals. */
bool thread_start(pthread_t *thread, void *(*body)(void *context), void *context);

#endif
