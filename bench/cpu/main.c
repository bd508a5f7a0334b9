/* Times the CPU device beside PoCL, plain C and its own thread path, and prints Markdown tables. Both PoCL and gpulink
 * fix their number of threads when they start, so each number is measured in a process of its own.
 *
 * Usage, from the repository's root: bench_cpu TSV_FILE [KERNEL...] */
#include "bench.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* In milliseconds; 0 for what was left out. */
typedef struct Results {
    int threads;
    double bytes_per_second, flops, c_saxpy;
    double gpulink[CLASSIC_COUNT], pocl[CLASSIC_COUNT];
    double large[LARGE_COUNT];
    double simd[TRITON_COUNT], thread_path[TRITON_COUNT];
} Results;

static bool is_wanted(char **names, const char *name)
{
    bool wanted = !*names;
    for (; *names; names++)
        wanted |= strcmp(*names, name) == 0;
    return wanted;
}

/* ---- Measuring ---- */

static void measure_classics(Results *results, char **names)
{
    for (size_t i = 0; i < CLASSIC_COUNT; i++) {
        Workload workload = workload_classic(i);
        if (!is_wanted(names, workload.name) && !is_wanted(names, "classic"))
            continue;
        workload_allocate(&workload);
        results->gpulink[i] = i == 0 ? run_saxpy_beside_c(&workload, results->threads, &results->c_saxpy)
                                     : run_on_gpulink(&workload, NULL);
        if (getenv("POCL"))
            results->pocl[i] = run_on_pocl(&workload);
        workload_free(&workload);
    }
}

static void measure(Results *results, char **names, bool all_cores)
{
    char threads[16];
    snprintf(threads, sizeof threads, "%d", results->threads);
    setenv("GPULINK_THREADS", threads, true);
    setenv("POCL_CPU_MAX_CU_COUNT", threads, true);
    results->bytes_per_second = machine_bytes_per_second(results->threads);
    results->flops = machine_flops(results->threads);
    measure_classics(results, names);
    if (results->c_saxpy)
        results->bytes_per_second = fmax(results->bytes_per_second, workload_classic(0).bytes / results->c_saxpy * 1e3);
    for (size_t i = 0; i < LARGE_COUNT && is_wanted(names, "scaling"); i++) {
        Workload workload = workload_large(i);
        workload_allocate(&workload);
        results->large[i] = run_on_gpulink(&workload, NULL);
        workload_free(&workload);
    }
    for (size_t i = 0; i < TRITON_COUNT && all_cores && is_wanted(names, "triton"); i++) {
        Workload workload = workload_triton(i);
        workload_allocate(&workload);
        results->simd[i] = run_on_gpulink(&workload, NULL);
        results->thread_path[i] = run_on_gpulink(&workload, "threads");
        workload_free(&workload);
    }
}

static void measure_in_child(Results *results, char **names, bool all_cores)
{
    pid_t child = fork();
    if (child == 0) {
        measure(results, names, all_cores);
        _exit(0);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
        fail("the benchmark failed with %d threads", results->threads);
}

/* ---- Tables ---- */

static void print_share(const Results *results, const Workload *workload, double milliseconds)
{
    double share = workload->bytes ? workload->bytes / results->bytes_per_second : workload->flops / results->flops;
    printf(" %.0f%% of %s |\n", share / milliseconds * 1e5, workload->bytes ? "bandwidth" : "FMA peak");
}

static void print_classics(const Results *results, FILE *ratios)
{
    printf("\n%d thread%s: %.1f GB/s, %.0f GFLOP/s\n\n", results->threads, results->threads == 1 ? "" : "s",
           results->bytes_per_second / 1e9, results->flops / 1e9);
    printf("| kernel | gpulink, ms | PoCL, ms | speed-up | share |\n| --- | ---: | ---: | ---: | --- |\n");
    double logarithms = 0;
    int count = 0;
    for (size_t i = 0; i < CLASSIC_COUNT; i++) {
        Workload workload = workload_classic(i);
        double own = results->gpulink[i], pocl = results->pocl[i];
        if (!own)
            continue;
        printf("| %s | %.2f |", workload.name, own);
        if (pocl) {
            printf(" %.2f | %.2f |", pocl, pocl / own);
            fprintf(ratios, "%s\t%d\t%.3f\t%.3f\t%.2f\n", workload.name, results->threads, own, pocl, pocl / own);
            logarithms += log(pocl / own);
            count++;
        } else {
            printf(" skipped | |");
        }
        print_share(results, &workload, own);
    }
    if (count)
        printf("| geometric mean | | | **%.2f** | |\n", exp(logarithms / count));
    if (results->c_saxpy)
        printf("\nsaxpy runs at %.0f%% of a vectorised C loop (%.2f ms).\n",
               100 * results->c_saxpy / results->gpulink[0], results->c_saxpy);
}

static void print_scaling(const Results *one, const Results *all)
{
    printf("\n| kernel | size | 1 thread, ms | %d threads, ms | speed-up |\n| --- | ---: | ---: | ---: | ---: |\n",
           all->threads);
    for (size_t i = 0; i < LARGE_COUNT; i++)
        printf("| %s | %d | %.1f | %.1f | %.1f |\n", workload_large(i).name, workload_large(i).size, one->large[i],
               all->large[i], one->large[i] / all->large[i]);
}

static void print_triton(const Results *results)
{
    printf("\n| Triton kernel, %d threads | SIMD path, ms | thread path, ms | speed-up | share |\n"
           "| --- | ---: | ---: | ---: | --- |\n",
           results->threads);
    for (size_t i = 0; i < TRITON_COUNT; i++) {
        Workload workload = workload_triton(i);
        printf("| %s | %.1f | %.0f | %.1f |", workload.name, results->simd[i], results->thread_path[i],
               results->thread_path[i] / results->simd[i]);
        print_share(results, &workload, results->simd[i]);
    }
}

int main(int argc, char **argv)
{
    FILE *ratios = argc > 1 ? fopen(argv[1], "w") : NULL;
    if (!ratios)
        fail("usage: bench_cpu TSV_FILE [classic | scaling | triton | KERNEL]...");
    cpu_set_t cores;
    Results *results = mmap(NULL, 2 * sizeof *results, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (results == MAP_FAILED || sched_getaffinity(0, sizeof cores, &cores) != 0)
        fail("cannot set up");
    results[0].threads = 1;
    results[1].threads = CPU_COUNT(&cores);
    int count = results[1].threads > 1 ? 2 : 1;
    for (int i = 0; i < count; i++)
        measure_in_child(&results[i], argv + 2, i == count - 1);

    fprintf(ratios, "kernel\tthreads\tgpulink_ms\tpocl_ms\tspeed_up\n");
    for (int i = 0; i < count; i++)
        print_classics(&results[i], ratios);
    if (count == 2 && results[0].large[0])
        print_scaling(&results[0], &results[1]);
    if (results[count - 1].simd[0])
        print_triton(&results[count - 1]);
    return fclose(ratios) == 0 ? 0 : 1;
}
