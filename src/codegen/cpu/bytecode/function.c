/* Turns one function into steps, a block at a time. A phi is a register that is written before each branch to its
 * block, so edges need no code of their own, which would change the order in which lanes run. */
#include "codegen/cpu/bytecode/translator.h"

/* ---- Edges ---- */

typedef struct Move {
    Reg to, from;
    unsigned edge;
} Move;

typedef VECTOR(Move) Moves;

static Regs phi_registers(Translator *translator, CodeBlock *block, Value phi)
{
    if (!map_get_pointer(&translator->function.values, phi)) {
        Regs regs = new_registers(translator, LLVMTypeOf(phi));
        VECTOR_EACH (reg, regs) {
            (*reg)->phi_of = block;
            VECTOR_PUSH(translator->arena, block->phis, *reg);
        }
        define_value(translator, phi, regs);
    }
    return regs_of(translator, phi);
}

/* A copy of a register that the moves at the end of this block are about to overwrite; any other as it is. */
static Reg saved_from_moves(Translator *translator, Reg reg)
{
    VECTOR_EACH (successor, translator->function.block->successors)
        if (reg && reg->phi_of == *successor) {
            Reg copy = unary(translator, DO_MOVE_32, reg);
            copy->is_taint = reg->is_taint;
            return copy;
        }
    return reg;
}

static void list_moves(Translator *translator, unsigned edge, Moves *moves)
{
    CodeBlock *block = translator->function.block, *target = block->successors.items[edge];
    unsigned index = 0; /* the phis of a block mostly list their edges in the same order */
    for (Value phi = LLVMGetFirstInstruction(target->source); LLVMIsAPHINode(phi); phi = LLVMGetNextInstruction(phi)) {
        while (LLVMGetIncomingBlock(phi, index) != block->source)
            index = (index + 1) % LLVMCountIncoming(phi);
        Regs to = phi_registers(translator, target, phi), from = regs_of(translator, LLVMGetIncomingValue(phi, index));
        for (size_t i = 0; i < to.count; i++) {
            if (to.items[i] == from.items[i])
                continue;
            Move move = {to.items[i], saved_from_moves(translator, from.items[i]), edge};
            VECTOR_PUSH(translator->arena, *moves, move);
        }
    }
}

/* A phi further on holds nothing yet, but lanes that leave a loop may need what its phis hold. */
static void make_move(Translator *translator, Move move, Reg condition)
{
    const CodeBlock *block = translator->function.block, *target = block->successors.items[move.edge];
    bool goes_back = target->order <= block->order;
    Step step = {DO_MOVE_32, .d = move.to, .a = move.from};
    if (goes_back && condition)
        step = (Step){DO_SELECT_32, .d = move.to, .a = move.edge ? move.to : move.from,
                      .b = move.edge ? move.from : move.to, .c = condition};
    step.code += move.to->is_wide;
    step.enters_phi = !goes_back;
    step.closes_loop = goes_back && target->back_edges == 1;
    add_step(translator, step);
}

/* A comparison of words in this block becomes part of the branch. */
static Step branch_on(Translator *translator, Reg condition, CodeBlock *taken, CodeBlock *other)
{
    const Step *test = condition->definition;
    if (test && test->block == translator->function.block) {
        Reg a = test->a, b = test->b;
        switch (test->code) {
        case DO_EQ_32: return (Step){DO_BRANCH_EQ, .a = a, .b = b, .targets = {taken, other}};
        case DO_NE_32: return (Step){DO_BRANCH_EQ, .a = a, .b = b, .targets = {other, taken}};
        case DO_ULT_32: return (Step){DO_BRANCH_ULT, .a = a, .b = b, .targets = {taken, other}};
        case DO_ULE_32: return (Step){DO_BRANCH_ULT, .a = b, .b = a, .targets = {other, taken}};
        case DO_SLT_32: return (Step){DO_BRANCH_SLT, .a = a, .b = b, .targets = {taken, other}};
        case DO_SLE_32: return (Step){DO_BRANCH_SLT, .a = b, .b = a, .targets = {other, taken}};
        case DO_XOR_32:
            if (is_constant(b) && b->preset.value == UINT32_MAX)
                return branch_on(translator, a, other, taken);
            break;
        default: break;
        }
    }
    return (Step){DO_BRANCH, .a = condition, .targets = {taken, other}};
}

