/* The two jobs that put device code into a host module: as data for a later link, or with the code that registers it.
 */
#include "codegen/offload/registration.h"
#include "codegen/offload/user_module.h"
#include "target/cpu_level.h"

#include <stdlib.h>

typedef struct HostModule {
    LLVMModuleRef module;
    LLVMTargetMachineRef machine;
} HostModule;

/* A host program may run anywhere, so it gets the oldest processor, unless its functions ask for more. */
static HostModule open_host_module(Codegen *codegen, JobInput input)
{
    LLVMModuleRef module = user_module_read(codegen, input);
    if (user_module_family(module) == FAMILY_UNSTATED)
        codegen_set_machine(module, codegen_machine(codegen, codegen_machine_spec(codegen, cpu_level_at(0)->target)));
    MachineSpec spec = {arena_string(codegen->arena, LLVMGetTarget(module)), user_module_host_processor(module),
                        .level = LLVMCodeGenLevelDefault};
    if (!spec.processor)
        codegen_fail_in(codegen, GPULINK_ERROR_UNSUPPORTED, input.name,
                        "a host module must be for x86-64 Linux or AArch64 Linux, not '%s'", spec.triple);
    return (HostModule){module, codegen_machine(codegen, spec)};
}

Bytes job_embed(Codegen *codegen)
{
    const JobInput *inputs = codegen_inputs(codegen, 2);
    HostModule host = open_host_module(codegen, inputs[0]);
    registration_embed(host.module, inputs[1].bytes);
    return codegen_emit(codegen, host.module, host.machine, codegen_emit_option(codegen));
}

static Runtime runtime_option(Codegen *codegen)
{
    const char *name = codegen_option(codegen, "runtime", NULL);
    return string_equal(name, "cuda") ? RUNTIME_CUDA : string_equal(name, "hip") ? RUNTIME_HIP : RUNTIME_OPENMP;
}

/* The runtimes know a kernel or a variable by the address of something that stands for it in the host. */
static Handle define_handle(Codegen *codegen, LLVMModuleRef module, const char *name, uint64_t size)
{
    enum { SHADOW_ALIGNMENT = 16 };
    const char *symbol = arena_printf(codegen->arena, "%s%s", codegen_option(codegen, "handles", NULL), name);
    LLVMTypeRef type = LLVMArrayType2(LLVMInt8TypeInContext(codegen->context), MAX(size, 1));
    Value earlier = user_module_find(module, symbol);
    if (earlier && !LLVMIsDeclaration(earlier))
        codegen_fail(codegen, GPULINK_ERROR_LINK, "the handle '%s' is defined already; choose another prefix", symbol);
    Value handle = LLVMAddGlobal(module, type, "");
    LLVMSetInitializer(handle, LLVMConstNull(type));
    LLVMSetAlignment(handle, size ? SHADOW_ALIGNMENT : 1);
    if (earlier) {
        LLVMReplaceAllUsesWith(earlier, handle);
        (LLVMIsAFunction(earlier) ? LLVMDeleteFunction : LLVMDeleteGlobal)(earlier);
    }
    LLVMSetValueName2(handle, symbol, strlen(symbol));
    return (Handle){handle, name, size};
}

static void define_handles(Codegen *codegen, LLVMModuleRef module, Registration *registration)
{
    OptionList kernels = codegen_option_list(codegen, "kernels"), variables = codegen_option_list(codegen, "variables");
    Handle *handles = ARENA_ARRAY(codegen->arena, Handle, kernels.count + variables.count);
    registration->handles = handles;
    VECTOR_EACH (kernel, kernels)
        handles[registration->handle_count++] = define_handle(codegen, module, *kernel, 0);
    VECTOR_EACH (variable, variables) {
        char *name;
        uint64_t size = strtoull(*variable, &name, 10);
        handles[registration->handle_count++] = define_handle(codegen, module, name + (*name == ' '), size);
    }
}

Bytes job_wrap(Codegen *codegen)
{
    const JobInput *inputs = codegen_inputs(codegen, 2);
    HostModule host = open_host_module(codegen, inputs[0]);
    size_t count = codegen->job->input_count - 1;
    Bytes *images = ARENA_ARRAY(codegen->arena, Bytes, count);
    for (size_t i = 0; i < count; i++)
        images[i] = inputs[i + 1].bytes;
    Registration registration = {runtime_option(codegen), images, count};
    if (job_option(codegen->job, "handles"))
        define_handles(codegen, host.module, &registration);
    registration_drop_embedded(host.module);
    const char *problem = codegen_keep_message(codegen, registration_add(host.module, &registration));
    if (*problem)
        codegen_fail(codegen, GPULINK_ERROR_COMPILER, "LLVM cannot wrap the images: %s", problem);
    codegen_verify(codegen, host.module);
    return codegen_emit(codegen, host.module, host.machine, codegen_emit_option(codegen));
}
