/* Copies and fills. Whatever is more than a run of bytes becomes the driver's copy of three dimensions. */
#include "cuda/runtime/runtime.h"

#define IN_ORDER(order, blocking, queued, ...)                                                                         \
    (!(order).blocks  ? queued(__VA_ARGS__, (order).stream)                                                            \
     : (order).stream ? blocking##_ptds(__VA_ARGS__)                                                                   \
                      : blocking(__VA_ARGS__))

static cudaError_t check_kind(cudaMemcpyKind kind)
{
    return (unsigned)kind <= cudaMemcpyDefault ? cudaSuccess : cudaErrorInvalidMemcpyDirection;
}

static CUmemorytype memory_type(cudaMemcpyKind kind, bool is_destination)
{
    if (kind == cudaMemcpyDefault)
        return CU_MEMORYTYPE_UNIFIED;
    cudaMemcpyKind crossing = is_destination ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
    return kind == crossing || kind == cudaMemcpyDeviceToDevice ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
}

/* For a side that can only be on the device. */
static cudaError_t check_device_side(cudaMemcpyKind kind, bool is_destination)
{
    TRY(check_kind(kind));
    return memory_type(kind, is_destination) == CU_MEMORYTYPE_HOST ? cudaErrorInvalidMemcpyDirection : cudaSuccess;
}

/* ---- Runs of bytes ---- */

cudaError_t copy_bytes(void *destination, const void *source, size_t size, cudaMemcpyKind kind, Order order)
{
    CUdeviceptr to = (uintptr_t)destination, from = (uintptr_t)source;
    if (!size)
        return cudaSuccess;
    TRY(check_kind(kind));
    switch (kind) {
    case cudaMemcpyHostToDevice: return IN_ORDER(order, cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, to, source, size);
    case cudaMemcpyDeviceToHost: return IN_ORDER(order, cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, destination, from, size);
    case cudaMemcpyDeviceToDevice: return IN_ORDER(order, cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, to, from, size);
    default: return IN_ORDER(order, cuMemcpy, cuMemcpyAsync, to, from, size);
    }
}

static cudaError_t check_peers(int destination, int source)
{
    CUdevice device;
    TRY(cuDeviceGet(&device, destination));
    return cuDeviceGet(&device, source);
}

cudaError_t copy_peer(void *destination, int destination_device, const void *source, int source_device, size_t size,
                      Order order)
{
    TRY(check_peers(destination_device, source_device));
    return copy_bytes(destination, source, size, cudaMemcpyDeviceToDevice, order);
}

cudaError_t copy_find_symbol(const void *symbol, size_t size, size_t offset, cudaMemcpyKind kind, bool is_destination,
                             void **address)
{
    CUdeviceptr start;
    size_t room;
    TRY(registry_variable(symbol, &start, &room));
    REQUIRE(size <= room && offset <= room - size);
    *address = (void *)(uintptr_t)(start + offset);
    return check_device_side(kind, is_destination);
}

cudaError_t copy_to_symbol(const void *symbol, const void *source, size_t size, size_t offset, cudaMemcpyKind kind,
                           Order order)
{
    void *destination;
    TRY(copy_find_symbol(symbol, size, offset, kind, true, &destination));
    return copy_bytes(destination, source, size, kind, order);
}

cudaError_t copy_from_symbol(void *destination, const void *symbol, size_t size, size_t offset, cudaMemcpyKind kind,
                             Order order)
{
    void *source;
    TRY(copy_find_symbol(symbol, size, offset, kind, false, &source));
    return copy_bytes(destination, source, size, kind, order);
}

/* ---- Boxes ---- */

/* An array or pitched memory, with the box's corner in it. Here x and the box's width always count bytes. */
typedef struct Side {
    CUarray array;
    cudaPitchedPtr memory;
    cudaPos corner;
} Side;

static Side side_of_rows(const void *start, size_t pitch)
{
    return (Side){.memory = {(void *)start, pitch}};
}

