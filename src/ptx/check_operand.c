/* Holds one operand against its rule. */
#include "ptx/checker.h"

#include "ptx/special.h"

#include <inttypes.h>
#include <stdlib.h>

static const char *name_of(Type type)
{
    return type_info[type].name;
}

static bool is_integral(Type type)
{
    TypeClass kind = type_info[type].kind;
    return kind == CLASS_BITS || kind == CLASS_UNSIGNED || kind == CLASS_SIGNED;
}

static bool has_right_size(Type have, const Rule *rule)
{
    unsigned bits = type_bits(have), wanted = type_bits(rule->type);
    return bits == wanted || (rule->is_address_sized && bits == 32) || (rule->may_be_wider && bits > wanted);
}

/* Untyped bits suit everything, and integers one another. The items of a vector need only the right size. */
static bool type_suits(Type have, const Rule *rule)
{
    Type want = rule->type;
    if (have == want || want == TYPE_NONE)
        return true;
    if (have == TYPE_PRED || want == TYPE_PRED || !has_right_size(have, rule))
        return false;
    if (type_info[have].kind == CLASS_BITS || type_info[want].kind == CLASS_BITS)
        return true;
    if ((rule->is_in_braces || rule->count > 1) && type_bits(have) == type_bits(want))
        return true;
    if (type_info[want].lane == TYPE_BF16) /* no register has this type */
        return is_integral(have) && type_bits(have) == type_bits(want);
    return is_integral(want) && (is_integral(have) || have == TYPE_F16X2);
}

static bool check_type(Checker *checker, const Operand *operand, Type have, const Rule *rule)
{
    if (type_suits(have, rule))
        return true;
    return checker_fail(checker, operand->place, "this register is a .%s, but '%s' needs a .%s here", name_of(have),
                        checker->statement->instruction.mnemonic->text, name_of(rule->type));
}

/* ---- Selectors ---- */

/* From 0; -1 for what is no component. */
static int component_of(const char *selector)
{
    static const char components[] = "xyzwrgba";
    const char *found = selector[0] && !selector[1] ? strchr(components, selector[0]) : NULL;
    return found ? (int)(found - components) % 4 : -1;
}

static bool selects(const char *selector, char unit, size_t digit_count, const char *digits)
{
    return selector[0] == unit && strlen(selector + 1) == digit_count && strspn(selector + 1, digits) == digit_count;
}

/* A mask names lanes from the highest down: .b310 */
static bool is_mask(const char *selector, char unit, char limit)
{
    const char *digit = selector + 1;
    for (; *digit >= '0' && *digit < limit; digit++)
        limit = *digit;
    return selector[0] == unit && digit > selector + 1 && *digit == 0;
}

static bool check_video_selector(Checker *checker, const Operand *operand, const Rule *rule)
{
    const char *text = operand->selector;
    bool is_valid = false;
    switch (rule->selector) {
    case SELECT_NONE: return checker_fail(checker, operand->place, "this operand cannot have the selector '.%s'", text);
    case SELECT_PART: is_valid = selects(text, 'b', 1, "0123") || selects(text, 'h', 1, "01"); break;
    case SELECT_HALVES: is_valid = selects(text, 'h', 2, "0123"); break;
    case SELECT_BYTES: is_valid = selects(text, 'b', 4, "01234567"); break;
    case SELECT_HALF_MASK: is_valid = is_mask(text, 'h', '2'); break;
    case SELECT_BYTE_MASK: is_valid = is_mask(text, 'b', '4'); break;
    }
    static const char *const examples[] = {"", ".b0 or .h1", ".h10", ".b3210", ".h0 or .h10", ".b0 or .b310"};
    return is_valid || checker_fail(checker, operand->place, "expected a selector such as %s, not '.%s'",
                                    examples[rule->selector], text);
}

static bool check_selector(Checker *checker, const Operand *operand, unsigned vector, const Rule *rule)
{
    if (vector > 1) {
        int component = component_of(operand->selector);
        return (component >= 0 && component < (int)vector) ||
               checker_fail(checker, operand->place, "one of this vector's %u components is needed, such as .x",
                            vector);
    }
    return !operand->selector[0] || check_video_selector(checker, operand, rule);
}

/* ---- Scalars ---- */

