/* LLD's ELF linker, from memory to memory. */
#ifndef GPULINK_CODEGEN_LLVM_LLD_H
#define GPULINK_CODEGEN_LLVM_LLD_H

#include "base/buffer.h"

typedef struct LldInput {
    const char *name; /* for LLD's messages */
    Bytes bytes;
} LldInput;

/* Links a shared object into the empty `image`. `flags` ends with NULL. Threads take turns. */
bool lld_link(const LldInput *inputs, size_t count, const char *const *flags, Buffer *image, Buffer *messages);

/* False once a fatal error has left LLD's global state behind; every later link in this process fails. */
bool lld_can_run(void);

#endif
