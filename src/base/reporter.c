#include "base/reporter.h"

const Source *reporter_add_source(Reporter *reporter, Arena *arena, const char *name, Bytes text)
{
    Source *source = ARENA_NEW(arena, Source);
    *source = (Source){arena_string(arena, name), arena_copy(arena, text.data, text.size), text.size};
    VECTOR_PUSH(arena, reporter->sources, source);
    return source;
}

const Source *reporter_source(const Reporter *reporter, Place place)
{
    VECTOR_EACH (source, reporter->sources) {
        if ((uintptr_t)place - (uintptr_t)(*source)->text <= (*source)->size)
            return *source;
    }
    return NULL;
}

Position reporter_position(const Reporter *reporter, Place place)
{
    const Source *source = reporter_source(reporter, place);
    if (!source)
        return (Position){0};
    Position position = {.file = source->name, .line = 1};
    const char *start = source->text;
    for (const char *end; (end = memchr(start, '\n', (size_t)(place - start))); start = end + 1)
        position.line++;
    position.column = (uint32_t)(place - start) + 1;
    position.line_text = (Bytes){(const uint8_t *)start, strcspn(start, "\r\n")};
    return position;
}

static void report(Reporter *reporter, gpulink_severity severity, Place place, const char *format, va_list arguments)
{
    if (reporter->log && reporter->error_count <= REPORTER_MAX_ERRORS)
        log_vadd(reporter->log, severity, reporter_position(reporter, place), format, arguments);
}

void report_verror(Reporter *reporter, gpulink_status status, Place place, const char *format, va_list arguments)
{
    if (reporter->error_count++ == 0)
        reporter->status = status;
    if (reporter->error_count == REPORTER_MAX_ERRORS + 1)
        log_add(reporter->log, GPULINK_NOTE, (Position){0}, "further errors are not shown");
    report(reporter, GPULINK_ERROR, place, format, arguments);
}

void report_error(Reporter *reporter, gpulink_status status, Place place, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report_verror(reporter, status, place, format, arguments);
    va_end(arguments);
}

void report_warning(Reporter *reporter, Place place, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(reporter, GPULINK_WARNING, place, format, arguments);
    va_end(arguments);
}

void report_note(Reporter *reporter, Place place, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(reporter, GPULINK_NOTE, place, format, arguments);
    va_end(arguments);
}
