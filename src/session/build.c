/* The steps of a link, in order. */
#include "session/build.h"

#include "link/built_ins.h"
#include "link/inline.h"
#include "link/resources.h"

#include <time.h>

double build_clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

void build_lap(Build *build, gpulink_log *log, const char *what)
{
    if (!options_get(&build->request->options, "time"))
        return;
    double now = build_clock_ms();
    log_add(log, GPULINK_NOTE, (Position){0}, "%10.2f ms  %s", now - build->lap_start, what);
    build->lap_start = now;
}

void build_start(Build *build, Request *request, const Target *target)
{
    *build = (Build){.request = request, .target = target, .inputs = request->inputs, .lap_start = build_clock_ms()};
    if (target && target->processor != PROCESSOR_NVIDIA)
        build->capability = option_capability(options_get(&request->options, "compute_capability"));
}

void build_free(Build *build)
{
    arena_free(&build->arena);
}

void build_reset(Build *build)
{
    arena_free(&build->arena);
    build->reporter = (Reporter){0};
    build->unread_members = (Names){0};
    build->ir_modules = (IrModules){0};
    build->invalid_modules = (Map){0};
    build->finished = NULL;
}

typedef struct Run {
    Build *build;
    BuildStep *const *steps;
} Run;

static gpulink_status run_steps(void *context)
{
    const Run *run = context;
    Build *build = run->build;
    gpulink_status status = GPULINK_OK;
    for (BuildStep *const *step = run->steps; *step && status == GPULINK_OK && !build->finished; step++) {
        status = request_check_cancelled(build->request, build->reporter.log);
        if (status == GPULINK_OK)
            status = (*step)(build);
        if (status == GPULINK_OK)
            status = build->reporter.status;
    }
    return status;
}

gpulink_status build_run(Build *build, BuildStep *const *steps, gpulink_log *log)
{
    /* The steps get a log of their own, so that warnings are seen even if the caller keeps none. */
    gpulink_log *own = build->reporter.log = gpulink_log_create();
    if (!own)
        return log_out_of_memory(log);
    Run run = {build, steps};
    gpulink_status status = arena_guard(&build->arena, own, run_steps, &run);
    for (size_t i = 0; i < gpulink_log_count(own); i++)
        build->has_warning = build->has_warning || gpulink_log_get(own, i)->severity != GPULINK_NOTE;
    log_append(log, own);
    gpulink_log_free(own);
    build->reporter.log = NULL;
    return status;
}

/* ---- Steps ---- */

static bool is_for(const Build *build, Processor processor)
{
    return build->target && build->target->processor == processor;
}

static Names wanted_kernels(Build *build)
{
    return options_get_all(&build->arena, &build->request->options, "kernel");
}

/* Checking waits until here, as members of archives that nothing needs must not fail a link. */
static void check_module(Build *build, const Module *module)
{
    const Header *header = &module->header;
    size_t errors = build->reporter.error_count;
    referee_check(build, module);
    if (build->reporter.error_count > errors)
        map_put_pointer(&build->invalid_modules, &build->arena, module, build);
    if (build->target && !target_runs_ptx(build->target, header))
        report_error(&build->reporter, GPULINK_ERROR_UNSUPPORTED, header->target_place,
                     "this module is for sm_%u%.1s, which %s cannot run", header->sm, &header->sm_suffix,
                     build->target->name);
}

static gpulink_status resolve_symbols(Build *build)
{
    Names kernels = wanted_kernels(build);
    link_resolve(&build->link, &kernels);
    VECTOR_EACH (unit, build->link.units) {
        if ((*unit)->module)
            check_module(build, (*unit)->module);
    }
    build_lap(build, build->reporter.log, "check and resolve");
    /* LLVM inlines by itself; ptxas does not, from one module into another. */
    InlineChoice choice = {.across_modules = is_for(build, PROCESSOR_NVIDIA) && build->link.units.count > 1 &&
                                             !options_is(&build->request->options, "inline", "off"),
                           .several_results = is_for(build, PROCESSOR_NVIDIA)};
    if (!build->reporter.error_count)
        link_inline(&build->link, choice);
    if (choice.across_modules)
        build_lap(build, build->reporter.log, "inline");
    size_t errors = build->reporter.error_count;
    link_find_live(&build->link, &kernels);
    for (size_t i = 0; build->reporter.error_count > errors && i < build->unread_members.count; i++)
        report_note(&build->reporter, NULL, "this member of an archive was left out: %s",
                    build->unread_members.items[i]);
    if (build->target)
        link_check_constants(&build->link);
    build_lap(build, build->reporter.log, "find live code");
    return GPULINK_OK;
}

/* For AMD and the CPU, gpulink's code and another compiler's follow different conventions. */
static gpulink_status check_native_calls(Build *build)
{
    if (!build->link.has_native_code || !build->target || is_for(build, PROCESSOR_NVIDIA))
        return GPULINK_OK;
    VECTOR_EACH (node, build->link.nodes) {
        const Symbol *symbol = (*node)->symbol;
        const Global *global = map_get_string(&build->link.globals, symbol->name);
        if (symbol->linkage != LINKAGE_INTERNAL && global && global->named_by_native_code &&
            !link_is_built_in(symbol->name))
            report_error(&build->reporter, GPULINK_ERROR_UNSUPPORTED, symbol->place,
                         "'%s' is shared with machine code or IR for %s; PTX links only with PTX and nvptx64 IR there",
                         symbol->name, build->target->name);
    }
    return GPULINK_OK;
}

