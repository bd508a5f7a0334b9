// nvcc: -arch=sm_90 -rdc=true -lcudadevrt
// The rest of the device runtime: kernels by pointer, large arguments, its heap, boxes, queries, and errors by thread.
#include <cstdio>
#include <cstdlib>

// Prints a call's result, and clears the last error.
#define TRY(...) (printf("%s -> %s\n", #__VA_ARGS__, cudaGetErrorName(__VA_ARGS__)), (void)cudaGetLastError())
#define CK(...) check((__VA_ARGS__), __LINE__)
static void check(int e, int line) {
  if (e) printf("line %d failed: %d\n", line, e), exit(1);
}

struct Wide {
  double d;
  char c;
  int many[100];
};

__global__ void sum(int* out, char tag, Wide w) { *out = tag + w.d + w.c + w.many[99]; }
__global__ void __launch_bounds__(64) twice(int* p) { p[threadIdx.x] *= 2; }
__global__ void negate(int* p) { p[threadIdx.x] *= -1; }
__device__ void (*table[])(int*) = {twice, negate};

__global__ void finish(int* out, int* scratch) {
  for (int i = 0; i < 4; i++) out[i] = scratch[i];
  cudaFree(scratch);
}

__global__ void parent(int* out, int choice) {
  Wide w = {1000, 20};
  w.many[99] = 300;
  sum<<<1, 1>>>(out + 4, 4, w);
  int* scratch;
  out[5] = cudaMalloc(&scratch, 16);
  for (int i = 0; i < 4; i++) scratch[i] = i + 1;
  table[choice]<<<1, 4>>>(scratch);
  table[1 - choice]<<<1, 2>>>(scratch);
  finish<<<1, 1, 0, cudaStreamTailLaunch>>>(out, scratch);
}

__global__ void boxes(int* p) {
  cudaMemset2DAsync(p + 1, 16, 0, 8, 2);
  cudaMemcpy2DAsync(p + 8, 8, p + 2, 16, 8, 2, cudaMemcpyDeviceToDevice);
}

__global__ void ask(int* out) {
  cudaFuncAttributes a;
  out[0] = cudaFuncGetAttributes(&a, twice);
  out[1] = a.maxThreadsPerBlock;
  out[2] = a.ptxVersion;
  cudaGetDeviceCount(out + 3);
  cudaDeviceGetAttribute(out + 4, cudaDevAttrMaxThreadsPerBlock, 0);
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(out + 5, negate, 1024, 0);
  cudaEvent_t e;
  out[6] = cudaEventCreateWithFlags(&e, 0);
  twice<<<1, 128>>>(out);
  out[7] = cudaGetLastError();
  negate<<<1, 1, 1 << 20>>>(out);
  out[8] = cudaGetLastError();
  printf("%s: %s\n", cudaGetErrorName(cudaErrorInvalidConfiguration), cudaGetErrorString(cudaSuccess));
}

__global__ void nothing() {}
__global__ void errors(int* out) {
  nothing<<<1, threadIdx.x == blockIdx.x ? 0 : 1>>>();
  __syncthreads();
  out[blockIdx.x * 3 + threadIdx.x] = cudaGetLastError();
}

int main() {
  int* d;
  CK(cudaMallocManaged(&d, 64));
  auto show = [&](const char* what, int n) {
    CK(cudaDeviceSynchronize());
    printf("%s:", what);
    for (int i = 0; i < n; i++) printf(" %d", d[i]);
    printf("\n");
    for (int i = 0; i < 16; i++) d[i] = i + 1;
  };
  for (int choice : {0, 1}) {
    parent<<<1, 1>>>(d, choice);
    show("parent", 6);
  }
  boxes<<<1, 1>>>(d);
  show("boxes", 12);
  ask<<<1, 1>>>(d);
  show("ask", 9);
  errors<<<2, 3>>>(d);
  show("errors", 6);
}
