/* Runs a thread that does the same to several neighbouring elements as several lanes, its strands.
 *
 * Pointwise kernels load four elements with one ld.v4, spell the arithmetic out for each, and store with one st.v4.
 * With a lane for each thread, every vector of memory would be sorted into lanes and back. With a lane for each element
 * it is used as it lies, and the code is a quarter as long.
 *
 * The values that a group of stores writes form a bundle. A bundle of like instructions becomes one instruction on the
 * bundles of their operands, down to the loads. All else, such as the thread's index, is computed alike in each strand,
 * and the members of any other bundle are picked from by strand. That is done beside the old code, and the cheaper of
 * the two is kept.
 *
 * A warp is then several gangs, which run one after another. Its lanes must still seem to be in step, so a barrier goes
 * before each store that an earlier access of the warp might meet. */
#include "codegen/cpu/simd/plan.h"
#include "codegen/llvm/block_graph.h"

enum { MAX_STRANDS = 8, MAX_SIZE = 12000, MAX_STEP_BYTES = 64, LIKENESS_DEPTH = 3 };

typedef struct Bundle {
    Value members[MAX_STRANDS];
} Bundle;

typedef VECTOR(Value) Instructions;

typedef struct Bundler {
    Arena *arena;
    const Ir *ir;
    Scalar *scalar;
    unsigned count;         /* of strands */
    Value strand;           /* the lane's, as an i32 */
    Map positions;          /* a CodePosition for each of the old instructions */
    Map results;            /* of bundles */
    Instructions stores[2]; /* the old ones and the new */
} Bundler;

/* Each counts what comes before an instruction, in an order in which its operands do. */
typedef struct CodePosition {
    size_t instructions, stores;
} CodePosition;

static const CodePosition *position_of(const Bundler *bundler, Value value)
{
    return map_get_pointer(&bundler->positions, value);
}

/* NULL if all are constants. Since they all come before their users, it is the one that the others dominate. */
static Value last_of(const Bundler *bundler, const Bundle *bundle)
{
    Value last = NULL;
    for (const Value *member = bundle->members; member < bundle->members + bundler->count; member++)
        if (LLVMIsAInstruction(*member) &&
            (!last || position_of(bundler, *member)->instructions > position_of(bundler, last)->instructions))
            last = *member;
    return last;
}

static void build_after(const Bundler *bundler, Value instruction)
{
    Value next = LLVMGetNextInstruction(instruction ? instruction : bundler->strand);
    while (LLVMIsAPHINode(next))
        next = LLVMGetNextInstruction(next);
    LLVMPositionBuilderBefore(bundler->ir->builder, next);
}

/* ---- Which instructions are alike ---- */

static bool has_same_flags(Value a, Value b)
{
    switch (LLVMGetInstructionOpcode(a)) {
    case LLVMICmp: return LLVMGetICmpPredicate(a) == LLVMGetICmpPredicate(b);
    case LLVMFCmp: return LLVMGetFCmpPredicate(a) == LLVMGetFCmpPredicate(b);
    case LLVMOr: return LLVMGetIsDisjoint(a) == LLVMGetIsDisjoint(b);
    case LLVMZExt: return LLVMGetNNeg(a) == LLVMGetNNeg(b);
    case LLVMLoad: return LLVMGetAlignment(a) == LLVMGetAlignment(b);
    case LLVMCall: {
        if (LLVMGetCalledValue(a) != LLVMGetCalledValue(b) || !simd_has_vector_form(a))
            return false;
        Value last = LLVMGetOperand(a, simd_operand_count(a) - 1); /* it may be a flag */
        return !LLVMIsAConstantInt(last) || last == LLVMGetOperand(b, simd_operand_count(a) - 1);
    }
    default:
        return LLVMIsABinaryOperator(a) || LLVMIsACastInst(a) || LLVMIsAUnaryOperator(a) || LLVMIsASelectInst(a) ||
               LLVMIsAFreezeInst(a);
    }
}

