/* Makes a fault end a launch as it does on NVIDIA. The hardware's trap would make ROCm end the host's process, so a
 * wave that faults only notes it and ends. Waves that wait for others, and kernels that start later, look for that
 * note. The hardware does not guard a lane's stack either, so code whose need of it is unbounded checks as it goes. */
#include "codegen/amdgpu/amdgpu.h"
#include "codegen/amdgpu/analysis.h"

/* ---- Stack overflows ---- */

static Value as_offset(const Ir *ir, Value pointer)
{
    return ir_resize(ir, ir_from_pointer(ir, pointer, ir->i32), ir->i64, false);
}

static uint64_t allocated_type_bytes(const Ir *ir, Value alloca)
{
    return LLVMABISizeOfType(LLVMGetModuleDataLayout(ir->module), LLVMGetAllocatedType(alloca));
}

static Value end_of_alloca(const Ir *ir, Value alloca)
{
    Value count = ir_resize(ir, LLVMGetOperand(alloca, 0), ir->i64, false);
    return ir_add(ir, as_offset(ir, alloca), ir_mul_by(ir, count, (int64_t)allocated_type_bytes(ir, alloca)));
}

static void check_allocas(Amdgpu *gpu, Value function)
{
    const Ir *ir = gpu->ir;
    Values instructions = instructions_of(gpu, function);
    VECTOR_EACH (instruction, instructions) {
        if (!amdgpu_is_dynamic_alloca(*instruction))
            continue;
        LLVMPositionBuilderBefore(ir->builder, LLVMGetNextInstruction(*instruction));
        ir_call(ir, RUNTIME_CHECK_STACK, ir->none, VALUES(end_of_alloca(ir, *instruction)));
    }
}

/* The frame's size is not known yet. Its largest variable tells where it ends, to within the stack's reserve. */
static void check_frame(Amdgpu *gpu, Value function)
{
    const Ir *ir = gpu->ir;
    Value first = LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(function)), largest = NULL;
    for (; LLVMIsAAllocaInst(first) && !amdgpu_is_dynamic_alloca(first); first = LLVMGetNextInstruction(first)) {
        if (!largest || allocated_type_bytes(ir, first) > allocated_type_bytes(ir, largest))
            largest = first;
    }
    LLVMPositionBuilderBefore(ir->builder, first);
    largest = largest ? largest : LLVMBuildAlloca(ir->builder, ir->i32, "");
    ir_call(ir, RUNTIME_CHECK_STACK, ir->none, VALUES(end_of_alloca(ir, largest)));
}

void amdgpu_check_stack(Amdgpu *gpu)
{
    Values functions = defined_functions(gpu);
    VECTOR_EACH (function, functions) {
        check_allocas(gpu, *function);
        if (!kernel_of(gpu, *function) && (has_address_taken(gpu, *function) || llvm_is_recursive(*function)))
            check_frame(gpu, *function);
    }
}

/* ---- Other waves and later kernels ---- */

static bool is_called(Amdgpu *gpu, const char *name)
{
    return calls_of(gpu, LLVMGetNamedFunction(gpu->ir->module, name)).count > 0;
}

static void call_at_start(Amdgpu *gpu, LLVMBasicBlockRef block, const char *name)
{
    Value first = LLVMGetFirstInstruction(block);
    while (LLVMIsAPHINode(first) || LLVMIsAAllocaInst(first))
        first = LLVMGetNextInstruction(first);
    LLVMPositionBuilderBefore(gpu->ir->builder, first);
    ir_call(gpu->ir, name, gpu->ir->none, NULL, 0);
}

/* Code for any HIP program pays for this only if it can fault itself. */
void amdgpu_watch_for_faults(Amdgpu *gpu)
{
    if (!gpu->is_for_own_device && !is_called(gpu, "gpulink.trap") && !is_called(gpu, "gpulink.__assertfail") &&
        !is_called(gpu, RUNTIME_CHECK_STACK))
        return;
    Values functions = defined_functions(gpu);
    VECTOR_EACH (function, functions) {
        Blocks loops = amdgpu_find_waiting_loops(gpu, *function);
        VECTOR_EACH (header, loops)
            call_at_start(gpu, *header, RUNTIME_STOP_AT_FAULT);
        if (kernel_of(gpu, *function))
            call_at_start(gpu, LLVMGetEntryBasicBlock(*function), RUNTIME_STOP_AT_EARLIER_FAULT);
    }
}
