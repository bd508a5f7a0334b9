/* libcublasLt has only handles, which many programs make at their start and may never use. */
#include "cuda/cublas/libraries/library.h"

#include <stdlib.h>

GPULINK_API cublasStatus_t cublasLtCreate(Blas **created)
{
    REQUIRE(created);
    return (*created = calloc(1, sizeof **created)) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_ALLOC_FAILED;
}

GPULINK_API cublasStatus_t cublasLtDestroy(Blas *blas)
{
    REQUIRE_HANDLE(blas);
    free(blas);
    return CUBLAS_STATUS_SUCCESS;
}

GPULINK_API const char *cublasLtGetStatusName(cublasStatus_t status)
{
    return status_name(status);
}

GPULINK_API const char *cublasLtGetStatusString(cublasStatus_t status)
{
    return status_text(status);
}

GPULINK_API cublasStatus_t cublasLtGetProperty(int property, int *value)
{
    return library_property(property, value);
}

GPULINK_API size_t cublasLtGetVersion(void)
{
    return CUBLAS_VERSION;
}

GPULINK_API size_t cublasLtGetCudartVersion(void)
{
    return CUDART_VERSION;
}

#include "cuda/cublas/libraries/cublasLt_missing.def"
