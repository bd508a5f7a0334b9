#include "pipeline/origin.h"

static Position source_position(const Module *module, const SourceLine *loc)
{
    VECTOR_EACH (file, module->files) {
        if (file->number == loc->file)
            return (Position){file->name, loc->line, loc->column};
    }
    return (Position){0};
}

/* An inlined line names only the call that it came through. That call's own caller is in the last .loc for the call. */
static void find_source(const Symbol *function, const Statement *statement, Origin *origin)
{
    const Statement *first = function->function->body.items;
    const uint32_t *call = NULL;
    while (statement-- > first) {
        const SourceLine *loc = &statement->loc;
        if (statement->kind != STATEMENT_LOC ||
            (call && (loc->file != call[0] || loc->line != call[1] || loc->column != call[2])))
            continue;
        if (!call)
            origin->source = source_position(function->module, loc);
        call = loc->inlined_at;
        if (!call[1])
            return;
        origin->caller_count = MIN(origin->caller_count + 1, MAX_ORIGIN_CALLERS);
        origin->callers[origin->caller_count - 1] =
            source_position(function->module, &(SourceLine){call[0], call[1], call[2]});
    }
}

Origin origin_find(const Reporter *reporter, const Symbols *symbols, Place place)
{
    Origin origin = {.ptx = reporter_position(reporter, place)};
    VECTOR_EACH (symbol, *symbols) {
        for (size_t i = 0; symbol_is_code(*symbol) && i < (*symbol)->function->body.count; i++) {
            if ((*symbol)->function->body.items[i].place == place)
                find_source(*symbol, &(*symbol)->function->body.items[i], &origin);
        }
    }
    return origin;
}

void origin_add_notes(const Origin *origin, gpulink_log *log)
{
    if (origin->source.file)
        log_add(log, GPULINK_NOTE, origin->source, "that instruction was compiled from this line");
    for (size_t i = 0; i < origin->caller_count; i++)
        log_add(log, GPULINK_NOTE, origin->callers[i], "which was called from here");
}
