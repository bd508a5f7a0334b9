/* Nearly all blocks of a grid are inner ones: each of their threads passes the kernel's tests such as `i < n`, and none
 * of their indices wraps. A small kernel spends much of its time on those two questions. So it gets an inner form,
 * which takes the answers for granted, and a test that tells from a few ranges which blocks may run that.
 *
 * A kernel with barriers gains more if its block's size is known, for then its warps can be fused into one. */
#ifndef GPULINK_CODEGEN_CPU_SIMD_INNER_H
#define GPULINK_CODEGEN_CPU_SIMD_INNER_H

#include "codegen/cpu/simd/plan.h"
#include "target/abi/cpu_check_wide.h"

/* ---- assumptions.c ---- */

/* Builds `i1 test(block, first x, end x)`, which says whether all that was assumed holds for that run of blocks. */
typedef struct Assumptions {
    Arena *arena;
    const Ir *ir; /* of the wide code */
    uint32_t parameter_bytes;
    Value test, holds;
    unsigned count;
    uint32_t block_size[3]; /* of the one warp of a fused kernel; zeros for the launch's */
    Map values, conditions;
} Assumptions;

Assumptions assumptions_begin(const CpuModule *cpu, const CpuKernelCode *kernel);

/* Replaces comparisons that keep threads within bounds, and clamps that do, by their usual results. */
void assume_bounds_are_kept(Assumptions *assumptions, const Ir *copy, const Scalar *scalar);

/* These fill in the scalar's exact_extensions and aligned_accesses. Nothing may change its code afterwards. */
void assume_parameters_are_aligned(Assumptions *assumptions, const Ir *copy, Scalar *scalar);
void assume_no_index_wraps(Assumptions *assumptions, const Ir *copy, Scalar *scalar);

Value assumptions_end(const Assumptions *assumptions);

/* ---- block_size.c ---- */

/* False if nothing suggests a size that the warps of a block could be fused for. */
bool guess_block_size(const CpuModule *cpu, const Ir *copy, const Scalar *scalar, const gpulink_kernel_info *info,
                      uint32_t size[3]);

/* ---- fusion.c ---- */

/* Replaces the scalar's function by a prepared one whose single warp does the work of a block of this size. False if it
 * cannot. */
bool fuse_warps(const CpuModule *cpu, const Ir *copy, Scalar *scalar, const uint32_t size[3]);

/* ---- origins.c ---- */

typedef struct PointerOrigin {
    ParameterSet parameters;
    bool is_in_image; /* a variable of the module, or the parameters themselves */
    bool is_lost;     /* it was loaded from anywhere else */
} PointerOrigin;

/* For flattened code. */
Map simd_find_origins(Arena *arena, const Ir *ir, Value function, uint32_t parameter_bytes);
PointerOrigin simd_origin_of(const Map *origins, Value value);

/* ---- seams.c ---- */

/* A call across which LLVM moves nothing that concerns memory, and at which lanes that have parted meet again. */
void simd_add_seam(const Ir *ir);

/* Simplifies and shapes the code, and takes all seams out. It may also unroll short loops whose turns it can count. */
void simd_simplify_again(const CpuModule *cpu, const Ir *copy, Value function, bool unrolls);

/* ---- checked.c ---- */

/* The members of a CheckedWideKernel. */
typedef struct CheckedCode {
    bool needs_model, reads_variables;
    VECTOR(ParameterSet) sources;
} CheckedCode;

/* These are called in this order: the first two on the inlined kernel, and the last once it is prepared. Those with a
 * result return NULL, or why the kernel cannot be checked in wide code. */
const char *simd_check_hooks(Value function);
void simd_count_barriers(const Ir *ir, Value function);
const char *simd_prepare_checks(Arena *arena, const Ir *ir, Scalar *scalar, uint32_t parameter_bytes,
                                CheckedCode *code);

/* ---- inner.c ---- */

typedef struct InnerKernel {
    Scalar scalar;
    Value test;
    uint32_t fused_size[3]; /* zeros unless its warps are fused */
    bool shows_order;       /* of its blocks, through atomic or volatile accesses */
} InnerKernel;

/* `general` is the prepared kernel, and `clone` a copy of it from before that. False if it would gain nothing. */
bool simd_make_inner_kernel(const CpuModule *cpu, const CpuKernelCode *kernel, const Ir *copy, const Scalar *general,
                            Value clone, InnerKernel *inner);

/* Checked wide code serves inner blocks alone. */
typedef struct CheckedKernel {
    InnerKernel any_size, fused; /* the second's test adds to the first's; its size is zeros if there is none */
    CheckedCode code;
} CheckedKernel;

/* Returns NULL, or why it cannot be had. */
const char *simd_make_checked_kernel(const CpuModule *cpu, const CpuKernelCode *kernel, const Ir *copy, Value function,
                                     CheckedKernel *checked);

/* ---- forms.c ---- */

/* Gives a prepared kernel its entry and its record, or else a reason. `inner` may be NULL. */
void simd_widen(CpuModule *cpu, CpuKernelCode *kernel, const Scalar *scalar, const InnerKernel *inner);

/* The same for checked code. */
void simd_widen_checked(CpuModule *cpu, CpuKernelCode *kernel, const CheckedKernel *checked);

#endif
