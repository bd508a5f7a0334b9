// nvcc: -arch=sm_80 -lcuda
// A child process opens an event, neighbouring allocations, a pool and physical memory of its parent's.
#include <cstdio>
#include <cstdlib>

// Prints a call's result, and clears the last error.
#define TRY(...) (printf("%s -> %s\n", #__VA_ARGS__, cudaGetErrorName(__VA_ARGS__)), (void)cudaGetLastError())
#define CK(...) check((__VA_ARGS__), __LINE__)
static void check(int e, int line) {
  if (e) printf("line %d failed: %d\n", line, e), exit(1);
}

#include <cuda.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

struct Message {
  cudaIpcMemHandle_t memory[2];
  cudaIpcEventHandle_t event;
  cudaMemPoolPtrExportData pooled;
  int pool, physical;
  size_t page;
};

__global__ void change(int* p, int k) { *p = *p * 10 + k; }

static int value(const int* p) {
  int h;
  CK(cudaMemcpy(&h, p, 4, cudaMemcpyDeviceToHost));
  return h;
}

static int* map(CUmemGenericAllocationHandle handle, size_t page) {
  CUdeviceptr p;
  CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CK(cuMemAddressReserve(&p, page, 0, 0, 0));
  CK(cuMemMap(p, page, 0, handle, 0));
  CK(cuMemSetAccess(p, page, &access, 1));
  CK(cuMemRelease(handle));
  return (int*)p;
}

static int child() {
  Message m;
  CK(read(0, &m, sizeof m) != sizeof m);
  int* p[4];
  cudaEvent_t event;
  cudaMemPool_t pool;
  CUmemGenericAllocationHandle physical;
  for (int i = 0; i < 2; i++) CK(cudaIpcOpenMemHandle((void**)&p[i], m.memory[i], cudaIpcMemLazyEnablePeerAccess));
  CK(cudaIpcOpenEventHandle(&event, m.event));
  CK(cudaMemPoolImportFromShareableHandle(&pool, (void*)(size_t)m.pool, cudaMemHandleTypePosixFileDescriptor, 0));
  cudaMemAccessDesc access = {{cudaMemLocationTypeDevice, 0}, cudaMemAccessFlagsProtReadWrite};
  CK(cudaMemPoolSetAccess(pool, &access, 1));
  CK(cudaMemPoolImportPointer((void**)&p[2], pool, &m.pooled));
  CK(cuMemImportFromShareableHandle(&physical, (void*)(size_t)m.physical, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
  p[3] = map(physical, m.page);
  CK(cudaStreamWaitEvent(0, event));
  for (int* each : p) change<<<1, 1>>>(each, 7);
  printf("child: %d %d %d %d\n", value(p[0]), value(p[1]), value(p[2]), value(p[3]));
  TRY(cudaEventQuery(event));
  TRY(cudaFreeAsync(p[2], 0));
  TRY(cudaIpcCloseMemHandle(p[0]));
  TRY(cudaEventDestroy(event));
  return cudaDeviceSynchronize();
}

int main(int argc, char** argv) {
  if (argc > 1) return child();
  Message m;
  int *p[4], *own, ends[2], status;
  CK(cudaMalloc(&p[0], 4));
  CK(cudaMalloc(&own, 4));
  CK(cudaMalloc(&p[1], 10000));
  CK(cudaMemset(own, 1, 4));
  for (int i = 0; i < 2; i++) CK(cudaIpcGetMemHandle(&m.memory[i], p[i]));
  cudaEvent_t event, plain;
  CK(cudaEventCreateWithFlags(&event, cudaEventInterprocess | cudaEventDisableTiming));
  CK(cudaEventCreate(&plain));
  TRY(cudaIpcGetEventHandle(&m.event, plain));
  TRY(cudaIpcGetEventHandle(&m.event, event));
  TRY(cudaIpcOpenEventHandle(&plain, m.event));
  cudaMemPool_t pool;
  cudaMemPoolProps props = {cudaMemAllocationTypePinned, cudaMemHandleTypePosixFileDescriptor, {cudaMemLocationTypeDevice, 0}};
  CK(cudaDeviceGetDefaultMemPool(&pool, 0));
  TRY(cudaMemPoolExportToShareableHandle(&m.pool, pool, cudaMemHandleTypePosixFileDescriptor, 0));
  CK(cudaMemPoolCreate(&pool, &props));
  CK(cudaMallocAsync(&p[2], 4, pool, 0));
  CK(cudaMemPoolExportToShareableHandle(&m.pool, pool, cudaMemHandleTypePosixFileDescriptor, 0));
  CK(cudaMemPoolExportPointer(&m.pooled, p[2]));
  TRY(cudaMemPoolExportPointer(&m.pooled, own));
  CK(cudaMemPoolExportPointer(&m.pooled, p[2]));
  CUmemAllocationProp prop = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  CUmemGenericAllocationHandle physical;
  CK(cuMemGetAllocationGranularity(&m.page, &prop, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  CK(cuMemCreate(&physical, m.page, &prop, 0));
  CK(cuMemExportToShareableHandle(&m.physical, physical, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
  p[3] = map(physical, m.page);
  change<<<1, 1>>>(own, 0);
  CK(cudaLaunchHostFunc(0, [](void*) { usleep(500000); }, nullptr));
  for (int i = 0; i < 4; i++) {
    CK(cudaMemsetAsync(p[i], 0, 4));
    change<<<1, 1>>>(p[i], i + 1);
  }
  CK(cudaEventRecord(event));
  CK(pipe(ends) || write(ends[1], &m, sizeof m) != sizeof m);
  fflush(stdout);
  if (fork() == 0) {
    dup2(ends[0], 0);
    fcntl(m.pool, F_SETFD, 0);
    fcntl(m.physical, F_SETFD, 0);
    execl(argv[0], argv[0], "child", (char*)nullptr);
    _exit(127);
  }
  wait(&status);
  printf("parent: status %d, %d %d %d %d\n", status, value(p[0]), value(p[1]), value(p[2]), value(p[3]));
  CK(cudaFree(p[0]));
  printf("after a free: %d %d\n", value(own), value(p[1]));
  CK(cudaFree(p[1]));
  printf("after both: %d\n", value(own));
}
