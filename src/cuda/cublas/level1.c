/* The real calls of level 1. None is worth more than a loop, as the copies take longer. */
#include "cuda/cublas/cublas.h"

#include <math.h>

/* In each job the vectors come first, x and then y, and the scalars after them. */
#define VALUES(index) (job->operands[index].values)
#define LENGTH ((size_t)job->operands[0].columns)

static void compute_axpy(BlasJob *job)
{
    for (size_t i = 0; *VALUES(2) != 0 && i < LENGTH; i++)
        VALUES(1)[i] = fma(*VALUES(2), VALUES(0)[i], VALUES(1)[i]);
}

static void compute_scal(BlasJob *job)
{
    for (size_t i = 0; i < LENGTH; i++)
        VALUES(0)[i] *= *VALUES(1);
}

static void compute_copy(BlasJob *job)
{
    for (size_t i = 0; i < LENGTH; i++)
        VALUES(1)[i] = VALUES(0)[i];
}

static void compute_swap(BlasJob *job)
{
    for (size_t i = 0; i < LENGTH; i++) {
        double x = VALUES(0)[i];
        VALUES(0)[i] = VALUES(1)[i];
        VALUES(1)[i] = x;
    }
}

static void compute_dot(BlasJob *job)
{
    for (size_t i = 0; i < LENGTH; i++)
        *VALUES(2) += VALUES(0)[i] * VALUES(1)[i];
}

static void compute_asum(BlasJob *job)
{
    for (size_t i = 0; i < LENGTH; i++)
        *VALUES(1) += fabs(VALUES(0)[i]);
}

/* No square of a double overflows a long double. */
static void compute_nrm2(BlasJob *job)
{
    long double sum = 0;
    for (size_t i = 0; i < LENGTH; i++)
        sum += (long double)VALUES(0)[i] * VALUES(0)[i];
    *VALUES(1) = (double)sqrtl(sum);
}

/* The first of the largest or the smallest magnitudes, counted from 1. */
static void find_extreme(BlasJob *job, double sign)
{
    size_t best = 0;
    for (size_t i = 1; i < LENGTH; i++)
        best = sign * fabs(VALUES(0)[i]) > sign * fabs(VALUES(0)[best]) ? i : best;
    *VALUES(1) = LENGTH ? (double)best + 1 : 0;
}

static void compute_amax(BlasJob *job)
{
    find_extreme(job, 1);
}

static void compute_amin(BlasJob *job)
{
    find_extreme(job, -1);
}

/* Multiplies each pair (x, y) by a matrix of 2 by 2, given in column order. */
static void transform_pairs(BlasJob *job, const double h[4])
{
    for (size_t i = 0; i < LENGTH; i++) {
        double x = VALUES(0)[i], y = VALUES(1)[i];
        VALUES(0)[i] = h[0] * x + h[2] * y;
        VALUES(1)[i] = h[1] * x + h[3] * y;
    }
}

static void compute_rot(BlasJob *job)
{
    transform_pairs(job, (double[]){*VALUES(2), -*VALUES(3), *VALUES(3), *VALUES(2)});
}

/* The first of rotm's five parameters says which elements of its matrix are implied. */
enum { ROTM_IDENTITY = -2, ROTM_FULL = -1, ROTM_UNIT_DIAGONAL = 0, ROTM_UNIT_ANTIDIAGONAL = 1 };

static void compute_rotm(BlasJob *job)
{
    const double *p = VALUES(2);
    if (p[0] == ROTM_FULL)
        transform_pairs(job, p + 1);
    else if (p[0] == ROTM_UNIT_DIAGONAL)
        transform_pairs(job, (double[]){1, p[2], p[3], 1});
    else if (p[0] == ROTM_UNIT_ANTIDIAGONAL)
        transform_pairs(job, (double[]){p[1], -1, 1, p[4]});
}

