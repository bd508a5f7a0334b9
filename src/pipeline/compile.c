/* A slice is compiled in four moves. Its symbols are printed as PTX text. That text and the options make a job, whose
 * result is looked up in the cache. On a miss the target's compiler runs the job. Last, the job's diagnostics, which
 * name lines of the printed text, are moved to the places in the user's files that those lines came from.
 *
 * The text holds none of the user's file names or line numbers, so an edit changes only the keys of what it touched. */
#include "pipeline/compile.h"

#include "pipeline/head_start.h"

#include <stdlib.h>

/* A printed module is named by this and its number. */
#define MODULE_NAME "linked ptx "

/* ---- The job ---- */

void compilation_add_module(Compilation *compilation, const OutputModule *module, bool with_line_info)
{
    Arena *arena = &compilation->arena;
    const char *name = arena_printf(arena, MODULE_NAME "%zu", compilation->texts.count);
    VECTOR_PUSH(arena, compilation->texts, (Printed){0});
    Printed *text = &compilation->texts.items[compilation->texts.count - 1];
    ptx_print(arena, &module->header, &module->symbols, with_line_info, text);
    VECTOR_PUSH(arena, compilation->inputs, (JobInput){name, buffer_bytes(&text->text)});
}

void add_native_inputs(Arena *arena, const Link *link, JobInputs *inputs)
{
    VECTOR_EACH (unit, link->units) {
        if (!(*unit)->module)
            VECTOR_PUSH(arena, *inputs, (JobInput){(*unit)->piece.name, (*unit)->piece.bytes});
    }
}

static void finish_job(Compilation *compilation, JobKind kind)
{
    const Build *build = compilation->build;
    Arena *arena = &compilation->arena;
    JobOptions *options = &compilation->options;
    VECTOR_PUSH(arena, *options, (JobOption){"target", compilation->target});
    VECTOR_PUSH(arena, *options, (JobOption){"emit", emit_name(compilation->emit)});
    options_for_jobs(arena, build->options, build->target->processor, options);
    if (compilation->tier.is_first)
        VECTOR_PUSH(arena, *options, (JobOption){"first_tier", "1"});
    if (compilation->tier.promoted)
        VECTOR_PUSH(arena, *options, (JobOption){"promoted", compilation->tier.promoted});
    const uint32_t *size = compilation->tier.block_size;
    if (size)
        VECTOR_PUSH(arena, *options,
                    (JobOption){"usual_block", arena_printf(arena, "%u %u %u", size[0], size[1], size[2])});
    compilation->job =
        (Job){kind, options->items, options->count, compilation->inputs.items, compilation->inputs.count};
}

gpulink_status compilation_take_result(Compilation *compilation, Bytes message)
{
    Bytes output;
    gpulink_status status = job_read_result(message, compilation->job_log, &output);
    if (status != GPULINK_OK)
        return status;
    buffer_append(compilation->output, output.data, output.size);
    return compilation->output->failed ? log_out_of_memory(compilation->job_log) : GPULINK_OK;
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

static gpulink_status run_compiler(Compilation *compilation)
{
    Build *build = compilation->build;
    build->jobs_run++;
    return build->head_start ? head_start_run_job(compilation, job_key(build, &compilation->job))
                             : build->compiler->run_job(compilation);
}

/* ---- The cache ---- */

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
    Buffer *cached = &compilation->cached;
    if (cache_get(cache, key, cached) && compilation_take_result(compilation, buffer_bytes(cached)) == GPULINK_OK)
        return GPULINK_OK;
    if (compilation->output->failed)
        return GPULINK_ERROR_OUT_OF_MEMORY;
    buffer_free(cached);
    gpulink_log_clear(compilation->job_log);
    gpulink_status status = run_compiler(compilation);
    if (status != GPULINK_OK || compilation->build->is_ahead)
        return status;
    job_write_result(status, compilation->job_log, buffer_bytes(compilation->output), cached);
    if (!cached->failed && !has_error(compilation->job_log))
        cache_put(cache, key, buffer_bytes(cached));
    return status;
}

/* ---- Diagnostics ---- */

static Place place_of_line(const Printed *text, uint32_t line)
{
    return line >= 1 && line <= text->places.count ? text->places.items[line - 1] : NULL;
}

static Position user_position(const Compilation *compilation, const gpulink_diagnostic *diagnostic)
{
    if (!diagnostic->file || !string_starts_with(diagnostic->file, MODULE_NAME))
        return (Position){diagnostic->file, diagnostic->line, diagnostic->column};
    size_t number = strtoul(diagnostic->file + strlen(MODULE_NAME), NULL, 10);
    Place place =
        number < compilation->texts.count ? place_of_line(&compilation->texts.items[number], diagnostic->line) : NULL;
    return reporter_position(&compilation->reporter, place);
}

