/* Shortcuts for a warp whose lanes are all together. When it waits for its block or ends, the next warp's code follows
 * at once, and the choice of groups in groups.c is never asked. The order of turns is the same either way. */
#include "device/cpu/interpreter/handlers/clones.h"

static __attribute__((noinline)) HANDLER(in_general)
{
    leave_wide_registers();
    op = warp->interpreter->table->handlers[op->code](op, frame, result, warp, next);
    return op ? GO_TO(op) : NULL;
}

ALWAYS_INLINE const Op *resume_whole(InterpretedWarp *warp, const Dispatch *alone)
{
    warp->siblings->released_whole ^= warp->bit;
    warp->interpreter->running = warp;
    return go_to(warp->op + 1, (uint8_t *)warp->frame, warp, alone);
}

/* The next warp of the block goes on, if it has waited whole or has yet to start.  */
ALWAYS_INLINE const Op *pass_turn(InterpretedWarp *warp, const Dispatch *alone)
{
    Interpreter *interpreter = warp->interpreter;
    if (warp->siblings->released_whole & warp->bit << 1)
        return resume_whole(warp + 1, alone);
    if (warp == interpreter->last_warp || warp[1].has_started || warp->local_bytes || !*interpreter->free_kernel_frames)
        return NULL;
    interpreter->running = ++warp;
    warp_start(warp);
    warp->op = interpreter->first_op;
    warp->frame = take_frame(interpreter->free_kernel_frames, NULL, warp->live);
    warp->mask = warp->live;
    warp->horizon = NO_HORIZON;
    return go_to(interpreter->first_op, (uint8_t *)warp->frame, warp, alone);
}

/* After the last warp a new round begins, unless one has asked to let other clusters run first. */
static __attribute__((noinline)) HANDLER(complete_barrier)
{
    Interpreter *interpreter = warp->interpreter;
    leave_wide_registers();
    settle_barrier(warp->siblings, op->detail - 1);
    if (warp != interpreter->last_warp || interpreter->has_yielded || !(interpreter->blocks->released_whole & 1))
        return pass_turn(warp, next);
    interpreter->has_news = false;
    return resume_whole(interpreter->warps, next);
}

static HANDLER(wait_for_block)
{
    if (!op->detail || warp->mask != warp->live)
        return in_general(op, frame, result, warp, next);
    WarpBlock *block = warp->siblings;
    unsigned number = op->detail - 1;
    BlockBarrier *barrier = &block->barriers[number];
    warp->op = op;
    barrier->expected = 0;
    barrier->waiting_whole |= warp->bit;
    block->busy_barriers |= 1u << number;
    return ++barrier->arrivals < block->live_warps ? pass_turn(warp, next)
                                                   : complete_barrier(op, frame, result, warp, next);
}

/* Unless a barrier might be waiting for just these threads. */
static HANDLER(exit_together)
{
    Interpreter *interpreter = warp->interpreter;
    if (warp->mask != UINT32_MAX || warp->frame->caller || warp->siblings->busy_barriers || warp->cluster_arrivals ||
        interpreter->cluster_missing <= CPU_WARP_LANES)
        return in_general(op, frame, result, warp, next);
    give_frame_back(interpreter->free_kernel_frames, warp->frame);
    warp->live = 0;
    warp->siblings->live_warps--;
    interpreter->live_threads -= CPU_WARP_LANES;
    interpreter->cluster_missing -= CPU_WARP_LANES;
    return pass_turn(warp, next);
}

static HANDLER(poll_without_news)
{
    if (warp->seen || warp->patience <= 0)
        return in_general(op, frame, result, warp, next);
    warp->patience--;
    return GO_TO(op + 1);
}

void CLONED(install_turns)(HandlerTable *table)
{
    table->shortcuts[DO_BARRIER_SYNC] = wait_for_block;
    table->shortcuts[DO_EXIT] = exit_together;
    table->shortcuts[DO_POLL] = poll_without_news;
}
