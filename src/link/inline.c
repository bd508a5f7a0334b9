/* Works upward from the leaves of each kernel's calls. A call that cannot be inlined simply stays a call. Calls within
 * one module stay too unless they must go, since the compiler that wrote it chose to keep them. */
#include "link/inline.h"

#include "link/inlined_param.h"
#include "link/output_modules.h"
#include "link/uses.h"

/* Sizes are in statements. */
enum {
    SMALL_CALLEE = 48, /* about the cost of a call, so it is inlined whatever the budget */
    BASE_BUDGET = 2048,
    BUDGET_PER_STATEMENT = 2,
    DEEPEST_CALL = 64,
    LARGEST_GROWTH = 1 << 22 /* by calls that must be inlined, which could double the code at each level */
};

typedef struct Inliner {
    Link *link;
    Arena *arena;
    InlineChoice choice;
    Map visits; /* Symbol to Visit */
    Map legacy_modules;
    Map mnemonics;
    size_t statements_added;
} Inliner;

typedef struct Visit {
    bool can_be_copied; /* false while it is on the path, which rules out recursion */
    bool must_be_inlined;
    Traffic *traffic; /* made when it is first wanted as a callee */
} Visit;

/* What a function's own symbol becomes in the new body. */
typedef struct Binding {
    Symbol *copy;
    InlinedParam *inlined_param;
} Binding;

typedef struct Site {
    const Symbol *callee;
    Binding *bindings; /* by the index of the callee's symbols */
} Site;

/* ---- Which calls ---- */

static bool is_tied_to_its_function(const Statement *statement)
{
    if (statement->kind == STATEMENT_DECLARATION) {
        Space space = statement->symbol->variable->space;
        return space != SPACE_REG && space != SPACE_PARAM && space != SPACE_LOCAL;
    }
    if (statement->kind != STATEMENT_INSTRUCTION)
        return false;
    Opcode opcode = statement->instruction.mnemonic->opcode;
    return opcode == OP_ALLOCA || opcode == OP_STACKSAVE || opcode == OP_UNKNOWN;
}

static bool can_be_copied(const Inliner *inliner, const Symbol *symbol)
{
    bool may_be_replaced = symbol->linkage == LINKAGE_WEAK && inliner->link->has_native_code;
    if (symbol->kind != SYMBOL_FUNCTION || may_be_replaced)
        return false;
    VECTOR_EACH (statement, symbol->function->body) {
        if (is_tied_to_its_function(statement))
            return false;
    }
    return true;
}

/* The function with a body that a symbol stands for, or NULL. */
static Symbol *body_of(const Symbol *symbol)
{
    Symbol *definition = symbol->definition;
    if (symbol_is_code(definition) && definition->function->alias_of)
        definition = definition->function->alias_of->definition;
    return symbol_is_code(definition) && definition->is_defined && !definition->function->alias_of ? definition : NULL;
}

static Operand list_at(const Instruction *call, const Operand *operand)
{
    bool is_list = operand < call->operands + call->operand_count && operand->kind == OPERAND_LIST;
    return is_list ? *operand : (Operand){0};
}

static Operand results_of(const Instruction *call)
{
    return list_at(call, call->operands);
}

static Operand arguments_of(const Instruction *call)
{
    return list_at(call, call_callee(call) + 1);
}

static bool is_scalar_register(const Variable *variable)
{
    return variable->space == SPACE_REG && variable->vector == 1 && !variable->register_count &&
           type_bits(variable->type) != 8;
}

static bool fits_register(const Variable *formal, const Operand *actual)
{
    if (actual->kind == OPERAND_REGISTER)
        return actual->symbol->variable->vector == 1 && !actual->offset &&
               type_bits(actual->symbol->variable->type) == type_bits(formal->type);
    return type_is_float(formal->type) ? actual->kind == OPERAND_F32 || actual->kind == OPERAND_F64
                                       : actual->kind == OPERAND_INTEGER;
}

static bool plan_operands(Inliner *inliner, const Symbols *formals, Operand actuals, const Traffic *traffic, Site *site)
{
    const Visit *visit = map_get_pointer(&inliner->visits, site->callee);
    if (formals->count != actuals.count)
        return false;
    for (size_t i = 0; i < formals->count; i++) {
        const Symbol *formal = formals->items[i];
        const Operand *actual = &actuals.items[i];
        if (is_scalar_register(formal->variable) && fits_register(formal->variable, actual))
            continue;
        if (formal->variable->space != SPACE_PARAM || actual->kind != OPERAND_SYMBOL || !actual->symbol->in_function ||
            actual->symbol->kind != SYMBOL_VARIABLE || actual->symbol->variable->space != SPACE_PARAM)
            return false;
        InlinedParam *inlined_param = inlined_param_plan(inliner->arena, &traffic[actual->symbol->index],
                                                         &visit->traffic[formal->index], formal->variable->size);
        if (!inlined_param)
            return false;
        site->bindings[formal->index].inlined_param = inlined_param;
    }
    return true;
}

