/* The nodes of graphs whose parameters differ from the driver's: kernels, which the runtime names by their addresses
 * on the host, copies, and all that the driver wants a context for. */
#include "cuda/runtime/runtime.h"

static CUcontext current_context(void)
{
    CUcontext context = NULL;
    cuCtxGetCurrent(&context);
    return context;
}

/* ---- Kernels ---- */

static cudaError_t describe_kernel(const cudaKernelNodeParams *given, CUDA_KERNEL_NODE_PARAMS_v2 *kernel)
{
    REQUIRE(given);
    dim3 grid = given->gridDim, block = given->blockDim;
    *kernel = (CUDA_KERNEL_NODE_PARAMS_v2){
        NULL,        grid.x, grid.y, grid.z, block.x, block.y, block.z, given->sharedMemBytes, given->kernelParams,
        given->extra};
    return kernel_function(&kernel->func, given->func);
}

cudaError_t node_add_kernel(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                            const cudaKernelNodeParams *given)
{
    CUDA_KERNEL_NODE_PARAMS_v2 kernel;
    TRY(describe_kernel(given, &kernel));
    return cuGraphAddKernelNode_v2(node, graph, after, count, &kernel);
}

cudaError_t node_set_kernel(CUgraphNode node, const cudaKernelNodeParams *given)
{
    CUDA_KERNEL_NODE_PARAMS_v2 kernel;
    TRY(describe_kernel(given, &kernel));
    return cuGraphKernelNodeSetParams_v2(node, &kernel);
}

cudaError_t executable_set_kernel(CUgraphExec executable, CUgraphNode node, const cudaKernelNodeParams *given)
{
    CUDA_KERNEL_NODE_PARAMS_v2 kernel;
    TRY(describe_kernel(given, &kernel));
    return cuGraphExecKernelNodeSetParams_v2(executable, node, &kernel);
}

cudaError_t node_kernel(CUgraphNode node, cudaKernelNodeParams *found)
{
    CUDA_KERNEL_NODE_PARAMS_v2 kernel = {0};
    REQUIRE(found);
    TRY(cuGraphKernelNodeGetParams_v2(node, &kernel));
    *found = (cudaKernelNodeParams){registry_host_function(kernel.func),
                                    {kernel.gridDimX, kernel.gridDimY, kernel.gridDimZ},
                                    {kernel.blockDimX, kernel.blockDimY, kernel.blockDimZ},
                                    kernel.sharedMemBytes,
                                    kernel.kernelParams,
                                    kernel.extra};
    return cudaSuccess;
}

/* ---- Copies: each of the three ways to give one has a form for a box, for bytes, and to and from a variable ---- */

static cudaMemcpy3DParms box_of_bytes(void *destination, const void *source, size_t size, cudaMemcpyKind kind)
{
    return (cudaMemcpy3DParms){.srcPtr = {(void *)source, size, size, 1},
                               .dstPtr = {destination, size, size, 1},
                               .extent = {size, 1, 1},
                               .kind = kind};
}

cudaError_t node_add_copy(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                          const cudaMemcpy3DParms *given)
{
    CUDA_MEMCPY3D copy;
    TRY(copy_describe(given, &copy));
    return cuGraphAddMemcpyNode(node, graph, after, count, &copy, current_context());
}

cudaError_t node_add_copy_bytes(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                                void *destination, const void *source, size_t size, cudaMemcpyKind kind)
{
    cudaMemcpy3DParms box = box_of_bytes(destination, source, size, kind);
    return node_add_copy(node, graph, after, count, &box);
}

cudaError_t node_add_copy_to_symbol(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                                    const void *symbol, const void *source, size_t size, size_t offset,
                                    cudaMemcpyKind kind)
{
    void *destination;
    TRY(copy_find_symbol(symbol, size, offset, kind, true, &destination));
    return node_add_copy_bytes(node, graph, after, count, destination, source, size, kind);
}

cudaError_t node_add_copy_from_symbol(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                                      void *destination, const void *symbol, size_t size, size_t offset,
                                      cudaMemcpyKind kind)
{
    void *source;
    TRY(copy_find_symbol(symbol, size, offset, kind, false, &source));
    return node_add_copy_bytes(node, graph, after, count, destination, source, size, kind);
}

cudaError_t node_set_copy(CUgraphNode node, const cudaMemcpy3DParms *given)
{
    CUDA_MEMCPY3D copy;
    TRY(copy_describe(given, &copy));
    return cuGraphMemcpyNodeSetParams(node, &copy);
}

cudaError_t node_set_copy_bytes(CUgraphNode node, void *destination, const void *source, size_t size,
                                cudaMemcpyKind kind)
{
    cudaMemcpy3DParms box = box_of_bytes(destination, source, size, kind);
    return node_set_copy(node, &box);
}

cudaError_t node_set_copy_to_symbol(CUgraphNode node, const void *symbol, const void *source, size_t size,
                                    size_t offset, cudaMemcpyKind kind)
{
    void *destination;
    TRY(copy_find_symbol(symbol, size, offset, kind, true, &destination));
    return node_set_copy_bytes(node, destination, source, size, kind);
}

