/* Each conversion is taken apart, checked and handed to the host's printf. One that CUDA does not know, %n among them,
 * is printed as it stands. */
#include "base/device_printf.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_FIELD_WIDTH = 1 << 20 };

typedef struct Arguments {
    Bytes bytes;
    size_t offset;
    int count;
} Arguments;

typedef struct Conversion {
    char flags[8];
    int width, precision; /* a negative precision is none */
    const char *length;   /* "hh", "h", "" or "ll" */
    char letter;
} Conversion;

/* Zero past the end. */
static uint64_t next_argument(Arguments *arguments, size_t size)
{
    uint64_t value = 0;
    size_t offset = align_up(arguments->offset, size);
    if (arguments->bytes.data && offset + size <= arguments->bytes.size)
        memcpy(&value, arguments->bytes.data + offset, size);
    arguments->offset = offset + size;
    arguments->count++;
    return value;
}

static int parse_number(const char **text, Arguments *arguments)
{
    long value = 0;
    if (**text == '*') {
        ++*text;
        value = (int32_t)next_argument(arguments, 4);
    } else {
        for (; **text >= '0' && **text <= '9'; ++*text)
            value = MIN(value * 10 + (**text - '0'), MAX_FIELD_WIDTH);
    }
    return (int)MAX(MIN(value, MAX_FIELD_WIDTH), -MAX_FIELD_WIDTH);
}

/* `text` follows a percent sign. Returns where the conversion ends. */
static const char *parse_conversion(const char *text, Arguments *arguments, Conversion *conversion)
{
    *conversion = (Conversion){.precision = -1, .length = ""};
    for (size_t count = 0; *text && strchr("-+ #0", *text); text++) {
        if (!strchr(conversion->flags, *text))
            conversion->flags[count++] = *text;
    }
    conversion->width = parse_number(&text, arguments);
    if (*text == '.') {
        text++;
        conversion->precision = parse_number(&text, arguments);
    }
    for (; *text && strchr("hlLjzt", *text); text++)
        conversion->length = *text != 'h' ? "ll" : *conversion->length ? "hh" : "h";
    conversion->letter = *text;
    return *text ? text + 1 : text;
}

static void print_string(Buffer *output, const Conversion *conversion, uint64_t address,
                         DeviceStringReader *read_string, void *context)
{
    Buffer text = {0};
    if (address)
        read_string(context, address, conversion->precision < 0 ? SIZE_MAX : (size_t)conversion->precision, &text);
    else
        buffer_append_string(&text, "(null)");
    buffer_printf(output, strchr(conversion->flags, '-') ? "%-*.*s" : "%*.*s", conversion->width, conversion->precision,
                  buffer_text(&text));
    output->failed |= text.failed;
    buffer_free(&text);
}

/* Returns false for a letter that is not a number's. */
static bool print_number(Buffer *output, const Conversion *conversion, Arguments *arguments)
{
    char letter = conversion->letter, format[24];
    int width = conversion->width, precision = conversion->precision;
    if (!letter || !strchr("diouxXcpeEfFgGaA", letter))
        return false;
    bool is_integer = strchr("diouxX", letter);
    snprintf(format, sizeof format, "%%%s*.*%s%c", conversion->flags, is_integer ? conversion->length : "", letter);
    if (is_integer && *conversion->length == 'l') {
        buffer_printf(output, format, width, precision, (long long)next_argument(arguments, 8));
    } else if (is_integer || letter == 'c') {
        buffer_printf(output, format, width, precision, (int)next_argument(arguments, 4));
    } else if (letter == 'p') {
        buffer_printf(output, format, width, precision, (void *)(uintptr_t)next_argument(arguments, 8));
    } else {
        uint64_t bits = next_argument(arguments, 8);
        double value;
        memcpy(&value, &bits, sizeof value);
        buffer_printf(output, format, width, precision, value);
    }
    return true;
}

int device_printf(Buffer *output, const char *format, Bytes argument_bytes, DeviceStringReader *read_string,
                  void *context)
{
    Arguments arguments = {.bytes = argument_bytes};
    for (const char *percent; (percent = strchr(format, '%'));) {
        buffer_append(output, format, (size_t)(percent - format));
        Conversion conversion;
        format = parse_conversion(percent + 1, &arguments, &conversion);
        if (conversion.letter == '%')
            buffer_append_string(output, "%");
        else if (conversion.letter == 's')
            print_string(output, &conversion, next_argument(&arguments, 8), read_string, context);
        else if (!print_number(output, &conversion, &arguments))
            buffer_append(output, percent, (size_t)(format - percent));
    }
    buffer_append_string(output, format);
    return arguments.count;
}
