/* gpulink's own compilers, for AMD and the CPU. Both live in the LLVM plugin, which is known by its build id. */
#include "jobs/plugin.h"
#include "pipeline/compile.h"

#include <stdio.h>

static gpulink_status open_plugin(Toolchain *toolchain, const Build *build, gpulink_log *log)
{
    (void)build;
    Buffer id = {0};
    gpulink_status status = job_plugin_build_id(log, &id);
    toolchain->identity = key_add(toolchain_library_key(), buffer_bytes(&id));
    buffer_free(&id);
    return status;
}

static gpulink_status describe(const Build *build, gpulink_log *log, gpulink_compiler_info *info)
{
    PluginPath path;
    Buffer version = {0};
    JobControl control = request_job_control(build->request);
    gpulink_status status = plugin_find(log, &path);
    if (status == GPULINK_OK)
        status = job_run(&(Job){JOB_TELL_VERSION}, &control, log, &version);
    if (status == GPULINK_OK) {
        *info = (gpulink_compiler_info){.name = "LLVM"};
        snprintf(info->version, sizeof info->version, "%s", buffer_text(&version));
        snprintf(info->path, sizeof info->path, "%s", path.file);
    }
    buffer_free(&version);
    return status;
}

static void expect_jobs(const Build *build)
{
    (void)build;
    job_prepare_worker(NULL);
}

static void prepare_job(Compilation *compilation, const Symbols *symbols)
{
    VECTOR_EACH (symbol, *symbols) {
        if (symbol_is_code(*symbol) && (*symbol)->is_defined)
            ptx_check_support(&compilation->arena, &compilation->reporter, *symbol,
                              compilation->build->target->processor);
    }
    OutputModule module = output_module_merge(symbols);
    if (!compilation->reporter.error_count)
        compilation_add_module(compilation, &module, false);
}

/* Only gpulink's own device loads a lazy program, so its code may count on that device's runtime. */
static void prepare_amd_job(Compilation *compilation, const Symbols *symbols)
{
    if (compilation->build->goal == GOAL_LAZY)
        VECTOR_PUSH(&compilation->arena, compilation->options, (JobOption){"own_device", "1"});
    prepare_job(compilation, symbols);
}

/* Wide code takes about as long to compile for a label as for twenty instructions. The text has one on each line. */
static size_t weight_of(Bytes text)
{
    enum { LABEL_WEIGHT = 20 };
    size_t weight = 0;
    for (size_t i = 1; i < text.size; i++)
        weight += text.data[i] != '\n' ? 0 : text.data[i - 1] == ':' ? LABEL_WEIGHT : 1;
    return weight;
}

/* Nobody has asked for a job in the background, so it must neither keep a core busy for long nor hold up the end of the
 * process. In this process it could not be stopped, so there it must be small enough to end within seconds. */
static bool suit_to_background(const Compilation *compilation, JobControl *control)
{
    enum { TIME_LIMIT_MS = 60 * 1000, HEAVIEST_UNSTOPPABLE = 8000 };
    control->is_background = true;
    control->cancelled = compilation->tier.cancelled;
    if (!control->time_limit_ms)
        control->time_limit_ms = TIME_LIMIT_MS;
    return !control->in_process || weight_of(compilation->job.inputs[0].bytes) <= HEAVIEST_UNSTOPPABLE;
}

static gpulink_status run_job(Compilation *compilation)
{
    JobControl control = request_job_control(compilation->build->request);
    if (compilation->tier.cancelled && !suit_to_background(compilation, &control))
        return job_report_cancelled(compilation->job_log);
    return job_run(&compilation->job, &control, compilation->job_log, compilation->output);
}

const Compiler amd_compiler = {
    .emits = ~0u,
    .makes_objects = true,
    .open = open_plugin,
    .expect_jobs = expect_jobs,
    .describe = describe,
    .prepare_job = prepare_amd_job,
    .run_job = run_job,
};

const Compiler cpu_compiler = {
    .emits = ~0u,
    .makes_objects = true,
    .has_tiers = true,
    .open = open_plugin,
    .expect_jobs = expect_jobs,
    .describe = describe,
    .prepare_job = prepare_job,
    .run_job = run_job,
};
