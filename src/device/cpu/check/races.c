/* Holds each access against the earlier ones in its shadow.
 *
 * A cell keeps the last write and two reads since. Of all those reads it keeps the latest, and the one that lies
 * farthest from it: in another block, or else another warp, or else another lane. A write that comes after both of them
 * through barriers comes after all the others too, so two are enough whichever ran first. For barriers that leave
 * some warps out, the cell also has a bit for each warp that has read. */
#include "device/cpu/check/state.h"
#include "host/host.h"

#include <sched.h>
#include <stdlib.h>

typedef enum Distance { SAME_THREAD, SAME_WARP, SAME_BLOCK, ELSEWHERE } Distance;

enum { LAST_WRITE, LATEST, FARTHEST };
enum { LINES_AHEAD = 3 };

INLINE Distance distance_between(Stamp a, Stamp b)
{
    Stamp difference = a ^ b;
    return difference >> CHANNEL_SHIFT             ? ELSEWHERE
           : stamp_thread(difference) >> LANE_BITS ? SAME_BLOCK
           : stamp_thread(difference)              ? SAME_WARP
                                                   : SAME_THREAD;
}

INLINE bool is_plainly_before(const Horizon *horizon, Stamp earlier, Stamp now)
{
    Stamp age = earlier - horizon->first;
    uint32_t threads = stamp_thread(earlier ^ now);
    return !earlier || age < horizon->by_barrier || (!threads && age < (Stamp)1 << CHANNEL_SHIFT) ||
           (threads < CPU_WARP_LANES && age < horizon->by_warp);
}

static bool is_before(const WarpAccess *access, Stamp earlier, Stamp now)
{
    Horizon horizon = horizon_of(access->actor);
    return is_plainly_before(&horizon, earlier, now) || distance_between(earlier, now) == SAME_THREAD ||
           lane_knows(access->actor, stamp_thread(now) % CPU_WARP_LANES, earlier) ||
           stamp_is_of_ordered_launch(access->actor->cluster, earlier);
}

/* ---- Conflicts ---- */

/* Atomic and volatile accesses do not race with each other, within their scope. But a lane that reads what another lane
 * wrote to volatile memory, without waiting for it, counts on their being in step. So does a warp that takes another's
 * data from shared memory, in a block that has not tested any flag. */
static bool are_both_strong(const WarpAccess *access, Stamp earlier, AccessSite site, Stamp now)
{
    AccessSite own = access->site;
    if (!site.is_strong || !own.is_strong)
        return false;
    if ((earlier ^ now) >> SERIAL_SHIFT)
        return access->shadow->is_shared || !(site.has_block_scope || own.has_block_scope);
    if (!site.is_volatile || !own.is_volatile || site.writes == own.writes || site.polls || own.polls)
        return true;
    return distance_between(earlier, now) != SAME_WARP &&
           (!access->shadow->is_shared || access->manner.decides || access->actor->block->has_polled);
}

/* An atomic write also comes before whoever has read it, such as a thread that polled a flag and now resets it. */
static bool was_seen(const WarpAccess *access, const Cell *cell, Stamp now)
{
    for (int kept = LATEST; cell->sites[LAST_WRITE].is_strong && kept <= FARTHEST; kept++) {
        AccessSite site = cell->sites[kept];
        if (cell->stamps[kept] && site.is_strong && !site.writes && is_before(access, cell->stamps[kept], now))
            return true;
    }
    return false;
}

static bool conflicts(const WarpAccess *access, const Cell *cell, int kept, Stamp now)
{
    Stamp earlier = cell->stamps[kept];
    AccessSite site = cell->sites[kept];
    if (!earlier || !(site.writes || access->site.writes) || are_both_strong(access, earlier, site, now))
        return false;
    Distance distance = distance_between(earlier, now);
    /* Among threads that wrote the same value, the reader may be one. Lanes also overwrite it in step. */
    if (site.repeated_in >= distance && (!access->site.writes || distance == SAME_WARP) && !stamp_channel(earlier))
        return false;
    /* A load has its value before a shuffle or a vote that follows it lets any lane go on. */
    if (!site.writes && !site.is_volatile && distance == SAME_WARP && stamp_time(earlier) < access->actor->warp->met_at)
        return false;
    if (!site.writes && distance == ELSEWHERE && knowledge_tells_of(access->actor->block->finished_reads, earlier))
        return false;
    return !is_before(access, earlier, now) && !(kept == LAST_WRITE && was_seen(access, cell, now));
}

