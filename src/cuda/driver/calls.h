/* Declares the function behind each row of calls.def, and the symbol that is exported for it. */
#ifndef GPULINK_CUDA_DRIVER_CALLS_H
#define GPULINK_CUDA_DRIVER_CALLS_H

#include "cuda/driver/types/graphs.h"
#include "cuda/driver/types/tensor_maps.h"
#include "cuda/driver/types/textures.h"

#include <gpulink/gpulink.h>

/* Rows may share a function. NOLINTBEGIN(readability-redundant-declaration) */
#define CALL(name, suffix, version, needs, function, ...)                                                              \
    CUresult function(__VA_ARGS__);                                                                                    \
    GPULINK_API CUresult name##suffix(__VA_ARGS__);
#define BARE(name, suffix, version, needs, function) CALL(name, suffix, version, needs, function, void)
#define ORDERED(name, suffix, version, twin, ...) CALL(name, suffix, version, __VA_ARGS__)
#define MISSING(...)
#define MISSING_ORDERED(...)
#include "cuda/driver/calls.def"
#undef CALL
#undef BARE
#undef ORDERED
#undef MISSING
#undef MISSING_ORDERED
/* NOLINTEND(readability-redundant-declaration) */

#endif
