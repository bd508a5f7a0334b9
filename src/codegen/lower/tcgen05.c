/* tcgen05, on the CPU. Tensor memory is a part of each block's shared window, as target/routines/routines.h describes.
 * Loads and stores are each lane's own accesses to it. All else is done on the spot by a routine, so a commit only
 * arrives at its mbarrier, and the waits and fences have nothing to do. */
#include "codegen/lower/cluster.h"
#include "codegen/lower/extreme.h"
#include "codegen/lower/marks.h"
#include "codegen/lower/memory.h"
#include "codegen/lower/routine.h"

enum { MAX_REGISTERS = 128 };

static bool is_address(const Lowering *lowering, unsigned index)
{
    return operand_at(lowering, index)->kind == OPERAND_ADDRESS;
}

static Value read_tensor_address(Lowering *lowering, unsigned index)
{
    return read_operand(lowering, operand_at(lowering, index)->items, TYPE_U32);
}

/* The offset from this block's window to that of the even or the odd block of its pair. */
static Value window_in_pair(const Ir *ir, unsigned member)
{
    return ir_mul_by(ir, ir_sub(ir, ir_i32(ir, member), ir_and_by(ir, cluster_rank(ir), 1)), CLUSTER_WINDOW_STRIDE);
}

static void require_pair(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    Value is_alone = ir_compare(ir, LLVMIntUGE, ir_or_by(ir, cluster_rank(ir), 1), cluster_block_count(ir));
    LLVMBasicBlockRef after = ir_if(ir, is_alone);
    placeholder_call(ir, PLACEHOLDER_TRAP, VALUES(ir_i32(ir, lowering->line)));
    ir_continue_in(ir, after);
}

/* ---- Allocation. In a pair, each block's warp asks for the same columns of its own memory. ---- */

static RoutineArguments read_request(Lowering *lowering)
{
    static const Special owner[] = {SPECIAL_LAUNCH_LOW, SPECIAL_LAUNCH_HIGH, SPECIAL_BLOCK_X, SPECIAL_BLOCK_X + 1,
                                    SPECIAL_BLOCK_X + 2};
    const Ir *ir = lowering->ir;
    RoutineArguments request = {0};
    SET_ARGUMENT(ir, &request, ColumnRequest, count, read_source(lowering, 1, take_type(lowering)));
    for (size_t i = 0; i < COUNT_OF(owner); i++)
        SET_ARGUMENT(ir, &request, ColumnRequest, owner[i], placeholder_special(ir, owner[i]));
    return request;
}

static LLVMBasicBlockRef begin_first_lane(const Ir *ir)
{
    sync_whole_warp(ir);
    return ir_if(ir, ir_compare_with(ir, LLVMIntEQ, placeholder_special(ir, SPECIAL_LANE), 0));
}

static void allocate(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    RoutineArguments request = read_request(lowering);
    Value result = address_pointer(lowering, operand_at(lowering, 0), take_window(lowering));
    LLVMBasicBlockRef after = begin_first_lane(ir), retry = ir_do(ir);
    Value first = call_routine(lowering, ROUTINE_ALLOCATE_COLUMNS, &request);
    Value is_full = ir_compare_with(ir, LLVMIntEQ, first, TENSOR_COLUMNS);
    LLVMBasicBlockRef rested = ir_if(ir, is_full);
    placeholder_call(ir, PLACEHOLDER_SLEEP, VALUES(ir_i32(ir, 0)));
    ir_continue_in(ir, rested);
    ir_while(ir, retry, is_full);
    ir_store(ir, first, result, 4);
    ir_continue_in(ir, after);
    sync_whole_warp(ir);
}

static void release(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    RoutineArguments request = read_request(lowering);
    SET_ARGUMENT(ir, &request, ColumnRequest, first, read_source(lowering, 0, TYPE_B32));
    LLVMBasicBlockRef after = begin_first_lane(ir);
    call_routine(lowering, ROUTINE_RELEASE_COLUMNS, &request);
    ir_continue_in(ir, after);
}

