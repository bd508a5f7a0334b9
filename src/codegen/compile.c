/* The job that compiles one slice of PTX. */
#include "codegen/backends.h"
#include "ptx/ptx.h"

Bytes job_compile_ptx(Codegen *codegen)
{
    if (codegen->job->input_count != 1)
        codegen_fail(codegen, GPULINK_ERROR_USAGE, "a PTX job takes one input");
    const JobInput *input = codegen->job->inputs;
    const Source *source =
        reporter_add_source(codegen->reporter, codegen->arena, input->name ? input->name : "slice", input->bytes);
    const Module *slice = ptx_parse(codegen->arena, codegen->reporter, source);
    codegen_stop_on_error(codegen);
    bool is_cpu = string_starts_with(codegen_option(codegen, "target", NULL), "cpu");
    return is_cpu ? cpu_compile(codegen, slice) : amdgpu_compile(codegen, slice);
}
