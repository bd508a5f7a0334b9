/* Uninitialised values. Memory has a bit for each byte that says whether it was written. A load of bytes of which none
 * was gives a taint, which the code carries along; it is reported only where it matters. A load of which only some
 * bytes were written is taken for a field with its padding. */
#include "device/cpu/check/state.h"

#include <stdio.h>

/* A taint is the line of its origin, and one of these. */
typedef enum TaintKind { TAINT_MEMORY = 1, TAINT_ABSENT_LANE = 2, TAINT_KINDS = 4 } TaintKind;

enum { BITS_PER_WORD = 16 };

static uint32_t start_taint(const Actor *actor, TaintKind kind, uint32_t line, TaintOrigin origin)
{
    origin.taint = line * TAINT_KINDS + kind;
    actor->cluster->origins[line % KEPT_ORIGINS] = origin;
    return origin.taint;
}

static void report_use(const Actor *actor, unsigned lane, uint32_t line, TaintUse use, uint32_t taint)
{
    static const char *const uses[] = {[USE_AS_ADDRESS] = "uses it in an address",
                                       [USE_IN_BRANCH] = "branches on it",
                                       [USE_AS_RESULT] = "writes it to global memory",
                                       [USE_IN_ATOMIC] = "updates it atomically"};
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
    if (is_known && !is_lane)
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
    const uint32_t *taints = call->arguments[2];
    uint32_t tainted = nonzero_lanes(taints, call->mask);
    if (!tainted)
        return;
    Actor actor = actor_of(call);
    EACH_BIT (lane, tainted)
        report_use(&actor, lane, hook_constant(call, 0), hook_constant(call, 1), taints[lane]);
}

/* ---- Memory ---- */

typedef struct ByteBits {
    uint16_t *word, bits;
} ByteBits;

static inline ByteBits bits_of(const WarpAccess *access, unsigned lane)
{
    size_t offset = shadow_offset(access->shadow, lane_address(access, lane));
    unsigned all = (1u << (1u << access->site.size_shift)) - 1;
    return (ByteBits){access->shadow->written + offset / BITS_PER_WORD, (uint16_t)(all << offset % BITS_PER_WORD)};
}

/* Whether every byte from the lowest of the lanes' addresses to the highest is written, if that is quick to see. */
static bool span_is_written(const WarpAccess *access)
{
    enum { MOST_WORDS = 40 };
    if (is_known_written(access))
        return true;
    size_t first = shadow_offset(access->shadow, access->lowest) / BITS_PER_WORD;
    size_t last = shadow_offset(access->shadow, access->highest) / BITS_PER_WORD;
    uint16_t all = last - first < MOST_WORDS ? UINT16_MAX : 0;
    for (size_t word = first; all == UINT16_MAX && word <= last; word++)
        all = __atomic_load_n(&access->shadow->written[word], __ATOMIC_RELAXED);
    return all == UINT16_MAX;
}

static uint32_t unwritten_lanes(const WarpAccess *access, uint32_t lanes)
{
    uint32_t unwritten = 0;
    EACH_BIT (lane, span_is_written(access) ? 0 : lanes) {
        ByteBits place = bits_of(access, lane);
        unwritten |= (uint32_t)!(__atomic_load_n(place.word, __ATOMIC_RELAXED) & place.bits) << lane;
    }
    return unwritten;
}

static uint32_t taint_of_lane(const WarpAccess *access, unsigned lane)
{
    TaintOrigin origin = {.stamp = actor_stamp(&access->actor, lane), lane_address(access, lane), access->variable};
    return start_taint(&access->actor, TAINT_MEMORY, access->site.line, origin);
}

void find_taints(const WarpAccess *access, uint32_t lanes, uint32_t *taints)
{
    EACH_BIT (lane, unwritten_lanes(access, lanes))
        taints[lane] = taint_of_lane(access, lane);
}

static void set_bits(const Shadow *shadow, ByteBits place, bool is_written)
{
    uint16_t old = __atomic_load_n(place.word, __ATOMIC_RELAXED);
    uint16_t wanted = is_written ? old | place.bits : old & ~place.bits;
    if (wanted == old)
        return;
    if (shadow->is_shared || place.bits == UINT16_MAX)
        __atomic_store_n(place.word, wanted, __ATOMIC_RELAXED);
    else if (is_written)
        __atomic_fetch_or(place.word, place.bits, __ATOMIC_RELAXED);
    else
        __atomic_fetch_and(place.word, (uint16_t)~place.bits, __ATOMIC_RELAXED);
}

