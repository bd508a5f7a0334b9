/* A channel stands for a .param of a call that is inlined: a register for each piece that is stored into it. */
#ifndef GPULINK_LINK_CHANNEL_H
#define GPULINK_LINK_CHANNEL_H

#include "link/body.h"

/* What a function does with one of its .param variables. */
typedef struct Traffic {
    VECTOR(const Instruction *) accesses;
    size_t call_count;
    bool is_declared_in_body;
    bool is_address_taken;
} Traffic;

/* By Symbol.index. */
Traffic *traffic_of(Arena *arena, const Function *function);

typedef struct Channel Channel;

/* Joins the two ends of an argument or result. NULL if some access would take more than a move or a conversion. */
Channel *channel_plan(Arena *arena, const Traffic *caller, const Traffic *callee, uint64_t size);

/* The .param that an instruction loads or stores by name, or NULL. */
const Symbol *channel_accessed(const Instruction *instruction);

/* Adds the moves that take the place of an access. */
void channel_rewrite(Body *body, Channel *channel, const Instruction *access);

/* ptxas may fuse a multiplication with an addition, which changes the result, but not across a call. Marks each
 * product that leaves the function as rounded, so that inlining keeps it so. */
void channel_round_products(Body *body, const Function *function);

#endif
