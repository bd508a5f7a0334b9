/* Makes a misaligned access fault, as it does on a GPU, with as few tests as will do.
 *
 * Most of an address cannot spoil its alignment: in p + 4 * i + 64, only p can. So each value gets a residue, which
 * says that its low bits are those of some root plus a constant. The root is what is tested. It is usually a kernel
 * parameter, the same in all lanes, and a test is left out where an earlier one on every way there has settled it. */
#include "codegen/cpu/simd/emit.h"

/* No access asks for more than 2 to the power of the first. */
enum { KNOWN_BITS = 8, LOCAL_WINDOW_BITS = 4, MAX_DEPTH = 40 };

/* The value is root + offset in its lowest `bits` bits. A root of NULL is 0. */
typedef struct Residue {
    Value root;
    uint32_t offset;
    unsigned bits;
} Residue;

static unsigned low_zeros(uint32_t number)
{
    return __builtin_ctz(number | 1 << KNOWN_BITS);
}

static unsigned known_zeros(Residue residue)
{
    return residue.root ? 0 : MIN(residue.bits, low_zeros(residue.offset));
}

static Residue itself(Value value)
{
    return (Residue){value, 0, KNOWN_BITS};
}

static Residue multiple_of_power(unsigned bits)
{
    return (Residue){NULL, 0, MIN(bits, KNOWN_BITS)};
}

static Residue residue_of(Plan *plan, Value value, unsigned depth);

/* While it is worked out, a phi is its own root. So a pointer that a loop moves on keeps what the steps leave. */
static Residue merged(Plan *plan, Value value, unsigned first, unsigned depth)
{
    Residue all = {0};
    bool has_start = false;
    unsigned bits = KNOWN_BITS;
    for (unsigned i = first; i < simd_operand_count(value); i++) {
        Residue next = residue_of(plan, LLVMGetOperand(value, i), depth);
        if (next.root != value && !has_start)
            all = next;
        has_start |= next.root != value;
        if (next.root != value && next.root != all.root)
            return itself(value);
        bits = MIN(bits, MIN(next.bits, low_zeros(next.offset - (next.root == value ? 0 : all.offset))));
    }
    return (Residue){all.root, all.offset, has_start ? bits : 0};
}

static Residue of_two_operands(LLVMOpcode opcode, Value value, Residue a, Residue b)
{
    unsigned bits = MIN(a.bits, b.bits);
    bool adds = opcode == LLVMAdd || (opcode == LLVMOr && LLVMGetIsDisjoint(value));
    if (adds && !(a.root && b.root))
        return (Residue){a.root ? a.root : b.root, a.offset + b.offset, bits};
    Value count = LLVMIsAConstantInt(LLVMGetOperand(value, 1));
    switch (opcode) {
    case LLVMSub: return b.root ? itself(value) : (Residue){a.root, a.offset - b.offset, bits};
    case LLVMMul: return multiple_of_power(known_zeros(a) + known_zeros(b));
    case LLVMShl: return multiple_of_power(known_zeros(a) + (count ? MIN(b.offset, KNOWN_BITS) : 0));
    case LLVMAnd: return multiple_of_power(MAX(known_zeros(a), known_zeros(b)));
    case LLVMOr:
    case LLVMXor: return multiple_of_power(MIN(known_zeros(a), known_zeros(b)));
    case LLVMAShr:
    case LLVMLShr: return multiple_of_power(count && b.offset < known_zeros(a) ? known_zeros(a) - b.offset : 0);
    default: return itself(value);
    }
}

static bool is_plain_integer(const Plan *plan, Value value)
{
    LLVMTypeRef type = simd_lane_type(plan->ir, LLVMTypeOf(value));
    return LLVMGetTypeKind(type) == LLVMIntegerTypeKind && ir_type_bits(type) >= KNOWN_BITS && ir_type_bits(type) <= 64;
}

