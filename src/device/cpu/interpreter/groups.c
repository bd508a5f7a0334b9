/* Chooses which lanes of a warp run, and keeps a loop that waits for another thread from starving it. */
#include "device/cpu/interpreter/warps.h"
#include "device/cpu/promotion.h"

enum {
    COST_OF_NO_NEWS = PATIENCE / 8,
    PAUSES_PER_YIELD = 64 /* a loop that keeps reading new things rarely lets its own warp by, since that splits it */
};

/* ---- Groups ---- */

static bool runs_before(const LaneGroup *group, const Op *op, const CallFrame *frame)
{
    return group->frame->depth == frame->depth ? group->op <= op : group->frame->depth > frame->depth;
}

void warp_make_ready(InterpretedWarp *warp, const Op *op, CallFrame *frame, uint32_t lanes)
{
    uint32_t place = warp->ready_count;
    for (; place && runs_before(&warp->ready[place - 1], op, frame); place--)
        if (warp->ready[place - 1].op == op && warp->ready[place - 1].frame == frame) {
            warp->ready[place - 1].lanes |= lanes;
            return;
        }
    if (place < warp->ready_count)
        memmove(&warp->ready[place + 1], &warp->ready[place], (warp->ready_count - place) * sizeof(LaneGroup));
    warp->ready[place] = (LaneGroup){op, frame, lanes};
    warp->ready_count++;
}

/* A host thread that has to stop does not come back from the yield. */
static void look_up(InterpretedWarp *warp, const Op *op)
{
    ClusterRunner *runner = runner_of(warp->block);
    const Grid *grid = runner->host_thread->grid;
    warp->fuel = FUEL;
    warp->op = op;
    promotion_count_time(runner, false);
    if (grid->status || grid->watch.is_stopping)
        grid_yield(warp->block, false);
}

const Op *warp_branch(InterpretedWarp *warp, const Op *branch, uint32_t taken)
{
    if (warp->mask & ~taken)
        warp_make_ready(warp, op_at(branch, branch->c), warp->frame, warp->mask & ~taken);
    if (taken)
        warp_make_ready(warp, op_at(branch, branch->d), warp->frame, taken);
    if (warp->fuel < 0)
        look_up(warp, branch);
    return NULL;
}

const Op *warp_park(InterpretedWarp *warp, const Op *op, Parking parking)
{
    warp->parked[warp->parked_count++] = (LaneGroup){op, warp->frame, warp->mask, parking};
    return NULL;
}

void warp_release(InterpretedWarp *warp, Parking parking, uint32_t lanes)
{
    for (uint32_t i = warp->parked_count; i--;) {
        LaneGroup *group = &warp->parked[i];
        if (group->parking != parking || !(group->lanes & lanes))
            continue;
        warp_make_ready(warp, group->op + 1, group->frame, group->lanes & lanes);
        if (!(group->lanes &= ~lanes) && i != --warp->parked_count)
            *group = warp->parked[warp->parked_count];
    }
}

static bool find_ready_group(InterpretedWarp *warp)
{
    if (!warp->ready_count && warp->parked_count)
        settle_arrival(warp);
    if (!warp->ready_count && warp->parked_count && !warp->ends_turn)
        settle_meetings(warp);
    return warp->ready_count && !warp->ends_turn;
}

InterpretedWarp *warp_take_turn(InterpretedWarp *warp)
{
    const Interpreter *interpreter = warp->interpreter;
    if (!warp->has_started) {
        warp_start(warp);
        if (warp->local_bytes)
            memset(warp->stack_used, 0, sizeof warp->stack_used);
        warp_enter(warp, (uint32_t)interpreter->entry->function, NULL, warp->live);
    }
    if (warp->siblings->released_whole & warp->bit) {
        warp->siblings->released_whole ^= warp->bit;
        warp_make_ready(warp, warp->op + 1, warp->frame, warp->live);
    }
    if (warp->parked_count)
        warp_release(warp, PARKED_FOR_A_TURN, UINT32_MAX);
    for (warp->ends_turn = false; !warp->ends_turn && find_ready_group(warp);) {
        const LaneGroup *group = &warp->ready[--warp->ready_count];
        bool has_rival = warp->ready_count && group[-1].frame->depth == group->frame->depth;
        warp->op = group->op;
        warp->frame = group->frame;
        warp->mask = group->lanes;
        warp->horizon = has_rival ? group[-1].op : NO_HORIZON;
        interpreter->table->run_group(warp);
        warp = interpreter->running;
    }
    return warp;
}

/* ---- Polling ---- */

static HANDLER(note_poll)
{
    unsigned lane = __builtin_ctz(warp->mask);
    uint64_t address = read_lane(frame, op->b + (op->detail >> 1), lane);
    warp->seen += read_lane(frame, op->a + (op->detail & 1), lane) * 0x9e3779b97f4a7c15 + address + warp->mask;
    return op + 1;
}

static HANDLER(yield)
{
    warp->interpreter->has_yielded = true;
    return warp_park(warp, op, PARKED_FOR_A_TURN);
}

/* A loop that has read just what it read in its last turn is taken to be waiting. */
static HANDLER(poll)
{
    bool is_stuck = warp->seen && warp->seen == warp->seen_last_turn;
    warp->interpreter->has_news |= warp->seen && !is_stuck && warp->patience < PATIENCE;
    if (warp->seen)
        warp->seen_last_turn = warp->seen;
    warp->seen = 0;
    warp->patience -= is_stuck ? COST_OF_NO_NEWS : 1;
    if (warp->patience >= 0)
        return op + 1;
    warp->patience = PATIENCE;
    warp->interpreter->has_news |= !is_stuck;
    if (is_stuck || ++warp->pauses % PAUSES_PER_YIELD == 0)
        return yield(op, frame, result, warp, next);
    warp->interpreter->has_yielded = warp->ends_turn = true;
    warp_make_ready(warp, op + 1, warp->frame, warp->mask);
    return NULL;
}

void install_polling(HandlerTable *table)
{
    table->handlers[DO_NOTE_POLL] = note_poll;
    table->handlers[DO_POLL] = poll;
    table->handlers[DO_SLEEP] = yield;
}
