/* The launches of bench/kernels/README.md and of the Triton kernels, each with a model in plain C. Where the model is
 * slow, it checks a sample of the results. */
#include "launches.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLES = 4096 };

bool is_near(double value, double wanted, double absolute)
{
    return fabs(value - wanted) <= absolute + 1e-4 * fabs(wanted);
}

/* Odd, so that a sample meets every lane and column. */
static size_t sample_step(size_t count, size_t samples)
{
    return count / samples | 1;
}

/* ---- Models ---- */

static bool saxpy_is_right(const Workload *workload)
{
    bool right = true;
    for (int i = 0; i < workload->size; i++)
        right &= is_near(BUFFER(float, 1)[i], 2.0 * INPUT(float, 0)[i] + INPUT(float, 1)[i], 1e-4);
    return right;
}

static bool stencil_is_right(const Workload *workload)
{
    bool right = true;
    int n = workload->size;
    for (int i = 0; i < n * n; i++) {
        const float *in = INPUT(float, 0) + i;
        bool inside = i % n > 0 && i % n < n - 1 && i / n > 0 && i / n < n - 1;
        right &= is_near(BUFFER(float, 1)[i], inside ? 0.5 * *in + 0.125 * (in[-1] + in[1] + in[-n] + in[n]) : 0, 1e-4);
    }
    return right;
}

static bool transpose_is_right(const Workload *workload)
{
    bool right = true;
    int n = workload->size;
    for (int i = 0; i < n * n; i++)
        right &= BUFFER(float, 1)[i] == INPUT(float, 0)[i % n * n + i / n];
    return right;
}

static bool sgemm_is_right(const Workload *workload)
{
    bool right = true;
    size_t n = workload->size;
    for (size_t i = 0; i < n * n; i += sample_step(n * n, SAMPLES)) {
        double sum = 0;
        for (size_t k = 0; k < n; k++)
            sum += INPUT(float, 0)[i / n * n + k] * INPUT(float, 1)[k * n + i % n];
        right &= is_near(BUFFER(float, 2)[i], sum, 1e-4);
    }
    return right;
}

static bool reduce_is_right(const Workload *workload)
{
    bool right = true;
    for (int block = 0; block < workload->size / THREADS; block++) {
        double sum = 0;
        for (int i = 0; i < THREADS; i++)
            sum += INPUT(float, 0)[block * THREADS + i];
        right &= is_near(BUFFER(float, 1)[block], sum, 1e-4);
    }
    return right;
}

static bool scan_is_right(const Workload *workload)
{
    bool right = true;
    uint32_t sum = 0;
    for (int i = 0; i < workload->size; i++) {
        sum = (i % THREADS ? sum : 0) + INPUT(uint32_t, 0)[i];
        right &= BUFFER(uint32_t, 1)[i] == sum;
    }
    return right;
}

static bool histogram_is_right(const Workload *workload)
{
    uint32_t bins[THREADS] = {0};
    for (int i = 0; i < workload->size; i++)
        bins[INPUT(uint32_t, 0)[i] % THREADS]++;
    return memcmp(bins, BUFFER(uint32_t, 1), sizeof bins) == 0;
}

static bool nbody_is_right(const Workload *workload)
{
    bool right = true;
    size_t n = workload->size;
    for (size_t i = 0; i < 3 * n; i += sample_step(3 * n, 512) / 3 * 3 + 1) {
        const float *own = INPUT(float, 0) + i / 3 * 4;
        double sum = 0;
        for (const float *other = INPUT(float, 0); other < INPUT(float, 0) + 4 * n; other += 4) {
            double dx = other[0] - own[0], dy = other[1] - own[1], dz = other[2] - own[2];
            double square = dx * dx + dy * dy + dz * dz + 0.01;
            sum += (other[i % 3] - own[i % 3]) * other[3] / (square * sqrt(square));
        }
        right &= is_near(BUFFER(float, 1)[i], sum, 1e-2 * (double)n / 4096);
    }
    return right;
}

