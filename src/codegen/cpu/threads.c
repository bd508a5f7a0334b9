/* The thread path: every scalar function gets its CpuThread as a last parameter, so that a kernel becomes the entry
 * that the device calls once for each thread. */
#include "codegen/cpu/threads.h"

#include <llvm-c/Target.h>

enum {
    MAX_FIXED_ALLOCA_BYTES = 512 << 10, /* all the local memory that a GPU's thread can have */
    SPILL_BYTES = 16,                   /* a bound on what one instruction adds to a frame */
    FRAME_BYTES = 256                   /* and on the rest: saved registers, the return address, the red zone */
};

Value thread_number(const Ir *ir, Value thread)
{
    Value warp = cpu_load_fixed(ir, ir->i32, thread, offsetof(CpuThread, warp));
    return ir_add(ir, ir_mul_by(ir, warp, WARP_SIZE), cpu_load_fixed(ir, ir->i32, thread, offsetof(CpuThread, lane)));
}

void threads_call_helper(const Threads *threads, const char *name,
                         void (*build)(const Ir *ir, Value thread, Value amount), Value thread, Value amount)
{
    const Ir *ir = threads->ir;
    Value helper = LLVMGetCalledValue(ir_call(ir, name, ir->none, VALUES(thread, amount)));
    if (!LLVMIsDeclaration(helper))
        return;
    LLVMSetLinkage(helper, LLVMInternalLinkage);
    ir_add_attribute(helper, "alwaysinline");
    Ir inside = ir_open(ir->module, codegen_builder(threads->cpu->codegen));
    LLVMPositionBuilderAtEnd(inside.builder, LLVMAppendBasicBlockInContext(ir->context, helper, ""));
    build(&inside, LLVMGetParam(helper, 0), LLVMGetParam(helper, 1));
    LLVMBuildRetVoid(inside.builder);
}

/* ---- The thread parameter ---- */

static LLVMTypeRef with_thread_parameter(const Threads *threads, LLVMTypeRef type)
{
    unsigned count = LLVMCountParamTypes(type);
    LLVMTypeRef *parameters = ARENA_ARRAY(threads->arena, LLVMTypeRef, count + 1);
    LLVMGetParamTypes(type, parameters);
    parameters[count] = ir_pointer_type(threads->ir, ADDRESS_GENERIC);
    return LLVMFunctionType(LLVMGetReturnType(type), parameters, count + 1, false);
}

/* The new name cannot be that of a routine which LLVM calls or knows. */
static Value add_thread_parameter(const Threads *threads, Value old)
{
    size_t length;
    const char *name = arena_printf(threads->arena, "thread.%s", LLVMGetValueName2(old, &length));
    Value function =
        LLVMAddFunction(threads->ir->module, name, with_thread_parameter(threads, LLVMGlobalGetValueType(old)));
    LLVMSetLinkage(function, LLVMInternalLinkage);
    for (LLVMBasicBlockRef block; (block = LLVMGetFirstBasicBlock(old));) {
        LLVMRemoveBasicBlockFromParent(block);
        LLVMAppendExistingBasicBlock(function, block);
    }
    for (unsigned i = 0; i < LLVMCountParams(old); i++)
        LLVMReplaceAllUsesWith(LLVMGetParam(old, i), LLVMGetParam(function, i));
    LLVMReplaceAllUsesWith(old, function);
    for (size_t i = 0; i < threads->cpu->kernel_count; i++)
        if (threads->cpu->kernels[i].thread_entry == old)
            threads->cpu->kernels[i].thread_entry = function;
    LLVMDeleteFunction(old);
    return function;
}

static bool calls_scalar_code(Value instruction)
{
    if (!LLVMIsACallInst(instruction))
        return false;
    Value callee = LLVMGetCalledValue(instruction);
    return !LLVMIsAFunction(callee) || !LLVMIsDeclaration(callee);
}

