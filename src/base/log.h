/* Writing to a gpulink_log. Every function accepts a NULL log, and any thread may call it. */
#ifndef GPULINK_BASE_LOG_H
#define GPULINK_BASE_LOG_H

#include "base/common.h"

#include <stdarg.h>

typedef struct Position {
    const char *file;      /* may be NULL */
    uint32_t line, column; /* 0 where unknown */
    Bytes line_text;       /* without its line end; may be empty */
} Position;

void log_vadd(gpulink_log *log, gpulink_severity severity, Position position, const char *format, va_list arguments);
void log_add(gpulink_log *log, gpulink_severity severity, Position position, const char *format, ...) PRINTF_LIKE(4);

/* These log an error and return its status. */
gpulink_status log_error(gpulink_log *log, gpulink_status status, const char *format, ...) PRINTF_LIKE(3);
gpulink_status log_file_error(gpulink_log *log, gpulink_status status, const char *file, const char *format, ...)
    PRINTF_LIKE(4);
gpulink_status log_out_of_memory(gpulink_log *log);

/* Adds a copy of one diagnostic. */
void log_copy(gpulink_log *log, const gpulink_diagnostic *diagnostic);

#endif