/* a becomes the length of (a, b), and b one number from which the cosine and the sine follow. */
static void compute_rotg(BlasJob *job)
{
    double a = *VALUES(0), b = *VALUES(1), r = copysign(hypot(a, b), fabs(a) > fabs(b) ? a : b);
    double c = r != 0 ? a / r : 1, s = r != 0 ? b / r : 0;
    *VALUES(0) = r;
    *VALUES(1) = r == 0 ? 0 : fabs(a) > fabs(b) ? s : c != 0 ? 1 / c : 1;
    *VALUES(2) = c;
    *VALUES(3) = s;
}

/* Brings a scale factor near 1, and moves the difference to its row of the matrix and to `x`. */
static bool rescale(double *d, double *row, double *x)
{
    const double step = 4096, limit = step * step;
    bool is_changed = false;
    for (; *d != 0 && isfinite(*d) && (fabs(*d) <= 1 / limit || fabs(*d) >= limit); is_changed = true) {
        double factor = fabs(*d) < 1 ? 1 / step : step;
        *d /= factor * factor;
        row[0] *= factor;
        row[2] *= factor;
        *x *= factor;
    }
    return is_changed;
}

/* The matrix that zeroes the second element of (sqrt(d1) x, sqrt(d2) y). */
static void compute_rotmg(BlasJob *job)
{
    double *d1 = VALUES(0), *d2 = VALUES(1), *x = VALUES(2), y = *VALUES(3), *p = VALUES(4), *h = p + 1;
    double p1 = *d1 * *x, p2 = *d2 * y, first = *d1;
    if (*d1 >= 0 && p2 == 0) {
        p[0] = ROTM_IDENTITY;
        return;
    }
    bool keeps_order = fabs(p1 * *x) > fabs(p2 * y);
    if (keeps_order)
        memcpy(p, (double[]){ROTM_UNIT_DIAGONAL, 1, -y / *x, p2 / p1, 1}, 5 * sizeof *p);
    else
        memcpy(p, (double[]){ROTM_UNIT_ANTIDIAGONAL, p1 / p2, -1, 1, *x / y}, 5 * sizeof *p);
    double determinant = h[0] * h[3] - h[1] * h[2];
    if (*d1 < 0 || (keeps_order ? determinant <= 0 : p2 * y < 0)) {
        memcpy(p, (double[]){ROTM_FULL, 0, 0, 0, 0}, 5 * sizeof *p);
        *d1 = *d2 = *x = 0;
        return;
    }
    *d1 = (keeps_order ? first : *d2) / determinant;
    *d2 = (keeps_order ? *d2 : first) / determinant;
    *x = (keeps_order ? *x : y) * determinant;
    bool is_first_scaled = rescale(d1, h, x), is_second_scaled = rescale(d2, h + 1, &(double){0});
    if (is_first_scaled || is_second_scaled)
        p[0] = ROTM_FULL;
}

/* ---- The symbols ---- */

/* A call on one vector does nothing unless its stride is positive. */
#define X_ALONE(access) operand_vector(x, type, access, incx > 0 ? n : 0, incx)
#define X(access) operand_vector(x, type, access, n, incx)
#define Y(access) operand_vector(y, type, access, n, incy)
#define SCALAR(name, access) operand_scalars(blas, name, type, access, 1)
#define BOTH (READS | WRITES)

