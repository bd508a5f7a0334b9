/* suld, sust and sured. With .b, x counts bytes and the format plays no part. With .p, x counts texels. */
#include "codegen/lower/memory.h"
#include "codegen/lower/texture.h"

enum { WORD_BYTES = 4, LAYER_MASK = 0xffff };

typedef enum Boundary { BOUNDARY_TRAP, BOUNDARY_CLAMP, BOUNDARY_ZERO } Boundary;

typedef struct SurfaceAccess {
    Texture surface;
    Value pointer;
    Value happens; /* an i1 */
    Ordering ordering;
} SurfaceAccess;

/* `bytes` is the size of the access, or 0 for that of a texel. An access that traps goes to address 0, since the
 * hardware reports it as an illegal address. */
static SurfaceAccess take_surface_access(Lowering *lowering, unsigned index, unsigned bytes, bool counts_texels)
{
    const Ir *ir = lowering->ir;
    Boundary boundary = (Boundary)TAKE_ONE_OF(lowering, "trap", "clamp", "zero");
    TexelAddress address = read_texel_address(lowering, index, take_geometry(lowering), TYPE_S32);
    SurfaceAccess access = {texture_open(lowering, address.handle, NULL)};
    const Texture *surface = &access.surface;
    TAKE_ONE_OF(lowering, "ca", "cs", "wb");
    bool skips_cache = TAKE_ONE_OF(lowering, "cg", "cv", "wt") >= 0;
    access.ordering = (Ordering){skips_cache ? LLVMAtomicOrderingMonotonic : LLVMAtomicOrderingNotAtomic, SCOPE_DEVICE};

    /* From here on, x counts accesses. The bytes that are left over make the access misaligned. */
    Value zero = ir_i32(ir, 0), texel_bytes = TEXTURE_FIELD(surface, texel_bytes), left_over = zero;
    Value place[] = {address.coordinates[0], address.coordinates[1] ? address.coordinates[1] : zero,
                     address.layer ? ir_and_by(ir, address.layer, LAYER_MASK) : address.coordinates[2]};
    Value sizes[] = {TEXTURE_FIELD(surface, size[0]), TEXTURE_FIELD(surface, size[1]), TEXTURE_FIELD(surface, size[2])};
    if (bytes)
        sizes[0] = ir_udiv_by(ir, ir_mul(ir, sizes[0], texel_bytes), bytes);
    if (!counts_texels) {
        left_over = ir_and_by(ir, place[0], bytes - 1);
        place[0] = ir_ashr_by(ir, place[0], __builtin_ctz(bytes));
    }
    Value is_inside = ir_constant(ir->i1, true);
    for (unsigned axis = 0; axis < 3 && place[axis]; axis++) {
        if (boundary == BOUNDARY_CLAMP)
            place[axis] = clamp_index(ir, place[axis], sizes[axis]);
        is_inside = ir_and(ir, is_inside, ir_compare(ir, LLVMIntULT, place[axis], sizes[axis]));
    }
    Value across = ir_add(ir, ir_mul(ir, place[0], bytes ? ir_i32(ir, bytes) : texel_bytes), left_over);
    Value byte = ir_add(ir, layout_row(ir, texture_layout(surface, zero), place[1], place[2]),
                        ir_resize(ir, across, ir->i64, false));
    if (boundary == BOUNDARY_TRAP)
        byte = ir_select(ir, is_inside, byte, ir_i64(ir, 0));
    access.pointer = window_pointer(lowering, byte, (Window){SPACE_GLOBAL});
    access.happens = boundary == BOUNDARY_TRAP ? ir_constant(ir->i1, true) : is_inside;
    return access;
}

/* Loads part `index` of a vector of `count` values of this type, or stores `value` to it. */
static Value move_part(const SurfaceAccess *access, LLVMTypeRef type, unsigned index, unsigned count, Value value)
{
    const Ir *ir = access->surface.ir;
    unsigned bytes = ir_type_bits(type) / 8, offset = index * bytes,
             alignment = offset ? offset & -offset : count * bytes;
    Value pointer = pointer_plus(ir, access->pointer, offset);
    Value moved = value ? ir_store(ir, value, pointer, alignment) : ir_load(ir, type, pointer, alignment);
    return access->ordering.order == LLVMAtomicOrderingNotAtomic ? moved : with_ordering(ir, moved, access->ordering);
}

/* Narrow elements move together, up to a word at a time, since processors gather and scatter words best. */
typedef struct SurfaceVector {
    Type type;
    unsigned count, bytes;
    unsigned per_part, part_count;
    LLVMTypeRef part_type;
} SurfaceVector;

