/* The contract between checked code and the checker: the hooks that the code calls, and what it says of an access.
 *
 * Checked code gives each value that may be uninitialised a taint. It is 0 for a good value, and otherwise says where
 * the value came from. In the IR it has a type that nothing else has, so that the work on taints can be told apart, and
 * skipped until the first one arises. */
#ifndef GPULINK_TARGET_ABI_CPU_CHECK_H
#define GPULINK_TARGET_ABI_CPU_CHECK_H

#include "base/common.h"
#include "target/abi/async_work.h"

#define HOOK_PREFIX "gpulink.hook." /* and the hook's number are the name that the IR calls */

enum { TAINT_BITS = 31 };

/* X(ID, function, how many of its first arguments are fixed), with the arguments. All are i32 but taints, `variable`
 * and `address`. In bytecode a hook has a word for each argument and then for its result: a number if the argument is
 * fixed, and otherwise a row. */
// clang-format off
#define CHECK_HOOKS(X)                                                                                                 \
    /* Before an access: (site, manner, shared offset or address, variable, mbarrier), and for a write also (the      \
     * value, its taint). A read gives the taint of what it will load. In bytecode these take a HookedAccesses. */     \
    X(READ_SHARED, read_shared, 2)                                                                                     \
    X(WRITE_SHARED, write_shared, 2)                                                                                   \
    X(READ_GLOBAL, read_global, 2)                                                                                     \
    X(WRITE_GLOBAL, write_global, 2)                                                                                   \
    X(EXIT, exit, 0)                       /* () */                                                                    \
    X(OBSERVED, observed, 2)               /* (site, manner, generic address) after an atomic or volatile read */      \
    /* (site, manner, offset, the start and size of its variable or zeros, a write's taint) gives a read's taint */    \
    X(LOCAL, local, 2)                                                                                                 \
    X(FRESH_LOCAL, fresh_local, 0)         /* (start, size) of a variable that starts uninitialised */                 \
    X(DECLARE_LOCAL, declare_local, 0)     /* (start, size) */                                                         \
    X(COUNT_LOCALS, count_locals, 0)       /* () gives how many are declared */                                        \
    X(FORGET_LOCALS, forget_locals, 0)     /* (how many to keep) */                                                    \
    X(USE, use, 2)                         /* (line, TaintUse, taint) */                                               \
    X(TAKE_TAINT, take_taint, 1)           /* (place) gives what USE_IN_CALL has put there */                          \
    X(MEMBERS, members, 1)                 /* (line, mask) before a warp operation */                                  \
    X(SHUFFLED, shuffled, 1)               /* (line, mask, source lane, its taint as i32) gives the result's taint */  \
    X(WARP_SYNC, warp_sync, 1)             /* (line, mask) after it */                                                 \
    X(BLOCK_BARRIER, block_barrier, 3)     /* (line, aligned, number) before a fixed one for the whole block */         \
    X(BARRIER_ARRIVE, barrier_arrive, 2)   /* (line, aligned, number, threads) before any other; gives a ticket */     \
    X(BARRIER_DEPART, barrier_depart, 0)   /* (number, threads, ticket) */                                             \
    X(CLUSTER_ARRIVE, cluster_arrive, 0)   /* () */                                                                    \
    X(CLUSTER_DEPART, cluster_depart, 0)   /* () */                                                                    \
    X(FENCE, fence, 2)                     /* (site, manner) */                                                        \
    X(COMMIT, commit, 0)                   /* (AsyncWork); this and the next five are the marks of lower/marks.h */    \
    X(WAIT, wait, 0)                       /* (AsyncWork, groups that may stay pending) */                             \
    X(WORK_ARRIVE, work_arrive, 0)         /* (AsyncWork, mbarrier) */                                                 \
    X(ARRIVE, arrive, 0)                   /* (mbarrier) */                                                            \
    X(PHASE_DONE, phase_done, 0)           /* (mbarrier) */                                                            \
    X(PHASE_SEEN, phase_seen, 0)           /* (mbarrier, whether it was) */                                            \
    X(MULTIPLYING, multiplying, 1)         /* (line) gives a ticket for the accumulators of this wgmma */              \
    X(USE_ACCUMULATOR, use_accumulator, 1) /* (line, ticket or 0) */
// clang-format on

