/* Brings a job's operands to the host, and its results back. */
#include "cuda/common/own_wait.h"
#include "cuda/cublas/cublas.h"
#include "cuda/driver/types/graphs.h"

#include <math.h>
#include <stdlib.h>

/* ---- Types ---- */

size_t type_size(cudaDataType type)
{
    switch (type) {
    case CUDA_R_8I: return 1;
    case CUDA_R_16F:
    case CUDA_R_16BF: return 2;
    case CUDA_R_32F:
    case CUDA_R_32I: return 4;
    case CUDA_R_64F:
    case CUDA_R_64I: return 8;
    default: return 0;
    }
}

typedef union FloatBits {
    uint32_t bits;
    float value;
} FloatBits;

double type_load(cudaDataType type, const void *elements, size_t index)
{
    switch (type) {
    case CUDA_R_8I: return ((const int8_t *)elements)[index];
    case CUDA_R_16F: return (double)((const _Float16 *)elements)[index];
    case CUDA_R_16BF: return (FloatBits){(uint32_t)((const uint16_t *)elements)[index] << 16}.value;
    case CUDA_R_32F: return ((const float *)elements)[index];
    case CUDA_R_32I: return ((const int32_t *)elements)[index];
    case CUDA_R_64I: return (double)((const int64_t *)elements)[index];
    default: return ((const double *)elements)[index];
    }
}

