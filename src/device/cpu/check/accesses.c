/* The hooks before each access. Bounds and alignment are checked first, and a failure ends the launch. The lanes are
 * then sorted by the allocation that they reach, and held against its shadow. */
#include "device/cpu/check/state.h"
#include "host/host.h"

#include <inttypes.h>
#include <stdio.h>

enum { NEARBY_BYTES = 4096 };

typedef struct LocalVariable {
    uint32_t start, size;
} LocalVariable;

/* ---- Faults ---- */

typedef struct Offence {
    const Actor *actor;
    unsigned lane;
    AccessSite site;
    const char *space;
    uintptr_t address; /* as the kernel sees it */
} Offence;

__attribute__((noreturn)) static void refuse(Offence offence, gpulink_status status, const char *why)
{
    unsigned size = 1u << offence.site.size_shift;
    grid_fault(offence.actor->block->abi, offence.actor->first_thread + offence.lane, status, offence.site.line,
               "%s %s %s of %u byte%s at 0x%" PRIxPTR ": %s",
               status == GPULINK_FAULT_ALIGNMENT ? "misaligned" : "out-of-bounds", offence.space,
               offence.site.writes ? "write" : "read", size, size == 1 ? "" : "s", offence.address, why);
}

__attribute__((noreturn)) static void refuse_near(Offence offence, const char *what, intptr_t offset, size_t size)
{
    char why[256];
    snprintf(why, sizeof why, "offset %" PRIdPTR " in %s of %zu bytes", offset, what, size);
    refuse(offence, GPULINK_FAULT_ADDRESS, why);
}

static void check_alignment(Offence offence, AccessManner manner)
{
    unsigned alignment = 1u << manner.alignment_shift;
    if (offence.address % alignment == 0)
        return;
    char why[64];
    snprintf(why, sizeof why, "the address must be a multiple of %u", alignment);
    refuse(offence, GPULINK_FAULT_ALIGNMENT, why);
}

static Offence offence_of(const WarpAccess *access, unsigned lane, bool is_shared)
{
    uintptr_t address = lane_address(access, lane);
    return (Offence){&access->actor, lane, access->site, is_shared ? "shared" : "global",
                     is_shared ? (uint32_t)(address - (uintptr_t)access->actor.block->abi->shared) : address};
}

__attribute__((noreturn)) static void refuse_global(const WarpAccess *access, unsigned lane)
{
    Heap *heap = access->actor.cluster->launch->checker->heap;
    Offence offence = offence_of(access, lane, false);
    Range near;
    if (heap_find_freed(heap, offence.address, &near))
        refuse_near(offence, "a freed allocation", (intptr_t)(offence.address - near.start), near.size);
    for (size_t reach = 1; reach <= NEARBY_BYTES && reach <= offence.address; reach *= 2) {
        if (heap_find(heap, offence.address - reach, 2 * reach, &near))
            refuse_near(offence, "an allocation", (intptr_t)(offence.address - near.start), near.size);
    }
    refuse(offence, GPULINK_FAULT_ADDRESS, "nothing is allocated there");
}

INLINE bool lies_in(uintptr_t address, size_t size, uintptr_t start, size_t room)
{
    return address - start < room && size <= room - (address - start);
}

/* ---- Local memory ---- */

static void check_local(const Actor *actor, unsigned lane, AccessSite site, AccessManner manner, uint32_t offset,
                        LocalVariable named)
{
    Offence offence = {actor, lane, site, "local", offset};
    check_alignment(offence, manner);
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
    refuse(offence, GPULINK_FAULT_ADDRESS, "the thread has no local variable there");
}

void hook_local(const HookCall *call)
{
    Actor actor = actor_of(call);
    AccessSite site = {.bits = hook_constant(call, 0)};
    AccessManner manner = {.bits = hook_constant(call, 1)};
    EACH_BIT (lane, call->mask)
        check_local(&actor, lane, site, manner, hook_word(call, 2, lane),
                    (LocalVariable){hook_word(call, 3, lane), hook_word(call, 4, lane)});
}