static bool check_register(Checker *checker, const Operand *operand, const Rule *rule)
{
    const Variable *variable = operand->symbol->variable;
    if (operand->offset != 0 && (rule->is_written || !is_integral(variable->type) || !is_integral(rule->type)))
        return checker_fail(checker, operand->place, "an offset can only be added to an integer that is read");
    return check_selector(checker, operand, variable->vector, rule) &&
           check_type(checker, operand, variable->type, rule);
}

static bool check_special(Checker *checker, const Operand *operand, bool is_whole_vector, const Rule *rule)
{
    const Special *special = special_find(operand->name, strlen(operand->name));
    if (!special)
        return true; /* from a newer PTX */
    if (!rule->may_be_special || type_is_float(rule->type) || operand->offset != 0)
        return checker_fail(checker, operand->place, "a special register can only be read by an integer mov or cvt");
    if (!check_needs(checker, operand->place, operand->name, (Needs){special->version, special->sm}))
        return false;
    if (is_whole_vector && (!special->is_vector || rule->count != 4))
        return checker_fail(checker, operand->place, "expected a vector of %u items", rule->count);
    if (!is_whole_vector && !check_selector(checker, operand, special->is_vector ? 4 : 1, rule))
        return false;
    Rule narrowing = *rule;
    narrowing.may_be_wider |= special->was_narrower;
    return check_type(checker, operand, special->type, &narrowing);
}

static bool is_among(const char *values, int64_t value)
{
    char *end;
    int64_t first = strtoll(values, &end, 10);
    if (*end == 'n')
        return value % first == 0;
    if (*end == '.')
        return value >= first && value <= strtoll(end + 2, NULL, 10);
    return value == first || (*end == '/' && is_among(end + 1, value));
}

static bool check_integer(Checker *checker, const Operand *operand, const Rule *rule)
{
    if (type_is_float(rule->type) && !(rule->kind == RULE_VECTOR && operand->bits == 0))
        return checker_fail(checker, operand->place, "an integer cannot stand for a .%s", name_of(rule->type));
    if (!rule->values || is_among(rule->values, (int64_t)operand->bits))
        return true;
    int length = (int)strcspn(rule->values, ",?n");
    const char *relation = rule->values[length] == 'n'                 ? "a multiple of "
                           : memchr(rule->values, '.', (size_t)length) ? "within "
                                                                       : "";
    return checker_fail(checker, operand->place, "this operand must be %s%.*s, not %" PRId64, relation, length,
                        rule->values, (int64_t)operand->bits);
}

static bool check_float(Checker *checker, const Operand *operand, const Rule *rule)
{
    Type type = rule->type;
    bool is_item = rule->kind == RULE_VECTOR && rule->count > 1;
    if (type == TYPE_F32 || type == TYPE_F64 || type == TYPE_NONE || (is_item && type_bits(type) >= 32) ||
        type == (operand->kind == OPERAND_F32 ? TYPE_B32 : TYPE_B64))
        return true;
    return checker_fail(checker, operand->place, "this floating-point constant cannot stand for a .%s", name_of(type));
}

static bool check_space(Checker *checker, const Operand *operand, Space space)
{
    Space actual = operand->symbol->variable->space;
    if (actual == space)
        return true;
    return checker_fail(checker, operand->place, "'%s' is in %s, but the instruction's address is %s%s",
                        operand->symbol->name, ptx_space_name(actual), space ? "in " : "generic",
                        ptx_space_name(space));
}

static bool check_symbol(Checker *checker, const Operand *operand, const Rule *rule)
{
    const Symbol *symbol = operand->symbol;
    bool is_code = symbol_is_code(symbol);
    if (symbol->kind != SYMBOL_VARIABLE && !is_code)
        return checker_fail(checker, operand->place, "the label '%s' has no value", symbol->name);
    if (!rule->may_be_variable && !is_code && operand->offset == 0)
        return checker_fail(checker, operand->place, "'%s' is in memory: load it with ld, or take its address with mov",
                            symbol->name);
    if (!is_integral(rule->type) || type_bits(rule->type) > 64 || operand->selector[0])
        return checker_fail(checker, operand->place, "the address of '%s' cannot stand for a .%s", symbol->name,
                            name_of(rule->type));
    return is_code || !rule->may_be_variable || !rule->space || check_space(checker, operand, rule->space);
}

