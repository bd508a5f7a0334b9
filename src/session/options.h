/* The options of a link, as docs/c-api.md lists them. Call what takes an arena under its guard. */
#ifndef GPULINK_SESSION_OPTIONS_H
#define GPULINK_SESSION_OPTIONS_H

#include "link/link.h"
#include "target/job.h"

/* In the order given, and each name once unless it takes a list. A flag's value is "1". */
typedef VECTOR(JobOption) Options;

/* Checks "name=value" or "name", and adds it. */
gpulink_status options_add(Arena *arena, Options *options, const char *word, gpulink_log *log);

/* Appends those of `defaults` whose names are not there yet. */
void options_add_defaults(Arena *arena, Options *options, const Options *defaults);

/* Appends the options that environment variables stand for. */
gpulink_status options_from_environment(Arena *arena, Options *options, gpulink_log *log);

/* NULL for an option that is absent. */
const char *options_get(const Options *options, const char *name);
bool options_is(const Options *options, const char *name, const char *value);
unsigned options_number(const Options *options, const char *name); /* 0 if it is absent */
Names options_get_all(Arena *arena, const Options *options, const char *name);

/* 80 for "8.0"; 0 for NULL and for any other form. */
unsigned option_capability(const char *value);

/* `choices` are joined by ", ". */
bool option_is_choice(const char *choices, const char *value);

/* Whether an option changes the code, and so belongs in cache keys and lazy images. */
bool option_shapes_code(const JobOption *option);

/* Whether the jobs of that processor take it. */
bool option_reaches(const JobOption *option, Processor processor);

#endif
