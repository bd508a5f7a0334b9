/* Kernels that hardware would run, with luck, and that the interpreter must stop. */
#include "common.h"

#ifdef __gfx1100__
#define GLOBAL_LOAD "global_load_b32"
#define LDS_LOAD "ds_load_b32"
#define SCALAR_LOAD "s_load_b32"
#else
#define GLOBAL_LOAD "global_load_dword"
#define LDS_LOAD "ds_read_b32"
#define SCALAR_LOAD "s_load_dword"
#endif

/* Two loads, a wait for all but `allowed` operations, then a use of one of the two. */
#define TWO_LOADS(load, tail, counter, allowed, used) \
    load " %1, %3" tail "\n" load " %2, %3" tail "\n s_waitcnt " counter "(" #allowed ")\n v_mov_b32 %0, %" #used \
         "\n s_waitcnt " counter "(0)"

#define WAITS(name, text, kind, address) \
    KERNEL name(u32 *data, int) \
    { \
        u32 first, second; \
        asm volatile(text : "=v"(data[0]), "=&" kind(first), "=&" kind(second) : kind(address)); \
    }

WAITS(global_load_awaited, TWO_LOADS(GLOBAL_LOAD, ", off", "vmcnt", 1, 1), "v", data)
WAITS(global_load_early, TWO_LOADS(GLOBAL_LOAD, ", off", "vmcnt", 1, 2), "v", data)
WAITS(lds_load_awaited, TWO_LOADS(LDS_LOAD, "", "lgkmcnt", 1, 1), "v", 0)
WAITS(lds_load_early, TWO_LOADS(LDS_LOAD, "", "lgkmcnt", 1, 2), "v", 0)
WAITS(scalar_load_awaited, TWO_LOADS(SCALAR_LOAD, ", 0", "lgkmcnt", 0, 1), "s", data)
WAITS(scalar_load_early, TWO_LOADS(SCALAR_LOAD, ", 0", "lgkmcnt", 1, 1), "s", data)
WAITS(scalar_load_misaligned, TWO_LOADS(SCALAR_LOAD, ", 0", "lgkmcnt", 0, 1), "s", (u8 *)data + 2)

__attribute__((constant)) const u32 table[4] = {1, 2, 3, 4};

KERNEL global_read(u32 *data, int index) { data[0] = data[index + THREAD]; }
KERNEL global_write(u32 *data, int index) { data[index] = 1; }
KERNEL constant_write(u32 *data, int index)
{
    u32 *target = (u32 *)table;
    asm("" : "+v"(target));
    *target = 1;
}

KERNEL lds_write(u32 *data, int index)
{
    extern SHARED u32 words[];
    words[index] = 1;
}

KERNEL scratch_write(u32 *data, int index)
{
    volatile u32 words[2];
    words[index] = 1;
}

KERNEL misaligned_atomic(u32 *data, int) { __atomic_fetch_add((u32 *)((u8 *)data + 2), 1, __ATOMIC_RELAXED); }
KERNEL unknown_instruction(u32 *, int) { asm volatile("v_cubeid_f32 v0, v0, v0, v0" ::: "v0"); }
KERNEL no_instruction(u32 *, int) { asm volatile(".long 0xffffffff"); }
KERNEL unallocated_register(u32 *, int) { asm volatile("v_mov_b32 v200, 0"); }
KERNEL wild_jump(u32 *data, int) { asm volatile("s_setpc_b64 %0" ::"s"(data)); }
KERNEL trap(u32 *, int) { __builtin_trap(); }

KERNEL unwritten(u32 *data, int)
{
    extern SHARED u32 words[];
    asm volatile("v_mov_b32 %0, v9" : "=v"(data[0])::"v9");
    asm volatile("v_mov_b32 %0, s30" : "=v"(data[1])::"s30");
    data[2] = words[0];
}