/* An alloca that runs again after a stackrestore takes the place of those that it overlaps. */
void hook_declare_local(const HookCall *call)
{
    Actor actor = actor_of(call);
    EACH_BIT (lane, call->mask) {
        Buffer *locals = &lane_histories(&actor)[lane].locals;
        LocalVariable variable = {hook_word(call, 0, lane), hook_word(call, 1, lane)};
        while (locals->size &&
               ((const LocalVariable *)(locals->data + locals->size))[-1].start - variable.start < variable.size)
            buffer_truncate(locals, locals->size - sizeof variable);
        buffer_append(locals, &variable, sizeof variable);
        if (locals->failed)
            actor_lacks_memory(&actor);
    }
}

void hook_count_locals(const HookCall *call)
{
    Actor actor = actor_of(call);
    EACH_BIT (lane, call->mask)
        ((uint32_t *)call->result)[lane] = (uint32_t)(lane_histories(&actor)[lane].locals.size / sizeof(LocalVariable));
}

void hook_forget_locals(const HookCall *call)
{
    Actor actor = actor_of(call);
    EACH_BIT (lane, call->mask) {
        Buffer *locals = &lane_histories(&actor)[lane].locals;
        if (locals->size > hook_word(call, 0, lane) * sizeof(LocalVariable))
            buffer_truncate(locals, hook_word(call, 0, lane) * sizeof(LocalVariable));
    }
}

/* ---- Finding the memory ---- */

/* The block of the cluster in whose window the address lies, or NULL. */
static CheckedBlock *block_at(const CheckedCluster *cluster, uintptr_t address)
{
    uintptr_t rank = (address + PAGE_BYTES - (uintptr_t)cluster->blocks[0]->abi->shared) / CPU_WINDOW_STRIDE;
    return rank < cluster->block_count ? cluster->blocks[rank] : NULL;
}

/* The bytes that the lane may reach: the variable that it names, or else all shared memory. */
INLINE Range shared_bounds(const WarpAccess *access, const CheckedBlock *owner)
{
    Range all = owner->shared.range;
    const CheckedVariable *variable = access->variable;
    if (!variable || variable->start > all.size)
        return all;
    return (Range){all.start + variable->start,
                   variable->size ? MIN(variable->size, all.size - variable->start) : all.size - variable->start};
}

/* Sets the shadow that the lane reaches, and returns the bounds within which others reach the same. The shadow is NULL
 * for memory that is the device's own, or that no thread writes. */
static Range locate_shared(WarpAccess *access, unsigned lane, CheckedBlock *owner)
{
    uintptr_t address = lane_address(access, lane),
              window = (uintptr_t)(owner ? owner : access->actor.block)->abi->shared;
    size_t size = (size_t)1 << access->site.size_shift;
    if (owner && !access->variable &&
        lies_in(address, size, window + TENSOR_MEMORY_OFFSET, TENSOR_MEMORY_BYTES + TENSOR_SCRATCH_BYTES)) {
        Shadow *shadow = &owner->tensor_memory;
        if (!shadow->range.size &&
            !shadow_reset_shared(shadow, (const void *)(window + TENSOR_MEMORY_OFFSET), TENSOR_MEMORY_BYTES))
            actor_lacks_memory(&access->actor);
        access->shadow = lies_in(address, size, shadow->range.start, shadow->range.size) ? shadow : NULL;
        return access->shadow ? shadow->range : (Range){address, size};
    }
    Range bounds = shared_bounds(access, owner ? owner : access->actor.block);
    access->shadow = owner ? &owner->shared : NULL;
    if (owner && lies_in(address, size, bounds.start, bounds.size))
        return bounds;
    char what[160] = "shared memory";
    if (access->variable && access->variable->size)
        snprintf(what, sizeof what, "the variable '%s'", variable_name(access->variable));
    refuse_near(offence_of(access, lane, true), what, (intptr_t)(address - bounds.start), bounds.size);
}

