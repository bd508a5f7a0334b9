/* Making, reading, joining and optimising modules. */
#include "codegen/codegen.h"
#include "codegen/llvm/extras.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Linker.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdlib.h>

static void release_message(void *message)
{
    LLVMDisposeMessage(message);
}

const char *codegen_keep_message(Codegen *codegen, char *message)
{
    codegen_defer(codegen, release_message, message);
    return message ? message : "";
}

void codegen_set_machine(LLVMModuleRef module, LLVMTargetMachineRef machine)
{
    char *triple = LLVMGetTargetMachineTriple(machine);
    LLVMSetTarget(module, triple);
    LLVMDisposeMessage(triple);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
    LLVMSetModuleDataLayout(module, layout);
    LLVMDisposeTargetData(layout);
}

LLVMModuleRef codegen_module(Codegen *codegen, const char *name, LLVMTargetMachineRef machine)
{
    LLVMModuleRef module = LLVMModuleCreateWithNameInContext(name, codegen->context);
    codegen_set_machine(module, machine);
    return module;
}

LLVMModuleRef codegen_clone_module(Codegen *codegen, LLVMModuleRef module)
{
    (void)codegen; /* whose context owns the clone */
    return LLVMCloneModule(module);
}

static void release_builder(void *builder)
{
    LLVMDisposeBuilder(builder);
}

LLVMBuilderRef codegen_builder(Codegen *codegen)
{
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(codegen->context);
    codegen_defer(codegen, release_builder, builder);
    return builder;
}

/* Newer bitcode may parse and yet mean something else, so it is never tried. */
static void refuse_newer_bitcode(Codegen *codegen, JobInput input)
{
    const char *producer = codegen_keep_message(codegen, llvm_bitcode_producer(input.bytes));
    if (!string_starts_with(producer, "LLVM") || strtol(producer + strlen("LLVM"), NULL, 10) <= GPULINK_LLVM_MAJOR)
        return;
    codegen_fail_in(codegen, GPULINK_ERROR_UNSUPPORTED, input.name,
                    "this bitcode is from LLVM %s, which is newer than gpulink's LLVM %s; its text may do instead",
                    producer + strlen("LLVM"), codegen_llvm_version(codegen));
}

LLVMModuleRef codegen_parse_module(Codegen *codegen, JobInput input, bool lazily)
{
    refuse_newer_bitcode(codegen, input);
    LLVMModuleRef module;
    gpulink_status status = llvm_parse_module(codegen->context, input.name, input.bytes, lazily, codegen->log, &module);
    if (status)
        arena_fail(codegen->arena, status);
    codegen_stop_on_error(codegen);
    return module;
}

static void link_with(Codegen *codegen, LLVMBool (*link)(LLVMModuleRef, LLVMModuleRef), LLVMModuleRef destination,
                      LLVMModuleRef source)
{
    gpulink_status usual = codegen->llvm_status;
    codegen->llvm_status = GPULINK_ERROR_LINK;
    bool failed = link(destination, source);
    codegen->llvm_status = usual;
    codegen_stop_on_error(codegen);
    if (failed)
        codegen_fail(codegen, GPULINK_ERROR_LINK, "LLVM cannot link the modules");
}

void codegen_link_modules(Codegen *codegen, LLVMModuleRef destination, LLVMModuleRef source)
{
    link_with(codegen, LLVMLinkModules2, destination, source);
}

void codegen_link_library(Codegen *codegen, LLVMModuleRef destination, LLVMModuleRef source)
{
    link_with(codegen, llvm_link_library, destination, source);
}

void codegen_link_needed(Codegen *codegen, LLVMModuleRef destination, LLVMModuleRef source)
{
    link_with(codegen, llvm_link_needed, destination, source);
}

void codegen_add_section(Codegen *codegen, LLVMModuleRef module, const char *section, Bytes bytes, unsigned alignment)
{
    LLVMValueRef contents = LLVMConstStringInContext2(codegen->context, (const char *)bytes.data, bytes.size, true);
    LLVMValueRef global = llvm_add_retained_global(module, contents);
    LLVMSetSection(global, section);
    LLVMSetAlignment(global, alignment);
}

const char *codegen_find_fault(Codegen *codegen, LLVMModuleRef module)
{
    char *message = NULL;
    bool is_broken = LLVMVerifyModule(module, LLVMReturnStatusAction, &message);
    codegen_keep_message(codegen, message);
    for (size_t length = strlen(message); length > 0 && message[length - 1] == '\n';)
        message[--length] = 0;
    return is_broken ? message : NULL;
}

void codegen_verify(Codegen *codegen, LLVMModuleRef module)
{
    const char *fault = codegen_find_fault(codegen, module);
    if (fault)
        codegen_fail(codegen, GPULINK_ERROR_COMPILER, "gpulink generated invalid LLVM IR; please report this: %.2000s",
                     fault);
}

static void release_error_message(void *message)
{
    LLVMDisposeErrorMessage(message);
}

static void finish_passes(Codegen *codegen, LLVMPassBuilderOptionsRef options, LLVMErrorRef error)
{
    LLVMDisposePassBuilderOptions(options);
    if (error) {
        char *message = LLVMGetErrorMessage(error);
        codegen_defer(codegen, release_error_message, message);
        codegen_fail(codegen, GPULINK_ERROR_COMPILER, "LLVM cannot run its passes: %s", message);
    }
    codegen_stop_on_error(codegen);
}

void codegen_run_passes(Codegen *codegen, LLVMModuleRef module, LLVMTargetMachineRef machine, const char *pipeline)
{
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    finish_passes(codegen, options, LLVMRunPasses(module, pipeline, machine, options));
}

void codegen_run_function_passes(Codegen *codegen, LLVMValueRef function, LLVMTargetMachineRef machine,
                                 const char *pipeline)
{
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    finish_passes(codegen, options, LLVMRunPassesOnFunction(function, pipeline, machine, options));
}
