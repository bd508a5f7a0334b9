/* Jobs and their results as bytes. The library and the plugin both hold this code. */
#include "jobs/job.h"

#include "base/log.h"

const char *job_option(const Job *job, const char *name)
{
    for (size_t i = 0; i < job->option_count; i++) {
        if (job->options[i].value && string_equal(job->options[i].name, name))
            return job->options[i].value;
    }
    return NULL;
}

bool job_is_cancelled(const JobControl *control)
{
    return control->cancelled && atomic_load(control->cancelled);
}

gpulink_status job_report_cancelled(gpulink_log *log)
{
    return log_error(log, GPULINK_ERROR_CANCELLED, "the link was cancelled");
}

static void write_string(Buffer *message, const char *text)
{
    buffer_append_field(message, bytes_of_string(text ? text : ""));
}

static const char *read_string(Reader *reader)
{
    return (const char *)reader_field(reader).data;
}

static const char *read_optional_string(Reader *reader)
{
    const char *text = read_string(reader);
    return *text ? text : NULL;
}

void job_write(const Job *job, Buffer *message)
{
    write_string(message, GPULINK_VERSION);
    buffer_append_u32(message, job->kind);
    uint64_t present = 0;
    for (size_t i = 0; i < job->option_count; i++)
        present += job->options[i].value != NULL;
    buffer_append_u64(message, present);
    for (size_t i = 0; i < job->option_count; i++) {
        if (job->options[i].value) {
            write_string(message, job->options[i].name);
            write_string(message, job->options[i].value);
        }
    }
    buffer_append_u64(message, job->input_count);
    for (size_t i = 0; i < job->input_count; i++) {
        write_string(message, job->inputs[i].name);
        buffer_append_field(message, job->inputs[i].bytes);
    }
}

/* Every item takes at least a byte, which bounds what a damaged count can allocate. */
static size_t read_count(Reader *reader)
{
    uint64_t count = reader_u64(reader);
    reader->failed |= count > reader->rest.size;
    return reader->failed ? 0 : count;
}

bool job_read(Arena *arena, Bytes message, Job *job)
{
    Reader reader = reader_at(message, 0);
    if (!string_equal(read_string(&reader), GPULINK_VERSION))
        return false;
    uint32_t kind = reader_u32(&reader);
    size_t option_count = read_count(&reader);
    JobOption *options = ARENA_ARRAY(arena, JobOption, option_count);
    for (size_t i = 0; i < option_count; i++) {
        options[i].name = read_string(&reader);
        options[i].value = read_string(&reader);
    }
    size_t input_count = read_count(&reader);
    JobInput *inputs = ARENA_ARRAY(arena, JobInput, input_count);
    for (size_t i = 0; i < input_count; i++) {
        inputs[i].name = read_optional_string(&reader);
        inputs[i].bytes = reader_field(&reader);
    }
    *job = (Job){(JobKind)kind, options, option_count, inputs, input_count};
    return !reader.failed && kind < JOB_KIND_COUNT;
}

void job_write_result(gpulink_status status, gpulink_log *diagnostics, Bytes output, Buffer *message)
{
    size_t count = gpulink_log_count(diagnostics);
    buffer_append_u32(message, status);
    buffer_append_u64(message, count);
    for (size_t i = 0; i < count; i++) {
        const gpulink_diagnostic *diagnostic = gpulink_log_get(diagnostics, i);
        buffer_append_u32(message, diagnostic->severity);
        write_string(message, diagnostic->file);
        buffer_append_u32(message, diagnostic->line);
        buffer_append_u32(message, diagnostic->column);
        write_string(message, diagnostic->message);
        write_string(message, diagnostic->text);
    }
    buffer_append_field(message, output);
}

gpulink_status job_read_result(Bytes message, gpulink_log *log, Bytes *output)
{
    Reader reader = reader_at(message, 0);
    gpulink_status status = (gpulink_status)reader_u32(&reader);
    for (size_t count = read_count(&reader); count > 0 && !reader.failed; count--) {
        gpulink_diagnostic diagnostic;
        uint32_t severity = reader_u32(&reader);
        diagnostic.severity = (gpulink_severity)MIN(severity, GPULINK_ERROR);
        diagnostic.file = read_optional_string(&reader);
        diagnostic.line = reader_u32(&reader);
        diagnostic.column = reader_u32(&reader);
        diagnostic.message = read_string(&reader);
        diagnostic.text = read_string(&reader);
        if (!reader.failed)
            log_copy(log, &diagnostic);
    }
    *output = reader_field(&reader);
    return reader.failed ? log_error(log, GPULINK_ERROR_COMPILER, "the compiler's answer is damaged") : status;
}
