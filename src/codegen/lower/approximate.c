/* The .approx instructions, within PTX's error bounds. Like the hardware, each has a core that knows no subnormals, and
 * scales around it when they matter. The cores are the machine's own, or minimax polynomials. */
#include "codegen/lower/bits.h"
#include "codegen/lower/floating.h"

#include <float.h>
#include <math.h>

enum { FRACTION_BITS = 23 };

/* ---- Portable cores ---- */

static Value polynomial(const Ir *ir, Value x, const float *coefficients, unsigned count)
{
    Value sum = real_like(x, coefficients[count - 1]);
    for (unsigned i = count - 1; i-- > 0;)
        sum = real_fma(ir, sum, x, real_like(x, coefficients[i]));
    return sum;
}

/* Within 1 ulp, and exact on integers. */
static Value power_of_two(const Ir *ir, Value x)
{
    static const float near_zero[] = {
        1, 0.693147182f, 0.240226477f, 0.0555033237f, 0.00961843692f, 0.0013398875f, 0.00015353362f};
    Value aligner = real_like(x, 0x1.8p23),
          aligned = ir_fadd(ir, x, aligner); /* the nearest integer, in the low bits */
    Value power = polynomial(ir, ir_fsub(ir, x, ir_fsub(ir, aligned, aligner)), near_zero, COUNT_OF(near_zero));
    Value exponent = ir_shl_by(ir, ir_bits(ir, aligned), FRACTION_BITS);
    power = ir_bitcast(ir, ir_add(ir, ir_bits(ir, power), exponent), ir->f32);
    power = ir_select(ir, real_compare_with(ir, LLVMRealOGE, x, -126), power, real_like(x, 0));
    Value is_in_range = real_compare_with(ir, LLVMRealOLT, x, 128);
    return ir_select(ir, is_in_range, power, ir_fadd(ir, x, real_like(x, INFINITY)));
}

/* x is 2^exponent * (1 + excess), with 1 + excess between the square roots of 1/2 and 2. */
static Value logarithm(const Ir *ir, Value x)
{
    enum { ROOT_OF_HALF = 0x3f3504f3 };
    static const float near_one[] = {1.44269502f,   -0.721347332f, 0.480910629f,  -0.360703677f, 0.287916243f,
                                     -0.238944829f, 0.215715617f,  -0.207269683f, 0.125836894f};
    Value bits = ir_bits(ir, x), exponent = ir_ashr_by(ir, ir_sub_by(ir, bits, ROOT_OF_HALF), FRACTION_BITS);
    Value reduced = ir_bitcast(ir, ir_sub(ir, bits, ir_shl_by(ir, exponent, FRACTION_BITS)), ir->f32);
    Value excess = ir_fsub(ir, reduced, real_like(x, 1)), whole = LLVMBuildSIToFP(ir->builder, exponent, ir->f32, "");
    Value result = real_fma(ir, polynomial(ir, excess, near_one, COUNT_OF(near_one)), excess, whole);
    result = ir_select(ir, real_compare_with(ir, LLVMRealOLT, x, INFINITY), result, x);
    result = ir_select(ir, real_compare_with(ir, LLVMRealOLT, x, 0), real_like(x, NAN), result);
    return ir_select(ir, real_is_smaller(ir, x, FLT_MIN), real_like(x, -INFINITY), result);
}

/* From -1/4 to 1/4 of a turn. */
static Value sine_of_turns(const Ir *ir, Value turns)
{
    static const float odd_terms[] = {6.28318548f, -41.3416786f, 81.6022339f, -76.5749893f, 39.7109184f};
    Value size =
        ir_fmul(ir, polynomial(ir, ir_fmul(ir, turns, turns), odd_terms, COUNT_OF(odd_terms)), real_abs(ir, turns));
    size = ir_select(ir, real_compare_with(ir, LLVMRealOGT, size, 1), real_like(size, 1), size);
    return real_with_sign(ir, size, turns);
}

/* These two take a fraction of a turn, from -1/2 to 1/2. */
static Value sine(const Ir *ir, Value fraction)
{
    Value turns = real_flush(ir, fraction, TYPE_F32), half = real_with_sign(ir, real_like(turns, 0.5), turns);
    Value is_near_zero = real_is_smaller(ir, turns, 0.25);
    return sine_of_turns(ir, ir_select(ir, is_near_zero, turns, ir_fsub(ir, half, turns)));
}

