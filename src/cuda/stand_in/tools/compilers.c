/* Has nvcc and clang put PTX into what they build, and line information under `gpulink exec --check`.
 *
 * nvcc makes PTX on its way to each architecture's machine code, so keeping that costs no time, and nothing that the
 * build asked for is taken away. Only `gpulink exec --one-arch` does that, to save the time of the others. */
#include "cuda/stand_in/tools/words.h"

#include <err.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_ARCHITECTURES = 64, OLDEST_OF_CUDA_13 = 75 };

typedef struct Architecture {
    int number;
    char suffix[2]; /* "a", "f" or "" */
    bool has_ptx;
} Architecture;

typedef struct Architectures {
    Architecture items[MAX_ARCHITECTURES];
    size_t count;
    bool has_machine_code;
} Architectures;

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value && !string_equal(value, "0");
}

/* What the device reports, as 80 for 8.0. */
static int device_architecture(void)
{
    const char *number = getenv("GPULINK_NATIVE_ARCH");
    return number ? (int)strtol(number, NULL, 10) : 0;
}

static void add_architecture(Architectures *all, Architecture added)
{
    size_t i = 0;
    while (i < all->count && (all->items[i].number != added.number || all->items[i].suffix[0] != added.suffix[0]))
        i++;
    if (i < all->count)
        all->items[i].has_ptx |= added.has_ptx;
    else if (added.number && i < MAX_ARCHITECTURES)
        all->items[all->count++] = added;
}

/* From the first name in `text`, such as sm_90a or compute_80. */
static Architecture parse_architecture(const char *text, bool has_ptx)
{
    const char *underscore = strchr(text, '_');
    char *end = NULL;
    int number = underscore ? (int)strtol(underscore + 1, &end, 10) : 0;
    return (Architecture){number, {(char)(end && (*end == 'a' || *end == 'f') ? *end : 0)}, has_ptx};
}

/* The value of the option at `*index`, after '=' or as the next word, to which `*index` then moves. */
static const char *option_value(Words words, size_t *index, const char *brief, const char *full)
{
    const char *word = words.items[*index];
    const char *name = string_starts_with(word, full) ? full : string_starts_with(word, brief) ? brief : NULL;
    if (name && word[strlen(name)] == '=')
        return word + strlen(name) + 1;
    return name && !word[strlen(name)] && *index + 1 < words.count ? words.items[++*index] : NULL;
}

/* Moves past an option that passes its value on to another tool. */
static bool skip_foreign_option(Words words, size_t *index)
{
    const char *word = words.items[*index];
    bool is_foreign = fnmatch("@(-X+([a-z])|--+([a-z])-options)", word, FNM_EXTMATCH) == 0;
    *index += is_foreign && *index + 1 < words.count;
    return is_foreign;
}

static Words expand_option_files(Words given)
{
    Words words = {0};
    for (size_t i = 0; i < given.count; i++) {
        size_t first = i;
        const char *path = option_value(given, &i, "-optf", "--options-file");
        if (path && words_add_file(&words, path))
            continue;
        while (first <= i)
            words_add(&words, given.items[first++]);
    }
    return words;
}

/* Sorts the words into the architectures that they name, and all the others. */
static Architectures read_architectures(Words words, Words *others)
{
    Architectures all = {0};
    const char *arch = NULL, *code = NULL;
    for (size_t i = 0; i < words.count; i++) {
        size_t first = i;
        const char *value = NULL;
        if (skip_foreign_option(words, &i)) {
            value = NULL;
        } else if ((value = option_value(words, &i, "-gencode", "--generate-code"))) {
            const char *virtual = strstr(value, "arch="), *codes = strstr(value, "code=");
            add_architecture(&all, parse_architecture(virtual ? virtual : "", codes && strstr(codes, "compute_")));
            all.has_machine_code |= strstr(value, "sm_") != NULL;
        } else if ((value = option_value(words, &i, "-arch", "--gpu-architecture"))) {
            arch = value;
        } else if ((value = option_value(words, &i, "-code", "--gpu-code"))) {
            code = value;
        }
        while (!value && first <= i)
            words_add(others, words.items[first++]);
    }
    if (arch && word_is_any(arch, (const char *[]){"native", "all", "all-major", NULL}))
        add_architecture(&all, (Architecture){device_architecture()});
    else if (arch)
        add_architecture(&all, parse_architecture(arch, !code || strstr(code, "compute_")));
    all.has_machine_code |= code || (arch && !string_starts_with(arch, "compute_"));
    return all;
}

static void add_code(Words *words, Architecture architecture, const char *kind)
{
    words_add(words, words_format("--generate-code=arch=compute_%d%s,code=%s_%d%s", architecture.number,
                                  architecture.suffix, kind, architecture.number, architecture.suffix));
}

/* The one that gpulink would choose: the newest that the device covers, or else the oldest. */
static Architecture best_architecture(const Architectures *all)
{
    Architecture best = all->items[0];
    int device = device_architecture();
    for (size_t i = 1; i < all->count; i++) {
        int number = all->items[i].number;
        if (best.number > device ? number < best.number : number > best.number && number <= device)
            best = all->items[i];
    }
    return best;
}

