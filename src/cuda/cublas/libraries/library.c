#include "cuda/cublas/libraries/library.h"

#include <stdio.h>

typedef struct StatusWords {
    const char *name, *text;
} StatusWords;

static StatusWords words_of(cublasStatus_t status)
{
#define STATUS(name, text)                                                                                             \
    case CUBLAS_STATUS_##name:                                                                                         \
        return (StatusWords)                                                                                           \
        {                                                                                                              \
            "CUBLAS_STATUS_" #name, text                                                                               \
        }
    switch (status) {
        STATUS(SUCCESS, "success");
        STATUS(NOT_INITIALIZED, "the library was not initialized");
        STATUS(ALLOC_FAILED, "memory ran out");
        STATUS(INVALID_VALUE, "an argument is invalid");
        STATUS(ARCH_MISMATCH, "the device lacks a feature");
        STATUS(MAPPING_ERROR, "memory of the device could not be reached");
        STATUS(EXECUTION_FAILED, "the call failed on the device");
        STATUS(INTERNAL_ERROR, "internal error");
        STATUS(NOT_SUPPORTED, "the call is not supported");
        STATUS(LICENSE_ERROR, "license error");
    }
    return (StatusWords){"<unknown>", "<unknown>"};
}

const char *status_name(cublasStatus_t status)
{
    return words_of(status).name;
}

const char *status_text(cublasStatus_t status)
{
    return words_of(status).text;
}

cublasStatus_t library_property(int property, int *value)
{
    REQUIRE(value && property >= 0 && property <= 2);
    *value = property == 0 ? CUBLAS_MAJOR : 0;
    return CUBLAS_STATUS_SUCCESS;
}

/* Many programs ignore cuBLAS's results, so this is always written. */
cublasStatus_t blas_refuse(const char *call, const char *reason)
{
    fprintf(stderr, "gpulink: " LIBRARY ": %s = CUBLAS_STATUS_NOT_SUPPORTED\nerror: %s\n", call, reason);
    return CUBLAS_STATUS_NOT_SUPPORTED;
}
