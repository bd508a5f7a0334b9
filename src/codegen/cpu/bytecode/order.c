/* A warp runs the lanes at the earliest code first, so the order of blocks decides where lanes meet again. It is that
 * of wide code: reverse postorder, with each loop in one piece. */
#include "codegen/cpu/bytecode/translator.h"

static CodeBlock *block_of(Arena *arena, Map *blocks, LLVMBasicBlockRef source)
{
    void **slot = map_slot(blocks, arena, &source, sizeof source);
    if (!*slot) {
        *slot = ARENA_NEW(arena, CodeBlock);
        ((CodeBlock *)*slot)->source = source;
    }
    return *slot;
}

static void find_successors(Arena *arena, Map *blocks, CodeBlock *block)
{
    Value terminator = LLVMGetBasicBlockTerminator(block->source);
    for (unsigned i = 0; i < LLVMGetNumSuccessors(terminator); i++) {
        CodeBlock *successor = block_of(arena, blocks, LLVMGetSuccessor(terminator, i));
        if (i && successor == block->successors.items[0])
            continue;
        VECTOR_PUSH(arena, block->successors, successor);
        VECTOR_PUSH(arena, successor->predecessors, block);
    }
}

static CodeBlocks reverse_postorder(Arena *arena, Value function)
{
    Map blocks = {0};
    CodeBlocks path = {0}, finished = {0}, order = {0};
    CodeBlock *entry = block_of(arena, &blocks, LLVMGetEntryBasicBlock(function));
    VECTOR_PUSH(arena, path, entry);
    while (path.count) {
        CodeBlock *block = path.items[path.count - 1], *next = NULL;
        if (!block->mark)
            find_successors(arena, &blocks, block);
        block->mark = 1;
        VECTOR_EACH (successor, block->successors)
            next = (*successor)->mark ? next : *successor;
        if (next) {
            VECTOR_PUSH(arena, path, next);
        } else {
            VECTOR_PUSH(arena, finished, block);
            path.count--;
        }
    }
    while (finished.count) {
        CodeBlock *block = finished.items[--finished.count];
        block->order = order.count;
        VECTOR_PUSH(arena, order, block);
    }
    return order;
}

/* Moves the blocks that lead back to the head in front of those that do not. Forward edges stay forward. */
static void gather_loop(Arena *arena, CodeBlock **blocks, CodeBlock *head, CodeBlocks *work)
{
    unsigned in_loop = (unsigned)head->order + 2;
    size_t end = head->order, next = head->order + 1;
    VECTOR_PUSH(arena, *work, head);
    while (work->count) {
        const CodeBlock *block = work->items[--work->count];
        VECTOR_EACH (from, block->predecessors)
            if ((*from)->order > head->order && (*from)->mark != in_loop) {
                (*from)->mark = in_loop;
                end = MAX(end, (*from)->order);
                VECTOR_PUSH(arena, *work, *from);
            }
    }
    for (size_t i = next; i <= end; i++)
        if (blocks[i]->mark == in_loop)
            blocks[next++] = blocks[i];
        else
            VECTOR_PUSH(arena, *work, blocks[i]);
    VECTOR_EACH (block, *work)
        blocks[next++] = *block;
    work->count = 0;
    for (size_t i = head->order; i <= end; i++)
        blocks[i]->order = i;
}

/* ---- Loops that may wait ---- */

enum {
    READS_MEMORY = 1,
    SYNCHRONIZES = 2, /* with READS_MEMORY, that lets a plain load see another thread's store */
    WATCHES_MEMORY = 4
};

static unsigned traits_of(Value instruction)
{
    switch (LLVMGetInstructionOpcode(instruction)) {
    case LLVMLoad: return cpu_is_observed(instruction) ? WATCHES_MEMORY : READS_MEMORY;
    case LLVMAtomicRMW: return LLVMGetFirstUse(instruction) ? WATCHES_MEMORY : 0;
    case LLVMAtomicCmpXchg:
    case LLVMFence: return WATCHES_MEMORY;
    case LLVMCall: break;
    default: return 0;
    }
    Value callee = LLVMGetCalledValue(instruction);
    if (!LLVMIsAFunction(callee) || !LLVMIsDeclaration(callee))
        return cpu_routine_of(callee) < 0 ? READS_MEMORY | SYNCHRONIZES : 0;
    Placeholder placeholder = LLVMGetIntrinsicID(callee) ? PLACEHOLDER_NONE : placeholder_called_by(instruction);
    return placeholder >= PLACEHOLDER_SHUFFLE && placeholder <= PLACEHOLDER_CLUSTER_WAIT ? SYNCHRONIZES : 0;
}

/* Marks the heads of such loops, and the blocks in which they watch memory. Any function may be called from one. */
static void find_polling(Translator *translator)
{
    CodeBlocks blocks = translator->function.blocks;
    unsigned *traits = ARENA_ARRAY(translator->arena, unsigned, blocks.count);
    size_t loop_end = 0;
    VECTOR_EACH (block, blocks) {
        loop_end = MAX(loop_end, (*block)->back_edges ? (*block)->loop_end + 1 : 0);
        if ((*block)->order >= loop_end && translator->function.is_kernel)
            continue;
        for (Value at = LLVMGetFirstInstruction((*block)->source); at; at = LLVMGetNextInstruction(at))
            traits[(*block)->order] |= traits_of(at);
        (*block)->polls = traits[(*block)->order] & WATCHES_MEMORY;
        translator->translation->polls |= (*block)->polls;
    }
    VECTOR_EACH (head, blocks) {
        unsigned all = 0;
        for (size_t i = (*head)->order; (*head)->back_edges && i <= (*head)->loop_end; i++)
            all |= traits[i];
        (*head)->polls |= all >= (READS_MEMORY | SYNCHRONIZES);
    }
}

void order_blocks(Translator *translator)
{
    CodeBlocks blocks = reverse_postorder(translator->arena, translator->function.source), work = {0};
    for (size_t i = 0; i < blocks.count; i++)
        gather_loop(translator->arena, blocks.items, blocks.items[i], &work);
    VECTOR_EACH (block, blocks)
        VECTOR_EACH (successor, (*block)->successors)
            if ((*successor)->order <= (*block)->order) {
                (*successor)->back_edges++;
                (*successor)->loop_end = (*block)->order;
            }
    translator->function.blocks = blocks;
    find_polling(translator);
}
