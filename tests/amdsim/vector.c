/* Executes vector ALU instructions: reads and widens the sources, calls the operation, and narrows and writes
   the results. */
#include "vector.h"

#include <fenv.h>
#include <math.h>

static void load_registers(const Wave *wave, const Operand *operand, Value *values)
{
    const unsigned count = wave->lanes;
    const uint32_t *low = wave_vector(wave, operand, 0), *high = low + count;
    if (operand->count > 1)
        for (unsigned lane = 0; lane < count; lane++)
            values[lane].bits = low[lane] | (uint64_t)high[lane] << 32;
    else
        for (unsigned lane = 0; lane < count; lane++)
            values[lane].bits = low[lane];
}

/* Returns the lanes that may still write. */
static uint64_t apply_lane_map(const Wave *wave, const LaneMap *map, Value *values)
{
    Value before[MAX_LANES];
    uint64_t written = map->written, readable = map->fetch_inactive ? UINT64_MAX : wave_exec(wave);
    memcpy(before, values, wave->lanes * sizeof *values);
    for (unsigned lane = 0; lane < wave->lanes; lane++) {
        bool valid = map->source[lane] >= 0 && (readable >> map->source[lane] & 1);
        values[lane].bits = valid ? before[map->source[lane]].bits : 0;
        if (!valid && !map->zero_if_invalid)
            written &= ~(UINT64_C(1) << lane);
    }
    return written;
}

static void apply_modifiers(const Operand *operand, Value *values, unsigned count)
{
    const unsigned bits = type_bits(operand->type), shift = operand->shift, width = operand->width;
    if (width)
        for (unsigned lane = 0; lane < count; lane++)
            values[lane].bits = extend(values[lane].bits >> shift, width, operand->sign_extend);
    const uint64_t sign = UINT64_C(1) << (bits - 1), flipped = operand->negate ? sign : 0;
    const uint64_t kept = low_bits(bits) & ~(operand->absolute ? sign : 0),
                   extended = type_is_signed(operand->type) ? sign : 0;
    bool is_whole_register = operand->kind == OPERAND_VECTOR && !width && kept == low_bits(32 * operand->count);
    if (!is_whole_register || flipped || extended)
        for (unsigned lane = 0; lane < count; lane++)
            values[lane].bits = ((values[lane].bits & kept) ^ flipped ^ extended) - extended;
}

static bool keeps_denormals(const Wave *wave, const Instruction *instruction, Type type, unsigned direction)
{
    return !(instruction->vector.always_flush && type == TYPE_F32) &&
           (wave_mode_field(wave, MODE_DENORMAL_SHIFT, type) & direction);
}

static void flush_denormals(Value *values, unsigned count, Type type)
{
    const uint64_t sign = UINT64_C(1) << (type_bits(type) - 1),
                   exponent = (sign - 1) & ~low_bits(format_mantissa_bits(type));
    for (unsigned lane = 0; lane < count; lane++)
        if (!(values[lane].bits & exponent))
            values[lane].bits &= sign;
}

static void widen_floats(Value *values, unsigned count, Type type)
{
    /* The host's conversion is much faster, but would make a signalling NaN quiet. */
    uint32_t any_nan = 0;
    for (unsigned lane = 0; lane < count && type == TYPE_F32; lane++)
        any_nan |= (((uint32_t)values[lane].bits & INT32_MAX) + 0x7fffff) >> 31;
    if (type == TYPE_F32 && !any_nan)
        for (unsigned lane = 0; lane < count; lane++)
            values[lane].real = float_from_bits((uint32_t)values[lane].bits);
    else if (type != TYPE_F64)
        for (unsigned lane = 0; lane < count; lane++)
            values[lane].real = format_decode(values[lane].bits, type);
}

static void read_source(const Wave *wave, const Instruction *instruction, unsigned index, Lanes *lanes)
{
    const Operand *operand = &instruction->operands[instruction->result_count + index];
    Value *values = lanes->sources[index];
    const unsigned all = lanes->count, distinct = operand->kind == OPERAND_VECTOR ? all : 1;
    if (operand->type == TYPE_MASK) {
        uint64_t mask = wave_read_scalar(wave, operand);
        for (unsigned lane = 0; lane < all; lane++)
            values[lane].bits = mask >> lane & 1;
        return;
    }
    if (operand->kind != OPERAND_VECTOR)
        values[0].bits = wave_read_scalar(wave, operand);
    else
        load_registers(wave, operand, values);
    if (index == 0 && instruction->vector.lane_map)
        lanes->written &= apply_lane_map(wave, instruction->vector.lane_map, values);
    apply_modifiers(operand, values, distinct);
    if (type_is_float(operand->type)) {
        if (!keeps_denormals(wave, instruction, operand->type, DENORMAL_KEEP_INPUT))
            flush_denormals(values, distinct, operand->type);
        widen_floats(values, distinct, operand->type);
    }
    const Value first = values[0];
    for (unsigned lane = distinct; lane < all; lane++)
        values[lane] = first;
}

