/* Each workload's job in plain C, as one would write it for a CPU, with no intrinsics. The compiler vectorises these
 * loops with -ffast-math, so it may reorder sums and call glibc's vector functions. */
#include "bench.h"

#include <math.h>
#include <string.h>

#define PARALLEL _Pragma("omp parallel for")
#define FLOATS(index) BUFFER(float, index)

#ifdef __AVX512F__
enum { VECTOR_FLOATS = 16 };
#else
enum { VECTOR_FLOATS = 8 };
#endif

static size_t floats_in(const Workload *workload, int index)
{
    return workload->arguments[index].bytes / sizeof(float);
}

/* ---- The ten of bench/kernels ---- */

void saxpy_in_c(const Workload *workload)
{
    float *restrict x = FLOATS(0), *restrict y = FLOATS(1), a = workload->arguments[2].scalar.real;
#pragma omp parallel for simd
    for (int i = 0; i < workload->size; i++)
        y[i] = a * x[i] + y[i];
}

void stencil_in_c(const Workload *workload)
{
    ptrdiff_t n = workload->size;
    PARALLEL
    for (ptrdiff_t y = 1; y < n - 1; y++) {
        float *in = FLOATS(0) + y * n, *out = FLOATS(1) + y * n;
#pragma omp simd
        for (ptrdiff_t x = 1; x < n - 1; x++)
            out[x] = 0.5f * in[x] + 0.125f * (in[x - 1] + in[x + 1] + in[x - n] + in[x + n]);
    }
}

void transpose_in_c(const Workload *workload)
{
    enum { TILE = 32 };
    size_t n = workload->size;
    PARALLEL
    for (size_t top = 0; top < n; top += TILE)
        for (size_t left = 0; left < n; left += TILE) {
            float tile[TILE][TILE], *in = FLOATS(0) + top * n + left, *out = FLOATS(1) + left * n + top;
            for (size_t y = 0; y < TILE; y++)
                for (size_t x = 0; x < TILE; x++)
                    tile[y][x] = in[y * n + x];
            for (size_t x = 0; x < TILE; x++)
                for (size_t y = 0; y < TILE; y++)
                    out[x * n + y] = tile[y][x];
        }
}

void sgemm_in_c(const Workload *workload)
{
    enum { WIDTH = 32, SUMS = 8, ACROSS = WIDTH / VECTOR_FLOATS, HEIGHT = SUMS / ACROSS };
    typedef float Strip __attribute__((vector_size(VECTOR_FLOATS * sizeof(float)), aligned(4)));
    size_t n = workload->size;
    const float *a = FLOATS(0), *b = FLOATS(1);
    PARALLEL
    for (size_t left = 0; left < n; left += WIDTH) {
        Strip panel[n][ACROSS];
        for (size_t k = 0; k < n; k++)
            memcpy(panel[k], b + k * n + left, sizeof panel[k]);
        for (size_t row = 0; row < n; row += HEIGHT) {
            Strip sums[SUMS] = {0};
            for (size_t k = 0; k < n; k++) {
#pragma GCC unroll 8
                for (size_t i = 0; i < SUMS; i++)
                    sums[i] += a[(row + i / ACROSS) * n + k] * panel[k][i % ACROSS];
            }
#pragma GCC unroll 8
            for (size_t i = 0; i < SUMS; i++)
                ((Strip *)(FLOATS(2) + (row + i / ACROSS) * n + left))[i % ACROSS] = sums[i];
        }
    }
}

static void sum_rows(const float *in, float *out, size_t rows, size_t columns, float factor)
{
    PARALLEL
    for (size_t row = 0; row < rows; row++) {
        float sum = 0;
        for (size_t i = 0; i < columns; i++)
            sum += in[row * columns + i];
        out[row] = sum * factor;
    }
}

void reduce_in_c(const Workload *workload)
{
    sum_rows(FLOATS(0), FLOATS(1), workload->size / THREADS, THREADS, 1);
}

