/* Runs independent tasks on several threads. The threads end with the call, so fork and dlclose find none. */
#ifndef GPULINK_BASE_PARALLEL_H
#define GPULINK_BASE_PARALLEL_H

#include "base/arena.h"

#include <pthread.h>

/* GPULINK_THREADS, or the cores that this process may use. A value that is no count is an error. */
gpulink_status parallel_thread_count(gpulink_log *log, unsigned *count);

/* Starts tasks in the order of their index. The caller's thread works too, alone if no other can be started. */
void parallel_for(size_t task_count, unsigned thread_count, void (*task)(void *context, size_t index), void *context);

/* A task that allocates needs an arena of its own. This one is empty, but grows in steps that suit that many bytes. */
Arena arena_for_thread(size_t expected_bytes);

/* Afterwards `arena` owns all that `other` held, and `other` is empty. */
void arena_adopt(Arena *arena, Arena *other);

/* pthread_create for a library: the thread takes none of the host's asynchronous signals. */
bool thread_start(pthread_t *thread, void *(*body)(void *context), void *context);

#endif
