/* What the lowering gives a back end: scalar LLVM IR for one thread, not yet optimised, and the same for every target
 * but for native forms.
 *
 * Memory has AMDGPU's address spaces, and the data layout must hold LOWERED_LAYOUT.
 * - A shared pointer is a signed offset from the block's window, made by inttoptr; there are no shared globals. The
 *   windows of a cluster's blocks lie CLUSTER_WINDOW_STRIDE apart, in order of rank, so an offset may reach another.
 * - Registers, parameters of calls and .local variables are allocas. SROA removes the first two kinds. A local pointer
 *   is 32 bits, and passes through ptrtoint and inttoptr. PTX's alloca is an alloca outside the entry block, with
 *   llvm.stacksave and llvm.stackrestore.
 * - Generic, global and constant pointers are the same 64-bit address. cvta of a shared or local address is an
 *   addrspacecast instruction to or from generic, never a constant expression.
 * - A .global variable is an exported global; a .const variable is an exported alias into one internal global.
 * - Loads, stores and atomics move scalars of 8 to 64 bits; PTX's vectors are split. Atomic loads, stores and cmpxchg
 *   may also have 128 bits. Their scopes have AMDGPU's names, "workgroup" and "agent", or are the system's.
 *
 * A kernel is `void()`, internal, and reads its parameters through PLACEHOLDER_PARAMETERS. Other functions are internal
 * too; they take and return i1, i32, i64, and arrays or structs of those. A function's address is its ptrtoint. The
 * lowering's own names start with "gpulink.", which no PTX name can. */
#ifndef GPULINK_CODEGEN_LOWER_LOWERED_H
#define GPULINK_CODEGEN_LOWER_LOWERED_H

#include "codegen/llvm/ir.h"
#include "container/description.h"
#include "ptx/ptx.h"

typedef enum AddressSpace {
    ADDRESS_GENERIC = 0,
    ADDRESS_GLOBAL = 1,
    ADDRESS_SHARED = 3,
    ADDRESS_CONSTANT = 4,
    ADDRESS_LOCAL = 5
} AddressSpace;

#define LOWERED_FUNCTION_PREFIX "gpulink.ptx."
#define LOWERED_LAYOUT "p3:32:32-p5:32:32-A5"

enum { WARP_SIZE = 32, BARRIER_COUNT = 16, CLUSTER_WINDOW_STRIDE = 1 << 24 };

/* Calls that the back end resolves. X(ID, name, result, parameters, effect), with the types
 * v void, b i1, w i32, x i64, p generic pointer, c constant pointer.
 *
 * A warp operation waits for the lanes of `mask` that have not exited, even when they are at another call of the same
 * placeholder. Threads are numbered x first, and a warp is 32 in a row. */
#define PLACEHOLDERS(X)                                                                                                \
    /* (constant Special) */                                                                                           \
    X(SPECIAL, "special", "w", "w", PURE)                                                                              \
    /* The kernel's parameter buffer, aligned for each of them. Only kernels call it. */                               \
    X(PARAMETERS, "parameters", "c", "", PURE)                                                                         \
    X(IS_SHARED, "is.shared", "b", "p", PURE)                                                                          \
    X(IS_LOCAL, "is.local", "b", "p", PURE)                                                                            \
    X(CLOCK, "clock", "x", "", ORDERED)                                                                                \
    X(NANOSECONDS, "nanoseconds", "x", "", ORDERED)                                                                    \
    /* The lanes that run this call together. */                                                                       \
    X(ACTIVE_MASK, "active.mask", "w", "", CONVERGENT)                                                                 \
    /* (mask, value, lane 0 to 31): that lane's value. */                                                              \
    X(SHUFFLE, "shuffle", "w", "www", CONVERGENT)                                                                      \
    /* (mask, predicate): a bit for each lane of the mask that came with it true. */                                   \
    X(BALLOT, "ballot", "w", "wb", CONVERGENT)                                                                         \
    /* (mask). It orders memory among those lanes. */                                                                  \
    X(WARP_SYNC, "warp.sync", "v", "w", BARRIER)                                                                       \
    /* (number, threads, constant aligned). 0 threads: all that have not exited. Otherwise whole warps are counted. If \
     * aligned, all live lanes of a warp come to the same call. They order memory within the block. */                 \
    X(BARRIER_SYNC, "barrier.sync", "v", "wwb", BARRIER)                                                               \
    X(BARRIER_ARRIVE, "barrier.arrive", "v", "wwb", BARRIER)                                                           \
    /* (…, predicate): syncs, and counts the threads that came with it true. */                                        \
    X(BARRIER_COUNT, "barrier.count", "w", "wwbb", BARRIER)                                                            \
    /* The two halves of a barrier for all threads of the cluster that have not exited. */                             \
    X(CLUSTER_ARRIVE, "cluster.arrive", "v", "", BARRIER)                                                              \
    X(CLUSTER_WAIT, "cluster.wait", "v", "", BARRIER)                                                                  \
    /* (nanoseconds): a good moment to let others run. Loops that poll memory need not have one. */                    \
    X(SLEEP, "sleep", "v", "w", BARRIER)                                                                               \
    /* Ends the thread from within a function. A kernel simply returns. */                                             \
    X(EXIT, "exit", "v", "", FINAL)                                                                                    \
    /* (constant line of the PTX) */                                                                                   \
    X(TRAP, "trap", "v", "w", FINAL)                                                                                   \
    /* (constant line of the PTX), before each instruction, if the machine asks for it. */                             \
    X(LINE, "line", "v", "w", ORDERED)                                                                                 \
    /* The built-ins, with CUDA's arguments. Addresses are generic. */                                                 \
    X(VPRINTF, "vprintf", "w", "xx", MEMORY)                                                                           \
    X(ASSERTFAIL, "__assertfail", "v", "xxwxx", MEMORY)                                                                \
    X(MALLOC, "malloc", "x", "x", MEMORY)                                                                              \
    X(FREE, "free", "v", "x", MEMORY)                                                                                  \
    /* (constant Routine, generic address of its arguments): see target/routines/. Only in unchecked CPU code. */      \
    X(ROUTINE, "routine", "w", "wx", MEMORY)

