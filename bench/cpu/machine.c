/* Timing, and what plain C gets from this machine. The compiler vectorises these loops for it. */
#include "bench.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

enum { BUDGET_MILLISECONDS = 400, HUGE_PAGE = 2 << 20, STREAM_FLOATS = 4 << 20, CHAINS = 12, TURNS = 2000000 };

#ifdef __AVX512F__
typedef float Floats __attribute__((vector_size(64)));
#else
typedef float Floats __attribute__((vector_size(32)));
#endif

void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(1);
}

/* Every contestant gets huge pages, where the system has them. */
void *allocate_or_fail(size_t bytes)
{
    void *memory;
    if (posix_memalign(&memory, HUGE_PAGE, bytes) != 0)
        fail("out of memory");
    madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
}

double now_in_milliseconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

double best_milliseconds(void (*work)(void *context), void *context)
{
    double best = INFINITY, deadline = now_in_milliseconds() + BUDGET_MILLISECONDS;
    for (int runs = 0; runs < 3 || now_in_milliseconds() < deadline; runs++) {
        double start = now_in_milliseconds();
        work(context);
        best = fmin(best, now_in_milliseconds() - start);
        if (best > 2 * BUDGET_MILLISECONDS)
            break;
    }
    return best;
}

typedef struct Loop {
    int threads;
    size_t count;
    float *x, *y;
    volatile float sink;
} Loop;

static void saxpy(void *context)
{
    const Loop *loop = context;
    const float *restrict x = loop->x;
    float *restrict y = loop->y;
#pragma omp parallel for simd num_threads(loop->threads)
    for (size_t i = 0; i < loop->count; i++)
        y[i] = 2 * x[i] + y[i];
}

double machine_saxpy_milliseconds(int threads, float *x, float *y, size_t count)
{
    return best_milliseconds(saxpy, &(Loop){threads, count, x, y});
}

/* Two reads and a write for each element, over as much memory as the kernels use. */
double machine_bytes_per_second(int threads)
{
    float *x = allocate_or_fail(2 * sizeof(float) * STREAM_FLOATS);
    for (int i = 0; i < 2 * STREAM_FLOATS; i++)
        x[i] = 1;
    double milliseconds = machine_saxpy_milliseconds(threads, x, x + STREAM_FLOATS, STREAM_FLOATS);
    free(x);
    return 3.0 * sizeof(float) * STREAM_FLOATS / milliseconds * 1e3;
}

static void multiply_and_add(void *context)
{
    Loop *loop = context;
#pragma omp parallel num_threads(loop->threads)
    {
        Floats chains[CHAINS], factor = (Floats){0} + loop->sink * 0 + 0.5f;
        for (int i = 0; i < CHAINS; i++)
            chains[i] = factor + (float)i;
        for (int turn = 0; turn < TURNS; turn++)
#pragma GCC unroll 12
            for (int i = 0; i < CHAINS; i++)
                chains[i] = chains[i] * factor + factor;
        for (int i = 1; i < CHAINS; i++)
            chains[0] += chains[i];
        loop->sink = chains[0][0];
    }
}

double machine_flops(int threads)
{
    Loop loop = {threads};
    size_t lanes = sizeof(Floats) / sizeof(float);
    return 2.0 * CHAINS * TURNS * (double)lanes * threads / best_milliseconds(multiply_and_add, &loop) * 1e3;
}
