/* The compiler of a target, and its identity for cache keys. */
#ifndef GPULINK_SESSION_TOOLCHAIN_H
#define GPULINK_SESSION_TOOLCHAIN_H

#include "cache/cache.h"
#include "target/nvjitlink.h"
#include "target/target.h"

#include <limits.h>

/* Zero is a toolchain that is not open. */
typedef struct Toolchain {
    bool is_open;
    CacheKey identity;             /* of gpulink and the compiler */
    Nvjitlink nvjitlink;           /* for NVIDIA */
    char nvjitlink_file[PATH_MAX]; /* known once it is identified; "" if the file is gone */
} Toolchain;

/* The identity of gpulink itself. */
CacheKey toolchain_library_key(void);

gpulink_status toolchain_open(Toolchain *toolchain, const Target *target, const Cache *cache, gpulink_log *log);

/* The identity to look results up by. Loading nvJitLink takes longer than all the rest of a warm link, so this leaves
 * it closed if the cache remembers which library the same search found, and that file has not changed. Store results
 * by the identity of the open toolchain. */
gpulink_status toolchain_identify(Toolchain *toolchain, const Target *target, const Cache *cache, gpulink_log *log,
                                  CacheKey *identity);

#endif