static gpulink_status check_support(Build *build)
{
    VECTOR_EACH (node, build->link.nodes) {
        const Symbol *symbol = (*node)->symbol;
        if (build->target && symbol_is_code(symbol) && symbol->is_defined &&
            !map_get_pointer(&build->invalid_modules, symbol->module))
            ptx_check_support(&build->arena, &build->reporter, symbol, build->target->processor);
    }
    return GPULINK_OK;
}

gpulink_status build_link(Build *build, gpulink_log *log)
{
    static BuildStep *const steps[] = {load_inputs, resolve_symbols, check_native_calls, NULL};
    if (!build->inputs.count)
        return log_error(log, GPULINK_ERROR_USAGE, "there is no input");
    build->link = (Link){.arena = &build->arena, .reporter = &build->reporter};
    return build_run(build, steps, log);
}

gpulink_status build_check(Build *build, gpulink_log *log)
{
    static BuildStep *const steps[] = {check_support, NULL};
    gpulink_status status = build_link(build, log);
    /* After an error in linking, what is live can still be held against the target. */
    gpulink_status support =
        build->link.nodes.count && status != GPULINK_ERROR_CANCELLED ? build_run(build, steps, log) : GPULINK_OK;
    return status != GPULINK_OK ? status : support;
}

/* ---- The cache in front of all steps ---- */

static CacheKey add_plugin_id(CacheKey key)
{
    Buffer id = {0};
    job_plugin_build_id(NULL, &id);
    key = key_add(key, buffer_bytes(&id));
    buffer_free(&id);
    return key;
}

CacheKey build_key(const Build *build)
{
    CacheKey key = key_add_string(toolchain_library_key(), build->target->name);
    VECTOR_EACH (option, build->request->options) {
        if (option_shapes_code(option))
            key = key_add_string(key_add_string(key, option->name), option->value);
    }
    key = key_add_number(key, build->inputs.count);
    VECTOR_EACH (input, build->inputs)
        key = key_add(key, input->bytes);
    /* Anything but PTX may hold several forms to choose from, or IR, and the plugin decides what it becomes even for
     * NVIDIA. */
    VECTOR_EACH (input, build->inputs) {
        if (container_identify(input->bytes) != CONTENT_PTX)
            return add_plugin_id(key_add_number(key, build->capability));
    }
    return key;
}

bool build_isolates_nvjitlink(const Build *build)
{
    const Options *options = &build->request->options;
    const char *library = build->toolchain.nvjitlink_file;
    if (options_is(options, "isolate", "off") || options_get(options, "in_process"))
        return false;
    bool has_worker = *library && job_prepare_worker(library);
    return has_worker || options_is(options, "isolate", "on");
}

void build_expect_jobs(const Build *build)
{
    const Options *options = &build->request->options;
    if (options_get(options, "in_process") || !build->inputs.count ||
        content_is_finished(container_identify(build->inputs.items[0].bytes)))
        return;
    if (is_for(build, PROCESSOR_NVIDIA))
        build_isolates_nvjitlink(build);
    else
        job_prepare_worker(NULL);
}

gpulink_status build_generate(Build *build, const char *emit, gpulink_log *log, Buffer *output)
{
    if (build->finished && !string_equal(emit, "image"))
        return log_file_error(log, GPULINK_ERROR_NO_CODE, build->finished->name,
                              "this is a finished %s, which cannot be turned into %s",
                              content_name(build->finished->content), emit);
    if (build->finished) {
        buffer_append(output, build->finished->bytes.data, build->finished->bytes.size);
        return output->failed ? log_out_of_memory(log) : GPULINK_OK;
    }
    gpulink_status status = string_equal(emit, "ptx")
                                ? GPULINK_OK
                                : toolchain_open(&build->toolchain, build->target, &build->request->cache, log);
    return status == GPULINK_OK ? generate_whole(build, emit, log, output) : status;
}

gpulink_status build_output(Build *build, gpulink_log *log, Buffer *output)
{
    const Cache *cache = &build->request->cache;
    const char *emit = options_get(&build->request->options, "emit");
    emit = emit ? emit : "image";
    bool is_text = string_equal(emit, "ptx");
    if (is_for(build, PROCESSOR_NVIDIA) && !is_text && !string_equal(emit, "image"))
        return log_error(log, GPULINK_ERROR_USAGE, "for %s gpulink can emit an image or ptx, but no %s",
                         build->target->name, emit);
    /* A missing compiler is reported later: the inputs' own errors come first, and they may need no compiler. */
    CacheKey key = {0}, identity;
    bool is_cached = cache_is_on(cache) && !is_text &&
                     toolchain_identify(&build->toolchain, build->target, cache, NULL, &identity) == GPULINK_OK;
    if (is_cached) {
        key = key_add_string(build_key(build), emit);
        bool found = cache_get(cache, key_add_key(key, identity), output);
        build_lap(build, log, found ? "find the whole result in the cache" : "look in the cache");
        if (found)
            return GPULINK_OK;
    }
    if (!is_text)
        build_expect_jobs(build);
    gpulink_status status = build_check(build, log);
    if (status == GPULINK_OK)
        status = build_generate(build, emit, log, output);
    if (status == GPULINK_OK && is_cached && !build->finished && !build->has_warning) {
        cache_put(cache, key_add_key(key, build->toolchain.identity), buffer_bytes(output));
        build_lap(build, log, "store in the cache");
    }
    return status;
}
