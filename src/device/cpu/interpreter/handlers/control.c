/* The dispatch of operations, branches, and warp operations whose lanes are all in that group. */
#include "device/cpu/interpreter/handlers/chaining.h"

/* ---- Dispatch ---- */

static HANDLER(stop)
{
    return op;
}

static HANDLER(leave_clone)
{
    leave_wide_registers();
    op = warp->interpreter->table->handlers[op->code](op, frame, result, warp, next);
    return op ? GO_TO(op) : NULL;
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
    return GIVE_ROW(read_row(warp->spare_row), KEEPS_WORDS);
}

static HANDLER(keep_other_wide_words)
{
    if (!compute_aside(op, frame, warp, next))
        return NULL;
    const uint64_t *fresh = warp->spare_row;
    ALL_LANES (lane) {
        uint64_t running = (uint64_t)(int32_t)warp->running_words[lane];
        RESULT(uint64_t)[lane] = (fresh[lane] & running) | (RESULT(uint64_t)[lane] & ~running);
    }
    return GO_TO(op + 1);
}

/* While no other lanes have anything in the frame, all results go straight to their rows. */
static void run_group(InterpretedWarp *warp)
{
    const HandlerTable *table = warp->interpreter->table;
    uint32_t mask = warp->mask;
    if (mask != warp->frame->lanes)
        ALL_LANES (lane)
            warp->running_words[lane] = has_lane(mask, lane) ? UINT32_MAX : 0;
    go_to(warp->op, (uint8_t *)warp->frame, warp, mask == warp->frame->lanes ? &table->alone : &table->among_others);
    leave_wide_registers();
}

static void run_prologue(InterpretedWarp *warp, CallFrame *frame)
{
    go_to(code_at(warp, frame->function->prologue), (uint8_t *)frame, warp, &warp->interpreter->table->alone);
    leave_wide_registers();
}

static bool is_cloned(Operation code)
{
    return code < DO_ALLOCATE || (code >= DO_END_PROLOGUE && code < DO_CALL) ||
           (code >= DO_ACTIVE_MASK && code <= DO_WARP_SYNC);
}

static Handler *choose_handler(const HandlerTable *table, unsigned manner, unsigned code)
{
    if (table->variants[manner][code])
        return table->variants[manner][code];
    return table->shortcuts[code] ? table->shortcuts[code] : is_cloned(code) ? table->handlers[code] : leave_clone;
}

static void fill_dispatch(HandlerTable *table)
{
    for (unsigned manner = 0; manner < MANNER_COUNT; manner++)
        for (unsigned code = 0; code < OPERATION_COUNT; code++) {
            unsigned writing = manner & ~CHAINS_C;
            Handler *own = choose_handler(table, writing == ONLY_CHAINS ? manner : manner & CHAINS_C, code);
            Handler *keeping = table->variants[manner][code];
            keeping = keeping ? keeping : writing == KEEPS_WORDS ? keep_other_words : keep_other_wide_words;
            table->alone.handlers[manner << 8 | code] = own;
            table->among_others.handlers[manner << 8 | code] = writing && writing != ONLY_CHAINS ? keeping : own;
            table->stopping.handlers[manner << 8 | code] = stop;
        }
}

/* ---- Branches ---- */

ALWAYS_INLINE const Op *go(const Op *op, uint8_t *frame, InterpretedWarp *warp, const Dispatch *next, uint32_t taken)
{
    if (--warp->fuel >= 0) {
        if (taken == warp->mask) {
            if (op_at(op, op->d) < warp->horizon)
                return GO_TO(op_at(op, op->d));
        } else if (!taken && op_at(op, op->c) < warp->horizon) {
            return GO_TO(op_at(op, op->c));
        }
    }
    leave_wide_registers();
    return warp_branch(warp, op, taken);
}

static HANDLER(jump)
{
    return go(op, frame, warp, next, warp->mask);
}

typedef int32_t Integers __attribute__((vector_size(sizeof(Words)), may_alias));

#define BRANCH_ON(a_row, b_row, Vector, test)                                                                          \
    LooseRow as = a_row, bs = b_row, holds;                                                                            \
    EACH_VECTOR (i, VECTORS) {                                                                                         \
        __attribute__((unused)) Vector a = (Vector)as.vectors[i], b = (Vector)bs.vectors[i];                           \
        holds.vectors[i] = (Words)(test);                                                                              \
    }                                                                                                                  \
    return go(op, frame, warp, next, predicates_to_bits((const EightWords *)holds.vectors) & warp->mask);

#define BRANCH(name, ...)                                                                                              \
    static HANDLER(name)                                                                                               \
    {                                                                                                                  \
        BRANCH_ON(read_row(frame + op->a), read_row(frame + op->b), __VA_ARGS__)                                       \
    }                                                                                                                  \
    static CHAINED_HANDLER(name##_chaining_a)                                                                          \
    {                                                                                                                  \
        BRANCH_ON(CHAINED_ROW(op->a), read_row(frame + op->b), __VA_ARGS__)                                            \
    }
BRANCH(branch, Words, a)
BRANCH(branch_if_equal, Words, a == b)
BRANCH(branch_if_below, Words, a < b)
BRANCH(branch_if_less, Integers, a < b)

/* ---- The checker ---- */

static HANDLER(skip_taints)
{
    return *warp->has_taints ? GO_TO(op + 1) : GO_TO(op_at(op, op->d));
}

/* All that outlasts the call lies in the warp, so that few registers need saving. */
static __attribute__((noinline)) HANDLER(call_hook)
{
    warp->op = op;
    warp->after_hook = next;
    warp->hook_call.arguments = result;
    warp->hook_call.frame = frame;
    warp->hook_call.actor.mask = warp->mask;
    leave_wide_registers();
    check_hooks[op->b](&warp->hook_call);
    return go_to(warp->op + 1, warp->hook_call.frame, warp, warp->after_hook);
}

static HANDLER(hook)
{
    const void *arguments = code_at(warp, op->c);
    if (arguments == *warp->idle_hook && warp->mask == warp->live)
        return GO_TO(op + 1);
    return call_hook(op, frame, (void *)arguments, warp, next);
}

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
    uint32_t votes = predicates_to_bits(ROW(EightWords, op->b)) & warp->mask;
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
    table->run_prologue = run_prologue;
    table->handlers[DO_END_PROLOGUE] = stop;
    table->handlers[DO_SKIP_TAINTS] = skip_taints;
    table->shortcuts[DO_HOOK] = hook;
    table->handlers[DO_JUMP] = jump;
#define INSTALL(code, name)                                                                                            \
    table->handlers[code] = name, table->variants[CHAINS_A][code] = AS(Handler, name##_chaining_a)
    INSTALL(DO_BRANCH, branch);
    INSTALL(DO_BRANCH_EQ, branch_if_equal);
    INSTALL(DO_BRANCH_ULT, branch_if_below);
    INSTALL(DO_BRANCH_SLT, branch_if_less);
    table->handlers[DO_ACTIVE_MASK] = active_mask;
    table->handlers[DO_SHUFFLE] = shuffle;
    table->handlers[DO_BALLOT] = ballot;
    table->handlers[DO_WARP_SYNC] = warp_sync;
    fill_dispatch(table);
}
