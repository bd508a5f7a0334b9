/* The instruction table, and how a mnemonic is held against its patterns. */
#include "ptx/forms.h"

#include "ptx/lexer.h"

const Form ptx_forms[] = {
#include "ptx/table/arithmetic.def"
#include "ptx/table/memory.def"

#include "ptx/table/control.def"
#include "ptx/table/matrix.def"

#include "ptx/table/multimem.def"
#include "ptx/table/tensor_maps.def"
#include "ptx/table/textures.def"

#include "ptx/table/blackwell.def"
#include "ptx/table/nvidia.def"
    {0},
};

const ModifierSet ptx_modifier_sets[] = {
#include "ptx/table/sets.def"
    {0},
};

const ModifierNeeds ptx_modifier_needs[] = {
#include "ptx/table/modifiers.def"
    {0},
};

static bool ends_word(char character)
{
    return character == '|' || character == '.' || character == '{' || character == '}' || character == ',' ||
           character == 0;
}

static bool is_word(const char *text, int length, const char *word)
{
    return text[0] == word[0] && strncmp(text, word, (size_t)length) == 0 && word[length] == 0;
}

bool choices_next(Choices *choices)
{
    if (!choices->rest) {
        choices->rest = choices->after_set;
        choices->after_set = NULL;
    }
    const char *word = choices->rest, *end = word;
    if (!word)
        return false;
    while (!ends_word(*end))
        end++;
    choices->word = word;
    choices->length = (int)(end - word);
    choices->rest = *end == '|' ? end + 1 : NULL;
    for (const ModifierSet *set = ptx_modifier_sets; *word == '$' && set->name; set++) {
        if (is_word(word + 1, choices->length - 1, set->name)) {
            *choices = (Choices){set->choices, choices->rest};
            return choices_next(choices);
        }
    }
    return true;
}

bool choices_hold(const char *choices, const char *word)
{
    for (Choices each = {choices}; choices_next(&each);) {
        if (is_word(each.word, each.length, word))
            return true;
    }
    return false;
}

bool mnemonic_has_any(const Mnemonic *mnemonic, const char *choices)
{
    for (uint32_t i = 0; i < mnemonic->modifier_count; i++) {
        if (choices_hold(choices, mnemonic->modifiers[i]))
            return true;
    }
    return false;
}

size_t form_slots(const Form *form, OperandSlot slots[MAX_SLOTS])
{
    size_t count = 0;
    uint8_t groups = 0, group = 0;
    for (const char *cursor = form->pattern; *cursor && count < MAX_SLOTS; cursor++) {
        if (*cursor == '{')
            group = ++groups;
        else if (*cursor == '}')
            group = 0;
        else if (*cursor == '.')
            slots[count++] = (OperandSlot){cursor + 1, group};
    }
    return count;
}

static bool starts_with_word(const char *pattern, const char *word)
{
    return pattern[0] == word[0] && strncmp(pattern, word, strlen(word)) == 0 && ends_word(pattern[strlen(word)]);
}

bool form_is_of(const Form *form, Opcode opcode)
{
    return starts_with_word(form->pattern, ptx_opcode_name(opcode));
}

const Form *form_next(Opcode opcode, const Form *form)
{
    const char *name = ptx_opcode_name(opcode);
    for (form = form ? form + 1 : ptx_forms; form->pattern; form++) {
        if (starts_with_word(form->pattern, name))
            return form;
    }
    return NULL;
}

Space modifier_space(const char *modifier)
{
    size_t length = strcspn(modifier, ":");
    for (Space space = SPACE_GLOBAL; space <= SPACE_PARAM; space++) {
        if (is_word(modifier, (int)length, ptx_space_name(space) + 1))
            return space;
    }
    return SPACE_GENERIC;
}

/* Modifiers of one sequence mean something by their order. */
typedef enum Sequence { IN_ANY_ORDER, TYPES, LAYOUTS, SPACES, SEQUENCE_COUNT } Sequence;

static Sequence sequence_of(const Mnemonic *mnemonic, uint32_t index)
{
    const char *word = mnemonic->modifiers[index], *exponent = word + (word[0] == 'u');
    if (mnemonic->modifier_types[index] != TYPE_NONE || (exponent[0] == 'e' && is_digit(exponent[1])))
        return TYPES;
    if (string_equal(word, "row") || string_equal(word, "col"))
        return LAYOUTS;
    return modifier_space(word) == SPACE_GENERIC ? IN_ANY_ORDER : SPACES;
}

static Fit measure_fit(const Form *form, const Mnemonic *mnemonic, bool stops_early)
{
    enum { WRONG_TYPE = 4, WRONG_MODIFIER = 3, MISSING = 2 }; /* the likeliest intent has the right types */
    OperandSlot slots[MAX_SLOTS];
    size_t slot_count = form_slots(form, slots), first_slot[SEQUENCE_COUNT] = {0};
    uint32_t filled = 0, used_groups = 1;
    Fit fit = {.stray = -1};
    for (uint32_t i = 0; i < mnemonic->modifier_count && !(stops_early && fit.distance); i++) {
        Sequence sequence = sequence_of(mnemonic, i);
        size_t slot = first_slot[sequence];
        while (slot < slot_count &&
               ((filled >> slot & 1) || !choices_hold(slots[slot].choices, mnemonic->modifiers[i])))
            slot++;
        if (slot == slot_count) {
            fit.distance += sequence == TYPES ? WRONG_TYPE : WRONG_MODIFIER;
            fit.stray = fit.stray < 0 ? (int)i : fit.stray;
            continue;
        }
        filled |= 1u << slot;
        used_groups |= 1u << slots[slot].group;
        if (sequence != IN_ANY_ORDER)
            first_slot[sequence] = slot + 1;
    }
    for (size_t slot = slot_count; slot-- > 0;) {
        if (!(filled >> slot & 1) && (used_groups >> slots[slot].group & 1)) {
            fit.distance += MISSING;
            fit.missing = slots[slot].choices;
        }
    }
    return fit;
}

Fit form_fit(const Form *form, const Mnemonic *mnemonic)
{
    return measure_fit(form, mnemonic, false);
}

bool form_fits(const Form *form, const Mnemonic *mnemonic)
{
    return measure_fit(form, mnemonic, true).distance == 0;
}

Needs form_needs(const Form *form, const Mnemonic *mnemonic)
{
    Needs needs = form->needs;
    for (const ModifierNeeds *row = ptx_modifier_needs; row->modifiers; row++) {
        if (*row->opcodes && !choices_hold(row->opcodes, ptx_opcode_name(mnemonic->opcode)))
            continue;
        if (mnemonic_has_any(mnemonic, row->modifiers))
            needs = (Needs){MAX(needs.version, row->needs.version), MAX(needs.sm, row->needs.sm),
                            needs.flags | row->needs.flags};
    }
    return needs;
}
