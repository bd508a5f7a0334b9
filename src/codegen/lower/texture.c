/* tex, tld4, txq, suq and istypep. */
#include "codegen/lower/texture.h"

#include "codegen/lower/flow.h"
#include "codegen/lower/symbols.h"

enum { TEX_OFFSET_BITS = 4, GATHER_OFFSET_BITS = 6 };

/* ---- Descriptors ---- */

Value descriptor_load(const Ir *ir, Value pointer, size_t offset, LLVMTypeRef type)
{
    Value load = ir_load(ir, type, pointer_plus(ir, pointer, (int64_t)offset), ir_type_bits(type) / 8);
    ir_mark(ir, load, "invariant.load");
    return load;
}

Texture texture_open(Lowering *lowering, Value handle, Value sampler)
{
    const Machine *machine = lowering->machine;
    Value descriptor = window_pointer(lowering, handle, (Window){SPACE_GLOBAL});
    /* Where accesses are checked, each must touch just the bytes that the program asked for. */
    return (Texture){lowering->ir, descriptor,
                     sampler ? window_pointer(lowering, sampler, (Window){SPACE_GLOBAL}) : descriptor,
                     machine->processor == PROCESSOR_CPU && !machine->marks_lines};
}

Value texture_handle(Lowering *lowering, const Operand *operand)
{
    bool is_parameter = operand->kind == OPERAND_SYMBOL && operand->symbol->kind == SYMBOL_VARIABLE &&
                        operand->symbol->variable->space == SPACE_PARAM;
    if (is_parameter) {
        Operand item = *operand, address = {OPERAND_ADDRESS, .items = &item, .count = 1};
        return ir_load(lowering->ir, lowering->ir->i64, address_pointer(lowering, &address, (Window){SPACE_PARAM}), 4);
    }
    if (operand->kind == OPERAND_SYMBOL && !is_texture_reference(operand->symbol))
        refuse(lowering, "'%s' is no texture, sampler or surface", operand->symbol->name);
    return read_wide_address(lowering, operand);
}

/* ---- Operands ---- */

Geometry take_geometry(Lowering *lowering)
{
    static const Geometry geometries[] = {
        {GEOMETRY_PLAIN, 1},       {GEOMETRY_PLAIN, 2},       {GEOMETRY_PLAIN, 3},
        {GEOMETRY_PLAIN, 1, true}, {GEOMETRY_PLAIN, 2, true}, {GEOMETRY_CUBE, 3},
        {GEOMETRY_CUBE, 3, true},  {GEOMETRY_MULTISAMPLE, 2}, {GEOMETRY_MULTISAMPLE, 2, true}};
    int index = TAKE_ONE_OF(lowering, "1d", "2d", "3d", "a1d", "a2d", "cube", "acube", "2dms", "a2dms");
    if (index < 0)
        refuse(lowering, "it names no geometry");
    return geometries[index];
}

/* `count` parts of a vector, from `first` on. */
static void read_parts(Lowering *lowering, const Operand *vector, unsigned first, unsigned count, Type type,
                       Value *values)
{
    if (operand_part_count(vector) < first + count)
        refuse(lowering, "a vector has %u of the %u values that this geometry needs", operand_part_count(vector),
               first + count);
    for (unsigned i = 0; i < count; i++) {
        Operand part = operand_part(vector, first + i);
        values[i] = read_operand(lowering, &part, type);
    }
}

TexelAddress read_texel_address(Lowering *lowering, unsigned index, Geometry geometry, Type type)
{
    const Operand *brackets = operand_at(lowering, index);
    if (brackets->count != 2 && brackets->count != 3)
        refuse(lowering, "its brackets must hold a handle, perhaps a sampler, and the coordinates");
    const Operand *vector = &brackets->items[brackets->count - 1];
    TexelAddress address = {texture_handle(lowering, brackets->items)};
    if (brackets->count == 3)
        address.sampler = texture_handle(lowering, &brackets->items[1]);
    if (geometry.is_layered)
        read_parts(lowering, vector, 0, 1, TYPE_U32, &address.layer);
    read_parts(lowering, vector, geometry.is_layered, geometry.coordinate_count, type, address.coordinates);
    return address;
}