static void translate_branch(Translator *translator, Value branch)
{
    CodeBlock **targets = translator->function.block->successors.items;
    Reg condition = NULL;
    Step step = {DO_JUMP, .targets = {targets[0], targets[0]}};
    Moves moves = {0};
    list_moves(translator, 0, &moves);
    if (translator->function.block->successors.count == 2) {
        list_moves(translator, 1, &moves);
        condition = regs_of(translator, LLVMGetCondition(branch)).items[0];
        step = branch_on(translator, condition, targets[0], targets[1]);
        condition = saved_from_moves(translator, condition);
        step.a = saved_from_moves(translator, step.a);
        step.b = saved_from_moves(translator, step.b);
    }
    VECTOR_EACH (move, moves)
        make_move(translator, *move, condition);
    /* No other lanes can be waiting where only this block leads. */
    step.is_dropped = step.code == DO_JUMP && targets[0]->predecessors.count == 1 &&
                      targets[0]->order == translator->function.block->order + 1;
    add_step(translator, step);
}

static void translate_return(Translator *translator, Value instruction)
{
    if (translator->function.is_kernel) {
        add_step(translator, (Step){DO_EXIT});
        return;
    }
    Step step = {DO_RETURN, .has_list = true};
    if (LLVMGetNumOperands(instruction))
        step.operands = regs_of(translator, LLVMGetOperand(instruction, 0));
    if (translator->function.stack_at_entry)
        add_step(translator, (Step){DO_RESTORE_STACK, .a = translator->function.stack_at_entry});
    add_step(translator, step);
}

/* ---- Blocks ---- */

static void translate_instruction(Translator *translator, Value instruction)
{
    LLVMOpcode opcode = LLVMGetInstructionOpcode(instruction);
    Regs regs;
    note_line(translator, instruction);
    switch (opcode) {
    case LLVMPHI: return; /* an earlier block has a branch to it */
    case LLVMBr: translate_branch(translator, instruction); return;
    case LLVMRet: translate_return(translator, instruction); return;
    case LLVMUnreachable: add_step(translator, (Step){DO_TRAP}); return;
    case LLVMCall: regs = translate_call(translator, instruction); break;
    case LLVMAlloca:
    case LLVMLoad:
    case LLVMStore:
    case LLVMFence:
    case LLVMAtomicRMW:
    case LLVMAtomicCmpXchg: regs = translate_access(translator, instruction); break;
    default: regs = translate_expression(translator, instruction, opcode);
    }
    if (LLVMGetFirstUse(instruction))
        define_value(translator, instruction, regs);
}

static bool has_alloca(Value function)
{
    EACH_INSTRUCTION (instruction, function)
        if (LLVMIsAAllocaInst(instruction))
            return true;
    return false;
}

static bool is_kernel(const CpuModule *cpu, Value function)
{
    for (size_t i = 0; i < cpu->kernel_count; i++)
        if (cpu->kernels[i].lowered->function == function)
            return true;
    return false;
}

static void begin_function(Translator *translator, Value function)
{
    for (Value parameter = LLVMGetFirstParam(function); parameter; parameter = LLVMGetNextParam(parameter)) {
        Regs regs = new_registers(translator, LLVMTypeOf(parameter));
        define_value(translator, parameter, regs);
        VECTOR_EACH (reg, regs)
            VECTOR_PUSH(translator->arena, translator->function.parameters, *reg);
    }
    if (!translator->function.is_kernel && has_alloca(function)) {
        translator->function.stack_at_entry = compute(translator, false, (Step){DO_SAVE_STACK});
        translator->stack_grows = true;
    }
}

void translate_function(Translator *translator, Value function)
{
    memset(&translator->function, 0, sizeof translator->function);
    translator->function.source = function;
    translator->function.is_kernel = is_kernel(translator->cpu, function);
    order_blocks(translator);
    VECTOR_EACH (each, translator->function.blocks) {
        CodeBlock *block = translator->function.block = *each;
        block->first_step = (uint32_t)translator->function.steps.count;
        if (block->order == 0)
            begin_function(translator, function);
        if (block->back_edges && block->polls)
            add_step(translator, (Step){DO_POLL});
        for (Value at = LLVMGetFirstInstruction(block->source); at; at = LLVMGetNextInstruction(at))
            translate_instruction(translator, at);
        block->last_step = (uint32_t)translator->function.steps.count - 1;
    }
    schedule_steps(translator);
}
