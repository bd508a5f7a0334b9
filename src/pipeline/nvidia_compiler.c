/* NVIDIA's compiler: ptxas, within nvJitLink. It crashes on rare inputs, so by default it runs in a worker. */
#include "link/resources.h"
#include "pipeline/compile.h"

enum { OLDEST_SM_OF_EVERY_NVJITLINK = 75, MOST_SUSPECTS_SHOWN = 10 };

/* ---- Checks ---- */

static uint32_t line_of_first_error(gpulink_log *log)
{
    for (size_t i = 0; i < gpulink_log_count(log); i++) {
        if (gpulink_log_get(log, i)->severity == GPULINK_ERROR)
            return gpulink_log_get(log, i)->line;
    }
    return 0;
}

/* ptxas takes more than the manual describes, in more ways than a table can hold. It has no option to check without
 * compiling, but it checks as it reads. A stray word after the module stops it there, and is its first complaint only
 * if it had none before. */
bool ptxas_accepts(Build *build, const Module *module)
{
    const Header *header = &module->header;
    Arena *arena = &build->arena;
    Toolchain toolchain = {0};
    if (nvjitlink_toolchain_open(&toolchain, build, NULL) != GPULINK_OK || !*toolchain.nvjitlink_file)
        return false;
    const char *target =
        arena_printf(arena, "sm_%u%.1s", MAX(header->sm, OLDEST_SM_OF_EVERY_NVJITLINK), &header->sm_suffix);
    JobOption options[] = {{"target", target}, {"threads", "0"}};
    const char *text = module->source->text;
    uint32_t last_line = reporter_position(&build->reporter, text + strlen(text)).line;
    JobInput input = {"module", bytes_of_string(arena_printf(arena, "%s\nstray", text))};
    JobControl control = request_job_control(build->request);
    control.nvjitlink = toolchain.nvjitlink_file;
    control.spends_worker = true;

    gpulink_log *log = gpulink_log_create();
    Buffer cubin = {0};
    job_run(&(Job){JOB_COMPILE_PTX, options, COUNT_OF(options), &input, 1}, &control, log, &cubin);
    bool accepts = line_of_first_error(log) == last_line + 1;
    buffer_free(&cubin);
    gpulink_log_free(log);
    return accepts;
}

static void check_limits(Build *build)
{
    bool is_specific = build->target->sm_suffix == 'a';
    VECTOR_EACH (node, build->link.nodes)
        is_specific |= (*node)->symbol->module->header.sm_suffix == 'a';
    link_check_nvidia_kernels(&build->link, is_specific);
}

/* ---- Preparing a job ---- */

