/* Holds instructions against the table. A mnemonic is matched once, which leaves a few forms whose rules each of its
 * instructions is tried against. */
#include "ptx/checker.h"
#include "ptx/parallel.h"

bool checker_fail(Checker *checker, Place place, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!checker->is_quiet && checker->is_at_quirk)
        report_warning(checker->reporter, place, "%s; ptxas may allow this, but only for NVIDIA GPUs",
                       arena_vprintf(checker->arena, format, arguments));
    else if (!checker->is_quiet)
        report_verror(checker->reporter, GPULINK_ERROR_INVALID_CODE, place, format, arguments);
    va_end(arguments);
    return false;
}

bool check_needs(Checker *checker, Place place, const char *what, Needs needs)
{
    const Header *header = checker->header;
    if (!header)
        return true;
    if (header->version < needs.version)
        return checker_fail(checker, place, "'%s' needs .version %u.%u or later, but the module has %u.%u", what,
                            needs.version / 10, needs.version % 10, header->version / 10, header->version % 10);
    if (header->sm < needs.sm || ((needs.flags & SPECIFIC) && !header->sm_suffix))
        return checker_fail(checker, place, "'%s' needs .target sm_%u%s, but the module has sm_%u%.1s", what, needs.sm,
                            needs.flags & SPECIFIC ? "a" : " or later", header->sm, &header->sm_suffix);
    if ((needs.flags & RETIRED) && header->sm >= 70 && header->version >= 64)
        return checker_fail(checker, place, "'%s' needs .sync from sm_70 on", what);
    return true;
}

/* ---- Mnemonics ---- */

static Candidate *new_candidate(Checker *checker, const Form *form, const Mnemonic *mnemonic)
{
    Rule rules[MAX_RULES];
    uint32_t count = form_rules(form, mnemonic, rules);
    Candidate *candidate = arena_alloc(checker->arena, 1, sizeof *candidate + count * sizeof *rules);
    *candidate = (Candidate){.form = form, .needs = form_needs(form, mnemonic), .most = count, .rule_count = count};
    candidate->is_available = check_needs(checker, NULL, "", candidate->needs);
    candidate->is_newer = checker->header && ptx_may_hold_unknowns(checker->header);
    for (uint32_t i = 0; i < count; i++) {
        candidate->rules[i] = rules[i];
        candidate->fewest += !rules[i].is_optional;
        candidate->most = rules[i].kind == RULE_REST ? UINT32_MAX : candidate->most;
    }
    return candidate;
}

const Candidate *find_candidates(Checker *checker, const Mnemonic *mnemonic)
{
    Candidate *first = NULL, **last = &first;
    for (const Form *form = NULL; (form = form_next(mnemonic->opcode, form));) {
        if (form_fits(form, mnemonic)) {
            *last = new_candidate(checker, form, mnemonic);
            last = &(*last)->next;
        }
    }
    return first;
}

static bool opcode_has_modifier(Opcode opcode, const char *modifier)
{
    for (const Form *form = NULL; (form = form_next(opcode, form));) {
        OperandSlot slots[MAX_SLOTS];
        for (size_t i = form_slots(form, slots); i-- > 0;) {
            if (choices_hold(slots[i].choices, modifier))
                return true;
        }
    }
    return false;
}

/* The place of a modifier's dot. */
static Place place_of_modifier(const Statement *statement, int index)
{
    Place place = statement->place;
    for (int i = 0; i <= index && strchr(place + 1, '.'); i++)
        place = strchr(place + 1, '.');
    return place;
}

static const char *list_choices(Arena *arena, const char *choices)
{
    enum { MOST_LISTED = 12 };
    const char *list = "";
    int count = 0;
    for (Choices each = {choices}; choices_next(&each); count++) {
        if (count == MOST_LISTED)
            return arena_printf(arena, "one of %s and so on", list);
        list = arena_printf(arena, "%s%s.%.*s", list, count ? ", " : "", each.length, each.word);
    }
    return count > 1 ? arena_printf(arena, "one of %s", list) : list;
}

