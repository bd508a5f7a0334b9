/* The work in a graph, which outlasts the call that described it, and may outlast what it uses. */
#include "cuda/driver/graph.h"
#include "cuda/driver/memory.h"
#include "cuda/driver/module.h"

#include <stdlib.h>

static CUresult check_function(const KernelWork *work)
{
    if (handle_lives(work->function, work->function_id))
        return CUDA_SUCCESS;
    call_explain("a kernel of the graph has been unloaded");
    return CUDA_ERROR_INVALID_HANDLE;
}

/* The pointers follow the packed arguments. */
void **work_arguments(const KernelWork *kept)
{
    return (void **)((uintptr_t)kept->launch.packed + align_up(kept->launch.packed_size, sizeof(void *)));
}

static CUresult pack_arguments(KernelWork *work)
{
    TRY(check_function(work));
    gpulink_launch *launch = &work->launch;
    TRY(result_of(gpulink_kernel_check_launch(work->function->kernel, launch, this_call->log)));
    const gpulink_kernel_info *info = gpulink_kernel_describe(work->function->kernel);
    uint8_t *packed = calloc(info->parameter_bytes + (info->parameter_count + 2) * sizeof(void *), 1);
    if (!packed)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (launch->packed)
        memcpy(packed, launch->packed, MIN(launch->packed_size, info->parameter_bytes));
    for (uint32_t i = 0; launch->arguments && i < info->parameter_count; i++)
        memcpy(packed + info->parameters[i].offset, launch->arguments[i], info->parameters[i].size);
    launch->arguments = NULL;
    launch->packed = packed;
    launch->packed_size = info->parameter_bytes;
    for (uint32_t i = 0; i < info->parameter_count; i++)
        work_arguments(work)[i] = packed + info->parameters[i].offset;
    return CUDA_SUCCESS;
}

static CUresult copy_operations(CUDA_BATCH_MEM_OP_NODE_PARAMS *values)
{
    CUstreamBatchMemOpParams *operations = calloc(values->count + 1, sizeof *operations);
    for (unsigned i = 0; operations && i < values->count; i++)
        operations[i] = values->paramArray[i];
    values->paramArray = operations;
    return operations ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static bool has_block(const Work *work)
{
    return work->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || work->type == CU_GRAPH_NODE_TYPE_MEM_FREE ||
           work->type == CU_GRAPH_NODE_TYPE_CONDITIONAL;
}

CUresult work_keep(const Work *work, Work *kept)
{
    Work copy = *work;
    if (copy.type == CU_GRAPH_NODE_TYPE_KERNEL)
        TRY(pack_arguments(&copy.kernel));
    if (copy.type == CU_GRAPH_NODE_TYPE_MEMCPY)
        copy.copy.is_node = true;
    if (copy.type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP)
        TRY(copy_operations(&copy.values));
    if (has_block(&copy))
        graph_memory_retain(copy.memory.block);
    *kept = copy;
    return CUDA_SUCCESS;
}

void work_free(Work *kept)
{
    if (kept->type == CU_GRAPH_NODE_TYPE_KERNEL)
        free((void *)kept->kernel.launch.packed);
    if (kept->type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP)
        free(kept->values.paramArray);
    if (has_block(kept))
        graph_memory_release(kept->memory.block);
}

CUresult work_replace(Work *kept, const Work *work)
{
    Work replacement = *work;
    REQUIRE(kept->type == work->type);
    if (work->type == CU_GRAPH_NODE_TYPE_KERNEL) {
        gpulink_launch *launch = &replacement.kernel.launch;
        launch->flags = kept->kernel.launch.flags;
        if (!launch->cluster[0] && work->kernel.function == kept->kernel.function)
            memcpy(launch->cluster, kept->kernel.launch.cluster, sizeof launch->cluster);
    }
    TRY(work_keep(&replacement, &replacement));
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
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP: return work_of_values(&kept->values, &(Work){0});
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
        return handle_lives(kept->event.event, kept->event.event_id) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
    default:
        return has_block(kept) ? memory_check(graph_memory_address(kept->memory.block), 1, false, NULL) : CUDA_SUCCESS;
    }
}