static SurfaceVector take_surface_vector(Lowering *lowering)
{
    SurfaceVector vector = {.count = take_vector(lowering), .type = take_type(lowering)};
    unsigned element_bytes = type_bits(vector.type) / 8;
    vector.bytes = vector.count * element_bytes;
    vector.per_part = MAX(MIN(vector.bytes, WORD_BYTES) / element_bytes, 1);
    vector.part_count = vector.count / vector.per_part;
    vector.part_type = ir_integer_type(lowering->ir, 8 * element_bytes * vector.per_part);
    return vector;
}

void lower_suld(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    take(lowering, "b");
    SurfaceVector vector = take_surface_vector(lowering);
    SurfaceAccess access = take_surface_access(lowering, 1, vector.bytes, false);
    Value parts[CHANNEL_COUNT] = {0};
    for (unsigned i = 0; i < vector.part_count; i++)
        parts[i] = variable_from(ir, ir_constant(vector.part_type, 0));
    LLVMBasicBlockRef next = ir_if(ir, access.happens);
    for (unsigned i = 0; i < vector.part_count; i++)
        variable_set(ir, parts[i], move_part(&access, vector.part_type, i, vector.part_count, NULL));
    ir_continue_in(ir, next);
    for (unsigned i = 0; i < vector.count; i++) {
        Value part = variable_get(ir, parts[i / vector.per_part]);
        write_part(lowering, 0, i, bits_part(ir, part, i % vector.per_part, type_bits(vector.type)), vector.type);
    }
}

/* ---- Formatted stores ---- */

/* The value is cut to four bits more than the channel has, and then rounded with halves toward zero. */
static Value encode_normalized(const Ir *ir, Value bits, Value largest, Value is_signed)
{
    Value x = real_tame(ir, ir_bitcast(ir, bits, ir->f32), 1);
    Value one = real_scale(ir, real_from_integer(ir, ir_add_by(ir, largest, 1), ir->f64), 16);
    Value cut = real_floor(ir, ir_fmul(ir, ir_fpcast(ir, real_abs(ir, x), ir->f64), one));
    Value scaled = ir_fsub(ir, ir_fmul(ir, cut, real_from_integer(ir, largest, ir->f64)), real_like(one, 1));
    Value magnitude = real_to_i32(ir, ir_fadd(ir, ir_fdiv(ir, scaled, one), real_like(one, 0.5)));
    Value negative = ir_select(ir, is_signed, bits_negate(ir, magnitude), ir_i32(ir, 0));
    return ir_select(ir, real_compare_with(ir, LLVMRealOLT, x, 0), negative, magnitude);
}

/* The hardware's steps are not evenly spaced. */
static Value encode_two_bits(const Ir *ir, Value bits)
{
    static const double steps[] = {3.0 / 16, 0.5 + 0x1p-24, 13.0 / 16};
    Value x = ir_bitcast(ir, bits, ir->f32), raw = ir_i32(ir, 0);
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        raw = ir_add(ir, raw, ir_resize(ir, real_compare_with(ir, LLVMRealOGE, x, steps[i]), ir->i32, false));
    return raw;
}

static Value encode_half(const Ir *ir, Value bits)
{
    Value x = ir_bitcast(ir, bits, ir->f32);
    Value cut = ir_resize(ir, ir_bits(ir, real_narrow(ir, x, TYPE_F16, ROUND_TO_ZERO)), ir->i32, false);
    Value sign = ir_and_by(ir, ir_lshr_by(ir, bits, 16), 0x8000);
    Value nan = ir_or(ir, sign, ir_or_by(ir, ir_and_by(ir, ir_lshr_by(ir, bits, 13), 0x3ff), 0x7e00));
    return ir_select(ir, real_is_nan(ir, x), nan, cut);
}

