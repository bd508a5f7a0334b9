/* The graph of live symbols. Kernels are its roots, with the variables that the host may ask for and whatever native
 * code may name. What they do not reach is dropped, and may be undefined. */
#include "container/constructors.h"
#include "link/built_ins.h"
#include "link/uses.h"

#include <stdlib.h>

typedef struct Walk {
    Link *link;
    LiveSymbols found;
    size_t visited;
    Map reported;
} Walk;

static LiveSymbol *reach(Walk *walk, const Symbol *symbol)
{
    Link *link = walk->link;
    LiveSymbol *node = link_node(link, symbol);
    if (!node) {
        node = ARENA_NEW(link->arena, LiveSymbol);
        node->symbol = symbol->definition;
        map_put_pointer(&link->nodes_by_symbol, link->arena, node->symbol, node);
        VECTOR_PUSH(link->arena, walk->found, node);
    }
    return node;
}

static bool is_supplied(const Link *link, const Symbol *symbol)
{
    if (symbol->definition->is_defined || link->has_opaque_code)
        return true;
    const Global *global = map_get_string(&link->globals, symbol->name);
    bool is_mismatched = global && global->symbol && global->symbol->is_defined; /* and reported as that */
    if (is_mismatched || (global && global->native_definition))
        return true;
    if (symbol->kind == SYMBOL_VARIABLE)
        return symbol->variable->space == SPACE_SHARED; /* dynamic shared memory */
    return symbol->kind == SYMBOL_FUNCTION && link_is_built_in(symbol->name);
}

static void report_undefined(Walk *walk, const Symbol *user, const Symbol *symbol)
{
    if (map_get_pointer(&walk->reported, symbol))
        return;
    map_put_pointer(&walk->reported, walk->link->arena, symbol, walk);
    const char *hint =
        string_starts_with(symbol->name, "__nv_")
            ? "; it belongs to libdevice, so add a CUDA toolkit's nvvm/libdevice/libdevice.10.bc to the inputs"
            : "";
    report_error(walk->link->reporter, GPULINK_ERROR_LINK, symbol->first_use ? symbol->first_use : symbol->place,
                 "undefined %s '%s', needed by '%s'%s", symbol_is_code(symbol) ? "function" : "variable", symbol->name,
                 user->name, hint);
}

static void use(Walk *walk, LiveSymbol *user, const Symbol *symbol)
{
    if (!is_supplied(walk->link, symbol))
        report_undefined(walk, user->symbol, symbol);
    if (symbol_is_thread_variable(symbol))
        report_error(walk->link->reporter, GPULINK_ERROR_UNSUPPORTED, user->symbol->place,
                     "'%s' uses '%s', which is declared outside any function, so it must be inlined, and it cannot be",
                     user->symbol->name, symbol->name);
    LiveSymbol *used = reach(walk, symbol);
    VECTOR_PUSH(walk->link->arena, user->uses, used);
}

static void visit_found(Walk *walk)
{
    while (walk->visited < walk->found.count) {
        LiveSymbol *node = walk->found.items[walk->visited++];
        const Symbol *symbol = node->symbol;
        if (symbol->kind == SYMBOL_VARIABLE) {
            VECTOR_EACH (relocation, symbol->variable->relocations)
                use(walk, node, relocation->symbol);
        } else if (symbol->function->alias_of) {
            use(walk, node, symbol->function->alias_of);
        } else {
            VECTOR_EACH (reference, symbol->function->references)
                use(walk, node, *reference);
        }
    }
}

Symbols link_definitions(Link *link)
{
    Symbols symbols = {0};
    VECTOR_EACH (unit, link->units) {
        for (size_t i = 0; (*unit)->module && i < (*unit)->module->symbols.count; i++) {
            Symbol *symbol = (*unit)->module->symbols.items[i];
            if (symbol->definition == symbol)
                VECTOR_PUSH(link->arena, symbols, symbol);
        }
    }
    return symbols;
}

