/* All that the widener knows of x86-64: what its vector units can do, and the permutes that LLVM does not find. */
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
