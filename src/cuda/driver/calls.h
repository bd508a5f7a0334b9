/* Declares the function behind each row of calls.def. */
#ifndef GPULINK_CUDA_DRIVER_CALLS_H
#define GPULINK_CUDA_DRIVER_CALLS_H

#include "cuda/driver/types.h"

/* Rows may share a function. NOLINTBEGIN(readability-redundant-declaration) */
#define CALL(name, suffix, version, needs, function, ...) CUresult function(__VA_ARGS__);
#define BARE(name, suffix, version, needs, function) CUresult function(void);
#define ORDERED(name, suffix, version, twin, needs, function, ...) CUresult function(__VA_ARGS__);
#include "cuda/driver/calls.def"
#undef CALL
#undef BARE
#undef ORDERED
/* NOLINTEND(readability-redundant-declaration) */

#endif