static bool is_same_operation(Value a, Value b)
{
    return LLVMIsAInstruction(a) && LLVMGetInstructionOpcode(a) == LLVMGetInstructionOpcode(b) &&
           LLVMTypeOf(a) == LLVMTypeOf(b) && has_same_flags(a, b) &&
           LLVMTypeOf(LLVMGetOperand(a, 0)) == LLVMTypeOf(LLVMGetOperand(b, 0)) &&
           (!LLVMCanValueUseFastMathFlags(a) || LLVMGetFastMathFlags(a) == LLVMGetFastMathFlags(b));
}

static unsigned likeness(Value a, Value b, unsigned depth)
{
    enum { CERTAIN = 8 };
    a = simd_without_bitcasts(a);
    b = simd_without_bitcasts(b);
    int64_t offset;
    if (a == b || (LLVMIsALoadInst(a) && LLVMIsALoadInst(b) &&
                   simd_root_of(LLVMGetOperand(a, 0), &offset) == simd_root_of(LLVMGetOperand(b, 0), &offset)))
        return CERTAIN;
    if (LLVMIsAPHINode(a) && LLVMIsAPHINode(b))
        return LLVMGetInstructionParent(a) == LLVMGetInstructionParent(b) ? CERTAIN : 0;
    if (!is_same_operation(a, b))
        return 0;
    unsigned sum = 1;
    for (unsigned i = 0; depth && i < simd_operand_count(a); i++)
        sum += likeness(LLVMGetOperand(a, i), LLVMGetOperand(b, i), depth - 1);
    return sum;
}

/* Compilers put the operands of a sum or a product in any order. */
static bool is_mirrored(Value model, Value member)
{
    LLVMOpcode opcode = LLVMGetInstructionOpcode(model);
    if (opcode != LLVMAdd && opcode != LLVMMul && opcode != LLVMAnd && opcode != LLVMOr && opcode != LLVMXor &&
        opcode != LLVMFAdd && opcode != LLVMFMul && !calls_intrinsic(model, "llvm.fma."))
        return false;
    unsigned scores[2] = {0};
    for (unsigned i = 0; i < 4; i++)
        scores[i / 2] += likeness(LLVMGetOperand(model, i % 2), LLVMGetOperand(member, i % 2 ^ i / 2), LIKENESS_DEPTH);
    return scores[1] > scores[0];
}

/* The distance from each access to the next, if it is the same and the first one's alignment settles theirs; or 0. */
static int64_t step_between(const Value *accesses, unsigned count)
{
    int64_t first, offset, step = 0;
    Value pointer = cpu_accessed_pointer(accesses[0]), root = simd_root_of(pointer, &first);
    for (unsigned i = 1; i < count; i++) {
        Value other = cpu_accessed_pointer(accesses[i]);
        unsigned alignment = LLVMGetAlignment(accesses[i]);
        if (simd_root_of(other, &offset) != root || LLVMTypeOf(other) != LLVMTypeOf(pointer) ||
            ir_type_bits(cpu_moved_type(accesses[i])) != ir_type_bits(cpu_moved_type(accesses[0])))
            return 0;
        uint64_t distance = (uint64_t)offset - (uint64_t)first;
        step = i == 1 && distance <= MAX_STEP_BYTES ? (int64_t)distance : step;
        if (distance != (uint64_t)step * i || alignment > LLVMGetAlignment(accesses[0]) || distance % alignment)
            return 0;
    }
    return step;
}

/* ---- Building a bundle's value ---- */

static Value bundled(Bundler *bundler, Bundle bundle);

/* The builder is left before `user`. */
static Value bundled_for(Bundler *bundler, Bundle bundle, LLVMTypeRef type, Value user)
{
    Value value = bundled(bundler, bundle);
    LLVMPositionBuilderBefore(bundler->ir->builder, user);
    return ir_bitcast(bundler->ir, value, type);
}

static Value picked_by_strand(const Bundler *bundler, const Bundle *bundle)
{
    const Ir *ir = bundler->ir;
    build_after(bundler, last_of(bundler, bundle));
    Value value = bundle->members[0];
    for (unsigned i = 1; i < bundler->count; i++)
        value = ir_select(ir, ir_compare_with(ir, LLVMIntEQ, bundler->strand, i),
                          ir_bitcast(ir, bundle->members[i], LLVMTypeOf(value)), value);
    return value;
}

