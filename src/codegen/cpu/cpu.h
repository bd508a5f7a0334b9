/* What the CPU's two tiers share while a slice is compiled, and how generated code reaches the ABI's structures. */
#ifndef GPULINK_CODEGEN_CPU_CPU_H
#define GPULINK_CODEGEN_CPU_CPU_H

#include "codegen/codegen.h"
#include "codegen/cpu/scalar_code.h"
#include "target/abi/cpu.h"
#include "target/cpu_level.h"

/* Of a record, a path leaves the version, dynamic_shared_offset and the pointers for later. */
typedef struct CpuKernelCode {
    const LoweredKernel *lowered;
    gpulink_kernel_info *info;
    Value entry; /* on the SIMD path: void(ptr); NULL if that declines the kernel */
    CpuKernel record;
    Value serves; /* these two are the rest of a CheckedWideKernel; NULL for other code */
    Value requirements;
    const char *reason;  /* why it is not on the SIMD path, or how it runs there */
    bool is_interpreted; /* in all launches or in some */
} CpuKernelCode;

typedef struct CpuModule {
    Codegen *codegen;
    const CpuLevel *level;
    LLVMTargetMachineRef machine;
    Ir ir;
    bool checked;
    bool flushes_subnormals; /* its kernels run in that mode */
    bool insists_on_simd;    /* take it wherever it can run, however long that takes to compile */
    bool is_shaped;          /* the scalar functions have been through BYTECODE_SHAPING_PASSES */
    uint32_t usual_block[3]; /* the size that a promoted kernel has been launched with; otherwise zeros */
    CpuKernelCode *kernels;
    size_t kernel_count;
} CpuModule;

/* Gives an entry to each kernel that can take the SIMD path, and a reason to all. It gets the lowered module after a
 * brief optimisation, and leaves the meaning of the scalar functions as it is. */
void simd_compile(CpuModule *cpu);

/* A function that came from the lowering. */
bool cpu_is_scalar(Value function);

/* From here on every pointer has 64 bits and new allocas are generic, so no pass may see the scalar functions. */
void cpu_use_native_layout(const CpuModule *cpu);

/* Loads a field that stays the same while the entry runs. */
Value cpu_load_fixed(const Ir *ir, LLVMTypeRef type, Value structure, size_t offset);

/* Any Special but the thread's index, lane and warp, which give 0 and NULL. The first is its place in a CpuBlock. */
size_t cpu_special_offset(Special special);
Value cpu_block_special(const Ir *ir, Value block, Special special);

/* CPU_CALL(ir, block, print, ir->i32, VALUES(block, format, arguments)) calls that member of CpuRuntime. */
#define CPU_CALL(ir, block, member, ...) cpu_call_runtime(ir, block, offsetof(CpuRuntime, member), __VA_ARGS__)
Value cpu_call_runtime(const Ir *ir, Value block, size_t member, LLVMTypeRef result, Value *arguments, unsigned count);

#endif
