/* Follows uninitialised values from where they are loaded to where they matter.
 *
 * A value's taint is the largest of its operands' taints, so it names one of their origins. Only values that lie on a
 * way from a source to a sink get one. Where the rule is in doubt it errs toward a good value, so as to accuse no one:
 * taints do not pass through votes, and through a matrix product only within a lane. */
#include "codegen/cpu/check/pass.h"
#include "target/abi/cpu_warp_routines.h"

typedef struct Tainted {
    Value taint;      /* NULL until it is built */
    bool is_computed; /* arithmetic may have changed it since it was loaded */
} Tainted;

typedef struct Propagation {
    CheckPass *pass;
    Map tainted; /* from each value that may be */
    ValueList unfinished_phis;
} Propagation;

void taint_add_source(CheckPass *pass, Value value, Value taint)
{
    VECTOR_PUSH(pass->arena, pass->sources, value);
    map_put_pointer(&pass->source_taints, pass->arena, value, taint);
}

static Value no_taint(const CheckPass *pass)
{
    return LLVMConstNull(pass->taint_type);
}

void taint_check_use(CheckPass *pass, uint32_t line, TaintUse use, Value value)
{
    const Ir *ir = pass->ir;
    Value hook = call_hook(pass, HOOK_USE, ir->none, VALUES(ir_i32(ir, line), ir_i32(ir, use), no_taint(pass)));
    VECTOR_PUSH(pass->arena, pass->sinks, (TaintSink){hook, 2, value, .is_optional = true});
}

/* ---- Matrix products ---- */

enum { PRODUCT_SUMS = 4, PRODUCT_STEP_ARGUMENTS = 3 };

static bool is_product(Value value)
{
    return LLVMIsACallInst(value) && cpu_routine_of(LLVMGetCalledValue(value)) == WARP_ROUTINE_MULTIPLY;
}

/* A sum depends on the one before, and on the lane's own part of its row of A. Integers that were never written are
 * harmless where B has zeros, but floats are not. */
static bool feeds_sum(Value product, unsigned argument, unsigned sum)
{
    if (argument <= PRODUCT_SUMS)
        return argument == 1 + sum;
    WarpFormat format = (constant_operand(product, 0) >> WARP_FORM_A_SHIFT) & WARP_FORM_COUNT_MASK;
    return format != WARP_FORMAT_S8 && format != WARP_FORMAT_U8 && argument < LLVMGetNumArgOperands(product) &&
           (argument - 1 - PRODUCT_SUMS) % PRODUCT_STEP_ARGUMENTS == sum / 2;
}

/* The instruction whose operands give the value its taint: the value itself, or the product of which it is a sum. */
static Value maker_of(Value value)
{
    return LLVMIsAExtractValueInst(value) && is_product(LLVMGetOperand(value, 0)) ? LLVMGetOperand(value, 0) : value;
}

/* That operand of the maker, or else something that is never tainted. */
static Value input_of(Value value, int index)
{
    Value maker = maker_of(value);
    return LLVMGetOperand(
        maker, maker == value || feeds_sum(maker, (unsigned)index, LLVMGetIndices(value)[0]) ? (unsigned)index : 0);
}

/* ---- What may be tainted ---- */

static bool passes_taint_on(Value user)
{
    if (LLVMIsACallInst(user))
        return (LLVMIsAIntrinsicInst(user) && LLVMTypeIsSized(LLVMTypeOf(user))) || is_product(user) ||
               mark_called_by(user) == MARK_ACCUMULATOR;
    return !cpu_accessed_pointer(user) && !LLVMIsATerminatorInst(user) && !LLVMIsAAllocaInst(user);
}

/* These are how a compiler moves, packs and unpacks the bytes of a structure. */
static bool only_moves_bits(Value user)
{
    switch (LLVMGetInstructionOpcode(user)) {
    case LLVMShl:
    case LLVMLShr:
    case LLVMAnd: return LLVMIsConstant(LLVMGetOperand(user, 1));
    case LLVMOr:
    case LLVMPHI:
    case LLVMSelect:
    case LLVMFreeze:
    case LLVMTrunc:
    case LLVMZExt:
    case LLVMBitCast: return true;
    default: return false;
    }
}

