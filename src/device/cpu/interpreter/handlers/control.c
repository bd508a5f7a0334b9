/* The loop that runs a group, branches, and warp operations whose lanes are all in that group. */
#include "device/cpu/interpreter/handlers/clones.h"

/* ---- The loop ---- */

#define BLEND(name, Word)                                                                                              \
    ALWAYS_INLINE void name(void *result, const Word *computed, uint32_t mask)                                         \
    {                                                                                                                  \
        ALL_LANES (lane) {                                                                                             \
            Word fresh = computed[lane], old = RESULT(Word)[lane];                                                     \
            RESULT(Word)[lane] = old ^ ((old ^ fresh) & (Word)(has_lane(mask, lane) ? -1 : 0));                        \
        }                                                                                                              \
    }
BLEND(blend_words, uint32_t)
BLEND(blend_wide_words, uint64_t)

/* While no other lanes have anything in the frame, all results go straight to their rows. */
static void run_group(InterpretedWarp *warp)
{
    Handler *const *handlers = warp->interpreter->table->handlers;
    uint8_t *frame = (uint8_t *)warp->frame;
    const Op *op = warp->op;
    if (warp->mask == warp->frame->lanes) {
        while (op)
            op = handlers[op->code](op, frame, frame + op->d, warp);
        return;
    }
    _Alignas(64) uint8_t computed[WIDE_ROW_BYTES];
    for (const Op *next; op; op = next) {
        if (!op->keeps) {
            next = handlers[op->code](op, frame, frame + op->d, warp);
            continue;
        }
        next = handlers[op->code](op, frame, computed, warp);
        if (next && op->keeps == sizeof(uint32_t))
            blend_words(frame + op->d, (const uint32_t *)computed, warp->mask);
        else if (next)
            blend_wide_words(frame + op->d, (const uint64_t *)computed, warp->mask);
    }
}

/* ---- Branches ---- */

ALWAYS_INLINE const Op *go(const Op *op, InterpretedWarp *warp, uint32_t taken)
{
    if (--warp->fuel >= 0) {
        if (taken == warp->mask) {
            if (op + (int32_t)op->d < warp->horizon)
                return op + (int32_t)op->d;
        } else if (!taken && op + (int32_t)op->c < warp->horizon) {
            return op + (int32_t)op->c;
        }
    }
    return warp_branch(warp, op, taken);
}

static HANDLER(jump)
{
    return go(op, warp, warp->mask);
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
    return go(op, warp, true_lanes(ROW(EightWords, op->a)) & warp->mask);
}

typedef int32_t EightIntegers __attribute__((vector_size(sizeof(EightWords)), may_alias));

#define BRANCH(name, Vector, comparison)                                                                               \
    static HANDLER(name)                                                                                               \
    {                                                                                                                  \
        EightWords holds[EIGHTS];                                                                                      \
        for (unsigned i = 0; i < EIGHTS; i++)                                                                          \
            holds[i] = (EightWords)(ROW(Vector, op->a)[i] comparison ROW(Vector, op->b)[i]);                           \
        return go(op, warp, true_lanes(holds) & warp->mask);                                                           \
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
    return op + 1;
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
    return op + 1;
}

static HANDLER(ballot)
{
    if (must_wait(op, frame, warp))
        return warp_park(warp, op, PARKED_AT_OPERATION);
    uint32_t votes = true_lanes(ROW(EightWords, op->b)) & warp->mask;
    ALL_LANES (lane)
        RESULT(uint32_t)[lane] = votes & ROW(uint32_t, op->a)[lane];
    return op + 1;
}

static HANDLER(warp_sync)
{
    return must_wait(op, frame, warp) ? warp_park(warp, op, PARKED_AT_OPERATION) : op + 1;
}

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
}