/* The channel's bits at their place in its word. Integers saturate, and an absent channel gives 0. */
static Value encode_channel(const Texture *surface, unsigned channel, Value bits)
{
    const Ir *ir = surface->ir;
    Value kind = TEXTURE_FIELD(surface, channels[channel].kind),
          largest = TEXTURE_FIELD(surface, channels[channel].largest);
    Value is_signed = TEXTURE_TEST(surface, channels[channel].is_signed);
    Value saturated =
        ir_select(ir, is_signed, bits_max(ir, bits_min(ir, bits, largest, true), ir_not(ir, largest), true),
                  bits_min(ir, bits, largest, false));
    Value raw = variable_from(ir, saturated);
    LLVMBasicBlockRef next = ir_if(ir, equals(ir, kind, CHANNEL_NORMALIZED));
    variable_set(ir, raw,
                 ir_select(ir, equals(ir, largest, 3), encode_two_bits(ir, bits),
                           encode_normalized(ir, bits, largest, is_signed)));
    ir_continue_in(ir, next);
    next = ir_if(ir, equals(ir, kind, CHANNEL_HALF));
    variable_set(ir, raw, encode_half(ir, bits));
    ir_continue_in(ir, next);
    Value at_top = ir_shl(ir, variable_get(ir, raw), TEXTURE_FIELD(surface, channels[channel].right));
    return ir_lshr(ir, at_top, TEXTURE_FIELD(surface, channels[channel].left));
}

/* The channels that the instruction has no value for become 0. */
static void store_formatted(Lowering *lowering, SurfaceVector vector)
{
    const Ir *ir = lowering->ir;
    SurfaceAccess access = take_surface_access(lowering, 0, 0, true);
    Value zero = ir_i32(ir, 0), words[] = {zero, zero, zero, zero};
    for (unsigned channel = 0; channel < vector.count; channel++) {
        Value bits = encode_channel(&access.surface, channel, read_part(lowering, 1, channel, TYPE_B32));
        Value offset = TEXTURE_FIELD(&access.surface, channels[channel].offset);
        for (unsigned i = 0; i <= channel; i++)
            words[i] = ir_or(ir, words[i], ir_select(ir, equals(ir, offset, (int64_t)i * WORD_BYTES), bits, zero));
    }
    Value texel_bytes = bits_max(ir, TEXTURE_FIELD(&access.surface, texel_bytes), ir_i32(ir, 1), false);
    for (unsigned bytes = 1; bytes <= CHANNEL_COUNT * WORD_BYTES; bytes *= 2) {
        LLVMBasicBlockRef next = ir_if(ir, ir_and(ir, access.happens, equals(ir, texel_bytes, bytes)));
        LLVMTypeRef type = ir_integer_type(ir, 8 * MIN(bytes, WORD_BYTES));
        unsigned count = MAX(bytes / WORD_BYTES, 1);
        for (unsigned i = 0; i < count; i++)
            move_part(&access, type, i, count, ir_resize(ir, words[i], type, false));
        ir_continue_in(ir, next);
    }
}

void lower_sust(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    SurfaceVector vector = take_surface_vector(lowering);
    if (TAKE_ONE_OF(lowering, "b", "p") == 1) {
        store_formatted(lowering, vector);
        return;
    }
    SurfaceAccess access = take_surface_access(lowering, 0, vector.bytes, false);
    Value elements[CHANNEL_COUNT];
    for (unsigned i = 0; i < vector.count; i++)
        elements[i] = read_part(lowering, 1, i, vector.type);
    LLVMBasicBlockRef next = ir_if(ir, access.happens);
    for (unsigned i = 0; i < vector.part_count; i++) {
        Value part = bits_join(ir, elements + (size_t)i * vector.per_part, vector.per_part);
        move_part(&access, vector.part_type, i, vector.part_count, part);
    }
    ir_continue_in(ir, next);
}

/* With .p, the surface's format says whether a minimum or a maximum is signed. */
void lower_sured(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    bool is_formatted = TAKE_ONE_OF(lowering, "b", "p") == 1;
    Type type = take_type(lowering);
    Update update = take_update(lowering, type);
    SurfaceAccess access = take_surface_access(lowering, 0, type_bits(type) / 8, is_formatted);
    Value value = read_source(lowering, 1, type);
    Ordering relaxed = {LLVMAtomicOrderingMonotonic, SCOPE_DEVICE};
    LLVMBasicBlockRef done = ir_if(ir, access.happens);
    if (is_formatted && (update == UPDATE_MIN || update == UPDATE_MAX)) {
        LLVMBasicBlockRef next = ir_if(ir, TEXTURE_TEST(&access.surface, channels[0].is_signed));
        atomic_update(lowering, update, type_bits(type) == 32 ? TYPE_S32 : TYPE_S64, access.pointer, value, relaxed);
        next = otherwise(ir, next);
        atomic_update(lowering, update, type, access.pointer, value, relaxed);
        ir_continue_in(ir, next);
    } else {
        atomic_update(lowering, update, type, access.pointer, value, relaxed);
    }
    ir_continue_in(ir, done);
}
