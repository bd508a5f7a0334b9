/* What the instructions that reach several blocks of a cluster share. */
#ifndef GPULINK_CODEGEN_LOWER_CLUSTER_H
#define GPULINK_CODEGEN_LOWER_CLUSTER_H

#include "codegen/lower/symbols.h"

/* What is built between begin_ranks and end_ranks runs once for each block of the cluster that has a bit in `mask`. */
typedef struct RankLoop {
    Value rank, remaining;
    LLVMBasicBlockRef start, after;
} RankLoop;

RankLoop begin_ranks(const Ir *ir, Value mask);
void end_ranks(const Ir *ir, const RankLoop *loop);

/* Takes .cta_group, and says whether it is 2. A pair is two blocks whose ranks differ in the lowest bit. */
bool take_pairing(Lowering *lowering);

static inline void sync_whole_warp(const Ir *ir)
{
    placeholder_call(ir, PLACEHOLDER_WARP_SYNC, VALUES(ir_i32(ir, -1)));
}

#endif
