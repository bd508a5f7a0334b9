/* The formats of floats that came with sm_100, and stochastic rounding. Registers never have these types, so they are
 * known here by their modifiers alone. */
#ifndef GPULINK_CODEGEN_LOWER_NARROW_H
#define GPULINK_CODEGEN_LOWER_NARROW_H

#include "codegen/lower/lower.h"

typedef enum NarrowFormat { NARROW_E4M3, NARROW_E5M2, NARROW_E3M2, NARROW_E2M3, NARROW_E2M1, NARROW_F16 } NarrowFormat;

/* The i8 of .e4m3 with the value of the low bits of an i32, which are of one of the three formats without NaNs. */
Value narrow_to_e4m3(const Ir *ir, NarrowFormat format, Value bits);

/* The float that an i8 stands for. */
Value narrow_widen_ue8m0(const Ir *ir, Value byte);

/* Lowers a cvt that has one of these formats or .rs. False for any other. */
bool lower_narrow_conversion(Lowering *lowering);

#endif
