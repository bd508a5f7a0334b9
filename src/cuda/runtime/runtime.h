/* The CUDA runtime, as a client of the driver API.
 *
 * Most calls are the driver's under another name, and calls.def passes those straight on. What the runtime adds is a
 * context that needs no asking for, each thread's last error, and the registry, which knows a program's kernels and
 * variables by their addresses on the host. */
#ifndef GPULINK_CUDA_RUNTIME_RUNTIME_H
#define GPULINK_CUDA_RUNTIME_RUNTIME_H

#include "base/common.h"
#include "cuda/runtime/driver_api.h"
#include "cuda/runtime/types.h"

/* Leaves the calling function with any failure. */
#define TRY(expression)                                                                                                \
    do {                                                                                                               \
        cudaError_t tried = (expression);                                                                              \
        if (tried != cudaSuccess)                                                                                      \
            return tried;                                                                                              \
    } while (0)
#define REQUIRE_OR(condition, error) TRY((condition) ? cudaSuccess : (error))
#define REQUIRE(condition) REQUIRE_OR(condition, cudaErrorInvalidValue)

/* The release that this library stands in for, as cudaRuntimeGetVersion gives it. */
extern const int runtime_release;

/* ---- The running call (call.c) ---- */

typedef enum Needs { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT } Needs;

/* Whether the running call is a twin, for which the null stream is the thread's own. */
extern _Thread_local bool call_is_per_thread;

cudaError_t call_begin(Needs needs, bool is_per_thread);

/* Keeps a failure as the thread's last error. */
cudaError_t call_end(const char *name, cudaError_t result);
cudaError_t call_refuse(const char *name);

static inline CUstream stream_meant(CUstream stream)
{
    return !stream && call_is_per_thread ? CU_STREAM_PER_THREAD : stream;
}

/* ---- Contexts (device.c) ---- */

/* The thread's current context, for which the primary one is made current if there is none. */
cudaError_t context_bind(CUcontext *context);

/* Waits for the primary context's work, if the runtime has used it. */
void context_wait(void);

/* ---- The registry (registry.c) ---- */

/* `function` is a kernel's address on the host, or a cudaKernel_t. Its code is loaded when it is first asked for. */
cudaError_t registry_kernel(const void *function, CUkernel *kernel);
/* The same kernel, in the current context. */
cudaError_t kernel_function(CUfunction *resolved, const void *function);

/* The way back, from a function of the current context. What the program did not register stands for itself. */
void *registry_host_function(CUfunction function);

cudaError_t registry_variable(const void *symbol, CUdeviceptr *address, size_t *size);

/* After a reset, tells the host where its managed variables are now. */
cudaError_t registry_renew_managed(void);

/* ---- Copies (copy.c) and arrays (texture.c) ---- */

/* When a copy or a fill happens. */
typedef struct Order {
    CUstream stream;
    bool blocks;
} Order;

/* These check a copy, and put it in the driver's terms or back. */
cudaError_t copy_describe(const cudaMemcpy3DParms *given, CUDA_MEMCPY3D *copy);
cudaError_t copy_describe_back(const CUDA_MEMCPY3D *given, cudaMemcpy3DParms *copy);

/* The address of `size` bytes at `offset` in a variable, which is the destination of a copy of `kind` or its source. */
cudaError_t copy_find_symbol(const void *symbol, size_t size, size_t offset, cudaMemcpyKind kind, bool is_destination,
                             void **address);

cudaError_t array_element_size(CUarray array, size_t *size);

/* ---- The function behind each row of calls.def, for both releases ---- */

/* Rows may share a function. NOLINTBEGIN(readability-redundant-declaration) */
#define CALL(name, needs, function, ...) cudaError_t function(__VA_ARGS__);
#define BARE(name, needs, function) cudaError_t function(void);
#define BLOCKING(name, function, ...) cudaError_t function(__VA_ARGS__, Order);
#define ORDERED CALL
#define TRANSFER BLOCKING
#define FORWARD(...)
#define FORWARD_BARE(...)
#define FORWARD_ORDERED(...)
#include "cuda/runtime/calls.def"
#undef CALL
#undef BARE
#undef BLOCKING
#undef ORDERED
#undef TRANSFER
#undef FORWARD
#undef FORWARD_BARE
#undef FORWARD_ORDERED
/* NOLINTEND(readability-redundant-declaration) */

#endif
