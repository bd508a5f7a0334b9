/* Several steps of LLVM's code generator take time with the square of a block's length, and unrolled kernels have
 * blocks of many thousand instructions. */
#include <llvm/IR/Constants.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>

extern "C" {
#include "codegen/cpu/long_blocks.h"
}

using namespace llvm;

void cpu_cut_long_blocks(LLVMModuleRef module)
{
    constexpr size_t piece_length = 500;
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
