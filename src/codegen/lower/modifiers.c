/* Takes the current instruction's modifiers, and remembers which were taken. */
#include "codegen/lower/lower.h"

static bool is_left(const Lowering *lowering, uint32_t index)
{
    return !(lowering->taken >> index & 1);
}

static const char *take_matching(Lowering *lowering, bool (*matches)(const char *, const char *), const char *wanted)
{
    const Mnemonic *mnemonic = lowering->instruction->mnemonic;
    for (uint32_t i = 0; i < mnemonic->modifier_count; i++) {
        if (is_left(lowering, i) && matches(mnemonic->modifiers[i], wanted)) {
            lowering->taken |= 1u << i;
            return mnemonic->modifiers[i];
        }
    }
    return NULL;
}

bool take(Lowering *lowering, const char *modifier)
{
    return take_matching(lowering, string_equal, modifier);
}

const char *take_prefixed(Lowering *lowering, const char *prefix)
{
    return take_matching(lowering, string_starts_with, prefix);
}

int take_one_of(Lowering *lowering, const char *const *modifiers)
{
    const Mnemonic *mnemonic = lowering->instruction->mnemonic;
    for (uint32_t i = 0; i < mnemonic->modifier_count; i++) {
        for (int choice = 0; is_left(lowering, i) && modifiers[choice]; choice++) {
            if (string_equal(mnemonic->modifiers[i], modifiers[choice])) {
                lowering->taken |= 1u << i;
                return choice;
            }
        }
    }
    return -1;
}

Type peek_type(const Lowering *lowering)
{
    const Mnemonic *mnemonic = lowering->instruction->mnemonic;
    for (uint32_t i = 0; i < mnemonic->modifier_count; i++) {
        if (is_left(lowering, i) && mnemonic->modifier_types[i] != TYPE_NONE)
            return mnemonic->modifier_types[i];
    }
    return TYPE_NONE;
}

Type take_type(Lowering *lowering)
{
    Type type = peek_type(lowering);
    take(lowering, type_info[type].name);
    return type;
}

unsigned take_vector(Lowering *lowering)
{
    return 1u << (TAKE_ONE_OF(lowering, "v2", "v4", "v8") + 1);
}

Window take_window(Lowering *lowering)
{
    static const Window windows[] = {
        {SPACE_GENERIC}, {SPACE_GLOBAL}, {SPACE_SHARED}, {SPACE_SHARED}, {SPACE_SHARED, true},
        {SPACE_LOCAL},   {SPACE_CONST},  {SPACE_PARAM},  {SPACE_PARAM},  {SPACE_PARAM, false, true}};
    return windows[1 + TAKE_ONE_OF(lowering, "global", "shared", "shared::cta", "shared::cluster", "local", "const",
                                   "param", "param::func", "param::entry")];
}
