/* Where an instruction came from, for faults and for the checker's reports. */
#ifndef GPULINK_PIPELINE_ORIGIN_H
#define GPULINK_PIPELINE_ORIGIN_H

#include "base/reporter.h"
#include "ptx/ast.h"

enum { MAX_ORIGIN_CALLERS = 12 };

/* A position's `file` is NULL if it is unknown. */
typedef struct Origin {
    Position ptx;    /* in the user's input */
    Position source; /* what the nearest .loc says */
    /* The calls through which that line was inlined, innermost first. The outermost is always among them. */
    Position callers[MAX_ORIGIN_CALLERS];
    size_t caller_count;
} Origin;

/* The place is that of a statement of one of the symbols, or NULL. */
Origin origin_find(const Reporter *reporter, const Symbols *symbols, Place place);

/* Logs a note for the source line and for each caller. */
void origin_add_notes(const Origin *origin, gpulink_log *log);

#endif
