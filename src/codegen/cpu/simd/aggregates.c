/* LLVM turns the phis of a call's results into one phi of their aggregate, as it does with the sums of a loop round a
 * matrix product. Only scalars can be widened, so this takes such phis apart again. */
#include "codegen/cpu/simd/plan.h"

enum { MAX_PARTS = 64 };

/* 0 for what is no aggregate. */
static uint64_t part_count(LLVMTypeRef type)
{
    LLVMTypeKind kind = LLVMGetTypeKind(type);
    return kind == LLVMArrayTypeKind    ? LLVMGetArrayLength2(type)
           : kind == LLVMStructTypeKind ? LLVMCountStructElementTypes(type)
                                        : 0;
}

static Value first_after_phis(Value instruction)
{
    do
        instruction = LLVMGetNextInstruction(instruction);
    while (LLVMIsAPHINode(instruction));
    return instruction;
}

/* The part is taken as soon as the aggregate exists, so that the aggregate is never live at a wait. */
static Value incoming_part(const Ir *ir, Value phi, unsigned edge, unsigned part)
{
    Value whole = LLVMGetIncomingValue(phi, edge);
    LLVMPositionBuilderBefore(ir->builder, LLVMIsAInstruction(whole)
                                               ? first_after_phis(whole)
                                               : LLVMGetBasicBlockTerminator(LLVMGetIncomingBlock(phi, edge)));
    return LLVMBuildExtractValue(ir->builder, whole, part, "");
}

/* Leaves the aggregate put together from the new phis, for a later pass to see through. */
static void split_phi(const Ir *ir, Value phi, unsigned count)
{
    Value parts[MAX_PARTS];
    for (unsigned part = 0; part < count; part++) {
        for (unsigned edge = 0; edge < LLVMCountIncoming(phi); edge++) {
            Value value = incoming_part(ir, phi, edge, part);
            LLVMBasicBlockRef from = LLVMGetIncomingBlock(phi, edge);
            LLVMPositionBuilderBefore(ir->builder, phi);
            parts[part] = edge ? parts[part] : LLVMBuildPhi(ir->builder, LLVMTypeOf(value), "");
            LLVMAddIncoming(parts[part], &value, &from, 1);
        }
    }
    LLVMPositionBuilderBefore(ir->builder, first_after_phis(phi));
    Value whole = LLVMGetPoison(LLVMTypeOf(phi));
    for (unsigned part = 0; part < count; part++)
        whole = LLVMBuildInsertValue(ir->builder, whole, parts[part], part, "");
    LLVMReplaceAllUsesWith(phi, whole);
    LLVMInstructionEraseFromParent(phi);
}

/* A block that comes twice needs one value for both edges. */
static bool has_repeated_edge(Value phi)
{
    for (unsigned edge = 0; edge < LLVMCountIncoming(phi); edge++)
        for (unsigned other = 0; other < edge; other++)
            if (LLVMGetIncomingBlock(phi, edge) == LLVMGetIncomingBlock(phi, other))
                return true;
    return false;
}

bool simd_split_aggregate_phis(const Ir *ir)
{
    bool any = false;
    for (Value function = LLVMGetFirstFunction(ir->module); function; function = LLVMGetNextFunction(function))
        for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block; block = LLVMGetNextBasicBlock(block))
            for (Value next, phi = LLVMGetFirstInstruction(block); LLVMIsAPHINode(phi); phi = next) {
                next = LLVMGetNextInstruction(phi);
                uint64_t count = part_count(LLVMTypeOf(phi));
                if (count && count <= MAX_PARTS && LLVMCountIncoming(phi) && !has_repeated_edge(phi)) {
                    split_phi(ir, phi, (unsigned)count);
                    any = true;
                }
            }
    return any;
}