#define X(id, function, fixed) HOOK_##id,
typedef enum HookNumber { CHECK_HOOKS(X) HOOK_COUNT } HookNumber;
#undef X

/* The arguments of a hook before an access. */
enum { HOOKED_SITE, HOOKED_MANNER, HOOKED_ADDRESS, HOOKED_VARIABLE, HOOKED_MBARRIER, HOOKED_VALUE, HOOKED_TAINT };

enum { SITE_LINE_BITS = 20 };

/* What the checker remembers of an access, beside who made it and when. */
typedef union AccessSite {
    struct {
        unsigned line : SITE_LINE_BITS; /* 0 if it does not fit */
        unsigned size_shift : 3;
        unsigned writes : 1;
        unsigned is_update : 1; /* it reads as well */
        unsigned is_strong : 1; /* atomic or volatile */
        unsigned has_block_scope : 1;
        unsigned is_volatile : 1;
        unsigned polls : 1;       /* a loop waits for what it reads to change */
        unsigned repeated_in : 2; /* the checker's own: a Distance within which others wrote the same value */
    };
    uint32_t bits;
} AccessSite;

/* What matters only while the access is made. */
typedef union AccessManner {
    struct {
        unsigned alignment_shift : 3;
        unsigned work : 3; /* an AsyncWork */
        unsigned is_generic : 1;
        unsigned releases : 1, acquires : 1;
        unsigned orders_nothing : 1;                 /* although it is atomic */
        unsigned has_value : 1;                      /* the write's value is given */
        unsigned is_computed : 1;                    /* that value is no mere copy of what was loaded */
        unsigned starts_vector : 1, ends_vector : 1; /* among the stores of one instruction */
        unsigned starts_run : 1, ends_run : 1;       /* among stores that may copy one structure */
        unsigned decides : 1;                        /* a branch may depend on what it reads atomically */
        unsigned polls : 1;                          /* that, in a loop which keeps to one address */
        unsigned reveals_old : 1;                    /* the update's result is used for more than an address */
        unsigned ignores_old : 1;                    /* the update is an exchange */
    };
    uint32_t bits;
} AccessManner;

typedef struct HookedAccess {
    AccessSite site;
    AccessManner manner;
    int32_t offset;
} HookedAccess;

enum { MAX_HOOKED_ACCESSES = 32 };

/* The parts of one store, which lie side by side; or reads that differ only in their offsets, and have nothing between
 * them that writes or synchronises. The checker can mostly deal with those as one. A row of taints for each follows the
 * items, and then for writes a row of values for each, which is wide for 8 bytes. */
typedef struct HookedAccesses {
    uint16_t form, detail;       /* as those of a load; the misalignment is that of all items together */
    uint32_t address, base;      /* rows, as a load has them */
    uint32_t variable, mbarrier; /* rows */
    int32_t start, end;          /* of the bytes that the items reach, from a lane's address */
    uint32_t offset_bits;        /* those of the offsets that would misalign their item */
    uint32_t count;
    HookedAccess items[];
} HookedAccesses;

/* Fits what the head says of all items to one more. It starts with INT32_MAX and INT32_MIN as its start and end. */
static inline void hooked_accesses_widen(HookedAccesses *head, HookedAccess item)
{
    uint32_t misalignment = (1u << item.manner.alignment_shift) - 1;
    head->detail |= misalignment;
    head->offset_bits |= (uint32_t)item.offset & misalignment;
    head->start = MIN(head->start, item.offset);
    head->end = MAX(head->end, item.offset + (1 << item.site.size_shift));
}

/* A generic address of local memory is passed as this plus the offset. */
#define CHECK_LOCAL_TAG (1ull << 63)

/* The shared variable that an access names. */
typedef struct CheckedVariable {
    uint32_t start, size; /* the size is 0 for dynamic shared memory */
    char name[];
} CheckedVariable;

typedef enum TaintUse {
    USE_AS_ADDRESS,
    USE_IN_BRANCH,
    USE_AS_RESULT,
    USE_IN_ATOMIC,
    USE_IN_PRINT,
    USE_UNFOLLOWED, /* by wide code */
    USE_IN_CALL     /* is no finding: the taint goes with an argument or a result, and the hook's line is its place */
} TaintUse;

enum { PASSED_TAINTS = 16 }; /* the number of those places */

#endif
