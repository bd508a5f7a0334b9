/* The matrix workloads on oneDNN's sgemm. Few processors multiply f16, so it is given f32 copies of the inputs, and
 * making those is not timed. */
#include "bench.h"

#include <dlfcn.h>
#include <immintrin.h>
#include <math.h>
#include <stdlib.h>

enum { MAX_INPUTS = 3 };

/* dnnl_sgemm: c = alpha * a * b + beta * c, in row-major order. */
static int (*sgemm)(char a_form, char b_form, int64_t m, int64_t n, int64_t k, float alpha, const float *a,
                    int64_t a_stride, const float *b, int64_t b_stride, float beta, float *c, int64_t c_stride);
static float *inputs[MAX_INPUTS], *square, *result;

static void renew(float **buffer, size_t count)
{
    free(*buffer);
    *buffer = allocate_or_fail(count * sizeof(float));
}

bool on_onednn_start(const Workload *workload)
{
    const char *file = getenv("ONEDNN");
    void *library = file ? dlopen(file, RTLD_NOW) : NULL;
    if (!library || !(sgemm = dlsym(library, "dnnl_sgemm")))
        return false;
    for (int i = 0; workload->arguments[i].content == CONTENT_HALVES; i++) {
        size_t count = workload->arguments[i].bytes / sizeof(_Float16);
        renew(&inputs[i], count);
        for (size_t at = 0; at < count; at++)
            inputs[i][at] = (float)INPUT(_Float16, i)[at];
    }
    renew(&square, (size_t)workload->size * workload->size);
    renew(&result, (size_t)workload->size * HEAD_SIZE);
    return true;
}

static void multiply(char b_form, int64_t m, int64_t n, int64_t k, float alpha, const float *a, const float *b,
                     float *c)
{
    if (sgemm('N', b_form, m, n, k, alpha, a, k, b, b_form == 'N' ? n : k, 0, c, n) != 0)
        fail("oneDNN could not multiply");
}

/* The compiler does not vectorise this conversion by itself. */
__attribute__((target("avx,f16c"))) static void narrow(_Float16 *halves, const float *floats, int64_t count)
{
    for (int64_t i = 0; i < count; i += 8)
        _mm_storeu_si128((__m128i *)(halves + i), _mm256_cvtps_ph(_mm256_loadu_ps(floats + i), 0));
}

void matmul_in_onednn(const Workload *workload)
{
    int64_t n = workload->size;
    multiply('N', n, n, n, 1, inputs[0], inputs[1], square);
    narrow(BUFFER(_Float16, 2), square, n * n);
}

void attention_in_onednn(const Workload *workload)
{
    int64_t n = workload->size, values = n * HEAD_SIZE;
    for (int64_t head = 0; head < HEADS * values; head += values) {
        multiply('T', n, n, HEAD_SIZE, 1 / sqrtf(HEAD_SIZE), inputs[0] + head, inputs[1] + head, square);
#pragma omp parallel for
        for (int64_t row = 0; row < n; row++)
            softmax_of_row(square + row * n, square + row * n, (int)n);
        multiply('N', n, HEAD_SIZE, n, 1, square, inputs[2] + head, result);
        narrow(BUFFER(_Float16, 3) + head, result, values);
    }
}
