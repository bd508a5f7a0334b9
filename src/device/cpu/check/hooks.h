/* How the interpreter calls the checker. The instrumented code holds calls of `gpulink.hook.N`, and each becomes one
 * call of check_hooks[N] for the whole warp. A hook may end the launch with grid_fault, and never waits. */
#ifndef GPULINK_DEVICE_CPU_CHECK_HOOKS_H
#define GPULINK_DEVICE_CPU_CHECK_HOOKS_H

#include "target/abi/cpu.h"

enum { MAX_HOOK_ARGUMENTS = 8 };

typedef struct HookCall {
    CpuBlock *block;
    uint32_t warp; /* within the block */
    uint32_t mask; /* the lanes that make the call */
    /* Each points to 32 values of the argument's type, i32 or i64. Those outside the mask may be anything. */
    const void *arguments[MAX_HOOK_ARGUMENTS];
    void *result; /* the same, for the hook to fill; only the lanes of the mask are kept */
} HookCall;

typedef void Hook(const HookCall *call);

extern Hook *const check_hooks[];

#endif
