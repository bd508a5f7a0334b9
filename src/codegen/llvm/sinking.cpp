#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/BlockFrequencyInfo.h>
#include <llvm/Analysis/BranchProbabilityInfo.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/IntrinsicInst.h>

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

namespace
{

/* The instructions of a block that have yet to be given their places. */
struct Postponed {
    SmallPtrSet<Instruction *, 32> all;
    DenseMap<Instruction *, SmallVector<Instruction *, 2>> prefetches; /* that stood before a load, and go with it */

    /* Moves the value to just before `place`, and before that what it needs. */
    void take(Value *value, Instruction &place)
    {
        auto *instruction = dyn_cast<Instruction>(value);
        if (!instruction || !all.erase(instruction))
            return;
        take_operands(*instruction, place);
        for (Instruction *prefetch : prefetches.lookup(instruction))
            take(prefetch, place);
        instruction->moveBefore(place.getIterator());
    }

    void take_operands(Instruction &user, Instruction &place)
    {
        for (Value *operand : user.operands())
            take(operand, place);
    }

    void take_each(SmallVectorImpl<Instruction *> &list, Instruction &place)
    {
        for (Instruction *instruction : list)
            take(instruction, place);
        list.clear();
    }
};

} // namespace

static bool is_prefetch(const Instruction &instruction)
{
    const auto *call = dyn_cast<IntrinsicInst>(&instruction);
    return call && call->getIntrinsicID() == Intrinsic::prefetch;
}

/* No load passes a store, and what only other blocks need comes last. */
static void compute_on_demand(BasicBlock &block)
{
    Postponed postponed;
    SmallVector<Instruction *> pure, loads;
    SmallVector<Instruction *, 2> prefetches;
    for (Instruction &instruction : make_early_inc_range(make_range(block.getFirstInsertionPt(), block.end()))) {
        if (is_prefetch(instruction)) {
            prefetches.push_back(&instruction);
        } else if (may_move(instruction)) {
            pure.push_back(&instruction);
        } else if (isa<LoadInst>(instruction) && !instruction.mayHaveSideEffects()) {
            loads.push_back(&instruction);
            postponed.prefetches[&instruction] = std::exchange(prefetches, {});
        } else {
            postponed.take_each(prefetches, instruction);
            postponed.take_operands(instruction, instruction);
            postponed.take_each(loads, instruction);
            continue;
        }
        postponed.all.insert(&instruction);
    }
    postponed.take_each(pure, *block.getTerminator());
}

void llvm_compute_on_demand(LLVMValueRef handle)
{
    for (BasicBlock &block : *unwrap<Function>(handle))
        compute_on_demand(block);
}
