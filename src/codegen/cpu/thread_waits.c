/* Threads run one at a time, each as far as it can. Two things need more than that.
 *
 * A loop that polls memory must let others run, so it counts its rounds and yields.
 *
 * Some code can tell which lanes run together: through activemask, or by passing values through volatile shared memory
 * without a barrier. Lanes stop at each such place, and those at the earliest go on first, which is how a GPU
 * reconverges. Places are ordered as control flows, with each loop in one piece; the head of a loop counts as its end,
 * so that no lane starts a round before the others have finished the last. */
#include "codegen/cpu/threads.h"

typedef struct OrderedBlock {
    LLVMBasicBlockRef block;
    size_t index; /* in reverse postorder */
    unsigned next_successor;
    VECTOR(struct OrderedBlock *) predecessors; /* one for each edge */
    bool heads_loop;
    struct OrderedBlock *loop; /* the head of the innermost loop around it, other than its own */
    VECTOR(Value) stops;
    unsigned traits;     /* these two are of its whole loop, if it heads one */
    uint32_t places;     /* how many orders it takes up */
    uint32_t next_order; /* the first of those that is still free */
} OrderedBlock;

typedef VECTOR(OrderedBlock *) Nodes;

/* ---- Traits ---- */

static unsigned lockstep_trait(Value access)
{
    return cpu_relies_on_lockstep(access) ? TRAIT_CONVERGES : 0;
}

static unsigned call_traits(const Threads *threads, Value call)
{
    Value callee = LLVMGetCalledValue(call);
    if (!LLVMIsAFunction(callee))
        return threads->indirect_traits;
    const ThreadFunction *function = map_get_pointer(&threads->by_value, callee);
    if (function)
        return function->traits;
    Placeholder placeholder = placeholder_called_by(call);
    return placeholder == PLACEHOLDER_ACTIVE_MASK ? TRAIT_CONVERGES
           : placeholder == PLACEHOLDER_SLEEP     ? TRAIT_POLLS
                                                  : 0;
}

static unsigned traits_of(const Threads *threads, Value instruction)
{
    switch (LLVMGetInstructionOpcode(instruction)) {
    case LLVMLoad: return (cpu_is_observed(instruction) ? TRAIT_POLLS : 0) | lockstep_trait(instruction);
    case LLVMStore: return lockstep_trait(instruction);
    case LLVMAtomicRMW: return LLVMGetFirstUse(instruction) ? TRAIT_POLLS : 0;
    case LLVMAtomicCmpXchg:
    case LLVMFence: return TRAIT_POLLS;
    case LLVMCall: return call_traits(threads, instruction);
    default: return 0;
    }
}

void threads_find_traits(Threads *threads)
{
    for (bool changed = true; changed;) {
        changed = false;
        VECTOR_EACH (function, threads->functions) {
            unsigned before = function->traits;
            VECTOR_EACH (instruction, function->instructions)
                function->traits |= traits_of(threads, *instruction);
            threads->indirect_traits |= function->traits;
            changed |= function->traits != before;
        }
    }
}

/* ---- Loops ---- */

static OrderedBlock *node_of(Arena *arena, Map *nodes, LLVMBasicBlockRef block)
{
    void **slot = map_slot(nodes, arena, &block, sizeof block);
    if (!*slot) {
        *slot = ARENA_NEW(arena, OrderedBlock);
        ((OrderedBlock *)*slot)->block = block;
    }
    return *slot;
}

static Nodes reverse_postorder(Arena *arena, Map *nodes, Value function)
{
    Nodes path = {0}, postorder = {0}, order = {0};
    OrderedBlock *entry = node_of(arena, nodes, LLVMGetEntryBasicBlock(function));
    VECTOR_PUSH(arena, path, entry);
    while (path.count) {
        OrderedBlock *node = path.items[path.count - 1];
        Value terminator = LLVMGetBasicBlockTerminator(node->block);
        if (node->next_successor == LLVMGetNumSuccessors(terminator)) {
            VECTOR_PUSH(arena, postorder, node);
            path.count--;
            continue;
        }
        OrderedBlock *successor = node_of(arena, nodes, LLVMGetSuccessor(terminator, node->next_successor++));
        if (!successor->predecessors.count)
            VECTOR_PUSH(arena, path, successor);
        VECTOR_PUSH(arena, successor->predecessors, node);
    }
    for (size_t i = postorder.count; i--;) {
        postorder.items[i]->index = order.count;
        VECTOR_PUSH(arena, order, postorder.items[i]);
    }
    return order;
}

/* A loop is what leads back to its head without passing an earlier block. Outer heads come first, so inner ones
 * overwrite what they mark. */