/* Such as x, x + 1, x + 2 and x + 3; NULL for anything else. */
static Value offset_by_strand(const Bundler *bundler, const Bundle *bundle)
{
    int64_t offset;
    Value root = simd_root_of(bundle->members[0], &offset);
    LLVMTypeRef type = LLVMTypeOf(root);
    if (type != bundler->ir->i32 && type != bundler->ir->i64)
        return NULL;
    Bundle offsets = {0};
    for (unsigned i = 0; i < bundler->count; i++) {
        if (LLVMTypeOf(bundle->members[i]) != type || simd_root_of(bundle->members[i], &offset) != root)
            return NULL;
        offsets.members[i] = ir_constant(type, offset);
    }
    Value picked = picked_by_strand(bundler, &offsets);
    if (LLVMIsAInstruction(root))
        build_after(bundler, root);
    return ir_add(bundler->ir, root, picked);
}

static Value insert_copy(const Bundler *bundler, Value model, Value before)
{
    Value copy = LLVMInstructionClone(model);
    LLVMPositionBuilderBefore(bundler->ir->builder, before);
    LLVMInsertIntoBuilder(bundler->ir->builder, copy);
    return copy;
}

static void set_step(const Bundler *bundler, Value access, int64_t step)
{
    map_put_pointer(&bundler->scalar->strand_steps, bundler->arena, access,
                    arena_copy(bundler->arena, &step, sizeof step));
}

static Value bundled_operation(Bundler *bundler, const Bundle *bundle)
{
    Value model = bundle->members[0], last = last_of(bundler, bundle), operands[MAX_OPERANDS];
    bool mirrored[MAX_STRANDS] = {0};
    for (unsigned i = 1; i < bundler->count; i++)
        mirrored[i] = is_mirrored(model, bundle->members[i]);
    for (unsigned index = 0; index < simd_operand_count(model); index++) {
        Bundle sources = {0};
        for (unsigned i = 0; i < bundler->count; i++)
            sources.members[i] = LLVMGetOperand(bundle->members[i], index < 2 ? index ^ mirrored[i] : index);
        operands[index] = bundled_for(bundler, sources, LLVMTypeOf(sources.members[0]), last);
    }
    Value copy = insert_copy(bundler, model, last);
    for (unsigned index = 0; index < simd_operand_count(model); index++)
        LLVMSetOperand(copy, index, operands[index]);
    return copy;
}

static Value incoming_from(Value phi, LLVMBasicBlockRef from)
{
    return plan_incoming(phi, &(PlanNode){from});
}

/* A loop leads back to the phi, so it is known before its operands are. */
static Value bundled_phi(Bundler *bundler, const Bundle *bundle)
{
    Value model = bundle->members[0];
    LLVMPositionBuilderBefore(bundler->ir->builder, model);
    Value phi = LLVMBuildPhi(bundler->ir->builder, LLVMTypeOf(model), "");
    *map_slot(&bundler->results, bundler->arena, bundle, sizeof *bundle) = phi;
    for (unsigned index = 0; index < LLVMCountIncoming(model); index++) {
        LLVMBasicBlockRef from = LLVMGetIncomingBlock(model, index);
        Bundle sources = {0};
        for (unsigned i = 0; i < bundler->count; i++)
            sources.members[i] = incoming_from(bundle->members[i], from);
        Value value = bundled_for(bundler, sources, LLVMTypeOf(model), LLVMGetBasicBlockTerminator(from));
        LLVMAddIncoming(phi, &value, &from, 1);
    }
    return phi;
}

