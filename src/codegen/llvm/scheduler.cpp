#include <llvm/CodeGen/Passes.h>
#include <llvm/CodeGen/TargetPassConfig.h>
#include <llvm/Target/RegisterTargetPassConfigCallback.h>

#include <utility>

extern "C" {
#include "codegen/llvm/scheduler.h"
}

using namespace llvm;

static thread_local const void *unscheduled_machine;

static void configure(TargetMachine &machine, PassManagerBase &, TargetPassConfig *passes)
{
    if (std::exchange(unscheduled_machine, nullptr) == &machine)
        passes->disablePass(&MachineSchedulerID);
}

/* LLVM's own option would hold for every target in the process. Its list of callbacks has no lock, and must have been
 * constructed, so the callback joins it when the plugin starts. */
void llvm_prepare_to_skip_scheduler(void)
{
    static const RegisterTargetPassConfigCallback callback(configure);
}

void llvm_skip_scheduler_once(LLVMTargetMachineRef machine)
{
    unscheduled_machine = machine;
}