/* ---- Loads and stores ---- */

typedef enum CellShape { SHAPE_32X32, SHAPE_16X32_TWICE, SHAPE_16X64, SHAPE_16X128, SHAPE_16X256 } CellShape;

/* The cells of one thread's registers. A packed register has its halves in two neighbouring columns. */
typedef struct ThreadCells {
    CellShape shape;
    unsigned columns_each;
    Value first;
} ThreadCells;

/* A warp reaches only its own quarter of the lanes, whichever one the address names. */
static ThreadCells take_cells(Lowering *lowering, unsigned address_index)
{
    const Ir *ir = lowering->ir;
    ThreadCells cells = {TAKE_ONE_OF(lowering, "32x32b", "16x32bx2", "16x64b", "16x128b", "16x256b")};
    cells.columns_each = 1 + (TAKE_ONE_OF(lowering, "pack::16b", "unpack::16b") >= 0);
    take_prefixed(lowering, "x");
    Value address = read_tensor_address(lowering, address_index), thread = placeholder_special(ir, SPECIAL_LANE);
    Value lane = ir_lshr_by(ir, thread, 2), column = ir_and_by(ir, thread, 3);
    int64_t column_step = cells.columns_each << (cells.shape == SHAPE_16X256);
    if (cells.shape == SHAPE_32X32) {
        lane = thread;
        column_step = 0;
    } else if (cells.shape == SHAPE_16X32_TWICE) {
        lane = ir_and_by(ir, thread, 15);
        column = ir_lshr_by(ir, thread, 4);
        column_step = (int64_t)(operand_at(lowering, address_index + 1)->bits % TENSOR_COLUMNS);
    } else if (cells.shape == SHAPE_16X64) {
        lane = ir_add(ir, lane, ir_shl_by(ir, ir_and_by(ir, thread, 1), 3));
        column = ir_lshr_by(ir, column, 1);
    }
    if (cells.shape != SHAPE_32X32)
        lane = ir_add(ir, lane, ir_and_by(ir, ir_lshr_by(ir, address, 16), 16));
    lane = ir_add(ir, lane, ir_mul_by(ir, ir_and_by(ir, placeholder_special(ir, SPECIAL_WARP), 3), WARP_SIZE));
    column = ir_add(ir, ir_and_by(ir, address, TENSOR_COLUMNS - 1), ir_mul_by(ir, column, column_step));
    Value offset = ir_add(ir, ir_mul_by(ir, column, TENSOR_COLUMN_BYTES), ir_mul_by(ir, lane, 4));
    cells.first = ir_to_pointer(ir, ir_add_by(ir, offset, TENSOR_MEMORY_OFFSET), ir_pointer_type(ir, ADDRESS_SHARED));
    return cells;
}

static Value cell_pointer(const Ir *ir, const ThreadCells *cells, unsigned number, unsigned half)
{
    unsigned lane = 0, column = number;
    if (cells->shape == SHAPE_16X64) {
        column = 2 * number;
    } else if (cells->shape == SHAPE_16X128) {
        lane = number % 2 * 8;
        column = number / 2 * 4;
    } else if (cells->shape == SHAPE_16X256) {
        lane = number / 2 % 2 * 8;
        column = number / 4 * 8 + number % 2;
    }
    return pointer_plus(ir, cells->first,
                        (int64_t)(column * cells->columns_each + half) * TENSOR_COLUMN_BYTES + 4 * (int64_t)lane);
}

static Value load_register(const Ir *ir, const ThreadCells *cells, unsigned number)
{
    Value low = ir_load(ir, ir->i32, cell_pointer(ir, cells, number, 0), 4);
    if (cells->columns_each == 1)
        return low;
    Value high = ir_load(ir, ir->i32, cell_pointer(ir, cells, number, 1), 4);
    return ir_or(ir, ir_and_by(ir, low, 0xffff), ir_shl_by(ir, high, 16));
}

