/* Gathers a launch's findings, one report for each kind and pair of lines. They are passed on when the launch ends, so
 * that each has its count. */
#include "device/cpu/check/state.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

enum { MOST_REPORTS = 1000 };

typedef struct LaunchReport {
    CheckReport report;
    atomic_uint_fast64_t count;
    struct LaunchReport *next;
} LaunchReport;

static bool is_between(const LaunchReport *entry, FindingKind kind, uint32_t line, uint32_t other_line)
{
    uint32_t first = entry->report.accesses[0].line, second = entry->report.accesses[1].line;
    return entry->report.kind == kind &&
           ((first == line && second == other_line) || (first == other_line && second == line));
}

/* The caller holds the launch's lock. */
static LaunchReport *find_report(const CheckedLaunch *launch, FindingKind kind, uint32_t line, uint32_t other_line)
{
    LaunchReport *entry = launch->reports;
    while (entry && !is_between(entry, kind, line, other_line))
        entry = entry->next;
    return entry;
}

bool report_is_repeated(const Actor *actor, FindingKind kind, uint32_t line, uint32_t other_line)
{
    CheckedLaunch *launch = actor->cluster->launch;
    LaunchReport *entry = actor->cluster->last_report;
    actor->cluster->is_doubtful = true;
    if (!entry || !is_between(entry, kind, line, other_line)) {
        pthread_mutex_lock(&launch->lock);
        entry = actor->cluster->last_report = find_report(launch, kind, line, other_line);
        pthread_mutex_unlock(&launch->lock);
    }
    if (entry)
        atomic_fetch_add_explicit(&entry->count, 1, memory_order_relaxed);
    return entry;
}

static void split_index(uint32_t number, const uint32_t size[3], uint32_t index[3])
{
    index[0] = number % size[0];
    index[1] = number / size[0] % size[1];
    index[2] = number / size[0] / size[1];
}

Culprit culprit_of_access(Stamp stamp, AccessSite site, char text[ACTION_BYTES])
{
    unsigned bytes = 1u << site.size_shift;
    const char *manner = site.is_volatile ? "volatile " : site.is_strong ? "atomic " : "";
    const char *action = site.is_update ? "update" : site.writes ? "write" : "read";
    snprintf(text, ACTION_BYTES, "%s%s of %u byte%s", stamp_channel(stamp) ? "asynchronous " : manner, action, bytes,
             bytes == 1 ? "" : "s");
    return (Culprit){stamp, site.line, text};
}

ReportedAccess describe_culprit(const LaunchRecord *launch, Culprit culprit)
{
    ReportedAccess access = {.line = culprit.line};
    if (!culprit.action || !launch->id)
        return access;
    access.kernel = launch->kernel;
    snprintf(access.action, sizeof access.action, "%s", culprit.action);
    split_index(((uint32_t)(culprit.stamp >> SERIAL_SHIFT) - launch->first_serial) & SERIAL_MASK, launch->grid,
                access.block);
    split_index(stamp_thread(culprit.stamp), launch->block, access.thread);
    return access;
}

CheckReport *report_finding(const Actor *actor, FindingKind kind, Culprit here, Culprit other)
{
    CheckedLaunch *launch = actor->cluster->launch;
    if (report_is_repeated(actor, kind, here.line, other.line))
        return NULL;
    LaunchRecord records[] = {launch_of_stamp(launch, here.stamp), launch_of_stamp(launch, other.stamp)};
    CheckReport report = {kind,
                          .accesses = {describe_culprit(&records[0], here), describe_culprit(&records[1], other)}};
    pthread_mutex_lock(&launch->lock);
    bool is_new = launch->report_count < MOST_REPORTS && !find_report(launch, kind, here.line, other.line);
    LaunchReport *entry = is_new ? malloc(sizeof *entry) : NULL;
    if (entry) {
        *entry = (LaunchReport){report, 1};
        LL_APPEND(launch->reports, entry);
        launch->report_count++;
    }
    pthread_mutex_unlock(&launch->lock);
    return entry ? &entry->report : NULL;
}

void reports_pass_on(CheckedLaunch *launch)
{
    for (LaunchReport *entry; (entry = launch->reports); free(entry)) {
        launch->reports = entry->next;
        entry->report.count = entry->count;
        reports_publish(&entry->report);
    }
}

/* C++ names a function's own variable "_ZZ", the function, "E", and then the length and the name. */
const char *variable_name(const CheckedVariable *variable)
{
    for (const char *at = variable->name; string_starts_with(variable->name, "_ZZ") && (at = strchr(at + 1, 'E'));) {
        char *name;
        unsigned long length = strtoul(at + 1, &name, 10);
        if (isdigit((unsigned char)at[1]) && length == strlen(name))
            return name;
    }
    return variable->name;
}

void describe_allocation(Range allocation, uintptr_t address, char *text, size_t size)
{
    snprintf(text, size, "offset %" PRIuPTR " of the allocation of %zu bytes at 0x%" PRIxPTR,
             address - allocation.start, allocation.size, allocation.start);
}

void describe_memory(const Actor *actor, uintptr_t address, const CheckedVariable *variable, char *text, size_t size)
{
    const CheckedCluster *cluster = actor->cluster;
    uintptr_t distance = address - (uintptr_t)cluster->blocks[0]->abi->shared, offset = distance % CPU_WINDOW_STRIDE;
    Range range = {address};
    if (distance / CPU_WINDOW_STRIDE >= cluster->block_count) {
        heap_find(cluster->launch->checker->heap, address, 1, &range);
        describe_allocation(range, address, text, size);
    } else if (offset >= TENSOR_MEMORY_OFFSET) {
        snprintf(text, size, "tensor memory");
    } else if (variable) {
        snprintf(text, size, "offset %" PRIuPTR " of the shared variable '%s'", offset - variable->start,
                 variable_name(variable));
    } else {
        snprintf(text, size, "offset %" PRIuPTR " of shared memory", offset);
    }
}