static void narrow_floats(const Wave *wave, Lanes *lanes, Type type, Rounding rounding)
{
    const Instruction *instruction = lanes->instruction;
    const unsigned count = lanes->count;
    Value *values = lanes->results[0];
    for (unsigned lane = 0; lane < count && instruction->vector.scale != 0; lane++)
        values[lane].real *= instruction->vector.scale;
    for (unsigned lane = 0; lane < count && instruction->vector.clamp; lane++)
        if (!isnan(values[lane].real) || (wave->mode & MODE_DX10_CLAMP))
            values[lane].real = values[lane].real > 0 ? fmin(values[lane].real, 1) : 0;
    if (type == TYPE_F32)
        for (unsigned lane = 0; lane < count; lane++)
            values[lane].bits = float_bits((float)values[lane].real);
    else
        for (unsigned lane = 0; lane < count; lane++)
            values[lane].bits = format_encode(values[lane].real, type, rounding);
    if (!keeps_denormals(wave, instruction, type, DENORMAL_KEEP_OUTPUT))
        flush_denormals(values, count, type);
}

static void compute(const Wave *wave, const Instruction *instruction, Lanes *lanes)
{
    static const int host_rounding[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    const Type result = instruction->operands[0].type;
    lanes->wave = wave;
    lanes->instruction = instruction;
    lanes->count = instruction->vector.is_scalar ? 1 : wave->lanes;
    lanes->type = instruction->operands[instruction->result_count].type;
    lanes->written = wave_exec(wave);
    for (unsigned i = instruction->result_count; i < instruction->operand_count; i++)
        read_source(wave, instruction, i - instruction->result_count, lanes);

    Rounding rounding = wave_mode_field(wave, MODE_ROUNDING_SHIFT, lanes->type == TYPE_F64 ? TYPE_F64 : result);
    if (rounding != ROUND_NEAREST)
        fesetround(host_rounding[rounding]);
    instruction->vector.compute(lanes);
    if (type_is_float(result))
        narrow_floats(wave, lanes, result, rounding);
    else if (instruction->vector.clamp && result != TYPE_MASK)
        for (unsigned lane = 0; lane < lanes->count; lane++)
            lanes->results[0][lane].bits = saturate((int64_t)lanes->results[0][lane].bits, result);
    if (rounding != ROUND_NEAREST)
        fesetround(FE_TONEAREST);
}

/* Lanes that do not write give zeros. */
static void write_mask(Wave *wave, const Lanes *lanes, unsigned index)
{
    uint64_t mask = 0;
    for (unsigned lane = 0; lane < lanes->count; lane++)
        mask |= lanes->results[index][lane].bits << lane;
    wave_write_scalar(wave, &lanes->instruction->operands[index], mask & lanes->written);
    if (lanes->instruction->vector.writes_exec)
        wave_set_exec(wave, mask & lanes->written);
}

static void write_part(const Operand *operand, const Lanes *lanes, uint32_t *target)
{
    uint32_t kept = operand->unused == UNUSED_KEEP ? (uint32_t)~(low_bits(operand->width) << operand->shift) : 0;
    FOR_EACH_LANE_IN (lane, lanes->written) {
        uint64_t bits = lanes->results[0][lane].bits & low_bits(type_bits(operand->type));
        target[lane] = (target[lane] & kept) |
                       (uint32_t)(extend(bits, operand->width, operand->unused == UNUSED_SIGN) << operand->shift);
    }
}

static void write_registers(Wave *wave, const Lanes *lanes)
{
    const Operand *operand = &lanes->instruction->operands[0];
    const Value *values = lanes->results[0];
    const unsigned count = lanes->count;
    for (unsigned i = 0; i < operand->count; i++) {
        uint32_t *target = wave_vector(wave, operand, i);
        if (operand->width) {
            write_part(operand, lanes, target);
        } else if (lanes->written == low_bits(count)) {
            for (unsigned lane = 0; lane < count; lane++)
                target[lane] = (uint32_t)(values[lane].bits >> (32 * i));
        } else {
            FOR_EACH_LANE_IN (lane, lanes->written)
                target[lane] = (uint32_t)(values[lane].bits >> (32 * i));
        }
    }
}

static void write_scalar(Wave *wave, const Lanes *lanes)
{
    const Operand *result = &lanes->instruction->operands[0];
    uint64_t bits = lanes->results[0][0].bits & low_bits(type_bits(result->type));
    if (result->type == TYPE_MASK)
        wave->scc = bits;
    else
        wave_write_scalar(wave, result, bits);
}

static void write_results(Wave *wave, const Lanes *lanes)
{
    for (unsigned i = 0; i < lanes->instruction->result_count; i++)
        if (lanes->instruction->vector.is_scalar)
            write_scalar(wave, lanes);
        else if (lanes->instruction->operands[i].type == TYPE_MASK)
            write_mask(wave, lanes, i);
        else
            write_registers(wave, lanes);
}

void vector_execute(Wave *wave, const Instruction *instruction)
{
    static Lanes first, second; /* static, so that the sources that an operation lacks are never undefined */
    compute(wave, instruction, &first);
    if (instruction->partner)
        compute(wave, instruction->partner, &second);
    write_results(wave, &first);
    if (instruction->partner)
        write_results(wave, &second);
}
