/* Symbol resolution by PTX's rules: a .visible definition beats a .common one, which beats a .weak one; the largest
 * .common and the first .weak win among their like. The order of the inputs matters for nothing else. */
#include "link/built_ins.h"
#include "link/match.h"

typedef enum Strength { DECLARED, WEAK, COMMON, STRONG } Strength;

static Strength strength(const Symbol *symbol)
{
    if (!symbol->is_defined)
        return DECLARED;
    return symbol->linkage == LINKAGE_WEAK ? WEAK : symbol->linkage == LINKAGE_COMMON ? COMMON : STRONG;
}

/* A declaration that nothing uses says nothing, as in C. */
static bool is_global(const Symbol *symbol)
{
    return symbol->is_defined ? symbol->linkage != LINKAGE_INTERNAL : symbol->first_use != NULL;
}

static Global *global_named(Link *link, const char *name)
{
    void **slot = map_slot(&link->globals, link->arena, name, strlen(name));
    if (!*slot)
        *slot = ARENA_NEW(link->arena, Global);
    return *slot;
}

/* ---- Entering units ---- */

static void enter_symbol(Link *link, Symbol *symbol)
{
    Global *global = global_named(link, symbol->name);
    const Symbol *rival = global->symbol;
    if (!rival || strength(symbol) > strength(rival)) {
        global->symbol = symbol;
    } else if (symbol->kind != rival->kind || strength(symbol) != strength(rival)) {
        return;
    } else if (strength(symbol) == COMMON && symbol->kind == SYMBOL_VARIABLE) {
        if (symbol->variable->size > rival->variable->size)
            global->symbol = symbol;
    } else if (strength(symbol) == STRONG) {
        report_error(link->reporter, GPULINK_ERROR_LINK, symbol->place, "'%s' is defined twice: in %s and in %s",
                     symbol->name, rival->module->source->name, symbol->module->source->name);
        report_note(link->reporter, rival->place, "the first definition is here");
    }
}

static void enter_native_symbol(Link *link, const Unit *unit, const NativeSymbol *symbol)
{
    Global *global = global_named(link, symbol->name);
    global->named_by_native_code = true;
    if (!symbol->is_defined)
        return;
    const NativeSymbol *rival = global->native_definition;
    if (rival && rival->is_function != symbol->is_function)
        report_error(link->reporter, GPULINK_ERROR_LINK, NULL,
                     "'%s' is a function in one of %s and %s, and a variable in the other", symbol->name,
                     global->native_definer->piece.name, unit->piece.name);
    else if (rival && !rival->is_weak && !symbol->is_weak)
        report_error(link->reporter, GPULINK_ERROR_LINK, NULL, "'%s' is defined twice: in %s and in %s", symbol->name,
                     global->native_definer->piece.name, unit->piece.name);
    if (!rival || (rival->is_weak && !symbol->is_weak)) {
        global->native_definer = unit;
        global->native_definition = symbol;
    }
}

void link_add_unit(Link *link, Unit *unit)
{
    unit->is_taken = true;
    VECTOR_PUSH(link->arena, link->units, unit);
    link->has_native_code |= !unit->module;
    link->has_opaque_code |= unit->is_opaque;
    VECTOR_EACH (symbol, unit->native_symbols)
        enter_native_symbol(link, unit, symbol);
    if (!unit->module)
        return;
    VECTOR_EACH (symbol, unit->module->symbols) {
        if (is_global(*symbol))
            enter_symbol(link, *symbol);
    }
}

/* ---- Archives ---- */

typedef struct ArchiveIndex {
    Link *link;
    Map definers; /* name to the first member that defines it */
    bool has_gap; /* a name is needed that no readable member defines */
} ArchiveIndex;

void link_offer_member(Link *link, Unit *unit)
{
    VECTOR_PUSH(link->arena, link->members, unit);
}

static void index_name(ArchiveIndex *index, const char *name, Unit *member)
{
    if (!map_get_string(&index->definers, name))
        map_put_string(&index->definers, index->link->arena, name, member);
}

static void index_member(ArchiveIndex *index, Unit *member)
{
    VECTOR_EACH (symbol, member->native_symbols) {
        if (symbol->is_defined)
            index_name(index, symbol->name, member);
    }
    if (!member->module)
        return;
    VECTOR_EACH (symbol, member->module->symbols) {
        if ((*symbol)->is_defined && (is_global(*symbol) || (*symbol)->kind == SYMBOL_KERNEL))
            index_name(index, (*symbol)->name, member);
    }
}

static void need_name(ArchiveIndex *index, const char *name)
{
    const Global *global = map_get_string(&index->link->globals, name);
    if (global && (global->native_definition || (global->symbol && global->symbol->is_defined)))
        return;
    Unit *member = map_get_string(&index->definers, name);
    if (member && !member->is_taken)
        link_add_unit(index->link, member);
    index->has_gap |= !member && !link_is_built_in(name);
}

static void need_names_of(ArchiveIndex *index, const Unit *unit)
{
    VECTOR_EACH (symbol, unit->native_symbols) {
        if (!symbol->is_defined)
            need_name(index, symbol->name);
    }
    if (!unit->module)
        return;
    VECTOR_EACH (symbol, unit->module->symbols) {
        if (!(*symbol)->is_defined && is_global(*symbol))
            need_name(index, (*symbol)->name);
    }
}

static void take_members(Link *link, bool only_opaque)
{
    VECTOR_EACH (member, link->members) {
        if (!(*member)->is_taken && ((*member)->is_opaque || !only_opaque))
            link_add_unit(link, *member);
    }
}

