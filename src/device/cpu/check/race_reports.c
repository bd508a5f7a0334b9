/* Words a race. One whose reader is a warp that never writes anything cannot change a result, and is dropped: Triton
 * runs spare warps that load the same data as the others, and discard it. */
#include "device/cpu/check/state.h"

#include <stdio.h>
#include <stdlib.h>

static const char *missing_order(const Actor *actor, const Race *race)
{
    Stamp difference = race->stamps[0] ^ race->stamps[1];
    if (stamp_channel(race->stamps[1]))
        return "nothing has waited for the asynchronous work";
    if (launch_of_stamp(actor->cluster->launch, race->stamps[1]).id != actor->cluster->launch_id)
        return "the two launches are in different streams or branches of a graph, and no event or wait orders them";
    if (difference >> SERIAL_SHIFT)
        return race->sites[0].is_strong && race->sites[1].is_strong ? "the atomics' scope does not cover both blocks"
                                                                    : "nothing orders the two blocks";
    return stamp_thread(difference) >> LANE_BITS ? "no barrier lies between them"
                                                 : "no __syncwarp or barrier lies between them";
}

static void report_now(const Actor *actor, const Race *race)
{
    if (report_is_repeated(actor, FINDING_RACE, race->sites[0].line, race->sites[1].line))
        return;
    char actions[2][ACTION_BYTES], memory[160];
    CheckReport *report =
        report_finding(actor, FINDING_RACE, culprit_of_access(race->stamps[0], race->sites[0], actions[0]),
                       culprit_of_access(race->stamps[1], race->sites[1], actions[1]));
    if (!report)
        return;
    describe_memory(actor, race->address, race->variable, memory, sizeof memory);
    snprintf(report->text, sizeof report->text, "at %s; %s", memory, missing_order(actor, race));
}

static void hold(const Actor *actor, CheckedWarp *reader, const Race *race)
{
    for (unsigned i = 0; i < reader->held_count; i++) {
        if (reader->held[i].sites[0].line == race->sites[0].line &&
            reader->held[i].sites[1].line == race->sites[1].line)
            return;
    }
    block_gains_knowledge(actor->block);
    reader->held = reader->held ? reader->held : malloc(HELD_RACES * sizeof *race);
    if (reader->held && reader->held_count < HELD_RACES)
        reader->held[reader->held_count++] = *race;
    else
        report_now(actor, race);
}

void report_race(const Actor *actor, Race race)
{
    int read = race.sites[0].writes;
    bool is_within_block = !((race.stamps[0] ^ race.stamps[1]) >> SERIAL_SHIFT);
    CheckedWarp *reader = &actor->block->warps[stamp_thread(race.stamps[read]) / CPU_WARP_LANES];
    actor->cluster->is_doubtful = true;
    if (is_within_block && !race.sites[read].writes && !reader->has_written)
        hold(actor, reader, &race);
    else
        report_now(actor, &race);
}

void report_held_races(const Actor *actor)
{
    const CheckedWarp *warp = actor->warp;
    for (unsigned i = 0; i < warp->held_count; i++)
        report_now(actor, &warp->held[i]);
}
