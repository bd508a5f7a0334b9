/* The PTX front end: parse, check, print. Call these under the arena's guard. */
#ifndef GPULINK_PTX_PTX_H
#define GPULINK_PTX_PTX_H

#include "base/buffer.h"
#include "ptx/ast.h"

enum { PTX_NEWEST_VERSION = 95, PTX_NEWEST_SM = 121 /* that this version has */ };

/* Whether a module may hold things that gpulink does not know, which it then leaves to ptxas to judge. Of what came
 * after PTX 9.0, the instruction table has only the forms for sm_90 and earlier. */
static inline bool ptx_may_hold_unknowns(const Header *header)
{
    return header->version > PTX_NEWEST_VERSION || (header->version > 90 && header->sm >= 100);
}

/* Returns NULL if it finds a problem, after reporting all that it and ptx_check can find. */
Module *ptx_parse(Arena *arena, Reporter *reporter, const Source *source);

/* Reads no more than the header, and reports nothing. False for text that is not PTX. */
bool ptx_peek_header(Bytes text, Header *header);

/* Says whether ptxas finds no fault in the module that is being checked. */
typedef struct SecondOpinion {
    bool (*accepts)(void *context);
    void *context;
} SecondOpinion;

/* Holds every instruction against the table: GPULINK_ERROR_INVALID_CODE. The second opinion, which may be NULL, is
 * asked at the first that fails; if it accepts the module, all such instructions are quirks, and only get a warning. */
void ptx_check(Arena *arena, Reporter *reporter, const Module *module, const SecondOpinion *second_opinion);

typedef enum Processor { PROCESSOR_NVIDIA, PROCESSOR_AMD, PROCESSOR_CPU } Processor;

/* Reports each valid instruction of a function that the processor cannot run: GPULINK_ERROR_UNSUPPORTED.
 * NVIDIA runs them all. */
void ptx_check_support(Arena *arena, Reporter *reporter, const Symbol *function, Processor processor);

/* The mnemonic that is spelled so, for code that makes instructions. Its `index` is 0. NULL if it has more than
 * MAX_MODIFIERS. */
Mnemonic *ptx_new_mnemonic(Arena *arena, const char *text, size_t length);

/* Whether it has one of the modifiers in "a|b|$set". */
bool mnemonic_has_any(const Mnemonic *mnemonic, const char *choices);

const char *ptx_opcode_name(Opcode opcode);

/* With their dots; empty for SPACE_GENERIC and LINKAGE_INTERNAL. */
const char *ptx_space_name(Space space);
const char *ptx_linkage_name(Linkage linkage);

/* NULL if the function has no such directive. */
const Tuning *ptx_find_tuning(const Function *function, const char *name);

/* A kernel's name, parameters as CUDA lays them out, and launch bounds. The other figures stay 0. */
gpulink_kernel_info ptx_describe_kernel(Arena *arena, const Symbol *kernel);

typedef struct Printed {
    Buffer text;          /* the caller frees it */
    VECTOR(Place) places; /* where line N + 1 came from, or NULL; a statement has a line of its own */
} Printed;

/* Prints symbols, from any modules, as one module that declares each before its use. An operand is printed by the name
 * of its symbol's `definition`, which must be in the list. With `line_info`, .loc and .file are kept and renumbered.
 * A function's own symbols are told apart by their `index`, and get new names where theirs would clash. */
void ptx_print(Arena *arena, const Header *header, const Symbols *symbols, bool line_info, Printed *printed);

#endif
