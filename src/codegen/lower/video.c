/* The video instructions, which compute on selected bytes, halves or words with a few bits to spare. Today's GPUs lack
 * the scalar ones, and the code that ptxas puts in their place strays from the manual. This follows that code. */
#include "codegen/lower/bits.h"
#include "codegen/lower/compare.h"

typedef struct Video {
    Opcode operation; /* of the scalar instruction; OP_VAVRG2 for both averages */
    bool result_is_signed, a_is_signed, b_is_signed, saturates;
    bool wraps_shift;
    LLVMIntPredicate comparison;
} Video;

typedef struct Field {
    unsigned position, width;
} Field;

static Opcode operation_of(Opcode opcode)
{
    switch (opcode) {
    case OP_VABSDIFF2:
    case OP_VABSDIFF4: return OP_VABSDIFF;
    case OP_VADD2:
    case OP_VADD4: return OP_VADD;
    case OP_VAVRG4: return OP_VAVRG2;
    case OP_VMAX2:
    case OP_VMAX4: return OP_VMAX;
    case OP_VMIN2:
    case OP_VMIN4: return OP_VMIN;
    case OP_VSET2:
    case OP_VSET4: return OP_VSET;
    case OP_VSUB2:
    case OP_VSUB4: return OP_VSUB;
    default: return opcode;
    }
}

static Video take_video(Lowering *lowering)
{
    Video video = {.operation = operation_of(current_opcode(lowering)), .comparison = LLVMIntEQ};
    if (video.operation == OP_VSET)
        video.comparison = take_integer_comparison(lowering, true);
    else
        video.result_is_signed = type_is_signed(take_type(lowering));
    video.a_is_signed = type_is_signed(take_type(lowering));
    video.b_is_signed = type_is_signed(take_type(lowering));
    if (video.operation == OP_VSET) /* this matters only to .min and .max */
        video.result_is_signed = video.a_is_signed;
    video.saturates = take(lowering, "sat");
    video.wraps_shift = TAKE_ONE_OF(lowering, "clamp", "wrap") == 1;
    return video;
}

static Value read_word(Lowering *lowering, unsigned index)
{
    return read_source(lowering, index, TYPE_B32);
}

static Value shift_amount(const Ir *ir, const Video *video, Value b)
{
    return video->wraps_shift ? ir_and_by(ir, b, 31) : bits_min(ir, b, ir_constant(LLVMTypeOf(b), 32), false);
}

/* The sources are signed, and wide enough for the result. */
static Value operate(const Ir *ir, const Video *video, Value a, Value b)
{
    switch (video->operation) {
    case OP_VADD: return ir_add(ir, a, b);
    case OP_VSUB: return ir_sub(ir, a, b);
    case OP_VABSDIFF: return bits_abs(ir, ir_sub(ir, a, b));
    case OP_VMIN: return bits_min(ir, a, b, true);
    case OP_VMAX: return bits_max(ir, a, b, true);
    case OP_VSHL: return ir_shl(ir, a, shift_amount(ir, video, b));
    case OP_VSHR: return ir_ashr(ir, a, shift_amount(ir, video, b));
    case OP_VSET: return ir_resize(ir, ir_compare(ir, video->comparison, a, b), LLVMTypeOf(a), false);
    default: { /* the average, with halves rounded away from zero */
        Value sum = ir_add(ir, a, b), is_positive = ir_compare_with(ir, LLVMIntSGE, sum, 0);
        return ir_ashr_by(ir, ir_add(ir, sum, ir_resize(ir, is_positive, LLVMTypeOf(a), false)), 1);
    }
    }
}

static Value replace_field(const Ir *ir, Value word, Value replacement, Field field)
{
    return bits_blend(ir, ir_i32(ir, ((1ll << field.width) - 1) << field.position), replacement, word);
}

static Value merge(const Ir *ir, Value word, Value value, Field field)
{
    return replace_field(ir, word, ir_shl_by(ir, value, field.position), field);
}

/* ---- Scalar ---- */

static Field selected_field(const Lowering *lowering, unsigned index)
{
    const char *selector = operand_at(lowering, index)->selector;
    unsigned width = selector[0] == 'b' ? 8 : selector[0] == 'h' ? 16 : 32;
    return (Field){width == 32 ? 0 : (unsigned)(selector[1] - '0') * width % 32, width};
}

static Value read_selected(Lowering *lowering, unsigned index, bool is_signed)
{
    const Ir *ir = lowering->ir;
    Field field = selected_field(lowering, index);
    return ir_resize(ir, bits_field(ir, read_word(lowering, index), field.position, field.width, is_signed), ir->i64,
                     is_signed);
}

static Value signed_low_word(const Ir *ir, Value value)
{
    return ir_resize(ir, ir_resize(ir, value, ir->i32, false), ir->i64, true);
}

/* Whole words count as signed, whatever their type. The types of the sources and the minus signs decide whether the
 * sum is scaled and saturated as signed; the type that the instruction names for it does not. */
