/* The CUB and plain CUDA kernels of the CPU benchmark, for blocks of 256 threads.
 * nvcc -ptx -arch=compute_80 from_nvcc.cu */
#include <cub/block/block_load.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cuda/barrier>

#define KERNEL extern "C" __global__ void
constexpr int THREADS = 256, ITEMS = 4;

/* The sum of each tile of 1,024. */
KERNEL cub_reduce(const float *in, float *out)
{
    using Reduce = cub::BlockReduce<float, THREADS>;
    __shared__ Reduce::TempStorage storage;
    float items[ITEMS];
    cub::LoadDirectStriped<THREADS>(threadIdx.x, in + blockIdx.x * THREADS * ITEMS, items);
    float sum = Reduce(storage).Sum(items);
    if (threadIdx.x == 0)
        out[blockIdx.x] = sum;
}

/* The running sums of each tile of 1,024. */
KERNEL cub_scan(const float *in, float *out)
{
    using Load = cub::BlockLoad<float, THREADS, ITEMS, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Scan = cub::BlockScan<float, THREADS, cub::BLOCK_SCAN_WARP_SCANS>;
    using Store = cub::BlockStore<float, THREADS, ITEMS, cub::BLOCK_STORE_WARP_TRANSPOSE>;
    __shared__ union {
        Load::TempStorage load;
        Scan::TempStorage scan;
        Store::TempStorage store;
    } storage;
    float items[ITEMS];
    Load(storage.load).Load(in + blockIdx.x * THREADS * ITEMS, items);
    __syncthreads();
    Scan(storage.scan).InclusiveSum(items, items);
    __syncthreads();
    Store(storage.store).Store(out + blockIdx.x * THREADS * ITEMS, items);
}

template <class Combine> __device__ float over_block(float value, Combine combine)
{
    __shared__ float of_warp[THREADS / 32];
    for (int distance = 16; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(~0u, value, distance));
    __syncthreads();
    if (threadIdx.x % 32 == 0)
        of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    value = of_warp[0];
    for (int warp = 1; warp < THREADS / 32; warp++)
        value = combine(value, of_warp[warp]);
    return value;
}

__device__ inline float block_sum(float value)
{
    return over_block(value, [](float a, float b) { return a + b; });
}

/* A grid-stride loop. */
KERNEL dot(const float *x, const float *y, float *total, int n)
{
    float sum = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x)
        sum += x[i] * y[i];
    sum = block_sum(sum);
    if (threadIdx.x == 0)
        atomicAdd(total, sum);
}

/* A block takes a row of n. */
KERNEL softmax(const float *in, float *out, int n)
{
    in += (size_t)blockIdx.x * n;
    out += (size_t)blockIdx.x * n;
    float highest = -INFINITY, sum = 0;
    for (int i = threadIdx.x; i < n; i += blockDim.x)
        highest = fmaxf(highest, in[i]);
    highest = over_block(highest, [](float a, float b) { return fmaxf(a, b); });
    for (int i = threadIdx.x; i < n; i += blockDim.x)
        sum += out[i] = __expf(in[i] - highest);
    float scale = 1 / block_sum(sum);
    for (int i = threadIdx.x; i < n; i += blockDim.x)
        out[i] *= scale;
}

KERNEL layernorm(const float *in, const float *weights, const float *biases, float *out, int n)
{
    in += (size_t)blockIdx.x * n;
    out += (size_t)blockIdx.x * n;
    float sum = 0, squares = 0;
    for (int i = threadIdx.x; i < n; i += blockDim.x)
        sum += in[i];
    float mean = block_sum(sum) / n;
    for (int i = threadIdx.x; i < n; i += blockDim.x)
        squares += (in[i] - mean) * (in[i] - mean);
    float scale = rsqrtf(block_sum(squares) / n + 1e-5f);
    for (int i = threadIdx.x; i < n; i += blockDim.x)
        out[i] = (in[i] - mean) * scale * weights[i] + biases[i];
}

/* Threads swap values through shared memory, and meet at a cuda::barrier, whatever the block's shape. */
KERNEL meet(unsigned *out, int rounds)
{
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    __shared__ unsigned values[THREADS];
    unsigned t = threadIdx.y * blockDim.x + threadIdx.x, value = t;
    if (t == 0)
        init(&barrier, THREADS);
    __syncthreads();
    for (int round = 0; round < rounds; round++) {
        values[t] = value;
        barrier.arrive_and_wait();
        value += values[t ^ (THREADS - 1)] / 2 + t;
        barrier.arrive_and_wait();
    }
    out[blockIdx.x * THREADS + t] = value;
}
