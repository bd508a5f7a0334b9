/* Loads texels, decodes their channels, and filters them.
 *
 * The filter sums normalized integers exactly, and rounds to 16 bits. It aligns the floats of a footprint to the
 * largest among those that have weight, cuts them four bits below that one's last, sums them exactly, and rounds halves
 * away from zero, to the texels' own format. Doubles hold such sums without error. */
#include "codegen/lower/texture.h"

enum { WORD_BYTES = 4, MANTISSA_BITS = 23, FLOAT_BIAS = 127, DOUBLE_BIAS = 1023, SRGB_BITS = 7 };

/* What the filter gives for any NaN of each format. */
enum { FLOAT_NAN = 0x7fffffff, HALF_NAN = 0x7fffe000 };

#define CHANNEL_FIELD(texture, channel, field) TEXTURE_FIELD(texture, channels[channel].field)

static Value is_kind(const Texture *texture, unsigned channel, ChannelKind kind)
{
    return equals(texture->ir, CHANNEL_FIELD(texture, channel, kind), kind);
}

/* ---- Loads ---- */

Layout texture_layout(const Texture *texture, Value level)
{
    const Ir *ir = texture->ir;
    Value distance = ir_mul_by(ir, ir_resize(ir, level, ir->i64, false), sizeof(TextureLevel));
    Value shifted = ir_offset(ir, texture->descriptor, distance);
    return (Layout){descriptor_load(ir, shifted, offsetof(TextureDescriptor, levels[0].address), ir->i64),
                    descriptor_load(ir, shifted, offsetof(TextureDescriptor, levels[0].row_bytes), ir->i64),
                    descriptor_load(ir, shifted, offsetof(TextureDescriptor, levels[0].slice_bytes), ir->i64)};
}

Value layout_row(const Ir *ir, Layout layout, Value row, Value slice)
{
    Value address = layout.address;
    if (slice)
        address = ir_add(ir, address, ir_mul(ir, ir_resize(ir, slice, ir->i64, false), layout.slice_bytes));
    /* A factor that is seen to have 32 bits is cheaper in vectors. */
    Value row_bytes = ir_and_by(ir, layout.row_bytes, UINT32_MAX);
    return ir_add(ir, address, ir_mul(ir, ir_resize(ir, row, ir->i64, false), row_bytes));
}

static Value load_at(const Ir *ir, Value address, LLVMTypeRef type)
{
    Value pointer = ir_to_pointer(ir, address, ir_pointer_type(ir, ADDRESS_GLOBAL));
    return ir_resize(ir, ir_load(ir, type, pointer, ir_type_bits(type) / 8), ir->i32, false);
}

static void load_words(const TexelReader *reader, LLVMTypeRef type, Value offset)
{
    const Ir *ir = reader->texture->ir;
    for (unsigned i = 0; i < reader->count; i++) {
        Value address = ir_add(ir, reader->addresses[i], ir_resize(ir, offset, ir->i64, false));
        variable_set(ir, reader->words[i], load_at(ir, address, type));
    }
}

/* Processors gather whole words much faster than their parts, and an aligned word never lies in two pages. */
static void load_narrow_texels(const TexelReader *reader, Value texel_bytes)
{
    const Ir *ir = reader->texture->ir;
    if (!reader->texture->loads_whole_words) {
        LLVMBasicBlockRef next = ir_if(ir, equals(ir, texel_bytes, 1));
        load_words(reader, ir->i8, ir_i32(ir, 0));
        next = otherwise(ir, next);
        load_words(reader, ir->i16, ir_i32(ir, 0));
        ir_continue_in(ir, next);
        return;
    }
    for (unsigned i = 0; i < reader->count; i++) {
        Value word = load_at(ir, ir_and_by(ir, reader->addresses[i], -WORD_BYTES), ir->i32);
        Value byte = ir_and_by(ir, ir_resize(ir, reader->addresses[i], ir->i32, false), WORD_BYTES - 1);
        variable_set(ir, reader->words[i], ir_lshr(ir, word, ir_shl_by(ir, byte, 3)));
    }
}

