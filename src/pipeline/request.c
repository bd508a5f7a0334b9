/* Checks and copies a caller's arguments. Inputs are not parsed here, since the cache may make that needless. */
#include "pipeline/request.h"

#include "base/bounds.h"
#include "base/file.h"
#include "base/parallel.h"
#include "pipeline/lazy_image.h"

typedef struct Call {
    Request *request;
    gpulink_log *log;
    const char *targets;
    const char *const *options;
    const gpulink_input *input;
} Call;

static gpulink_status parse_targets(Request *request, const char *names, gpulink_log *log)
{
    for (char *rest = arena_string(&request->arena, names); rest;) {
        Target target;
        gpulink_status status = target_parse(strsep(&rest, ","), log, &target);
        if (status != GPULINK_OK)
            return status;
        VECTOR_EACH (earlier, request->targets) {
            if (string_equal(earlier->name, target.name))
                return log_error(log, GPULINK_ERROR_USAGE, "the target %s is named twice", target.name);
        }
        VECTOR_PUSH(&request->arena, request->targets, target);
    }
    return GPULINK_OK;
}

/* GPULINK_CHECK is for all that a program does, but the option is for this link, and would be lost on it. */
static gpulink_status refuse_idle_check(const Call *call)
{
    bool is_asked = false, has_cpu = !call->request->targets.count;
    for (const char *const *word = call->options; word && *word; word++)
        is_asked |= string_equal(*word, "check") || string_equal(*word, "check=1");
    VECTOR_EACH (target, call->request->targets)
        has_cpu |= target->processor == PROCESSOR_CPU;
    if (is_asked && !has_cpu)
        return log_error(call->log, GPULINK_ERROR_USAGE,
                         "only code for the CPU can check its accesses, and the target is %s", call->targets);
    return GPULINK_OK;
}

static gpulink_status start(void *context)
{
    const Call *call = context;
    Request *request = call->request;
    gpulink_status status = options_from_environment(&request->arena, &request->options, call->log);
    for (const char *const *word = call->options; word && *word && status == GPULINK_OK; word++)
        status = options_add(&request->arena, &request->options, *word, call->log);
    if (status == GPULINK_OK && call->targets)
        status = parse_targets(request, call->targets, call->log);
    if (status == GPULINK_OK)
        status = refuse_idle_check(call);
    if (status == GPULINK_OK)
        status = cache_configure(request->options.cache, call->log, &request->cache);
    request->threads = request->options.threads;
    if (status == GPULINK_OK && !request->threads)
        status = parallel_thread_count(call->log, &request->threads);
    return status;
}

gpulink_status request_start(Request *request, const char *targets, const char *const *options, gpulink_log *log)
{
    Call call = {request, log, .targets = targets, .options = options};
    return arena_guard(&request->arena, log, start, &call);
}

static gpulink_status take_bytes(Request *request, const gpulink_input *given, gpulink_log *log, Input *input)
{
    if (given->data && given->size > LIMIT_INPUT_BYTES)
        return log_file_error(log, GPULINK_ERROR_LIMIT, input->name, "an input may have at most %llu MiB",
                              LIMIT_INPUT_BYTES >> 20);
    input->is_borrowed = given->data && request->borrows_inputs;
    if (input->is_borrowed) {
        input->bytes = (Bytes){given->data, given->size};
        return GPULINK_OK;
    }
    VECTOR_PUSH(&request->arena, request->storage, (Buffer){0});
    Buffer *copy = &request->storage.items[request->storage.count - 1];
    gpulink_status status = GPULINK_OK;
    if (given->data)
        buffer_append(copy, given->data, given->size);
    else
        status = file_read(given->name, log, copy);
    input->bytes = buffer_bytes(copy);
    return status == GPULINK_OK && copy->failed ? log_out_of_memory(log) : status;
}

static gpulink_status add(void *context)
{
    const Call *call = context;
    Request *request = call->request;
    Arena *arena = &request->arena;
    if (!call->input || (!call->input->data && !call->input->name))
        return log_error(call->log, GPULINK_ERROR_USAGE, "an input needs data or the name of a file");
    const char *name = call->input->name ? arena_string(arena, call->input->name)
                                         : arena_printf(arena, "input %zu", request->inputs.count + 1);
    Input input = {name};
    gpulink_status status = take_bytes(request, call->input, call->log, &input);
    if (status != GPULINK_OK)
        return status;
    if (!input.bytes.size)
        return log_file_error(call->log, GPULINK_ERROR_FORMAT, name, "the input is empty");
    if (lazy_image_is(input.bytes))
        return lazy_image_read(request, &input, call->log);
    VECTOR_PUSH(arena, request->inputs, input);
    return GPULINK_OK;
}

gpulink_status request_add(Request *request, const gpulink_input *input, gpulink_log *log)
{
    Call call = {request, log, .input = input};
    return arena_guard(&request->arena, log, add, &call);
}

void request_free(Request *request)
{
    VECTOR_EACH (buffer, request->storage)
        buffer_free(buffer);
    arena_free(&request->arena);
}

JobControl request_job_control(const Request *request)
{
    return (JobControl){.in_process = request->options.in_process,
                        .time_limit_ms = request->options.time_limit_ms,
                        .cancelled = &request->cancelled};
}

gpulink_status request_check_cancelled(const Request *request, gpulink_log *log)
{
    return request->cancelled ? job_report_cancelled(log) : GPULINK_OK;
}
