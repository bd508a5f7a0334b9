/* The CPU device as a guest in someone's process: faults, checks, progress, signals, floating-point modes and fork. */
#include "base/common.h"

#include <gpulink/device.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#include "forking.h"
#include <dirent.h>
#include <fenv.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xmmintrin.h>

enum { WORDS = 256 };

static const char *const paths[] = {"cpu_path=threads", "cpu_path=simd"};

typedef struct Bench {
    gpulink_log *log;
    gpulink_device *device;
    gpulink_module *module;
    uint32_t *words;
} Bench;

static Bench open_bench(const char *threads, const char *option)
{
    setenv("GPULINK_THREADS", threads, true);
    Bench bench = {gpulink_log_create()};
    const char *options[] = {"cache=off", option, NULL};
    gpulink_input input = {.name = GPULINK_SOURCE_DIR "/tests/unit/cpu_device.ptx"};
    void *words = NULL;
    if (gpulink_device_open("cpu", string_equal(option, "check") ? options + 1 : NULL, bench.log, &bench.device) ||
        gpulink_module_load(bench.device, &input, 1, options, bench.log, &bench.module) ||
        gpulink_memory_allocate(bench.device, GPULINK_MEMORY_MANAGED, WORDS * sizeof(uint32_t), bench.log, &words))
        fail_msg("%s", gpulink_log_text(bench.log));
    else
        bench.words = memset(words, 0, WORDS * sizeof(uint32_t));
    return bench;
}

static void close_bench(const Bench *bench)
{
    gpulink_device_free(bench->device);
    gpulink_log_free(bench->log);
}

typedef struct Run {
    const char *kernel;
    uint32_t blocks, threads;
    uint64_t number;
    uint32_t flags;
} Run;

static gpulink_status run(const Bench *bench, Run what)
{
    gpulink_kernel *kernel;
    uint32_t *words = bench->words;
    gpulink_launch launch = {
        {what.blocks}, {what.threads}, .flags = what.flags, .arguments = (void *[]){&words, &what.number}};
    gpulink_status status = gpulink_module_kernel(bench->module, what.kernel, bench->log, &kernel);
    if (!status)
        status = gpulink_kernel_launch(kernel, &launch, bench->log);
    return status ? status : gpulink_device_wait(bench->device, bench->log);
}

static void run_well(const Bench *bench, Run what)
{
    if (run(bench, what))
        fail_msg("%s", gpulink_log_text(bench->log));
}

static void assert_logged(const Bench *bench, const char *text)
{
    if (!strstr(gpulink_log_text(bench->log), text))
        fail_msg("no '%s' in: %s", text, gpulink_log_text(bench->log));
}

/* ---- Faults ---- */

typedef struct Fault {
    Run run;
    gpulink_status status;
    const char *message, *instruction;
} Fault;

static void expect_fault(const char *option, const Fault *fault)
{
    Bench bench = open_bench("3", option);
    gpulink_status status = run(&bench, fault->run);
    assert_logged(&bench, fault->run.kernel);
    assert_logged(&bench, fault->message);
    if (fault->instruction)
        assert_logged(&bench, fault->instruction);
    assert_int_equal(status, fault->status);
    close_bench(&bench);
}

static void faults_are_errors(void **state)
{
    (void)state;
    static const Fault faults[] = {
        {{"store_at", 40, 64, 0x100}, GPULINK_FAULT_ADDRESS, "address 0x100"},
        {{"store_at", 1, 1, 0xdead00000000beec}, GPULINK_FAULT_ADDRESS, "wild"},
        {{"store_at_null", 1, 1}, GPULINK_FAULT_ADDRESS, "address 0x0"},
        {{"call_at", 1, 1, 0x200}, GPULINK_FAULT_ADDRESS, "address 0x200"},
        {{"print_string_at", 1, 1, 0x300}, GPULINK_FAULT_ADDRESS, "address 0x300"},
        {{"touch_shared", 1, 8, 1 << 20}, GPULINK_FAULT_ADDRESS, "illegal access"},
        {{"touch_shared", 1, 8, 1 << 30}, GPULINK_FAULT_ADDRESS, "illegal access"},
        {{"touch_buffer", 1, 8, 1 << 25}, GPULINK_FAULT_ADDRESS, "illegal access"},
        {{"free_twice", 1, 1}, GPULINK_FAULT_ADDRESS, "free already"},
        {{"trap_while_others_wait", 9, 2, 7}, GPULINK_FAULT_TRAP, "block (7,0,0)", "trap;"},
        {{"fail_assert", 2, 40}, GPULINK_FAULT_ASSERT, "a.cu:12: a.cu: Assertion `x > 0` failed"},
        {{"recurse", 2, 64, 100000000}, GPULINK_FAULT_STACK, "stack overflow"},
        {{"grow_stack", 1, 1, 1 << 30}, GPULINK_FAULT_STACK, "stack overflow"},
        {{"spoil_stack_pointer", 4, 1, 1 << 30}, GPULINK_FAULT_ADDRESS, "illegal access"},
        {{"two_barriers", 2, 64}, GPULINK_FAULT_DEADLOCK, "can never complete"},
        {{"shuffle_against_barrier", 1, 32}, GPULINK_FAULT_DEADLOCK, "can never complete"},
    };
    for (size_t path = 0; path < COUNT_OF(paths); path++)
        for (size_t i = 0; i < COUNT_OF(faults); i++)
            expect_fault(paths[path], &faults[i]);
}

