/* Uninitialised values. Memory has a bit for each byte that says whether it was written. A load of bytes of which none
 * was gives a taint, which the code carries along; it is reported only where it matters. A load of which only some
 * bytes were written is taken for a field with its padding. */
#include "device/cpu/check/state.h"

#include <stdio.h>

/* A taint is the line of its origin, and one of these. */
typedef enum TaintKind { TAINT_MEMORY = 1, TAINT_ABSENT_LANE = 2, TAINT_LOCAL = 3, TAINT_KINDS = 4 } TaintKind;

static uint32_t start_taint(const Actor *actor, TaintKind kind, uint32_t line, TaintOrigin origin)
{
    origin.taint = line * TAINT_KINDS + kind;
    actor->cluster->origins[line % KEPT_ORIGINS] = origin;
    actor->cluster->has_taints = true;
    return origin.taint;
}

static void report_use(const Actor *actor, unsigned lane, uint32_t line, TaintUse use, uint32_t taint)
{
    static const char *const uses[] = {[USE_AS_ADDRESS] = "uses it in an address",
                                       [USE_IN_BRANCH] = "branches on it",
                                       [USE_AS_RESULT] = "writes it to global memory",
                                       [USE_IN_ATOMIC] = "updates it atomically",
                                       [USE_IN_PRINT] = "prints it",
                                       [USE_UNFOLLOWED] = "has strayed there from another allocation"};
    bool is_lane = taint % TAINT_KINDS == TAINT_ABSENT_LANE;
    FindingKind kind = is_lane ? FINDING_BARRIER : FINDING_UNINITIALIZED;
    if (report_is_repeated(actor, kind, line, taint / TAINT_KINDS))
        return;
    TaintOrigin origin = actor->cluster->origins[taint / TAINT_KINDS % KEPT_ORIGINS];
    bool is_known = origin.taint == taint;
    Stamp stamp = actor_stamp(actor, lane);
    CheckReport *report = report_finding(
        actor, kind, (Culprit){stamp, line, uses[use]},
        (Culprit){is_known ? origin.stamp : stamp, taint / TAINT_KINDS, is_lane ? "shuffles it" : "reads it"});
    if (!report)
        return;
    char memory[160] = "memory";
    if (taint % TAINT_KINDS == TAINT_LOCAL)
        snprintf(memory, sizeof memory, "a part of a local variable");
    else if (is_known && !is_lane)
        describe_memory(actor, origin.address, origin.variable, memory, sizeof memory);
    if (is_lane)
        snprintf(report->text, sizeof report->text, "a value comes from a lane that never reaches the shuffle");
    else
        snprintf(report->text, sizeof report->text, "a value comes from %s, which nothing has written", memory);
}

static uint32_t nonzero_lanes(const uint32_t *values, uint32_t lanes)
{
    uint32_t any = 0, nonzero = 0;
    for (unsigned lane = 0; lane < CPU_WARP_LANES; lane++)
        any |= values[lane];
    EACH_BIT (lane, any ? lanes : 0)
        nonzero |= (uint32_t)(values[lane] != 0) << lane;
    return nonzero;
}

void hook_use(const HookCall *call)
{
    const Actor *actor = &call->actor;
    const uint32_t *taints = hook_row(call, 2);
    uint32_t tainted = nonzero_lanes(taints, actor->mask);
    if (hook_number(call, 1) == USE_IN_CALL) {
        EACH_BIT (lane, actor->warp->lanes ? actor->mask : tainted)
            lane_histories(actor)[lane].passed_taints[hook_number(call, 0)] = taints[lane];
        return;
    }
    EACH_BIT (lane, tainted)
        report_use(actor, lane, hook_number(call, 0), hook_number(call, 1), taints[lane]);
}

void hook_take_taint(const HookCall *call)
{
    const LaneHistory *lanes = call->actor.warp->lanes;
    uint32_t *taints = hook_row(call, 1);
    EACH_BIT (lane, call->actor.cluster->has_taints ? call->actor.mask : 0)
        taints[lane] = lanes ? lanes[lane].passed_taints[hook_number(call, 0)] : 0;
}

uint32_t taint_of_local(const Actor *actor, unsigned lane, uint32_t line)
{
    return start_taint(actor, TAINT_LOCAL, line, (TaintOrigin){.stamp = actor_stamp(actor, lane)});
}

