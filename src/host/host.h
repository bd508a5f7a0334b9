/* What the CPU device must know of the host's processor. Each architecture has a folder here, which defines these, the
 * levels of target/cpu_level.h and the warp routines of target/abi/. Its codegen/ folder is part of the plugin. */
#ifndef GPULINK_HOST_HOST_H
#define GPULINK_HOST_HOST_H

#include "target/cpu_level.h"

#ifdef __x86_64__
#include "host/x86_64/attributes.h"
#else
#include "host/aarch64/attributes.h"
#endif

/* The e_machine of images. */
uint16_t cpu_elf_machine(void);

/* What a dynamic relocation stores: nothing, or the addend plus the image's base or a symbol's address. */
typedef enum CpuRelocation {
    CPU_RELOCATION_NONE,
    CPU_RELOCATION_BASE,
    CPU_RELOCATION_SYMBOL,
    CPU_RELOCATION_UNKNOWN
} CpuRelocation;

CpuRelocation cpu_relocation(uint32_t elf_type);

/* The host processor's name, for people. */
enum { CPU_NAME_BYTES = 64 };
void cpu_host_name(char name[CPU_NAME_BYTES]);

typedef struct CpuFloatMode {
    unsigned control; /* the register that kernels heed */
    int rest;         /* what else the architecture must restore */
} CpuFloatMode;

/* Makes this thread round to nearest, mask exceptions, and flush subnormals or keep them. Returns what it did before,
 * and its flags. */
CpuFloatMode cpu_reset_float_mode(bool flushes);
void cpu_restore_float_mode(CpuFloatMode mode);

/* Returns what to give cpu_switch_stack to call body(argument) there. `top` is aligned to 16. */
void *cpu_prepare_stack(void *top, void (*body)(void *argument), void *argument);

/* Stops this stack, and makes the call that stopped another return `value`. */
uint32_t cpu_switch_stack(void **stopped_at, void *resume_at, uint32_t value);

/* For the body of a loop that waits for another core. */
void cpu_relax(void);

#endif
