/* Reads a form's operands, as forms.h explains them, into rules for one mnemonic. */
#include "ptx/forms.h"

#include "ptx/lexer.h"

#include <stdlib.h>

typedef struct RuleReader {
    const Mnemonic *mnemonic;
    const char *cursor;
} RuleReader;

static bool take(RuleReader *reader, const char *text)
{
    if (!string_starts_with(reader->cursor, text))
        return false;
    reader->cursor += strlen(text);
    return true;
}

static size_t take_word(RuleReader *reader)
{
    const char *start = reader->cursor;
    while (is_digit(*reader->cursor) || (*reader->cursor >= 'a' && *reader->cursor <= 'z') ||
           (*reader->cursor == '_' && reader->cursor[1] >= 'a' && reader->cursor[1] <= 'z'))
        reader->cursor++;
    return (size_t)(reader->cursor - start);
}

static uint32_t take_number(RuleReader *reader)
{
    char *end;
    uint32_t number = (uint32_t)strtoul(reader->cursor, &end, 10);
    reader->cursor = end;
    return number;
}

/* From 1. */
static Type nth_type(const Mnemonic *mnemonic, uint32_t position)
{
    for (uint32_t i = 0; i < mnemonic->modifier_count; i++) {
        if (mnemonic->modifier_types[i] != TYPE_NONE && --position == 0)
            return mnemonic->modifier_types[i];
    }
    return TYPE_NONE;
}

static Space nth_space(const Mnemonic *mnemonic, uint32_t position)
{
    for (uint32_t i = 0; i < mnemonic->modifier_count; i++) {
        Space space = modifier_space(mnemonic->modifiers[i]);
        if (space != SPACE_GENERIC && --position == 0)
            return space;
    }
    return SPACE_GENERIC;
}

static Type resized(Type type, unsigned bits)
{
    for (Type other = TYPE_NONE; other < TYPE_COUNT; other++) {
        if (type_info[other].kind == type_info[type].kind && type_bits(other) == bits && type_info[other].lanes == 1)
            return other;
    }
    return TYPE_NONE;
}

/* The 4 of .v4 for 'v', the 8 of .m16n8k4 for 'n'; 1 if no modifier gives one. */
static uint32_t extent(const Mnemonic *mnemonic, char letter)
{
    int first = letter == 'n' || letter == 'k' ? 'm' : letter;
    for (uint32_t i = 0; i < mnemonic->modifier_count; i++) {
        const char *word = mnemonic->modifiers[i], *found = strchr(word, letter);
        if (letter == 's' && is_digit(word[0]) && word[1] == 'd')
            return (uint32_t)(word[0] - '2');
        if (word[0] == first && is_digit(word[1]) && found)
            return (uint32_t)strtoul(found + 1, NULL, 10);
    }
    return 1;
}

static uint32_t read_count(RuleReader *reader)
{
    uint32_t count = is_digit(*reader->cursor) ? take_number(reader) : 1;
    while (*reader->cursor && strchr("vxmnks", *reader->cursor))
        count *= extent(reader->mnemonic, *reader->cursor++);
    return take(reader, "/") ? count / take_number(reader) : count;
}

static void read_type(RuleReader *reader, Rule *rule)
{
    const char *word = reader->cursor;
    if (is_digit(*word))
        rule->type = nth_type(reader->mnemonic, take_number(reader));
    else if (take(reader, "wide"))
        rule->type = resized(rule->type, type_bits(rule->type) * 2);
    else if (take(reader, "half"))
        rule->type = resized(rule->type, type_bits(rule->type) / 2);
    else if (take(reader, "quarter"))
        rule->type = resized(rule->type, type_bits(rule->type) / 4);
    else if (take(reader, "labels"))
        rule->kind = RULE_LABELS;
    else if (take(reader, "label"))
        rule->kind = RULE_LABEL;
    else if ((rule->is_address_sized = take(reader, "address")))
        rule->type = TYPE_U64;
    else
        rule->type = type_named(word, take_word(reader));
}

static void read_selector(RuleReader *reader, Rule *rule)
{
    static const char *const names[] = {"", ".part", ".halves", ".bytes", ".halfmask", ".bytemask"};
    for (Selector selector = SELECT_PART; selector < COUNT_OF(names); selector++) {
        if (take(reader, names[selector]))
            rule->selector = selector;
    }
}

static void read_marks(RuleReader *reader, Rule *rule)
{
    rule->may_be_wider = take(reader, "+");
    rule->is_constant = take(reader, "#");
    rule->may_be_negated = take(reader, "-");
    rule->may_be_special = take(reader, "%");
    rule->may_be_variable = take(reader, "&");
    rule->may_be_sink = take(reader, "_");
    read_selector(reader, rule);
    if (take(reader, "=")) {
        rule->values = reader->cursor;
        reader->cursor += strcspn(reader->cursor, ",?");
    }
}

/* Elements of less than 32 bits share a register. */
static void pack_fragment(Rule *rule)
{
    if (type_bits(rule->type) < 32) {
        rule->count = rule->count * type_bits(rule->type) / 32;
        rule->type = TYPE_B32;
    }
}

static void read_value(RuleReader *reader, Rule *rule)
{
    bool is_fragment = take(reader, "<");
    rule->kind = is_fragment || take(reader, "{") ? RULE_VECTOR : RULE_SCALAR;
    rule->is_written = *reader->cursor == 'd';
    take_word(reader);
    rule->count = take(reader, "*") ? read_count(reader) : 1;
    rule->type = nth_type(reader->mnemonic, 1);
    if (take(reader, ":"))
        read_type(reader, rule);
    read_marks(reader, rule);
    if (rule->kind == RULE_VECTOR)
        reader->cursor++;
    if (is_fragment)
        pack_fragment(rule);
    rule->needs_predicate = take(reader, "|p");
    rule->may_have_predicate = rule->needs_predicate || take(reader, "{|p}");
    rule->space = nth_space(reader->mnemonic, 1);
}

static void read_address(RuleReader *reader, Rule *rule)
{
    take_word(reader);
    rule->kind = take(reader, "...") ? RULE_HANDLE : RULE_ADDRESS;
    uint32_t position = take(reader, ":") ? take_number(reader) : 1;
    rule->is_any_space = position == 0;
    rule->space = position ? nth_space(reader->mnemonic, position) : SPACE_GENERIC;
    take(reader, "]");
}

/* False for an operand that goes with a modifier which is absent. */
static bool read_condition(RuleReader *reader, Rule *rule)
{
    if (!take(reader, "?"))
        return true;
    const char *choices = reader->cursor;
    reader->cursor += strcspn(choices, ",");
    rule->is_optional = reader->cursor == choices;
    return rule->is_optional || mnemonic_has_any(reader->mnemonic, choices);
}

uint32_t form_rules(const Form *form, const Mnemonic *mnemonic, Rule rules[MAX_RULES])
{
    RuleReader reader = {mnemonic, form->operands};
    uint32_t count = 0;
    for (bool more = *reader.cursor != 0; more && count < MAX_RULES; more = take(&reader, ", ")) {
        Rule rule = {0};
        if (take(&reader, "..."))
            rule = (Rule){RULE_REST, .is_optional = true};
        else if (take(&reader, "_"))
            rule.kind = RULE_SINK;
        else if (take(&reader, "["))
            read_address(&reader, &rule);
        else
            read_value(&reader, &rule);
        if (read_condition(&reader, &rule))
            rules[count++] = rule;
    }
    return count;
}
