/* Special registers, in terms of the few facts that back ends supply. */
#include "codegen/lower/bits.h"
#include "codegen/lower/symbols.h"

enum { WARPS_OF_A_PROCESSOR = 64 };

static Value along(const Ir *ir, Special x, unsigned axis)
{
    return placeholder_special(ir, (Special)(x + axis));
}

static Value block_in_cluster(const Ir *ir, unsigned axis)
{
    return ir_urem(ir, along(ir, SPECIAL_BLOCK_X, axis), along(ir, SPECIAL_CLUSTER_SIZE_X, axis));
}

Value cluster_rank(const Ir *ir)
{
    Value rank = block_in_cluster(ir, 2);
    for (unsigned axis = 2; axis-- > 0;) {
        rank = ir_mul(ir, rank, along(ir, SPECIAL_CLUSTER_SIZE_X, axis));
        rank = ir_add(ir, rank, block_in_cluster(ir, axis));
    }
    return rank;
}

Value cluster_block_count(const Ir *ir)
{
    Value count = ir_i32(ir, 1);
    for (unsigned axis = 0; axis < 3; axis++)
        count = ir_mul(ir, count, along(ir, SPECIAL_CLUSTER_SIZE_X, axis));
    return count;
}

/* Each group of registers returns NULL for a name that is not its own. */

static Value axis_register(const Ir *ir, const char *name, char selector)
{
    static const struct {
        const char *name;
        Special special;
        bool in_clusters;
    } registers[] = {{"tid", SPECIAL_THREAD_X},
                     {"ntid", SPECIAL_BLOCK_SIZE_X},
                     {"ctaid", SPECIAL_BLOCK_X},
                     {"nctaid", SPECIAL_GRID_SIZE_X},
                     {"cluster_nctaid", SPECIAL_CLUSTER_SIZE_X},
                     {"clusterid", SPECIAL_BLOCK_X, true},
                     {"nclusterid", SPECIAL_GRID_SIZE_X, true}};
    if (selector == 'w' || selector == 'a')
        return ir_i32(ir, 0);
    unsigned axis = selector == 'y' || selector == 'g' ? 1 : selector == 'z' || selector == 'b' ? 2 : 0;
    for (size_t i = 0; i < COUNT_OF(registers); i++) {
        if (!string_equal(name, registers[i].name))
            continue;
        Value value = along(ir, registers[i].special, axis);
        return registers[i].in_clusters ? ir_udiv(ir, value, along(ir, SPECIAL_CLUSTER_SIZE_X, axis)) : value;
    }
    return string_equal(name, "cluster_ctaid") ? block_in_cluster(ir, axis) : NULL;
}

static Value launch_register(const Ir *ir, const char *name)
{
    static const struct {
        const char *name;
        Special special;
    } registers[] = {{"laneid", SPECIAL_LANE},
                     {"warpid", SPECIAL_WARP},
                     {"smid", SPECIAL_PROCESSOR},
                     {"nsmid", SPECIAL_PROCESSOR_COUNT},
                     {"dynamic_smem_size", SPECIAL_DYNAMIC_SHARED_BYTES},
                     {"is_explicit_cluster", SPECIAL_EXPLICIT_CLUSTER},
                     {"envreg1", SPECIAL_GRID_BARRIER_HIGH},
                     {"envreg2", SPECIAL_GRID_BARRIER_LOW}};
    for (size_t i = 0; i < COUNT_OF(registers); i++) {
        if (string_equal(name, registers[i].name))
            return placeholder_special(ir, registers[i].special);
    }
    if (string_equal(name, "gridid"))
        return bits_join(
            ir, VALUES(placeholder_special(ir, SPECIAL_LAUNCH_LOW), placeholder_special(ir, SPECIAL_LAUNCH_HIGH)));
    if (string_equal(name, "cluster_ctarank"))
        return cluster_rank(ir);
    return string_equal(name, "cluster_nctarank") ? cluster_block_count(ir) : NULL;
}

static Value constant_register(const Ir *ir, const char *name)
{
    static const struct {
        const char *prefix;
        int value;
    } registers[] = {{"nwarpid", WARPS_OF_A_PROCESSOR},
                     {"envreg", 0},
                     {"pm", 0}, /* PTX leaves the performance counters' behaviour undefined */
                     {"current_graph_exec", 0},
                     {"reserved_smem_offset_begin", RESERVED_SCRATCH_OFFSET},
                     {"reserved_smem_offset_0", RESERVED_SCRATCH_OFFSET},
                     {"reserved_smem_offset_1", RESERVED_SCRATCH_OFFSET},
                     {"reserved_smem_offset_end", RESERVED_SHARED_BYTES},
                     {"reserved_smem_offset_cap", RESERVED_SHARED_BYTES}};
    for (size_t i = 0; i < COUNT_OF(registers); i++) {
        if (string_starts_with(name, registers[i].prefix))
            return ir_i32(ir, registers[i].value);
    }
    return NULL;
}

static Value lane_mask(const Ir *ir, const char *name)
{
    static const struct {
        const char *name;
        int at_lane_zero;
        bool is_inverted;
    } masks[] = {{"lanemask_eq", 1},
                 {"lanemask_ge", -1},
                 {"lanemask_gt", -2},
                 {"lanemask_lt", -1, true},
                 {"lanemask_le", -2, true}};
    for (size_t i = 0; i < COUNT_OF(masks); i++) {
        if (!string_equal(name, masks[i].name))
            continue;
        Value mask = ir_shl(ir, ir_i32(ir, masks[i].at_lane_zero), placeholder_special(ir, SPECIAL_LANE));
        return masks[i].is_inverted ? ir_not(ir, mask) : mask;
    }
    return NULL;
}

static Value timer(const Ir *ir, const char *name)
{
    bool is_clock = string_starts_with(name, "clock");
    if (!is_clock && !string_starts_with(name, "globaltimer"))
        return NULL;
    Value time = placeholder_call(ir, is_clock ? PLACEHOLDER_CLOCK : PLACEHOLDER_NANOSECONDS, NULL, 0);
    if (string_equal(name, "clock64") || string_equal(name, "globaltimer"))
        return time;
    return ir_resize(ir, strstr(name, "_hi") ? ir_lshr_by(ir, time, 32) : time, ir->i32, false);
}

static Value shared_size(Lowering *lowering, const char *name)
{
    const Ir *ir = lowering->ir;
    const Lowered *lowered = lowering->globals->lowered;
    if (!string_equal(name, "total_smem_size") && !string_equal(name, "aggr_smem_size"))
        return NULL;
    if (!lowering->frame->kernel && lowered->description.kernels.count != 1)
        refuse(lowering, "%%%s is read in a function that several kernels may call", name);
    const LoweredKernel *kernel = lowering->frame->kernel ? lowering->frame->kernel : lowered->kernels;
    return ir_add_by(ir, placeholder_special(ir, SPECIAL_DYNAMIC_SHARED_BYTES), kernel->dynamic_shared_offset);
}

Value special_register(Lowering *lowering, const Operand *operand)
{
    const Ir *ir = lowering->ir;
    const char *name = operand->name + 1;
    Value value;
    if ((value = axis_register(ir, name, operand->selector[0])) || (value = launch_register(ir, name)) ||
        (value = constant_register(ir, name)) || (value = lane_mask(ir, name)) || (value = timer(ir, name)) ||
        (value = shared_size(lowering, name)))
        return value;
    refuse(lowering, "there is no %s", operand->name);
}