static void check_against(const WarpAccess *access, const Cell *cell, int kept, Stamp now)
{
    if (access->call && conflicts(access, cell, kept, now))
        report_race(access->actor, (Race){{now, cell->stamps[kept]},
                                          {access->site, cell->sites[kept]},
                                          address_of_lane(access, stamp_thread(now) % CPU_WARP_LANES),
                                          access->variable});
}

/* Whether a thread of the block made the access itself, since the last barrier. */
INLINE bool is_recent(const Horizon *horizon, Stamp stamp)
{
    return stamp - horizon->first - horizon->by_barrier < ((Stamp)1 << CHANNEL_SHIFT) - horizon->by_barrier;
}

/* The times of their reads are lost, so a race is sure only if the writer knows nothing of a warp since the last write
 * and the last barrier. */
static void check_other_readers(const WarpAccess *access, const Horizon *horizon, const Cell *cell, Stamp now)
{
    Stamp last = cell->stamps[LAST_WRITE], latest = cell->stamps[LATEST];
    Stamp since = horizon->first + horizon->by_barrier;
    if (!access->call || access->site.is_strong || cell->sites[LATEST].is_strong || !is_recent(horizon, latest))
        return;
    AccessSite written = cell->sites[LAST_WRITE]; /* only a plain, new value has emptied the cell */
    if (!((last ^ latest) >> SERIAL_SHIFT) && !written.is_strong && !written.is_update && !written.repeated_in)
        since = MAX(since, horizon->first + ((Stamp)stamp_time(last) << TIME_SHIFT));
    unsigned lane = stamp_thread(now) % CPU_WARP_LANES;
    EACH_BIT (warp, cell->readers & ~(1u << (stamp_thread(now) >> LANE_BITS))) {
        Stamp lowest = since + ((Stamp)warp << LANE_BITS);
        unsigned unknown = 0;
        while (unknown < CPU_WARP_LANES && !lane_knows(access->actor, lane, lowest + unknown))
            unknown++;
        if (unknown == CPU_WARP_LANES)
            report_race(access->actor, (Race){{now, lowest + stamp_thread(latest) % CPU_WARP_LANES},
                                              {access->site, cell->sites[LATEST]},
                                              address_of_lane(access, lane),
                                              access->variable});
    }
}

/* ---- One cell ---- */

INLINE void keep(const Horizon *horizon, Cell *cell, Stamp stamp, AccessSite site)
{
    Stamp latest = cell->stamps[LATEST], farthest = cell->stamps[FARTHEST];
    bool is_same_read = is_recent(horizon, latest) & (cell->sites[LATEST].bits == site.bits);
    cell->readers = is_same_read ? cell->readers | 1u << (stamp_thread(latest) >> LANE_BITS) : 0;
    if (!is_plainly_before(horizon, latest, stamp) &&
        (is_plainly_before(horizon, farthest, stamp) ||
         distance_between(latest, stamp) >= distance_between(farthest, stamp))) {
        cell->stamps[FARTHEST] = latest;
        cell->sites[FARTHEST] = cell->sites[LATEST];
    }
    cell->stamps[LATEST] = stamp;
    cell->sites[LATEST] = site;
}

INLINE bool is_plain_read(const Horizon *horizon, const Cell *cell, Stamp now)
{
    AccessSite kept = {.bits = cell->sites[LATEST].bits | cell->sites[FARTHEST].bits};
    return is_plainly_before(horizon, cell->stamps[LAST_WRITE], now) && !kept.writes;
}

INLINE bool is_plain_write(const Horizon *horizon, const Cell *cell, Stamp now)
{
    return is_plainly_before(horizon, cell->stamps[LAST_WRITE], now) &&
           is_plainly_before(horizon, cell->stamps[LATEST], now) &&
           is_plainly_before(horizon, cell->stamps[FARTHEST], now);
}