static void take_needed_members(Link *link, const Names *kernels)
{
    ArchiveIndex index = {.link = link};
    VECTOR_EACH (member, link->members)
        index_member(&index, *member);
    VECTOR_EACH (name, *kernels)
        need_name(&index, *name);
    for (size_t i = 0; i < link->units.count; i++)
        need_names_of(&index, link->units.items[i]);
    if (index.has_gap)
        take_members(link, true);
    /* Archives alone are the program itself; and opaque code does not say what it needs. */
    if ((!link->units.count && !kernels->count) || link->has_opaque_code)
        take_members(link, false);
}

/* ---- Binding ---- */

static void match_native_definition(Link *link, const Symbol *symbol, const Global *global)
{
    const char *file = symbol->module->source->name, *native_file = global->native_definer->piece.name;
    if (global->native_definition->is_function != symbol_is_code(symbol))
        report_error(link->reporter, GPULINK_ERROR_LINK, symbol->place, "'%s' is %s in %s, but %s in %s", symbol->name,
                     match_kind_name(symbol), file, symbol_is_code(symbol) ? "a variable" : "a function", native_file);
    else if (strength(symbol) == STRONG && !global->native_definition->is_weak)
        report_error(link->reporter, GPULINK_ERROR_LINK, symbol->place, "'%s' is defined twice: in %s and in %s",
                     symbol->name, native_file, file);
}

static void bind_symbol(Link *link, Symbol *symbol)
{
    const Global *global = map_get_string(&link->globals, symbol->name);
    Symbol *winner = global->symbol;
    if (symbol == winner) {
        if (global->native_definition)
            match_native_definition(link, symbol, global);
        if (!symbol->is_defined)
            symbol->linkage = LINKAGE_EXTERN;
        return;
    }
    bool is_duplicate = strength(symbol) == STRONG && symbol->kind == winner->kind;
    if (!is_duplicate)
        match_symbols(link, symbol, winner);
    if (symbol->kind != winner->kind)
        return;
    symbol->definition = winner;
    if (symbol->kind == SYMBOL_VARIABLE)
        winner->variable->alignment = MAX(winner->variable->alignment, symbol->variable->alignment);
}

/* Points each loose declaration of a built-in at an adapter, unless an input defines a function of that name. */
static void adapt_built_ins(Link *link)
{
    for (size_t i = 0, count = link->units.count; i < count; i++) {
        const Module *module = link->units.items[i]->module;
        for (size_t k = 0; module && k < module->symbols.count; k++) {
            Symbol *symbol = module->symbols.items[k];
            if (symbol->is_defined || !is_global(symbol) || !link_is_built_in(symbol->name))
                continue;
            Global *global = global_named(link, symbol->name);
            Unit *adapter =
                global->symbol->is_defined || global->native_definition ? NULL : built_in_adapter(link, symbol);
            if (!adapter)
                continue;
            symbol->definition = adapter->module->symbols.items[adapter->module->symbols.count - 1];
            if (global->symbol == symbol)
                global->symbol = NULL; /* for the adapter's own declaration to take its place */
            link_add_unit(link, adapter);
        }
    }
}

static void check_address_size(Link *link, const Module *module, const Module *first)
{
    if (module->header.address_size != first->header.address_size)
        report_error(link->reporter, GPULINK_ERROR_LINK, module->header.target_place,
                     "%s has addresses of %u bits, but %s has %u", module->source->name, module->header.address_size,
                     first->source->name, first->header.address_size);
}

/* ---- Internal names ---- */

/* The first internal symbol of a name keeps it unless a global has it, so the host finds what a lone module has. */
static void rename_clashes(Link *link, const Symbols *internals)
{
    Map owners = {0};
    VECTOR_EACH (symbol, *internals) {
        if (!map_get_string(&owners, (*symbol)->name))
            map_put_string(&owners, link->arena, (*symbol)->name, *symbol);
    }
    Map counts = {0};
    VECTOR_EACH (each, *internals) {
        Symbol *symbol = *each;
        const char *name = symbol->name;
        uintptr_t count = (uintptr_t)map_get_string(&counts, name);
        while (map_get_string(&link->globals, symbol->name) || map_get_string(&owners, symbol->name) != symbol) {
            symbol->name = arena_printf(link->arena, "%s$local%zu", name, (size_t)++count);
            if (!map_get_string(&owners, symbol->name))
                map_put_string(&owners, link->arena, symbol->name, symbol);
        }
        if (symbol->name == name)
            continue;
        map_put_string(&counts, link->arena, name, (void *)count);
        if (symbol->kind == SYMBOL_KERNEL)
            report_warning(link->reporter, symbol->place, "another input has the name '%s'; this kernel is now '%s'",
                           name, symbol->name);
    }
}

void link_resolve(Link *link, const Names *kernels)
{
    if (link->members.count)
        take_needed_members(link, kernels);
    adapt_built_ins(link);

    const Module *first = NULL;
    Symbols internals = {0};
    VECTOR_EACH (unit, link->units) {
        const Module *module = (*unit)->module;
        if (!module)
            continue;
        first = first ? first : module;
        check_address_size(link, module, first);
        VECTOR_EACH (symbol, module->symbols) {
            if (is_global(*symbol) && (*symbol)->definition == *symbol)
                bind_symbol(link, *symbol);
            else if ((*symbol)->is_defined)
                VECTOR_PUSH(link->arena, internals, *symbol);
        }
    }
    if (link->units.count > 1)
        rename_clashes(link, &internals);
}
