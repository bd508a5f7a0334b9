/* Divides a vector of integers by a divisor that all lanes share, as code does that finds a row from an index. The
 * lowering divides doubles, which suits any divisor; a shared one has a reciprocal, which is found once. */
#include "codegen/cpu/simd/emit.h"

/* The integer that a double, or a vector of them, was converted from; NULL unless it has at most 32 bits. */
static Value integer_behind(Value real, bool *is_signed)
{
    *is_signed = LLVMIsASIToFPInst(real);
    if (!*is_signed && !LLVMIsAUIToFPInst(real))
        return NULL;
    LLVMTypeRef type = LLVMTypeOf(LLVMGetOperand(real, 0));
    type = LLVMGetTypeKind(type) == LLVMVectorTypeKind ? LLVMGetElementType(type) : type;
    return ir_type_bits(type) <= 32 ? LLVMGetOperand(real, 0) : NULL;
}

static Value magnitude_of(const Ir *ir, Value integer)
{
    return ir_intrinsic(ir, "llvm.abs", VALUES(integer, ir_constant(ir->i1, 0)));
}

/* After Granlund and Montgomery, for unsigned numbers: the multiplier has 33 bits, and the sum makes up for its first.
 */
static Value quotient_by_reciprocal(const Emitter *emitter, Value dividends, Value divisor)
{
    const Ir *ir = emitter->ir;
    LLVMTypeRef longs = emit_vector_type(emitter, ir->i64);
    divisor = ir_intrinsic(ir, "llvm.umax", VALUES(LLVMBuildFreeze(ir->builder, divisor, ""), ir_i32(ir, 1)));
    Value bits = ir_sub(ir, ir_i32(ir, 32),
                        ir_intrinsic(ir, "llvm.ctlz", VALUES(ir_sub_by(ir, divisor, 1), ir_constant(ir->i1, 0))));
    Value wide = ir_resize(ir, divisor, ir->i64, false),
          power = ir_shl(ir, ir_i64(ir, 1), ir_resize(ir, bits, ir->i64, false));
    Value multiplier =
        ir_resize(ir, ir_add_by(ir, ir_udiv(ir, ir_shl_by(ir, ir_sub(ir, power, wide), 32), wide), 1), ir->i32, false);
    Value products = ir_mul(ir, ir_resize(ir, dividends, longs, false),
                            ir_resize(ir, emit_splat(emitter, multiplier), longs, false));
    Value high = ir_resize(ir, ir_lshr_by(ir, products, 32), LLVMTypeOf(dividends), false);
    Value first_shift = ir_intrinsic(ir, "llvm.umin", VALUES(bits, ir_i32(ir, 1)));
    Value sum = ir_add(ir, high, ir_lshr(ir, ir_sub(ir, dividends, high), emit_splat(emitter, first_shift)));
    return ir_lshr(ir, sum, emit_splat(emitter, ir_sub(ir, bits, first_shift)));
}

Value emit_shared_division(Emitter *emitter, Value conversion, Value quotients)
{
    const Ir *ir = emitter->ir;
    Value division = LLVMGetOperand(conversion, 0);
    if ((!LLVMIsAFPToSIInst(conversion) && !LLVMIsAFPToUIInst(conversion)) || LLVMTypeOf(conversion) != ir->i32 ||
        LLVMTypeOf(division) != ir->f64 || LLVMGetInstructionOpcode(division) != LLVMFDiv ||
        LLVMGetInstructionOpcode(quotients) != LLVMFDiv)
        return NULL;
    bool has_signed_dividends, has_signed_divisor;
    Value dividends = integer_behind(LLVMGetOperand(quotients, 0), &has_signed_dividends),
          real = LLVMGetOperand(division, 1);
    if (!dividends || shape_of(emitter->plan, real).kind != SHAPE_UNIFORM || !integer_behind(real, &has_signed_divisor))
        return NULL;
    Value divisor =
        ir_resize(ir, LLVMBuildFPToSI(ir->builder, wide_of(emitter, real).base, ir->i64, ""), ir->i32, false);
    dividends = ir_resize(ir, dividends, emit_vector_type(emitter, ir->i32), has_signed_dividends);
    Value result = quotient_by_reciprocal(emitter, has_signed_dividends ? magnitude_of(ir, dividends) : dividends,
                                          has_signed_divisor ? magnitude_of(ir, divisor) : divisor);
    if (!has_signed_dividends && !has_signed_divisor)
        return result;
    Value signs = has_signed_dividends ? dividends : LLVMConstNull(LLVMTypeOf(dividends));
    signs = ir_ashr_by(ir, has_signed_divisor ? ir_xor(ir, signs, emit_splat(emitter, divisor)) : signs, 31);
    return ir_sub(ir, ir_xor(ir, result, signs), signs);
}
