/* A stream is a list of jobs with a thread of its own. A thread that waits for a stream runs its jobs itself unless
 * that thread has started on them, so a launch that is waited for at once never changes threads.
 *
 * One lock covers everything here. A job stays at the head of its stream until it has ended. */
#include "device/host_queue.h"

#include "base/parallel.h"
#include "device/family.h"
#include "device/profile.h"

#include <stdalign.h>
#include <stdlib.h>
#include <time.h>

enum {
    SMALL_BYTES = 32 << 10, /* take about as long to copy as a thread takes to wake */
    MAX_STAGED_BYTES = 1 << 20,
    MAX_QUEUED_BYTES = 64 << 20 /* of one stream's jobs; whoever queues more waits for them */
};

/* One recording of an event. */
typedef struct Marker {
    struct Stream *stream; /* NULL once reached */
    struct timespec time;
    size_t references;
} Marker;

typedef struct Event {
    Marker *marker;
} Event;

typedef enum JobKind { JOB_LAUNCH, JOB_COPY, JOB_FILL, JOB_CALL, JOB_RECORD, JOB_AWAIT } JobKind;

typedef struct Job {
    STAILQ_ENTRY(Job) link;
    JobKind kind;
    uint64_t sequence; /* counts through all streams */
    size_t data_size;
    union {
        BackendLaunch launch;
        BackendCopy copy;
        BackendFill fill;
        struct {
            void (*function)(void *context);
            void *context;
        } call;
        Marker *marker;
    };
    alignas(16) uint8_t data[]; /* a launch's parameters, or what a copy read early */
} Job;

typedef struct Stream {
    LIST_ENTRY(Stream) link;
    struct Queues *queues;
    STAILQ_HEAD(, Job) jobs;
    size_t queued_bytes;
    bool running; /* some thread is on the first job */
    bool freed;   /* by its user, so that its thread ends with its work */
    bool has_thread;
    pthread_t thread;
    pthread_cond_t work;
} Stream;

typedef struct Queues {
    gpulink_device *device;
    pthread_mutex_t lock;
    pthread_cond_t progress;
    LIST_HEAD(, Stream) streams;
    uint64_t sequence;
} Queues;

static void marker_release(Marker *marker)
{
    if (marker && --marker->references == 0)
        free(marker);
}

static bool can_start(const Stream *stream)
{
    const Job *job = STAILQ_FIRST(&stream->jobs);
    return job && !stream->running && !(job->kind == JOB_AWAIT && job->marker->stream);
}

static void transfer(const Stream *stream, const Job *job)
{
    bool is_copy = job->kind == JOB_COPY;
    gpulink_box box = is_copy ? job->copy.box : job->fill.box;
    uint64_t start = profile_is_on ? profile_clock() : 0;
    if (is_copy)
        host_copy(stream->queues->device, &job->copy);
    else
        host_fill(stream->queues->device, &job->fill);
    if (profile_is_on)
        profile_transfer(is_copy ? "copy" : "fill", box.width * box.height * box.depth, stream,
                         (Span){start, profile_clock()});
}

/* After a fault only the host's calls still run, since they may be what frees their contexts. */
static void perform(const Stream *stream, const Job *job)
{
    gpulink_device *device = stream->queues->device;
    if (job->kind == JOB_CALL)
        job->call.function(job->call.context);
    else if (device->fault)
        return;
    else if (job->kind == JOB_LAUNCH)
        family_run(device, stream, &job->launch);
    else
        transfer(stream, job);
}

static void reach_marker(Queues *queues, Marker *marker)
{
    clock_gettime(CLOCK_MONOTONIC, &marker->time);
    marker->stream = NULL;
    Stream *stream;
    LIST_FOREACH (stream, &queues->streams, link) {
        if (can_start(stream))
            pthread_cond_signal(&stream->work);
    }
}

/* Lets go of the lock meanwhile. */
static void run_first_job(Stream *stream)
{
    Queues *queues = stream->queues;
    Job *job = STAILQ_FIRST(&stream->jobs);
    stream->running = true;
    if (job->kind == JOB_RECORD || job->kind == JOB_AWAIT) {
        if (job->kind == JOB_RECORD)
            reach_marker(queues, job->marker);
        marker_release(job->marker);
    } else {
        pthread_mutex_unlock(&queues->lock);
        perform(stream, job);
        pthread_mutex_lock(&queues->lock);
    }
    stream->running = false;
    STAILQ_REMOVE_HEAD(&stream->jobs, link);
    stream->queued_bytes -= sizeof *job + job->data_size;
    free(job);
    pthread_cond_broadcast(&queues->progress);
    if (stream->freed || can_start(stream))
        pthread_cond_signal(&stream->work);
}

