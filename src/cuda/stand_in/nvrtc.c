/* Preloaded by `gpulink exec` where the device runs no cubin: a program that asks NVRTC for its cubin gets the PTX,
 * which every call that takes a cubin takes too. All else is NVIDIA's NVRTC, which the program has loaded by then. */
#include <dlfcn.h>
#include <gpulink/gpulink.h>
#include <stddef.h>

enum { NVRTC_SUCCESS = 0, NVRTC_ERROR_INTERNAL_ERROR = 11 };

/* The next library may have been opened for one caller alone, and is then found by its name. */
static int call_nvrtc(const char *name, void *program, void *output)
{
    static const char *const releases[] = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2", NULL};
    int (*function)(void *, void *) = dlsym(RTLD_NEXT, name);
    for (const char *const *release = releases; !function && *release; release++) {
        void *library = dlopen(*release, RTLD_LAZY | RTLD_NOLOAD);
        if (library) {
            function = dlsym(library, name);
            dlclose(library);
        }
    }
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
