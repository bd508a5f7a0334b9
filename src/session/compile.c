/* Compiles one slice: prints it, looks its job up in the cache or runs it, and moves the diagnostics from the printed
 * text to the user's files. The text holds no user's line numbers, so an edit changes only the keys of what it touched.
 */
#include "link/parts.h"
#include "session/build.h"

#include <stdlib.h>

#define PART_NAME "linked ptx "

typedef struct Compilation {
    Build *build;
    const Nodes *roots;
    const char *emit;
    bool is_draft;
    Buffer *output;
    Arena arena;
    Reporter reporter;
    Job job;
    unsigned threads;
    VECTOR(Place) quirks; /* instructions that only ptxas allows, and on which it may do anything */
    gpulink_log *job_log;
    VECTOR(Printed) texts;
    Buffer message; /* a job, or its result */
} Compilation;

static bool is_for_nvidia(const Compilation *compilation)
{
    return compilation->build->target->processor == PROCESSOR_NVIDIA;
}

/* ---- Running a job ---- */

static void set_job_options(Compilation *compilation, const char *target)
{
    const Build *build = compilation->build;
    Options options = {0};
    VECTOR_PUSH(&compilation->arena, options, (JobOption){"target", target});
    VECTOR_PUSH(&compilation->arena, options, (JobOption){"emit", compilation->emit});
    VECTOR_EACH (option, build->request->options) {
        if (option_reaches(option, build->target->processor))
            VECTOR_PUSH(&compilation->arena, options, *option);
    }
    if (build->is_lazy && build->target->processor == PROCESSOR_AMD)
        VECTOR_PUSH(&compilation->arena, options, (JobOption){"own_device", "1"});
    if (compilation->is_draft)
        VECTOR_PUSH(&compilation->arena, options, (JobOption){"cpu_path", "draft"});
    compilation->job.options = options.items;
    compilation->job.option_count = options.count;
}

static gpulink_status run_nvjitlink_in_worker(Compilation *compilation)
{
    const Build *build = compilation->build;
    const char *library = build->toolchain.nvjitlink_file;
    if (!*library)
        return log_error(compilation->job_log, GPULINK_ERROR_MISSING_LIBRARY,
                         "a worker must load nvJitLink, but the file that this process loaded is gone");
    Job job = compilation->job;
    JobOption *options = ARENA_ARRAY(&compilation->arena, JobOption, job.option_count + 1);
    job.options = memcpy(options, job.options, job.option_count * sizeof *options);
    options[job.option_count++] = (JobOption){"threads", arena_printf(&compilation->arena, "%u", compilation->threads)};
    JobControl control = request_job_control(build->request);
    control.nvjitlink = library;
    control.spends_worker = compilation->quirks.count > 0;
    return job_run(&job, &control, compilation->job_log, compilation->output);
}

static gpulink_status run_compiler(Compilation *compilation)
{
    Build *build = compilation->build;
    build->jobs_run++;
    if (!is_for_nvidia(compilation)) {
        JobControl control = request_job_control(build->request);
        return job_run(&compilation->job, &control, compilation->job_log, compilation->output);
    }
    if (compilation->quirks.count || build_isolates_nvjitlink(build))
        return run_nvjitlink_in_worker(compilation);
    return nvjitlink_run(&build->toolchain.nvjitlink, &compilation->job, compilation->threads, compilation->job_log,
                         compilation->output);
}

static CacheKey job_key(const Build *build, const Job *job)
{
    CacheKey key = key_add_number(key_add_number(build->toolchain.identity, job->kind), job->option_count);
    for (size_t i = 0; i < job->option_count; i++)
        key = key_add_string(key_add_string(key, job->options[i].name), job->options[i].value);
    for (size_t i = 0; i < job->input_count; i++)
        key = key_add(key, job->inputs[i].bytes);
    return key;
}

/* After a success, this means that memory ran out for a diagnostic. */
static bool has_error(gpulink_log *log)
{
    size_t count = gpulink_log_count(log);
    return count && gpulink_log_get(log, count - 1)->severity == GPULINK_ERROR;
}

static gpulink_status run_through_cache(Compilation *compilation)
{
    const Cache *cache = &compilation->build->request->cache;
    if (!cache_is_on(cache))
        return run_compiler(compilation);
    CacheKey key = job_key(compilation->build, &compilation->job);
    Buffer *message = &compilation->message;
    Bytes output;
    if (cache_get(cache, key, message) &&
        job_read_result(buffer_bytes(message), compilation->job_log, &output) == GPULINK_OK) {
        buffer_append(compilation->output, output.data, output.size);
        return compilation->output->failed ? log_out_of_memory(compilation->job_log) : GPULINK_OK;
    }
    buffer_free(message);
    gpulink_log_clear(compilation->job_log);
    gpulink_status status = run_compiler(compilation);
    if (status != GPULINK_OK)
        return status;
    job_write_result(status, compilation->job_log, buffer_bytes(compilation->output), message);
    if (!message->failed && !has_error(compilation->job_log))
        cache_put(cache, key, buffer_bytes(message));
    return status;
}

