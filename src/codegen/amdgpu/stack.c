/* PTX's alloca, stacksave and stackrestore. LLVM takes the stack pointer to count the bytes of a whole wave. Where it
 * counts a lane's, as on RDNA 3, CDNA 3 and later, LLVM 22 allocates 32 or 64 times too much, and rounds a saved
 * pointer down into the frame. There the register is moved by hand. */
#include "codegen/amdgpu/amdgpu.h"

enum { STACK_ALIGNMENT = 16 };

static Value call_assembly(const Ir *ir, LLVMTypeRef result, const char *text, const char *constraints,
                           Value *arguments, unsigned count)
{
    LLVMTypeRef parameter = ir->i32, type = LLVMFunctionType(result, &parameter, count, false);
    Value assembly = LLVMGetInlineAsm(type, text, strlen(text), constraints, strlen(constraints), true, false,
                                      LLVMInlineAsmDialectATT, false);
    return LLVMBuildCall2(ir->builder, type, assembly, arguments, count, "");
}

/* An allocation of a size that LLVM cannot know to be 0. It makes the function keep a frame pointer, and the kernel ask
 * for a stack. */
static Value stack_top(const Ir *ir)
{
    Value top =
        LLVMBuildArrayAlloca(ir->builder, ir->i8, call_assembly(ir, ir->i32, "s_mov_b32 $0, 0", "=s", NULL, 0), "");
    LLVMSetAlignment(top, 1);
    return ir_from_pointer(ir, top, ir->i32);
}

/* The lanes of a wave share the register, so it serves the one that needs most. */
static void set_stack_top(const Ir *ir, Value top)
{
    Value highest = ir_intrinsic(ir, "llvm.amdgcn.wave.reduce.umax", VALUES(top, ir_i32(ir, 0)));
    call_assembly(ir, ir->i32, "s_mov_b32 $0, $1", "={s32},s,~{memory}", VALUES(highest));
}

static Value round_up(const Ir *ir, Value value, int64_t alignment)
{
    return ir_and_by(ir, ir_add_by(ir, value, alignment - 1), -alignment);
}

static bool is_dynamic_alloca(const Ir *ir, Value instruction)
{
    if (!LLVMIsAAllocaInst(instruction) || LLVMGetAllocatedType(instruction) != ir->i8)
        return false;
    return !LLVMIsAConstantInt(LLVMGetOperand(instruction, 0)) ||
           LLVMGetInstructionParent(instruction) != LLVMGetEntryBasicBlock(function_holding(instruction));
}

static void resolve(const Ir *ir, Value instruction)
{
    LLVMPositionBuilderBefore(ir->builder, instruction);
    if (is_dynamic_alloca(ir, instruction)) {
        Value start = round_up(ir, stack_top(ir), LLVMGetAlignment(instruction));
        set_stack_top(ir, round_up(ir, ir_add(ir, start, LLVMGetOperand(instruction, 0)), STACK_ALIGNMENT));
        replace_call(instruction, ir_to_pointer(ir, start, LLVMTypeOf(instruction)));
    } else if (calls_intrinsic(instruction, "llvm.stacksave")) {
        replace_call(instruction, ir_to_pointer(ir, stack_top(ir), LLVMTypeOf(instruction)));
    } else if (calls_intrinsic(instruction, "llvm.stackrestore")) {
        set_stack_top(ir, ir_from_pointer(ir, LLVMGetOperand(instruction, 0), ir->i32));
        replace_call(instruction, NULL);
    }
}

void amdgpu_resolve_dynamic_stack(Amdgpu *gpu)
{
    if (!gpu->stack_counts_lanes)
        return;
    for (Value function = LLVMGetFirstFunction(gpu->ir->module); function; function = LLVMGetNextFunction(function)) {
        Values instructions = instructions_of(gpu, function);
        VECTOR_EACH (instruction, instructions)
            resolve(gpu->ir, *instruction);
    }
}
