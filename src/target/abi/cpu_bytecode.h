/* The code that the CPU's interpreter runs. An image records BYTECODE_VERSION, which any change here must raise.
 *
 * An operation works on all 32 lanes of a warp. Its operands are rows: one value for each lane, at a byte offset in the
 * frame of the running function. A row holds words of 32 bits or of 64. Narrower integers are kept extended with zeros,
 * a predicate is a word of all zeros or all ones, and a shared or local pointer is a word that holds its offset. */
#ifndef GPULINK_TARGET_ABI_CPU_BYTECODE_H
#define GPULINK_TARGET_ABI_CPU_BYTECODE_H

#include "target/abi/cpu.h"

enum {
    BYTECODE_VERSION = 2,
    ROW_BYTES = CPU_WARP_LANES * sizeof(uint32_t),
    WIDE_ROW_BYTES = 2 * ROW_BYTES,
    FIRST_ROW = ROW_BYTES, /* the interpreter keeps what comes before it for itself */
    ROW_IS_WIDE = 1,       /* is added to the offset of a row of 64-bit words in lists and presets */
    ROW_IS_SURVEYED = 2,   /* and this in presets, if the row has a Survey */
    SURVEY_ROOM = 64       /* before such a row */
};

/* Each of these has a form for 32 bits, which is followed by the one for 64: d = f(a, b, c). The result of a comparison
 * is a predicate. No input is an error, since idle lanes hold anything. */
// clang-format off
#define SIZED_OPERATIONS(X)                                                                                            \
    X(MOVE) X(SELECT) /* c ? a : b */                                                                                  \
    X(ADD) X(SUB) X(MUL) X(AND) X(OR) X(XOR) X(SHL) X(LSHR) X(ASHR) X(UDIV) X(SDIV) X(UREM) X(SREM)                    \
    X(UMIN) X(UMAX) X(SMIN) X(SMAX) X(POPCOUNT) X(LEADING_ZEROS) X(TRAILING_ZEROS) X(REVERSE_BITS) X(REVERSE_BYTES)    \
    X(EQ) X(NE) X(ULT) X(ULE) X(SLT) X(SLE)                                                                            \
    X(FADD) X(FSUB) X(FMUL) X(FDIV) X(FMA) X(SQRT) X(FLOOR) X(CEIL) X(FTRUNC) X(ROUND_EVEN) X(ROUND_AWAY)              \
    X(MINIMUM) X(MAXIMUM) X(MINIMUM_NUMBER) X(MAXIMUM_NUMBER)                                                          \
    X(FOEQ) X(FUNE) X(FOLT) X(FOLE) X(FULT) X(FULE) X(FONE) X(FUEQ) X(FORD) X(FUNO)                                    \
    /* Conversions, by the size of the float. */                                                                       \
    X(FROM_S32) X(FROM_U32) X(FROM_S64) X(FROM_U64) X(TO_S32) X(TO_U32) X(TO_S64) X(TO_U64) X(TO_HALF)

/* The operations on 32 bits that kernels mostly consist of, with the number of their rows of operands. */
#define COMMON_OPERATIONS(X)                                                                                           \
    X(MOVE, 1) X(SHL_BY, 1) X(LSHR_BY, 1) X(ASHR_BY, 1) X(SQRT, 1) X(FROM_S32, 1) X(TO_S32, 1)                         \
    X(ADD, 2) X(SUB, 2) X(MUL, 2) X(AND, 2) X(OR, 2) X(XOR, 2) X(UMAX, 2) X(EQ, 2) X(NE, 2) X(ULT, 2) X(SLT, 2)        \
    X(SLE, 2) X(FADD, 2) X(FSUB, 2) X(FMUL, 2) X(FDIV, 2) X(FOLT, 2) X(FOLE, 2) X(MINIMUM_NUMBER, 2)                   \
    X(MAXIMUM_NUMBER, 2) X(SELECT, 3) X(MULTIPLY_ADD, 3) X(FMA, 3)
// clang-format on

