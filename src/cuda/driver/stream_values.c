/* Values in memory that a stream writes or waits for. NVIDIA's GPUs do both themselves. Elsewhere a write is a fill, a
 * copy or a call on the host, and a wait is such a call that polls. */
#include "cuda/driver/memory.h"
#include "cuda/driver/vendor.h"
#include "cuda/driver/work.h"

#include <stdlib.h>
#include <time.h>

enum { MOST_OPERATIONS = 255, SHORTEST_PAUSE_NS = 1000, LONGEST_PAUSE_NS = 500 * 1000 };

static bool is_wait(const CUstreamBatchMemOpParams *operation)
{
    return operation->operation == CU_STREAM_MEM_OP_WAIT_VALUE_32 ||
           operation->operation == CU_STREAM_MEM_OP_WAIT_VALUE_64;
}

/* 0 for an operation that only orders others. */
static size_t size_of(const CUstreamBatchMemOpParams *operation)
{
    switch (operation->operation) {
    case CU_STREAM_MEM_OP_WAIT_VALUE_32:
    case CU_STREAM_MEM_OP_WRITE_VALUE_32: return 4;
    case CU_STREAM_MEM_OP_WAIT_VALUE_64:
    case CU_STREAM_MEM_OP_WRITE_VALUE_64: return 8;
    default: return 0;
    }
}

