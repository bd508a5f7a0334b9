/* The hooks before each access. Bounds and alignment are checked first, and a failure ends the launch. The lanes are
 * then sorted by the allocation that they reach, and held against its shadow. */
#include "device/cpu/check/deferred.h"
#include "device/cpu/check/faults.h"
#include "device/cpu/check/initialisation.h"
#include "device/cpu/check/spreads.h"
#include "host/host.h"

#include <stdio.h>

enum { NEARBY_BYTES = 4096 };

/* ---- Faults ---- */

static Offence offence_of(const WarpAccess *access, unsigned lane, bool is_shared)
{
    uintptr_t address = address_of_lane(access, lane);
    return (Offence){access->actor, lane, access->site, is_shared ? "shared" : "global",
                     is_shared ? (uint32_t)(address - (uintptr_t)access->actor->block->abi->shared) : address};
}

__attribute__((noreturn)) static void refuse_global(const WarpAccess *access, unsigned lane)
{
    Heap *heap = access->actor->cluster->launch->checker->heap;
    Offence offence = offence_of(access, lane, false);
    Range near;
    if (heap_find_freed(heap, offence.address, &near) || is_freed_in_stream(access->actor, offence.address, &near))
        refuse_near(offence, "a freed allocation", (intptr_t)(offence.address - near.start), near.size);
    for (size_t reach = 1; reach <= NEARBY_BYTES && reach <= offence.address; reach *= 2) {
        if (heap_find(heap, offence.address - reach, 2 * reach, &near))
            refuse_near(offence, "an allocation", (intptr_t)(offence.address - near.start), near.size);
    }
    refuse_access(offence, GPULINK_FAULT_ADDRESS, "nothing is allocated there");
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
    uintptr_t address = address_of_lane(access, lane),
              window = (uintptr_t)(owner ? owner : access->actor->block)->abi->shared;
    size_t size = (size_t)1 << access->site.size_shift;
    if (owner && !access->variable &&
        lies_in(address, size, window + TENSOR_MEMORY_OFFSET, TENSOR_MEMORY_BYTES + TENSOR_SCRATCH_BYTES)) {
        Shadow *shadow = &owner->tensor_memory;
        if (!shadow->range.size &&
            !shadow_reset_shared(shadow, (const void *)(window + TENSOR_MEMORY_OFFSET), TENSOR_MEMORY_BYTES))
            actor_lacks_memory(access->actor);
        access->shadow = lies_in(address, size, shadow->range.start, shadow->range.size) ? shadow : NULL;
        return access->shadow ? shadow->range : (Range){address, size};
    }
    Range bounds = shared_bounds(access, owner ? owner : access->actor->block);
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
    const Grid *grid = access->actor->cluster->launch->grid;
    uintptr_t address = address_of_lane(access, lane);
    size_t size = (size_t)1 << access->site.size_shift;
    Range parameters = {(uintptr_t)grid->launch.parameters, access->site.writes ? 0 : grid->parameter_bytes};
    access->shadow = NULL;
    if (lies_in(address, size, parameters.start, parameters.size))
        return parameters;
    if (lies_in(address, size, (uintptr_t)&grid->barrier, sizeof grid->barrier))
        return (Range){(uintptr_t)&grid->barrier, sizeof grid->barrier};
    access->shadow = shadow_of_global(access->actor, address);
    if (!access->shadow || !lies_in(address, size, access->shadow->range.start, access->shadow->range.size))
        refuse_global(access, lane);
    return access->shadow->range;
}

/* ---- An access ---- */

static __attribute__((noinline)) void follow_taints(WarpAccess *access, uint32_t lanes)
{
    for (const HookedAccess *item = access->items; item < access->items + access->count; item++) {
        select_item(access, item);
        bool has_taints = access->actor->cluster->has_taints;
        uint32_t *taints = item_row(access->call, item, false);
        if (!item->site.writes) {
            if (has_taints)
                fill_lanes(taints, lanes, 0);
            if (access->shadow)
                find_taints(access, lanes, taints);
        } else if (access->shadow && (has_taints || item->site.is_update)) {
            note_taints(access, lanes, taints);
        } else if (access->shadow && access->shadow->written) {
            mark_written(access, lanes);
        }
    }
}

