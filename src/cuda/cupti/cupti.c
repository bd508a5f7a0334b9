/* A stand-in for CUPTI, NVIDIA's interface for profilers, with what a profiler needs to time kernels. Triton's proton
 * is such a profiler.
 *
 * The subscriber is called before and after each launch, and later gets a record with the kernel's start and end. The
 * two have one correlation id. Every launch is shown as a call of cuLaunchKernel, and so is each kernel of a graph.
 * The times are read in the kernel's stream, just before and just after it. */
#include "cuda/common/launch_observer.h"
#include "cuda/cupti/types.h"

#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <time.h>

enum { DELIVERY_INTERVAL = 1 << 14 }; /* in launches; bounds the memory of a profiler that never flushes */

typedef struct Subscriber {
    CuptiCallback callback; /* NULL if there is none */
    void *context;
    bool wants_launches, wants_pushes, wants_pops;
} Subscriber;

/* A launch, until its record is delivered. */
typedef struct Activity {
    STAILQ_ENTRY(Activity) link;
    CuptiKernelRecord record;
    Subscriber told; /* of the entry, and so to be told of the exit */
    uint64_t subscribers_word;
    bool is_wanted, has_left;
    atomic_bool has_ended;
} Activity;

typedef STAILQ_HEAD(Activities, Activity) Activities;

/* The lock is never held while the profiler's code runs. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Subscriber subscriber;
static CuptiBufferRequest request_buffer;
static CuptiBufferReturn return_buffer;
static Activities pending = STAILQ_HEAD_INITIALIZER(pending);
static uint32_t last_correlation_id;
static void *kernel_names; /* a tree of tsearch */

/* Python's adapter reads this before each of PyTorch's operators. */
GPULINK_API int gpulink_cupti_is_recording;

