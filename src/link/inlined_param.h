/* An argument or a result in .param, of a call that is inlined. It becomes a register for each piece that is stored
 * into it. */
#ifndef GPULINK_LINK_INLINED_PARAM_H
#define GPULINK_LINK_INLINED_PARAM_H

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

typedef struct InlinedParam InlinedParam;

/* Joins the two ends of an argument or result. NULL if some access would take more than a move or a conversion. */
InlinedParam *inlined_param_plan(Arena *arena, const Traffic *caller, const Traffic *callee, uint64_t size);

/* The .param that an instruction loads or stores by name, or NULL. */
const Symbol *param_accessed_by(const Instruction *instruction);

/* Adds the moves that take the place of an access. */
void inlined_param_rewrite(Body *body, InlinedParam *inlined_param, const Instruction *access);

/* ptxas may fuse a multiplication with an addition, which changes the result, but not across a call. Marks each
 * product that leaves the function as rounded, so that inlining keeps it so. */
void round_leaving_products(Body *body, const Function *function);

#endif
