/* The steps that turn the lowered scalar functions into the thread path's. threads.c runs them in this order. */
#ifndef GPULINK_CODEGEN_CPU_THREADS_H
#define GPULINK_CODEGEN_CPU_THREADS_H

#include "base/map.h"
#include "codegen/cpu/cpu.h"

/* What a function, or anything that it calls, may do. */
enum {
    TRAIT_POLLS = 1,    /* read memory that another thread is meant to change */
    TRAIT_CONVERGES = 2 /* notice which lanes of its warp run together */
};

typedef struct ThreadFunction {
    Value function;
    unsigned traits;
    VECTOR(Value) instructions;         /* those of the lowering; the steps add others, which no later step sees */
    Value thread, block, shared, local; /* its last parameter, and what is loaded through that */
    Value body;                         /* the first instruction after those loads and the fixed allocas */
} ThreadFunction;

typedef struct Threads {
    CpuModule *cpu;
    Arena *arena;
    const Ir *ir;
    VECTOR(ThreadFunction) functions;
    Map by_value;
    unsigned indirect_traits; /* of a call through a pointer */
    uint32_t next_order;
} Threads;

#define THREAD_FIELD(ir, thread, field) ir_offset(ir, thread, ir_i64(ir, offsetof(CpuThread, field)))

static inline Value thread_block(const Ir *ir, Value thread)
{
    return cpu_load_fixed(ir, ir_pointer_type(ir, ADDRESS_GENERIC), thread, offsetof(CpuThread, block));
}

/* Its number in the block. */
Value thread_number(const Ir *ir, Value thread);

/* The module's `void name(ptr thread, i64 amount)`, which `build` fills on first use and which is always inlined. It
 * lets a step put a branch into the middle of a block. */
void threads_call_helper(const Threads *threads, const char *name,
                         void (*build)(const Ir *ir, Value thread, Value amount), Value thread, Value amount);

/* An alloca that is part of its function's frame. */
bool is_fixed_alloca(const Threads *threads, Value instruction);
Value alloca_bytes(const Threads *threads, Value alloca);

void threads_find_traits(Threads *threads);

/* Makes loops that poll yield, and lanes wait for each other where they could tell that they had not. */
void threads_add_waits(Threads *threads, const ThreadFunction *function);
void threads_add_checks(const Threads *threads, const ThreadFunction *function);

/* Turns shared and local pointers from offsets into true addresses. */
void threads_resolve_windows(const Threads *threads, const ThreadFunction *function);
void threads_resolve_placeholder(const Threads *threads, const ThreadFunction *function, Value call);

#endif
