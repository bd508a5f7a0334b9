/* gpulink-worker: loads the plugin and runs the jobs that its host sends, until the host lets go of it. */
#include "base/file.h"
#include "target/worker.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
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

static void suit_process_to_llvm(void)
{
    /* A crash is an answer here, and must not leave a core file in the host's folder. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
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
    if (argc != 2) {
        fputs("gpulink-worker is started by libgpulink, and is of no use alone\n", stderr);
        return 2;
    }
    end_with_host();
    suit_process_to_llvm();
    void *plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    PluginEntry *run = plugin ? (PluginEntry *)dlsym(plugin, PLUGIN_ENTRY_NAME) : NULL;
    if (!run) {
        fprintf(stderr, "%s\n", dlerror());
        return WORKER_NO_PLUGIN;
    }
    while (serve_one_job(run)) {
    }
    _exit(0); /* without LLVM's destructors */
}