void scan_in_c(const Workload *workload)
{
    const uint32_t *in = BUFFER(uint32_t, 0);
    uint32_t *out = BUFFER(uint32_t, 1);
    PARALLEL
    for (int first = 0; first < workload->size; first += THREADS) {
        uint32_t sum = 0;
        for (int i = first; i < first + THREADS; i++)
            out[i] = sum += in[i];
    }
}

void histogram_in_c(const Workload *workload)
{
    const uint32_t *in = BUFFER(uint32_t, 0);
    uint32_t *bins = BUFFER(uint32_t, 1);
    int n = workload->size;
#pragma omp parallel for reduction(+ : bins[ : THREADS])
    for (int i = 0; i < n; i++)
        bins[in[i] % THREADS]++;
}

void nbody_in_c(const Workload *workload)
{
    size_t n = workload->size;
    float parts[4][n];
    for (size_t i = 0; i < 4 * n; i++)
        parts[i % 4][i / 4] = FLOATS(0)[i];
    const float *x = parts[0], *y = parts[1], *z = parts[2], *mass = parts[3];
    PARALLEL
    for (size_t i = 0; i < n; i++) {
        float ax = 0, ay = 0, az = 0;
        for (size_t j = 0; j < n; j++) {
            float dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
            float inverse = 1 / sqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
            float pull = mass[j] * inverse * inverse * inverse;
            ax += dx * pull;
            ay += dy * pull;
            az += dz * pull;
        }
        FLOATS(1)[3 * i] = ax;
        FLOATS(1)[3 * i + 1] = ay;
        FLOATS(1)[3 * i + 2] = az;
    }
}

/* A strip of pixels goes on until all have escaped. */
void mandelbrot_in_c(const Workload *workload)
{
    enum { STRIP = 32 };
    int n = workload->size, limit = workload->arguments[2].scalar.integer;
#pragma omp parallel for schedule(dynamic, 64)
    for (int first = 0; first < n * n; first += STRIP) {
        int y = first / n, counts[STRIP] = {0};
        float pixel = 3.0f / (float)n, ci = (float)y * pixel - 1.5f, zr[STRIP] = {0}, zi[STRIP] = {0};
        float cr[STRIP];
        for (int i = 0; i < STRIP; i++)
            cr[i] = (float)(first % n + i) * pixel - 2;
        for (int turn = 0, any = 1; any && turn < limit; turn++) {
            any = 0;
#pragma GCC unroll 1
            for (int i = 0; i < STRIP; i++) {
                int goes_on = (counts[i] == turn ? 1 : 0) & (zr[i] * zr[i] + zi[i] * zi[i] <= 4 ? 1 : 0);
                float next = zr[i] * zr[i] - zi[i] * zi[i] + cr[i];
                zi[i] = 2 * zr[i] * zi[i] + ci;
                zr[i] = next;
                counts[i] += goes_on;
                any |= goes_on;
            }
        }
        for (int i = 0; i < STRIP; i++)
            BUFFER(int, 0)[first + i] = counts[i];
    }
}

static inline float normal_cdf(float d)
{
    float k = 1 / (1 + 0.2316419f * fabsf(d));
    float series =
        k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
    return 0.5f + copysignf(0.5f - 0.39894228f * expf(-0.5f * d * d) * series, d);
}

void blackscholes_in_c(const Workload *workload)
{
    float *spot = FLOATS(0), *strike = FLOATS(1), *years = FLOATS(2), *call = FLOATS(3), *put = FLOATS(4);
    float rate = workload->arguments[5].scalar.real, volatility = workload->arguments[6].scalar.real;
#pragma omp parallel for simd
    for (int i = 0; i < workload->size; i++) {
        float spread = volatility * sqrtf(years[i]), discounted = strike[i] * expf(-rate * years[i]);
        float d = (logf(spot[i] / strike[i]) + (rate + 0.5f * volatility * volatility) * years[i]) / spread;
        float p1 = normal_cdf(d), p2 = normal_cdf(d - spread);
        call[i] = spot[i] * p1 - discounted * p2;
        put[i] = discounted * (1 - p2) - spot[i] * (1 - p1);
    }
}

