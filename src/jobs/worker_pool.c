/* Runs jobs, on workers that start when they are needed and stay until the library is unloaded. */
#include "base/log.h"
#include "base/parallel.h"
#include "jobs/worker.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { CANCEL_CHECK_NS = 20000000, NS_PER_SECOND = 1000000000 };

typedef struct Seat {
    struct Seat *next;
    WorkerProcess worker;
    bool is_taken;
    char compiler[PATH_MAX]; /* the file that its worker has loaded */
} Seat;

/* Descriptors are opened and closed only under the lock, so that a fork never copies one that the list lacks. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t seat_freed;
    Seat *seats;
    unsigned taken_count, background_count; /* the first leaves out the second */
} pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

static void lock_pool(void)
{
    pthread_mutex_lock(&pool.lock);
}

static void unlock_pool(void)
{
    pthread_mutex_unlock(&pool.lock);
}

/* The workers belong to the parent, and so do the threads that were using them. */
static void leave_workers_to_parent(void)
{
    while (pool.seats) {
        Seat *seat = pool.seats;
        pool.seats = seat->next;
        worker_disconnect(&seat->worker);
        free(seat);
    }
    pool.taken_count = pool.background_count = 0;
    pthread_cond_init(&pool.seat_freed, NULL);
    unlock_pool();
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(lock_pool, unlock_pool, leave_workers_to_parent);
}

static void remove_seat(Seat *seat)
{
    Seat **link = &pool.seats;
    while (*link != seat)
        link = &(*link)->next;
    *link = seat->next;
    worker_stop(&seat->worker);
    free(seat);
}

/* At exit other threads may still be in a job; their workers end when the sockets close. */
__attribute__((destructor)) static void stop_idle_workers(void)
{
    lock_pool();
    for (Seat *seat = pool.seats; seat; seat = seat->next) {
        if (!seat->is_taken)
            worker_disconnect(&seat->worker); /* so that they all end side by side */
    }
    for (Seat *seat = pool.seats, *next; seat; seat = next) {
        next = seat->next;
        if (!seat->is_taken)
            remove_seat(seat);
    }
    unlock_pool();
}

/* Without one, it leaves room for one more: other compilers' idle workers stay only as far as the limit allows. */
static Seat *find_idle_seat(const char *compiler, unsigned limit)
{
    unsigned kept_count = pool.taken_count;
    for (Seat *seat = pool.seats; seat; seat = seat->next) {
        if (!seat->is_taken && string_equal(seat->compiler, compiler) && worker_is_ready(&seat->worker))
            return seat;
    }
    for (Seat *seat = pool.seats, *next; seat; seat = next) {
        next = seat->next;
        if (!seat->is_taken && (!worker_is_ready(&seat->worker) || ++kept_count >= limit))
            remove_seat(seat);
    }
    return NULL;
}

static gpulink_status find_or_add_idle_seat(const PluginPath *plugin, const char *nvjitlink, unsigned limit,
                                            gpulink_log *log, Seat **found)
{
    const char *compiler = nvjitlink ? nvjitlink : plugin->file;
    if ((*found = find_idle_seat(compiler, limit)))
        return GPULINK_OK;
    Seat *seat = malloc(sizeof *seat);
    if (!seat)
        return log_out_of_memory(log);
    *seat = (Seat){.next = pool.seats};
    snprintf(seat->compiler, sizeof seat->compiler, "%s", compiler);
    gpulink_status status = worker_start(plugin, nvjitlink, log, &seat->worker);
    if (status)
        free(seat);
    else
        *found = pool.seats = seat;
    return status;
}

static void wait_for_a_seat(void)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += CANCEL_CHECK_NS;
    until.tv_sec += until.tv_nsec / NS_PER_SECOND;
    until.tv_nsec %= NS_PER_SECOND;
    pthread_cond_timedwait(&pool.seat_freed, &pool.lock, &until);
}