/* ---- Diagnostics ---- */

static Place place_of_line(const Printed *text, uint32_t line)
{
    return line >= 1 && line <= text->places.count ? text->places.items[line - 1] : NULL;
}

static Position user_position(const Compilation *compilation, const gpulink_diagnostic *diagnostic)
{
    if (!diagnostic->file || !string_starts_with(diagnostic->file, PART_NAME))
        return (Position){diagnostic->file, diagnostic->line, diagnostic->column};
    size_t part = strtoul(diagnostic->file + strlen(PART_NAME), NULL, 10);
    Place place =
        part < compilation->texts.count ? place_of_line(&compilation->texts.items[part], diagnostic->line) : NULL;
    return reporter_position(&compilation->reporter, place);
}

/* Notes tell how a job went, such as which path a kernel took; they are shown beside errors, or on request. */
static void pass_on_diagnostics(Compilation *compilation, gpulink_status status)
{
    const Options *options = &compilation->build->request->options;
    bool shows_notes = status != GPULINK_OK || options_get(options, "time") || options_get(options, "ptxas");
    for (size_t i = 0; i < gpulink_log_count(compilation->job_log); i++) {
        const gpulink_diagnostic *diagnostic = gpulink_log_get(compilation->job_log, i);
        if (diagnostic->severity == GPULINK_NOTE && !shows_notes)
            continue;
        if (status == GPULINK_OK && (diagnostic->severity != GPULINK_NOTE || options_get(options, "ptxas")))
            compilation->build->has_warning = true;
        Position position = user_position(compilation, diagnostic);
        if (diagnostic->severity == GPULINK_NOTE && status == GPULINK_OK)
            position.line_text = (Bytes){0};
        log_add(compilation->reporter.log, diagnostic->severity, position, "%s", diagnostic->message);
    }
}

static void point_at_kernels(Compilation *compilation)
{
    const Symbol *kernel = NULL;
    size_t count = 0;
    VECTOR_EACH (root, *compilation->roots) {
        if ((*root)->symbol->kind == SYMBOL_KERNEL) {
            kernel = (*root)->symbol;
            count++;
        }
    }
    if (count == 1)
        report_note(&compilation->reporter, kernel->place, "ptxas was compiling '%s'", kernel->name);
    else if (count > 1)
        report_note(&compilation->reporter, NULL,
                    "ptxas was compiling %zu kernels; linking each alone, with the option kernel, shows which", count);
}

/* A crash of ptxas names no place. */
static void point_at_suspects(Compilation *compilation)
{
    enum { MOST_SHOWN = 10 };
    if (!compilation->quirks.count)
        point_at_kernels(compilation);
    for (size_t i = 0; i < MIN(compilation->quirks.count, MOST_SHOWN); i++)
        report_note(&compilation->reporter, compilation->quirks.items[i],
                    "this is not valid PTX, and may be the cause");
}

static gpulink_status run_job(Compilation *compilation, const char *target, bool is_cached)
{
    set_job_options(compilation, target);
    compilation->job_log = gpulink_log_create();
    if (!compilation->job_log)
        return log_out_of_memory(compilation->reporter.log);
    gpulink_status status = is_cached ? run_through_cache(compilation) : run_compiler(compilation);
    pass_on_diagnostics(compilation, status);
    if (status == GPULINK_ERROR_COMPILER && is_for_nvidia(compilation))
        point_at_suspects(compilation);
    return status;
}

/* ---- Slices ---- */

static Bytes print_part(Compilation *compilation, const Part *part)
{
    const Build *build = compilation->build;
    Header header = part->header;
    if (is_for_nvidia(compilation) && build->toolchain.is_open)
        header.version = MIN(header.version, nvjitlink_newest_ptx(&build->toolchain.nvjitlink));
    bool keeps_lines = is_for_nvidia(compilation) || string_equal(compilation->emit, "ptx");
    VECTOR_PUSH(&compilation->arena, compilation->texts, (Printed){0});
    Printed *text = &compilation->texts.items[compilation->texts.count - 1];
    ptx_print(&compilation->arena, &header, &part->symbols,
              keeps_lines && options_get(&build->request->options, "line_info"), text);
    return buffer_bytes(&text->text);
}

static gpulink_status emit_text(Compilation *compilation, const Parts *parts)
{
    if (compilation->build->link.has_native_code)
        return log_error(compilation->reporter.log, GPULINK_ERROR_NO_CODE,
                         "the result cannot be PTX, since an input holds only machine code or IR");
    if (parts->count > 1)
        return log_error(compilation->reporter.log, GPULINK_ERROR_UNSUPPORTED,
                         "the result cannot be one PTX module: the .target of %s does not merge with the others",
                         parts->items[0].symbols.items[0]->module->source->name);
    print_part(compilation, parts->items);
    *compilation->output = compilation->texts.items[0].text;
    compilation->texts.count = 0;
    return GPULINK_OK;
}

