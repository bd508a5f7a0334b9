/* Steers any module for an AMD GPU round the faults of LLVM 22's code generator that give wrong code in silence. */
#include "codegen/amdgpu/amdgpu.h"
#include "codegen/amdgpu/analysis.h"
#include "codegen/backends.h"

/* Empty assembly, since llvm.arithmetic.fence cannot be selected for a value that all lanes share. */
static Value hide_in_register(const Ir *ir, Value value, const char *constraints)
{
    LLVMTypeRef type = LLVMTypeOf(value), signature = LLVMFunctionType(type, &type, 1, false);
    Value nothing = LLVMGetInlineAsm(signature, "", 0, constraints, strlen(constraints), false, false,
                                     LLVMInlineAsmDialectATT, false);
    Value hidden = LLVMBuildCall2(ir->builder, signature, nothing, &value, 1, "");
    LLVMAddCallSiteAttribute(hidden, LLVMAttributeFunctionIndex, ir_attribute(ir->context, "memory", 0)); /* none */
    return hidden;
}

Value amdgpu_hide_value(const Ir *ir, Value value)
{
    return hide_in_register(ir, value, "=v,0");
}

static bool has_place_in_frame(Value value)
{
    if (!LLVMIsAAllocaInst(value) || !LLVMIsAConstantInt(LLVMGetOperand(value, 0)))
        return false;
    LLVMBasicBlockRef block = LLVMGetInstructionParent(value);
    return block == LLVMGetEntryBasicBlock(LLVMGetBasicBlockParent(block));
}

/* A place in the frame becomes an operand of whatever uses it, and the stack pointer is added late, without regard to
 * SCC. That loses the carry of a 64-bit sum, and the condition of a select (LLVM pull request 193498). */
static void isolate_places_in_frame(const Ir *ir, Value instruction)
{
    if (!LLVMIsACastInst(instruction) && !LLVMIsASelectInst(instruction))
        return;
    LLVMPositionBuilderBefore(ir->builder, instruction);
    for (unsigned i = 0; i < (unsigned)LLVMGetNumOperands(instruction); i++) {
        if (has_place_in_frame(LLVMGetOperand(instruction, i)))
            LLVMSetOperand(instruction, i, hide_in_register(ir, LLVMGetOperand(instruction, i), "=s,0"));
    }
}

/* A product that is rounded to f16 would become v_fma_mix with +0 for the addend, which turns -0 into +0. */
static void isolate_rounding_to_half(const Ir *ir, Value instruction)
{
    if (!LLVMIsAFPTruncInst(instruction))
        return;
    Value wide = LLVMGetOperand(instruction, 0);
    LLVMTypeRef type = LLVMTypeOf(wide), narrow = LLVMTypeOf(instruction);
    if (!(type == ir->f32 && narrow == ir->f16) &&
        !(type == LLVMVectorType(ir->f32, 2) && narrow == LLVMVectorType(ir->f16, 2)))
        return;
    LLVMPositionBuilderBefore(ir->builder, instruction);
    LLVMSetOperand(instruction, 0, amdgpu_hide_value(ir, wide));
}

/* The hardware's minimum and maximum give NaN for a signalling NaN. LLVM makes the operands quiet first, but forgets to
 * when it fuses two into one of three operands. It drops this again for values that are known to be quiet. */
static void quiet_operands_of_extreme(const Ir *ir, Value instruction)
{
    if (!calls_intrinsic(instruction, "llvm.minimumnum.") && !calls_intrinsic(instruction, "llvm.maximumnum."))
        return;
    LLVMPositionBuilderBefore(ir->builder, instruction);
    for (unsigned i = 0; i < 2; i++)
        LLVMSetOperand(instruction, i, ir_intrinsic(ir, "llvm.canonicalize", VALUES(LLVMGetOperand(instruction, i))));
}

void amdgpu_avoid_llvm_faults(Codegen *codegen, LLVMModuleRef module, LLVMTargetMachineRef machine)
{
    Ir ir = ir_open(module, codegen_builder(codegen));
    bool has_fence = false;
    for (Value function = LLVMGetFirstFunction(module); function; function = LLVMGetNextFunction(function)) {
        for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block; block = LLVMGetNextBasicBlock(block)) {
            for (Value each = LLVMGetFirstInstruction(block), next; each; each = next) {
                next = LLVMGetNextInstruction(each);
                has_fence |= LLVMIsAFenceInst(each) != NULL;
                isolate_rounding_to_half(&ir, each);
                quiet_operands_of_extreme(&ir, each);
                isolate_places_in_frame(&ir, each);
                amdgpu_move_stack_by_hand(&ir, machine, each);
            }
        }
        /* A predicate is a bit of a register that the wave shares. One that goes round a loop can be overwritten for a
         * lane that has left, while other lanes go round again. */
        if (!LLVMIsDeclaration(function))
            llvm_widen_carried_predicates(function);
    }

    /* MachineSink does not see that a fence orders memory, and moves loads past barriers (LLVM issue 181708). */
    if (has_fence)
        llvm_skip_machine_sinking(LLVMGetModuleContext(module));

    /* FixIrreducible breaks the phis where both sides of one branch enter a cycle at its header. With a block on each
     * edge no branch does, and the code generator's own run of that pass finds nothing left to do. */
    if (llvm_has_irreducible_cycle(module)) {
        codegen_run_passes(codegen, module, machine, "function(lower-switch,break-crit-edges,fix-irreducible)");
        codegen_verify(codegen, module);
    }
}
