/* Decides where each wide value is kept. Most are variables, which LLVM puts into registers. A value that is live where
 * gangs wait lies in the frame, written once and read at each use, so waiting itself saves nothing. What a matrix
 * routine takes or gives lies in memory too, in the frame or on the stack, and the routine is told where.
 *
 * Vectors in memory that hand a value on, as the sums of a loop do, become tenants of one slot and are never copied.
 * Tenancies that do not overlap in the order of the nodes then use the same memory, which keeps it in the cache. */
#include "codegen/cpu/simd/emit.h"

enum { MAX_TENANTS = 64, SLOT_SIZES = 5 /* of elements, from 1 to 16 bytes */ };

enum { CROWD = 48 /* live vectors */, LONG_LIFE = 8 /* nodes */ };

typedef VECTOR(Fact *) Facts;

typedef struct NodeRange {
    size_t first, last;
} NodeRange;

typedef struct Tenancy {
    Facts tenants;
    NodeRange range; /* of the nodes during which the slot is in use */
    bool is_in_frame;
    uint32_t offset;
} Tenancy;

/* ---- Cells ---- */

static bool is_routine(const Fact *fact)
{
    return fact && LLVMIsACallInst(fact->value) && cpu_routine_of(LLVMGetCalledValue(fact->value)) >= 0;
}

static bool is_routine_result(const Plan *plan, const Fact *fact)
{
    return LLVMIsAExtractValueInst(fact->value) && is_routine(plan_fact(plan, LLVMGetOperand(fact->value, 0)));
}

/* Whether a routine gives it or takes it, or it is a copy of what lies in memory for that reason. */
static bool belongs_to_routine(const Plan *plan, const Fact *fact)
{
    LLVMTypeRef type = LLVMTypeOf(fact->value);
    if (fact->shape.kind != SHAPE_VARYING || (type != plan->ir->i32 && type != plan->ir->f32))
        return false;
    for (LLVMUseRef use = LLVMGetFirstUse(fact->value); use; use = LLVMGetNextUse(use))
        if (is_routine(plan_fact(plan, LLVMGetUser(use))))
            return true;
    bool copies = LLVMIsABitCastInst(fact->value) || LLVMIsAPHINode(fact->value);
    for (unsigned i = 0; copies && i < simd_operand_count(fact->value); i++) {
        const Fact *source = plan_fact(plan, LLVMGetOperand(fact->value, i));
        if (source && source->home && source->home->is_for_routine)
            return true;
    }
    return is_routine_result(plan, fact);
}

/* Where far more vectors are live than there are registers, most are spilled anyway. Leaving the long-lived ones to
 * LLVM would cost it time with the product of their number and that of the nodes. */
static void count_crowded_nodes(const Plan *plan, size_t *counts)
{
    VECTOR_EACH (node, plan->nodes) {
        size_t vectors = 0;
        VECTOR_EACH (fact, (*node)->live)
            vectors += (*fact)->shape.kind == SHAPE_VARYING && LLVMTypeOf((*fact)->value) != plan->ir->i1;
        for (size_t i = 0; vectors >= CROWD && i < (*node)->live.count; i++)
            counts[(*node)->live.items[i]->number]++;
    }
}

static void add_cell(Emitter *emitter, const Fact *fact, LLVMTypeRef type, SimdSlotKind kind)
{
    Cell *cell = &fact->home->cells[fact->home->cell_count++];
    cell->type = type;
    cell->slot.kind = kind;
    cell->slot.size = emit_stored_bytes(emitter, kind == SIMD_SLOT_VECTOR ? LLVMGetElementType(type) : type);
    if (!fact->in_frame && !(kind == SIMD_SLOT_VECTOR && (fact->home->is_for_routine || fact->home->is_spilled))) {
        cell->variable = ir_variable(emitter->ir, type);
    } else if (kind != SIMD_SLOT_VECTOR) {
        cell->slot.offset = align_up(emitter->frame_bytes, emit_stored_alignment(emitter, type));
        emitter->frame_bytes = cell->slot.offset + cell->slot.size;
    }
}