cudaError_t node_set_copy_from_symbol(CUgraphNode node, void *destination, const void *symbol, size_t size,
                                      size_t offset, cudaMemcpyKind kind)
{
    void *source;
    TRY(copy_find_symbol(symbol, size, offset, kind, false, &source));
    return node_set_copy_bytes(node, destination, source, size, kind);
}

cudaError_t executable_set_copy(CUgraphExec executable, CUgraphNode node, const cudaMemcpy3DParms *given)
{
    CUDA_MEMCPY3D copy;
    TRY(copy_describe(given, &copy));
    return cuGraphExecMemcpyNodeSetParams(executable, node, &copy, current_context());
}

cudaError_t executable_set_copy_bytes(CUgraphExec executable, CUgraphNode node, void *destination, const void *source,
                                      size_t size, cudaMemcpyKind kind)
{
    cudaMemcpy3DParms box = box_of_bytes(destination, source, size, kind);
    return executable_set_copy(executable, node, &box);
}

cudaError_t executable_set_copy_to_symbol(CUgraphExec executable, CUgraphNode node, const void *symbol,
                                          const void *source, size_t size, size_t offset, cudaMemcpyKind kind)
{
    void *destination;
    TRY(copy_find_symbol(symbol, size, offset, kind, true, &destination));
    return executable_set_copy_bytes(executable, node, destination, source, size, kind);
}

cudaError_t executable_set_copy_from_symbol(CUgraphExec executable, CUgraphNode node, void *destination,
                                            const void *symbol, size_t size, size_t offset, cudaMemcpyKind kind)
{
    void *source;
    TRY(copy_find_symbol(symbol, size, offset, kind, false, &source));
    return executable_set_copy_bytes(executable, node, destination, source, size, kind);
}

cudaError_t node_copy(CUgraphNode node, cudaMemcpy3DParms *found)
{
    CUDA_MEMCPY3D copy;
    REQUIRE(found);
    TRY(cuGraphMemcpyNodeGetParams(node, &copy));
    return copy_describe_back(&copy, found);
}

/* ---- Fills and conditions ---- */

cudaError_t node_add_fill(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                          const CUDA_MEMSET_NODE_PARAMS *fill)
{
    return cuGraphAddMemsetNode(node, graph, after, count, fill, current_context());
}

cudaError_t executable_set_fill(CUgraphExec executable, CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS *fill)
{
    return cuGraphExecMemsetNodeSetParams(executable, node, fill, current_context());
}

cudaError_t node_create_condition(cudaGraphConditionalHandle *handle, CUgraph graph, unsigned value, unsigned flags)
{
    return cuGraphConditionalHandleCreate((CUgraphConditionalHandle *)handle, graph, current_context(), value, flags);
}

/* ---- Nodes of any kind ---- */

static cudaError_t describe_node(const cudaGraphNodeParams *given, CUgraphNodeParams *node)
{
    _Static_assert(sizeof *given == sizeof *node, "the two APIs leave the same room");
    REQUIRE(given);
    memcpy(node, given, sizeof *node);
    switch (given->type) {
    case cudaGraphNodeTypeKernel: return describe_kernel(&given->kernel, &node->kernel);
    case cudaGraphNodeTypeMemcpy:
        node->memcpy.copyCtx = current_context();
        return copy_describe(&given->memcpy.copyParams, &node->memcpy.copyParams);
    case cudaGraphNodeTypeMemset:
        /* The driver's parameters have the context after those that the two share. */
        memcpy((char *)node->reserved1 + sizeof node->memset, &(CUcontext){current_context()}, sizeof(CUcontext));
        return cudaSuccess;
    case cudaGraphNodeTypeConditional: node->conditional.ctx = current_context(); return cudaSuccess;
    default: return cudaSuccess;
    }
}

cudaError_t node_add(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, const CUgraphEdgeData *edges,
                     size_t count, cudaGraphNodeParams *given)
{
    CUgraphNodeParams described;
    TRY(describe_node(given, &described));
    TRY(cuGraphAddNode_v2(node, graph, after, edges, count, &described));
    /* These two kinds answer in their parameters, with an address and with their bodies. */
    if (given->type == cudaGraphNodeTypeMemAlloc)
        memcpy(given->reserved1, &described.alloc, sizeof described.alloc);
    if (given->type == cudaGraphNodeTypeConditional)
        given->conditional.phGraph_out = described.conditional.phGraph_out;
    return cudaSuccess;
}

cudaError_t node_add_plain(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                           cudaGraphNodeParams *given)
{
    return node_add(node, graph, after, NULL, count, given);
}

cudaError_t node_set(CUgraphNode node, cudaGraphNodeParams *given)
{
    CUgraphNodeParams described;
    TRY(describe_node(given, &described));
    return cuGraphNodeSetParams(node, &described);
}

cudaError_t executable_set(CUgraphExec executable, CUgraphNode node, cudaGraphNodeParams *given)
{
    CUgraphNodeParams described;
    TRY(describe_node(given, &described));
    return cuGraphExecNodeSetParams(executable, node, &described);
}