void texels_open(TexelReader *reader)
{
    const Ir *ir = reader->texture->ir;
    for (unsigned i = 0; i < reader->count; i++)
        reader->words[i] = variable_from(ir, ir_i32(ir, 0));
    reader->offset = variable_from(ir, ir_i32(ir, -1));
    Value texel_bytes = TEXTURE_FIELD(reader->texture, texel_bytes);
    LLVMBasicBlockRef next = ir_if(ir, ir_compare_with(ir, LLVMIntULT, texel_bytes, WORD_BYTES));
    load_narrow_texels(reader, texel_bytes);
    variable_set(ir, reader->offset, ir_i32(ir, 0));
    ir_continue_in(ir, next);
}

LLVMBasicBlockRef texels_if_channel(TexelReader *reader, unsigned channel, Value *raw)
{
    const Texture *texture = reader->texture;
    const Ir *ir = texture->ir;
    LLVMBasicBlockRef after = ir_if(ir, ir_not(ir, is_kind(texture, channel, CHANNEL_ABSENT)));
    Value offset = CHANNEL_FIELD(texture, channel, offset);
    LLVMBasicBlockRef loaded = ir_if(ir, ir_compare(ir, LLVMIntNE, offset, variable_get(ir, reader->offset)));
    load_words(reader, ir->i32, offset);
    variable_set(ir, reader->offset, offset);
    ir_continue_in(ir, loaded);

    Value left = CHANNEL_FIELD(texture, channel, left), right = CHANNEL_FIELD(texture, channel, right);
    Value mask = CHANNEL_FIELD(texture, channel, mask), border = CHANNEL_FIELD(texture, channel, border);
    for (unsigned i = 0; i < reader->count; i++) {
        Value field = ir_and(ir, ir_ashr(ir, ir_shl(ir, variable_get(ir, reader->words[i]), left), right), mask);
        raw[i] = ir_select(ir, reader->is_border[i], border, field);
    }
    return after;
}

/* ---- Formats ---- */

static Value widen_half(const Ir *ir, Value raw)
{
    return real_widen(ir, ir_bitcast(ir, ir_resize(ir, raw, ir->i16, false), ir->f16), TYPE_F16);
}

/* Unlike a conversion, it keeps every bit of a NaN. */
static Value decode_half(const Ir *ir, Value raw)
{
    Value moved =
        ir_or_by(ir, ir_shl_by(ir, ir_resize(ir, ir_resize(ir, raw, ir->i16, false), ir->i32, true), 13), 0x7f800000);
    return ir_select(ir, equals(ir, ir_and_by(ir, raw, 0x7c00), 0x7c00), moved, ir_bits(ir, widen_half(ir, raw)));
}

/* `exponent` gets that of the table's entry. */
static Value decode_srgb(const Texture *texture, Value raw, Value *exponent)
{
    const Ir *ir = texture->ir;
    Value pair = ir_resize(ir, ir_shl_by(ir, ir_lshr_by(ir, raw, 1), 2), ir->i64, false);
    Value entry =
        descriptor_load(ir, ir_offset(ir, texture->descriptor, pair), offsetof(TextureDescriptor, srgb), ir->i32);
    entry = ir_lshr(ir, entry, ir_shl_by(ir, ir_and_by(ir, raw, 1), 4));
    *exponent = ir_and_by(ir, ir_lshr_by(ir, entry, 8), 0xff);
    Value unit = real_power_of_two(ir, ir_sub_by(ir, *exponent, FLOAT_BIAS + SRGB_BITS));
    return ir_bits(ir, ir_fmul(ir, real_from_integer(ir, ir_and_by(ir, entry, 0xff), ir->f32), unit));
}

static Value decode_normalized(const Ir *ir, Value raw, Value largest)
{
    Value bounded = bits_max(ir, raw, bits_negate(ir, largest), true);
    return ir_bits(ir, ir_fdiv(ir, real_from_integer(ir, bounded, ir->f32), real_from_integer(ir, largest, ir->f32)));
}

static Value widen_normalized(const Texture *texture, unsigned channel, Value raw)
{
    const Ir *ir = texture->ir;
    return ir_ashr_by(ir, ir_mul(ir, raw, CHANNEL_FIELD(texture, channel, widening)), 4);
}

/* From a weighted sum of widened values. Signed bytes were not widened, so their sum is scaled by 32767/32512 now, in
 * the hardware's way. */