static int escape_count(int index, int size)
{
    int x = index % size, y = index / size, count = 0;
    float cr = (float)x * (3.0f / (float)size) - 2, ci = (float)y * (3.0f / (float)size) - 1.5f, zr = 0, zi = 0;
    for (; count < 256 && zr * zr + zi * zi <= 4; count++) {
        float next = zr * zr - zi * zi + cr;
        zi = 2 * zr * zi + ci;
        zr = next;
    }
    return count;
}

/* Counts on the set's edge depend on which operations were fused. */
static bool mandelbrot_is_right(const Workload *workload)
{
    int n = workload->size, checked = 0, different = 0;
    for (int i = 0; i < n * n; i += (int)sample_step((size_t)n * n, 16 * SAMPLES), checked++)
        different += BUFFER(int32_t, 0)[i] != escape_count(i, n);
    return different < checked / 200;
}

static bool blackscholes_is_right(const Workload *workload)
{
    bool right = true;
    for (int i = 0; i < workload->size; i++) {
        double spot = INPUT(float, 0)[i], strike = INPUT(float, 1)[i], years = INPUT(float, 2)[i];
        double spread = 0.3 * sqrt(years), d = (log(spot / strike) + (0.02 + 0.5 * 0.3 * 0.3) * years) / spread;
        double p1 = erfc(-d / M_SQRT2) / 2, p2 = erfc((spread - d) / M_SQRT2) / 2,
               discounted = strike * exp(-0.02 * years);
        right &= is_near(BUFFER(float, 3)[i], spot * p1 - discounted * p2, 1e-4) &&
                 is_near(BUFFER(float, 4)[i], discounted * (1 - p2) - spot * (1 - p1), 1e-4);
    }
    return right;
}

static double dot_of_halves(const _Float16 *a, const _Float16 *b, size_t b_step, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (float)a[i] * (float)b[i * b_step];
    return sum;
}

static bool matmul_is_right(const Workload *workload)
{
    bool right = true;
    size_t n = workload->size;
    for (size_t i = 0; i < n * n; i += sample_step(n * n, SAMPLES)) {
        double sum = dot_of_halves(INPUT(_Float16, 0) + i / n * n, INPUT(_Float16, 1) + i % n, n, n);
        right &= is_near((float)BUFFER(_Float16, 2)[i], sum, 1e-3 + 1e-3 * fabs(sum));
    }
    return right;
}

static bool attention_is_right(const Workload *workload)
{
    bool right = true;
    size_t head_values = (size_t)workload->size * HEAD_SIZE;
    for (size_t i = 0; i < HEADS * head_values; i += sample_step(HEADS * head_values, 512)) {
        size_t head = i - i % head_values, column = i % HEAD_SIZE;
        double sum = 0, weight = 0;
        for (size_t row = head; row < head + head_values; row += HEAD_SIZE) {
            double score = dot_of_halves(INPUT(_Float16, 0) + i - column, INPUT(_Float16, 1) + row, 1, HEAD_SIZE);
            weight += exp(score / sqrt(HEAD_SIZE));
            sum += exp(score / sqrt(HEAD_SIZE)) * (float)INPUT(_Float16, 2)[row + column];
        }
        right &= is_near((float)BUFFER(_Float16, 3)[i], sum / weight, 2e-3);
    }
    return right;
}

/* ---- Launches ---- */

#define KERNEL(id, n)                                                                                                  \
    .name = #id, .file = "bench/kernels/" #id, .is_portable = true, .size = (n), .is_right = id##_is_right,            \
    .in_c = id##_in_c
#define TRITON(id, n)                                                                                                  \
    .name = #id, .file = "bench/cpu/programs/" #id, .size = (n), .is_right = id##_is_right, .in_onednn = id##_in_onednn

