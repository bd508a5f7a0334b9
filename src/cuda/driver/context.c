/* Contexts. Each is a gpulink_device of its own, so that a fault, a heap and limits end with it. */
#include "cuda/driver/graph.h"
#include "cuda/driver/memory.h"
#include "cuda/driver/recovery.h"
#include "cuda/driver/textures/textures.h"

#include <stdlib.h>

enum { CONTEXT_API_VERSION = 3020, LARGEST_BANK_CONFIG = 2 };

static _Thread_local struct {
    Context **items;
    size_t count, capacity;
} stack;

static pthread_key_t stack_key; /* set for a thread whose stack has items to free */

static void free_stack(void *items)
{
    free(items);
    memset(&stack, 0, sizeof stack);
}

__attribute__((constructor)) static void create_stack_key(void)
{
    pthread_key_create(&stack_key, free_stack);
}

/* Its handle outlives a reset, after which its next use makes it active again. */
static Context primary = {.lock = PTHREAD_MUTEX_INITIALIZER};
static pthread_mutex_t primary_lock = PTHREAD_MUTEX_INITIALIZER;

/* Of the limits that mean nothing here: the depth of waits in kernels, their pending launches, and the size of a fetch.
 */
static const size_t default_limits[CU_LIMIT_MAX] = {[CU_LIMIT_MALLOC_HEAP_SIZE + 1] = 2, 2048, 64};

static CUresult activate(Context *context)
{
    gpulink_device *device;
    TRY(driver_open_device(&device));
    CUresult result = stream_create_legacy(context);
    if (result) {
        gpulink_device_free(device);
        return result;
    }
    memcpy(context->limits, default_limits, sizeof context->limits);
    context->id = unique_id();
    context->fault = CUDA_SUCCESS;
    context->device = device;
    recovery_watch(context);
    return CUDA_SUCCESS;
}

static void deactivate(Context *context)
{
    if (!context->device)
        return;
    /* This is the last chance to tell of a fault that the program has not met. */
    result_in(context, gpulink_device_wait(context->device, context->fault ? NULL : this_call->log));
    recovery_end_context(context);
    modules_end_context(context);
    references_end_context(context);
    texture_objects_end_context(context);
    arrays_end_context(context);
    events_end_context(context);
    streams_end_context(context);
    memory_end_context(context);
    context->cache_config = 0;
    gpulink_device_free(atomic_exchange(&context->device, NULL));
}

static CUresult activate_primary(void)
{
    pthread_mutex_lock(&primary_lock);
    CUresult result = CUDA_SUCCESS;
    if (handle_check(&primary, HANDLE_CONTEXT) && !handle_add(&primary.handle, HANDLE_CONTEXT))
        result = CUDA_ERROR_OUT_OF_MEMORY;
    else if (!primary.device)
        result = activate(&primary);
    pthread_mutex_unlock(&primary_lock);
    return result;
}

static Context *top(void)
{
    return stack.count ? stack.items[stack.count - 1] : NULL;
}

/* NULL stands for the current context. */
static CUresult find(Context *given, Context **context)
{
    *context = given ? given : top();
    if (!*context)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (handle_check(*context, HANDLE_CONTEXT))
        return given ? CUDA_ERROR_INVALID_CONTEXT : CUDA_ERROR_CONTEXT_IS_DESTROYED;
    return CUDA_SUCCESS;
}

static CUresult find_usable(Context *given, Context **context)
{
    TRY(find(given, context));
    if (!(*context)->device)
        TRY(primary.references ? activate_primary() : CUDA_ERROR_CONTEXT_IS_DESTROYED);
    return (*context)->fault;
}

CUresult context_current(Context **context)
{
    return find_usable(NULL, context);
}

CUresult context_any(Context **context)
{
    if (top())
        return context_current(context);
    *context = &primary;
    return activate_primary();
}

/* ---- The primary context ---- */