static void checks_name_the_thread_and_the_line(void **state)
{
    (void)state;
    static const Fault faults[] = {
        {{"touch_buffer", 1, 8, 1024},
         GPULINK_FAULT_ADDRESS,
         "offset 1024 in an allocation of 1024 bytes, in thread (5,0,0) of block (0,0,0)",
         "st.global.u32"},
        {{"touch_buffer", 1, 8, (uint64_t)-4}, GPULINK_FAULT_ADDRESS, "offset -4 in an allocation"},
        {{"touch_buffer", 1, 8, 2}, GPULINK_FAULT_ALIGNMENT, "misaligned global write of 4 bytes"},
        {{"touch_variable", 1, 8, 12}, GPULINK_FAULT_ADDRESS, "out-of-bounds global read", "ld.u32 %unused"},
        {{"touch_shared", 1, 8, 40}, GPULINK_FAULT_ADDRESS, "in the variable 'words' of 40 bytes", "red.shared"},
        {{"touch_shared", 1, 8, 1}, GPULINK_FAULT_ALIGNMENT, "misaligned shared"},
        {{"touch_local", 1, 8, 20}, GPULINK_FAULT_ADDRESS, "offset 20 in a variable of 20 bytes", "[%address], 2"},
        {{"touch_freed", 1, 1}, GPULINK_FAULT_ADDRESS, "in a freed allocation", "[%memory], 3"},
        {{"two_barriers", 1, 64}, GPULINK_FAULT_DEADLOCK, "barrier 0", "bar.sync %warp"},
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        expect_fault("check", &faults[i]);
}

static void checks_pass_the_last_word(void **state)
{
    (void)state;
    Bench bench = open_bench("2", "check");
    run_well(&bench, (Run){"touch_buffer", 2, 8, 1020});
    run_well(&bench, (Run){"touch_variable", 2, 8, 8});
    run_well(&bench, (Run){"touch_shared", 2, 8, 36});
    run_well(&bench, (Run){"touch_local", 2, 8, 16});
    run_well(&bench, (Run){"grow_stack", 2, 8, 4});
    assert_int_equal(bench.words[WORDS - 1], 1);
    close_bench(&bench);
}

/* ---- Limits and progress ---- */

static void limits_bound_the_stack_and_the_heap(void **state)
{
    (void)state;
    Bench bench = open_bench("2", paths[0]);
    assert_int_equal(gpulink_device_set_limit(bench.device, GPULINK_LIMIT_HEAP_BYTES, 10000, NULL), GPULINK_OK);
    assert_int_equal(gpulink_device_set_limit(bench.device, GPULINK_LIMIT_STACK_BYTES, 500000, NULL), GPULINK_OK);
    run_well(&bench, (Run){"allocate", 4, 8, 1024});
    assert_int_equal(bench.words[0], 9);
    run_well(&bench, (Run){"recurse", 1, 3, 20000});
    assert_int_equal(bench.words[0], 20000 * 20001 / 2);
    close_bench(&bench);
}

static void blocks_may_wait_for_later_ones(void **state)
{
    (void)state;
    for (size_t i = 0; i < 2 * COUNT_OF(paths); i++) {
        Bench bench = open_bench(i % 2 ? "1" : "3", paths[i / 2]);
        run_well(&bench, (Run){"wait_for_next_block", 100, 33});
        for (uint32_t block = 0; block < 100; block++)
            assert_int_equal(bench.words[block], 100 - block);
        run_well(&bench, (Run){"meet_in_grid", 32, 1, .flags = GPULINK_LAUNCH_COOPERATIVE});
        for (uint32_t block = 0; block < 32; block++)
            assert_int_equal(bench.words[block], 32);
        close_bench(&bench);
    }
}

/* ---- The host's process ---- */

static void float_modes_are_kept_apart(void **state)
{
    (void)state;
    static const uint32_t sums[][3] = {{0x3f800000, 0x30000000, 0x3f800000}, {1, 2, 3}}; /* to nearest; subnormal */
    for (size_t i = 0; i < COUNT_OF(sums) * COUNT_OF(paths); i++) {
        fenv_t before;
        fegetenv(&before);
        Bench bench = open_bench("2", paths[i / 2]);
        run_well(&bench, (Run){"add_floats", 1, 1});
        memcpy(bench.words, sums[i % 2], 2 * sizeof(uint32_t));
        const unsigned denormals_are_zero = 0x40;
        unsigned mode = (_MM_MASK_MASK & ~_MM_MASK_INEXACT) | _MM_ROUND_UP | _MM_FLUSH_ZERO_ON | denormals_are_zero;
        _mm_setcsr(mode);
        gpulink_status status = run(&bench, (Run){"add_floats", 50, 1});
        unsigned after = _mm_getcsr();
        fesetenv(&before);
        assert_int_equal(status, GPULINK_OK);
        assert_int_equal(after, mode);
        assert_int_equal(bench.words[2], sums[i % 2][2]);
        close_bench(&bench);
    }
}

static void open_faulting_page(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    mprotect(info->si_addr, 1, PROT_READ | PROT_WRITE);
}

static void the_hosts_faults_reach_its_handler(void **state)
{
    (void)state;
    struct sigaction own = {.sa_sigaction = open_faulting_page, .sa_flags = SA_SIGINFO}, before, after;
    sigaction(SIGSEGV, &own, &before);
    Bench bench = open_bench("2", paths[0]);
    volatile char *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(run(&bench, (Run){"store_at", 1, 1, (uintptr_t)page}), GPULINK_FAULT_ADDRESS);
    *page = 7;
    assert_int_equal(*page, 7);
    close_bench(&bench);
    sigaction(SIGSEGV, &before, &after);
    assert_true(after.sa_sigaction == open_faulting_page);
    munmap((void *)page, 1);
}

static void a_thread_that_blocks_signals_survives_a_fault(void **state)
{
    (void)state;
    Bench bench = open_bench("1", paths[0]);
    sigset_t all, before, after;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    gpulink_status status = run(&bench, (Run){"store_at_null", 1, 1});
    pthread_sigmask(SIG_SETMASK, &before, &after);
    assert_int_equal(status, GPULINK_FAULT_ADDRESS);
    assert_true(sigismember(&after, SIGSEGV));
    close_bench(&bench);
}

static int status_of_child(void (*body)(void))
{
    pid_t child = fork();
    if (child == 0) {
        alarm(120);
        body();
        _exit(0);
    }
    int status;
    waitpid(child, &status, 0);
    return status;
}

static void crash_beside_a_device(void)
{
    signal(SIGSEGV, SIG_DFL);
    open_bench("1", paths[0]);
    *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
}

static void without_a_handler_the_hosts_fault_ends_it(void **state)
{
    (void)state;
    int status = status_of_child(crash_beside_a_device);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

static void count_or_exit(void)
{
    Bench bench = open_bench("3", paths[0]);
    if (run(&bench, (Run){"count", 1000, 10}) || bench.words[0] != 10000)
        _exit(1);
    close_bench(&bench);
}

/* The pool's threads; or of those, the ones that are not asleep. */
static int count_helpers(bool only_awake)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; tasks && (task = readdir(tasks));) {
        char path[300], line[100] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/stat", task->d_name);
        FILE *file = fopen(path, "r");
        if (!file)
            continue;
        if (fgets(line, sizeof line, file) && strstr(line, "(gpulink-cpu)"))
            count += !only_awake || !strstr(line, ") S");
        fclose(file);
    }
    if (tasks)
        closedir(tasks);
    return count;
}