static Value cosine(const Ir *ir, Value fraction)
{
    return sine_of_turns(ir, ir_fsub(ir, real_like(fraction, 0.25), real_abs(ir, fraction)));
}

/* The reciprocal and the roots are IEEE operations, which need no help with subnormals. */
static Value exact_form(const Ir *ir, Approximation function, Value x)
{
    if (function != APPROXIMATE_RCP)
        x = ir_intrinsic(ir, "llvm.sqrt", VALUES(x));
    return function == APPROXIMATE_SQRT ? x : ir_fdiv(ir, real_like(x, 1), x);
}

static Value flushing_form(const Lowering *lowering, Approximation function, Value x)
{
    const Ir *ir = lowering->ir;
    Value native = NATIVE_FORM(lowering->machine, approximate, ir, function, x);
    if (native)
        return native;
    switch (function) {
    case APPROXIMATE_EX2: return power_of_two(ir, x);
    case APPROXIMATE_LG2: return logarithm(ir, x);
    case APPROXIMATE_SIN: return sine(ir, real_fraction_of_turn(ir, x));
    case APPROXIMATE_COS: return cosine(ir, real_fraction_of_turn(ir, x));
    case APPROXIMATE_RCP: return real_flush(ir, exact_form(ir, function, real_flush(ir, x, TYPE_F32)), TYPE_F32);
    default: return exact_form(ir, function, real_flush(ir, x, TYPE_F32));
    }
}

/* ---- Subnormals ---- */

static bool has_native_cores(const Lowering *lowering)
{
    return lowering->machine->native && lowering->machine->native->approximate;
}

/* What to multiply a divisor by, so that neither it nor its reciprocal is subnormal. */
static Value divisor_scale(const Ir *ir, Value divisor)
{
    Value is_huge = real_compare_with(ir, LLVMRealOGT, real_abs(ir, divisor), 0x1p126);
    Value scale = ir_select(ir, is_huge, real_like(divisor, 0.25), real_like(divisor, 1));
    return ir_select(ir, real_is_smaller(ir, divisor, FLT_MIN), real_like(divisor, 0x1p24), scale);
}

static Value add_if(const Ir *ir, Value condition, Value x, double amount)
{
    return ir_fadd(ir, x, ir_select(ir, condition, real_like(x, amount), real_like(x, 0)));
}

static Value gradual_form(const Lowering *lowering, Approximation function, Value x)
{
    const Ir *ir = lowering->ir;
    if (function == APPROXIMATE_SIN || function == APPROXIMATE_COS)
        return flushing_form(lowering, function, x);
    if (function == APPROXIMATE_EX2) {
        Value underflows = real_compare_with(ir, LLVMRealOLT, x, -126);
        return real_scale_if(ir, underflows, flushing_form(lowering, function, add_if(ir, underflows, x, 64)), 0x1p-64);
    }
    if (function != APPROXIMATE_LG2 && !has_native_cores(lowering))
        return exact_form(ir, function, x);
    if (function == APPROXIMATE_RCP) {
        Value scale = divisor_scale(ir, x);
        return ir_fmul(ir, flushing_form(lowering, function, ir_fmul(ir, x, scale)), scale);
    }
    if (!floating_may_be_subnormal(lowering, 1, TYPE_F32))
        return flushing_form(lowering, function, x);
    Value is_tiny = real_is_smaller(ir, x, FLT_MIN);
    Value scaled = flushing_form(lowering, function, real_scale_if(ir, is_tiny, x, 0x1p24));
    if (function == APPROXIMATE_LG2)
        return add_if(ir, is_tiny, scaled, -24);
    return real_scale_if(ir, is_tiny, scaled, function == APPROXIMATE_SQRT ? 0x1p-12 : 0x1p12);
}

/* ---- Instructions ---- */

/* 1 - 2 / (e^2x + 1), which cancels near zero, where two terms of the series do. */
static Value hyperbolic_tangent(const Lowering *lowering, Value x)
{
    const Ir *ir = lowering->ir;
    Value one = real_like(x, 1), size = real_abs(ir, x);
    Value power = flushing_form(lowering, APPROXIMATE_EX2, real_scale(ir, size, 2 * M_LOG2E));
    Value far = real_fma(ir, flushing_form(lowering, APPROXIMATE_RCP, ir_fadd(ir, power, one)), real_like(x, -2), one);
    Value near = ir_fmul(ir, size, real_fma(ir, ir_fmul(ir, x, x), real_like(x, -1.0 / 3), one));
    return real_with_sign(ir, ir_select(ir, real_compare_with(ir, LLVMRealOLT, size, 0x1p-4), near, far), x);
}

