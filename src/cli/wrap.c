/* gpulink wrap: device code into a host object that registers it. */
#include "offload_command.h"

static const char help[] =
    "usage: gpulink wrap INPUT... -o OUTPUT [OPTION...]\n\n"
    "Compiles and links device code where needed, and writes a host object that registers it with a runtime.\n"
    "One input may be a host module of LLVM IR, which is compiled into that object.\n\n"
    "  -o, --output FILE\n"
    "  --runtime RUNTIME    openmp, cuda or hip; the default is what the inputs say\n"
    "  -t, --target TARGET  one or more, with commas; the default is those that the inputs name\n"
    "  --handles PREFIX     define and register a symbol PREFIX + name for each kernel and variable\n"
    "  --emit FORM          object (the default), llvm or bitcode\n\n"
    "It also takes the options of 'gpulink link' that shape code, such as --max-registers.\n";

static const struct option flags[] = {{"target", required_argument, NULL, 't'},
                                      {"runtime", required_argument, NULL, LINK_FLAG},
                                      {"handles", required_argument, NULL, LINK_FLAG},
                                      {"emit", required_argument, NULL, LINK_FLAG},
                                      OFFLOAD_FLAGS,
                                      LINK_FLAGS,
                                      {0}};

int command_wrap(int argc, char **argv, gpulink_log *log)
{
    return run_offload_command(&(OffloadCommand){help, flags, 0, gpulink_wrap}, argc, argv, log);
}
