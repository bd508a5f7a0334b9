/* Cuts a kernel into nodes, puts them in the order in which gangs prefer them, and finds what is live at each. */
#include "codegen/cpu/simd/plan.h"
#include "codegen/lower/polling.h"

static PlanNode *new_node(Plan *plan, LLVMBasicBlockRef block)
{
    PlanNode *node = ARENA_NEW(plan->arena, PlanNode);
    node->block = block;
    return node;
}

static bool may_wait(Value instruction)
{
    switch (placeholder_called_by(instruction)) {
    case PLACEHOLDER_SHUFFLE:
    case PLACEHOLDER_BALLOT:
    case PLACEHOLDER_WARP_SYNC:
    case PLACEHOLDER_BARRIER_SYNC:
    case PLACEHOLDER_BARRIER_ARRIVE:
    case PLACEHOLDER_BARRIER_COUNT:
    case PLACEHOLDER_SLEEP: return true;
    default: return LLVMIsACallInst(instruction) && cpu_routine_of(LLVMGetCalledValue(instruction)) >= 0;
    }
}

/* Returns the first of the block's nodes. */
static PlanNode *cut_block(Plan *plan, LLVMBasicBlockRef block)
{
    PlanNode *first = new_node(plan, block), *node = first;
    Value terminator = LLVMGetBasicBlockTerminator(block);
    for (Value at = LLVMGetFirstInstruction(block); at != terminator; at = LLVMGetNextInstruction(at)) {
        if (placeholder_called_by(at) == PLACEHOLDER_EXIT)
            continue; /* the terminator that follows ends the thread */
        if (may_wait(at)) {
            node->successor_count = 1;
            node = node->successors[0] = new_node(plan, block);
            node->wait = at;
        }
        Fact *fact = ARENA_NEW(plan->arena, Fact);
        *fact = (Fact){at, node, node->instructions.count, .is_variable = LLVMIsAPHINode(at)};
        map_put_pointer(&plan->facts, plan->arena, at, fact);
        if (fact->is_variable)
            VECTOR_PUSH(plan->arena, node->phis, fact);
        else
            VECTOR_PUSH(plan->arena, node->instructions, fact);
    }
    node->terminator = terminator;
    node->only_exits = LLVMGetNumSuccessors(terminator) == 0 && node->instructions.count == 0 && node->phis.count == 0;
    return first;
}

static bool is_field(Value value, Value structure, unsigned field)
{
    return LLVMIsAExtractValueInst(value) && LLVMGetOperand(value, 0) == structure && *LLVMGetIndices(value) == field;
}

/* Whether the branch leaves the loop exactly when the exchange has succeeded. */
static bool ends_on_success(const PlanNode *node, Value exchange, Value guess)
{
    Value condition = LLVMGetCondition(node->terminator);
    bool leaves_if_true = LLVMGetSuccessor(node->terminator, 1) == node->block;
    if (!LLVMIsAICmpInst(condition))
        return leaves_if_true && is_field(condition, exchange, 1);
    Value a = simd_without_bitcasts(LLVMGetOperand(condition, 0)),
          b = simd_without_bitcasts(LLVMGetOperand(condition, 1));
    return LLVMGetICmpPredicate(condition) == (leaves_if_true ? LLVMIntEQ : LLVMIntNE) &&
           ((a == guess && is_field(b, exchange, 0)) || (b == guess && is_field(a, exchange, 0)));
}

/* Such a loop waits for nobody, so each lane may finish it alone. Together, n lanes at one address would take n turns.
 */
static bool is_retry_loop(const PlanNode *node)
{
    if (node->phis.count != 1 || !node->terminator || LLVMGetNumSuccessors(node->terminator) != 2 ||
        (LLVMGetSuccessor(node->terminator, 0) == node->block) ==
            (LLVMGetSuccessor(node->terminator, 1) == node->block))
        return false;
    Value exchange = NULL, guess = node->phis.items[0]->value;
    VECTOR_EACH (fact, node->instructions) {
        Value value = (*fact)->value;
        if (LLVMIsAAtomicCmpXchgInst(value) && !exchange)
            exchange = value;
        else if (simd_touches_memory(value))
            return false;
    }
    return exchange && simd_without_bitcasts(LLVMGetOperand(exchange, 1)) == guess &&
           is_field(simd_without_bitcasts(plan_incoming(guess, node)), exchange, 0) &&
           ends_on_success(node, exchange, guess);
}

