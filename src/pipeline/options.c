/* One table says which options there are, what values they take, where they go, and which compilers are told. */
#include "pipeline/options.h"

#include "base/bounds.h"

#include <limits.h>
#include <stdlib.h>

/* The field is a bool, a string, Names, or for the last three an unsigned or an enum. */
typedef enum ValueForm { FLAG, TEXT, LIST, NUMBER, CHOICE, CAPABILITY } ValueForm;

enum { NVIDIA = 1 << PROCESSOR_NVIDIA, AMD = 1 << PROCESSOR_AMD, CPU = 1 << PROCESSOR_CPU, IR = 1 << 8 };

typedef struct OptionRule {
    const char *name;
    ValueForm form;
    size_t field;
    bool shapes_code;
    unsigned jobs;         /* the processors whose jobs take it, and IR for those that compile IR */
    unsigned maximum;      /* of a number */
    bool takes_zero;       /* for the default; other numbers start at 1 */
    const char *choices;   /* joined by ", ", in the order of the field's enum */
    unsigned first_choice; /* the value of the first of them */
    const char *variable;  /* of the environment, which gives the default */
} OptionRule;

#define FIELD(name) offsetof(Options, name)

static const OptionRule rules[] = {
    {"kernel", LIST, FIELD(kernels), .shapes_code = true},
    {"inline", CHOICE, FIELD(inlining), .shapes_code = true, .choices = "on, off"},
    {"max_registers", NUMBER, FIELD(max_registers), .shapes_code = true, .jobs = NVIDIA | AMD | IR, .maximum = 1024,
     .takes_zero = true},
    {"optimize", CHOICE, FIELD(optimization), .shapes_code = true, .jobs = NVIDIA | IR, .choices = "0, 1, 2, 3",
     .first_choice = OPTIMIZE_0},
    {"wave_size", CHOICE, FIELD(wave_size), .shapes_code = true, .jobs = IR, .choices = "32, 64",
     .first_choice = WAVE_32},
    {"constructors", CHOICE, FIELD(constructors), .shapes_code = true, .jobs = IR, .choices = "gpulink, openmp",
     .first_choice = CONSTRUCTORS_GPULINK},
    {"debug", FLAG, FIELD(debug), .shapes_code = true, .jobs = NVIDIA},
    {"line_info", FLAG, FIELD(line_info), .shapes_code = true, .jobs = NVIDIA},
    {"ptxas", LIST, FIELD(ptxas), .shapes_code = true, .jobs = NVIDIA},
    {"cpu_path", CHOICE, FIELD(cpu_path), .shapes_code = true, .jobs = CPU, .choices = "simd, threads",
     .first_choice = TIER_CHOICE_WIDE, .variable = "GPULINK_CPU_PATH"},
    {"check", FLAG, FIELD(check), .shapes_code = true, .jobs = CPU, .variable = "GPULINK_CHECK"},
    {"emit", CHOICE, FIELD(emit), .choices = "image, object, asm, llvm, ptx, lazy"},
    {"compute_capability", CAPABILITY, FIELD(capability), .variable = "GPULINK_COMPUTE_CAPABILITY"},
    {"cache", TEXT, FIELD(cache)},
    {"nvjitlink", TEXT, FIELD(nvjitlink), .variable = "GPULINK_NVJITLINK"},
    {"threads", NUMBER, FIELD(threads), .maximum = LIMIT_THREADS},
    {"in_process", FLAG, FIELD(in_process)},
    {"isolate", CHOICE, FIELD(isolation), .choices = "auto, on, off", .variable = "GPULINK_ISOLATE"},
    {"time_limit_ms", NUMBER, FIELD(time_limit_ms), .maximum = INT32_MAX},
    {"time", FLAG, FIELD(time)},
};

const char *emit_name(Emit emit)
{
    static const char *const names[] = {"image", "object", "asm", "llvm", "ptx", "lazy", "nothing"};
    return names[emit];
}

static const OptionRule *find_rule(const char *name, size_t length)
{
    for (const OptionRule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if (strlen(rule->name) == length && memcmp(rule->name, name, length) == 0)
            return rule;
    }
    return NULL;
}

static JobOption *find_option(const JobOptions *options, const char *name)
{
    VECTOR_EACH (option, *options) {
        if (string_equal(option->name, name))
            return option;
    }
    return NULL;
}

/* ---- Values ---- */

int option_find_choice(const char *choices, const char *value)
{
    for (int place = 0; *choices; place++) {
        size_t length = strcspn(choices, ",");
        if (strlen(value) == length && memcmp(choices, value, length) == 0)
            return place;
        choices += length + strspn(choices + length, ", ");
    }
    return -1;
}

