/* Matrix multiplication across a wave: RDNA's WMMA and CDNA's MFMA. Both ignore EXEC. Products are
   summed in double and rounded once; the manuals do not say in which order hardware adds. */
#include "wave.h"

#include <math.h>
#include <stdlib.h>

enum { RESULT, LEFT, RIGHT, ADDEND };
enum { MAX_RESULT_REGISTERS = 32 };
/* Bits of the variant. */
enum { HIGH_HALF = 1, SHORT_MANTISSA = 2, NEGATE_LEFT = 4, NEGATE_RIGHT = 8, NEGATE_ADDEND = 16, FLUSHES = 32 };

/* Where an element lies: the lane, and its index among that lane's elements of the operand. */
typedef struct Place {
    unsigned lane, item;
} Place;

static double read_element(const Wave *wave, const Operand *operand, Place place)
{
    unsigned width = type_bits(operand->type), bit = place.item * width;
    uint64_t bits = wave_read_scalar(wave, operand);
    if (operand->kind == OPERAND_VECTOR) {
        bits = wave_vector(wave, operand, bit / 32)[place.lane] >> (bit % 32);
        if (width == 64)
            bits |= (uint64_t)wave_vector(wave, operand, bit / 32 + 1)[place.lane] << 32;
    }
    bits = extend_as(bits, operand->type);
    return type_is_float(operand->type) ? format_decode(bits, operand->type) : (double)(int64_t)bits;
}

/* Element k of a row of the left matrix, or of a column of the right. */
static Place factor_place(const Wave *wave, const Instruction *instruction, unsigned block, unsigned line, unsigned k)
{
    if (wave->dispatch->gpu->family == RDNA3)
        return (Place){line, k};
    if (wave->dispatch->gpu->family == RDNA4) { /* the two halves of the wave take turns, with runs of elements */
        unsigned run = type_bits(instruction->operands[LEFT].type) == 16 ? 4 : instruction->matrix.depth / 2;
        return (Place){line + 16 * (k / run % 2), k % run + run * (k / run / 2)};
    }
    unsigned rows = instruction->matrix.rows, blocks = instruction->matrix.blocks;
    unsigned per_lane = instruction->matrix.depth * rows * blocks / MAX_LANES;
    return (Place){line + rows * (block + blocks * (k / per_lane)), k % per_lane};
}

static Place result_place(const Wave *wave, const Instruction *instruction, unsigned block, unsigned row,
                          unsigned column)
{
    unsigned size = instruction->matrix.rows, width = type_bits(instruction->operands[RESULT].type);
    if (wave->dispatch->gpu->family == RDNA4)
        return (Place){column + size * (row / 8), row % 8};
    if (wave->dispatch->gpu->family == RDNA3)
        return (Place){column + size * (row % 2),
                       width == 16 ? row / 2 * 2 + (instruction->variant & HIGH_HALF) : row / 2};
    /* Rows come in groups that lie in consecutive registers of one lane. */
    unsigned height = width == 64 ? 1 : 4, lanes_of_block = size * size / height;
    unsigned blocks_across = (MAX_LANES + lanes_of_block - 1) / lanes_of_block;
    unsigned groups_across = MAX_LANES / blocks_across / size, groups_down = size / (height * groups_across);
    if (width == 64 && size == 4)
        return (Place){column + size * (block + blocks_across * row), 0};
    return (Place){column + size * (row / height % groups_across + groups_across * (block % blocks_across)),
                   row % height + height * (row / (height * groups_across) + groups_down * (block / blocks_across))};
}

/* CDNA 2 knows no denormals in products of 16-bit floats. In products of f32, CDNA follows the mode. */
static double apply_denormal_rule(const Wave *wave, const Instruction *instruction, double value, unsigned which)
{
    Type type = instruction->operands[which].type;
    bool follows_mode = instruction->operands[LEFT].type == TYPE_F32 && !(instruction->variant & SHORT_MANTISSA);
    bool is_kept = follows_mode ? wave_mode_field(wave, MODE_DENORMAL_SHIFT, TYPE_F32) &
                                      (which == RESULT ? DENORMAL_KEEP_OUTPUT : DENORMAL_KEEP_INPUT)
                                : !(instruction->variant & FLUSHES);
    return is_kept ? value : flush_denormal(value, type);
}

static void read_factor(const Wave *wave, const Instruction *instruction, unsigned which, unsigned block,
                        double *factor)
{
    double sign = instruction->variant & (which == LEFT ? NEGATE_LEFT : NEGATE_RIGHT) ? -1 : 1;
    for (unsigned line = 0; line < instruction->matrix.rows; line++)
        for (unsigned k = 0; k < instruction->matrix.depth; k++) {
            double value =
                read_element(wave, &instruction->operands[which], factor_place(wave, instruction, block, line, k));
            if ((instruction->variant & SHORT_MANTISSA) && !isnan(value))
                value = float_from_bits(float_bits((float)value) & ~(uint32_t)low_bits(13));
            *factor++ = sign * apply_denormal_rule(wave, instruction, value, which);
        }
}

static void check_halves_agree(Wave *wave, const Operand *operand)
{
    for (unsigned i = 0; i < operand->count; i++) {
        const uint32_t *lanes = wave_vector(wave, operand, i);
        if (memcmp(lanes, lanes + 16, 16 * sizeof *lanes) != 0)
            wave_fail(wave, FAULT_INSTRUCTION, "lanes 16 to 31 of a WMMA factor do not repeat lanes 0 to 15");
    }
}

