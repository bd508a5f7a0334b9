/* Target names. Only their shape is checked here: whether a GPU exists is for its compiler to say. */
#include "target/target.h"

#include "target/cpu_level.h"

#include <stdio.h>
#include <stdlib.h>

static bool parse_nvidia(const char *name, Target *target)
{
    const char *number = name + strlen("sm_");
    size_t digits = strspn(number, "0123456789");
    const char *suffix = number + digits;
    target->processor = PROCESSOR_NVIDIA;
    target->sm = (uint32_t)strtoul(number, NULL, 10);
    target->sm_suffix = *suffix;
    return (digits == 2 || digits == 3) && (!*suffix || string_equal(suffix, "a") || string_equal(suffix, "f"));
}

static bool parse_amd(const char *name, Target *target)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz";
    const char *rest = name + strlen("gfx");
    size_t length = strcspn(rest, ":");
    target->processor = PROCESSOR_AMD;
    if (length < 3 || strspn(rest, "0123456789abcdefginr-") < length)
        return false;
    for (rest += length; *rest == ':'; rest += length + 2) {
        length = strspn(rest + 1, letters);
        if (!length || (rest[length + 1] != '+' && rest[length + 1] != '-'))
            return false;
    }
    return !*rest;
}

gpulink_status target_parse(const char *name, gpulink_log *log, Target *target)
{
    const CpuLevel *level = cpu_level_find(name);
    *target = (Target){.processor = PROCESSOR_CPU};
    bool fits =
        snprintf(target->name, sizeof target->name, "%s", level ? level->target : name) < (int)sizeof target->name;
    if (fits && (level || (string_starts_with(name, "sm_") && parse_nvidia(name, target)) ||
                 (string_starts_with(name, "gfx") && parse_amd(name, target))))
        return GPULINK_OK;
    return log_error(log, GPULINK_ERROR_USAGE,
                     "'%s' is no target; targets look like sm_90, gfx1100, gfx90a:xnack-, cpu and %s", name,
                     cpu_level_at(0)->target);
}

static bool same_family(const Target *target, uint32_t sm)
{
    return sm / 10 == target->sm / 10 && sm <= target->sm;
}

bool target_runs_ptx(const Target *target, const Header *header)
{
    if (target->processor != PROCESSOR_NVIDIA)
        return true;
    if (header->sm_suffix == 'a')
        return header->sm == target->sm;
    return header->sm_suffix == 'f' ? same_family(target, header->sm) : header->sm <= target->sm;
}