static Value pass_thread(const Threads *threads, Value thread, Value old)
{
    unsigned count = LLVMGetNumArgOperands(old);
    Value *arguments = ARENA_ARRAY(threads->arena, Value, count + 1);
    for (unsigned i = 0; i < count; i++)
        arguments[i] = LLVMGetOperand(old, i);
    arguments[count] = thread;
    LLVMPositionBuilderBefore(threads->ir->builder, old);
    Value call = LLVMBuildCall2(threads->ir->builder, with_thread_parameter(threads, LLVMGetCalledFunctionType(old)),
                                LLVMGetCalledValue(old), arguments, count + 1, "");
    LLVMReplaceAllUsesWith(old, call);
    LLVMInstructionEraseFromParent(old);
    return call;
}

static void list_instructions(const Threads *threads, ThreadFunction *function)
{
    EACH_INSTRUCTION (at, function->function) {
        Value instruction = calls_scalar_code(at) ? pass_thread(threads, function->thread, at) : at;
        VECTOR_PUSH(threads->arena, function->instructions, instruction);
    }
}

/* ---- Frames ---- */

static uint64_t element_bytes(const Threads *threads, Value alloca)
{
    return LLVMABISizeOfType(LLVMGetModuleDataLayout(threads->ir->module), LLVMGetAllocatedType(alloca));
}

Value alloca_bytes(const Threads *threads, Value alloca)
{
    const Ir *ir = threads->ir;
    Value count = ir_resize(ir, LLVMGetOperand(alloca, 0), ir->i64, false);
    return ir_mul_by(ir, count, (int64_t)element_bytes(threads, alloca));
}

bool is_fixed_alloca(const Threads *threads, Value instruction)
{
    if (!LLVMIsAAllocaInst(instruction) || !LLVMIsAConstantInt(LLVMGetOperand(instruction, 0)))
        return false;
    LLVMBasicBlockRef block = LLVMGetInstructionParent(instruction);
    return block == LLVMGetEntryBasicBlock(LLVMGetBasicBlockParent(block)) &&
           LLVMConstIntGetZExtValue(alloca_bytes(threads, instruction)) <= MAX_FIXED_ALLOCA_BYTES;
}

/* Fixed allocas go first, since a helper that is inlined before one would move it out of the entry block. */
static void begin_function(const Threads *threads, ThreadFunction *function)
{
    const Ir *ir = threads->ir;
    Value *first = function->instructions.items;
    while (is_fixed_alloca(threads, *first))
        first++;
    function->body = *first;
    LLVMPositionBuilderBefore(ir->builder, function->body);
    VECTOR_EACH (instruction, function->instructions) {
        if (instruction > first && is_fixed_alloca(threads, *instruction)) {
            LLVMInstructionRemoveFromParent(*instruction);
            LLVMInsertIntoBuilder(ir->builder, *instruction);
        }
    }
    LLVMTypeRef pointer = ir_pointer_type(ir, ADDRESS_GENERIC);
    function->block = thread_block(ir, function->thread);
    function->shared = cpu_load_fixed(ir, pointer, function->block, offsetof(CpuBlock, shared));
    function->local = cpu_load_fixed(ir, pointer, function->thread, offsetof(CpuThread, local));
}

static void build_stack_check(const Ir *ir, Value thread, Value bytes)
{
    LLVMTypeRef pointer = ir_pointer_type(ir, ADDRESS_GENERIC);
    Value top = ir_from_pointer(ir, ir_call(ir, "llvm.stacksave.p0", pointer, NULL, 0), ir->i64);
    Value limit = cpu_load_fixed(ir, ir->i64, thread, offsetof(CpuThread, local));
    Value room = ir_intrinsic(ir, "llvm.usub.sat", VALUES(top, limit));
    LLVMBasicBlockRef after = ir_if(ir, ir_compare(ir, LLVMIntULE, room, bytes));
    Value block = thread_block(ir, thread);
    CPU_CALL(ir, block, fault, ir->none,
             VALUES(block, thread_number(ir, thread), ir_i32(ir, GPULINK_FAULT_STACK), ir_i32(ir, 0)));
    LLVMBuildUnreachable(ir->builder);
    LLVMPositionBuilderAtEnd(ir->builder, after);
}

