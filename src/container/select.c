/* Chooses, among the forms in which a container holds some code, the one that suits a target best. */
#include "base/log.h"
#include "container/formats.h"

#include <stdlib.h>

/* A fit is 0 for code that the target cannot run. Among pieces of one content, the highest is best. */
enum { NO_FIT = 0, FIT_LIMIT = 100000 };

/* The newest PTX that AMD GPUs and the CPU are sure of. Later PTX is taken for want of any other. */
enum { NEWEST_PORTABLE_SM = 90 };

typedef struct Sm {
    int number;  /* 0 for a name that is not NVIDIA's */
    char suffix; /* 'a', 'f' or 0 */
} Sm;

static Sm parse_sm(const char *target)
{
    if (!string_starts_with(target, "sm_"))
        return (Sm){0};
    char *end;
    unsigned long number = strtoul(target + strlen("sm_"), &end, 10);
    return (Sm){(int)MIN(number, FIT_LIMIT / 8), *end};
}

static int nvidia_fit(Sm code, bool is_machine_code, Sm gpu)
{
    bool is_same_family = code.number / 10 == gpu.number / 10;
    if (!code.number || code.number > gpu.number || (code.suffix == 'a' && code.number != gpu.number) ||
        ((is_machine_code || code.suffix) && !is_same_family))
        return NO_FIT;
    return code.number * 4 + (code.suffix == gpu.suffix ? 2 : code.suffix != 0);
}

/* A program that was told a capability launches its kernels as they were built for that one. */
static int portable_fit(Sm code, unsigned capability)
{
    int as_reported = nvidia_fit(code, false, (Sm){(int)capability});
    if (as_reported != NO_FIT)
        return FIT_LIMIT / 4 * 3 + as_reported;
    if (code.suffix)
        return FIT_LIMIT / 4 - code.number;
    return FIT_LIMIT / 2 + (code.number <= NEWEST_PORTABLE_SM ? code.number : -code.number);
}

static bool generic_covers(const char *generic, const char *processor)
{
    static const char *const families[][2] = {
        {"gfx9-generic", "gfx900"},    {"gfx9-generic", "gfx902"},   {"gfx9-generic", "gfx904"},
        {"gfx9-generic", "gfx906"},    {"gfx9-generic", "gfx909"},   {"gfx9-generic", "gfx90c"},
        {"gfx9-4-generic", "gfx942"},  {"gfx9-4-generic", "gfx950"}, {"gfx10-1-generic", "gfx101"},
        {"gfx10-3-generic", "gfx103"}, {"gfx11-generic", "gfx110"},  {"gfx11-generic", "gfx115"},
        {"gfx12-generic", "gfx120"}};
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (string_starts_with(generic, families[i][0]) && string_starts_with(processor, families[i][1]))
            return true;
    }
    return false;
}

/* Code that leaves a feature open runs either way, and a target that leaves it open takes any code, as a last choice.
 */
static int amd_fit(const char *code, const char *gpu)
{
    static const char *const features[] = {":xnack", ":sramecc"};
    size_t length = strcspn(code, ":");
    bool is_exact = length == strcspn(gpu, ":") && memcmp(code, gpu, length) == 0;
    if (!is_exact && !generic_covers(code, gpu))
        return NO_FIT;
    int fit = is_exact ? 20 : 10;
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        const char *needed = strstr(code, features[i]), *present = strstr(gpu, features[i]);
        if (needed && present && needed[strlen(features[i])] != present[strlen(features[i])])
            return NO_FIT;
        fit += !needed ? 0 : present ? 1 : -1;
    }
    return fit;
}

/* From 1: "cpu:x86-64-v2" and "cpu:armv8.1-a" are second levels. */
static int cpu_level(const char *target)
{
    if (string_starts_with(target, "cpu:armv8."))
        return 1 + target[strlen("cpu:armv8.")] - '0';
    const char *suffix = strstr(target, "-v");
    return suffix ? suffix[strlen("-v")] - '0' : 1;
}

/* A bare "cpu" stands for any level of the host's architecture. */
static int cpu_fit(const char *code, const char *cpu)
{
    bool is_foreign =
        !string_equal(code, "cpu") && string_starts_with(code, "cpu:arm") != string_starts_with(cpu, "cpu:arm");
    bool runs = string_starts_with(code, "cpu") &&
                (string_equal(cpu, "cpu") || (!is_foreign && cpu_level(code) <= cpu_level(cpu)));
    return runs ? MAX(cpu_level(code), 1) : NO_FIT;
}

static int machine_code_fit(const char *code, const char *target)
{
    if (string_starts_with(target, "sm_"))
        return nvidia_fit(parse_sm(code), true, parse_sm(target));
    return string_starts_with(target, "gfx") ? amd_fit(code, target) : cpu_fit(code, target);
}

