#include "streams.h"

#include "dispatch.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <time.h>

typedef struct Task {
    STAILQ_ENTRY(Task) link;
    void (*run)(void *data);
    _Alignas(16) char data[];
} Task;

struct ihipStream_t {
    STAILQ_HEAD(, Task) tasks;
    bool is_busy, has_thread; /* the second until that is joined */
    pthread_t thread;
    LIST_ENTRY(ihipStream_t) link;
};

/* One record of an event. The event and the tasks that name it share it. */
typedef struct Mark {
    unsigned users;
    bool is_reached;
    double time;
} Mark;

struct ihipEvent_t {
    Mark *last;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static struct ihipStream_t null_stream = {STAILQ_HEAD_INITIALIZER(null_stream.tasks)};
static LIST_HEAD(, ihipStream_t) streams;

/* ---- Streams ---- */

static void *run_tasks(void *context)
{
    HipStream stream = context;
    pthread_mutex_lock(&lock);
    for (Task *task; (task = STAILQ_FIRST(&stream->tasks)); free(task)) {
        STAILQ_REMOVE_HEAD(&stream->tasks, link);
        pthread_mutex_unlock(&lock);
        task->run(task->data);
        pthread_mutex_lock(&lock);
    }
    stream->is_busy = false;
    pthread_cond_broadcast(&progress);
    pthread_mutex_unlock(&lock);
    return NULL;
}

/* Under the lock. */
static bool has_settled(HipStream stream)
{
    if (!stream->is_busy && stream->has_thread) {
        pthread_join(stream->thread, NULL);
        stream->has_thread = false;
    }
    return !stream->is_busy;
}

void stream_submit(HipStream stream, void (*run)(void *data), const void *data, size_t size, bool may_block)
{
    stream = stream ? stream : &null_stream;
    Task *task = allocate(1, sizeof *task + size);
    task->run = run;
    memcpy(task->data, data, size);
    pthread_mutex_lock(&lock);
    bool is_idle = has_settled(stream);
    if (is_idle && !may_block) {
        pthread_mutex_unlock(&lock);
        run(task->data);
        free(task);
        return;
    }
    STAILQ_INSERT_TAIL(&stream->tasks, task, link);
    stream->is_busy = stream->has_thread = true;
    if (is_idle && pthread_create(&stream->thread, NULL, run_tasks, stream) != 0)
        abort();
    pthread_mutex_unlock(&lock);
}

bool stream_is_busy(HipStream stream)
{
    pthread_mutex_lock(&lock);
    bool is_busy = !has_settled(stream ? stream : &null_stream);
    pthread_mutex_unlock(&lock);
    return is_busy;
}

void stream_finish(HipStream stream)
{
    pthread_mutex_lock(&lock);
    while (!has_settled(stream ? stream : &null_stream))
        pthread_cond_wait(&progress, &lock);
    pthread_mutex_unlock(&lock);
}

static bool all_have_settled(void)
{
    HipStream stream;
    LIST_FOREACH (stream, &streams, link) {
        if (!has_settled(stream))
            return false;
    }
    return has_settled(&null_stream);
}

void streams_finish_all(void)
{
    pthread_mutex_lock(&lock);
    while (!all_have_settled())
        pthread_cond_wait(&progress, &lock);
    pthread_mutex_unlock(&lock);
}

HipStream stream_create(void)
{
    HipStream stream = allocate(1, sizeof *stream);
    STAILQ_INIT(&stream->tasks);
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&streams, stream, link);
    pthread_mutex_unlock(&lock);
    return stream;
}

void stream_destroy(HipStream stream)
{
    stream_finish(stream);
    pthread_mutex_lock(&lock);
    LIST_REMOVE(stream, link);
    pthread_mutex_unlock(&lock);
    free(stream);
}

/* ---- Events ---- */

/* Under the lock. */
static void release(Mark *mark)
{
    if (mark && --mark->users == 0)
        free(mark);
}

HipEvent event_create(void)
{
    return allocate(1, sizeof(struct ihipEvent_t));
}

void event_destroy(HipEvent event)
{
    pthread_mutex_lock(&lock);
    release(event->last);
    pthread_mutex_unlock(&lock);
    free(event);
}

static void reach(void *data)
{
    Mark *mark = *(Mark **)data;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    pthread_mutex_lock(&lock);
    mark->is_reached = true;
    mark->time = (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
    release(mark);
    pthread_cond_broadcast(&progress);
    pthread_mutex_unlock(&lock);
}

void event_record(HipEvent event, HipStream stream)
{
    Mark *mark = allocate(1, sizeof *mark);
    mark->users = 2;
    pthread_mutex_lock(&lock);
    release(event->last);
    event->last = mark;
    pthread_mutex_unlock(&lock);
    stream_submit(stream, reach, (const void *)&mark, sizeof(Mark *), false);
}

/* The caller becomes one of its users. NULL if there is nothing to wait for. */
static Mark *pending_mark(HipEvent event)
{
    pthread_mutex_lock(&lock);
    Mark *mark = event->last && !event->last->is_reached ? event->last : NULL;
    if (mark)
        mark->users++;
    pthread_mutex_unlock(&lock);
    return mark;
}

static void wait_for_mark(void *data)
{
    Mark *mark = *(Mark **)data;
    pthread_mutex_lock(&lock);
    while (!mark->is_reached)
        pthread_cond_wait(&progress, &lock);
    release(mark);
    pthread_mutex_unlock(&lock);
}

void event_precede(HipEvent event, HipStream stream)
{
    Mark *mark = pending_mark(event);
    if (mark)
        stream_submit(stream, wait_for_mark, (const void *)&mark, sizeof(Mark *), true);
}

bool event_is_reached(HipEvent event, bool waits, double *time)
{
    Mark *mark = waits ? pending_mark(event) : NULL;
    if (mark)
        wait_for_mark((void *)&mark);
    pthread_mutex_lock(&lock);
    bool is_reached = waits || !event->last || event->last->is_reached;
    if (time)
        *time = event->last ? event->last->time : 0;
    pthread_mutex_unlock(&lock);
    return is_reached;
}