static Value build_bundle(Bundler *bundler, const Bundle *bundle)
{
    Value model = bundle->members[0];
    bool is_one = true, are_alike = true, are_side_by_side = LLVMIsALoadInst(model) || LLVMIsAPHINode(model);
    for (unsigned i = 1; i < bundler->count; i++) {
        Value member = bundle->members[i];
        is_one &= member == model;
        are_alike &= is_same_operation(model, member);
        are_side_by_side = are_side_by_side && LLVMGetInstructionOpcode(member) == LLVMGetInstructionOpcode(model) &&
                           LLVMGetInstructionParent(member) == LLVMGetInstructionParent(model) &&
                           position_of(bundler, member)->stores == position_of(bundler, model)->stores;
    }
    Value value = is_one ? model : offset_by_strand(bundler, bundle);
    if (value)
        return value;
    if (are_side_by_side && LLVMIsAPHINode(model))
        return bundled_phi(bundler, bundle);
    int64_t step = are_side_by_side ? step_between(bundle->members, bundler->count) : 0;
    if (step) {
        value = insert_copy(bundler, model, last_of(bundler, bundle));
        set_step(bundler, value, step);
        return value;
    }
    return are_alike && (are_side_by_side || !LLVMIsALoadInst(model)) ? bundled_operation(bundler, bundle)
                                                                      : picked_by_strand(bundler, bundle);
}

/* It has the bits of each strand's member, in the type of any. */
static Value bundled(Bundler *bundler, Bundle bundle)
{
    for (unsigned i = 0; i < bundler->count; i++)
        bundle.members[i] = simd_without_bitcasts(bundle.members[i]);
    Value value = map_get(&bundler->results, &bundle, sizeof bundle);
    if (!value) {
        value = build_bundle(bundler, &bundle);
        *map_slot(&bundler->results, bundler->arena, &bundle, sizeof bundle) = value;
    }
    return value;
}

/* ---- Stores ---- */

static bool suits_strands(Value instruction)
{
    Value pointer = cpu_accessed_pointer(instruction);
    if (pointer) {
        LLVMTypeRef type = cpu_moved_type(instruction);
        unsigned space = cpu_space_of(pointer);
        if (LLVMIsALoadInst(instruction) && space == ADDRESS_CONSTANT && LLVMGetTypeKind(type) == LLVMPointerTypeKind)
            return true;
        unsigned bits = LLVMGetTypeKind(type) == LLVMPointerTypeKind ? 0 : ir_type_bits(type);
        return (LLVMIsALoadInst(instruction) || LLVMIsAStoreInst(instruction)) && !cpu_is_observed(instruction) &&
               (space == ADDRESS_GLOBAL || space == ADDRESS_CONSTANT) && bits >= 8 && bits <= 64 &&
               !(bits & (bits - 1));
    }
    switch (placeholder_called_by(instruction)) {
    case PLACEHOLDER_SPECIAL: return special_read_by(instruction) < SPECIAL_LANE;
    case PLACEHOLDER_PARAMETERS:
    case PLACEHOLDER_EXIT: return true;
    default: return !simd_touches_memory(instruction);
    }
}

/* False if any instruction minds which lanes are one thread. */
static bool number_instructions(Bundler *bundler)
{
    BlockGraph graph = block_graph_of(bundler->arena, bundler->scalar->function);
    CodePosition next = {1};
    for (size_t i = 0; i < graph.count; i++)
        for (Value at = LLVMGetFirstInstruction(graph.blocks[i]); at; at = LLVMGetNextInstruction(at)) {
            if (!suits_strands(at))
                return false;
            map_put_pointer(&bundler->positions, bundler->arena, at, arena_copy(bundler->arena, &next, sizeof next));
            next.instructions++;
            next.stores += LLVMIsAStoreInst(at) != NULL;
            if (LLVMIsAStoreInst(at))
                VECTOR_PUSH(bundler->arena, bundler->stores[0], at);
        }
    return bundler->stores[0].count > 0;
}

/* Each so many stores must write neighbours, as vectors do, with no load between them. */
static bool stores_form_groups(const Bundler *bundler, unsigned count)
{
    Instructions stores = bundler->stores[0];
    if (stores.count % count)
        return false;
    for (const Value *group = stores.items; group < stores.items + stores.count; group += count) {
        unsigned size = ir_type_bits(cpu_moved_type(*group)) / 8;
        if (step_between(group, count) != size || LLVMGetAlignment(*group) <= size)
            return false;
        for (Value at = *group; at != group[count - 1]; at = LLVMGetNextInstruction(at))
            if (LLVMIsALoadInst(at) || LLVMIsATerminatorInst(at))
                return false;
    }
    return true;
}

