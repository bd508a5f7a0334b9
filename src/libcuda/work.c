/* Puts work on a stream, whether it comes from a call or from a graph. */
#include "libcuda/graph.h"
#include "libcuda/module.h"

#include <stdlib.h>

static CUresult queue_kernel(Stream *stream, const KernelWork *work)
{
    /* A graph may have outlived the module. */
    TRY(handle_check(work->function, HANDLE_FUNCTION));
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

static CUresult queue_fill(Stream *stream, const CUDA_MEMSET_NODE_PARAMS *fill)
{
    gpulink_status status = GPULINK_OK;
    for (size_t row = 0; row < fill->height && !status; row++)
        status = gpulink_memory_fill(stream->context->device, stream->queue, (void *)(fill->dst + row * fill->pitch),
                                     fill->value, fill->elementSize, fill->width, this_call->log);
    return stream_after_work(stream, status);
}

typedef struct HostCall {
    HostWork work;
    Context *context;
} HostCall;

static void call_host(void *argument)
{
    HostCall *call = argument;
    in_host_function = true;
    if (call->work.callback)
        call->work.callback(call->work.stream, call->context->fault, call->work.context);
    else
        call->work.function(call->work.context);
    in_host_function = false;
    free(call);
}

static CUresult queue_host(Stream *stream, const HostWork *work)
{
    HostCall *call = malloc(sizeof *call);
    if (!call)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *call = (HostCall){*work, stream->context};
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

CUresult work_keep(const Work *work, Work *kept)
{
    if (work->type != CU_GRAPH_NODE_TYPE_KERNEL) {
        *kept = *work;
        return CUDA_SUCCESS;
    }
    TRY(handle_check(work->kernel.function, HANDLE_FUNCTION));
    const gpulink_launch *launch = &work->kernel.launch;
    const gpulink_kernel_info *info = gpulink_kernel_describe(work->kernel.function->kernel);
    uint8_t *packed = calloc(info->parameter_bytes + 1, 1);
    if (!packed)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (launch->packed)
        memcpy(packed, launch->packed, MIN(launch->packed_size, info->parameter_bytes));
    for (uint32_t i = 0; launch->arguments && i < info->parameter_count; i++)
        memcpy(packed + info->parameters[i].offset, launch->arguments[i], info->parameters[i].size);
    *kept = *work;
    kept->kernel.launch.arguments = NULL;
    kept->kernel.launch.packed = packed;
    kept->kernel.launch.packed_size = info->parameter_bytes;
    return CUDA_SUCCESS;
}

void work_free(Work *kept)
{
    if (kept->type == CU_GRAPH_NODE_TYPE_KERNEL)
        free((void *)kept->kernel.launch.packed);
}
