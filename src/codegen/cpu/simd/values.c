/* How wide values are read from their homes and written there, and how one form of a value becomes another. */
#include "codegen/cpu/simd/emit.h"

static bool is_vector(LLVMTypeRef type)
{
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind;
}

LLVMTypeRef emit_vector_type(const Emitter *emitter, LLVMTypeRef scalar)
{
    if (LLVMGetTypeKind(scalar) != LLVMStructTypeKind)
        return LLVMVectorType(simd_lane_type(emitter->ir, scalar), emitter->width);
    unsigned count = LLVMCountStructElementTypes(scalar);
    LLVMTypeRef *fields = ARENA_ARRAY(emitter->plan->arena, LLVMTypeRef, count);
    for (unsigned i = 0; i < count; i++)
        fields[i] = emit_vector_type(emitter, LLVMStructGetTypeAtIndex(scalar, i));
    return LLVMStructTypeInContext(emitter->ir->context, fields, count, false);
}

Value emit_pick(const Emitter *emitter, Value a, Value b, const unsigned *indices, unsigned count)
{
    Value *mask = ARENA_ARRAY(emitter->plan->arena, Value, count);
    for (unsigned i = 0; i < count; i++)
        mask[i] = ir_i32(emitter->ir, indices[i]);
    return LLVMBuildShuffleVector(emitter->ir->builder, a, b ? b : LLVMGetPoison(LLVMTypeOf(a)),
                                  LLVMConstVector(mask, count), "");
}

/* LLVM may move this to where the lane means nothing. It makes a load of it, which poison would let stray. */
Value emit_lane_of(const Emitter *emitter, Value vector, Value lane)
{
    const Ir *ir = emitter->ir;
    lane = LLVMIsAConstantInt(lane) ? lane : LLVMBuildFreeze(ir->builder, lane, "");
    return LLVMBuildExtractElement(ir->builder, vector, ir_and_by(ir, lane, WARP_SIZE - 1), "");
}

Value emit_highest_active_lane(const Emitter *emitter, Value vector)
{
    const Ir *ir = emitter->ir;
    Value idle_above = ir_intrinsic(ir, "llvm.ctlz", VALUES(emitter->active, ir_constant(ir->i1, 0)));
    return emit_lane_of(emitter, vector, ir_xor_by(ir, idle_above, WARP_SIZE - 1));
}

Value emit_splat(const Emitter *emitter, Value scalar)
{
    const Ir *ir = emitter->ir;
    Value none = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(scalar), emitter->width));
    return LLVMBuildShuffleVector(ir->builder, LLVMBuildInsertElement(ir->builder, none, scalar, ir_i32(ir, 0), ""),
                                  none, LLVMConstNull(LLVMVectorType(ir->i32, emitter->width)), "");
}

Value emit_mask_to_vector(const Emitter *emitter, Value mask)
{
    const Ir *ir = emitter->ir;
    if (emit_has_mask_registers(emitter))
        return ir_bitcast(ir, mask, LLVMVectorType(ir->i1, emitter->width));
    int64_t powers[WARP_SIZE];
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        powers[lane] = 1ll << lane;
    Value own = shape_steps_vector(powers, ir->i32);
    return ir_compare(ir, LLVMIntEQ, ir_and(ir, emit_splat(emitter, ir_resize(ir, mask, ir->i32, false)), own), own);
}

static Value plus_steps(Emitter *emitter, Value base, const int64_t *steps)
{
    return ir_add(emitter->ir, emit_splat(emitter, base), shape_steps_vector(steps, LLVMTypeOf(base)));
}

static Value join_rows(Emitter *emitter, const Wide *rows)
{
    Value all = wide_vector(emitter, rows[0]);
    for (unsigned row = 1; row < plan_rows(emitter->plan); row++) {
        unsigned order[WARP_SIZE];
        for (unsigned lane = 0; lane < WARP_SIZE; lane++)
            order[lane] = lane + (lane / emitter->plan->variant.row_lanes == row ? WARP_SIZE : 0);
        all = emit_pick(emitter, all, wide_vector(emitter, rows[row]), order, WARP_SIZE);
    }
    return all;
}

