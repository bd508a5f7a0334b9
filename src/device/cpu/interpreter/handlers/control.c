/* The loop that runs a group, branches, and warp operations whose lanes are all in that group. */
#include "device/cpu/interpreter/handlers/clones.h"

/* ---- The loop ---- */

static HANDLER(stop)
{
    return op;
}

static HANDLER(leave_clone)
{
    leave_wide_registers();
    return warp->interpreter->table->handlers[op->code](op, frame, result, warp, next);
}

/* Does the operation into a spare row. False if it gave no result. */
ALWAYS_INLINE bool compute_aside(const Op *op, uint8_t *frame, InterpretedWarp *warp, const Dispatch *among_others)
{
    const HandlerTable *table =
        (const HandlerTable *)((const char *)among_others - offsetof(HandlerTable, among_others));
    return among_others->handlers[op->code](op, frame, warp->spare_row, warp, &table->stopping);
}

static HANDLER(keep_other_words)
{
    if (!compute_aside(op, frame, warp, next))
        return NULL;
    const EightWords *fresh = (const EightWords *)warp->spare_row;
    for (unsigned i = 0; i < EIGHTS; i++) {
        EightWords idle = (EightWords)((((EightWords){1, 2, 4, 8, 16, 32, 64, 128} << 8 * i) & warp->mask) == 0);
        RESULT(EightWords)[i] = (RESULT(EightWords)[i] & idle) | (fresh[i] & ~idle);
    }
    return GO_TO(op + 1);
}

static HANDLER(keep_other_wide_words)
{
    if (!compute_aside(op, frame, warp, next))
        return NULL;
    const EightWords *fresh = (const EightWords *)warp->spare_row;
    for (unsigned i = 0; i < 2 * EIGHTS; i++) {
        EightWords idle = (EightWords)((((EightWords){1, 1, 2, 2, 4, 4, 8, 8} << 4 * i) & warp->mask) == 0);
        RESULT(EightWords)[i] = (RESULT(EightWords)[i] & idle) | (fresh[i] & ~idle);
    }
    return GO_TO(op + 1);
}

/* While no other lanes have anything in the frame, all results go straight to their rows. */
static void run_group(InterpretedWarp *warp)
{
    const HandlerTable *table = warp->interpreter->table;
    const Dispatch *next = warp->mask == warp->frame->lanes ? &table->alone : &table->among_others;
    uint8_t *frame = (uint8_t *)warp->frame;
    for (const Op *op = warp->op; op;)
        op = GO_TO(op);
    leave_wide_registers();
}

static bool is_cloned(Operation code)
{
    return code < DO_ALLOCATE || (code >= DO_JUMP && code < DO_CALL) ||
           (code >= DO_ACTIVE_MASK && code <= DO_WARP_SYNC);
}

static void fill_dispatch(HandlerTable *table)
{
    for (unsigned keeps = 0; keeps <= 2; keeps++)
        for (unsigned code = 0; code < OPERATION_COUNT; code++) {
            Handler *own = is_cloned(code) ? table->handlers[code] : leave_clone;
            table->alone.handlers[keeps << 8 | code] = own;
            table->among_others.handlers[keeps << 8 | code] = keeps == 2 ? keep_other_wide_words
                                                              : keeps    ? keep_other_words
                                                                         : own;
            table->stopping.handlers[keeps << 8 | code] = stop;
        }
}

/* ---- Branches ---- */

ALWAYS_INLINE const Op *go(const Op *op, uint8_t *frame, InterpretedWarp *warp, const Dispatch *next, uint32_t taken)
{
    if (--warp->fuel >= 0) {
        if (taken == warp->mask) {
            if (op + (int32_t)op->d < warp->horizon)
                return GO_TO(op + (int32_t)op->d);
        } else if (!taken && op + (int32_t)op->c < warp->horizon) {
            return GO_TO(op + (int32_t)op->c);
        }
    }
    leave_wide_registers();
    return warp_branch(warp, op, taken);
}

static HANDLER(jump)
{
    return go(op, frame, warp, next, warp->mask);
}

ALWAYS_INLINE uint32_t true_lanes(const EightWords *predicates)
{
    uint32_t bits = 0;
    for (unsigned i = 0; i < EIGHTS; i++)
        bits |= words_to_bits(predicates + i) << 8 * i;
    return bits;
}

static HANDLER(branch)
{
    return go(op, frame, warp, next, true_lanes(ROW(EightWords, op->a)) & warp->mask);
}

typedef int32_t EightIntegers __attribute__((vector_size(sizeof(EightWords)), may_alias));

#define BRANCH(name, Vector, comparison)                                                                               \
    static HANDLER(name)                                                                                               \
    {                                                                                                                  \
        EightWords holds[EIGHTS];                                                                                      \
        for (unsigned i = 0; i < EIGHTS; i++)                                                                          \
            holds[i] = (EightWords)(ROW(Vector, op->a)[i] comparison ROW(Vector, op->b)[i]);                           \
        return go(op, frame, warp, next, true_lanes(holds) & warp->mask);                                              \
    }
BRANCH(branch_if_equal, EightWords, ==)
BRANCH(branch_if_below, EightWords, <)
BRANCH(branch_if_less, EightIntegers, <)

/* ---- Warp operations ---- */

ALWAYS_INLINE bool must_wait(const Op *op, const uint8_t *frame, const InterpretedWarp *warp)
{
    return warp->mask != warp->live && !members_are_here(warp, ROW(uint32_t, op->a));
}

static HANDLER(active_mask)
{
    uint32_t mask = warp->mask;
    ALL_LANES (lane)
        RESULT(uint32_t)[lane] = mask;
    return GO_TO(op + 1);
}

/* A lane that does not take part gives 0. */
static HANDLER(shuffle)
{
    if (must_wait(op, frame, warp))
        return warp_park(warp, op, PARKED_AT_OPERATION);
    const uint32_t *sources = ROW(uint32_t, op->c), mask = warp->mask;
    SimdRow values;
    ALL_LANES (lane)
        values[lane] = ROW(uint32_t, op->b)[lane] & (has_lane(mask, lane) ? UINT32_MAX : 0);
    ALL_LANES (lane)
        RESULT(uint32_t)[lane] = values[sources[lane] % CPU_WARP_LANES];
    return GO_TO(op + 1);
}

static HANDLER(ballot)
{
    if (must_wait(op, frame, warp))
        return warp_park(warp, op, PARKED_AT_OPERATION);
    uint32_t votes = true_lanes(ROW(EightWords, op->b)) & warp->mask;
    ALL_LANES (lane)
        RESULT(uint32_t)[lane] = votes & ROW(uint32_t, op->a)[lane];
    return GO_TO(op + 1);
}

static HANDLER(warp_sync)
{
    return must_wait(op, frame, warp) ? warp_park(warp, op, PARKED_AT_OPERATION) : GO_TO(op + 1);
}

/* It comes after the others. */
void CLONED(install_control)(HandlerTable *table)
{
    table->run_group = run_group;
    table->handlers[DO_JUMP] = jump;
    table->handlers[DO_BRANCH] = branch;
    table->handlers[DO_BRANCH_EQ] = branch_if_equal;
    table->handlers[DO_BRANCH_ULT] = branch_if_below;
    table->handlers[DO_BRANCH_SLT] = branch_if_less;
    table->handlers[DO_ACTIVE_MASK] = active_mask;
    table->handlers[DO_SHUFFLE] = shuffle;
    table->handlers[DO_BALLOT] = ballot;
    table->handlers[DO_WARP_SYNC] = warp_sync;
    fill_dispatch(table);
}