static uint64_t lane_value(const WarpAccess *access, unsigned lane)
{
    return access->site.size_shift > WORD_SHIFT ? ((const uint64_t *)access->values)[lane]
                                                : ((const uint32_t *)access->values)[lane];
}

static bool holds_value_of(const WarpAccess *access, unsigned lane)
{
    uint64_t value = lane_value(access, lane);
    return memcmp((const void *)address_of_lane(access, lane), &value, (size_t)1 << access->site.size_shift) == 0;
}

/* Whether a store only repeats the last one, which nothing orders before it. */
static bool repeats_last_write(const WarpAccess *access, const Cell *cell, Stamp now)
{
    AccessSite last = cell->sites[LAST_WRITE];
    unsigned lane = stamp_thread(now) % CPU_WARP_LANES;
    if (!cell->stamps[LAST_WRITE] || last.is_update || access->site.is_update ||
        (last.is_strong && access->site.is_strong))
        return false;
    bool is_same = access->manner.has_value ? holds_value_of(access, lane) : last.line == access->site.line;
    return is_same && (last.repeated_in || !is_before(access, cell->stamps[LAST_WRITE], now));
}

/* The plain access in the cell that a later atomic one is likeliest to race with, or -1. */
static int find_plain_access(const WarpAccess *access, const Horizon *horizon, const Cell *cell)
{
    static const int order[] = {LAST_WRITE, FARTHEST, LATEST};
    bool barriers_settle = access->shadow->is_shared && access->actor->cluster->block_count == 1;
    for (const int *kept = order; kept < order + KEPT_ACCESSES; kept++) {
        Stamp stamp = cell->stamps[*kept];
        if (stamp && !cell->sites[*kept].is_strong &&
            !(barriers_settle && stamp - horizon->first < horizon->by_barrier))
            return *kept;
    }
    return -1;
}

/* An atomic write cannot stand for a plain access before it, since other atomics race only with that one. */
static void keep_plain_access(Cell *cell, Stamp stamp, AccessSite site, Stamp now)
{
    Stamp farthest = cell->stamps[FARTHEST], latest = cell->stamps[LATEST];
    if (farthest && farthest != stamp &&
        (latest == stamp || distance_between(farthest, now) > distance_between(latest, now))) {
        cell->stamps[LATEST] = farthest;
        cell->sites[LATEST] = cell->sites[FARTHEST];
        cell->readers = 0;
    }
    cell->stamps[FARTHEST] = stamp;
    cell->sites[FARTHEST] = site;
}

static void write_cell_with_care(const WarpAccess *access, const Horizon *horizon, Cell *cell, Stamp now)
{
    Stamp last = cell->stamps[LAST_WRITE];
    AccessSite last_site = cell->sites[LAST_WRITE], site = access->site;
    if (access->call && repeats_last_write(access, cell, now)) {
        access->actor->cluster->is_doubtful |= access->shadow->is_shared;
        site.repeated_in = MAX(last_site.repeated_in, distance_between(last, now));
    } else {
        for (int kept = LAST_WRITE; kept <= FARTHEST; kept++)
            check_against(access, cell, kept, now);
        if (cell->readers)
            check_other_readers(access, horizon, cell, now);
        int plain = site.is_strong ? find_plain_access(access, horizon, cell) : -1;
        Stamp plain_stamp = plain < 0 ? 0 : cell->stamps[plain];
        AccessSite plain_site = cell->sites[MAX(plain, 0)];
        /* An update that tells its thread nothing does not come after other threads' updates, so they are kept. */
        if (!site.is_update || access->manner.reveals_old)
            *cell = (Cell){0};
        else if (last_site.is_update && !is_plainly_before(horizon, last, now))
            keep(horizon, cell, last, last_site);
        if (plain_stamp)
            keep_plain_access(cell, plain_stamp, plain_site, now);
    }
    cell->stamps[LAST_WRITE] = now;
    cell->sites[LAST_WRITE] = site;
}

static void check_read_with_care(const WarpAccess *access, const Cell *cell, Stamp now)
{
    for (int kept = LAST_WRITE; kept <= FARTHEST; kept++)
        check_against(access, cell, kept, now);
}