Value wide_vector(Emitter *emitter, Wide wide)
{
    const Ir *ir = emitter->ir;
    switch (wide.shape.kind) {
    case SHAPE_BY_ROW: return join_rows(emitter, wide.rows);
    case SHAPE_UNIFORM: return emit_splat(emitter, wide.base);
    case SHAPE_AFFINE: return plus_steps(emitter, wide.base, wide.shape.steps);
    case SHAPE_EXTENDED: {
        Value sum = ir_resize(ir, plus_steps(emitter, wide.index, wide.shape.steps), emit_vector_type(emitter, ir->i64),
                              wide.shape.is_signed);
        return ir_add(ir, emit_splat(emitter, wide.base), ir_mul_by(ir, sum, wide.shape.scale));
    }
    default:
        if (wide.row)
            return emit_load_padded(emitter, wide.row_type, wide.row);
        return wide.vector ? wide.vector : emit_mask_to_vector(emitter, wide.bits);
    }
}

/* LLVM moves the mask's computation into the way that is seldom taken, if only that needs it. */
static Value bits_unless_all(Emitter *emitter, Wide wide)
{
    const Ir *ir = emitter->ir;
    Value masks[2] = {ir_constant(emitter->mask_type, -1)};
    LLVMBasicBlockRef after = ir_block(ir), ways[] = {LLVMGetInsertBlock(ir->builder), ir_block(ir)};
    emit_likely_branch(emitter, wide.all, after, ways[1]);
    LLVMPositionBuilderAtEnd(ir->builder, ways[1]);
    wide.all = NULL;
    masks[1] = wide_bits(emitter, wide);
    ir_continue_in(ir, after);
    Value mask = LLVMBuildPhi(ir->builder, emitter->mask_type, "");
    LLVMAddIncoming(mask, masks, ways, 2);
    return mask;
}

Value wide_bits(Emitter *emitter, Wide wide)
{
    const Ir *ir = emitter->ir;
    if (wide.all && !LLVMIsConstant(wide.all) && !LLVMIsConstant(wide.none))
        return bits_unless_all(emitter, wide);
    if (wide.bits)
        return wide.bits;
    if (shape_is_constant(wide.shape)) {
        int64_t bits = 0;
        for (unsigned lane = 0; lane < emitter->width; lane++)
            bits |= (wide.shape.steps[lane] & 1) << lane;
        return ir_constant(emitter->mask_type, bits);
    }
    /* Poison in an idle lane must not spoil the others. */
    if (wide.shape.kind == SHAPE_UNIFORM)
        return ir_resize(ir, LLVMBuildFreeze(ir->builder, wide.base, ""), emitter->mask_type, true);
    return ir_bitcast(ir, LLVMBuildFreeze(ir->builder, wide_vector(emitter, wide), ""), emitter->mask_type);
}

/* ---- Memory ---- */

LLVMTypeRef emit_stored_type(const Emitter *emitter, LLVMTypeRef type)
{
    if (is_vector(type))
        return LLVMVectorType(emit_stored_type(emitter, LLVMGetElementType(type)), LLVMGetVectorSize(type));
    if (LLVMGetTypeKind(type) != LLVMIntegerTypeKind)
        return type;
    unsigned bits = 8;
    while (bits < LLVMGetIntTypeWidth(type))
        bits *= 2;
    return ir_integer_type(emitter->ir, bits);
}

unsigned emit_stored_bytes(const Emitter *emitter, LLVMTypeRef type)
{
    return ir_type_bits(emit_stored_type(emitter, type)) / 8;
}

unsigned emit_stored_alignment(const Emitter *emitter, LLVMTypeRef type)
{
    return MIN(emit_stored_bytes(emitter, type), VECTOR_ALIGNMENT);
}

Value emit_load_padded(const Emitter *emitter, LLVMTypeRef type, Value pointer)
{
    Value value = ir_load(emitter->ir, emit_stored_type(emitter, type), pointer, emit_stored_alignment(emitter, type));
    return LLVMTypeOf(value) == type ? value : ir_resize(emitter->ir, value, type, false);
}

void emit_store_padded(const Emitter *emitter, Value value, Value pointer)
{
    LLVMTypeRef type = emit_stored_type(emitter, LLVMTypeOf(value));
    ir_store(emitter->ir, LLVMTypeOf(value) == type ? value : ir_resize(emitter->ir, value, type, false), pointer,
             emit_stored_alignment(emitter, type));
}

