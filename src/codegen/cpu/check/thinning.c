/* Takes out of instrumented code what only the interpreter does: following taints, and keeping the line for a fault.
 * target/abi/cpu_check_wide.h says when a block can do without. */
#include "codegen/cpu/check/instrument.h"

/* Wide code has no need to hear of a thread's end, and counts the barriers itself. */
static bool is_needless(Value call)
{
    HookNumber hook = hook_called_by(call);
    return hook == HOOK_USE || hook == HOOK_TAKE_TAINT || hook == HOOK_EXIT || hook == HOOK_BLOCK_BARRIER ||
           placeholder_called_by(call) == PLACEHOLDER_LINE;
}

void check_thin_out(const CpuModule *cpu)
{
    LLVMTypeRef taint = ir_integer_type(&cpu->ir, TAINT_BITS);
    for (Value function = LLVMGetFirstFunction(cpu->ir.module); function; function = LLVMGetNextFunction(function))
        EACH_INSTRUCTION (call, function) {
            if (hook_called_by(call) != HOOK_COUNT && LLVMTypeOf(call) == taint)
                LLVMReplaceAllUsesWith(call, LLVMConstNull(taint));
            if (is_needless(call))
                LLVMInstructionEraseFromParent(call);
        }
}
