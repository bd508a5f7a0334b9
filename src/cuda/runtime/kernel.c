/* Launches, and what can be asked and set of a kernel. */
#include "cuda/runtime/runtime.h"

#include <limits.h>

/* kernel<<<...>>>(arguments) pushes its configuration, and then works out its arguments, which may launch too. */
enum { MAX_NESTED_CONFIGURATIONS = 32 };

static _Thread_local struct {
    cudaLaunchConfig_t items[MAX_NESTED_CONFIGURATIONS];
    size_t count;
} pending;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* An exception among the arguments leaves a configuration that nothing pops, so the oldest gives way to the newest. */
GPULINK_API unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, CUstream stream)
{
    pending.items[pending.count++ % MAX_NESTED_CONFIGURATIONS] =
        (cudaLaunchConfig_t){grid, block, shared_bytes, stream};
    return cudaSuccess;
}

GPULINK_API cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes, CUstream *stream)
{
    if (!pending.count)
        return call_end("__cudaPopCallConfiguration", cudaErrorMissingConfiguration);
    const cudaLaunchConfig_t *config = &pending.items[--pending.count % MAX_NESTED_CONFIGURATIONS];
    *grid = config->gridDim;
    *block = config->blockDim;
    *shared_bytes = config->dynamicSmemBytes;
    *stream = config->stream;
    return cudaSuccess;
}

/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static cudaError_t describe_launch(const cudaLaunchConfig_t *given, CUlaunchConfig *config)
{
    REQUIRE(given && given->dynamicSmemBytes <= UINT_MAX);
    dim3 grid = given->gridDim, block = given->blockDim;
    *config = (CUlaunchConfig){grid.x,
                               grid.y,
                               grid.z,
                               block.x,
                               block.y,
                               block.z,
                               (unsigned)given->dynamicSmemBytes,
                               stream_meant(given->stream),
                               given->attrs,
                               given->numAttrs};
    return cudaSuccess;
}

static bool is_possible_shape(dim3 grid, dim3 block)
{
    enum { MAX_THREADS = 1024, MAX_BLOCK_Z = 64, MAX_GRID_Y_Z = 65535 };
    return grid.x - 1 < INT_MAX && grid.y - 1 < MAX_GRID_Y_Z && grid.z - 1 < MAX_GRID_Y_Z &&
           block.x - 1 < MAX_THREADS && block.y - 1 < MAX_THREADS && block.z - 1 < MAX_BLOCK_Z &&
           block.x * block.y * block.z <= MAX_THREADS;
}

cudaError_t kernel_launch_configured(const cudaLaunchConfig_t *given, const void *function, void **arguments)
{
    CUlaunchConfig config;
    CUkernel kernel;
    TRY(describe_launch(given, &config));
    TRY(registry_kernel(function, &kernel));
    cudaError_t result = cuLaunchKernelEx(&config, kernel, arguments, NULL);
    /* Release 12 has an error of its own for this. */
    if (result == cudaErrorInvalidValue && runtime_release < 13000 &&
        !is_possible_shape(given->gridDim, given->blockDim))
        return cudaErrorInvalidConfiguration;
    return result;
}

cudaError_t kernel_launch(const void *function, dim3 grid, dim3 block, void **arguments, size_t shared_bytes,
                          CUstream stream)
{
    return kernel_launch_configured(&(cudaLaunchConfig_t){grid, block, shared_bytes, stream}, function, arguments);
}

cudaError_t kernel_launch_cooperative(const void *function, dim3 grid, dim3 block, void **arguments,
                                      size_t shared_bytes, CUstream stream)
{
    CUlaunchAttribute cooperative = {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, {.cooperative = 1}};
    cudaLaunchConfig_t config = {grid, block, shared_bytes, stream, &cooperative, 1};
    return kernel_launch_configured(&config, function, arguments);
}

/* ---- Handles and attributes ---- */

cudaError_t kernel_handle(CUkernel *kernel, const void *function)
{
    CUkernel found;
    REQUIRE(kernel);
    TRY(registry_kernel(function, &found));
    REQUIRE_OR(cuKernelGetName(&(const char *){NULL}, found) == CUDA_SUCCESS, cudaErrorInvalidDeviceFunction);
    *kernel = found;
    return cudaSuccess;
}

cudaError_t kernel_function(CUfunction *resolved, const void *function)
{
    CUkernel kernel;
    TRY(registry_kernel(function, &kernel));
    return cuKernelGetFunction(resolved, kernel);
}

cudaError_t kernel_function_of_symbol(CUfunction *resolved, const void *function)
{
    CUkernel kernel;
    TRY(kernel_handle(&kernel, function));
    return cuKernelGetFunction(resolved, kernel);
}

cudaError_t kernel_name(const char **name, const void *function)
{
    CUkernel kernel;
    TRY(registry_kernel(function, &kernel));
    return cuKernelGetName(name, kernel);
}

