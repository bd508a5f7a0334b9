/* One table says which options there are, what values they take, and which compilers are told. */
#include "session/options.h"

#include "base/bounds.h"

#include <stdlib.h>

typedef enum Form { FLAG, TEXT, LIST, NUMBER, CHOICE, CAPABILITY } Form;

enum { NVIDIA = 1 << PROCESSOR_NVIDIA, AMD = 1 << PROCESSOR_AMD, CPU = 1 << PROCESSOR_CPU };

typedef struct Rule {
    const char *name;
    Form form;
    bool shapes_code;
    unsigned jobs;        /* the processors whose jobs take it */
    unsigned maximum;     /* of a number, which starts at 1 */
    const char *choices;  /* joined by ", " */
    const char *variable; /* of the environment, which gives the default */
} Rule;

static const Rule rules[] = {
    {"kernel", LIST, .shapes_code = true},
    {"inline", CHOICE, .shapes_code = true, .choices = "on, off"},
    {"max_registers", NUMBER, .shapes_code = true, .jobs = NVIDIA | AMD, .maximum = 1024},
    {"line_info", FLAG, .shapes_code = true, .jobs = NVIDIA},
    {"ptxas", LIST, .shapes_code = true, .jobs = NVIDIA},
    {"cpu_path", CHOICE, .shapes_code = true, .jobs = CPU, .choices = "simd, threads", .variable = "GPULINK_CPU_PATH"},
    {"check", FLAG, .shapes_code = true, .jobs = CPU, .variable = "GPULINK_CHECK"},
    {"emit", CHOICE, .choices = "image, object, asm, llvm, ptx, lazy"},
    {"compute_capability", CAPABILITY, .variable = "GPULINK_COMPUTE_CAPABILITY"},
    {"cache", TEXT},
    {"threads", NUMBER, .maximum = LIMIT_THREADS},
    {"in_process", FLAG},
    {"isolate", CHOICE, .choices = "on, off, auto", .variable = "GPULINK_ISOLATE"},
    {"time_limit_ms", NUMBER, .maximum = INT32_MAX},
    {"time", FLAG},
};

static const Rule *find_rule(const char *name, size_t length)
{
    for (const Rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if (strlen(rule->name) == length && memcmp(rule->name, name, length) == 0)
            return rule;
    }
    return NULL;
}

static JobOption *find_option(const Options *options, const char *name)
{
    VECTOR_EACH (option, *options) {
        if (string_equal(option->name, name))
            return option;
    }
    return NULL;
}

bool option_is_choice(const char *choices, const char *value)
{
    for (size_t length; *choices; choices += length + strspn(choices + length, ", ")) {
        length = strcspn(choices, ",");
        if (strlen(value) == length && memcmp(choices, value, length) == 0)
            return true;
    }
    return false;
}

unsigned option_capability(const char *value)
{
    size_t digits = value ? strspn(value, "0123456789") : 0;
    if (digits < 1 || digits > 2 || value[digits] != '.' || strspn(value + digits + 1, "0123456789") != 1 ||
        value[digits + 2])
        return 0;
    return (unsigned)strtoul(value, NULL, 10) * 10 + (unsigned)(value[digits + 1] - '0');
}

/* NULL for a good value, or else what it must be. */
static const char *expectation(Arena *arena, const Rule *rule, const char *value)
{
    unsigned long number = value[strspn(value, "0123456789")] ? 0 : strtoul(value, NULL, 10);
    if (rule->form == FLAG && !option_is_choice("0, 1", value))
        return "0 or 1";
    if (rule->form == NUMBER && (number < 1 || number > rule->maximum))
        return arena_printf(arena, "a number from 1 to %u", rule->maximum);
    if (rule->form == CHOICE && !option_is_choice(rule->choices, value))
        return arena_printf(arena, "one of: %s", rule->choices);
    if (rule->form == CAPABILITY && !option_capability(value))
        return "like 8.0";
    return *value ? NULL : "given a value";
}

static gpulink_status add(Arena *arena, Options *options, const Rule *rule, const char *value, const char *origin,
                          gpulink_log *log)
{
    const char *expected = expectation(arena, rule, value);
    if (expected)
        return log_error(log, GPULINK_ERROR_USAGE, "%s is '%s'; it must be %s", origin, value, expected);
    JobOption option = {rule->name, rule->form == FLAG && *value == '0' ? NULL : arena_string(arena, value)};
    JobOption *earlier = rule->form == LIST ? NULL : find_option(options, rule->name);
    if (earlier)
        *earlier = option;
    else
        VECTOR_PUSH(arena, *options, option);
    return GPULINK_OK;
}

gpulink_status options_add(Arena *arena, Options *options, const char *word, gpulink_log *log)
{
    size_t length = strcspn(word, "=");
    const Rule *rule = find_rule(word, length);
    if (!rule)
        return log_error(log, GPULINK_ERROR_USAGE, "there is no option '%.*s'", (int)length, word);
    const char *value = word[length] ? word + length + 1 : rule->form == FLAG ? "1" : "";
    return add(arena, options, rule, value, arena_printf(arena, "the option %s", rule->name), log);
}

gpulink_status options_from_environment(Arena *arena, Options *options, gpulink_log *log)
{
    gpulink_status status = GPULINK_OK;
    for (const Rule *rule = rules; rule < rules + COUNT_OF(rules) && status == GPULINK_OK; rule++) {
        const char *value = rule->variable ? getenv(rule->variable) : NULL;
        if (value && *value)
            status = add(arena, options, rule, value, rule->variable, log);
    }
    return status;
}

void options_add_defaults(Arena *arena, Options *options, const Options *defaults)
{
    Options given = *options;
    VECTOR_EACH (option, *defaults) {
        if (!find_option(&given, option->name))
            VECTOR_PUSH(arena, *options, *option);
    }
}

const char *options_get(const Options *options, const char *name)
{
    const JobOption *option = find_option(options, name);
    return option ? option->value : NULL;
}

bool options_is(const Options *options, const char *name, const char *value)
{
    const char *given = options_get(options, name);
    return given && string_equal(given, value);
}

unsigned options_number(const Options *options, const char *name)
{
    const char *value = options_get(options, name);
    return value ? (unsigned)strtoul(value, NULL, 10) : 0;
}

Names options_get_all(Arena *arena, const Options *options, const char *name)
{
    Names values = {0};
    VECTOR_EACH (option, *options) {
        if (string_equal(option->name, name))
            VECTOR_PUSH(arena, values, option->value);
    }
    return values;
}

bool option_shapes_code(const JobOption *option)
{
    return option->value && find_rule(option->name, strlen(option->name))->shapes_code;
}

bool option_reaches(const JobOption *option, Processor processor)
{
    return option->value && (find_rule(option->name, strlen(option->name))->jobs & (1u << processor));
}