static void bundle_stores(Bundler *bundler)
{
    for (size_t first = 0; first < bundler->stores[0].count; first += bundler->count) {
        const Value *group = bundler->stores[0].items + first;
        Bundle values = {0};
        for (unsigned i = 0; i < bundler->count; i++)
            values.members[i] = LLVMGetOperand(group[i], 0);
        Value last = group[bundler->count - 1], value = bundled_for(bundler, values, cpu_moved_type(*group), last);
        Value store = insert_copy(bundler, *group, last);
        LLVMSetOperand(store, 0, value);
        set_step(bundler, store, ir_type_bits(LLVMTypeOf(value)) / 8);
        VECTOR_PUSH(bundler->arena, bundler->stores[1], store);
    }
}

/* ---- Choosing ---- */

/* The stores, the control of the kernel, and all that they need. */
static Map find_needed(const Bundler *bundler, Instructions stores)
{
    Map needed = {0};
    Instructions work = {0};
    VECTOR_EACH (store, stores)
        VECTOR_PUSH(bundler->arena, work, *store);
    EACH_INSTRUCTION (at, bundler->scalar->function)
        if (LLVMIsATerminatorInst(at) || placeholder_called_by(at) == PLACEHOLDER_EXIT)
            VECTOR_PUSH(bundler->arena, work, at);
    while (work.count) {
        Value value = work.items[--work.count];
        if (!LLVMIsAInstruction(value) || map_get_pointer(&needed, value))
            continue;
        map_put_pointer(&needed, bundler->arena, value, value);
        for (unsigned i = 0; i < simd_operand_count(value); i++)
            VECTOR_PUSH(bundler->arena, work, LLVMGetOperand(value, i));
    }
    return needed;
}

/* In machine instructions for a gang, roughly. */
static size_t cost_of(const Plan *plan, const Fact *fact, bool has_strands)
{
    enum { VECTOR_COST = 4, SORTING_COST = 10, GATHER_COST = 50, NEAR_BYTES = 16 };
    Value pointer = cpu_accessed_pointer(fact->value);
    if (fact->computed.kind != SHAPE_VARYING)
        return !shape_is_constant(fact->computed) && !LLVMIsACastInst(fact->value);
    if (!pointer)
        return simd_may_trap(fact->value) ? 2 * GATHER_COST : LLVMIsABitCastInst(fact->value) ? 0 : VECTOR_COST;
    if (!has_strands)
        return SORTING_COST;
    LaneShape shape = shape_of(plan, pointer);
    unsigned count = plan->scalar->strands;
    int64_t step = simd_strand_step(plan->scalar, fact->value);
    if (!shape.steps)
        return shape.kind == SHAPE_UNIFORM || step ? VECTOR_COST : GATHER_COST / 2;
    uint64_t stride = ((uint64_t)shape.steps[count] - (uint64_t)shape.steps[0]) *
                      (shape.kind == SHAPE_EXTENDED ? (uint64_t)shape.scale : 1);
    return stride == (uint64_t)step * count ? VECTOR_COST : !step && stride <= NEAR_BYTES ? SORTING_COST : GATHER_COST;
}

/* Shorter code is worth a little, too. */
static bool strands_are_cheaper(const Bundler *bundler, const Map *needed)
{
    Plan plan = {bundler->arena, bundler->ir, bundler->scalar, {WARP_SIZE, true, CPU_MAX_BLOCK_THREADS}};
    plan_build_graph(&plan);
    if (!plan_analyse(&plan))
        return false;
    size_t costs[2] = {0};
    EACH_INSTRUCTION (at, bundler->scalar->function)
        for (size_t way = 0; way < 2 && plan_fact(&plan, at); way++)
            costs[way] += map_get_pointer(&needed[way], at) ? cost_of(&plan, plan_fact(&plan, at), way) : 0;
    return costs[1] * bundler->count <= costs[0] + costs[0] / 4;
}

