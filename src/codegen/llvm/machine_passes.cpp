#include <llvm/CodeGen/Passes.h>
#include <llvm/CodeGen/TargetPassConfig.h>
#include <llvm/IR/Module.h>
#include <llvm/Target/RegisterTargetPassConfigCallback.h>

#include <utility>

extern "C" {
#include "codegen/llvm/machine_passes.h"
}

using namespace llvm;

static thread_local const void *wide_machine;
static thread_local bool has_long_function;

static void configure(TargetMachine &machine, PassManagerBase &, TargetPassConfig *passes)
{
    if (std::exchange(wide_machine, nullptr) != &machine)
        return;
    /* A wide value is several registers, whose instructions do not wait for each other. Once registers are short, the
     * scheduler would finish one chain after another instead. */
    passes->disablePass(&MachineSchedulerID);
    /* It compares each constant that it takes out of a loop with all others, and there are no registers for them. */
    if (has_long_function)
        passes->disablePass(&EarlyMachineLICMID);
}

/* LLVM's own options would hold for every target in the process. Its list of callbacks has no lock, and must have been
 * constructed, so the callback joins it when the plugin starts. */
void llvm_prepare_to_skip_passes(void)
{
    static const RegisterTargetPassConfigCallback callback(configure);
}

void llvm_skip_passes_for_wide_code(LLVMTargetMachineRef machine, LLVMModuleRef module)
{
    const unsigned many_instructions = 6000;
    wide_machine = machine;
    has_long_function =
        any_of(*unwrap(module), [](const Function &each) { return each.getInstructionCount() > many_instructions; });
}
