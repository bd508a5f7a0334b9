/* Warp operations whose lanes come from different places. Each group is parked with its operands in its own frame, and
 * once all have come, the results are written there. */
#include "device/cpu/interpreter/warps.h"

bool members_are_here(const InterpretedWarp *warp, const uint32_t *members)
{
    uint32_t named = 0;
    EACH_BIT (lane, warp->mask)
        named |= members[lane];
    return !(named & warp->live & ~warp->mask);
}

static bool is_at(const LaneGroup *group, const Op *model)
{
    return group->parking == PARKED_AT_OPERATION && group->op->code == model->code &&
           (model->code != DO_ROUTINE || group->op->b == model->b);
}

#define EACH_GROUP_AT(group, warp, model)                                                                              \
    for (LaneGroup *group = (warp)->parked; group < (warp)->parked + (warp)->parked_count; group++)                    \
        if (is_at(group, model))

/* ---- Routines ---- */

static void gather_operands(InterpretedWarp *warp, const Op *op, void *frame, uint32_t lanes)
{
    const RowList *list = code_at(warp, op->c);
    for (uint32_t i = 0; i < list->operand_count; i++)
        copy_lanes(warp->interpreter->scratch[i], row_at(frame, list->rows[i]), false, lanes);
}

static void call_routine(InterpretedWarp *warp, const Op *op)
{
    SimdRow *scratch = warp->interpreter->scratch;
    warp->op = op;
    warp->block->launch.runtime->simd->warp_routines[op->b](scratch + SIMD_MAX_OPERANDS, scratch, warp->block->shared);
}

static void scatter_results(InterpretedWarp *warp, const Op *op, void *frame, uint32_t lanes)
{
    const RowList *list = code_at(warp, op->c);
    for (uint32_t i = 0; i < list->result_count; i++)
        copy_lanes(row_at(frame, list->rows[list->operand_count + i]),
                   warp->interpreter->scratch[SIMD_MAX_OPERANDS + i], false, lanes);
}

static HANDLER(routine)
{
    if (warp->mask != warp->live)
        return warp_park(warp, op, PARKED_AT_OPERATION);
    gather_operands(warp, op, frame, UINT32_MAX);
    call_routine(warp, op);
    scatter_results(warp, op, frame, UINT32_MAX);
    return op + 1;
}

static uint32_t complete_routine(InterpretedWarp *warp, const LaneGroup *first)
{
    uint32_t waiting = 0;
    EACH_GROUP_AT (group, warp, first->op) {
        gather_operands(warp, group->op, group->frame, waiting ? group->lanes : UINT32_MAX);
        waiting |= group->lanes;
    }
    if (waiting != warp->live)
        return 0;
    warp->frame = first->frame;
    call_routine(warp, first->op);
    EACH_GROUP_AT (group, warp, first->op)
        scatter_results(warp, group->op, group->frame, group->lanes);
    return waiting;
}

/* ---- Shuffles and votes ---- */

/* The lanes whose partners are all there, with the same mask. */
static uint32_t complete_lanes(const SimdRow members, uint32_t waiting, uint32_t live)
{
    uint32_t complete = 0, named = 0;
    for (uint32_t rest = waiting, alike; rest; rest &= ~alike) {
        uint32_t mask = members[__builtin_ctz(rest)];
        alike = 0;
        EACH_BIT (lane, rest)
            alike |= (uint32_t)(members[lane] == mask) << lane;
        complete |= mask & live & ~alike ? 0 : alike;
        named |= mask;
    }
    /* Masks that overlap but differ are against PTX's rules, yet pass on hardware when all their lanes are there. */
    return complete || named & live & ~waiting ? complete : waiting;
}

static uint32_t complete_exchange(InterpretedWarp *warp, const Op *model)
{
    SimdRow members, values = {0};
    uint32_t waiting = 0, votes = 0;
    EACH_GROUP_AT (group, warp, model) {
        copy_lanes(members, row_at(group->frame, group->op->a), false, group->lanes);
        waiting |= group->lanes;
    }
    uint32_t complete = complete_lanes(members, waiting, warp->live);
    if (model->code == DO_WARP_SYNC)
        return complete;
    EACH_GROUP_AT (group, warp, model)
        copy_lanes(values, row_at(group->frame, group->op->b), false, group->lanes & complete);
    EACH_BIT (lane, complete)
        votes |= (values[lane] & 1) << lane;
    EACH_GROUP_AT (group, warp, model)
        EACH_BIT (lane, group->lanes & complete)
            write_lane(group->frame, group->op->d, lane,
                       model->code == DO_BALLOT ? votes & members[lane]
                                                : values[read_lane(group->frame, group->op->c, lane) % CPU_WARP_LANES]);
    return complete;
}

void settle_meetings(InterpretedWarp *warp)
{
    uint32_t seen = 0, complete = 0;
    for (const LaneGroup *first = warp->parked; first < warp->parked + warp->parked_count; first++) {
        unsigned code = first->op->code;
        if (first->lanes & seen || code < DO_SHUFFLE || code > DO_ROUTINE)
            continue;
        complete |= code == DO_ROUTINE ? complete_routine(warp, first) : complete_exchange(warp, first->op);
        EACH_GROUP_AT (group, warp, first->op)
            seen |= group->lanes;
    }
    warp_release(warp, PARKED_AT_OPERATION, complete);
}

void install_meetings(HandlerTable *table)
{
    table->handlers[DO_ROUTINE] = routine;
}
