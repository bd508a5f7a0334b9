#include "pipeline/build.h"

const Compiler *compiler_for(const Target *target)
{
    static const Compiler *const compilers[] = {
        [PROCESSOR_NVIDIA] = &nvidia_compiler, [PROCESSOR_AMD] = &amd_compiler, [PROCESSOR_CPU] = &cpu_compiler};
    static const Compiler any_compiler = {.accepts = ptxas_accepts};
    return target ? compilers[target->processor] : &any_compiler;
}

unsigned stand_in_capability(const Build *build)
{
    return build->target && !build->compiler->is_for_nvidia ? build->options->capability : 0;
}

CacheKey toolchain_library_key(void)
{
    static const char anchor;
    return key_add_loaded_file((CacheKey){0}, &anchor);
}

gpulink_status toolchain_open(Build *build, gpulink_log *log)
{
    Toolchain *toolchain = &build->toolchain;
    if (toolchain->is_open)
        return GPULINK_OK;
    gpulink_status status = build->compiler->open(toolchain, build, log);
    toolchain->is_open = status == GPULINK_OK;
    return status;
}

gpulink_status toolchain_identify(Build *build, gpulink_log *log, CacheKey *identity)
{
    if (!build->toolchain.is_open && build->compiler->recall &&
        build->compiler->recall(&build->toolchain, build, identity))
        return GPULINK_OK;
    gpulink_status status = toolchain_open(build, log);
    *identity = build->toolchain.identity;
    return status;
}
