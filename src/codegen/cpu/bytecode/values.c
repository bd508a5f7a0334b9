/* Finds the registers of LLVM's values, and translates the operations that only rearrange them. */
#include "codegen/cpu/bytecode/translator.h"

unsigned scalar_bits(LLVMTypeRef type)
{
    if (LLVMGetTypeKind(type) != LLVMPointerTypeKind)
        return ir_type_bits(type);
    unsigned space = LLVMGetPointerAddressSpace(type);
    return space == ADDRESS_SHARED || space == ADDRESS_LOCAL ? 32 : 64;
}

/* ---- Aggregates ---- */

static bool is_aggregate(LLVMTypeRef type)
{
    return LLVMGetTypeKind(type) == LLVMStructTypeKind || LLVMGetTypeKind(type) == LLVMArrayTypeKind;
}

static unsigned member_count(LLVMTypeRef type)
{
    return LLVMGetTypeKind(type) == LLVMArrayTypeKind ? (unsigned)LLVMGetArrayLength2(type)
                                                      : LLVMCountStructElementTypes(type);
}

static LLVMTypeRef member_type(LLVMTypeRef type, unsigned index)
{
    return LLVMGetTypeKind(type) == LLVMArrayTypeKind ? LLVMGetElementType(type)
                                                      : LLVMStructGetTypeAtIndex(type, index);
}

static size_t register_count(LLVMTypeRef type);

static size_t registers_before(LLVMTypeRef type, unsigned member)
{
    if (LLVMGetTypeKind(type) == LLVMArrayTypeKind)
        return member * register_count(LLVMGetElementType(type));
    size_t count = 0;
    for (unsigned i = 0; i < member; i++)
        count += register_count(member_type(type, i));
    return count;
}

static size_t register_count(LLVMTypeRef type)
{
    return is_aggregate(type) ? registers_before(type, member_count(type)) : howmany(scalar_bits(type), 64);
}

/* Where the member that an extractvalue or insertvalue names begins. */
static size_t first_register_of_member(Value instruction)
{
    LLVMTypeRef type = LLVMTypeOf(LLVMGetOperand(instruction, 0));
    size_t first = 0;
    for (unsigned i = 0; i < LLVMGetNumIndices(instruction); i++) {
        unsigned member = LLVMGetIndices(instruction)[i];
        first += registers_before(type, member);
        type = member_type(type, member);
    }
    return first;
}

static void check_type(const Translator *translator, Value value)
{
    LLVMTypeRef type = LLVMTypeOf(value);
    switch (LLVMGetTypeKind(type)) {
    case LLVMIntegerTypeKind:
        if (scalar_bits(type) > 128)
            refuse_value(translator, value);
        break;
    case LLVMHalfTypeKind:
    case LLVMFloatTypeKind:
    case LLVMDoubleTypeKind:
    case LLVMPointerTypeKind:
    case LLVMStructTypeKind:
    case LLVMArrayTypeKind:
    case LLVMVoidTypeKind: break;
    default: refuse_value(translator, value);
    }
}

static void append_registers(Translator *translator, LLVMTypeRef type, bool are_zeros, Regs *regs)
{
    if (is_aggregate(type)) {
        for (unsigned i = 0; i < member_count(type); i++)
            append_registers(translator, member_type(type, i), are_zeros, regs);
        return;
    }
    unsigned bits = scalar_bits(type);
    for (unsigned i = 0; i < howmany(bits, 64); i++) {
        Reg reg = are_zeros ? constant(translator, bits > 32, 0) : new_register(translator, bits > 32);
        VECTOR_PUSH(translator->arena, *regs, reg);
    }
}

Regs new_registers(Translator *translator, LLVMTypeRef type)
{
    Regs regs = {0};
    if (LLVMGetTypeKind(type) != LLVMVoidTypeKind)
        append_registers(translator, type, false, &regs);
    return regs;
}

Regs regs_from(Translator *translator, Reg first, Reg second)
{
    Regs regs = {ARENA_ARRAY(translator->arena, Reg, 2), second ? 2 : 1, 2};
    regs.items[0] = first;
    regs.items[1] = second;
    return regs;
}

/* ---- Constants ---- */

static Regs integer_constant(Translator *translator, Value value)
{
    const Ir *ir = &translator->cpu->ir;
    unsigned bits = scalar_bits(LLVMTypeOf(value));
    if (bits <= 64) {
        uint64_t number = bits == 1 ? (uint64_t)LLVMConstIntGetSExtValue(value) : LLVMConstIntGetZExtValue(value);
        return regs_from(translator, constant(translator, bits > 32, number), NULL);
    }
    Value low = LLVMConstTrunc(value, ir->i64), high = LLVMConstTrunc(ir_lshr_by(ir, value, 64), ir->i64);
    return regs_from(translator, constant(translator, true, LLVMConstIntGetZExtValue(low)),
                     constant(translator, true, LLVMConstIntGetZExtValue(high)));
}

static Reg variable_address(Translator *translator, Value variable)
{
    Translation *translation = translator->translation;
    void **number = map_slot(&translator->variable_numbers, translator->arena, &variable, sizeof variable);
    if (!*number) {
        VECTOR_PUSH(translator->arena, translation->variables, variable);
        *number = (void *)translation->variables.count;
    }
    return preset(translator, true, PRESET_ADDRESS, (uintptr_t)*number - 1);
}

