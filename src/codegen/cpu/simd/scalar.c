/* Builds an instruction for a single lane. That serves once for a uniform one, and in a loop over the active lanes for
 * whatever has no vector form: atomics, the built-ins, and rare arithmetic. */
#include "codegen/cpu/simd/emit.h"

#include <stdlib.h>

/* Nothing on another host thread can see it. */
static bool is_private(unsigned space)
{
    return space == ADDRESS_SHARED || space == ADDRESS_LOCAL;
}

/* A small constant is added last, where the access itself can do it. A valid offset is far from wrapping. */
Value emit_window_address(const Emitter *emitter, unsigned space, Value offset)
{
    const Ir *ir = emitter->ir;
    Value constant = LLVMGetInstructionOpcode(offset) == LLVMAdd ? LLVMIsAConstantInt(LLVMGetOperand(offset, 1)) : NULL;
    if (!constant || llabs(LLVMConstIntGetSExtValue(constant)) >= CPU_WINDOW_STRIDE)
        return ir_add(ir, emit_window(emitter, space), ir_resize(ir, offset, ir->i64, true));
    Value rest = ir_add(ir, emit_window(emitter, space), ir_resize(ir, LLVMGetOperand(offset, 0), ir->i64, true));
    return ir_add_by(ir, rest, LLVMConstIntGetSExtValue(constant));
}

static Value flat_pointer(const Emitter *emitter, Value original, Value address, Value lane)
{
    const Ir *ir = emitter->ir;
    unsigned space = cpu_space_of(original);
    if (is_private(space))
        address = emit_window_address(emitter, space, address);
    if (space == ADDRESS_LOCAL)
        address =
            ir_add(ir, address, ir_mul_by(ir, ir_resize(ir, lane, ir->i64, false), emitter->plan->scalar->local_bytes));
    return ir_to_pointer(ir, address, emitter->pointer);
}

/* ---- Memory ---- */

static Value read_modify_write(const Ir *ir, Value instruction, Value pointer, Value operand, unsigned space)
{
    LLVMAtomicRMWBinOp operation = LLVMGetAtomicRMWBinOp(instruction);
    if (is_private(space)) {
        Value old = ir_load(ir, LLVMTypeOf(operand), pointer, 1), next = emit_updated(ir, operation, old, operand);
        if (next) {
            ir_store(ir, next, pointer, 1);
            return old;
        }
    }
    return LLVMBuildAtomicRMW(ir->builder, operation, pointer, operand, LLVMGetOrdering(instruction), false);
}

static Value exchange_plainly(const Ir *ir, Value instruction, Value pointer, Value expected, Value desired)
{
    Value old = ir_load(ir, LLVMTypeOf(expected), pointer, 1), matches = ir_compare(ir, LLVMIntEQ, old, expected);
    ir_store(ir, ir_select(ir, matches, desired, old), pointer, 1);
    Value pair = LLVMBuildInsertValue(ir->builder, LLVMGetPoison(LLVMTypeOf(instruction)), old, 0, "");
    return LLVMBuildInsertValue(ir->builder, pair, matches, 1, "");
}

static Value scalar_access(const Emitter *emitter, Value instruction, Value *operands, Value lane)
{
    const Ir *ir = emitter->ir;
    bool stores = LLVMIsAStoreInst(instruction);
    Value original = cpu_accessed_pointer(instruction),
          pointer = flat_pointer(emitter, original, operands[stores], lane);
    if (LLVMIsAAtomicRMWInst(instruction))
        return read_modify_write(ir, instruction, pointer, operands[1], cpu_space_of(original));
    if (LLVMIsAAtomicCmpXchgInst(instruction) && is_private(cpu_space_of(original)))
        return exchange_plainly(ir, instruction, pointer, operands[1], operands[2]);
    if (LLVMIsAAtomicCmpXchgInst(instruction))
        return LLVMBuildAtomicCmpXchg(ir->builder, pointer, operands[1], operands[2],
                                      LLVMGetCmpXchgSuccessOrdering(instruction),
                                      LLVMGetCmpXchgFailureOrdering(instruction), false);
    unsigned alignment = LLVMGetAlignment(instruction);
    Value access = stores ? ir_store(ir, operands[0], pointer, alignment)
                          : ir_load(ir, simd_lane_type(ir, LLVMTypeOf(instruction)), pointer, alignment);
    if (is_private(cpu_space_of(original)))
        LLVMSetVolatile(access, cpu_is_observed(instruction));
    else if (cpu_is_observed(instruction))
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
    case PLACEHOLDER_ROUTINE: return CPU_CALL(ir, block, routine, ir->i32, VALUES(block, operands[0], operands[1]));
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
    if (cpu_accessed_pointer(instruction))
        return scalar_access(emitter, instruction, operands, lane);
    if (LLVMIsACallInst(instruction))
        return scalar_call(emitter, instruction, operands, lane);
    if (LLVMIsAFenceInst(instruction))
        return fence(emitter->ir, instruction);
    return simd_build_operation(emitter->ir, instruction, operands,
                                simd_lane_type(emitter->ir, LLVMTypeOf(instruction)));
}

/* ---- The loop over lanes ---- */

Column column_for(const Emitter *emitter, LLVMTypeRef scalar)
{
    Column column = {simd_lane_type(emitter->ir, scalar)};
    column.memory = ir_variable(emitter->ir, emit_stored_type(emitter, emit_vector_type(emitter, scalar)));
    LLVMSetAlignment(column.memory, 64);
    return column;
}