#define X(name) DO_##name##_32, DO_##name##_64,
typedef enum Operation {
    SIZED_OPERATIONS(X)
#undef X
        DO_TRUNCATE,
    DO_ZERO_EXTEND,
    DO_SIGN_EXTEND,
    DO_HALF_TO_FLOAT,
    DO_FLOAT_TO_DOUBLE,
    DO_DOUBLE_TO_FLOAT,
    DO_MUL_HIGH_64,     /* unsigned */
    DO_MULTIPLY_ADD_32, /* a * b + c */
    DO_SHL_BY_32,       /* these three shift by the number b */
    DO_LSHR_BY_32,
    DO_ASHR_BY_32,
    DO_INDEX_SIGNED, /* the 64-bit a, plus the 32-bit b shifted left by the number c */
    DO_INDEX_UNSIGNED,
    /* The results from here on depend on more than the operands. */
    DO_BLOCK_WORD,  /* the word of the CpuBlock at the offset c */
    DO_THREAD_WORD, /* the ThreadWord c */
    DO_GRID_INDEX, /* the word of the CpuBlock at the offset c, times the preset b, plus the ThreadWord in the detail */
    DO_SHARED_TO_GENERIC,
    DO_GENERIC_TO_SHARED,
    DO_LOCAL_TO_GENERIC,
    DO_GENERIC_TO_LOCAL,
    DO_IS_SHARED,
    DO_IS_LOCAL,
    DO_FIRST_WITH_EFFECT, /* those before this are dropped if nothing uses their result */

    /* Each comes in the three AddressForms, and each of those for 1, 2, 4 and 8 bytes. Stores take b. The row a has a
     * Survey. */
    DO_LOAD = DO_FIRST_WITH_EFFECT,
    DO_STORE = DO_LOAD + 12,
    /* At the address a, with the operand b, and for ATOMIC_COMPARE the expected value c. The detail is an AtomicUpdate,
     * plus the flags that follow those. */
    DO_ATOMIC = DO_STORE + 12,
    /* The operands are the address, the halves of the new value, and those of the expected one unless any will do. */
    DO_EXCHANGE_128 = DO_ATOMIC + 4,
    DO_FENCE,     /* a detail of 1 also orders stores before loads */
    DO_SURVEY_32, /* brings the Survey of a up to date; c is the limit of its values */
    DO_SURVEY_64,
    DO_LOCAL_ACCESS, /* as DO_LOCAL_TO_GENERIC, but faults outside the thread's stack */
    DO_ALLOCATE,     /* the 64-bit a bytes of stack, aligned to c */
    DO_SAVE_STACK,
    DO_RESTORE_STACK,

    DO_END_PROLOGUE,
    /* Goes on at the operation d bytes from here, unless the checker has seen a taint in this launch. The operations
     * between only work on taints, whose rows hold zeros until then. */
    DO_SKIP_TAINTS,

    /* These go on at the operation d bytes from here if their condition holds, and otherwise at c bytes from here. */
    DO_JUMP,
    DO_BRANCH, /* on the predicate a */
    DO_BRANCH_EQ,
    DO_BRANCH_ULT,
    DO_BRANCH_SLT,

    /* From here on, c is the place of a RowList, if the operation takes one. */
    DO_CALL,          /* the function numbered b */
    DO_CALL_INDIRECT, /* the function whose address is a */
    DO_RETURN,
    DO_EXIT,
    DO_TRAP, /* at the line c */
    /* The value a was read from the address b, which another thread may write. The detail has a bit for each that is
     * wide. */
    DO_NOTE_POLL,
    DO_POLL, /* a turn of a loop that may be waiting for another thread */
    DO_SLEEP,
    DO_ACTIVE_MASK,
    DO_SHUFFLE, /* these have the operands of their placeholders */
    DO_BALLOT,
    DO_WARP_SYNC,
    DO_ROUTINE, /* the WarpRoutine b, on a list */
    /* With the number a, the threads b, and a predicate c to count unless that is 0. If it only waits for the whole
     * block and its number is fixed, the detail is that number plus 1. */
    DO_BARRIER_SYNC,
    DO_BARRIER_ARRIVE,
    DO_CLUSTER_ARRIVE,
    DO_CLUSTER_WAIT,
    DO_HOST_CALL, /* the HostCall b, on a list, for each lane in turn */
    DO_HOOK,      /* the checker's hook b; c is the place of its arguments, as cpu_check.h has them */
    OPERATION_COUNT
} Operation;

/* To each, the signed number c is added. */
typedef enum AddressForm {
    ADDRESS_IS_WHOLE,  /* a */
    ADDRESS_IS_SHARED, /* a, shifted left, is an offset in the block's window */
    ADDRESS_IS_INDEXED /* as DO_INDEX_SIGNED or _UNSIGNED, with the index a. The base is a preset: b, or for a store d.
                        */
} AddressForm;

/* The detail of a load or a store: the bits that its address must not have, its shift, and whether an index is signed.
 *
 * An access of 4 bytes may also count followers: the operations right after it, which differ from it only in their
 * offsets and values, and are aligned if it is. Its handler may do their work too. */
enum {
    ACCESS_MISALIGNMENT = 255,
    ACCESS_SHIFT_UNIT = 256,
    ACCESS_MAX_SHIFT = 7,
    ACCESS_IS_SIGNED = 2048,
    ACCESS_FOLLOWER_UNIT = 4096,
    ACCESS_MAX_FOLLOWERS = 7
};

/* The pattern of a row of addresses, offsets or indices, which ends where the row starts. It is found once after the
 * row is written, and serves all accesses that add a number or a base to that row.
 *
 * The lanes fall into runs of `run` lanes, within which the values go up by `step`. A row with no such pattern has runs
 * of 1. Other lanes may have written their own values since, so a group relies only on what it says of the group's. */
typedef struct Survey {
    uint32_t step;
    uint32_t run; /* 32, 16, 8 or 1 */
} Survey;

