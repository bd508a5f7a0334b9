/* Times the CPU device beside Intel's OpenCL runtime, plain C and oneDNN, and prints Markdown tables. The contestants
 * take turns in the same buffers, and each one's result is checked first. They use every core that the process may run
 * on. On one core the clock is processor time, so that other work on the machine matters little.
 *
 * Usage, from the repository's root: bench_cpu TSV_FILE [TABLE | KERNEL]... */
#include "bench.h"

#include <math.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { TURNS = 4, LEAST_LAUNCHES = 2, MILLISECONDS_OF_TURN = 25, PAGE = 4096 };

typedef enum Contestant { GPULINK, OPENCL, PLAIN_C, ONEDNN, INTERPRETER, CONTESTANTS } Contestant;
static const char *const contestant_names[] = {"gpulink", "Intel's OpenCL", "plain C", "oneDNN", "the interpreter"};

typedef struct Table {
    const char *name;
    const Workload *(*workloads)(void);
    bool has[CONTESTANTS];
} Table;

typedef struct Contest {
    Workload workload;
    GpulinkRun *gpulink;
    OpenclRun *opencl;
    bool takes_part[CONTESTANTS];
    double best[CONTESTANTS]; /* in milliseconds */
} Contest;

static int cores;

void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(1);
}

void *allocate_or_fail(size_t bytes)
{
    void *memory;
    if (posix_memalign(&memory, PAGE, bytes) != 0)
        fail("out of memory");
    return memory;
}

/* ---- Measuring ---- */

