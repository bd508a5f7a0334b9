#include "base/parallel.h"

#include "base/bounds.h"
#include "base/log.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef struct Tasks {
    void (*run)(void *context, size_t index);
    void *context;
    size_t count;
    atomic_size_t next;
} Tasks;

gpulink_status parallel_thread_count(gpulink_log *log, unsigned *count)
{
    const char *setting = getenv("GPULINK_THREADS");
    if (setting && *setting) {
        char *end;
        unsigned long wanted = strtoul(setting, &end, 10);
        if (*end || wanted < 1 || wanted > LIMIT_THREADS)
            return log_error(log, GPULINK_ERROR_USAGE, "GPULINK_THREADS is '%s'; it must be a number from 1 to %d",
                             setting, LIMIT_THREADS);
        *count = (unsigned)wanted;
        return GPULINK_OK;
    }
    cpu_set_t cores;
    *count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? (unsigned)CPU_COUNT(&cores) : 1;
    return GPULINK_OK;
}

bool thread_start(pthread_t *thread, void *(*body)(void *context), void *context)
{
    static const int synchronous[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
    sigset_t blocked, previous;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(synchronous); i++)
        sigdelset(&blocked, synchronous[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    bool started = pthread_create(thread, NULL, body, context) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return started;
}

static void *work(void *context)
{
    Tasks *tasks = context;
    for (size_t index; (index = atomic_fetch_add(&tasks->next, 1)) < tasks->count;)
        tasks->run(tasks->context, index);
    return NULL;
}

void parallel_for(size_t task_count, unsigned thread_count, void (*task)(void *context, size_t index), void *context)
{
    Tasks tasks = {.run = task, .context = context, .count = task_count};
    pthread_t threads[LIMIT_THREADS];
    size_t wanted = MIN(MIN(thread_count, task_count), LIMIT_THREADS), started = 0;
    while (started + 1 < wanted && thread_start(&threads[started], work, &tasks))
        started++;
    work(&tasks);
    while (started)
        pthread_join(threads[--started], NULL);
}
