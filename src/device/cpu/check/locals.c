/* Local memory. Only its own thread reaches it, so it has no races. Each thread keeps a list of its live variables, and
 * a taint for each word. */
#include "device/cpu/check/faults.h"

#define NEVER_WRITTEN UINT32_MAX /* in place of a taint */

typedef struct LocalVariable {
    uint32_t start, size;
} LocalVariable;

/* ---- Taints ---- */

/* Words past the end of the table are good, so it grows only for others. */
static void set_taints(const Actor *actor, unsigned lane, uint32_t start, uint32_t size, uint32_t taint)
{
    Buffer *table = &lane_histories(actor)[lane].local_taints;
    size_t known = table->size, end = align_up((size_t)start + size, sizeof taint);
    if (taint && end > known) {
        if (!buffer_extend(table, end - known))
            actor_lacks_memory(actor);
        memset(table->data + known, 0, end - known);
    }
    uint32_t *words = (uint32_t *)table->data;
    for (size_t word = start / sizeof taint, after = MIN(end, table->size) / sizeof taint; word < after; word++)
        words[word] = taint;
}

/* What is read is good if a word of it is. */
static uint32_t taint_of_read(const Actor *actor, unsigned lane, AccessSite site, uint32_t offset)
{
    const Buffer *table = &actor->warp->lanes[lane].local_taints;
    uint32_t taint = NEVER_WRITTEN;
    for (size_t at = offset & -sizeof taint; at < offset + ((size_t)1 << site.size_shift); at += sizeof taint)
        taint = MIN(taint, at < table->size ? *(const uint32_t *)(table->data + at) : 0);
    return taint == NEVER_WRITTEN ? taint_of_local(actor, lane, site.line) : taint;
}

/* `taints` is the row that a write gives, or that a read gets. A part of a word leaves all of it good. */
static void follow_taint(const Actor *actor, unsigned lane, AccessSite site, uint32_t offset, uint32_t *taints)
{
    uint32_t taint = site.writes && site.size_shift >= WORD_SHIFT ? taints[lane] : 0;
    bool has_table = actor->warp->lanes && actor->warp->lanes[lane].local_taints.size;
    if (!site.writes)
        taints[lane] = has_table ? taint_of_read(actor, lane, site, offset) : 0;
    else if (taint || has_table)
        set_taints(actor, lane, offset, 1u << site.size_shift, taint);
}

void hook_fresh_local(const HookCall *call)
{
    EACH_BIT (lane, call->actor.mask)
        set_taints(&call->actor, lane, hook_word(call, 0, lane), hook_word(call, 1, lane), NEVER_WRITTEN);
}

/* ---- Accesses ---- */

static void check_bounds(const Actor *actor, unsigned lane, AccessSite site, AccessManner manner, uint32_t offset,
                         LocalVariable named)
{
    Offence offence = {actor, lane, site, "local", offset};
    refuse_if_misaligned(offence, manner);
    const Buffer *locals = named.size ? NULL : &lane_histories(actor)[lane].locals;
    const LocalVariable *variables = locals ? (const LocalVariable *)locals->data : &named;
    LocalVariable nearest = {0};
    for (size_t i = locals ? locals->size / sizeof *variables : 1; i-- > 0;) {
        if (lies_in(offset, (size_t)1 << site.size_shift, variables[i].start, variables[i].size))
            return;
        if (!nearest.size || offset - variables[i].start < offset - nearest.start)
            nearest = variables[i];
    }
    if (nearest.size)
        refuse_near(offence, "a variable", (int32_t)(offset - nearest.start), nearest.size);
    refuse_access(offence, GPULINK_FAULT_ADDRESS, "the thread has no local variable there");
}

void hook_local(const HookCall *call)
{
    const Actor *actor = &call->actor;
    AccessSite site = {.bits = hook_number(call, 0)};
    AccessManner manner = {.bits = hook_number(call, 1)};
    if (site.writes) /* which may be for printf */
        note_write(actor);
    EACH_BIT (lane, actor->mask) {
        uint32_t offset = hook_word(call, 2, lane);
        check_bounds(actor, lane, site, manner, offset,
                     (LocalVariable){hook_word(call, 3, lane), hook_word(call, 4, lane)});
        follow_taint(actor, lane, site, offset, hook_row(call, site.writes ? 5 : 6));
    }
}

void check_generic_local(const WarpAccess *access, unsigned lane, uint32_t offset)
{
    check_bounds(access->actor, lane, access->site, access->manner, offset, (LocalVariable){0});
    follow_taint(access->actor, lane, access->site, offset, item_row(access->call, access->items, false));
}

/* ---- Lifetimes ---- */

/* An alloca that runs again after a stackrestore takes the place of those that it overlaps. */
void hook_declare_local(const HookCall *call)
{
    const Actor *actor = &call->actor;
    EACH_BIT (lane, actor->mask) {
        Buffer *locals = &lane_histories(actor)[lane].locals;
        LocalVariable variable = {hook_word(call, 0, lane), hook_word(call, 1, lane)};
        while (locals->size &&
               ((const LocalVariable *)(locals->data + locals->size))[-1].start - variable.start < variable.size)
            buffer_truncate(locals, locals->size - sizeof variable);
        buffer_append(locals, &variable, sizeof variable);
        if (locals->failed)
            actor_lacks_memory(actor);
        set_taints(actor, lane, variable.start, variable.size, 0);
    }
}

void hook_count_locals(const HookCall *call)
{
    const Actor *actor = &call->actor;
    EACH_BIT (lane, actor->mask)
        ((uint32_t *)hook_row(call, 0))[lane] =
            (uint32_t)(lane_histories(actor)[lane].locals.size / sizeof(LocalVariable));
}

void hook_forget_locals(const HookCall *call)
{
    const Actor *actor = &call->actor;
    EACH_BIT (lane, actor->mask) {
        Buffer *locals = &lane_histories(actor)[lane].locals;
        if (locals->size > hook_word(call, 0, lane) * sizeof(LocalVariable))
            buffer_truncate(locals, hook_word(call, 0, lane) * sizeof(LocalVariable));
    }
}