static void make_home(Emitter *emitter, Fact *fact, bool is_spilled)
{
    Plan *plan = emitter->plan;
    LLVMTypeRef type = simd_lane_type(emitter->ir, LLVMTypeOf(fact->value));
    Home *home = fact->home = ARENA_NEW(plan->arena, Home);
    home->is_for_routine = belongs_to_routine(plan, fact);
    home->is_spilled = is_spilled;
    if ((!fact->is_variable && !home->is_for_routine) || shape_is_constant(fact->shape))
        return;
    unsigned rows = plan_rows_of(plan, fact->shape);
    home->cells = ARENA_ARRAY(plan->arena, Cell, (size_t)2 * rows);
    for (unsigned row = 0; fact->shape.kind != SHAPE_VARYING && row < rows; row++) {
        add_cell(emitter, fact, type, SIMD_SLOT_SCALAR);
        if (shape_in_row(fact->shape).kind == SHAPE_EXTENDED)
            add_cell(emitter, fact, emitter->ir->i32, SIMD_SLOT_SCALAR);
    }
    if (fact->shape.kind == SHAPE_VARYING && type == emitter->ir->i1)
        add_cell(emitter, fact, emitter->mask_type, SIMD_SLOT_BITS);
    else if (fact->shape.kind == SHAPE_VARYING)
        add_cell(emitter, fact, emit_vector_type(emitter, type), SIMD_SLOT_VECTOR);
    if (home->cells->slot.kind == SIMD_SLOT_VECTOR && !home->cells->variable) {
        home->tenancy = ARENA_NEW(plan->arena, Tenancy);
        *home->tenancy = (Tenancy){.range = {fact->node->order, fact->node->order}, .is_in_frame = fact->in_frame};
        VECTOR_PUSH(plan->arena, home->tenancy->tenants, fact);
    }
}

bool emit_shares_home(const Emitter *emitter, const Fact *fact, Value other)
{
    const Fact *known = plan_fact(emitter->plan, other);
    return known && fact->home->tenancy && known->home->tenancy == fact->home->tenancy;
}

const Cell *emit_cell_in_memory(const Emitter *emitter, Value scalar)
{
    const Fact *fact = plan_fact(emitter->plan, scalar);
    return fact && fact->home->tenancy ? fact->home->cells : NULL;
}

/* ---- Sharing a slot ---- */

/* No lane is pending elsewhere while it is written, and that happens at its own place. A load may be made earlier. */
static bool is_written_plainly(const Fact *fact)
{
    bool is_plain = !fact->is_blended && !fact->node->frontier.count && !fact->node->retries &&
                    !fact->tested_in.count && !LLVMIsALoadInst(fact->value);
    if (LLVMIsAPHINode(fact->value))
        VECTOR_EACH (from, fact->node->predecessors)
            is_plain &= !(*from)->diverges && !(*from)->frontier.count;
    return is_plain;
}

/* The phis of a node are written one by one, so none may take the place of what another is still to be given. */
static bool is_needed_beside_phi(const Plan *plan, const Fact *fact, const Fact *phi)
{
    for (LLVMUseRef use = LLVMGetFirstUse(fact->value); use; use = LLVMGetNextUse(use)) {
        const Fact *user = plan_fact(plan, LLVMGetUser(use));
        if (user && user != phi && user->node == phi->node && LLVMIsAPHINode(user->value))
            return true;
    }
    return fact_is_live_at(fact, phi->node);
}

static bool outlives_node(const Fact *fact, const PlanNode *node)
{
    bool outlives = false;
    for (PlanNode *const *to = node->successors; to < node->successors + node->successor_count; to++)
        outlives |= fact_is_live_at(fact, *to) && !(fact->node == *to && LLVMIsAPHINode(fact->value));
    return outlives;
}

