/* The budget is what the system had available when it was first asked for. It does not shrink as allocations are
 * touched, since they are counted already. It grows when a request would fail and the system has more by then. */
#include "device/cpu/capacity.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysinfo.h>

static atomic_uint_fast64_t total, budget, taken;

/* Copies what follows the first line that starts so, without the line's end. */
static bool find_line(const char *path, const char *start, char rest[PATH_MAX])
{
    FILE *file = fopen(path, "re");
    bool is_found = false;
    char line[PATH_MAX];
    while (file && !is_found && fgets(line, sizeof line, file))
        is_found = string_starts_with(line, start);
    if (is_found)
        snprintf(rest, PATH_MAX, "%.*s", (int)strcspn(line + strlen(start), "\n"), line + strlen(start));
    if (file)
        fclose(file);
    return is_found;
}

/* UINT64_MAX if there is no such line, or no number in it, as in a limit of "max". */
static uint64_t read_number(const char *path, const char *start)
{
    char text[PATH_MAX], *end = text;
    uint64_t number = find_line(path, start, text) ? strtoull(text, &end, 10) : 0;
    return end == text ? UINT64_MAX : number;
}

/* The least of the limits from the process's own group up to the root. */
static uint64_t control_group_limit(void)
{
    uint64_t limit = read_number("/sys/fs/cgroup/memory/memory.limit_in_bytes", "");
    char group[PATH_MAX] = "", path[2 * PATH_MAX];
    find_line("/proc/self/cgroup", "0::", group);
    for (char *slash = group + strlen(group); slash; slash = strrchr(group, '/')) {
        *slash = 0;
        snprintf(path, sizeof path, "/sys/fs/cgroup%s/memory.max", group);
        uint64_t own = read_number(path, "");
        limit = MIN(limit, own);
    }
    return limit;
}

uint64_t capacity_total(void)
{
    if (!total) {
        struct sysinfo system = {0};
        sysinfo(&system);
        uint64_t limit = control_group_limit();
        total = MIN((uint64_t)system.totalram * system.mem_unit, limit);
    }
    return total;
}

/* Some is left for the host's own needs, also where a control group's limit is all that is known. */
static uint64_t renew_budget(void)
{
    enum { HOST_SHARE = 16 };
    uint64_t kibibytes = read_number("/proc/meminfo", "MemAvailable:"), most = capacity_total();
    most -= most / HOST_SHARE;
    uint64_t available = kibibytes < most >> 10 ? kibibytes << 10 : most;
    if (available > budget)
        budget = available;
    return budget;
}

uint64_t capacity_left(void)
{
    uint64_t whole = budget ? budget : renew_budget(), used = taken;
    return whole - MIN(used, whole);
}

bool capacity_take(uint64_t bytes)
{
    if (bytes > capacity_total())
        return false;
    uint64_t wanted = taken += bytes;
    if (wanted <= budget || wanted <= renew_budget())
        return true;
    taken -= bytes;
    return false;
}

void capacity_give_back(uint64_t bytes)
{
    taken -= bytes;
}
