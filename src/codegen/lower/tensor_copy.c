/* The instructions on tensor maps. A routine does each copy on the spot; see target/routines/tensor_copy.h. */
#include "codegen/lower/tensor_copy.h"

#include "codegen/lower/cluster.h"
#include "codegen/lower/marks.h"
#include "codegen/lower/memory.h"
#include "codegen/lower/routine.h"

/* ---- Copies ---- */

static CopyMode take_copy_mode(Lowering *lowering)
{
    static const CopyMode modes[] = {COPY_TILE,   COPY_TILE,   COPY_FOUR_ROWS,   COPY_FOUR_ROWS,
                                     COPY_IM2COL, COPY_IM2COL, COPY_IM2COL_WIDE, COPY_IM2COL_WIDE_128};
    return modes[1 + TAKE_ONE_OF(lowering, "tile", "tile::gather4", "tile::scatter4", "im2col", "im2col_no_offs",
                                 "im2col::w", "im2col::w::128")];
}

/* Reads [map, {coordinates}]. */
static RoutineArguments read_tensor(Lowering *lowering, unsigned index, CopyMode mode)
{
    const Ir *ir = lowering->ir;
    const Operand *tensor = operand_at(lowering, index);
    unsigned rank = 1 + TAKE_ONE_OF(lowering, "1d", "2d", "3d", "4d", "5d");
    unsigned count = mode == COPY_FOUR_ROWS ? 5 : rank;
    if (tensor->count != 2 || operand_part_count(&tensor->items[1]) != count)
        refuse(lowering, "it needs a tensor map and %u coordinates in brackets", count);
    Operand map = *tensor;
    map.count = 1;
    RoutineArguments arguments = {0};
    SET_ARGUMENT(ir, &arguments, TensorCopy, map,
                 generic_address_of(ir, address_pointer(lowering, &map, (Window){SPACE_GENERIC})));
    SET_ARGUMENT(ir, &arguments, TensorCopy, rank, ir_i32(ir, rank));
    SET_ARGUMENT(ir, &arguments, TensorCopy, mode, ir_i32(ir, mode));
    for (unsigned i = 0; i < count; i++) {
        Operand coordinate = operand_part(&tensor->items[1], i);
        SET_ARGUMENT(ir, &arguments, TensorCopy, at[i], read_operand(lowering, &coordinate, TYPE_S32));
    }
    return arguments;
}

static void load_box(Lowering *lowering, RoutineArguments *arguments, Value to, Value mbarrier)
{
    const Ir *ir = lowering->ir;
    SET_ARGUMENT(ir, arguments, TensorCopy, shared, to);
    mark_async(ir, ASYNC_ON_MBARRIER, mbarrier);
    Value bytes = call_routine(lowering, ROUTINE_TENSOR_LOAD, arguments);
    mark(ir, MARK_END, NULL, NULL);
    mbarrier_complete_bytes(lowering, mbarrier, bytes);
}

/* With .cta_group::2, each block's bytes are told to the one of its pair that is odd or even as the mbarrier's is. */
static void lower_load(Lowering *lowering, CopyMode mode, Window destination)
{
    const Ir *ir = lowering->ir;
    bool in_pairs = take_pairing(lowering);
    take(lowering, "mbarrier::complete_tx::bytes");
    RoutineArguments arguments = read_tensor(lowering, 1, mode);
    Value to = address_pointer(lowering, operand_at(lowering, 0), destination);
    Value mbarrier = address_pointer(lowering, operand_at(lowering, 2), (Window){SPACE_SHARED, true});
    bool has_offsets = mode >= COPY_IM2COL;
    for (unsigned i = 0; has_offsets && i < operand_part_count(operand_at(lowering, 3)); i++)
        SET_ARGUMENT(ir, &arguments, TensorCopy, offsets[i], read_part(lowering, 3, i, TYPE_U16));
    if (!take(lowering, "multicast::cluster")) {
        load_box(lowering, &arguments, to, mbarrier);
        return;
    }
    RankLoop loop = begin_ranks(ir, read_source(lowering, 3 + has_offsets, TYPE_B16));
    Value told = in_pairs ? bits_blend(ir, ir_i32(ir, 1), rank_of_pointer(ir, mbarrier), loop.rank) : loop.rank;
    load_box(lowering, &arguments, shared_pointer_in_block(lowering, to, loop.rank),
             shared_pointer_in_block(lowering, mbarrier, told));
    end_ranks(ir, &loop);
}