/* A legacy module may be printed apart, under its own header, so no code moves into it or out of it. */
static bool is_worth_inlining(const Inliner *inliner, const Symbol *caller, const Symbol *callee)
{
    return inliner->choice.across_modules && callee->module != caller->module &&
           !map_get_pointer(&inliner->legacy_modules, caller->module) &&
           !map_get_pointer(&inliner->legacy_modules, callee->module);
}

static const Symbol *find_thread_variable(const Function *function)
{
    VECTOR_EACH (reference, function->references) {
        if (symbol_is_thread_variable(*reference))
            return *reference;
    }
    return NULL;
}

static bool must_be_inlined(const Inliner *inliner, const Function *function)
{
    return (inliner->choice.several_results && function->results.count > 1) || find_thread_variable(function);
}

static Site plan_site(Inliner *inliner, Body *body, const Instruction *call, const Traffic *traffic, size_t budget)
{
    const Operand *named = call_callee(call);
    const Symbol *callee = named->kind == OPERAND_SYMBOL ? body_of(named->symbol) : NULL;
    Visit *visit = callee ? map_get_pointer(&inliner->visits, callee) : NULL;
    if (!visit || !visit->can_be_copied || call->is_quirk)
        return (Site){0};
    if (!visit->must_be_inlined &&
        (!is_worth_inlining(inliner, body->owner, callee) || callee->function->body.count > MAX(budget, SMALL_CALLEE)))
        return (Site){0};
    if (body->owner->function->body.count + callee->function->body.count + inliner->statements_added > LARGEST_GROWTH)
        return (Site){0};
    inliner->statements_added += callee->function->body.count * visit->must_be_inlined;
    const Function *function = callee->function;
    if (!visit->traffic) {
        visit->traffic = traffic_of(inliner->arena, function);
        round_leaving_products(body, function);
    }
    Site site = {callee, ARENA_ARRAY(inliner->arena, Binding, function->local_count)};
    bool fits = plan_operands(inliner, &function->results, results_of(call), traffic, &site) &&
                plan_operands(inliner, &function->parameters, arguments_of(call), traffic, &site);
    return fits ? site : (Site){0};
}

static void bind_actuals(const Symbols *formals, Operand actuals, const Site *site, Binding *bindings)
{
    for (uint32_t i = 0; i < actuals.count; i++) {
        InlinedParam *inlined_param = site->bindings[formals->items[i]->index].inlined_param;
        if (inlined_param)
            bindings[actuals.items[i].symbol->index].inlined_param = inlined_param;
    }
}

/* ---- Copying a body ---- */

static Symbol *copy_symbol(Body *body, Binding *bindings, Symbol *symbol)
{
    if (!symbol->in_function)
        return symbol;
    Binding *binding = &bindings[symbol->index];
    if (binding->copy)
        return binding->copy;
    binding->copy = body_new_symbol(body, symbol);
    if (symbol->kind == SYMBOL_BRANCH_TARGETS) {
        Symbols *targets = binding->copy->targets = ARENA_NEW(body->arena, Symbols);
        VECTOR_EACH (target, *symbol->targets)
            VECTOR_PUSH(body->arena, *targets, copy_symbol(body, bindings, *target));
    }
    return binding->copy;
}

static Operand *copy_operands(Body *body, Binding *bindings, const Operand *operands, uint32_t count)
{
    Operand *copies = count ? arena_copy(body->arena, operands, count * sizeof *operands) : NULL;
    for (uint32_t i = 0; i < count; i++) {
        if (operand_has_items(&copies[i]))
            copies[i].items = copy_operands(body, bindings, copies[i].items, copies[i].count);
        else if (operand_has_symbol(&copies[i]))
            copies[i].symbol = copy_symbol(body, bindings, copies[i].symbol);
    }
    return copies;
}

static InlinedParam *inlined_param_of(const Statement *statement, const Binding *bindings)
{
    const Symbol *parameter = statement->kind == STATEMENT_DECLARATION   ? statement->symbol
                              : statement->kind == STATEMENT_INSTRUCTION ? param_accessed_by(&statement->instruction)
                                                                         : NULL;
    return parameter ? bindings[parameter->index].inlined_param : NULL;
}

static void add_statement(Body *body, const Statement *statement, InlinedParam *inlined_param)
{
    if (!inlined_param) {
        VECTOR_PUSH(body->arena, body->statements, *statement);
    } else if (statement->kind == STATEMENT_INSTRUCTION) {
        body->place = statement->place;
        body->guard = statement->instruction.guard;
        inlined_param_rewrite(body, inlined_param, &statement->instruction);
    }
}