static void *serve_stream(void *context)
{
    Stream *stream = context;
    pthread_mutex_t *lock = &stream->queues->lock;
    pthread_mutex_lock(lock);
    while (!stream->freed || !STAILQ_EMPTY(&stream->jobs)) {
        if (can_start(stream))
            run_first_job(stream);
        else
            pthread_cond_wait(&stream->work, lock);
    }
    pthread_mutex_unlock(lock);
    return NULL;
}

static bool has_job_up_to(const Stream *stream, uint64_t sequence)
{
    return !STAILQ_EMPTY(&stream->jobs) && STAILQ_FIRST(&stream->jobs)->sequence <= sequence;
}

/* One step toward the end of the stream's first job. Afterwards the stream may be gone, if its user freed it. */
static void help(Stream *stream)
{
    if (can_start(stream))
        run_first_job(stream);
    else
        pthread_cond_wait(&stream->queues->progress, &stream->queues->lock);
}

static void finish_stream(Stream *stream)
{
    for (uint64_t last = stream->queues->sequence; has_job_up_to(stream, last);)
        help(stream);
}

/* The caller holds the lock. */
static void append(Stream *stream, Job *job)
{
    job->sequence = ++stream->queues->sequence;
    STAILQ_INSERT_TAIL(&stream->jobs, job, link);
    stream->queued_bytes += sizeof *job + job->data_size;
}

/* The same, for a job that is to run even if nobody waits for it. Without a thread, that means now. */
static void append_and_wake(Stream *stream, Job *job)
{
    append(stream, job);
    if (!stream->has_thread)
        stream->has_thread = thread_start(&stream->thread, serve_stream, stream);
    if (!stream->has_thread)
        finish_stream(stream);
    else if (can_start(stream))
        pthread_cond_signal(&stream->work);
}

typedef enum Urgency { RUN_LATER, RUN_NOW_IF_IDLE, RUN_NOW } Urgency;

/* Queues a copy of `model`, followed by `data`. */
static gpulink_status submit(BackendStream *handle, const Job *model, Bytes data, Urgency urgency, gpulink_log *log)
{
    Stream *stream = (Stream *)handle;
    Job *job = malloc(sizeof *job + data.size);
    if (!job)
        return log_out_of_memory(log);
    *job = *model;
    job->data_size = data.size;
    if (data.size)
        memcpy(job->data, data.data, data.size);
    if (job->kind == JOB_LAUNCH)
        job->launch.parameters = job->data;
    else if (job->kind == JOB_COPY && data.size)
        job->copy.source = job->data;

    pthread_mutex_lock(&stream->queues->lock);
    if (urgency == RUN_NOW || stream->queued_bytes > MAX_QUEUED_BYTES ||
        (urgency == RUN_NOW_IF_IDLE && STAILQ_EMPTY(&stream->jobs))) {
        append(stream, job);
        finish_stream(stream);
    } else {
        append_and_wake(stream, job);
    }
    pthread_mutex_unlock(&stream->queues->lock);
    return GPULINK_OK;
}

/* ---- Streams ---- */

static gpulink_status stream_create(BackendDevice *owner, gpulink_log *log, BackendStream **handle)
{
    Queues *queues = (Queues *)owner;
    Stream *stream = calloc(1, sizeof *stream);
    if (!stream)
        return log_out_of_memory(log);
    stream->queues = queues;
    STAILQ_INIT(&stream->jobs);
    pthread_cond_init(&stream->work, NULL);
    pthread_mutex_lock(&queues->lock);
    LIST_INSERT_HEAD(&queues->streams, stream, link);
    pthread_mutex_unlock(&queues->lock);
    *handle = (BackendStream *)stream;
    return GPULINK_OK;
}

/* Takes a stream that was freed and has no work left off the list. */
static Stream *take_spent_stream(Queues *queues)
{
    Stream *stream;
    pthread_mutex_lock(&queues->lock);
    LIST_FOREACH (stream, &queues->streams, link) {
        if (stream->freed && STAILQ_EMPTY(&stream->jobs)) {
            LIST_REMOVE(stream, link);
            break;
        }
    }
    pthread_mutex_unlock(&queues->lock);
    return stream;
}

