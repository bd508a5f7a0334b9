/* From coordinates to texels, and from gradients to a level of detail. */
#include "codegen/lower/texture.h"

/* A position keeps one bit more than a fraction has, by which it is rounded. Its bound lies far past any edge. */
enum { POSITION_BITS = TEXTURE_FRACTION_BITS + 1, MAX_TEXELS = 1 << 20, MAX_NORMALIZED = 64 };

/* ---- One axis ---- */

/* How many bits a normalized coordinate keeps after the point. The longest side decides. A depth counts four times, and
 * alone decides for z. */
static Value coordinate_bits(const Texture *texture, AxisInput input)
{
    const Ir *ir = texture->ir;
    Value longest = ir_i32(ir, 0);
    for (unsigned axis = input.index == 2 ? 2 : 0; axis < 2u + input.is_of_volume; axis++) {
        Value side = ir_lshr(ir, TEXTURE_FIELD(texture, size[axis]), input.level);
        longest = bits_max(ir, longest, ir_mul_by(ir, side, axis == 2 ? 4 : 1), false);
    }
    Value fewer = ir_select(ir, ir_compare_with(ir, LLVMIntUGT, longest, 1 << 13), ir_i32(ir, 22), ir_i32(ir, 21));
    return ir_select(ir, ir_compare_with(ir, LLVMIntUGT, longest, 1 << 16), ir_i32(ir, 23), fewer);
}

/* The coordinate is cut to those bits, and then scaled exactly. */
static Value normalized_position(const Texture *texture, AxisInput input, Value repeats)
{
    const Ir *ir = texture->ir;
    Value x = input.coordinate;
    if (!input.is_centered) {
        Value periods = ir_intrinsic(ir, "llvm.trunc", VALUES(real_scale(ir, x, 0.5)));
        x = ir_select(ir, repeats, ir_fsub(ir, x, ir_fadd(ir, periods, periods)), x);
    }
    Value bits = coordinate_bits(texture, input);
    Value cut = real_floor(ir, ir_fmul(ir, real_tame(ir, x, MAX_NORMALIZED), real_power_of_two(ir, bits)));
    if (input.is_centered)
        cut = ir_fadd(ir, cut, real_power_of_two(ir, ir_sub_by(ir, bits, 1)));
    Value scale = ir_fmul(ir, real_from_integer(ir, input.size, ir->f32),
                          real_power_of_two(ir, ir_sub(ir, ir_i32(ir, POSITION_BITS), bits)));
    /* Only in a very wide texture can the position leave an i32, so only there is the bound lower. */
    Value bound = ir_fdiv(ir, real_like(x, (double)MAX_TEXELS * (1 << POSITION_BITS)), scale);
    cut = ir_select(ir, ir_fcompare(ir, LLVMRealOLT, real_abs(ir, cut), bound), cut, real_with_sign(ir, bound, cut));
    return real_to_i32(ir, real_floor(ir, ir_fmul(ir, ir_fpcast(ir, cut, ir->f64), ir_fpcast(ir, scale, ir->f64))));
}

/* Of the first texel and the fraction together. A filter takes texels to lie at their centres. */
static Value axis_position(const Texture *texture, AxisInput input, Value is_normalized, Value repeats)
{
    const Ir *ir = texture->ir;
    Value fine = ir_variable(ir, ir->i32);
    LLVMBasicBlockRef next = ir_if(ir, is_normalized);
    variable_set(ir, fine, normalized_position(texture, input, repeats));
    next = otherwise(ir, next);
    Value scaled = real_scale(ir, real_tame(ir, input.coordinate, MAX_TEXELS), 1 << POSITION_BITS);
    variable_set(ir, fine, real_to_i32(ir, real_floor(ir, scaled)));
    ir_continue_in(ir, next);

    Value shift = ir_select(ir, input.is_linear, ir_i32(ir, 1 - TEXTURE_ONE), ir_i32(ir, 0));
    Value kept = ir_select(ir, input.is_linear, ir_i32(ir, -1), ir_i32(ir, -TEXTURE_ONE));
    Value position = ir_and(ir, ir_ashr_by(ir, ir_add(ir, variable_get(ir, fine), shift), 1), kept);
    return input.offset ? ir_add(ir, position, ir_shl_by(ir, input.offset, TEXTURE_FRACTION_BITS)) : position;
}

