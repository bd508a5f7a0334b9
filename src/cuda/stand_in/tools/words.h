/* A tool's command line, as a list that grows. It lives until the tool is started again or ends, so nothing is freed.
 * When memory runs out the process ends, as the tool itself would. */
#ifndef GPULINK_CUDA_STAND_IN_TOOLS_WORDS_H
#define GPULINK_CUDA_STAND_IN_TOOLS_WORDS_H

#include "base/common.h"

typedef struct Words {
    const char **items; /* NULL follows the last */
    size_t count;
} Words;

void words_add(Words *words, const char *word);
char *words_format(const char *format, ...) PRINTF_LIKE(1);

/* Adds the words of a response file, split and unquoted as GCC does it. False if the file cannot be read. */
bool words_add_file(Words *words, const char *path);

/* The same list, with each @FILE replaced by the file's words. */
Words words_expand(Words words);

/* Whether `word` is in `names`, which NULL ends; and whether any of `words` is. */
bool word_is_any(const char *word, const char *const *names);
bool words_have_any(Words words, const char *const *names);

/* Each of these gives the command line with which its tool must start again, or no words if the one it got will do.
 * Given their own result, they give no words. */
Words steer_nvcc(Words given);
Words steer_clang(Words given);
Words steer_linker(Words given);

#endif