static void find_tainted(Propagation *propagation)
{
    CheckPass *pass = propagation->pass;
    ValueList work = {0};
    VECTOR_EACH (source, pass->sources) {
        Tainted *tainted = ARENA_NEW(pass->arena, Tainted);
        tainted->taint = map_get_pointer(&pass->source_taints, *source);
        map_put_pointer(&propagation->tainted, pass->arena, *source, tainted);
        VECTOR_PUSH(pass->arena, work, *source);
    }
    while (work.count) {
        Value value = work.items[--work.count];
        const Tainted *from = map_get_pointer(&propagation->tainted, value);
        for (LLVMUseRef use = LLVMGetFirstUse(value); use; use = LLVMGetNextUse(use)) {
            Value user = LLVMGetUser(use);
            if (!passes_taint_on(user))
                continue;
            bool is_computed = from->is_computed || !only_moves_bits(user);
            Tainted *to = map_get_pointer(&propagation->tainted, user);
            if (to && (to->is_computed || !is_computed))
                continue;
            to = to ? to : ARENA_NEW(pass->arena, Tainted);
            to->is_computed = is_computed;
            map_put_pointer(&propagation->tainted, pass->arena, user, to);
            VECTOR_PUSH(pass->arena, work, user);
        }
    }
}

/* ---- Building taints ---- */

static Value known_taint(const Propagation *propagation, Value value)
{
    const Tainted *tainted = map_get_pointer(&propagation->tainted, value);
    return tainted ? tainted->taint : no_taint(propagation->pass);
}

static bool is_clean(Value taint)
{
    return LLVMIsConstant(taint);
}

static Value either(const Ir *ir, Value a, Value b)
{
    return is_clean(a) || a == b ? b : is_clean(b) ? a : ir_intrinsic(ir, "llvm.umax", VALUES(a, b));
}

/* The taint of one operand of `and` or `or`, which is harmless where the other is good and settles the result. */
static Value unless_settled(const Ir *ir, Value taint, Value other, Value other_taint, int64_t settling)
{
    Value none = LLVMConstNull(LLVMTypeOf(taint));
    if (is_clean(taint) || LLVMIsConstant(other))
        return LLVMIsAConstantInt(other) && LLVMConstIntGetSExtValue(other) == settling ? none : taint;
    /* Each test comes just before its choice, which is how the translator knows that it serves a taint. */
    Value if_settling =
        is_clean(other_taint) ? none : ir_select(ir, ir_compare_with(ir, LLVMIntEQ, other_taint, 0), none, taint);
    return ir_select(ir, ir_compare_with(ir, LLVMIntEQ, other, settling), if_settling, taint);
}

static bool is_part_of_word(Value value)
{
    LLVMOpcode opcode = LLVMIsAInstruction(value) ? LLVMGetInstructionOpcode(value) : LLVMCall;
    return opcode == LLVMShl || opcode == LLVMZExt || opcode == LLVMAnd;
}

static Value logic_taint(const Propagation *propagation, Value value)
{
    const Ir *ir = propagation->pass->ir;
    Value a = LLVMGetOperand(value, 0), b = LLVMGetOperand(value, 1);
    Value a_taint = known_taint(propagation, a), b_taint = known_taint(propagation, b);
    bool is_or = LLVMGetInstructionOpcode(value) == LLVMOr;
    /* A word that is packed from parts counts as good if one of them is, since that one may be all that is used. */
    if (is_or && LLVMTypeOf(value) != ir->i1 && !LLVMIsConstant(b) && (is_part_of_word(a) || is_part_of_word(b)))
        return is_clean(a_taint) || is_clean(b_taint) ? no_taint(propagation->pass)
                                                      : ir_intrinsic(ir, "llvm.umin", VALUES(a_taint, b_taint));
    Value from_a = unless_settled(ir, a_taint, b, b_taint, -(int64_t)is_or);
    return either(ir, from_a, unless_settled(ir, b_taint, a, a_taint, -(int64_t)is_or));
}

