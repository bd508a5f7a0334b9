/* What follows from any architecture's list of levels. */
#include "target/cpu_level.h"

const CpuLevel *cpu_level_find(const char *target)
{
    if (string_equal(target, "cpu"))
        return cpu_level_host();
    const CpuLevel *level;
    for (size_t i = 0; (level = cpu_level_at(i)); i++) {
        if (string_equal(target, level->target))
            break;
    }
    return level;
}

bool cpu_level_runs_here(const CpuLevel *level)
{
    return level <= cpu_level_host();
}