static Side side_of_array(CUarray array, size_t x, size_t y)
{
    return (Side){array, .corner = {x, y}};
}

static cudaError_t check_side(Side side, cudaExtent box, cudaMemcpyKind kind, bool is_destination)
{
    if (side.array)
        return check_device_side(kind, is_destination);
    if (box.width <= side.memory.pitch)
        return check_kind(kind);
    if (box.height > 1 || box.depth > 1)
        return cudaErrorInvalidPitchValue;
    /* A single row may have a pitch of 0. */
    return side.memory.pitch && box.height ? cudaErrorInvalidValue : check_kind(kind);
}

/* `name` is dst or src. */
#define DRIVER_SIDE(name, side, type)                                                                                  \
    .name##MemoryType = (side).array ? CU_MEMORYTYPE_ARRAY : (type), .name##Array = (side).array,                      \
    .name##Host = (side).memory.ptr, .name##Device = (uintptr_t)(side).memory.ptr, .name##Pitch = (side).memory.pitch, \
    .name##Height = (side).memory.ysize, .name##XInBytes = (side).corner.x, .name##Y = (side).corner.y,                \
    .name##Z = (side).corner.z

static cudaError_t describe(Side to, Side from, cudaExtent box, cudaMemcpyKind kind, CUDA_MEMCPY3D *copy)
{
    TRY(check_side(to, box, kind, true));
    TRY(check_side(from, box, kind, false));
    *copy =
        (CUDA_MEMCPY3D){DRIVER_SIDE(dst, to, memory_type(kind, true)), DRIVER_SIDE(src, from, memory_type(kind, false)),
                        .WidthInBytes = box.width, .Height = box.height, .Depth = box.depth};
    return cudaSuccess;
}

static cudaError_t submit(const CUDA_MEMCPY3D *copy, Order order)
{
    if (!copy->WidthInBytes || !copy->Height || !copy->Depth)
        return cudaSuccess;
    return IN_ORDER(order, cuMemcpy3D_v2, cuMemcpy3DAsync_v2, copy);
}

static cudaError_t copy_rows(Side to, Side from, size_t width, size_t height, cudaMemcpyKind kind, Order order)
{
    CUDA_MEMCPY3D copy;
    TRY(describe(to, from, (cudaExtent){width, height, 1}, kind, &copy));
    return submit(&copy, order);
}

/* If either side is an array, the width counts its elements. So does x on both sides, as an H100 shows, although the
 * manual has it count bytes in other memory. */
static cudaError_t find_unit(CUarray destination, CUarray source, size_t *unit)
{
    size_t source_unit = *unit = 1;
    if (destination)
        TRY(array_element_size(destination, unit));
    if (source)
        TRY(array_element_size(source, &source_unit));
    REQUIRE(!destination || !source || *unit == source_unit);
    *unit = MAX(*unit, source_unit);
    return cudaSuccess;
}

cudaError_t copy_describe(const cudaMemcpy3DParms *given, CUDA_MEMCPY3D *copy)
{
    size_t unit;
    REQUIRE(given && !given->dstArray != !given->dstPtr.ptr && !given->srcArray != !given->srcPtr.ptr);
    TRY(find_unit(given->dstArray, given->srcArray, &unit));
    Side to = {given->dstArray, given->dstPtr, given->dstPos}, from = {given->srcArray, given->srcPtr, given->srcPos};
    cudaExtent box = given->extent;
    REQUIRE(!__builtin_mul_overflow(to.corner.x, unit, &to.corner.x) &&
            !__builtin_mul_overflow(from.corner.x, unit, &from.corner.x) &&
            !__builtin_mul_overflow(box.width, unit, &box.width));
    return describe(to, from, box, given->kind, copy);
}

