#include <llvm/CodeGen/TargetLowering.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/IR/OptBisect.h>
#include <llvm/Target/TargetMachine.h>

#include <llvm-c/TargetMachine.h>

extern "C" {
#include "codegen/amdgpu/switches.h"
}

using namespace llvm;

void llvm_skip_machine_sinking(LLVMContextRef context)
{
    static struct : OptPassGate {
        bool shouldRunPass(StringRef name, StringRef) const override
        {
            return name != "machine-sink";
        }
        bool isEnabled() const override
        {
            return true;
        }
    } gate;
    unwrap(context)->setOptPassGate(gate);
}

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
