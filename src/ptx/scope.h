/* The names that are visible while a module is parsed. */
#ifndef GPULINK_PTX_SCOPE_H
#define GPULINK_PTX_SCOPE_H

#include "ptx/ast.h"

typedef struct Binding {
    Symbol *symbol;
    uint32_t depth;            /* 0 for the module */
    const Function *last_user; /* the last function to list the symbol among its references */
    struct Binding **head;     /* where lookups find it */
    struct Binding *shadowed;  /* what they found before */
    struct Binding *previous;  /* in order of declaration */
    struct Name *stem;         /* of a single name that ends in digits */
} Binding;

/* Set `arena` and leave the rest zero. */
typedef struct Scopes {
    Arena *arena;
    uint32_t depth;
    Map names;
    Binding *newest, *unused;
    struct {
        uint64_t spelling;
        struct Name *name;
    } short_names[64]; /* nearly all lookups are for a few stems such as "%r" */
} Scopes;

/* The innermost symbol of this name, or NULL. For a member of a range, also sets `number`. */
Binding *scope_find(Scopes *scopes, const char *name, size_t length, uint32_t *number);

/* A shortcut through the lexer and scope_find for the commonest operand, a name such as %r15 that is in a range.
 * Returns the range's symbol and moves `cursor` past the name, or else NULL. */
Symbol *scope_read_register(Scopes *scopes, const char **cursor, uint32_t *number);

/* Declares a symbol in the innermost scope. If that scope has its name already, returns the holder instead of NULL. */
Symbol *scope_declare(Scopes *scopes, Symbol *symbol);

/* Declares a new symbol in the module's scope, however many are open within it. */
void scope_declare_outermost(Scopes *scopes, Symbol *symbol);

/* Takes back the newest declaration of the innermost scope. NULL when it has no more. */
Symbol *scope_pop(Scopes *scopes);

#endif
