/* Steers any module for x86-64 round the faults of LLVM 22's code generator that give wrong code in silence. */
#include "codegen/backends.h"
#include "codegen/llvm/ir.h"

static Value lane_bits(const Ir *ir, Value value)
{
    LLVMTypeRef type = LLVMTypeOf(value);
    if (LLVMGetTypeKind(type) != LLVMVectorTypeKind)
        return ir_bits(ir, value);
    LLVMTypeRef lane = ir_integer_type(ir, ir_type_bits(LLVMGetElementType(type)));
    return ir_bitcast(ir, value, LLVMVectorType(lane, LLVMGetVectorSize(type)));
}

/* The builder folds what depends on constants alone. */
static bool is_never(Value condition)
{
    return LLVMIsConstant(condition) && LLVMIsNull(condition);
}

/* With AVX-512, LLVM's minimum and maximum take the wrong operand for a NaN if the other is known to be none. A
 * vector's may become a scalar's, so all are spelled out. */
static void spell_out_extreme(const Ir *ir, Value call)
{
    bool is_maximum = calls_intrinsic(call, "llvm.maximum");
    if (!is_maximum && !calls_intrinsic(call, "llvm.minimum"))
        return;
    bool passes_nan = calls_intrinsic(call, is_maximum ? "llvm.maximum." : "llvm.minimum.");
    Value a = LLVMGetOperand(call, 0), b = LLVMGetOperand(call, 1);
    LLVMTypeRef type = LLVMTypeOf(call);
    LLVMPositionBuilderBefore(ir->builder, call);

    /* One instruction, which gives b for a tie and for any NaN. */
    Value extreme = ir_select(ir, ir_fcompare(ir, is_maximum ? LLVMRealOGT : LLVMRealOLT, a, b), a, b);
    Value b_bits = lane_bits(ir, b), losing_zero = lane_bits(ir, ir_real(type, is_maximum ? -0.0 : 0.0));
    if (!is_never(ir_compare(ir, LLVMIntEQ, b_bits, losing_zero))) {
        Value winner = (is_maximum ? ir_and : ir_or)(ir, lane_bits(ir, a), b_bits);
        extreme = ir_select(ir, ir_fcompare(ir, LLVMRealOEQ, a, b), ir_bitcast(ir, winner, type), extreme);
    }
    Value decider = passes_nan ? a : b, takes_a = ir_fcompare(ir, LLVMRealUNO, decider, decider);
    replace_call(call, is_never(takes_a) ? extreme : ir_select(ir, takes_a, a, extreme));
}

void cpu_avoid_llvm_faults(Codegen *codegen, LLVMModuleRef module)
{
    Ir ir = ir_open(module, codegen_builder(codegen));
    for (Value function = LLVMGetFirstFunction(module); function; function = LLVMGetNextFunction(function)) {
        if (!LLVMGetIntrinsicID(function))
            continue;
        for (LLVMUseRef use = LLVMGetFirstUse(function), next; use; use = next) {
            next = LLVMGetNextUse(use);
            spell_out_extreme(&ir, LLVMGetUser(use));
        }
    }
}
