/* Kernels that hardware would run, with luck, and that the interpreter must stop. */
#include "common.h"

#if defined __GFX11__ || defined __GFX12__
#define GLOBAL_LOAD "global_load_b32"
#define LDS_LOAD "ds_load_b32"
#define SCALAR_LOAD "s_load_b32"
#else
#define GLOBAL_LOAD "global_load_dword"
#define LDS_LOAD "ds_read_b32"
#define SCALAR_LOAD "s_load_dword"
#endif

#ifdef __GFX12__
#define GLOBAL_WAIT "s_wait_loadcnt"
#define LDS_WAIT "s_wait_dscnt"
#define SCALAR_WAIT "s_wait_kmcnt"
#else
#define GLOBAL_WAIT "s_waitcnt vmcnt"
#define LDS_WAIT "s_waitcnt lgkmcnt"
#define SCALAR_WAIT "s_waitcnt lgkmcnt"
#endif

/* Two loads, a wait for all but `allowed` operations, then a use of one of the two. */
#define TWO_LOADS(load, tail, wait, allowed, used) \
    load " %1, %3" tail "\n" load " %2, %3" tail "\n" wait "(" #allowed ")\n v_mov_b32 %0, %" #used "\n" wait "(0)"

#define WAITS(name, text, kind, address) \
    KERNEL name(u32 *data, int) \
    { \
        u32 first, second; \
        asm volatile(text : "=v"(data[0]), "=&" kind(first), "=&" kind(second) : kind(address)); \
    }

WAITS(global_load_awaited, TWO_LOADS(GLOBAL_LOAD, ", off", GLOBAL_WAIT, 1, 1), "v", data)
WAITS(global_load_early, TWO_LOADS(GLOBAL_LOAD, ", off", GLOBAL_WAIT, 1, 2), "v", data)
WAITS(lds_load_awaited, TWO_LOADS(LDS_LOAD, "", LDS_WAIT, 1, 1), "v", 0)
WAITS(lds_load_early, TWO_LOADS(LDS_LOAD, "", LDS_WAIT, 1, 2), "v", 0)
WAITS(scalar_load_awaited, TWO_LOADS(SCALAR_LOAD, ", 0", SCALAR_WAIT, 0, 1), "s", data)
WAITS(scalar_load_early, TWO_LOADS(SCALAR_LOAD, ", 0", SCALAR_WAIT, 1, 1), "s", data)
WAITS(scalar_load_misaligned, TWO_LOADS(SCALAR_LOAD, ", 0", SCALAR_WAIT, 0, 1), "s", (u8 *)data + 2)

#ifdef __GFX12__
WAITS(both_awaited, GLOBAL_LOAD " %1, %3, off\n" "v_mov_b32 %2, 0\n" LDS_LOAD " %2, %2\n s_wait_loadcnt_dscnt 0\n v_or_b32 %0, %1, %2", "v", data)
WAITS(stores_awaited, GLOBAL_LOAD " %1, %3, off\n s_wait_storecnt_dscnt 0\n v_mov_b32 %0, %1", "v", data)
WAITS(other_counter_awaited, SCALAR_LOAD " %1, %3, 0\n s_wait_dscnt 0\n v_mov_b32 %0, %1", "s", data)
WAITS(load_over_load, GLOBAL_LOAD " %1, %3, off\n" GLOBAL_LOAD " %1, %3, off", "v", data)
WAITS(scalar_parts_misaligned, TWO_LOADS(SCALAR_LOAD, ", 2", SCALAR_WAIT, 0, 1), "s", (u8 *)data + 2)
KERNEL wait_without_signal(u32 *, int) { asm volatile("s_barrier_wait -1"); }
KERNEL signal_twice(u32 *, int) { asm volatile("s_barrier_signal -1\n s_barrier_signal -1"); }
KERNEL signal_without_wait(u32 *, int) { asm volatile("s_barrier_signal -1"); }
#endif

#if defined __gfx90a__ || defined __gfx1030__
/* The kernels with an array have the compiler's own resource in s[0:3]. */
#define SCRATCH(name, text, ...) \
    KERNEL name(u32 *, int index) \
    { \
        volatile u32 words[8]; \
        words[index] = 1; \
        asm volatile(text "\n s_waitcnt vmcnt(0) lgkmcnt(0)" ::__VA_ARGS__ : "v7"); \
    }
SCRATCH(own_scratch, "buffer_load_dword v7, off, s[0:3], %0", "s"(256))
SCRATCH(other_lanes_scratch, "buffer_load_dword v7, off, s[0:3], %0", "s"(4))
SCRATCH(other_waves_scratch, "s_add_u32 s0, s0, %0\n buffer_load_dword v7, off, s[0:3], 0", "s"(1024))
#ifdef __gfx90a__
#define CLEAR_FLAT_SCRATCH "s_mov_b32 flat_scratch_lo, 0\n"
#else
#define CLEAR_FLAT_SCRATCH "s_setreg_imm32_b32 hwreg(HW_REG_FLAT_SCR_LO), 0\n"
#endif
SCRATCH(flat_scratch_unset, CLEAR_FLAT_SCRATCH "scratch_load_dword v7, %0, off", "v"(0))
#endif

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