#define X(id, ...) PLACEHOLDER_##id,
typedef enum Placeholder { PLACEHOLDERS(X) PLACEHOLDER_NONE } Placeholder;
#undef X

/* Facts of the launch. Those with an X are followed by Y and Z. */
typedef enum Special {
    SPECIAL_THREAD_X = 0,
    SPECIAL_BLOCK_SIZE_X = 3,
    SPECIAL_BLOCK_X = 6,
    SPECIAL_GRID_SIZE_X = 9,     /* in blocks */
    SPECIAL_CLUSTER_SIZE_X = 12, /* in blocks; 1 without clusters */
    SPECIAL_LANE = 15,
    SPECIAL_WARP, /* within the block */
    SPECIAL_PROCESSOR,
    SPECIAL_PROCESSOR_COUNT, /* above every SPECIAL_PROCESSOR */
    SPECIAL_DYNAMIC_SHARED_BYTES,
    SPECIAL_EXPLICIT_CLUSTER, /* 1 if the launch or the kernel named a cluster size */
    /* The halves of the address of 8 bytes that start as zeros and belong to a cooperative launch, or else 0. */
    SPECIAL_GRID_BARRIER_HIGH,
    SPECIAL_GRID_BARRIER_LOW,
    /* The halves of a number that no earlier launch of the stream had. */
    SPECIAL_LAUNCH_LOW,
    SPECIAL_LAUNCH_HIGH,
} Special;

Value placeholder_declare(const Ir *ir, Placeholder placeholder);
Value placeholder_call(const Ir *ir, Placeholder placeholder, Value *arguments, unsigned count);
Value placeholder_special(const Ir *ir, Special special);

/* NULL if the module never calls it. */
Value placeholder_function(LLVMModuleRef module, Placeholder placeholder);

/* What an instruction calls, or PLACEHOLDER_NONE for any other value. */
Placeholder placeholder_called_by(Value instruction);

typedef struct Machine {
    Processor processor;
    const char *name;                 /* "gfx1100" or "cpu", for messages and for choosing native forms */
    const struct NativeForms *native; /* may be NULL; see native.h */
    bool marks_lines;
    bool
        exits_by_returning; /* no PLACEHOLDER_EXIT: functions get a last result, an i1 that says the thread has ended */
    bool flushes_subnormals;       /* of f32, in all arithmetic and in llvm.canonicalize */
    uint32_t private_shared_bytes; /* up to 256, at the start of the window, that the back end keeps for itself */
} Machine;

typedef struct LoweredKernel {
    const Symbol *symbol;
    Value function;
    uint32_t dynamic_shared_offset; /* where dynamic shared memory starts in the window */
} LoweredKernel;

typedef struct Lowered {
    Description description; /* the back end adds the target and local sizes */
    LoweredKernel *kernels;  /* one for each of the description's */
} Lowered;

/* Fills the empty module of `ir`, whose data layout is set. Reports every instruction that cannot be lowered, and
 * returns the reporter's status. Call it under the arena's guard. */
gpulink_status lower_module(Arena *arena, Reporter *reporter, const Module *module, const Machine *machine,
                            const Ir *ir, Lowered *lowered);

#endif