/* Notes tell how a job went, such as which path a kernel took; they are shown beside errors, or on request. */
static void pass_on_diagnostics(Compilation *compilation, gpulink_status status)
{
    const Options *options = compilation->build->options;
    bool shows_notes = status != GPULINK_OK || options->time || options->ptxas.count;
    for (size_t i = 0; i < gpulink_log_count(compilation->job_log); i++) {
        const gpulink_diagnostic *diagnostic = gpulink_log_get(compilation->job_log, i);
        if (diagnostic->severity == GPULINK_NOTE && !shows_notes)
            continue;
        if (status == GPULINK_OK && (diagnostic->severity != GPULINK_NOTE || options->ptxas.count))
            compilation->build->has_warning = true;
        Position position = user_position(compilation, diagnostic);
        if (diagnostic->severity == GPULINK_NOTE && status == GPULINK_OK)
            position.line_text = (Bytes){0};
        log_add(compilation->reporter.log, diagnostic->severity, position, "%s", diagnostic->message);
    }
}

/* LLD is about as quick as the cache, and what it gives is stored under the key of the inputs anyway. */
static gpulink_status run_job(Compilation *compilation, JobKind kind)
{
    const Compiler *compiler = compilation->build->compiler;
    finish_job(compilation, kind);
    compilation->job_log = gpulink_log_create();
    if (!compilation->job_log)
        return log_out_of_memory(compilation->reporter.log);
    gpulink_status status = kind == JOB_LINK_OBJECTS ? run_compiler(compilation) : run_through_cache(compilation);
    pass_on_diagnostics(compilation, status);
    if (status == GPULINK_ERROR_COMPILER && compiler->explain_crash)
        compiler->explain_crash(compilation);
    return status;
}

/* ---- Slices ---- */

static gpulink_status emit_text(Compilation *compilation, const Symbols *symbols)
{
    if (compilation->build->link.has_native_code)
        return log_error(compilation->reporter.log, GPULINK_ERROR_NO_CODE,
                         "the result cannot be PTX, since an input holds only machine code or IR");
    OutputModules modules = output_modules_split(&compilation->arena, symbols);
    if (modules.count > 1)
        return log_error(compilation->reporter.log, GPULINK_ERROR_UNSUPPORTED,
                         "the result cannot be one PTX module: the .target of %s does not merge with the others",
                         modules.items[0].symbols.items[0]->module->source->name);
    compilation_add_module(compilation, modules.items, compilation->build->options->line_info);
    *compilation->output = compilation->texts.items[0].text;
    compilation->texts.count = 0;
    return GPULINK_OK;
}

static gpulink_status compile_roots(void *context)
{
    Compilation *compilation = context;
    Symbols symbols = link_closure(&compilation->arena, compilation->roots);
    if (compilation->emit == EMIT_PTX)
        return emit_text(compilation, &symbols);
    compilation->build->compiler->prepare_job(compilation, &symbols);
    return compilation->reporter.error_count ? compilation->reporter.status : run_job(compilation, JOB_COMPILE_PTX);
}

static gpulink_status link_objects(void *context)
{
    return run_job(context, JOB_LINK_OBJECTS);
}

static gpulink_status run_guarded(Compilation *compilation, gpulink_status (*body)(void *context), gpulink_log *log)
{
    compilation->target = compilation->build->target->name;
    compilation->reporter = (Reporter){.log = log, .sources = compilation->build->reporter.sources};
    gpulink_status status = request_check_cancelled(compilation->build->request, log);
    if (status == GPULINK_OK)
        status = arena_guard(&compilation->arena, log, body, compilation);
    VECTOR_EACH (text, compilation->texts)
        buffer_free(&text->text);
    buffer_free(&compilation->cached);
    gpulink_log_free(compilation->job_log);
    arena_free(&compilation->arena);
    if (status != GPULINK_OK)
        buffer_free(compilation->output);
    return status;
}

gpulink_status compile_slice(Build *build, const LiveSymbols *roots, Emit emit, gpulink_log *log, Buffer *output)
{
    Compilation compilation = {.build = build, .roots = roots, .emit = emit, .output = output};
    return run_guarded(&compilation, compile_roots, log);
}

gpulink_status compile_tier(Build *build, const LiveSymbols *roots, Tier tier, gpulink_log *log, Buffer *image)
{
    Compilation compilation = {.build = build, .roots = roots, .tier = tier, .output = image};
    return run_guarded(&compilation, compile_roots, log);
}

gpulink_status compile_link_objects(Build *build, const JobInputs *objects, gpulink_log *log, Buffer *image)
{
    Compilation compilation = {.build = build, .inputs = *objects, .output = image};
    return run_guarded(&compilation, link_objects, log);
}

Place compile_find_line(Arena *arena, const Symbols *symbols, uint32_t line, Printed *text)
{
    OutputModule module = output_module_merge(symbols);
    ptx_print(arena, &module.header, symbols, false, text);
    return place_of_line(text, line);
}
