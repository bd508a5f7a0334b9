/* cuOccupancy*. Each takes a CUkernel too. */
#include "cuda/driver/module.h"

CUresult occupancy_blocks(int *blocks, CUfunction function, int block_threads, size_t shared_bytes, unsigned flags)
{
    REQUIRE(blocks && block_threads > 0 && flags <= 1);
    TRY(function_resolve(function, NULL, &function));
    uint32_t count;
    TRY(result_of(gpulink_kernel_occupancy(function->kernel, (uint32_t)block_threads,
                                           (uint32_t)MIN(shared_bytes, UINT32_MAX), this_call->log, &count)));
    *blocks = (int)count;
    return CUDA_SUCCESS;
}

CUresult occupancy_blocks_plain(int *blocks, CUfunction function, int block_threads, size_t shared_bytes)
{
    return occupancy_blocks(blocks, function, block_threads, shared_bytes, 0);
}

/* The largest block among those that keep the most threads on a processor. */
CUresult occupancy_block_size(int *grid_blocks, int *block_threads, CUfunction function, CUoccupancyB2DSize shared_of,
                              size_t shared_bytes, int thread_limit, unsigned flags)
{
    REQUIRE(grid_blocks && block_threads && thread_limit >= 0);
    TRY(function_resolve(function, NULL, &function));
    int largest = function_attribute_value(function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    int best_blocks = 0, best_threads = 0;
    for (int threads = thread_limit ? MIN(thread_limit, largest) : largest; threads > 0;
         threads = (threads - 1) / WARP_THREADS * WARP_THREADS) {
        int blocks;
        TRY(occupancy_blocks(&blocks, function, threads, shared_of ? shared_of(threads) : shared_bytes, flags));
        if (blocks * threads > best_blocks * best_threads) {
            best_blocks = blocks;
            best_threads = threads;
        }
    }
    *grid_blocks = best_blocks * (int)device_facts.info.processors;
    *block_threads = best_threads;
    return CUDA_SUCCESS;
}

CUresult occupancy_block_size_plain(int *grid_blocks, int *block_threads, CUfunction function,
                                    CUoccupancyB2DSize shared_of, size_t shared_bytes, int thread_limit)
{
    return occupancy_block_size(grid_blocks, block_threads, function, shared_of, shared_bytes, thread_limit, 0);
}

CUresult occupancy_shared_bytes(size_t *shared_bytes, CUfunction function, int wanted_blocks, int block_threads)
{
    int blocks;
    REQUIRE(shared_bytes && wanted_blocks > 0);
    TRY(occupancy_blocks(&blocks, function, block_threads, 0, 0));
    REQUIRE(blocks >= wanted_blocks);
    TRY(function_resolve(function, NULL, &function));
    size_t enough = 0;
    size_t too_much = (size_t)function_attribute_value(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) + 1;
    while (too_much - enough > 1) {
        size_t middle = (enough + too_much) / 2;
        TRY(occupancy_blocks(&blocks, function, block_threads, middle, 0));
        *(blocks >= wanted_blocks ? &enough : &too_much) = middle;
    }
    *shared_bytes = enough;
    return CUDA_SUCCESS;
}
