/* gpulink-worker: loads the plugin or nvJitLink, and runs the jobs that its host sends, until the host lets go of it.
 */
#include "base/file.h"
#include "base/log.h"
#include "target/nvjitlink.h"
#include "target/worker.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum { HOST = STDIN_FILENO, STACK_BYTES = 96 << 20, HEAP_STEP_BYTES = 16 << 20, HEAP_KEPT_BYTES = 64 << 20 };

static void exit_if_host_has_gone(int signal_number)
{
    (void)signal_number;
    struct pollfd host = {HOST, 0};
    if (poll(&host, 1, 0) > 0)
        _exit(0);
}

/* SIGIO reaches a worker in the middle of a job too. */
static void end_with_host(void)
{
    sigaction(SIGIO, &(struct sigaction){.sa_handler = exit_if_host_has_gone, .sa_flags = SA_RESTART}, NULL);
    fcntl(HOST, F_SETOWN, getpid());
    fcntl(HOST, F_SETFL, O_ASYNC);
    exit_if_host_has_gone(SIGIO);
}

/* ---- The plugin ---- */

static void suit_process_to_llvm(void)
{
    struct rlimit stack;
    if (getrlimit(RLIMIT_STACK, &stack) == 0 && stack.rlim_cur < STACK_BYTES) {
        stack.rlim_cur = MIN(stack.rlim_max, STACK_BYTES);
        setrlimit(RLIMIT_STACK, &stack);
    }
    /* The next job reuses the pages of this one. */
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_TOP_PAD, HEAP_STEP_BYTES);
    mallopt(M_MMAP_THRESHOLD, HEAP_STEP_BYTES);
    mallopt(M_TRIM_THRESHOLD, HEAP_KEPT_BYTES);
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
    Buffer cubin;
} NvidiaJob;

static gpulink_status compile_for_nvidia(void *context)
{
    NvidiaJob *work = context;
    Job job;
    if (!job_read(&work->arena, work->message, &job) || !job_option(&job, "threads"))
        return log_error(work->log, GPULINK_ERROR_COMPILER, "gpulink-worker is of another release than the library");
    unsigned threads = (unsigned)strtoul(job_option(&job, "threads"), NULL, 10);
    return nvjitlink_run(&nvjitlink, &job, threads, work->log, &work->cubin);
}

static bool run_nvjitlink(Bytes message, Buffer *result)
{
    NvidiaJob work = {message, .log = gpulink_log_create()};
    result->failed = !work.log;
    if (result->failed)
        return false;
    gpulink_status status = arena_guard(&work.arena, work.log, compile_for_nvidia, &work);
    job_write_result(status, work.log, buffer_bytes(&work.cubin), result);
    buffer_free(&work.cubin);
    gpulink_log_free(work.log);
    arena_free(&work.arena);
    return true;
}

static PluginEntry *load_nvjitlink(const char *path)
{
    gpulink_log *log = gpulink_log_create();
    bool is_open = log && setenv("GPULINK_NVJITLINK", path, true) == 0 && nvjitlink_open(log, &nvjitlink) == GPULINK_OK;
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
    bool is_for_nvidia = argc == 3 && string_equal(argv[1], WORKER_NVJITLINK_FLAG);
    if (argc != 2 && !is_for_nvidia) {
        fputs("gpulink-worker is started by libgpulink, and is of no use alone\n", stderr);
        return 2;
    }
    end_with_host();
    /* A crash is an answer here, and must not leave a core file in the host's folder. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    PluginEntry *run = is_for_nvidia ? load_nvjitlink(argv[2]) : load_plugin(argv[1]);
    if (!run)
        return WORKER_NO_COMPILER;
    while (serve_one_job(run)) {
    }
    _exit(0); /* without the compiler's destructors */
}
