/* gpulink bundle: images for several targets into one file. */
#include "offload_command.h"

static const char help[] =
    "usage: gpulink bundle IMAGE... -o OUTPUT [OPTION...]\n\n"
    "Puts images, IR or the contents of other bundles into one bundle, without compiling.\n\n"
    "  -o, --output FILE\n"
    "  --format FORMAT      offload (LLVM's offload binary, the default), hip or fatbin\n"
    "  --runtime RUNTIME    what an offload binary is for: openmp (the default), cuda or hip\n"
    "  --compress METHOD    zstd, for hip and fatbin; lz4, for fatbin; or none (the default)\n"
    "  -t, --target TARGET  for inputs that name none: one for all, or one for each, with commas\n";

static const struct option flags[] = {{"target", required_argument, NULL, 't'},
                                      {"format", required_argument, NULL, LINK_FLAG},
                                      {"runtime", required_argument, NULL, LINK_FLAG},
                                      {"compress", required_argument, NULL, LINK_FLAG},
                                      OFFLOAD_FLAGS,
                                      {0}};

int command_bundle(int argc, char **argv, gpulink_log *log)
{
    return run_offload_command(&(OffloadCommand){help, flags, 0, gpulink_bundle}, argc, argv, log);
}
