/* The gang or the block beside this one will want what follows its records in memory. The rows of a tile are short and
 * far apart, so the processor does not see that coming; and a stream has so much code between its loads that it sees it
 * late. Two kinds of access gain nothing, which is told from what their addresses are made of. */
#include "codegen/cpu/simd/access.h"

enum { LINE_BYTES = 64, MAX_INGREDIENTS = 64 };

/* In lines. A block that meets at barriers does all its loading in a short while, so it looks as far as the next one.
 * Exactly one page would compete for the same set of the cache. */
enum { AHEAD_IN_TILE = 3, AHEAD_IN_STREAM = 40, AHEAD_IN_BURSTS = 76 };

typedef struct Ingredients {
    const Fact *facts[MAX_INGREDIENTS];
    unsigned count;
} Ingredients;

/* It does not look beyond `limit` or a load. */
static void collect(const Plan *plan, Ingredients *all, Value value, const Fact *limit)
{
    const Fact *fact = plan_fact(plan, value);
    if (!fact || fact == limit || all->count == MAX_INGREDIENTS)
        return;
    for (unsigned i = 0; i < all->count; i++)
        if (all->facts[i] == fact)
            return;
    all->facts[all->count++] = fact;
    for (unsigned i = 0; !LLVMIsALoadInst(value) && i < simd_operand_count(value); i++)
        collect(plan, all, LLVMGetOperand(value, i), limit);
}

static bool reads_special(const Fact *fact, Special first_axis)
{
    return placeholder_called_by(fact->value) == PLACEHOLDER_SPECIAL &&
           LLVMConstIntGetZExtValue(LLVMGetOperand(fact->value, 0)) - first_axis < 3;
}

/* Whether it is a loop's variable whose step comes from the size of the grid, or from a parameter. */
static bool takes_long_strides(const Plan *plan, const Fact *fact)
{
    Ingredients step = {0};
    for (size_t i = 0; LLVMIsAPHINode(fact->value) && i < fact->node->predecessors.count; i++)
        if (fact->node->predecessors.items[i]->order >= fact->node->order)
            collect(plan, &step, plan_incoming(fact->value, fact->node->predecessors.items[i]), fact);
    bool is_long = false;
    for (unsigned i = 0; i < step.count; i++)
        is_long |= LLVMIsALoadInst(step.facts[i]->value) || reads_special(step.facts[i], SPECIAL_GRID_SIZE_X);
    return is_long;
}

/* What all blocks read is in the cache already. The turns of a loop with long strides are many streams, which often
 * share a set of the cache, and would push each other's lines out before they are used. */
static bool is_worth_looking_ahead(const Plan *plan, Value pointer)
{
    Ingredients address = {0};
    collect(plan, &address, pointer, NULL);
    bool moves_on = address.count == MAX_INGREDIENTS;
    for (unsigned i = 0; i < address.count; i++) {
        const Fact *fact = address.facts[i];
        if (!plan->scalar->reads_rows && takes_long_strides(plan, fact))
            return false;
        moves_on |=
            reads_special(fact, SPECIAL_BLOCK_X) ||
            (LLVMIsALoadInst(fact->value) && cpu_space_of(cpu_accessed_pointer(fact->value)) != ADDRESS_CONSTANT);
    }
    return moves_on;
}

static bool is_near_earlier_access(const Emitter *emitter, Value pointer)
{
    int64_t offset, other;
    Value root = simd_root_of(pointer, &offset);
    VECTOR_EACH (earlier, emitter->prefetched)
        if (simd_root_of(*earlier, &other) == root &&
            (uint64_t)offset - (uint64_t)other + LINE_BYTES < 2ull * LINE_BYTES)
            return true;
    return false;
}

void prefetch_beyond(Emitter *emitter, const Record *record, Value first)
{
    enum { READ = 0, KEEP = 3, DATA = 1 };
    const Ir *ir = emitter->ir;
    const Plan *plan = emitter->plan;
    Value pointer = cpu_accessed_pointer(record->fields[0]->value);
    int64_t bytes = (int64_t)record_bytes(record) * WARP_SIZE;
    if (bytes < LINE_BYTES || is_near_earlier_access(emitter, pointer) || !is_worth_looking_ahead(plan, pointer))
        return;
    VECTOR_PUSH(plan->arena, emitter->prefetched, pointer);
    int64_t ahead = (int64_t)(plan->scalar->reads_rows ? AHEAD_IN_TILE
                              : emitter->has_frames    ? AHEAD_IN_BURSTS
                                                       : AHEAD_IN_STREAM) *
                    LINE_BYTES;
    for (int64_t at = ahead; at < ahead + bytes; at += LINE_BYTES)
        ir_intrinsic(ir, "llvm.prefetch",
                     VALUES(emit_field(emitter, ir_to_pointer(ir, first, emitter->pointer), at), ir_i32(ir, READ),
                            ir_i32(ir, KEEP), ir_i32(ir, DATA)));
}
