/* The function of compiler.h. */
#include "pipeline/compile.h"

static gpulink_status try_compiler(Request *request, gpulink_log *log, gpulink_compiler_info *info)
{
    Build build;
    Buffer dropped = {0};
    build_start(&build, request, request->targets.items, GOAL_CHECK);
    gpulink_status status = toolchain_open(&build, log);
    if (status == GPULINK_OK)
        status = compile_slice(&build, &(LiveSymbols){0}, EMIT_NOTHING, log, &dropped);
    if (status == GPULINK_OK && info)
        status = build.compiler->describe(&build, log, info);
    buffer_free(&dropped);
    build_free(&build);
    return status;
}

gpulink_status gpulink_compiler_open(const char *target, const char *const *options, gpulink_log *log,
                                     gpulink_compiler_info *info)
{
    Request request = {0};
    gpulink_status status = request_start(&request, target, options, log);
    if (status == GPULINK_OK && request.targets.count != 1)
        status = log_error(log, GPULINK_ERROR_USAGE, "gpulink_compiler_open needs exactly one target");
    if (status == GPULINK_OK)
        status = cache_configure("off", log, &request.cache);
    if (status == GPULINK_OK)
        status = try_compiler(&request, log, info);
    request_free(&request);
    return status;
}