static Value decode_sum(const Texture *texture, unsigned channel, Value sum)
{
    const Ir *ir = texture->ir;
    Value rounded = ir_ashr_by(ir, ir_add_by(ir, sum, TEXTURE_ONE / 2), TEXTURE_FRACTION_BITS);
    Value excess = ir_ashr_by(ir, ir_add_by(ir, ir_add(ir, ir_ashr_by(ir, sum, 4), ir_ashr_by(ir, sum, 12)), 4), 3);
    Value has_signed_bytes = equals(ir, CHANNEL_FIELD(texture, channel, largest), INT8_MAX);
    Value largest = ir_lshr(ir, ir_i32(ir, UINT16_MAX), CHANNEL_FIELD(texture, channel, is_signed));
    return decode_normalized(ir, ir_select(ir, has_signed_bytes, ir_add(ir, sum, excess), rounded), largest);
}

static Value replace_nan(const Ir *ir, Value real, int32_t bits)
{
    return ir_select(ir, real_is_nan(ir, real), ir_i32(ir, bits), ir_bits(ir, real));
}

/* What is gathered passes through the filter, with all the weight. */
static Value decode(const Texture *texture, unsigned channel, ChannelKind kind, Value raw, bool is_gathered)
{
    const Ir *ir = texture->ir;
    Value exponent;
    if (kind == CHANNEL_SRGB)
        return decode_srgb(texture, raw, &exponent);
    if (kind == CHANNEL_HALF)
        return is_gathered ? replace_nan(ir, widen_half(ir, raw), HALF_NAN) : decode_half(ir, raw);
    if (kind == CHANNEL_FLOAT)
        return is_gathered ? replace_nan(ir, real_flush(ir, ir_bitcast(ir, raw, ir->f32), TYPE_F32), FLOAT_NAN) : raw;
    if (is_gathered)
        return decode_sum(texture, channel, ir_mul_by(ir, widen_normalized(texture, channel, raw), TEXTURE_ONE));
    return decode_normalized(ir, raw, CHANNEL_FIELD(texture, channel, largest));
}

void texels_decode(const Texture *texture, unsigned channel, Value *values, unsigned count)
{
    static const ChannelKind converted[] = {CHANNEL_NORMALIZED, CHANNEL_FLOAT, CHANNEL_HALF, CHANNEL_SRGB};
    const Ir *ir = texture->ir;
    Value results[FOOTPRINT];
    for (unsigned i = 0; i < count; i++)
        results[i] = variable_from(ir, values[i]);
    for (const ChannelKind *kind = converted; kind < converted + COUNT_OF(converted); kind++) {
        LLVMBasicBlockRef next = ir_if(ir, is_kind(texture, channel, *kind));
        for (unsigned i = 0; i < count; i++)
            variable_set(ir, results[i], decode(texture, channel, *kind, values[i], count > 1));
        ir_continue_in(ir, next);
    }
    for (unsigned i = 0; i < count; i++)
        values[i] = variable_get(ir, results[i]);
}

/* ---- The filter ---- */

Filter filter_open(const Ir *ir, unsigned channel)
{
    return (Filter){channel, variable_from(ir, ir_i32(ir, 0)), variable_from(ir, ir_real(ir->f64, 0)),
                    variable_from(ir, ir_i32(ir, 0))};
}

static Value weighted_sum(const Ir *ir, const Value *values, const Weight *weights)
{
    Value sum = ir_mul(ir, values[0], weights[0].share);
    for (unsigned i = 1; i < FOOTPRINT; i++)
        sum = ir_add(ir, sum, ir_mul(ir, values[i], weights[i].share));
    return sum;
}

/* Where widening is a whole factor, as for all but 10 bits, it is applied once, to the sum. */
static void add_integers(const Texture *texture, Filter filter, const Value *raw, const Weight *weights)
{
    const Ir *ir = texture->ir;
    Value widening = CHANNEL_FIELD(texture, filter.channel, widening), before = variable_get(ir, filter.whole_sum);
    LLVMBasicBlockRef next = ir_if(ir, equals(ir, ir_and_by(ir, widening, 15), 0));
    Value sum = ir_mul(ir, weighted_sum(ir, raw, weights), ir_lshr_by(ir, widening, 4));
    variable_set(ir, filter.whole_sum, ir_add(ir, before, sum));
    next = otherwise(ir, next);
    Value widened[FOOTPRINT];
    for (unsigned i = 0; i < FOOTPRINT; i++)
        widened[i] = widen_normalized(texture, filter.channel, raw[i]);
    variable_set(ir, filter.whole_sum, ir_add(ir, before, weighted_sum(ir, widened, weights)));
    ir_continue_in(ir, next);
}

