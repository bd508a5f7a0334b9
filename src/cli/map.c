/* gpulink map: kernels with the argument list that libomptarget calls. */
#include "offload_command.h"

static const char help[] =
    "usage: gpulink map MODULE -o OUTPUT [OPTION...]\n\n"
    "Rebuilds the kernels of a module of LLVM IR with the arguments that libomptarget passes.\n\n"
    "  -o, --output FILE\n"
    "  --kernel NAME      only this kernel; may be repeated\n"
    "  --emit FORM        llvm or bitcode; the default is the form of MODULE\n";

static const struct option flags[] = {
    {"kernel", required_argument, NULL, LINK_FLAG}, {"emit", required_argument, NULL, LINK_FLAG}, OFFLOAD_FLAGS, {0}};

static gpulink_status map(const gpulink_input *inputs, size_t count, const char *targets, const char *const *options,
                          gpulink_log *log, gpulink_image **image)
{
    (void)count, (void)targets;
    return gpulink_map(inputs, options, log, image);
}

int command_map(int argc, char **argv, gpulink_log *log)
{
    return run_offload_command(&(OffloadCommand){help, flags, 1, map}, argc, argv, log);
}
