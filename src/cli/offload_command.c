#include "offload_command.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Arguments {
    const char *targets, *output;
    LinkOptions options;
    gpulink_input *inputs;
    size_t input_count;
} Arguments;

/* The library reads files itself. The caller frees the data. */
static bool name_input(const char *path, gpulink_input *input)
{
    *input = (gpulink_input){.name = path};
    note_input(path);
    if (strcmp(path, "-") != 0)
        return true;
    void *data = NULL;
    bool is_read = read_file(path, &data, &input->size);
    input->data = data;
    input->name = "standard input";
    return is_read;
}

static bool takes_target(const struct option *flag)
{
    while (flag->name && flag->val != 't')
        flag++;
    return flag->name;
}

static int run(const OffloadCommand *command, int argc, char **argv, Arguments *arguments, gpulink_log *log)
{
    const char *letters = takes_target(command->flags) ? "t:o:h" : "o:h";
    for (int flag, index; (flag = getopt_long(argc, argv, letters, command->flags, &index)) != -1;) {
        if (flag == 't' && arguments->targets)
            return usage_error(argv[0], "join several targets with commas: -t %s,%s", arguments->targets, optarg);
        if (flag == 't')
            arguments->targets = optarg;
        else if (flag == 'o')
            arguments->output = optarg;
        else if (flag == LINK_FLAG)
            link_options_add(&arguments->options, command->flags[index].name, optarg);
        else if (flag == 'h')
            return fputs(command->help, stdout) < 0;
        else
            return usage_error(argv[0], NULL);
    }
    size_t count = (size_t)(argc - optind);
    if (!count || count < command->input_count || !arguments->output)
        return usage_error(argv[0], "%s is missing", count && count >= command->input_count ? "-o OUTPUT" : "an input");
    if (command->input_count && count > command->input_count)
        return usage_error(argv[0], "'%s' is one input too many", argv[(size_t)optind + command->input_count]);
    arguments->inputs = allocate(count, sizeof(gpulink_input));
    for (char **path = argv + optind; *path; path++) {
        if (!name_input(*path, &arguments->inputs[arguments->input_count++]))
            return EXIT_FAULT;
    }
    if (!may_write(arguments->output))
        return EXIT_FAULT;
    gpulink_image *image;
    int status =
        exit_status(command->make(arguments->inputs, count, arguments->targets, arguments->options.words, log, &image));
    flush_log(log);
    if (status == EXIT_DONE && !write_file(arguments->output, gpulink_image_data(image), gpulink_image_size(image)))
        status = EXIT_FAULT;
    gpulink_image_free(image);
    return status;
}

int run_offload_command(const OffloadCommand *command, int argc, char **argv, gpulink_log *log)
{
    Arguments arguments = {0};
    int status = run(command, argc, argv, &arguments, log);
    for (size_t i = 0; i < arguments.input_count; i++)
        free((void *)arguments.inputs[i].data);
    free(arguments.inputs);
    link_options_free(&arguments.options);
    return status;
}

int open_contents(const char *path, gpulink_log *log, gpulink_contents **contents)
{
    gpulink_input input;
    *contents = NULL;
    int status =
        name_input(path, &input) ? exit_status(gpulink_contents_open(&input, NULL, log, contents)) : EXIT_FAULT;
    free((void *)input.data);
    return status;
}