static uint64_t timestamp(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* A profiler may keep the name in a record for ever, so each name is copied once. */
static const char *lasting_name(const char *name)
{
    char **found = tfind(name, &kernel_names, compare_names), *copy = found ? NULL : strdup(name);
    if (copy && !(found = tsearch(copy, &kernel_names, compare_names)))
        free(copy);
    return found ? *found : "";
}

/* ---- Delivering records ---- */

static void take_finished(Activities *finished)
{
    Activities running = STAILQ_HEAD_INITIALIZER(running);
    for (Activity *activity; (activity = STAILQ_FIRST(&pending));) {
        STAILQ_REMOVE_HEAD(&pending, link);
        if (!activity->has_left || !activity->has_ended)
            STAILQ_INSERT_TAIL(&running, activity, link);
        else if (activity->is_wanted)
            STAILQ_INSERT_TAIL(finished, activity, link);
        else
            free(activity);
    }
    STAILQ_CONCAT(&pending, &running);
}

/* Says whether the buffer took any record. */
static bool fill_buffer(Activities *finished, CuptiBufferRequest request, CuptiBufferReturn give_back)
{
    uint8_t *buffer = NULL;
    size_t size = 0, most = 0, count = 0;
    request(&buffer, &size, &most);
    if (!buffer)
        return false;
    if (!most || most > size / sizeof(CuptiKernelRecord))
        most = size / sizeof(CuptiKernelRecord);
    for (Activity *activity; count < most && (activity = STAILQ_FIRST(finished)); count++) {
        STAILQ_REMOVE_HEAD(finished, link);
        memcpy(buffer + count * sizeof activity->record, &activity->record, sizeof activity->record);
        free(activity);
    }
    give_back(NULL, 0, buffer, size, count * sizeof(CuptiKernelRecord));
    return count > 0;
}

/* Records for which the profiler has no room are dropped, as CUPTI's are. */
static CUptiResult deliver(void)
{
    Activities finished = STAILQ_HEAD_INITIALIZER(finished);
    pthread_mutex_lock(&lock);
    CuptiBufferRequest request = request_buffer;
    CuptiBufferReturn give_back = return_buffer;
    take_finished(&finished);
    pthread_mutex_unlock(&lock);
    for (bool has_room = request; has_room && !STAILQ_EMPTY(&finished);)
        has_room = fill_buffer(&finished, request, give_back);
    for (Activity *activity; (activity = STAILQ_FIRST(&finished)); free(activity))
        STAILQ_REMOVE_HEAD(&finished, link);
    return request ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_OPERATION;
}

/* ---- Observing launches ---- */

static void tell(Activity *activity, unsigned site, const ObservedLaunch *launch, CUresult result)
{
    CuptiCallData data = {.site = site,
                          .function_name = "cuLaunchKernel",
                          .parameters = launch,
                          .result = &result,
                          .kernel_name = activity->record.name,
                          .context = launch->context,
                          .context_id = launch->context_id,
                          .subscribers_word = &activity->subscribers_word,
                          .correlation_id = activity->record.correlation_id};
    if (activity->told.wants_launches)
        activity->told.callback(activity->told.context, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CBID_LAUNCH_KERNEL, &data);
}

static void *enter_launch(const ObservedLaunch *launch)
{
    Activity *activity = calloc(1, sizeof *activity);
    if (!activity)
        return NULL;
    CuptiKernelRecord *record = &activity->record;
    record->kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
    record->context_id = launch->context_id;
    record->stream_id = launch->stream_id;
    record->dynamic_shared_bytes = launch->shared_bytes;
    memcpy(record->grid, launch->grid, sizeof record->grid);
    memcpy(record->block, launch->block, sizeof record->block);

    pthread_mutex_lock(&lock);
    record->name = lasting_name(launch->name);
    record->grid_id = record->correlation_id = ++last_correlation_id;
    activity->told = subscriber;
    activity->is_wanted = gpulink_cupti_is_recording;
    STAILQ_INSERT_TAIL(&pending, activity, link);
    pthread_mutex_unlock(&lock);
    tell(activity, CUPTI_API_ENTER, launch, CUDA_SUCCESS);
    return activity;
}

static void leave_launch(void *entered, const ObservedLaunch *launch, CUresult result)
{
    Activity *activity = entered;
    bool is_delivery_due = activity->record.correlation_id % DELIVERY_INTERVAL == 0;
    tell(activity, CUPTI_API_EXIT, launch, result);
    pthread_mutex_lock(&lock);
    activity->is_wanted &= result == CUDA_SUCCESS;
    activity->has_left = true;
    pthread_mutex_unlock(&lock);
    if (is_delivery_due)
        deliver();
}

static void start_kernel(void *entered)
{
    ((Activity *)entered)->record.start = timestamp();
}

static void end_kernel(void *entered)
{
    Activity *activity = entered;
    activity->record.end = activity->record.completed = timestamp();
    activity->has_ended = true;
}

/* Ends a change of what the profiler wants. */
static CUptiResult apply_and_unlock(CUptiResult result)
{
    static const LaunchObserver observer = {enter_launch, leave_launch, start_kernel, end_kernel};
    gpulink_libcuda_observe(subscriber.wants_launches || gpulink_cupti_is_recording ? &observer : NULL);
    pthread_mutex_unlock(&lock);
    return result;
}

/* ---- gpulink's own calls, for what PyTorch would tell CUPTI on a GPU ---- */

static ObservedLaunch operator_launch(const char *name, CUcontext context)
{
    return (ObservedLaunch){.grid = {1, 1, 1}, .block = {1, 1, 1}, .name = name, .context = context};
}

/* These two enclose an operator that the calling thread computes, and which counts as one kernel. */
GPULINK_API void *gpulink_cupti_begin_operator(const char *name, CUcontext context, unsigned long long stream_id)
{
    ObservedLaunch launch = operator_launch(name, context);
    launch.stream_id = (unsigned)stream_id;
    void *entered = enter_launch(&launch);
    if (entered)
        start_kernel(entered);
    return entered;
}

GPULINK_API void gpulink_cupti_end_operator(void *entered, CUcontext context)
{
    if (!entered)
        return;
    end_kernel(entered);
    ObservedLaunch launch = operator_launch(((Activity *)entered)->record.name, context);
    leave_launch(entered, &launch, CUDA_SUCCESS);
}

/* Opens a range of NVTX or, for NULL, closes the innermost. */
GPULINK_API void gpulink_cupti_range(const char *name)
{
    pthread_mutex_lock(&lock);
    Subscriber told = subscriber;
    pthread_mutex_unlock(&lock);
    CuptiRangeData data = {name ? "nvtxRangePushA" : "nvtxRangePop", (const void *)&name};
    if (name ? told.wants_pushes : told.wants_pops)
        told.callback(told.context, CUPTI_CB_DOMAIN_NVTX, name ? CUPTI_CBID_RANGE_PUSH : CUPTI_CBID_RANGE_POP, &data);
}

/* ---- CUPTI's calls ---- */

GPULINK_API CUptiResult cuptiSubscribe(Subscriber **handle, CuptiCallback callback, void *context)
{
    if (!handle || !callback)
        return CUPTI_ERROR_INVALID_PARAMETER;
    pthread_mutex_lock(&lock);
    if (subscriber.callback)
        return apply_and_unlock(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
    subscriber = (Subscriber){callback, context};
    *handle = &subscriber;
    return apply_and_unlock(CUPTI_SUCCESS);
}

GPULINK_API CUptiResult cuptiUnsubscribe(Subscriber *handle)
{
    if (handle != &subscriber)
        return CUPTI_ERROR_INVALID_PARAMETER;
    pthread_mutex_lock(&lock);
    subscriber = (Subscriber){0};
    return apply_and_unlock(CUPTI_SUCCESS);
}

/* Any other callback may be enabled, and is never made. */
GPULINK_API CUptiResult cuptiEnableCallback(uint32_t enable, Subscriber *handle, unsigned domain, uint32_t id)
{
    pthread_mutex_lock(&lock);
    if (handle != &subscriber || !subscriber.callback)
        return apply_and_unlock(CUPTI_ERROR_INVALID_PARAMETER);
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API && id == CUPTI_CBID_LAUNCH_KERNEL)
        subscriber.wants_launches = enable;
    else if (domain == CUPTI_CB_DOMAIN_NVTX && id == CUPTI_CBID_RANGE_PUSH)
        subscriber.wants_pushes = enable;
    else if (domain == CUPTI_CB_DOMAIN_NVTX && id == CUPTI_CBID_RANGE_POP)
        subscriber.wants_pops = enable;
    return apply_and_unlock(CUPTI_SUCCESS);
}

GPULINK_API CUptiResult cuptiEnableDomain(uint32_t enable, Subscriber *handle, unsigned domain)
{
    bool is_nvtx = domain == CUPTI_CB_DOMAIN_NVTX;
    cuptiEnableCallback(enable, handle, domain, is_nvtx ? CUPTI_CBID_RANGE_PUSH : CUPTI_CBID_LAUNCH_KERNEL);
    return cuptiEnableCallback(enable, handle, domain, CUPTI_CBID_RANGE_POP);
}

static CUptiResult set_recording(unsigned kind, bool is_on)
{
    if (kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        return CUPTI_ERROR_NOT_SUPPORTED;
    pthread_mutex_lock(&lock);
    gpulink_cupti_is_recording = is_on;
    return apply_and_unlock(CUPTI_SUCCESS);
}

GPULINK_API CUptiResult cuptiActivityEnable(unsigned kind)
{
    return set_recording(kind, true);
}

GPULINK_API CUptiResult cuptiActivityDisable(unsigned kind)
{
    return set_recording(kind, false);
}

/* This chooses how a GPU takes its times. The records are the same either way. */
GPULINK_API CUptiResult cuptiActivityEnableHWTrace(uint8_t enable)
{
    (void)enable;
    return CUPTI_SUCCESS;
}

GPULINK_API CUptiResult cuptiActivityRegisterCallbacks(CuptiBufferRequest request, CuptiBufferReturn give_back)
{
    if (!request || !give_back)
        return CUPTI_ERROR_INVALID_PARAMETER;
    pthread_mutex_lock(&lock);
    request_buffer = request;
    return_buffer = give_back;
    return apply_and_unlock(CUPTI_SUCCESS);
}

/* Even a forced flush keeps the records of kernels that have not ended, for a later one. */
GPULINK_API CUptiResult cuptiActivityFlushAll(uint32_t flags)
{
    (void)flags;
    return deliver();
}

GPULINK_API CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, CuptiKernelRecord **record)
{
    if (!buffer || !record)
        return CUPTI_ERROR_INVALID_PARAMETER;
    size_t offset = *record ? (size_t)((uint8_t *)(*record + 1) - buffer) : 0;
    if (offset + sizeof **record > used)
        return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = (CuptiKernelRecord *)(buffer + offset);
    return CUPTI_SUCCESS;
}

GPULINK_API CUptiResult cuptiGetTimestamp(uint64_t *now)
{
    if (!now)
        return CUPTI_ERROR_INVALID_PARAMETER;
    *now = timestamp();
    return CUPTI_SUCCESS;
}

/* Records that were not flushed are lost. */
GPULINK_API CUptiResult cuptiFinalize(void)
{
    Activity *activity;
    pthread_mutex_lock(&lock);
    subscriber = (Subscriber){0};
    gpulink_cupti_is_recording = false;
    request_buffer = NULL;
    STAILQ_FOREACH(activity, &pending, link)
    activity->is_wanted = false;
    apply_and_unlock(CUPTI_SUCCESS);
    deliver();
    return CUPTI_SUCCESS;
}
