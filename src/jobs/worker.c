/* Starts a worker, talks to it and ends it, without disturbing the host or relying on it: the host may ignore SIGCHLD,
 * reap every child itself, have no standard descriptors or close all of ours. */
#include "jobs/worker.h"

#include "base/log.h"
#include "jobs/orphan.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { CANCEL_CHECK_MS = 20, LAST_WORDS_BYTES = 2000 };

/* ---- Starting ---- */

/* A host without standard descriptors may still print, and must not print into ours. */
static int above_standard(int descriptor)
{
    if (descriptor < 0 || descriptor > STDERR_FILENO)
        return descriptor;
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(descriptor);
    return moved;
}

/* LLVM's results must not depend on the host's settings. nvJitLink has settings of its own, which must work as they do
 * in the host. Neither gets LD_PRELOAD. */
static bool is_inherited(const char *setting, bool is_for_llvm)
{
    static const char *const for_llvm[] = {"LD_LIBRARY_PATH=", "ASAN_OPTIONS=", "UBSAN_OPTIONS=", "TSAN_OPTIONS="};
    for (size_t i = 0; i < COUNT_OF(for_llvm); i++) {
        if (string_starts_with(setting, for_llvm[i]))
            return true;
    }
    return !is_for_llvm && !string_starts_with(setting, "LD_PRELOAD=");
}

/* The caller frees the list. */
static char **choose_settings(bool is_for_llvm)
{
    size_t count = 0, kept = 0;
    while (environ && environ[count])
        count++;
    char **settings = calloc(count + 2, sizeof *settings);
    for (size_t i = 0; settings && i < count; i++) {
        if (is_inherited(environ[i], is_for_llvm))
            settings[kept++] = environ[i];
    }
    /* Huge pages for the heap spare a first job more than half of its page faults. */
    if (settings && (is_for_llvm || !getenv("GLIBC_TUNABLES")))
        settings[kept] = "GLIBC_TUNABLES=glibc.malloc.hugetlb=1";
    return settings;
}

/* Returns 0 or an errno value. In a process group of its own, the worker does not see the terminal's Ctrl-C. */
static int spawn(char *const *arguments, bool is_for_llvm, int socket, WorkerProcess *worker)
{
    char **settings = choose_settings(is_for_llvm);
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = ENOMEM;
    if (settings && posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO) == 0 &&
        posix_spawn_file_actions_adddup2(&actions, worker->printed, STDOUT_FILENO) == 0 &&
        posix_spawn_file_actions_adddup2(&actions, worker->printed, STDERR_FILENO) == 0)
        error = orphan_spawn(&worker->adopted, &actions, &attributes, arguments, settings);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    free(settings);
    return error;
}

static ino_t identity(int descriptor)
{
    struct stat status;
    return fstat(descriptor, &status) == 0 ? status.st_ino : 0;
}

gpulink_status worker_start(const PluginPath *plugin, const char *nvjitlink, gpulink_log *log, WorkerProcess *worker)
{
    char program[PATH_MAX + sizeof "gpulink-worker"];
    snprintf(program, sizeof program, "%.*s/gpulink-worker", (int)(strrchr(plugin->file, '/') - plugin->file),
             plugin->file);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return log_error(log, GPULINK_ERROR_COMPILER, "cannot start %s: %m", program);
    int far_end = above_standard(ends[1]);
    *worker = (WorkerProcess){.socket = above_standard(ends[0])};
    worker->socket_identity = identity(worker->socket);
    worker->printed = above_standard(memfd_create("gpulink-worker", MFD_CLOEXEC));
    lseek(worker->printed, sizeof(WorkerEnd), SEEK_SET);
    /* A host that adopts orphans does get the worker as a child. It must not be kept waiting for it. */
    bool is_adopted = process_adopts_orphans();
    char *const arguments[] = {program, nvjitlink ? WORKER_NVJITLINK : WORKER_PLUGIN,
                               (char *)(nvjitlink ? nvjitlink : plugin->file),
                               is_adopted ? WORKER_LEAVES_WHEN_IDLE : WORKER_STAYS, NULL};
    int error = far_end < 0 || worker->socket < 0 || worker->printed < 0
                    ? errno
                    : spawn(arguments, !nvjitlink, far_end, worker);
    close(far_end);
    if (!is_adopted)
        worker->adopted = 0;
    if (!error)
        return GPULINK_OK;
    close(worker->socket);
    close(worker->printed);
    if (error == ENOMEM)
        return log_out_of_memory(log);
    errno = error;
    return log_error(log, error == ENOENT ? GPULINK_ERROR_MISSING_LIBRARY : GPULINK_ERROR_COMPILER,
                     "cannot start %s: %m%s", program, nvjitlink ? "" : ". The option in_process compiles without it");
}

/* ---- Ending ---- */

/* A daemon closes every descriptor, and the numbers then name its own files. */
static bool is_connected(const WorkerProcess *worker)
{
    return worker->socket >= 0 && identity(worker->socket) == worker->socket_identity;
}