static Residue work_out(Plan *plan, Value value, unsigned depth)
{
    LLVMOpcode opcode = LLVMGetInstructionOpcode(value);
    switch (opcode) {
    case LLVMPHI: return merged(plan, value, 0, depth);
    case LLVMSelect: return merged(plan, value, 1, depth);
    case LLVMTrunc:
    case LLVMZExt:
    case LLVMSExt:
    case LLVMIntToPtr:
    case LLVMPtrToInt:
    case LLVMFreeze:
        return is_plain_integer(plan, LLVMGetOperand(value, 0)) ? residue_of(plan, LLVMGetOperand(value, 0), depth)
                                                                : itself(value);
    case LLVMCall:
        if (string_equal(simd_callee_name(value), LOCAL_WINDOW_NAME))
            return multiple_of_power(LOCAL_WINDOW_BITS);
        bool is_window = string_equal(simd_callee_name(value), SHARED_WINDOW_NAME);
        return multiple_of_power(is_window || placeholder_called_by(value) == PLACEHOLDER_PARAMETERS ? KNOWN_BITS : 0);
    default: break;
    }
    if (!LLVMIsABinaryOperator(value))
        return itself(value);
    Residue a = residue_of(plan, LLVMGetOperand(value, 0), depth);
    return of_two_operands(opcode, value, a, residue_of(plan, LLVMGetOperand(value, 1), depth));
}

static Residue residue_of(Plan *plan, Value value, unsigned depth)
{
    Fact *fact = plan_fact(plan, value);
    if (!is_plain_integer(plan, value) || (fact && !fact->residue && depth == MAX_DEPTH))
        return itself(value);
    if (LLVMIsAConstantInt(value))
        return (Residue){NULL, (uint32_t)LLVMConstIntGetZExtValue(value), KNOWN_BITS};
    if (!fact)
        return LLVMIsAGlobalValue(value) ? itself(value) : multiple_of_power(KNOWN_BITS);
    if (!fact->residue) {
        fact->residue = ARENA_NEW(plan->arena, Residue);
        *fact->residue = itself(value);
        Residue found = work_out(plan, value, depth + 1);
        if (found.bits)
            *fact->residue = found;
    }
    return *fact->residue;
}

/* ---- Which tests are needed ---- */

/* One that has been planned, in a list for each root. */
typedef struct PassedTest {
    const Fact *access;
    const struct PassedTest *earlier;
} PassedTest;

static PlanNode *common_dominator(PlanNode *a, PlanNode *b)
{
    while (a != b)
        if (a->order > b->order)
            a = a->dominator;
        else
            b = b->dominator;
    return a;
}

/* An edge back into the middle of a loop takes another pass. */
static void find_dominators(const Plan *plan)
{
    plan->nodes.items[0]->dominator = plan->nodes.items[0];
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = 1; i < plan->nodes.count; i++) {
            PlanNode *node = plan->nodes.items[i], *found = NULL;
            VECTOR_EACH (from, node->predecessors)
                if ((*from)->dominator)
                    found = found ? common_dominator(found, *from) : *from;
            changed |= found != node->dominator;
            node->dominator = found;
        }
    }
}

static bool is_settled(const Map *passed, AlignmentTest test, const PlanNode *node)
{
    enum { LOOK_BACK = 8 };
    const PassedTest *known = map_get_pointer(passed, test.root);
    for (unsigned i = 0; known && i < LOOK_BACK; i++, known = known->earlier) {
        const Fact *access = known->access;
        while (node->order > access->node->order)
            node = node->dominator;
        if (node == access->node && access->test.alignment >= test.alignment &&
            (access->test.offset - test.offset) % test.alignment == 0)
            return true;
    }
    return false;
}

/* The first root that the address leads to; a sum with a constant keeps all bits. */
static AlignmentTest nearest_test(Value pointer, unsigned alignment)
{
    int64_t offset;
    Value root = simd_root_of(pointer, &offset);
    return (AlignmentTest){root, (uint32_t)offset, alignment};
}

