/* What the commands over <gpulink/offload.h> share: their arguments, and writing the one image that they make. */
#ifndef GPULINK_CLI_OFFLOAD_COMMAND_H
#define GPULINK_CLI_OFFLOAD_COMMAND_H

#include "link_options.h"

#include <gpulink/offload.h>

typedef struct OffloadCommand {
    const char *help;
    const struct option *flags; /* beside --output and --help: 't', and LINK_FLAG for the library's options */
    size_t input_count;         /* 0 for any number */
    gpulink_status (*make)(const gpulink_input *inputs, size_t count, const char *targets, const char *const *options,
                           gpulink_log *log, gpulink_image **image);
} OffloadCommand;

#define OFFLOAD_FLAGS {"output", required_argument, NULL, 'o'}, {"help", no_argument, NULL, 'h'}

int run_offload_command(const OffloadCommand *command, int argc, char **argv, gpulink_log *log);

/* "-" is standard input. Returns an exit status. */
int open_contents(const char *path, gpulink_log *log, gpulink_contents **contents);

#endif
