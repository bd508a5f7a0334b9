/* gemv and gemm in all their real forms, as OpenBLAS's dgemm. */
#include "cuda/cublas/cublas.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

#define OPENBLAS "libopenblas.so.0"

enum { CBLAS_COLUMN_ORDER = 102, CBLAS_AS_IT_IS = 111, CBLAS_TRANSPOSED = 112 };

static void (*cblas_dgemm)(int order, int transpose_a, int transpose_b, int m, int n, int k, double alpha,
                           const double *a, int lda, const double *b, int ldb, double beta, double *c, int ldc);

static void open_openblas(void)
{
    void *library = dlopen(OPENBLAS, RTLD_NOW);
    cblas_dgemm = library ? dlsym(library, "cblas_dgemm") : NULL;
}

/* A matrix, a run of them that lie `step` elements apart, or an array of pointers to them on the device. */
typedef struct Matrices {
    const void *address;
    cudaDataType type;
    int64_t stride;
    long long step;
} Matrices;

/* c = alpha op(a) op(b) + beta c, where c has m rows and n columns. For gemv, a has m rows and k columns, and b and c
 * are vectors. */
typedef struct Product {
    const char *call;
    int operation_a, operation_b;
    int64_t m, n, k;
    const void *alpha, *beta;
    cudaDataType scalar_type;
    Matrices a, b, c;
    int64_t count;
    bool has_pointers, is_gemv;
} Product;

enum { A, B, C, ALPHA, BETA };

static void compute_product(BlasJob *job)
{
    const Operand *a = &job->operands[A], *c = &job->operands[C];
    int m = (int)(job->transposes[A] ? a->columns : a->rows), k = (int)(job->transposes[A] ? a->rows : a->columns);
    int n = (int)(c->rows * c->columns / m);
    double alpha = a->values ? *job->operands[ALPHA].values : 0;
    cblas_dgemm(CBLAS_COLUMN_ORDER, job->transposes[A] ? CBLAS_TRANSPOSED : CBLAS_AS_IT_IS,
                job->transposes[B] ? CBLAS_TRANSPOSED : CBLAS_AS_IT_IS, m, n, alpha != 0 ? k : 0, alpha, a->values,
                (int)MAX(a->rows, 1), job->operands[B].values, job->transposes[B] ? n : MAX(k, 1),
                *job->operands[BETA].values, c->values, m);
}

/* An operand that is multiplied by 0 need not be valid, and is not read. */
static bool is_known_zero(const Operand *scalar)
{
    return scalar->is_on_host && type_load(scalar->type, scalar->address, 0) == 0;
}

static Operand matrix_of(Matrices matrices, unsigned access, int64_t rows, int64_t columns, bool is_transposed)
{
    return operand_matrix(matrices.address, matrices.type, access, is_transposed ? columns : rows,
                          is_transposed ? rows : columns, matrices.stride);
}

static cublasStatus_t describe(const Blas *blas, const Product *product, BlasJob *job)
{
    REQUIRE(product->m >= 0 && product->n >= 0 && product->k >= 0 && product->count >= 0 && product->alpha &&
            product->beta);
    REQUIRE((unsigned)product->operation_a <= CUBLAS_OP_C && (unsigned)product->operation_b <= CUBLAS_OP_C);
    *job = (BlasJob){compute_product,
                     .transposes = {product->operation_a != CUBLAS_OP_N, product->operation_b != CUBLAS_OP_N}};
    Operand *operands = job->operands;
    operands[ALPHA] = operand_scalars(blas, product->alpha, product->scalar_type, READS, 1);
    operands[BETA] = operand_scalars(blas, product->beta, product->scalar_type, READS, 1);
    unsigned input = is_known_zero(&operands[ALPHA]) ? 0 : READS;
    unsigned output = is_known_zero(&operands[BETA]) ? WRITES : READS | WRITES;
    if (product->is_gemv) {
        int64_t m = product->m, k = product->k;
        operands[A] = matrix_of(product->a, input, m, k, false);
        operands[B] =
            operand_vector(product->b.address, product->b.type, input, job->transposes[A] ? m : k, product->b.stride);
        operands[C] = operand_vector(product->c.address, product->c.type, output,
                                     !m || !k             ? 0
                                     : job->transposes[A] ? k
                                                          : m,
                                     product->c.stride);
        REQUIRE(product->b.stride && product->c.stride);
    } else {
        operands[A] = matrix_of(product->a, input, product->m, product->k, job->transposes[A]);
        operands[B] = matrix_of(product->b, input, product->k, product->n, job->transposes[B]);
        operands[C] = matrix_of(product->c, output, product->m, product->n, false);
        REQUIRE(product->b.stride >= MAX(operands[B].rows, 1) && product->c.stride >= MAX(product->m, 1));
    }
    REQUIRE(product->a.stride >= MAX(operands[A].rows, 1));
    return CUBLAS_STATUS_SUCCESS;
}

