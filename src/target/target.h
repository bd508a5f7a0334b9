/* What code is generated for, and which code a target can run. */
#ifndef GPULINK_TARGET_TARGET_H
#define GPULINK_TARGET_TARGET_H

#include "ptx/ptx.h"

typedef struct Target {
    Processor processor;
    char name[64];  /* "sm_90", "gfx90a:xnack-", "cpu:x86-64-v3"; a bare "cpu" has become the host's level */
    uint32_t sm;    /* for NVIDIA: 90 */
    char sm_suffix; /* 'a', 'f' or 0 */
} Target;

gpulink_status target_parse(const char *name, gpulink_log *log, Target *target);

/* Whether the target's hardware has all that a module's .target promises. AMD and the CPU decide by instruction. */
bool target_runs_ptx(const Target *target, const Header *header);

#endif