static bool native_code_may_name(const Link *link, const Symbol *symbol)
{
    if (!link->has_native_code || !symbol->is_defined || symbol->linkage == LINKAGE_INTERNAL)
        return false;
    const Global *global = map_get_string(&link->globals, symbol->name);
    return link->has_opaque_code || global->named_by_native_code;
}

static void reach_named_kernels(Walk *walk, const Symbols *symbols, const Names *names)
{
    Link *link = walk->link;
    Map kernels = {0};
    VECTOR_EACH (symbol, *symbols) {
        if ((*symbol)->kind == SYMBOL_KERNEL && (*symbol)->is_defined)
            map_put_string(&kernels, link->arena, (*symbol)->name, *symbol);
    }
    VECTOR_EACH (symbol, *symbols) {
        if ((*symbol)->kind == SYMBOL_KERNEL && string_starts_with((*symbol)->name, OWN_KERNEL_PREFIX))
            reach(walk, *symbol);
    }
    VECTOR_EACH (name, *names) {
        const Symbol *kernel = map_get_string(&kernels, *name);
        const Global *global = map_get_string(&link->globals, *name);
        if (kernel)
            reach(walk, kernel);
        else if (!link->has_opaque_code && !(global && global->native_definition))
            report_error(link->reporter, GPULINK_ERROR_NOT_FOUND, NULL, "no input has a kernel called '%s'", *name);
    }
}

/* The host may read a function's address from a variable that no kernel names, and pass it as an argument. */
static void reach_function_tables(Walk *walk, const Symbols *symbols)
{
    bool calls_indirectly = false;
    VECTOR_EACH (node, walk->found)
        calls_indirectly |= uses_of((*node)->symbol).calls_indirectly;
    VECTOR_EACH (symbol, *symbols) {
        if (calls_indirectly && symbol_is_lasting(*symbol) && uses_of(*symbol).takes_function_address)
            reach(walk, *symbol);
    }
    visit_found(walk);
}

void link_find_live(Link *link, const Names *kernels)
{
    Walk walk = {.link = link};
    Symbols symbols = link_definitions(link);
    VECTOR_EACH (each, symbols) {
        const Symbol *symbol = *each;
        bool host_may_name = (symbol->kind == SYMBOL_KERNEL && symbol->is_defined) || symbol_is_lasting(symbol);
        if ((host_may_name && !kernels->count) || native_code_may_name(link, symbol))
            reach(&walk, symbol);
    }
    if (kernels->count)
        reach_named_kernels(&walk, &symbols, kernels);
    visit_found(&walk);
    if (kernels->count)
        reach_function_tables(&walk, &symbols);
    VECTOR_EACH (symbol, symbols) {
        LiveSymbol *node = link_node(link, *symbol);
        if (!node)
            continue;
        node->index = link->nodes.count;
        VECTOR_PUSH(link->arena, link->nodes, node);
        if ((*symbol)->linkage == LINKAGE_COMMON && !link->has_native_code)
            (*symbol)->linkage = LINKAGE_VISIBLE;
    }
}

static int compare_nodes(const void *left, const void *right)
{
    const LiveSymbol *a = *(LiveSymbol *const *)left, *b = *(LiveSymbol *const *)right;
    return (a->index > b->index) - (a->index < b->index);
}

static void add_unseen(Arena *arena, const LiveSymbols *nodes, Map *seen, LiveSymbols *found)
{
    VECTOR_EACH (node, *nodes) {
        if (!map_get_pointer(seen, *node)) {
            map_put_pointer(seen, arena, *node, *node);
            VECTOR_PUSH(arena, *found, *node);
        }
    }
}

Symbols link_closure(Arena *arena, const LiveSymbols *roots)
{
    Map seen = {0};
    LiveSymbols found = {0};
    add_unseen(arena, roots, &seen, &found);
    for (size_t i = 0; i < found.count; i++)
        add_unseen(arena, &found.items[i]->uses, &seen, &found);
    if (found.count)
        qsort(found.items, found.count, sizeof *found.items, compare_nodes);
    Symbols symbols = {0};
    VECTOR_EACH (node, found)
        VECTOR_PUSH(arena, symbols, (*node)->symbol);
    return symbols;
}
