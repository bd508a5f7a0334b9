/* Widens the instructions that only compute: on the bases where the result keeps a shape, and otherwise on vectors.
 * Flags that could make poison are left off, since idle lanes compute too. */
#include "codegen/cpu/simd/emit.h"

static Value build_plain(const Ir *ir, Value instruction, Value *operands, LLVMTypeRef result)
{
    LLVMOpcode opcode = LLVMGetInstructionOpcode(instruction);
    switch (opcode) {
    case LLVMICmp: return ir_compare(ir, LLVMGetICmpPredicate(instruction), operands[0], operands[1]);
    case LLVMFCmp: return ir_fcompare(ir, LLVMGetFCmpPredicate(instruction), operands[0], operands[1]);
    case LLVMSelect: return ir_select(ir, operands[0], operands[1], operands[2]);
    case LLVMFNeg: return LLVMBuildFNeg(ir->builder, operands[0], "");
    case LLVMFreeze: return LLVMBuildFreeze(ir->builder, operands[0], "");
    case LLVMExtractValue: return LLVMBuildExtractValue(ir->builder, operands[0], *LLVMGetIndices(instruction), "");
    case LLVMIntToPtr:
    case LLVMPtrToInt: return ir_resize(ir, operands[0], result, false);
    default:
        return LLVMIsACastInst(instruction) ? LLVMBuildCast(ir->builder, opcode, operands[0], result, "")
                                            : LLVMBuildBinOp(ir->builder, opcode, operands[0], operands[1], "");
    }
}

static Value with_math_flags(Value built, Value instruction)
{
    if (LLVMIsAInstruction(built) && LLVMCanValueUseFastMathFlags(built) && LLVMCanValueUseFastMathFlags(instruction) &&
        LLVMGetInstructionOpcode(built) == LLVMGetInstructionOpcode(instruction))
        LLVMSetFastMathFlags(built, LLVMGetFastMathFlags(instruction));
    return built;
}

Value simd_build_operation(const Ir *ir, Value instruction, Value *operands, LLVMTypeRef result)
{
    return with_math_flags(build_plain(ir, instruction, operands, result), instruction);
}

/* ---- Results with a shape ---- */

static Wide operand_of(Emitter *emitter, Value instruction, unsigned index)
{
    return wide_of(emitter, LLVMGetOperand(instruction, index));
}

static Wide on_bases_of_row(Emitter *emitter, const Fact *fact, unsigned row)
{
    const Ir *ir = emitter->ir;
    Value instruction = fact->value, bases[MAX_OPERANDS] = {0};
    LLVMOpcode opcode = LLVMGetInstructionOpcode(instruction);
    LLVMTypeRef type = simd_lane_type(ir, LLVMTypeOf(instruction));
    Wide result = {shape_in_row(fact->computed)}, first = {0};
    for (unsigned i = simd_operand_count(instruction); i-- > 0;) {
        first = wide_in_row(operand_of(emitter, instruction, i), row);
        bases[i] = first.base;
        result.index = first.index ? first.index : result.index;
    }
    bool is_bitwise = opcode == LLVMAnd || opcode == LLVMOr || opcode == LLVMXor;
    if (opcode == LLVMOr && LLVMGetIsDisjoint(instruction)) {
        result.base = ir_add(ir, bases[0], bases[1]);
    } else if (result.shape.kind == SHAPE_EXTENDED && !result.index) {
        result.index = bases[0];
        result.base = ir_i64(ir, 0);
    } else if (map_get_pointer(&emitter->plan->scalar->exact_extensions, instruction)) {
        result.base = ir_resize(ir, bases[0], type, true);
    } else if (result.shape.kind != SHAPE_EXTENDED && result.index) {
        Value scaled = ir_mul_by(ir, ir_resize(ir, first.index, type, false), first.shape.scale);
        result = (Wide){result.shape, ir_add(ir, ir_resize(ir, first.base, type, false), scaled)};
    } else {
        if (is_bitwise && first.shape.kind == SHAPE_AFFINE && LLVMIsAConstantInt(LLVMGetOperand(instruction, 1)))
            bases[1] = ir_and_by(ir, bases[1], (int64_t)(opcode == LLVMXor ? result.shape : first.shape).base_bits);
        result.base = emit_scalar(emitter, instruction, bases, NULL);
    }
    return result;
}

