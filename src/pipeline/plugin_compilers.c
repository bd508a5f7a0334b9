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

static gpulink_status run_job(Compilation *compilation)
{
    JobControl control = request_job_control(compilation->build->request);
    control.is_background = compilation->tier.cancelled;
    if (control.is_background)
        control.cancelled = compilation->tier.cancelled;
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
