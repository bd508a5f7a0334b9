/* What a function or variable does with addresses, which decides what can be compiled apart from it. */
#ifndef GPULINK_LINK_USES_H
#define GPULINK_LINK_USES_H

#include "link/link.h"

typedef struct Uses {
    bool calls_indirectly;
    bool takes_function_address;
    bool borrows_constants;     /* it reads .const memory through an address that it did not take itself */
    bool needs_constant_window; /* it reads, converts or tests addresses of .const memory */
    bool owns_state;            /* its body declares a .global or .const variable */
} Uses;

Uses uses_of(const Symbol *symbol);

/* Appends each variable of module scope that this symbol might write, or whose address it might pass on. */
void uses_find_escapes(Arena *arena, const Symbol *symbol, Symbols *escaped);

/* The operand of a call that names the function, or holds its address. */
const Operand *call_callee(const Instruction *call);

/* The .param that an operand such as [name+8] names, or NULL. */
const Operand *operand_parameter(const Operand *address);

static inline bool operand_has_items(const Operand *operand)
{
    return operand->kind == OPERAND_VECTOR || operand->kind == OPERAND_ADDRESS || operand->kind == OPERAND_LIST ||
           operand->kind == OPERAND_PAIR;
}

static inline bool operand_has_symbol(const Operand *operand)
{
    return operand->kind == OPERAND_REGISTER || operand->kind == OPERAND_SYMBOL;
}

#endif