/* ---- Memory ---- */

typedef struct ByteBits {
    size_t word;
    uint64_t bits;
} ByteBits;

static inline ByteBits bits_of(const WarpAccess *access, unsigned lane)
{
    size_t offset = shadow_offset(access->shadow, address_of_lane(access, lane));
    uint64_t all = (1ull << (1u << access->site.size_shift)) - 1;
    return (ByteBits){offset / BITMAP_WORD_BITS, all << offset % BITMAP_WORD_BITS};
}

bool span_is_written(const Shadow *shadow, uintptr_t start, uintptr_t end)
{
    enum { MOST_BYTES = 24 * BITMAP_WORD_BITS };
    size_t first = shadow_offset(shadow, start), last = shadow_offset(shadow, end);
    if (last <= atomic_load_explicit(&shadow->written_prefix, memory_order_relaxed))
        return true;
    bool is_written = end - start <= MOST_BYTES;
    for (size_t word = first / BITMAP_WORD_BITS; is_written && word * BITMAP_WORD_BITS < last; word++)
        is_written = !(bits_of_span(word, first, last) & ~__atomic_load_n(&shadow->written[word], __ATOMIC_RELAXED));
    return is_written;
}

bool run_is_written(const Shadow *shadow, uintptr_t origin, uint32_t step, const HookedAccess *items, uint32_t count)
{
    const uint64_t *written = shadow->written;
    uint64_t all = 1;
    for (const HookedAccess *item = items; item < items + count; item++) {
        size_t offset = shadow_offset(shadow, origin + (uintptr_t)item->offset);
        for (unsigned lane = 0; lane < CPU_WARP_LANES; lane++, offset += step)
            all &= __atomic_load_n(&written[offset / BITMAP_WORD_BITS], __ATOMIC_RELAXED) >> offset % BITMAP_WORD_BITS;
    }
    return all;
}

static uint32_t unwritten_lanes(const WarpAccess *access, uint32_t lanes)
{
    uint32_t unwritten = 0;
    EACH_BIT (lane, span_is_written(access->shadow, lowest_address(access), end_of_access(access)) ? 0 : lanes) {
        ByteBits place = bits_of(access, lane);
        if (!(__atomic_load_n(&access->shadow->written[place.word], __ATOMIC_RELAXED) & place.bits))
            unwritten |= 1u << lane;
    }
    return unwritten;
}

static uint32_t taint_of_lane(const WarpAccess *access, unsigned lane)
{
    TaintOrigin origin = {.stamp = actor_stamp(access->actor, lane), address_of_lane(access, lane), access->variable};
    return start_taint(access->actor, TAINT_MEMORY, access->site.line, origin);
}

void find_taints(const WarpAccess *access, uint32_t lanes, uint32_t *taints)
{
    EACH_BIT (lane, unwritten_lanes(access, lanes)) {
        taints[lane] = taint_of_lane(access, lane);
        if (access->actor->cluster->follows_no_taints)
            report_use(access->actor, lane, access->site.line, USE_UNFOLLOWED, taints[lane]);
    }
}

static void mark_lanes(const WarpAccess *access, uint32_t lanes, bool is_written)
{
    ByteBits gathered = {0};
    EACH_BIT (lane, lanes) {
        ByteBits place = bits_of(access, lane);
        if (place.word != gathered.word && gathered.bits)
            shadow_mark_bits(access->shadow, gathered.word, gathered.bits, is_written);
        gathered = (ByteBits){place.word, place.bits | (place.word == gathered.word ? gathered.bits : 0)};
    }
    if (gathered.bits)
        shadow_mark_bits(access->shadow, gathered.word, gathered.bits, is_written);
}

void mark_written(const WarpAccess *access, uint32_t lanes)
{
    const Spread *spread = &access->spread;
    uint32_t run = 1u << spread->run_shift;
    if (lanes == UINT32_MAX && run > 1 && spread->step == 1u << access->site.size_shift) {
        for (unsigned lane = 0; lane < CPU_WARP_LANES; lane += run) {
            size_t first = shadow_offset(access->shadow, address_of_lane(access, lane));
            shadow_mark_written(access->shadow, first, first + (size_t)run * spread->step);
        }
    } else if (!span_is_written(access->shadow, lowest_address(access), end_of_access(access))) {
        mark_lanes(access, lanes, true);
    }
}