Value emit_table(Emitter *emitter, const void *data, size_t size)
{
    Value bytes = LLVMConstStringInContext2(emitter->ir->context, data, size, true);
    Value table = map_get_pointer(&emitter->tables, bytes);
    if (!table) {
        table = LLVMAddGlobal(emitter->ir->module, LLVMTypeOf(bytes), "gpulink.simd.table");
        LLVMSetInitializer(table, bytes);
        LLVMSetGlobalConstant(table, true);
        LLVMSetLinkage(table, LLVMPrivateLinkage);
        LLVMSetAlignment(table, 8);
        map_put_pointer(&emitter->tables, emitter->plan->arena, bytes, table);
    }
    return table;
}

/* ---- Homes ---- */

Value emit_cell_address(const Emitter *emitter, const Cell *cell)
{
    return emit_field(emitter, cell->is_on_stack ? emitter->scratch : emitter->gang, cell->slot.offset);
}

static Value read_cell(const Emitter *emitter, const Cell *cell)
{
    return cell->variable ? LLVMBuildLoad2(emitter->ir->builder, cell->type, cell->variable, "")
                          : emit_load_padded(emitter, cell->type, emit_cell_address(emitter, cell));
}

static void write_cell(const Emitter *emitter, const Cell *cell, Value value)
{
    if (cell->variable)
        LLVMBuildStore(emitter->ir->builder, value, cell->variable);
    else
        emit_store_padded(emitter, value, emit_cell_address(emitter, cell));
}

/* The scalar kernel lies in a copy of the module, so its globals are found again by name. */
static Value translate_constant(const Emitter *emitter, Value constant)
{
    LLVMModuleRef module = emitter->ir->module;
    LLVMTypeRef type = simd_lane_type(emitter->ir, LLVMTypeOf(constant));
    if (!LLVMIsAGlobalValue(constant))
        return LLVMIsUndef(constant) || LLVMIsNull(constant) ? LLVMConstNull(type) : constant;
    size_t length;
    const char *name = LLVMGetValueName2(constant, &length);
    Value global = LLVMIsAFunction(constant)      ? LLVMGetNamedFunction(module, name)
                   : LLVMIsAGlobalAlias(constant) ? LLVMGetNamedGlobalAlias(module, name, length)
                                                  : LLVMGetNamedGlobal(module, name);
    return LLVMBuildFreeze(emitter->ir->builder, LLVMConstPtrToInt(global, type), "");
}

static Wide read_row(const Emitter *emitter, const Fact *fact, size_t row)
{
    Wide wide = {shape_in_row(fact->shape)};
    const Cell *cells = fact->home->cells + (wide.shape.kind == SHAPE_EXTENDED ? 2 * row : row);
    wide.base = read_cell(emitter, cells);
    wide.index = wide.shape.kind == SHAPE_EXTENDED ? read_cell(emitter, cells + 1) : NULL;
    return wide;
}

static void write_row(const Emitter *emitter, const Fact *fact, size_t row, Wide value)
{
    bool has_index = shape_in_row(fact->shape).kind == SHAPE_EXTENDED;
    const Cell *cells = fact->home->cells + (has_index ? 2 * row : row);
    write_cell(emitter, cells, value.base);
    if (has_index)
        write_cell(emitter, cells + 1, value.index);
}

Wide wide_of(Emitter *emitter, Value scalar)
{
    const Fact *fact = plan_fact(emitter->plan, scalar);
    if (!fact)
        return wide_uniform(translate_constant(emitter, scalar));
    if (shape_is_constant(fact->shape))
        return (Wide){fact->shape, LLVMConstNull(simd_lane_type(emitter->ir, LLVMTypeOf(scalar)))};
    if (fact->node == emitter->node && !LLVMIsAPHINode(scalar))
        return fact->home->current;
    if (fact->shape.kind == SHAPE_VARYING) {
        Value whole = read_cell(emitter, fact->home->cells);
        return fact->home->cells->slot.kind == SIMD_SLOT_BITS ? (Wide){fact->shape, .bits = whole}
                                                              : wide_varying(whole);
    }
    if (fact->shape.kind != SHAPE_BY_ROW)
        return read_row(emitter, fact, 0);
    Wide *rows = ARENA_ARRAY(emitter->plan->arena, Wide, plan_rows(emitter->plan));
    for (unsigned row = 0; row < plan_rows(emitter->plan); row++)
        rows[row] = read_row(emitter, fact, row);
    return (Wide){fact->shape, .rows = rows};
}