static gpulink_status take_seat(const PluginPath *plugin, const JobControl *control, gpulink_log *log, Seat **seat)
{
    unsigned limit;
    gpulink_status status = parallel_thread_count(log, &limit);
    if (status)
        return status;
    lock_pool();
    unsigned *taken = control->is_background ? &pool.background_count : &pool.taken_count;
    while (*taken >= (control->is_background ? howmany(limit, 2) : limit) && !job_is_cancelled(control))
        wait_for_a_seat();
    status = job_is_cancelled(control) ? job_report_cancelled(log)
                                       : find_or_add_idle_seat(plugin, control->nvjitlink, limit, log, seat);
    if (!status) {
        (*seat)->is_taken = true;
        ++*taken;
    }
    unlock_pool();
    return status;
}

static void free_seat(Seat *seat, const JobControl *control)
{
    lock_pool();
    seat->is_taken = false;
    --*(control->is_background ? &pool.background_count : &pool.taken_count);
    if (seat->worker.is_spent)
        remove_seat(seat);
    pthread_cond_broadcast(&pool.seat_freed);
    unlock_pool();
}

static gpulink_status answer(const PluginPath *plugin, Bytes request, const JobControl *control, gpulink_log *log,
                             Buffer *result)
{
    if (control->in_process && !control->nvjitlink)
        return job_is_cancelled(control) ? job_report_cancelled(log) : plugin_run(plugin, request, log, result);
    gpulink_status status;
    do {
        Seat *seat = NULL;
        if ((status = take_seat(plugin, control, log, &seat)))
            return status;
        status = worker_run(&seat->worker, request, control, log, result);
        free_seat(seat, control);
    } while (status == GPULINK_NOT_READY);
    return status;
}

/* Whether the job failed in a way that IR from another release of LLVM would. */
static bool may_be_unreadable(const Job *job, const Buffer *result)
{
    bool reads_ir = job->kind == JOB_COMPILE_IR || job->kind == JOB_READ_IR || job->kind == JOB_MAP_KERNELS ||
                    job->kind == JOB_EMBED || job->kind == JOB_WRAP;
    Bytes output;
    gpulink_status status = reads_ir ? job_read_result(buffer_bytes(result), NULL, &output) : GPULINK_OK;
    return status == GPULINK_ERROR_UNSUPPORTED || status == GPULINK_ERROR_INVALID_CODE ||
           status == GPULINK_ERROR_FORMAT;
}

/* The usual plugin's failure stands unless another can read the input. */
static void ask_other_plugins(const PluginPath *usual, const Job *job, Bytes request, const JobControl *control,
                              Buffer *result)
{
    for (PluginPath other = {""}; may_be_unreadable(job, result) && plugin_next_other(usual, &other);) {
        Buffer second = {0};
        Bytes output;
        if (answer(&other, request, control, NULL, &second) == GPULINK_OK && !may_be_unreadable(job, &second) &&
            job_read_result(buffer_bytes(&second), NULL, &output) != GPULINK_ERROR_MISSING_LIBRARY) {
            buffer_free(result);
            *result = buffer_take(&second);
        }
        buffer_free(&second);
    }
}

gpulink_status job_run(const Job *job, const JobControl *control, gpulink_log *log, Buffer *output)
{
    static const JobControl defaults;
    control = control ? control : &defaults;
    Buffer request = {0}, result = {0};
    Bytes bytes;
    PluginPath plugin;
    job_write(job, &request);
    gpulink_status status = request.failed ? log_out_of_memory(log) : plugin_find(log, &plugin);
    if (!status)
        status = answer(&plugin, buffer_bytes(&request), control, log, &result);
    if (!status)
        ask_other_plugins(&plugin, job, buffer_bytes(&request), control, &result);
    buffer_free(&request);
    if (!status)
        status = result.failed ? log_out_of_memory(log) : job_read_result(buffer_bytes(&result), log, &bytes);
    if (!status) {
        buffer_append(output, bytes.data, bytes.size);
        status = output->failed ? log_out_of_memory(log) : GPULINK_OK;
    }
    buffer_free(&result);
    return status;
}

bool job_prepare_worker(const char *nvjitlink)
{
    PluginPath plugin;
    unsigned limit;
    Seat *seat;
    if (plugin_find(NULL, &plugin) || parallel_thread_count(NULL, &limit))
        return false;
    lock_pool();
    bool exists =
        pool.taken_count >= limit || find_or_add_idle_seat(&plugin, nvjitlink, limit, NULL, &seat) == GPULINK_OK;
    unlock_pool();
    return exists;
}
