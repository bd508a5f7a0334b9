/* Where a gang is: its threads' indices, the other special registers, and its windows of memory. */
#include "codegen/cpu/simd/emit.h"

Value emit_block_size(const Emitter *emitter, unsigned axis)
{
    const Variant *variant = &emitter->plan->variant;
    if (variant->is_fused)
        return ir_i32(emitter->ir, axis == 0 ? variant->row_lanes : axis == 1 ? plan_rows(emitter->plan) : 1);
    return cpu_block_special(emitter->ir, emitter->block, SPECIAL_BLOCK_SIZE_X + axis);
}

static Value special_base(Emitter *emitter, Special special)
{
    switch ((int)special) {
    case SPECIAL_THREAD_X: return GANG_LOAD(emitter, index[0]);
    case SPECIAL_THREAD_X + 1: return GANG_LOAD(emitter, index[1]);
    case SPECIAL_THREAD_X + 2: return GANG_LOAD(emitter, index[2]);
    case SPECIAL_BLOCK_X:
        return emitter->block_x ? emitter->block_x : cpu_block_special(emitter->ir, emitter->block, special);
    case SPECIAL_WARP: return ir_udiv_by(emitter->ir, GANG_LOAD(emitter, thread), WARP_SIZE);
    default: return cpu_block_special(emitter->ir, emitter->block, special);
    }
}

/* Of a thread's number, or a vector of those, by the block's size along x or y. */
static Value quotient(const Emitter *emitter, Value number, unsigned axis, Value *remainder)
{
    const Ir *ir = emitter->ir;
    Value size = emit_block_size(emitter, axis);
    Value reciprocal = emitter->row_reciprocals[axis];
    if (LLVMTypeOf(number) != ir->i32) {
        size = emit_splat(emitter, size);
        reciprocal = emit_splat(emitter, reciprocal);
    }
    Value result = ir_lshr_by(ir, ir_mul(ir, number, reciprocal), ROW_RECIPROCAL_BITS);
    *remainder = ir_sub(ir, number, ir_mul(ir, result, size));
    return result;
}

/* The thread's index along an axis, where a warp spans rows. */
static Wide index_from_number(Emitter *emitter, const Fact *fact, unsigned axis)
{
    const Ir *ir = emitter->ir;
    const Plan *plan = emitter->plan;
    Value first = GANG_LOAD(emitter, thread), index[3];
    if (plan->variant.row_lanes == ANY_ROWS) {
        Value numbers = wide_vector(emitter, (Wide){{SHAPE_AFFINE, .steps = shape_stride(emitter->plan, 1)}, first});
        index[2] = quotient(emitter, quotient(emitter, numbers, 0, &index[0]), 1, &index[1]);
        return wide_varying(index[axis]);
    }
    Wide *rows = ARENA_ARRAY(plan->arena, Wide, plan_rows(plan));
    for (unsigned row = 0; row < plan_rows(plan); row++) {
        index[2] = quotient(emitter, ir_add_by(ir, ir_udiv_by(ir, first, plan->variant.row_lanes), row), 1, &index[1]);
        rows[row] = (Wide){shape_in_row(fact->computed), index[axis]};
    }
    return (Wide){fact->computed, .rows = rows};
}

Wide emit_special(Emitter *emitter, const Fact *fact)
{
    Special special = special_read_by(fact->value);
    if (special <= SPECIAL_THREAD_X + 2 && plan_spans_rows(emitter->plan))
        return index_from_number(emitter, fact, special - SPECIAL_THREAD_X);
    return (Wide){fact->computed, special_base(emitter, special)};
}

Value emit_window(const Emitter *emitter, unsigned space)
{
    const Ir *ir = emitter->ir;
    if (space == ADDRESS_SHARED)
        return cpu_load_fixed(ir, ir->i64, emitter->block, offsetof(CpuBlock, shared));
    Value scratch = cpu_load_fixed(ir, ir->i64, emitter->block, offsetof(CpuBlock, scratch));
    if (!emitter->has_frames) /* one gang after another uses the same memory */
        return scratch;
    Value thread = ir_resize(ir, GANG_LOAD(emitter, thread), ir->i64, false);
    return ir_add(ir, scratch, ir_mul_by(ir, thread, simd_local_stride(emitter->plan->scalar)));
}
