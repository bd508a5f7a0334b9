/* The worker pool, in hosts that do the worst that real ones do, and with workers that die or never finish. */
#include "base/library.h"
#include "base/parallel.h"
#include "jobs/job.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum { PATIENCE_STEPS = 6000, STEP_MICROSECONDS = 10000 };

static const char quick[] = "define amdgpu_kernel void @k() { ret void }";

/* The assembler goes round these for hours, in little memory. */
static const char endless[] = "target triple = \"amdgcn-amd-amdhsa\"\n"
                              "module asm \".rept 9999\\0A.rept 9999\\0A.rept 9999\\0A.endr\\0A.endr\\0A.endr\"";

static gpulink_status compile(const char *text, JobControl control, gpulink_log *log, Buffer *output)
{
    Job job = {JOB_COMPILE_IR, &(JobOption){"target", "gfx1100"}, 1, &(JobInput){"test", bytes_of_string(text)}, 1};
    return job_run(&job, &control, log, output);
}

static bool works_with(JobControl control)
{
    Buffer output = {0};
    bool is_right = compile(quick, control, NULL, &output) == GPULINK_OK && memmem(output.data, output.size, "k.kd", 4);
    buffer_free(&output);
    return is_right;
}

static bool works(void)
{
    return works_with((JobControl){0});
}

/* A child of `parent` that has run for that many clock ticks, or 0. With `generations` of 2, a grandchild. */
static pid_t find_descendant(pid_t parent, unsigned generations, unsigned long least_ticks)
{
    DIR *processes = opendir("/proc");
    pid_t found = 0;
    for (struct dirent *entry; !found && (entry = readdir(processes));) {
        char path[300];
        snprintf(path, sizeof path, "/proc/%s/stat", entry->d_name);
        FILE *file = fopen(path, "re");
        if (!file)
            continue;
        int process, its_parent;
        unsigned long ticks;
        /* NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel wrote these numbers */
        if (fscanf(file, "%d %*s %*c %d %*s %*s %*s %*s %*s %*s %*s %*s %*s %lu", &process, &its_parent, &ticks) == 3 &&
            its_parent == parent)
            found = generations > 1        ? find_descendant(process, generations - 1, least_ticks)
                    : ticks >= least_ticks ? process
                                           : 0;
        fclose(file);
    }
    closedir(processes);
    return found;
}

static pid_t find_child(pid_t parent, unsigned long least_ticks)
{
    return find_descendant(parent, 1, least_ticks);
}

/* The process that compiles, of a worker that `adopter` has adopted. Quick jobs never add up to this much. */
static pid_t await_busy_worker(pid_t adopter)
{
    pid_t worker = 0;
    for (int step = 0; step < PATIENCE_STEPS && !(worker = find_descendant(adopter, 2, 20)); step++)
        usleep(STEP_MICROSECONDS);
    return worker;
}

static bool await_exit(pid_t process)
{
    for (int step = 0; step < PATIENCE_STEPS; step++) {
        if (waitpid(process, NULL, WNOHANG) == process)
            return true;
        usleep(STEP_MICROSECONDS);
    }
    kill(process, SIGKILL);
    return false;
}

/* Each scene has a process, and so a pool, of its own. That adopts its workers, so that it can find them. */
static void play(bool (*scene)(void))
{
    fflush(NULL);
    pid_t host = fork();
    if (host == 0)
        exit(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 && scene() ? 0 : 1);
    int status;
    assert_int_equal(waitpid(host, &status, 0), host);
    assert_int_equal(status, 0);
}

static bool fails_with(JobControl control, gpulink_status wanted, const char *words)
{
    gpulink_log *log = gpulink_log_create();
    Buffer output = {0};
    bool is_right =
        compile(endless, control, log, &output) == wanted && !output.size && strstr(gpulink_log_text(log), words);
    if (!is_right)
        fputs(gpulink_log_text(log), stderr);
    gpulink_log_free(log);
    return is_right;
}

/* ---- Workers that go wrong ---- */

static atomic_bool cancelled;

/* With signal 0, it cancels the job. */
static void *interrupt(void *signal_number)
{
    pid_t worker = await_busy_worker(getpid());
    if (worker && signal_number)
        kill(worker, (int)(intptr_t)signal_number);
    else
        cancelled = true;
    return NULL;
}