static CUresult check_operation(const CUstreamBatchMemOpParams *operation)
{
    size_t size = size_of(operation);
    Allocation allocation;
    REQUIRE(operation->operation && operation->operation <= CU_STREAM_MEM_OP_BARRIER);
    if (!size)
        return CUDA_SUCCESS;
    REQUIRE(operation->address % size == 0 && memory_find(operation->address, &allocation));
    TRY(memory_check(operation->address, size, false, NULL));
    if (!is_wait(operation))
        return memory_check_writable(operation->address, size);
    REQUIRE((operation->flags & ~CU_STREAM_WAIT_VALUE_FLUSH) <= CU_STREAM_WAIT_VALUE_NOR);
    if (device_facts.is_nvidia || device_is_cpu() || allocation.kind == GPULINK_MEMORY_PINNED)
        return CUDA_SUCCESS;
    call_explain("on an AMD GPU a stream can wait only for a value in pinned memory");
    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult work_of_values(const CUDA_BATCH_MEM_OP_NODE_PARAMS *given, Work *work)
{
    REQUIRE(given && given->count <= MOST_OPERATIONS && (given->paramArray || !given->count) && !given->flags);
    for (unsigned i = 0; i < given->count; i++)
        TRY(check_operation(&given->paramArray[i]));
    *work = (Work){CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, .values = *given};
    return CUDA_SUCCESS;
}

static bool has_come(const CUstreamBatchMemOpParams *wait)
{
    /* A narrow value moves to the top, where differences wrap as they would in 32 bits. */
    unsigned shift = size_of(wait) == 4 ? 32 : 0;
    uint64_t seen = shift ? *(_Atomic uint32_t *)wait->address : *(_Atomic uint64_t *)wait->address;
    uint64_t wanted = wait->value << shift;
    seen <<= shift;
    switch (wait->flags & ~CU_STREAM_WAIT_VALUE_FLUSH) {
    case CU_STREAM_WAIT_VALUE_EQ: return seen == wanted;
    case CU_STREAM_WAIT_VALUE_AND: return seen & wanted;
    case CU_STREAM_WAIT_VALUE_NOR: return ~(seen | wanted) >> shift;
    default: return (int64_t)(seen - wanted) >= 0;
    }
}

typedef struct ValueCall {
    CUstreamBatchMemOpParams operation;
    gpulink_device *device;
} ValueCall;

/* After a fault the value may never come. */
static void poll_value(void *argument)
{
    ValueCall *wait = argument;
    for (long pause = SHORTEST_PAUSE_NS; !has_come(&wait->operation) && !gpulink_device_fault(wait->device, NULL);
         pause = MIN(2 * pause, LONGEST_PAUSE_NS))
        nanosleep(&(struct timespec){0, pause}, NULL);
    free(wait);
}

static void store_wide_value(void *argument)
{
    ValueCall *call = argument;
    if (!gpulink_device_fault(call->device, NULL))
        *(_Atomic uint64_t *)call->operation.address = call->operation.value;
    free(call);
}

static CUresult queue_value_call(Stream *stream, void (*function)(void *call),
                                 const CUstreamBatchMemOpParams *operation)
{
    ValueCall *call = malloc(sizeof *call);
    if (!call)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *call = (ValueCall){*operation, stream->context->device};
    return work_queue_call(stream, function, call);
}

static CUresult queue_word(Stream *stream, CUdeviceptr address, uint64_t value)
{
    return stream_after_work(stream, gpulink_memory_fill(stream->context->device, stream->queue, (void *)address,
                                                         (uint32_t)value, 4, 1, this_call->log));
}

/* HIP would wait for the stream before it copied from the caller's memory, and the stream may be waiting for the
 * caller. Whatever a stream or the host can poll is written in one piece. */
static CUresult queue_wide_write_on_amd(Stream *stream, const CUstreamBatchMemOpParams *operation)
{
    Allocation allocation;
    if (memory_find(operation->address, &allocation) && allocation.kind == GPULINK_MEMORY_PINNED)
        return queue_value_call(stream, store_wide_value, operation);
    TRY(queue_word(stream, operation->address + 4, operation->value >> 32));
    return queue_word(stream, operation->address, operation->value);
}

static CUresult queue_operation(Stream *stream, const CUstreamBatchMemOpParams *operation)
{
    if (is_wait(operation))
        return queue_value_call(stream, poll_value, operation);
    /* A call tells the checker that others may now know how far the stream has come. */
    if (device_is_checked())
        TRY(work_queue_call(stream, free, NULL));
    if (size_of(operation) == 4)
        return queue_word(stream, operation->address, operation->value);
    if (size_of(operation) == 8 && !device_is_cpu())
        return queue_wide_write_on_amd(stream, operation);
    return stream_after_work(stream,
                             gpulink_memory_copy(stream->context->device, stream->queue, (void *)operation->address,
                                                 &operation->value, size_of(operation), this_call->log));
}

CUresult queue_values(Stream *stream, const CUDA_BATCH_MEM_OP_NODE_PARAMS *values)
{
    if (device_facts.is_nvidia) {
        TRY(VENDOR_CALL(stream->context, cuStreamBatchMemOp_v2, vendor_stream(stream), values->count,
                        values->paramArray, 0));
        return stream_after_work(stream, GPULINK_OK);
    }
    for (unsigned i = 0; i < values->count; i++)
        TRY(queue_operation(stream, &values->paramArray[i]));
    return CUDA_SUCCESS;
}

CUresult value_batch(CUstream stream, unsigned count, CUstreamBatchMemOpParams *operations, unsigned flags)
{
    Work work;
    TRY(stream_find(stream, &stream));
    TRY(work_of_values(&(CUDA_BATCH_MEM_OP_NODE_PARAMS){stream->context, count, operations, flags}, &work));
    return work_submit(stream, &work);
}

#define VALUE_CALL(name, type, Value)                                                                                  \
    CUresult name(CUstream stream, CUdeviceptr address, Value value, unsigned flags)                                   \
    {                                                                                                                  \
        return value_batch(stream, 1, &(CUstreamBatchMemOpParams){type, address, value, flags}, 0);                    \
    }

VALUE_CALL(value_wait_32, CU_STREAM_MEM_OP_WAIT_VALUE_32, cuuint32_t)
VALUE_CALL(value_wait_64, CU_STREAM_MEM_OP_WAIT_VALUE_64, cuuint64_t)
VALUE_CALL(value_write_32, CU_STREAM_MEM_OP_WRITE_VALUE_32, cuuint32_t)
VALUE_CALL(value_write_64, CU_STREAM_MEM_OP_WRITE_VALUE_64, cuuint64_t)
