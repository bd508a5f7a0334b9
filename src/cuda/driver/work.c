/* Puts work on a stream, whether it comes from a call or from a graph. */
#include "cuda/driver/graph.h"
#include "cuda/driver/module.h"

#include <stdlib.h>

static CUresult queue_kernel(Stream *stream, const KernelWork *work)
{
    if (work->function->module->context != stream->context) {
        call_explain("the kernel '%s' was loaded in another context than the stream's", work->function->name);
        return CUDA_ERROR_INVALID_HANDLE;
    }
    gpulink_launch launch = work->launch;
    launch.stream = stream->queue;
    return stream_after_work(stream, gpulink_kernel_launch(work->function->kernel, &launch, this_call->log));
}

static void *row_address(const Rows *rows, size_t row, size_t slice)
{
    return (void *)(rows->address + slice * rows->slice_pitch + row * rows->pitch);
}

static CUresult queue_copy(Stream *stream, CopyWork copy)
{
    if (!copy.source.extent)
        return CUDA_SUCCESS;
    /* A device may read memory that is not its own at once. CUDA allows that only to a plain copy of ordinary memory.
     */
    if (copy.source.owner ? copy.source.owner != stream->context : copy.is_node)
        TRY(result_in(stream->context, gpulink_stream_wait(stream->context->device, stream->queue, this_call->log)));
    if (copy.destination.pitch == copy.width && copy.source.pitch == copy.width) {
        copy.width *= copy.height;
        copy.height = 1;
    }
    gpulink_status status = GPULINK_OK;
    for (size_t slice = 0; slice < copy.depth && !status; slice++) {
        for (size_t row = 0; row < copy.height && !status; row++)
            status =
                gpulink_memory_copy(stream->context->device, stream->queue, row_address(&copy.destination, row, slice),
                                    row_address(&copy.source, row, slice), copy.width, this_call->log);
    }
    return stream_after_work(stream, status);
}

static CUresult queue_fill(Stream *stream, const FillWork *fill)
{
    if (!fill->destination.extent)
        return CUDA_SUCCESS;
    gpulink_status status = GPULINK_OK;
    for (size_t row = 0; row < fill->height && !status; row++)
        status = gpulink_memory_fill(stream->context->device, stream->queue, row_address(&fill->destination, row, 0),
                                     fill->value, fill->element_size, fill->width, this_call->log);
    return stream_after_work(stream, status);
}

typedef struct HostCall {
    HostWork work;
    gpulink_device *device;
} HostCall;

/* A callback is told of a fault. A host function cannot be, and would take wrong results for right ones. */
static void call_host(void *argument)
{
    HostCall *call = argument;
    CUresult fault = result_of(gpulink_device_fault(call->device, NULL));
    in_host_function = true;
    if (call->work.callback)
        call->work.callback(call->work.stream, fault, call->work.context);
    else if (!fault)
        call->work.function(call->work.context);
    in_host_function = false;
    free(call);
}

static CUresult queue_host(Stream *stream, const HostWork *work)
{
    HostCall *call = malloc(sizeof *call);
    if (!call)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *call = (HostCall){*work, stream->context->device};
    gpulink_status status =
        gpulink_stream_call(stream->context->device, stream->queue, call_host, call, this_call->log);
    if (status)
        free(call);
    return stream_after_work(stream, status);
}

CUresult work_submit(Stream *stream, const Work *work)
{
    if (stream->capture)
        return capture_add(stream, work);
    TRY(stream_before_work(stream));
    switch (work->type) {
    case CU_GRAPH_NODE_TYPE_KERNEL: return queue_kernel(stream, &work->kernel);
    case CU_GRAPH_NODE_TYPE_MEMCPY: return queue_copy(stream, work->copy);
    case CU_GRAPH_NODE_TYPE_MEMSET: return queue_fill(stream, &work->fill);
    case CU_GRAPH_NODE_TYPE_HOST: return queue_host(stream, &work->host);
    default: return CUDA_SUCCESS;
    }
}
