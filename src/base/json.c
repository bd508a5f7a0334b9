#include "base/json.h"

/* The length of the character at `text` if it is well-formed UTF-8 of more than a byte, or else 0. */
static size_t multibyte_length(const uint8_t *text)
{
    size_t length = *text < 0xc2 || *text > 0xf4 ? 0 : 2 + (*text >= 0xe0) + (*text >= 0xf0);
    uint8_t least = *text == 0xe0   ? 0xa0
                    : *text == 0xf0 ? 0x90
                                    : 0x80,
            most = *text == 0xed   ? 0x9f
                   : *text == 0xf4 ? 0x8f
                                   : 0xbf;
    for (size_t i = 1; i < length; i++, least = 0x80, most = 0xbf) {
        if (text[i] < least || text[i] > most)
            return 0;
    }
    return length;
}

void json_append_string(Buffer *json, const char *text)
{
    buffer_append_string(json, "\"");
    for (const uint8_t *next = (const uint8_t *)text; *next;) {
        size_t length = *next >= ' ' && *next < 0x7f && *next != '"' && *next != '\\' ? 1 : multibyte_length(next);
        if (length)
            buffer_append(json, next, length);
        else
            buffer_printf(json, "\\u%04x", *next);
        next += MAX(length, 1);
    }
    buffer_append_string(json, "\"");
}
