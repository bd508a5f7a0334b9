// nvcc: -arch=sm_80 -lcuda
// Streams that write values and wait for them; attributes of streams; hints for parts of managed memory; batches.
#include <cstdio>
#include <cstdlib>

// Prints a call's result, and clears the last error.
#define TRY(...) (printf("%s -> %s\n", #__VA_ARGS__, cudaGetErrorName(__VA_ARGS__)), (void)cudaGetLastError())
#define CK(...) check((__VA_ARGS__), __LINE__)
static void check(int e, int line) {
  if (e) printf("line %d failed: %d\n", line, e), exit(1);
}

#include <cuda.h>

__global__ void digit(int* p, int k) { *p = *p * 10 + k; }

int main() {
  int *trace, *d, seen;
  volatile unsigned long long* flag;
  CK(cudaMalloc(&trace, 4));
  CK(cudaMalloc(&d, 64));
  CK(cudaMallocHost((void**)&flag, 16));
  CK(cudaMemset(trace, 0, 4));
  digit<<<1, 1>>>(trace, 0);
  CK(cudaDeviceSynchronize());
  cudaStream_t a, b;
  for (auto s : {&a, &b}) CK(cudaStreamCreateWithFlags(s, cudaStreamNonBlocking));
  CUdeviceptr gate = (CUdeviceptr)flag;
  struct { unsigned kind, closed, wanted, open; } waits[] = {{CU_STREAM_WAIT_VALUE_GEQ, 0xfffffff0, 2, 5},
      {CU_STREAM_WAIT_VALUE_EQ, 6, 5, 5}, {CU_STREAM_WAIT_VALUE_AND, 3, 12, 8}, {CU_STREAM_WAIT_VALUE_NOR, ~0u, 1, ~2u}};
  for (auto wait : waits) {
    flag[0] = wait.closed;
    CK(cuStreamWaitValue32(a, gate, wait.wanted, wait.kind));
    digit<<<1, 1, 0, a>>>(trace, wait.kind + 1);
    CK(cuStreamWriteValue64(a, gate + 8, 0x100000000ull + wait.kind, 0));
    TRY(cudaStreamQuery(a));
    flag[0] = wait.open;
    CK(cudaStreamSynchronize(a));
    CK(cudaMemcpy(&seen, trace, 4, cudaMemcpyDeviceToHost));
    printf("%d %llx\n", seen, flag[1]);
  }
  printf("misaligned %d\n", cuStreamWriteValue32(a, gate + 2, 0, 0));

  cudaStreamAttrValue value = {};
  value.accessPolicyWindow = {d, 64, 0.5f, cudaAccessPropertyPersisting, cudaAccessPropertyStreaming};
  TRY(cudaStreamSetAttribute(a, cudaStreamAttributeAccessPolicyWindow, &value));
  TRY(cudaStreamCopyAttributes(b, a));
  value = {};
  TRY(cudaStreamGetAttribute(b, cudaStreamAttributeAccessPolicyWindow, &value));
  printf("window of %zu\n", value.accessPolicyWindow.num_bytes);
  TRY(cudaStreamGetAttribute(b, cudaLaunchAttributeCooperative, &value));

  char* managed;
  const size_t part = 2 << 20;
  CK(cudaMallocManaged(&managed, 2 * part));
  cudaMemLocation gpu{cudaMemLocationTypeDevice, 0}, cpu{cudaMemLocationTypeHost, 0};
  CK(cudaMemAdvise(managed, part, cudaMemAdviseSetPreferredLocation, gpu));
  CK(cudaMemAdvise(managed, 2 * part, cudaMemAdviseSetAccessedBy, gpu));
  CK(cudaMemAdvise(managed + part, part, cudaMemAdviseSetReadMostly, gpu));
  CK(cudaMemPrefetchAsync(managed + part, part, cpu, 0));
  CK(cudaDeviceSynchronize());
  struct { size_t start, size; } ranges[] = {{0, part}, {part, part}, {0, 2 * part}, {part - 1, 2}};
  for (auto range : ranges) {
    for (int attribute : {1, 2, 3, 4, 5, 7}) {
      CK(cudaMemRangeGetAttribute(&seen, 4, (cudaMemRangeAttribute)attribute, managed + range.start, range.size));
      printf(" %d", seen);
    }
    printf("\n");
  }
  int two[2];
  TRY(cudaMemRangeGetAttribute(two, 8, cudaMemRangeAttributeAccessedBy, managed, part));
  printf("%d %d\n", two[0], two[1]);
  TRY(cudaMemRangeGetAttribute(two, 8, cudaMemRangeAttributeReadMostly, managed, part));
  TRY(cudaMemRangeGetAttribute(two, 4, cudaMemRangeAttributeReadMostly, d, 4));

  int in[] = {3, 4, 5}, out[3];
  void* to[] = {d + 2, d};
  const void* from[] = {in, in + 1};
  size_t sizes[] = {4, 8};
  cudaMemcpyAttributes order = {cudaMemcpySrcAccessOrderDuringApiCall};
  size_t first = 0;
  TRY(cudaMemcpyBatchAsync(to, from, sizes, 2, &order, &first, 1, a));
  CK(cudaStreamSynchronize(a));
  CK(cudaMemcpy(out, d, 12, cudaMemcpyDeviceToHost));
  printf("%d %d %d\n", out[0], out[1], out[2]);
}
