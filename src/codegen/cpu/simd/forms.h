/* What forms.c, which builds the wide functions of a kernel, gives to entry.c, which picks among them. */
#ifndef GPULINK_CODEGEN_CPU_SIMD_FORMS_H
#define GPULINK_CODEGEN_CPU_SIMD_FORMS_H

#include "codegen/cpu/simd/emit.h"
#include "codegen/cpu/simd/inner.h"

typedef struct Form {
    Variant variant;
    WideKernel code;
} Form;

/* A block runs the first that suits it. The last of a kernel's general forms serves all that are left. */
typedef struct Forms {
    Form each[3];
    unsigned count;
    uint32_t flags; /* of the CpuKernel, which may leave some blocks to its fallback */
    bool is_scheduled, has_frames;
} Forms;

/* void(block). `inner` counts only if there are inner forms. */
Value simd_build_entry(const CpuModule *cpu, const CpuKernelCode *kernel, const Forms *general,
                       const Forms *inner_forms, const InnerKernel *inner);

/* Sets the kernel's `serves` and `requirements`, for these forms of blocks of any size. */
void simd_describe_checked_code(const CpuModule *cpu, CpuKernelCode *kernel, const Forms *forms,
                                const CheckedKernel *checked);

#endif