static Wide on_bases(Emitter *emitter, const Fact *fact)
{
    if (fact->computed.kind != SHAPE_BY_ROW)
        return on_bases_of_row(emitter, fact, 0);
    Wide *rows = ARENA_ARRAY(emitter->plan->arena, Wide, plan_rows(emitter->plan));
    for (unsigned row = 0; row < plan_rows(emitter->plan); row++)
        rows[row] = on_bases_of_row(emitter, fact, row);
    return (Wide){fact->computed, .rows = rows};
}

/* ---- Results that vary ---- */

/* Predicates that are masks already are combined as masks. NULL for anything else. */
static Value logic_on_bits(Emitter *emitter, Value instruction, const Wide *operands)
{
    const Ir *ir = emitter->ir;
    LLVMOpcode opcode = LLVMGetInstructionOpcode(instruction);
    if (LLVMTypeOf(instruction) != ir->i1 ||
        (opcode != LLVMAnd && opcode != LLVMOr && opcode != LLVMXor && opcode != LLVMSelect))
        return NULL;
    bool prefers_bits = false, may_agree = true;
    for (unsigned i = 0; i < simd_operand_count(instruction); i++) {
        prefers_bits |=
            (operands[i].bits && !operands[i].all) || (operands[i].base && !LLVMIsAConstant(operands[i].base));
        may_agree &= operands[i].all || operands[i].shape.kind == SHAPE_UNIFORM;
    }
    if (!prefers_bits || may_agree)
        return NULL;
    Value a = wide_bits(emitter, operands[0]), b = wide_bits(emitter, operands[1]);
    if (opcode != LLVMSelect)
        return LLVMBuildBinOp(ir->builder, opcode, a, b, "");
    return ir_or(ir, ir_and(ir, a, b), ir_and(ir, ir_not(ir, a), wide_bits(emitter, operands[2])));
}

/* How an index of 32 bits has become an address so far, or NULL. */
static const Indexed *follow_index(const Emitter *emitter, Value instruction, const Wide *operands)
{
    const Ir *ir = emitter->ir;
    LLVMOpcode opcode = LLVMGetInstructionOpcode(instruction);
    if (simd_lane_type(ir, LLVMTypeOf(instruction)) != ir->i64)
        return NULL;
    bool extends = (opcode == LLVMSExt || opcode == LLVMZExt) && LLVMTypeOf(LLVMGetOperand(instruction, 0)) == ir->i32;
    bool is_second = opcode == LLVMAdd && !operands[0].indexed;
    const Indexed *known = operands[is_second].indexed;
    if ((!known && !(extends && operands[0].vector)) || opcode == LLVMIntToPtr || opcode == LLVMPtrToInt)
        return known;
    Indexed next = known ? *known : (Indexed){ir_i64(ir, 0), operands[0].vector, 1, opcode == LLVMSExt};
    Value other = operands[!is_second].shape.kind == SHAPE_UNIFORM ? operands[!is_second].base : NULL;
    uint64_t number = other && LLVMIsAConstantInt(other) ? LLVMConstIntGetZExtValue(other) : UINT64_MAX;
    if (opcode == LLVMAdd && other) {
        next.base = ir_add(ir, next.base, other);
    } else if ((opcode == LLVMMul && number <= INT32_MAX) || (opcode == LLVMShl && number < 32)) {
        int64_t factor = opcode == LLVMMul ? (int64_t)number : 1ll << number;
        next.base = ir_mul_by(ir, next.base, factor);
        next.scale = (int64_t)((uint64_t)next.scale * (uint64_t)factor);
    } else if (!extends) {
        return NULL;
    }
    return arena_copy(emitter->plan->arena, &next, sizeof next);
}