INLINE void access_cell(const WarpAccess *access, const Horizon *horizon, Cell *cell, Stamp now, bool writes)
{
    if (writes && is_plain_write(horizon, cell, now) && !cell->sites[LAST_WRITE].repeated_in &&
        !(access->site.is_strong && cell->stamps[LAST_WRITE] | cell->stamps[LATEST])) {
        *cell = (Cell){{now}, {access->site}};
    } else if (writes) {
        write_cell_with_care(access, horizon, cell, now);
    } else {
        if (!is_plain_read(horizon, cell, now))
            check_read_with_care(access, cell, now);
        keep(horizon, cell, now, access->site);
    }
}

/* ---- Lines ---- */

void wait_for_lock(const CheckedCluster *cluster, atomic_bool *is_locked)
{
    enum { SPINS = 1000 };
    const Grid *grid = cluster->launch->grid;
    for (unsigned turn = 0; atomic_exchange_explicit(is_locked, true, memory_order_acquire) && !grid->status; turn++) {
        if (turn < SPINS)
            cpu_relax();
        else
            sched_yield();
    }
}

/* Returns whether a stamp of another launch is left. */
static bool forget_ordered_launches(CheckedCluster *cluster, Cell *cell)
{
    bool has_others = false;
    for (int kept = LAST_WRITE; kept <= FARTHEST; kept++) {
        if (cell->stamps[kept] && stamp_is_of_ordered_launch(cluster, cell->stamps[kept])) {
            cell->stamps[kept] = 0;
            cell->sites[kept] = (AccessSite){0};
        }
        has_others |= cell->stamps[kept] && !launch_has_stamp(&cluster->launch->record, cell->stamps[kept]);
    }
    return has_others;
}

/* For a line of global memory whose last user may not come before this launch. Returns whether it is to be emptied. */
static __attribute__((noinline)) bool take_over_line(CheckedCluster *cluster, ShadowLine *line)
{
    uint32_t last = line->user;
    if ((last & ~SEVERAL_USERS) == cluster->launch_id) {
        line->user |= cluster->line_user;
        return false;
    }
    if (!(last & SEVERAL_USERS) && launch_is_ordered(cluster, last))
        return true;
    bool has_others = !line->cell_count && forget_ordered_launches(cluster, &line->whole);
    for (unsigned index = 0; index < line->cell_count; index++)
        has_others |= forget_ordered_launches(cluster, &line->cells[index]);
    line->user = cluster->line_user | (has_others ? SEVERAL_USERS : 0);
    return false;
}

/* Locks the line if other host threads may come to it, and empties it if it describes something that is past. */
INLINE ShadowLine *open_line(const WarpAccess *access, size_t offset)
{
    CheckedCluster *cluster = access->actor->cluster;
    bool is_shared = access->shadow->is_shared;
    ShadowLine *line = atomic_load_explicit(&access->shadow->lines, memory_order_relaxed) + (offset >> LINE_SHIFT);
    if (!is_shared)
        take_lock(access->actor, &line->is_locked);
    uint32_t user = is_shared ? cluster->number : cluster->line_user;
    if (line->user == user)
        return line;
    if (is_shared || !line->user || line->user == cluster->ordered_launch || take_over_line(cluster, line)) {
        line->whole = (Cell){0};
        line->cell_count = 0;
        line->user = user;
    }
    return line;
}

INLINE void close_line(ShadowLine *line)
{
    drop_lock(&line->is_locked);
}

/* Gives the line this many cells, each a copy of the one that covered its bytes. */
static void divide_line(const WarpAccess *access, ShadowLine *line, unsigned count)
{
    if (line->cell_capacity < count) {
        Cell *cells = realloc(line->cells, count * sizeof *cells);
        if (!cells) {
            close_line(line);
            actor_lacks_memory(access->actor);
        }
        access->shadow->has_cells = true;
        line->cells = cells;
        line->cell_capacity = (uint8_t)count;
    }
    for (unsigned index = count; line->cell_count && index-- > 0;)
        line->cells[index] = line->cells[index * line->cell_count / count];
    for (unsigned index = 0; !line->cell_count && index < count; index++) {
        Cell *cell = &line->cells[index];
        *cell = line->whole;
        for (int kept = LAST_WRITE; kept <= FARTHEST; kept++)
            cell->stamps[kept] += cell->stamps[kept] ? index * CPU_WARP_LANES / count >> line->lane_shift : 0;
    }
    line->cell_count = (uint8_t)count;
}

