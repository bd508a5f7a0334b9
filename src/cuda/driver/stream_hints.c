/* The attributes of streams and of kernel nodes. They concern caches and scheduling, so they are only kept. */
#include "cuda/driver/stream.h"

static CUlaunchAttribute *find(const Buffer *hints, CUlaunchAttributeID id)
{
    CUlaunchAttribute *items = (CUlaunchAttribute *)hints->data;
    for (size_t i = 0; i < hints->size / sizeof *items; i++) {
        if (items[i].id == id)
            return &items[i];
    }
    return NULL;
}

CUresult hints_set(Buffer *hints, CUlaunchAttributeID id, const CUlaunchAttributeValue *value)
{
    REQUIRE(value && id && id <= CU_LAUNCH_ATTRIBUTE_NVLINK_UTIL_CENTRIC_SCHEDULING);
    CUlaunchAttribute *hint = find(hints, id);
    if (!hint && !(hint = (CUlaunchAttribute *)buffer_extend(hints, sizeof *hint)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *hint = (CUlaunchAttribute){id, *value};
    return CUDA_SUCCESS;
}

CUresult hints_get(const Buffer *hints, CUlaunchAttributeID id, CUlaunchAttributeValue *value)
{
    REQUIRE(value && id && id <= CU_LAUNCH_ATTRIBUTE_NVLINK_UTIL_CENTRIC_SCHEDULING);
    const CUlaunchAttribute *hint = find(hints, id);
    *value = hint ? hint->value : (CUlaunchAttributeValue){0};
    if (!hint && id == CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY)
        value->syncPolicy = CU_SYNC_POLICY_AUTO;
    return CUDA_SUCCESS;
}

CUresult hints_copy(Buffer *copy, const Buffer *hints)
{
    if (copy != hints) {
        buffer_free(copy);
        if (hints->size)
            buffer_append(copy, hints->data, hints->size);
    }
    return copy->failed ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

static CUresult find_stream(CUstream given, CUlaunchAttributeID id, Stream **stream)
{
    REQUIRE(id == CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW || id == CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY ||
            (id >= CU_LAUNCH_ATTRIBUTE_PRIORITY && id <= CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN));
    return stream_find(given, stream);
}

CUresult stream_attribute(CUstream stream, CUlaunchAttributeID id, CUlaunchAttributeValue *value)
{
    TRY(find_stream(stream, id, &stream));
    pthread_mutex_lock(&stream->context->lock);
    CUresult result = hints_get(&stream->hints, id, value);
    if (!result && id == CU_LAUNCH_ATTRIBUTE_PRIORITY)
        value->priority = stream->priority;
    pthread_mutex_unlock(&stream->context->lock);
    return result;
}

CUresult stream_set_attribute(CUstream stream, CUlaunchAttributeID id, const CUlaunchAttributeValue *value)
{
    TRY(find_stream(stream, id, &stream));
    pthread_mutex_lock(&stream->context->lock);
    CUresult result = hints_set(&stream->hints, id, value);
    if (!result && id == CU_LAUNCH_ATTRIBUTE_PRIORITY)
        stream->priority = stream_clamp_priority(value->priority);
    pthread_mutex_unlock(&stream->context->lock);
    return result;
}

CUresult stream_copy_attributes(CUstream destination, CUstream source)
{
    TRY(stream_find(destination, &destination));
    TRY(stream_find(source, &source));
    REQUIRE(destination->context == source->context);
    pthread_mutex_lock(&source->context->lock);
    destination->priority = source->priority;
    CUresult result = hints_copy(&destination->hints, &source->hints);
    pthread_mutex_unlock(&source->context->lock);
    return result;
}
