/* Batches of copies, made one after the other. Release 12 is also told which one failed. */
#include "cuda/common/own_wait.h"
#include "cuda/runtime/runtime.h"

static cudaError_t check_access_order(unsigned order, bool *must_wait)
{
    REQUIRE(order >= cudaMemcpySrcAccessOrderStream && order <= cudaMemcpySrcAccessOrderAny);
    *must_wait |= order == cudaMemcpySrcAccessOrderDuringApiCall;
    return cudaSuccess;
}

/* NOLINTBEGIN(readability-non-const-parameter): the types are those of NVIDIA's declarations. */

cudaError_t copy_batch_v12(void **destinations, void **sources, size_t *sizes, size_t count,
                           cudaMemcpyAttributes *attributes, size_t *firsts, size_t attribute_count, size_t *failed,
                           CUstream stream)
{
    bool must_wait = false;
    REQUIRE(failed);
    *failed = SIZE_MAX;
    REQUIRE(stream && stream != CU_STREAM_LEGACY && destinations && sources && sizes && attributes && firsts);
    REQUIRE(attribute_count && firsts[0] == 0);
    for (size_t i = 0; i < attribute_count; i++) {
        REQUIRE(firsts[i] < count && (i == 0 || firsts[i] > firsts[i - 1]));
        TRY(check_access_order(attributes[i].srcAccessOrder, &must_wait));
    }
    for (size_t i = 0; i < count; i++) {
        *failed = i;
        TRY(copy_bytes(destinations[i], sources[i], sizes[i], cudaMemcpyDefault, (Order){stream}));
    }
    *failed = SIZE_MAX;
    return must_wait ? OWN_WAIT(stream) : CUDA_SUCCESS;
}

cudaError_t copy_batch(void *const *destinations, const void *const *sources, const size_t *sizes, size_t count,
                       cudaMemcpyAttributes *attributes, size_t *firsts, size_t attribute_count, CUstream stream)
{
    return copy_batch_v12((void **)destinations, (void **)sources, (size_t *)sizes, count, attributes, firsts,
                          attribute_count, &(size_t){0}, stream);
}

/* NOLINTEND(readability-non-const-parameter) */

/* A length of 0 means that the rows or the layers are packed. */
static cudaError_t read_operand(const cudaMemcpy3DOperand *operand, cudaExtent box, size_t element_size, CUarray *array,
                                cudaPos *corner, cudaPitchedPtr *memory)
{
    if (operand->type == cudaMemcpyOperandTypeArray) {
        *array = operand->op.array.array;
        *corner = operand->op.array.offset;
        return cudaSuccess;
    }
    REQUIRE(operand->type == cudaMemcpyOperandTypePointer);
    size_t row = operand->op.ptr.rowLength, layer = operand->op.ptr.layerHeight;
    *memory = (cudaPitchedPtr){operand->op.ptr.ptr, .ysize = layer ? layer : box.height};
    REQUIRE((!row || row >= box.width) && !__builtin_mul_overflow(row ? row : box.width, element_size, &memory->pitch));
    return cudaSuccess;
}

static cudaError_t copy_box(const cudaMemcpy3DBatchOp *given, CUstream stream)
{
    size_t element_size = 1;
    const cudaMemcpy3DOperand *either = given->src.type == cudaMemcpyOperandTypeArray ? &given->src : &given->dst;
    if (either->type == cudaMemcpyOperandTypeArray)
        TRY(array_element_size(either->op.array.array, &element_size));
    cudaMemcpy3DParms copy = {.extent = given->extent, .kind = cudaMemcpyDefault};
    TRY(read_operand(&given->src, given->extent, element_size, &copy.srcArray, &copy.srcPos, &copy.srcPtr));
    TRY(read_operand(&given->dst, given->extent, element_size, &copy.dstArray, &copy.dstPos, &copy.dstPtr));
    return copy_3d(&copy, (Order){stream});
}

cudaError_t copy_3d_batch_v12(size_t count, cudaMemcpy3DBatchOp *copies, size_t *failed, unsigned long long flags,
                              CUstream stream)
{
    bool must_wait = false;
    REQUIRE(failed);
    *failed = SIZE_MAX;
    REQUIRE(stream && stream != CU_STREAM_LEGACY && copies && count && !flags);
    for (size_t i = 0; i < count; i++) {
        *failed = i;
        TRY(check_access_order(copies[i].srcAccessOrder, &must_wait));
        TRY(copy_box(&copies[i], stream));
    }
    *failed = SIZE_MAX;
    return must_wait ? OWN_WAIT(stream) : CUDA_SUCCESS;
}

cudaError_t copy_3d_batch(size_t count, cudaMemcpy3DBatchOp *copies, unsigned long long flags, CUstream stream)
{
    return copy_3d_batch_v12(count, copies, &(size_t){0}, flags, stream);
}
