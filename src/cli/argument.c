#include "argument.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char argument_help[] =
    "An argument has one of the types u8 to u64, s8 to s64, b8 to b64 (printed in hexadecimal), f16, bf16, f32, f64:\n"
    "  s32:-7  f32:1.5,2,3     a scalar; several values make a struct\n"
    "  f32[1024]               a buffer of zeros\n"
    "  f32[]=1,2,3             a buffer of these values; with a count, they repeat\n"
    "  u32[256]=iota           0, 1, 2 and so on; or iota:FIRST, iota:FIRST:STEP\n"
    "  f32[256]=random         any bits, or floats in [0, 1); or random:SEED\n"
    "  f32[]=@FILE             the file's bytes; with a count, zeros follow\n"
    "  out:f32[4]              print this buffer afterwards; if no buffer is marked, all are printed\n"
    "  out=FILE:f32[4]         save its bytes instead\n";

typedef struct ElementType {
    const char *name;
    unsigned size;
    char kind;         /* 'u', 's', 'b' or 'f' */
    unsigned mantissa; /* of a float, in bits, with the hidden one */
} ElementType;

static const ElementType types[] = {{"u8", 1, 'u'},      {"u16", 2, 'u'},     {"u32", 4, 'u'},     {"u64", 8, 'u'},
                                    {"s8", 1, 's'},      {"s16", 2, 's'},     {"s32", 4, 's'},     {"s64", 8, 's'},
                                    {"b8", 1, 'b'},      {"b16", 2, 'b'},     {"b32", 4, 'b'},     {"b64", 8, 'b'},
                                    {"bf16", 2, 'f', 8}, {"f16", 2, 'f', 11}, {"f32", 4, 'f', 24}, {"f64", 8, 'f', 53}};

/* ---- Elements ---- */

static uint64_t real_to_bits(const ElementType *type, double value)
{
    uint64_t bits = 0;
    if (type->mantissa == 8 && isfinite(value) && value != 0) {
        int last_place = (int)fmax(logb(value), -126) - 7;
        value = ldexp(nearbyint(ldexp(value, -last_place)), last_place);
    }
    if (type->mantissa == 11)
        memcpy(&bits, &(_Float16){(_Float16)value}, 2);
    else if (type->mantissa == 53)
        memcpy(&bits, &value, 8);
    else
        memcpy(&bits, &(float){(float)value}, 4);
    return type->mantissa == 8 ? bits >> 16 : bits;
}

static double bits_to_real(const ElementType *type, uint64_t bits)
{
    union {
        uint64_t bits;
        _Float16 half;
        float single;
        double real;
    } value = {type->mantissa == 8 ? bits << 16 : bits};
    return type->mantissa == 11 ? (double)value.half : type->mantissa == 53 ? value.real : (double)value.single;
}

static void store(Argument *argument, size_t index, uint64_t bits)
{
    memcpy((char *)argument->data + index * argument->type->size, &bits, argument->type->size);
}

/* Advances past the number. False if there is none, or the type cannot hold it. */
static bool parse_element(const ElementType *type, const char **text, uint64_t *bits)
{
    const char *start = *text;
    char *end;
    bool fits = true;
    errno = 0;
    if (type->kind == 'f') {
        double value = type->mantissa == 24 ? strtof(start, &end) : strtod(start, &end);
        *bits = real_to_bits(type, value);
        fits = isinf(bits_to_real(type, *bits)) == isinf(value) && !(errno && isinf(value));
    } else {
        unsigned unused_bits = 64 - 8 * type->size;
        int base = strncasecmp(start + (*start == '-'), "0x", 2) == 0 ? 16 : 10;
        *bits = *start == '-' ? (uint64_t)strtoll(start, &end, base) : strtoull(start, &end, base);
        if (*start == '-')
            fits = !errno && type->kind != 'u' && (int64_t)*bits >= INT64_MIN >> unused_bits;
        else
            fits = !errno && *bits <= UINT64_MAX >> unused_bits >> (type->kind == 's');
    }
    *text = end;
    return end != start && fits;
}