/* For .red. */
static Value extreme_of(Lowering *lowering, const Value *registers, unsigned count, Type type)
{
    const Ir *ir = lowering->ir;
    Extreme extreme = take_extreme(lowering, TAKE_ONE_OF(lowering, "min", "max") == 1, type);
    Value result = extreme_operand(ir, extreme, registers[0]);
    for (unsigned i = 1; i < count; i++)
        result = extreme_of_two(ir, extreme, result, extreme_operand(ir, extreme, registers[i]));
    return result;
}

static void load(Lowering *lowering)
{
    bool reduces = take(lowering, "red");
    Type type = take_type(lowering);
    ThreadCells cells = take_cells(lowering, 1 + reduces);
    unsigned count = operand_part_count(operand_at(lowering, 0));
    if (count > MAX_REGISTERS)
        refuse(lowering, "it moves at most %d registers", MAX_REGISTERS);
    Value registers[MAX_REGISTERS] = {0};
    for (unsigned i = 0; i < count; i++) {
        registers[i] = load_register(lowering->ir, &cells, i);
        write_part(lowering, 0, i, registers[i], type);
    }
    if (reduces)
        write_part(lowering, 1, 0, extreme_of(lowering, registers, count, type), type);
}

static void store(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    ThreadCells cells = take_cells(lowering, 0);
    unsigned index = operand_count(lowering) - 1, bits = 32 / cells.columns_each;
    take_type(lowering);
    for (unsigned i = 0; i < operand_part_count(operand_at(lowering, index)); i++) {
        Value value = read_part(lowering, index, i, TYPE_B32);
        for (unsigned half = 0; half < cells.columns_each; half++)
            ir_store(ir, bits_field(ir, value, half * bits, bits, false), cell_pointer(ir, &cells, i, half), 4);
    }
}

/* ---- Copies ---- */

static void call_in_each_block(Lowering *lowering, bool in_pair, Routine routine, RoutineArguments *copy)
{
    const Ir *ir = lowering->ir;
    SET_ARGUMENT(ir, copy, ColumnCopy, address, read_tensor_address(lowering, 0));
    mark_async(ir, ASYNC_TENSOR_CORE, NULL);
    for (unsigned member = 0; member <= in_pair; member++) {
        SET_ARGUMENT(ir, copy, ColumnCopy, window, in_pair ? window_in_pair(ir, member) : ir_i32(ir, 0));
        call_routine(lowering, routine, copy);
    }
}

static void copy_from_shared(Lowering *lowering, bool in_pair)
{
    static const ColumnSpread spreads[] = {SPREAD_128, SPREAD_64_IN_HALVES, SPREAD_64_IN_NEIGHBOURS, SPREAD_32_IN_ALL};
    static const int element_bits[] = {8, 6, 4};
    const Ir *ir = lowering->ir;
    int shape = TAKE_ONE_OF(lowering, "4x256b", "128x256b", "128x128b", "64x128b", "32x128b");
    ColumnSpread spread = spreads[1 + TAKE_ONE_OF(lowering, "warpx2::02_13", "warpx2::01_23", "warpx4")];
    take(lowering, "b8x16");
    RoutineArguments copy = {0};
    SET_ARGUMENT(ir, &copy, ColumnCopy, descriptor, read_source(lowering, 1, TYPE_B64));
    SET_ARGUMENT(ir, &copy, ColumnCopy, spread, ir_i32(ir, shape == 0 ? SPREAD_4 : spread));
    SET_ARGUMENT(ir, &copy, ColumnCopy, row_bytes, ir_i32(ir, shape <= 1 ? 32 : 16));
    int bits = element_bits[1 + TAKE_ONE_OF(lowering, "b6x16_p32", "b4x16_p64")];
    SET_ARGUMENT(ir, &copy, ColumnCopy, element_bits, ir_i32(ir, bits));
    call_in_each_block(lowering, in_pair, ROUTINE_COPY_TO_COLUMNS, &copy);
}

