/* gpulink doctor: tries each target and each device with a small kernel, and says what would mend those that fail. */
#include "cli.h"

#include <gpulink/device.h>
#include <stdio.h>
#include <string.h>

static const char help[] = "usage: gpulink doctor\n"
                           "\n"
                           "Links a small kernel for each kind of target, and runs it on each kind of device.\n"
                           "Exits with 1 if the CPU or the default device does not work.\n";

static const char probe[] = ".version 7.0\n.target sm_52\n.address_size 64\n"
                            ".visible .entry probe(.param .u64 out, .param .u32 number)\n"
                            "{\n.reg .b32 %r;\n.reg .b64 %rd;\n"
                            "ld.param.u64 %rd, [out];\nld.param.u32 %r, [number];\n"
                            "mul.lo.u32 %r, %r, %r;\nst.u32 [%rd], %r;\nret;\n}\n";
static const gpulink_input probe_input = {probe, sizeof probe - 1, "probe.ptx"};

/* A cached result would prove nothing. */
static const char *const options[] = {"cache=off", NULL};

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

static void try_target(const char *target, gpulink_log *log)
{
    gpulink_image *image = NULL;
    gpulink_status status = gpulink_link(&probe_input, 1, target, options, log, &image);
    printf("  %-9s %s\n", target, status == GPULINK_OK ? "works" : gpulink_status_text(status));
    print_problems(log);
    gpulink_image_free(image);
}

static gpulink_status square_on(gpulink_device *device, uint32_t *number, gpulink_log *log)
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
static bool try_device(const char *name, gpulink_log *log)
{
    gpulink_device *device = NULL;
    uint32_t number = 7;
    gpulink_status status = gpulink_device_open(name, NULL, log, &device);
    if (status == GPULINK_OK)
        status = square_on(device, &number, log);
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

int command_doctor(int argc, char **argv, gpulink_log *log)
{
    static const struct option flags[] = {{"help", no_argument, NULL, 'h'}, {0}};
    int flag = getopt_long(argc, argv, "h", flags, NULL);
    if (flag == 'h') {
        fputs(help, stdout);
        return EXIT_DONE;
    }
    if (flag != -1)
        return usage_error(argv[0], NULL);
    if (optind < argc)
        return usage_error(argv[0], "'%s' is not expected here", argv[optind]);

    printf("gpulink %s\n\ntargets\n", gpulink_version());
    try_target("sm_90", log);
    try_target("gfx1100", log);
    try_target("cpu", log);
    puts("\ndevices");
    try_device("cuda", log);
    try_device("hip", log);
    bool cpu_works = try_device("cpu", log);
    return try_device(NULL, log) && cpu_works ? EXIT_DONE : EXIT_FAULT;
}