static void find_successors(Plan *plan, Map *first_nodes, PlanNode *node)
{
    node->retries = is_retry_loop(node);
    for (unsigned i = 0; node->terminator && i < LLVMGetNumSuccessors(node->terminator); i++) {
        LLVMBasicBlockRef block = LLVMGetSuccessor(node->terminator, i);
        if (!map_get_pointer(first_nodes, block))
            map_put_pointer(first_nodes, plan->arena, block, cut_block(plan, block));
        PlanNode *successor = map_get_pointer(first_nodes, block);
        if (successor != node->successors[0] && !(node->retries && successor == node))
            node->successors[node->successor_count++] = successor;
    }
    for (unsigned i = 0; i < node->successor_count; i++)
        VECTOR_PUSH(plan->arena, node->successors[i]->predecessors, node);
}

/* ---- Order ---- */

static void mark_polling_loops(Plan *plan, const Map *first_nodes)
{
    BlockGraph graph = block_graph_of(plan->arena, plan->scalar->function);
    PollingLoops loops = find_polling_loops(plan->arena, &graph, POLLING_WHEN_IN_DOUBT);
    VECTOR_EACH (loop, loops) {
        PlanNode *head = map_get_pointer(first_nodes, loop->header);
        head->polls = !head->retries;
        head->polls_in_place = head->polls && loop->is_in_place;
    }
}

static void list_in_reverse_postorder(Plan *plan)
{
    Map first_nodes = {0};
    PlanNodes path = {0}, finished = {0};
    unsigned seen = ++plan->mark;
    VECTOR_PUSH(plan->arena, path, cut_block(plan, LLVMGetEntryBasicBlock(plan->scalar->function)));
    while (path.count) {
        PlanNode *node = path.items[path.count - 1], *next = NULL;
        if (node->mark != seen)
            find_successors(plan, &first_nodes, node);
        node->mark = seen;
        for (unsigned i = 0; i < node->successor_count; i++)
            if (node->successors[i]->mark != seen)
                next = node->successors[i];
        if (next) {
            VECTOR_PUSH(plan->arena, path, next);
        } else {
            VECTOR_PUSH(plan->arena, finished, node);
            path.count--;
        }
    }
    for (size_t i = finished.count; i-- > 0;) {
        finished.items[i]->order = plan->nodes.count;
        VECTOR_PUSH(plan->arena, plan->nodes, finished.items[i]);
    }
    if (!plan->variant.is_fused) /* it had none before, and its fences are only for the compiler */
        mark_polling_loops(plan, &first_nodes);
}

/* Moves the nodes that lead back to `head` in front of those that do not, so that lanes which leave a loop wait for
 * the rest. Forward edges stay forward, whether or not the loop is reducible. */
static void gather_loop(Plan *plan, PlanNode *head, PlanNodes *work)
{
    unsigned in_loop = ++plan->mark;
    size_t end = head->order;
    work->count = 0;
    VECTOR_PUSH(plan->arena, *work, head);
    while (work->count) {
        const PlanNode *node = work->items[--work->count];
        VECTOR_EACH (predecessor, node->predecessors)
            if ((*predecessor)->order > head->order && (*predecessor)->mark != in_loop) {
                (*predecessor)->mark = in_loop;
                end = MAX(end, (*predecessor)->order);
                VECTOR_PUSH(plan->arena, *work, *predecessor);
            }
    }
    PlanNode **nodes = plan->nodes.items;
    size_t next = head->order + 1;
    for (size_t i = next; i <= end; i++)
        if (nodes[i]->mark == in_loop)
            nodes[next++] = nodes[i];
        else
            VECTOR_PUSH(plan->arena, *work, nodes[i]);
    VECTOR_EACH (node, *work)
        nodes[next++] = *node;
    for (size_t i = head->order; i <= end; i++)
        nodes[i]->order = i;
}

static bool is_dead_end(const PlanNode *node)
{
    return node->terminator && LLVMIsAUnreachableInst(node->terminator) && node->predecessors.count == 1 &&
           placeholder_called_by(LLVMGetPreviousInstruction(node->terminator)) != PLACEHOLDER_EXIT;
}

