/* For the option "check": tells the runtime of every access to memory, and of every local variable's life. */
#include "codegen/cpu/threads.h"

#include <llvm-c/Target.h>

/* A table of the lowering's own, such as one for a transcendental function. */
static bool reads_own_table(Value pointer)
{
    while (LLVMIsAGetElementPtrInst(pointer) || LLVMIsAConstantExpr(pointer))
        pointer = LLVMGetOperand(pointer, 0);
    return LLVMIsAGlobalVariable(pointer) && LLVMIsGlobalConstant(pointer) &&
           LLVMGetLinkage(pointer) != LLVMExternalLinkage;
}

static CpuSpace space_of(Value pointer)
{
    switch (cpu_space_of(pointer)) {
    case ADDRESS_GENERIC: return CPU_SPACE_GENERIC;
    case ADDRESS_SHARED: return CPU_SPACE_SHARED;
    case ADDRESS_LOCAL: return CPU_SPACE_LOCAL;
    default: return CPU_SPACE_GLOBAL;
    }
}

static void check_access(const Ir *ir, const ThreadFunction *function, Value access, Value pointer)
{
    bool writes = !LLVMIsALoadInst(access);
    uint64_t size = LLVMStoreSizeOfType(LLVMGetModuleDataLayout(ir->module), cpu_moved_type(access));
    CPU_CALL(ir, function->block, check, ir->none,
             VALUES(function->thread, pointer, ir_i32(ir, (int64_t)size), ir_i32(ir, LLVMGetAlignment(access)),
                    ir_i32(ir, space_of(pointer)), ir_i32(ir, writes)));
}

/* The record lives where the variable does, so that both go with the same frame or stackrestore. */
static void declare_local(const Threads *threads, const ThreadFunction *function, Value alloca)
{
    const Ir *ir = threads->ir;
    LLVMPositionBuilderBefore(ir->builder, LLVMGetNextInstruction(alloca));
    Value record = LLVMBuildAlloca(ir->builder, LLVMArrayType2(ir->i64, sizeof(CpuLocal) / sizeof(uint64_t)), "");
    if (is_fixed_alloca(threads, alloca))
        LLVMPositionBuilderBefore(ir->builder, function->body);
    CPU_CALL(ir, function->block, declare_local, ir->none,
             VALUES(function->thread, record, alloca, alloca_bytes(threads, alloca)));
}

static bool restores_stack(Value instruction)
{
    static const char name[] = "llvm.stackrestore";
    return LLVMIsAIntrinsicInst(instruction) &&
           LLVMGetIntrinsicID(LLVMGetCalledValue(instruction)) == LLVMLookupIntrinsicID(name, sizeof name - 1);
}

void threads_add_checks(const Threads *threads, const ThreadFunction *function)
{
    const Ir *ir = threads->ir;
    VECTOR_EACH (item, function->instructions) {
        Value instruction = *item, pointer = cpu_accessed_pointer(instruction), dead_below = NULL;
        LLVMPositionBuilderBefore(ir->builder, instruction);
        if (pointer && !reads_own_table(pointer))
            check_access(ir, function, instruction, pointer);
        else if (LLVMIsAAllocaInst(instruction))
            declare_local(threads, function, instruction);
        else if (restores_stack(instruction))
            dead_below = LLVMGetOperand(instruction, 0);
        else if (LLVMIsAReturnInst(instruction))
            dead_below = ir_call(ir, "llvm.frameaddress.p0", LLVMTypeOf(function->thread), VALUES(ir_i32(ir, 0)));
        if (dead_below)
            CPU_CALL(ir, function->block, forget_locals, ir->none, VALUES(function->thread, dead_below));
    }
}
