// nvcc: -arch=sm_80 -lineinfo
// verdict: race
// Two arrays take turns in a cooperative launch, and the second grid.sync of each step is missing.
#include <cooperative_groups.h>

constexpr int N = 256;

__global__ void relax(int* a, int* b) {
  auto grid = cooperative_groups::this_grid();
  int i = grid.thread_rank();
  for (int step = 0; step < 3; step++) {
    b[i] = a[(i + 77) % N] + 1;  // BUG
    grid.sync();
    a[i] = b[(i + 99) % N];  // BUG
  }
}

int main() {
  int *a, *b;
  cudaMalloc(&a, N * sizeof(int));
  cudaMalloc(&b, N * sizeof(int));
  cudaMemset(a, 0, N * sizeof(int));
  void* arguments[] = {&a, &b};
  cudaLaunchCooperativeKernel((void*)relax, 2, N / 2, arguments);
  return cudaDeviceSynchronize();
}