/* NULL for any other instruction. */
static Value reciprocal_root(const Emitter *emitter, Value instruction, Value *vectors)
{
    Value one = ir_real(emitter->ir->f32, 1);
    if (!emit_may_have_all_lanes(emitter) || LLVMGetInstructionOpcode(instruction) != LLVMFDiv ||
        LLVMGetOperand(instruction, 0) != one || !calls_intrinsic(vectors[1], "llvm.sqrt.") ||
        LLVMGetNextUse(LLVMGetFirstUse(LLVMGetOperand(instruction, 1))))
        return NULL;
    return emit_native_reciprocal_root(emitter, LLVMGetOperand(vectors[1], 0));
}

static Wide on_vectors(Emitter *emitter, Value instruction)
{
    LLVMOpcode opcode = LLVMGetInstructionOpcode(instruction);
    if (opcode == LLVMFRem || simd_may_trap(instruction)) /* in an idle lane */
        return emit_lane_by_lane(emitter, instruction);
    Wide operands[3] = {0};
    Value vectors[3] = {0};
    unsigned count = simd_operand_count(instruction);
    for (unsigned i = 0; i < count; i++)
        operands[i] = operand_of(emitter, instruction, i);
    Value bits = logic_on_bits(emitter, instruction, operands);
    if (bits)
        return (Wide){{SHAPE_VARYING}, .bits = bits};
    for (unsigned i = 0; i < count; i++)
        vectors[i] = opcode == LLVMSelect && i == 0 && operands[0].shape.kind == SHAPE_UNIFORM
                         ? operands[0].base
                         : wide_vector(emitter, operands[i]);
    Value vector = reciprocal_root(emitter, instruction, vectors);
    vector = vector ? vector : emit_shared_division(emitter, instruction, vectors[0]);
    if (!vector)
        vector =
            simd_build_operation(emitter->ir, instruction, vectors, emit_vector_type(emitter, LLVMTypeOf(instruction)));
    Wide result = wide_varying(vector);
    result.indexed = follow_index(emitter, instruction, operands);
    emit_bound_check(emitter, instruction, operands, &result);
    return result;
}

/* ---- Intrinsics ---- */

typedef enum VectorForm { FORM_NONE, FORM_PLAIN, FORM_LAST_IS_FLAG, FORM_CONVERTS } VectorForm;

static VectorForm vector_form(Value call)
{
    static const char *const names[] = {
        [FORM_PLAIN] = " fma fmuladd sqrt fabs copysign floor ceil trunc rint nearbyint round roundeven minnum maxnum "
                       "minimum maximum minimumnum maximumnum canonicalize smin smax umin umax ctpop bswap bitreverse "
                       "fshl fshr sadd.sat ssub.sat uadd.sat usub.sat sadd.with.overflow ssub.with.overflow "
                       "uadd.with.overflow usub.with.overflow smul.with.overflow umul.with.overflow ",
        [FORM_LAST_IS_FLAG] = " abs ctlz cttz is.fpclass ",
        [FORM_CONVERTS] = " fptosi.sat fptoui.sat scmp ucmp ",
    };
    const char *callee = simd_callee_name(call);
    for (VectorForm form = FORM_PLAIN; form < COUNT_OF(names); form++)
        for (const char *name = names[form] + 1; *name; name += strcspn(name, " ") + 1)
            if (strncmp(callee + strlen("llvm."), name, strcspn(name, " ")) == 0 &&
                callee[strlen("llvm.") + strcspn(name, " ")] == '.')
                return form;
    return FORM_NONE;
}

bool simd_has_vector_form(Value call)
{
    return LLVMIsAIntrinsicInst(call) && vector_form(call) != FORM_NONE;
}