static void explain_mnemonic(Checker *checker, const Mnemonic *mnemonic)
{
    const Statement *statement = checker->statement;
    if (mnemonic->opcode == OP_UNKNOWN) {
        checker_fail(checker, statement->place, "unknown instruction '%s'", mnemonic->text);
        return;
    }
    for (uint32_t i = 0; i < mnemonic->modifier_count; i++) {
        if (!opcode_has_modifier(mnemonic->opcode, mnemonic->modifiers[i])) {
            checker_fail(checker, place_of_modifier(statement, (int)i), "'%s' has no %s '.%s'",
                         ptx_opcode_name(mnemonic->opcode), mnemonic->modifier_types[i] ? "type" : "modifier",
                         mnemonic->modifiers[i]);
            return;
        }
    }
    Fit best = {.distance = UINT32_MAX};
    for (const Form *form = NULL; (form = form_next(mnemonic->opcode, form));) {
        Fit fit = form_fit(form, mnemonic);
        best = fit.distance < best.distance ? fit : best;
    }
    if (best.stray >= 0)
        checker_fail(checker, place_of_modifier(statement, best.stray), "'.%s' does not go with the rest of '%s'",
                     mnemonic->modifiers[best.stray], mnemonic->text);
    else
        checker_fail(checker, statement->place, "'%s' needs %s", mnemonic->text,
                     list_choices(checker->arena, best.missing));
}

/* ---- Instructions ---- */

static bool takes_count(const Candidate *candidate, const Instruction *instruction)
{
    return instruction->operand_count >= candidate->fewest && instruction->operand_count <= candidate->most;
}

/* How many operands suit the form, up to the first that does not. */
static uint32_t count_suitable(Checker *checker, const Candidate *candidate, const Instruction *instruction)
{
    uint32_t count = MIN(instruction->operand_count, candidate->rule_count);
    for (uint32_t i = 0; i < count; i++) {
        if (!check_operand(checker, &instruction->operands[i], &candidate->rules[i]))
            return i;
    }
    return instruction->operand_count;
}

const Candidate *choose_form(Checker *checker, const Candidate *candidate, const Instruction *instruction)
{
    for (; candidate; candidate = candidate->next) {
        if (candidate->is_available && takes_count(candidate, instruction) &&
            count_suitable(checker, candidate, instruction) == instruction->operand_count)
            return candidate;
    }
    return NULL;
}

/* Operands of the right shape count for most: mov.b64 with braces is meant to pack, whatever is within them. */
static int64_t likeness(Checker *checker, const Candidate *candidate, const Instruction *instruction)
{
    if (!takes_count(candidate, instruction))
        return candidate->is_available;
    int64_t score = 2 + 2 * (int64_t)count_suitable(checker, candidate, instruction) + candidate->is_available;
    for (uint32_t i = 0; i < MIN(instruction->operand_count, candidate->rule_count); i++) {
        const Operand *operand = &instruction->operands[i];
        const Rule *rule = &candidate->rules[i];
        if (operand->kind == OPERAND_VECTOR && rule->kind == RULE_VECTOR)
            score += operand->count == rule->count ? 200 : 100;
    }
    return score;
}

static void explain_operands(Checker *checker, const Candidate *candidates, const Instruction *instruction)
{
    const Candidate *best = candidates;
    checker->is_quiet = true;
    for (const Candidate *other = best->next; other; other = other->next)
        best = likeness(checker, other, instruction) > likeness(checker, best, instruction) ? other : best;
    checker->is_quiet = false;

    const char *text = instruction->mnemonic->text;
    Place place = checker->statement->place;
    uint32_t count = instruction->operand_count, expected = count < best->fewest ? best->fewest : best->most;
    if (!takes_count(best, instruction))
        checker_fail(checker, count > expected ? instruction->operands[expected].place : place,
                     "'%s' takes %u operand%s, not %u", text, expected, expected == 1 ? "" : "s", count);
    else if (count_suitable(checker, best, instruction) == count)
        check_needs(checker, place, text, best->needs);
}

static bool check_guard(Checker *checker, const Operand *guard)
{
    static const Rule rule = {RULE_SCALAR, TYPE_PRED, .may_be_special = true};
    return !guard || check_operand(checker, guard, &rule);
}

static void explain(Checker *checker, const Instruction *instruction, bool has_form)
{
    check_guard(checker, instruction->guard);
    if (has_form && instruction->mnemonic->opcode == OP_CALL)
        check_call(checker, instruction);
    else if (!has_form && instruction->mnemonic->candidates)
        explain_operands(checker, instruction->mnemonic->candidates, instruction);
    else if (!has_form)
        explain_mnemonic(checker, instruction->mnemonic);
}

static bool second_opinion_accepts(Checker *checker)
{
    if (checker->second_opinion)
        checker->is_accepted = checker->second_opinion->accepts(checker->second_opinion->context);
    checker->second_opinion = NULL;
    return checker->is_accepted;
}

