// nvcc: -arch=sm_90 -lineinfo
// verdict: race
// A block reads its neighbour's shared memory, and no barrier keeps the neighbour from ending first.
#include <cooperative_groups.h>

__global__ void __cluster_dims__(2, 1, 1) exchange(int* out) {
  __shared__ int own[64];
  auto cluster = cooperative_groups::this_cluster();
  int i = blockIdx.x * 64 + threadIdx.x;
  own[threadIdx.x] = i;
  cluster.sync();
  out[i] = cluster.map_shared_rank(own, cluster.block_rank() ^ 1)[threadIdx.x];  // BUG
}

int main() {
  int* out;
  cudaMalloc(&out, 256 * sizeof(int));
  exchange<<<4, 64>>>(out);
  return cudaDeviceSynchronize();
}