/* A plain store is made here already, before the interpreter makes it again. So the next thread that writes to the word
 * can tell whether it only repeats the value, even if that is the next lane, or runs on another core. */
INLINE bool stores_early(const WarpAccess *access)
{
    return access->manner.has_value && !access->site.is_strong;
}

INLINE void store_early(const WarpAccess *access, unsigned lane)
{
    uint64_t value = lane_value(access, lane);
    void *address = (void *)address_of_lane(access, lane);
    if (access->site.size_shift == WORD_SHIFT)
        memcpy(address, &value, sizeof(uint32_t));
    else
        memcpy(address, &value, (size_t)1 << access->site.size_shift);
}

/* The same for all that `count` items put into the line at this index. */
INLINE void store_line_early(const WarpAccess *access, const HookedAccess *items, unsigned count, unsigned index)
{
    uint8_t *line = (uint8_t *)address_of_lane(access, 0) + (size_t)index * LINE_BYTES;
    size_t size = (size_t)1 << access->site.size_shift, lanes = LINE_BYTES >> __builtin_ctz(access->spread.step);
    if (count == 1) {
        memcpy(line, (const uint8_t *)access->values + (size_t)index * LINE_BYTES, LINE_BYTES);
        return;
    }
    for (unsigned part = 0; part < count; part++) {
        const uint8_t *values = (const uint8_t *)item_row(access->call, items + part, true) + index * lanes * size;
        for (size_t lane = 0; lane < lanes; lane++)
            if (size == sizeof(uint32_t))
                memcpy(line + (lane * count + part) * size, values + lane * size, sizeof(uint32_t));
            else
                memcpy(line + (lane * count + part) * size, values + lane * size, sizeof(uint64_t));
    }
}

/* How many items from this one on give each lane one, two or four words, so that the warp fills whole lines; or 0. */
INLINE unsigned items_filling_lines(const WarpAccess *access, const HookedAccess *item, uint32_t lanes)
{
    uint32_t step = access->spread.step, count = step >> item->site.size_shift;
    if (!is_seamless(access, lanes, count, item->site) || item->site.size_shift < WORD_SHIFT || !powerof2(step) ||
        step > 16 || item->manner.alignment_shift < WORD_SHIFT ||
        (access->spread.origin + (uintptr_t)item->offset) % LINE_BYTES || item + count > access->items + access->count)
        return 0;
    for (unsigned part = 1; part < count; part++)
        if (item[part].site.bits != item->site.bits ||
            item[part].offset != item->offset + (int32_t)(part << item->site.size_shift))
            return 0;
    return count;
}

/* For such items, of which the first is the current one. Returns the lanes that must be looked at one by one. */
INLINE uint32_t access_whole_lines(const WarpAccess *access, const Horizon *horizon, const HookedAccess *items,
                                   unsigned count, unsigned lane_shift)
{
    unsigned lanes = CPU_WARP_LANES >> lane_shift;
    size_t offset = shadow_offset(access->shadow, address_of_lane(access, 0));
    bool writes = access->site.writes;
    uint32_t rest = 0;
    for (unsigned index = 0; index < 1u << lane_shift; index++) {
        ShadowLine *line = open_line(access, offset + (size_t)index * LINE_BYTES);
        Cell *whole = &line->whole;
        Stamp stamp = access->stamp + (Stamp)index * lanes;
        __builtin_prefetch(line + (LINES_AHEAD << lane_shift), true);
        bool fits = line->lane_shift == lane_shift ||
                    !(whole->stamps[LAST_WRITE] | whole->stamps[LATEST] | whole->stamps[FARTHEST]);
        if (!line->cell_count && fits && (writes ? is_plain_write : is_plain_read)(horizon, whole, stamp)) {
            line->lane_shift = (uint8_t)lane_shift;
            access_cell(access, horizon, whole, stamp, writes);
            if (stores_early(access))
                store_line_early(access, items, count, index);
        } else {
            rest |= first_lanes(lanes) << index * lanes;
        }
        close_line(line);
    }
    return rest;
}