/* What may follow is a vector of offsets, and then a depth to compare with. No texture of CUDA's has comparison turned
 * on, so the hardware ignores the depth. */
static void read_offsets(Lowering *lowering, unsigned index, unsigned bits, Lookup *lookup)
{
    const Operand *operand = operand_at(lowering, index);
    bool is_vector = operand->kind == OPERAND_VECTOR || operand_part_count(operand) > 1;
    if (operand_count(lowering) > index + is_vector + 1)
        refuse(lowering, "it has too many operands");
    if (!is_vector)
        return;
    if (lookup->geometry.kind == GEOMETRY_CUBE)
        refuse(lowering, "a cubemap takes no offsets");
    read_parts(lowering, operand, 0, lookup->geometry.coordinate_count, TYPE_S32, lookup->offsets);
    for (unsigned axis = 0; axis < lookup->geometry.coordinate_count; axis++)
        lookup->offsets[axis] = bits_field(lowering->ir, lookup->offsets[axis], 0, bits, true);
}

/* The vector of results, without any predicate. */
static const Operand *result_vector(const Lowering *lowering)
{
    const Operand *operand = operand_at(lowering, 0);
    return operand->kind == OPERAND_PAIR ? operand->items : operand;
}

/* Compilers always ask for four channels, and mostly use one. */
static unsigned used_channels(const Lowering *lowering, Type type)
{
    unsigned channels = 0;
    for (unsigned i = 0; i < CHANNEL_COUNT; i++) {
        Operand part = operand_part(result_vector(lowering), i / type_info[type].lanes);
        channels |= (unsigned)flow_is_read(lowering, &part) << i;
    }
    return channels;
}

static Value narrow_to_half(const Ir *ir, Value real)
{
    Value half = ir_bits(ir, real_narrow(ir, real, TYPE_F16, ROUND_NEAREST));
    return ir_select(ir, real_is_nan(ir, real), ir_constant(ir->i16, 0x7fff), half);
}

static void look_up(Lowering *lowering, const Lookup *lookup, Type type)
{
    const Ir *ir = lowering->ir;
    Value results[CHANNEL_COUNT];
    texture_look_up(lowering, lookup, results);
    for (unsigned i = 0; type_info[type].lane == TYPE_F16 && i < CHANNEL_COUNT; i++)
        results[i] = narrow_to_half(ir, ir_bitcast(ir, results[i], ir->f32));
    unsigned lanes = type_info[type].lanes;
    for (unsigned i = 0; i < CHANNEL_COUNT; i += lanes) {
        Operand part = operand_part(result_vector(lowering), i / lanes);
        write_operand(lowering, &part, lanes > 1 ? bits_join(ir, results + i, lanes) : results[i], type);
    }
    /* The predicate says that the texels are resident, which they always are. */
    if (operand_at(lowering, 0)->kind == OPERAND_PAIR)
        write_part(lowering, 0, 1, ir_constant(ir->i1, true), TYPE_PRED);
}

/* ---- Instructions ---- */

void lower_tex(Lowering *lowering)
{
    take(lowering, "base");
    take_vector(lowering);
    Type type = take_type(lowering), coordinate_type = take_type(lowering);
    Lookup lookup = {take_geometry(lowering), coordinate_type == TYPE_S32, .channels = used_channels(lowering, type)};
    if (lookup.has_integer_coordinates && lookup.geometry.kind == GEOMETRY_CUBE)
        refuse(lowering, "a cubemap needs coordinates of the type .f32");
    lookup.address = read_texel_address(lowering, 1, lookup.geometry, coordinate_type);
    unsigned next = 2;
    if (take(lowering, "level")) {
        lookup.level = read_source(lowering, next++, coordinate_type);
    } else if (take(lowering, "grad")) {
        for (unsigned i = 0; i < 2; i++)
            read_parts(lowering, operand_at(lowering, next++), 0, lookup.geometry.coordinate_count, TYPE_F32,
                       lookup.gradients[i]);
    }
    read_offsets(lowering, next, TEX_OFFSET_BITS, &lookup);
    look_up(lowering, &lookup, type);
}