static void plan_test(Plan *plan, Map *passed, Fact *access)
{
    Value pointer = cpu_accessed_pointer(access->value);
    unsigned alignment = MIN(LLVMGetAlignment(access->value), 1 << KNOWN_BITS);
    AlignmentTest test = nearest_test(pointer, alignment);
    for (unsigned depth = 0; test.root && depth < MAX_DEPTH; depth++) {
        if (is_settled(passed, test, access->node))
            return;
        Residue residue = residue_of(plan, test.root, 0);
        if (residue.root == test.root || 1u << residue.bits < alignment)
            break;
        test = (AlignmentTest){residue.root, test.offset + residue.offset, alignment};
    }
    if (alignment == 1 || (!test.root && test.offset % alignment == 0))
        return;
    access->test = test;
    if (!test.root)
        return;
    PassedTest known = {access, map_get_pointer(passed, test.root)};
    map_put_pointer(passed, plan->arena, test.root, arena_copy(plan->arena, &known, sizeof known));
    Fact *root = plan_fact(plan, test.root);
    if (root)
        VECTOR_PUSH(plan->arena, root->tested_in, access->node);
}

void plan_alignment_tests(Plan *plan)
{
    Map passed = {0};
    find_dominators(plan);
    VECTOR_EACH (node, plan->nodes)
        VECTOR_EACH (entry, (*node)->instructions) {
            Fact *fact = *entry;
            residue_of(plan, fact->value, 0); /* in order, so that no chain is followed far */
            if (cpu_accessed_pointer(fact->value))
                plan_test(plan, &passed, fact);
        }
}

/* ---- The code ---- */

static bool lanes_agree(LaneShape shape, unsigned alignment)
{
    uint64_t scale = shape.kind == SHAPE_EXTENDED ? (uint64_t)shape.scale : 1, differences = 0;
    for (unsigned lane = 0; shape.steps && lane < WARP_SIZE; lane++)
        differences |= (uint64_t)shape.steps[lane] * scale;
    return shape.kind < SHAPE_BY_ROW && differences % alignment == 0;
}

static Value is_aligned(Emitter *emitter, AlignmentTest test)
{
    const Ir *ir = emitter->ir;
    Wide root = test.root ? wide_of(emitter, test.root) : wide_uniform(ir_i32(ir, 0));
    bool is_one_test = lanes_agree(root.shape, test.alignment);
    Value low = is_one_test ? ir_resize(ir, root.base, ir->i32, false)
                            : ir_resize(ir, wide_vector(emitter, root), emit_vector_type(emitter, ir->i32), false);
    if (is_one_test && root.index)
        low = ir_add(ir, low, ir_mul_by(ir, root.index, root.shape.scale));
    low = ir_and_by(ir, ir_add_by(ir, low, test.offset % test.alignment), test.alignment - 1);
    if (!is_one_test)
        low = ir_and(ir, wide_bits(emitter, wide_varying(ir_compare_with(ir, LLVMIntNE, low, 0))), emitter->active);
    return ir_compare_with(ir, LLVMIntEQ, low, 0);
}

void emit_alignment_test(Emitter *emitter, const Fact *access)
{
    const Ir *ir = emitter->ir;
    if (!access->test.alignment || map_get_pointer(&emitter->plan->scalar->aligned_accesses, access->value))
        return;
    LLVMBasicBlockRef *fault = &emitter->misaligned[__builtin_ctz(access->test.alignment)];
    Value passes = is_aligned(emitter, access->test);
    LLVMBasicBlockRef after = ir_block(ir);
    bool is_first = !*fault;
    if (is_first)
        *fault = LLVMAppendBasicBlockInContext(ir->context, emitter->function, "");
    emit_likely_branch(emitter, passes, after, *fault);
    if (is_first) {
        LLVMPositionBuilderAtEnd(ir->builder, *fault);
        emit_call_pointer(ir, emit_runtime_member(ir, emitter->block, offsetof(SimdRuntime, misaligned)),
                          VALUES(emitter->block, ir_i32(ir, access->test.alignment)));
        LLVMBuildUnreachable(ir->builder);
    }
    LLVMPositionBuilderAtEnd(ir->builder, after);
}
