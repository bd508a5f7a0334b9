#include "cuda/driver/copy_work.h"

#include "cuda/driver/memory.h"
#include "cuda/driver/textures/textures.h"
#include "cuda/driver/vendor.h"

static gpulink_pitch pitch_of(const Rows *rows)
{
    return (gpulink_pitch){rows->pitch, rows->pitch ? rows->slice_pitch / rows->pitch : 0};
}

/* `side` is dst or src. */
#define VENDOR_SIDE(side, rows, copy)                                                                                  \
    .side##XInBytes = (rows).corner[0], .side##Y = (rows).corner[1], .side##Z = (rows).corner[2],                      \
    .side##MemoryType = (rows).array   ? CU_MEMORYTYPE_ARRAY                                                           \
                        : (rows).owner ? CU_MEMORYTYPE_UNIFIED                                                         \
                                       : CU_MEMORYTYPE_HOST,                                                           \
    .side##Host = (void *)(rows).address, .side##Device = (rows).address,                                              \
    .side##Array = (rows).array ? (rows).array->vendor : NULL, .side##Pitch = MAX((rows).pitch, (copy).width),         \
    .side##Height = MAX(pitch_of(&(rows)).slice_rows, (copy).height)

static CUresult queue_array_copy_on_nvidia(Stream *stream, CopyWork copy)
{
    CUDA_MEMCPY3D described = {VENDOR_SIDE(src, copy.source, copy), VENDOR_SIDE(dst, copy.destination, copy),
                               .WidthInBytes = copy.width, .Height = copy.height, .Depth = copy.depth};
    TRY(VENDOR_CALL(stream->context, cuMemcpy3DAsync_v2, &described, vendor_stream(stream)));
    return stream_after_work(stream, GPULINK_OK);
}

CUresult queue_copy(Stream *stream, CopyWork copy)
{
    if (!copy.source.extent)
        return CUDA_SUCCESS;
    /* A device may read memory that is not its own at once. CUDA allows that only to a plain copy of ordinary memory.
     */
    if (copy.source.owner ? copy.source.owner != stream->context : copy.is_node)
        TRY(result_in(stream->context, gpulink_stream_wait(stream->context->device, stream->queue, this_call->log)));
    if (device_facts.is_nvidia && (copy.source.array || copy.destination.array))
        return queue_array_copy_on_nvidia(stream, copy);
    return stream_after_work(
        stream,
        gpulink_memory_copy_box(stream->context->device, stream->queue, (void *)copy.destination.address,
                                pitch_of(&copy.destination), (void *)copy.source.address, pitch_of(&copy.source),
                                (gpulink_box){copy.width, copy.height, copy.depth}, this_call->log));
}

CUresult queue_fill(Stream *stream, const FillWork *fill)
{
    if (!fill->destination.extent)
        return CUDA_SUCCESS;
    gpulink_box box = {fill->width * fill->element_size, fill->height, 1};
    return stream_after_work(stream,
                             gpulink_memory_fill_box(stream->context->device, stream->queue,
                                                     (void *)fill->destination.address, pitch_of(&fill->destination),
                                                     fill->value, fill->element_size, box, this_call->log));
}

static CUresult check_rows(const Rows *rows)
{
    if (rows->array)
        return handle_lives(rows->array, rows->array_id) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    return rows->owner ? memory_check(rows->address, rows->extent, false, NULL) : CUDA_SUCCESS;
}

CUresult copy_check_kept(const CopyWork *copy)
{
    TRY(check_rows(&copy->source));
    return check_rows(&copy->destination);
}

CUresult fill_check_kept(const FillWork *fill)
{
    return check_rows(&fill->destination);
}
