/* Warp operations, all built from shuffles and ballots. */
#include "codegen/lower/extreme.h"
#include "codegen/lower/marks.h"

Value warp_shuffle(Lowering *lowering, Value mask, Value value, Value lane)
{
    return placeholder_call(lowering->ir, PLACEHOLDER_SHUFFLE, VALUES(mask, value, lane));
}

static Value ballot(const Ir *ir, Value mask, Value predicate)
{
    return placeholder_call(ir, PLACEHOLDER_BALLOT, VALUES(mask, predicate));
}

/* The lanes of the mask that have not exited. */
static Value members_of(const Ir *ir, Value mask)
{
    return ballot(ir, mask, ir_constant(ir->i1, 1));
}

/* 0 for no lanes. */
static Value lowest_lane(const Ir *ir, Value lanes)
{
    return ir_and_by(ir, ir_intrinsic(ir, "llvm.cttz", VALUES(lanes, ir_constant(ir->i1, 0))), WARP_SIZE - 1);
}

/* The last operand; without .sync, whichever lanes are there. */
static Value take_member_mask(Lowering *lowering)
{
    Value mask = take(lowering, "sync") ? read_source(lowering, operand_count(lowering) - 1, TYPE_B32)
                                        : placeholder_call(lowering->ir, PLACEHOLDER_ACTIVE_MASK, NULL, 0);
    mark(lowering->ir, MARK_MEMBERS, mask, NULL);
    return mask;
}

void lower_activemask(Lowering *lowering)
{
    write_result(lowering, placeholder_call(lowering->ir, PLACEHOLDER_ACTIVE_MASK, NULL, 0), take_type(lowering));
}

void lower_shfl(Lowering *lowering)
{
    enum { UP, DOWN, BUTTERFLY, INDEX };
    const Ir *ir = lowering->ir;
    int mode = TAKE_ONE_OF(lowering, "up", "down", "bfly", "idx");
    take_type(lowering);
    Value mask = take_member_mask(lowering), lane = placeholder_special(ir, SPECIAL_LANE);
    Value step = ir_and_by(ir, read_source(lowering, 2, TYPE_B32), WARP_SIZE - 1);
    Value control = read_source(lowering, 3, TYPE_B32);
    Value segment_bits = ir_and_by(ir, ir_lshr_by(ir, control, 8), WARP_SIZE - 1);
    Value within_bits = ir_xor_by(ir, segment_bits, WARP_SIZE - 1);
    Value segment = ir_and(ir, lane, segment_bits);
    Value bound = ir_or(ir, segment, ir_and(ir, control, within_bits));

    Value source = mode == UP          ? ir_sub(ir, lane, step)
                   : mode == DOWN      ? ir_add(ir, lane, step)
                   : mode == BUTTERFLY ? ir_xor(ir, lane, step)
                                       : ir_or(ir, segment, ir_and(ir, step, within_bits));
    Value in_range = ir_compare(ir, mode == UP ? LLVMIntSGE : LLVMIntSLE, source, bound);
    mark(ir, MARK_SHUFFLE, NULL, NULL);
    Value value =
        warp_shuffle(lowering, mask, read_source(lowering, 1, TYPE_B32), ir_select(ir, in_range, source, lane));
    write_part(lowering, 0, 0, value, TYPE_B32);
    write_part(lowering, 0, 1, in_range, TYPE_PRED);
}

static Value none_has(const Ir *ir, Value mask, Value predicate)
{
    return ir_compare_with(ir, LLVMIntEQ, ballot(ir, mask, predicate), 0);
}

void lower_vote(Lowering *lowering)
{
    enum { ALL, ANY, UNIFORM, BALLOT };
    const Ir *ir = lowering->ir;
    int mode = TAKE_ONE_OF(lowering, "all", "any", "uni", "ballot");
    Value mask = take_member_mask(lowering), predicate = read_source(lowering, 1, TYPE_PRED);
    Value result;
    if (mode == BALLOT) {
        result = ballot(ir, mask, predicate);
    } else if (mode == ANY) {
        result = ir_not(ir, none_has(ir, mask, predicate));
    } else {
        result = none_has(ir, mask, ir_not(ir, predicate));
        if (mode == UNIFORM)
            result = ir_or(ir, result, none_has(ir, mask, predicate));
    }
    write_result(lowering, result, take_type(lowering));
}