/* ---- Products ---- */

static void take_kind(Lowering *lowering, RoutineArguments *product)
{
    const Ir *ir = lowering->ir;
    int named = TAKE_ONE_OF(lowering, "kind::f16", "kind::tf32", "kind::f8f6f4", "kind::i8", "kind::mxf8f6f4",
                            "kind::mxf4", "kind::mxf4nvf4");
    SET_ARGUMENT(ir, product, ColumnProduct, kind, ir_i32(ir, MIN(named, KIND_MXF4)));
    if (!take(lowering, "block_scale"))
        return;
    bool is_fine = TAKE_ONE_OF(lowering, "scale_vec::4X", "block16") >= 0;
    TAKE_ONE_OF(lowering, "scale_vec::1X", "scale_vec::2X", "block32");
    SET_ARGUMENT(ir, product, ColumnProduct, scale_span, ir_i32(ir, is_fine ? 16 : 32));
}

static unsigned take_product_flags(Lowering *lowering)
{
    take_prefixed(lowering, "collector");
    return (take(lowering, "sp") ? PRODUCT_IS_SPARSE : 0) | (take(lowering, "ws") ? PRODUCT_KEEPS_WEIGHTS : 0) |
           (take(lowering, "ashift") ? PRODUCT_SHIFTS_A : 0) | (is_address(lowering, 1) ? PRODUCT_A_IN_COLUMNS : 0);
}

/* Reads all but the lanes to leave alone, and returns that operand or NULL. */
static const Operand *read_product(Lowering *lowering, unsigned flags, RoutineArguments *product)
{
    const Ir *ir = lowering->ir;
    unsigned index = 3;
    SET_ARGUMENT(ir, product, ColumnProduct, d, read_tensor_address(lowering, 0));
    SET_ARGUMENT(ir, product, ColumnProduct, a,
                 is_address(lowering, 1) ? read_tensor_address(lowering, 1) : read_source(lowering, 1, TYPE_B64));
    SET_ARGUMENT(ir, product, ColumnProduct, b, read_source(lowering, 2, TYPE_B64));
    if (flags & PRODUCT_IS_SPARSE)
        SET_ARGUMENT(ir, product, ColumnProduct, metadata, read_tensor_address(lowering, index++));
    SET_ARGUMENT(ir, product, ColumnProduct, descriptor, read_source(lowering, index++, TYPE_B32));
    if (is_address(lowering, index)) {
        SET_ARGUMENT(ir, product, ColumnProduct, a_scales, read_tensor_address(lowering, index++));
        SET_ARGUMENT(ir, product, ColumnProduct, b_scales, read_tensor_address(lowering, index++));
    }
    const Operand *idle = operand_part_count(operand_at(lowering, index)) > 1 ? operand_at(lowering, index++) : NULL;
    Value accumulates = read_source(lowering, index++, TYPE_PRED);
    SET_ARGUMENT(ir, product, ColumnProduct, flags,
                 ir_select(ir, accumulates, ir_i32(ir, flags | PRODUCT_ACCUMULATES), ir_i32(ir, flags)));
    if (index < operand_count(lowering) && flags & PRODUCT_KEEPS_WEIGHTS)
        SET_ARGUMENT(ir, product, ColumnProduct, zero_columns, read_source(lowering, index, TYPE_B64));
    else if (index < operand_count(lowering))
        SET_ARGUMENT(ir, product, ColumnProduct, sum_shift, read_source(lowering, index, TYPE_U32));
    return idle;
}

