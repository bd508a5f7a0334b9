/* What surrounds every call: the driver's start, the thread's context, and its last error. */
#include "cuda/runtime/runtime.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

_Thread_local bool call_is_per_thread;
static _Thread_local cudaError_t last_error;

static enum { TRACE_NOTHING, TRACE_ERRORS, TRACE_CALLS } trace;

__attribute__((constructor)) static void read_trace_setting(void)
{
    const char *setting = getenv("GPULINK_TRACE");
    if (setting && *setting && !string_equal(setting, "off"))
        trace = string_equal(setting, "errors") ? TRACE_ERRORS : TRACE_CALLS;
}

typedef struct ErrorWords {
    cudaError_t error;
    const char *name, *text;
} ErrorWords;

static const ErrorWords *words_of(cudaError_t error)
{
    static const ErrorWords unknown = {0, "unrecognized error code", "unrecognized error code"};
    static const ErrorWords table[] = {
#define ERROR(name, value, text) {name, #name, text},
#include "cuda/runtime/errors.def"
#undef ERROR
    };
    for (const ErrorWords *words = table; words < table + COUNT_OF(table); words++) {
        if (words->error == error)
            return words;
    }
    return &unknown;
}

cudaError_t call_begin(Needs needs, bool is_per_thread)
{
    static atomic_bool is_started;
    call_is_per_thread = is_per_thread;
    if (needs != NEEDS_NOTHING && !is_started) {
        TRY(cuInit(0));
        is_started = true;
    }
    return needs == NEEDS_CONTEXT ? context_bind(&(CUcontext){NULL}) : cudaSuccess;
}

/* The driver has traced its own calls by now, and said why one failed. This adds the name that the program knows. */
cudaError_t call_end(const char *name, cudaError_t result)
{
    if (trace == TRACE_CALLS || (trace == TRACE_ERRORS && result == cudaErrorNotSupported))
        fprintf(stderr, "gpulink: %s = %s\n", name, words_of(result)->name);
    if (result != cudaSuccess && result != cudaErrorNotReady)
        last_error = result;
    return result;
}

cudaError_t call_refuse(const char *name)
{
    fprintf(stderr, "gpulink: %s = cudaErrorNotSupported\nerror: gpulink does not implement this call\n", name);
    return last_error = cudaErrorNotSupported;
}

GPULINK_API cudaError_t cudaPeekAtLastError(void)
{
    return last_error;
}

GPULINK_API cudaError_t cudaGetLastError(void)
{
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

GPULINK_API const char *cudaGetErrorName(cudaError_t error)
{
    return words_of(error)->name;
}

GPULINK_API const char *cudaGetErrorString(cudaError_t error)
{
    return words_of(error)->text;
}

cudaError_t runtime_version(int *version)
{
    REQUIRE(version);
    *version = runtime_release;
    return cudaSuccess;
}

cudaError_t driver_entry_point_of(const char *name, void **address, unsigned version, unsigned long long flags,
                                  unsigned *outcome)
{
    if (flags == cudaEnableDefault && call_is_per_thread)
        flags = cudaEnablePerThreadDefaultStream;
    return cuGetProcAddress_v2(name, address, (int)version, flags, (CUdriverProcAddressQueryResult *)outcome);
}

cudaError_t driver_entry_point(const char *name, void **address, unsigned long long flags, unsigned *outcome)
{
    return driver_entry_point_of(name, address, (unsigned)runtime_release, flags, outcome);
}