/* Whether a value of 32 or 64 bits equals that of the lowest of some lanes. */
static Value equals_first_of(Lowering *lowering, Value mask, Value value, Value lanes)
{
    const Ir *ir = lowering->ir;
    Value first = lowest_lane(ir, lanes), equal = ir_constant(ir->i1, 1);
    for (unsigned shift = 0; shift < ir_type_bits(LLVMTypeOf(value)); shift += 32) {
        Value word = ir_resize(ir, ir_lshr_by(ir, value, shift), ir->i32, false);
        equal = ir_and(ir, equal, ir_compare(ir, LLVMIntEQ, word, warp_shuffle(lowering, mask, word, first)));
    }
    return equal;
}

/* One round for each distinct value. */
static Value lanes_with_same_value(Lowering *lowering, Value mask, Value value)
{
    const Ir *ir = lowering->ir;
    Value unmatched = ir_variable(ir, ir->i32), result = ir_variable(ir, ir->i32);
    ir_store(ir, members_of(ir, mask), unmatched, 4);
    ir_store(ir, ir_i32(ir, 0), result, 4);
    LLVMBasicBlockRef loop = ir_do(ir);
    Value lanes = ir_load(ir, ir->i32, unmatched, 4);
    Value is_same = equals_first_of(lowering, mask, value, lanes), same = ballot(ir, mask, is_same);
    ir_store(ir, ir_select(ir, is_same, same, ir_load(ir, ir->i32, result, 4)), result, 4);
    Value rest = ir_and(ir, ir_and(ir, lanes, ir_sub_by(ir, lanes, 1)), ir_not(ir, same));
    ir_store(ir, rest, unmatched, 4);
    ir_while(ir, loop, ir_compare_with(ir, LLVMIntNE, rest, 0));
    return ir_load(ir, ir->i32, result, 4);
}

void lower_match(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    Value mask = take_member_mask(lowering), value = read_source(lowering, 1, take_type(lowering));
    if (TAKE_ONE_OF(lowering, "any", "all") == 0) {
        write_result(lowering, lanes_with_same_value(lowering, mask, value), TYPE_B32);
        return;
    }
    Value members = members_of(ir, mask);
    Value all_same = none_has(ir, mask, ir_not(ir, equals_first_of(lowering, mask, value, members)));
    write_part(lowering, 0, 0, ir_select(ir, all_same, members, ir_i32(ir, 0)), TYPE_B32);
    write_part(lowering, 0, 1, all_same, TYPE_PRED);
}

typedef enum Reduction { REDUCE_ADD, REDUCE_AND, REDUCE_OR, REDUCE_XOR, REDUCE_MIN, REDUCE_MAX } Reduction;

static Value reduce_pair(const Ir *ir, Reduction reduction, Extreme extreme, Value a, Value b)
{
    switch (reduction) {
    case REDUCE_ADD: return ir_add(ir, a, b);
    case REDUCE_AND: return ir_and(ir, a, b);
    case REDUCE_OR: return ir_or(ir, a, b);
    case REDUCE_XOR: return ir_xor(ir, a, b);
    default: return extreme_of_two(ir, extreme, a, b);
    }
}

/* A butterfly that suits any mask: every member of a group holds the group's result, so any one of them will do. */
void lower_redux(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    Reduction reduction = (Reduction)TAKE_ONE_OF(lowering, "add", "and", "or", "xor", "min", "max");
    Type type = take_type(lowering);
    Extreme extreme = take_extreme(lowering, reduction == REDUCE_MAX, type);
    Value mask = take_member_mask(lowering), members = members_of(ir, mask);
    Value lane = placeholder_special(ir, SPECIAL_LANE),
          value = extreme_operand(ir, extreme, ir_bits(ir, read_source(lowering, 1, type)));
    for (int size = 1; size < WARP_SIZE; size *= 2) {
        Value other_group = ir_and_by(ir, ir_xor_by(ir, lane, size), -size);
        Value others = ir_and(ir, members, ir_shl(ir, ir_i32(ir, (1 << size) - 1), other_group));
        Value has_others = ir_compare_with(ir, LLVMIntNE, others, 0);
        Value theirs = warp_shuffle(lowering, mask, value, ir_select(ir, has_others, lowest_lane(ir, others), lane));
        value = ir_select(ir, has_others, reduce_pair(ir, reduction, extreme, value, theirs), value);
    }
    write_result(lowering, value, type);
}

void lower_elect(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    Value leader = lowest_lane(ir, members_of(ir, take_member_mask(lowering)));
    write_part(lowering, 0, 0, leader, TYPE_B32);
    write_part(lowering, 0, 1, ir_compare(ir, LLVMIntEQ, leader, placeholder_special(ir, SPECIAL_LANE)), TYPE_PRED);
}
