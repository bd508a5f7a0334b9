/* The steps of the AMD back end, in the order in which compile.c takes them. */
#ifndef GPULINK_CODEGEN_AMDGPU_AMDGPU_H
#define GPULINK_CODEGEN_AMDGPU_AMDGPU_H

#include "codegen/amdgpu/runtime/calls.h"
#include "codegen/codegen.h"
#include "codegen/lower/lowered.h"

typedef struct Amdgpu {
    Codegen *codegen;
    Arena *arena;
    const Ir *ir;
    const Module *slice;
    LLVMTargetMachineRef machine;
    const char *name;
    unsigned generation; /* 9 to 12 */
    unsigned wave_size;  /* 64 holds two warps */
    unsigned shared_limit;
    bool is_for_own_device;    /* it will be loaded by gpulink, and by no other HIP program */
    bool flushes_subnormals;   /* of f32, by the kernels' mode */
    bool has_counters;         /* the runtime's, in shared memory */
    uint32_t counted_barriers; /* a bit for each barrier that some instruction gives a thread count */
    Lowered lowered;
    Map waiting_functions; /* those that reach a warp operation or a barrier */
    bool indirect_calls_wait;
} Amdgpu;

typedef VECTOR(Value) Values;

/* ---- calls.c ---- */

/* The calls of a function, which may be NULL. */
Values calls_of(Amdgpu *gpu, Value function);
Values instructions_of(Amdgpu *gpu, Value function);
Value function_holding(Value instruction);
Values defined_functions(Amdgpu *gpu);
bool has_address_taken(Amdgpu *gpu, Value function);

/* The set of these functions and all that call them, directly or not. It uses the list up. */
Map callers_of_any(Amdgpu *gpu, Values functions);

/* Inlines that set, as far as recursion allows. */
void inline_into_kernels(Amdgpu *gpu, Values functions);

/* Moves the instruction and those after it to a new block, and leaves the builder at the end of the old one, which
 * then has no terminator. */
LLVMBasicBlockRef split_before(Amdgpu *gpu, Value instruction);

/* NULL for a function that is no kernel. */
const LoweredKernel *kernel_of(const Amdgpu *gpu, Value function);

const char *ptx_name_of(Value function);

/* The PTX of a function, or NULL for the runtime's. */
Place place_of(const Amdgpu *gpu, Value function);

/* ---- workarounds.c, stack.c ---- */

/* The same value, of which LLVM can deduce nothing. */
Value amdgpu_hide_value(const Ir *ir, Value value);

bool amdgpu_is_dynamic_alloca(Value instruction);

/* Replaces a function's dynamic allocas, stacksaves and stackrestores. If it had any, this returns true and leaves a
 * variable for mem2reg. */
bool amdgpu_move_stack_by_hand(const Ir *ir, LLVMTargetMachineRef machine, Value function);

/* ---- faults.c ---- */

void amdgpu_check_stack(Amdgpu *gpu);
void amdgpu_watch_for_faults(Amdgpu *gpu);

/* ---- kernel.c ---- */

void amdgpu_make_entries(Amdgpu *gpu);

/* ---- runtime.c ---- */

void amdgpu_survey_barriers(Amdgpu *gpu);
void amdgpu_call_barrier_runtime(Amdgpu *gpu);

/* Gives each trap the text that the host reports. */
void amdgpu_name_traps(Amdgpu *gpu);

typedef enum RuntimePart {
    RUNTIME_BARRIERS,
    RUNTIME_SCHEDULE,
    RUNTIME_GRID,
    RUNTIME_HEAP,
    RUNTIME_LOG,
    RUNTIME_PART_COUNT
} RuntimePart;

/* False, and does nothing, unless the module calls that part. */
bool amdgpu_link_runtime(Amdgpu *gpu, RuntimePart part);

/* ---- resolve.c, warp.c ---- */

void amdgpu_resolve_launch_facts(Amdgpu *gpu);
void amdgpu_adapt_atomics(Amdgpu *gpu);
void amdgpu_resolve_warp_operations(Amdgpu *gpu);

/* ---- progress.c, scheduler.c ---- */

/* What a placeholder's call waits for; WAIT_NOTHING for any other instruction. */
Wait wait_of(Value instruction);

typedef VECTOR(LLVMBasicBlockRef) Blocks;

typedef struct Progress {
    Blocks polling_loops; /* the headers of loops that wait for memory to change */
    bool meets_across_branches;
    bool calls_waiting_function; /* one that is not inlined */
} Progress;

Progress amdgpu_study_progress(Amdgpu *gpu, Value function);
/* The headers of all loops that wait for memory to change, also those that a whole warp leaves together. */
Blocks amdgpu_find_waiting_loops(Amdgpu *gpu, Value function);
void amdgpu_schedule_lanes(Amdgpu *gpu);

#endif