/* Wraps or mirrors the indices in two variables. The quotient comes from floats, since integer division is slow; the
 * half that is added keeps it far enough from whole numbers to be right. */
static void repeat_indices(const Ir *ir, const Value *indices, Value size, Value mirrors)
{
    Value period = ir_select(ir, mirrors, ir_shl_by(ir, size, 1), size), first = variable_get(ir, indices[0]);
    Value inverse = ir_fdiv(ir, ir_real(ir->f32, 1), real_from_integer(ir, period, ir->f32));
    Value middle = ir_fadd(ir, real_from_integer(ir, first, ir->f32), ir_real(ir->f32, 0.5));
    first = ir_sub(ir, first, ir_mul(ir, real_to_i32(ir, real_floor(ir, ir_fmul(ir, middle, inverse))), period));
    Value second = ir_add_by(ir, first, 1);
    second = ir_select(ir, ir_compare(ir, LLVMIntEQ, second, period), ir_i32(ir, 0), second);
    Value last = ir_sub_by(ir, ir_shl_by(ir, size, 1), 1);
    variable_set(ir, indices[0], bits_min(ir, first, ir_sub(ir, last, first), true));
    variable_set(ir, indices[1], bits_min(ir, second, ir_sub(ir, last, second), true));
}

Axis texture_axis(const Texture *texture, AxisInput input)
{
    const Ir *ir = texture->ir;
    Value is_normalized = input.is_centered ? ir_constant(ir->i1, true)
                                            : ir_and(ir, TEXTURE_TEST(texture, is_normalized),
                                                     ir_not(ir, SAMPLER_TEST(texture, forces_unnormalized)));
    Value mode = SAMPLER_FIELD(texture, address_modes[input.index]);
    Value mirrors = equals(ir, mode, GPULINK_ADDRESS_MIRROR), has_border = equals(ir, mode, GPULINK_ADDRESS_BORDER);
    Value repeats = ir_and(ir, is_normalized, ir_or(ir, mirrors, equals(ir, mode, GPULINK_ADDRESS_WRAP)));

    Axis axis = {.position = axis_position(texture, input, is_normalized, repeats)};
    Value first = ir_ashr_by(ir, axis.position, TEXTURE_FRACTION_BITS);
    Value indices[] = {variable_from(ir, first), variable_from(ir, ir_add_by(ir, first, 1))};
    LLVMBasicBlockRef next = ir_if(ir, repeats);
    repeat_indices(ir, indices, input.size, mirrors);
    ir_continue_in(ir, next);
    for (unsigned i = 0; i < 2; i++) {
        Value index = variable_get(ir, indices[i]);
        axis.indices[i] = clamp_index(ir, index, input.size);
        axis.is_border[i] = ir_and(ir, has_border, ir_compare(ir, LLVMIntUGE, index, input.size));
    }
    /* Where clamping gives the same texel twice, the first has all the weight. That shows in how weights round. */
    Value is_split =
        ir_or(ir, ir_or(ir, repeats, has_border), ir_compare(ir, LLVMIntNE, axis.indices[0], axis.indices[1]));
    axis.fraction = ir_select(ir, is_split, ir_and_by(ir, axis.position, TEXTURE_ONE - 1), ir_i32(ir, 0));
    return axis;
}

/* ---- Cubes. The faces are +x, -x, +y, -y, +z and -z. ---- */

static Value negate_if(const Ir *ir, Value condition, Value x)
{
    return ir_select(ir, condition, real_negate(ir, x), x);
}

static Value larger(const Ir *ir, Value a, Value b)
{
    return ir_select(ir, ir_fcompare(ir, LLVMRealOGT, a, b), a, b);
}

static Value smaller(const Ir *ir, Value a, Value b)
{
    return ir_select(ir, ir_fcompare(ir, LLVMRealOGT, a, b), b, a);
}

