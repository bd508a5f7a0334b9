/* A function's body: scopes, labels and the directives among its instructions.
 *
 * A branch may name a label that its own scope, or one around it, defines later. So it gets an undefined label in its
 * own scope, which moves outwards as scopes close, until one defines it. */
#include "ptx/parser.h"

#include "base/bounds.h"

/* The pool is sized from the text that is left, so that it is rarely copied, however large one function is. */
static void grow_statements(Parser *parser)
{
    enum { BYTES_PER_STATEMENT = 24, LARGEST_GUESS = 1 << 22 };
    size_t kept = parser->statements.count - parser->body_start;
    const char *end = parser->apart ? MAX(parser->apart->end, parser->token.text) : parser->end;
    size_t guess = MIN((size_t)(end - parser->token.text) / BYTES_PER_STATEMENT, LARGEST_GUESS);
    size_t capacity = kept + MAX(guess, kept / 2) + 16;
    Statement *items = ARENA_ARRAY(parser->arena, Statement, capacity);
    if (kept > 0)
        memcpy(items, parser->statements.items + parser->body_start, kept * sizeof *items);
    parser->statements = (__typeof__(parser->statements)){items, kept, capacity};
    parser->body_start = 0;
}

void parser_add_statement(Parser *parser, const Statement *statement)
{
    if (parser->failure)
        return;
    if (parser->statements.count == parser->statements.capacity)
        grow_statements(parser);
    parser->statements.items[parser->statements.count++] = *statement;
}

/* ---- Labels ---- */

static Symbol *find_in_this_scope(Parser *parser, const Token *name)
{
    uint32_t number;
    Binding *binding = scope_find(&parser->scopes, name->text, name->length, &number);
    return binding && binding->depth == parser->scopes.depth ? binding->symbol : NULL;
}

static bool is_undefined_label(const Symbol *symbol)
{
    return symbol->kind == SYMBOL_LABEL && !symbol->is_defined;
}

Symbol *parser_use_label(Parser *parser, const Token *name)
{
    Symbol *label = find_in_this_scope(parser, name);
    if (!label) {
        label = parser_new_symbol(parser, SYMBOL_LABEL, name);
        label->in_function = true;
        scope_declare(&parser->scopes, label);
    }
    if (!label->first_use)
        label->first_use = name->text;
    return label;
}

static void move_label_outwards(Parser *parser, Symbol *label)
{
    enum { PARAMETER_DEPTH = 1 };
    Symbol *outer = parser->scopes.depth > PARAMETER_DEPTH ? scope_declare(&parser->scopes, label) : label;
    if (outer && (outer == label || outer->kind != SYMBOL_LABEL)) {
        report_error(parser->reporter, GPULINK_ERROR_INVALID_CODE, label->place, "the label '%s' is not defined",
                     label->name);
    } else if (outer) {
        label->definition = outer;
        outer->first_use = outer->first_use ? outer->first_use : label->first_use;
        parser->has_forwarded_labels = true;
    }
}

void parser_close_scope(Parser *parser)
{
    parser->loose_labels.count = 0;
    for (Symbol *symbol; (symbol = scope_pop(&parser->scopes));) {
        if (is_undefined_label(symbol))
            VECTOR_PUSH(parser->arena, parser->loose_labels, symbol);
    }
    parser->scopes.depth--;
    for (size_t i = parser->loose_labels.count; i-- > 0;)
        move_label_outwards(parser, parser->loose_labels.items[i]);
}

static void follow_label(Symbol **label)
{
    while ((*label)->definition != *label)
        *label = (*label)->definition;
}

static void follow_labels_in(Operand *operands, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        if (operands[i].kind == OPERAND_SYMBOL)
            follow_label(&operands[i].symbol);
        else if (operands[i].kind >= OPERAND_VECTOR)
            follow_labels_in(operands[i].items, operands[i].count);
    }
}