static void print_real(const ElementType *type, uint64_t bits)
{
    char text[32] = "nan";
    double value = bits_to_real(type, bits);
    for (int digits = 1; digits <= 17 && !isnan(value); digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        bool is_needlessly_short = strstr(text, "e+") && fabs(value) < 1e9;
        if (real_to_bits(type, strtod(text, NULL)) == bits && !is_needlessly_short)
            break;
    }
    fputs(text, stdout);
}

void argument_print(const Argument *argument)
{
    const ElementType *type = argument->type;
    unsigned unused_bits = 64 - 8 * type->size;
    for (size_t at = 0; at < argument->size; at += type->size) {
        uint64_t bits = 0;
        memcpy(&bits, (const char *)argument->data + at, type->size);
        fputs(at ? " " : "", stdout);
        if (type->kind == 'f')
            print_real(type, bits);
        else if (type->kind == 'b')
            printf("0x%0*" PRIx64, 2 * (int)type->size, bits);
        else if (type->kind == 's')
            printf("%" PRId64, (int64_t)(bits << unused_bits) >> unused_bits);
        else
            printf("%" PRIu64, bits);
    }
    putchar('\n');
}

/* ---- Contents. A count of 0 stands for []. ---- */

static int refuse(const Argument *argument, const char *why)
{
    return usage_error("gpulink run", "in the argument '%s': %s", argument->word, why);
}

static void make_room(Argument *argument, size_t count)
{
    argument->data = allocate(count, argument->type->size);
    argument->size = count * argument->type->size;
}

static int fill_from_list(Argument *argument, size_t count, const char *text)
{
    size_t listed = 1;
    for (const char *at = text; *at; at++)
        listed += *at == ',';
    if (count && listed > count)
        return refuse(argument, "there are more values than the count");
    count = count ? count : listed;
    make_room(argument, count);
    for (size_t i = 0; i < listed; i++, text++) {
        uint64_t bits;
        const char *start = text;
        if (!parse_element(argument->type, &text, &bits) || (*text && *text != ','))
            return usage_error("gpulink run", "in the argument '%s': '%.*s' is no %s", argument->word,
                               (int)strcspn(start, ","), start, argument->type->name);
        for (size_t repeat = i; repeat < count; repeat += listed)
            store(argument, repeat, bits);
    }
    return EXIT_DONE;
}

/* Advances past the character, if it is next. */
static bool skip(const char **text, char character)
{
    bool is_next = **text == character;
    *text += is_next;
    return is_next;
}

/* Reads ":NUMBER" if the text goes on. */
static bool parse_setting(const ElementType *type, const char **text, uint64_t *bits)
{
    return !**text || (skip(text, ':') && parse_element(type, text, bits));
}

static int fill_with_iota(Argument *argument, size_t count, const char *text)
{
    const ElementType *type = argument->type,
                      *number = type->kind == 'f' ? &(ElementType){"f64", 8, 'f', 53} : &(ElementType){"b64", 8, 'b'};
    uint64_t first = 0, step = type->kind == 'f' ? real_to_bits(number, 1) : 1;
    if (!parse_setting(number, &text, &first) || !parse_setting(number, &text, &step) || *text)
        return refuse(argument, "write iota, iota:FIRST or iota:FIRST:STEP");
    make_room(argument, count);
    for (size_t i = 0; i < count; i++) {
        bool is_real = type->kind == 'f';
        store(argument, i,
              is_real ? real_to_bits(type, bits_to_real(number, first) + (double)i * bits_to_real(number, step))
                      : first + i * step);
    }
    return EXIT_DONE;
}