static void lower_store(Lowering *lowering, CopyMode mode, Window source)
{
    const Ir *ir = lowering->ir;
    int reduction = TAKE_ONE_OF(lowering, "add", "min", "max", "inc", "dec", "and", "or", "xor");
    take(lowering, "reduce");
    take(lowering, "bulk_group");
    RoutineArguments arguments = read_tensor(lowering, 0, mode);
    SET_ARGUMENT(ir, &arguments, TensorCopy, shared, address_pointer(lowering, operand_at(lowering, 1), source));
    SET_ARGUMENT(ir, &arguments, TensorCopy, reduction, ir_i32(ir, MAX(reduction, 0)));
    mark_async(ir, ASYNC_BULK, NULL);
    call_routine(lowering, reduction < 0 ? ROUTINE_TENSOR_STORE : ROUTINE_TENSOR_REDUCE, &arguments);
}

void lower_tensor_copy(Lowering *lowering)
{
    if (take(lowering, "prefetch")) {
        lower_hint(lowering);
        return;
    }
    CopyMode mode = take_copy_mode(lowering);
    Window destination = take_window(lowering), source = take_window(lowering);
    take_cache_hints(lowering);
    if (destination.space == SPACE_SHARED)
        lower_load(lowering, mode, destination);
    else
        lower_store(lowering, mode, source);
}

/* ---- tensormap ---- */

typedef struct MapField {
    const char *name;
    size_t offset;
    unsigned bytes;
    bool is_array;
} MapField;

#define FIELD(member) offsetof(TensorMap, member), sizeof((TensorMap){0}.member)
static const MapField map_fields[] = {
    {"global_address", FIELD(address)},
    {"rank", FIELD(last_dimension)},
    {"box_dim", FIELD(box[0]), true},
    {"global_dim", FIELD(last_index[0]), true},
    {"global_stride", FIELD(strides[0]), true},
    {"element_stride", FIELD(steps[0]), true},
    {"elemtype", FIELD(element)},
    {"interleave_layout", FIELD(interleave)},
    {"swizzle_mode", FIELD(swizzle)},
    {"swizzle_atomicity", FIELD(atom)},
    {"fill_mode", FIELD(fills_with_nan)},
};
#undef FIELD

static void replace_field(Lowering *lowering, const MapField *field)
{
    const Ir *ir = lowering->ir;
    Value map = address_pointer(lowering, operand_at(lowering, 0), take_window(lowering));
    Value value = read_source(lowering, 1 + field->is_array, take_type(lowering));
    size_t offset = field->offset + (field->is_array ? operand_at(lowering, 1)->bits * field->bytes : 0);
    if (field->offset == offsetof(TensorMap, last_index))
        value = ir_sub_by(ir, value, 1);
    ir_store(ir, ir_resize(ir, value, ir_integer_type(ir, 8 * field->bytes), false),
             pointer_plus(ir, map, (int64_t)offset), field->bytes);
}

/* Each lane of the warp copies one word. */
static void publish_map(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    Value offset = ir_mul_by(ir, placeholder_special(ir, SPECIAL_LANE), TENSOR_MAP_BYTES / WARP_SIZE);
    Value to = address_pointer(lowering, operand_at(lowering, 0), take_window(lowering));
    Value from = address_pointer(lowering, operand_at(lowering, 1), take_window(lowering));
    sync_whole_warp(ir);
    ir_store(ir, ir_load(ir, ir->i32, ir_offset(ir, from, offset), 4), ir_offset(ir, to, offset), 4);
    sync_whole_warp(ir);
    lower_fence(lowering);
}

void lower_tensormap(Lowering *lowering)
{
    while (TAKE_ONE_OF(lowering, "replace", "tile", "b1024", "sync", "aligned") >= 0)
        continue;
    if (take(lowering, "cp_fenceproxy"))
        publish_map(lowering);
    for (size_t i = 0; i < COUNT_OF(map_fields); i++) {
        if (take(lowering, map_fields[i].name))
            replace_field(lowering, &map_fields[i]);
    }
}
