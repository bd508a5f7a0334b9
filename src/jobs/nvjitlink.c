/* Finds nvJitLink, runs one link through it, and turns its logs into diagnostics. It needs no driver and no context. */
#include "jobs/nvjitlink.h"

#include "base/library.h"
#include "base/log.h"
#include "container/container.h"
#include "container/elf.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

/* Values of nvJitLinkInputType and nvJitLinkResult. */
enum { INPUT_CUBIN = 1, INPUT_PTX = 2, INPUT_LTO_IR = 3, INPUT_FATBIN = 4 };
enum { INVALID_INPUT = 3, PTX_COMPILE = 4, UNRECOGNIZED_ARCH = 16, UNSUPPORTED_ARCH = 17 };

/* ---- Finding the library ---- */

static bool bind_function(void *handle, const char *name, unsigned major, void *pointer)
{
    char symbol[64];
    snprintf(symbol, sizeof symbol, "__nvJitLink%s_%u_0", name, major);
    void *address = dlsym(handle, symbol);
    memcpy(pointer, &address, sizeof address);
    return address;
}

static bool bind_release(void *handle, unsigned major, Nvjitlink *library)
{
    *library = (Nvjitlink){.major = major};
    return bind_function(handle, "Create", major, &library->create) &&
           bind_function(handle, "Destroy", major, &library->destroy) &&
           bind_function(handle, "AddData", major, &library->add_data) &&
           bind_function(handle, "Complete", major, &library->complete) &&
           bind_function(handle, "GetLinkedCubinSize", major, &library->cubin_size) &&
           bind_function(handle, "GetLinkedCubin", major, &library->cubin) &&
           bind_function(handle, "GetErrorLogSize", major, &library->error_log_size) &&
           bind_function(handle, "GetErrorLog", major, &library->error_log) &&
           bind_function(handle, "GetInfoLogSize", major, &library->info_log_size) &&
           bind_function(handle, "GetInfoLog", major, &library->info_log);
}

static const char *bind_library(void *handle, void *table)
{
    Nvjitlink *library = table;
    if (dlsym(handle, "gpulink_stand_in_version"))
        return "this is the stand-in of 'gpulink exec'";
    if (!bind_release(handle, 13, library) && !bind_release(handle, 12, library))
        return "it is not nvJitLink 12 or 13";
    int (*version)(unsigned *, unsigned *) = (int (*)(unsigned *, unsigned *))dlsym(handle, "nvJitLinkVersion");
    if (version) /* from 12.3 on */
        version(&library->major, &library->minor);
    else if (library->major == 12)
        library->minor = dlsym(handle, "__nvJitLinkCreate_12_2") ? 2 : dlsym(handle, "__nvJitLinkCreate_12_1") != NULL;
    return NULL;
}

const char *const nvjitlink_variables[] = {"GPULINK_NVJITLINK", "LD_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH",
                                           "CONDA_PREFIX",      "VIRTUAL_ENV",     NULL};

static int is_nvjitlink(struct dl_phdr_info *file, size_t size, void *context)
{
    (void)size, (void)context;
    return strstr(file->dlpi_name, "libnvJitLink") != NULL;
}

bool nvjitlink_is_loaded(void)
{
    return dl_iterate_phdr(is_nvjitlink, NULL);
}

gpulink_status nvjitlink_open(gpulink_log *log, Nvjitlink *library)
{
    static const struct {
        const char *variable, *folder;
    } roots[] = {{"CUDA_HOME", "lib64"},
                 {"CUDA_PATH", "lib64"},
                 {"CONDA_PREFIX", "lib"},
                 {"VIRTUAL_ENV", "lib/python3*/site-packages/nvidia/*/lib"}};
    char paths[COUNT_OF(roots)][PATH_MAX];
    const char *candidates[COUNT_OF(roots) + 5] = {"libnvJitLink.so.13", "libnvJitLink.so.12"};
    size_t count = 2;
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        const char *root = getenv(roots[i].variable);
        if (root && *root &&
            snprintf(paths[i], PATH_MAX, "%s/%s/libnvJitLink.so.1[23]", root, roots[i].folder) < PATH_MAX)
            candidates[count++] = paths[i];
    }
    candidates[count++] = "/usr/local/cuda/lib64/libnvJitLink.so.1[23]";
    candidates[count] = "/usr/local/cuda-*/lib64/libnvJitLink.so.1[23]";
    LibrarySearch search = {"nvJitLink", "GPULINK_NVJITLINK", candidates, bind_library};
    void *handle;
    return library_open(&search, library, log, &handle);
}