/* With .ftz, only the upper words of the source and the result count. */
static Value double_form(const Ir *ir, Approximation function, Value x, bool flushes)
{
    if (!flushes)
        return exact_form(ir, function, x);
    const int64_t upper_word = (int64_t)0xffffffff00000000;
    x = real_flush(ir, ir_and_by(ir, ir_bits(ir, x), upper_word), TYPE_F64);
    Value result = real_flush(ir, exact_form(ir, function, x), TYPE_F64);
    return ir_and_by(ir, ir_select(ir, real_is_nan(ir, result), ir_i64(ir, INT64_MAX), ir_bits(ir, result)),
                     upper_word);
}

static Approximation function_of(Opcode opcode)
{
    switch (opcode) {
    case OP_RCP: return APPROXIMATE_RCP;
    case OP_SQRT: return APPROXIMATE_SQRT;
    case OP_RSQRT: return APPROXIMATE_RSQRT;
    case OP_LG2: return APPROXIMATE_LG2;
    case OP_SIN: return APPROXIMATE_SIN;
    case OP_COS: return APPROXIMATE_COS;
    default: return APPROXIMATE_EX2;
    }
}

static Value approximate_lane(const Lowering *lowering, Value x, Type type, bool flushes)
{
    Approximation function = function_of(current_opcode(lowering));
    if (type == TYPE_F64)
        return double_form(lowering->ir, function, x, flushes);
    Value result = current_opcode(lowering) == OP_TANH ? hyperbolic_tangent(lowering, x)
                   : flushes || type == TYPE_F16       ? flushing_form(lowering, function, x)
                                                       : gradual_form(lowering, function, x);
    return real_narrow(lowering->ir, result, type, ROUND_NEAREST);
}

void lower_approximate(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    take(lowering, "approx");
    bool flushes = take(lowering, "ftz");
    Type type = take_type(lowering);
    Value source = read_source(lowering, 1, type), lanes[2];
    if (take(lowering, "2pi")) { /* the angle is in turns already */
        Value fraction = real_nearest_remainder(ir, source);
        write_result(lowering, current_opcode(lowering) == OP_SIN ? sine(ir, fraction) : cosine(ir, fraction), type);
        return;
    }
    for (unsigned i = 0; i < type_info[type].lanes; i++)
        lanes[i] = approximate_lane(lowering, floating_lane(ir, source, type, i), type_info[type].lane, flushes);
    write_result(lowering, bits_join(ir, lanes, type_info[type].lanes), type);
}

/* div.approx multiplies by a reciprocal that is zero for a divisor above 2^126, and programs can see that. */
void approximate_divide(Lowering *lowering, bool over_full_range)
{
    const Ir *ir = lowering->ir;
    bool flushes = take(lowering, "ftz");
    Type type = take_type(lowering);
    Value a = floating_source(lowering, 1, type, flushes), b = floating_source(lowering, 2, type, flushes), quotient;
    if (!has_native_cores(lowering)) {
        Value is_huge = real_compare_with(ir, LLVMRealOGT, real_abs(ir, b), 0x1p126);
        b = over_full_range ? b : real_scale_if(ir, is_huge, b, INFINITY);
        quotient = ir_fdiv(ir, a, b);
        if (flushes && !lowering->machine->flushes_subnormals) {
            write_result(lowering, real_flush_quotient(ir, quotient, a, b), type);
            return;
        }
    } else {
        Value scale = over_full_range ? divisor_scale(ir, b)
                      : flushes ? real_like(b, 1)
                                : ir_select(ir, real_is_smaller(ir, b, FLT_MIN), real_like(b, 0x1p24), real_like(b, 1));
        Value reciprocal = flushing_form(lowering, APPROXIMATE_RCP, ir_fmul(ir, b, scale));
        quotient = ir_fmul(ir, ir_fmul(ir, a, scale), reciprocal);
    }
    write_result(lowering, flushes ? floating_flush(lowering, quotient, type) : quotient, type);
}