static void follow_forwarded_labels(Function *function)
{
    VECTOR_EACH (statement, function->body) {
        if (statement->kind == STATEMENT_INSTRUCTION) {
            follow_labels_in(statement->instruction.operands, statement->instruction.operand_count);
        } else if (statement->kind == STATEMENT_LABEL && statement->symbol->kind == SYMBOL_BRANCH_TARGETS) {
            VECTOR_EACH (target, *statement->symbol->targets)
                follow_label(target);
        }
    }
}

/* ---- Statements ---- */

static void add_branch_target(Parser *parser, Symbols *targets, const Token *name, Place place)
{
    Symbol *label = parser_use_label(parser, name);
    if (label->kind != SYMBOL_LABEL)
        parser_fail(parser, place, "'%s' is not a label", label->name);
    if (label->first_use == name->text)
        label->first_use = place;
    if (label->place == name->text)
        label->place = place;
    VECTOR_PUSH(parser->arena, *targets, label);
}

/* label or label<count> */
static void parse_branch_target(Parser *parser, Symbols *targets)
{
    Token name = expect_name(parser);
    if (!accept(parser, '<')) {
        if (!parser->failure)
            add_branch_target(parser, targets, &name, name.text);
        return;
    }
    uint32_t count = parse_spelled_out_count(parser);
    if (count == 0)
        parser_fail(parser, name.text, "this range has no labels");
    for (uint32_t i = 0; i < count && !parser->failure; i++) {
        const char *member = arena_printf(parser->arena, "%.*s%u", (int)name.length, name.text, i);
        add_branch_target(parser, targets, &(Token){TOKEN_WORD, (uint32_t)strlen(member), member}, name.text);
    }
}

static void parse_call_target(Parser *parser, Symbols *targets)
{
    Place place = parser->token.text;
    Symbol *function = parse_function_name(parser);
    if (function && targets->count > 0 && !parser_declarations_agree(function, targets->items[0]))
        parser_fail(parser, place, "'%s' and '%s' have different signatures", function->name, targets->items[0]->name);
    else if (function)
        VECTOR_PUSH(parser->arena, *targets, function);
}

static Symbols *parse_targets(Parser *parser, void (*parse_one)(Parser *, Symbols *))
{
    Symbols *targets = ARENA_NEW(parser->arena, Symbols);
    do
        parse_one(parser, targets);
    while (accept(parser, ','));
    expect(parser, ';');
    return targets;
}

static Symbol *define_label(Parser *parser, const Token *name)
{
    Symbol *label = find_in_this_scope(parser, name);
    if (!label || !is_undefined_label(label)) {
        label = parser_new_symbol(parser, SYMBOL_LABEL, name);
        parser_declare_local(parser, label);
        return label;
    }
    label->is_defined = true;
    label->index = parser->function->local_count++;
    label->place = name->text;
    return label;
}

static Symbol *parse_labelled_directive(Parser *parser, const Token *name, SymbolKind kind)
{
    Symbol *symbol = parser_new_symbol(parser, kind, name);
    if (kind == SYMBOL_PROTOTYPE)
        symbol->function = parse_prototype(parser);
    else
        symbol->targets = parse_targets(parser, kind == SYMBOL_CALL_TARGETS ? parse_call_target : parse_branch_target);
    parser_declare_local(parser, symbol);
    return symbol;
}

static void parse_label(Parser *parser)
{
    Token name = expect_name(parser);
    expect(parser, ':');
    Symbol *symbol;
    if (accept_text(parser, ".callprototype"))
        symbol = parse_labelled_directive(parser, &name, SYMBOL_PROTOTYPE);
    else if (accept_text(parser, ".calltargets"))
        symbol = parse_labelled_directive(parser, &name, SYMBOL_CALL_TARGETS);
    else if (accept_text(parser, ".branchtargets"))
        symbol = parse_labelled_directive(parser, &name, SYMBOL_BRANCH_TARGETS);
    else
        symbol = define_label(parser, &name);
    parser_add_statement(parser, &(Statement){STATEMENT_LABEL, name.text, .symbol = symbol});
}

static SourceLine parse_source_line(Parser *parser)
{
    SourceLine loc = {0};
    loc.file = expect_u32(parser);
    loc.line = expect_u32(parser);
    loc.column = expect_u32(parser);
    return loc;
}