#define RUNTIME_SIDE(name, copy)                                                                                       \
    .name##Array = (copy)->name##MemoryType == CU_MEMORYTYPE_ARRAY ? (copy)->name##Array : NULL,                       \
    .name##Pos = {(copy)->name##XInBytes, (copy)->name##Y, (copy)->name##Z},                                           \
    .name##Ptr = {(copy)->name##MemoryType == CU_MEMORYTYPE_HOST    ? (void *)(copy)->name##Host                       \
                  : (copy)->name##MemoryType == CU_MEMORYTYPE_ARRAY ? NULL                                             \
                                                                    : (void *)(uintptr_t)(copy)->name##Device,         \
                  (copy)->name##Pitch, 0, (copy)->name##Height}

cudaError_t copy_describe_back(const CUDA_MEMCPY3D *given, cudaMemcpy3DParms *copy)
{
    size_t unit;
    *copy = (cudaMemcpy3DParms){RUNTIME_SIDE(dst, given), RUNTIME_SIDE(src, given)};
    TRY(find_unit(copy->dstArray, copy->srcArray, &unit));
    copy->dstPos.x /= unit;
    copy->srcPos.x /= unit;
    copy->extent = (cudaExtent){given->WidthInBytes / unit, given->Height, given->Depth};
    bool to_host = given->dstMemoryType == CU_MEMORYTYPE_HOST;
    if (given->dstMemoryType == CU_MEMORYTYPE_UNIFIED || given->srcMemoryType == CU_MEMORYTYPE_UNIFIED)
        copy->kind = cudaMemcpyDefault;
    else if (given->srcMemoryType == CU_MEMORYTYPE_HOST)
        copy->kind = to_host ? cudaMemcpyHostToHost : cudaMemcpyHostToDevice;
    else
        copy->kind = to_host ? cudaMemcpyDeviceToHost : cudaMemcpyDeviceToDevice;
    return cudaSuccess;
}

cudaError_t copy_3d(const cudaMemcpy3DParms *given, Order order)
{
    CUDA_MEMCPY3D copy;
    TRY(copy_describe(given, &copy));
    return submit(&copy, order);
}

cudaError_t copy_3d_peer(const cudaMemcpy3DPeerParms *given, Order order)
{
    REQUIRE(given);
    TRY(check_peers(given->dstDevice, given->srcDevice));
    cudaMemcpy3DParms copy = {given->srcArray, given->srcPos, given->srcPtr, given->dstArray,
                              given->dstPos,   given->dstPtr, given->extent, cudaMemcpyDeviceToDevice};
    return copy_3d(&copy, order);
}

cudaError_t copy_2d(void *destination, size_t destination_pitch, const void *source, size_t source_pitch, size_t width,
                    size_t height, cudaMemcpyKind kind, Order order)
{
    return copy_rows(side_of_rows(destination, destination_pitch), side_of_rows(source, source_pitch), width, height,
                     kind, order);
}

cudaError_t copy_2d_to_array(CUarray array, size_t x, size_t y, const void *source, size_t pitch, size_t width,
                             size_t height, cudaMemcpyKind kind, Order order)
{
    REQUIRE_OR(array, cudaErrorInvalidResourceHandle);
    return copy_rows(side_of_array(array, x, y), side_of_rows(source, pitch), width, height, kind, order);
}

cudaError_t copy_2d_from_array(void *destination, size_t pitch, CUarray array, size_t x, size_t y, size_t width,
                               size_t height, cudaMemcpyKind kind, Order order)
{
    REQUIRE_OR(array, cudaErrorInvalidResourceHandle);
    return copy_rows(side_of_rows(destination, pitch), side_of_array(array, x, y), width, height, kind, order);
}

cudaError_t copy_2d_between_arrays(CUarray destination, size_t to_x, size_t to_y, CUarray source, size_t from_x,
                                   size_t from_y, size_t width, size_t height, cudaMemcpyKind kind, Order order)
{
    REQUIRE_OR(destination && source, cudaErrorInvalidResourceHandle);
    return copy_rows(side_of_array(destination, to_x, to_y), side_of_array(source, from_x, from_y), width, height, kind,
                     order);
}

/* ---- Runs of bytes in arrays, which go on from the end of one row at the start of the next ---- */

