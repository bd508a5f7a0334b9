/* What the matrix instructions share, and those that only move matrices: ldmatrix, stmatrix and movmatrix. */
#include "codegen/lower/matrix.h"

#include "codegen/lower/bits.h"
#include "codegen/lower/floating.h"
#include "codegen/lower/marks.h"
#include "codegen/lower/symbols.h"

#include <stdlib.h>

/* ---- Modifiers and operands ---- */

static unsigned dimension(const char *shape, char letter)
{
    const char *at = strchr(shape, letter);
    return at ? (unsigned)strtoul(at + 1, NULL, 10) : 0;
}

MatrixShape take_shape(Lowering *lowering)
{
    static const char *const prefixes[] = {"m8n", "m16n", "m32n", "m64n"};
    take(lowering, "sync");
    take(lowering, "aligned");
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        const char *shape = take_prefixed(lowering, prefixes[i]);
        if (shape)
            return (MatrixShape){dimension(shape, 'm'), dimension(shape, 'n'), dimension(shape, 'k')};
    }
    refuse(lowering, "it names no known shape");
}

bool take_column_major(Lowering *lowering)
{
    return TAKE_ONE_OF(lowering, "row", "col") == 1;
}

bool take_sparse(Lowering *lowering)
{
    return TAKE_ONE_OF(lowering, "sp", "sp::ordered_metadata") >= 0;
}

Tile take_tile(Lowering *lowering, Type a_type, Type b_type, unsigned rows, unsigned k)
{
    unsigned step_bits = TILE_WORDS * MAX(type_bits(a_type), 32);
    Tile tile = {a_type, b_type, rows / TILE_ROWS, k * type_bits(a_type) / step_bits};
    if (type_bits(a_type) != type_bits(b_type) || !tile.steps || tile.steps > TILE_MAX_STEPS || tile.halves > 2)
        refuse(lowering, "only the types and shapes of sm_90a and earlier are supported");
    tile.rounding = a_type == TYPE_F64 ? take_rounding(lowering) : ROUND_NEAREST;
    tile.saturates = !type_is_float(a_type) && take(lowering, "satfinite");
    tile.xors = TAKE_ONE_OF(lowering, "and", "xor") == 1;
    take(lowering, "popc");
    return tile;
}

void read_sums(Lowering *lowering, unsigned index, Type type, unsigned first, unsigned count, Value *sums)
{
    const Ir *ir = lowering->ir;
    for (unsigned i = 0, at = first; i < count; i++, at++) {
        Value sum = type == TYPE_F16
                        ? floating_lane(ir, read_part(lowering, index, at / 2, TYPE_F16X2), TYPE_F16X2, at % 2)
                        : read_part(lowering, index, at, type);
        sums[i] = ir_bits(ir, sum);
    }
}

void write_sums(Lowering *lowering, Type type, unsigned first, unsigned count, const Value *sums)
{
    const Ir *ir = lowering->ir;
    for (unsigned i = 0; i < count && type != TYPE_F16; i++)
        write_part(lowering, 0, first + i, sums[i], type);
    for (unsigned i = 0; i < count && type == TYPE_F16; i += 2) {
        Value pair[2];
        for (unsigned j = 0; j < 2; j++)
            pair[j] = real_narrow(ir, ir_bitcast(ir, sums[i + j], ir->f32), TYPE_F16, ROUND_NEAREST);
        write_part(lowering, 0, (first + i) / 2, bits_join(ir, pair, 2), TYPE_F16X2);
    }
}

/* ---- Functions and loops ---- */

