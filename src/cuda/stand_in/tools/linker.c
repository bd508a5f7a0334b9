/* Puts the toolkit's shared runtime in the place of its static one, whose symbols are local to the program. The program
 * then needs libcudart.so.13 or .12 by name, and runs with gpulink's as well as with NVIDIA's. */
#include "cuda/stand_in/tools/words.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define ARCHIVE "libcudart_static.a"

/* The value of the option at `*index`, joined or as the next word, to which `*index` then moves. */
static const char *option_value(Words words, size_t *index, const char *letter, const char *name)
{
    const char *word = words.items[*index];
    if (string_equal(word, letter) || string_equal(word, name))
        return *index + 1 < words.count ? words.items[++*index] : NULL;
    if (string_starts_with(word, name) && word[strlen(name)] == '=')
        return word + strlen(name) + 1;
    return string_starts_with(word, letter) ? word + strlen(letter) : NULL;
}

static const char *search_archive(Words words)
{
    for (size_t i = 1; i < words.count; i++) {
        const char *folder = option_value(words, &i, "-L", "--library-path");
        if (folder && access(words_format("%s/" ARCHIVE, folder), R_OK) == 0)
            return folder;
    }
    return NULL;
}

/* The folder of the static runtime, if the argument at `*index` names that. `*index` moves to its last word. */
static const char *archive_folder(Words words, size_t *index)
{
    const char *word = words.items[*index], *library = option_value(words, index, "-l", "--library");
    if (library)
        return word_is_any(library, (const char *[]){"cudart_static", ":" ARCHIVE, NULL}) ? search_archive(words)
                                                                                          : NULL;
    const char *name = basename(word);
    if (word[0] == '-' || !string_equal(name, ARCHIVE) || string_equal(words.items[*index - 1], "--exclude-libs"))
        return NULL;
    return name == word ? "." : words_format("%.*s", (int)(name - word - 1), word);
}

/* NVIDIA's Python packages have no libcudart.so. */
static const char *shared_runtime(const char *folder)
{
    static const char *const endings[] = {"", ".13", ".12"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        const char *path = words_format("%s/libcudart.so%s", folder, endings[i]);
        if (access(path, R_OK) == 0)
            return path;
    }
    return NULL;
}

/* A command that came in response files may be too long for a command line, so it goes back into one. */
static Words as_response_file(Words words)
{
    int descriptor = memfd_create("arguments", 0);
    FILE *file = descriptor < 0 ? NULL : fdopen(dup(descriptor), "w");
    if (!file)
        return words;
    for (size_t i = 1; i < words.count; i++) {
        fputc('"', file);
        for (const char *c = words.items[i]; *c; c++)
            fprintf(file, "%s%c", strchr("\"\\", *c) ? "\\" : "", *c);
        fputs("\"\n", file);
    }
    if (fclose(file) != 0)
        return words;
    Words shorter = {0};
    words_add(&shorter, words.items[0]);
    words_add(&shorter, words_format("@/proc/self/fd/%d", descriptor));
    return shorter;
}

Words steer_linker(Words given)
{
    Words words = words_expand(given), changed = {0};
    const char *toolkit = NULL;
    if (words_have_any(words, (const char *[]){"-static", "-r", "--relocatable", NULL}))
        return changed;
    words_add(&changed, words.items[0]);
    for (size_t i = 1; i < words.count; i++) {
        size_t first = i;
        const char *folder = archive_folder(words, &i), *shared = folder ? shared_runtime(folder) : NULL;
        if (!shared) {
            while (first <= i)
                words_add(&changed, words.items[first++]);
            continue;
        }
        toolkit = folder;
        words_add(&changed, "--push-state");
        words_add(&changed, "-Bdynamic");
        words_add(&changed, shared);
        words_add(&changed, "--pop-state");
    }
    if (!toolkit)
        return (Words){0};
    /* Without gpulink, the program must find NVIDIA's runtime, as it would have with the static one. */
    if (toolkit[0] == '/')
        words_add(&changed, words_format("-rpath=%s", toolkit));
    return words.count > given.count ? as_response_file(changed) : changed;
}
