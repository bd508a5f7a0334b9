#include <llvm/Analysis/InlineCost.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>

extern "C" {
#include "codegen/llvm/large_kernels.h"
}

using namespace llvm;

static bool is_called_once(const Function &function)
{
    if (function.isDeclaration() || !function.hasLocalLinkage() || !function.hasOneUse() ||
        function.hasFnAttribute(Attribute::NoInline))
        return false;
    const auto *call = dyn_cast<CallInst>(function.user_back());
    return call && call->getCalledFunction() == &function && call->getFunction() != &function;
}

void llvm_limit_inlining_depth(LLVMModuleRef module, unsigned depth)
{
    SmallVector<std::pair<Function *, unsigned>> callers;
    for (Function &function : *unwrap(module))
        if (!is_called_once(function))
            callers.emplace_back(&function, 0);
    while (!callers.empty()) {
        auto [caller, level] = callers.pop_back_val();
        for (Instruction &instruction : instructions(*caller)) {
            auto *call = dyn_cast<CallInst>(&instruction);
            Function *callee = call ? call->getCalledFunction() : nullptr;
            if (!callee || !is_called_once(*callee))
                continue;
            bool stays = level >= depth && !callee->hasFnAttribute(Attribute::AlwaysInline);
            if (stays)
                callee->addFnAttr(Attribute::NoInline);
            callers.emplace_back(callee, stays ? 0 : level + 1);
        }
    }
}

/* Those are left to LLVM's inliner, which weighs what they do to the caller's stack. */
static bool has_allocas(const Function &function)
{
    return any_of(instructions(function), [](const Instruction &each) { return isa<AllocaInst>(each); });
}

/* LLVM works from the callees up, and so copies the end of a chain of n calls n times. From the callers down, each
 * function is copied once. */
void llvm_inline_single_calls(LLVMModuleRef module)
{
    SmallVector<CallBase *> calls;
    for (Function &function : *unwrap(module)) {
        if (is_called_once(function) && !has_allocas(function))
            continue;
        for (Instruction &instruction : instructions(function))
            if (auto *call = dyn_cast<CallInst>(&instruction))
                calls.push_back(call);
    }
    while (!calls.empty()) {
        CallBase *call = calls.pop_back_val();
        Function *callee = call->getCalledFunction();
        if (!callee || !is_called_once(*callee) || has_allocas(*callee) || !isInlineViable(*callee).isSuccess())
            continue;
        /* The callee's code would otherwise join one ever longer block, which each later call would split again. */
        call->getParent()->splitBasicBlock(call->getNextNode());
        call->getParent()->splitBasicBlock(call);
        InlineFunctionInfo inlined;
        if (!InlineFunction(*call, inlined, true).isSuccess())
            continue;
        calls.append(inlined.InlinedCallSites);
        callee->eraseFromParent();
    }
    /* Later passes look at every block that dominates an instruction. */
    for (Function &function : *unwrap(module))
        for (BasicBlock &block : make_early_inc_range(function))
            MergeBlockIntoPredecessor(&block);
}

/* Several steps of LLVM's code generator take time with the square of a block's length, and unrolled kernels have
 * blocks of many thousand instructions. */
void llvm_cut_long_blocks(LLVMModuleRef module, unsigned piece_length)
{
    for (Function &function : *unwrap(module)) {
        SmallVector<Instruction *> cuts;
        for (BasicBlock &block : function) {
            size_t length = 0;
            for (Instruction &instruction : block) {
                if (isa<PHINode>(instruction) || isa<AllocaInst>(instruction))
                    length = 0;
                else if (++length % piece_length == 0)
                    cuts.push_back(&instruction);
            }
        }
        /* The code generator would join the pieces again, unless their addresses are taken. */
        for (Instruction *cut : reverse(cuts))
            BlockAddress::get(cut->getParent()->splitBasicBlock(cut));
    }
}

LLVMBasicBlockRef llvm_piece_before(LLVMBasicBlockRef piece)
{
    return unwrap(piece)->hasAddressTaken() ? wrap(unwrap(piece)->getSinglePredecessor()) : nullptr;
}
