/* Kernels, functions, call prototypes and aliases. */
#include "ptx/parser.h"

typedef struct TuningRule {
    const char *name;
    uint32_t fewest, most; /* values */
    bool for_kernels;      /* and else for functions */
} TuningRule;

static const TuningRule tuning_rules[] = {
    {".maxnreg", 1, 1, true},         {".maxntid", 1, 3, true},        {".reqntid", 1, 3, true},
    {".minnctapersm", 1, 1, true},    {".maxnctapersm", 1, 1, true},   {".reqnctapercluster", 1, 3, true},
    {".explicitcluster", 0, 0, true}, {".maxclusterrank", 1, 1, true}, {".blocksareclusters", 0, 0, true},
    {".noreturn", 0, 0, false},       {".abi_preserve", 1, 1, false},  {".abi_preserve_control", 1, 1, false},
    {".minperctamemory", 1, 1, true},
};

static const TuningRule *find_tuning_rule(const Token *token)
{
    for (size_t i = 0; i < COUNT_OF(tuning_rules); i++) {
        if (token_is(token, tuning_rules[i].name))
            return &tuning_rules[i];
    }
    return NULL;
}

static Tuning parse_tuning(Parser *parser, const TuningRule *rule, bool is_kernel)
{
    Token name = parser->token;
    Tuning tuning = {arena_copy(parser->arena, name.text + 1, name.length - 1)};
    if (rule->for_kernels != is_kernel)
        parser_fail(parser, name.text, "%s does not apply to a %s", rule->name, is_kernel ? "kernel" : "function");
    advance(parser);
    for (bool more = rule->fewest > 0; more;) {
        tuning.values[tuning.value_count++] = expect_u32(parser);
        more = tuning.value_count < rule->most && accept(parser, ',');
    }
    return tuning;
}

static Tuning parse_unknown_tuning(Parser *parser)
{
    Tuning tuning = {arena_copy(parser->arena, parser->token.text + 1, parser->token.length - 1)};
    advance(parser);
    tuning.text = parse_rest_of_directive(parser);
    return tuning;
}

/* The languages that a function came from are only for tools, so they are dropped like other debug information. */
static void skip_languages(Parser *parser)
{
    do {
        if (!accept(parser, TOKEN_STRING))
            expect_u32(parser);
    } while (accept(parser, ','));
}

static void parse_tunings(Parser *parser, bool is_kernel)
{
    while (parser->token.kind == TOKEN_DIRECTIVE) {
        const TuningRule *rule = find_tuning_rule(&parser->token);
        if (accept_text(parser, ".language")) {
            skip_languages(parser);
            continue;
        }
        Tuning tuning;
        if (is_kernel && accept_text(parser, ".pragma"))
            tuning = (Tuning){"pragma", .text = arena_printf(parser->arena, "%s;", parse_pragma(parser))};
        else if (rule)
            tuning = parse_tuning(parser, rule, is_kernel);
        else if (parser_at_unknown_directive(parser))
            tuning = parse_unknown_tuning(parser);
        else
            return;
        VECTOR_PUSH(parser->arena, parser->function->tunings, tuning);
    }
}

static void parse_parameters(Parser *parser, Symbols *list)
{
    if (!accept(parser, '('))
        return;
    for (bool more = parser->token.kind != ')'; more; more = accept(parser, ',')) {
        Symbol *parameter = parse_parameter(parser);
        VECTOR_PUSH(parser->arena, *list, parameter);
    }
    expect(parser, ')');
}

static void check_parameters(Parser *parser, const Function *function, bool is_kernel)
{
    for (size_t i = 0; i < function->parameters.count; i++) {
        const Symbol *parameter = function->parameters.items[i];
        if (is_kernel && parameter->variable->space != SPACE_PARAM)
            parser_fail(parser, parameter->place, "a kernel's parameter must be in .param");
        if (parameter->variable->is_unsized && (is_kernel || i + 1 < function->parameters.count))
            parser_fail(parser, parameter->place, "only the last parameter of a .func may have no size");
    }
    VECTOR_EACH (result, function->results) {
        if ((*result)->variable->is_unsized)
            parser_fail(parser, (*result)->place, "a result must have a size");
    }
}

