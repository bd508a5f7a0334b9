/* Dynamic allocas, stacksave and stackrestore, which LLVM 22 gets wrong on every GPU. Where the stack pointer counts
 * the bytes of a whole wave, it gives that count to a lane as its address. Where it counts a lane's, as on RDNA 3, CDNA
 * 3 and later, it allocates 32 or 64 times too much, and rounds a saved pointer down into the frame. So the register is
 * moved by hand. `unit` is what it counts for one byte of each lane.
 *
 * The lanes of a wave share the register, but allocate and restore at different times. So each lane keeps its own top
 * of the stack in a variable, and the register only ever rises to the highest of them, for calls to start above. */
#include "codegen/amdgpu/amdgpu.h"
#include "codegen/amdgpu/analysis.h"

enum { STACK_ALIGNMENT = 16 };

static Value call_assembly(const Ir *ir, LLVMTypeRef result, const char *text, const char *constraints,
                           Value *arguments, unsigned count)
{
    LLVMTypeRef parameter = ir->i32, type = LLVMFunctionType(result, &parameter, count, false);
    Value assembly = LLVMGetInlineAsm(type, text, strlen(text), constraints, strlen(constraints), true, false,
                                      LLVMInlineAsmDialectATT, false);
    return LLVMBuildCall2(ir->builder, type, assembly, arguments, count, "");
}

/* An allocation of a size that LLVM cannot know to be 0 gives the register's value. It also makes the function keep a
 * frame pointer, and the kernel ask for a stack. */
static Value stack_top(const Ir *ir, unsigned unit)
{
    Value top =
        LLVMBuildArrayAlloca(ir->builder, ir->i8, call_assembly(ir, ir->i32, "s_mov_b32 $0, 0", "=s", NULL, 0), "");
    LLVMSetAlignment(top, 1);
    return ir_udiv_by(ir, ir_from_pointer(ir, top, ir->i32), unit);
}

static void raise_stack_top(const Ir *ir, unsigned unit, Value lane_top)
{
    Value top = ir_intrinsic(ir, "llvm.umax", VALUES(lane_top, stack_top(ir, unit)));
    Value highest = ir_intrinsic(ir, "llvm.amdgcn.wave.reduce.umax", VALUES(ir_mul_by(ir, top, unit), ir_i32(ir, 0)));
    call_assembly(ir, ir->i32, "s_mov_b32 $0, $1", "={s32},s,~{memory}", VALUES(highest));
}

static Value round_up(const Ir *ir, Value value, int64_t alignment)
{
    return ir_and_by(ir, ir_add_by(ir, value, alignment - 1), -alignment);
}

bool amdgpu_is_dynamic_alloca(Value instruction)
{
    if (!LLVMIsAAllocaInst(instruction))
        return false;
    return !LLVMIsAConstantInt(LLVMGetOperand(instruction, 0)) ||
           LLVMGetInstructionParent(instruction) != LLVMGetEntryBasicBlock(function_holding(instruction));
}

static Value allocate(const Ir *ir, unsigned unit, Value top, Value alloca)
{
    uint64_t element_size = LLVMABISizeOfType(LLVMGetModuleDataLayout(ir->module), LLVMGetAllocatedType(alloca));
    Value size = ir_mul_by(ir, ir_resize(ir, LLVMGetOperand(alloca, 0), ir->i32, false), (int64_t)element_size);
    Value start = round_up(ir, ir_load(ir, ir->i32, top, 4), LLVMGetAlignment(alloca));
    Value end = round_up(ir, ir_add(ir, start, size), STACK_ALIGNMENT);
    ir_store(ir, end, top, 4);
    raise_stack_top(ir, unit, end);
    return start;
}

static bool moves_stack(Value instruction)
{
    return amdgpu_is_dynamic_alloca(instruction) || calls_intrinsic(instruction, "llvm.stackrestore") ||
           calls_intrinsic(instruction, "llvm.stacksave");
}

/* `top` is the lane's variable. */
static void replace_stack_move(const Ir *ir, unsigned unit, Value top, Value instruction)
{
    LLVMPositionBuilderBefore(ir->builder, instruction);
    if (calls_intrinsic(instruction, "llvm.stackrestore")) {
        ir_store(ir, ir_from_pointer(ir, LLVMGetOperand(instruction, 0), ir->i32), top, 4);
        replace_call(instruction, NULL);
    } else {
        Value address =
            LLVMIsAAllocaInst(instruction) ? allocate(ir, unit, top, instruction) : ir_load(ir, ir->i32, top, 4);
        replace_call(instruction, ir_to_pointer(ir, address, LLVMTypeOf(instruction)));
    }
}

static Value start_lane_top(const Ir *ir, unsigned unit, Value function)
{
    LLVMPositionBuilderBefore(ir->builder, LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(function)));
    Value top = LLVMBuildAlloca(ir->builder, ir->i32, "");
    ir_store(ir, stack_top(ir, unit), top, 4);
    return top;
}

bool amdgpu_move_stack_by_hand(const Ir *ir, LLVMTargetMachineRef machine, Value function)
{
    Value top = NULL;
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block; block = LLVMGetNextBasicBlock(block)) {
        for (Value each = LLVMGetFirstInstruction(block), next; each; each = next) {
            next = LLVMGetNextInstruction(each);
            if (!moves_stack(each))
                continue;
            unsigned unit = llvm_stack_pointer_unit(machine, function);
            top = top ? top : start_lane_top(ir, unit, function);
            replace_stack_move(ir, unit, top, each);
        }
    }
    return top != NULL;
}
