/* A stand-in for cuBLAS, for test programs that take their reference results from it. NVIDIA's needs undocumented parts
 * of their driver.
 *
 * Every call is a job on the host. Its operands are copied from the device in the order of the handle's stream, and
 * widened to double. The job computes, with OpenBLAS if it is a matrix product. What it wrote is rounded once, and
 * copied back. So one implementation serves every type and every device, and the checker sees each access. */
#ifndef GPULINK_CUDA_CUBLAS_CUBLAS_H
#define GPULINK_CUDA_CUBLAS_CUBLAS_H

#include "base/common.h"
#include "cuda/driver/types.h"

typedef enum cublasStatus_t {
    CUBLAS_STATUS_SUCCESS = 0,
    CUBLAS_STATUS_NOT_INITIALIZED = 1,
    CUBLAS_STATUS_ALLOC_FAILED = 3,
    CUBLAS_STATUS_INVALID_VALUE = 7,
    CUBLAS_STATUS_ARCH_MISMATCH = 8,
    CUBLAS_STATUS_MAPPING_ERROR = 11,
    CUBLAS_STATUS_EXECUTION_FAILED = 13,
    CUBLAS_STATUS_INTERNAL_ERROR = 14,
    CUBLAS_STATUS_NOT_SUPPORTED = 15,
    CUBLAS_STATUS_LICENSE_ERROR = 16
} cublasStatus_t;

typedef enum cudaDataType {
    CUDA_R_32F = 0,
    CUDA_R_64F = 1,
    CUDA_R_16F = 2,
    CUDA_R_8I = 3,
    CUDA_R_32I = 10,
    CUDA_R_16BF = 14,
    CUDA_R_64I = 24
} cudaDataType;

enum { CUBLAS_POINTER_MODE_HOST = 0, CUBLAS_POINTER_MODE_DEVICE = 1 };
enum { CUBLAS_OP_N = 0, CUBLAS_OP_C = 2 };

#define TRY(expression)                                                                                                \
    do {                                                                                                               \
        cublasStatus_t tried = (expression);                                                                           \
        if (tried != CUBLAS_STATUS_SUCCESS)                                                                            \
            return tried;                                                                                              \
    } while (0)
#define REQUIRE_OR(condition, status) TRY((condition) ? CUBLAS_STATUS_SUCCESS : (status))
#define REQUIRE(condition) REQUIRE_OR(condition, CUBLAS_STATUS_INVALID_VALUE)
#define REQUIRE_HANDLE(handle) REQUIRE_OR(handle, CUBLAS_STATUS_NOT_INITIALIZED)

typedef struct Blas {
    CUcontext context;
    CUstream stream;
    int pointer_mode, math_mode, atomics_mode, processors;
} Blas;

/* Writes "gpulink: LIBRARY: CALL = …" and the reason to standard error. */
cublasStatus_t blas_refuse(const char *call, const char *reason);

/* ---- Jobs (job.c) ---- */

typedef enum Access { READS = 1, WRITES = 2 } Access;

/* A matrix in column order. A vector is one row, whose stride may be negative, and a scalar is one element. */
typedef struct Operand {
    const void *address;
    cudaDataType type;
    unsigned access;
    int64_t rows, columns, stride; /* the stride is from column to column, in elements */
    bool is_on_host;
    void *bytes;    /* packed, as they travel */
    double *values; /* the same, for the computation */
} Operand;

enum { MAX_OPERANDS = 5 };

typedef struct BlasJob {
    void (*compute)(struct BlasJob *job);
    Operand operands[MAX_OPERANDS]; /* those that are not used have no access */
    bool transposes[2];
} BlasJob;

/* 0 for a type that is not implemented. */
size_t type_size(cudaDataType type);
double type_load(cudaDataType type, const void *elements, size_t index);

Operand operand_matrix(const void *address, cudaDataType type, unsigned access, int64_t rows, int64_t columns,
                       int64_t stride);
Operand operand_vector(const void *address, cudaDataType type, unsigned access, int64_t count, int64_t stride);

/* `count` values that are on the host or on the device, as the handle's pointer mode says. */
Operand operand_scalars(const Blas *blas, const void *address, cudaDataType type, unsigned access, int64_t count);

/* Runs the job and waits for it, or, in a capture, adds it to the graph. */
cublasStatus_t job_run(const Blas *blas, const BlasJob *job);

/* Reads memory of the device now, after what the stream holds. */
cublasStatus_t job_read_now(const Blas *blas, void *destination, const void *source, size_t size);

/* ---- The driver's exports ---- */

CUresult cuInit(unsigned flags);
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device);
CUresult cuCtxGetCurrent(CUcontext *context);
CUresult cuCtxSetCurrent(CUcontext context);
CUresult cuCtxPushCurrent_v2(CUcontext context);
CUresult cuCtxPopCurrent_v2(CUcontext *context);
CUresult cuStreamGetCaptureInfo_v2(CUstream stream, unsigned *status, cuuint64_t *id, CUgraph *graph,
                                   const CUgraphNode **after, size_t *count);
CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D *copy, CUstream stream);
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *context);
CUresult cuUserObjectCreate(CUuserObject *object, void *context, CUhostFn destroy, unsigned references, unsigned flags);
CUresult cuUserObjectRelease(CUuserObject object, unsigned count);
CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags);

#endif
