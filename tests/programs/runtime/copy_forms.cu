// nvcc: -arch=sm_80 -Wno-deprecated-declarations
// Copies with the wrong direction, between peers, in batches and as runs in arrays; empty allocations; copies as nodes.
#include <cstdio>
#include <cstdlib>
#include <cstring>

// Prints a call's result, and clears the last error.
#define TRY(...) (printf("%s -> %s\n", #__VA_ARGS__, cudaGetErrorName(__VA_ARGS__)), (void)cudaGetLastError())

static unsigned char host[96], back[96];
__device__ unsigned char table[16];
__global__ void nothing(int) {}

static void show(const char* label, const void* device, size_t size) {
  if (device) cudaMemcpy(back, device, size, cudaMemcpyDeviceToHost);
  printf("%s:", label);
  for (size_t i = 0; i < size; i++) printf(" %d", back[i]);
  printf("\n");
}

int main() {
  for (int i = 0; i < 96; i++) host[i] = i + 1;
  unsigned char *a, *b, *pinned;
  void* p = host;
  size_t pitch = 1;
  cudaMalloc(&a, 96), cudaMalloc(&b, 96), cudaMallocHost(&pinned, 96);
  cudaMemset(a, 0, 96), cudaMemset(b, 0, 96);
  TRY(cudaMemcpy(back, host, 8, cudaMemcpyHostToHost));
  TRY(cudaMemcpy(back, host, 8, cudaMemcpyDefault));
  TRY(cudaMemcpy(back, a, 8, cudaMemcpyHostToDevice));
  TRY(cudaMemcpy(a, host, 8, cudaMemcpyDeviceToHost));
  TRY(cudaMemcpy(a, host, 8, cudaMemcpyDeviceToDevice));
  TRY(cudaMemcpy(back, a, 8, cudaMemcpyDeviceToDevice));
  TRY(cudaMemcpy(a, host, 8, cudaMemcpyHostToHost));
  TRY(cudaMemcpy(back, host, 8, cudaMemcpyHostToDevice));
  TRY(cudaMemcpy(back, host, 8, cudaMemcpyDeviceToHost));
  TRY(cudaMemcpy(b, a, 8, cudaMemcpyHostToDevice));
  TRY(cudaMemcpy(b, a, 8, cudaMemcpyDeviceToHost));
  TRY(cudaMemcpy(pinned, a, 8, cudaMemcpyDeviceToDevice));
  TRY(cudaMemcpy(nullptr, nullptr, 0, (cudaMemcpyKind)9));
  TRY(cudaMemcpy(back, nullptr, 8, cudaMemcpyDeviceToHost));
  TRY(cudaMemcpy(nullptr, a, 8, cudaMemcpyDeviceToHost));
  TRY(cudaMemset(pinned, 0, 8));
  TRY(cudaMemset(back, 0, 8));
  TRY(cudaMemcpy2D(a, 4, host, 4, 8, 1, cudaMemcpyHostToDevice));
  TRY(cudaMemcpy2D(a, 0, host, 0, 8, 1, cudaMemcpyHostToDevice));
  TRY(cudaMemcpy(a, host, 96, cudaMemcpyHostToDevice));
  TRY(cudaMemcpyPeer(b, 0, a + 4, 0, 8));
  show("peer", b, 8);
  TRY(cudaMemcpyPeer(b, 77, a, 0, 8));
  TRY(cudaMemset3D(make_cudaPitchedPtr(a, 4, 4, 3), 0, make_cudaExtent(3, 2, 2)));
  show("box", a, 28);
  TRY(cudaMemset3D(make_cudaPitchedPtr(a, 4, 4, 3), 0, make_cudaExtent(3, 4, 2)));

  TRY(cudaMallocManaged(&p, 0));
  TRY(cudaMallocManaged(&p, 4, 0));
  TRY(cudaMallocHost(&p, 0));
  TRY(cudaHostAlloc(&p, 4, 64));
  TRY(cudaMallocPitch(&p, &pitch, 0, 4));
  printf("null %d, pitch %zu\n", !p, pitch);
  TRY(cudaMallocAsync(&p, 0, 0));
  printf("null %d\n", !p);
  TRY(cudaFreeAsync(nullptr, 0));
  TRY(cudaFree(pinned));
  TRY(cudaMemGetInfo(nullptr, &pitch));

  cudaStream_t s;
  cudaStreamCreate(&s);
  void* to[] = {b, b + 6};
  const void* from[] = {host + 10, host + 20};
  size_t sizes[] = {6, 2}, first = 0;
  cudaMemcpyAttributes order = {cudaMemcpySrcAccessOrderDuringApiCall};
  TRY(cudaMemcpyBatchAsync(to, from, sizes, 2, &order, &first, 1, s));
  show("batch", b, 8);
  TRY(cudaMemcpyBatchAsync(to, from, sizes, 2, &order, &first, 1, 0));
  cudaMemcpy3DBatchOp box = {};
  box.src.type = box.dst.type = cudaMemcpyOperandTypePointer;
  box.src.op.ptr = {host, 5, 3}, box.dst.op.ptr.ptr = b;
  box.extent = {2, 2, 2}, box.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
  TRY(cudaMemcpy3DBatchAsync(1, &box, 0, s));
  show("batch of boxes", b, 8);

  cudaArray_t wide, narrow;
  auto format = cudaCreateChannelDesc<unsigned short>();
  cudaMallocArray(&wide, &format, 4, 4), cudaMallocArray(&narrow, &format, 3, 8);
  TRY(cudaMemcpyToArray(wide, 0, 0, host, 32, cudaMemcpyHostToDevice));
  TRY(cudaMemcpyToArray(wide, 6, 0, host + 60, 14, cudaMemcpyHostToDevice));
  TRY(cudaMemcpyFromArray(back, wide, 2, 0, 28, cudaMemcpyDeviceToHost));
  show("run", nullptr, 28);
  TRY(cudaMemcpyArrayToArray(narrow, 2, 1, wide, 0, 0, 24));
  TRY(cudaMemcpyFromArray(back, narrow, 2, 1, 24, cudaMemcpyDeviceToHost));
  show("other rows", nullptr, 24);
  TRY(cudaMemcpyToArray(wide, 2, 0, host, 32, cudaMemcpyHostToDevice));
  TRY(cudaMemcpyToArray(wide, 0, 0, host, 32, cudaMemcpyDeviceToHost));
  TRY(cudaMemcpy2DToArray(nullptr, 0, 0, host, 8, 8, 1, cudaMemcpyHostToDevice));

  cudaGraph_t g;
  cudaGraphExec_t x;
  cudaGraphNode_t in, out, launch;
  cudaMemcpy3DParms copy;
  cudaGraphCreate(&g, 0);
  TRY(cudaGraphAddMemcpyNodeToSymbol(&in, g, nullptr, 0, table, host, 8, 4, cudaMemcpyHostToDevice));
  TRY(cudaGraphAddMemcpyNodeFromSymbol(&out, g, &in, 1, b, table, 8, 2, cudaMemcpyDeviceToDevice));
  TRY(cudaGraphMemcpyNodeGetParams(in, &copy));
  printf("%zu %zu %zu, kind %d, source %d\n", copy.extent.width, copy.extent.height, copy.extent.depth, copy.kind,
         copy.srcPtr.ptr == host);
  int argument = 3;
  void* arguments[] = {&argument};
  cudaKernelNodeParams kernel = {(void*)nothing, 2, 3, 0, arguments}, found;
  TRY(cudaGraphAddKernelNode(&launch, g, &out, 1, &kernel));
  TRY(cudaGraphKernelNodeGetParams(launch, &found));
  printf("same kernel %d, %u %u, %d\n", found.func == kernel.func, found.gridDim.x, found.blockDim.x,
         *(int*)found.kernelParams[0]);
  cudaGraphInstantiate(&x, g), cudaGraphLaunch(x, s);
  show("through the table", b, 8);
  TRY(cudaGraphExecMemcpyNodeSetParamsToSymbol(x, in, table, host + 40, 8, 2, cudaMemcpyHostToDevice));
  cudaGraphLaunch(x, s);
  show("changed", b, 8);
}