static bool survives_interruption(intptr_t signal_number, gpulink_status wanted, const char *words)
{
    pthread_t thread;
    pthread_create(&thread, NULL, interrupt, (void *)signal_number);
    bool is_right = fails_with((JobControl){.cancelled = &cancelled}, wanted, words);
    pthread_join(thread, NULL);
    return is_right && !find_child(getpid(), 0) && works();
}

static bool worker_is_killed(void)
{
    return survives_interruption(SIGKILL, GPULINK_ERROR_COMPILER, "signal 9");
}

static bool worker_crashes(void)
{
    return survives_interruption(SIGABRT, GPULINK_ERROR_COMPILER, "signal 6");
}

static bool job_is_cancelled_midway(void)
{
    return survives_interruption(0, GPULINK_ERROR_CANCELLED, "cancelled");
}

static bool job_passes_its_time_limit(void)
{
    return fails_with((JobControl){.time_limit_ms = 200}, GPULINK_ERROR_COMPILER, "time limit of 0.2 s") &&
           !find_child(getpid(), 0) && works();
}

/* The process that compiles ends a moment after the one that watches it, and would take a job with it. */
static bool idle_worker_is_killed(void)
{
    pid_t worker = works() ? find_child(getpid(), 0) : 0;
    if (!worker || kill(worker, SIGKILL) != 0 || !await_exit(worker))
        return false;
    pid_t compiler = find_child(getpid(), 0);
    return (!compiler || await_exit(compiler)) && works();
}

/* The worker ends before it reads the job, which is too large for the socket to hold. */
static bool plugin_is_not_one(void)
{
    enum { SIZE = 8 << 20 };
    char *text = memset(calloc(SIZE + 1, 1), ' ', SIZE), worker[PATH_MAX];
    snprintf(worker, sizeof worker, "%s/../lib/gpulink/gpulink-worker", library_own_folder());
    setenv("GPULINK_PLUGIN", worker, 1);
    gpulink_log *log = gpulink_log_create();
    bool is_right = compile(text, (JobControl){0}, log, &(Buffer){0}) == GPULINK_ERROR_MISSING_LIBRARY &&
                    strstr(gpulink_log_text(log), "gpulink-worker");
    gpulink_log_free(log);
    free(text);
    unsetenv("GPULINK_PLUGIN");
    return is_right && works();
}

/* ---- Hosts that go wrong ---- */

static atomic_int children_ended;

static void count_ended_child(int signal_number)
{
    (void)signal_number;
    children_ended++;
}

static bool host_waits_for_all_its_children(void)
{
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    signal(SIGCHLD, count_ended_child);
    return works() && wait(NULL) < 0 && errno == ECHILD && works() && children_ended == 0;
}

/* Its workers leave when they are idle, and others take their place. */
static bool host_adopts_orphans_and_waits_for_all(void)
{
    bool is_right = works();
    while (wait(NULL) > 0)
        continue;
    return is_right && works();
}

static bool host_is_killed_during_a_job(void)
{
    pid_t host = fork();
    if (host == 0)
        _exit((int)compile(endless, (JobControl){0}, NULL, &(Buffer){0}));
    bool is_busy = await_busy_worker(getpid());
    kill(host, SIGKILL);
    return await_exit(host) && is_busy && await_exit(find_child(getpid(), 0));
}

static bool host_ends_and_its_child_lives_on(void)
{
    int channel[2];
    pid_t host = pipe(channel) == 0 ? fork() : -1, family[2];
    if (host == 0) {
        family[0] = works() ? find_descendant(getppid(), 2, 0) : 0; /* the scene's only grandchild so far */
        if ((family[1] = fork()) == 0)
            pause();
        _exit(write(channel[1], family, sizeof family) != sizeof family);
    }
    if (host < 0 || read(channel[0], family, sizeof family) != sizeof family)
        return false;
    bool has_ended = await_exit(host) && wait(NULL) > 0 && kill(family[0], 0) != 0;
    kill(family[1], SIGKILL);
    return await_exit(family[1]) && has_ended;
}

