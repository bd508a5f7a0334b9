/* Copies that come in batches, or name contexts, as the plain ones. */
#include "cuda/driver/work.h"

CUresult copy_batch_v1(CUdeviceptr *destinations, CUdeviceptr *sources, size_t *sizes, size_t count,
                       CUmemcpyAttributes *attributes, size_t *firsts, size_t attribute_count, size_t *failed,
                       CUstream stream)
{
    if (failed)
        *failed = SIZE_MAX;
    REQUIRE(destinations && sources && sizes && count && attributes && firsts && attribute_count && firsts[0] == 0);
    for (size_t i = 0; i < count; i++) {
        CUresult result = copy_unified_async(destinations[i], sources[i], sizes[i], stream);
        if (result && failed)
            *failed = i;
        TRY(result);
    }
    return CUDA_SUCCESS;
}

CUresult copy_batch(CUdeviceptr *destinations, CUdeviceptr *sources, size_t *sizes, size_t count,
                    CUmemcpyAttributes *attributes, size_t *firsts, size_t attribute_count, CUstream stream)
{
    return copy_batch_v1(destinations, sources, sizes, count, attributes, firsts, attribute_count, NULL, stream);
}

#define BATCH_SIDE(side, operand)                                                                                      \
    .side##MemoryType = CU_MEMORYTYPE_UNIFIED, .side##Device = (operand).op.ptr,                                       \
    .side##Pitch = (operand).op.rowLength ? (operand).op.rowLength : copy->extent[0],                                  \
    .side##Height = (operand).op.layerHeight ? (operand).op.layerHeight : copy->extent[1]

static CUresult copy_one(const CUDA_MEMCPY3D_BATCH_OP *copy, CUstream stream)
{
    if (copy->src.type != CU_MEMCPY_OPERAND_TYPE_POINTER || copy->dst.type != CU_MEMCPY_OPERAND_TYPE_POINTER) {
        call_explain("gpulink copies arrays with cuMemcpy3DAsync, and not in a batch");
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    return copy_3d_async(&(CUDA_MEMCPY3D){BATCH_SIDE(src, copy->src), BATCH_SIDE(dst, copy->dst),
                                          .WidthInBytes = copy->extent[0], .Height = copy->extent[1],
                                          .Depth = copy->extent[2]},
                         stream);
}

CUresult copy_3d_batch_v1(size_t count, CUDA_MEMCPY3D_BATCH_OP *copies, size_t *failed, unsigned long long flags,
                          CUstream stream)
{
    if (failed)
        *failed = SIZE_MAX;
    REQUIRE(count && copies && flags == 0);
    for (size_t i = 0; i < count; i++) {
        CUresult result = copy_one(&copies[i], stream);
        if (result && failed)
            *failed = i;
        TRY(result);
    }
    return CUDA_SUCCESS;
}

CUresult copy_3d_batch(size_t count, CUDA_MEMCPY3D_BATCH_OP *copies, unsigned long long flags, CUstream stream)
{
    return copy_3d_batch_v1(count, copies, NULL, flags, stream);
}

/* ---- Peers ---- */

/* The struct is a CUDA_MEMCPY3D with a context in each reserved field. */
static CUresult plain_copy(const CUDA_MEMCPY3D_PEER *given, CUDA_MEMCPY3D *copy)
{
    REQUIRE(given);
    memcpy(copy, given, sizeof *copy);
    copy->reserved0 = copy->reserved1 = NULL;
    return CUDA_SUCCESS;
}

CUresult copy_3d_peer_async(const CUDA_MEMCPY3D_PEER *given, CUstream stream)
{
    CUDA_MEMCPY3D copy;
    TRY(plain_copy(given, &copy));
    return copy_3d_async(&copy, stream);
}

CUresult copy_3d_peer(const CUDA_MEMCPY3D_PEER *given)
{
    CUDA_MEMCPY3D copy;
    TRY(plain_copy(given, &copy));
    return copy_3d(&copy);
}

/* There is one device, and it is not its own peer. */
CUresult peer_enable(CUcontext peer, unsigned flags)
{
    REQUIRE(flags == 0);
    return handle_check(peer, HANDLE_CONTEXT) ? CUDA_ERROR_INVALID_CONTEXT : CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
}

CUresult peer_disable(CUcontext peer)
{
    return handle_check(peer, HANDLE_CONTEXT) ? CUDA_ERROR_INVALID_CONTEXT : CUDA_ERROR_PEER_ACCESS_NOT_ENABLED;
}

CUresult peer_attribute(int *value, CUdevice_P2PAttribute attribute, CUdevice device, CUdevice peer)
{
    (void)attribute, (void)device, (void)peer;
    REQUIRE(value);
    return CUDA_ERROR_INVALID_DEVICE;
}
