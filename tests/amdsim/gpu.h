/* The GPUs that the interpreter can play. */
#ifndef AMDSIM_GPU_H
#define AMDSIM_GPU_H

#include <stdbool.h>

/* Each has its own manual. */
typedef enum Family { CDNA2, CDNA3, RDNA2, RDNA3, RDNA4 } Family;

typedef struct Gpu {
    const char *name;
    const char *target_id; /* the name with its features, as HIP reports it */
    unsigned elf_machine;  /* EF_AMDGPU_MACH */
    unsigned lanes;
    unsigned compute_units;
    Family family;
} Gpu;

static inline bool gpu_is_rdna(const Gpu *gpu)
{
    return gpu->family >= RDNA2;
}

/* Whether a kernel must work out where its wave's scratch memory lies. Later families are told by the hardware. */
static inline bool gpu_needs_scratch_setup(const Gpu *gpu)
{
    return gpu->family == CDNA2 || gpu->family == RDNA2;
}

#endif