#define ROUTINE(symbol, data_type, name, parameters, ...)                                                              \
    GPULINK_API cublasStatus_t symbol parameters                                                                       \
    {                                                                                                                  \
        cudaDataType type = data_type;                                                                                 \
        REQUIRE_HANDLE(blas);                                                                                          \
        return job_run(blas, &(BlasJob){compute_##name, {__VA_ARGS__}});                                               \
    }

/* NOLINTBEGIN(bugprone-macro-parentheses,readability-non-const-parameter) */
#define ROUTINES(T, t, Real, type, Integer, index_type, suffix)                                                        \
    ROUTINE(cublas##T##axpy##suffix, type, axpy,                                                                       \
            (Blas * blas, Integer n, const Real *alpha, const Real *x, Integer incx, Real *y, Integer incy), X(READS), \
            Y(BOTH), SCALAR(alpha, READS))                                                                             \
    ROUTINE(cublas##T##scal##suffix, type, scal, (Blas * blas, Integer n, const Real *alpha, Real *x, Integer incx),   \
            X_ALONE(BOTH), SCALAR(alpha, READS))                                                                       \
    ROUTINE(cublas##T##copy##suffix, type, copy,                                                                       \
            (Blas * blas, Integer n, const Real *x, Integer incx, Real *y, Integer incy), X(READS), Y(WRITES))         \
    ROUTINE(cublas##T##swap##suffix, type, swap,                                                                       \
            (Blas * blas, Integer n, Real * x, Integer incx, Real * y, Integer incy), X(BOTH), Y(BOTH))                \
    ROUTINE(cublas##T##dot##suffix, type, dot,                                                                         \
            (Blas * blas, Integer n, const Real *x, Integer incx, const Real *y, Integer incy, Real *result),          \
            X(READS), Y(READS), SCALAR(result, WRITES))                                                                \
    ROUTINE(cublas##T##asum##suffix, type, asum, (Blas * blas, Integer n, const Real *x, Integer incx, Real *result),  \
            X_ALONE(READS), SCALAR(result, WRITES))                                                                    \
    ROUTINE(cublas##T##nrm2##suffix, type, nrm2, (Blas * blas, Integer n, const Real *x, Integer incx, Real *result),  \
            X_ALONE(READS), SCALAR(result, WRITES))                                                                    \
    ROUTINE(cublasI##t##amax##suffix, type, amax,                                                                      \
            (Blas * blas, Integer n, const Real *x, Integer incx, Integer *result), X_ALONE(READS),                    \
            operand_scalars(blas, result, index_type, WRITES, 1))                                                      \
    ROUTINE(cublasI##t##amin##suffix, type, amin,                                                                      \
            (Blas * blas, Integer n, const Real *x, Integer incx, Integer *result), X_ALONE(READS),                    \
            operand_scalars(blas, result, index_type, WRITES, 1))                                                      \
    ROUTINE(cublas##T##rot##suffix, type, rot,                                                                         \
            (Blas * blas, Integer n, Real * x, Integer incx, Real * y, Integer incy, const Real *c, const Real *s),    \
            X(BOTH), Y(BOTH), SCALAR(c, READS), SCALAR(s, READS))                                                      \
    ROUTINE(cublas##T##rotm##suffix, type, rotm,                                                                       \
            (Blas * blas, Integer n, Real * x, Integer incx, Real * y, Integer incy, const Real *p), X(BOTH), Y(BOTH), \
            operand_scalars(blas, p, type, READS, 5))

#define ROUTINES_OF_TYPE(T, t, Real, type)                                                                             \
    ROUTINES(T, t, Real, type, int, CUDA_R_32I, _v2)                                                                   \
    ROUTINES(T, t, Real, type, int64_t, CUDA_R_64I, _v2_64)                                                            \
    ROUTINE(cublas##T##rotg_v2, type, rotg, (Blas * blas, Real * a, Real * b, Real * c, Real * s), SCALAR(a, BOTH),    \
            SCALAR(b, BOTH), SCALAR(c, WRITES), SCALAR(s, WRITES))                                                     \
    ROUTINE(cublas##T##rotmg_v2, type, rotmg, (Blas * blas, Real * d1, Real * d2, Real * x, const Real *y, Real *p),   \
            SCALAR(d1, BOTH), SCALAR(d2, BOTH), SCALAR(x, BOTH), SCALAR(y, READS),                                     \
            operand_scalars(blas, p, type, WRITES, 5))

ROUTINES_OF_TYPE(S, s, float, CUDA_R_32F)
ROUTINES_OF_TYPE(D, d, double, CUDA_R_64F)
/* NOLINTEND(bugprone-macro-parentheses,readability-non-const-parameter) */
