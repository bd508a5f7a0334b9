/* Which compiler serves a target, for a program that wants to know at its start. The rules at the head of gpulink.h
 * hold here too. */
#ifndef GPULINK_COMPILER_H
#define GPULINK_COMPILER_H

#include "gpulink.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gpulink_compiler_info {
    char name[32];    /* "nvJitLink" or "LLVM" */
    char version[32]; /* "13.0", "22.1.8" */
    char path[4096];  /* of nvJitLink, or of gpulink's plugin */
} gpulink_compiler_info;

/* Finds the compiler that a link for this one target and with these options would use, and has it compile an empty
 * program, never from the cache. After a success, links can fail only through their inputs or a lack of resources, and
 * a worker is ready for the first. After a failure the log has every place that was tried. `info` may be NULL. */
GPULINK_API gpulink_status gpulink_compiler_open(const char *target, const char *const *options, gpulink_log *log,
                                                 gpulink_compiler_info *info);

#ifdef __cplusplus
}
#endif

#endif