/* A module for sm_90a may be linked for sm_90, which is the same hardware; ptxas must then be told the suffix. */
static const char *exact_target(Compilation *compilation, const Header *header)
{
    const Target *target = compilation->build->target;
    char suffix = header->sm_suffix;
    VECTOR_EACH (unit, compilation->build->link.units) {
        const char *name = (*unit)->piece.target;
        if (!(*unit)->module && *name && name[strlen(name) - 1] == 'a')
            suffix = 'a';
    }
    if (!is_for_nvidia(compilation) || !suffix || target->sm_suffix == 'a')
        return target->name;
    return arena_printf(&compilation->arena, "sm_%u%c", target->sm, suffix);
}

static void find_quirks(Compilation *compilation, const Function *function)
{
    VECTOR_EACH (statement, function->body) {
        if (statement->kind == STATEMENT_INSTRUCTION && statement->instruction.is_quirk)
            VECTOR_PUSH(&compilation->arena, compilation->quirks, statement->place);
    }
}

static gpulink_status compile_roots(void *context)
{
    Compilation *compilation = context;
    const Build *build = compilation->build;
    Arena *arena = &compilation->arena;
    Symbols symbols = link_closure(arena, compilation->roots);
    Part merged = parts_merge(&symbols);
    Parts parts = {&merged, 1, 1};
    if (is_for_nvidia(compilation) || string_equal(compilation->emit, "ptx"))
        parts = parts_split(arena, &symbols);
    if (string_equal(compilation->emit, "ptx"))
        return emit_text(compilation, &parts);
    size_t function_count = 0;
    VECTOR_EACH (symbol, symbols) {
        if (!symbol_is_code(*symbol) || !(*symbol)->is_defined)
            continue;
        function_count++;
        if (is_for_nvidia(compilation))
            find_quirks(compilation, (*symbol)->function);
        else
            ptx_check_support(arena, &compilation->reporter, *symbol, build->target->processor);
    }
    if (compilation->reporter.error_count)
        return compilation->reporter.status;
    compilation->threads = function_count > 1 ? build->request->threads : 0;
    VECTOR(JobInput) inputs = {0};
    VECTOR_EACH (part, parts) {
        JobInput input = {arena_printf(arena, PART_NAME "%zu", inputs.count), print_part(compilation, part)};
        VECTOR_PUSH(arena, inputs, input);
    }
    VECTOR_EACH (unit, build->link.units) {
        if (!(*unit)->module && is_for_nvidia(compilation))
            VECTOR_PUSH(arena, inputs, (JobInput){(*unit)->piece.name, (*unit)->piece.bytes});
    }
    compilation->job = (Job){.kind = JOB_COMPILE_PTX, .inputs = inputs.items, .input_count = inputs.count};
    return run_job(compilation, exact_target(compilation, &merged.header), true);
}

/* LLD is about as quick as the cache, and the callers store what it gives under keys of their own. */
static gpulink_status link_objects(void *context)
{
    Compilation *compilation = context;
    return run_job(compilation, compilation->build->target->name, false);
}

static gpulink_status run_guarded(Compilation *compilation, gpulink_status (*body)(void *context), gpulink_log *log)
{
    compilation->reporter = (Reporter){.log = log, .sources = compilation->build->reporter.sources};
    gpulink_status status = request_check_cancelled(compilation->build->request, log);
    if (status == GPULINK_OK)
        status = arena_guard(&compilation->arena, log, body, compilation);
    VECTOR_EACH (text, compilation->texts)
        buffer_free(&text->text);
    buffer_free(&compilation->message);
    gpulink_log_free(compilation->job_log);
    arena_free(&compilation->arena);
    if (status != GPULINK_OK)
        buffer_free(compilation->output);
    return status;
}

gpulink_status compile_slice(Build *build, const Nodes *roots, const char *emit, gpulink_log *log, Buffer *output)
{
    Compilation compilation = {.build = build, .roots = roots, .emit = emit, .output = output};
    return run_guarded(&compilation, compile_roots, log);
}

gpulink_status compile_draft(Build *build, const Nodes *roots, gpulink_log *log, Buffer *image)
{
    Compilation compilation = {.build = build, .roots = roots, .emit = "image", .is_draft = true, .output = image};
    return run_guarded(&compilation, compile_roots, log);
}

gpulink_status compile_link_objects(Build *build, const JobInput *objects, size_t count, gpulink_log *log,
                                    Buffer *image)
{
    Compilation compilation = {.build = build, .emit = "image", .output = image};
    compilation.job = (Job){.kind = JOB_LINK_OBJECTS, .inputs = objects, .input_count = count};
    return run_guarded(&compilation, link_objects, log);
}

Place compile_find_line(Arena *arena, const Symbols *symbols, uint32_t line, Printed *text)
{
    Part part = parts_merge(symbols);
    ptx_print(arena, &part.header, symbols, false, text);
    return place_of_line(text, line);
}
