/* The comparison operators, which the video instructions share. */
#ifndef GPULINK_CODEGEN_LOWER_COMPARE_H
#define GPULINK_CODEGEN_LOWER_COMPARE_H

#include "codegen/lower/lower.h"

LLVMIntPredicate take_integer_comparison(Lowering *lowering, bool is_signed);

#endif