static Range locate_global(WarpAccess *access, unsigned lane)
{
    const Grid *grid = access->actor.cluster->launch->grid;
    uintptr_t address = lane_address(access, lane);
    size_t size = (size_t)1 << access->site.size_shift;
    Range parameters = {(uintptr_t)grid->launch.parameters, access->site.writes ? 0 : grid->parameter_bytes};
    access->shadow = NULL;
    if (lies_in(address, size, parameters.start, parameters.size))
        return parameters;
    if (lies_in(address, size, (uintptr_t)&grid->barrier, sizeof grid->barrier))
        return (Range){(uintptr_t)&grid->barrier, sizeof grid->barrier};
    access->shadow = shadow_of_global(&access->actor, address);
    if (!access->shadow || !lies_in(address, size, access->shadow->range.start, access->shadow->range.size))
        refuse_global(access, lane);
    return access->shadow->range;
}

/* ---- An access ---- */

/* Fills in the offsets and what follows from them. Returns the bits of all addresses together. */
INLINE uintptr_t survey(WarpAccess *access, const int32_t *restrict offsets, uint32_t lanes)
{
    unsigned first = first_lane(lanes);
    int32_t lowest = INT32_MAX, highest = INT32_MIN, bits = 0, anchor = offsets[first];
    uint32_t strays = 0, start = (uint32_t)anchor - (first << WORD_SHIFT);
    int32_t *restrict kept = access->offsets;
    INDEPENDENT_TURNS
    for (unsigned lane = 0; lane < CPU_WARP_LANES; lane++) {
        int32_t is_in = lane_is_in(lanes, lane), offset = (offsets[lane] & is_in) | (anchor & ~is_in);
        kept[lane] = offset;
        lowest = MIN(lowest, offset);
        highest = MAX(highest, offset);
        bits |= offset;
        strays |= ((uint32_t)offset - start - (lane << WORD_SHIFT)) & (uint32_t)is_in;
    }
    access->lowest = access->base + (uintptr_t)(intptr_t)lowest;
    access->highest = access->base + (uintptr_t)(intptr_t)highest;
    bool are_words = access->site.size_shift == WORD_SHIFT && access->manner.alignment_shift >= WORD_SHIFT;
    access->pattern = lowest == highest ? PATTERN_SAME : !strays && are_words ? PATTERN_IN_ORDER : PATTERN_SCATTERED;
    return access->base | (uint32_t)bits;
}

/* As survey, for addresses of 64 bits. They count as misaligned if they lie too far apart for offsets. */
INLINE uintptr_t survey_wide(WarpAccess *access, const uintptr_t *addresses, uint32_t lanes)
{
    int32_t offsets[CPU_WARP_LANES];
    uintptr_t base = access->base = addresses[first_lane(lanes)];
    uint32_t beyond = 0;
    for (unsigned lane = 0; lane < CPU_WARP_LANES; lane++) {
        uintptr_t distance = addresses[lane] - base;
        offsets[lane] = (int32_t)distance;
        beyond |= (uint32_t)((distance + (1u << 31)) >> 32) & (uint32_t)lane_is_in(lanes, lane);
    }
    return beyond ? CHECK_LOCAL_TAG : survey(access, offsets, lanes);
}

INLINE bool has_taint(const uint32_t *taints)
{
    uint32_t any = 0;
    for (unsigned lane = 0; lane < CPU_WARP_LANES; lane++)
        any |= taints[lane];
    return any;
}

INLINE void check_within_bounds(const WarpAccess *access, uint32_t lanes, const HookCall *call, bool writes)
{
    if (access->shadow) {
        if (writes && is_known_written(access) && !has_taint(call->arguments[7]))
            access->actor.warp->tainted_lanes &= ~lanes;
        else if (writes)
            note_taints(access, lanes, call->arguments[7]);
        else if (!is_known_written(access))
            find_taints(access, lanes, call->result);
        if (access->actor.block->time < LAST_TIME)
            (access->shadow->is_shared ? order_shared_access : order_global_access)(access, lanes);
    }
    if (writes && access->site.is_strong && !access->manner.orders_nothing)
        release_by_write(access, lanes);
}

