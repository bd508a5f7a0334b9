/* A program that asks NVRTC for its cubin gets the PTX, which every call that takes a cubin takes too. */
#include "cuda/stand_in/libraries/next.h"

#include <gpulink/gpulink.h>

enum { NVRTC_SUCCESS = 0, NVRTC_ERROR_INTERNAL_ERROR = 11 };

static int call_nvrtc(const char *name, void *program, void *output)
{
    static const char *const releases[] = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2", NULL};
    int (*function)(void *, void *) = next_function(name, releases);
    return function ? function(program, output) : NVRTC_ERROR_INTERNAL_ERROR;
}

/* A compilation for a virtual architecture, or to LTO-IR, has no cubin, and programs tell that by a size of 0. */
GPULINK_API int nvrtcGetCUBINSize(void *program, size_t *size)
{
    int result = call_nvrtc("nvrtcGetCUBINSize", program, size);
    return result == NVRTC_SUCCESS && *size ? call_nvrtc("nvrtcGetPTXSize", program, size) : result;
}

GPULINK_API int nvrtcGetCUBIN(void *program, char *cubin)
{
    size_t size = 0;
    int result = call_nvrtc("nvrtcGetCUBINSize", program, &size);
    return result == NVRTC_SUCCESS && size ? call_nvrtc("nvrtcGetPTX", program, cubin) : result;
}