/* A module for sm_90a may be linked for sm_90, which is the same hardware; ptxas must then be told the suffix. */
static const char *exact_target(Compilation *compilation, const Symbols *symbols)
{
    const Target *target = compilation->build->target;
    char suffix = output_module_merge(symbols).header.sm_suffix;
    VECTOR_EACH (unit, compilation->build->link.units) {
        const char *name = (*unit)->piece.target;
        if (!(*unit)->module && *name && name[strlen(name) - 1] == 'a')
            suffix = 'a';
    }
    if (!suffix || target->sm_suffix == 'a')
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

/* Debug information names a module's labels, registers and variables, so each module goes to ptxas as it was written.
 */
static void add_original_modules(Compilation *compilation)
{
    VECTOR_EACH (unit, compilation->build->link.units) {
        const Source *source = (*unit)->module ? (*unit)->module->source : NULL;
        if (source)
            VECTOR_PUSH(&compilation->arena, compilation->inputs,
                        (JobInput){source->name, bytes_of_string(source->text)});
    }
}

static void add_linked_modules(Compilation *compilation, const Symbols *symbols)
{
    const Build *build = compilation->build;
    OutputModules modules = output_modules_split(&compilation->arena, symbols);
    VECTOR_EACH (module, modules) {
        module->header.version = MIN(module->header.version, nvjitlink_newest_ptx(&build->toolchain.nvjitlink));
        compilation_add_module(compilation, module, build->options->line_info);
    }
}

static void prepare_job(Compilation *compilation, const Symbols *symbols)
{
    const Build *build = compilation->build;
    size_t function_count = 0;
    VECTOR_EACH (symbol, *symbols) {
        if (symbol_is_code(*symbol) && (*symbol)->is_defined) {
            function_count++;
            find_quirks(compilation, (*symbol)->function);
        }
    }
    compilation->threads = function_count > 1 ? build->request->threads : 0;
    if (build->options->debug && symbols->count)
        add_original_modules(compilation);
    else
        add_linked_modules(compilation, symbols);
    add_native_inputs(&compilation->arena, &build->link, &compilation->inputs);
    compilation->target = exact_target(compilation, symbols);
    const JobInputs *inputs = &compilation->inputs;
    if (compilation->emit == EMIT_OBJECT &&
        (inputs->count != 1 || container_identify(inputs->items->bytes) != CONTENT_PTX))
        report_error(&compilation->reporter, GPULINK_ERROR_UNSUPPORTED, NULL,
                     "one relocatable cubin can be made only of PTX and IR that merge into one module, and with the "
                     "option debug of one input");
}

/* ---- Running it ---- */

/* Whether the options send every job to a worker. It starts one, once the toolchain is identified. */
static bool isolates(const Build *build)
{
    const char *library = build->toolchain.nvjitlink_file;
    if (!nvjitlink_may_isolate(build))
        return false;
    bool has_worker = *library && job_prepare_worker(library);
    return has_worker || build->options->isolation == ISOLATE_ON;
}

static gpulink_status run_here(Compilation *compilation)
{
    const Toolchain *toolchain = &compilation->build->toolchain;
    Nvjitlink library = toolchain->nvjitlink;
    gpulink_status status =
        library.create ? GPULINK_OK : nvjitlink_open(toolchain->nvjitlink_file, compilation->job_log, &library);
    return status == GPULINK_OK ? nvjitlink_run(&library, &compilation->job, compilation->threads, compilation->job_log,
                                                compilation->output)
                                : status;
}

static gpulink_status run_in_worker(Compilation *compilation)
{
    const Build *build = compilation->build;
    const char *library = build->toolchain.nvjitlink_file;
    if (!*library)
        return log_error(compilation->job_log, GPULINK_ERROR_MISSING_LIBRARY,
                         "a worker must load nvJitLink, but the file that this process loaded is gone");
    /* The number of threads leaves no trace in the result, so it is added only now, after the cache was searched. */
    VECTOR_PUSH(&compilation->arena, compilation->options,
                (JobOption){"threads", arena_printf(&compilation->arena, "%u", compilation->threads)});
    Job job = compilation->job;
    job.options = compilation->options.items;
    job.option_count = compilation->options.count;
    JobControl control = request_job_control(build->request);
    control.nvjitlink = library;
    control.spends_worker = compilation->quirks.count > 0;
    return job_run(&job, &control, compilation->job_log, compilation->output);
}

static gpulink_status run_job(Compilation *compilation)
{
    const Toolchain *toolchain = &compilation->build->toolchain;
    gpulink_status status =
        compilation->quirks.count || compilation->emit == EMIT_OBJECT || isolates(compilation->build)
            ? run_in_worker(compilation)
            : run_here(compilation);
    if (status != GPULINK_OK && status != GPULINK_ERROR_CANCELLED && status != GPULINK_ERROR_OUT_OF_MEMORY)
        log_add(compilation->job_log, GPULINK_NOTE, (Position){0}, "the compiler is nvJitLink %u.%u, in %s",
                toolchain->nvjitlink.major, toolchain->nvjitlink.minor, toolchain->nvjitlink_file);
    return status;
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

static void explain_crash(Compilation *compilation)
{
    if (!compilation->quirks.count)
        point_at_kernels(compilation);
    for (size_t i = 0; i < MIN(compilation->quirks.count, MOST_SUSPECTS_SHOWN); i++)
        report_note(&compilation->reporter, compilation->quirks.items[i],
                    "this is not valid PTX, and may be the cause");
}

const Compiler nvidia_compiler = {
    .emits = 1u << EMIT_IMAGE | 1u << EMIT_OBJECT | 1u << EMIT_PTX,
    .needs_inlining = true,
    .is_for_nvidia = true,
    .open = nvjitlink_toolchain_open,
    .recall = nvjitlink_toolchain_recall,
    .describe = nvjitlink_toolchain_describe,
    .expect_jobs = nvjitlink_expect_jobs,
    .accepts = ptxas_accepts,
    .check_limits = check_limits,
    .prepare_job = prepare_job,
    .run_job = run_job,
    .explain_crash = explain_crash,
};