static Value multiply_add(Lowering *lowering, const Video *video, Value a, Value b)
{
    const Ir *ir = lowering->ir;
    bool negates_product = operand_at(lowering, 1)->negated != operand_at(lowering, 2)->negated;
    bool negates_c = operand_at(lowering, 3)->negated;
    bool is_signed = video->a_is_signed || video->b_is_signed || negates_product || negates_c;
    Value c = signed_low_word(ir, read_word(lowering, 3));
    a = signed_low_word(ir, a);
    Value product = ir_mul(ir, a, signed_low_word(ir, b));
    Value sum = negates_product ? ir_sub(ir, c, product) : negates_c ? ir_sub(ir, product, c) : ir_add(ir, product, c);
    if (take(lowering, "po"))
        sum = ir_add_by(ir, sum, 1);
    int scale = TAKE_ONE_OF(lowering, "shr7", "shr15");
    if (scale >= 0)
        sum = bits_shift_right(ir, sum, ir_i32(ir, scale ? 15 : 7), is_signed);
    return video->saturates ? bits_saturate(ir, sum, true, 32, is_signed) : sum;
}

/* A shift keeps 34 bits, and is clamped to a word even if only a part is written. For the other operations a part takes
 * a negative value for a large one, and an unsigned word has no upper bound. */
static Value saturate(const Ir *ir, const Video *video, Value value, unsigned width)
{
    bool to_signed = video->result_is_signed;
    if (video->operation == OP_VSHL || video->operation == OP_VSHR)
        return signed_low_word(ir, bits_saturate(ir, bits_field(ir, value, 0, 34, true), true, 32, to_signed));
    if (width < 32)
        return bits_saturate(ir, value, false, width, to_signed);
    return bits_saturate(ir, value, true, to_signed ? 32 : 64, to_signed);
}

/* .min and .max compare 64 bits, in the sign of the result's type. Of a sum or difference they see only a word. */
static Value secondary_operation(Lowering *lowering, const Video *video, Value value)
{
    const Ir *ir = lowering->ir;
    int operation = TAKE_ONE_OF(lowering, "add", "min", "max");
    if (operation < 0)
        return value;
    Value c = ir_resize(ir, read_word(lowering, 3), ir->i64, video->result_is_signed);
    if (operation == 0)
        return ir_add(ir, value, c);
    if (video->operation == OP_VADD || video->operation == OP_VSUB)
        value = signed_low_word(ir, value);
    return (operation == 1 ? bits_min : bits_max)(ir, value, c, video->result_is_signed);
}

void lower_video(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    Video video = take_video(lowering);
    Field target = selected_field(lowering, 0);
    Value a = read_selected(lowering, 1, video.a_is_signed), b = read_selected(lowering, 2, video.b_is_signed), result;
    if (video.operation == OP_VMAD) {
        result = multiply_add(lowering, &video, a, b);
    } else {
        result = operate(ir, &video, a, b);
        if (video.saturates)
            result = saturate(ir, &video, result, target.width);
        result = secondary_operation(lowering, &video, result);
    }
    result = ir_resize(ir, result, ir->i32, false);
    if (target.width < 32) /* .h1 takes the upper half of the result, and every other part its lowest bits */
        result = (target.width == 16 ? replace_field : merge)(ir, read_word(lowering, 3), result, target);
    write_result(lowering, result, TYPE_B32);
}

/* ---- Two or four lanes ---- */

/* The lanes of both sources are numbered in a row, and a selector lists its choices from the highest lane down. */
static Value selected_lane(Lowering *lowering, unsigned index, unsigned lane, unsigned count, bool is_signed)
{
    const char *selector = operand_at(lowering, index)->selector;
    unsigned choice = selector[0] ? (unsigned)(selector[count - lane] - '0') : (index - 1) * count + lane;
    unsigned width = 32 / count;
    return bits_field(lowering->ir, read_word(lowering, choice < count ? 1 : 2), choice % count * width, width,
                      is_signed);
}

void lower_video_simd(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    const char *mnemonic = lowering->instruction->mnemonic->text, *mask = operand_at(lowering, 0)->selector;
    unsigned count = mnemonic[strcspn(mnemonic, ".") - 1] == '2' ? 2 : 4, width = 32 / count;
    Video video = take_video(lowering);
    bool accumulates = take(lowering, "add");
    Value result = read_word(lowering, 3);
    for (unsigned lane = 0; lane < count; lane++) {
        if (mask[0] && !strchr(mask, (int)('0' + lane)))
            continue;
        Value a = selected_lane(lowering, 1, lane, count, video.a_is_signed);
        Value value = operate(ir, &video, a, selected_lane(lowering, 2, lane, count, video.b_is_signed));
        if (video.saturates)
            value = bits_saturate(ir, value, true, width, video.result_is_signed);
        result = accumulates ? ir_add(ir, result, value) : merge(ir, result, value, (Field){lane * width, width});
    }
    write_result(lowering, result, TYPE_B32);
}
