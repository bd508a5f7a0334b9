// What nodes say of themselves; edges with data; updates that change a node's type, or pair nodes by their edges.
#include <cstdio>
#include <cstdlib>

// Prints a call's result, and clears the last error.
#define TRY(...) (printf("%s -> %s\n", #__VA_ARGS__, cudaGetErrorName(__VA_ARGS__)), (void)cudaGetLastError())
#define CK(...) check((__VA_ARGS__), __LINE__)
static void check(int e, int line) {
  if (e) printf("line %d failed: %d\n", line, e), exit(1);
}

__global__ void digit(int* p, int k) { *p = *p * 10 + k; }

static int* trace;
static cudaGraphNode_t kernel(cudaGraph_t g, cudaGraphNode_t after, int k) {
  void* args[] = {&trace, &k};
  cudaKernelNodeParams params = {(void*)digit, 1, 1, 0, args};
  cudaGraphNode_t n;
  CK(cudaGraphAddKernelNode(&n, g, &after, after != nullptr, &params));
  return n;
}

static void go(const char* what, cudaGraphExec_t x) {
  int h;
  CK(cudaMemset(trace, 0, 4));
  CK(cudaGraphLaunch(x, 0));
  CK(cudaMemcpy(&h, trace, 4, cudaMemcpyDeviceToHost));
  printf("%s: %d\n", what, h);
}

int main() {
  int *d, *pinned;
  CK(cudaMalloc(&trace, 4));
  CK(cudaMalloc(&d, 4096));
  CK(cudaMallocHost(&pinned, 4096));
  cudaStream_t s;
  cudaEvent_t e;
  CK(cudaStreamCreate(&s));
  CK(cudaEventCreate(&e));
  cudaGraph_t g, other;
  CK(cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal));
  digit<<<dim3(1, 1, 1), 1, 16, s>>>(trace, 7);
  CK(cudaMemsetAsync(d, 0x12, 64, s));
  CK(cudaMemcpyAsync(pinned, d + 2, 24, cudaMemcpyDeviceToHost, s));
  CK(cudaEventRecordWithFlags(e, s, cudaEventRecordExternal));
  CK(cudaStreamWaitEvent(s, e, cudaEventWaitExternal));
  CK(cudaStreamEndCapture(s, &g));
  cudaGraphNode_t nodes[7], from[7], to[7];
  size_t n = 7;
  CK(cudaGraphGetNodes(g, nodes, &n));
  printf("%zu nodes, the rest null: %d\n", n, nodes[6] == nullptr);
  for (size_t i = 0; i < n; i++) {
    cudaGraphNodeType type;
    CK(cudaGraphNodeGetType(nodes[i], &type));
    printf("type %d\n", type);
  }
  cudaKernelNodeParams k;
  CK(cudaGraphKernelNodeGetParams(nodes[0], &k));
  printf("kernel: same %d, shared %u, arguments %d %d\n", k.func == (void*)digit, k.sharedMemBytes,
         *(int**)k.kernelParams[0] == trace, *(int*)k.kernelParams[1]);
  *(int*)k.kernelParams[1] = 8;
  CK(cudaGraphKernelNodeSetParams(nodes[0], &k));
  cudaMemsetParams m;
  CK(cudaGraphMemsetNodeGetParams(nodes[1], &m));
  printf("fill: same %d, value %x, %zu by %zu of %u\n", m.dst == d, m.value, m.width, m.height, m.elementSize);
  cudaMemcpy3DParms c;
  CK(cudaGraphMemcpyNodeGetParams(nodes[2], &c));
  printf("copy: same %d %d, %zu by %zu by %zu, kind %d\n", c.srcPtr.ptr == d + 2, c.dstPtr.ptr == pinned, c.extent.width,
         c.extent.height, c.extent.depth, c.kind);
  cudaKernelNodeAttrValue value = {};
  value.priority = -1;
  TRY(cudaGraphKernelNodeSetAttribute(nodes[0], cudaKernelNodeAttributePriority, &value));
  value = {};
  TRY(cudaGraphKernelNodeGetAttribute(nodes[0], cudaKernelNodeAttributePriority, &value));
  printf("priority %d\n", value.priority);
  n = 7;
  CK(cudaGraphGetEdges(g, from, to, nullptr, &n));
  printf("%zu edges, the first in place: %d\n", n, from[0] == nodes[0] && to[0] == nodes[1]);
  cudaGraphExec_t x;
  CK(cudaGraphInstantiate(&x, g));
  go("captured", x);
  printf("copied %x\n", pinned[5]);
  TRY(cudaEventRecordWithFlags(e, s, cudaEventRecordExternal));

  CK(cudaGraphCreate(&g, 0));
  cudaGraphNode_t a = kernel(g, nullptr, 1), b = kernel(g, a, 2);
  CK(cudaGraphInstantiateWithFlags(&x, g, cudaGraphInstantiateFlagUseNodePriority));
  unsigned long long flags;
  CK(cudaGraphExecGetFlags(x, &flags));
  printf("flags %llu\n", flags);
  auto update = [&](const char* what, cudaGraph_t next) {
    cudaGraphExecUpdateResultInfo info;
    cudaError_t error = cudaGraphExecUpdate(x, next, &info);
    cudaGetLastError();
    printf("%s, result %d, node %d\n", cudaGetErrorName(error), info.result, info.errorNode != nullptr);
    go(what, x);
  };
  CK(cudaGraphCreate(&other, 0));
  cudaGraphNode_t last = kernel(other, nullptr, 4), first = kernel(other, nullptr, 3), empty;
  update("no edge", other);
  CK(cudaGraphAddDependencies(other, &first, &last, nullptr, 1));
  update("added in another order", other);
  TRY(cudaGraphNodeSetEnabled(x, last, 0));
  TRY(cudaGraphNodeSetEnabled(x, b, 0));
  go("second disabled", x);
  CK(cudaGraphDestroyNode(last));
  CK(cudaGraphAddEmptyNode(&empty, other, &first, 1));
  update("another type", other);
  TRY(cudaGraphExecMemsetNodeSetParams(x, a, &m));
  TRY(cudaGraphAddDependencies(g, &a, &first, nullptr, 1));

  cudaGraphNode_t child;
  cudaGraph_t embedded;
  CK(cudaGraphAddChildGraphNode(&child, g, &b, 1, other));
  CK(cudaGraphChildGraphNodeGetGraph(child, &embedded));
  TRY(cudaGraphDestroy(embedded));
  CK(cudaGraphInstantiate(&x, g));
  go("with a child", x);
  n = 7;
  CK(cudaGraphGetRootNodes(g, nodes, &n));
  printf("%zu root, the first: %d\n", n, nodes[0] == a);
  TRY(cudaGraphDebugDotPrint(g, "/dev/null", 0));
  TRY(cudaGraphDebugDotPrint(g, "/dev/null/x", 0));
}
