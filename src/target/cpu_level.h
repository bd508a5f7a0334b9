/* The instruction sets that CPU images are compiled for. A level fixes every feature that code may use, so its target
 * name is all that a cache key needs. What is particular to x86-64 is in cpu_level.c and cpu_switch.S. */
#ifndef GPULINK_TARGET_CPU_LEVEL_H
#define GPULINK_TARGET_CPU_LEVEL_H

#include "base/common.h"

typedef struct CpuLevel {
    const char *target;                        /* "cpu:x86-64-v3" */
    const char *triple, *processor, *features; /* in LLVM's words */
    unsigned vector_bits;
    bool has_fma; /* and conversions of f16 */
} CpuLevel;

/* From the oldest to the newest; NULL past the last. */
const CpuLevel *cpu_level_at(size_t index);

/* The newest that this machine can run. */
const CpuLevel *cpu_level_host(void);

/* "cpu" is the host's level. NULL for a name that is no level's. */
const CpuLevel *cpu_level_find(const char *target);
bool cpu_level_runs_here(const CpuLevel *level);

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
    unsigned control;
    int rounding;
} CpuFloatMode;

/* Makes this thread round to nearest, keep subnormals and mask exceptions. Returns what it did before, and its flags.
 */
CpuFloatMode cpu_reset_float_mode(void);
void cpu_restore_float_mode(CpuFloatMode mode);

/* Returns what to give cpu_switch_stack to call body(argument) there. `top` is aligned to 16. */
void *cpu_prepare_stack(void *top, void (*body)(void *argument), void *argument);

/* Stops this stack, and makes the call that stopped another return `value`. */
uint32_t cpu_switch_stack(void **stopped_at, void *resume_at, uint32_t value);

/* Compiles a function for wide vectors as well, and lets the loader choose. */
#define CPU_VECTOR_CLONES __attribute__((target_clones("avx2", "default")))

/* For the body of a loop that waits for another core. */
void cpu_relax(void);

#endif
