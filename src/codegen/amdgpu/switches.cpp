/* Turns off two steps of LLVM 22 that give wrong AMD code; docs/amd.md lists the faults. LLVM has no option for either,
 * so each is reached in its own way: the combine of carries by clearing its bits in the target's table, and
 * StructurizeCFG's hoisting by wrapping the function that it asks for an instruction's cost. */
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/CodeGen/TargetLowering.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/Target/TargetMachine.h>

#include <llvm-c/TargetMachine.h>

extern "C" {
#include "codegen/amdgpu/switches.h"
}

using namespace llvm;

/* A target can ask for a combine, but not take that back. An explicit instantiation may name the private set. */
unsigned char *combined_opcodes(TargetLoweringBase &lowering);

template <auto member> struct CombinedOpcodes {
    friend unsigned char *combined_opcodes(TargetLoweringBase &lowering)
    {
        return lowering.*member;
    }
};

template struct CombinedOpcodes<&TargetLoweringBase::TargetDAGCombineArray>;

void llvm_skip_carry_combine(LLVMTargetMachineRef machine, LLVMValueRef function)
{
    const TargetLowering *lowering =
        reinterpret_cast<TargetMachine *>(machine)->getSubtargetImpl(*unwrap<Function>(function))->getTargetLowering();
    for (unsigned opcode : {ISD::UADDO_CARRY, ISD::USUBO_CARRY})
        combined_opcodes(*const_cast<TargetLowering *>(lowering))[opcode / CHAR_BIT] &= ~(1u << opcode % CHAR_BIT);
}

/* StructurizeCFG hoists what has no latency out of an else, and then gives some lanes poison in its place (LLVM pull
 * request 183792). The plugin is linked with --wrap, so that everything has some. */
#define COST_SYMBOL                                                                                                    \
    "_ZNK4llvm19TargetTransformInfo18getInstructionCostEPKNS_4UserENS_8ArrayRefIPKNS_5ValueEEENS0_14TargetCostKindE"
using CostFunction = InstructionCost(const TTI *, const User *, ArrayRef<const Value *>, TTI::TargetCostKind);
CostFunction true_cost asm("__real_" COST_SYMBOL), cost_with_latency asm("__wrap_" COST_SYMBOL);

InstructionCost cost_with_latency(const TTI *target, const User *user, ArrayRef<const Value *> operands,
                                  TTI::TargetCostKind kind)
{
    InstructionCost cost = true_cost(target, user, operands, kind);
    return kind == TTI::TCK_Latency && cost == 0 ? 1 : cost;
}
