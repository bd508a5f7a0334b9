/* Builds an instruction for a single lane. That serves once for a uniform one, and in a loop over the active lanes for
 * whatever has no vector form: atomics, the built-ins, and rare arithmetic. */
#include "codegen/cpu/simd/emit.h"

enum { MAX_OPERANDS = 8, ROWS_PER_OPERAND = 8 /* room for 32 bytes a lane */ };

/* Nothing on another host thread can see it. */
static bool is_private(unsigned space)
{
    return space == ADDRESS_SHARED || space == ADDRESS_LOCAL;
}

static Value flat_pointer(const Emitter *emitter, Value original, Value address, Value lane)
{
    const Ir *ir = emitter->ir;
    unsigned space = simd_space_of(original);
    if (is_private(space))
        address = ir_add(ir, emit_window(emitter, space), ir_resize(ir, address, ir->i64, true));
    if (space == ADDRESS_LOCAL)
        address =
            ir_add(ir, address, ir_mul_by(ir, ir_resize(ir, lane, ir->i64, false), emitter->plan->scalar->local_bytes));
    return ir_to_pointer(ir, address, emitter->pointer);
}

/* ---- Memory ---- */

/* NULL for an operation that is too rare to spell out. */
static Value updated(const Ir *ir, LLVMAtomicRMWBinOp operation, Value old, Value operand)
{
    switch (operation) {
    case LLVMAtomicRMWBinOpXchg: return operand;
    case LLVMAtomicRMWBinOpAdd: return ir_add(ir, old, operand);
    case LLVMAtomicRMWBinOpSub: return ir_sub(ir, old, operand);
    case LLVMAtomicRMWBinOpAnd: return ir_and(ir, old, operand);
    case LLVMAtomicRMWBinOpOr: return ir_or(ir, old, operand);
    case LLVMAtomicRMWBinOpXor: return ir_xor(ir, old, operand);
    case LLVMAtomicRMWBinOpMax: return ir_intrinsic(ir, "llvm.smax", VALUES(old, operand));
    case LLVMAtomicRMWBinOpMin: return ir_intrinsic(ir, "llvm.smin", VALUES(old, operand));
    case LLVMAtomicRMWBinOpUMax: return ir_intrinsic(ir, "llvm.umax", VALUES(old, operand));
    case LLVMAtomicRMWBinOpUMin: return ir_intrinsic(ir, "llvm.umin", VALUES(old, operand));
    case LLVMAtomicRMWBinOpFAdd: return ir_fadd(ir, old, operand);
    default: return NULL;
    }
}

static Value read_modify_write(const Ir *ir, Value instruction, Value pointer, Value operand, unsigned space)
{
    LLVMAtomicRMWBinOp operation = LLVMGetAtomicRMWBinOp(instruction);
    if (is_private(space)) {
        Value old = ir_load(ir, LLVMTypeOf(operand), pointer, 1), next = updated(ir, operation, old, operand);
        if (next) {
            ir_store(ir, next, pointer, 1);
            return old;
        }
    }
    return LLVMBuildAtomicRMW(ir->builder, operation, pointer, operand, LLVMGetOrdering(instruction), false);
}

static Value scalar_access(const Emitter *emitter, Value instruction, Value *operands, Value lane)
{
    const Ir *ir = emitter->ir;
    bool stores = LLVMIsAStoreInst(instruction);
    Value original = simd_accessed_pointer(instruction),
          pointer = flat_pointer(emitter, original, operands[stores], lane);
    if (LLVMIsAAtomicRMWInst(instruction))
        return read_modify_write(ir, instruction, pointer, operands[1], simd_space_of(original));
    if (LLVMIsAAtomicCmpXchgInst(instruction))
        return LLVMBuildAtomicCmpXchg(ir->builder, pointer, operands[1], operands[2],
                                      LLVMGetCmpXchgSuccessOrdering(instruction),
                                      LLVMGetCmpXchgFailureOrdering(instruction), false);
    unsigned alignment = LLVMGetAlignment(instruction);
    Value access = stores ? ir_store(ir, operands[0], pointer, alignment)
                          : ir_load(ir, simd_lane_type(ir, LLVMTypeOf(instruction)), pointer, alignment);
    if (is_private(simd_space_of(original)))
        LLVMSetVolatile(access, simd_is_observed(instruction));
    else if (simd_is_observed(instruction))
        LLVMSetOrdering(access, MAX(LLVMGetOrdering(instruction), LLVMAtomicOrderingMonotonic));
    return access;
}