INLINE void check_within_bounds(WarpAccess *access, uint32_t lanes, uintptr_t start, uintptr_t end, bool writes)
{
    const Shadow *shadow = access->shadow;
    if (!shadow || !settle_without_taints(access, shadow, lanes, start, end, writes))
        follow_taints(access, lanes);
    if (shadow && access->actor->block->time < LAST_TIME) {
        if (shadow->is_shared)
            order_shared_access(access, lanes, start, end, writes);
        else
            order_global_access(access, lanes, writes);
    }
    if (writes && access->items->site.is_strong && !access->items->manner.orders_nothing) {
        select_item(access, access->items);
        release_by_write(access, lanes);
    }
}

static void check_item_within_bounds(WarpAccess *access, uint32_t lanes)
{
    check_within_bounds(access, lanes, lowest_address(access), end_of_access(access), access->site.writes);
}

static Range locate(WarpAccess *access, unsigned lane, bool is_shared)
{
    CheckedBlock *owner =
        is_shared || access->manner.is_generic ? block_at(access->actor->cluster, address_of_lane(access, lane)) : NULL;
    if (address_of_lane(access, lane) & ((1u << access->manner.alignment_shift) - 1))
        refuse_if_misaligned(offence_of(access, lane, is_shared || owner), access->manner);
    return is_shared || owner ? locate_shared(access, lane, owner) : locate_global(access, lane);
}

INLINE Addresses hooked_addresses(const HookCall *call, AddressForm form, int32_t offset)
{
    const HookedAccesses *all = call->arguments;
    uint64_t base = form == ADDRESS_IS_SHARED    ? call->actor.block->shared.range.start
                    : form == ADDRESS_IS_INDEXED ? *(const uint64_t *)(call->frame + all->base)
                                                 : 0;
    return addresses_in(form, call->frame + all->address, base, all->detail, offset);
}

/* The lanes reach different memories, or some of them fault. */
static void check_lane_by_lane(WarpAccess *access, const HookCall *call, AddressForm form)
{
    const HookedAccess *item = access->items;
    Addresses addresses = hooked_addresses(call, form, item->offset);
    EACH_BIT (lane, call->actor.mask) {
        uintptr_t address = lane_address(addresses, form, lane);
        spread_as_one_run(&access->spread, address - (uintptr_t)item->offset, 0, 1u << lane);
        if (item->manner.is_generic && address >> 32 == CHECK_LOCAL_TAG >> 32) {
            check_generic_local(access, lane, (uint32_t)address);
            continue;
        }
        locate(access, lane, form == ADDRESS_IS_SHARED);
        access->actor->block->has_accessed = true;
        check_item_within_bounds(access, 1u << lane);
    }
}

INLINE bool span_lies_in(uintptr_t start, uintptr_t end, Range bounds)
{
    return lies_in(start, end - start, bounds.start, bounds.size);
}

/* For memory other than the block's own or a recent allocation, and for whatever may fault. */
static __attribute__((noinline)) void check_item_by_item(WarpAccess *access, const HookCall *call)
{
    const HookedAccesses *all = call->arguments;
    AddressForm form = all->form;
    uint32_t lanes = call->actor.mask;
    access->count = 1;
    for (access->items = all->items; access->items < all->items + all->count; access->items++) {
        select_item(access, access->items);
        uintptr_t bits = find_spread(&access->spread, hooked_addresses(call, form, 0), form, lanes);
        uintptr_t misalignment = (1u << access->manner.alignment_shift) - 1;
        if (!((bits & (CHECK_LOCAL_TAG | misalignment)) | ((uintptr_t)access->offset & misalignment)) &&
            span_lies_in(lowest_address(access), end_of_access(access),
                         locate(access, first_lane(lanes), form == ADDRESS_IS_SHARED)))
            check_item_within_bounds(access, lanes);
        else
            check_lane_by_lane(access, call, form);
    }
}

