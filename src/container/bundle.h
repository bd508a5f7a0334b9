/* Writes expanded pieces into an empty buffer, as one of the three kinds of bundle. */
#ifndef GPULINK_CONTAINER_BUNDLE_H
#define GPULINK_CONTAINER_BUNDLE_H

#include "base/buffer.h"
#include "container/container.h"

/* LLVM's, which takes code of any kind. A piece without a triple gets the usual one of its target. */
void offload_binary_write(const Pieces *pieces, Buffer *bundle);

/* clang's, of code for AMD targets. The second takes what the first wrote, and compresses it with zstd. */
void hip_bundle_write(Arena *arena, const Pieces *pieces, Buffer *bundle);
void hip_bundle_compress(Arena *arena, Bytes plain, Buffer *bundle);

/* A copy of the bytes under LZ4 or zstd. */
Bytes bundle_compress(Arena *arena, Compression compression, Bytes bytes);

/* NVIDIA's, of PTX and cubins whose targets begin with "sm_". Each is stored under its `compression`. */
void fatbin_write(Arena *arena, const Pieces *pieces, Buffer *fatbin);

/* LLVM's name for the family of a target. */
const char *bundle_triple(const char *target);
bool bundle_triple_suits(const char *triple, const char *target);

#endif
