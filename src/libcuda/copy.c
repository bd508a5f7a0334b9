/* cuMemcpy* and cuMemset*. Each is the general form, of three dimensions or two, with some sizes 1. */
#include "libcuda/memory.h"
#include "libcuda/stream.h"

/* Checks `height` rows of `width` bytes in each of `depth` slices. */
static CUresult check_rows(const Rows *rows, size_t width, size_t height, size_t depth, bool may_be_host)
{
    size_t extent, slices;
    if (!width || !height || !depth)
        return CUDA_SUCCESS;
    REQUIRE(height == 1 || rows->pitch >= width);
    REQUIRE(!__builtin_mul_overflow(height - 1, rows->pitch, &extent) &&
            !__builtin_add_overflow(extent, width, &extent));
    REQUIRE(depth == 1 || rows->slice_pitch >= extent);
    REQUIRE(!__builtin_mul_overflow(depth - 1, rows->slice_pitch, &slices) &&
            !__builtin_add_overflow(extent, slices, &extent));
    return memory_check(rows->address, extent, may_be_host);
}

static CUresult check_side(const CopyWork *copy, const Rows *rows, CUmemorytype type)
{
    if (type == CU_MEMORYTYPE_ARRAY)
        return CUDA_ERROR_NOT_SUPPORTED;
    REQUIRE(type == CU_MEMORYTYPE_HOST || type == CU_MEMORYTYPE_DEVICE || type == CU_MEMORYTYPE_UNIFIED);
    return check_rows(rows, copy->width, copy->height, copy->depth, type != CU_MEMORYTYPE_DEVICE);
}

static Rows rows_at(uintptr_t base, size_t x, size_t y, size_t z, size_t pitch, size_t height)
{
    return (Rows){base + x + y * pitch + z * pitch * height, pitch, pitch * height};
}

CUresult work_of_copy(const CUDA_MEMCPY3D *given, Work *work)
{
    REQUIRE(given);
    uintptr_t destination = given->dstMemoryType == CU_MEMORYTYPE_HOST ? (uintptr_t)given->dstHost : given->dstDevice;
    uintptr_t source = given->srcMemoryType == CU_MEMORYTYPE_HOST ? (uintptr_t)given->srcHost : given->srcDevice;
    CopyWork copy = {
        rows_at(destination, given->dstXInBytes, given->dstY, given->dstZ, given->dstPitch, given->dstHeight),
        rows_at(source, given->srcXInBytes, given->srcY, given->srcZ, given->srcPitch, given->srcHeight),
        given->WidthInBytes, given->Height, given->Depth};
    TRY(check_side(&copy, &copy.destination, given->dstMemoryType));
    TRY(check_side(&copy, &copy.source, given->srcMemoryType));
    *work = (Work){CU_GRAPH_NODE_TYPE_MEMCPY, .copy = copy};
    return CUDA_SUCCESS;
}

CUresult work_of_fill(const CUDA_MEMSET_NODE_PARAMS *given, Work *work)
{
    REQUIRE(given && (given->elementSize == 1 || given->elementSize == 2 || given->elementSize == 4));
    REQUIRE(given->dst % given->elementSize == 0 && given->width <= SIZE_MAX / given->elementSize);
    REQUIRE(given->height <= 1 || given->pitch % given->elementSize == 0);
    TRY(check_rows(&(Rows){given->dst, given->pitch}, given->width * given->elementSize, given->height, 1, false));
    *work = (Work){CU_GRAPH_NODE_TYPE_MEMSET, .fill = *given};
    return CUDA_SUCCESS;
}

/* ---- Submitting ---- */

/* Stands for the stream in calls that have none. */
static Stream synchronous;
#define SYNCHRONOUS (&synchronous)

static bool host_can_see(uintptr_t address)
{
    Allocation allocation;
    return !memory_find(address, &allocation) || allocation.kind != GPULINK_MEMORY_DEVICE;
}

/* A synchronous call waits only if the host could tell the difference. */
static CUresult submit(const Work *work, CUstream given)
{
    Stream *stream;
    TRY(stream_find(given == SYNCHRONOUS ? NULL : given, &stream));
    TRY(work_submit(stream, work));
    if (given != SYNCHRONOUS)
        return CUDA_SUCCESS;
    bool must_wait = work->type == CU_GRAPH_NODE_TYPE_MEMSET
                         ? host_can_see(work->fill.dst)
                         : host_can_see(work->copy.destination.address) || host_can_see(work->copy.source.address);
    return must_wait ? stream_synchronize(stream) : CUDA_SUCCESS;
}

CUresult copy_3d_async(const CUDA_MEMCPY3D *copy, CUstream stream)
{
    Work work;
    TRY(work_of_copy(copy, &work));
    return submit(&work, stream);
}

CUresult copy_2d_async(const CUDA_MEMCPY2D *copy, CUstream stream)
{
    REQUIRE(copy);
    CUDA_MEMCPY3D general = {.srcXInBytes = copy->srcXInBytes,
                             .srcY = copy->srcY,
                             .srcMemoryType = copy->srcMemoryType,
                             .srcHost = copy->srcHost,
                             .srcDevice = copy->srcDevice,
                             .srcPitch = copy->srcPitch,
                             .dstXInBytes = copy->dstXInBytes,
                             .dstY = copy->dstY,
                             .dstMemoryType = copy->dstMemoryType,
                             .dstHost = copy->dstHost,
                             .dstDevice = copy->dstDevice,
                             .dstPitch = copy->dstPitch,
                             .WidthInBytes = copy->WidthInBytes,
                             .Height = copy->Height,
                             .Depth = 1};
    return copy_3d_async(&general, stream);
}

