/* Cuts PTX into tokens, one at a time. It keeps no state, so the parser can look ahead or start again anywhere. */
#include "ptx/lexer.h"

#include <locale.h>
#include <stdlib.h>

enum { BLANK = 1, LETTER = 2, DIGIT = 4, SEPARATOR = 8, IN_WORD = LETTER | DIGIT };

static const uint8_t character_classes[256] = {
    ['\t' ... '\r'] = BLANK, [' '] = BLANK,     ['0' ... '9'] = DIGIT, ['a' ... 'z'] = LETTER,
    ['A' ... 'Z'] = LETTER,  ['_'] = LETTER,    ['$'] = LETTER,        [','] = SEPARATOR,
    [';'] = SEPARATOR,       ['['] = SEPARATOR, [']'] = SEPARATOR,
};

static bool is(char character, unsigned classes)
{
    return character_classes[(uint8_t)character] & classes;
}

static bool is_word_start(const char *cursor)
{
    return is(*cursor, LETTER) || (*cursor == '%' && is(cursor[1], IN_WORD));
}

static const char *skip_word(const char *cursor)
{
    while (is(*cursor, IN_WORD))
        cursor++;
    return cursor;
}

static bool starts_with(const char *cursor, const char *end, const char *prefix)
{
    return (size_t)(end - cursor) >= strlen(prefix) && memcmp(cursor, prefix, strlen(prefix)) == 0;
}

/* What a preprocessor leaves behind, "#line 7" or "# 7", and the debug data of early PTX. */
static bool is_line_marker(const char *cursor, const char *end)
{
    return starts_with(cursor, end, "#line") || starts_with(cursor, end, "@@DWARF") ||
           (end - cursor > 2 && starts_with(cursor, end, "# ") && is_digit(cursor[2]));
}

/* Returns `cursor` itself if no whole comment starts there. */
static const char *skip_comment(const char *cursor, const char *end)
{
    if (starts_with(cursor, end, "//") || is_line_marker(cursor, end)) {
        const char *line_end = memchr(cursor, '\n', (size_t)(end - cursor));
        return line_end ? line_end : end;
    }
    if (!starts_with(cursor, end, "/*"))
        return cursor;
    const char *close = memmem(cursor + 2, (size_t)(end - cursor - 2), "*/", 2);
    return close ? close + 2 : cursor;
}

const char *lexer_skip_space(const char *cursor, const char *end)
{
    for (;;) {
        while (cursor < end && is(*cursor, BLANK))
            cursor++;
        if (cursor == end || (*cursor != '/' && *cursor != '#' && *cursor != '@'))
            return cursor;
        const char *after = skip_comment(cursor, end);
        if (after == cursor)
            return cursor;
        cursor = after;
    }
}

const char *lexer_skip_modifiers(const char *cursor)
{
    for (;;) {
        if (cursor[0] == '.' && is(cursor[1], IN_WORD))
            cursor = skip_word(cursor + 1);
        else if (cursor[0] == ':' && cursor[1] == ':' && is(cursor[2], IN_WORD))
            cursor = skip_word(cursor + 2);
        else
            return cursor;
    }
}

/* The readers below set the token's kind and value, and return its end. */

static const char *invalid(Token *token, const char *problem, const char *end)
{
    token->kind = TOKEN_INVALID;
    token->problem = problem;
    return end;
}

static unsigned digit_value(char character)
{
    if (is_digit(character))
        return (unsigned)(character - '0');
    unsigned letter = (unsigned)(character | 0x20) - 'a';
    return letter < 6 ? letter + 10 : 16;
}

/* Like ptxas, keeps the low 64 bits. */
static const char *read_digits(const char *cursor, unsigned base, uint64_t *value)
{
    *value = 0;
    for (unsigned digit; (digit = digit_value(*cursor)) < base; cursor++)
        *value = *value * base + digit;
    return cursor;
}

static const char *read_float_bits(const char *digits, TokenKind kind, Token *token)
{
    const char *end = read_digits(digits, 16, &token->bits);
    if (end - digits != (kind == TOKEN_F32 ? 8 : 16) || is(*end, IN_WORD))
        return invalid(token, "'0f' needs 8 hexadecimal digits and '0d' needs 16", skip_word(end));
    token->kind = kind;
    return end;
}