/* POSIX fixes jrand48's sequence, so a seed means the same everywhere. */
static int fill_randomly(Argument *argument, size_t count, const char *text)
{
    const ElementType *type = argument->type;
    uint64_t seed = 0;
    if (!parse_setting(&(ElementType){"u32", 4, 'u'}, &text, &seed) || *text)
        return refuse(argument, "write random or random:SEED");
    unsigned short state[3] = {0x330e, (unsigned short)seed, (unsigned short)(seed >> 16)};
    make_room(argument, count);
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = (uint64_t)jrand48(state) << 32;
        bits |= (uint32_t)jrand48(state);
        if (type->kind == 'f')
            bits = real_to_bits(type, ldexp((double)(bits >> (64 - type->mantissa)), -(int)type->mantissa));
        store(argument, i, bits);
    }
    return EXIT_DONE;
}

static int fill_from_file(Argument *argument, size_t count, const char *path)
{
    void *contents;
    size_t size, element = argument->type->size;
    if (!read_file(path, &contents, &size))
        return EXIT_FAULT;
    int status = EXIT_DONE;
    if (size % element || (!size && !count))
        status = fail("%s has %zu bytes, which is no whole number of %s values", path, size, argument->type->name);
    else if (count && size / element > count)
        status = fail("%s has %zu %s values, more than the %zu of '%s'", path, size / element, argument->type->name,
                      count, argument->word);
    if (status == EXIT_DONE) {
        make_room(argument, count ? count : size / element);
        memcpy(argument->data, contents, size);
    }
    free(contents);
    return status;
}

/* `text` follows the opening bracket. */
static int parse_buffer(Argument *argument, const char *text)
{
    uint64_t count = 0;
    bool has_count = *text != ']';
    if ((has_count && (!parse_element(&(ElementType){"u64", 8, 'u'}, &text, &count) || !count)) || !skip(&text, ']'))
        return refuse(argument, "the brackets hold a count above 0, or nothing");
    if (*text && !skip(&text, '='))
        return refuse(argument, "only =CONTENTS may follow the brackets");
    if (*text == '@')
        return fill_from_file(argument, count, text + 1);
    bool is_iota = strncmp(text, "iota", 4) == 0, is_random = strncmp(text, "random", 6) == 0;
    if (!has_count && (is_iota || is_random || !*text))
        return refuse(argument, "this buffer needs a count");
    if (is_iota)
        return fill_with_iota(argument, count, text + 4);
    return is_random ? fill_randomly(argument, count, text + 6) : fill_from_list(argument, count, *text ? text : "0");
}

/* ---- Words ---- */

/* The type that the text starts with, if one of `followers` comes next. */
static const ElementType *leading_type(const char *text, const char *followers)
{
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        size_t length = strlen(types[i].name);
        if (strncmp(text, types[i].name, length) == 0 && text[length] && strchr(followers, text[length]))
            return &types[i];
    }
    return NULL;
}

static bool is_output(const char *word)
{
    return strncmp(word, "out:", 4) == 0 || strncmp(word, "out=", 4) == 0;
}

bool is_argument(const char *word)
{
    return is_output(word) || leading_type(word, ":[");
}

int argument_parse(const char *word, Argument *argument)
{
    *argument = (Argument){.word = word, .is_output = is_output(word)};
    const char *text = word;
    if (argument->is_output) {
        const char *colon = strchr(word, ':');
        while (colon && word[3] == '=' && !leading_type(colon + 1, "["))
            colon = strchr(colon + 1, ':');
        if (!colon || !leading_type(colon + 1, "["))
            return refuse(argument, "an output is a buffer, as in out:f32[4]");
        if (word[3] == '=')
            argument->output_path = format_string("%.*s", (int)(colon - word - 4), word + 4);
        text = colon + 1;
    }
    argument->type = leading_type(text, ":[");
    text += strlen(argument->type->name);
    argument->is_buffer = *text++ == '[';
    return argument->is_buffer ? parse_buffer(argument, text) : fill_from_list(argument, 0, text);
}

void argument_free(Argument *argument)
{
    free(argument->data);
    free(argument->output_path);
}