static CUresult copy_bytes(CUmemorytype destination_type, uintptr_t destination, CUmemorytype source_type,
                           uintptr_t source, size_t size, CUstream stream)
{
    Work work = {CU_GRAPH_NODE_TYPE_MEMCPY, .copy = {{destination}, {source}, size, 1, 1}};
    TRY(check_side(&work.copy, &work.copy.destination, destination_type));
    TRY(check_side(&work.copy, &work.copy.source, source_type));
    return submit(&work, stream);
}

CUresult copy_unified_async(CUdeviceptr destination, CUdeviceptr source, size_t size, CUstream stream)
{
    return copy_bytes(CU_MEMORYTYPE_UNIFIED, destination, CU_MEMORYTYPE_UNIFIED, source, size, stream);
}

CUresult copy_to_device_async(CUdeviceptr destination, const void *source, size_t size, CUstream stream)
{
    return copy_bytes(CU_MEMORYTYPE_DEVICE, destination, CU_MEMORYTYPE_HOST, (uintptr_t)source, size, stream);
}

CUresult copy_to_host_async(void *destination, CUdeviceptr source, size_t size, CUstream stream)
{
    return copy_bytes(CU_MEMORYTYPE_HOST, (uintptr_t)destination, CU_MEMORYTYPE_DEVICE, source, size, stream);
}

CUresult copy_on_device_async(CUdeviceptr destination, CUdeviceptr source, size_t size, CUstream stream)
{
    return copy_bytes(CU_MEMORYTYPE_DEVICE, destination, CU_MEMORYTYPE_DEVICE, source, size, stream);
}

CUresult copy_peer_async(CUdeviceptr destination, CUcontext destination_context, CUdeviceptr source,
                         CUcontext source_context, size_t size, CUstream stream)
{
    if (handle_check(destination_context, HANDLE_CONTEXT) || handle_check(source_context, HANDLE_CONTEXT))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (destination_context != source_context) {
        TRY(context_synchronize(destination_context));
        TRY(context_synchronize(source_context));
    }
    return copy_on_device_async(destination, source, size, stream);
}

CUresult copy_3d(const CUDA_MEMCPY3D *copy)
{
    return copy_3d_async(copy, SYNCHRONOUS);
}

CUresult copy_2d(const CUDA_MEMCPY2D *copy)
{
    return copy_2d_async(copy, SYNCHRONOUS);
}

CUresult copy_unified(CUdeviceptr destination, CUdeviceptr source, size_t size)
{
    return copy_unified_async(destination, source, size, SYNCHRONOUS);
}

CUresult copy_to_device(CUdeviceptr destination, const void *source, size_t size)
{
    return copy_to_device_async(destination, source, size, SYNCHRONOUS);
}

CUresult copy_to_host(void *destination, CUdeviceptr source, size_t size)
{
    return copy_to_host_async(destination, source, size, SYNCHRONOUS);
}

CUresult copy_on_device(CUdeviceptr destination, CUdeviceptr source, size_t size)
{
    return copy_on_device_async(destination, source, size, SYNCHRONOUS);
}

CUresult copy_peer(CUdeviceptr destination, CUcontext destination_context, CUdeviceptr source, CUcontext source_context,
                   size_t size)
{
    TRY(copy_peer_async(destination, destination_context, source, source_context, size, NULL));
    return stream_synchronize(NULL);
}

/* ---- Fills ---- */

static CUresult fill(CUDA_MEMSET_NODE_PARAMS parameters, CUstream stream)
{
    Work work;
    TRY(work_of_fill(&parameters, &work));
    return submit(&work, stream);
}

#define FILLS(bits, Element)                                                                                           \
    CUresult fill_##bits##_2d_async(CUdeviceptr address, size_t pitch, Element value, size_t width, size_t height,     \
                                    CUstream stream)                                                                   \
    {                                                                                                                  \
        return fill((CUDA_MEMSET_NODE_PARAMS){address, pitch, value, sizeof value, width, height}, stream);            \
    }                                                                                                                  \
    CUresult fill_##bits##_2d(CUdeviceptr address, size_t pitch, Element value, size_t width, size_t height)           \
    {                                                                                                                  \
        return fill_##bits##_2d_async(address, pitch, value, width, height, SYNCHRONOUS);                              \
    }                                                                                                                  \
    CUresult fill_##bits##_async(CUdeviceptr address, Element value, size_t count, CUstream stream)                    \
    {                                                                                                                  \
        return fill_##bits##_2d_async(address, 0, value, count, 1, stream);                                            \
    }                                                                                                                  \
    CUresult fill_##bits(CUdeviceptr address, Element value, size_t count)                                             \
    {                                                                                                                  \
        return fill_##bits##_async(address, value, count, SYNCHRONOUS);                                                \
    }

FILLS(8, unsigned char)
FILLS(16, unsigned short)
FILLS(32, unsigned)
