/* Flags pass through to the library, which checks their values. */
#include "link_options.h"

#include <stdlib.h>
#include <string.h>

const char link_flags_help[] =
    "  --max-registers N    at most N registers a thread; 0 leaves it to the compiler\n"
    "  --optimize 0|1|2|3   how far ptxas optimises, and LLVM the inputs of IR (default: 3)\n"
    "  --wave-size 32|64    the lanes of a wave, for amdgcn IR and AMD assembly\n"
    "  --debug              keep debug information for NVIDIA, as that of nvcc -G\n"
    "  --nvjitlink PATH     the file or folder of nvJitLink, instead of GPULINK_NVJITLINK\n"
    "  --inline on|off      inline across modules for NVIDIA (default: on)\n"
    "  --line-info          keep .loc lines, for NVIDIA's profilers and in emitted PTX\n"
    "  --ptxas OPTION       pass an option to ptxas; may be repeated\n"
    "  --cpu-path PATH      simd for wide code, or threads for the interpreter (default: by time spent)\n"
    "  --check              make CPU code check its accesses to memory\n"
    "  --cache FOLDER|off   instead of GPULINK_CACHE\n"
    "  --threads N          instead of GPULINK_THREADS\n"
    "  --in-process         run LLVM and nvJitLink in this process, not in workers\n"
    "  --time-limit-ms N    stop a worker's job after N milliseconds\n"
    "  --time               show where the time went, and which path each CPU kernel took\n";

void link_options_add(LinkOptions *options, const char *flag, const char *value)
{
    char *word = value ? format_string("%s=%s", flag, value) : format_string("%s", flag);
    for (char *letter = word; *letter && *letter != '='; letter++)
        *letter = *letter == '-' ? '_' : *letter;
    const char **words = allocate(options->count + 2, sizeof *words);
    for (size_t i = 0; i < options->count; i++)
        words[i] = options->words[i];
    words[options->count++] = word;
    free(options->words);
    options->words = words;
}

void link_options_free(LinkOptions *options)
{
    for (size_t i = 0; i < options->count; i++)
        free((void *)options->words[i]);
    free(options->words);
}

static int add_file(gpulink_linker *linker, const char *path)
{
    if (strcmp(path, "-") != 0)
        return exit_status(gpulink_linker_add(linker, &(gpulink_input){.name = path}));
    void *data;
    size_t size;
    if (!read_file(path, &data, &size))
        return EXIT_FAULT;
    gpulink_status status = gpulink_linker_add(linker, &(gpulink_input){data, size, "<stdin>"});
    free(data);
    return exit_status(status);
}

int open_linker(const char *target, const LinkOptions *options, char **paths, int path_count, gpulink_log *log,
                gpulink_linker **linker)
{
    int status = exit_status(gpulink_linker_create(target, options->words, log, linker));
    for (int i = 0; *linker && i < path_count; i++) {
        int added = add_file(*linker, paths[i]);
        status = status == EXIT_DONE ? added : status;
    }
    return status;
}