static Value define_warp_function(Lowering *lowering, const WarpFunction *description, const Value *arguments,
                                  unsigned count)
{
    const Ir *ir = lowering->ir;
    LLVMTypeRef types[WARP_FUNCTION_MAX_ARGUMENTS];
    for (unsigned i = 0; i < count; i++)
        types[i] = LLVMTypeOf(arguments[i]);
    unsigned result_count = description->result_count;
    LLVMTypeRef result = result_count ? LLVMArrayType2(description->result_type, result_count) : ir->none;
    Value function = LLVMAddFunction(ir->module, description->name, LLVMFunctionType(result, types, count, false));
    LLVMSetLinkage(function, LLVMInternalLinkage);
    ir_add_attribute(function, "convergent");
    ir_add_attribute(function, "nounwind");
    ir_add_attribute(function, "noinline");
    if (description->routine != WARP_ROUTINE_COUNT && has_warp_routines(lowering))
        ir_add_text_attribute(function, "gpulink-warp-routine",
                              arena_printf(lowering->arena, "%d", description->routine));

    LLVMBasicBlockRef caller = LLVMGetInsertBlock(ir->builder);
    LLVMPositionBuilderAtEnd(ir->builder, LLVMAppendBasicBlockInContext(ir->context, function, ""));
    Value parameters[WARP_FUNCTION_MAX_ARGUMENTS], results[WARP_FUNCTION_MAX_RESULTS];
    LLVMGetParams(function, parameters);
    description->build(lowering, description->context, parameters, results);
    if (result_count)
        LLVMBuildAggregateRet(ir->builder, results, result_count);
    else
        LLVMBuildRetVoid(ir->builder);
    LLVMPositionBuilderAtEnd(ir->builder, caller);
    return function;
}

void call_warp_function(Lowering *lowering, const WarpFunction *function, Value *arguments, unsigned count,
                        Value *results)
{
    const Ir *ir = lowering->ir;
    Value callee = LLVMGetNamedFunction(ir->module, function->name);
    Value call = ir_call_function(ir, callee ? callee : define_warp_function(lowering, function, arguments, count),
                                  arguments, count);
    for (unsigned i = 0; i < function->result_count; i++)
        results[i] = LLVMBuildExtractValue(ir->builder, call, i, "");
}

static Value carry_into_loop(const Ir *ir, Value first, LLVMBasicBlockRef before)
{
    Value phi = LLVMBuildPhi(ir->builder, LLVMTypeOf(first), "");
    LLVMAddIncoming(phi, &first, &before, 1);
    return phi;
}

CountedLoop counted_loop_begin(const Ir *ir, Value *values, unsigned count)
{
    LLVMBasicBlockRef before = LLVMGetInsertBlock(ir->builder);
    CountedLoop loop = {.head = ir_do(ir), .carried_count = count};
    loop.count = carry_into_loop(ir, ir_i32(ir, 0), before);
    for (unsigned i = 0; i < count; i++)
        values[i] = loop.carried[i] = carry_into_loop(ir, values[i], before);
    return loop;
}

void counted_loop_end(const Ir *ir, const CountedLoop *loop, Value *values, unsigned limit)
{
    LLVMBasicBlockRef last = LLVMGetInsertBlock(ir->builder);
    Value next = ir_add_by(ir, loop->count, 1);
    LLVMAddIncoming(loop->count, &next, &last, 1);
    for (unsigned i = 0; i < loop->carried_count; i++)
        LLVMAddIncoming(loop->carried[i], &values[i], &last, 1);
    ir_while(ir, loop->head, ir_compare_with(ir, LLVMIntULT, next, limit));
}

/* ---- Moving matrices of 8 by 8 halves ---- */

typedef struct Transfer {
    unsigned count;
    bool transposes, stores;
} Transfer;

static Value transpose(const Ir *ir, Value matrix)
{
    LanePlace place = tile_lane_place(ir);
    Value word = ir_lshr_by(ir, place.row, 1), position = ir_shl_by(ir, ir_and_by(ir, place.row, 1), 4), pair[2];
    for (unsigned i = 0; i < 2; i++) {
        Value source = tile_word(ir, matrix, ir_add_by(ir, ir_shl_by(ir, place.word, 1), i), word);
        pair[i] = ir_resize(ir, ir_lshr(ir, source, position), ir->i16, false);
    }
    return bits_join(ir, pair, 2);
}

