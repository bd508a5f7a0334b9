/* Turns a branch round a little arithmetic into selects. A warp whose lanes part runs both sides anyway, and would also
 * have to turn the condition into a mask, test it, and turn it back for each blend. */
#include "codegen/cpu/simd/plan.h"

enum { MAX_COST = 48, COST_OF_DIVISION = 16 };

/* Of running it for lanes that did not ask for it; above MAX_COST if that may not be done. */
static unsigned cost_of(Value instruction)
{
    LLVMOpcode opcode = LLVMGetInstructionOpcode(instruction);
    bool divides_integers = opcode == LLVMSDiv || opcode == LLVMUDiv || opcode == LLVMSRem || opcode == LLVMURem;
    bool is_rare_call = LLVMIsACallInst(instruction) && !simd_has_vector_form(instruction);
    if (divides_integers || is_rare_call || opcode == LLVMFRem || opcode == LLVMPHI || opcode == LLVMAlloca ||
        opcode == LLVMExtractValue || simd_touches_memory(instruction))
        return MAX_COST + 1;
    return opcode == LLVMFDiv || calls_intrinsic(instruction, "llvm.sqrt") ? COST_OF_DIVISION : 1;
}

/* Where a block that only the branch leads to goes on, adding its cost; any other block is itself the way on. */
static LLVMBasicBlockRef end_of_arm(LLVMBasicBlockRef block, unsigned *cost)
{
    Value terminator = LLVMGetBasicBlockTerminator(block);
    if (LLVMGetNextUse(LLVMGetFirstUse(LLVMBasicBlockAsValue(block))) || !LLVMIsABranchInst(terminator) ||
        LLVMIsConditional(terminator))
        return block;
    for (Value at = LLVMGetFirstInstruction(block); at != terminator && *cost <= MAX_COST;
         at = LLVMGetNextInstruction(at))
        *cost += cost_of(at);
    return LLVMGetSuccessor(terminator, 0);
}

static unsigned incoming_index(Value phi, LLVMBasicBlockRef from)
{
    unsigned i = 0;
    while (LLVMGetIncomingBlock(phi, i) != from)
        i++;
    return i;
}

/* The branch stays, with nothing left that depends on it, for LLVM to remove. */
static bool flatten_branch(const Ir *ir, LLVMBasicBlockRef head)
{
    Value branch = LLVMGetBasicBlockTerminator(head);
    if (!LLVMIsABranchInst(branch) || !LLVMIsConditional(branch))
        return false;
    unsigned cost = 0;
    LLVMBasicBlockRef arms[] = {LLVMGetSuccessor(branch, 0), LLVMGetSuccessor(branch, 1)};
    LLVMBasicBlockRef join = end_of_arm(arms[0], &cost);
    if (arms[0] == arms[1] || end_of_arm(arms[1], &cost) != join || cost > MAX_COST || join == head)
        return false;
    LLVMPositionBuilderBefore(ir->builder, branch);
    for (size_t side = 0; side < COUNT_OF(arms); side++) {
        arms[side] = arms[side] == join ? head : arms[side];
        for (Value at; arms[side] != head && !LLVMIsATerminatorInst(at = LLVMGetFirstInstruction(arms[side]));) {
            LLVMInstructionRemoveFromParent(at);
            LLVMInsertIntoBuilder(ir->builder, at);
        }
    }
    for (Value phi = LLVMGetFirstInstruction(join); LLVMIsAPHINode(phi); phi = LLVMGetNextInstruction(phi)) {
        unsigned first = incoming_index(phi, arms[0]), second = incoming_index(phi, arms[1]);
        Value chosen = ir_select(ir, LLVMGetCondition(branch), LLVMGetOperand(phi, first), LLVMGetOperand(phi, second));
        LLVMSetOperand(phi, first, chosen);
        LLVMSetOperand(phi, second, chosen);
    }
    LLVMSetCondition(branch, ir_constant(ir->i1, 1));
    return true;
}

bool simd_flatten_short_branches(const Ir *ir, Value function)
{
    bool any = false;
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block; block = LLVMGetNextBasicBlock(block))
        any |= flatten_branch(ir, block);
    return any;
}
