/* What the files of the checker share. */
#ifndef GPULINK_PTX_CHECKER_H
#define GPULINK_PTX_CHECKER_H

#include "ptx/forms.h"
#include "ptx/ptx.h"

typedef struct Checker {
    Arena *arena;
    Reporter *reporter;
    const Header *header; /* NULL where versions and targets do not matter */
    const Symbol *function;
    const Statement *statement;
    bool is_quiet; /* forms are being tried, so problems are not reported */
} Checker;

/* Returns false, for the caller to return. */
bool checker_fail(Checker *checker, Place place, const char *format, ...) PRINTF_LIKE(3);

/* Whether the module's version and target have something, which the message calls `what`. */
bool check_needs(Checker *checker, Place place, const char *what, Needs needs);

bool check_operand(Checker *checker, const Operand *operand, const Rule *rule);
bool check_call(Checker *checker, const Instruction *call);

#endif
