/* Runs one link through nvJitLink, and turns its logs into diagnostics. It needs no driver and no context. */
#include "jobs/nvjitlink.h"

#include "base/log.h"
#include "container/container.h"
#include "container/elf.h"
#include "jobs/ptxas.h"

#include <stdlib.h>

/* Values of nvJitLinkInputType and nvJitLinkResult. */
enum { INPUT_CUBIN = 1, INPUT_PTX = 2, INPUT_LTO_IR = 3, INPUT_FATBIN = 4 };
enum { INVALID_INPUT = 3, PTX_COMPILE = 4, UNRECOGNIZED_ARCH = 16, UNSUPPORTED_ARCH = 17 };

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
    Buffer printed; /* by the program ptxas */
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
    const char **options = ARENA_ARRAY(arena, const char *, job->option_count + 10);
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
    /* ptxas does not optimise code that is to be debugged. */
    const char *level = job_option(job, "optimize");
    if (job_option(job, "debug"))
        options[count++] = "-g";
    else if (level)
        options[count++] = arena_printf(arena, "-Xptxas=-O%s", level);
    if (job_option(job, "line_info") && !job_option(job, "debug"))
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

static gpulink_status make_object(void *context)
{
    Run *run = context;
    const char *input = run->job->inputs->name;
    gpulink_status status = ptxas_run(&run->arena, run->library, run->job, run->log, &run->printed, run->cubin);
    char *text = arena_string(&run->arena, buffer_text(&run->printed)), *rest;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        report_line(run, input, line, GPULINK_NOTE);
    if (status == GPULINK_ERROR_INVALID_CODE && !run->has_error)
        return log_error(run->log, GPULINK_ERROR_COMPILER, "ptxas failed");
    return status;
}

gpulink_status nvjitlink_run(const Nvjitlink *library, const Job *job, unsigned threads, gpulink_log *log,
                             Buffer *cubin)
{
    Run run = {.library = library, .job = job, .threads = threads, .log = log, .cubin = cubin};
    const char *emit = job_option(job, "emit");
    gpulink_status status =
        arena_guard(&run.arena, log, emit && string_equal(emit, "object") ? make_object : run_link, &run);
    buffer_free(&run.printed);
    if (run.handle)
        library->destroy(&run.handle);
    arena_free(&run.arena);
    return status;
}
