/* Inputs of LLVM IR, which one job links and compiles together. nvptx64 IR comes back as PTX, and any other as an
 * object. The job is told which names the other inputs use and define, so libraries give only what is missing. */
#include "pipeline/steps.h"

typedef struct IrJob {
    Build *build;
    const IrModules *modules;
    Piece *result;
    Buffer used, defined, kernels, members, message, answer;
} IrJob;

static void list_names(IrJob *job, const Unit *unit)
{
    VECTOR_EACH (symbol, unit->native_symbols) {
        if (!symbol->is_defined || unit->is_taken)
            buffer_printf(symbol->is_defined ? &job->defined : &job->used, "%s\n", symbol->name);
    }
    if (!unit->module)
        return;
    VECTOR_EACH (each, unit->module->symbols) {
        const Symbol *symbol = *each;
        if (symbol->linkage != LINKAGE_INTERNAL && (!symbol->is_defined || unit->is_taken))
            buffer_printf(symbol->is_defined ? &job->defined : &job->used, "%s\n", symbol->name);
    }
}

static gpulink_status run_through_cache(IrJob *ir_job, const Job *job)
{
    const Request *request = ir_job->build->request;
    gpulink_log *log = ir_job->build->reporter.log;
    JobControl control = request_job_control(request);
    if (!cache_is_on(&request->cache))
        return job_run(job, &control, log, &ir_job->answer);
    job_write(job, &ir_job->message);
    gpulink_status status = job_plugin_build_id(log, &ir_job->message);
    CacheKey key = key_add((CacheKey){0}, buffer_bytes(&ir_job->message));
    if (status != GPULINK_OK || cache_get(&request->cache, key, &ir_job->answer))
        return status;
    size_t diagnostics_before = gpulink_log_count(log);
    status = job_run(job, &control, log, &ir_job->answer);
    if (status == GPULINK_OK && gpulink_log_count(log) == diagnostics_before)
        cache_put(&request->cache, key, buffer_bytes(&ir_job->answer));
    return status;
}

static const char *joined_names(Arena *arena, const IrModules *modules)
{
    enum { MOST_NAMES = 4 };
    const char *names = modules->items[0].piece.name;
    for (size_t i = 1; i < MIN(modules->count, MOST_NAMES); i++)
        names = arena_printf(arena, "%s + %s", names, basename(modules->items[i].piece.name));
    return modules->count > MOST_NAMES ? arena_printf(arena, "%s + %zu more", names, modules->count - MOST_NAMES)
                                       : names;
}

static gpulink_status take_answer(IrJob *job)
{
    Build *build = job->build;
    Arena *arena = &build->arena;
    Reader reader = reader_at(buffer_bytes(&job->answer), 0);
    const char *form = (const char *)reader_field(&reader).data;
    Bytes bytes = reader_field(&reader);
    if (!*form)
        return GPULINK_OK;
    bytes.data = arena_copy(arena, bytes.data, bytes.size);
    bool is_ptx = string_equal(form, "ptx");
    Content content = is_ptx ? CONTENT_PTX : container_identify(bytes);
    if (!is_ptx && content != CONTENT_AMD_OBJECT && content != CONTENT_CPU_OBJECT)
        content = CONTENT_LISTING;
    const char *name = arena_printf(arena, "%s%s", joined_names(arena, job->modules), is_ptx ? " (as PTX)" : "");
    *job->result = (Piece){content, name, "", bytes};
    return GPULINK_OK;
}

static gpulink_status compile_modules(void *context)
{
    IrJob *job = context;
    Build *build = job->build;
    const Options *options = build->options;
    VECTOR_EACH (unit, build->link.units)
        list_names(job, *unit);
    VECTOR_EACH (unit, build->link.members)
        list_names(job, *unit);
    JobInput *inputs = ARENA_ARRAY(&build->arena, JobInput, job->modules->count);
    for (size_t i = 0; i < job->modules->count; i++) {
        const IrModule *module = &job->modules->items[i];
        inputs[i] = (JobInput){module->piece.name, module->piece.bytes};
        if (module->is_member)
            buffer_printf(&job->members, "%zu\n", i);
    }
    VECTOR_EACH (kernel, options->kernels)
        buffer_printf(&job->kernels, "%s\n", *kernel);
    if (job->kernels.failed || job->used.failed || job->defined.failed || job->members.failed)
        return log_out_of_memory(build->reporter.log);
    bool is_listing = options->emit == EMIT_ASM || options->emit == EMIT_LLVM;
    const JobOption own_options[] = {{"target", build->target ? build->target->name : NULL},
                                     {"emit", emit_name(is_listing ? options->emit : EMIT_OBJECT)},
                                     {"used", buffer_text(&job->used)},
                                     {"defined", buffer_text(&job->defined)},
                                     {"kernels", buffer_text(&job->kernels)},
                                     {"members", buffer_text(&job->members)}};
    JobOptions all = {0};
    for (size_t i = 0; i < COUNT_OF(own_options); i++)
        VECTOR_PUSH(&build->arena, all, own_options[i]);
    options_for_ir_jobs(&build->arena, options, &all);
    gpulink_status status =
        run_through_cache(job, &(Job){JOB_COMPILE_IR, all.items, all.count, inputs, job->modules->count});
    return status == GPULINK_OK ? take_answer(job) : status;
}

static gpulink_status run_guarded(IrJob *job, gpulink_status (*body)(void *context), const char *what)
{
    Build *build = job->build;
    gpulink_status status = arena_guard(&build->arena, build->reporter.log, body, job);
    Buffer *buffers[] = {&job->used, &job->defined, &job->kernels, &job->members, &job->message, &job->answer};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    build_lap(build, build->reporter.log, what);
    return status;
}

gpulink_status load_ir(Build *build, Piece *result)
{
    *result = (Piece){0};
    return run_guarded(&(IrJob){build, &build->ir_modules, result}, compile_modules, "compile LLVM IR");
}

static gpulink_status assemble(void *context)
{
    IrJob *job = context;
    Build *build = job->build;
    Piece *piece = job->result;
    const char *target = *piece->target || !build->target ? piece->target : build->target->name;
    if (!string_starts_with(target, "gfx"))
        return log_file_error(build->reporter.log, GPULINK_ERROR_NO_CODE, piece->name,
                              "this AMD assembly has no .amdgcn_target, so it needs an AMD GPU as the target");
    JobOptions options = {0};
    VECTOR_PUSH(&build->arena, options, (JobOption){"target", target});
    options_for_ir_jobs(&build->arena, build->options, &options);
    gpulink_status status = run_through_cache(
        job, &(Job){JOB_ASSEMBLE, options.items, options.count, &(JobInput){piece->name, piece->bytes}, 1});
    if (status == GPULINK_OK) {
        Bytes object = {arena_copy(&build->arena, job->answer.data, job->answer.size), job->answer.size};
        *piece = (Piece){CONTENT_AMD_OBJECT, piece->name, target, object};
    }
    return status;
}

gpulink_status load_assembly(Build *build, Piece *piece)
{
    return run_guarded(&(IrJob){build, .result = piece}, assemble, "assemble");
}
