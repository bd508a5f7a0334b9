#include "cuda/driver/recovery.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct Watched {
    LIST_ENTRY(Watched) link;
    Context *context;
} Watched;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, Watched) contexts;
static gpulink_log *ended; /* the first unread fault of a context that is gone */

void recovery_watch(Context *context)
{
    Watched *watched = malloc(sizeof *watched);
    if (!watched)
        return;
    watched->context = context;
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&contexts, watched, link);
    pthread_mutex_unlock(&lock);
}

void recovery_end_context(Context *context)
{
    pthread_mutex_lock(&lock);
    Watched *watched = LIST_FIRST(&contexts);
    while (watched && watched->context != context)
        watched = LIST_NEXT(watched, link);
    if (watched)
        LIST_REMOVE(watched, link);
    if (!ended && gpulink_device_fault(context->device, NULL) && (ended = gpulink_log_create()))
        gpulink_device_fault(context->device, ended);
    pthread_mutex_unlock(&lock);
    free(watched);
}

/* Under the lock. */
static void gather_faults(gpulink_log *log, bool recover)
{
    if (ended)
        gpulink_log_append(log, ended);
    if (recover) {
        gpulink_log_free(ended);
        ended = NULL;
    }
    Watched *watched;
    LIST_FOREACH (watched, &contexts, link) {
        Context *context = watched->context;
        if (gpulink_device_wait(context->device, log) && recover && !gpulink_device_recover(context->device, log))
            context->fault = CUDA_SUCCESS;
    }
}

void gpulink_libcuda_faults(char *text, size_t size, int recover)
{
    /* This fails before cuInit, and in a forked child, which has the list but no threads to finish the work. */
    Call call = {.name = __func__};
    bool is_running = call_begin(&call, NEEDS_INIT) == CUDA_SUCCESS;
    if (is_running) {
        pthread_mutex_lock(&lock);
        gather_faults(call.log, recover);
        pthread_mutex_unlock(&lock);
    }
    snprintf(text, size, "%s", is_running ? gpulink_log_text(call.log) : "");
    call_end(&call, CUDA_SUCCESS, &(Argument){0});
}
