/* The names under which a function's own symbols are printed. After the linker has renamed and inlined, a symbol's
 * own name may hide another that is used within its scope; it then gets a suffix. */
#ifndef GPULINK_PTX_LOCAL_NAMES_H
#define GPULINK_PTX_LOCAL_NAMES_H

#include "ptx/ast.h"

/* Set `arena` and leave the rest zero. */
typedef struct LocalNames {
    Arena *arena;
    Map uses;
    VECTOR(size_t *) claims; /* the counters that visible symbols have raised; NULL begins a scope */
    const char **by_index;
    uint32_t count, suffixes;
} LocalNames;

/* Keeps every local name clear of a module's symbol. */
void local_names_reserve(LocalNames *names, const char *name);

/* Names the parameters and labels, in a scope that the caller ends. */
void local_names_begin_function(LocalNames *names, const Function *function);
void local_names_begin_scope(LocalNames *names);
void local_names_end_scope(LocalNames *names);
void local_names_declare(LocalNames *names, const Symbol *symbol);

/* For any symbol. */
static inline const char *local_names_get(const LocalNames *names, const Symbol *symbol)
{
    if (!symbol->in_function)
        return symbol->definition->name;
    return symbol->index < names->count && names->by_index[symbol->index] ? names->by_index[symbol->index]
                                                                          : symbol->name;
}

#endif