static void check_stack_before(const Threads *threads, const ThreadFunction *function, Value instruction)
{
    const Ir *ir = threads->ir;
    LLVMPositionBuilderBefore(ir->builder, instruction);
    Value bytes = ir_i64(ir, 0);
    if (LLVMIsAAllocaInst(instruction))
        bytes = ir_intrinsic(ir, "llvm.uadd.sat",
                             VALUES(alloca_bytes(threads, instruction), ir_i64(ir, LLVMGetAlignment(instruction))));
    threads_call_helper(threads, "gpulink.check.stack", build_stack_check, function->thread, bytes);
}

/* Returns the bytes of the fixed allocas. */
static uint64_t guard_stack(const Threads *threads, const ThreadFunction *function)
{
    uint64_t fixed_bytes = 0;
    if (LLVMGetFirstUse(function->function))
        check_stack_before(threads, function, function->body);
    VECTOR_EACH (instruction, function->instructions) {
        if (is_fixed_alloca(threads, *instruction))
            fixed_bytes +=
                LLVMConstIntGetZExtValue(alloca_bytes(threads, *instruction)) + LLVMGetAlignment(*instruction);
        else if (LLVMIsAAllocaInst(*instruction))
            check_stack_before(threads, function, *instruction);
    }
    return fixed_bytes;
}

/* ---- The whole ---- */

static void take_functions(Threads *threads)
{
    for (Value function = LLVMGetFirstFunction(threads->ir->module); function; function = LLVMGetNextFunction(function))
        if (cpu_is_scalar(function))
            VECTOR_PUSH(threads->arena, threads->functions, (ThreadFunction){function});
    VECTOR_EACH (function, threads->functions) {
        function->function = add_thread_parameter(threads, function->function);
        function->thread = LLVMGetLastParam(function->function);
        map_put_pointer(&threads->by_value, threads->arena, function->function, function);
    }
    VECTOR_EACH (function, threads->functions)
        list_instructions(threads, function);
}

void threads_compile(CpuModule *cpu)
{
    Threads threads = {cpu, cpu->codegen->arena, &cpu->ir};
    take_functions(&threads);
    threads_find_traits(&threads);
    uint64_t stack_bytes = 0;
    VECTOR_EACH (function, threads.functions) {
        begin_function(&threads, function);
        stack_bytes += guard_stack(&threads, function) + function->instructions.count * SPILL_BYTES + FRAME_BYTES;
        if (cpu->checked)
            threads_add_checks(&threads, function);
        threads_add_waits(&threads, function);
        VECTOR_EACH (instruction, function->instructions) {
            if (placeholder_called_by(*instruction) != PLACEHOLDER_NONE)
                threads_resolve_placeholder(&threads, function, *instruction);
        }
    }
    VECTOR_EACH (function, threads.functions)
        threads_resolve_windows(&threads, function);
    if (stack_bytes > INT32_MAX)
        codegen_fail(cpu->codegen, GPULINK_ERROR_LIMIT, "a thread would need a stack of more than 2 GiB");
    for (CpuKernelCode *kernel = cpu->kernels; kernel < cpu->kernels + cpu->kernel_count; kernel++) {
        if (!kernel->thread_entry)
            continue;
        const ThreadFunction *entry = map_get_pointer(&threads.by_value, kernel->thread_entry);
        kernel->thread_record = (CpuKernel){.path = CPU_PATH_THREADS,
                                            .flags = entry->traits & TRAIT_POLLS ? CPU_KERNEL_POLLS : 0,
                                            .stack_bytes = (uint32_t)stack_bytes};
    }
}
