// nvcc: -arch=sm_80 -lcuda
// Flags, limits and peers of the device; kernels as handles; and the runtime in a context that the driver API made.
#include <cuda.h>
#include <cstdio>
#include <cstdlib>
#include <cstring>

// Prints a call's result, and clears the last error.
#define TRY(...) (printf("%s -> %s\n", #__VA_ARGS__, cudaGetErrorName(__VA_ARGS__)), (void)cudaGetLastError())

__device__ int counter = 5;
__managed__ int shared_total = 7;
__global__ void count() { counter++, shared_total++; }
static void notAKernel() {}

static void showFlags() {
  unsigned flags = 999;
  cudaGetDeviceFlags(&flags);
  printf("flags %u\n", flags);
}

static void showCounter() {
  int value = -1;
  count<<<1, 1>>>();
  cudaMemcpyFromSymbol(&value, counter, 4);
  printf("counter %d\n", value);
}

int main() {
  int n = -1, list[] = {0, 77};
  size_t size;
  showFlags();
  TRY(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync | cudaDeviceMapHost));
  showFlags();
  TRY(cudaSetDeviceFlags(3));
  TRY(cudaSetDeviceFlags(0x100));
  TRY(cudaFree(0));
  TRY(cudaSetDeviceFlags(cudaDeviceScheduleYield));
  showFlags();
  TRY(cudaDeviceReset());
  showFlags();
  TRY(cudaInitDevice(0, cudaDeviceScheduleSpin, cudaInitDeviceFlagsAreValid));
  showFlags();
  TRY(cudaInitDevice(77, 0, 0));
  TRY(cudaSetValidDevices(list, 1));
  TRY(cudaSetValidDevices(list + 1, 1));
  TRY(cudaSetValidDevices(nullptr, 0));
  TRY(cudaGetDeviceCount(nullptr));
  TRY(cudaGetDeviceProperties(nullptr, 0));
  TRY(cudaDeviceGetAttribute(&n, cudaDevAttrWarpSize, 77));
  TRY(cudaDeviceCanAccessPeer(&n, 0, 0));
  printf("own peer %d\n", n);
  TRY(cudaDeviceCanAccessPeer(&n, 0, 77));
  TRY(cudaDeviceGetP2PAttribute(&n, cudaDevP2PAttrAccessSupported, 0, 0));
  TRY(cudaDeviceEnablePeerAccess(77, 0));
  TRY(cudaDeviceDisablePeerAccess(0));
  for (int limit : {1, 2, 4, 5}) {
    size = 0;
    cudaError_t e = cudaDeviceGetLimit(&size, (cudaLimit)limit);
    printf("limit %d: %s, %s\n", limit, cudaGetErrorName(e), size ? "set" : "0");
  }
  TRY(cudaDeviceGetLimit(&size, (cudaLimit)77));
  TRY(cudaDeviceSetLimit((cudaLimit)77, 1));
  TRY(cudaDeviceSetCacheConfig((cudaFuncCache)9));
  TRY(cudaDeviceGetStreamPriorityRange(nullptr, nullptr));
  TRY(cudaStreamDestroy(cudaStreamPerThread));
  TRY(cudaEventDestroy(nullptr));
  TRY(cudaEventQuery(nullptr));
  TRY(cudaEventSynchronize(nullptr));
  TRY(cudaStreamWaitEvent(0, nullptr));
  TRY(cudaLaunchHostFunc(0, nullptr, nullptr));

  cudaFuncAttributes attributes;
  cudaKernel_t kernel;
  cudaFunction_t function;
  const char* name;
  TRY(cudaFuncGetAttributes(&attributes, (void*)notAKernel));
  TRY(cudaFuncGetAttributes(&attributes, (void*)nullptr));
  TRY(cudaFuncGetAttributes(nullptr, count));
  TRY(cudaFuncSetCacheConfig((void*)notAKernel, cudaFuncCachePreferL1));
  TRY(cudaFuncGetName(&name, (void*)notAKernel));
  TRY(cudaGetKernel(&kernel, (void*)notAKernel));
  TRY(cudaGetFuncBySymbol(&function, (void*)notAKernel));
  TRY(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, count, 0, 0));
  TRY(cudaGetKernel(&kernel, count));
  TRY(cudaFuncGetAttributes(&attributes, (void*)kernel));
  TRY(cudaGetFuncBySymbol(&function, (void*)count));
  printf("the driver launches it: %d\n", cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, nullptr));
  TRY(cudaLaunchKernel((void*)function, 1, 1, nullptr, 0, 0));
  showCounter();

  void* address = nullptr;
  cudaDriverEntryPointQueryResult found;
  TRY(cudaGetDriverEntryPointByVersion("cuCtxGetCurrent", &address, 12000, cudaEnableDefault, &found));
  CUcontext primary, own, current;
  ((CUresult(*)(CUcontext*))address)(&primary);
  TRY(cudaGetDriverEntryPointByVersion("cuNothing", &address, 12000, cudaEnableDefault, &found));
  printf("found %d, null %d\n", found, !address);
  TRY(cudaMemcpyFromSymbol(&n, shared_total, 4));
  TRY(cudaGetSymbolSize(&size, shared_total));
  printf("total %d, and %d in %zu bytes\n", shared_total, n, size);
  cuCtxCreate(&own, nullptr, 0, 0);
  showCounter();
  cuCtxGetCurrent(&current);
  printf("still the driver's context %d\n", current == own);
  TRY(cudaSetDevice(0));
  cuCtxGetCurrent(&current);
  printf("primary again %d\n", current == primary);
  showCounter();
}