uint32_t nvjitlink_newest_ptx(const Nvjitlink *library)
{
    /* CUDA 12.6 brought no new PTX, so the later releases of 12 lag by one. */
    bool lags = library->major == 12 && library->minor >= 6;
    return (library->major - 4) * 10 + MIN(library->minor, 9) - lags;
}

static bool is_at_least(const Nvjitlink *library, unsigned major, unsigned minor)
{
    return library->major > major || (library->major == major && library->minor >= minor);
}

/* ---- One link ---- */

typedef struct Run {
    const Nvjitlink *library;
    const Job *job;
    unsigned threads;
    gpulink_log *log;
    Buffer *cubin;
    Arena arena;
    void *handle;
    size_t errors_read, infos_read; /* the logs only grow */
    bool has_error;
} Run;

/* A line is "ptxas application ptx input, line 6; error   : what", or some of that. */
static void report_line(Run *run, const char *input, const char *line, gpulink_severity severity)
{
    static const struct {
        const char *mark;
        gpulink_severity severity;
    } marks[] = {{"fatal   : ", GPULINK_ERROR},
                 {"error   : ", GPULINK_ERROR},
                 {"warning : ", GPULINK_WARNING},
                 {"info    : ", GPULINK_NOTE}};
    bool is_summary = string_starts_with(line, "ERROR ") || strstr(line, "Ptx assembly aborted");
    if (is_summary && run->has_error)
        return;
    Position position = {0};
    const char *message = line, *number = strstr(line, ", line ");
    for (size_t i = 0; i < COUNT_OF(marks) && message == line; i++) {
        const char *mark = strstr(line, marks[i].mark);
        if (!mark)
            continue;
        message = mark + strlen(marks[i].mark);
        severity = marks[i].severity;
        if (number && number < mark)
            position = (Position){input, (uint32_t)strtoul(number + strlen(", line "), NULL, 10)};
    }
    if (strstr(message, "cannot be statically determined"))
        severity = GPULINK_NOTE; /* of the stack, and said of all recursion */
    if (string_starts_with(message, "ptxas         . "))
        message += strspn(message + strlen("ptxas"), " .") + strlen("ptxas");
    run->has_error |= severity == GPULINK_ERROR;
    log_add(run->log, severity, position, "%s: %s", string_starts_with(line, "ptxas") ? "ptxas" : "nvJitLink", message);
}