/* The arguments are a warp routine's. Each lane names a row, and each moves one word of every matrix. */
static void build_transfer(Lowering *lowering, const void *context, const Value *arguments, Value *results)
{
    const Ir *ir = lowering->ir;
    const Transfer *transfer = context;
    LanePlace place = tile_lane_place(ir);
    for (unsigned i = 0; i < transfer->count; i++) {
        Value row = tile_shuffle(ir, arguments[1], ir_add_by(ir, place.row, (int64_t)i * TILE_ROWS));
        Value pointer =
            ir_to_pointer(ir, ir_add(ir, row, ir_shl_by(ir, place.word, 2)), ir_pointer_type(ir, ADDRESS_SHARED));
        Value word = transfer->stores ? arguments[2 + i] : ir_load(ir, ir->i32, pointer, 4);
        results[i] = transfer->transposes ? transpose(ir, word) : word;
        if (transfer->stores)
            ir_store(ir, results[i], pointer, 4);
    }
    tile_sync(ir);
}

static void transfer_matrices(Lowering *lowering, Transfer transfer, Value offset, Value *registers)
{
    const Ir *ir = lowering->ir;
    uint32_t form = transfer.count | (transfer.transposes ? WARP_FORM_TRANSPOSED : 0);
    Value arguments[2 + TILE_MAX_STEPS] = {ir_i32(ir, form), offset};
    unsigned stored = transfer.stores ? transfer.count : 0;
    memcpy(arguments + 2, registers, stored * sizeof(Value));
    if (marks_are_requested(ir))
        mark(ir, stored ? MARK_WRITE_ROW : MARK_READ_ROW, offset,
             ir_compare_with(ir, LLVMIntULT, placeholder_special(ir, SPECIAL_LANE),
                             (int64_t)transfer.count * TILE_ROWS));
    if (!has_warp_routines(lowering)) {
        mark(ir, MARK_INTERNAL, NULL, NULL);
        build_transfer(lowering, &transfer, arguments, registers);
        mark(ir, MARK_END, NULL, NULL);
        return;
    }
    WarpFunction function = {arena_printf(lowering->arena, "gpulink.%smatrix.%x", stored ? "st" : "ld", form),
                             stored ? WARP_ROUTINE_STORE : WARP_ROUTINE_LOAD,
                             build_transfer,
                             &transfer,
                             ir->i32,
                             transfer.count - stored};
    call_warp_function(lowering, &function, arguments, 2 + stored, registers);
}

void load_matrices(Lowering *lowering, Value offset, unsigned count, bool transposes, Value *registers)
{
    transfer_matrices(lowering, (Transfer){count, transposes, false}, offset, registers);
}

/* ldmatrix and stmatrix. */
void lower_matrix_transfer(Lowering *lowering)
{
    take_shape(lowering);
    const Operand *address = operand_at(lowering, current_opcode(lowering) == OP_LDMATRIX);
    Value offset =
        ir_from_pointer(lowering->ir, shared_pointer(lowering, address, take_window(lowering)), lowering->ir->i32);
    if (!take(lowering, "b16")) {
        transfer_byte_matrices(lowering, offset);
        return;
    }
    int size = TAKE_ONE_OF(lowering, "x1", "x2", "x4");
    Transfer transfer = {size > 0 ? 1u << size : 1, take(lowering, "trans"), current_opcode(lowering) == OP_STMATRIX};
    Value registers[4] = {0};
    for (unsigned i = 0; i < transfer.count && transfer.stores; i++)
        registers[i] = read_part(lowering, 1, i, TYPE_B32);
    transfer_matrices(lowering, transfer, offset, registers);
    for (unsigned i = 0; i < transfer.count && !transfer.stores; i++)
        write_part(lowering, 0, i, registers[i], TYPE_B32);
}

void lower_movmatrix(Lowering *lowering)
{
    take_shape(lowering);
    take_type(lowering);
    take(lowering, "trans");
    write_result(lowering, transpose(lowering->ir, read_source(lowering, 1, TYPE_B32)), TYPE_B32);
}
