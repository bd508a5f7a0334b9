/* Finds frontiers and shapes together, since each depends on the other: a varying condition widens frontiers, and a
 * value that is written while it is live in a frontier varies. Both start out as small as can be, and only grow. */
#include "codegen/cpu/simd/plan.h"

/* Code grows with the square of this. */
enum { MAX_FRONTIER = 100 };

typedef struct Analysis {
    Plan *plan;
    bool changed; /* something that this pass has already relied on */
} Analysis;

bool node_always_waits(const PlanNode *node)
{
    Placeholder placeholder = node->wait ? placeholder_called_by(node->wait) : PLACEHOLDER_NONE;
    return placeholder == PLACEHOLDER_BARRIER_SYNC || placeholder == PLACEHOLDER_BARRIER_ARRIVE ||
           placeholder == PLACEHOLDER_BARRIER_COUNT || placeholder == PLACEHOLDER_SLEEP;
}

bool node_may_wait(const PlanNode *node)
{
    return node->polls || (node->wait && (node->frontier.count || node->may_be_split || node_always_waits(node)));
}

/* ---- Frontiers ---- */

bool nodes_contain(PlanNodes nodes, const PlanNode *node)
{
    VECTOR_EACH (member, nodes)
        if (*member == node)
            return true;
    return false;
}

/* Both are in order. Returns whether any was new. */
static bool add_nodes(Arena *arena, PlanNodes *nodes, PlanNode *const *more, size_t count)
{
    size_t old_count = nodes->count, at = 0;
    for (PlanNode *const *node = more; node < more + count; node++) {
        while (at < nodes->count && nodes->items[at]->order < (*node)->order)
            at++;
        if (at < nodes->count && nodes->items[at] == *node)
            continue;
        VECTOR_PUSH(arena, *nodes, *node);
        for (size_t i = nodes->count - 1; i > at; i--)
            nodes->items[i] = nodes->items[i - 1];
        nodes->items[at] = *node;
    }
    return nodes->count > old_count;
}

PlanNodes plan_pending_after(const Plan *plan, PlanNodes frontier, PlanNode *const *targets, unsigned count,
                             size_t *last)
{
    PlanNodes pending = {0};
    bool drops_lanes = count == 0;
    VECTOR_EACH (node, frontier)
        VECTOR_PUSH(plan->arena, pending, *node);
    for (unsigned i = 0; i < count; i++)
        if (targets[i]->only_exits)
            drops_lanes = true;
        else
            add_nodes(plan->arena, &pending, &targets[i], 1);
    *last = 0;
    for (size_t i = 0; i < pending.count && !drops_lanes; i++)
        if (pending.items[i] == targets[0] || pending.items[i] == targets[count - 1])
            *last = i + 1;
    return pending;
}

/* What holds of a gang as it leaves a node. */
typedef struct Departure {
    PlanNodes frontier;
    bool may_be_split, may_have_gaps;
} Departure;

static void follow(Analysis *analysis, const PlanNode *from, Departure departure, PlanNode *const *targets,
                   unsigned count)
{
    size_t last;
    PlanNodes pending = plan_pending_after(analysis->plan, departure.frontier, targets, count, &last);
    departure.may_have_gaps |= last == 0;
    for (size_t i = 0; i < (last ? last : pending.count); i++) {
        PlanNode *node = pending.items[i];
        bool grew = departure.may_be_split > node->may_be_split || departure.may_have_gaps > node->may_have_gaps;
        node->may_be_split |= departure.may_be_split;
        node->may_have_gaps |= departure.may_have_gaps;
        grew |= add_nodes(analysis->plan->arena, &node->frontier, pending.items + i + 1, pending.count - i - 1);
        analysis->changed |= grew && node->order <= from->order;
    }
}

static void follow_edges(Analysis *analysis, const PlanNode *node)
{
    Departure departure = {node->frontier, node->may_be_split, node->may_have_gaps};
    if (node_may_wait(node) && node->frontier.count) {
        departure.may_be_split = true;
        follow(analysis, node, departure, NULL, 0);
    }
    departure.frontier = node_body_frontier(node);
    if (node->diverges || node->successor_count == 0)
        follow(analysis, node, departure, node->successors, node->successor_count);
    else
        for (unsigned i = 0; i < node->successor_count; i++)
            follow(analysis, node, departure, &node->successors[i], 1);
}

/* ---- Shapes ---- */

static void shape_instructions(Plan *plan, const PlanNode *node)
{
    plan_mark_live(plan, node_body_frontier(node), NULL);
    VECTOR_EACH (entry, node->instructions) {
        Fact *fact = *entry;
        fact->computed = shape_of_result(plan, fact);
        fact->is_blended = fact->mark == plan->mark && !shape_is_constant(fact->computed);
        fact->shape = fact->is_blended ? (LaneShape){SHAPE_VARYING} : fact->computed;
    }
}

static void shape_phis(Analysis *analysis, const PlanNode *from, unsigned edge)
{
    Plan *plan = analysis->plan;
    const PlanNode *to = from->successors[edge];
    if (to->phis.count)
        plan_mark_live(plan, node_body_frontier(from), from->diverges ? from->successors[1 - edge] : NULL);
    VECTOR_EACH (entry, to->phis) {
        Fact *phi = *entry;
        phi->is_blended |= phi->mark == plan->mark || to->retries;
        LaneShape old = phi->shape;
        phi->shape = phi->is_blended ? (LaneShape){SHAPE_VARYING}
                                     : shape_meet(old, shape_of(plan, plan_incoming(phi->value, from)));
        analysis->changed |=
            to->order <= from->order && (old.kind != phi->shape.kind || old.base_bits != phi->shape.base_bits);
    }
}

static void visit(Analysis *analysis, PlanNode *node)
{
    shape_instructions(analysis->plan, node);
    if (node->successor_count == 2)
        node->diverges |= shape_of(analysis->plan, LLVMGetCondition(node->terminator)).kind != SHAPE_UNIFORM;
    for (unsigned edge = 0; edge < node->successor_count; edge++)
        shape_phis(analysis, node, edge);
    follow_edges(analysis, node);
}

bool plan_analyse(Plan *plan)
{
    plan->nodes.items[0]->may_have_gaps = !plan->variant.starts_full;
    for (Analysis analysis = {plan, true}; analysis.changed;) {
        analysis.changed = false;
        VECTOR_EACH (node, plan->nodes) {
            if ((*node)->frontier.count > MAX_FRONTIER)
                return false;
            visit(&analysis, *node);
        }
    }
    VECTOR_EACH (node, plan->nodes)
        if (node_may_wait(*node))
            VECTOR_EACH (fact, (*node)->live)
                (*fact)->in_frame = true;
    return true;
}
