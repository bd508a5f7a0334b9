/* A record is a word whose upper 30 bits are its size, the format, and 8 bytes for each number. A string lies in line,
 * and HIP steps over it by the length that it printed. Only records that hold their own format are modelled. */
#include "printf.h"

#include <stdio.h>
#include <string.h>

static uint64_t take_word(const char **next)
{
    uint64_t word;
    memcpy(&word, *next, sizeof word);
    *next += sizeof word;
    return word;
}

static void step_over_string(const char **next, size_t length)
{
    *next += (length + 8) / 8 * 8;
}

/* Stars are replaced by their numbers, so that one value is left to print. */
static void print_conversion(const char *text, size_t length, const char **next)
{
    char conversion[128] = "";
    for (size_t i = 0, size = 0; i < length && size < sizeof conversion - 16; i++)
        size += (size_t)(text[i] == '*' ? sprintf(conversion + size, "%d", (int)take_word(next))
                                        : sprintf(conversion + size, "%c", text[i]));
    char kind = text[length - 1];
    if (kind == 's') {
        step_over_string(next, (size_t)printf(conversion, *next));
    } else if (strchr("fFeEgGaA", kind)) {
        uint64_t bits = take_word(next);
        double value;
        memcpy(&value, &bits, sizeof value);
        printf(conversion, value);
    } else if (kind == '%') {
        putchar('%');
    } else if (kind == 'n') {
        take_word(next);
    } else {
        printf(conversion, take_word(next));
    }
}

static void print_record(const char *format)
{
    const char *next = format;
    step_over_string(&next, strlen(format));
    while (*format) {
        size_t length = *format == '%' ? strcspn(format + 1, "diouxXfFeEgGaAcspn%") + 2 : 1;
        if (length > strlen(format))
            return;
        if (*format == '%')
            print_conversion(format, length, &next);
        else
            putchar(*format);
        format += length;
    }
}

void printf_flush(const PrintfBuffer *buffer)
{
    uint32_t control;
    for (uint32_t at = 0; at < buffer->used; at += control >> 2) {
        memcpy(&control, buffer->records + at, sizeof control);
        print_record((const char *)buffer->records + at + sizeof control);
    }
    fflush(stdout);
}
