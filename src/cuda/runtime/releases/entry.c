/* The exported symbols of one release, made from calls.def and missing.def. */
#include "cuda/common/parameters.h"
#include "cuda/runtime/runtime.h"

const int runtime_release = RUNTIME_MAJOR == 12 ? 12090 : 13000;

/* Passes a stream as the call means it, and anything else as it is. */
#define AS_MEANT(type, name)                                                                                           \
    _Generic(name, CUstream: stream_meant(_Generic(name, CUstream: name, default: NULL)), default: name)

#define ENTRY(symbol, parameters, is_per_thread, needs, work)                                                          \
    GPULINK_API cudaError_t symbol parameters                                                                          \
    {                                                                                                                  \
        cudaError_t result = call_begin(NEEDS_##needs, is_per_thread);                                                 \
        return call_end(#symbol, result ? result : work);                                                              \
    }
#define TYPED_ENTRY(symbol, is_per_thread, needs, function, ...)                                                       \
    ENTRY(symbol, (EACH(AS_PARAMETER, __VA_ARGS__)), is_per_thread, needs, function(EACH(AS_MEANT, __VA_ARGS__)))

#define CALL(name, needs, function, ...) TYPED_ENTRY(name, false, needs, function, __VA_ARGS__)
#define BARE(name, needs, function) ENTRY(name, (void), false, needs, function())
#define ORDERED(name, needs, function, ...)                                                                            \
    TYPED_ENTRY(name, false, needs, function, __VA_ARGS__)                                                             \
    TYPED_ENTRY(name##_ptsz, true, needs, function, __VA_ARGS__)

/* The driver's function is declared anew for each row, with that row's types. */
#define DRIVER_FUNCTION(name, symbol, ...) cudaError_t driver_##name(__VA_ARGS__) __asm__(#symbol);
#define FORWARD(name, needs, symbol, ...)                                                                              \
    DRIVER_FUNCTION(name, symbol, __VA_ARGS__) CALL(name, needs, driver_##name, __VA_ARGS__)
#define FORWARD_BARE(name, needs, symbol) DRIVER_FUNCTION(name, symbol, void) BARE(name, needs, driver_##name)
#define FORWARD_ORDERED(name, needs, symbol, ...)                                                                      \
    DRIVER_FUNCTION(name, symbol, __VA_ARGS__) ORDERED(name, needs, driver_##name, __VA_ARGS__)

#define BLOCKING_ENTRY(symbol, is_per_thread, function, ...)                                                           \
    ENTRY(symbol, (EACH(AS_PARAMETER, __VA_ARGS__)), is_per_thread, CONTEXT,                                           \
          function(EACH(AS_ARGUMENT, __VA_ARGS__), (Order){stream_meant(NULL), true}))
#define QUEUED_ENTRY(symbol, is_per_thread, function, ...)                                                             \
    ENTRY(symbol, (EACH(AS_PARAMETER, __VA_ARGS__), CUstream stream), is_per_thread, CONTEXT,                          \
          function(EACH(AS_ARGUMENT, __VA_ARGS__), (Order){stream_meant(stream), false}))
#define BLOCKING(name, function, ...)                                                                                  \
    BLOCKING_ENTRY(name, false, function, __VA_ARGS__) BLOCKING_ENTRY(name##_ptds, true, function, __VA_ARGS__)
#define TRANSFER(name, function, ...)                                                                                  \
    BLOCKING(name, function, __VA_ARGS__)                                                                              \
    QUEUED_ENTRY(name##Async, false, function, __VA_ARGS__)                                                            \
    QUEUED_ENTRY(name##Async_ptsz, true, function, __VA_ARGS__)

#include "cuda/runtime/calls.def"

/* What nvcc's host code calls for kernel<<<...>>>. __cudaGetKernel has given it the kernel's own address. */
ORDERED(__cudaLaunchKernel, CONTEXT, kernel_launch, const void *, dim3, dim3, void **, size_t, CUstream)

#define MISSING(name)                                                                                                  \
    GPULINK_API cudaError_t name(void)                                                                                 \
    {                                                                                                                  \
        return call_refuse(#name);                                                                                     \
    }
#include "cuda/runtime/missing.def"
