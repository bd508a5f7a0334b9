// nvcc: -arch=sm_90
// Conditional nodes that are added during a capture, with captured bodies, one within another; and their update.
#include <cstdio>
#include <cstdlib>

// Prints a call's result, and clears the last error.
#define TRY(...) (printf("%s -> %s\n", #__VA_ARGS__, cudaGetErrorName(__VA_ARGS__)), (void)cudaGetLastError())
#define CK(...) check((__VA_ARGS__), __LINE__)
static void check(int e, int line) {
  if (e) printf("line %d failed: %d\n", line, e), exit(1);
}

__global__ void mark(long long* trace, int digit) { *trace = *trace * 10 + digit; }
__global__ void odd(cudaGraphConditionalHandle h, const int* left) { cudaGraphSetConditional(h, *left % 2); }
__global__ void again(cudaGraphConditionalHandle h, int* left) { cudaGraphSetConditional(h, --*left > 0); }

static cudaGraphConditionalHandle handle(cudaStream_t s, unsigned value, unsigned flags) {
  cudaStreamCaptureStatus status;
  cudaGraph_t g;
  cudaGraphConditionalHandle h;
  CK(cudaStreamGetCaptureInfo(s, &status, nullptr, &g));
  CK(cudaGraphConditionalHandleCreate(&h, g, value, flags));
  return h;
}

// Adds the node where `s` stands, and lets `body` capture into it.
static void open(cudaStream_t s, cudaGraphConditionalHandle h, cudaGraphConditionalNodeType type, cudaStream_t body) {
  cudaStreamCaptureStatus status;
  cudaGraph_t g;
  const cudaGraphNode_t* tails;
  size_t n;
  CK(cudaStreamGetCaptureInfo(s, &status, nullptr, &g, &tails, nullptr, &n));
  cudaGraphNodeParams p = {cudaGraphNodeTypeConditional};
  p.conditional = {h, type, 1};
  cudaGraphNode_t node;
  CK(cudaGraphAddNode(&node, g, tails, nullptr, n, &p));
  CK(cudaStreamUpdateCaptureDependencies(s, &node, nullptr, 1, cudaStreamSetCaptureDependencies));
  CK(cudaStreamBeginCaptureToGraph(body, p.conditional.phGraph_out[0], nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
}

int main() {
  long long *trace, seen;
  int* left;
  CK(cudaMalloc(&trace, 8));
  CK(cudaMalloc(&left, 4));
  cudaStream_t s, loop, branch;
  for (auto each : {&s, &loop, &branch}) CK(cudaStreamCreate(each));
  auto build = [&](int digit) {
    cudaGraph_t g;
    CK(cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal));
    CK(cudaMemsetAsync(trace, 0, 8, s));
    auto outer = handle(s, 1, cudaGraphCondAssignDefault);
    open(s, outer, cudaGraphCondTypeWhile, loop);
    auto inner = handle(loop, 0, 0);
    odd<<<1, 1, 0, loop>>>(inner, left);
    open(loop, inner, cudaGraphCondTypeIf, branch);
    mark<<<1, 1, 0, branch>>>(trace, digit);
    CK(cudaStreamEndCapture(branch, nullptr));
    mark<<<1, 1, 0, loop>>>(trace, 2);
    again<<<1, 1, 0, loop>>>(outer, left);
    CK(cudaStreamEndCapture(loop, nullptr));
    mark<<<1, 1, 0, s>>>(trace, 9);
    CK(cudaStreamEndCapture(s, &g));
    return g;
  };
  cudaGraph_t g = build(1);
  cudaGraphExec_t x;
  CK(cudaGraphInstantiate(&x, g));
  CK(cudaGraphDestroy(g));
  auto go = [&](int rounds) {
    CK(cudaMemcpy(left, &rounds, 4, cudaMemcpyHostToDevice));
    CK(cudaGraphLaunch(x, s));
    CK(cudaMemcpy(&seen, trace, 8, cudaMemcpyDeviceToHost));
    printf("%d rounds: %lld\n", rounds, seen);
  };
  for (int rounds : {1, 2, 5}) go(rounds);
  cudaGraphExecUpdateResultInfo info;
  TRY(cudaGraphExecUpdate(x, build(7), &info));
  go(4);
  TRY(cudaStreamUpdateCaptureDependencies(s, nullptr, nullptr, 0, 0));
}
