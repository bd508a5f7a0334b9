/* `gpulink exec` preloads this folder's libraries. Each takes over a few calls of one of NVIDIA's, and builds them from
 * others of the same library. They depend on nothing, as most processes never call them. */
#ifndef GPULINK_CUDA_STAND_IN_LIBRARIES_NEXT_H
#define GPULINK_CUDA_STAND_IN_LIBRARIES_NEXT_H

#include <dlfcn.h>
#include <stddef.h>

/* The function that this library hides, or NULL. Its library may have been opened for one caller alone, and is then
 * found among `names`, which NULL ends. */
static inline void *next_function(const char *symbol, const char *const *names)
{
    void *function = dlsym(RTLD_NEXT, symbol);
    for (; !function && *names; names++) {
        void *library = dlopen(*names, RTLD_LAZY | RTLD_NOLOAD);
        if (library) {
            function = dlsym(library, symbol);
            dlclose(library);
        }
    }
    return function;
}

#endif
