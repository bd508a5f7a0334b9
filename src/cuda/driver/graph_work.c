/* The work in a graph, which outlasts the call that described it, and may outlast what it uses. */
#include "cuda/driver/memory.h"
#include "cuda/driver/module.h"
#include "cuda/driver/work.h"

#include <stdlib.h>

static CUresult check_function(const KernelWork *work)
{
    if (handle_lives(work->function, work->function_id))
        return CUDA_SUCCESS;
    call_explain("a kernel of the graph has been unloaded");
    return CUDA_ERROR_INVALID_HANDLE;
}

static CUresult pack_arguments(KernelWork *work)
{
    TRY(check_function(work));
    gpulink_launch *launch = &work->launch;
    TRY(result_of(gpulink_kernel_check_launch(work->function->kernel, launch, this_call->log)));
    const gpulink_kernel_info *info = gpulink_kernel_describe(work->function->kernel);
    uint8_t *packed = calloc(info->parameter_bytes + 1, 1);
    if (!packed)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (launch->packed)
        memcpy(packed, launch->packed, MIN(launch->packed_size, info->parameter_bytes));
    for (uint32_t i = 0; launch->arguments && i < info->parameter_count; i++)
        memcpy(packed + info->parameters[i].offset, launch->arguments[i], info->parameters[i].size);
    launch->arguments = NULL;
    launch->packed = packed;
    launch->packed_size = info->parameter_bytes;
    return CUDA_SUCCESS;
}

CUresult work_keep(const Work *work, Work *kept)
{
    Work copy = *work;
    if (copy.type == CU_GRAPH_NODE_TYPE_KERNEL)
        TRY(pack_arguments(&copy.kernel));
    if (copy.type == CU_GRAPH_NODE_TYPE_MEMCPY)
        copy.copy.is_node = true;
    *kept = copy;
    return CUDA_SUCCESS;
}

void work_free(Work *kept)
{
    if (kept->type == CU_GRAPH_NODE_TYPE_KERNEL)
        free((void *)kept->kernel.launch.packed);
}

CUresult work_replace(Work *kept, const Work *work)
{
    Work replacement;
    REQUIRE(kept->type == work->type);
    TRY(work_keep(work, &replacement));
    work_free(kept);
    *kept = replacement;
    return CUDA_SUCCESS;
}

CUresult work_check_kept(const Work *kept)
{
    switch (kept->type) {
    case CU_GRAPH_NODE_TYPE_KERNEL: return check_function(&kept->kernel);
    case CU_GRAPH_NODE_TYPE_MEMCPY: return copy_check_kept(&kept->copy);
    case CU_GRAPH_NODE_TYPE_MEMSET: return fill_check_kept(&kept->fill);
    default: return CUDA_SUCCESS;
    }
}