static void await_helpers(bool only_awake, int count)
{
    for (int tries = 0; tries < 3000 && count_helpers(only_awake) != count; tries++)
        usleep(10000);
    assert_int_equal(count_helpers(only_awake), count);
}

static void the_pool_sleeps_survives_fork_and_ends(void **state)
{
    skip_unless_children_can_start_threads();
    (void)state;
    Bench bench = open_bench("3", paths[0]);
    run_well(&bench, (Run){"count", 1000, 10});
    await_helpers(false, 2);
    await_helpers(true, 0);
    assert_int_equal(status_of_child(count_or_exit), 0);
    run_well(&bench, (Run){"count", 1000, 10});
    assert_int_equal(bench.words[0], 20000);
    close_bench(&bench);
    await_helpers(false, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(faults_are_errors),
        cmocka_unit_test(checks_name_the_thread_and_the_line),
        cmocka_unit_test(checks_pass_the_last_word),
        cmocka_unit_test(limits_bound_the_stack_and_the_heap),
        cmocka_unit_test(blocks_may_wait_for_later_ones),
        cmocka_unit_test(float_modes_are_kept_apart),
        cmocka_unit_test(the_hosts_faults_reach_its_handler),
        cmocka_unit_test(a_thread_that_blocks_signals_survives_a_fault),
        cmocka_unit_test(without_a_handler_the_hosts_fault_ends_it),
        cmocka_unit_test(the_pool_sleeps_survives_fork_and_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
