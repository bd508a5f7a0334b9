/* Takes structures and arrays apart at the calls that make them, and lets their fields pass through phis and selects
 * one by one. What is left of the aggregates is then dead. */
#include "codegen/cpu/simd/plan.h"

typedef struct Field {
    Value aggregate;
    uintptr_t index;
} Field;

typedef struct Splitter {
    Arena *arena;
    const Ir *ir;
    Map values;              /* of fields */
    VECTOR(Field) open_phis; /* whose incoming values are still to be found */
} Splitter;

bool simd_is_aggregate(Value value)
{
    LLVMTypeKind kind = LLVMGetTypeKind(LLVMTypeOf(value));
    return kind == LLVMStructTypeKind || kind == LLVMArrayTypeKind;
}

static Value value_of(Splitter *splitter, Field field);

static Value build_field(Splitter *splitter, Field field)
{
    const Ir *ir = splitter->ir;
    Value aggregate = field.aggregate;
    if (LLVMIsAConstant(aggregate))
        return LLVMGetAggregateElement(aggregate, field.index);
    if (LLVMIsAPHINode(aggregate)) {
        VECTOR_PUSH(splitter->arena, splitter->open_phis, field);
        LLVMPositionBuilderBefore(ir->builder, aggregate);
        return LLVMBuildPhi(ir->builder,
                            LLVMTypeOf(LLVMGetAggregateElement(LLVMGetPoison(LLVMTypeOf(aggregate)), field.index)), "");
    }
    if (LLVMIsASelectInst(aggregate)) {
        Value if_true = value_of(splitter, (Field){LLVMGetOperand(aggregate, 1), field.index});
        Value if_false = value_of(splitter, (Field){LLVMGetOperand(aggregate, 2), field.index});
        LLVMPositionBuilderBefore(ir->builder, aggregate);
        return ir_select(ir, LLVMGetOperand(aggregate, 0), if_true, if_false);
    }
    if (LLVMIsAFreezeInst(aggregate)) {
        Value value = value_of(splitter, (Field){LLVMGetOperand(aggregate, 0), field.index});
        LLVMPositionBuilderBefore(ir->builder, aggregate);
        return LLVMBuildFreeze(ir->builder, value, "");
    }
    Value first = LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(ir_current_function(ir)));
    LLVMPositionBuilderBefore(ir->builder, LLVMIsAArgument(aggregate) ? first : LLVMGetNextInstruction(aggregate));
    return LLVMBuildExtractValue(ir->builder, aggregate, field.index, "");
}

static Value value_of(Splitter *splitter, Field field)
{
    for (; LLVMIsAInsertValueInst(field.aggregate) && LLVMGetNumIndices(field.aggregate) == 1;
         field.aggregate = LLVMGetOperand(field.aggregate, 0))
        if (*LLVMGetIndices(field.aggregate) == field.index)
            return LLVMGetOperand(field.aggregate, 1);
    Value value = map_get(&splitter->values, &field, sizeof field);
    if (!value) {
        value = build_field(splitter, field);
        *map_slot(&splitter->values, splitter->arena, &field, sizeof field) = value;
    }
    return value;
}

static void close_phis(Splitter *splitter)
{
    while (splitter->open_phis.count) {
        Field field = splitter->open_phis.items[--splitter->open_phis.count];
        for (unsigned i = 0; i < LLVMCountIncoming(field.aggregate); i++) {
            Value value = value_of(splitter, (Field){LLVMGetIncomingValue(field.aggregate, i), field.index});
            LLVMBasicBlockRef from = LLVMGetIncomingBlock(field.aggregate, i);
            LLVMAddIncoming(value_of(splitter, field), &value, &from, 1);
        }
    }
}

void simd_split_aggregates(Arena *arena, const Ir *ir, Value function)
{
    Splitter splitter = {arena, ir};
    VECTOR(Value) extractions = {0};
    EACH_INSTRUCTION (at, function)
        if (LLVMIsAExtractValueInst(at) && LLVMGetNumIndices(at) == 1)
            VECTOR_PUSH(arena, extractions, at);
    VECTOR_EACH (extraction, extractions) {
        LLVMPositionBuilderBefore(ir->builder, *extraction);
        Value value = value_of(&splitter, (Field){LLVMGetOperand(*extraction, 0), *LLVMGetIndices(*extraction)});
        close_phis(&splitter);
        LLVMReplaceAllUsesWith(*extraction, value);
    }
}