static Value face_axis(const Ir *ir, Value face)
{
    return ir_lshr_by(ir, face, 1);
}

static Value by_axis(const Ir *ir, Value axis, Value x, Value y, Value z)
{
    return ir_select(ir, equals(ir, axis, 0), x, ir_select(ir, equals(ir, axis, 1), y, z));
}

/* A tie goes to z, and then to y. */
CubePoint cube_point(const Ir *ir, const Value *direction)
{
    Value x = direction[0], y = direction[1], z = direction[2];
    Value y_wins = ir_fcompare(ir, LLVMRealUGE, real_abs(ir, y), real_abs(ir, x));
    Value z_wins = ir_fcompare(ir, LLVMRealUGE, real_abs(ir, z), real_abs(ir, ir_select(ir, y_wins, y, x)));
    Value axis = ir_select(ir, z_wins, ir_i32(ir, 2), ir_resize(ir, y_wins, ir->i32, false));
    Value major = by_axis(ir, axis, x, y, z), is_back = real_compare_with(ir, LLVMRealOLT, major, 0);
    return (CubePoint){.face = ir_or(ir, ir_shl_by(ir, axis, 1), ir_resize(ir, is_back, ir->i32, false)),
                       .s = by_axis(ir, axis, negate_if(ir, is_back, real_negate(ir, z)), x, negate_if(ir, is_back, x)),
                       .t = ir_select(ir, equals(ir, axis, 1), negate_if(ir, is_back, z), real_negate(ir, y)),
                       .major = real_abs(ir, major)};
}

/* In units of half a texel from the cube's centre, the texel is folded over the edge: what stuck out comes to lie on
 * the next face, and the distance of the old face shrinks by one. */
void cube_cross_edge(const Ir *ir, Value size, Value *texel)
{
    Value last = ir_sub_by(ir, size, 1), within[2], is_inside = ir_constant(ir->i1, true);
    for (unsigned i = 0; i < 2; i++) {
        Value centered = ir_sub(ir, ir_shl_by(ir, texel[i], 1), last);
        centered = bits_max(ir, bits_min(ir, centered, size, true), bits_negate(ir, size), true);
        within[i] = real_from_integer(ir, centered, ir->f32);
        is_inside = ir_and(ir, is_inside, ir_compare(ir, LLVMIntULT, texel[i], size));
    }
    Value axis = face_axis(ir, texel[2]), is_back = ir_resize(ir, texel[2], ir->i1, false);
    Value major = negate_if(ir, is_back, real_from_integer(ir, ir_select(ir, is_inside, size, last), ir->f32));
    Value s = negate_if(ir, is_back, within[0]), t = within[1];
    Value direction[] = {by_axis(ir, axis, major, within[0], s),
                         ir_select(ir, equals(ir, axis, 1), major, real_negate(ir, t)),
                         by_axis(ir, axis, real_negate(ir, s), negate_if(ir, is_back, t), major)};
    CubePoint point = cube_point(ir, direction);
    texel[0] = clamp_index(ir, ir_ashr_by(ir, ir_add(ir, real_to_i32(ir, point.s), last), 1), size);
    texel[1] = clamp_index(ir, ir_ashr_by(ir, ir_add(ir, real_to_i32(ir, point.t), last), 1), size);
    texel[2] = point.face;
}

/* ---- Gradients ---- */

/* The step over the cube's surface from a direction to the direction plus a gradient, in widths of a face. A step over
 * an edge is unfolded into the plane of the first face. */
