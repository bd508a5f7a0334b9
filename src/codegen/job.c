/* The plugin's entry point, and the life of one job. */
#include "codegen/codegen.h"
#include "codegen/llvm/extras.h"
#include "codegen/llvm/lld.h"
#include "codegen/llvm/machine_passes.h"
#include "jobs/plugin.h"

#include <pthread.h>

struct Cleanup {
    void (*release)(void *object);
    void *object;
};

const char *codegen_llvm_version(Codegen *codegen)
{
    unsigned major, minor, patch;
    LLVMGetVersion(&major, &minor, &patch);
    return arena_printf(codegen->arena, "%u.%u.%u", major, minor, patch);
}

static Bytes job_tell_version(Codegen *codegen)
{
    return bytes_of_string(codegen_llvm_version(codegen));
}

static Bytes (*const job_functions[JOB_KIND_COUNT])(Codegen *) = {
    [JOB_COMPILE_PTX] = job_compile_ptx,
    [JOB_LINK_OBJECTS] = job_link_objects,
    [JOB_COMPILE_IR] = job_compile_ir,
    [JOB_READ_IR] = job_read_ir,
    [JOB_MAP_KERNELS] = job_map_kernels,
    [JOB_EMBED] = job_embed,
    [JOB_WRAP] = job_wrap,
    [JOB_ASSEMBLE] = job_assemble,
    [JOB_DISASSEMBLE] = job_disassemble,
    [JOB_TELL_VERSION] = job_tell_version,
};

const char *codegen_option(Codegen *codegen, const char *name, const char *fallback)
{
    const char *value = job_option(codegen->job, name);
    if (!value && !fallback)
        codegen_fail(codegen, GPULINK_ERROR_USAGE, "the compile job lacks the option '%s'", name);
    return value ? value : fallback;
}

OptionList codegen_option_list(Codegen *codegen, const char *name)
{
    OptionList list = {0};
    char *rest = arena_string(codegen->arena, codegen_option(codegen, name, ""));
    for (const char *item; (item = strsep(&rest, "\n"));) {
        if (*item)
            VECTOR_PUSH(codegen->arena, list, item);
    }
    return list;
}

const JobInput *codegen_inputs(Codegen *codegen, size_t count)
{
    if (codegen->job->input_count < count)
        codegen_fail(codegen, GPULINK_ERROR_USAGE, "the compile job lacks an input");
    return codegen->job->inputs;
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
    log_add(codegen->log, severity == LLVMDSError ? GPULINK_ERROR : GPULINK_WARNING,
            (Position){.file = codegen->llvm_file}, "%.*s", length, text);
    if (severity == LLVMDSError && codegen->reporter->error_count++ == 0)
        codegen->reporter->status = codegen->llvm_status;
    LLVMDisposeMessage(description);
}

typedef struct Run {
    Codegen codegen;
    Bytes request, output;
    gpulink_status status;
} Run;

static gpulink_status run_job(void *context)
{
    Run *run = context;
    Codegen *codegen = &run->codegen;
    Job *job = ARENA_NEW(codegen->arena, Job);
    if (!job_read(codegen->arena, run->request, job))
        codegen_fail(codegen, GPULINK_ERROR_MISSING_LIBRARY,
                     "the LLVM plugin is from gpulink " GPULINK_VERSION ", and does not match the library");
    codegen->job = job;
    codegen->cleanups.items = arena_grow(codegen->arena, NULL, &codegen->cleanups.capacity, sizeof(struct Cleanup));
    run->output = job_functions[job->kind](codegen);
    return codegen->reporter->status;
}

static void run_guarded(void *context)
{
    Run *run = context;
    run->status = arena_guard(run->codegen.arena, run->codegen.log, run_job, run);
}

static void release_all(Codegen *codegen)
{
    for (size_t i = codegen->cleanups.count; i-- > 0;)
        codegen->cleanups.items[i].release(codegen->cleanups.items[i].object);
    LLVMContextDispose(codegen->context); /* and with it every module */
}

static void prepare_process(void)
{
    codegen_register_targets();
    llvm_catch_fatal_errors();
    /* Reading a module with debug information would verify it, and of any fault say only that it is broken. */
    llvm_set_flag("disable-auto-upgrade-debug-info", true);
    llvm_prepare_to_skip_passes();
}

GPULINK_API PluginEntry gpulink_plugin_run;

bool gpulink_plugin_run(Bytes job, Buffer *result)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_process);
    gpulink_log *log = gpulink_log_create();
    if (!log) {
        result->failed = true;
        return true;
    }
    Arena arena = {0};
    Reporter reporter = {.log = log};
    Run run = {{NULL, &arena, &reporter, log, LLVMContextCreate(), GPULINK_ERROR_UNSUPPORTED}, job};
    LLVMContextSetDiagnosticHandler(run.codegen.context, report_llvm_diagnostic, &run.codegen);
    bool is_intact = llvm_run_until_fatal_error(run_guarded, &run, log);
    gpulink_status status = is_intact ? run.status : GPULINK_ERROR_COMPILER;
    job_write_result(status, log, status ? (Bytes){0} : run.output, result);
    /* What a fatal error left half built cannot be taken apart. A worker makes way for a new one. */
    if (is_intact)
        release_all(&run.codegen);
    arena_free(&arena);
    gpulink_log_free(log);
    return is_intact && lld_can_run();
}