static Wide vector_call(Emitter *emitter, Value call)
{
    unsigned id = LLVMGetIntrinsicID(LLVMGetCalledValue(call)), count = simd_operand_count(call);
    VectorForm form = id ? vector_form(call) : FORM_NONE;
    if (form == FORM_NONE)
        return emit_lane_by_lane(emitter, call);
    Value operands[MAX_OPERANDS] = {0};
    for (unsigned i = 0; i < count; i++)
        operands[i] = form == FORM_LAST_IS_FLAG && i == count - 1 ? LLVMGetOperand(call, i)
                                                                  : vector_of(emitter, LLVMGetOperand(call, i));
    LLVMTypeRef types[] = {emit_vector_type(emitter, LLVMTypeOf(call)), LLVMTypeOf(operands[0])};
    Value function = form == FORM_CONVERTS ? LLVMGetIntrinsicDeclaration(emitter->ir->module, id, types, 2)
                                           : LLVMGetIntrinsicDeclaration(emitter->ir->module, id, types + 1, 1);
    return wide_varying(with_math_flags(ir_call_function(emitter->ir, function, operands, count), call));
}

/* ---- Placeholders that do not wait ---- */

static Wide lies_in_window(Emitter *emitter, const Fact *fact, unsigned space)
{
    const Ir *ir = emitter->ir;
    Value start = emit_window(emitter, space);
    Value size = ir_i64(ir, space == ADDRESS_SHARED ? CPU_WINDOW_STRIDE
                                                    : (int64_t)emitter->plan->scalar->local_bytes * emitter->width);
    Wide address = operand_of(emitter, fact->value, 0);
    if (fact->computed.kind == SHAPE_UNIFORM)
        return wide_uniform(ir_compare(ir, LLVMIntULT, ir_sub(ir, address.base, start), size));
    Value offsets = ir_sub(ir, wide_vector(emitter, address), emit_splat(emitter, start));
    return wide_varying(ir_compare(ir, LLVMIntULT, offsets, emit_splat(emitter, size)));
}

static Wide widen_call(Emitter *emitter, const Fact *fact)
{
    const Ir *ir = emitter->ir;
    Value call = fact->value;
    switch (placeholder_called_by(call)) {
    case PLACEHOLDER_SPECIAL: return emit_special(emitter, fact);
    case PLACEHOLDER_PARAMETERS:
        return wide_uniform(cpu_load_fixed(ir, ir->i64, emitter->block, offsetof(CpuBlock, launch.parameters)));
    case PLACEHOLDER_IS_SHARED: return lies_in_window(emitter, fact, ADDRESS_SHARED);
    case PLACEHOLDER_IS_LOCAL: return lies_in_window(emitter, fact, ADDRESS_LOCAL);
    case PLACEHOLDER_ACTIVE_MASK: return wide_uniform(emitter->active);
    default: break;
    }
    if (string_equal(simd_callee_name(call), SHARED_WINDOW_NAME))
        return wide_uniform(emit_window(emitter, ADDRESS_SHARED));
    if (string_equal(simd_callee_name(call), LOCAL_WINDOW_NAME))
        return (Wide){fact->computed, emit_window(emitter, ADDRESS_LOCAL)};
    return fact->computed.kind == SHAPE_UNIFORM ? on_bases(emitter, fact) : vector_call(emitter, call);
}

void emit_instruction(Emitter *emitter, const Fact *fact)
{
    if (shape_is_constant(fact->computed))
        return;
    emit_loads_before(emitter, fact->value);
    if (cpu_accessed_pointer(fact->value))
        emit_access(emitter, fact);
    else if (LLVMIsABitCastInst(fact->value) && emit_shares_home(emitter, fact, LLVMGetOperand(fact->value, 0)))
        emit_define_in_place(emitter, fact);
    else if (string_equal(simd_callee_name(fact->value), CHECK_ACCESS_NAME))
        emit_access_check(emitter, fact->value);
    else if (string_equal(simd_callee_name(fact->value), CHECK_MEETING_NAME))
        emit_meeting_check(emitter, fact->value);
    else if (LLVMIsACallInst(fact->value))
        emit_define(emitter, fact, widen_call(emitter, fact));
    else if (fact->computed.kind != SHAPE_VARYING)
        emit_define(emitter, fact, on_bases(emitter, fact));
    else
        emit_define(emitter, fact, on_vectors(emitter, fact->value));
}