static void add_branch(Body *body, Operand *guard, Symbol *label)
{
    body->guard = guard;
    body_add_instruction(body, "bra", &(Operand){.kind = OPERAND_SYMBOL, .symbol = label}, 1);
}

static void copy_statement(Body *body, Binding *bindings, const Statement *original, Symbol *end)
{
    Statement statement = *original;
    Instruction *instruction = &statement.instruction;
    if (statement.kind == STATEMENT_LABEL || statement.kind == STATEMENT_DECLARATION)
        statement.symbol = copy_symbol(body, bindings, statement.symbol);
    if (statement.kind == STATEMENT_INSTRUCTION) {
        instruction->guard = copy_operands(body, bindings, instruction->guard, instruction->guard != NULL);
        instruction->operands = copy_operands(body, bindings, instruction->operands, instruction->operand_count);
    }
    body->place = statement.place;
    if (statement.kind == STATEMENT_INSTRUCTION && instruction->mnemonic->opcode == OP_RET)
        add_branch(body, instruction->guard, end);
    else
        add_statement(body, &statement, inlined_param_of(original, bindings));
}

/* For formals that are registers; the others are InlinedParams. */
static void declare_formals(Body *body, const Symbols *formals, Binding *bindings)
{
    VECTOR_EACH (formal, *formals) {
        if (!bindings[(*formal)->index].inlined_param)
            body_add(body, STATEMENT_DECLARATION, copy_symbol(body, bindings, *formal));
    }
}

static void move_formals(Body *body, const Symbols *formals, Operand actuals, const Binding *bindings, bool is_result)
{
    body->guard = NULL;
    for (size_t i = 0; i < formals->count; i++) {
        const Binding *binding = &bindings[formals->items[i]->index];
        if (binding->inlined_param)
            continue;
        Operand formal = {.kind = OPERAND_REGISTER, .symbol = binding->copy}, actual = actuals.items[i];
        Type type = binding->copy->variable->type;
        bool is_float_literal = actual.kind == OPERAND_F32 || actual.kind == OPERAND_F64;
        const char *move = arena_printf(body->arena, "mov.%c%u", is_float_literal ? 'f' : 'b', type_bits(type));
        body_add_instruction(body, type == TYPE_PRED ? "mov.pred" : move,
                             (Operand[]){is_result ? actual : formal, is_result ? formal : actual}, 2);
    }
}

static Symbol *new_label(Body *body, const char *name)
{
    return body_new_symbol(body, &(Symbol){SYMBOL_LABEL, .name = name, .place = body->place});
}

static void expand_call(Body *body, const Statement *statement, const Site *site)
{
    const Instruction *call = &statement->instruction;
    const Function *callee = site->callee->function;
    body->place = statement->place;
    Symbol *end = new_label(body, "$returned"), *skip = call->guard ? new_label(body, "$skipped") : NULL;
    if (skip) {
        Operand *opposite = arena_copy(body->arena, call->guard, sizeof *opposite);
        opposite->inverted = !opposite->inverted;
        add_branch(body, opposite, skip);
    }
    body_add(body, STATEMENT_SCOPE_BEGIN, NULL);
    declare_formals(body, &callee->results, site->bindings);
    declare_formals(body, &callee->parameters, site->bindings);
    move_formals(body, &callee->parameters, arguments_of(call), site->bindings, false);
    VECTOR_EACH (original, callee->body)
        copy_statement(body, site->bindings, original, end);
    body->place = statement->place;
    body_add(body, STATEMENT_LABEL, end);
    move_formals(body, &callee->results, results_of(call), site->bindings, true);
    body_add(body, STATEMENT_SCOPE_END, NULL);
    if (skip)
        body_add(body, STATEMENT_LABEL, skip);
    header_raise_to_cover(&body->owner->module->header, &site->callee->module->header);
}

/* ---- One function ---- */

/* A site for each statement, or NULL if no call is inlined. Fills `bindings` for the caller's own symbols. */
static Site *plan_sites(Inliner *inliner, Body *body, Binding *bindings)
{
    const Function *function = body->owner->function;
    const Traffic *traffic = traffic_of(inliner->arena, function);
    size_t budget = BASE_BUDGET + BUDGET_PER_STATEMENT * function->body.count;
    Site *sites = NULL;
    for (size_t i = 0; i < function->body.count; i++) {
        const Instruction *call = &function->body.items[i].instruction;
        if (function->body.items[i].kind != STATEMENT_INSTRUCTION || call->mnemonic->opcode != OP_CALL)
            continue;
        Site site = plan_site(inliner, body, call, traffic, budget);
        if (!site.callee)
            continue;
        sites = sites ? sites : ARENA_ARRAY(inliner->arena, Site, function->body.count);
        sites[i] = site;
        budget -= MIN(budget, site.callee->function->body.count);
        bind_actuals(&site.callee->function->results, results_of(call), &site, bindings);
        bind_actuals(&site.callee->function->parameters, arguments_of(call), &site, bindings);
    }
    return sites;
}