void lower_tld4(Lowering *lowering)
{
    take_vector(lowering);
    Type type = take_type(lowering);
    int channel = TAKE_ONE_OF(lowering, "r", "g", "b", "a");
    Lookup lookup = {take_geometry(lowering), .gathers = true, .channels = 1u << MAX(channel, 0)};
    lookup.address = read_texel_address(lowering, 1, lookup.geometry, take_type(lowering));
    read_offsets(lowering, 2, GATHER_OFFSET_BITS, &lookup);
    look_up(lowering, &lookup, type);
}

/* A level that does not exist has the size 0. */
static Value size_at_level(const Texture *texture, unsigned axis, Value level)
{
    const Ir *ir = texture->ir;
    Value size = TEXTURE_FIELD(texture, reported_size[axis]);
    Value halved = bits_max(ir, bits_shift_right(ir, size, level, false), ir_i32(ir, 1), false);
    size = ir_select(ir, ir_compare_with(ir, LLVMIntUGT, TEXTURE_FIELD(texture, halved_axes), axis), halved, size);
    return ir_select(ir, ir_compare(ir, LLVMIntULT, level, TEXTURE_FIELD(texture, level_count)), size, ir_i32(ir, 0));
}

/* PTX counts wrap, mirror, clamp_ogl, clamp_to_edge and clamp_to_border. */
static Value reported_address_mode(const Texture *texture, unsigned axis)
{
    const Ir *ir = texture->ir;
    const uint32_t nibbles =
        3 << 4 * GPULINK_ADDRESS_CLAMP | 1 << 4 * GPULINK_ADDRESS_MIRROR | 4 << 4 * GPULINK_ADDRESS_BORDER;
    Value position = ir_shl_by(ir, TEXTURE_FIELD(texture, address_modes[axis]), 2);
    return ir_and_by(ir, bits_shift_right(ir, ir_i32(ir, nibbles), position, false), 0xf);
}

static Value answer_query(Lowering *lowering, const Texture *texture)
{
    static const struct {
        const char *query;
        size_t offset;
    } fields[] = {{"channel_data_type", offsetof(TextureDescriptor, channel_data_type)},
                  {"channel_order", offsetof(TextureDescriptor, channel_order)},
                  {"normalized_coords", offsetof(TextureDescriptor, is_normalized)},
                  {"array_size", offsetof(TextureDescriptor, array_size)},
                  {"num_mipmap_levels", offsetof(TextureDescriptor, level_count)},
                  {"force_unnormalized_coords", offsetof(TextureDescriptor, forces_unnormalized)},
                  {"filter_mode", offsetof(TextureDescriptor, is_linear)}};
    const Ir *ir = lowering->ir;
    int axis = TAKE_ONE_OF(lowering, "width", "height", "depth");
    if (axis >= 0)
        return size_at_level(texture, (unsigned)axis,
                             take(lowering, "level") ? read_source(lowering, 2, TYPE_S32) : ir_i32(ir, 0));
    axis = TAKE_ONE_OF(lowering, "addr_mode_0", "addr_mode_1", "addr_mode_2");
    if (axis >= 0)
        return reported_address_mode(texture, (unsigned)axis);
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (take(lowering, fields[i].query))
            return descriptor_load(ir, texture->descriptor, fields[i].offset, ir->i32);
    }
    /* Every surface has a linear layout, and no texture has several samples. */
    take(lowering, "num_samples");
    return ir_i32(ir, take(lowering, "memory_layout"));
}

void lower_texture_query(Lowering *lowering)
{
    Type type = take_type(lowering);
    Texture texture = texture_open(lowering, texture_handle(lowering, operand_at(lowering, 1)->items), NULL);
    write_result(lowering, answer_query(lowering, &texture), type);
}

void lower_istypep(Lowering *lowering)
{
    Type type = take_type(lowering);
    DescriptorKind kind = type == TYPE_TEXREF    ? DESCRIBES_TEXTURE
                          : type == TYPE_SURFREF ? DESCRIBES_SURFACE
                                                 : DESCRIBES_SAMPLER;
    Texture texture = texture_open(lowering, texture_handle(lowering, operand_at(lowering, 1)), NULL);
    write_result(lowering, equals(lowering->ir, TEXTURE_FIELD(&texture, kind), kind), TYPE_PRED);
}