/* A newer PTX may have any modifier or operand; its compiler judges what the table does not know. */
static bool has_a_form(Checker *checker, const Instruction *instruction)
{
    Mnemonic *mnemonic = (Mnemonic *)instruction->mnemonic;
    if (!mnemonic->is_matched)
        mnemonic->candidates = find_candidates(checker, mnemonic);
    mnemonic->is_matched = true;
    return choose_form(checker, mnemonic->candidates, instruction) || ptx_may_hold_unknowns(checker->header);
}

bool is_plainly_valid(Arena *arena, const Header *header, const Symbol *function)
{
    Checker checker = {arena, .header = header, function, .is_quiet = true};
    VECTOR_EACH (statement, function->function->body) {
        checker.statement = statement;
        if (statement->kind == STATEMENT_INSTRUCTION &&
            !(has_a_form(&checker, &statement->instruction) && check_guard(&checker, statement->instruction.guard)))
            return false;
    }
    return true;
}

static void check_instruction(Checker *checker)
{
    Instruction *instruction = (Instruction *)&checker->statement->instruction;
    const Mnemonic *mnemonic = instruction->mnemonic;
    checker->is_quiet = true;
    bool has_form = has_a_form(checker, instruction);
    bool is_otherwise_valid =
        check_guard(checker, instruction->guard) && (mnemonic->opcode != OP_CALL || check_call(checker, instruction));
    bool is_listed = !has_form && is_otherwise_valid && is_listed_quirk(checker, instruction);
    checker->is_quiet = false;
    if (has_form && is_otherwise_valid)
        return;
    instruction->is_quirk = is_listed || second_opinion_accepts(checker);
    if (instruction->is_quirk && checker->quirk_count++ >= REPORTER_MAX_ERRORS)
        return;
    checker->is_at_quirk = instruction->is_quirk;
    explain(checker, instruction, has_form);
    checker->is_at_quirk = false;
}

static void check_tunings(Checker *checker, const Symbol *symbol)
{
    VECTOR_EACH (tuning, symbol->function->tunings) {
        bool is_extent = strstr(tuning->name, "ntid") || string_equal(tuning->name, "reqnctapercluster");
        for (uint32_t i = 0; is_extent && i < tuning->value_count; i++) {
            if (tuning->values[i] == 0)
                checker_fail(checker, symbol->place, "the extents of .%s must not be 0", tuning->name);
        }
    }
    if (ptx_find_tuning(symbol->function, "maxntid") && ptx_find_tuning(symbol->function, "reqntid"))
        checker_fail(checker, symbol->place, "a kernel cannot have both .maxntid and .reqntid");
    if (ptx_find_tuning(symbol->function, "noreturn") && symbol->function->results.count > 0)
        checker_fail(checker, symbol->place, "a .noreturn function cannot have a result");
}

static void check_module(Arena *arena, Reporter *reporter, const Module *module, const SecondOpinion *second_opinion,
                         bool only_calls)
{
    const Header *header = &module->header;
    if (header->version > PTX_NEWEST_VERSION)
        report_warning(reporter, header->version_place,
                       "PTX %u.%u is newer than %d.%d, the newest that gpulink knows; "
                       "instructions that it does not know can only be compiled for NVIDIA GPUs",
                       header->version / 10, header->version % 10, PTX_NEWEST_VERSION / 10, PTX_NEWEST_VERSION % 10);
    Checker checker = {arena, reporter, header, .second_opinion = second_opinion};
    VECTOR_EACH (symbol, module->symbols) {
        if ((*symbol)->kind == SYMBOL_VARIABLE)
            continue;
        checker.function = *symbol;
        check_tunings(&checker, *symbol);
        VECTOR_EACH (statement, (*symbol)->function->body) {
            checker.statement = statement;
            if (statement->kind == STATEMENT_INSTRUCTION && reporter->error_count <= REPORTER_MAX_ERRORS &&
                (!only_calls || statement->instruction.mnemonic->opcode == OP_CALL))
                check_instruction(&checker);
        }
    }
}

void ptx_check(Arena *arena, Reporter *reporter, const Module *module, const SecondOpinion *second_opinion)
{
    check_module(arena, reporter, module, second_opinion, false);
}

void ptx_check_rest(Arena *arena, Reporter *reporter, const Module *module, const SecondOpinion *second_opinion)
{
    check_module(arena, reporter, module, second_opinion, true);
}
