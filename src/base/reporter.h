/* Diagnostics about text. A place is a pointer into the text of a source that the reporter knows, so syntax trees
 * carry one word for it, and lines are counted only when something is reported. */
#ifndef GPULINK_BASE_REPORTER_H
#define GPULINK_BASE_REPORTER_H

#include "base/arena.h"
#include "base/log.h"

typedef const char *Place;

typedef struct Source {
    const char *name;
    const char *text; /* followed by a NUL that `size` leaves out */
    size_t size;
} Source;

/* Set `log` and leave the rest zero. A copy may report from another thread, or to another log. */
typedef struct Reporter {
    gpulink_log *log;
    VECTOR(const Source *) sources;
    gpulink_status status; /* of the first error */
    size_t error_count;
} Reporter;

/* Copies the name and the text into the arena. */
const Source *reporter_add_source(Reporter *reporter, Arena *arena, const char *name, Bytes text);

/* NULL and a zero position for a place in no source. */
const Source *reporter_source(const Reporter *reporter, Place place);
Position reporter_position(const Reporter *reporter, Place place);

/* Past REPORTER_MAX_ERRORS, errors are counted and nothing more is logged. */
enum { REPORTER_MAX_ERRORS = 200 };
void report_error(Reporter *reporter, gpulink_status status, Place place, const char *format, ...) PRINTF_LIKE(4);
void report_verror(Reporter *reporter, gpulink_status status, Place place, const char *format, va_list arguments);
void report_warning(Reporter *reporter, Place place, const char *format, ...) PRINTF_LIKE(3);
void report_note(Reporter *reporter, Place place, const char *format, ...) PRINTF_LIKE(3);

#endif