/* ---- Keeping a warp in step ---- */

static bool may_see_stores(const Ir *ir, Value access)
{
    return cpu_space_of(cpu_accessed_pointer(access)) == ADDRESS_GLOBAL && !cpu_is_invariant(ir, access);
}

/* The last instruction before the store that the whole block comes to, unless that is before the node `earliest`. */
static Value place_of_barrier(const PlanNode *node, Value store, const PlanNode *earliest)
{
    Value place = store;
    while (node->frontier.count && node->predecessors.count == 1) {
        node = node->predecessors.items[0];
        place = LLVMGetBasicBlockTerminator(node->block);
    }
    return node->frontier.count || node->order < earliest->order ? NULL : place;
}

/* False if barriers cannot do it: in a loop, for a load after a store, or where threads may have parted. */
static bool find_barriers(const Bundler *bundler, const Map *needed, Instructions *places)
{
    Plan plan = {bundler->arena, bundler->ir, bundler->scalar, {WARP_SIZE, .is_one_gang = true}};
    plan_build_graph(&plan);
    if (!plan_analyse(&plan))
        return false;
    const PlanNode *last_access = NULL;
    bool has_stored = false;
    VECTOR_EACH (node, plan.nodes) {
        VECTOR_EACH (from, (*node)->predecessors)
            if ((*from)->order >= (*node)->order)
                return false;
        VECTOR_EACH (fact, (*node)->instructions) {
            Value access = (*fact)->value;
            if (!cpu_accessed_pointer(access) || !map_get_pointer(needed, access) ||
                !may_see_stores(bundler->ir, access))
                continue;
            bool needs_barrier = last_access && LLVMIsAStoreInst(access);
            Value place = needs_barrier ? place_of_barrier(*node, access, last_access) : NULL;
            if (needs_barrier ? !place : has_stored)
                return false;
            if (place)
                VECTOR_PUSH(bundler->arena, *places, place);
            has_stored |= LLVMIsAStoreInst(access) != NULL;
            last_access = *node;
        }
    }
    return true;
}

static void keep_only(Scalar *scalar, const Map *needed)
{
    scalar->size = 0;
    EACH_INSTRUCTION (at, scalar->function) {
        if (map_get_pointer(needed, at)) {
            scalar->size++;
            continue;
        }
        if (LLVMGetFirstUse(at))
            LLVMReplaceAllUsesWith(at, LLVMGetPoison(LLVMTypeOf(at)));
        LLVMInstructionEraseFromParent(at);
    }
}

void simd_split_into_strands(Arena *arena, const Ir *ir, Scalar *scalar)
{
    Bundler bundler = {arena, ir, scalar, MAX_STRANDS};
    if (scalar->reads_rows || scalar->size > MAX_SIZE || !number_instructions(&bundler))
        return;
    while (bundler.count > 1 && !stores_form_groups(&bundler, bundler.count))
        bundler.count /= 2;
    if (bundler.count == 1)
        return;
    LLVMPositionBuilderBefore(ir->builder, LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(scalar->function)));
    bundler.strand = ir_and_by(ir, placeholder_special(ir, SPECIAL_LANE), bundler.count - 1);
    bundle_stores(&bundler);
    scalar->strands = bundler.count;
    Map needed[] = {find_needed(&bundler, bundler.stores[0]), find_needed(&bundler, bundler.stores[1])};
    Instructions barriers = {0};
    bool takes_strands = strands_are_cheaper(&bundler, needed) && find_barriers(&bundler, &needed[1], &barriers);
    keep_only(scalar, &needed[takes_strands]);
    for (size_t i = 0; takes_strands && i < barriers.count; i++) {
        LLVMPositionBuilderBefore(ir->builder, barriers.items[i]);
        placeholder_call(ir, PLACEHOLDER_BARRIER_SYNC, VALUES(ir_i32(ir, 0), ir_i32(ir, 0), ir_constant(ir->i1, 1)));
    }
    if (!takes_strands) {
        scalar->strands = 1;
        scalar->strand_steps = (Map){0};
    }
}
