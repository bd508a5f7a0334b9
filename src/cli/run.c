/* gpulink run: links inputs, launches one kernel, and prints or saves its buffers. */
#include "argument.h"
#include "link_options.h"

#include <gpulink/check.h>
#include <gpulink/device.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const char help[] =
    "usage: gpulink run INPUT... [--kernel NAME] [--grid X[,Y,Z]] [--block X[,Y,Z]] ARGUMENT...\n"
    "\n"
    "Links the inputs and runs one kernel.\n"
    "\n"
    "  -k, --kernel NAME       needed if there are several\n"
    "  -g, --grid X[,Y,Z]      in blocks; 1 if left out\n"
    "  -b, --block X[,Y,Z]     in threads; what the kernel requires, or 1, if left out\n"
    "      --cluster X[,Y,Z]   in blocks\n"
    "      --shared BYTES      dynamic shared memory of a block\n"
    "      --cooperative       run all blocks at once, so that they may wait for each other\n"
    "      --timeout SECONDS   end the kernel if it runs longer, and say where it was; on the CPU\n"
    "  -d, --device NAME       cpu, hip or cuda, instead of GPULINK_DEVICE\n";

typedef struct Run {
    const char *command, *kernel_name, *device_name, *timeout;
    LinkOptions options;
    bool checks, times;
    gpulink_launch launch;
    gpulink_input *inputs;
    size_t input_count;
    Argument *arguments;
    size_t argument_count;
    gpulink_log *log;
    gpulink_device *device;
    gpulink_kernel *kernel;
} Run;

/* Up to `most` numbers above 0, with commas between. */
static bool parse_numbers(const char *text, uint32_t *numbers, unsigned most)
{
    for (unsigned i = 0; i < most && *text >= '0' && *text <= '9'; i++) {
        char *end;
        unsigned long long number = strtoull(text, &end, 10);
        if (number > UINT32_MAX || (number == 0 && most > 1) || (*end && *end != ','))
            return false;
        numbers[i] = (uint32_t)number;
        if (!*end)
            return true;
        text = end + 1;
    }
    return false;
}

enum { SHOWED_HELP = -1 };

static int parse_flags(Run *run, int argc, char **argv)
{
    enum { CLUSTER = 256, SHARED, COOPERATIVE, TIMEOUT };
    static const struct option flags[] = {{"kernel", required_argument, NULL, 'k'},
                                          {"grid", required_argument, NULL, 'g'},
                                          {"block", required_argument, NULL, 'b'},
                                          {"cluster", required_argument, NULL, CLUSTER},
                                          {"shared", required_argument, NULL, SHARED},
                                          {"cooperative", no_argument, NULL, COOPERATIVE},
                                          {"timeout", required_argument, NULL, TIMEOUT},
                                          {"device", required_argument, NULL, 'd'},
                                          {"help", no_argument, NULL, 'h'},
                                          LINK_FLAGS,
                                          {0}};
    for (int flag, index = 0; (flag = getopt_long(argc, argv, "k:g:b:d:h", flags, &index)) != -1;) {
        switch (flag) {
        case 'k': run->kernel_name = optarg; break;
        case 'd': run->device_name = optarg; break;
        case TIMEOUT: run->timeout = optarg; break;
        case COOPERATIVE: run->launch.flags |= GPULINK_LAUNCH_COOPERATIVE; break;
        case 'g':
        case 'b':
        case CLUSTER:
            if (!parse_numbers(optarg,
                               flag == 'g'   ? run->launch.grid
                               : flag == 'b' ? run->launch.block
                                             : run->launch.cluster,
                               3))
                return usage_error(run->command, "'%s' is not X[,Y,Z] with numbers above 0", optarg);
            break;
        case SHARED:
            if (!parse_numbers(optarg, &run->launch.shared_bytes, 1))
                return usage_error(run->command, "'%s' is no number of bytes", optarg);
            break;
        case LINK_FLAG:
            link_options_add(&run->options, flags[index].name, optarg);
            run->checks |= strcmp(flags[index].name, "check") == 0;
            run->times |= strcmp(flags[index].name, "time") == 0;
            break;
        case 'h': printf("%s%s\n%s", help, link_flags_help, argument_help); return SHOWED_HELP;
        default: return usage_error(run->command, NULL);
        }
    }
    return EXIT_DONE;
}

static int add_input(Run *run, const char *word)
{
    char *end;
    (void)strtod(word, &end);
    if (*word && !*end)
        return usage_error(run->command, "the argument '%s' needs a type, as in s32:%s or f32:%s", word, word, word);
    gpulink_input *input = &run->inputs[run->input_count++];
    input->name = word;
    note_input(word);
    return strcmp(word, "-") != 0 || read_file(word, (void **)&input->data, &input->size) ? EXIT_DONE : EXIT_FAULT;
}

static int parse_words(Run *run, char **words, size_t count)
{
    run->inputs = allocate(count, sizeof *run->inputs);
    run->arguments = allocate(count, sizeof *run->arguments);
    int status = EXIT_DONE;
    for (size_t i = 0; i < count && status == EXIT_DONE; i++)
        status = is_argument(words[i]) ? argument_parse(words[i], &run->arguments[run->argument_count++])
                                       : add_input(run, words[i]);
    for (size_t i = 0; i < run->argument_count && status == EXIT_DONE; i++) {
        if (run->arguments[i].output_path && !may_write(run->arguments[i].output_path))
            status = EXIT_FAULT;
    }
    return status == EXIT_DONE && !run->input_count ? usage_error(run->command, "no inputs") : status;
}

