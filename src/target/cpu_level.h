/* The instruction sets that CPU images are compiled for. A level fixes every feature that code may use, so its target
 * name is all that a cache key needs. The host's folder in host/ defines them. */
#ifndef GPULINK_TARGET_CPU_LEVEL_H
#define GPULINK_TARGET_CPU_LEVEL_H

#include "base/common.h"

typedef struct CpuLevel {
    const char *target;                        /* "cpu:x86-64-v3" */
    const char *triple, *processor, *features; /* in LLVM's words */
    unsigned vector_bits;
    bool has_fma;   /* and conversions of f16 */
    bool can_flush; /* it has a mode that flushes the same results as .ftz, and no arithmetic is a library's */
} CpuLevel;

/* Such as "x86-64". */
extern const char cpu_architecture[];

/* Whether LLVM's triple is for Linux on that architecture. */
bool cpu_is_host_triple(const char *triple);

/* From the oldest to the newest; NULL past the last. */
const CpuLevel *cpu_level_at(size_t index);

/* The newest that this machine can run. */
const CpuLevel *cpu_level_host(void);

/* "cpu" is the host's level. NULL for a name that is no level's. */
const CpuLevel *cpu_level_find(const char *target);
bool cpu_level_runs_here(const CpuLevel *level);

#endif