static void inline_calls(Inliner *inliner, Symbol *symbol)
{
    const Function *function = symbol->function;
    Body body = {inliner->arena, symbol, .mnemonics = &inliner->mnemonics};
    Binding *bindings = ARENA_ARRAY(inliner->arena, Binding, function->local_count);
    const Site *sites = plan_sites(inliner, &body, bindings);
    if (!sites)
        return;
    round_leaving_products(&body, function);
    const Statement *loc = NULL;
    for (size_t i = 0; i < function->body.count; i++) {
        const Statement *statement = &function->body.items[i];
        loc = statement->kind == STATEMENT_LOC ? statement : loc;
        if (!sites[i].callee) {
            add_statement(&body, statement, inlined_param_of(statement, bindings));
            continue;
        }
        expand_call(&body, statement, &sites[i]);
        if (loc)
            add_statement(&body, loc, NULL);
    }
    body_finish(&body);
}

static void visit_function(Inliner *inliner, Symbol *symbol, unsigned depth)
{
    if (depth > DEEPEST_CALL || map_get_pointer(&inliner->visits, symbol))
        return;
    Visit *visit = ARENA_NEW(inliner->arena, Visit);
    map_put_pointer(&inliner->visits, inliner->arena, symbol, visit);
    bool has_candidates = false;
    VECTOR_EACH (reference, symbol->function->references) {
        Symbol *callee = body_of(*reference);
        if (!callee)
            continue;
        visit_function(inliner, callee, depth + 1);
        has_candidates |= is_worth_inlining(inliner, symbol, callee) || must_be_inlined(inliner, callee->function);
    }
    if (has_candidates)
        inline_calls(inliner, symbol);
    visit->can_be_copied = can_be_copied(inliner, symbol);
    visit->must_be_inlined = must_be_inlined(inliner, symbol->function);
}

/* ---- Thread variables ---- */

static void use_own_copies(Body *body, Map *copies, Operand *operands, uint32_t count)
{
    for (Operand *operand = operands; count--; operand++) {
        if (operand_has_items(operand))
            use_own_copies(body, copies, operand->items, operand->count);
        if (!operand_has_symbol(operand) || !symbol_is_thread_variable(operand->symbol))
            continue;
        Symbol *variable = operand->symbol->definition, *copy = map_get_pointer(copies, variable);
        if (!copy) {
            copy = body_new_symbol(body, variable);
            map_put_pointer(copies, body->arena, variable, copy);
            VECTOR_PUSH(body->arena, body->declarations,
                        (Statement){STATEMENT_DECLARATION, copy->place, .symbol = copy});
        }
        operand->symbol = copy;
    }
}

/* Once a kernel holds all the code that uses them, they can be its own variables. */
static void adopt_thread_variables(Inliner *inliner, Symbol *kernel)
{
    Body body = {inliner->arena, kernel};
    Map copies = {0};
    VECTOR_EACH (statement, kernel->function->body) {
        Instruction *instruction = &statement->instruction;
        if (statement->kind == STATEMENT_INSTRUCTION) {
            use_own_copies(&body, &copies, instruction->guard, instruction->guard != NULL);
            use_own_copies(&body, &copies, instruction->operands, instruction->operand_count);
        }
        VECTOR_PUSH(body.arena, body.statements, *statement);
    }
    body_finish(&body);
}

void link_inline(Link *link, InlineChoice choice)
{
    Inliner inliner = {link, link->arena, choice};
    Symbols symbols = link_definitions(link);
    bool has_work = choice.across_modules;
    VECTOR_EACH (symbol, symbols)
        has_work |= symbol_is_code(*symbol) && must_be_inlined(&inliner, (*symbol)->function);
    if (!has_work)
        return;
    VECTOR_EACH (symbol, symbols) {
        if (symbol_needs_old_header(*symbol))
            map_put_pointer(&inliner.legacy_modules, link->arena, (*symbol)->module, link);
    }
    VECTOR_EACH (symbol, symbols) {
        if ((*symbol)->kind != SYMBOL_KERNEL || !(*symbol)->is_defined)
            continue;
        visit_function(&inliner, *symbol, 0);
        if (find_thread_variable((*symbol)->function))
            adopt_thread_variables(&inliner, *symbol);
    }
}
