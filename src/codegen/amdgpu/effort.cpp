/* Some optional steps of LLVM's code generator take time with the square of a function's size, and gain little. A
 * function that is large in the way that makes one of them slow goes without it. LLVM's options would reach every
 * function, so the steps are stopped at the gate that it offers for bisecting passes. */
#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/OptBisect.h>

extern "C" {
#include "codegen/amdgpu/effort.h"
}

using namespace llvm;

namespace
{

struct Extent {
    bool has_many_blocks, has_long_chain, is_crowded;
};

/* Of the function that this thread is generating code for. */
thread_local Extent current;

/* The most values that are made and last used in the block, and are live at once. */
size_t most_local_values(const BasicBlock &block)
{
    SmallPtrSet<const Value *, 32> live;
    size_t most = 0;
    for (const Instruction &instruction : reverse(block)) {
        live.erase(&instruction);
        for (const Value *operand : instruction.operands()) {
            const auto *source = dyn_cast<Instruction>(operand);
            if (source && source->getParent() == &block && !isa<PHINode>(instruction))
                live.insert(source);
        }
        most = std::max<size_t>(most, live.size());
    }
    return most;
}

/* Of integer operations, each of which takes the result of the one before. */
unsigned longest_chain(const Function &function)
{
    DenseMap<const Value *, unsigned> lengths;
    unsigned longest = 0;
    for (const Instruction &each : instructions(function)) {
        if (!isa<BinaryOperator>(each) || !each.getType()->isIntegerTy())
            continue;
        unsigned length = 1 + std::max(lengths.lookup(each.getOperand(0)), lengths.lookup(each.getOperand(1)));
        lengths[&each] = length;
        longest = std::max(longest, length);
    }
    return longest;
}

Extent measure(const Function &function)
{
    enum { MANY_BLOCKS = 300, LONG_CHAIN = 200, VECTOR_REGISTERS = 256 };
    return {function.size() > MANY_BLOCKS, longest_chain(function) > LONG_CHAIN,
            any_of(function, [](const BasicBlock &block) { return most_local_values(block) > VECTOR_REGISTERS; })};
}

struct Gate final : OptPassGate {
    StringMap<Extent> functions; /* by the words in which LLVM describes them to a gate */
    bool skips_machine_sinking = false;

    bool shouldRunPass(StringRef pass, StringRef description) const override
    {
        if (auto function = functions.find(description); function != functions.end())
            current = function->second;
        /* This one leaves a copy in every else, and the coalescer walks the whole function for each. */
        if (pass == "si-opt-vgpr-liverange")
            return !current.has_many_blocks;
        /* These follow each chain of integer arithmetic from its end to its start, for each of its links. */
        if (pass == "slsr" || pass == "nary-reassociate")
            return !current.has_long_chain;
        return !(skips_machine_sinking && pass == "machine-sink");
    }

    bool isEnabled() const override
    {
        return true;
    }
};

} // namespace

void *llvm_limit_effort(LLVMModuleRef module, bool skips_machine_sinking)
{
    auto *gate = new Gate;
    gate->skips_machine_sinking = skips_machine_sinking;
    for (const Function &function : *unwrap(module))
        gate->functions[("function (" + function.getName() + ")").str()] = measure(function);
    unwrap(module)->getContext().setOptPassGate(*gate);
    return gate;
}

void llvm_end_effort_limit(void *limit)
{
    delete static_cast<Gate *>(limit);
    current = {};
}

/* Before the register allocator evicts a value, it tries that value in every other register. Where more values are
 * live than there are registers, this fails every time. The plugin is linked with --wrap to say no there. */
#define REASSIGNMENT_SYMBOL "_ZNK4llvm19TargetSubtargetInfo25enableRALocalReassignmentENS_15CodeGenOptLevelE"
using Question = bool(const TargetSubtargetInfo *, CodeGenOptLevel);
Question target_reassigns asm("__real_" REASSIGNMENT_SYMBOL), reassigns asm("__wrap_" REASSIGNMENT_SYMBOL);

bool reassigns(const TargetSubtargetInfo *target, CodeGenOptLevel level)
{
    return !current.is_crowded && target_reassigns(target, level);
}
