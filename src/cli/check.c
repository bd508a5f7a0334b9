/* gpulink check: every problem of the inputs, without generating code. */
#include "link_options.h"

#include <stdio.h>

static const char help[] =
    "usage: gpulink check INPUT... [-t TARGET[,TARGET...]] [OPTION...]\n\n"
    "Reports every problem that linking the inputs would meet, and prints nothing if there is none.\n\n"
    "  -t, --target TARGET  also report what this target cannot run\n"
    "  --kernel NAME        look only at what this kernel needs; may be repeated\n"
    "  --time               show where the time went\n";

static const struct option flags[] = {{"target", required_argument, NULL, 't'},
                                      {"kernel", required_argument, NULL, LINK_FLAG},
                                      {"time", no_argument, NULL, LINK_FLAG},
                                      {"help", no_argument, NULL, 'h'},
                                      {0}};

static int check_files(int argc, char **argv, LinkOptions *options, gpulink_log *log)
{
    const char *target = NULL;
    for (int flag, index; (flag = getopt_long(argc, argv, "t:h", flags, &index)) != -1;) {
        if (flag == 't' && target)
            return usage_error(argv[0], "join several targets with commas: -t %s,%s", target, optarg);
        if (flag == 't')
            target = optarg;
        else if (flag == LINK_FLAG)
            link_options_add(options, flags[index].name, optarg);
        else if (flag == 'h')
            return fputs(help, stdout) < 0;
        else
            return usage_error(argv[0], NULL);
    }
    if (optind == argc)
        return usage_error(argv[0], "an input is missing");
    gpulink_linker *linker;
    int status = open_linker(target, options, argv + optind, argc - optind, log, &linker);
    if (status == EXIT_DONE)
        status = exit_status(gpulink_linker_check(linker));
    gpulink_linker_free(linker);
    return status;
}

int command_check(int argc, char **argv, gpulink_log *log)
{
    LinkOptions options = {0};
    int status = check_files(argc, argv, &options, log);
    link_options_free(&options);
    return status;
}