static void write_element(uint32_t *registers, unsigned lanes, const Instruction *instruction, Place place,
                          double value)
{
    Type type = instruction->operands[RESULT].type;
    unsigned width = type_bits(type), bit = place.item * width;
    if (instruction->matrix.clamp && !type_is_float(type))
        value = fmax(INT32_MIN, fmin(value, INT32_MAX));
    uint64_t bits = type_is_float(type) ? format_encode(value, type, ROUND_NEAREST) : (uint64_t)(int64_t)value;
    uint32_t *target = registers + (size_t)(bit / 32) * lanes + place.lane;
    *target = (uint32_t)((*target & ~(low_bits(width) << (bit % 32))) | bits << (bit % 32));
    if (width == 64)
        target[lanes] = (uint32_t)(bits >> 32);
}

static void execute_multiply(Wave *wave, const Instruction *instruction)
{
    const Operand *operands = instruction->operands;
    const unsigned size = instruction->matrix.rows, depth = instruction->matrix.depth;
    const size_t result_size = sizeof(uint32_t) * operands[RESULT].count * wave->lanes;
    double left[512] = {0}, right[512] = {0};
    uint32_t result[MAX_RESULT_REGISTERS * MAX_LANES];
    for (unsigned which = LEFT; which <= RIGHT && wave->dispatch->gpu->family == RDNA3; which++)
        check_halves_agree(wave, &operands[which]);
    memcpy(result, wave_vector(wave, &operands[RESULT], 0), result_size);
    for (unsigned block = 0; block < instruction->matrix.blocks; block++) {
        read_factor(wave, instruction, LEFT, block, left);
        read_factor(wave, instruction, RIGHT, block, right);
        for (unsigned row = 0; row < size; row++)
            for (unsigned column = 0; column < size; column++) {
                Place place = result_place(wave, instruction, block, row, column);
                double sum =
                    apply_denormal_rule(wave, instruction, read_element(wave, &operands[ADDEND], place), ADDEND);
                sum *= instruction->variant & NEGATE_ADDEND ? -1 : 1;
                for (unsigned k = 0; k < depth; k++)
                    sum = fma(left[row * depth + k], right[column * depth + k], sum);
                write_element(result, wave->lanes, instruction, place,
                              apply_denormal_rule(wave, instruction, sum, RESULT));
            }
    }
    memcpy(wave_vector(wave, &operands[RESULT], 0), result, result_size);
}

/* The three bits that negate: RDNA's integer forms use them to say signed, CDNA 3 has them only for f64. */
static bool apply_negation(Instruction *instruction, const Syntax *syntax)
{
    unsigned low = instruction->words[1] >> 29, high = instruction->words[0] >> 8 & 7;
    if (gpu_is_rdna(syntax->gpu) && !type_is_float(syntax->last)) {
        for (unsigned which = LEFT; which <= RIGHT; which++)
            if (low >> (which - LEFT) & 1)
                instruction->operands[which].type = syntax->last == TYPE_U8 ? TYPE_I8 : TYPE_I4;
        return true;
    }
    instruction->variant |= low * NEGATE_LEFT;
    if (gpu_is_rdna(syntax->gpu))
        return high == (low & 3);
    return (low == 0 || (syntax->last == TYPE_F64 && syntax->gpu->family == CDNA3)) &&
           !syntax_modifier(syntax, "cbsz") && !syntax_modifier(syntax, "abid");
}

/* The result's type, the shape and the factors' type: v_mfma_f32_16x16x4_4b_f16, or on CDNA 2
   v_mfma_f32_16x16x4bf16_1k. There are as many blocks as fill the result. */
bool matrix_bind(Instruction *instruction, const Syntax *syntax)
{
    const size_t prefix = strlen("v_mfma_");
    const Family family = syntax->gpu->family;
    if (strncmp(syntax->name, "v_mfma_", prefix) != 0 && strncmp(syntax->name, "v_wmma_", prefix) != 0)
        return false;
    Syntax typed = *syntax;
    char *rest = strchr(typed.name + prefix, '_');
    *rest = '\0';
    typed.first = type_from_word(typed.name + prefix);
    unsigned rows = instruction->matrix.rows = (unsigned)strtoul(rest + 1, &rest, 10);
    instruction->matrix.depth = (unsigned)strtoul(strchr(rest + 1, 'x') + 1, &rest, 10);
    if (family == CDNA2) {
        rest[strcspn(rest, "_")] = '\0';
        typed.last = type_from_word(rest);
    }
    if (typed.last == TYPE_NONE)
        return false;
    unsigned result_bits = 32 * MAX_LANES * instruction->operands[RESULT].count;
    instruction->matrix.blocks = family >= RDNA3 ? 1 : result_bits / type_bits(typed.first) / (rows * rows);
    instruction->matrix.clamp = syntax_modifier(syntax, "clamp") != NULL;
    instruction->variant = (strstr(syntax->name, "xf32") ? SHORT_MANTISSA : 0) |
                           (family == RDNA3 && (instruction->words[0] >> 13 & 1) ? HIGH_HALF : 0) |
                           (family == CDNA2 && type_bits(typed.last) == 16 ? FLUSHES : 0);
    instruction->execute = execute_multiply;
    return instruction_apply_signature(instruction, &typed, "d:ssd") && apply_negation(instruction, &typed);
}