/* In a pattern no step reaches the first limit, and no 32-bit value the second, or for a shared offset the third. So
 * nothing wraps, whatever shift and offset an access has. */
enum {
    SURVEY_STEP_LIMIT = 1 << 16,
    SURVEY_INDEX_LIMIT = 1 << 30,
    SURVEY_OFFSET_LIMIT = SURVEY_INDEX_LIMIT >> ACCESS_MAX_SHIFT,
    MAX_ACCESS_OFFSET = 1 << 30
};

typedef enum ThreadWord { THREAD_X, THREAD_Y, THREAD_Z, THREAD_LANE, THREAD_WARP, THREAD_WORD_COUNT } ThreadWord;

typedef enum AtomicUpdate {
    ATOMIC_EXCHANGE,
    ATOMIC_COMPARE,
    ATOMIC_ADD,
    ATOMIC_SUB,
    ATOMIC_AND,
    ATOMIC_NAND,
    ATOMIC_OR,
    ATOMIC_XOR,
    ATOMIC_SMIN,
    ATOMIC_SMAX,
    ATOMIC_UMIN,
    ATOMIC_UMAX,
    ATOMIC_INCREMENT,
    ATOMIC_DECREMENT,
    ATOMIC_FADD,
    ATOMIC_UPDATE_MASK = 0x1f,
    ATOMIC_IS_UNUSED = 0x20, /* d need not be written */
    ATOMIC_IS_SHARED = 0x40, /* a is an offset in the block's window, and not a generic address */
    ATOMIC_IS_PRIVATE = 0x80 /* no other host thread can reach the address */
} AtomicUpdate;

/* Members of CpuRuntime. */
typedef enum HostCall {
    HOST_NANOSECONDS,
    HOST_PRINT,
    HOST_ASSERT_FAIL,
    HOST_ALLOCATE,
    HOST_RELEASE,
    HOST_ROUTINE
} HostCall;

typedef enum OpManner {
    /* Lanes that wait elsewhere may still need what d holds, so only the running ones write it. The results in a list
     * always need that care. */
    KEEPS_WORDS = 1,
    KEEPS_WIDE_WORDS = 2,
    /* Instead of those: only the next operation reads d. That chains it, and is a common one or has it as a branch's a.
     */
    ONLY_CHAINS = 3,
    /* The operation before has no effect, and has just computed this operand, which is not wide. A handler may take it
     * from there, and need not wait for its row. */
    CHAINS_A = 4,
    CHAINS_B = 8,
    CHAINS_C = 12,
    /* A load or a store has this instead, if it indexes aligned words with a shift of 2, and has no followers. */
    INDEXES_WORDS = CHAINS_C,
    MANNER_COUNT = 16
} OpManner;

typedef struct Op {
    uint8_t code;   /* an Operation */
    uint8_t manner; /* a sum of OpManners */
    uint16_t detail;
    uint32_t d, a, b, c;
} Op;

/* The operands, and then the results. */
typedef struct RowList {
    uint32_t operand_count, result_count;
    uint32_t rows[];
} RowList;

typedef enum PresetKind {
    PRESET_CONSTANT,
    PRESET_COMPUTED,    /* from other presets, by the function's prologue */
    PRESET_ADDRESS,     /* the value is an index into BytecodeEntry.addresses */
    PRESET_LAUNCH_WORD, /* the value is an offset in the CpuLaunch */
    PRESET_PARAMETERS,  /* the address of the kernel's parameters */
    PRESET_PARAMETER    /* plus a size in bytes; the value is an offset in the parameters */
} PresetKind;

/* A row that is the same in all lanes throughout a launch. It is filled when a frame is made, and never written. */
typedef struct Preset {
    uint32_t row, kind;
    uint64_t value;
} Preset;

/* Places are counted in bytes from the start of the Bytecode. */
typedef struct BytecodeFunction {
    uint64_t address; /* what a pointer to it holds, in both tiers */
    uint32_t ops;
    uint32_t lines; /* of the PTX, one for each operation; 0 if there are none */
    uint32_t presets, preset_count;
    uint32_t prologue, unused; /* operations that run when a frame is made */
    uint32_t parameters;       /* a RowList */
    uint32_t frame_bytes;
    uint32_t name;
    uint32_t operation_count; /* for a kernel, with those of all functions that it might call */
} BytecodeFunction;

typedef struct Bytecode {
    uint32_t version;
    uint32_t vector_bits; /* of the level that it is for, or 0 if that lacks FMA */
    uint32_t local_bytes; /* of all functions' fixed variables together */
    uint32_t stack_grows; /* whether recursion or alloca may take more */
    uint32_t function_count;
    uint32_t is_checked;
    BytecodeFunction functions[]; /* in the order of their addresses */
} Bytecode;

/* What CpuKernel.entry points to on CPU_PATH_INTERPRETED. */
typedef struct BytecodeEntry {
    const Bytecode *code;
    const uint64_t *addresses; /* of the image's variables */
    uint64_t function;
} BytecodeEntry;

#endif
