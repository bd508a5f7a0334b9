/* Holds each declaration, and each definition that lost, against the definition that won. */
#include "link/match.h"

#include <inttypes.h>

const char *match_kind_name(const Symbol *symbol)
{
    return symbol->kind == SYMBOL_KERNEL ? "a kernel" : symbol->kind == SYMBOL_FUNCTION ? "a function" : "a variable";
}

/* Reads "'NAME' <verb> <here> in FILE, but <there> in FILE". Always false, for its callers to return. */
static bool differ(Link *link, const Symbol *symbol, const Symbol *definition, const char *verb, const char *here,
                   const char *there)
{
    report_error(link->reporter, GPULINK_ERROR_LINK, symbol->place, "'%s' %s %s in %s, but %s in %s", symbol->name,
                 verb, here, symbol->module->source->name, there, definition->module->source->name);
    report_note(link->reporter, definition->place, "the other '%s' is here", definition->name);
    return false;
}

static const char *quantity(Link *link, uint64_t count, const char *noun)
{
    return arena_printf(link->arena, "%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
}

static void match_variables(Link *link, const Symbol *symbol, const Symbol *definition)
{
    const Variable *ours = symbol->variable, *theirs = definition->variable;
    bool fits = ours->size == theirs->size || ours->is_unsized || theirs->is_unsized ||
                (symbol->linkage == LINKAGE_COMMON && ours->size < theirs->size) ||
                (ours->space == SPACE_SHARED && !definition->is_defined);
    if (ours->space != theirs->space)
        differ(link, symbol, definition, "is", ptx_space_name(ours->space), ptx_space_name(theirs->space));
    else if (!fits)
        differ(link, symbol, definition, "has a size of", quantity(link, ours->size, "byte"),
               quantity(link, theirs->size, "byte"));
}

static const char *describe_parameter(Link *link, const Variable *parameter)
{
    return arena_printf(link->arena, "a %s of %s", ptx_space_name(parameter->space),
                        quantity(link, parameter->size, "byte"));
}

static bool match_parameters(Link *link, const Symbol *symbol, const Symbol *definition, bool of_results)
{
    const Symbols *ours = of_results ? &symbol->function->results : &symbol->function->parameters;
    const Symbols *theirs = of_results ? &definition->function->results : &definition->function->parameters;
    const char *noun = of_results ? "result" : "parameter";
    if (ours->count != theirs->count)
        return differ(link, symbol, definition, "has", quantity(link, ours->count, noun),
                      quantity(link, theirs->count, noun));
    for (size_t i = 0; i < ours->count; i++) {
        const Variable *our = ours->items[i]->variable, *their = theirs->items[i]->variable;
        if (our->space != their->space || our->size != their->size)
            return differ(link, symbol, definition, arena_printf(link->arena, "has as %s %zu", noun, i + 1),
                          describe_parameter(link, our), describe_parameter(link, their));
    }
    return true;
}

void match_symbols(Link *link, const Symbol *symbol, const Symbol *definition)
{
    if (symbol->kind != definition->kind)
        differ(link, symbol, definition, "is", match_kind_name(symbol), match_kind_name(definition));
    else if (symbol->kind == SYMBOL_VARIABLE)
        match_variables(link, symbol, definition);
    else if (match_parameters(link, symbol, definition, false))
        match_parameters(link, symbol, definition, true);
}
