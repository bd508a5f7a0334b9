/* The plugin's entry point, and the life of one job. */
#include "codegen/codegen.h"
#include "codegen/lld.h"
#include "target/plugin.h"

#include <pthread.h>

struct Cleanup {
    void (*release)(void *object);
    void *object;
};

#pragma weak job_compile_ptx

static Bytes (*const job_functions[JOB_KIND_COUNT])(Codegen *) = {
    [JOB_COMPILE_PTX] = job_compile_ptx,
    [JOB_LINK_OBJECTS] = job_link_objects,
};

const char *codegen_option(Codegen *codegen, const char *name, const char *fallback)
{
    const char *value = job_option(codegen->job, name);
    if (!value && !fallback)
        codegen_fail(codegen, GPULINK_ERROR_USAGE, "the compile job lacks the option '%s'", name);
    return value ? value : fallback;
}

void codegen_fail(Codegen *codegen, gpulink_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report_verror(codegen->reporter, status, NULL, format, arguments);
    va_end(arguments);
    arena_fail(codegen->arena, codegen->reporter->status);
}

void codegen_fail_in(Codegen *codegen, gpulink_status status, const char *file, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_vadd(codegen->log, GPULINK_ERROR, (Position){.file = file}, format, arguments);
    va_end(arguments);
    arena_fail(codegen->arena, status);
}

void codegen_stop_on_error(Codegen *codegen)
{
    if (codegen->reporter->error_count)
        arena_fail(codegen->arena, codegen->reporter->status);
}

void codegen_defer(Codegen *codegen, void (*release)(void *object), void *object)
{
    /* The list always has room for one more, so that `object` is on it before an allocation can fail. */
    codegen->cleanups.items[codegen->cleanups.count++] = (struct Cleanup){release, object};
    if (codegen->cleanups.count == codegen->cleanups.capacity)
        codegen->cleanups.items =
            arena_grow(codegen->arena, codegen->cleanups.items, &codegen->cleanups.capacity, sizeof(struct Cleanup));
}

static void release_buffer(void *buffer)
{
    buffer_free(buffer);
}

Buffer *codegen_buffer(Codegen *codegen)
{
    Buffer *buffer = ARENA_NEW(codegen->arena, Buffer);
    codegen_defer(codegen, release_buffer, buffer);
    return buffer;
}

Bytes codegen_buffer_bytes(Codegen *codegen, const Buffer *buffer)
{
    if (buffer->failed)
        arena_fail(codegen->arena, GPULINK_ERROR_OUT_OF_MEMORY);
    return buffer_bytes(buffer);
}

/* Without a handler LLVM prints its errors and exits. */
static void report_llvm_diagnostic(LLVMDiagnosticInfoRef diagnostic, void *context)
{
    Codegen *codegen = context;
    LLVMDiagnosticSeverity severity = LLVMGetDiagInfoSeverity(diagnostic);
    if (severity != LLVMDSError && severity != LLVMDSWarning)
        return;
    char *description = LLVMGetDiagInfoDescription(diagnostic);
    const char *text = description, *no_place = "<unknown>:0:0: ";
    if (string_starts_with(text, no_place))
        text += strlen(no_place);
    int length = (int)strlen(text);
    while (length > 0 && text[length - 1] == '\n')
        length--;
    if (severity == LLVMDSError)
        report_error(codegen->reporter, codegen->llvm_status, NULL, "%.*s", length, text);
    else
        report_warning(codegen->reporter, NULL, "%.*s", length, text);
    LLVMDisposeMessage(description);
}

typedef struct Run {
    Codegen codegen;
    Bytes request, output;
} Run;

static gpulink_status run_job(void *context)
{
    Run *run = context;
    Codegen *codegen = &run->codegen;
    Job *job = ARENA_NEW(codegen->arena, Job);
    if (!job_read(codegen->arena, run->request, job) || !job_functions[job->kind])
        codegen_fail(codegen, GPULINK_ERROR_MISSING_LIBRARY,
                     "the LLVM plugin is from gpulink " GPULINK_VERSION ", and does not match the library");
    codegen->job = job;
    codegen->cleanups.items = arena_grow(codegen->arena, NULL, &codegen->cleanups.capacity, sizeof(struct Cleanup));
    run->output = job_functions[job->kind](codegen);
    return codegen->reporter->status;
}

GPULINK_API PluginEntry gpulink_plugin_run;

bool gpulink_plugin_run(Bytes job, Buffer *result)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, codegen_register_targets);
    gpulink_log *log = gpulink_log_create();
    if (!log) {
        result->failed = true;
        return true;
    }
    Arena arena = {0};
    Reporter reporter = {.log = log};
    Run run = {{NULL, &arena, &reporter, log, LLVMContextCreate(), GPULINK_ERROR_UNSUPPORTED}, job};
    LLVMContextSetDiagnosticHandler(run.codegen.context, report_llvm_diagnostic, &run.codegen);
    gpulink_status status = arena_guard(&arena, log, run_job, &run);
    job_write_result(status, log, status ? (Bytes){0} : run.output, result);
    for (size_t i = run.codegen.cleanups.count; i-- > 0;)
        run.codegen.cleanups.items[i].release(run.codegen.cleanups.items[i].object);
    LLVMContextDispose(run.codegen.context); /* and with it every module */
    arena_free(&arena);
    gpulink_log_free(log);
    return lld_can_run();
}