static void destroy_spent_streams(Queues *queues)
{
    for (Stream *stream; (stream = take_spent_stream(queues));) {
        if (stream->has_thread)
            pthread_join(stream->thread, NULL);
        pthread_cond_destroy(&stream->work);
        free(stream);
    }
}

static void stream_free(BackendDevice *owner, BackendStream *handle)
{
    Queues *queues = (Queues *)owner;
    Stream *stream = (Stream *)handle;
    pthread_mutex_lock(&queues->lock);
    stream->freed = true;
    pthread_cond_signal(&stream->work);
    pthread_mutex_unlock(&queues->lock);
    destroy_spent_streams(queues);
}

static gpulink_status stream_wait(BackendDevice *owner, BackendStream *handle, bool block, gpulink_log *log)
{
    (void)log;
    Queues *queues = (Queues *)owner;
    Stream *stream = (Stream *)handle;
    pthread_mutex_lock(&queues->lock);
    if (block)
        finish_stream(stream);
    bool ready = block || STAILQ_EMPTY(&stream->jobs);
    pthread_mutex_unlock(&queues->lock);
    return ready ? GPULINK_OK : GPULINK_NOT_READY;
}

static Stream *stream_with_job_up_to(Queues *queues, uint64_t sequence)
{
    Stream *stream;
    LIST_FOREACH (stream, &queues->streams, link) {
        if (has_job_up_to(stream, sequence))
            break;
    }
    return stream;
}

static gpulink_status device_wait(BackendDevice *owner, gpulink_log *log)
{
    (void)log;
    Queues *queues = (Queues *)owner;
    pthread_mutex_lock(&queues->lock);
    uint64_t last = queues->sequence;
    for (Stream *stream; (stream = stream_with_job_up_to(queues, last));)
        help(stream);
    pthread_mutex_unlock(&queues->lock);
    return GPULINK_OK;
}

/* ---- Work ---- */

static gpulink_status launch(BackendDevice *owner, BackendStream *stream, const BackendLaunch *checked,
                             gpulink_log *log)
{
    (void)owner;
    Job job = {.kind = JOB_LAUNCH, .launch = *checked};
    return submit(stream, &job, (Bytes){checked->parameters, checked->info->parameter_bytes}, RUN_LATER, log);
}

static Urgency urgency_of(gpulink_box box)
{
    return box.width * box.height * box.depth <= SMALL_BYTES ? RUN_NOW_IF_IDLE : RUN_LATER;
}

static gpulink_status copy(BackendDevice *owner, BackendStream *stream, const BackendCopy *given, gpulink_log *log)
{
    gpulink_device *device = ((Queues *)owner)->device;
    Job job = {.kind = JOB_COPY, .copy = *given};
    if (!memory_is_known(device, given->destination))
        return submit(stream, &job, (Bytes){0}, RUN_NOW, log);
    if (memory_is_known(device, given->source))
        return submit(stream, &job, (Bytes){0}, urgency_of(given->box), log);
    /* The caller may reuse its memory at once: read it aside, unless waiting for the stream is cheaper. */
    size_t extent = pitch_offset(given->source_pitch, given->box.height - 1, given->box.depth - 1) + given->box.width;
    if (extent <= MAX_STAGED_BYTES && stream_wait(owner, stream, false, log) == GPULINK_NOT_READY)
        return submit(stream, &job, (Bytes){given->source, extent}, RUN_LATER, log);
    return submit(stream, &job, (Bytes){0}, RUN_NOW, log);
}

static gpulink_status fill(BackendDevice *owner, BackendStream *stream, const BackendFill *given, gpulink_log *log)
{
    (void)owner;
    Job job = {.kind = JOB_FILL, .fill = *given};
    return submit(stream, &job, (Bytes){0}, urgency_of(given->box), log);
}

static gpulink_status call(BackendDevice *owner, BackendStream *stream, void (*function)(void *context), void *context,
                           gpulink_log *log)
{
    (void)owner;
    Job job = {.kind = JOB_CALL, .call = {function, context}};
    return submit(stream, &job, (Bytes){0}, RUN_LATER, log);
}

/* ---- Events ---- */

static gpulink_status event_create(BackendDevice *owner, gpulink_log *log, BackendEvent **handle)
{
    (void)owner;
    *handle = calloc(1, sizeof(Event));
    return *handle ? GPULINK_OK : log_out_of_memory(log);
}

