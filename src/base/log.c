/* The list of diagnostics that a caller reads, and their text. */
#include "base/log.h"

#include "base/buffer.h"

#include <pthread.h>
#include <stdlib.h>

enum { EXCERPT_REACH = 100 }; /* bytes shown on each side of the caret: generated code has very long lines */

struct gpulink_log {
    pthread_mutex_t lock;
    Buffer entries; /* pointers; each diagnostic is one allocation with its strings */
    Buffer text;
    bool lost_entry;
};

static const gpulink_diagnostic lost = {GPULINK_ERROR, NULL, 0, 0, "out of memory", "error: out of memory\n"};

static gpulink_diagnostic **entries(const gpulink_log *log)
{
    return (gpulink_diagnostic **)log->entries.data;
}

static size_t entry_count(const gpulink_log *log)
{
    return log->entries.size / sizeof(gpulink_diagnostic *);
}

gpulink_log *gpulink_log_create(void)
{
    gpulink_log *log = calloc(1, sizeof *log);
    if (log)
        pthread_mutex_init(&log->lock, NULL);
    return log;
}

void gpulink_log_clear(gpulink_log *log)
{
    if (!log)
        return;
    pthread_mutex_lock(&log->lock);
    for (size_t i = 0; i < entry_count(log); i++)
        free(entries(log)[i]);
    buffer_free(&log->entries);
    buffer_free(&log->text);
    log->lost_entry = false;
    pthread_mutex_unlock(&log->lock);
}

void gpulink_log_free(gpulink_log *log)
{
    if (!log)
        return;
    gpulink_log_clear(log);
    pthread_mutex_destroy(&log->lock);
    free(log);
}

size_t gpulink_log_count(gpulink_log *log)
{
    if (!log)
        return 0;
    pthread_mutex_lock(&log->lock);
    size_t count = entry_count(log) + log->lost_entry;
    pthread_mutex_unlock(&log->lock);
    return count;
}

const gpulink_diagnostic *gpulink_log_get(gpulink_log *log, size_t index)
{
    if (!log)
        return NULL;
    pthread_mutex_lock(&log->lock);
    const gpulink_diagnostic *entry = NULL;
    if (index < entry_count(log))
        entry = entries(log)[index];
    else if (index == entry_count(log) && log->lost_entry)
        entry = &lost;
    pthread_mutex_unlock(&log->lock);
    return entry;
}

const char *gpulink_log_text(gpulink_log *log)
{
    if (!log)
        return "";
    pthread_mutex_lock(&log->lock);
    const char *text = log->lost_entry ? lost.text : buffer_text(&log->text);
    pthread_mutex_unlock(&log->lock);
    return text;
}

static gpulink_diagnostic *copy_diagnostic(const gpulink_diagnostic *original)
{
    const char *file = original->file ? original->file : "";
    gpulink_diagnostic *copy =
        malloc(sizeof *copy + strlen(original->message) + strlen(original->text) + strlen(file) + 3);
    if (!copy)
        return NULL;
    char *message = (char *)(copy + 1);
    char *text = stpcpy(message, original->message) + 1;
    char *name = stpcpy(text, original->text) + 1;
    stpcpy(name, file);
    *copy = *original;
    copy->message = message;
    copy->text = text;
    copy->file = original->file ? name : NULL;
    return copy;
}

/* NULL stands for a diagnostic that there was no memory to format. */
static void store(gpulink_log *log, const gpulink_diagnostic *diagnostic)
{
    gpulink_diagnostic *copy = diagnostic ? copy_diagnostic(diagnostic) : NULL;
    pthread_mutex_lock(&log->lock);
    if (copy) {
        buffer_append_string(&log->text, copy->text);
        buffer_append(&log->entries, &copy, sizeof copy);
    }
    log->lost_entry |= !copy || log->entries.failed || log->text.failed;
    if (log->entries.failed)
        free(copy);
    pthread_mutex_unlock(&log->lock);
}

/* Input may hold anything; a terminal must not obey it. */
static void append_printable(Buffer *text, Bytes bytes)
{
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = bytes.data[i];
        bool is_control = (byte < ' ' && byte != '\t' && byte != '\n') || byte == 0x7f;
        buffer_append(text, is_control ? "?" : (const char *)&byte, 1);
    }
}

static void append_excerpt(Buffer *text, Bytes line, uint32_t column)
{
    size_t caret = MIN(column ? column - 1 : 0, line.size);
    size_t first = caret > EXCERPT_REACH ? caret - EXCERPT_REACH : 0;
    append_printable(text, (Bytes){line.data + first, MIN(line.size, caret + EXCERPT_REACH) - first});
    buffer_append_string(text, "\n");
    if (!column)
        return;
    for (size_t i = first; i < caret; i++) {
        bool continues_character = (line.data[i] & 0xc0) == 0x80;
        if (!continues_character)
            buffer_append_string(text, line.data[i] == '\t' ? "\t" : " ");
    }
    buffer_append_string(text, "^\n");
}

static void append_text(Buffer *text, gpulink_severity severity, Position position, Bytes message)
{
    static const char *const severities[] = {"note", "warning", "error"};
    if (position.file) {
        append_printable(text, bytes_of_string(position.file));
        if (position.line)
            buffer_printf(text, ":%u", position.line);
        if (position.line && position.column)
            buffer_printf(text, ":%u", position.column);
        buffer_append_string(text, ": ");
    }
    buffer_printf(text, "%s: ", severities[severity]);
    append_printable(text, message);
    buffer_append_string(text, "\n");
    if (position.line_text.size)
        append_excerpt(text, position.line_text, position.column);
}

void log_vadd(gpulink_log *log, gpulink_severity severity, Position position, const char *format, va_list arguments)
{
    if (!log)
        return;
    Buffer message = {0}, text = {0};
    buffer_vprintf(&message, format, arguments);
    append_text(&text, severity, position, buffer_bytes(&message));
    gpulink_diagnostic diagnostic = {severity,        position.file,         position.line,
                                     position.column, buffer_text(&message), buffer_text(&text)};
    store(log, message.failed || text.failed ? NULL : &diagnostic);
    buffer_free(&message);
    buffer_free(&text);
}

void log_add(gpulink_log *log, gpulink_severity severity, Position position, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_vadd(log, severity, position, format, arguments);
    va_end(arguments);
}

gpulink_status log_error(gpulink_log *log, gpulink_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_vadd(log, GPULINK_ERROR, (Position){0}, format, arguments);
    va_end(arguments);
    return status;
}

gpulink_status log_file_error(gpulink_log *log, gpulink_status status, const char *file, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_vadd(log, GPULINK_ERROR, (Position){.file = file}, format, arguments);
    va_end(arguments);
    return status;
}

gpulink_status log_out_of_memory(gpulink_log *log)
{
    return log_error(log, GPULINK_ERROR_OUT_OF_MEMORY, "%s", lost.message);
}

void log_copy(gpulink_log *log, const gpulink_diagnostic *diagnostic)
{
    if (log)
        store(log, diagnostic);
}

void gpulink_log_append(gpulink_log *log, gpulink_log *other)
{
    for (size_t i = 0, count = gpulink_log_count(other); log && i < count; i++)
        store(log, gpulink_log_get(other, i));
}