/* Returns the function that was being parsed, for leave_function. */
static Function *enter_function(Parser *parser)
{
    Function *outer = parser->function;
    parser->function = ARENA_NEW(parser->arena, Function);
    parser->scopes.depth++;
    return outer;
}

static void leave_function(Parser *parser, Function *outer)
{
    parser_close_scope(parser);
    parser->function = outer;
}

/* Fills in the function that was entered, and returns its name. */
static Token parse_signature(Parser *parser, bool is_kernel)
{
    Function *function = parser->function;
    if (accept_text(parser, ".attribute"))
        function->attributes = parse_bracketed_text(parser, ".attribute", '(', ')');
    if (!is_kernel)
        parse_parameters(parser, &function->results);
    Token name = expect_name(parser);
    parse_parameters(parser, &function->parameters);
    check_parameters(parser, function, is_kernel);
    parse_tunings(parser, is_kernel);
    return name;
}

Function *parse_prototype(Parser *parser)
{
    Function *outer = enter_function(parser), *prototype = parser->function;
    parse_signature(parser, false);
    expect(parser, ';');
    leave_function(parser, outer);
    return prototype;
}

void parse_function(Parser *parser, Linkage linkage)
{
    bool is_kernel = token_is(&parser->token, ".entry");
    advance(parser);
    Function *outer = enter_function(parser);
    Token name = parse_signature(parser, is_kernel);
    Symbol *symbol = parser_new_symbol(parser, is_kernel ? SYMBOL_KERNEL : SYMBOL_FUNCTION, &name);
    symbol->function = parser->function;
    symbol->linkage = linkage;
    symbol->is_defined = parser->token.kind == '{';
    if (linkage == LINKAGE_COMMON)
        parser_fail(parser, name.text, "a function cannot be .common");
    if (symbol->is_defined && linkage == LINKAGE_EXTERN)
        parser_fail(parser, name.text, "an .extern function cannot have a body");
    if (symbol->is_defined && outer)
        parser_fail(parser, name.text, "a function cannot be defined within another; is a '}' missing?");
    bool ends_module = linkage == LINKAGE_EXTERN && parser->token.kind == TOKEN_END;
    bool precedes_directive = parser_at_declaration(parser) || token_is(&parser->token, ".file") ||
                              token_is(&parser->token, ".section") || token_is(&parser->token, ".pragma");
    if (!symbol->is_defined && !accept(parser, ';') && !precedes_directive && !ends_module)
        parser_fail_expected(parser, "'{' or ';'");
    Symbol *declared = parser_declare_global(parser, symbol);
    if (symbol->is_defined && !parser->failure && parser->skipped)
        parser_skip_body(parser, declared);
    else if (symbol->is_defined && !parser->failure)
        parse_body(parser);
    leave_function(parser, outer);
}

Symbol *parse_function_name(Parser *parser)
{
    Token name = expect_name(parser);
    uint32_t number;
    Symbol *symbol = parser->failure ? NULL : parser_use(parser, &name, &number);
    if (!symbol)
        parser_fail_undeclared(parser, &name);
    else if (symbol->kind != SYMBOL_FUNCTION)
        parser_fail(parser, name.text, "'%s' is not a .func", symbol->name);
    return parser->failure ? NULL : symbol;
}

void parse_alias(Parser *parser)
{
    Place place = parser->token.text;
    Symbol *alias = parse_function_name(parser);
    expect(parser, ',');
    Symbol *target = parse_function_name(parser);
    if (!alias || !target)
        return;
    if (alias->is_defined) {
        parser_fail_duplicate(parser, place, alias);
    } else if (!parser_declarations_agree(alias, target)) {
        parser_fail(parser, place, "'%s' and '%s' have different signatures", alias->name, target->name);
    } else {
        alias->function->alias_of = target;
        alias->is_defined = true;
        alias->place = place;
        if (alias->linkage == LINKAGE_EXTERN)
            alias->linkage = LINKAGE_VISIBLE;
    }
    expect(parser, ';');
}