static void event_free(BackendDevice *owner, BackendEvent *handle)
{
    Queues *queues = (Queues *)owner;
    pthread_mutex_lock(&queues->lock);
    marker_release(((Event *)handle)->marker);
    pthread_mutex_unlock(&queues->lock);
    free(handle);
}

static gpulink_status event_record(BackendDevice *owner, BackendEvent *handle, BackendStream *stream_handle,
                                   gpulink_log *log)
{
    Queues *queues = (Queues *)owner;
    Event *event = (Event *)handle;
    Stream *stream = (Stream *)stream_handle;
    Marker *marker = malloc(sizeof *marker);
    Job *job = malloc(sizeof *job);
    if (!marker || !job) {
        free(marker);
        free(job);
        return log_out_of_memory(log);
    }
    *marker = (Marker){.stream = stream, .references = 2};
    *job = (Job){.kind = JOB_RECORD, .marker = marker};
    pthread_mutex_lock(&queues->lock);
    marker_release(event->marker);
    event->marker = marker;
    if (STAILQ_EMPTY(&stream->jobs)) {
        append(stream, job);
        run_first_job(stream);
    } else {
        append_and_wake(stream, job);
    }
    pthread_mutex_unlock(&queues->lock);
    return GPULINK_OK;
}

static gpulink_status event_wait(BackendDevice *owner, BackendEvent *handle, bool block, gpulink_log *log)
{
    (void)log;
    Queues *queues = (Queues *)owner;
    pthread_mutex_lock(&queues->lock);
    Marker *marker = ((Event *)handle)->marker;
    marker->references++; /* another thread may record the event again meanwhile */
    while (block && marker->stream)
        help(marker->stream);
    bool reached = !marker->stream;
    marker_release(marker);
    pthread_mutex_unlock(&queues->lock);
    return reached ? GPULINK_OK : GPULINK_NOT_READY;
}

static gpulink_status event_precede(BackendDevice *owner, BackendEvent *handle, BackendStream *stream, gpulink_log *log)
{
    Queues *queues = (Queues *)owner;
    gpulink_status status = GPULINK_OK;
    pthread_mutex_lock(&queues->lock);
    Marker *marker = ((Event *)handle)->marker;
    if (marker->stream) {
        Job *job = malloc(sizeof *job);
        if (job) {
            *job = (Job){.kind = JOB_AWAIT, .marker = marker};
            marker->references++;
            append_and_wake((Stream *)stream, job);
        } else {
            status = log_out_of_memory(log);
        }
    }
    pthread_mutex_unlock(&queues->lock);
    return status;
}

static gpulink_status event_elapsed(BackendDevice *owner, BackendEvent *start, BackendEvent *end, gpulink_log *log,
                                    double *milliseconds)
{
    (void)log;
    Queues *queues = (Queues *)owner;
    pthread_mutex_lock(&queues->lock);
    struct timespec from = ((Event *)start)->marker->time, to = ((Event *)end)->marker->time;
    pthread_mutex_unlock(&queues->lock);
    *milliseconds = (double)(to.tv_sec - from.tv_sec) * 1e3 + (double)(to.tv_nsec - from.tv_nsec) / 1e6;
    return GPULINK_OK;
}

const BackendQueues host_queues = {
    .stream_create = stream_create,
    .stream_free = stream_free,
    .stream_wait = stream_wait,
    .device_wait = device_wait,
    .launch = launch,
    .copy = copy,
    .fill = fill,
    .call = call,
    .event_create = event_create,
    .event_free = event_free,
    .event_record = event_record,
    .event_wait = event_wait,
    .event_precede = event_precede,
    .event_elapsed = event_elapsed,
};

BackendDevice *host_queues_create(gpulink_device *device)
{
    Queues *queues = calloc(1, sizeof *queues);
    if (queues) {
        queues->device = device;
        pthread_mutex_init(&queues->lock, NULL);
        pthread_cond_init(&queues->progress, NULL);
    }
    return (BackendDevice *)queues;
}

void host_queues_free(BackendDevice *owner)
{
    Queues *queues = (Queues *)owner;
    if (!queues)
        return;
    destroy_spent_streams(queues);
    pthread_cond_destroy(&queues->progress);
    pthread_mutex_destroy(&queues->lock);
    free(queues);
}
