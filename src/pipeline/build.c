/* The order of a link. A check, a whole link and a lazy load all go down the one list in this file, and each takes the
 * steps that are marked for its goal. */
#include "pipeline/head_start.h"
#include "pipeline/results.h"
#include "pipeline/steps.h"

#include <time.h>

static gpulink_status look_in_cache(Build *build);
static gpulink_status start_workers(Build *build);
static gpulink_status store_in_cache(Build *build);

enum { ALL_GOALS = GOAL_CHECK | GOAL_WHOLE | GOAL_LAZY };

static const struct Step {
    gpulink_status (*run)(Build *build);
    unsigned goals;
    bool runs_after_errors; /* so that one run reports all that it can */
} steps[] = {
    {look_in_cache, GOAL_WHOLE},
    {take_head_start, GOAL_WHOLE},
    {start_workers, GOAL_WHOLE | GOAL_LAZY},
    {load_inputs, ALL_GOALS},
    {pass_on_finished_image, ALL_GOALS},
    {resolve_symbols, ALL_GOALS},
    {check_modules, ALL_GOALS, .runs_after_errors = true},
    {inline_calls, ALL_GOALS},
    {find_live_code, ALL_GOALS, .runs_after_errors = true},
    {check_native_calls, ALL_GOALS},
    {check_support, GOAL_CHECK | GOAL_WHOLE, .runs_after_errors = true},
    {check_constructors, GOAL_WHOLE | GOAL_LAZY},
    {replace_kernel_addresses, ALL_GOALS},
    {detach_variables, GOAL_LAZY},
    {cut_slices, ALL_GOALS},
    {rehearse, GOAL_CHECK},
    {meet_head_start, GOAL_WHOLE},
    {open_compiler, GOAL_WHOLE},
    {compile_slices, GOAL_WHOLE},
    {join_objects, GOAL_WHOLE},
    {store_in_cache, GOAL_WHOLE},
};

static gpulink_status run_steps(void *context)
{
    Build *build = context;
    for (const struct Step *step = steps; step < steps + COUNT_OF(steps) && !build->is_done; step++) {
        if (!(step->goals & build->goal) || (build->reporter.status != GPULINK_OK && !step->runs_after_errors))
            continue;
        gpulink_status status = request_check_cancelled(build->request, build->reporter.log);
        if (status == GPULINK_OK)
            status = step->run(build);
        if (status != GPULINK_OK)
            return status;
    }
    return build->reporter.status;
}

/* ---- The steps round the link itself ---- */

static void note_warnings(Build *build)
{
    gpulink_log *log = build->reporter.log;
    for (size_t i = 0; i < gpulink_log_count(log); i++)
        build->has_warning = build->has_warning || gpulink_log_get(log, i)->severity != GPULINK_NOTE;
}

/* Printing PTX takes about as long as reading it from the cache. */
static bool uses_cache(const Build *build)
{
    return cache_is_on(&build->request->cache) && build->emit != EMIT_PTX && !build->is_ahead;
}

static gpulink_status look_in_cache(Build *build)
{
    if (!(build->compiler->emits & 1u << build->emit))
        return log_error(build->reporter.log, GPULINK_ERROR_USAGE,
                         "for %s gpulink can emit an image, an object or ptx, but no %s", build->target->name,
                         emit_name(build->emit));
    if (!uses_cache(build))
        return GPULINK_OK;
    results_open(build);
    /* A missing compiler is reported later: the inputs' own errors come first, and they may need no compiler. */
    CacheKey compiler;
    if (toolchain_identify(build, NULL, &compiler) != GPULINK_OK)
        return GPULINK_OK;
    build->is_done = results_find(build, (Result){RESULT_WHOLE, build->emit}, compiler, &build->output);
    build_lap(build, build->reporter.log, build->is_done ? "find the whole result in the cache" : "look in the cache");
    return GPULINK_OK;
}

/* A worker starts up while the inputs are parsed. A build that runs ahead has seen to that. */
static gpulink_status start_workers(Build *build)
{
    if ((!build->head_start || build->is_ahead) && !build->options->in_process && build->emit != EMIT_PTX &&
        build->inputs.count && !content_is_finished(container_identify(build->inputs.items[0].bytes)))
        build->compiler->expect_jobs(build);
    return GPULINK_OK;
}

static gpulink_status store_in_cache(Build *build)
{
    note_warnings(build);
    if (uses_cache(build) && results_store(build, (Result){RESULT_WHOLE, build->emit}, buffer_bytes(&build->output)))
        build_lap(build, build->reporter.log, "store in the cache");
    return GPULINK_OK;
}

/* ---- A build's life ---- */

double build_clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

void build_lap(Build *build, gpulink_log *log, const char *what)
{
    if (!build->options->time)
        return;
    double now = build_clock_ms();
    log_add(log, GPULINK_NOTE, (Position){0}, "%10.2f ms  %s", now - build->lap_start, what);
    build->lap_start = now;
}

void build_start(Build *build, Request *request, const Target *target, Goal goal)
{
    *build = (Build){.request = request,
                     .options = &request->options,
                     .target = target,
                     .compiler = compiler_for(target),
                     .goal = goal,
                     .emit = goal == GOAL_WHOLE ? request->options.emit : EMIT_IMAGE,
                     .inputs = request->inputs,
                     .lap_start = build_clock_ms()};
}

void build_free(Build *build)
{
    for (size_t i = 0; build->objects && i < build->slicing.slices.count; i++)
        buffer_free(&build->objects[i]);
    buffer_free(&build->output);
    arena_free(&build->arena);
    memset(&build->arena, 0, sizeof *build - offsetof(Build, arena));
}

gpulink_status build_run(Build *build, gpulink_log *log)
{
    build_free(build);
    build->link = (Link){.arena = &build->arena, .reporter = &build->reporter};
    /* The steps get a log of their own, so that warnings are seen even if the caller keeps none. */
    gpulink_log *own = build->reporter.log = gpulink_log_create();
    if (!own)
        return log_out_of_memory(log);
    gpulink_status status = arena_guard(&build->arena, own, run_steps, build);
    head_start_end(build);
    note_warnings(build);
    gpulink_log_append(log, own);
    gpulink_log_free(own);
    build->reporter.log = NULL;
    return status;
}