/* The operands have their taints. */
static Value combine_taints(const Propagation *propagation, Value value)
{
    const Ir *ir = propagation->pass->ir;
    LLVMOpcode opcode = LLVMGetInstructionOpcode(value);
    LLVMPositionBuilderBefore(ir->builder, value);
    if (opcode == LLVMAnd || opcode == LLVMOr)
        return logic_taint(propagation, value);
    if (opcode == LLVMSelect) {
        Value condition = LLVMGetOperand(value, 0), chosen = known_taint(propagation, LLVMGetOperand(value, 1));
        Value other = known_taint(propagation, LLVMGetOperand(value, 2));
        return either(ir, known_taint(propagation, condition),
                      chosen == other ? chosen : ir_select(ir, condition, chosen, other));
    }
    Value taint = no_taint(propagation->pass);
    for (int i = 0; i < LLVMGetNumOperands(maker_of(value)); i++)
        taint = either(ir, taint, known_taint(propagation, input_of(value, i)));
    return taint;
}

/* Works with a stack of its own, since a chain of values may be as long as the kernel. */
static Value build_taint(Propagation *propagation, Value wanted)
{
    const CheckPass *pass = propagation->pass;
    ValueList stack = {0};
    if (!known_taint(propagation, wanted))
        VECTOR_PUSH(pass->arena, stack, wanted);
    while (stack.count) {
        size_t depth = stack.count;
        Value value = stack.items[depth - 1];
        Tainted *tainted = map_get_pointer(&propagation->tainted, value);
        if (!tainted->taint && LLVMIsAPHINode(value)) {
            LLVMPositionBuilderBefore(pass->ir->builder, value);
            tainted->taint = LLVMBuildPhi(pass->ir->builder, pass->taint_type, "");
            VECTOR_PUSH(pass->arena, propagation->unfinished_phis, value);
        }
        for (int i = 0; !tainted->taint && i < LLVMGetNumOperands(maker_of(value)); i++) {
            if (!known_taint(propagation, input_of(value, i)))
                VECTOR_PUSH(pass->arena, stack, input_of(value, i));
        }
        if (stack.count > depth)
            continue;
        if (!tainted->taint)
            tainted->taint = combine_taints(propagation, value);
        stack.count--;
    }
    return known_taint(propagation, wanted);
}

static void finish_phis(Propagation *propagation)
{
    while (propagation->unfinished_phis.count) {
        Value phi = propagation->unfinished_phis.items[--propagation->unfinished_phis.count];
        for (unsigned i = 0; i < LLVMCountIncoming(phi); i++) {
            Value taint = build_taint(propagation, LLVMGetIncomingValue(phi, i));
            LLVMBasicBlockRef block = LLVMGetIncomingBlock(phi, i);
            LLVMAddIncoming(known_taint(propagation, phi), &taint, &block, 1);
        }
    }
}

static void fill_sink(Propagation *propagation, const TaintSink *sink)
{
    const Ir *ir = propagation->pass->ir;
    Value taint = build_taint(propagation, sink->value);
    if (is_clean(taint)) {
        if (sink->is_optional)
            LLVMInstructionEraseFromParent(sink->hook);
        return;
    }
    if (sink->shuffle) {
        LLVMPositionBuilderBefore(ir->builder, sink->shuffle);
        taint = ir_resize(ir, taint, ir->i32, false);
        taint = placeholder_call(ir, PLACEHOLDER_SHUFFLE,
                                 VALUES(LLVMGetOperand(sink->shuffle, 0), taint, LLVMGetOperand(sink->shuffle, 2)));
    }
    LLVMSetOperand(sink->hook, sink->operand, taint);
    if (sink->is_write) {
        AccessManner manner = {.bits = (uint32_t)LLVMConstIntGetZExtValue(LLVMGetOperand(sink->hook, 1))};
        manner.is_computed = ((const Tainted *)map_get_pointer(&propagation->tainted, sink->value))->is_computed;
        LLVMSetOperand(sink->hook, 1, ir_i32(ir, manner.bits));
    }
}

void taint_propagate(CheckPass *pass)
{
    Propagation propagation = {pass};
    find_tainted(&propagation);
    VECTOR_EACH (sink, pass->sinks)
        fill_sink(&propagation, sink);
    finish_phis(&propagation);
}
