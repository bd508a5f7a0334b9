/* Writing a new body for a function. */
#ifndef GPULINK_LINK_BODY_H
#define GPULINK_LINK_BODY_H

#include "link/link.h"

typedef struct Body {
    Arena *arena;
    Symbol *owner;
    VECTOR(Statement) declarations; /* of new registers, which go to the top */
    VECTOR(Statement) statements;
    Map *mnemonics; /* by spelling */
    /* For the instructions that follow: */
    Place place;
    Operand *guard;
} Body;

/* A symbol of the owner's own, which the printer keeps apart from others of its name. */
Symbol *body_new_symbol(Body *body, const Symbol *model);
Operand body_new_register(Body *body, unsigned bits);

void body_add(Body *body, StatementKind kind, Symbol *symbol);
void body_add_instruction(Body *body, const char *mnemonic, const Operand *operands, uint32_t count);
const Mnemonic *body_mnemonic(Body *body, const char *text);

/* Makes the statements the owner's body, and lists its references anew. */
void body_finish(Body *body);

#endif