bool container_code_runs_on(const char *code_target, const char *target)
{
    return machine_code_fit(code_target, target) != NO_FIT;
}

/* PTX, and the IR that becomes PTX. */
static bool is_portable(const Piece *piece)
{
    bool is_nvptx = piece->triple ? string_starts_with(piece->triple, "nvptx") : parse_sm(piece->target).number != 0;
    return piece->content == CONTENT_PTX || (content_is_llvm(piece->content) && is_nvptx);
}

static int fit(const Piece *piece, Wish wish)
{
    const char *target = wish.target;
    if (piece->content == CONTENT_UNKNOWN)
        return NO_FIT;
    if (!target)
        return portable_fit(parse_sm(piece->target), wish.capability);
    Sm code = parse_sm(piece->target), gpu = parse_sm(target);
    if (is_portable(piece))
        return !gpu.number ? portable_fit(code, wish.capability) : code.number ? nvidia_fit(code, false, gpu) : 1;
    if (piece->content == CONTENT_LTO_IR)
        return gpu.number && !code.number ? 1 : nvidia_fit(code, false, gpu);
    if (content_is_llvm(piece->content) && !*piece->target)
        return !piece->triple || (string_starts_with(piece->triple, "amdgcn") && string_starts_with(target, "gfx"));
    return machine_code_fit(piece->target, target);
}

/* What is left to do comes before how well it fits: the less the better. */
static int preference(const Piece *piece, const char *target, Purpose purpose)
{
    enum { LAST, FOREIGN_IR, LTO_IR, PTX, OWN_IR, OBJECT, FIRST };
    if (!target)
        return piece->content == CONTENT_PTX ? FIRST : is_portable(piece) ? PTX : LAST;
    switch (piece->content) {
    case CONTENT_CUBIN:
    case CONTENT_HSACO:
    case CONTENT_CPU_IMAGE: return purpose == PURPOSE_LOAD ? FIRST : LAST;
    case CONTENT_RELOCATABLE_CUBIN:
    case CONTENT_AMD_OBJECT:
    case CONTENT_CPU_OBJECT: return OBJECT;
    case CONTENT_PTX: return PTX;
    case CONTENT_LTO_IR: return LTO_IR;
    default: return is_portable(piece) ? FOREIGN_IR : OWN_IR;
    }
}

static gpulink_status report_no_code(const Piece *group, size_t count, const char *target, gpulink_log *log)
{
    Buffer list = {0};
    for (size_t i = 0; i < count; i++) {
        const char *own = *group[i].target || !group[i].triple ? group[i].target : group[i].triple;
        buffer_printf(&list, "%s%s%s%s", i ? ", " : "", content_name(group[i].content), *own ? " for " : "", own);
    }
    log_file_error(log, GPULINK_ERROR_NO_CODE, group->name, "no code for %s; it holds: %s",
                   target ? target : "any target", buffer_text(&list));
    buffer_free(&list);
    return GPULINK_ERROR_NO_CODE;
}

static gpulink_status select_in_group(Arena *arena, Piece *group, size_t count, Wish wish, gpulink_log *log,
                                      Pieces *pieces)
{
    const char *target = wish.target;
    Piece *best = NULL;
    int best_score = 0;
    for (Piece *piece = group; piece < group + count; piece++) {
        int score = fit(piece, wish);
        if (score == NO_FIT)
            continue;
        /* Only its own header says whether a cubin is relocatable. */
        gpulink_status status =
            piece->content == CONTENT_CUBIN && target ? container_expand(arena, piece, log) : GPULINK_OK;
        if (status)
            return status;
        score += preference(piece, target, wish.purpose) * FIT_LIMIT;
        if (score > best_score) {
            best = piece;
            best_score = score;
        }
    }
    if (!best)
        return report_no_code(group, count, target, log);
    gpulink_status status = container_expand(arena, best, log);
    if (!status)
        VECTOR_PUSH(arena, *pieces, *best);
    return status;
}

gpulink_status container_select(Arena *arena, const char *name, Bytes bytes, Wish wish, gpulink_log *log,
                                Pieces *pieces)
{
    if (!content_is_container(container_identify(bytes)))
        return container_list(arena, name, bytes, log, pieces);
    Pieces all = {0};
    gpulink_status status = container_list(arena, name, bytes, log, &all);
    for (size_t first = 0, end = 0; first < all.count && !status; first = end) {
        while (end < all.count && all.items[end].group == all.items[first].group)
            end++;
        status = select_in_group(arena, all.items + first, end - first, wish, log, pieces);
    }
    return status;
}