static int find_kernel(Run *run)
{
    gpulink_module *module;
    char timeout[64];
    snprintf(timeout, sizeof timeout, "timeout=%s", run->timeout ? run->timeout : "");
    const char *device_options[3] = {run->checks ? "check" : NULL};
    device_options[run->checks] = run->timeout ? timeout : NULL;
    gpulink_status status = gpulink_device_open(run->device_name, device_options, run->log, &run->device);
    if (status == GPULINK_OK)
        status = gpulink_module_load(run->device, run->inputs, run->input_count, run->options.words, run->log, &module);
    if (status != GPULINK_OK)
        return exit_status(status);
    const char *name = run->kernel_name ? run->kernel_name : gpulink_module_kernel_name(module, 0);
    if (!name)
        return fail("the inputs have no kernel");
    if (!run->kernel_name && gpulink_module_kernel_name(module, 1))
        return usage_error(run->command, "there are several kernels, such as '%s' and '%s'; choose one with --kernel",
                           name, gpulink_module_kernel_name(module, 1));
    return exit_status(gpulink_module_kernel(module, name, run->log, &run->kernel));
}

static int match_parameters(Run *run)
{
    const gpulink_kernel_info *info = gpulink_kernel_describe(run->kernel);
    if (run->argument_count != info->parameter_count)
        return usage_error(run->command, "'%s' has %u parameter%s, and was given %zu", info->name,
                           info->parameter_count, info->parameter_count == 1 ? "" : "s", run->argument_count);
    for (size_t i = 0; i < run->argument_count; i++) {
        const Argument *argument = &run->arguments[i];
        size_t size = argument->is_buffer ? sizeof argument->address : argument->size;
        if (size != info->parameters[i].size)
            return usage_error(run->command, "parameter %zu of '%s' has %u bytes, but '%s' has %zu", i + 1, info->name,
                               info->parameters[i].size, argument->word, size);
    }
    if (!run->launch.block[0])
        memcpy(run->launch.block, info->required_block, sizeof run->launch.block);
    return EXIT_DONE;
}

static gpulink_status upload(Run *run, void **values)
{
    gpulink_status status = GPULINK_OK;
    for (size_t i = 0; i < run->argument_count && status == GPULINK_OK; i++) {
        Argument *argument = &run->arguments[i];
        values[i] = argument->is_buffer ? &argument->address : argument->data;
        if (!argument->is_buffer)
            continue;
        status =
            gpulink_memory_allocate(run->device, GPULINK_MEMORY_DEVICE, argument->size, run->log, &argument->address);
        if (status == GPULINK_OK)
            status =
                gpulink_memory_copy(run->device, NULL, argument->address, argument->data, argument->size, run->log);
    }
    return status == GPULINK_OK ? gpulink_device_wait(run->device, run->log) : status;
}

static double milliseconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

static int launch(Run *run)
{
    void **values = allocate(run->argument_count, sizeof *values);
    run->launch.arguments = values;
    gpulink_status status = upload(run, values);
    flush_log(run->log);
    double start = milliseconds_now();
    if (status == GPULINK_OK)
        status = gpulink_kernel_launch(run->kernel, &run->launch, run->log);
    if (status == GPULINK_OK)
        status = gpulink_device_wait(run->device, run->log);
    if (status == GPULINK_OK && run->times)
        fprintf(stderr, "gpulink: note: the kernel ran for %.3f ms on %s\n", milliseconds_now() - start,
                gpulink_device_describe(run->device)->name);
    free(values);
    return exit_status(status);
}

static int show_results(Run *run)
{
    bool has_outputs = false;
    for (size_t i = 0; i < run->argument_count; i++)
        has_outputs |= run->arguments[i].is_output;
    for (size_t i = 0; i < run->argument_count; i++) {
        Argument *argument = &run->arguments[i];
        if (!(has_outputs ? argument->is_output : argument->is_buffer))
            continue;
        if (gpulink_memory_copy(run->device, NULL, argument->data, argument->address, argument->size, run->log) !=
            GPULINK_OK)
            return EXIT_FAULT;
        if (!argument->output_path)
            argument_print(argument);
        else if (!write_file(argument->output_path, argument->data, argument->size))
            return EXIT_FAULT;
    }
    return EXIT_DONE;
}

static void run_free(Run *run)
{
    gpulink_device_free(run->device);
    for (size_t i = 0; i < run->input_count; i++)
        free((void *)run->inputs[i].data);
    for (size_t i = 0; i < run->argument_count; i++)
        argument_free(&run->arguments[i]);
    free(run->inputs);
    free(run->arguments);
    link_options_free(&run->options);
}

int command_run(int argc, char **argv, gpulink_log *log)
{
    static int (*const steps[])(Run *run) = {find_kernel, match_parameters, launch, show_results};
    Run run = {.command = argv[0], .log = log};
    int status = parse_flags(&run, argc, argv);
    if (status == EXIT_DONE)
        status = parse_words(&run, argv + optind, (size_t)(argc - optind));
    for (size_t i = 0; i < sizeof steps / sizeof *steps && status == EXIT_DONE; i++)
        status = steps[i](&run);
    run_free(&run);
    if (status == EXIT_DONE && gpulink_check_report_count())
        return EXIT_FAULT;
    return status == SHOWED_HELP ? EXIT_DONE : status;
}
