/* Says where warps are, for the messages of faults. */
#include "device/cpu/interpreter/warps.h"
#include "device/state.h"

uint32_t line_of(const InterpretedWarp *warp, const CallFrame *frame, const Op *op)
{
    const BytecodeFunction *function = frame->function;
    if (!function->lines)
        return 0;
    return ((const uint32_t *)code_at(warp, function->lines))[op - (const Op *)code_at(warp, function->ops)];
}

/* The running lanes whose access, if the operation is one, covers the address. */
static uint32_t lanes_touching(const InterpretedWarp *warp, uintptr_t address)
{
    const Op *op = warp->op;
    if (op->code < DO_LOAD || op->code >= DO_EXCHANGE_128)
        return 0;
    unsigned size = 1u << (op->code - DO_LOAD) % 4;
    AddressForm form = (op->code - DO_LOAD) / 4 % 3;
    uint32_t lanes = 0;
    EACH_BIT (lane, warp->mask) {
        uintptr_t start =
            op->code >= DO_ATOMIC
                ? updated_address(op, warp->frame, warp, op->detail, lane)
                : lane_address(addresses_of(op, warp->frame, warp, form, op->code >= DO_STORE), form, lane);
        lanes |= (uint32_t)(address - start < size) << lane;
    }
    return lanes;
}

RunningPlace interpreter_place(const Interpreter *interpreter, uintptr_t address)
{
    const InterpretedWarp *warp = interpreter->running;
    if (!warp)
        return (RunningPlace){NULL, CPU_NO_THREAD};
    uint32_t lanes = lanes_touching(warp, address);
    return (RunningPlace){warp->block, thread_of_lane(warp, __builtin_ctz(lanes ? lanes : warp->mask)),
                          line_of(warp, warp->frame, warp->op)};
}

/* ---- All warps of a block ---- */

typedef struct Whereabouts {
    const char *state;
    LaneGroup group; /* empty before the start and after the end */
} Whereabouts;

/* Of the group that would run next, or else of one that waits. */
static Whereabouts whereabouts_of(const InterpretedWarp *warp)
{
    if (!warp->live || !warp->has_started)
        return (Whereabouts){warp->live ? "not started" : "ended"};
    LaneGroup group = warp->ready_count ? warp->ready[warp->ready_count - 1] : waiting_group(warp, 0);
    for (const LaneGroup *other = warp->parked; other < warp->parked + warp->parked_count; other++)
        if (other->parking == PARKED_FOR_A_TURN)
            return (Whereabouts){"polling", *other};
    bool can_run = warp->ready_count || warp->siblings->released_whole & warp->bit;
    return (Whereabouts){can_run                        ? "running"
                         : group.op->code <= DO_ROUTINE ? "waiting in a warp operation"
                                                        : "waiting at a barrier",
                         group};
}

static uint32_t line_of_whereabouts(const InterpretedWarp *warp, Whereabouts where)
{
    const Op *op = where.group.op;
    if (!op)
        return 0;
    while (!line_of(warp, where.group.frame, op) && (op->code < DO_JUMP || op->code == DO_POLL))
        op++;
    return line_of(warp, where.group.frame, op);
}

void interpreter_describe_warps(const Interpreter *interpreter, Buffer *text)
{
    if (!interpreter->running)
        return;
    const InterpretedWarp *warps = interpreter->running->siblings->warps;
    for (uint32_t first = 0, last; first < interpreter->block_warps; first = last + 1) {
        Whereabouts where = whereabouts_of(&warps[first]);
        uint32_t line = line_of_whereabouts(&warps[first], where);
        for (last = first; last + 1 < interpreter->block_warps; last++) {
            Whereabouts next = whereabouts_of(&warps[last + 1]);
            if (!string_equal(next.state, where.state) || line_of_whereabouts(&warps[last + 1], next) != line)
                break;
        }
        if (first == last)
            buffer_printf(text, "; warp %u: %s", first, where.state);
        else
            buffer_printf(text, "; warps %u to %u: %s", first, last, where.state);
        if (where.group.frame && where.group.frame->caller)
            buffer_printf(text, " in '%.80s'", (const char *)code_at(warps, where.group.frame->function->name));
        Origin origin = kernel_origin(interpreter->runner->host_thread->grid->info, line);
        if (origin.ptx.line)
            buffer_printf(text, ", line %u", origin.ptx.line);
    }
}
