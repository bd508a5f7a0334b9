/* All that the widener knows of x86-64: what its vector units can do, and the uses of them that LLVM does not find. */
#include "codegen/cpu/simd/emit.h"

static Value part_of(const Emitter *emitter, Value vector, unsigned start, unsigned length)
{
    unsigned order[WARP_SIZE];
    for (unsigned i = 0; i < length; i++)
        order[i] = start + i;
    return emit_pick(emitter, vector, NULL, order, length);
}

static Value joined(const Emitter *emitter, Value low, Value high)
{
    unsigned order[WARP_SIZE];
    for (unsigned i = 0; i < WARP_SIZE; i++)
        order[i] = i;
    return emit_pick(emitter, low, high, order, 2 * LLVMGetVectorSize(LLVMTypeOf(low)));
}

/* Looks `lanes`, which fill one register, up in `length` values from `start`. */
static Value look_up(const Emitter *emitter, Value values, unsigned start, unsigned length, Value lanes)
{
    const Ir *ir = emitter->ir;
    LLVMTypeRef type = LLVMTypeOf(lanes);
    if (LLVMGetVectorSize(type) == 16)
        return ir_call(ir, "llvm.x86.avx512.vpermi2var.d.512", type,
                       VALUES(part_of(emitter, values, 0, 16), lanes, part_of(emitter, values, 16, 16)));
    if (length == 8)
        return ir_call(ir, "llvm.x86.avx2.permd", type, VALUES(part_of(emitter, values, start, 8), lanes));
    unsigned half = length / 2;
    Value is_high = ir_compare_with(ir, LLVMIntSLT, ir_shl_by(ir, lanes, __builtin_clz(half)), 0);
    Value low = look_up(emitter, values, start, half, lanes);
    return ir_select(ir, is_high, look_up(emitter, values, start + half, half, lanes), low);
}

static Value permute(const Emitter *emitter, Value values, Value lanes)
{
    unsigned half = LLVMGetVectorSize(LLVMTypeOf(lanes)) / 2;
    if (half * 64 == emitter->cpu->level->vector_bits)
        return look_up(emitter, values, 0, WARP_SIZE, lanes);
    Value low = permute(emitter, values, part_of(emitter, lanes, 0, half));
    return joined(emitter, low, permute(emitter, values, part_of(emitter, lanes, half, half)));
}

/* 256 for AVX2, 512 for AVX-512, and less for anything else. */
static unsigned avx_bits(const Emitter *emitter)
{
    const CpuLevel *level = emitter->cpu->level;
    return string_starts_with(level->triple, "x86_64") ? level->vector_bits : 0;
}

Value emit_native_permute(const Emitter *emitter, Value values, Value lanes)
{
    return avx_bits(emitter) >= 256 ? permute(emitter, values, lanes) : NULL;
}

static Value divided_root(const Ir *ir, Value x)
{
    return ir_fdiv(ir, ir_real(LLVMTypeOf(x), 1), ir_intrinsic(ir, "llvm.sqrt", VALUES(x)));
}

/* c - a * b */
static Value residue_of(const Ir *ir, Value a, Value b, Value c)
{
    return ir_intrinsic(ir, "llvm.fma", VALUES(LLVMBuildFNeg(ir->builder, a, ""), b, c));
}

/* Markstein's steps lead from the estimate to the rounded root, and then to its rounded reciprocal. */
static Value iterated_root(const Ir *ir, Value x)
{
    LLVMTypeRef type = LLVMTypeOf(x);
    Value estimate =
        ir_call(ir, "llvm.x86.avx512.rsqrt14.ps.512", type, VALUES(x, LLVMConstNull(type), ir_constant(ir->i16, -1)));
    Value root = ir_fmul(ir, x, estimate), half = ir_fmul(ir, estimate, ir_real(type, 0.5));
    Value error = residue_of(ir, root, half, ir_real(type, 0.5));
    root = ir_intrinsic(ir, "llvm.fma", VALUES(root, error, root));
    half = ir_intrinsic(ir, "llvm.fma", VALUES(half, error, half));
    root = ir_intrinsic(ir, "llvm.fma", VALUES(residue_of(ir, root, root, x), half, root));
    Value reciprocal = ir_fadd(ir, half, half);
    for (int step = 0; step < 2; step++)
        reciprocal = ir_intrinsic(ir, "llvm.fma",
                                  VALUES(residue_of(ir, root, reciprocal, ir_real(type, 1)), reciprocal, reciprocal));
    return reciprocal;
}

/* The divider takes half of the lanes, and the multipliers the others meanwhile. Their steps give the same bits, but
 * for numbers that are tiny, huge or negative, or whose roots may be all ones. */
Value emit_native_reciprocal_root(const Emitter *emitter, Value x)
{
    enum { HALF = WARP_SIZE / 2, LEAST = (127 - 60) << 23, RANGE = 120 << 23, HIGH_ONES = 0x7ffffc };
    const Ir *ir = emitter->ir;
    if (avx_bits(emitter) < 512)
        return NULL;
    Value low = divided_root(ir, part_of(emitter, x, 0, HALF));
    Value rest = LLVMBuildFreeze(ir->builder, part_of(emitter, x, HALF, HALF), "");
    Value bits = ir_bitcast(ir, rest, LLVMVectorType(ir->i32, HALF)), highs[2] = {iterated_root(ir, rest)};
    Value is_odd = ir_or(ir, ir_compare_with(ir, LLVMIntUGE, ir_sub_by(ir, bits, LEAST), RANGE),
                         ir_compare_with(ir, LLVMIntEQ, ir_and_by(ir, ir_not(ir, bits), HIGH_ONES), 0));
    LLVMBasicBlockRef after = ir_block(ir), ways[] = {LLVMGetInsertBlock(ir->builder), ir_block(ir)};
    emit_likely_branch(emitter, ir_compare_with(ir, LLVMIntEQ, ir_bitcast(ir, is_odd, ir->i16), 0), after, ways[1]);
    LLVMPositionBuilderAtEnd(ir->builder, ways[1]);
    highs[1] = divided_root(ir, rest);
    ir_continue_in(ir, after);
    Value high = LLVMBuildPhi(ir->builder, LLVMTypeOf(rest), "");
    LLVMAddIncoming(high, highs, ways, 2);
    return joined(emitter, low, high);
}

bool emit_has_mask_registers(const Emitter *emitter)
{
    return avx_bits(emitter) >= 512;
}

bool emit_has_two_source_permutes(const Emitter *emitter)
{
    return avx_bits(emitter) >= 512;
}

/* AVX2 has gathers too, but on many processors they are slower than a load for each lane. */
bool emit_has_gathers(const Emitter *emitter, unsigned element_bytes)
{
    return avx_bits(emitter) >= 512 && element_bytes >= 4;
}

bool emit_has_masked_moves(const Emitter *emitter, unsigned element_bytes)
{
    return avx_bits(emitter) >= (element_bytes < 4 ? 512 : 256);
}
