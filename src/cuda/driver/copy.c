/* cuMemcpy* and cuMemset*. Each is the general form, of three dimensions or two, with some sizes 1. */
#include "cuda/driver/memory.h"
#include "cuda/driver/textures/textures.h"
#include "cuda/driver/work.h"

/* One side of a copy, as a program describes it: a corner within a volume. A pitch or a height of 0 is not given. */
typedef struct Side {
    CUmemorytype type;
    uintptr_t base; /* an address, or an array */
    size_t pitch, height;
    size_t x, y, z;
} Side;

typedef struct Box {
    size_t width, height, depth; /* the width is in bytes */
} Box;

static bool add_product(size_t *sum, size_t a, size_t b)
{
    size_t product;
    return !__builtin_mul_overflow(a, b, &product) && !__builtin_add_overflow(*sum, product, sum);
}

static CUresult check_fit(size_t start, size_t size, size_t room, const char *unit, const char *room_name)
{
    if (size <= room && start <= room - size)
        return CUDA_SUCCESS;
    call_explain("%zu %s from %zu on do not fit a %s of %zu", size, unit, start, room_name, room);
    return CUDA_ERROR_INVALID_VALUE;
}

/* NVIDIA's driver checks the box against its own arrays. */
static CUresult find_array_rows(Side side, Box box, Rows *rows)
{
    CUarray array = (CUarray)side.base;
    TRY(handle_check(array, HANDLE_ARRAY));
    *rows = (Rows){.extent = box.height && box.depth ? box.width : 0, .owner = array->context, array, array->handle.id};
    memcpy(rows->corner, (size_t[]){side.x, side.y, side.z}, sizeof rows->corner);
    if (array->vendor || !rows->extent)
        return CUDA_SUCCESS;
    rows->pitch = array->memory.row_bytes;
    rows->slice_pitch = array->memory.slice_bytes;
    TRY(check_fit(side.x, box.width, array->descriptor.Width * array->texel_bytes, "bytes", "row"));
    TRY(check_fit(side.y, box.height, MAX(array->descriptor.Height, 1), "rows", "height"));
    TRY(check_fit(side.z, box.depth, MAX(array->descriptor.Depth, 1), "slices", "depth"));
    rows->address = (uintptr_t)array->memory.address + side.x + side.y * rows->pitch + side.z * rows->slice_pitch;
    rows->extent += (box.height - 1) * rows->pitch + (box.depth - 1) * rows->slice_pitch;
    return CUDA_SUCCESS;
}

static CUresult find_rows(Side side, Box box, Rows *rows)
{
    if (side.type == CU_MEMORYTYPE_ARRAY)
        return find_array_rows(side, box, rows);
    REQUIRE(side.type == CU_MEMORYTYPE_HOST || side.type == CU_MEMORYTYPE_DEVICE || side.type == CU_MEMORYTYPE_UNIFIED);
    *rows = (Rows){side.base, side.pitch};
    if (!box.width || !box.height || !box.depth)
        return CUDA_SUCCESS;
    bool uses_slices = box.depth > 1 || side.z;
    if (uses_slices || box.height > 1 || side.y)
        TRY(check_fit(side.x, box.width, side.pitch, "bytes", "pitch"));
    if (uses_slices) {
        TRY(check_fit(side.y, box.height, side.height, "rows", "height"));
        REQUIRE(add_product(&rows->slice_pitch, side.pitch, side.height));
    }
    size_t start = side.x, end;
    rows->extent = box.width;
    REQUIRE(add_product(&start, side.y, side.pitch) && add_product(&start, side.z, rows->slice_pitch) &&
            add_product(&rows->extent, box.height - 1, side.pitch) &&
            add_product(&rows->extent, box.depth - 1, rows->slice_pitch) &&
            !__builtin_add_overflow(start, rows->extent, &end) && end <= UINTPTR_MAX - side.base);
    rows->address += start;
    return memory_check(side.base, end, side.type != CU_MEMORYTYPE_DEVICE, &rows->owner);
}

static CUresult work_of_sides(Side destination, Side source, Box box, Work *work)
{
    *work = (Work){CU_GRAPH_NODE_TYPE_MEMCPY, .copy = {.width = box.width, .height = box.height, .depth = box.depth}};
    TRY(find_rows(destination, box, &work->copy.destination));
    return find_rows(source, box, &work->copy.source);
}

