/* Fits any module for AArch64 to the CPU device. */
#include "codegen/backends.h"
#include "codegen/llvm/ir.h"

/* LLVM's trap is a breakpoint here, whose signal belongs to debuggers. An undefined instruction before it raises the
 * signal that the device catches, as on x86-64. */
void cpu_avoid_llvm_faults(Codegen *codegen, LLVMModuleRef module)
{
    static const char undefined[] = "udf #0";
    Ir ir = ir_open(module, codegen_builder(codegen));
    LLVMTypeRef type = LLVMFunctionType(ir.none, NULL, 0, false);
    Value trap = LLVMGetNamedFunction(module, "llvm.trap");
    for (LLVMUseRef use = trap ? LLVMGetFirstUse(trap) : NULL; use; use = LLVMGetNextUse(use)) {
        Value code =
            LLVMGetInlineAsm(type, undefined, strlen(undefined), "", 0, true, false, LLVMInlineAsmDialectATT, false);
        LLVMPositionBuilderBefore(ir.builder, LLVMGetUser(use));
        LLVMBuildCall2(ir.builder, type, code, NULL, 0, "");
    }
}
