/* One table for all scopes: each name leads to a chain of bindings, innermost first. A range such as %r<100> is one
 * binding under its stem. */
#include "ptx/scope.h"

#include "ptx/lexer.h"

typedef struct Name {
    Binding *single, *range;
    size_t numbered_singles; /* visible single names that are this one and digits */
} Name;

/* `spelling` is the name's bytes as one number. */
static inline Name *find_short_name(Scopes *scopes, const char *text, size_t length, uint64_t spelling)
{
    __auto_type cached = &scopes->short_names[spelling * 0x9e3779b97f4a7c15 >> 58];
    if (cached->spelling != spelling || !cached->name) {
        cached->spelling = spelling;
        cached->name = map_get(&scopes->names, text, length);
    }
    return cached->name;
}

static Name *find_name(Scopes *scopes, const char *text, size_t length)
{
    if (length > sizeof(uint64_t))
        return map_get(&scopes->names, text, length);
    uint64_t spelling = 0;
    for (size_t i = 0; i < length; i++)
        spelling = spelling << 8 | (uint8_t)text[i];
    return find_short_name(scopes, text, length, spelling);
}

static Name *add_name(Scopes *scopes, const char *text, size_t length)
{
    void **slot = map_slot(&scopes->names, scopes->arena, text, length);
    if (!*slot)
        *slot = ARENA_NEW(scopes->arena, Name);
    return *slot;
}

static Binding *find_single(Scopes *scopes, const char *text, size_t length)
{
    Name *name = find_name(scopes, text, length);
    return name ? name->single : NULL;
}

Binding *scope_find(Scopes *scopes, const char *name, size_t length, uint32_t *number)
{
    size_t stem_length = name_stem_length(name, length);
    *number = 0;
    if (stem_length == length)
        return find_single(scopes, name, length);
    Name *stem = find_name(scopes, name, stem_length);
    if (!stem)
        return NULL;
    uint64_t value = 0;
    for (size_t i = stem_length; i < length && value <= UINT32_MAX; i++)
        value = value * 10 + (uint64_t)(name[i] - '0');
    Binding *range = stem->range;
    while (range && value >= range->symbol->variable->register_count)
        range = range->shadowed;
    Binding *single = stem->numbered_singles ? find_single(scopes, name, length) : NULL;
    if (!range || (single && single->depth >= range->depth))
        return single;
    *number = (uint32_t)value;
    return range;
}

Symbol *scope_read_register(Scopes *scopes, const char **cursor, uint32_t *number)
{
    const char *start = *cursor, *digits = start + 1, *end;
    uint64_t spelling = (uint8_t)*start, value = 0;
    for (; *digits >= 'a' && *digits <= 'z'; digits++)
        spelling = spelling << 8 | (uint8_t)*digits;
    for (end = digits; is_digit(*end); end++)
        value = value * 10 + (uint64_t)(*end - '0');
    if (end == digits || end - start > (ptrdiff_t)sizeof spelling + 1)
        return NULL;
    Name *stem = find_short_name(scopes, start, (size_t)(digits - start), spelling);
    /* The use of a register from outside the function must be recorded, which is for scope_find's callers to do. */
    if (!stem || stem->numbered_singles || !stem->range || stem->range->depth == 0 ||
        value >= stem->range->symbol->variable->register_count)
        return NULL;
    *cursor = end;
    *number = (uint32_t)value;
    return stem->range->symbol;
}

/* Returns the stem's entry, or NULL for a name that does not end in digits. */
static Name *count_numbered_single(Scopes *scopes, const char *name)
{
    size_t length = strlen(name), stem_length = name_stem_length(name, length);
    if (stem_length == length)
        return NULL;
    Name *stem = add_name(scopes, name, stem_length);
    stem->numbered_singles++;
    return stem;
}

Symbol *scope_declare(Scopes *scopes, Symbol *symbol)
{
    size_t length = strlen(symbol->name);
    bool is_range = symbol->kind == SYMBOL_VARIABLE && symbol->variable->register_count > 0;
    Name *name = add_name(scopes, symbol->name, length);
    uint32_t number;
    Binding *holder = is_range ? name->range : scope_find(scopes, symbol->name, length, &number);
    if (holder && holder->depth == scopes->depth)
        return holder->symbol;

    Binding *binding = scopes->unused ? scopes->unused : ARENA_NEW(scopes->arena, Binding);
    scopes->unused = binding->previous;
    Binding **head = is_range ? &name->range : &name->single;
    *binding = (Binding){symbol, scopes->depth, .head = head, .shadowed = *head, .previous = scopes->newest};
    *head = scopes->newest = binding;
    binding->stem = is_range ? NULL : count_numbered_single(scopes, symbol->name);
    return NULL;
}

void scope_declare_outermost(Scopes *scopes, Symbol *symbol)
{
    Name *name = add_name(scopes, symbol->name, strlen(symbol->name));
    bool is_range = symbol->kind == SYMBOL_VARIABLE && symbol->variable->register_count > 0;
    Binding **link = is_range ? &name->range : &name->single;
    while (*link)
        link = &(*link)->shadowed;
    *link = ARENA_NEW(scopes->arena, Binding);
    (*link)->symbol = symbol;
    if (!is_range)
        count_numbered_single(scopes, symbol->name);
}

Symbol *scope_pop(Scopes *scopes)
{
    Binding *binding = scopes->newest;
    if (!binding || binding->depth != scopes->depth)
        return NULL;
    *binding->head = binding->shadowed;
    if (binding->stem)
        binding->stem->numbered_singles--;
    scopes->newest = binding->previous;
    binding->previous = scopes->unused;
    scopes->unused = binding;
    return binding->symbol;
}