static bool works_both_ways(void)
{
    return works() && works_with((JobControl){.in_process = true});
}

static bool host_forks(void)
{
    pid_t worker = works_both_ways() ? find_child(getpid(), 0) : 0;
    play(works_both_ways);
    return worker && works_both_ways() && find_child(getpid(), 0) == worker;
}

static bool host_ignores_sigchld(void)
{
    signal(SIGCHLD, SIG_IGN);
    return works() && survives_interruption(SIGKILL, GPULINK_ERROR_COMPILER, "the compiler");
}

static bool host_has_no_standard_descriptors(void)
{
    close_range(0, 2, 0);
    return works() && fcntl(0, F_GETFD) < 0 && fcntl(1, F_GETFD) < 0 && fcntl(2, F_GETFD) < 0 && works();
}

static bool host_reuses_every_descriptor(void)
{
    enum { LAST = 20 };
    bool is_right = works();
    close_range(3, LAST, 0);
    while (open("/dev/null", O_RDONLY) < LAST) {
    }
    is_right &= works();
    for (int descriptor = 3; descriptor <= LAST; descriptor++)
        is_right &= read(descriptor, &(char){0}, 1) == 0;
    return is_right;
}

static bool worker_inherits_nothing(void)
{
    int channel[2];
    setenv("LD_PRELOAD", "libanl.so.1", 1);
    if (pipe2(channel, O_NONBLOCK) != 0 || !works())
        return false;
    char path[64], settings[4096];
    snprintf(path, sizeof path, "/proc/%d/environ", find_child(getpid(), 0));
    ssize_t size = read(open(path, O_RDONLY), settings, sizeof settings);
    close(channel[1]);
    return size >= 0 && !memmem(settings, (size_t)size, "LD_PRELOAD", 10) && read(channel[0], settings, 1) == 0;
}

static bool plugin_leaves_signals_alone(void)
{
    struct sigaction before[NSIG] = {0}, after[NSIG] = {0};
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &before[number]);
    bool is_right = works_both_ways();
    for (int number = 1; number < NSIG; number++) {
        sigaction(number, NULL, &after[number]);
        is_right &= before[number].sa_handler == after[number].sa_handler;
    }
    return is_right;
}

static bool memory_stays_flat(void)
{
    enum { WARM_UP_JOBS = 100, JOBS = 100, SLACK_BYTES = 40 << 10 };
    size_t in_use = 0;
    for (int i = 0; i < WARM_UP_JOBS + JOBS; i++) {
        in_use = i == WARM_UP_JOBS ? mallinfo2().uordblks : in_use;
        if (!works_with((JobControl){.in_process = true}))
            return false;
    }
    return mallinfo2().uordblks < in_use + SLACK_BYTES;
}

static void run_one_of_many(void *failures, size_t index)
{
    *(atomic_int *)failures += !works_with((JobControl){.in_process = index % 2});
}

static bool host_has_many_threads(void)
{
    atomic_int failures = 0;
    parallel_for(96, 16, run_one_of_many, &failures);
    return failures == 0;
}

static void test_scene(void **scene)
{
    play((bool (*)(void))*scene);
}

int main(void)
{
#define SCENE(name)                                                                                                    \
    {                                                                                                                  \
        #name, test_scene, NULL, NULL, (void *)name                                                                    \
    }
    const struct CMUnitTest tests[] = {
        SCENE(worker_is_killed),
        SCENE(worker_crashes),
        SCENE(job_is_cancelled_midway),
        SCENE(job_passes_its_time_limit),
        SCENE(idle_worker_is_killed),
        SCENE(plugin_is_not_one),
        SCENE(host_waits_for_all_its_children),
        SCENE(host_adopts_orphans_and_waits_for_all),
        SCENE(host_is_killed_during_a_job),
        SCENE(host_ends_and_its_child_lives_on),
        SCENE(host_forks),
        SCENE(host_ignores_sigchld),
        SCENE(host_has_no_standard_descriptors),
        SCENE(host_reuses_every_descriptor),
        SCENE(worker_inherits_nothing),
        SCENE(plugin_leaves_signals_alone),
        SCENE(memory_stays_flat),
        SCENE(host_has_many_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
