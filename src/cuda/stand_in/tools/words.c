#include "cuda/stand_in/tools/words.h"

#include <ctype.h>
#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { MAX_RESPONSE_FILES = 2000 }; /* as in binutils; it ends a file that names itself */

void words_add(Words *words, const char *word)
{
    bool is_full = (words->count & (words->count - 1)) == 0;
    if (is_full && !(words->items = reallocarray(words->items, 2 * words->count + 2, sizeof *words->items)))
        err(1, "gpulink");
    words->items[words->count++] = word;
    words->items[words->count] = NULL;
}

char *words_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        err(1, "gpulink");
    va_end(arguments);
    return text;
}

/* Takes the quotes and backslashes out of the word at `text`, in place. Returns where the next may begin. */
static char *unquote(char *text)
{
    char *end = text, quote = 0;
    for (; *text && (quote || !isspace((unsigned char)*text)); text++) {
        if (*text == '\\' && text[1])
            *end++ = *++text;
        else if (*text == quote)
            quote = 0;
        else if (!quote && (*text == '"' || *text == '\''))
            quote = *text;
        else
            *end++ = *text;
    }
    char *next = *text ? text + 1 : text;
    *end = '\0';
    return next;
}

bool words_add_file(Words *words, const char *path)
{
    struct stat status;
    /* Reading a pipe here would take its words from the tool. */
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    if (!file)
        return false;
    char *text = NULL;
    size_t capacity = 0;
    bool has_text = getdelim(&text, &capacity, '\0', file) > 0;
    fclose(file);
    for (char *at = text; has_text && *(at += strspn(at, " \t\r\n\f\v")); at = unquote(at))
        words_add(words, at);
    return true;
}

static void add_expanded(Words *all, Words words, unsigned *files)
{
    for (size_t i = 0; i < words.count; i++) {
        Words inner = {0};
        if (words.items[i][0] == '@' && ++*files < MAX_RESPONSE_FILES && words_add_file(&inner, words.items[i] + 1))
            add_expanded(all, inner, files);
        else
            words_add(all, words.items[i]);
    }
}

Words words_expand(Words words)
{
    Words all = {0};
    add_expanded(&all, words, &(unsigned){0});
    return all;
}

bool word_is_any(const char *word, const char *const *names)
{
    while (*names && !string_equal(word, *names))
        names++;
    return *names != NULL;
}

bool words_have_any(Words words, const char *const *names)
{
    for (size_t i = 1; i < words.count; i++) {
        if (word_is_any(words.items[i], names))
            return true;
    }
    return false;
}
