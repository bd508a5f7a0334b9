/* What the commands share. They use gpulink's public headers alone. */
#ifndef GPULINK_CLI_CLI_H
#define GPULINK_CLI_CLI_H

#include <getopt.h>
#include <gpulink/gpulink.h>
#include <stdbool.h>

enum { EXIT_DONE = 0, EXIT_FAULT = 1, EXIT_USAGE = 2 };

/* argv[0] is "gpulink NAME". Whatever is left in the log is printed afterwards. */
#define COMMAND(name, summary) int command_##name(int argc, char **argv, gpulink_log *log);
#include "commands.def"
#undef COMMAND

int exit_status(gpulink_status status);

/* Prints the log to standard error, and clears it. */
void flush_log(gpulink_log *log);

/* These print "gpulink: error: …" and return EXIT_FAULT and EXIT_USAGE. A NULL format follows getopt's own complaint.
 */
int fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
int usage_error(const char *command, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* These end the program when memory runs out. */
void *allocate(size_t count, size_t size);
char *format_string(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A command notes all of its inputs, and then asks before it does its work whether it may write each output. It may
 * not if that is an input, under any name or link; then this says so. */
void note_input(const char *path);
bool may_write(const char *path);

/* These say why when they fail. "-" is standard input or output. The caller frees what was read, which a NUL follows.
 * A failed write leaves no file, and does not touch an existing one. */
bool read_file(const char *path, void **data, size_t *size);
bool write_file(const char *path, const void *data, size_t size);

#endif
