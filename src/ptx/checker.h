/* What the files of the checker share. */
#ifndef GPULINK_PTX_CHECKER_H
#define GPULINK_PTX_CHECKER_H

#include "ptx/forms.h"

typedef struct Checker {
    Arena *arena;
    Reporter *reporter;
    const Header *header; /* NULL where versions and targets do not matter */
    const Symbol *function;
    const Statement *statement;
    bool is_quiet;    /* forms are being tried, so problems are not reported */
    bool is_at_quirk; /* so its problem is a warning */
    size_t quirk_count;
    const SecondOpinion *second_opinion; /* NULL once it has been asked */
    bool is_accepted;                    /* the module, by the second opinion */
} Checker;

/* A form that a mnemonic fits. */
typedef struct Candidate {
    struct Candidate *next;
    const Form *form;
    Needs needs;
    bool is_available; /* to the module's version and target */
    bool is_newer;     /* the module's version is, so its operands may not suit the form */
    uint32_t fewest, most;
    uint32_t rule_count;
    Rule rules[];
} Candidate;

const Candidate *find_candidates(Checker *checker, const Mnemonic *mnemonic);

/* The first that the instruction suits, or NULL. */
const Candidate *choose_form(Checker *checker, const Candidate *candidate, const Instruction *instruction);

/* Whether ptx_check would say nothing of a function's instructions, leaving aside what its calls call. */
bool is_plainly_valid(Arena *arena, const Header *header, const Symbol *function);

/* Returns false, for the caller to return. */
bool checker_fail(Checker *checker, Place place, const char *format, ...) PRINTF_LIKE(3);

/* Whether the module's version and target have something, which the message calls `what`. */
bool check_needs(Checker *checker, Place place, const char *what, Needs needs);

bool check_operand(Checker *checker, const Operand *operand, const Rule *rule);
bool check_call(Checker *checker, const Instruction *call);

/* Whether ptxas is known to compile an instruction that suits no form. The checker must be quiet. */
bool is_listed_quirk(Checker *checker, const Instruction *instruction);

#endif