/* ---- Those of frameworks.c ---- */

/* Runs the body for each row of `size` floats, with `x` and `out` at that row. */
#define EACH_ROW(output)                                                                                               \
    int n = workload->size;                                                                                            \
    size_t total = floats_in(workload, 0);                                                                             \
    PARALLEL                                                                                                           \
    for (size_t first = 0; first < total; first += n)                                                                  \
        for (float *restrict x = FLOATS(0) + first, *restrict out = FLOATS(output) + first; x; x = NULL)
#define EACH_COLUMN _Pragma("omp simd") for (int i = 0; i < n; i++)

void add_in_c(const Workload *workload)
{
    const float *y = FLOATS(1);
    EACH_ROW(2)
    EACH_COLUMN out[i] = x[i] + y[first + i];
}

void swiglu_in_c(const Workload *workload)
{
    const float *y = FLOATS(1);
    EACH_ROW(2)
    EACH_COLUMN out[i] = x[i] / (1 + expf(-x[i])) * y[first + i];
}

void rmsnorm_in_c(const Workload *workload)
{
    const float *weights = FLOATS(1);
    EACH_ROW(2)
    {
        float squares = 0;
        for (int i = 0; i < n; i++)
            squares += x[i] * x[i];
        float scale = 1 / sqrtf(squares / (float)n + 1e-5f);
        EACH_COLUMN out[i] = x[i] * scale * weights[i];
    }
}

void cumsum_in_c(const Workload *workload)
{
    EACH_ROW(1)
    {
        float sum = 0;
        for (int i = 0; i < n; i++)
            out[i] = sum += x[i];
    }
}

void bias_relu_in_c(const Workload *workload)
{
    const float *biases = FLOATS(1);
    EACH_ROW(2)
    EACH_COLUMN out[i] = fmaxf(x[i] + biases[i], 0);
}

void gelu_in_c(const Workload *workload)
{
    EACH_ROW(1)
    EACH_COLUMN out[i] = 0.5f * x[i] * (1 + erff(x[i] * (float)M_SQRT1_2));
}

void row_mean_in_c(const Workload *workload)
{
    sum_rows(FLOATS(1), FLOATS(0), floats_in(workload, 0), workload->size, 1 / (float)workload->size);
}

void cub_reduce_in_c(const Workload *workload)
{
    sum_rows(FLOATS(0), FLOATS(1), floats_in(workload, 1), workload->size, 1);
}

void dot_in_c(const Workload *workload)
{
    const float *x = FLOATS(0), *y = FLOATS(1);
    size_t count = floats_in(workload, 0), n = workload->size;
    float total = 0;
#pragma omp parallel for reduction(+ : total)
    for (size_t first = 0; first < count; first += n) {
        float sum = 0;
        for (size_t i = first; i < first + n; i++)
            sum += x[i] * y[i];
        total += sum;
    }
    *FLOATS(2) += total;
}

void softmax_of_row(const float *in, float *out, int count)
{
    float highest = in[0], sum = 0;
    for (int i = 0; i < count; i++)
        highest = fmaxf(highest, in[i]);
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < count; i++)
        sum += out[i] = expf(in[i] - highest);
    for (int i = 0; i < count; i++)
        out[i] /= sum;
}

void softmax_in_c(const Workload *workload)
{
    EACH_ROW(1)
    softmax_of_row(x, out, n);
}

void layernorm_in_c(const Workload *workload)
{
    const float *weights = FLOATS(1), *biases = FLOATS(2);
    EACH_ROW(3)
    {
        float mean = 0, squares = 0;
        for (int i = 0; i < n; i++)
            mean += x[i];
        mean /= (float)n;
        for (int i = 0; i < n; i++)
            squares += (x[i] - mean) * (x[i] - mean);
        float scale = 1 / sqrtf(squares / (float)n + 1e-5f);
        EACH_COLUMN out[i] = (x[i] - mean) * scale * weights[i] + biases[i];
    }
}