/* The function's name points into a DWARF section, and is dropped with it. */
static SourceLine parse_loc(Parser *parser)
{
    SourceLine loc = parse_source_line(parser);
    while (accept(parser, ',')) {
        if (accept_text(parser, "inlined_at")) {
            for (size_t i = 0; i < COUNT_OF(loc.inlined_at); i++)
                loc.inlined_at[i] = expect_u32(parser);
        } else if (accept_text(parser, "function_name")) {
            if (!accept(parser, TOKEN_DIRECTIVE))
                expect_name(parser);
            parse_offset(parser);
        } else {
            parser_fail_expected(parser, "'function_name' or 'inlined_at'");
        }
    }
    return loc;
}

/* It passes through as an unknown instruction without operands, whose mnemonic is all of its text. */
static void parse_unknown_directive(Parser *parser)
{
    Token name = parser->token;
    advance(parser);
    Mnemonic *mnemonic = ARENA_NEW(parser->arena, Mnemonic);
    mnemonic->text =
        arena_printf(parser->arena, "%.*s %s", (int)name.length, name.text, parse_rest_of_directive(parser));
    mnemonic->index = __atomic_fetch_add(&parser->module->mnemonic_count, 1, __ATOMIC_RELAXED);
    parser_add_statement(parser, &(Statement){STATEMENT_INSTRUCTION, name.text, .instruction = {mnemonic}});
}

static void parse_directive(Parser *parser)
{
    Place place = parser->token.text;
    if (accept_text(parser, ".loc"))
        parser_add_statement(parser, &(Statement){STATEMENT_LOC, place, .loc = parse_loc(parser)});
    else if (accept_text(parser, ".pragma"))
        parser_add_statement(parser, &(Statement){STATEMENT_PRAGMA, place, .text = parse_pragma(parser)});
    else if (accept_text(parser, ".target"))
        parse_later_target(parser);
    else if (accept_text(parser, ".loc_intermediate"))
        parse_source_line(parser); /* it points into a section that is dropped */
    else if (parser_at_unknown_directive(parser))
        parse_unknown_directive(parser);
    else
        parse_declaration(parser);
}

static bool at_label(const Parser *parser)
{
    const char *after = parser->token.text + parser->token.length;
    return parser->token.kind == TOKEN_WORD && *after != '.' && *lexer_skip_space(after, parser->end) == ':';
}

static void parse_statement(Parser *parser)
{
    Place place = parser->token.text;
    if (at_label(parser)) {
        parse_label(parser);
    } else if (parser->token.kind == TOKEN_DIRECTIVE) {
        parse_directive(parser);
    } else if (accept(parser, '{')) {
        parser->scopes.depth++;
        parser_add_statement(parser, &(Statement){STATEMENT_SCOPE_BEGIN, place});
    } else if (accept(parser, '}')) {
        parser_close_scope(parser);
        parser_add_statement(parser, &(Statement){STATEMENT_SCOPE_END, place});
    } else if (!accept(parser, ';')) {
        parse_instruction(parser);
    }
    parser_recover(parser, place);
}

void parse_body(Parser *parser)
{
    Function *function = parser->function;
    Place open = parser->token.text;
    expect(parser, '{');
    uint32_t depth = ++parser->scopes.depth;
    parser->body_start = parser->statements.count;
    parser->register_count = 0;
    parser->has_forwarded_labels = false;
    while (parser->token.kind != '}' || parser->scopes.depth > depth) {
        if (parser->token.kind == TOKEN_END)
            parser_fail(parser, open, "this function's body is never closed");
        else if (parser->scopes.depth - depth > LIMIT_NESTING)
            parser_fail_limit(parser, parser->token.text, "the nesting of scopes", LIMIT_NESTING);
        if (parser->failure)
            break;
        parse_statement(parser);
    }
    advance(parser);
    while (parser->scopes.depth >= depth)
        parser_close_scope(parser);

    function->body.count = function->body.capacity = parser->statements.count - parser->body_start;
    function->body.items = function->body.count ? parser->statements.items + parser->body_start : NULL;
    if (parser->has_forwarded_labels)
        follow_forwarded_labels(function);
}
