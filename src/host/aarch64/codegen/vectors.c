/* All that the widener knows of AArch64. NEON has neither masks nor gathers, so the portable forms serve. */
#include "codegen/cpu/simd/emit.h"

Value emit_native_permute(const Emitter *emitter, Value values, Value lanes)
{
    (void)emitter, (void)values, (void)lanes;
    return NULL;
}

Value emit_native_reciprocal_root(const Emitter *emitter, Value x)
{
    (void)emitter, (void)x;
    return NULL;
}

bool emit_has_mask_registers(const Emitter *emitter)
{
    (void)emitter;
    return false;
}

bool emit_has_two_source_permutes(const Emitter *emitter)
{
    (void)emitter;
    return false;
}

bool emit_has_gathers(const Emitter *emitter, unsigned element_bytes)
{
    (void)emitter, (void)element_bytes;
    return false;
}

bool emit_has_masked_moves(const Emitter *emitter, unsigned element_bytes)
{
    (void)emitter, (void)element_bytes;
    return false;
}
