/* The arguments of `gpulink run`: scalars and buffers, read from words and printed again. */
#ifndef GPULINK_CLI_ARGUMENT_H
#define GPULINK_CLI_ARGUMENT_H

#include "cli.h"

typedef struct Argument {
    const char *word;
    const struct ElementType *type;
    bool is_buffer;
    bool is_output;
    char *output_path; /* NULL: an output is printed */
    void *data;
    size_t size;
    void *address; /* of a buffer, on the device */
} Argument;

extern const char argument_help[];

/* Whether a word starts like an argument, rather than like the name of an input. */
bool is_argument(const char *word);

/* Returns an exit status, and has said why if that is not EXIT_DONE. Free the argument either way. */
int argument_parse(const char *word, Argument *argument);
void argument_free(Argument *argument);

/* One line. Floats have the fewest digits that give the same bits back. */
void argument_print(const Argument *argument);

#endif
