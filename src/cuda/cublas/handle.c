/* Handles and their settings, and the calls that copy vectors and matrices. */
#include "cuda/common/own_wait.h"
#include "cuda/cublas/cublas.h"

#include <stdlib.h>

static cublasStatus_t bind_context(CUcontext *context)
{
    REQUIRE_OR(cuInit(0) == CUDA_SUCCESS && cuCtxGetCurrent(context) == CUDA_SUCCESS, CUBLAS_STATUS_NOT_INITIALIZED);
    REQUIRE_OR(*context ||
                   (cuDevicePrimaryCtxRetain(context, 0) == CUDA_SUCCESS && cuCtxSetCurrent(*context) == CUDA_SUCCESS),
               CUBLAS_STATUS_NOT_INITIALIZED);
    return CUBLAS_STATUS_SUCCESS;
}

GPULINK_API cublasStatus_t cublasCreate_v2(Blas **created)
{
    CUcontext context;
    REQUIRE(created);
    TRY(bind_context(&context));
    REQUIRE_OR((*created = calloc(1, sizeof **created)), CUBLAS_STATUS_ALLOC_FAILED);
    (*created)->context = context;
    return CUBLAS_STATUS_SUCCESS;
}

GPULINK_API cublasStatus_t cublasDestroy_v2(Blas *blas)
{
    REQUIRE_HANDLE(blas);
    free(blas);
    return CUBLAS_STATUS_SUCCESS;
}

#define SETTING(setter, getter, member, is_valid)                                                                      \
    GPULINK_API cublasStatus_t setter(Blas *blas, __typeof__(blas->member) value)                                      \
    {                                                                                                                  \
        REQUIRE_HANDLE(blas);                                                                                          \
        REQUIRE(is_valid);                                                                                             \
        blas->member = value;                                                                                          \
        return CUBLAS_STATUS_SUCCESS;                                                                                  \
    }                                                                                                                  \
    GPULINK_API cublasStatus_t getter(Blas *blas, __typeof__(blas->member) *value)                                     \
    {                                                                                                                  \
        REQUIRE_HANDLE(blas);                                                                                          \
        REQUIRE(value);                                                                                                \
        *value = blas->member;                                                                                         \
        return CUBLAS_STATUS_SUCCESS;                                                                                  \
    }
SETTING(cublasSetStream_v2, cublasGetStream_v2, stream, true)
SETTING(cublasSetPointerMode_v2, cublasGetPointerMode_v2, pointer_mode,
        value >= 0 && value <= CUBLAS_POINTER_MODE_DEVICE)
/* These allow a faster and less exact result, which is never taken. */
SETTING(cublasSetMathMode, cublasGetMathMode, math_mode, value >= 0)
SETTING(cublasSetAtomicsMode, cublasGetAtomicsMode, atomics_mode, value == 0 || value == 1)
SETTING(cublasSetSmCountTarget, cublasGetSmCountTarget, processors, value >= 0)

/* Jobs need no memory on the device. */
GPULINK_API cublasStatus_t cublasSetWorkspace_v2(Blas *blas, void *workspace, size_t size)
{
    enum { WORKSPACE_ALIGNMENT = 256 };
    REQUIRE_HANDLE(blas);
    REQUIRE(!size || (uintptr_t)workspace % WORKSPACE_ALIGNMENT == 0);
    return CUBLAS_STATUS_SUCCESS;
}

/* ---- Copies ---- */

static cublasStatus_t copy_matrix(int64_t rows, int64_t columns, int64_t size, const void *source,
                                  int64_t source_stride, void *destination, int64_t destination_stride, CUstream stream,
                                  bool waits)
{
    CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .srcDevice = (uintptr_t)source,
                          .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .dstDevice = (uintptr_t)destination,
                          .Height = (size_t)columns};
    REQUIRE(rows >= 0 && columns >= 0 && size > 0 && source_stride > 0 && destination_stride > 0);
    REQUIRE(!__builtin_mul_overflow(rows, size, &copy.WidthInBytes) &&
            !__builtin_mul_overflow(source_stride, size, &copy.srcPitch) &&
            !__builtin_mul_overflow(destination_stride, size, &copy.dstPitch));
    if (source_stride == rows && destination_stride == rows) {
        REQUIRE(!__builtin_mul_overflow(copy.WidthInBytes, columns, &copy.WidthInBytes));
        copy.srcPitch = copy.dstPitch = copy.WidthInBytes;
        copy.Height = 1;
    }
    if (!rows || !columns)
        return CUBLAS_STATUS_SUCCESS;
    TRY(bind_context(&(CUcontext){NULL}));
    REQUIRE_OR(cuMemcpy2DAsync_v2(&copy, stream) == CUDA_SUCCESS && (!waits || OWN_WAIT(stream) == CUDA_SUCCESS),
               CUBLAS_STATUS_MAPPING_ERROR);
    return CUBLAS_STATUS_SUCCESS;
}

#define COPIES(verb, Integer, suffix)                                                                                  \
    GPULINK_API cublasStatus_t cublas##verb##Vector##suffix(Integer n, Integer size, const void *x, Integer incx,      \
                                                            void *y, Integer incy)                                     \
    {                                                                                                                  \
        return copy_matrix(1, n, size, x, incx, y, incy, NULL, true);                                                  \
    }                                                                                                                  \
    GPULINK_API cublasStatus_t cublas##verb##VectorAsync##suffix(Integer n, Integer size, const void *x, Integer incx, \
                                                                 void *y, Integer incy, CUstream stream)               \
    {                                                                                                                  \
        return copy_matrix(1, n, size, x, incx, y, incy, stream, false);                                               \
    }                                                                                                                  \
    GPULINK_API cublasStatus_t cublas##verb##Matrix##suffix(Integer m, Integer n, Integer size, const void *a,         \
                                                            Integer lda, void *b, Integer ldb)                         \
    {                                                                                                                  \
        return copy_matrix(m, n, size, a, lda, b, ldb, NULL, true);                                                    \
    }                                                                                                                  \
    GPULINK_API cublasStatus_t cublas##verb##MatrixAsync##suffix(Integer m, Integer n, Integer size, const void *a,    \
                                                                 Integer lda, void *b, Integer ldb, CUstream stream)   \
    {                                                                                                                  \
        return copy_matrix(m, n, size, a, lda, b, ldb, stream, false);                                                 \
    }
COPIES(Set, int, )
COPIES(Get, int, )
COPIES(Set, int64_t, _64)
COPIES(Get, int64_t, _64)
