/* Marks tell the checker what the IR alone does not show, such as that a store belongs to an asynchronous copy. They
 * are calls of one function, which the checker's pass takes out again. Unless the back end has asked for them, every
 * function here builds nothing. */
#ifndef GPULINK_CODEGEN_LOWER_MARKS_H
#define GPULINK_CODEGEN_LOWER_MARKS_H

#include "codegen/lower/lower.h"
#include "target/abi/async_work.h"

/* i64 (i32 constant Mark, i64, i64) */
#define MARK_FUNCTION "gpulink.mark"

typedef enum Mark {
    /* These hold for what follows, until MARK_END or the end of the instruction. They nest. */
    MARK_ASYNC,    /* (constant AsyncWork, mbarrier) */
    MARK_INTERNAL, /* accesses that are not the program's own, and are not checked */
    MARK_MBARRIER, /* accesses to an mbarrier's word, which order nothing by themselves */
    MARK_END,

    MARK_COMMIT,      /* (constant AsyncWork) */
    MARK_WAIT,        /* (constant AsyncWork, groups that may stay pending) */
    MARK_WORK_ARRIVE, /* (constant AsyncWork, mbarrier) */
    MARK_ARRIVE,      /* (mbarrier): the thread releases to the current phase */
    MARK_PHASE_DONE,  /* (mbarrier) */
    MARK_PHASE_SEEN,  /* (mbarrier, whether the wait succeeded) */

    MARK_READ_ROW,    /* (shared offset, whether this lane takes part): 16 bytes that the warp reads together */
    MARK_WRITE_ROW,   /* the same for writing */
    MARK_MEMBERS,     /* (the mask of a warp operation) */
    MARK_SHUFFLE,     /* the next shuffle is the program's own */
    MARK_DECISION,    /* (a value on which the program branches) */
    MARK_ACCUMULATOR, /* (bits): gives them back; they are not ready until wgmma's wait */
    MARK_LOCAL_START, /* (constant offset, constant is_generic): the next sum is where a variable starts in a frame */
    MARK_VARIABLE     /* (constant offset, constant Symbol *): gives the offset of that shared variable */
} Mark;

/* The back end calls this on the empty module. */
void marks_request(const Ir *ir);
bool marks_are_requested(const Ir *ir);

/* An operand is NULL, an integer, or a pointer to shared memory. Returns NULL if marks are not requested. */
Value mark(const Ir *ir, Mark kind, Value first, Value second);

/* The accesses that follow are done by asynchronous work. `mbarrier` is NULL unless that is ASYNC_ON_MBARRIER, which
 * mbarrier_complete_bytes then completes. */
static inline void mark_async(const Ir *ir, AsyncWork work, Value mbarrier)
{
    mark(ir, MARK_ASYNC, ir_i32(ir, work), mbarrier);
}

/* commit_group and wait_group. */
static inline void mark_commit(const Ir *ir, AsyncWork work)
{
    mark(ir, MARK_COMMIT, ir_i32(ir, work), NULL);
}

static inline void mark_wait(const Ir *ir, AsyncWork work, uint64_t pending_groups)
{
    mark(ir, MARK_WAIT, ir_i32(ir, work), ir_i64(ir, (int64_t)pending_groups));
}

/* The mbarrier's current phase will wait for all such work of the thread so far. Call it before the arrival itself. */
static inline void mark_work_arrives(const Ir *ir, AsyncWork work, Value mbarrier)
{
    mark(ir, MARK_WORK_ARRIVE, ir_i32(ir, work), mbarrier);
}

#endif