CUresult primary_retain(CUcontext *context, CUdevice device)
{
    REQUIRE(context);
    TRY(device_check(device));
    primary.references++;
    CUresult result = activate_primary();
    if (result)
        primary_release(device);
    else
        *context = &primary;
    return result;
}

CUresult primary_release(CUdevice device)
{
    TRY(device_check(device));
    pthread_mutex_lock(&primary_lock);
    bool was_retained = primary.references > 0;
    if (was_retained && --primary.references == 0)
        deactivate(&primary);
    pthread_mutex_unlock(&primary_lock);
    return was_retained ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult primary_reset(CUdevice device)
{
    TRY(device_check(device));
    pthread_mutex_lock(&primary_lock);
    deactivate(&primary);
    pthread_mutex_unlock(&primary_lock);
    return CUDA_SUCCESS;
}

CUresult primary_set_flags(CUdevice device, unsigned flags)
{
    TRY(device_check(device));
    REQUIRE(flags <= CU_CTX_FLAGS_MASK);
    primary.flags = flags;
    return CUDA_SUCCESS;
}

CUresult primary_state(CUdevice device, unsigned *flags, int *active)
{
    TRY(device_check(device));
    REQUIRE(flags && active);
    *flags = primary.flags;
    *active = primary.device != NULL;
    return CUDA_SUCCESS;
}

/* ---- Other contexts ---- */

static void destroy(Context *context)
{
    deactivate(context);
    pthread_mutex_destroy(&context->lock);
    handle_delete(context);
}

CUresult context_create(CUcontext *created, unsigned flags, CUdevice device)
{
    REQUIRE(created && flags <= CU_CTX_FLAGS_MASK);
    TRY(device_check(device));
    Context *context = handle_new(sizeof *context, HANDLE_CONTEXT);
    if (!context)
        return CUDA_ERROR_OUT_OF_MEMORY;
    pthread_mutex_init(&context->lock, NULL);
    context->flags = flags;
    context->references = 1;
    CUresult result = activate(context);
    if (!result)
        result = context_push(context);
    if (result)
        destroy(context);
    else
        *created = context;
    return result;
}

CUresult context_create_v3(CUcontext *created, CUexecAffinityParam *affinity, int count, unsigned flags,
                           CUdevice device)
{
    return affinity && count ? CUDA_ERROR_UNSUPPORTED_EXEC_AFFINITY : context_create(created, flags, device);
}

CUresult context_create_v4(CUcontext *created, CUctxCreateParams *parameters, unsigned flags, CUdevice device)
{
    if (!parameters)
        return context_create(created, flags, device);
    if (parameters->cigParams)
        return CUDA_ERROR_NOT_SUPPORTED;
    return context_create_v3(created, parameters->execAffinityParams, parameters->numExecAffinityParams, flags, device);
}

CUresult context_destroy(CUcontext context)
{
    REQUIRE(context);
    if (context == &primary || handle_check(context, HANDLE_CONTEXT))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (top() == context)
        stack.count--;
    destroy(context);
    return CUDA_SUCCESS;
}

CUresult context_attach(CUcontext *context, unsigned flags)
{
    REQUIRE(context && flags == 0);
    *context = this_call->context;
    (*context)->references++;
    return CUDA_SUCCESS;
}

CUresult context_detach(CUcontext context)
{
    if (handle_check(context, HANDLE_CONTEXT))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (context == &primary)
        return primary_release(0);
    return --context->references ? CUDA_SUCCESS : context_destroy(context);
}

/* ---- The thread's stack ---- */

CUresult context_push(CUcontext context)
{
    REQUIRE(context);
    TRY(find(context, &context));
    if (stack.count == stack.capacity) {
        Context **items = reallocarray(stack.items, 2 * stack.count + 4, sizeof(Context *));
        if (!items)
            return CUDA_ERROR_OUT_OF_MEMORY;
        stack.items = items;
        stack.capacity = 2 * stack.count + 4;
        pthread_setspecific(stack_key, items);
    }
    stack.items[stack.count++] = context;
    return CUDA_SUCCESS;
}

CUresult context_pop(CUcontext *context)
{
    if (context)
        *context = top();
    if (!stack.count)
        return CUDA_ERROR_INVALID_CONTEXT;
    stack.count--;
    return CUDA_SUCCESS;
}

CUresult context_set_current(CUcontext context)
{
    if (context)
        TRY(find(context, &context));
    context_pop(NULL);
    return context ? context_push(context) : CUDA_SUCCESS;
}

CUresult context_get_current(CUcontext *context)
{
    REQUIRE(context);
    *context = top();
    return CUDA_SUCCESS;
}

/* ---- A context's properties ---- */

CUresult context_device(CUdevice *device, CUcontext context)
{
    TRY(find(context, &context));
    return device_get(device, 0);
}

CUresult context_device_v1(CUdevice *device)
{
    return context_device(device, NULL);
}

CUresult context_synchronize(CUcontext context)
{
    TRY(find_usable(context, &context));
    TRY(capture_refuse_wait(context));
    TRY(result_in(context, gpulink_device_wait(context->device, this_call->log)));
    memory_free_retired(context);
    return CUDA_SUCCESS;
}

CUresult context_synchronize_v1(void)
{
    return context_synchronize(NULL);
}

CUresult context_id(CUcontext context, unsigned long long *id)
{
    TRY(find(context, &context));
    REQUIRE(id);
    *id = context->id;
    return CUDA_SUCCESS;
}

CUresult context_api_version(CUcontext context, unsigned *version)
{
    TRY(find(context, &context));
    REQUIRE(version);
    *version = CONTEXT_API_VERSION;
    return CUDA_SUCCESS;
}

CUresult context_flags(unsigned *flags)
{
    REQUIRE(flags);
    *flags = this_call->context->flags;
    return CUDA_SUCCESS;
}

CUresult context_set_flags(unsigned flags)
{
    REQUIRE(flags <= CU_CTX_FLAGS_MASK);
    this_call->context->flags = flags;
    return CUDA_SUCCESS;
}

static const gpulink_limit device_limits[] = {[CU_LIMIT_STACK_SIZE] = GPULINK_LIMIT_STACK_BYTES,
                                              [CU_LIMIT_PRINTF_FIFO_SIZE] = GPULINK_LIMIT_PRINTF_BYTES,
                                              [CU_LIMIT_MALLOC_HEAP_SIZE] = GPULINK_LIMIT_HEAP_BYTES};

CUresult context_limit(size_t *value, CUlimit limit)
{
    Context *context = this_call->context;
    REQUIRE(value && limit < CU_LIMIT_MAX);
    if (limit < COUNT_OF(device_limits))
        return result_of(gpulink_device_get_limit(context->device, device_limits[limit], this_call->log, value));
    *value = context->limits[limit];
    return CUDA_SUCCESS;
}

CUresult context_set_limit(CUlimit limit, size_t value)
{
    Context *context = this_call->context;
    REQUIRE(limit < CU_LIMIT_MAX);
    if (limit < COUNT_OF(device_limits))
        return result_in(context,
                         gpulink_device_set_limit(context->device, device_limits[limit], value, this_call->log));
    context->limits[limit] = value;
    return CUDA_SUCCESS;
}

CUresult context_cache_config(CUfunc_cache *config)
{
    REQUIRE(config);
    *config = this_call->context->cache_config;
    return CUDA_SUCCESS;
}

CUresult context_set_cache_config(CUfunc_cache config)
{
    REQUIRE(config <= CU_FUNC_CACHE_PREFER_EQUAL);
    this_call->context->cache_config = config;
    return CUDA_SUCCESS;
}

CUresult context_bank_size(CUsharedconfig *config)
{
    REQUIRE(config);
    *config = CU_SHARED_MEM_CONFIG_FOUR_BYTE_BANK_SIZE;
    return CUDA_SUCCESS;
}

CUresult context_set_bank_size(CUsharedconfig config)
{
    REQUIRE(config <= LARGEST_BANK_CONFIG);
    return CUDA_SUCCESS;
}
