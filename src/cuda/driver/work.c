/* Puts work on a stream, whether it comes from a call or from a graph. */
#include "cuda/driver/graph.h"
#include "cuda/driver/memory.h"
#include "cuda/driver/module.h"
#include "cuda/driver/observer.h"

#include <stdlib.h>

static CUresult queue_kernel(Stream *stream, const KernelWork *work)
{
    if (work->context != stream->context) {
        call_explain("the kernel '%s' was loaded in another context than the stream's", work->function->name);
        return CUDA_ERROR_INVALID_HANDLE;
    }
    return stream_after_work(stream, launch_observed(stream, work));
}

CUresult work_queue_call(Stream *stream, void (*function)(void *allocated), void *allocated)
{
    gpulink_status status =
        gpulink_stream_call(stream->context->device, stream->queue, function, allocated, this_call->log);
    if (status)
        free(allocated);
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
    return work_queue_call(stream, call_host, call);
}

CUresult work_submit(Stream *stream, const Work *work)
{
    if (stream->capture)
        return capture_add(stream, work);
    TRY(stream_before_work(stream));
    switch (work->type) {
    case CU_GRAPH_NODE_TYPE_KERNEL: return queue_kernel(stream, &work->kernel);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        TRY(memory_check_writable(work->copy.destination.address, work->copy.destination.extent));
        return queue_copy(stream, work->copy);
    case CU_GRAPH_NODE_TYPE_MEMSET:
        TRY(memory_check_writable(work->fill.destination.address, work->fill.destination.extent));
        return queue_fill(stream, &work->fill);
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD: return queue_record(stream, work->event.event);
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT: return queue_wait(stream, work->event.event);
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP: return queue_values(stream, &work->values);
    case CU_GRAPH_NODE_TYPE_HOST: return queue_host(stream, &work->host);
    default: return CUDA_SUCCESS;
    }
}