/* A copy may carry padding along: some of a run of stores that lie side by side, single bytes as memcpy moves them, or
 * anything that a copy engine moves. It is a result only if all that the run stores is tainted. */
static uint32_t tainted_results(const WarpAccess *access, uint32_t lanes, uint32_t tainted)
{
    CheckedWarp *warp = access->actor->warp;
    AccessManner manner = access->manner;
    warp->tainted_lanes =
        (warp->tainted_lanes & ~lanes) | (manner.starts_run ? tainted : warp->tainted_lanes & tainted);
    if (access->shadow->is_shared || manner.work)
        return 0;
    if (manner.is_computed || access->site.is_update)
        return tainted;
    return manner.ends_run && access->site.size_shift ? warp->tainted_lanes & lanes : 0;
}

void note_taints(const WarpAccess *access, uint32_t lanes, const uint32_t *taints)
{
    const Actor *actor = access->actor;
    EACH_BIT (lane, access->site.is_update && !access->manner.ignores_old ? unwritten_lanes(access, lanes) : 0)
        report_use(actor, lane, access->site.line, USE_IN_ATOMIC, taint_of_lane(access, lane));
    uint32_t tainted = nonzero_lanes(taints, lanes), results = tainted_results(access, lanes, tainted);
    EACH_BIT (lane, results)
        report_use(actor, lane, access->site.line, USE_AS_RESULT, taints[lane]);

    /* What has been reported counts as written, so that one bug gives one report. */
    tainted &= ~results;
    if (!access->shadow->written)
        return;
    if (tainted)
        access->shadow->written_prefix =
            MIN(access->shadow->written_prefix, shadow_offset(access->shadow, lowest_address(access)));
    if (tainted && !access->shadow->is_shared)
        actor->cluster->launch->checker->has_copied_unwritten = true;
    mark_lanes(access, tainted, false);
    mark_written(access, lanes & ~tainted);
}

/* ---- Shuffles ---- */

/* Lanes that shuffle with this call from another place in the code may have ended since. */
void hook_shuffled(const HookCall *call)
{
    const Actor *actor = &call->actor;
    CheckedWarp *warp = actor->warp;
    uint32_t *taints = hook_row(call, 4);
    EACH_BIT (lane, actor->cluster->has_taints ? actor->mask : 0)
        taints[lane] = hook_word(call, 3, lane);
    uint32_t present = warp->live | warp->parted_lanes, named = UINT32_MAX;
    for (unsigned lane = 0; lane < CPU_WARP_LANES; lane++)
        named &= hook_word(call, 1, lane);
    if ((named & actor->mask) == UINT32_MAX)
        return;
    EACH_BIT (lane, actor->mask) {
        uint32_t mask = hook_word(call, 1, lane);
        if (mask & warp->live & ~actor->mask)
            warp->parted_lanes |= 1u << lane;
        if (!((mask & present) >> hook_word(call, 2, lane) % CPU_WARP_LANES & 1))
            taints[lane] = start_taint(actor, TAINT_ABSENT_LANE, hook_number(call, 0),
                                       (TaintOrigin){.stamp = actor_stamp(actor, lane)});
    }
}

/* ---- The accumulators of wgmma ---- */

void hook_multiplying(const HookCall *call)
{
    const Actor *actor = &call->actor;
    actor->block->has_accessed = true;
    actor->warp->multiply_line = hook_number(call, 0);
    fill_lanes(hook_row(call, 1), actor->mask, actor->block->time);
}

void hook_use_accumulator(const HookCall *call)
{
    const Actor *actor = &call->actor;
    uint32_t ticket = hook_constant(call, 1);
    if (!ticket || ticket < actor->warp->multiplied_at || ticket == LAST_TIME)
        return;
    Stamp stamp = actor_stamp(actor, first_lane(actor->mask));
    CheckReport *report = report_finding(actor, FINDING_RACE, (Culprit){stamp, hook_number(call, 0), "uses it"},
                                         (Culprit){stamp, actor->warp->multiply_line, "starts the multiplication"});
    if (report)
        snprintf(report->text, sizeof report->text,
                 "on an accumulator of wgmma; nothing has waited for the asynchronous work");
}
