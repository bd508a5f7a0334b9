/* The gpulink command: picks a subcommand by name. */
#include "cli.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

typedef struct Command {
    const char *name, *summary;
    int (*run)(int argc, char **argv, gpulink_log *log);
} Command;

static const Command commands[] = {
#define COMMAND(name, summary) {#name, summary, command_##name},
#include "commands.def"
#undef COMMAND
    {0}};

static void print_help(FILE *stream)
{
    fputs("usage: gpulink COMMAND [ARGUMENT...]\n\nOne run-time linker for GPU code.\n\n", stream);
    for (const Command *command = commands; command->name; command++)
        fprintf(stream, "  %-11s %s\n", command->name, command->summary);
    fputs("\n'gpulink COMMAND --help' explains a command; 'gpulink --version' prints the version.\n", stream);
}

static int run_command(const Command *command, int argc, char **argv)
{
    gpulink_log *log = gpulink_log_create();
    if (!log)
        return fail("out of memory");
    char *full_name = argv[0] = format_string("gpulink %s", command->name);
    /* Adopting the workers leaves no zombies in a container that has no init, and lets `time` count their work. */
    if (command->run != command_exec)
        prctl(PR_SET_CHILD_SUBREAPER, 1);
    int status = command->run(argc, argv, log);
    flush_log(log);
    gpulink_log_free(log);
    free(full_name);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_DONE)
        return fail("cannot write to standard output: %s", strerror(errno));
    return status;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
        print_help(stdout);
        return EXIT_DONE;
    }
    if (strcmp(argv[1], "--version") == 0) {
        printf("gpulink %s\n", gpulink_version());
        return EXIT_DONE;
    }
    for (const Command *command = commands; command->name; command++) {
        if (strcmp(argv[1], command->name) == 0)
            return run_command(command, argc - 1, argv + 1);
    }
    return usage_error("gpulink", "there is no command '%s'", argv[1]);
}