/* `pointers` has room for the three arrays of a batch that is given by pointers. */
static cublasStatus_t run_batch(const Blas *blas, const Product *product, BlasJob *job, const void **pointers)
{
    const Matrices *all[] = {&product->a, &product->b, &product->c};
    size_t count = (size_t)product->count;
    for (size_t which = A; pointers && which <= C; which++) {
        if (job->operands[which].access)
            TRY(job_read_now(blas, pointers + which * count, all[which]->address, count * sizeof *pointers));
    }
    for (size_t i = 0; i < count; i++) {
        for (size_t which = A; which <= C; which++) {
            uintptr_t offset = i * (uintptr_t)all[which]->step * type_size(all[which]->type);
            job->operands[which].address =
                pointers ? pointers[which * count + i] : (void *)((uintptr_t)all[which]->address + offset);
        }
        TRY(job_run(blas, job));
    }
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t multiply(const Blas *blas, Product product)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    BlasJob job;
    REQUIRE_HANDLE(blas);
    if (!type_size(product.a.type) || !type_size(product.b.type) || !type_size(product.c.type) ||
        !type_size(product.scalar_type))
        return blas_refuse(product.call, "gpulink's stand-in multiplies only half, bfloat16, float, double and int8");
    TRY(describe(blas, &product, &job));
    if (!job.operands[C].rows || !job.operands[C].columns || !product.count)
        return CUBLAS_STATUS_SUCCESS;
    if (MAX(product.m, MAX(product.n, product.k)) > INT_MAX)
        return blas_refuse(product.call, "gpulink's stand-in takes no dimension above 2147483647");
    pthread_once(&once, open_openblas);
    if (!cblas_dgemm)
        return blas_refuse(product.call, "gpulink's stand-in needs " OPENBLAS "; on Debian, install libopenblas0");
    const void **pointers = product.has_pointers ? calloc((size_t)product.count, 3 * sizeof *pointers) : NULL;
    REQUIRE_OR(pointers || !product.has_pointers, CUBLAS_STATUS_ALLOC_FAILED);
    cublasStatus_t status = run_batch(blas, &product, &job, pointers);
    free(pointers);
    return status;
}

/* The type of alpha and beta. Before CUDA 11 the compute type was a cudaDataType, and that is still taken. */
static cudaDataType scalar_type_of(int compute_type)
{
    enum { COMPUTE_16F = 64, COMPUTE_32F = 68, COMPUTE_64F = 70, COMPUTE_32I = 72 }; /* each with a pedantic twin */
    switch (compute_type & ~1) {
    case COMPUTE_16F: return CUDA_R_16F;
    case COMPUTE_64F: return CUDA_R_64F;
    case COMPUTE_32I: return CUDA_R_32I;
    default: return compute_type >= COMPUTE_32F ? CUDA_R_32F : (cudaDataType)compute_type;
    }
}

/* ---- The symbols ---- */