bool worker_is_ready(const WorkerProcess *worker)
{
    struct pollfd news = {worker->socket, POLLIN};
    return !worker->is_spent && is_connected(worker) && poll(&news, 1, 0) == 0;
}

void worker_disconnect(WorkerProcess *worker)
{
    if (is_connected(worker)) {
        close(worker->socket);
        close(worker->printed);
    }
    worker->socket = worker->printed = -1;
}

void worker_stop(WorkerProcess *worker)
{
    if (is_connected(worker))
        shutdown(worker->socket, SHUT_RDWR);
    worker_disconnect(worker);
    /* The host may have reaped it, and the number may be another child's by now, but not one that leads a group. */
    if (worker->adopted && getpgid(worker->adopted) == worker->adopted)
        TEMP_FAILURE_RETRY(waitpid(worker->adopted, NULL, 0));
    worker->adopted = 0;
}

static gpulink_status report_death(WorkerProcess *worker, gpulink_log *log)
{
    WorkerEnd end;
    bool is_known = pread(worker->printed, &end, sizeof end, 0) == sizeof end && end.is_known;
    int status = is_known ? end.status : 0;
    if (WIFEXITED(status) && WEXITSTATUS(status) == WORKER_WENT_IDLE)
        return GPULINK_NOT_READY;
    char words[LAST_WORDS_BYTES + 1];
    ssize_t size = pread(worker->printed, words, LAST_WORDS_BYTES, sizeof end);
    size = MAX(size, 0);
    while (size > 0 && words[size - 1] == '\n')
        size--;
    words[size] = 0;
    const char *separator = size ? ": " : "";
    if (is_known && WIFSIGNALED(status))
        return log_error(log, GPULINK_ERROR_COMPILER, "the compiler was ended by signal %d (%s)%s%s", WTERMSIG(status),
                         strsignal(WTERMSIG(status)), separator, words);
    if (is_known && WEXITSTATUS(status) == WORKER_NO_COMPILER)
        return log_error(log, GPULINK_ERROR_MISSING_LIBRARY, "%s", words);
    return log_error(log, GPULINK_ERROR_COMPILER, "the compiler ended before its job did%s%s", separator, words);
}

/* ---- One job ---- */

typedef struct Exchange {
    WorkerProcess *worker;
    const JobControl *control;
    gpulink_log *log;
    int64_t deadline_ms;
} Exchange;

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static gpulink_status wait_for(const Exchange *exchange, short event)
{
    const JobControl *control = exchange->control;
    struct pollfd socket = {exchange->worker->socket, event};
    for (;;) {
        if (job_is_cancelled(control))
            return job_report_cancelled(exchange->log);
        int64_t left = control->time_limit_ms ? exchange->deadline_ms - now_ms() : INT_MAX;
        if (left <= 0)
            return log_error(exchange->log, GPULINK_ERROR_COMPILER, "the compiler passed its time limit of %g s",
                             control->time_limit_ms / 1000.0);
        if (poll(&socket, 1, (int)MIN(left, control->cancelled ? CANCEL_CHECK_MS : INT_MAX)) > 0)
            return GPULINK_OK;
    }
}

/* POLLOUT sends the bytes and POLLIN receives them. */
static gpulink_status transfer(const Exchange *exchange, short direction, void *data, size_t size)
{
    int socket = exchange->worker->socket;
    for (char *next = data; size > 0;) {
        ssize_t moved = direction == POLLOUT ? send(socket, next, size, MSG_DONTWAIT | MSG_NOSIGNAL)
                                             : recv(socket, next, size, MSG_DONTWAIT);
        if (moved > 0) {
            next += moved;
            size -= (size_t)moved;
            continue;
        }
        bool may_retry = moved < 0 && (errno == EAGAIN || errno == EINTR);
        gpulink_status status =
            may_retry ? wait_for(exchange, direction) : report_death(exchange->worker, exchange->log);
        if (status)
            return status;
    }
    return GPULINK_OK;
}

gpulink_status worker_run(WorkerProcess *worker, Bytes job, const JobControl *control, gpulink_log *log, Buffer *result)
{
    Exchange exchange = {worker, control, log, now_ms() + control->time_limit_ms};
    WorkerFrame frame = {.size = job.size};
    worker->is_spent = true;
    gpulink_status status = transfer(&exchange, POLLOUT, &frame, sizeof frame);
    if (!status)
        status = transfer(&exchange, POLLOUT, (void *)job.data, job.size);
    if (!status)
        status = transfer(&exchange, POLLIN, &frame, sizeof frame);
    if (status)
        return status;
    uint8_t *answer = buffer_extend(result, frame.size);
    status = answer ? transfer(&exchange, POLLIN, answer, frame.size) : log_out_of_memory(log);
    worker->is_spent = status || frame.is_last || control->spends_worker;
    return status;
}