/* Of neighbouring lanes that read one address, the first two stand for all. */
INLINE uint32_t distinct_readers(const WarpAccess *access, uint32_t lanes)
{
    const Spread *spread = &access->spread;
    uint32_t repeats = spread->step                        ? 0
                       : spread->run_shift == RUN_OF_ALL   ? ~1u
                       : spread->run_shift == RUN_OF_EIGHT ? ~0x01010101u
                                                           : 0;
    for (unsigned run = 1; !spread->step && run < (unsigned)CPU_WARP_LANES >> spread->run_shift; run++)
        repeats |= (uint32_t)(spread->starts[run] == spread->starts[run - 1]) << (run << spread->run_shift);
    repeats &= lanes & lanes << 1;
    return lanes & ~(repeats & repeats << 1);
}

INLINE void access_lanes(const WarpAccess *access, const Horizon *horizon, uint32_t lanes, bool writes)
{
    unsigned size_shift = MIN(access->site.size_shift, access->manner.alignment_shift);
    unsigned needed = LINE_BYTES >> MIN(size_shift, WORD_SHIFT), cell_shift = 0;
    ShadowLine *line = NULL;
    size_t line_index = SIZE_MAX;
    EACH_BIT (lane, lanes) {
        size_t offset = shadow_offset(access->shadow, address_of_lane(access, lane));
        if (offset >> LINE_SHIFT != line_index) {
            if (line)
                close_line(line);
            line_index = offset >> LINE_SHIFT;
            line = open_line(access, offset);
            if (line->cell_count < needed)
                divide_line(access, line, needed);
            cell_shift = LINE_SHIFT - (unsigned)__builtin_ctz(line->cell_count);
        }
        Cell *cell = line->cells + (offset % LINE_BYTES >> cell_shift), *end = cell + (1u << (size_shift - cell_shift));
        for (; cell < end; cell++)
            access_cell(access, horizon, cell, access->stamp + lane, writes);
        if (writes && stores_early(access))
            store_early(access, lane);
    }
    close_line(line); /* NOLINT(clang-analyzer-core.NullDereference): there is always a lane */
}

/* A block that works in place may put back what was there, while the next block reads it. */
uint32_t lanes_that_change_memory(WarpAccess *access, uint32_t lanes)
{
    select_item(access, access->items);
    if (access->count > 1 || !stores_early(access) || access->manner.is_computed)
        return lanes;
    EACH_BIT (lane, lanes)
        lanes &= ~((uint32_t)holds_value_of(access, lane) << lane);
    return lanes;
}

static CPU_VECTOR_CLONES void access_items(WarpAccess *access, uint32_t lanes, const Horizon *horizon)
{
    for (const HookedAccess *item = access->items, *end; item < access->items + access->count; item = end) {
        unsigned count = items_filling_lines(access, item, lanes);
        select_item(access, item);
        uint32_t rest =
            count ? access_whole_lines(access, horizon, item, count, __builtin_ctz(access->spread.step) - WORD_SHIFT)
                  : lanes;
        for (end = item + MAX(count, 1); rest && item < end; item++) {
            select_item(access, item);
            if (access->site.writes)
                access_lanes(access, horizon, rest, true);
            else
                access_lanes(access, horizon, distinct_readers(access, rest), false);
        }
    }
}

void record_replayed(WarpAccess *access, uint32_t lanes, const Horizon *horizon)
{
    access_items(access, lanes, horizon);
}

/* One word for each lane, which fills one line, is by far the most common. */
CPU_VECTOR_CLONES void check_races(WarpAccess *access, uint32_t lanes)
{
    Horizon horizon = horizon_of(access->actor);
    select_item(access, access->items);
    bool is_one_line = lanes == UINT32_MAX && access->count == 1 && address_of_lane(access, 0) % LINE_BYTES == 0 &&
                       is_in_order(access->spread.run_shift, access->spread.step, access->site, access->manner);
    if (!is_one_line || access_whole_lines(access, &horizon, access->items, 1, 0))
        access_items(access, lanes, &horizon);
}
