/* The instruction table, whose rows are in table/. A row is a pattern of modifiers, operands, and what the form needs.
 *
 * Patterns are written as in the PTX manual:
 *     .a|b      one of these        {.a|b}    one or none        {.a.b}    both or neither        $set    see sets.def
 * Modifiers may come in any order, except that types, layouts and state spaces each keep theirs.
 *
 * An operand is a name, then marks. One that is named d is written; the others are read.
 *     a         has the instruction's first type        a:2       its second        a:u32     that type
 *     a:wide    twice the first; also half, quarter     a:address 32 or 64 bits     a:any
 *     a+        may be a wider register                 a#        is a constant     a-        may be negated
 *     a%        may be a special register               a&        may be a variable, for its address
 *     d_        may be the sink _                       d|p       and a predicate   d{|p}     or without
 *     _         must be the sink
 *     a.part    may have a video selector of that kind
 *     a=0..15   if constant, is in this range; also =4/8/16 and =32n, a multiple
 *     a?        may be left out                         a?x|y     is there if one of these modifiers is
 *     {a*4}     four registers; the count can use the v of .v4, the x of .x4, m, n and k of the shape,
 *               and s, the spatial dimensions, which are those of .4d less 2
 *     <a*mk/32> that many matrix elements, packed into registers
 *     [a]       an address in the first state space     [a:2]     in the second     [a:0]     in any
 *     [a...]    a handle and coordinates                ...       further operands, unchecked
 */
#ifndef GPULINK_PTX_FORMS_H
#define GPULINK_PTX_FORMS_H

#include "ptx/ptx.h"

enum {
    SPECIFIC = 1, /* needs a target with a suffix, such as sm_90a */
    RETIRED = 2,  /* gone from sm_70 on, since PTX 6.4 */
    NVIDIA = 4,   /* no other processor runs it */
    NOT_AMD = 8,
};

typedef struct Needs {
    uint8_t version, sm; /* the oldest */
    uint8_t flags;
} Needs;

static inline bool runs_on(Needs needs, Processor processor)
{
    if (needs.flags & NVIDIA)
        return processor == PROCESSOR_NVIDIA;
    return processor != PROCESSOR_AMD || !(needs.flags & NOT_AMD);
}

typedef struct Form {
    const char *pattern, *operands;
    Needs needs;
    const char *obstacle; /* why a form with NVIDIA or NOT_AMD does not run everywhere */
} Form;

typedef struct ModifierSet {
    const char *name, *choices;
} ModifierSet;

typedef struct ModifierNeeds {
    const char *opcodes, *modifiers;
    Needs needs;
} ModifierNeeds;

/* Each ends with a row of zeros. */
extern const Form ptx_forms[];
extern const ModifierSet ptx_modifier_sets[];
extern const ModifierNeeds ptx_modifier_needs[];

/* ---- Patterns ---- */

/* Goes through the words of "a|b|$set", which ends at a NUL, dot, comma or brace. Set `rest` to start. */
typedef struct Choices {
    const char *rest, *after_set;
    const char *word;
    int length;
} Choices;

bool choices_next(Choices *choices);
bool choices_hold(const char *choices, const char *word);

/* The place of one modifier in a pattern. */
typedef struct OperandSlot {
    const char *choices;
    uint8_t group; /* the same for the slots within one pair of braces; 0 for a required one */
} OperandSlot;

enum { MAX_SLOTS = 24 };

size_t form_slots(const Form *form, OperandSlot slots[MAX_SLOTS]);

bool form_is_of(const Form *form, Opcode opcode);

/* The next form of an opcode, or the first after NULL. NULL at the end. */
const Form *form_next(Opcode opcode, const Form *form);

/* How far a mnemonic is from a pattern. */
typedef struct Fit {
    unsigned distance;   /* 0 if it fits */
    int stray;           /* the first modifier that has no slot, or -1 */
    const char *missing; /* the choices of the first slot that must be filled and is not, or NULL */
} Fit;

Fit form_fit(const Form *form, const Mnemonic *mnemonic);
bool form_fits(const Form *form, const Mnemonic *mnemonic);

/* What the form needs with these modifiers. */
Needs form_needs(const Form *form, const Mnemonic *mnemonic);

/* SPACE_GENERIC for a modifier that names no state space. */
Space modifier_space(const char *modifier);

/* ---- Operands ---- */

typedef enum RuleKind {
    RULE_SCALAR,
    RULE_VECTOR,
    RULE_ADDRESS,
    RULE_HANDLE,
    RULE_LABEL,
    RULE_LABELS,
    RULE_SINK,
    RULE_REST,
} RuleKind;

typedef enum Selector {
    SELECT_NONE,
    SELECT_PART,
    SELECT_HALVES,
    SELECT_BYTES,
    SELECT_HALF_MASK,
    SELECT_BYTE_MASK
} Selector;

/* What one operand of a mnemonic must be. */
typedef struct Rule {
    RuleKind kind;
    Type type;      /* of a scalar or of each item; TYPE_NONE for any */
    uint32_t count; /* of items */
    Space space;    /* of an address */
    Selector selector;
    const char *values; /* what follows the =, or NULL */
    bool is_written, is_constant, is_optional, is_address_sized, is_any_space;
    bool may_be_wider, may_be_special, may_be_variable, may_be_sink, may_be_negated;
    bool may_have_predicate, needs_predicate;
    bool is_in_braces; /* set by the checker, for the items of a vector */
} Rule;

enum { MAX_RULES = 12 };

/* The mnemonic must fit the form. Returns the count. */
uint32_t form_rules(const Form *form, const Mnemonic *mnemonic, Rule rules[MAX_RULES]);

#endif