const Workload *classic_workloads(void)
{
    static const Workload all[] = {
        {KERNEL(saxpy, 4 * M), .grid = {16384, 1}, .block = {256, 1},
         .arguments = {FLOATS(4 * M), FLOATS(4 * M), REAL(2), INTEGER(4 * M)}},
        {KERNEL(stencil, 2048), .grid = {64, 256}, .block = {32, 8},
         .arguments = {FLOATS(4 * M), ZEROS(4 * M), INTEGER(2048), INTEGER(2048)}},
        {KERNEL(transpose, 2048), .grid = {64, 64}, .block = {32, 8},
         .arguments = {FLOATS(4 * M), ZEROS(4 * M), INTEGER(2048)}},
        {KERNEL(sgemm, 512), .grid = {32, 32}, .block = {16, 16},
         .arguments = {FLOATS(512 * 512), FLOATS(512 * 512), ZEROS(512 * 512), INTEGER(512)}},
        {KERNEL(reduce, 4 * M), .grid = {16384, 1}, .block = {256, 1},
         .arguments = {FLOATS(4 * M), ZEROS(16384), INTEGER(4 * M)}},
        {KERNEL(scan, 4 * M), .grid = {16384, 1}, .block = {256, 1},
         .arguments = {WORDS(4 * M), ZEROS(4 * M), INTEGER(4 * M)}},
        {KERNEL(histogram, 4 * M), .grid = {1024, 1}, .block = {256, 1},
         .arguments = {WORDS(4 * M), ZEROS(256), INTEGER(4 * M), INTEGER(262144)}},
        {KERNEL(nbody, 4096), .grid = {16, 1}, .block = {256, 1},
         .arguments = {FLOATS(4 * 4096), ZEROS(3 * 4096), INTEGER(4096)}},
        {KERNEL(mandelbrot, 1024), .grid = {32, 128}, .block = {32, 8},
         .arguments = {ZEROS(M), INTEGER(1024), INTEGER(256)}},
        {KERNEL(blackscholes, M), .grid = {4096, 1}, .block = {256, 1},
         .arguments = {REALS(M, 5, 30), REALS(M, 1, 100), REALS(M, 0.25f, 10), ZEROS(M), ZEROS(M), REAL(0.02f),
                       REAL(0.3f), INTEGER(M)}},
        {0},
    };
    return all;
}

const Workload *matrix_workloads(void)
{
    enum { N = 1024, VALUES = HEADS * N * HEAD_SIZE };
    static const Workload all[] = {
        {TRITON(matmul, N), .grid = {N / 128, N / 128}, .block = {128, 1}, .shared_bytes = 32768,
         .arguments = {HALVES(N * N, 1), HALVES(N * N, 1), ZEROS(N * N / 2), INTEGER(N)}},
        {TRITON(attention, N), .grid = {N / 64, HEADS}, .block = {128, 1}, .shared_bytes = 32768,
         .arguments = {HALVES(VALUES, 3), HALVES(VALUES, 3), HALVES(VALUES, 1), ZEROS(VALUES / 2), INTEGER(N)}},
        {0},
    };
    return all;
}

/* ---- Buffers ---- */

static void fill(const Argument *argument)
{
    size_t count = argument->bytes / (argument->content == CONTENT_HALVES ? 2 : 4);
    for (size_t i = 0; i < count; i++) {
        float real = argument->low + (argument->high - argument->low) * (float)drand48();
        if (argument->content == CONTENT_HALVES)
            ((_Float16 *)argument->before)[i] = (_Float16)real;
        else if (argument->content == CONTENT_WORDS)
            ((uint32_t *)argument->before)[i] = (uint32_t)mrand48();
        else
            ((float *)argument->before)[i] = real;
    }
}

void workload_fill(Workload *workload)
{
    for (Argument *argument = workload->arguments; argument < workload->arguments + MAX_ARGUMENTS; argument++)
        if (argument->bytes) {
            argument->before = allocate_or_fail(argument->bytes);
            fill(argument);
        }
}

void workload_free(Workload *workload)
{
    for (Argument *argument = workload->arguments; argument < workload->arguments + MAX_ARGUMENTS; argument++)
        free(argument->before);
}
