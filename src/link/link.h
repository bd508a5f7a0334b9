/* The linker, which works on PTX for every target: add units, resolve, then find what is live. It changes the modules
 * in place and reports every problem that it finds. Call it under the arena's guard. */
#ifndef GPULINK_LINK_LINK_H
#define GPULINK_LINK_LINK_H

#include "container/container.h"
#include "ptx/ptx.h"

typedef VECTOR(const char *) Names;

/* A symbol that native code defines for others, or needs from them. */
typedef struct NativeSymbol {
    const char *name;
    bool is_defined, is_weak, is_function;
} NativeSymbol;

/* One input: a PTX module, or native code that the target's own linker will take. */
typedef struct Unit {
    Piece piece;
    Module *module; /* NULL for native code */
    VECTOR(NativeSymbol) native_symbols;
    bool is_opaque; /* native code whose symbols cannot be read: it may define or need anything */
    bool is_taken;
} Unit;

typedef VECTOR(Unit *) Units;

/* A live symbol, after resolution. */
typedef struct LiveSymbol LiveSymbol;
typedef VECTOR(LiveSymbol *) LiveSymbols;
struct LiveSymbol {
    Symbol *symbol;
    size_t index; /* in Link.nodes */
    LiveSymbols uses;
};

/* Set the first two fields and leave the rest zero. */
typedef struct Link {
    Arena *arena;
    Reporter *reporter;
    Units units;
    Units members; /* of archives; those that are needed join `units` */
    bool has_native_code, has_opaque_code;
    Map globals;       /* name to Global */
    LiveSymbols nodes; /* in the order of the inputs */
    Map nodes_by_symbol;
} Link;

/* All that the inputs say about one name that is not internal. */
typedef struct Global {
    Symbol *symbol; /* the definition that wins, or else the first declaration; NULL if only native code names it */
    const Unit *native_definer;
    const NativeSymbol *native_definition;
    bool named_by_native_code;
} Global;

void link_add_unit(Link *link, Unit *unit);
void link_offer_member(Link *link, Unit *unit);

/* Takes the archive members that are needed, points every symbol at its definition, and renames internal symbols
 * that clash. `kernels` are the ones wanted, or empty for all. */
void link_resolve(Link *link, const Names *kernels);

/* Each symbol that resolution did not replace by another, in the order of the inputs. */
Symbols link_definitions(Link *link);

/* Fills `nodes` with what the wanted kernels and the host can reach, and reports what is undefined there. */
void link_find_live(Link *link, const Names *kernels);

/* NULL for a symbol that is not live. */
static inline LiveSymbol *link_node(const Link *link, const Symbol *symbol)
{
    return map_get_pointer(&link->nodes_by_symbol, symbol->definition);
}

/* The roots and all that they reach, in the order of the inputs. Several threads may call it. */
Symbols link_closure(Arena *arena, const LiveSymbols *roots);

/* A .global or .const variable: it outlasts a launch, and the host can reach it. */
static inline bool symbol_is_lasting(const Symbol *symbol)
{
    return symbol->kind == SYMBOL_VARIABLE && symbol->is_defined && !symbol->variable->is_address_cell &&
           (symbol->variable->space == SPACE_GLOBAL || symbol->variable->space == SPACE_CONST);
}

#endif
