// Tiles of several warps keep their barriers in reserved shared memory, whatever an earlier kernel left there.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <cstdio>

namespace cg = cooperative_groups;

constexpr int BLOCKS = 64, THREADS = 256;

__global__ void litter(int* out) {
  extern __shared__ int words[];
  words[threadIdx.x] = -1;
  __syncthreads();
  out[blockIdx.x * THREADS + threadIdx.x] = words[THREADS - 1 - threadIdx.x];
}

template <int Size>
__global__ void sum(int* out) {
  auto tile = cg::tiled_partition<Size>(cg::this_thread_block());
  out[blockIdx.x * THREADS + threadIdx.x] = cg::reduce(tile, (int)threadIdx.x, cg::plus<int>());
}

template <int Size>
static void show(int* out) {
  static int sums[BLOCKS * THREADS];
  litter<<<BLOCKS, THREADS, THREADS * sizeof(int)>>>(out);
  sum<Size><<<BLOCKS, THREADS>>>(out);
  cudaError_t status = cudaMemcpy(sums, out, sizeof sums, cudaMemcpyDeviceToHost);
  long total = 0;
  for (int each : sums) total += each;
  printf("tiles of %d: %s, first %d, last %d, total %ld\n", Size, cudaGetErrorName(status), sums[0], sums[THREADS - 1], total);
}

int main() {
  int* out;
  cudaMalloc(&out, BLOCKS * THREADS * sizeof(int));
  show<64>(out);
  show<128>(out);
}