static Range locate(WarpAccess *access, unsigned lane, bool is_shared)
{
    CheckedBlock *owner =
        is_shared || access->manner.is_generic ? block_at(access->actor.cluster, lane_address(access, lane)) : NULL;
    if (lane_address(access, lane) & ((1u << access->manner.alignment_shift) - 1))
        check_alignment(offence_of(access, lane, is_shared || owner), access->manner);
    return is_shared || owner ? locate_shared(access, lane, owner) : locate_global(access, lane);
}

/* The lanes reach different memories, or some of them fault. */
static void check_lane_by_lane(WarpAccess *access, const HookCall *call, bool is_shared)
{
    access->pattern = PATTERN_SAME;
    memset(access->offsets, 0, sizeof access->offsets);
    EACH_BIT (lane, call->mask) {
        uintptr_t address = is_shared ? (uintptr_t)(call->block->shared + (int32_t)hook_word(call, 2, lane))
                                      : ((const uintptr_t *)call->arguments[2])[lane];
        access->base = access->lowest = access->highest = address;
        if (access->manner.is_generic && address >> 32 == CHECK_LOCAL_TAG >> 32) {
            check_local(&access->actor, lane, access->site, access->manner, (uint32_t)address, (LocalVariable){0});
            continue;
        }
        locate(access, lane, is_shared);
        access->actor.block->has_accessed = true;
        check_within_bounds(access, 1u << lane, call, access->site.writes);
    }
}

INLINE bool all_lie_in(const WarpAccess *access, Range bounds)
{
    return access->lowest >= bounds.start &&
           lies_in(access->highest, (size_t)1 << access->site.size_shift, bounds.start, bounds.size);
}

INLINE void check_access(const HookCall *call, bool is_shared, bool writes)
{
    WarpAccess access; /* it is too large to clear first */
    unsigned first = first_lane(call->mask);
    access.actor = actor_of(call);
    access.site.bits = hook_word(call, 0, first);
    access.manner.bits = hook_word(call, 1, first);
    access.variable = (const CheckedVariable *)((const uintptr_t *)call->arguments[3])[first];
    access.is_replayed = false;
    access.stamp = actor_stamp(&access.actor, 0);
    if (access.manner.work)
        access.stamp |= (Stamp)channel_of(access.manner.work, hook_word(call, 4, first)) << CHANNEL_SHIFT;
    access.actor.block->has_accessed = true;
    if (writes) {
        if (!access.actor.warp->has_written)
            report_held_races(&access.actor);
        access.value_words[0] = call->arguments[5];
        access.value_words[1] = call->arguments[6];
    } else {
        fill_result(call, 0);
    }

    access.base = (uintptr_t)call->block->shared;
    access.shadow = &access.actor.block->shared;
    uintptr_t bits = is_shared ? survey(&access, call->arguments[2], call->mask)
                               : survey_wide(&access, call->arguments[2], call->mask);
    bool is_aligned = !(bits & (CHECK_LOCAL_TAG | ((1u << access.manner.alignment_shift) - 1)));
    if (is_aligned && ((is_shared && all_lie_in(&access, shared_bounds(&access, access.actor.block))) ||
                       all_lie_in(&access, locate(&access, first, is_shared))))
        check_within_bounds(&access, call->mask, call, writes);
    else
        check_lane_by_lane(&access, call, is_shared);
}

CPU_VECTOR_CLONES void hook_read_shared(const HookCall *call)
{
    check_access(call, true, false);
}

CPU_VECTOR_CLONES void hook_write_shared(const HookCall *call)
{
    check_access(call, true, true);
}

CPU_VECTOR_CLONES void hook_read_global(const HookCall *call)
{
    check_access(call, false, false);
}

CPU_VECTOR_CLONES void hook_write_global(const HookCall *call)
{
    check_access(call, false, true);
}
