#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/BlockFrequencyInfo.h>
#include <llvm/Analysis/BranchProbabilityInfo.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/Instructions.h>

extern "C" {
#include "codegen/llvm/sinking.h"
}

using namespace llvm;

static bool may_move(const Instruction &instruction)
{
    return !instruction.isTerminator() && !isa<PHINode>(instruction) && !isa<AllocaInst>(instruction) &&
           !instruction.mayHaveSideEffects() &&
           (!instruction.mayReadFromMemory() || instruction.hasMetadata(LLVMContext::MD_invariant_load));
}

/* The last block that comes before all of its uses; nullptr if it has none that can be reached. */
static BasicBlock *block_of_uses(const DominatorTree &dominators, Instruction &instruction)
{
    BasicBlock *common = nullptr;
    for (Use &use : instruction.uses()) {
        auto *phi = dyn_cast<PHINode>(use.getUser());
        BasicBlock *block = phi ? phi->getIncomingBlock(use) : cast<Instruction>(use.getUser())->getParent();
        if (dominators.isReachableFromEntry(block))
            common = common ? dominators.findNearestCommonDominator(common, block) : block;
        if (common == instruction.getParent())
            break;
    }
    return common;
}

void llvm_sink_into_rare_blocks(LLVMValueRef handle)
{
    const uint64_t times_rarer = 3;
    Function &function = *unwrap<Function>(handle);
    DominatorTree dominators(function);
    LoopInfo loops(dominators);
    BranchProbabilityInfo probabilities(function, loops, nullptr, &dominators);
    BlockFrequencyInfo frequencies(function, probabilities, loops);
    for (BasicBlock *block : post_order(&function)) {
        uint64_t rare = frequencies.getBlockFreq(block).getFrequency() / times_rarer;
        for (Instruction &instruction : make_early_inc_range(reverse(*block))) {
            BasicBlock *target = may_move(instruction) ? block_of_uses(dominators, instruction) : nullptr;
            if (target && target != block && frequencies.getBlockFreq(target).getFrequency() <= rare)
                instruction.moveBefore(*target, target->getFirstInsertionPt());
        }
    }
}