/* Of a CUDA_MEMCPY2D or a CUDA_MEMCPY3D; `side` is dst or src. */
#define SIDE(copy, side, height, z)                                                                                    \
    ((Side){(copy)->side##MemoryType,                                                                                  \
            (copy)->side##MemoryType == CU_MEMORYTYPE_HOST    ? (uintptr_t)(copy)->side##Host                          \
            : (copy)->side##MemoryType == CU_MEMORYTYPE_ARRAY ? (uintptr_t)(copy)->side##Array                         \
                                                              : (copy)->side##Device,                                  \
            (copy)->side##Pitch, height, (copy)->side##XInBytes, (copy)->side##Y, z})

CUresult work_of_copy(const CUDA_MEMCPY3D *given, Work *work)
{
    REQUIRE(given && !given->dstLOD && !given->srcLOD);
    return work_of_sides(SIDE(given, dst, given->dstHeight, given->dstZ),
                         SIDE(given, src, given->srcHeight, given->srcZ),
                         (Box){given->WidthInBytes, given->Height, given->Depth}, work);
}

CUresult work_of_fill(const CUDA_MEMSET_NODE_PARAMS *given, Work *work)
{
    REQUIRE(given && (given->elementSize == 1 || given->elementSize == 2 || given->elementSize == 4));
    REQUIRE(given->dst % given->elementSize == 0 && given->width <= SIZE_MAX / given->elementSize);
    REQUIRE(given->height <= 1 || given->pitch % given->elementSize == 0);
    *work =
        (Work){CU_GRAPH_NODE_TYPE_MEMSET, .fill = {{0}, given->width, given->height, given->value, given->elementSize}};
    return find_rows((Side){CU_MEMORYTYPE_DEVICE, given->dst, given->pitch},
                     (Box){given->width * given->elementSize, given->height, 1}, &work->fill.destination);
}

/* ---- Submitting ---- */

/* Stands for the stream in calls that have none. */
static Stream synchronous;
#define SYNCHRONOUS (&synchronous)

static bool must_wait_for(const Rows *rows)
{
    Allocation allocation = {.kind = GPULINK_MEMORY_DEVICE};
    return (!rows->array && !memory_find(rows->address, &allocation)) || allocation.kind != GPULINK_MEMORY_DEVICE ||
           allocation.sync_operations || (this_call->context->flags & CU_CTX_SYNC_MEMOPS);
}

/* A synchronous call waits only if the host could tell the difference, or the program has asked for it. */
static CUresult submit(const Work *work, CUstream given)
{
    Stream *stream;
    TRY(stream_find(given == SYNCHRONOUS ? NULL : given, &stream));
    TRY(work_submit(stream, work));
    if (given != SYNCHRONOUS)
        return CUDA_SUCCESS;
    bool must_wait = work->type == CU_GRAPH_NODE_TYPE_MEMSET
                         ? must_wait_for(&work->fill.destination)
                         : must_wait_for(&work->copy.destination) || must_wait_for(&work->copy.source);
    return must_wait ? stream_finish(stream) : CUDA_SUCCESS;
}

CUresult copy_3d_async(const CUDA_MEMCPY3D *copy, CUstream stream)
{
    Work work;
    TRY(work_of_copy(copy, &work));
    return submit(&work, stream);
}

CUresult copy_2d_async(const CUDA_MEMCPY2D *copy, CUstream stream)
{
    Work work;
    REQUIRE(copy);
    TRY(work_of_sides(SIDE(copy, dst, 0, 0), SIDE(copy, src, 0, 0), (Box){copy->WidthInBytes, copy->Height, 1}, &work));
    return submit(&work, stream);
}

static CUresult copy_row(Side destination, Side source, size_t size, CUstream stream)
{
    Work work;
    TRY(work_of_sides(destination, source, (Box){size, 1, 1}, &work));
    return submit(&work, stream);
}

static CUresult copy_bytes(CUmemorytype destination_type, uintptr_t destination, CUmemorytype source_type,
                           uintptr_t source, size_t size, CUstream stream)
{
    return copy_row((Side){destination_type, destination}, (Side){source_type, source}, size, stream);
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
    if (destination_context != source_context) {
        TRY(context_synchronize(destination_context));
        TRY(context_synchronize(source_context));
    }
    TRY(copy_peer_async(destination, destination_context, source, source_context, size, NULL));
    return stream_finish(NULL);
}

/* ---- Within one row of an array ---- */

static Side array_side(CUarray array, size_t offset)
{
    return (Side){CU_MEMORYTYPE_ARRAY, (uintptr_t)array, .x = offset};
}

CUresult copy_host_to_array_async(CUarray array, size_t offset, const void *source, size_t size, CUstream stream)
{
    return copy_row(array_side(array, offset), (Side){CU_MEMORYTYPE_HOST, (uintptr_t)source}, size, stream);
}

CUresult copy_array_to_host_async(void *destination, CUarray array, size_t offset, size_t size, CUstream stream)
{
    return copy_row((Side){CU_MEMORYTYPE_HOST, (uintptr_t)destination}, array_side(array, offset), size, stream);
}

CUresult copy_host_to_array(CUarray array, size_t offset, const void *source, size_t size)
{
    return copy_host_to_array_async(array, offset, source, size, SYNCHRONOUS);
}

CUresult copy_array_to_host(void *destination, CUarray array, size_t offset, size_t size)
{
    return copy_array_to_host_async(destination, array, offset, size, SYNCHRONOUS);
}

CUresult copy_device_to_array(CUarray array, size_t offset, CUdeviceptr source, size_t size)
{
    return copy_row(array_side(array, offset), (Side){CU_MEMORYTYPE_DEVICE, source}, size, SYNCHRONOUS);
}

CUresult copy_array_to_device(CUdeviceptr destination, CUarray array, size_t offset, size_t size)
{
    return copy_row((Side){CU_MEMORYTYPE_DEVICE, destination}, array_side(array, offset), size, SYNCHRONOUS);
}

CUresult copy_between_arrays(CUarray destination, size_t destination_offset, CUarray source, size_t source_offset,
                             size_t size)
{
    return copy_row(array_side(destination, destination_offset), array_side(source, source_offset), size, SYNCHRONOUS);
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