static Value fence(const Ir *ir, Value instruction)
{
    bool within_block =
        LLVMGetAtomicSyncScopeID(instruction) == LLVMGetSyncScopeID(ir->context, "workgroup", strlen("workgroup"));
    return LLVMBuildFence(ir->builder, LLVMGetOrdering(instruction), within_block, "");
}

/* ---- Calls ---- */

static Value intrinsic_call(const Emitter *emitter, Value call, Value *operands, Value lane)
{
    const Ir *ir = emitter->ir;
    if (!LLVMIsAMemIntrinsic(call))
        return ir_call(ir, simd_callee_name(call), LLVMTypeOf(call), operands, simd_operand_count(call));
    Value to = flat_pointer(emitter, LLVMGetOperand(call, 0), operands[0], lane);
    if (LLVMIsAMemSetInst(call))
        return LLVMBuildMemSet(ir->builder, to, operands[1], operands[2], 1);
    return LLVMBuildMemMove(ir->builder, to, 1, flat_pointer(emitter, LLVMGetOperand(call, 1), operands[1], lane), 1,
                            operands[2]);
}

static Value thread_number(const Emitter *emitter, Value lane)
{
    const Ir *ir = emitter->ir;
    if (!lane)
        lane = ir_intrinsic(ir, "llvm.cttz",
                            VALUES(ir_resize(ir, emitter->active, ir->i32, false), ir_constant(ir->i1, 1)));
    return ir_add(ir, GANG_LOAD(emitter, thread), lane);
}

/* Addresses are passed to the runtime as the integers that they are. */
static Value scalar_call(const Emitter *emitter, Value call, Value *operands, Value lane)
{
    const Ir *ir = emitter->ir;
    Value block = emitter->block;
    switch (placeholder_called_by(call)) {
    case PLACEHOLDER_CLOCK:
    case PLACEHOLDER_NANOSECONDS: return CPU_CALL(ir, block, nanoseconds, ir->i64, NULL, 0);
    case PLACEHOLDER_VPRINTF: return CPU_CALL(ir, block, print, ir->i32, VALUES(block, operands[0], operands[1]));
    case PLACEHOLDER_MALLOC: return CPU_CALL(ir, block, allocate, ir->i64, VALUES(block, operands[0]));
    case PLACEHOLDER_FREE:
        return CPU_CALL(ir, block, release, ir->none, VALUES(block, thread_number(emitter, lane), operands[0]));
    case PLACEHOLDER_ASSERTFAIL:
        return CPU_CALL(
            ir, block, assert_fail, ir->none,
            VALUES(block, thread_number(emitter, lane), operands[0], operands[1], operands[2], operands[3]));
    case PLACEHOLDER_TRAP:
        return CPU_CALL(ir, block, fault, ir->none,
                        VALUES(block, thread_number(emitter, lane), ir_i32(ir, GPULINK_FAULT_TRAP), operands[0]));
    default: return intrinsic_call(emitter, call, operands, lane);
    }
}

Value emit_scalar(Emitter *emitter, Value instruction, Value *operands, Value lane)
{
    if (simd_accessed_pointer(instruction))
        return scalar_access(emitter, instruction, operands, lane);
    if (LLVMIsACallInst(instruction))
        return scalar_call(emitter, instruction, operands, lane);
    if (LLVMIsAFenceInst(instruction))
        return fence(emitter->ir, instruction);
    return simd_build_operation(emitter->ir, instruction, operands,
                                simd_lane_type(emitter->ir, LLVMTypeOf(instruction)));
}

/* ---- The loop over lanes. Operands and results pass through the scratch buffer. ---- */