static uint16_t round_to_bfloat(float value)
{
    uint32_t bits = (FloatBits){.value = value}.bits;
    return isnan(value) ? 0x7fff : (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static void type_store(cudaDataType type, void *elements, size_t index, double value)
{
    switch (type) {
    case CUDA_R_8I: ((int8_t *)elements)[index] = (int8_t)llrint(value); break;
    case CUDA_R_16F: ((_Float16 *)elements)[index] = (_Float16)value; break;
    case CUDA_R_16BF: ((uint16_t *)elements)[index] = round_to_bfloat((float)value); break;
    case CUDA_R_32F: ((float *)elements)[index] = (float)value; break;
    case CUDA_R_32I: ((int32_t *)elements)[index] = (int32_t)llrint(value); break;
    case CUDA_R_64I: ((int64_t *)elements)[index] = llrint(value); break;
    default: ((double *)elements)[index] = value;
    }
}

/* ---- Operands ---- */

Operand operand_matrix(const void *address, cudaDataType type, unsigned access, int64_t rows, int64_t columns,
                       int64_t stride)
{
    return (Operand){address, type, access, rows, columns, stride};
}

Operand operand_vector(const void *address, cudaDataType type, unsigned access, int64_t count, int64_t stride)
{
    return operand_matrix(address, type, access, 1, MAX(count, 0), stride);
}

Operand operand_scalars(const Blas *blas, const void *address, cudaDataType type, unsigned access, int64_t count)
{
    return (Operand){address, type, access, count, 1, count, blas->pointer_mode == CUBLAS_POINTER_MODE_HOST};
}

static size_t count_of(const Operand *operand)
{
    return operand->access ? (size_t)operand->rows * (size_t)operand->columns : 0;
}

/* A vector with a negative stride starts at its far end, and one with a stride of 0 is one element. */
static size_t packed_index(const Operand *operand, size_t index)
{
    return operand->stride > 0 ? index : operand->stride < 0 ? count_of(operand) - 1 - index : 0;
}

/* Between the operand's own place and its packed bytes. */
static CUresult move(const Operand *operand, Access direction, CUstream stream)
{
    size_t size = type_size(operand->type), width = (size_t)operand->rows * size;
    size_t pitch = (size_t)llabs(operand->stride) * size, height = pitch ? (size_t)operand->columns : 1;
    if (!(operand->access & direction) || !count_of(operand))
        return CUDA_SUCCESS;
    if (operand->is_on_host) {
        memcpy(direction == READS ? operand->bytes : (void *)operand->address,
               direction == READS ? operand->address : operand->bytes, width);
        return CUDA_SUCCESS;
    }
    if (pitch == width || height == 1) {
        pitch = width *= height;
        height = 1;
    }
    CUDA_MEMCPY2D copy = {.srcMemoryType = direction == READS ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,
                          .dstMemoryType = direction == READS ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
                          .srcDevice = (uintptr_t)operand->address,
                          .dstDevice = (uintptr_t)operand->address,
                          .srcHost = operand->bytes,
                          .dstHost = operand->bytes,
                          .srcPitch = direction == READS ? pitch : width,
                          .dstPitch = direction == READS ? width : pitch,
                          .WidthInBytes = width,
                          .Height = height};
    return cuMemcpy2DAsync_v2(&copy, stream);
}

/* ---- Jobs ---- */

#define EACH_OPERAND(operand, job)                                                                                     \
    for (Operand *operand = (job)->operands; operand < (job)->operands + MAX_OPERANDS; operand++)

static void job_free(void *context)
{
    BlasJob *job = context;
    EACH_OPERAND(operand, job)
    {
        free(operand->bytes);
        free(operand->values);
    }
    free(job);
}

static cublasStatus_t allocate(BlasJob *job)
{
    EACH_OPERAND(operand, job)
    {
        size_t count;
        REQUIRE(!__builtin_mul_overflow(operand->rows, operand->columns, &count) &&
                (operand->address || !count_of(operand)));
        if (!count_of(operand))
            continue;
        operand->bytes = calloc(count, type_size(operand->type));
        operand->values = calloc(count, sizeof(double));
        REQUIRE_OR(operand->bytes && operand->values, CUBLAS_STATUS_ALLOC_FAILED);
    }
    return CUBLAS_STATUS_SUCCESS;
}

static void compute(void *context)
{
    BlasJob *job = context;
    EACH_OPERAND(operand, job)
    {
        for (size_t i = 0; i < count_of(operand); i++)
            operand->values[i] =
                operand->access & READS ? type_load(operand->type, operand->bytes, packed_index(operand, i)) : 0;
    }
    job->compute(job);
    EACH_OPERAND(operand, job)
    {
        for (size_t i = 0; operand->access & WRITES && i < count_of(operand); i++)
            type_store(operand->type, operand->bytes, packed_index(operand, i), operand->values[i]);
    }
}

static cublasStatus_t move_all(BlasJob *job, Access direction, CUstream stream)
{
    EACH_OPERAND(operand, job)
    REQUIRE_OR(move(operand, direction, stream) == CUDA_SUCCESS, CUBLAS_STATUS_EXECUTION_FAILED);
    return CUBLAS_STATUS_SUCCESS;
}

/* It waits after a failure too, since the copies before that one still use the job. */
static cublasStatus_t move_and_wait(BlasJob *job, Access direction, CUstream stream)
{
    cublasStatus_t status = move_all(job, direction, stream);
    return OWN_WAIT(stream) == CUDA_SUCCESS ? status : CUBLAS_STATUS_EXECUTION_FAILED;
}

static cublasStatus_t run_now(BlasJob *job, CUstream stream)
{
    TRY(move_and_wait(job, READS, stream));
    compute(job);
    return move_and_wait(job, WRITES, stream);
}

/* The graph takes the job over, whatever becomes of the call. A result for the host would need a wait. */
static cublasStatus_t capture(BlasJob *job, CUstream stream, CUgraph graph)
{
    CUuserObject owner;
    if (cuUserObjectCreate(&owner, job, job_free, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)) {
        job_free(job);
        return CUBLAS_STATUS_ALLOC_FAILED;
    }
    if (cuGraphRetainUserObject(graph, owner, 1, CU_GRAPH_USER_OBJECT_MOVE)) {
        cuUserObjectRelease(owner, 1);
        return CUBLAS_STATUS_EXECUTION_FAILED;
    }
    EACH_OPERAND(operand, job)
    REQUIRE_OR(!operand->is_on_host || !(operand->access & WRITES), CUBLAS_STATUS_EXECUTION_FAILED);
    TRY(move_all(job, READS, stream));
    REQUIRE_OR(cuLaunchHostFunc(stream, compute, job) == CUDA_SUCCESS, CUBLAS_STATUS_EXECUTION_FAILED);
    return move_all(job, WRITES, stream);
}

static cublasStatus_t run_in_context(const BlasJob *given, CUstream stream)
{
    unsigned capturing;
    CUgraph graph;
    REQUIRE_OR(cuStreamGetCaptureInfo_v2(stream, &capturing, NULL, &graph, NULL, NULL) == CUDA_SUCCESS,
               CUBLAS_STATUS_EXECUTION_FAILED);
    BlasJob *job = malloc(sizeof *job);
    REQUIRE_OR(job, CUBLAS_STATUS_ALLOC_FAILED);
    *job = *given;
    cublasStatus_t status = allocate(job);
    if (!status && capturing == CU_STREAM_CAPTURE_STATUS_ACTIVE)
        return capture(job, stream, graph);
    if (!status)
        status = run_now(job, stream);
    job_free(job);
    return status;
}

cublasStatus_t job_run(const Blas *blas, const BlasJob *job)
{
    REQUIRE_OR(cuCtxPushCurrent_v2(blas->context) == CUDA_SUCCESS, CUBLAS_STATUS_NOT_INITIALIZED);
    cublasStatus_t status = run_in_context(job, blas->stream);
    cuCtxPopCurrent_v2(NULL);
    return status;
}

cublasStatus_t job_read_now(const Blas *blas, void *destination, const void *source, size_t size)
{
    BlasJob job = {.operands = {{source, CUDA_R_8I, READS, (int64_t)size, 1, (int64_t)size, .bytes = destination}}};
    REQUIRE_OR(cuCtxPushCurrent_v2(blas->context) == CUDA_SUCCESS, CUBLAS_STATUS_NOT_INITIALIZED);
    cublasStatus_t status = move_and_wait(&job, READS, blas->stream);
    cuCtxPopCurrent_v2(NULL);
    return status;
}