/* Finds the length of an array's rows, and checks that the run fits. Other memory is one endless row. */
static cudaError_t measure_run(Side side, size_t size, size_t *row)
{
    cudaExtent extent;
    *row = SIZE_MAX;
    if (!side.array)
        return cudaSuccess;
    TRY(array_element_size(side.array, row));
    TRY(array_info(NULL, &extent, NULL, side.array));
    size_t rows = MAX(extent.height, 1);
    *row *= extent.width;
    REQUIRE(side.corner.x < *row && side.corner.y < rows && size <= (rows - side.corner.y) * *row - side.corner.x);
    return cudaSuccess;
}

static void advance(Side *side, size_t row, size_t size)
{
    if (!side->array) {
        side->memory.ptr = (char *)side->memory.ptr + size;
        return;
    }
    side->corner.y += (side->corner.x + size) / row;
    side->corner.x = (side->corner.x + size) % row;
}

static cudaError_t copy_run(Side to, Side from, size_t size, cudaMemcpyKind kind, Order order)
{
    size_t to_row, from_row;
    REQUIRE_OR(to.array || from.array, cudaErrorInvalidResourceHandle);
    TRY(measure_run(to, size, &to_row));
    TRY(measure_run(from, size, &from_row));
    while (size) {
        size_t width = MIN(size, MIN(to_row - to.corner.x, from_row - from.corner.x));
        bool are_whole_rows = (!to.array || width == to_row) && (!from.array || width == from_row);
        size_t height = are_whole_rows ? size / width : 1;
        to.memory.pitch = from.memory.pitch = width;
        TRY(copy_rows(to, from, width, height, kind, order));
        advance(&to, to_row, width * height);
        advance(&from, from_row, width * height);
        size -= width * height;
    }
    return cudaSuccess;
}

cudaError_t copy_to_array(CUarray array, size_t x, size_t y, const void *source, size_t size, cudaMemcpyKind kind,
                          Order order)
{
    return copy_run(side_of_array(array, x, y), side_of_rows(source, 0), size, kind, order);
}

cudaError_t copy_from_array(void *destination, CUarray array, size_t x, size_t y, size_t size, cudaMemcpyKind kind,
                            Order order)
{
    return copy_run(side_of_rows(destination, 0), side_of_array(array, x, y), size, kind, order);
}

cudaError_t copy_between_arrays(CUarray destination, size_t to_x, size_t to_y, CUarray source, size_t from_x,
                                size_t from_y, size_t size, cudaMemcpyKind kind, Order order)
{
    REQUIRE_OR(destination && source, cudaErrorInvalidResourceHandle);
    return copy_run(side_of_array(destination, to_x, to_y), side_of_array(source, from_x, from_y), size, kind, order);
}

/* ---- Fills ---- */

cudaError_t fill_bytes(void *start, int value, size_t size, Order order)
{
    if (!size)
        return cudaSuccess;
    return IN_ORDER(order, cuMemsetD8_v2, cuMemsetD8Async, (uintptr_t)start, (unsigned char)value, size);
}

cudaError_t fill_2d(void *start, size_t pitch, int value, size_t width, size_t height, Order order)
{
    if (!width || !height)
        return cudaSuccess;
    return IN_ORDER(order, cuMemsetD2D8_v2, cuMemsetD2D8Async, (uintptr_t)start, pitch, (unsigned char)value, width,
                    height);
}

cudaError_t fill_3d(cudaPitchedPtr volume, int value, cudaExtent box, Order order)
{
    size_t rows;
    if (!box.width || !box.height || !box.depth)
        return cudaSuccess;
    REQUIRE((box.depth == 1 || box.height <= volume.ysize) && !__builtin_mul_overflow(box.height, box.depth, &rows));
    if (box.height == volume.ysize)
        return fill_2d(volume.ptr, volume.pitch, value, box.width, rows, order);
    for (size_t z = 0; z < box.depth; z++)
        TRY(fill_2d((char *)volume.ptr + z * volume.pitch * volume.ysize, volume.pitch, value, box.width, box.height,
                    order));
    return cudaSuccess;
}