static bool check_prefix(Checker *checker, const Operand *operand, const Rule *rule)
{
    if (operand->inverted && (rule->type != TYPE_PRED || rule->is_written))
        return checker_fail(checker, operand->place, "only a predicate that is read can be inverted");
    return !operand->negated || rule->may_be_negated ||
           checker_fail(checker, operand->place, "this operand cannot be negated");
}

static bool check_scalar(Checker *checker, const Operand *operand, const Rule *rule)
{
    if (operand->kind == OPERAND_SINK)
        return rule->may_be_sink || checker_fail(checker, operand->place, "the sink '_' cannot stand here");
    if (rule->is_written && operand->kind != OPERAND_REGISTER)
        return checker_fail(checker, operand->place, "expected a register for the result");
    if (rule->is_constant && operand->kind != OPERAND_INTEGER)
        return checker_fail(checker, operand->place, "expected an integer constant");
    if (!check_prefix(checker, operand, rule))
        return false;
    switch (operand->kind) {
    case OPERAND_REGISTER: return check_register(checker, operand, rule);
    case OPERAND_SPECIAL: return check_special(checker, operand, false, rule);
    case OPERAND_SYMBOL: return check_symbol(checker, operand, rule);
    case OPERAND_INTEGER: return check_integer(checker, operand, rule);
    case OPERAND_F32:
    case OPERAND_F64: return check_float(checker, operand, rule);
    default: return checker_fail(checker, operand->place, "expected a register or a constant");
    }
}

/* ---- Compound operands ---- */

static bool check_items(Checker *checker, const Operand *vector, const Rule *rule)
{
    if (vector->count != rule->count)
        return checker_fail(checker, vector->place, "expected a vector of %u items, not %u", rule->count,
                            vector->count);
    Rule of_item = *rule;
    of_item.may_be_special = of_item.is_in_braces = true;
    unsigned bits = 0;
    for (const Operand *item = vector->items; item < vector->items + vector->count; item++) {
        if (!check_scalar(checker, item, &of_item))
            return false;
        if (item->kind != OPERAND_REGISTER)
            continue;
        if (bits && bits != type_bits(item->symbol->variable->type))
            return checker_fail(checker, item->place, "the registers of a vector must have one size");
        bits = type_bits(item->symbol->variable->type);
    }
    return true;
}

static bool check_vector(Checker *checker, const Operand *operand, const Rule *rule)
{
    if (operand->kind == OPERAND_VECTOR)
        return check_items(checker, operand, rule);
    if (rule->count == 1 && operand->kind != OPERAND_SINK)
        return check_scalar(checker, operand, rule);
    bool is_plain = !operand->selector[0] && !operand->offset && !operand->inverted && !operand->negated;
    if (operand->kind == OPERAND_SINK && checker->statement->instruction.mnemonic->opcode == OP_ATOM)
        return check_scalar(checker, operand, rule);
    if (operand->kind == OPERAND_SPECIAL && is_plain && !rule->is_written)
        return check_special(checker, operand, true, rule);
    if (operand->kind == OPERAND_REGISTER && is_plain && operand->symbol->variable->vector == rule->count)
        return check_type(checker, operand, operand->symbol->variable->type, rule);
    if (rule->count == 1)
        return checker_fail(checker, operand->place, "the sink '_' cannot stand here");
    return checker_fail(checker, operand->place, "expected a vector of %u items", rule->count);
}

static bool is_own_parameter(const Checker *checker, const Symbol *symbol)
{
    const Symbols *parameters = &checker->function->function->parameters;
    return parameters->count > 0 && symbol->index >= parameters->items[0]->index &&
           symbol->index <= parameters->items[parameters->count - 1]->index;
}

static bool check_addressed_variable(Checker *checker, const Operand *base, const Rule *rule)
{
    if (base->symbol->kind != SYMBOL_VARIABLE)
        return checker_fail(checker, base->place, "'%s' is not a variable", base->symbol->name);
    Space space = base->symbol->variable->space;
    if (space == SPACE_PARAM && checker->statement->instruction.mnemonic->opcode == OP_ST &&
        is_own_parameter(checker, base->symbol))
        return checker_fail(checker, base->place, "the parameter '%s' can only be read", base->symbol->name);
    if (rule->is_any_space || (rule->space == SPACE_GENERIC && space != SPACE_CONST && space != SPACE_PARAM))
        return true;
    return check_space(checker, base, rule->space);
}