static void mark_loop(Arena *arena, OrderedBlock *head, Nodes *pending)
{
    VECTOR_PUSH(arena, *pending, head);
    while (pending->count) {
        const OrderedBlock *node = pending->items[--pending->count];
        VECTOR_EACH (from, node->predecessors) {
            head->heads_loop |= (*from)->index >= head->index;
            if ((*from)->index > head->index && (*from)->loop != head) {
                (*from)->loop = head;
                VECTOR_PUSH(arena, *pending, *from);
            }
        }
    }
}

/* ---- Waits ---- */

static void build_poll_count(const Ir *ir, Value thread, Value rounds)
{
    Value field = THREAD_FIELD(ir, thread, polls_left);
    Value left = ir_sub(ir, ir_load(ir, ir->i32, field, sizeof(uint32_t)), ir_resize(ir, rounds, ir->i32, false));
    ir_store(ir, left, field, sizeof(uint32_t));
    LLVMBasicBlockRef after = ir_if(ir, ir_compare_with(ir, LLVMIntEQ, left, 0));
    CPU_CALL(ir, thread_block(ir, thread), yield, ir->none, VALUES(thread));
    ir_continue_in(ir, after);
}

static void note_poll(const Ir *ir, const ThreadFunction *function, Value access)
{
    LLVMPositionBuilderBefore(ir->builder, LLVMGetNextInstruction(access));
    Value value = LLVMIsAAtomicCmpXchgInst(access) ? LLVMBuildExtractValue(ir->builder, access, 0, "") : access;
    if (LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMPointerTypeKind)
        value = ir_from_pointer(ir, value, ir->i64);
    Value seen = ir_add(ir, ir_from_pointer(ir, cpu_accessed_pointer(access), ir->i64),
                        ir_resize(ir, ir_bits(ir, value), ir->i64, false));
    ir_store(ir, seen, THREAD_FIELD(ir, function->thread, last_poll), sizeof(uint64_t));
}

static Value converge(const Ir *ir, const ThreadFunction *function, uint32_t order)
{
    return CPU_CALL(ir, function->block, converge, ir->i32, VALUES(function->thread, ir_i32(ir, order)));
}

static void add_loop_waits(const Threads *threads, const ThreadFunction *function, const OrderedBlock *head,
                           uint32_t order)
{
    const Ir *ir = threads->ir;
    Value first = LLVMGetFirstInstruction(head->block);
    while (LLVMIsAPHINode(first))
        first = LLVMGetNextInstruction(first);
    LLVMPositionBuilderBefore(ir->builder, first);
    if (head->traits & TRAIT_POLLS) {
        Value repeats = LLVMBuildPhi(ir->builder, ir->i64, "");
        VECTOR_EACH (from, head->predecessors)
            LLVMAddIncoming(repeats, (Value[]){ir_i64(ir, (*from)->index >= head->index)}, &(*from)->block, 1);
        threads_call_helper(threads, "gpulink.count.poll", build_poll_count, function->thread, repeats);
    }
    if (head->traits & TRAIT_CONVERGES)
        converge(ir, function, order);
}

static void note_instructions(const Threads *threads, const ThreadFunction *function, const Map *nodes)
{
    VECTOR_EACH (instruction, function->instructions) {
        OrderedBlock *node = map_get_pointer(nodes, LLVMGetInstructionParent(*instruction));
        unsigned traits = traits_of(threads, *instruction);
        node->traits |= traits;
        if (traits & TRAIT_CONVERGES)
            VECTOR_PUSH(threads->arena, node->stops, *instruction);
        if (traits & TRAIT_POLLS && cpu_accessed_pointer(*instruction))
            note_poll(threads->ir, function, *instruction);
    }
}

void threads_add_waits(Threads *threads, const ThreadFunction *function)
{
    if (!function->traits)
        return;
    Map nodes = {0};
    Nodes order = reverse_postorder(threads->arena, &nodes, function->function), pending = {0};
    VECTOR_EACH (node, order)
        mark_loop(threads->arena, *node, &pending);
    note_instructions(threads, function, &nodes);
    for (size_t i = order.count; i--;) {
        OrderedBlock *node = order.items[i];
        node->places += (uint32_t)node->stops.count + node->heads_loop;
        if (node->loop) {
            node->loop->places += node->places;
            node->loop->traits |= node->traits;
        }
    }
    VECTOR_EACH (item, order) {
        OrderedBlock *node = *item;
        uint32_t *next_order = node->loop ? &node->loop->next_order : &threads->next_order;
        node->next_order = *next_order;
        *next_order += node->places;
        if (node->heads_loop)
            add_loop_waits(threads, function, node, *next_order - 1);
        VECTOR_EACH (stop, node->stops) {
            LLVMPositionBuilderBefore(threads->ir->builder, *stop);
            Value lanes = converge(threads->ir, function, node->next_order++);
            if (placeholder_called_by(*stop) == PLACEHOLDER_ACTIVE_MASK)
                LLVMReplaceAllUsesWith(*stop, lanes);
        }
    }
}