static void cube_step(const Ir *ir, const Value *direction, const Value *gradient, Value *step)
{
    Value moved[3];
    for (unsigned i = 0; i < 3; i++)
        moved[i] = ir_fadd(ir, direction[i], gradient[i]);
    CubePoint from = cube_point(ir, direction), to = cube_point(ir, moved);
    for (unsigned i = 0; i < 3; i++)
        step[i] =
            real_scale(ir, ir_fsub(ir, ir_fdiv(ir, moved[i], to.major), ir_fdiv(ir, direction[i], from.major)), 0.5);
    Value old_axis = face_axis(ir, from.face), new_axis = face_axis(ir, to.face);
    Value down = by_axis(ir, old_axis, step[0], step[1], step[2]);
    Value crosses = ir_compare(ir, LLVMIntNE, old_axis, new_axis);
    for (unsigned i = 0; i < 3; i++) {
        Value unfolded = ir_fadd(ir, step[i], real_with_sign(ir, down, moved[i]));
        unfolded = ir_select(ir, equals(ir, new_axis, i), unfolded, step[i]);
        unfolded = ir_select(ir, equals(ir, old_axis, i), real_like(down, 0), unfolded);
        step[i] = ir_select(ir, crosses, unfolded, step[i]);
    }
}

/* The hardware's estimate of a length: the largest magnitude, 11/32 of the next and 1/4 of the least. */
static Value estimate_length(const Ir *ir, const Value *vector)
{
    Value a = real_abs(ir, vector[0]), b = real_abs(ir, vector[1]), c = real_abs(ir, vector[2]);
    Value high = larger(ir, a, b), low = smaller(ir, a, b);
    Value middle = larger(ir, low, smaller(ir, high, c));
    return ir_fadd(ir, ir_fadd(ir, larger(ir, high, c), real_scale(ir, middle, 11.0 / 32)),
                   real_scale(ir, smaller(ir, low, c), 0.25));
}

/* In 1/256, from the exponent and the next eight bits. The polynomial is a fit of log2(1 + f). */
static Value fixed_logarithm(const Ir *ir, Value x)
{
    static const double coefficients[] = {-0.08428, 0.32363, -0.67808, 1.43854};
    Value top = ir_lshr_by(ir, ir_bits(ir, real_tame(ir, x, 0x1p40)), 23 - TEXTURE_FRACTION_BITS);
    Value fraction = real_from_integer(ir, ir_and_by(ir, top, TEXTURE_ONE - 1), ir->f32);
    Value f = real_scale(ir, fraction, 1.0 / TEXTURE_ONE), sum = real_like(f, 0);
    for (size_t i = 0; i < COUNT_OF(coefficients); i++)
        sum = ir_fmul(ir, ir_fadd(ir, sum, real_like(f, coefficients[i])), f);
    Value rest = real_to_i32(ir, ir_fadd(ir, real_scale(ir, sum, TEXTURE_ONE), real_like(f, 0.97)));
    return ir_add(ir, ir_sub_by(ir, ir_and_by(ir, top, -TEXTURE_ONE), (int64_t)127 * TEXTURE_ONE), rest);
}

/* The longest of the two gradients and of their two diagonals, which count 11/16, decides. */
Value texture_gradient_level(const Texture *texture, const Lookup *lookup)
{
    const Ir *ir = texture->ir;
    bool is_cube = lookup->geometry.kind == GEOMETRY_CUBE;
    Value steps[2][3], sum[3], difference[3];
    for (unsigned k = 0; k < 2; k++) {
        memcpy(steps[k], lookup->gradients[k], sizeof steps[k]);
        if (is_cube)
            cube_step(ir, lookup->address.coordinates, lookup->gradients[k], steps[k]);
    }
    for (unsigned i = 0; i < 3; i++) {
        Value size = real_from_integer(ir, TEXTURE_FIELD(texture, size[is_cube ? 0 : i]), ir->f32);
        size = ir_select(ir, TEXTURE_TEST(texture, is_normalized), size, real_like(size, 1));
        for (unsigned k = 0; k < 2; k++)
            steps[k][i] = steps[k][i] ? ir_fmul(ir, steps[k][i], size) : real_like(size, 0);
        sum[i] = ir_fadd(ir, steps[0][i], steps[1][i]);
        difference[i] = ir_fsub(ir, steps[0][i], steps[1][i]);
    }
    Value side = larger(ir, estimate_length(ir, steps[0]), estimate_length(ir, steps[1]));
    Value diagonal = larger(ir, estimate_length(ir, sum), estimate_length(ir, difference));
    return fixed_logarithm(ir, larger(ir, real_scale(ir, diagonal, 11.0 / 16), side));
}
