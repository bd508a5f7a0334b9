/* The flags that every command which links has in common, turned into the options of gpulink_link. */
#ifndef GPULINK_CLI_LINK_OPTIONS_H
#define GPULINK_CLI_LINK_OPTIONS_H

#include "cli.h"

/* What getopt_long returns for each of them. Its name, with '_' for '-', is the library's option. */
enum { LINK_FLAG = 0x1000 };

/* Rows for a command's own table of long options. */
#define LINK_FLAGS                                                                                                     \
    {"max-registers", required_argument, NULL, LINK_FLAG}, {"inline", required_argument, NULL, LINK_FLAG},             \
        {"line-info", no_argument, NULL, LINK_FLAG}, {"ptxas", required_argument, NULL, LINK_FLAG},                    \
        {"cpu-path", required_argument, NULL, LINK_FLAG}, {"check", no_argument, NULL, LINK_FLAG},                     \
        {"cache", required_argument, NULL, LINK_FLAG}, {"threads", required_argument, NULL, LINK_FLAG},                \
        {"optimize", required_argument, NULL, LINK_FLAG}, {"wave-size", required_argument, NULL, LINK_FLAG},           \
        {"debug", no_argument, NULL, LINK_FLAG}, {"nvjitlink", required_argument, NULL, LINK_FLAG},                    \
        {"in-process", no_argument, NULL, LINK_FLAG}, {"time-limit-ms", required_argument, NULL, LINK_FLAG},           \
    {                                                                                                                  \
        "time", no_argument, NULL, LINK_FLAG                                                                           \
    }

/* Their lines for --help. */
extern const char link_flags_help[];

/* Zero is empty. `words` ends with NULL, or is NULL. */
typedef struct LinkOptions {
    const char **words;
    size_t count;
} LinkOptions;

/* For a LINK_FLAG: link_options_add(&options, table[index].name, optarg). `value` may be NULL. */
void link_options_add(LinkOptions *options, const char *flag, const char *value);
void link_options_free(LinkOptions *options);

/* Creates a linker and adds files to it, of which "-" is standard input. Returns an exit status. Free the linker even
 * after a failure. */
int open_linker(const char *target, const LinkOptions *options, char **paths, int path_count, gpulink_log *log,
                gpulink_linker **linker);

#endif
