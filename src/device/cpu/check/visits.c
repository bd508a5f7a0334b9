/* A block's shared memory ends with the block. So when another block of the cluster visits it, some thread of the owner
 * must come after that visit before the last one ends. */
#include "device/cpu/check/state.h"

#include <stdio.h>
#include <stdlib.h>

/* The last of one warp. */
typedef struct Visit {
    Stamp stamp;
    AccessSite site;
} Visit;

static bool has_ended(const CheckedCluster *cluster, const CheckedBlock *block)
{
    for (uint32_t warp = 0; warp < cluster->warp_count; warp++)
        if (block->warps[warp].live)
            return false;
    return true;
}

/* An owner that polls may have been waiting for the visitor's flag. */
static void check_visit(const Actor *actor, const CheckedBlock *owner, Visit visit)
{
    if (!visit.stamp || owner->has_polled || knowledge_tells_of(owner->barrier.gathered, visit.stamp))
        return;
    char action[ACTION_BYTES];
    CheckReport *report =
        report_finding(actor, FINDING_RACE, culprit_of_access(visit.stamp, visit.site, action), (Culprit){0});
    const uint32_t *index = owner->abi->index;
    if (report)
        snprintf(
            report->text, sizeof report->text,
            "on the shared memory of block (%u,%u,%u), which may have ended; no barrier of the cluster holds it back",
            index[0], index[1], index[2]);
}

void note_visit(const WarpAccess *access, uint32_t lanes)
{
    const Actor *actor = access->actor;
    const CheckedCluster *cluster = actor->cluster;
    CheckedBlock *owner = NULL;
    uint32_t visitor = actor->first_thread / CPU_WARP_LANES;
    for (uint32_t rank = 0; rank < cluster->block_count; rank++) {
        owner = access->shadow == &cluster->blocks[rank]->shared ? cluster->blocks[rank] : owner;
        visitor += cluster->blocks[rank] == actor->block ? rank * cluster->warp_count : 0;
    }
    if (!owner || access->items->manner.work || access->items->manner.orders_nothing)
        return;
    Visit visit = {access->stamp + first_lane(lanes), access->items->site};
    if (has_ended(cluster, owner)) {
        check_visit(actor, owner, visit);
        return;
    }
    owner->has_knowledge = true;
    if (!owner->visits && !(owner->visits = calloc((size_t)cluster->block_count * cluster->warp_count, sizeof visit)))
        actor_lacks_memory(actor);
    owner->visits[visitor] = visit;
}

void check_visits(const Actor *actor)
{
    const CheckedCluster *cluster = actor->cluster;
    if (!actor->block->visits || !has_ended(cluster, actor->block))
        return;
    for (uint32_t visitor = 0; visitor < cluster->block_count * cluster->warp_count; visitor++)
        check_visit(actor, actor->block, actor->block->visits[visitor]);
}
