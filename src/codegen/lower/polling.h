/* Finds the loops of lowered code that may be waiting for another thread. A back end that does not run all threads at
 * once must let others run now and then in such a loop. */
#ifndef GPULINK_CODEGEN_LOWER_POLLING_H
#define GPULINK_CODEGEN_LOWER_POLLING_H

#include "codegen/llvm/block_graph.h"

/* Which waits a back end wants to hear of. Each takes in those before it. A loop that a whole warp leaves together,
 * after a vote or a barrier, can only be waiting for another warp. */
typedef enum PollingReach {
    POLLING_WITHIN_WARP,
    POLLING_WITHIN_BLOCK,
    POLLING_ANYWHERE,
    /* Also every loop round one that polls, loops that are almost surely lock-free, and values that reach a branch by
     * way of memory. For a back end where a needless turn costs little. */
    POLLING_WHEN_IN_DOUBT
} PollingReach;

typedef struct PollingLoop {
    LLVMBasicBlockRef header;
    bool is_in_place; /* it reads the same address on every turn, so it probably is waiting */
} PollingLoop;

typedef VECTOR(PollingLoop) PollingLoops;

PollingLoops find_polling_loops(Arena *arena, const BlockGraph *graph, PollingReach reach);

/* Whether it is an atomic access that reads memory which another thread may be about to change. */
bool is_poll(Value instruction);

#endif