static bool is_cuda_13_or_later(void)
{
    char *list = NULL;
    size_t capacity = 0;
    /* The command holds no text of the user's. NOLINTNEXTLINE(cert-env33-c,bugprone-command-processor) */
    FILE *output = popen(words_format("/proc/%d/exe --list-gpu-arch", getpid()), "re");
    bool has_list = output && getdelim(&list, &capacity, '\0', output) > 0;
    if (output)
        pclose(output);
    return has_list && strstr(list, "compute_75") && !strstr(list, "compute_70");
}

/* Old Makefiles name architectures that nvcc 13 refuses. Their code means the same for the oldest that it takes. */
static bool raise_retired(Architectures *all)
{
    Architectures raised = {.has_machine_code = all->has_machine_code};
    int retired = 0;
    for (size_t i = 0; i < all->count; i++) {
        Architecture architecture = all->items[i];
        retired = architecture.number < OLDEST_OF_CUDA_13 ? architecture.number : retired;
        architecture.number = MAX(architecture.number, OLDEST_OF_CUDA_13);
        add_architecture(&raised, architecture);
    }
    if (!retired || !is_cuda_13_or_later())
        return false;
    warnx("note: this nvcc has no sm_%d, so gpulink has it build for sm_%d", retired, OLDEST_OF_CUDA_13);
    *all = raised;
    return true;
}

/* Whether the command asks for one architecture's code as a file of its own, or for no device code at all. */
static bool makes_no_fatbin(Words words)
{
    static const char *const phases[] = {"-ptx",      "--ptx",      "-cubin", "--cubin",      "-ltoir", "--ltoir",
                                         "-optix-ir", "--optix-ir", "-E",     "--preprocess", NULL};
    for (size_t i = 1; i < words.count; i++) {
        if (!skip_foreign_option(words, &i) && word_is_any(words.items[i], phases))
            return true;
    }
    return false;
}

static bool has_cuda_source(Words words)
{
    for (size_t i = 1; i < words.count; i++) {
        const char *word = words.items[i], *language = option_value(words, &i, "-x", "--x");
        if (fnmatch("@(*.cu|-xcuda)", word, FNM_EXTMATCH) == 0 ||
            (language && word_is_any(language, (const char *[]){"cu", "cuda", NULL})))
            return true;
    }
    return false;
}

static Words copy_of(Words given)
{
    Words copy = {0};
    for (size_t i = 0; i < given.count; i++)
        words_add(&copy, given.items[i]);
    return copy;
}

/* PyCUDA asks for kernel.cubin only to load it, so where the device runs no cubin, that file gets the PTX. */
static Words steer_pycuda(Words given)
{
    const char *device = getenv("GPULINK_DEVICE");
    bool is_pycuda = false;
    for (size_t i = 1; i < given.count; i++)
        is_pycuda |= fnmatch("-I*/pycuda/cuda", given.items[i], 0) == 0;
    if (!is_pycuda || !string_equal(given.items[1], "--cubin") || !device || string_starts_with(device, "cuda"))
        return (Words){0};
    Words changed = copy_of(given);
    changed.items[1] = "--ptx";
    words_add(&changed, "--output-file=kernel.cubin");
    return changed;
}

Words steer_nvcc(Words given)
{
    Words for_pycuda = steer_pycuda(given);
    if (for_pycuda.count)
        return for_pycuda;
    static const char *const with_lines[] = {"-lineinfo", "--generate-line-info", "-G", "--device-debug", NULL};
    Words words = expand_option_files(given), others = {0}, changed = copy_of(given);
    Architectures all = makes_no_fatbin(words) ? (Architectures){0} : read_architectures(words, &others);
    bool is_rewritten = raise_retired(&all);
    if (is_set("GPULINK_ONE_ARCH") && all.count && (all.count > 1 || all.has_machine_code)) {
        all = (Architectures){{best_architecture(&all)}, 1};
        is_rewritten = true;
    }
    if (is_rewritten)
        changed = others;
    for (size_t i = 0; i < all.count; i++) {
        if (is_rewritten && all.has_machine_code)
            add_code(&changed, all.items[i], "sm");
        if (is_rewritten || !all.items[i].has_ptx)
            add_code(&changed, all.items[i], "compute");
    }
    if (is_set("GPULINK_CHECK") && has_cuda_source(words) && !words_have_any(words, with_lines))
        words_add(&changed, with_lines[0]);
    return is_rewritten || changed.count > given.count ? changed : (Words){0};
}

Words steer_clang(Words given)
{
    static const char *const with_ptx[] = {"--cuda-include-ptx=all",
                                           "--cuda-host-only",
                                           "--cuda-device-only",
                                           "--offload-host-only",
                                           "--offload-device-only",
                                           "-cc1",
                                           "--",
                                           "hip",
                                           NULL};
    static const char *const with_lines[] = {"-gline-tables-only", "-g", "-g1", "-g2", "-g3", "-ggdb", NULL};
    Words words = words_expand(given);
    if (!has_cuda_source(words) || words_have_any(words, with_ptx))
        return (Words){0};
    Words changed = copy_of(given);
    words_add(&changed, with_ptx[0]);
    if (is_set("GPULINK_CHECK") && !words_have_any(words, with_lines))
        words_add(&changed, with_lines[0]);
    return changed;
}
