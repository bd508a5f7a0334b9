// nvcc: -arch=sm_80 -G
// verdict: clean
// With -G intrinsics are calls, and structures are copied word by word with their padding.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <cstdio>

namespace cg = cooperative_groups;

struct alignas(32) Hit {
  char kind;
  double distance;
};

__device__ void raise_to(float* most, float value) {
  int *word = (int*)most, seen = *word, guess;
  do {
    guess = seen;
    seen = atomicCAS(word, guess, __float_as_int(fmaxf(value, __int_as_float(guess))));
  } while (seen != guess);
}

__device__ Hit doubled(Hit hit) {
  hit.distance *= 2;
  return hit;
}

__global__ void trace(Hit* hits, float* most) {
  __shared__ Hit found[128];
  int t = threadIdx.x;
  found[t].kind = t % 3;
  found[t].distance = t * 7 % 31;
  __syncthreads();
  hits[t] = doubled(found[127 - t]);
  auto tile = cg::tiled_partition<64>(cg::this_thread_block());
  raise_to(most, cg::reduce(tile, (float)hits[t].distance + hits[t].kind, cg::plus<float>()));
}

int main() {
  Hit* hits;
  float *most, result = 0;
  cudaMalloc(&hits, 128 * sizeof(Hit));
  cudaMalloc(&most, sizeof(float));
  cudaMemset(most, 0, sizeof(float));
  trace<<<1, 128>>>(hits, most);
  cudaError_t status = cudaMemcpy(&result, most, sizeof result, cudaMemcpyDeviceToHost);
  printf("%s %.0f\n", cudaGetErrorName(status), result);
}
