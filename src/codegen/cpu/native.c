/* Forms that suit the CPU's vector units better than the portable ones. */
#include "codegen/lower/native.h"

/* There is no vector division of integers, but that of doubles is exact enough for 32 bits. */
static Value divide(const Ir *ir, Value dividend, Value divisor, bool is_signed)
{
    LLVMOpcode to_real = is_signed ? LLVMSIToFP : LLVMUIToFP, to_integer = is_signed ? LLVMFPToSI : LLVMFPToUI;
    Value a = LLVMBuildCast(ir->builder, to_real, dividend, ir->f64, "");
    Value b = LLVMBuildCast(ir->builder, to_real, divisor, ir->f64, "");
    return LLVMBuildCast(ir->builder, to_integer, ir_fdiv(ir, a, b), ir->i32, "");
}

const NativeForms cpu_native_forms = {.divide = divide, .has_warp_routines = true};
