/* No printed name hides another: a symbol keeps its name only if nothing visible could be spelled the same. */
#include "ptx/local_names.h"

#include "ptx/lexer.h"
#include "ptx/special.h"

/* How many visible symbols use a spelling, and in which way. */
typedef struct Uses {
    size_t as_name, as_range, as_stem;
} Uses;

static Uses *uses_of(LocalNames *names, const char *text, size_t length)
{
    void **slot = map_slot(&names->uses, names->arena, text, length);
    if (!*slot)
        *slot = ARENA_NEW(names->arena, Uses);
    return *slot;
}

static void raise_count(LocalNames *names, size_t *count)
{
    ++*count;
    VECTOR_PUSH(names->arena, names->claims, count);
}

static bool claim_single(LocalNames *names, const char *name)
{
    size_t length = strlen(name), stem_length = name_stem_length(name, length);
    Uses *whole = uses_of(names, name, length), *stem = stem_length < length ? uses_of(names, name, stem_length) : NULL;
    if (whole->as_name || (stem && stem->as_range))
        return false;
    raise_count(names, &whole->as_name);
    if (stem)
        raise_count(names, &stem->as_stem);
    return true;
}

static bool claim_range(LocalNames *names, const char *name)
{
    Uses *uses = uses_of(names, name, strlen(name));
    if (uses->as_range || uses->as_stem)
        return false;
    raise_count(names, &uses->as_range);
    return true;
}

static bool hides_special(const char *name, bool is_range)
{
    if (!is_range)
        return special_find(name, strlen(name)) != NULL;
    return string_equal(name, "%pm") || string_equal(name, "%envreg") || string_equal(name, "%clock") ||
           string_equal(name, "%reserved_smem_offset_");
}

void local_names_reserve(LocalNames *names, const char *name)
{
    claim_single(names, name);
}

void local_names_declare(LocalNames *names, const Symbol *symbol)
{
    bool is_range = symbol->kind == SYMBOL_VARIABLE && symbol->variable->register_count > 0;
    const char *name = symbol->name;
    while (hides_special(name, is_range) || !(is_range ? claim_range(names, name) : claim_single(names, name)))
        name = arena_printf(names->arena, "%s$%u_", symbol->name, ++names->suffixes);
    if (symbol->index < names->count)
        names->by_index[symbol->index] = name;
}

void local_names_begin_scope(LocalNames *names)
{
    VECTOR_PUSH(names->arena, names->claims, NULL);
}

void local_names_end_scope(LocalNames *names)
{
    while (names->claims.count > 0) {
        size_t *count = names->claims.items[--names->claims.count];
        if (!count)
            return;
        --*count;
    }
}

void local_names_begin_function(LocalNames *names, const Function *function)
{
    names->count = function->local_count;
    names->by_index = ARENA_ARRAY(names->arena, const char *, function->local_count);
    names->suffixes = 0;
    local_names_begin_scope(names);
    VECTOR_EACH (result, function->results)
        local_names_declare(names, *result);
    VECTOR_EACH (parameter, function->parameters)
        local_names_declare(names, *parameter);
    /* A label is visible before its definition, so each has its name for the whole function. */
    VECTOR_EACH (statement, function->body) {
        if (statement->kind == STATEMENT_LABEL)
            local_names_declare(names, statement->symbol);
    }
}
