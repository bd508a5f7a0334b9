/* Old PTX left modifiers implicit that today's must spell out. These are the meanings that ptxas 13 gives it. */
#include "ptx/old_versions.h"

#include "ptx/forms.h"

enum { OLDEST_MODERN_VERSION = 31, OLDEST_MODERN_SM = 20 };

/* The same mnemonic with a modifier added, or NULL if no instruction has that form. ptxas wants `.full` and `.approx`
 * first, so the modifier goes after the opcode and any of those. */
static Mnemonic *with_modifier(Arena *arena, const Mnemonic *mnemonic, const char *modifier)
{
    const char *rest = mnemonic->text + strlen(ptx_opcode_name(mnemonic->opcode));
    if (!strncmp(rest, ".full.", 6) || !strncmp(rest, ".approx.", 8))
        rest = strchr(rest + 1, '.');
    const char *text = arena_printf(arena, "%.*s.%s%s", (int)(rest - mnemonic->text), mnemonic->text, modifier, rest);
    Mnemonic *changed = ptx_new_mnemonic(arena, text, strlen(text));
    for (const Form *form = NULL; changed && (form = form_next(changed->opcode, form));) {
        if (form_fits(form, changed))
            return changed;
    }
    return NULL;
}

/* The modifier that stands for a rounding which was left out, or NULL. */
static const char *implied_rounding(const Header *header, const Mnemonic *mnemonic)
{
    if (!mnemonic_has_any(mnemonic, "f32|f64") || mnemonic_has_any(mnemonic, "$rnd|approx|full"))
        return NULL;
    if (mnemonic->opcode == OP_MAD)
        return header->version <= OLDEST_MODERN_VERSION || header->sm < OLDEST_MODERN_SM ? "rn" : NULL;
    if (header->version >= FIRST_VERSION_WITH_PARAMETER_LISTS ||
        !choices_hold("div|rcp|sqrt|rsqrt|sin|cos|lg2|ex2", ptx_opcode_name(mnemonic->opcode)))
        return NULL;
    if (mnemonic_has_any(mnemonic, "f32"))
        return "approx.ftz";
    return mnemonic->opcode == OP_RSQRT ? "approx" : "rn";
}

/* sm_1x has no subnormal floats, except in a conversion to or from a double. */
static bool implies_flushing(const Header *header, const Mnemonic *mnemonic)
{
    return header->sm < OLDEST_MODERN_SM && mnemonic_has_any(mnemonic, "f32") && !mnemonic_has_any(mnemonic, "ftz") &&
           !(mnemonic->opcode == OP_CVT && mnemonic_has_any(mnemonic, "f64"));
}

Mnemonic *modernize_mnemonic(Arena *arena, const Header *header, Mnemonic *mnemonic)
{
    if ((header->version > OLDEST_MODERN_VERSION && header->sm >= OLDEST_MODERN_SM) || mnemonic->opcode == OP_UNKNOWN)
        return mnemonic;
    const char *rounding = implied_rounding(header, mnemonic);
    Mnemonic *rounded = rounding ? with_modifier(arena, mnemonic, rounding) : NULL;
    mnemonic = rounded ? rounded : mnemonic;
    Mnemonic *flushing = implies_flushing(header, mnemonic) ? with_modifier(arena, mnemonic, "ftz") : NULL;
    return flushing ? flushing : mnemonic;
}

void modernize_header(Header *header)
{
    header->version = MAX(header->version, OLDEST_MODERN_VERSION);
    header->sm = MAX(header->sm, OLDEST_MODERN_SM);
}
