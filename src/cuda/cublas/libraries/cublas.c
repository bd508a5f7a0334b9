/* libcublas's version, its texts, and the calls that it lacks. */
#include "cuda/cublas/libraries/library.h"

GPULINK_API const char *cublasGetStatusName(cublasStatus_t status)
{
    return status_name(status);
}

GPULINK_API const char *cublasGetStatusString(cublasStatus_t status)
{
    return status_text(status);
}

GPULINK_API cublasStatus_t cublasGetProperty(int property, int *value)
{
    return library_property(property, value);
}

GPULINK_API cublasStatus_t cublasGetVersion_v2(Blas *blas, int *version)
{
    (void)blas;
    REQUIRE(version);
    *version = CUBLAS_VERSION;
    return CUBLAS_STATUS_SUCCESS;
}

GPULINK_API size_t cublasGetCudartVersion(void)
{
    return CUDART_VERSION;
}

#include "cuda/cublas/libraries/cublas_missing.def"
