#ifndef GPULINK_CODEGEN_LOWER_TENSOR_COPY_H
#define GPULINK_CODEGEN_LOWER_TENSOR_COPY_H

#include "codegen/lower/lower.h"

/* The forms of cp that have .tensor. */
void lower_tensor_copy(Lowering *lowering);

#endif
