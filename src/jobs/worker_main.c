/* gpulink-worker: loads the plugin or nvJitLink, and runs the jobs that its host sends, until the host lets go of it.
 */
#include "base/file.h"
#include "base/log.h"
#include "jobs/inherited.h"
#include "jobs/nvjitlink.h"
#include "jobs/worker.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HOST = STDIN_FILENO, STACK_BYTES = 96 << 20, HEAP_STEP_BYTES = 16 << 20, HEAP_KEPT_BYTES = 64 << 20 };

enum { IDLE_MILLISECONDS = 1000 };

/* ---- The first process ---- */

/* Returns in a child, which does the work. The parent stays to end it when the host lets go, and to tell how it ended.
 * The parent holds the socket too, so the host sees it close only once that has been written. */
static void supervise(void)
{
    sigset_t child_ended;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_ended, NULL);
    pid_t parent = getpid(), child = fork();
    if (child == 0) {
        sigprocmask(SIG_UNBLOCK, &child_ended, NULL);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() == parent)
            return;
    }
    if (child < 0)
        perror("cannot start a process");
    if (child <= 0)
        _exit(EXIT_FAILURE);

    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP}, NULL);
    struct pollfd news[] = {{HOST, POLLRDHUP}, {signalfd(-1, &child_ended, 0), POLLIN}};
    WorkerEnd end = {.is_known = true};
    if (waitpid(child, &end.status, WNOHANG) != child) {
        TEMP_FAILURE_RETRY(poll(news, COUNT_OF(news), -1));
        kill(child, SIGKILL);
        waitpid(child, &end.status, 0);
    }
    _exit(pwrite(STDERR_FILENO, &end, sizeof end, 0) != sizeof end);
}

/* A compiler faults in fewer pages if its heap grows in large steps, and the next job reuses the pages of this one. */
static void suit_heap_to_compiler(void)
{
    mallopt(M_TOP_PAD, HEAP_STEP_BYTES);
    mallopt(M_MMAP_THRESHOLD, HEAP_STEP_BYTES);
    mallopt(M_TRIM_THRESHOLD, HEAP_KEPT_BYTES);
}

/* ---- The plugin ---- */

static void suit_process_to_llvm(void)
{
    struct rlimit stack;
    if (getrlimit(RLIMIT_STACK, &stack) == 0 && stack.rlim_cur < STACK_BYTES) {
        stack.rlim_cur = MIN(stack.rlim_max, STACK_BYTES);
        setrlimit(RLIMIT_STACK, &stack);
    }
    mallopt(M_ARENA_MAX, 1);
}

static PluginEntry *load_plugin(const char *path)
{
    suit_process_to_llvm();
    void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    PluginEntry *run = plugin ? (PluginEntry *)dlsym(plugin, PLUGIN_ENTRY_NAME) : NULL;
    if (!run)
        fprintf(stderr, "cannot load the LLVM plugin: %s\n", dlerror());
    return run;
}

/* ---- nvJitLink ---- */

static Nvjitlink nvjitlink;

typedef struct NvidiaJob {
    Bytes message;
    Arena arena;
    gpulink_log *log;
    Buffer output;
} NvidiaJob;

static gpulink_status compile_for_nvidia(void *context)
{
    NvidiaJob *work = context;
    Job job;
    if (!job_read(&work->arena, work->message, &job) || (job.kind != JOB_TELL_VERSION && !job_option(&job, "threads")))
        return log_error(work->log, GPULINK_ERROR_COMPILER, "gpulink-worker is of another release than the library");
    if (job.kind == JOB_TELL_VERSION) {
        buffer_printf(&work->output, "%u.%u", nvjitlink.major, nvjitlink.minor);
        return GPULINK_OK;
    }
    unsigned threads = (unsigned)strtoul(job_option(&job, "threads"), NULL, 10);
    return nvjitlink_run(&nvjitlink, &job, threads, work->log, &work->output);
}

static bool run_nvjitlink(Bytes message, Buffer *result)
{
    NvidiaJob work = {message, .log = gpulink_log_create()};
    result->failed = !work.log;
    if (result->failed)
        return false;
    gpulink_status status = arena_guard(&work.arena, work.log, compile_for_nvidia, &work);
    job_write_result(status, work.log, buffer_bytes(&work.output), result);
    buffer_free(&work.output);
    gpulink_log_free(work.log);
    arena_free(&work.arena);
    return true;
}

static PluginEntry *load_nvjitlink(const char *path)
{
    gpulink_log *log = gpulink_log_create();
    bool is_open = log && nvjitlink_open(path, log, &nvjitlink) == GPULINK_OK;
    if (!is_open)
        fprintf(stderr, "%s\n", gpulink_log_count(log) ? gpulink_log_get(log, 0)->message : "out of memory");
    gpulink_log_free(log);
    return is_open ? run_nvjitlink : NULL;
}

/* ---- Serving ---- */

static bool receive(void *data, size_t size)
{
    for (char *next = data; size > 0;) {
        ssize_t count = TEMP_FAILURE_RETRY(read(HOST, next, size));
        if (count <= 0)
            return false;
        next += count;
        size -= (size_t)count;
    }
    return true;
}

static bool serve_one_job(PluginEntry *run)
{
    WorkerFrame frame;
    if (!receive(&frame, sizeof frame))
        return false;
    Buffer job = {0}, result = {0};
    bool is_sent = false;
    if (buffer_extend(&job, frame.size) && receive(job.data, job.size)) {
        frame.is_last = !run(buffer_bytes(&job), &result);
        frame.size = result.size;
        is_sent = !result.failed && file_write_all(HOST, (Bytes){(const uint8_t *)&frame, sizeof frame}) &&
                  file_write_all(HOST, buffer_bytes(&result));
    }
    if (job.failed || result.failed)
        fputs("out of memory\n", stderr);
    buffer_free(&job);
    buffer_free(&result);
    return is_sent && !frame.is_last;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("gpulink-worker is started by libgpulink, and is of no use alone\n", stderr);
        return 2;
    }
    close_inherited_files();
    supervise();
    /* A crash is an answer here, and must not leave a core file in the host's folder. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    suit_heap_to_compiler();
    PluginEntry *run = string_equal(argv[1], WORKER_NVJITLINK) ? load_nvjitlink(argv[2]) : load_plugin(argv[2]);
    if (!run)
        return WORKER_NO_COMPILER;
    int patience = string_equal(argv[3], WORKER_LEAVES_WHEN_IDLE) ? IDLE_MILLISECONDS : -1;
    do {
        if (poll(&(struct pollfd){HOST, POLLIN}, 1, patience) == 0)
            _exit(WORKER_WENT_IDLE);
    } while (serve_one_job(run));
    _exit(0); /* without the compiler's destructors */
}
