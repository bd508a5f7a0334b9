/* Kernels whose inner function lies in another module, operators.cu. Each takes an input, an output and a count.
 * Make the PTX with: nvcc -ptx -rdc=true -arch=compute_75 kernels.cu operators.cu */
extern __device__ float3 add_pull(float4 self, float4 other, float3 sum);
extern __device__ float combine(float a, float b);
extern __device__ float scale(float x);
extern __device__ double series(double x);

constexpr int THREADS = 256;

extern "C" __global__ void nbody(const float4 *bodies, float3 *accelerations, int count)
{
    __shared__ float4 tile[THREADS];
    int index = blockIdx.x * THREADS + threadIdx.x;
    float4 self = bodies[index];
    float3 sum = {0, 0, 0};
    for (int first = 0; first < count; first += THREADS) {
        tile[threadIdx.x] = bodies[first + threadIdx.x];
        __syncthreads();
        for (int i = 0; i < THREADS; i++)
            sum = add_pull(self, tile[i], sum);
        __syncthreads();
    }
    accelerations[index] = sum;
}

extern "C" __global__ void reduce(const float *values, float *results, int count)
{
    float value = 0;
    for (int i = blockIdx.x * THREADS + threadIdx.x; i < count; i += gridDim.x * THREADS)
        value = combine(value, values[i]);
    for (int distance = 16; distance; distance /= 2)
        value = combine(value, __shfl_down_sync(~0u, value, distance));
    if (threadIdx.x % 32 == 0)
        results[(blockIdx.x * THREADS + threadIdx.x) / 32] = value;
}

extern "C" __global__ void elementwise(const float *values, float *results, int count)
{
    int index = blockIdx.x * THREADS + threadIdx.x;
    if (index < count)
        results[index] = scale(values[index]);
}

extern "C" __global__ void heavy(const float *values, float *results, int count)
{
    int index = blockIdx.x * THREADS + threadIdx.x;
    if (index < count)
        results[index] = (float)series(series(values[index]));
}