static Regs constant_regs(Translator *translator, Value value)
{
    check_type(translator, value);
    LLVMTypeRef type = LLVMTypeOf(value);
    Regs regs = {0};
    switch (LLVMGetValueKind(value)) {
    case LLVMConstantIntValueKind: return integer_constant(translator, value);
    case LLVMConstantFPValueKind: return integer_constant(translator, ir_bits(&translator->cpu->ir, value));
    case LLVMConstantExprValueKind: return translate_expression(translator, value, LLVMGetConstOpcode(value));
    case LLVMGlobalAliasValueKind: return regs_of(translator, LLVMAliasGetAliasee(value));
    case LLVMGlobalVariableValueKind: return regs_from(translator, variable_address(translator, value), NULL);
    case LLVMFunctionValueKind:
        return regs_from(translator, constant(translator, true, bytecode_function_address(value)), NULL);
    case LLVMUndefValueValueKind:
    case LLVMPoisonValueValueKind:
    case LLVMConstantPointerNullValueKind:
    case LLVMConstantAggregateZeroValueKind: append_registers(translator, type, true, &regs); return regs;
    default: break;
    }
    if (!is_aggregate(type) || !LLVMIsConstant(value))
        refuse_value(translator, value);
    for (unsigned i = 0; i < member_count(type); i++) {
        Regs member = regs_of(translator, LLVMGetAggregateElement(value, i));
        VECTOR_EACH (reg, member)
            VECTOR_PUSH(translator->arena, regs, *reg);
    }
    return regs;
}

/* ---- Values ---- */

/* A constant expression may need steps, which serve only the place where it is used. */
Regs regs_of(Translator *translator, Value value)
{
    const Regs *known = map_get_pointer(&translator->function.values, value);
    return known ? *known : constant_regs(translator, value);
}

Reg operand_of(Translator *translator, Value user, unsigned index)
{
    return regs_of(translator, LLVMGetOperand(user, index)).items[0];
}

void define_value(Translator *translator, Value value, Regs regs)
{
    check_type(translator, value);
    if (serves_taints(translator, value) && !regs.items[0]->is_preset)
        regs.items[0]->is_taint = true;
    map_put_pointer(&translator->function.values, translator->arena, value,
                    arena_copy(translator->arena, &regs, sizeof regs));
}

static Regs translate_select(Translator *translator, Value value)
{
    Reg condition = operand_of(translator, value, 0);
    Regs a = regs_of(translator, LLVMGetOperand(value, 1)), b = regs_of(translator, LLVMGetOperand(value, 2));
    Regs chosen = {ARENA_ARRAY(translator->arena, Reg, a.count), a.count};
    for (size_t i = 0; i < a.count; i++)
        chosen.items[i] = choose(translator, condition, a.items[i], b.items[i]);
    return chosen;
}

static Regs translate_insertion(Translator *translator, Value value)
{
    Regs whole = regs_of(translator, LLVMGetOperand(value, 0)), part = regs_of(translator, LLVMGetOperand(value, 1));
    whole.items = arena_copy(translator->arena, (void *)whole.items, whole.count * sizeof(Reg));
    size_t first = first_register_of_member(value);
    for (size_t i = 0; i < part.count; i++)
        whole.items[first + i] = part.items[i];
    return whole;
}

static Regs translate_integer(Translator *translator, Value value, LLVMOpcode opcode)
{
    Integer result = integer_of(translator, LLVMGetOperand(value, 0));
    if (LLVMGetNumOperands(value) == 1)
        result = integer_resize(translator, result, scalar_bits(LLVMTypeOf(value)), opcode == LLVMSExt);
    else
        result = integer_binary(translator, value, opcode, result, integer_of(translator, LLVMGetOperand(value, 1)));
    return regs_from(translator, result.low, result.high);
}

Regs translate_expression(Translator *translator, Value value, LLVMOpcode opcode)
{
    check_type(translator, value);
    switch (opcode) {
    case LLVMBitCast:
    case LLVMFreeze: return regs_of(translator, LLVMGetOperand(value, 0));
    case LLVMSelect: return translate_select(translator, value);
    case LLVMInsertValue: return translate_insertion(translator, value);
    case LLVMExtractValue:
        return (Regs){regs_of(translator, LLVMGetOperand(value, 0)).items + first_register_of_member(value),
                      register_count(LLVMTypeOf(value))};
    case LLVMGetElementPtr: return regs_from(translator, translate_address(translator, value), NULL);
    case LLVMAddrSpaceCast: return regs_from(translator, translate_space_cast(translator, value), NULL);
    case LLVMICmp: {
        Integer a = integer_of(translator, LLVMGetOperand(value, 0));
        Integer b = integer_of(translator, LLVMGetOperand(value, 1));
        return regs_from(translator, integer_compare(translator, LLVMGetICmpPredicate(value), a, b), NULL);
    }
    case LLVMTrunc:
    case LLVMZExt:
    case LLVMSExt:
    case LLVMPtrToInt:
    case LLVMIntToPtr:
    case LLVMAdd:
    case LLVMSub:
    case LLVMMul:
    case LLVMUDiv:
    case LLVMSDiv:
    case LLVMURem:
    case LLVMSRem:
    case LLVMShl:
    case LLVMLShr:
    case LLVMAShr:
    case LLVMAnd:
    case LLVMOr:
    case LLVMXor: return translate_integer(translator, value, opcode);
    default: return translate_float(translator, value, opcode);
    }
}