static void report_log(Run *run, const char *input, gpulink_severity severity)
{
    const Nvjitlink *library = run->library;
    bool of_errors = severity == GPULINK_ERROR;
    size_t size = 0, *read = of_errors ? &run->errors_read : &run->infos_read;
    if ((of_errors ? library->error_log_size : library->info_log_size)(run->handle, &size) != 0 || !size)
        return;
    char *text = arena_alloc(&run->arena, size + 1, 1), *rest;
    if ((of_errors ? library->error_log : library->info_log)(run->handle, text) != 0)
        return;
    size_t start = MIN(*read, strlen(text));
    *read = strlen(text);
    for (char *line = strtok_r(text + start, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        report_line(run, input, line, severity);
}

/* Reports what a call logged. `input` is what its line numbers refer to. */
static gpulink_status after_call(Run *run, int result, const char *input, gpulink_status failure)
{
    if (run->handle) {
        report_log(run, input, GPULINK_NOTE);
        report_log(run, input, GPULINK_ERROR);
    }
    if (result && !run->has_error)
        log_file_error(run->log, failure, input, "nvJitLink %u.%u failed with code %d", run->library->major,
                       run->library->minor, result);
    return result ? failure : GPULINK_OK;
}

static int input_type(const JobInput *input)
{
    Content content = container_identify(input->bytes);
    if (content == CONTENT_FATBIN) /* of one entry of LTO-IR, which only nvJitLink can unscramble */
        return INPUT_FATBIN;
    return content == CONTENT_PTX ? INPUT_PTX : content == CONTENT_RELOCATABLE_CUBIN ? INPUT_CUBIN : INPUT_LTO_IR;
}

/* Always one digit, which forget_thread_count overwrites in place; 0 stands for every core. With 1, ptxas would lay
 * the functions out in another order. */
static unsigned split_count(unsigned threads)
{
    return threads >= 10 ? 0 : MAX(threads, 2);
}

static gpulink_status create(Run *run)
{
    const Job *job = run->job;
    Arena *arena = &run->arena;
    const char *target = job_option(job, "target"), *registers = job_option(job, "max_registers");
    const char **options = ARENA_ARRAY(arena, const char *, job->option_count + 8);
    uint32_t count = 0;
    options[count++] = arena_printf(arena, "-arch=%s", target);
    if (is_at_least(run->library, 12, 5))
        options[count++] = "-no-cache"; /* its own cache starts the driver */
    if (run->threads && is_at_least(run->library, 12, 8))
        options[count++] = arena_printf(arena, "-Xptxas=--split-compile=%u", split_count(run->threads));
    if (registers)
        options[count++] = arena_printf(arena, "-maxrregcount=%s", registers);
    if (registers && is_at_least(run->library, 12, 4))
        options[count++] = "-Xptxas=--override-directive-values"; /* or .maxntid would lift the cap in silence */
    else if (registers)
        log_add(run->log, GPULINK_WARNING, (Position){0},
                "before 12.4, nvJitLink does not cap the registers of kernels with .maxntid or .maxnreg");
    if (job_option(job, "line_info"))
        options[count++] = "-lineinfo";
    bool has_lto_ir = false;
    for (size_t i = 0; i < job->input_count; i++)
        has_lto_ir |= input_type(&job->inputs[i]) == INPUT_LTO_IR || input_type(&job->inputs[i]) == INPUT_FATBIN;
    if (has_lto_ir)
        options[count++] = "-lto";
    for (size_t i = 0; i < job->option_count; i++) {
        if (string_equal(job->options[i].name, "ptxas"))
            options[count++] = arena_printf(arena, "-Xptxas=%s", job->options[i].value);
    }
    int result = run->library->create(&run->handle, count, options);
    if (result == UNRECOGNIZED_ARCH || result == UNSUPPORTED_ARCH)
        return log_error(run->log, GPULINK_ERROR_UNSUPPORTED, "nvJitLink %u.%u cannot compile for %s",
                         run->library->major, run->library->minor, target);
    return after_call(run, result, NULL, GPULINK_ERROR_COMPILER);
}

static gpulink_status add(Run *run, const JobInput *input)
{
    int type = input_type(input);
    size_t size = input->bytes.size + (type == INPUT_PTX);
    int result = run->library->add_data(run->handle, type, input->bytes.data, size, input->name);
    return after_call(run, result, input->name,
                      result == PTX_COMPILE     ? GPULINK_ERROR_INVALID_CODE
                      : result == INVALID_INPUT ? GPULINK_ERROR_FORMAT
                                                : GPULINK_ERROR_COMPILER);
}

/* A note in the cubin repeats ptxas's options, and is all that differs between one thread and many. */
static void forget_thread_count(uint8_t *cubin, size_t size)
{
    static const char option[] = "-split-compile ";
    ElfFile elf;
    ElfSection note;
    if (!elf_open((Bytes){cubin, size}, &elf) || !elf_find_section(&elf, ".note.nv.tkinfo", &note))
        return;
    uint8_t *next = cubin + (note.bytes.data - cubin), *end = next + note.bytes.size;
    while ((next = memmem(next, (size_t)(end - next), option, strlen(option))) && (next += strlen(option)) < end)
        *next = '0';
}

static gpulink_status fetch_cubin(Run *run)
{
    size_t size = 0;
    int result = run->library->cubin_size(run->handle, &size);
    if (result == 0) {
        uint8_t *bytes = buffer_extend(run->cubin, size);
        if (!bytes)
            return log_out_of_memory(run->log);
        result = run->library->cubin(run->handle, bytes);
        if (result == 0)
            forget_thread_count(bytes, size);
    }
    return after_call(run, result, NULL, GPULINK_ERROR_COMPILER);
}

static gpulink_status run_link(void *context)
{
    Run *run = context;
    gpulink_status status = create(run);
    for (size_t i = 0; i < run->job->input_count && status == GPULINK_OK; i++)
        status = add(run, &run->job->inputs[i]);
    if (status == GPULINK_OK)
        status = after_call(run, run->library->complete(run->handle), NULL, GPULINK_ERROR_LINK);
    return status == GPULINK_OK ? fetch_cubin(run) : status;
}

gpulink_status nvjitlink_run(const Nvjitlink *library, const Job *job, unsigned threads, gpulink_log *log,
                             Buffer *cubin)
{
    Run run = {.library = library, .job = job, .threads = threads, .log = log, .cubin = cubin};
    gpulink_status status = arena_guard(&run.arena, log, run_link, &run);
    if (run.handle)
        library->destroy(&run.handle);
    arena_free(&run.arena);
    return status;
}
