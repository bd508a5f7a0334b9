/* Declares the function behind each row of calls.def. */
#ifndef GPULINK_LIBCUDA_CALLS_H
#define GPULINK_LIBCUDA_CALLS_H

#include "libcuda/types.h"

/* Rows may share a function. NOLINTBEGIN(readability-redundant-declaration) */
#define CALL(name, suffix, version, needs, function, ...) CUresult function(__VA_ARGS__);
#define BARE(name, suffix, version, needs, function) CUresult function(void);
#define ORDERED(name, suffix, version, twin, needs, function, ...) CUresult function(__VA_ARGS__);
#include "libcuda/calls.def"
#undef CALL
#undef BARE
#undef ORDERED
/* NOLINTEND(readability-redundant-declaration) */

#endif
