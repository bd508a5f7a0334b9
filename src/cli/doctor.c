/* gpulink doctor: tries each target and each device with a small kernel, and says what would mend those that fail. */
#include "link_options.h"

#include <gpulink/compiler.h>

#include <gpulink/device.h>
#include <stdio.h>
#include <string.h>

static const char help[] = "usage: gpulink doctor [--nvjitlink FILE_OR_FOLDER]\n"
                           "\n"
                           "Links a small kernel for each kind of target, and runs it on each kind of device.\n"
                           "Shows the version and the path of each compiler.\n"
                           "Exits with 1 if the CPU or the default device does not work.\n";

static const char probe[] = ".version 7.0\n.target sm_52\n.address_size 64\n"
                            ".visible .entry probe(.param .u64 out, .param .u32 number)\n"
                            "{\n.reg .b32 %r;\n.reg .b64 %rd;\n"
                            "ld.param.u64 %rd, [out];\nld.param.u32 %r, [number];\n"
                            "mul.lo.u32 %r, %r, %r;\nst.u32 [%rd], %r;\nret;\n}\n";
static const gpulink_input probe_input = {probe, sizeof probe - 1, "probe.ptx"};

static void print_problems(gpulink_log *log)
{
    for (size_t i = 0; i < gpulink_log_count(log); i++) {
        for (const char *line = gpulink_log_get(log, i)->message; *line;) {
            int length = (int)strcspn(line, "\n");
            printf("      %.*s\n", length, line);
            line += length + (line[length] == '\n');
        }
    }
    gpulink_log_clear(log);
}

static void try_target(const char *target, const char *const *options, gpulink_log *log)
{
    gpulink_compiler_info compiler;
    gpulink_image *image = NULL;
    gpulink_status status = gpulink_compiler_open(target, options, log, &compiler);
    if (status == GPULINK_OK)
        status = gpulink_link(&probe_input, 1, target, options, log, &image);
    if (status == GPULINK_OK)
        printf("  %-9s works: %s %s (%s)\n", target, compiler.name, compiler.version, compiler.path);
    else
        printf("  %-9s %s\n", target, gpulink_status_text(status));
    print_problems(log);
    gpulink_image_free(image);
}

static gpulink_status square_on(gpulink_device *device, uint32_t *number, const char *const *options, gpulink_log *log)
{
    gpulink_module *module;
    gpulink_kernel *kernel;
    void *out;
    gpulink_launch launch = {.arguments = (void *[]){&out, number}};
    gpulink_status status;
    if ((status = gpulink_module_load(device, &probe_input, 1, options, log, &module)) ||
        (status = gpulink_module_kernel(module, "probe", log, &kernel)) ||
        (status = gpulink_memory_allocate(device, GPULINK_MEMORY_DEVICE, sizeof *number, log, &out)) ||
        (status = gpulink_kernel_launch(kernel, &launch, log)))
        return status;
    return gpulink_memory_copy(device, NULL, number, out, sizeof *number, log);
}

/* NULL is the default device. */
static bool try_device(const char *name, const char *const *options, gpulink_log *log)
{
    gpulink_device *device = NULL;
    uint32_t number = 7;
    gpulink_status status = gpulink_device_open(name, NULL, log, &device);
    if (status == GPULINK_OK)
        status = square_on(device, &number, options, log);
    bool works = status == GPULINK_OK && number == 49;
    printf("  %-9s %s", name ? name : "default",
           works    ? "works"
           : status ? gpulink_status_text(status)
                    : "gave a wrong result");
    if (device) {
        const gpulink_device_info *info = gpulink_device_describe(device);
        printf(": %s (%s, %u processors)", info->name, info->target, info->processors);
    }
    putchar('\n');
    print_problems(log);
    gpulink_device_free(device);
    return works;
}

static int examine(int argc, char **argv, LinkOptions *options, gpulink_log *log)
{
    static const struct option flags[] = {
        {"nvjitlink", required_argument, NULL, LINK_FLAG}, {"help", no_argument, NULL, 'h'}, {0}};
    for (int flag, index; (flag = getopt_long(argc, argv, "h", flags, &index)) != -1;) {
        if (flag != LINK_FLAG)
            return flag == 'h' ? fputs(help, stdout) < 0 : usage_error(argv[0], NULL);
        link_options_add(options, flags[index].name, optarg);
    }
    if (optind < argc)
        return usage_error(argv[0], "'%s' is not expected here", argv[optind]);
    link_options_add(options, "cache", "off"); /* a cached result would prove nothing */

    printf("gpulink %s\n\ntargets\n", gpulink_version());
    try_target("sm_90", options->words, log);
    try_target("gfx1100", options->words, log);
    try_target("cpu", options->words, log);
    puts("\ndevices");
    try_device("cuda", options->words, log);
    try_device("hip", options->words, log);
    bool cpu_works = try_device("cpu", options->words, log);
    return try_device(NULL, options->words, log) && cpu_works ? EXIT_DONE : EXIT_FAULT;
}

int command_doctor(int argc, char **argv, gpulink_log *log)
{
    LinkOptions options = {0};
    int status = examine(argc, argv, &options, log);
    link_options_free(&options);
    return status;
}
