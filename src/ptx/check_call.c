/* Holds a call against the signature of its function, prototype or list of targets. */
#include "ptx/checker.h"

#include <inttypes.h>

static bool point_at_declaration(const Checker *checker, const Symbol *symbol)
{
    if (!checker->is_quiet)
        report_note(checker->reporter, symbol->place, "it is declared here");
    return false;
}

static bool check_argument(Checker *checker, const Operand *argument, const Symbol *formal, bool is_result)
{
    const Variable *wanted = formal->variable;
    bool is_named = argument->kind == OPERAND_SYMBOL || argument->kind == OPERAND_REGISTER;
    const Variable *given = is_named && argument->symbol->kind == SYMBOL_VARIABLE ? argument->symbol->variable : NULL;
    if (argument->kind == OPERAND_SINK && is_result)
        return true;
    if (argument->kind >= OPERAND_INTEGER && argument->kind <= OPERAND_F64 && !is_result && !wanted->is_array)
        return true;
    if (!given || (given->space != SPACE_REG && given->space != SPACE_PARAM) || argument->offset ||
        argument->selector[0] || argument->inverted || argument->negated)
        return checker_fail(checker, argument->place, "expected a register or a variable in .param");
    if ((given->size == wanted->size || wanted->is_unsized) &&
        (given->type == TYPE_PRED) == (wanted->type == TYPE_PRED))
        return true;
    checker_fail(checker, argument->place,
                 "this %s has %" PRIu64 " bytes of .%s, but the function's has %" PRIu64 " of .%s",
                 is_result ? "result" : "argument", given->size, type_info[given->type].name, wanted->size,
                 type_info[wanted->type].name);
    return point_at_declaration(checker, formal);
}

/* `list` is NULL where the call has none. */
static bool check_list(Checker *checker, const Operand *list, const Symbols *formals, const Symbol *callee,
                       bool is_result)
{
    uint32_t count = list ? list->count : 0;
    bool omits_variadic = count + 1 == formals->count && formals->items[count]->variable->is_unsized;
    if (count != formals->count && !omits_variadic) {
        checker_fail(checker, list ? list->place : checker->statement->place, "'%s' has %zu %s%s, but the call has %u",
                     callee->name, formals->count, is_result ? "result" : "parameter", formals->count == 1 ? "" : "s",
                     count);
        return point_at_declaration(checker, callee);
    }
    for (uint32_t i = 0; i < count; i++) {
        if (!check_argument(checker, &list->items[i], formals->items[i], is_result))
            return false;
    }
    return true;
}

static bool check_signature(Checker *checker, const Operand *results, const Operand *arguments, const Symbol *callee)
{
    return check_list(checker, results, &callee->function->results, callee, true) &&
           check_list(checker, arguments, &callee->function->parameters, callee, false);
}

/* The last operand of an indirect call is a prototype, a .calltargets list, or an array of functions. */
static bool check_indirect(Checker *checker, const Operand *results, const Operand *arguments, const Operand *last)
{
    const Symbol *symbol = last->kind == OPERAND_SYMBOL ? last->symbol : NULL;
    if (symbol && symbol->kind == SYMBOL_PROTOTYPE)
        return check_signature(checker, results, arguments, symbol);
    if (symbol && symbol->kind == SYMBOL_CALL_TARGETS) /* the parser saw that they agree */
        return check_signature(checker, results, arguments, symbol->targets->items[0]);
    if (symbol && symbol->kind == SYMBOL_VARIABLE && symbol->variable->relocations.count > 0) {
        const Symbol *first = symbol->variable->relocations.items[0].symbol;
        if (first->kind == SYMBOL_FUNCTION)
            return check_signature(checker, results, arguments, first);
    }
    return checker_fail(checker, last->place, "expected a .callprototype, a .calltargets list or a table of functions");
}

bool check_call(Checker *checker, const Instruction *call)
{
    static const Rule pointer = {RULE_SCALAR, TYPE_U64, .is_address_sized = true};
    Place place = checker->statement->place;
    if (call->operand_count == 0)
        return checker_fail(checker, place, "this call names no function");
    const Operand *next = call->operands, *end = next + call->operand_count;
    const Operand *results = next->kind == OPERAND_LIST && next + 1 < end ? next++ : NULL;
    const Operand *callee = next++;
    const Operand *arguments = next < end && next->kind == OPERAND_LIST ? next++ : NULL;
    if (callee->kind == OPERAND_REGISTER) {
        if (next + 1 != end)
            return checker_fail(checker, place, "an indirect call must end with one prototype or list of targets");
        return check_operand(checker, callee, &pointer) && check_indirect(checker, results, arguments, next);
    }
    if (callee->kind != OPERAND_SYMBOL || callee->symbol->kind != SYMBOL_FUNCTION || callee->offset)
        return checker_fail(checker, callee->place, "expected a .func, or a register that holds the address of one");
    if (next != end)
        return checker_fail(checker, next->place, "a direct call ends with its arguments in parentheses");
    return check_signature(checker, results, arguments, callee->symbol);
}
