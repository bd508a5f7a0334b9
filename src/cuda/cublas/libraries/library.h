/* What each of cuBLAS's two libraries says of itself. LIBRARY is its name, and CUBLAS_MAJOR its release. */
#ifndef GPULINK_CUDA_CUBLAS_LIBRARIES_LIBRARY_H
#define GPULINK_CUDA_CUBLAS_LIBRARIES_LIBRARY_H

#include "cuda/cublas/cublas.h"

enum { CUBLAS_VERSION = CUBLAS_MAJOR * 10000, CUDART_VERSION = CUBLAS_MAJOR * 1000 };

const char *status_name(cublasStatus_t status);
const char *status_text(cublasStatus_t status);

/* The major release, the minor one or the patch level, for 0, 1 and 2. */
cublasStatus_t library_property(int property, int *value);

#define MISSING(name)                                                                                                  \
    GPULINK_API cublasStatus_t name(void)                                                                              \
    {                                                                                                                  \
        return blas_refuse(#name, "gpulink's stand-in does not implement this call");                                  \
    }
#define MISSING_WITH_64(name) MISSING(name) MISSING(name##_64)

#endif
