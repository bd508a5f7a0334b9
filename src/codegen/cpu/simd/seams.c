/* Simplifies scalar code that has been specialised, without losing the lock step of its lanes.
 *
 * LLVM sees a single thread. Once it knows that a load has the address of an earlier store, it hands the stored value
 * on, although a higher lane may have stored there too. So a seam follows each store while the passes run. */
#include "codegen/cpu/simd/inner.h"

#define SEAM_NAME "gpulink.simd.seam"
#define UNROLLING_PASS "loop-unroll<O3;no-partial;no-peeling;no-runtime;no-upperbound>"

void simd_add_seam(const Ir *ir)
{
    Value seam = LLVMGetCalledValue(ir_call(ir, SEAM_NAME, ir->none, NULL, 0));
    ir_add_attribute(seam, "convergent");
    ir_add_attribute(seam, "nounwind");
}

void simd_simplify_again(const CpuModule *cpu, const Ir *copy, Value function, bool unrolls)
{
    EACH_INSTRUCTION (store, function)
        if (LLVMIsAStoreInst(store) && !LLVMIsAAllocaInst(cpu_accessed_pointer(store))) {
            LLVMPositionBuilderBefore(copy->builder, LLVMGetNextInstruction(store));
            simd_add_seam(copy);
        }
    codegen_run_function_passes(cpu->codegen, function, cpu->machine,
                                unrolls ? SIMPLIFYING_PASSES "," UNROLLING_PASS "," SIMPLIFYING_PASSES
                                                             "," SHAPING_PASSES
                                        : SIMPLIFYING_PASSES "," SHAPING_PASSES);
    EACH_INSTRUCTION (call, function)
        if (string_equal(simd_callee_name(call), SEAM_NAME))
            LLVMInstructionEraseFromParent(call);
}