/* A routine writes its results while it reads its operands. A store may be put off, to move as part of a record. */
static bool is_needed_after(const Plan *plan, const Fact *fact, const Fact *written)
{
    const PlanNode *node = written->node;
    if (LLVMIsAPHINode(written->value))
        return is_needed_beside_phi(plan, fact, written);
    if (LLVMIsABitCastInst(written->value) &&
        simd_without_bitcasts(written->value) == simd_without_bitcasts(fact->value))
        return false;
    bool is_local = fact->node == node && !LLVMIsAPHINode(fact->value), by_routine = is_routine_result(plan, written);
    if (is_local && by_routine && is_routine_result(plan, fact))
        return true;
    if (is_local ? fact->position > written->position : !fact_is_live_at(fact, node))
        return false;
    for (LLVMUseRef use = LLVMGetFirstUse(fact->value); use; use = LLVMGetNextUse(use)) {
        const Fact *user = plan_fact(plan, LLVMGetUser(use));
        if (!user)
            return true;
        if (LLVMIsAPHINode(user->value)) {
            if (nodes_contain(user->node->predecessors, node) && plan_incoming(user->value, node) == fact->value)
                return true;
        } else if (user->node == node && user->value == node->wait) {
            if (by_routine && simd_sum_replaced_by(plan->scalar, written->value) != fact->value)
                return true;
        } else if (user->node == node && (user->position > written->position || cpu_accessed_pointer(user->value))) {
            return true;
        }
    }
    return outlives_node(fact, node);
}

static void share_slot(const Plan *plan, const Fact *fact, Value other)
{
    const Fact *known = other ? plan_fact(plan, other) : NULL;
    Tenancy *kept = known ? known->home->tenancy : NULL, *ended = fact->home->tenancy;
    if (!kept || kept == ended || kept->tenants.count + ended->tenants.count > MAX_TENANTS ||
        !is_written_plainly(fact) || !is_written_plainly(known))
        return;
    VECTOR_EACH (a, kept->tenants)
        VECTOR_EACH (b, ended->tenants)
            if (is_needed_after(plan, *a, *b) || is_needed_after(plan, *b, *a))
                return;
    VECTOR_EACH (tenant, ended->tenants) {
        VECTOR_PUSH(plan->arena, kept->tenants, *tenant);
        (*tenant)->home->tenancy = kept;
    }
    kept->is_in_frame |= ended->is_in_frame;
}

/* Casts come first, which cost nothing to share, and the last edges into a phi, which are those of loops. */
static void share_slots(const Plan *plan, Facts in_memory)
{
    VECTOR_EACH (fact, in_memory)
        if (LLVMIsABitCastInst((*fact)->value))
            share_slot(plan, *fact, LLVMGetOperand((*fact)->value, 0));
    VECTOR_EACH (fact, in_memory)
        share_slot(plan, *fact, simd_sum_replaced_by(plan->scalar, (*fact)->value));
    for (int from_loop = 1; from_loop >= 0; from_loop--)
        VECTOR_EACH (fact, in_memory)
            for (size_t i = 0; LLVMIsAPHINode((*fact)->value) && i < (*fact)->node->predecessors.count; i++) {
                const PlanNode *from = (*fact)->node->predecessors.items[i];
                if ((from->order >= (*fact)->node->order) == from_loop)
                    share_slot(plan, *fact, plan_incoming((*fact)->value, from));
            }
}

/* ---- Giving slots their memory ---- */

static void extend(NodeRange *range, NodeRange more)
{
    *range = (NodeRange){MIN(range->first, more.first), MAX(range->last, more.last)};
}

/* What is live at a node must also last while lanes are pending there. A phi is written before its node. */
static void find_ranges(const Plan *plan, Facts in_memory)
{
    NodeRange *awaited = ARENA_ARRAY(plan->arena, NodeRange, plan->nodes.count);
    for (size_t i = 0; i < plan->nodes.count; i++)
        awaited[i] = (NodeRange){i, i};
    VECTOR_EACH (node, plan->nodes)
        VECTOR_EACH (pending, (*node)->frontier)
            extend(&awaited[(*pending)->order], (NodeRange){(*node)->order, (*node)->order});
    VECTOR_EACH (node, plan->nodes)
        VECTOR_EACH (fact, (*node)->live)
            if ((*fact)->home->tenancy)
                extend(&(*fact)->home->tenancy->range, awaited[(*node)->order]);
    VECTOR_EACH (fact, in_memory) {
        const PlanNode *node = (*fact)->node;
        extend(&(*fact)->home->tenancy->range, (NodeRange){node->order, node->order});
        for (size_t i = 0; LLVMIsAPHINode((*fact)->value) && i < node->predecessors.count; i++) {
            size_t from = node->predecessors.items[i]->order;
            extend(&(*fact)->home->tenancy->range, (NodeRange){from, from});
        }
    }
}

