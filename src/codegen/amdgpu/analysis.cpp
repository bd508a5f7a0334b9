#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/Analysis/CycleAnalysis.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/Analysis/UniformityAnalysis.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PassInstrumentation.h>
#include <llvm/Support/KnownBits.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Utils/Local.h>

#include <llvm-c/TargetMachine.h>

extern "C" {
#include "codegen/amdgpu/analysis.h"
}

void llvm_find_divergent_branches(LLVMTargetMachineRef machine, const LLVMBasicBlockRef *blocks, size_t count,
                                  bool *is_divergent)
{
    llvm::Function &function = *llvm::unwrap(blocks[0])->getParent();
    llvm::FunctionAnalysisManager analyses;
    analyses.registerPass([&] { return reinterpret_cast<llvm::TargetMachine *>(machine)->getTargetIRAnalysis(); });
    analyses.registerPass([] { return llvm::PassInstrumentationAnalysis(); });
    analyses.registerPass([] { return llvm::DominatorTreeAnalysis(); });
    analyses.registerPass([] { return llvm::CycleAnalysis(); });
    analyses.registerPass([] { return llvm::UniformityInfoAnalysis(); });
    llvm::UniformityInfo &uniformity = analyses.getResult<llvm::UniformityInfoAnalysis>(function);
    for (size_t i = 0; i < count; i++)
        is_divergent[i] = uniformity.hasDivergentTerminator(*llvm::unwrap(blocks[i]));
}

unsigned llvm_stack_pointer_unit(LLVMTargetMachineRef machine, LLVMValueRef function)
{
    const llvm::TargetSubtargetInfo *gpu =
        reinterpret_cast<llvm::TargetMachine *>(machine)->getSubtargetImpl(*llvm::unwrap<llvm::Function>(function));
    if (gpu->checkFeatures("+architected-flat-scratch") ||
        gpu->checkFeatures("+enable-flat-scratch,+flat-scratch-insts"))
        return 1;
    return gpu->checkFeatures("+wavefrontsize64") ? 64 : 32;
}

unsigned llvm_significant_bits(LLVMValueRef instruction, unsigned operand)
{
    auto *user = llvm::unwrap<llvm::Instruction>(instruction);
    return llvm::ComputeMaxSignificantBits(user->getOperand(operand), user->getDataLayout(), nullptr, user);
}

uint64_t llvm_known_ones(LLVMValueRef instruction, unsigned operand)
{
    auto *user = llvm::unwrap<llvm::Instruction>(instruction);
    return llvm::computeKnownBits(user->getOperand(operand), user->getDataLayout(), nullptr, user).One.getZExtValue();
}

bool llvm_is_recursive(LLVMValueRef function)
{
    const llvm::Function *start = llvm::unwrap<llvm::Function>(function);
    llvm::SmallPtrSet<const llvm::Function *, 16> seen;
    llvm::SmallVector<const llvm::Function *> pending = {start};
    while (!pending.empty()) {
        for (const llvm::User *user : pending.pop_back_val()->users()) {
            const auto *call = llvm::dyn_cast<llvm::CallBase>(user);
            if (call && call->getFunction() == start)
                return true;
            if (call && seen.insert(call->getFunction()).second)
                pending.push_back(call->getFunction());
        }
    }
    return false;
}

bool llvm_has_irreducible_cycle(LLVMModuleRef module)
{
    for (llvm::Function &function : *llvm::unwrap(module)) {
        if (function.isDeclaration())
            continue;
        llvm::CycleInfo cycles;
        cycles.compute(function);
        for (llvm::Cycle *outermost : cycles.toplevel_cycles()) {
            if (!llvm::all_of(llvm::depth_first(outermost), [](llvm::Cycle *cycle) { return cycle->isReducible(); }))
                return true;
        }
    }
    return false;
}

static void widen_predicate(llvm::PHINode *narrow)
{
    llvm::IRBuilder<> builder(narrow);
    llvm::PHINode *wide = builder.CreatePHI(builder.getInt32Ty(), narrow->getNumIncomingValues());
    for (llvm::BasicBlock *from : narrow->blocks()) {
        builder.SetInsertPoint(from->getTerminator());
        int earlier = wide->getBasicBlockIndex(from); /* a switch may come here twice */
        wide->addIncoming(earlier >= 0 ? wide->getIncomingValue(earlier)
                                       : builder.CreateZExt(narrow->getIncomingValueForBlock(from), wide->getType()),
                          from);
    }
    builder.SetInsertPoint(narrow->getParent()->getFirstInsertionPt());
    narrow->replaceAllUsesWith(builder.CreateIsNotNull(wide));
    narrow->eraseFromParent();
}

void llvm_widen_carried_predicates(LLVMValueRef function)
{
    llvm::CycleInfo cycles;
    cycles.compute(*llvm::unwrap<llvm::Function>(function));
    for (llvm::Cycle *outermost : cycles.toplevel_cycles()) {
        for (llvm::Cycle *cycle : llvm::depth_first(outermost)) {
            for (llvm::BasicBlock *entry : cycle->entries()) {
                for (llvm::PHINode &phi : llvm::make_early_inc_range(entry->phis())) {
                    if (phi.getType()->isIntegerTy(1))
                        widen_predicate(&phi);
                }
            }
        }
    }
}

LLVMBasicBlockRef llvm_split_block(LLVMValueRef instruction)
{
    auto *first = llvm::unwrap<llvm::Instruction>(instruction);
    return llvm::wrap(first->getParent()->splitBasicBlock(first));
}

void llvm_demote_undominated(LLVMValueRef function)
{
    auto *body = llvm::unwrap<llvm::Function>(function);
    llvm::DominatorTree dominators(*body);
    llvm::SmallVector<llvm::Instruction *> broken;
    for (llvm::Instruction &each : llvm::instructions(body)) {
        if (llvm::any_of(each.uses(), [&](llvm::Use &use) { return !dominators.dominates(&each, use); }))
            broken.push_back(&each);
    }
    for (llvm::Instruction *each : broken)
        llvm::DemoteRegToStack(*each);
}
