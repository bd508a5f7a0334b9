/* gpulink's own device runtime: the functions that kernels find in NVIDIA's libcudadevrt.a or in NVIDIA's driver. They
 * are written as PTX when a program needs them, and are offered to the linker like members of an archive. */
#ifndef GPULINK_PIPELINE_DEVICE_RUNTIME_H
#define GPULINK_PIPELINE_DEVICE_RUNTIME_H

#include "pipeline/build.h"

/* Whether the piece is the PTX of libcudadevrt.a, in a build that has gpulink's functions in its place. */
bool device_runtime_replaces(const Build *build, const Piece *piece);

/* Whether the piece is a cubin that leaves cudaGraphSetConditional to NVIDIA's driver, although one of gpulink's
 * devices is to load it. That driver knows nothing of gpulink's handles. */
bool device_runtime_must_link(const Build *build, const Piece *piece);

/* The modules that define what the build's units and members lack. */
Pieces device_runtime_pieces(Build *build);

/* ---- device_functions.c ---- */

/* A module of functions that need nothing of the host. */
typedef struct DeviceFunctions {
    const char *names[3]; /* without "cuda" or "__cudaCDP2" */
    const char *ptx;
    bool serves_nvidia; /* when one of gpulink's devices loads the program */
} DeviceFunctions;

enum { DEVICE_FUNCTION_MODULES = 3 };
extern const DeviceFunctions device_functions[DEVICE_FUNCTION_MODULES];

#define DEVICE_RUNTIME_HEADER ".version 6.0\n.target sm_30\n.address_size 64\n"

#endif