typedef VECTOR(Tenancy *) Tenancies;

/* The tenancies that have ended, and so whose slots are free, in the frame and on the stack and by size. */
typedef Tenancies FreeSlots[2][SLOT_SIZES];

static Tenancies *slots_like(FreeSlots slots, const Tenancy *tenancy)
{
    return &slots[tenancy->is_in_frame][__builtin_ctz(tenancy->tenants.items[0]->home->cells->slot.size)];
}

static void take_slot(Emitter *emitter, FreeSlots slots, Tenancy *tenancy)
{
    Tenancies *ended = slots_like(slots, tenancy);
    if (ended->count) {
        tenancy->offset = ended->items[--ended->count]->offset;
    } else {
        LLVMTypeRef type = tenancy->tenants.items[0]->home->cells->type;
        uint32_t *bytes = tenancy->is_in_frame ? &emitter->frame_bytes : &emitter->scratch_bytes;
        tenancy->offset = align_up(*bytes, emit_stored_alignment(emitter, type));
        *bytes = tenancy->offset + emit_stored_bytes(emitter, type);
    }
    VECTOR_EACH (tenant, tenancy->tenants) {
        (*tenant)->home->cells->slot.offset = tenancy->offset;
        (*tenant)->home->cells->is_on_stack = !tenancy->is_in_frame;
    }
}

static void place_vectors(Emitter *emitter, Facts in_memory)
{
    const Plan *plan = emitter->plan;
    Tenancies *starting = ARENA_ARRAY(plan->arena, Tenancies, plan->nodes.count);
    Tenancies *ending = ARENA_ARRAY(plan->arena, Tenancies, plan->nodes.count);
    VECTOR_EACH (fact, in_memory) {
        Tenancy *tenancy = (*fact)->home->tenancy;
        if (tenancy->tenants.items[0] == *fact) {
            VECTOR_PUSH(plan->arena, starting[tenancy->range.first], tenancy);
            VECTOR_PUSH(plan->arena, ending[tenancy->range.last], tenancy);
        }
    }
    FreeSlots slots = {0};
    for (size_t order = 0; order < plan->nodes.count; order++) {
        VECTOR_EACH (tenancy, starting[order])
            take_slot(emitter, slots, *tenancy);
        VECTOR_EACH (tenancy, ending[order]) {
            Tenancies *ended = slots_like(slots, *tenancy);
            VECTOR_PUSH(plan->arena, *ended, *tenancy);
        }
    }
}

void emit_allocate_homes(Emitter *emitter)
{
    const Plan *plan = emitter->plan;
    Facts facts = {0}, in_memory = {0};
    unsigned rows = 0;
    VECTOR_EACH (entry, plan->nodes) {
        const PlanNode *node = *entry;
        VECTOR_EACH (fact, node->phis)
            VECTOR_PUSH(plan->arena, facts, *fact);
        VECTOR_EACH (fact, node->instructions)
            VECTOR_PUSH(plan->arena, facts, *fact);
        if (node->wait && node_may_wait(node) && !node_always_waits(node))
            rows = MAX(rows, 1 + simd_operand_count(node->wait));
    }
    emitter->frame_bytes = sizeof(SimdGang) + rows * sizeof(SimdRow);
    emitter->scratch_bytes = SCRATCH_ROWS * sizeof(SimdRow);
    size_t *crowded_nodes = ARENA_ARRAY(plan->arena, size_t, plan->value_count);
    count_crowded_nodes(plan, crowded_nodes);
    VECTOR_EACH (fact, facts) {
        make_home(emitter, *fact, crowded_nodes[(*fact)->number] >= LONG_LIFE);
        if ((*fact)->home->tenancy)
            VECTOR_PUSH(plan->arena, in_memory, *fact);
    }
    share_slots(plan, in_memory);
    find_ranges(plan, in_memory);
    place_vectors(emitter, in_memory);
    emitter->frame_bytes = align_up(emitter->frame_bytes, VECTOR_ALIGNMENT);
}
