// A graph's memory: reuse within it, frees that are refused, and what the device counts.
#include <cstdio>
#include <cstdlib>

// Prints a call's result, and clears the last error.
#define TRY(...) (printf("%s -> %s\n", #__VA_ARGS__, cudaGetErrorName(__VA_ARGS__)), (void)cudaGetLastError())
#define CK(...) check((__VA_ARGS__), __LINE__)
static void check(int e, int line) {
  if (e) printf("line %d failed: %d\n", line, e), exit(1);
}

__global__ void put(int* p, int value) { *p = value; }
__global__ void add(int* sum, const int* p) { *sum += *p; }

static void usage(const char* when) {
  unsigned long long used, reserved;
  CK(cudaDeviceSynchronize());
  CK(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrUsedMemCurrent, &used));
  CK(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrReservedMemCurrent, &reserved));
  printf("%s: used %d, reserved %d\n", when, used > 0, reserved > 0);
}

int main() {
  int *sum, *first, *second, *third, seen;
  const size_t size = 4 << 20;
  CK(cudaMalloc(&sum, 4));
  CK(cudaMemset(sum, 0, 4));
  cudaStream_t s;
  CK(cudaStreamCreate(&s));
  usage("at first");
  cudaGraph_t g;
  cudaGraphExec_t x;
  CK(cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal));
  CK(cudaMallocAsync(&first, size, s));
  put<<<1, 1, 0, s>>>(first, 1);
  add<<<1, 1, 0, s>>>(sum, first);
  CK(cudaFreeAsync(first, s));
  CK(cudaMallocAsync(&second, size, s));
  CK(cudaMallocAsync(&third, size, s));
  put<<<1, 1, 0, s>>>(second, 10);
  put<<<1, 1, 0, s>>>(third, 100);
  add<<<1, 1, 0, s>>>(sum, second);
  add<<<1, 1, 0, s>>>(sum, third);
  CK(cudaFreeAsync(second, s));
  CK(cudaStreamEndCapture(s, &g));
  printf("reused %d %d\n", second == first, third == first);
  cudaGraphNode_t node;
  TRY(cudaGraphAddMemFreeNode(&node, g, nullptr, 0, second));
  CK(cudaGraphInstantiate(&x, g));
  usage("instantiated");
  for (int round = 0; round < 2; round++) {
    CK(cudaGraphLaunch(x, s));
    CK(cudaMemcpy(&seen, sum, 4, cudaMemcpyDeviceToHost));
    printf("sum %d\n", seen);
    if (round == 0) TRY(cudaFree(third));
  }
  usage("launched");
  CK(cudaGraphExecDestroy(x));
  CK(cudaGraphDestroy(g));
  CK(cudaDeviceGraphMemTrim(0));
  usage("one is left");
  CK(cudaMemcpy(&seen, third, 4, cudaMemcpyDeviceToHost));
  printf("it holds %d\n", seen);
  TRY(cudaFree(third));
  CK(cudaDeviceGraphMemTrim(0));
  usage("trimmed");
  unsigned long long value = 1;
  TRY(cudaDeviceSetGraphMemAttribute(0, cudaGraphMemAttrUsedMemHigh, &value));
  value = 0;
  TRY(cudaDeviceSetGraphMemAttribute(0, cudaGraphMemAttrUsedMemHigh, &value));
  TRY(cudaDeviceSetGraphMemAttribute(0, cudaGraphMemAttrUsedMemCurrent, &value));
  CK(cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal));
  TRY(cudaFreeAsync(sum, s));
  TRY(cudaStreamEndCapture(s, &g));
  for (auto mode : {cudaStreamCaptureModeGlobal, cudaStreamCaptureModeRelaxed}) {
    void *memory, *pinned;
    cudaStream_t idle;
    cudaEvent_t done;
    CK(cudaMalloc(&memory, 4));
    CK(cudaStreamCreateWithFlags(&idle, cudaStreamNonBlocking));
    CK(cudaEventCreate(&done));
    CK(cudaEventRecord(done, idle));
    CK(cudaDeviceSynchronize());
    CK(cudaThreadExchangeStreamCaptureMode(&mode));
#define DURING(...) CK(cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal)), TRY(__VA_ARGS__), TRY(cudaStreamEndCapture(s, &g))
    DURING(cudaMallocHost(&pinned, 4));
    DURING(cudaFree(memory));
    DURING(cudaMallocAsync(&memory, 4, idle));
    DURING(cudaStreamSynchronize(idle));
    DURING(cudaStreamQuery(idle));
    DURING(cudaEventQuery(done));
    DURING(cudaEventSynchronize(done));
  }
}
