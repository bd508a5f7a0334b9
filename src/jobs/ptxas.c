/* ptxas reads and writes files in memory, which it inherits and knows by their names in /proc. */
#include "jobs/ptxas.h"

#include "base/file.h"
#include "base/log.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

typedef VECTOR(const char *) Arguments;

/* From the library's folder: in a wheel of CUDA 13, in a toolkit or conda's packages, and in the wheels of CUDA 12. */
static const char *find_program(Arena *arena, const Nvjitlink *library)
{
    static const char *const folders[] = {"../bin", "../../../bin", "../../cuda_nvcc/bin"};
    Dl_info file;
    char path[PATH_MAX];
    if (!dladdr((const void *)library->create, &file) || !realpath(file.dli_fname, path))
        return NULL;
    const char *own_folder = dirname(path);
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        const char *program = arena_printf(arena, "%s/%s/ptxas", own_folder, folders[i]);
        if (access(program, X_OK) == 0)
            return program;
    }
    return NULL;
}

static void add_options(Arena *arena, const Job *job, Arguments *arguments)
{
    static const struct {
        const char *option, *flag;
        bool takes_value;
    } flags[] = {{"target", "-arch=", true},
                 {"max_registers", "-maxrregcount=", true},
                 {"max_registers", "--override-directive-values"},
                 {"optimize", "-O", true},
                 {"line_info", "-lineinfo"},
                 {"debug", "-g"},
                 {"ptxas", "", true}};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        for (const JobOption *option = job->options; option < job->options + job->option_count; option++) {
            if (option->value && string_equal(option->name, flags[i].option))
                VECTOR_PUSH(arena, *arguments,
                            arena_printf(arena, "%s%s", flags[i].flag, flags[i].takes_value ? option->value : ""));
        }
    }
}

/* Returns the status that waitpid gives, or -1. The program ends with the worker, which is how a job is cancelled. */
static int run_to_end(const Arguments *arguments, int printed)
{
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(printed, STDOUT_FILENO);
        dup2(printed, STDERR_FILENO);
        execv(arguments->items[0], (char *const *)arguments->items);
        _exit(EXIT_FAILURE);
    }
    int status;
    return child > 0 && waitpid(child, &status, 0) == child ? status : -1;
}

gpulink_status ptxas_run(Arena *arena, const Nvjitlink *library, const Job *job, gpulink_log *log, Buffer *messages,
                         Buffer *cubin)
{
    const char *program = find_program(arena, library);
    if (!program)
        return log_error(log, GPULINK_ERROR_MISSING_LIBRARY,
                         "only the program ptxas writes a relocatable cubin, and this nvJitLink has none beside it; "
                         "name the nvJitLink of a whole toolkit, or install the wheel nvidia-cuda-nvcc too");
    enum { PTX, CUBIN, PRINTED, FILE_COUNT };
    int files[FILE_COUNT];
    const char *paths[FILE_COUNT];
    for (size_t i = 0; i < FILE_COUNT; i++) {
        files[i] = memfd_create("ptxas", 0);
        paths[i] = arena_printf(arena, "/proc/self/fd/%d", files[i]);
    }
    const char *const first[] = {program, "-c", paths[PTX], "-o", paths[CUBIN]};
    Arguments arguments = {0};
    for (size_t i = 0; i < COUNT_OF(first); i++)
        VECTOR_PUSH(arena, arguments, first[i]);
    add_options(arena, job, &arguments);
    VECTOR_PUSH(arena, arguments, NULL);

    int end = file_write_all(files[PTX], job->inputs->bytes) ? run_to_end(&arguments, files[PRINTED]) : -1;
    gpulink_status status = end < 0            ? log_error(log, GPULINK_ERROR_COMPILER, "cannot run %s: %m", program)
                            : WIFSIGNALED(end) ? log_error(log, GPULINK_ERROR_COMPILER, "%s crashed", program)
                                               : file_read(paths[PRINTED], log, messages);
    if (status == GPULINK_OK)
        status = end == 0 ? file_read(paths[CUBIN], log, cubin) : GPULINK_ERROR_INVALID_CODE;
    for (size_t i = 0; i < FILE_COUNT; i++)
        close(files[i]);
    return status;
}
