/* The contract between checked code and the checker: the hooks that the code calls, and what it says of an access.
 *
 * Checked code gives each value that may be uninitialised a taint, an i32. It is 0 for a good value, and otherwise says
 * where the value came from. */
#ifndef GPULINK_TARGET_ABI_CPU_CHECK_H
#define GPULINK_TARGET_ABI_CPU_CHECK_H

#include "base/common.h"
#include "target/abi/async_work.h"

/* X(ID, function), with the arguments. All are i32 but `variable`, `address` and a shared `offset` is signed. */
#define CHECK_HOOKS(X)                                                                                                 \
    X(ENTER, enter) /* () at the start of a kernel */                                                                  \
    X(EXIT, exit)   /* () */                                                                                           \
    /* Before an access: (site, manner, offset or address, variable, mbarrier), and for a write also (low and high     \
     * word of the value, its taint). A read gives the taint of what it will load. */                                  \
    X(READ_SHARED, read_shared)                                                                                        \
    X(WRITE_SHARED, write_shared)                                                                                      \
    X(READ_GLOBAL, read_global)                                                                                        \
    X(WRITE_GLOBAL, write_global)                                                                                      \
    X(OBSERVED, observed)               /* (site, manner, generic address) after an atomic or volatile read */         \
    X(LOCAL, local)                     /* (site, manner, offset, the start and size of its variable or zeros) */      \
    X(DECLARE_LOCAL, declare_local)     /* (start, size) */                                                            \
    X(COUNT_LOCALS, count_locals)       /* () gives how many are declared */                                           \
    X(FORGET_LOCALS, forget_locals)     /* (how many to keep) */                                                       \
    X(USE, use)                         /* (line, TaintUse, taint) */                                                  \
    X(MEMBERS, members)                 /* (line, mask) before a warp operation */                                     \
    X(SHUFFLED, shuffled)               /* (line, mask, source lane, its taint) gives the result's taint */            \
    X(WARP_SYNC, warp_sync)             /* (line, mask) after it */                                                    \
    X(BARRIER_ARRIVE, barrier_arrive)   /* (line, number, threads, aligned) gives a ticket */                          \
    X(BARRIER_DEPART, barrier_depart)   /* (line, number, threads, ticket) */                                          \
    X(CLUSTER_ARRIVE, cluster_arrive)   /* () */                                                                       \
    X(CLUSTER_DEPART, cluster_depart)   /* () */                                                                       \
    X(FENCE, fence)                     /* (site, manner) */                                                           \
    X(COMMIT, commit)                   /* (AsyncWork); this and the next five are the marks of lower/marks.h */       \
    X(WAIT, wait)                       /* (AsyncWork, groups that may stay pending) */                                \
    X(WORK_ARRIVE, work_arrive)         /* (AsyncWork, mbarrier) */                                                    \
    X(ARRIVE, arrive)                   /* (mbarrier) */                                                               \
    X(PHASE_DONE, phase_done)           /* (mbarrier) */                                                               \
    X(PHASE_SEEN, phase_seen)           /* (mbarrier, whether it was) */                                               \
    X(MULTIPLYING, multiplying)         /* (line) gives a ticket for the accumulators of this wgmma */                 \
    X(USE_ACCUMULATOR, use_accumulator) /* (line, ticket or 0) */

#define X(id, function) HOOK_##id,
typedef enum HookNumber { CHECK_HOOKS(X) HOOK_COUNT } HookNumber;
#undef X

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
        unsigned reveals_old : 1;                    /* the update's result is used */
        unsigned ignores_old : 1;                    /* the update is an exchange */
    };
    uint32_t bits;
} AccessManner;

/* A generic address of local memory is passed as this plus the offset. */
#define CHECK_LOCAL_TAG (1ull << 63)

/* The shared variable that an access names. */
typedef struct CheckedVariable {
    uint32_t start, size; /* the size is 0 for dynamic shared memory */
    char name[];
} CheckedVariable;

typedef enum TaintUse { USE_AS_ADDRESS, USE_IN_BRANCH, USE_AS_RESULT, USE_IN_ATOMIC } TaintUse;

#endif
