/* Turns each lowered kernel into an entry that HIP can launch, with CUDA's layout of parameters. */
#include "codegen/amdgpu/amdgpu.h"

enum { MAX_BLOCK_THREADS = 1024 };

static Value add_entry(Amdgpu *gpu, const LoweredKernel *kernel, const gpulink_kernel_info *info)
{
    const Ir *ir = gpu->ir;
    LLVMTypeRef *types = ARENA_ARRAY(gpu->arena, LLVMTypeRef, info->parameter_count);
    for (uint32_t i = 0; i < info->parameter_count; i++)
        types[i] = ir_pointer_type(ir, ADDRESS_CONSTANT);
    Value entry =
        LLVMAddFunction(ir->module, info->name, LLVMFunctionType(ir->none, types, info->parameter_count, false));
    LLVMSetFunctionCallConv(entry, LLVMAMDGPUKERNELCallConv);
    LLVMSetVisibility(entry, LLVMProtectedVisibility);

    /* The body reads one buffer; these only tell HIP how to fill it. */
    unsigned byref = LLVMGetEnumAttributeKindForName("byref", strlen("byref"));
    for (uint32_t i = 0; i < info->parameter_count; i++) {
        uint32_t alignment = kernel->symbol->function->parameters.items[i]->variable->alignment;
        LLVMTypeRef bytes = LLVMArrayType2(ir->i8, info->parameters[i].size);
        LLVMAddAttributeAtIndex(entry, i + 1, LLVMCreateTypeAttribute(ir->context, byref, bytes));
        LLVMAddAttributeAtIndex(entry, i + 1, ir_attribute(ir->context, "align", alignment));
    }
    return entry;
}

static void move_body(Amdgpu *gpu, Value from, Value to)
{
    unsigned count = LLVMGetAttributeCountAtIndex(from, LLVMAttributeFunctionIndex);
    LLVMAttributeRef *attributes = ARENA_ARRAY(gpu->arena, LLVMAttributeRef, count);
    LLVMGetAttributesAtIndex(from, LLVMAttributeFunctionIndex, attributes);
    for (unsigned i = 0; i < count; i++)
        LLVMAddAttributeAtIndex(to, LLVMAttributeFunctionIndex, attributes[i]);
    for (LLVMBasicBlockRef block; (block = LLVMGetFirstBasicBlock(from));) {
        LLVMRemoveBasicBlockFromParent(block);
        LLVMAppendExistingBasicBlock(to, block);
    }
    LLVMDeleteFunction(from);
}

static void bound_block(Amdgpu *gpu, Value entry, const gpulink_kernel_info *info)
{
    const Ir *ir = gpu->ir;
    const uint32_t *shape = info->required_block;
    uint64_t required = (uint64_t)shape[0] * shape[1] * shape[2];
    unsigned most = info->max_threads ? MIN(info->max_threads, MAX_BLOCK_THREADS) : MAX_BLOCK_THREADS, least = 1;
    if (required && required <= MAX_BLOCK_THREADS) {
        static const char kind[] = "reqd_work_group_size";
        LLVMMetadataRef sizes[3];
        for (unsigned axis = 0; axis < 3; axis++)
            sizes[axis] = LLVMValueAsMetadata(ir_i32(ir, shape[axis]));
        LLVMGlobalSetMetadata(entry, LLVMGetMDKindIDInContext(ir->context, kind, strlen(kind)),
                              LLVMMDNodeInContext2(ir->context, sizes, 3));
        least = most = (unsigned)required;
    }
    ir_add_text_attribute(entry, "amdgpu-flat-work-group-size", arena_printf(gpu->arena, "%u,%u", least, most));
    ir_add_text_attribute(entry, "uniform-work-group-size", "true");
}

/* Past an indirect call LLVM assumes that a kernel needs all of HIP's services, and HIP then starts a thread, allocates
 * a heap and wants atomics over PCIe. */
static void decline_services(Value entry)
{
    static const char *const attributes[] = {"amdgpu-no-hostcall-ptr", "amdgpu-no-heap-ptr", "amdgpu-no-default-queue",
                                             "amdgpu-no-completion-action"};
    for (size_t i = 0; i < COUNT_OF(attributes); i++)
        ir_add_text_attribute(entry, attributes[i], "");
}

static void check_fit(Amdgpu *gpu, const LoweredKernel *kernel, const gpulink_kernel_info *info)
{
    Reporter *reporter = gpu->codegen->reporter;
    const uint32_t *cluster = info->required_cluster;
    if (kernel->dynamic_shared_offset > gpu->shared_limit)
        report_error(reporter, GPULINK_ERROR_UNSUPPORTED, kernel->symbol->place,
                     "'%s' needs %u bytes of shared memory, and a block on %s has %u", info->name,
                     kernel->dynamic_shared_offset, gpu->name, gpu->shared_limit);
    if (cluster[0] > 1 || cluster[1] > 1 || cluster[2] > 1)
        report_error(reporter, GPULINK_ERROR_UNSUPPORTED, kernel->symbol->place,
                     "'%s' cannot run on %s, which has no clusters", info->name, gpu->name);
}

void amdgpu_make_entries(Amdgpu *gpu)
{
    const char *max_registers = job_option(gpu->codegen->job, "max_registers");
    for (size_t i = 0; i < gpu->lowered.description.kernels.count; i++) {
        LoweredKernel *kernel = &gpu->lowered.kernels[i];
        gpulink_kernel_info *info = &gpu->lowered.description.kernels.items[i];
        check_fit(gpu, kernel, info);
        Value entry = add_entry(gpu, kernel, info);
        move_body(gpu, kernel->function, entry);
        kernel->function = entry;
        bound_block(gpu, entry, info);
        decline_services(entry);
        /* HIP puts dynamic shared memory straight after the static size. */
        info->shared_bytes = kernel->dynamic_shared_offset;
        ir_add_text_attribute(entry, "amdgpu-lds-size", arena_printf(gpu->arena, "%u", info->shared_bytes));
        if (max_registers)
            ir_add_text_attribute(entry, "amdgpu-num-vgpr", max_registers);
    }
    codegen_stop_on_error(gpu->codegen);
}
