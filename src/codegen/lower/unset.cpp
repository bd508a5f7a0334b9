#include <llvm/IR/Constants.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/Instructions.h>

#include <llvm-c/Core.h>

extern "C" {
#include "codegen/lower/unset.h"
}

using namespace llvm;

/* Only one store is looked for: a second would take the variable off mem2reg's fast path, and later ones cost little.
 */
static bool is_set_once_before_use(const AllocaInst *variable, const DominatorTree &tree)
{
    const auto *store = find_singleton<const StoreInst>(
        variable->users(), [](const User *user, bool) { return dyn_cast<StoreInst>(user); });
    return store && all_of(variable->users(), [&](const User *user) {
               return user == store || tree.dominates(store, cast<Instruction>(user));
           });
}

void llvm_zero_unset_variables(LLVMValueRef function, const LLVMValueRef *variables, size_t count)
{
    DominatorTree tree(*unwrap<Function>(function));
    for (LLVMValueRef each : ArrayRef(variables, count)) {
        auto *variable = unwrap<AllocaInst>(each);
        if (!is_set_once_before_use(variable, tree))
            new StoreInst(Constant::getNullValue(variable->getAllocatedType()), variable,
                          variable->getParent()->getTerminator()->getIterator());
    }
}
