/* .min and .max over words that may be integers or floats, for the instructions that reduce many of them. */
#ifndef GPULINK_CODEGEN_LOWER_EXTREME_H
#define GPULINK_CODEGEN_LOWER_EXTREME_H

#include "codegen/lower/bits.h"
#include "codegen/lower/lower.h"

typedef struct Extreme {
    Type type;
    bool is_maximum, of_magnitudes, keeps_nan;
} Extreme;

/* Takes .abs and .NaN. */
static inline Extreme take_extreme(Lowering *lowering, bool is_maximum, Type type)
{
    return (Extreme){type, is_maximum, take(lowering, "abs"), take(lowering, "NaN")};
}

static inline Value extreme_operand(const Ir *ir, Extreme extreme, Value word)
{
    return extreme.of_magnitudes ? ir_and_by(ir, word, INT32_MAX) : word;
}

static inline Value extreme_of_two(const Ir *ir, Extreme extreme, Value a, Value b)
{
    static const char *const intrinsics[2][2] = {{"llvm.minimumnum", "llvm.minimum"},
                                                 {"llvm.maximumnum", "llvm.maximum"}};
    if (!type_is_float(extreme.type))
        return (extreme.is_maximum ? bits_max : bits_min)(ir, a, b, type_is_signed(extreme.type));
    Value real = ir_intrinsic(ir, intrinsics[extreme.is_maximum][extreme.keeps_nan],
                              VALUES(ir_bitcast(ir, a, ir->f32), ir_bitcast(ir, b, ir->f32)));
    return ir_select(ir, ir_fcompare(ir, LLVMRealUNO, real, real), ir_i32(ir, INT32_MAX), ir_bits(ir, real));
}

#endif
