/* cuLaunch*: kernels and host functions. */
#include "cuda/driver/module.h"
#include "cuda/driver/work.h"

enum { PORTABLE_CLUSTER_BLOCKS = 8 };

static CUresult read_extra(void **extra, gpulink_launch *launch)
{
    for (; (uintptr_t)extra[0] != CU_LAUNCH_PARAM_END_AS_INT; extra += 2) {
        REQUIRE((uintptr_t)extra[0] <= CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT && extra[1]);
        if ((uintptr_t)extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT)
            launch->packed = extra[1];
        else
            launch->packed_size = *(const size_t *)extra[1];
    }
    return CUDA_SUCCESS;
}

CUresult work_of_kernel(const CUDA_KERNEL_NODE_PARAMS_v1 *given, Context *context, Work *work)
{
    Function *function;
    REQUIRE(given);
    TRY(function_resolve(given->func, context, &function));
    gpulink_launch launch = {.grid = {given->gridDimX, given->gridDimY, given->gridDimZ},
                             .block = {given->blockDimX, given->blockDimY, given->blockDimZ},
                             .shared_bytes = given->sharedMemBytes,
                             .arguments = given->kernelParams};
    for (int axis = 0; axis < 3; axis++) {
        REQUIRE(launch.grid[axis] && launch.block[axis]);
        launch.cluster[axis] =
            (uint32_t)function_attribute_value(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH + axis);
    }
    if (given->extra)
        TRY(read_extra(given->extra, &launch));
    int allowed = function_attribute_value(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    if (launch.shared_bytes > (uint32_t)allowed) {
        call_explain("'%s' may have %d bytes of dynamic shared memory, not %u; cuFuncSetAttribute raises that",
                     function->name, allowed, launch.shared_bytes);
        return CUDA_ERROR_INVALID_VALUE;
    }
    *work = (Work){CU_GRAPH_NODE_TYPE_KERNEL, .kernel = {function, function->handle.id, launch, given->func,
                                                         function->kernel, function->module->context}};
    return CUDA_SUCCESS;
}

CUresult work_of_kernel_node(const CUDA_KERNEL_NODE_PARAMS_v2 *given, Work *work)
{
    CUDA_KERNEL_NODE_PARAMS_v1 first_fields;
    REQUIRE(given);
    memcpy(&first_fields, given, sizeof first_fields);
    if (given->func)
        return work_of_kernel(&first_fields, NULL, work);
    first_fields.func = given->kern;
    if (given->ctx && handle_check(given->ctx, HANDLE_CONTEXT))
        return CUDA_ERROR_INVALID_CONTEXT;
    return work_of_kernel(&first_fields, given->ctx, work);
}

CUresult work_of_host(const CUDA_HOST_NODE_PARAMS *given, Work *work)
{
    REQUIRE(given && given->fn);
    *work = (Work){CU_GRAPH_NODE_TYPE_HOST, .host = {.function = given->fn, .context = given->userData}};
    return CUDA_SUCCESS;
}

CUresult work_apply_attribute(KernelWork *work, CUlaunchAttributeID id, const CUlaunchAttributeValue *value)
{
    REQUIRE(id <= CU_LAUNCH_ATTRIBUTE_NVLINK_UTIL_CENTRIC_SCHEDULING);
    switch (id) {
    case CU_LAUNCH_ATTRIBUTE_COOPERATIVE:
        work->launch.flags = value->cooperative ? GPULINK_LAUNCH_COOPERATIVE : 0;
        return CUDA_SUCCESS;
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
        memcpy(work->launch.cluster, value->cluster, sizeof work->launch.cluster);
        return CUDA_SUCCESS;
    case CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE: return CUDA_ERROR_NOT_SUPPORTED;
    default: return CUDA_SUCCESS;
    }
}

static uint32_t largest_cluster(const Function *function)
{
    bool is_portable = device_facts.is_nvidia &&
                       !function_attribute_value(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED);
    return MIN(device_facts.info.max_cluster_blocks, is_portable ? PORTABLE_CLUSTER_BLOCKS : UINT32_MAX);
}

CUresult cluster_largest(int *blocks, CUfunction function, const CUlaunchConfig *config)
{
    REQUIRE(blocks && config);
    TRY(function_resolve(function, NULL, &function));
    *blocks = (int)largest_cluster(function);
    return CUDA_SUCCESS;
}

/* As if any blocks that run at once could form a cluster, which on a GPU is a little too many. */
CUresult cluster_occupancy(int *clusters, CUfunction function, const CUlaunchConfig *config)
{
    KernelWork work = {0};
    uint64_t cluster_blocks = 1;
    int resident;
    REQUIRE(clusters && config && (config->attrs || !config->numAttrs));
    TRY(function_resolve(function, NULL, &function));
    for (int axis = 0; axis < 3; axis++)
        work.launch.cluster[axis] =
            (uint32_t)function_attribute_value(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH + axis);
    for (unsigned i = 0; i < config->numAttrs; i++)
        TRY(work_apply_attribute(&work, config->attrs[i].id, &config->attrs[i].value));
    for (int axis = 0; axis < 3; axis++) {
        if ((cluster_blocks *= MAX(work.launch.cluster[axis], 1)) > largest_cluster(function))
            return CUDA_ERROR_INVALID_CLUSTER_SIZE;
    }
    TRY(occupancy_blocks(&resident, function, (int)(config->blockDimX * config->blockDimY * config->blockDimZ),
                         config->sharedMemBytes, 0));
    *clusters = resident ? (int)MAX((uint64_t)resident * device_facts.info.processors / cluster_blocks, 1) : 0;
    return CUDA_SUCCESS;
}

/* The mistakes for which CUDA has results of their own. */
static CUresult check_grid(const KernelWork *work)
{
    const gpulink_launch *launch = &work->launch;
    uint64_t blocks = 1, threads = 1, cluster_blocks = 1, most_cluster_blocks = largest_cluster(work->function);
    for (int axis = 0; axis < 3; axis++) {
        uint32_t cluster = MAX(launch->cluster[axis], 1);
        if (launch->grid[axis] % cluster || (cluster_blocks *= cluster) > most_cluster_blocks)
            return CUDA_ERROR_INVALID_CLUSTER_SIZE;
        blocks *= launch->grid[axis];
        threads *= launch->block[axis];
    }
    int resident;
    if (!(launch->flags & GPULINK_LAUNCH_COOPERATIVE) || threads > device_facts.info.max_threads)
        return CUDA_SUCCESS;
    if (!device_facts.info.cooperative_launch) {
        call_explain("%s has no cooperative launch", device_facts.info.name);
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    TRY(occupancy_blocks(&resident, work->function, (int)threads, launch->shared_bytes, 0));
    return blocks > (uint64_t)resident * device_facts.info.processors ? CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE
                                                                      : CUDA_SUCCESS;
}

CUresult launch_configured(const CUlaunchConfig *config, CUfunction function, void **arguments, void **extra)
{
    REQUIRE(config && (config->attrs || !config->numAttrs));
    CUDA_KERNEL_NODE_PARAMS_v1 parameters = {
        function,          config->gridDimX,  config->gridDimY,       config->gridDimZ, config->blockDimX,
        config->blockDimY, config->blockDimZ, config->sharedMemBytes, arguments,        extra};
    Stream *stream;
    Work work;
    TRY(stream_find(config->hStream, &stream));
    TRY(work_of_kernel(&parameters, stream->context, &work));
    for (unsigned i = 0; i < config->numAttrs; i++)
        TRY(work_apply_attribute(&work.kernel, config->attrs[i].id, &config->attrs[i].value));
    TRY(check_grid(&work.kernel));
    TRY(work_submit(stream, &work));
    /* These events may fire before the kernel ends, and need not. */
    for (unsigned i = 0; i < config->numAttrs; i++) {
        CUlaunchAttributeID id = config->attrs[i].id;
        if (id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT || id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT)
            TRY(event_record_plain(config->attrs[i].value.event, stream));
    }
    return CUDA_SUCCESS;
}

CUresult launch_kernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                       unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **arguments,
                       void **extra)
{
    CUlaunchConfig config = {grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream};
    return launch_configured(&config, function, arguments, extra);
}

CUresult launch_cooperative(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                            unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream,
                            void **arguments)
{
    CUlaunchAttribute cooperative = {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, {.cooperative = 1}};
    CUlaunchConfig config = {grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, &cooperative, 1};
    return launch_configured(&config, function, arguments, NULL);
}

CUresult launch_host_function(CUstream stream, CUhostFn function, void *context)
{
    Work work;
    TRY(work_of_host(&(CUDA_HOST_NODE_PARAMS){function, context}, &work));
    TRY(stream_find(stream, &stream));
    return work_submit(stream, &work);
}

CUresult launch_callback(CUstream given, CUstreamCallback callback, void *context, unsigned flags)
{
    Stream *stream;
    REQUIRE(callback && flags == 0);
    TRY(stream_find(given, &stream));
    return work_submit(stream, &(Work){CU_GRAPH_NODE_TYPE_HOST, .host = {NULL, callback, given, context}});
}