/* A trap or a failed assert has nobody to wait for. Left for last, each would widen every frontier after its branch. */
static void move_dead_ends_forward(Plan *plan)
{
    PlanNodes all = plan->nodes;
    plan->nodes = (PlanNodes){0};
    VECTOR_EACH (node, all) {
        if (!is_dead_end(*node))
            VECTOR_PUSH(plan->arena, plan->nodes, *node);
        for (unsigned i = 0; i < (*node)->successor_count; i++)
            if (is_dead_end((*node)->successors[i]))
                VECTOR_PUSH(plan->arena, plan->nodes, (*node)->successors[i]);
    }
    for (size_t i = 0; i < plan->nodes.count; i++)
        plan->nodes.items[i]->order = i;
}

/* ---- Liveness ---- */

Value plan_incoming(Value phi, const PlanNode *from)
{
    unsigned i = 0;
    while (LLVMGetIncomingBlock(phi, i) != from->block)
        i++;
    return LLVMGetIncomingValue(phi, i);
}

/* A phi is written on the edges into its node, so it is live at the start of that. */
static void make_live(Plan *plan, Fact *fact, PlanNode *user, PlanNodes *work)
{
    bool is_phi = LLVMIsAPHINode(fact->value);
    VECTOR_PUSH(plan->arena, *work, user);
    while (work->count) {
        PlanNode *node = work->items[--work->count];
        bool is_known = node->live.count && node->live.items[node->live.count - 1] == fact;
        if (is_known || (node == fact->node && !is_phi))
            continue;
        fact->is_variable = true;
        VECTOR_PUSH(plan->arena, node->live, fact);
        if (node != fact->node)
            VECTOR_EACH (predecessor, node->predecessors)
                VECTOR_PUSH(plan->arena, *work, *predecessor);
    }
}

static void trace_uses(Plan *plan, const Map *last_nodes, Fact *fact, PlanNodes *work)
{
    fact->number = plan->value_count++;
    VECTOR_EACH (tester, fact->tested_in)
        make_live(plan, fact, *tester, work);
    for (LLVMUseRef use = LLVMGetFirstUse(fact->value); use; use = LLVMGetNextUse(use)) {
        Value user = LLVMGetUser(use);
        const Fact *known = plan_fact(plan, user);
        if (known && LLVMIsAPHINode(user)) {
            VECTOR_EACH (from, known->node->predecessors)
                if (plan_incoming(user, *from) == fact->value)
                    make_live(plan, fact, *from, work);
            continue;
        }
        PlanNode *node = known ? known->node : map_get_pointer(last_nodes, user);
        if (node)
            make_live(plan, fact, node, work);
    }
}

static void find_live_values(Plan *plan, PlanNodes *work)
{
    Map last_nodes = {0};
    VECTOR_EACH (node, plan->nodes)
        if ((*node)->terminator)
            map_put_pointer(&last_nodes, plan->arena, (*node)->terminator, *node);
    work->count = 0;
    VECTOR_EACH (node, plan->nodes) {
        VECTOR_EACH (fact, (*node)->phis)
            trace_uses(plan, &last_nodes, *fact, work);
        VECTOR_EACH (fact, (*node)->instructions)
            trace_uses(plan, &last_nodes, *fact, work);
    }
}

bool fact_is_live_at(const Fact *fact, const PlanNode *node)
{
    size_t low = 0, high = node->live.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (node->live.items[middle]->number < fact->number)
            low = middle + 1;
        else
            high = middle;
    }
    return low < node->live.count && node->live.items[low] == fact;
}

void plan_mark_live(Plan *plan, PlanNodes nodes, const PlanNode *other)
{
    plan->mark++;
    for (size_t i = 0; i < nodes.count + (other != NULL); i++) {
        const PlanNode *node = i < nodes.count ? nodes.items[i] : other;
        VECTOR_EACH (fact, node->live)
            (*fact)->mark = plan->mark;
    }
}

void plan_build_graph(Plan *plan)
{
    PlanNodes work = {0};
    list_in_reverse_postorder(plan);
    for (size_t i = 0; i < plan->nodes.count; i++)
        gather_loop(plan, plan->nodes.items[i], &work);
    move_dead_ends_forward(plan);
    plan_alignment_tests(plan);
    find_live_values(plan, &work);
}
