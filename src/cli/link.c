/* gpulink link: inputs in, one image out. */
#include "link_options.h"

#include <stdio.h>

static const char help[] =
    "usage: gpulink link INPUT... [-t TARGET[,TARGET...]] -o OUTPUT [OPTION...]\n\n"
    "Links PTX, LLVM IR, objects, fatbins and archives into a cubin, an hsaco or a CPU image.\n"
    "'-' is standard input or output.\n\n"
    "  -t, --target TARGET  sm_90, gfx1100, cpu and so on; several give one bundle.\n"
    "                       Objects and AMD assembly that name their target need none.\n"
    "  -o, --output FILE\n"
    "  --kernel NAME        keep only this kernel and what it needs; may be repeated\n"
    "  --emit FORM          image (the default), object, asm, llvm, ptx or lazy\n"
    "  --constructors WHO   gpulink or openmp: what will load the image and run IR's constructors\n";

static const struct option flags[] = {{"target", required_argument, NULL, 't'},
                                      {"output", required_argument, NULL, 'o'},
                                      {"kernel", required_argument, NULL, LINK_FLAG},
                                      {"emit", required_argument, NULL, LINK_FLAG},
                                      {"constructors", required_argument, NULL, LINK_FLAG},
                                      {"help", no_argument, NULL, 'h'},
                                      LINK_FLAGS,
                                      {0}};

static int link_files(int argc, char **argv, LinkOptions *options, gpulink_log *log)
{
    const char *target = NULL, *output = NULL;
    for (int flag, index; (flag = getopt_long(argc, argv, "t:o:h", flags, &index)) != -1;) {
        if (flag == 't' && target)
            return usage_error(argv[0], "join several targets with commas: -t %s,%s", target, optarg);
        if (flag == 't')
            target = optarg;
        else if (flag == 'o')
            output = optarg;
        else if (flag == LINK_FLAG)
            link_options_add(options, flags[index].name, optarg);
        else if (flag == 'h')
            return printf("%s%s", help, link_flags_help) < 0;
        else
            return usage_error(argv[0], NULL);
    }
    if (optind == argc || !output)
        return usage_error(argv[0], "%s is missing", optind == argc ? "an input" : "-o OUTPUT");
    for (int i = optind; i < argc; i++)
        note_input(argv[i]);
    if (!may_write(output))
        return EXIT_FAULT;
    gpulink_linker *linker;
    gpulink_image *image = NULL;
    int status = open_linker(target, options, argv + optind, argc - optind, log, &linker);
    if (status == EXIT_DONE)
        status = exit_status(gpulink_linker_link(linker, &image));
    flush_log(log);
    if (status == EXIT_USAGE && linker && !target)
        usage_error(argv[0], "-t TARGET is missing");
    if (status == EXIT_DONE && !write_file(output, gpulink_image_data(image), gpulink_image_size(image)))
        status = EXIT_FAULT;
    gpulink_image_free(image);
    gpulink_linker_free(linker);
    return status;
}

int command_link(int argc, char **argv, gpulink_log *log)
{
    LinkOptions options = {0};
    int status = link_files(argc, argv, &options, log);
    link_options_free(&options);
    return status;
}
