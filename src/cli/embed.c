/* gpulink embed: a bundle into a host module or object. */
#include "offload_command.h"

static const char help[] =
    "usage: gpulink embed HOST BUNDLE -o OUTPUT [OPTION...]\n\n"
    "Adds a bundle to the section .llvm.offloading of a host module of LLVM IR, or of an object.\n\n"
    "  -o, --output FILE\n"
    "  --emit FORM        llvm, bitcode or object; the default is the form of HOST\n";

static const struct option flags[] = {{"emit", required_argument, NULL, LINK_FLAG}, OFFLOAD_FLAGS, {0}};

static gpulink_status embed(const gpulink_input *inputs, size_t count, const char *targets, const char *const *options,
                            gpulink_log *log, gpulink_image **image)
{
    (void)count, (void)targets;
    return gpulink_embed(&inputs[0], &inputs[1], options, log, image);
}

int command_embed(int argc, char **argv, gpulink_log *log)
{
    return run_offload_command(&(OffloadCommand){help, flags, 2, embed}, argc, argv, log);
}