void emit_write(Emitter *emitter, const Fact *fact, Wide value, Value mask)
{
    const Ir *ir = emitter->ir;
    const Cell *cell = fact->home->cells;
    if (fact->home->cell_count == 0)
        return;
    if (cell->slot.kind == SIMD_SLOT_BITS) {
        Value whole = wide_bits(emitter, value);
        if (mask)
            whole = ir_or(ir, ir_and(ir, whole, mask), ir_and(ir, read_cell(emitter, cell), ir_not(ir, mask)));
        write_cell(emitter, cell, whole);
    } else if (cell->slot.kind == SIMD_SLOT_VECTOR) {
        Value whole = wide_vector(emitter, value);
        if (mask) {
            Value old = read_cell(emitter, cell);
            if (!cell->variable && !emit_has_mask_registers(emitter) && LLVMIsALoadInst(old))
                LLVMSetVolatile(old, true); /* or LLVM would make a masked store of this, which is slower */
            whole = ir_select(ir, emit_mask_to_vector(emitter, mask), whole, old);
        }
        write_cell(emitter, cell, whole);
    } else {
        for (unsigned row = 0; row < plan_rows_of(emitter->plan, fact->shape); row++)
            write_row(emitter, fact, row, wide_in_row(value, row));
    }
}

void emit_define(Emitter *emitter, const Fact *fact, Wide value)
{
    /* Users were planned for a value that varies, whatever form this one happens to have. */
    if (fact->shape.kind == SHAPE_VARYING && value.shape.kind != SHAPE_VARYING)
        value = wide_varying(wide_vector(emitter, value));
    value.shape = fact->shape;
    fact->home->current = value;
    emit_write(emitter, fact, value, fact->is_blended && !emitter->is_full ? emitter->active : NULL);
}

void emit_define_in_place(Emitter *emitter, const Fact *fact)
{
    const Cell *cell = fact->home->cells;
    fact->home->current = (Wide){fact->shape, .row = emit_cell_address(emitter, cell), .row_type = cell->type};
}

/* ---- Calls and branches ---- */

Value emit_runtime_member(const Ir *ir, Value block, size_t offset)
{
    LLVMTypeRef pointer = ir_pointer_type(ir, ADDRESS_GENERIC);
    Value runtime = cpu_load_fixed(ir, pointer, block, offsetof(CpuBlock, launch.runtime));
    return cpu_load_fixed(ir, pointer, cpu_load_fixed(ir, pointer, runtime, offsetof(CpuRuntime, simd)), offset);
}

void emit_call_pointer(const Ir *ir, Value function, Value *arguments, unsigned count)
{
    LLVMTypeRef parameters[8];
    for (unsigned i = 0; i < count; i++)
        parameters[i] = LLVMTypeOf(arguments[i]);
    LLVMBuildCall2(ir->builder, LLVMFunctionType(ir->none, parameters, count, false), function, arguments, count, "");
}

void emit_weighted_branch(const Emitter *emitter, Value condition, LLVMBasicBlockRef usual, LLVMBasicBlockRef rare,
                          Odds odds)
{
    static const char name[] = "branch_weights";
    const Ir *ir = emitter->ir;
    LLVMMetadataRef weights[] = {LLVMMDStringInContext2(ir->context, name, sizeof name - 1),
                                 LLVMValueAsMetadata(ir_i32(ir, odds)), LLVMValueAsMetadata(ir_i32(ir, 1))};
    LLVMSetMetadata(LLVMBuildCondBr(ir->builder, condition, usual, rare),
                    LLVMGetMDKindIDInContext(ir->context, "prof", strlen("prof")),
                    LLVMMetadataAsValue(ir->context, LLVMMDNodeInContext2(ir->context, weights, COUNT_OF(weights))));
}