/* In a pair, each block has half of the rows of A and D, and half of the columns of B. */
static void multiply(Lowering *lowering, bool in_pair)
{
    const Ir *ir = lowering->ir;
    RoutineArguments product = {0};
    take_kind(lowering, &product);
    const Operand *idle =
        read_product(lowering, take_product_flags(lowering) | (in_pair ? PRODUCT_IN_PAIR : 0), &product);
    for (unsigned member = 0; in_pair && member < 2; member++)
        SET_ARGUMENT(ir, &product, ColumnProduct, b_windows[member], window_in_pair(ir, member));
    mark_async(ir, ASYNC_TENSOR_CORE, NULL);
    for (unsigned member = 0; member <= in_pair; member++) {
        SET_ARGUMENT(ir, &product, ColumnProduct, window, in_pair ? window_in_pair(ir, member) : ir_i32(ir, 0));
        for (unsigned quarter = 0; idle && quarter < 4; quarter++) {
            Operand lanes = operand_part(idle, 4 * member + quarter);
            SET_ARGUMENT(ir, &product, ColumnProduct, idle_lanes[quarter], read_operand(lowering, &lanes, TYPE_B32));
        }
        call_routine(lowering, ROUTINE_MULTIPLY_IN_COLUMNS, &product);
    }
}

static void arrive_after_work(Lowering *lowering, Value mbarrier)
{
    mark_work_arrives(lowering->ir, ASYNC_TENSOR_CORE, mbarrier);
    mbarrier_arrive_once(lowering, mbarrier);
}

/* Triton names no space, and yet gives a shared address, which the hardware takes. No generic one is so small. */
static Value committed_mbarrier(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    const Operand *operand = operand_at(lowering, 0);
    Window window = take_window(lowering), cluster = {SPACE_SHARED, true};
    if (window.space == SPACE_SHARED || operand->items->kind != OPERAND_REGISTER ||
        type_bits(operand->items->symbol->variable->type) < 64)
        return shared_pointer(lowering, operand, cluster);
    Value is_small = ir_compare_with(ir, LLVMIntULE, read_operand(lowering, operand->items, TYPE_U64), UINT32_MAX);
    Value as_shared = address_pointer(lowering, operand, cluster);
    return ir_select(ir, is_small, as_shared, shared_pointer(lowering, operand, window));
}

/* The hardware's products take time, in which other warps see the phases that have passed. Programs rely on that, as
 * a warp that misses a phase waits for ever. So other warps get a turn first. */
static void commit(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    take(lowering, "mbarrier::arrive::one");
    take_type(lowering);
    Value mbarrier = committed_mbarrier(lowering);
    placeholder_call(ir, PLACEHOLDER_SLEEP, VALUES(ir_i32(ir, 0)));
    if (!take(lowering, "multicast::cluster")) {
        arrive_after_work(lowering, mbarrier);
        return;
    }
    RankLoop loop = begin_ranks(ir, read_source(lowering, 1, TYPE_B16));
    arrive_after_work(lowering, shared_pointer_in_block(lowering, mbarrier, loop.rank));
    end_ranks(ir, &loop);
}

void lower_tcgen05(Lowering *lowering)
{
    enum { ALLOCATE, RELEASE, LOAD, STORE, COPY, SHIFT, MULTIPLY, COMMIT };
    int action = TAKE_ONE_OF(lowering, "alloc", "dealloc", "ld", "st", "cp", "shift", "mma", "commit");
    bool in_pair = take_pairing(lowering);
    while (TAKE_ONE_OF(lowering, "sync", "aligned", "down") >= 0)
        continue;
    if (in_pair && action == ALLOCATE)
        require_pair(lowering);
    switch (action) {
    case ALLOCATE: allocate(lowering); break;
    case RELEASE: release(lowering); break;
    case LOAD: load(lowering); break;
    case STORE: store(lowering); break;
    case COPY: copy_from_shared(lowering, in_pair); break;
    case SHIFT: call_in_each_block(lowering, in_pair, ROUTINE_SHIFT_COLUMNS, &(RoutineArguments){0}); break;
    case MULTIPLY: multiply(lowering, in_pair); break;
    case COMMIT: commit(lowering); break;
    default:
        if (take_prefixed(lowering, "wait::"))
            sync_whole_warp(lowering->ir);
        lower_hint(lowering);
    }
}