/* A footprint of floats. A texel that does not count is -0, which changes no sum. */
typedef struct Reals {
    Value bits[FOOTPRINT];
    Value least_exponent; /* to which they are aligned, even if all are smaller */
    Value kept_bits;      /* below the leading bit of that exponent */
} Reals;

static Reals decode_reals(const Texture *texture, unsigned channel, const Value *raw, const Weight *weights)
{
    const Ir *ir = texture->ir;
    Value bits[FOOTPRINT], least = variable_from(ir, ir_i32(ir, 1)), kept = variable_from(ir, ir_i32(ir, 23 + 4));
    for (unsigned i = 0; i < FOOTPRINT; i++)
        bits[i] = variable_from(ir, raw[i]);

    LLVMBasicBlockRef next = ir_if(ir, is_kind(texture, channel, CHANNEL_HALF));
    for (unsigned i = 0; i < FOOTPRINT; i++)
        variable_set(ir, bits[i], ir_bits(ir, widen_half(ir, raw[i])));
    variable_set(ir, least, ir_i32(ir, FLOAT_BIAS - 14));
    variable_set(ir, kept, ir_i32(ir, 10 + 4));
    ir_continue_in(ir, next);

    next = ir_if(ir, is_kind(texture, channel, CHANNEL_SRGB));
    for (unsigned i = 0; i < FOOTPRINT; i++) {
        Value exponent;
        variable_set(ir, bits[i], decode_srgb(texture, raw[i], &exponent));
        exponent = ir_select(ir, equals(ir, weights[i].share, 0), ir_i32(ir, 0), exponent);
        variable_set(ir, least, bits_max(ir, variable_get(ir, least), exponent, false));
    }
    variable_set(ir, kept, ir_i32(ir, SRGB_BITS));
    ir_continue_in(ir, next);

    Reals reals = {.least_exponent = variable_get(ir, least), .kept_bits = variable_get(ir, kept)};
    for (unsigned i = 0; i < FOOTPRINT; i++) {
        Value value = variable_get(ir, bits[i]);
        Value shows = ir_and(ir, weights[i].is_touched, equals(ir, ir_and_by(ir, value, 0x7f800000), 0x7f800000));
        Value counts = ir_or(ir, shows, ir_compare_with(ir, LLVMIntNE, weights[i].share, 0));
        reals.bits[i] = ir_select(ir, counts, value, ir_i32(ir, INT32_MIN));
    }
    return reals;
}

/* Clears the bits that alignment drops, and all of a subnormal. */
static Value align_real(const Ir *ir, Value bits, Value exponent, Value dropped_at_zero)
{
    Value dropped = bits_max(ir, ir_sub(ir, dropped_at_zero, exponent), ir_i32(ir, 0), true);
    Value vanishes = ir_or(ir, ir_compare_with(ir, LLVMIntUGT, dropped, MANTISSA_BITS), equals(ir, exponent, 0));
    Value mask = ir_shl(ir, ir_i32(ir, -1), ir_select(ir, vanishes, ir_i32(ir, 31), dropped));
    return ir_bitcast(ir, ir_and(ir, bits, mask), ir->f32);
}

static Value double_power_of_two(const Ir *ir, Value exponent)
{
    Value biased = ir_resize(ir, ir_add_by(ir, exponent, DOUBLE_BIAS), ir->i64, false);
    return ir_bitcast(ir, ir_shl_by(ir, biased, 52), ir->f64);
}

/* The sums of two footprints meet at an exponent that is a multiple of four, with three bits to spare, and each is
 * rounded down. */