static double now_in_milliseconds(void)
{
    struct timespec time;
    clock_gettime(cores == 1 ? CLOCK_PROCESS_CPUTIME_ID : CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static void launch(Contest *contest, Contestant who)
{
    switch (who) {
    case GPULINK: on_gpulink_launch(contest->gpulink, TIER_SIMD); break;
    case INTERPRETER: on_gpulink_launch(contest->gpulink, TIER_INTERPRETER); break;
    case OPENCL: on_opencl_launch(contest->opencl); break;
    case PLAIN_C: contest->workload.in_c(&contest->workload); break;
    default: contest->workload.in_onednn(&contest->workload);
    }
}

static void check_result(Contest *contest, Contestant who)
{
    const Workload *workload = &contest->workload;
    for (const Argument *argument = workload->arguments; argument < workload->arguments + MAX_ARGUMENTS; argument++)
        if (argument->bytes)
            memcpy(argument->buffer, argument->before, argument->bytes);
    launch(contest, who);
    if (!workload->is_right(workload))
        fail("%s: the result of %s is wrong", workload->name, contestant_names[who]);
}

static void take_turn(Contest *contest, Contestant who)
{
    double start = now_in_milliseconds(), deadline = start + MILLISECONDS_OF_TURN;
    for (int launches = 0; launches < LEAST_LAUNCHES || start < deadline; launches++) {
        launch(contest, who);
        double end = now_in_milliseconds();
        contest->best[who] = fmin(contest->best[who], end - start);
        start = end;
    }
}

/* With BENCH_PEERS=off, gpulink runs alone, as a profile wants it. */
static Contest measure(const Workload *workload)
{
    Contest contest = {*workload, .takes_part[GPULINK] = true};
    workload_fill(&contest.workload);
    contest.gpulink = on_gpulink_start(&contest.workload);
    const char *peers = getenv("BENCH_PEERS");
    if (!peers || strcmp(peers, "off") != 0) {
        contest.opencl = workload->is_portable ? on_opencl_start(&contest.workload) : NULL;
        contest.takes_part[OPENCL] = contest.opencl;
        contest.takes_part[INTERPRETER] = workload->is_portable;
        contest.takes_part[PLAIN_C] = workload->in_c;
        contest.takes_part[ONEDNN] = workload->in_onednn && on_onednn_start(&contest.workload);
    }
    for (Contestant who = GPULINK; who < CONTESTANTS; who++) {
        contest.best[who] = INFINITY;
        if (contest.takes_part[who])
            check_result(&contest, who);
    }
    for (int turn = 0; turn < TURNS; turn++)
        for (Contestant who = GPULINK; who < CONTESTANTS; who++)
            if (contest.takes_part[who])
                take_turn(&contest, who);
    if (contest.opencl)
        on_opencl_stop(contest.opencl);
    on_gpulink_stop(contest.gpulink);
    workload_free(&contest.workload);
    return contest;
}

/* ---- Tables ---- */

static bool is_wanted(char **names, const Table *table, const Workload *workload)
{
    bool wanted = !*names;
    for (; *names; names++)
        wanted |= strcmp(*names, table->name) == 0 || strcmp(*names, workload->name) == 0;
    return wanted;
}

static void print_head(const Table *table)
{
    printf("\n| %s, %d core%s | block | gpulink, ms |", table->name, cores, cores == 1 ? "" : "s");
    for (Contestant peer = OPENCL; peer < CONTESTANTS; peer++)
        if (table->has[peer])
            printf(" %s, ms | speed-up |", contestant_names[peer]);
    printf("\n| --- | --- | ---: |");
    for (Contestant peer = OPENCL; peer < CONTESTANTS; peer++)
        printf("%s", table->has[peer] ? " ---: | ---: |" : "");
    putchar('\n');
}

static void print_row(const Table *table, const Contest *contest, FILE *ratios)
{
    const Workload *workload = &contest->workload;
    printf("| %s | %u × %u | %.2f |", workload->name, workload->block[0], workload->block[1], contest->best[GPULINK]);
    for (Contestant peer = OPENCL; peer < CONTESTANTS; peer++) {
        double ratio = contest->best[peer] / contest->best[GPULINK];
        if (contest->takes_part[peer]) {
            printf(" %.2f | %.2f |", contest->best[peer], ratio);
            fprintf(ratios, "%s\t%s\t%d\t%s\t%.3f\n", table->name, workload->name, cores, contestant_names[peer],
                    ratio);
        } else if (table->has[peer]) {
            printf(" skipped | |");
        }
    }
    putchar('\n');
    fflush(stdout);
}

static void print_means(const Table *table, const double *logarithms, int count)
{
    printf("| geometric mean | | %.2f |", exp(logarithms[GPULINK] / count));
    for (Contestant peer = OPENCL; peer < CONTESTANTS; peer++)
        if (table->has[peer] && isfinite(logarithms[peer]))
            printf(" %.2f | **%.2f** |", exp(logarithms[peer] / count),
                   exp((logarithms[peer] - logarithms[GPULINK]) / count));
        else if (table->has[peer])
            printf(" | |");
    putchar('\n');
}

static void run_table(const Table *table, char **names, FILE *ratios)
{
    double logarithms[CONTESTANTS] = {0};
    int count = 0;
    for (const Workload *workload = table->workloads(); workload->name; workload++) {
        if (!is_wanted(names, table, workload))
            continue;
        if (count++ == 0)
            print_head(table);
        Contest contest = measure(workload);
        print_row(table, &contest, ratios);
        for (Contestant who = GPULINK; who < CONTESTANTS; who++)
            logarithms[who] += log(contest.best[who]);
    }
    if (count > 1)
        print_means(table, logarithms, count);
}

int main(int argc, char **argv)
{
    static const Table tables[] = {
        {"classic", classic_workloads, {[OPENCL] = true, [PLAIN_C] = true, [INTERPRETER] = true}},
        {"frameworks", framework_workloads, {[PLAIN_C] = true}},
        {"matrices", matrix_workloads, {[ONEDNN] = true}},
        {"barriers", barrier_workloads},
    };
    FILE *ratios = argc > 1 ? fopen(argv[1], "a") : NULL;
    cpu_set_t allowed;
    if (!ratios || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        fail("usage: bench_cpu TSV_FILE [classic | frameworks | matrices | barriers | KERNEL]...");
    cores = CPU_COUNT(&allowed);
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++)
        run_table(&tables[i], argv + 2, ratios);
    return fclose(ratios) == 0 ? 0 : 1;
}