static void mark_lanes(const WarpAccess *access, uint32_t lanes, bool is_written)
{
    if (lanes == UINT32_MAX && access->pattern == PATTERN_IN_ORDER && access->lowest % BITS_PER_WORD == 0) {
        for (size_t word = 0; word < LINE_BYTES / BITS_PER_WORD; word++)
            __atomic_store_n(bits_of(access, 0).word + word, is_written ? UINT16_MAX : 0, __ATOMIC_RELAXED);
        return;
    }
    ByteBits gathered = {0};
    EACH_BIT (lane, lanes) {
        ByteBits place = bits_of(access, lane);
        if (place.word != gathered.word && gathered.word)
            set_bits(access->shadow, gathered, is_written);
        gathered = (ByteBits){place.word, place.bits | (place.word == gathered.word ? gathered.bits : 0)};
    }
    if (gathered.word)
        set_bits(access->shadow, gathered, is_written);
}

/* A copy may carry padding along: some parts of a vector, single bytes as memcpy moves them, or anything that a copy
 * engine moves. It is a result only if all that the instruction stores is tainted. */
static uint32_t tainted_results(const WarpAccess *access, uint32_t lanes, uint32_t tainted)
{
    CheckedWarp *warp = access->actor.warp;
    AccessManner manner = access->manner;
    warp->tainted_lanes =
        (warp->tainted_lanes & ~lanes) | (manner.starts_vector ? tainted : warp->tainted_lanes & tainted);
    if (access->shadow->is_shared || manner.work)
        return 0;
    if (manner.is_computed || access->site.is_update)
        return tainted;
    return manner.ends_vector && access->site.size_shift ? warp->tainted_lanes & lanes : 0;
}

void note_taints(const WarpAccess *access, uint32_t lanes, const uint32_t *taints)
{
    const Actor *actor = &access->actor;
    EACH_BIT (lane, access->site.is_update && !access->manner.ignores_old ? unwritten_lanes(access, lanes) : 0)
        report_use(actor, lane, access->site.line, USE_IN_ATOMIC, taint_of_lane(access, lane));
    uint32_t tainted = nonzero_lanes(taints, lanes), results = tainted_results(access, lanes, tainted);
    EACH_BIT (lane, results)
        report_use(actor, lane, access->site.line, USE_AS_RESULT, taints[lane]);

    /* What has been reported counts as written, so that one bug gives one report. */
    tainted &= ~results;
    if (!access->shadow->written || (!tainted && span_is_written(access)))
        return;
    if (tainted)
        access->shadow->written_prefix =
            MIN(access->shadow->written_prefix, shadow_offset(access->shadow, access->lowest));
    mark_lanes(access, tainted, false);
    mark_lanes(access, lanes & ~tainted, true);
}

/* ---- Shuffles ---- */

/* Lanes that shuffle with this call from another place in the code may have ended since. */
void hook_shuffled(const HookCall *call)
{
    Actor actor = actor_of(call);
    CheckedWarp *warp = actor.warp;
    uint32_t *taints = memcpy(call->result, call->arguments[3], CPU_WARP_LANES * sizeof *taints);
    uint32_t present = warp->live | warp->parted_lanes, named = UINT32_MAX;
    for (unsigned lane = 0; lane < CPU_WARP_LANES; lane++)
        named &= hook_word(call, 1, lane);
    if ((named & call->mask) == UINT32_MAX)
        return;
    EACH_BIT (lane, call->mask) {
        uint32_t mask = hook_word(call, 1, lane);
        if (mask & warp->live & ~call->mask)
            warp->parted_lanes |= 1u << lane;
        if (!((mask & present) >> hook_word(call, 2, lane) % CPU_WARP_LANES & 1))
            taints[lane] = start_taint(&actor, TAINT_ABSENT_LANE, hook_constant(call, 0),
                                       (TaintOrigin){.stamp = actor_stamp(&actor, lane)});
    }
}

/* ---- The accumulators of wgmma ---- */

void hook_multiplying(const HookCall *call)
{
    Actor actor = actor_of(call);
    actor.block->has_accessed = true;
    actor.warp->multiply_line = hook_constant(call, 0);
    fill_result(call, actor.block->time);
}

void hook_use_accumulator(const HookCall *call)
{
    Actor actor = actor_of(call);
    uint32_t ticket = hook_constant(call, 1);
    if (!ticket || ticket < actor.warp->multiplied_at || ticket == LAST_TIME)
        return;
    Stamp stamp = actor_stamp(&actor, first_lane(call->mask));
    CheckReport *report = report_finding(&actor, FINDING_RACE, (Culprit){stamp, hook_constant(call, 0), "uses it"},
                                         (Culprit){stamp, actor.warp->multiply_line, "starts the multiplication"});
    if (report)
        snprintf(report->text, sizeof report->text,
                 "on an accumulator of wgmma; nothing has waited for the asynchronous work");
}