static Value join_sums(const Ir *ir, Value a, Value b, Value exponent, Value kept_bits)
{
    Value shared = ir_and_by(ir, ir_sub_by(ir, exponent, FLOAT_BIAS - 3), -4);
    Value last_bit = ir_sub(ir, ir_sub_by(ir, shared, 3), kept_bits);
    Value inverse = double_power_of_two(ir, bits_negate(ir, last_bit));
    Value sum = ir_fadd(ir, real_floor(ir, ir_fmul(ir, a, inverse)), real_floor(ir, ir_fmul(ir, b, inverse)));
    return ir_fmul(ir, sum, double_power_of_two(ir, last_bit));
}

static void add_reals(const Texture *texture, Filter filter, const Value *raw, const Weight *weights, Value is_first)
{
    const Ir *ir = texture->ir;
    Reals reals = decode_reals(texture, filter.channel, raw, weights);
    Value exponents[FOOTPRINT], top = reals.least_exponent, sum = NULL;
    for (unsigned i = 0; i < FOOTPRINT; i++) {
        exponents[i] = ir_and_by(ir, ir_lshr_by(ir, reals.bits[i], MANTISSA_BITS), 0xff);
        top = bits_max(ir, top, exponents[i], false);
    }
    Value dropped_at_zero = ir_add(ir, top, ir_sub(ir, ir_i32(ir, MANTISSA_BITS), reals.kept_bits));
    for (unsigned i = 0; i < FOOTPRINT; i++) {
        Value aligned = ir_fpcast(ir, align_real(ir, reals.bits[i], exponents[i], dropped_at_zero), ir->f64);
        /* Only zeros, infinities and NaNs are left without weight, and these must stay what they are. */
        Value factor = bits_max(ir, weights[i].share, ir_i32(ir, 1), true);
        Value product = ir_fmul(ir, aligned, real_from_integer(ir, factor, ir->f64));
        sum = sum ? ir_fadd(ir, sum, product) : product;
    }
    LLVMBasicBlockRef next = ir_if(ir, is_first);
    variable_set(ir, filter.real_sum, sum);
    variable_set(ir, filter.exponent, top);
    next = otherwise(ir, next);
    top = bits_max(ir, top, variable_get(ir, filter.exponent), false);
    variable_set(ir, filter.real_sum, join_sums(ir, variable_get(ir, filter.real_sum), sum, top, reals.kept_bits));
    variable_set(ir, filter.exponent, top);
    ir_continue_in(ir, next);
}

void filter_add(const Texture *texture, Filter filter, const Value *raw, const Weight *weights, Value is_first)
{
    const Ir *ir = texture->ir;
    LLVMBasicBlockRef next = ir_if(ir, is_kind(texture, filter.channel, CHANNEL_NORMALIZED));
    add_integers(texture, filter, raw, weights);
    next = otherwise(ir, next);
    add_reals(texture, filter, raw, weights, is_first);
    ir_continue_in(ir, next);
}

Value filter_result(const Texture *texture, Filter filter)
{
    const Ir *ir = texture->ir;
    Value result = ir_variable(ir, ir->i32);
    LLVMBasicBlockRef done = ir_if(ir, is_kind(texture, filter.channel, CHANNEL_NORMALIZED));
    variable_set(ir, result, decode_sum(texture, filter.channel, variable_get(ir, filter.whole_sum)));
    done = otherwise(ir, done);
    /* A nudge that is far below the sum's last bit makes rounding to nearest take halves away from zero. */
    Value sum = real_scale(ir, variable_get(ir, filter.real_sum), (1 + 0x1p-48) / TEXTURE_ONE);
    LLVMBasicBlockRef rounded =
        ir_if(ir, ir_compare_with(ir, LLVMIntULE, CHANNEL_FIELD(texture, filter.channel, kind), CHANNEL_FLOAT));
    variable_set(ir, result, replace_nan(ir, real_flush(ir, ir_fpcast(ir, sum, ir->f32), TYPE_F32), FLOAT_NAN));
    rounded = otherwise(ir, rounded);
    Value half = real_narrow(ir, sum, TYPE_F16, ROUND_NEAREST);
    variable_set(ir, result, replace_nan(ir, real_widen(ir, half, TYPE_F16), HALF_NAN));
    ir_continue_in(ir, rounded);
    ir_continue_in(ir, done);
    return variable_get(ir, result);
}
