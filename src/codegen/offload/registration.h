/* llvm::offloading, which has no C API: embedding bundles, and registering images with a runtime. */
#ifndef GPULINK_CODEGEN_OFFLOAD_REGISTRATION_H
#define GPULINK_CODEGEN_OFFLOAD_REGISTRATION_H

#include "base/common.h"

#include <llvm-c/Types.h>

typedef enum Runtime { RUNTIME_OPENMP, RUNTIME_CUDA, RUNTIME_HIP } Runtime;

typedef struct Handle {
    LLVMValueRef address;
    const char *name; /* on the device */
    uint64_t size;    /* 0 for a kernel */
} Handle;

typedef struct Registration {
    Runtime runtime;
    const Bytes *images; /* CUDA and HIP take one */
    size_t image_count;
    const Handle *handles; /* NULL: the entries that the program has in its section llvm_offload_entries */
    size_t handle_count;
} Registration;

void registration_embed(LLVMModuleRef module, Bytes bundle);

/* Removes what registration_embed added, so that no later link registers it again. */
void registration_drop_embedded(LLVMModuleRef module);

/* Adds the images and a constructor. Returns NULL, or what went wrong, for LLVMDisposeMessage. */
char *registration_add(LLVMModuleRef module, const Registration *registration);

#endif