#define ROUTINE(symbol, parameters, ...)                                                                               \
    GPULINK_API cublasStatus_t symbol parameters                                                                       \
    {                                                                                                                  \
        return multiply(blas, (Product){#symbol, __VA_ARGS__});                                                        \
    }

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define GEMM_HEAD(Integer) Blas *blas, int op_a, int op_b, Integer m, Integer n, Integer k, const void *alpha
#define GEMM op_a, op_b, m, n, k, alpha, beta
#define GEMMS(T, version, type, Integer, suffix)                                                                       \
    ROUTINE(cublas##T##gemm##version##suffix,                                                                          \
            (GEMM_HEAD(Integer), const void *a, Integer lda, const void *b, Integer ldb, const void *beta, void *c,    \
             Integer ldc),                                                                                             \
            GEMM, type, {a, type, lda}, {b, type, ldb}, {c, type, ldc}, 1)                                             \
    ROUTINE(cublas##T##gemmBatched##suffix,                                                                            \
            (GEMM_HEAD(Integer), const void *a, Integer lda, const void *b, Integer ldb, const void *beta, void *c,    \
             Integer ldc, Integer count),                                                                              \
            GEMM, type, {a, type, lda}, {b, type, ldb}, {c, type, ldc}, count, true)                                   \
    ROUTINE(cublas##T##gemmStridedBatched##suffix,                                                                     \
            (GEMM_HEAD(Integer), const void *a, Integer lda, long long step_a, const void *b, Integer ldb,             \
             long long step_b, const void *beta, void *c, Integer ldc, long long step_c, Integer count),               \
            GEMM, type, {a, type, lda, step_a}, {b, type, ldb, step_b}, {c, type, ldc, step_c}, count)

#define GEMV_HEAD(Integer) Blas *blas, int op, Integer m, Integer n, const void *alpha, const void *a, Integer lda
#define GEMV op, CUBLAS_OP_N, m, 1, n, alpha, beta
#define GEMVS(T, type, Integer, suffix)                                                                                \
    ROUTINE(cublas##T##gemv_v2##suffix,                                                                                \
            (GEMV_HEAD(Integer), const void *x, Integer incx, const void *beta, void *y, Integer incy), GEMV, type,    \
            {a, type, lda}, {x, type, incx}, {y, type, incy}, 1, false, true)                                          \
    ROUTINE(cublas##T##gemvBatched##suffix,                                                                            \
            (GEMV_HEAD(Integer), const void *x, Integer incx, const void *beta, void *y, Integer incy, Integer count), \
            GEMV, type, {a, type, lda}, {x, type, incx}, {y, type, incy}, count, true, true)                           \
    ROUTINE(cublas##T##gemvStridedBatched##suffix,                                                                     \
            (GEMV_HEAD(Integer), long long step_a, const void *x, Integer incx, long long step_x, const void *beta,    \
             void *y, Integer incy, long long step_y, Integer count),                                                  \
            GEMV, type, {a, type, lda, step_a}, {x, type, incx, step_x}, {y, type, incy, step_y}, count, false, true)

/* The last parameter of the Ex forms chooses among NVIDIA's kernels. */
#define TYPED(name, Integer) const void *name, cudaDataType name##_type, Integer ld##name
#define ALGORITHM int algorithm __attribute__((unused))
#define ROUTINES(Integer, suffix)                                                                                      \
    GEMMS(S, _v2, CUDA_R_32F, Integer, suffix)                                                                         \
    GEMMS(D, _v2, CUDA_R_64F, Integer, suffix)                                                                         \
    GEMMS(H, , CUDA_R_16F, Integer, suffix)                                                                            \
    GEMVS(S, CUDA_R_32F, Integer, suffix)                                                                              \
    GEMVS(D, CUDA_R_64F, Integer, suffix)                                                                              \
    ROUTINE(cublasSgemmEx##suffix,                                                                                     \
            (GEMM_HEAD(Integer), TYPED(a, Integer), TYPED(b, Integer), const void *beta, TYPED(c, Integer)), GEMM,     \
            CUDA_R_32F, {a, a_type, lda}, {b, b_type, ldb}, {c, c_type, ldc}, 1)                                       \
    ROUTINE(cublasGemmEx##suffix,                                                                                      \
            (GEMM_HEAD(Integer), TYPED(a, Integer), TYPED(b, Integer), const void *beta, TYPED(c, Integer),            \
             int compute, ALGORITHM),                                                                                  \
            GEMM, scalar_type_of(compute), {a, a_type, lda}, {b, b_type, ldb}, {c, c_type, ldc}, 1)                    \
    ROUTINE(cublasGemmBatchedEx##suffix,                                                                               \
            (GEMM_HEAD(Integer), TYPED(a, Integer), TYPED(b, Integer), const void *beta, TYPED(c, Integer),            \
             Integer count, int compute, ALGORITHM),                                                                   \
            GEMM, scalar_type_of(compute), {a, a_type, lda}, {b, b_type, ldb}, {c, c_type, ldc}, count, true)          \
    ROUTINE(cublasGemmStridedBatchedEx##suffix,                                                                        \
            (GEMM_HEAD(Integer), TYPED(a, Integer), long long step_a, TYPED(b, Integer), long long step_b,             \
             const void *beta, TYPED(c, Integer), long long step_c, Integer count, int compute, ALGORITHM),            \
            GEMM, scalar_type_of(compute), {a, a_type, lda, step_a}, {b, b_type, ldb, step_b},                         \
            {c, c_type, ldc, step_c}, count)

ROUTINES(int, )
ROUTINES(int64_t, _64)
/* NOLINTEND(bugprone-macro-parentheses) */