cudaError_t kernel_attributes(cudaFuncAttributes *attributes, const void *function)
{
    CUfunction resolved;
    int values[CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE + 1];
    REQUIRE(attributes);
    TRY(kernel_function(&resolved, function));
    for (unsigned i = 0; i < COUNT_OF(values); i++)
        TRY(cuFuncGetAttribute(&values[i], i, resolved));
#define VALUE(name) values[CU_FUNC_ATTRIBUTE_##name]
    *attributes = (cudaFuncAttributes){.sharedSizeBytes = (size_t)VALUE(SHARED_SIZE_BYTES),
                                       .constSizeBytes = (size_t)VALUE(CONST_SIZE_BYTES),
                                       .localSizeBytes = (size_t)VALUE(LOCAL_SIZE_BYTES),
                                       .maxThreadsPerBlock = VALUE(MAX_THREADS_PER_BLOCK),
                                       .numRegs = VALUE(NUM_REGS),
                                       .ptxVersion = VALUE(PTX_VERSION),
                                       .binaryVersion = VALUE(BINARY_VERSION),
                                       .cacheModeCA = VALUE(CACHE_MODE_CA),
                                       .maxDynamicSharedSizeBytes = VALUE(MAX_DYNAMIC_SHARED_SIZE_BYTES),
                                       .preferredShmemCarveout = VALUE(PREFERRED_SHARED_MEMORY_CARVEOUT),
                                       .clusterDimMustBeSet = VALUE(CLUSTER_SIZE_MUST_BE_SET),
                                       .requiredClusterWidth = VALUE(REQUIRED_CLUSTER_WIDTH),
                                       .requiredClusterHeight = VALUE(REQUIRED_CLUSTER_HEIGHT),
                                       .requiredClusterDepth = VALUE(REQUIRED_CLUSTER_DEPTH),
                                       .clusterSchedulingPolicyPreference = VALUE(CLUSTER_SCHEDULING_POLICY_PREFERENCE),
                                       .nonPortableClusterSizeAllowed = VALUE(NON_PORTABLE_CLUSTER_SIZE_ALLOWED)};
#undef VALUE
    return cudaSuccess;
}

cudaError_t kernel_set_attribute(const void *function, unsigned attribute, int value)
{
    CUfunction resolved;
    TRY(kernel_function(&resolved, function));
    return cuFuncSetAttribute(resolved, attribute, value);
}

cudaError_t kernel_set_attribute_for(CUkernel kernel, unsigned attribute, int value, int device)
{
    return cuKernelSetAttribute(attribute, value, kernel, device);
}

cudaError_t kernel_set_cache_config(const void *function, unsigned config)
{
    CUkernel kernel;
    TRY(registry_kernel(function, &kernel));
    return cuFuncSetCacheConfig(kernel, config);
}

cudaError_t kernel_set_bank_size(const void *function, unsigned config)
{
    CUkernel kernel;
    TRY(registry_kernel(function, &kernel));
    return cuFuncSetSharedMemConfig(kernel, config);
}

cudaError_t kernel_parameter(const void *function, size_t index, size_t *offset, size_t *size)
{
    CUfunction resolved;
    TRY(kernel_function(&resolved, function));
    return cuFuncGetParamInfo(resolved, index, offset, size);
}

/* ---- Occupancy ---- */

cudaError_t occupancy_blocks(int *blocks, const void *function, int threads, size_t shared_bytes, unsigned flags)
{
    CUfunction resolved;
    TRY(kernel_function(&resolved, function));
    return cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, resolved, threads, shared_bytes, flags);
}

cudaError_t occupancy_blocks_plain(int *blocks, const void *function, int threads, size_t shared_bytes)
{
    return occupancy_blocks(blocks, function, threads, shared_bytes, 0);
}

cudaError_t occupancy_shared_bytes(size_t *bytes, const void *function, int blocks, int threads)
{
    CUfunction resolved;
    TRY(kernel_function(&resolved, function));
    return cuOccupancyAvailableDynamicSMemPerBlock(bytes, resolved, blocks, threads);
}

cudaError_t occupancy_cluster_size(int *blocks, const void *function, const cudaLaunchConfig_t *given)
{
    CUlaunchConfig config;
    CUfunction resolved;
    TRY(describe_launch(given, &config));
    TRY(kernel_function(&resolved, function));
    return cuOccupancyMaxPotentialClusterSize(blocks, resolved, &config);
}

cudaError_t occupancy_clusters(int *clusters, const void *function, const cudaLaunchConfig_t *given)
{
    CUlaunchConfig config;
    CUfunction resolved;
    TRY(describe_launch(given, &config));
    TRY(kernel_function(&resolved, function));
    return cuOccupancyMaxActiveClusters(clusters, resolved, &config);
}