static const char *read_decimal_float(const char *start, Token *token)
{
    /* The host program's locale may have another decimal point. glibc allocates nothing for this one. */
    locale_t locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    char *end;
    double value = strtod_l(start, &end, locale);
    freelocale(locale);
    if (is(*end, IN_WORD))
        return invalid(token, "malformed number", skip_word(end));
    token->kind = TOKEN_F64;
    memcpy(&token->bits, &value, sizeof value);
    return end;
}

static const char *read_integer(const char *digits, unsigned base, Token *token)
{
    const char *end = read_digits(digits, base, &token->bits);
    bool has_suffix = *end == 'U';
    if (end == digits || is(end[has_suffix], IN_WORD))
        return invalid(token, "malformed number", skip_word(end));
    token->kind = has_suffix || token->bits > INT64_MAX ? TOKEN_UNSIGNED : TOKEN_SIGNED;
    return end + has_suffix;
}

static const char *read_number(const char *start, Token *token)
{
    switch (start[0] == '0' ? start[1] | 0x20 : 0) {
    case 'x': return read_integer(start + 2, 16, token);
    case 'b': return read_integer(start + 2, 2, token);
    case 'f': return read_float_bits(start + 2, TOKEN_F32, token);
    case 'd': return read_float_bits(start + 2, TOKEN_F64, token);
    }
    const char *after = start;
    while (is_digit(*after))
        after++;
    if (*after == '.' || *after == 'e' || *after == 'E')
        return read_decimal_float(start, token);
    return read_integer(start, start[0] == '0' ? 8 : 10, token);
}

/* A backslash is no escape: file names from Windows end in one. */
static const char *read_string(const char *start, const char *end, Token *token)
{
    const char *close = start + 1 + strcspn(start + 1, "\"\n");
    if (*close != '"')
        return invalid(token, "this string is never closed", MIN(close, end));
    token->kind = TOKEN_STRING;
    return close + 1;
}

static const char *read_operator(const char *start, Token *token)
{
    static const char pairs[][2] = {{'<', '<'}, {'>', '>'}, {'<', '='}, {'>', '='},
                                    {'=', '='}, {'!', '='}, {'&', '&'}, {'|', '|'}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        if (start[0] == pairs[i][0] && start[1] == pairs[i][1]) {
            token->kind = TOKEN_SHIFT_LEFT + (int)i;
            return start + 2;
        }
    }
    token->kind = (uint8_t)*start;
    return start + 1;
}

static const char *read_mark(const char *start, const char *end, Token *token)
{
    if (*start == '"')
        return read_string(start, end, token);
    if (*start == 0)
        return invalid(token, "a NUL byte lies within the text", start + 1);
    if (*start == '#')
        return invalid(token, "preprocessor directives must be expanded first", MIN(start + strcspn(start, "\n"), end));
    if (starts_with(start, end, "/*"))
        return invalid(token, "this comment is never closed", end);
    if (strchr(",;[](){}+-*/%~^?:@<>=!&|", *start))
        return read_operator(start, token);
    const char *after = start + 1;
    while ((uint8_t)*after >= 0x80)
        after++;
    return invalid(token, "this character is not allowed outside comments and strings", after);
}

static const char *read_token(const char *start, const char *end, Token *token)
{
    char first = *start;
    if (is_word_start(start)) {
        token->kind = TOKEN_WORD;
        return skip_word(start + 1);
    }
    if (is_digit(first) || (first == '.' && is_digit(start[1])))
        return read_number(start, token);
    if (first == '.' && is(start[1], LETTER)) {
        token->kind = TOKEN_DIRECTIVE;
        return skip_word(start + 1);
    }
    return read_mark(start, end, token);
}

/* Out of line, so that the common tokens need no stack frame. */
__attribute__((noinline)) static void read_any(const char *cursor, const char *end, Token *token)
{
    const char *start = lexer_skip_space(cursor, end);
    token->text = start;
    token->kind = TOKEN_END;
    token->length = start == end ? 0 : (uint32_t)(read_token(start, end, token) - start);
}

void lexer_read(const char *cursor, const char *end, Token *token)
{
    while (is(*cursor, BLANK))
        cursor++;
    if (is(*cursor, SEPARATOR)) {
        *token = (Token){(uint8_t)*cursor, 1, cursor};
    } else if (is_word_start(cursor)) {
        *token = (Token){TOKEN_WORD, (uint32_t)(skip_word(cursor + 1) - cursor), cursor};
    } else {
        read_any(MIN(cursor, end), end, token);
    }
}