Column column_of(Emitter *emitter, Value scalar)
{
    Wide wide = wide_of(emitter, scalar);
    if (wide.shape.kind == SHAPE_UNIFORM)
        return (Column){.uniform = wide.base};
    Column column = column_for(emitter, LLVMTypeOf(scalar));
    emit_store_padded(emitter, wide_vector(emitter, wide), column.memory);
    return column;
}

static Value element_at(const Emitter *emitter, Column column, Value lane)
{
    const Ir *ir = emitter->ir;
    unsigned size = ir_type_bits(emit_stored_type(emitter, column.type)) / 8;
    return ir_offset(ir, column.memory, ir_mul_by(ir, ir_resize(ir, lane, ir->i64, false), size));
}

Value column_read(const Emitter *emitter, Column column, Value lane)
{
    return column.uniform ? column.uniform : emit_load_padded(emitter, column.type, element_at(emitter, column, lane));
}

void column_write(const Emitter *emitter, Column column, Value lane, Value value)
{
    emit_store_padded(emitter, value, element_at(emitter, column, lane));
}

Value column_vector(const Emitter *emitter, Column column)
{
    return emit_load_padded(emitter, emit_vector_type(emitter, column.type), column.memory);
}

LaneLoop begin_lanes(const Emitter *emitter)
{
    const Ir *ir = emitter->ir;
    LaneLoop loop = {.remaining = ir_variable(ir, ir->i32)};
    ir_store(ir, ir_resize(ir, emitter->active, ir->i32, false), loop.remaining, 4);
    loop.start = ir_do(ir);
    loop.lane = ir_intrinsic(ir, "llvm.cttz", VALUES(ir_load(ir, ir->i32, loop.remaining, 4), ir_constant(ir->i1, 1)));
    return loop;
}

void end_lanes(const Emitter *emitter, LaneLoop loop)
{
    const Ir *ir = emitter->ir;
    Value lanes = ir_load(ir, ir->i32, loop.remaining, 4), rest = ir_and(ir, lanes, ir_sub_by(ir, lanes, 1));
    ir_store(ir, rest, loop.remaining, 4);
    ir_while(ir, loop.start, ir_compare_with(ir, LLVMIntNE, rest, 0));
}

/* An atomic operation whose result is not used is so short that the loop would cost more than it. */
static void update_all_lanes(Emitter *emitter, Value update)
{
    enum { UNROLLED = 8 };
    const Ir *ir = emitter->ir;
    Column addresses = column_of(emitter, LLVMGetOperand(update, 0)),
           values = column_of(emitter, LLVMGetOperand(update, 1));
    Value counter = ir_variable(ir, ir->i64);
    emit_set(emitter, ir_i64(ir, 0), counter);
    LLVMBasicBlockRef loop = ir_do(ir);
    Value first = ir_load(ir, ir->i64, counter, 8), next = ir_add_by(ir, first, UNROLLED);
    for (unsigned i = 0; i < UNROLLED; i++) {
        Value lane = ir_add_by(ir, first, i);
        emit_scalar(emitter, update,
                    (Value[]){column_read(emitter, addresses, lane), column_read(emitter, values, lane)}, lane);
    }
    emit_set(emitter, next, counter);
    ir_while(ir, loop, ir_compare_with(ir, LLVMIntULT, next, WARP_SIZE));
}

Wide emit_lane_by_lane(Emitter *emitter, Value instruction)
{
    if (emitter->is_full && LLVMIsAAtomicRMWInst(instruction) && !LLVMGetFirstUse(instruction) &&
        LLVMGetTypeKind(LLVMTypeOf(instruction)) == LLVMIntegerTypeKind) {
        update_all_lanes(emitter, instruction);
        return wide_varying(NULL);
    }
    const Ir *ir = emitter->ir;
    unsigned count = simd_operand_count(instruction);
    Column columns[MAX_OPERANDS] = {0};
    Value operands[MAX_OPERANDS] = {0};
    for (unsigned i = 0; i < count; i++)
        columns[i] = column_of(emitter, LLVMGetOperand(instruction, i));
    LaneLoop loop = begin_lanes(emitter);
    for (unsigned i = 0; i < count; i++)
        operands[i] = column_read(emitter, columns[i], loop.lane);
    Value result = emit_scalar(emitter, instruction, operands, loop.lane);
    bool is_structure = LLVMGetTypeKind(LLVMTypeOf(result)) == LLVMStructTypeKind;
    count = !LLVMGetFirstUse(instruction) ? 0 : is_structure ? LLVMCountStructElementTypes(LLVMTypeOf(result)) : 1;
    for (unsigned i = 0; i < count; i++) {
        Value field = is_structure ? LLVMBuildExtractValue(ir->builder, result, i, "") : result;
        columns[i] = column_for(emitter, LLVMTypeOf(field));
        column_write(emitter, columns[i], loop.lane, field);
    }
    end_lanes(emitter, loop);
    if (!is_structure)
        return wide_varying(count ? column_vector(emitter, columns[0]) : NULL);
    Value fields = LLVMGetPoison(emit_vector_type(emitter, LLVMTypeOf(result)));
    for (unsigned i = 0; i < count; i++)
        fields = LLVMBuildInsertValue(ir->builder, fields, column_vector(emitter, columns[i]), i, "");
    return wide_varying(fields);
}