/* 80 for "8.0", and 0 for any other form. */
static unsigned parse_capability(const char *value)
{
    size_t digits = strspn(value, "0123456789");
    if (digits < 1 || digits > 2 || value[digits] != '.' || strspn(value + digits + 1, "0123456789") != 1 ||
        value[digits + 2])
        return 0;
    return (unsigned)strtoul(value, NULL, 10) * 10 + (unsigned)(value[digits + 1] - '0');
}

/* Returns NULL for a good value, or else what it must be. */
static const char *parse_value(Arena *arena, const OptionRule *rule, const char *value, unsigned *parsed)
{
    unsigned long number = !*value || value[strspn(value, "0123456789")] ? ULONG_MAX : strtoul(value, NULL, 10);
    int place = option_find_choice(rule->form == CHOICE ? rule->choices : "0, 1", value);
    *parsed = (unsigned)place + rule->first_choice;
    switch (rule->form) {
    case FLAG: return place < 0 ? "0 or 1" : NULL;
    case CHOICE: return place < 0 ? arena_printf(arena, "one of: %s", rule->choices) : NULL;
    case CAPABILITY: *parsed = parse_capability(value); return *parsed ? NULL : "like 8.0";
    case NUMBER:
        *parsed = (unsigned)number;
        if (number <= rule->maximum && (number || rule->takes_zero))
            return NULL;
        return arena_printf(arena, "a number from %d to %u", !rule->takes_zero, rule->maximum);
    default: return *value ? NULL : "given a value";
    }
}

static void store(Arena *arena, Options *options, const OptionRule *rule, const char *text, unsigned parsed)
{
    void *field = (char *)options + rule->field;
    switch (rule->form) {
    case FLAG: *(bool *)field = parsed; break;
    case TEXT: *(const char **)field = text; break;
    case LIST: VECTOR_PUSH(arena, *(Names *)field, text); break;
    default: memcpy(field, &parsed, sizeof parsed);
    }
    if (!rule->shapes_code)
        return;
    JobOption option = {rule->name, (rule->form == FLAG || rule->form == NUMBER) && !parsed ? NULL : text};
    JobOption *earlier = rule->form == LIST ? NULL : find_option(&options->shaping, rule->name);
    if (earlier)
        *earlier = option;
    else
        VECTOR_PUSH(arena, options->shaping, option);
}

static gpulink_status set(Arena *arena, Options *options, const OptionRule *rule, const char *value, const char *origin,
                          gpulink_log *log)
{
    unsigned parsed;
    const char *expected = parse_value(arena, rule, value, &parsed);
    if (expected)
        return log_error(log, GPULINK_ERROR_USAGE, "%s is '%s'; it must be %s", origin, value, expected);
    store(arena, options, rule, arena_string(arena, value), parsed);
    return GPULINK_OK;
}

/* ---- Where options come from ---- */

gpulink_status options_add(Arena *arena, Options *options, const char *word, gpulink_log *log)
{
    size_t length = strcspn(word, "=");
    const OptionRule *rule = find_rule(word, length);
    if (!rule)
        return log_error(log, GPULINK_ERROR_USAGE, "there is no option '%.*s'", (int)length, word);
    const char *value = word[length] ? word + length + 1 : rule->form == FLAG ? "1" : "";
    return set(arena, options, rule, value, arena_printf(arena, "the option %s", rule->name), log);
}

gpulink_status options_from_environment(Arena *arena, Options *options, gpulink_log *log)
{
    gpulink_status status = GPULINK_OK;
    for (const OptionRule *rule = rules; rule < rules + COUNT_OF(rules) && status == GPULINK_OK; rule++) {
        const char *value = rule->variable ? getenv(rule->variable) : NULL;
        if (value && *value)
            status = set(arena, options, rule, value, rule->variable, log);
    }
    return status;
}

bool options_add_stored(Arena *arena, Options *options, const JobOptions *stored)
{
    JobOptions given = options->shaping;
    VECTOR_EACH (option, *stored) {
        const OptionRule *rule = find_rule(option->name, strlen(option->name));
        Options overruled = {0};
        if (!rule || !rule->shapes_code ||
            set(arena, find_option(&given, rule->name) ? &overruled : options, rule, option->value, "", NULL))
            return false;
    }
    return true;
}

/* ---- Where they go ---- */

bool options_shape_code(const Options *options)
{
    VECTOR_EACH (option, options->shaping) {
        if (option->value && !string_equal(option->name, "constructors"))
            return true;
    }
    return false;
}

static void take_options(Arena *arena, const Options *options, unsigned jobs, JobOptions *taken)
{
    VECTOR_EACH (option, options->shaping) {
        if (option->value && find_rule(option->name, strlen(option->name))->jobs & jobs)
            VECTOR_PUSH(arena, *taken, *option);
    }
}

void options_for_jobs(Arena *arena, const Options *options, Processor processor, JobOptions *taken)
{
    take_options(arena, options, 1u << processor, taken);
}

void options_for_ir_jobs(Arena *arena, const Options *options, JobOptions *taken)
{
    take_options(arena, options, IR, taken);
}
