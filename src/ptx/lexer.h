/* PTX's tokens. */
#ifndef GPULINK_PTX_LEXER_H
#define GPULINK_PTX_LEXER_H

#include "base/common.h"

/* A punctuation mark of one character is its own kind. */
typedef enum TokenKind {
    TOKEN_END,
    TOKEN_WORD = 256,
    TOKEN_DIRECTIVE, /* a dot and a word */
    TOKEN_SIGNED,
    TOKEN_UNSIGNED,
    TOKEN_F32,
    TOKEN_F64,
    TOKEN_STRING,
    TOKEN_SHIFT_LEFT,
    TOKEN_SHIFT_RIGHT,
    TOKEN_LESS_EQUAL,
    TOKEN_GREATER_EQUAL,
    TOKEN_EQUAL,
    TOKEN_NOT_EQUAL,
    TOKEN_AND,
    TOKEN_OR,
    TOKEN_INVALID,
} TokenKind;

typedef struct Token {
    int kind;
    uint32_t length;
    const char *text;
    union {
        uint64_t bits;       /* of a number */
        const char *problem; /* what is wrong with an invalid token */
    };
} Token;

/* In all of these the text ends at `end`. */

/* Skips white space, comments and line markers. It stops at a comment that is never closed, and reads nothing at or
 * past `end`. */
const char *lexer_skip_space(const char *cursor, const char *end);

/* Reads the first token at or after `cursor`. A NUL must follow `end`, with only white space between. */
void lexer_read(const char *cursor, const char *end, Token *token);

/* The end of the run of modifiers, such as ".shared::cta.2d", that starts at `cursor`. */
const char *lexer_skip_modifiers(const char *cursor);

static inline bool token_is(const Token *token, const char *text)
{
    return token->length == strlen(text) && memcmp(token->text, text, strlen(text)) == 0;
}

static inline bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

/* The length of a name without the digits at its end, which may number a member of a range: 2 for "%r15". */
static inline size_t name_stem_length(const char *name, size_t length)
{
    while (length > 0 && is_digit(name[length - 1]))
        length--;
    return length;
}

#endif
