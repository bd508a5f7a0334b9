/* Bounds on input, well above real use. docs/targets.md states them. */
#ifndef GPULINK_BASE_BOUNDS_H
#define GPULINK_BASE_BOUNDS_H

#define LIMIT_INPUT_BYTES (2048ull << 20)
#define LIMIT_DECOMPRESSED_BYTES (1024ull << 20)
#define LIMIT_VARIABLE_BYTES (2048ull << 20)
#define LIMIT_CONSTANT_BYTES (64 << 10) /* of a program, as on NVIDIA's GPUs */
#define LIMIT_NESTING 256               /* of scopes, expressions and initialisers */
#define LIMIT_REGISTERS (1 << 24)       /* declared in one function */
#define LIMIT_RANGE_MEMBERS (1 << 16)   /* of name<N> for labels and variables in memory, in one module */
#define LIMIT_THREADS 1024              /* of the host */

#endif
