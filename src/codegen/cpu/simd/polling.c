/* Finds the loops that may be waiting for another thread, and so must let others run now and then. */
#include "codegen/cpu/simd/plan.h"

typedef VECTOR(Fact *) Facts;

static void note_decisive(Plan *plan, Value value, Facts *work)
{
    Fact *fact = plan_fact(plan, value);
    if (fact && !fact->decides) {
        fact->decides = true;
        VECTOR_PUSH(plan->arena, *work, fact);
    }
}

/* Whatever shapes a value that is written may come back by a load, so it counts too. */
static void find_decisive_values(Plan *plan)
{
    Facts work = {0};
    VECTOR_EACH (node, plan->nodes) {
        if ((*node)->successor_count == 2)
            note_decisive(plan, LLVMGetCondition((*node)->terminator), &work);
        VECTOR_EACH (fact, (*node)->instructions) {
            Value value = (*fact)->value, pointer = cpu_accessed_pointer(value);
            for (unsigned i = 0; pointer && i < simd_operand_count(value); i++)
                if (LLVMGetOperand(value, i) != pointer)
                    note_decisive(plan, LLVMGetOperand(value, i), &work);
        }
    }
    while (work.count) {
        Value value = work.items[--work.count]->value;
        for (unsigned i = 0; i < simd_operand_count(value); i++)
            note_decisive(plan, LLVMGetOperand(value, i), &work);
    }
}

static bool is_poll(const Fact *fact)
{
    if (LLVMIsAFenceInst(fact->value)) /* it lets a plain load poll */
        return true;
    return fact->decides && cpu_accessed_pointer(fact->value) &&
           (!LLVMIsALoadInst(fact->value) || cpu_is_observed(fact->value));
}

static size_t settled_at(const Plan *plan, Value value)
{
    const Fact *fact = value ? plan_fact(plan, value) : NULL;
    return fact ? fact->settled_at : 0;
}

/* Returns the earliest node at which the address of one of its polls is settled; SIZE_MAX if it has none. */
static size_t survey_polls(const Plan *plan, const PlanNode *node)
{
    size_t earliest = SIZE_MAX;
    VECTOR_EACH (phi, node->phis)
        (*phi)->settled_at = node->order;
    VECTOR_EACH (entry, node->instructions) {
        Fact *fact = *entry;
        for (unsigned i = 0; i < simd_operand_count(fact->value); i++)
            fact->settled_at = MAX(fact->settled_at, settled_at(plan, LLVMGetOperand(fact->value, i)));
        if (is_poll(fact))
            earliest = MIN(earliest, settled_at(plan, cpu_accessed_pointer(fact->value)));
    }
    return earliest;
}

/* Every cycle through a node has a backward edge that spans it. */
void plan_find_polling_loops(Plan *plan)
{
    find_decisive_values(plan);
    size_t *earliest = ARENA_ARRAY(plan->arena, size_t, plan->nodes.count);
    VECTOR_EACH (entry, plan->nodes) {
        const PlanNode *node = *entry;
        earliest[node->order] = survey_polls(plan, node);
        for (unsigned i = 0; i < node->successor_count; i++) {
            PlanNode *head = node->successors[i];
            for (size_t spanned = head->order; spanned <= node->order; spanned++) {
                head->polls |= earliest[spanned] != SIZE_MAX;
                head->polls_in_place |= earliest[spanned] < head->order;
            }
        }
    }
}