static Value element_at(const Emitter *emitter, unsigned operand, LLVMTypeRef type, Value lane)
{
    const Ir *ir = emitter->ir;
    Value bytes = ir_mul_by(ir, ir_resize(ir, lane, ir->i64, false), ir_type_bits(emit_stored_type(emitter, type)) / 8);
    return ir_offset(ir, emit_scratch_row(emitter, (size_t)operand * ROWS_PER_OPERAND), bytes);
}

/* How many vectors the result takes. */
static unsigned field_count(Value instruction)
{
    LLVMTypeRef type = LLVMTypeOf(instruction);
    if (!LLVMGetFirstUse(instruction))
        return 0;
    return LLVMGetTypeKind(type) == LLVMStructTypeKind ? LLVMCountStructElementTypes(type) : 1;
}

static Value collect_result(const Emitter *emitter, Value instruction)
{
    LLVMTypeRef type = emit_vector_type(emitter, LLVMTypeOf(instruction));
    if (LLVMGetTypeKind(type) != LLVMStructTypeKind)
        return emit_load_padded(emitter, type, emit_scratch_row(emitter, (size_t)MAX_OPERANDS * ROWS_PER_OPERAND));
    Value result = LLVMGetPoison(type);
    for (unsigned i = 0; i < field_count(instruction); i++) {
        Value row = emit_scratch_row(emitter, (size_t)(MAX_OPERANDS + i) * ROWS_PER_OPERAND);
        Value field = emit_load_padded(emitter, LLVMStructGetTypeAtIndex(type, i), row);
        result = LLVMBuildInsertValue(emitter->ir->builder, result, field, i, "");
    }
    return result;
}

static void run_one_lane(Emitter *emitter, Value instruction, const Wide *operands, Value lane)
{
    const Ir *ir = emitter->ir;
    Value scalars[MAX_OPERANDS] = {0};
    for (unsigned i = 0; i < simd_operand_count(instruction); i++) {
        LLVMTypeRef type = simd_lane_type(ir, LLVMTypeOf(LLVMGetOperand(instruction, i)));
        scalars[i] = operands[i].shape.kind == SHAPE_UNIFORM
                         ? operands[i].base
                         : emit_load_padded(emitter, type, element_at(emitter, i, type, lane));
    }
    Value result = emit_scalar(emitter, instruction, scalars, lane);
    bool is_structure = LLVMGetTypeKind(LLVMTypeOf(result)) == LLVMStructTypeKind;
    for (unsigned i = 0; i < field_count(instruction); i++) {
        Value field = is_structure ? LLVMBuildExtractValue(ir->builder, result, i, "") : result;
        emit_store_padded(emitter, field, element_at(emitter, MAX_OPERANDS + i, LLVMTypeOf(field), lane));
    }
}

Wide emit_lane_by_lane(Emitter *emitter, Value instruction)
{
    const Ir *ir = emitter->ir;
    Wide operands[MAX_OPERANDS] = {0};
    for (unsigned i = 0; i < simd_operand_count(instruction); i++) {
        operands[i] = wide_of(emitter, LLVMGetOperand(instruction, i));
        if (operands[i].shape.kind != SHAPE_UNIFORM)
            emit_store_padded(emitter, wide_vector(emitter, operands[i]),
                              emit_scratch_row(emitter, (size_t)i * ROWS_PER_OPERAND));
    }
    Value remaining = ir_variable(ir, ir->i32);
    ir_store(ir, ir_resize(ir, emitter->active, ir->i32, false), remaining, 4);
    LLVMBasicBlockRef loop = ir_do(ir);
    Value lanes = ir_load(ir, ir->i32, remaining, 4), rest = ir_and(ir, lanes, ir_sub_by(ir, lanes, 1));
    run_one_lane(emitter, instruction, operands, ir_intrinsic(ir, "llvm.cttz", VALUES(lanes, ir_constant(ir->i1, 1))));
    ir_store(ir, rest, remaining, 4);
    ir_while(ir, loop, ir_compare_with(ir, LLVMIntNE, rest, 0));
    return wide_varying(field_count(instruction) ? collect_result(emitter, instruction) : NULL);
}