/* [map, {coordinates}] */
static bool check_tensor(Checker *checker, const Operand *operand)
{
    static const char *const ranks[] = {"1d", "2d", "3d", "4d", "5d|tile::gather4|tile::scatter4"};
    Rule coordinates = {RULE_VECTOR, TYPE_S32, COUNT_OF(ranks)};
    while (coordinates.count > 1 &&
           !mnemonic_has_any(checker->statement->instruction.mnemonic, ranks[coordinates.count - 1]))
        coordinates.count--;
    if (operand->count != 2)
        return checker_fail(checker, operand->place, "expected a tensor map and a vector of coordinates");
    return check_vector(checker, &operand->items[1], &coordinates);
}

static bool check_address(Checker *checker, const Operand *operand, const Rule *rule)
{
    if (operand->kind != OPERAND_ADDRESS)
        return checker_fail(checker, operand->place, "expected an address in square brackets");
    if (rule->kind == RULE_HANDLE)
        return checker->statement->instruction.mnemonic->opcode != OP_CP || check_tensor(checker, operand);
    const Operand *base = operand->items;
    if (operand->count > 1)
        return checker_fail(checker, base[1].place, "this address has only one part");
    if (operand->unified && checker->statement->instruction.mnemonic->opcode != OP_LD)
        return checker_fail(checker, operand->place, "only ld can have a .unified address");
    bool is_plain = !base->selector[0] && !base->inverted && !base->negated;
    if (is_plain && base->kind == OPERAND_SYMBOL)
        return check_addressed_variable(checker, base, rule);
    if (base->kind == OPERAND_INTEGER)
        return rule->space == SPACE_LOCAL ||
               checker_fail(checker, base->place, "only an address in .local can be a constant");
    const Variable *variable = base->kind == OPERAND_REGISTER ? base->symbol->variable : NULL;
    if (is_plain && variable && variable->vector == 1 && is_integral(variable->type) && type_bits(variable->type) <= 64)
        return true;
    return checker_fail(checker, base->place, "an address must be a variable or an integer register, and an offset");
}

static bool check_label(Checker *checker, const Operand *operand, SymbolKind kind)
{
    if (operand->kind == OPERAND_SYMBOL && operand->symbol->kind == kind && !operand->offset && !operand->selector[0] &&
        !operand->inverted && !operand->negated)
        return true;
    return checker_fail(checker, operand->place, "expected %s",
                        kind == SYMBOL_LABEL ? "a label" : "the name of a .branchtargets list");
}

static bool check_single(Checker *checker, const Operand *operand, const Rule *rule)
{
    switch (rule->kind) {
    case RULE_SCALAR: return check_scalar(checker, operand, rule);
    case RULE_VECTOR: return check_vector(checker, operand, rule);
    case RULE_ADDRESS:
    case RULE_HANDLE: return check_address(checker, operand, rule);
    case RULE_SINK:
        return operand->kind == OPERAND_SINK || checker_fail(checker, operand->place, "expected the sink '_'");
    case RULE_LABEL: return check_label(checker, operand, SYMBOL_LABEL);
    case RULE_LABELS: return check_label(checker, operand, SYMBOL_BRANCH_TARGETS);
    default: return true;
    }
}

/* Most operands are a bare register of the right type. */
static bool is_plainly_right(const Operand *operand, const Rule *rule)
{
    if (operand->kind != OPERAND_REGISTER || rule->kind != RULE_SCALAR)
        return false;
    const Variable *variable = operand->symbol->variable;
    return !(operand->inverted | operand->negated | operand->selector[0] | operand->offset) &&
           !(rule->is_constant | rule->needs_predicate) && variable->vector == 1 && type_suits(variable->type, rule);
}

bool check_operand(Checker *checker, const Operand *operand, const Rule *rule)
{
    if (is_plainly_right(operand, rule))
        return true;
    static const Rule predicate = {RULE_SCALAR, TYPE_PRED, .is_written = true, .may_be_sink = true};
    if (rule->may_have_predicate && operand->kind == OPERAND_PAIR)
        return check_single(checker, &operand->items[0], rule) && check_scalar(checker, &operand->items[1], &predicate);
    if (rule->needs_predicate)
        return checker_fail(checker, operand->place, "expected a result and a predicate, as in %%r|%%p");
    return check_single(checker, operand, rule);
}