INLINE void check_access(const HookCall *call, AddressForm form, bool writes)
{
    const HookedAccesses *all = call->arguments;
    const Actor *actor = &call->actor;
    uint32_t lanes = actor->mask;
    WarpAccess access; /* it is too large to clear first */
    access.actor = actor;
    access.items = all->items;
    access.count = all->count;
    access.variable = *(const CheckedVariable *const *)(call->frame + all->variable);
    access.call = call;
    access.stamp = actor_stamp(actor, 0);
    if (all->items->manner.work) {
        uint32_t mbarrier = ((const uint32_t *)(call->frame + all->mbarrier))[first_lane(lanes)];
        access.stamp |= (Stamp)channel_of(all->items->manner.work, mbarrier) << CHANNEL_SHIFT;
    }
    actor->block->has_accessed = true;

    uintptr_t bits = find_spread(&access.spread, hooked_addresses(call, form, 0), form, lanes);
    if (!((bits & (CHECK_LOCAL_TAG | (all->detail & ACCESS_MISALIGNMENT))) | all->offset_bits)) {
        uintptr_t start = access.spread.lowest + (uintptr_t)all->start,
                  end = access.spread.highest + (uintptr_t)all->end;
        access.shadow = form == ADDRESS_IS_SHARED ? &actor->block->shared : recent_shadow(actor->cluster, start);
        if (access.shadow &&
            span_lies_in(start, end,
                         form == ADDRESS_IS_SHARED ? shared_bounds(&access, actor->block) : access.shadow->range)) {
            check_within_bounds(&access, lanes, start, end, writes);
            return;
        }
    }
    check_item_by_item(&access, call);
}

/* The usual access of shared memory, with all its state in registers: it has a pattern, lies within bounds, meets no
 * taint, and can be deferred. False if it is anything else. */
INLINE bool check_shared_quickly(const HookCall *call, bool writes)
{
    const HookedAccesses *all = call->arguments;
    CheckedBlock *block = call->actor.block;
    uint32_t lanes = call->actor.mask;
    WarpAccess access;
    access.actor = &call->actor;
    access.items = all->items;
    access.count = all->count;
    access.variable = *(const CheckedVariable *const *)(call->frame + all->variable);
    access.stamp = actor_stamp(access.actor, 0);
    uintptr_t bits =
        spread_from_survey(&access.spread, hooked_addresses(call, ADDRESS_IS_SHARED, 0), ADDRESS_IS_SHARED, lanes);
    if (bits == NO_SPREAD || (bits & all->detail & ACCESS_MISALIGNMENT) | all->offset_bits ||
        block->time == LAST_TIME || (writes && all->items->site.is_strong))
        return false;
    uintptr_t start = access.spread.lowest + (uintptr_t)all->start, end = access.spread.highest + (uintptr_t)all->end;
    if (!span_lies_in(start, end, shared_bounds(&access, block)) ||
        !settle_without_taints(&access, &block->shared, lanes, start, end, writes))
        return false;
    block->has_accessed = true;
    return defer_shared_access(&access, lanes, start, end, writes);
}

static CPU_VECTOR_CLONES void check_shared_fully(const HookCall *call, bool writes)
{
    check_access(call, ADDRESS_IS_SHARED, writes);
}

INLINE void check_global_access(const HookCall *call, bool writes)
{
    if (((const HookedAccesses *)call->arguments)->form == ADDRESS_IS_INDEXED)
        check_access(call, ADDRESS_IS_INDEXED, writes);
    else
        check_access(call, ADDRESS_IS_WHOLE, writes);
}

INLINE bool has_one_run(const HookCall *call)
{
    return survey_of(call->frame + ((const HookedAccesses *)call->arguments)->address)->run == CPU_WARP_LANES;
}

static CPU_VECTOR_CLONES void check_shared_runs(const HookCall *call, bool writes)
{
    if (!check_shared_quickly(call, writes))
        check_shared_fully(call, writes);
}

/* One run gets a copy of the code to itself. */
INLINE void check_shared_access(const HookCall *call, bool writes)
{
    if (!has_one_run(call))
        check_shared_runs(call, writes);
    else if (!check_shared_quickly(call, writes))
        check_shared_fully(call, writes);
}

CPU_VECTOR_CLONES void hook_read_shared(const HookCall *call)
{
    check_shared_access(call, false);
}

CPU_VECTOR_CLONES void hook_write_shared(const HookCall *call)
{
    note_write(&call->actor);
    call->actor.warp->has_written_shared = true;
    check_shared_access(call, true);
}

CPU_VECTOR_CLONES void hook_read_global(const HookCall *call)
{
    check_global_access(call, false);
}

CPU_VECTOR_CLONES void hook_write_global(const HookCall *call)
{
    note_write(&call->actor);
    check_global_access(call, true);
}
